"""An exact SVM's dual solution, in the order and the shapes in which scikit-learn shows it."""

from typing import NamedTuple, Self

import numpy as np
from scipy import sparse

from localsvm._core.dataset import Dataset
from localsvm._core.fitting import LocalFit
from localsvm._engine import Rows, all_machines, select_rows
from localsvm._typing import Ints, Longs


class SupportVectors(NamedTuple):
    """One entry for each input row that is a support vector, in the order of `support_by_class`."""

    #: Usually the predictor's own, so that they cost nothing.
    rows: Rows
    #: (n_support,) Indices into those.
    places: Ints
    #: (n_classes − 1, n_support) A vector's coefficient against each other class in turn; or,
    #: against the rest, a line for each machine.
    coefficients: sparse.csr_array
    #: (n_classes,)
    counts: Ints

    @classmethod
    def of(cls, data: Dataset, fit: LocalFit) -> Self:
        inputs, predictor = support_by_class(data, fit), fit.predictor
        samples = data.sample_of_input[inputs]
        labels, columns = data.samples.labels[samples], np.empty(len(data.sample_weight), np.int64)
        columns[fit.support] = np.arange(len(fit.support))
        columns = columns[samples]
        if fit.terms is None:
            rows, places = predictor.rows, predictor.models.support[columns]
            terms = predictor.models.terms_of(0)
        else:
            # A model file cannot hold a matrix without rows, so one more is kept.
            rows = select_rows(data.rows, np.append(data.samples.rows[fit.support], 0))
            places, terms = columns.astype(np.int32), fit.terms

        found = terms[:, columns].tocoo()
        lines, n_lines = found.row, terms.shape[0]
        if not predictor.scheme.one_vs_rest:
            first, second = all_machines(predictor.scheme)[lines].T
            lines = np.where(labels[found.col] == first, second - 1, first)
            n_lines = data.task.n_classes - 1
        # Copies of a row were trained as one sample, and share its coefficient by their weights.
        shares = data.input_weights[inputs] / data.sample_weight[samples]
        entries = (found.data * shares[found.col], (lines, found.col))
        counts = np.bincount(labels, minlength=data.task.n_classes).astype(np.int32)
        return cls(rows, places, sparse.csr_array(entries, (n_lines, len(inputs))), counts)


def support_by_class(data: Dataset, fit: LocalFit) -> Longs:
    """The indices into `data.input_rows` of the support vectors, by class and then ascending."""
    inputs = np.flatnonzero(np.isin(data.sample_of_input, fit.support))
    return inputs[np.argsort(data.samples.labels[data.sample_of_input[inputs]], kind="stable")]
