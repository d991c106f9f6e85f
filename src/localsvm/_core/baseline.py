"""What the rules and a global model already say of each sample, for corrections to start from."""

import numpy as np

from localsvm._core.dataset import Dataset
from localsvm._core.params import LocalModelParams
from localsvm._core.predictor import GlobalModel
from localsvm._engine import MulticlassScheme, Runner, Samples, all_machines, slice_rows
from localsvm._typing import Floats, Ints

_OUTPUTS_PER_BATCH = 1 << 22


def with_baseline(data: Dataset, params: LocalModelParams) -> Samples:
    """The samples, with the rules' ±1 as their baseline if the loss is to correct those."""
    if params.loss != "correction":
        return data.samples
    scheme = params.make_scheme(data.task.n_classes)
    outputs = rule_scores(data)[:, all_machines(scheme)[:, 0]]
    return data.samples._replace(baseline=_as_baseline(scheme, outputs, data.samples.labels))


def rule_scores(data: Dataset) -> Floats:
    """(n_samples, n_classes) 1 for the class that the rules give, and −1 for the others."""
    assert data.rule_prediction is not None
    return np.where(data.rule_prediction[:, None] == np.arange(data.task.n_classes), 1.0, -1.0)


def global_baseline(
    data: Dataset, scheme: MulticlassScheme, model: GlobalModel, runner: Runner
) -> Floats:
    """The model's part of `Samples.baseline`."""
    rows, labels, parts = data.samples.rows, data.samples.labels, []
    size = _OUTPUTS_PER_BATCH // len(all_machines(scheme)) + 1
    for start in range(0, data.n_rows, size):
        outputs = model.outputs(slice_rows(data.rows, start, start + size), runner)
        batch = slice(*rows.searchsorted([start, start + size]))
        parts.append(_as_baseline(scheme, outputs[rows[batch] - start], labels[batch]))
    return np.concatenate(parts)


def _as_baseline(scheme: MulticlassScheme, outputs: Floats, labels: Ints) -> Floats:
    """From the outputs of `all_machines`, (n_samples, n_machines)."""
    if scheme.one_vs_rest:
        return np.ascontiguousarray(outputs)
    first, second = all_machines(scheme).T
    machines = np.zeros((scheme.n_classes, scheme.n_classes), np.int64)
    machines[first, second] = machines[second, first] = np.arange(len(first))
    signs = np.zeros(machines.shape)
    signs[first, second], signs[second, first] = 1, -1
    return np.asarray(np.take_along_axis(outputs, machines[labels], axis=1) * signs[labels])
