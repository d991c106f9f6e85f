"""Counts the work of a fit ahead of time, so that no choice depends on the clock or the machine.

The unit is one column of one kernel value. Two cores do 1 to 2 × 10¹¹ of those in a second.
"""

import warnings

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from localsvm._core.dataset import Dataset
from localsvm._core.fitting import train_hinge
from localsvm._core.params import LocalModelParams
from localsvm._engine import KERNEL_COST, IndexLists, Runner

#: The exact SVM is tried on this many rows, to see what share of them are support vectors.
_PROBE_ROWS = 2000
#: What the solver spends on one feature of one row, in all its passes.
_PASSES_COST = 500


def exact_work(data: Dataset, params: LocalModelParams, runner: Runner) -> float:
    """Of one SVM on all rows: a kernel row for each support vector, and more if they come hard."""
    n = data.n_rows
    if n <= 2 * _PROBE_ROWS:
        return n * n * _value_cost(data)
    rows = np.sort(np.random.default_rng(0).permutation(n)[:_PROBE_ROWS])
    lists = data.list_samples(IndexLists.from_table(rows[None]))
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        models, _, n_steps = train_hinge(
            data, lists, params._replace(max_iter=50 * _PROBE_ROWS), runner.nested()
        )
    counts = np.bincount(data.samples.labels[lists.members], minlength=data.task.n_classes)
    positive, negative = models.class_pairs.T
    sizes = np.where(negative < 0, counts.sum(), counts[positive] + counts[negative])
    n_terms = np.diff(models.term_starts)
    steps_per_term = n_steps / max(1, n_terms.max())
    n_values = (sizes @ n_terms) * (len(data.sample_weight) / counts.sum()) ** 2
    return float(n_values * (_value_cost(data) + KERNEL_COST * steps_per_term))


def landmark_work(data: Dataset, n_landmarks: int) -> float:
    """Of a global model with so many landmarks."""
    return (
        len(data.sample_weight) * n_landmarks * (_value_cost(data) + n_landmarks / 2 + _PASSES_COST)
    )


def _value_cost(data: Dataset) -> float:
    """A sparse column costs only where both rows have a value, but then far more."""
    filled = np.bincount(data.rows.columns) / data.n_rows
    return float(KERNEL_COST + data.rows.dense.shape[1] + KERNEL_COST * np.square(filled).sum())
