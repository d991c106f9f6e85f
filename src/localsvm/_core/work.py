"""Counts the work of a fit ahead of time, so that no choice depends on the clock or the machine.

The unit is one column of one kernel value. Two cores do 1 to 2 × 10¹¹ of those in a second.
"""

import math
import warnings

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from localsvm._core.dataset import Dataset
from localsvm._core.fitting import train_hinge
from localsvm._core.params import LocalModelParams
from localsvm._engine import KERNEL_COST, OVERLAP, GivenRows, IndexLists, Runner

#: The exact SVM is tried on so many rows, and on this many times fewer, to see what share of them
#: are support vectors and how it falls.
_PROBE_ROWS, _PROBE_STEP = 2000, 4
#: Noise sets a floor under that share, so its fall is followed for only so many more steps.
_MAX_TREND_STEPS = 2
#: What the solver spends on one feature of one row, in all its passes.
_PASSES_COST = 500


def exact_work(data: Dataset, params: LocalModelParams, runner: Runner) -> float:
    """Of one SVM on all rows: a kernel row for each support vector, and more if they come hard."""
    n = data.n_rows
    if n <= 2 * _PROBE_ROWS:
        return n * n * _value_cost(data)
    fewer, _ = _probe(data, params, _PROBE_ROWS // _PROBE_STEP, runner)
    share, steps_per_term = _probe(data, params, _PROBE_ROWS, runner)
    if share < fewer:
        share *= (share / fewer) ** min(math.log(n / _PROBE_ROWS, _PROBE_STEP), _MAX_TREND_STEPS)
    n_values = share * len(data.sample_weight) ** 2
    return n_values * (_value_cost(data) + KERNEL_COST * steps_per_term)


def local_work(data: Dataset, n_landmarks: int, n_neighbors: int) -> float:
    """Of a global model with corrections, which are fitted once for the check and once for use."""
    corrections = OVERLAP * len(data.sample_weight) * n_neighbors * _value_cost(data)
    return 2 * (landmark_work(data, n_landmarks) + corrections)


def landmark_work(data: Dataset, n_landmarks: int) -> float:
    """Of a global model with so many landmarks."""
    return (
        len(data.sample_weight) * n_landmarks * (_value_cost(data) + n_landmarks / 2 + _PASSES_COST)
    )


def _probe(
    data: Dataset, params: LocalModelParams, n_rows: int, runner: Runner
) -> tuple[float, float]:
    """The share of the kernel matrix that an SVM on some rows needs, and its steps a term."""
    rows = np.sort(np.random.default_rng(0).permutation(data.n_rows)[:n_rows])
    lists = data.list_samples(IndexLists.from_table(rows[None]))
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        models, _, n_steps = train_hinge(
            data, lists, params._replace(max_iter=50 * n_rows), runner.nested()
        )
    counts = np.bincount(data.samples.labels[lists.members], minlength=data.task.n_classes)
    positive, negative = models.class_pairs.T
    sizes = np.where(negative < 0, counts.sum(), counts[positive] + counts[negative])
    n_terms = np.diff(models.term_starts)
    return float(sizes @ n_terms / counts.sum() ** 2), float(n_steps / max(1, n_terms.max()))


def _value_cost(data: Dataset) -> float:
    """A sparse column costs only where both rows have a value, but then far more."""
    if isinstance(data.rows, GivenRows):
        return data.rows.source.cost
    filled = np.bincount(data.rows.columns) / data.n_rows
    return float(KERNEL_COST + data.rows.dense.shape[1] + KERNEL_COST * np.square(filled).sum())
