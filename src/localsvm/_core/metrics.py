"""The scores of predictions, for tuning, comparisons and reports alike.

For classes, `labels` has shape (n_rows,) and holds class numbers. A number beyond the last column
of `scores` or `proba` stands for a class that the model never saw.
"""

from typing import Any

import numpy as np
from sklearn.metrics import (
    average_precision_score,
    mean_absolute_error,
    r2_score,
    roc_auc_score,
    root_mean_squared_error,
)

from localsvm._typing import Floats, Ints, Longs


def accuracy(labels: Ints | Longs, predicted: Any, weights: Floats | None = None) -> Any:
    """`predicted` has shape (..., n_rows), and the result its leading axes.

    A grid search scores thousands of short rows, for which scikit-learn's checks are too slow.
    """
    return np.average(predicted == labels, axis=-1, weights=weights)


def balanced_accuracy(labels: Ints | Longs, predicted: Any, weights: Floats | None = None) -> Any:
    """The mean recall of the classes that occur in `labels`. Shapes are as for `accuracy`."""
    weights = np.ones(len(labels)) if weights is None else weights
    return accuracy(labels, predicted, weights / np.bincount(labels, weights)[labels])


def auc(is_positive: Any, scores: Floats, weights: Floats | None = None) -> float:
    """The area under the ROC curve, or NaN unless there are rows of both kinds."""
    if is_positive.all() or not is_positive.any():
        return np.nan
    return float(roc_auc_score(is_positive, scores, sample_weight=weights))


def mean_auc(labels: Ints | Longs, scores: Floats, weights: Floats | None = None) -> float:
    """The mean AUC of each class against the rest, for `scores` of shape (n_rows, n_classes).

    A class that the model never saw counts as 0.5. With one class in `labels`, it is NaN.
    """
    if len(present := np.unique(labels)) < 2:
        return np.nan
    areas = [
        auc(labels == label, scores[:, label], weights) if label < scores.shape[1] else 0.5
        for label in present
    ]
    return float(np.mean(areas))


def rarer_class(labels: Ints | Longs, weights: Floats | None = None) -> int:
    """Of two classes; at a tie, the second."""
    totals = np.bincount(labels, weights, 2)
    return int(totals[1] <= totals[0])


def average_precision(
    labels: Ints | Longs,
    scores: Floats,
    weights: Floats | None = None,
    positive: int | None = None,
) -> float:
    """The area under the curve of precision against recall; NaN if `labels` cannot tell it.

    With two classes it is that of `positive`, by default the rarer. With more, it is the mean of
    each class against the rest. `scores` is (n_rows, n_classes).
    """
    present = np.unique(labels)
    if scores.shape[1] == 2:
        present = present[
            present == (rarer_class(labels, weights) if positive is None else positive)
        ]
    if not len(present) or (labels == labels[0]).all():
        return np.nan
    # A class that the model never saw gets one score for all rows.
    columns = (scores[:, at] if at < scores.shape[1] else 0 * labels for at in present)
    areas = [
        average_precision_score(labels == label, column, sample_weight=weights)
        for label, column in zip(present, columns, strict=True)
    ]
    return float(np.mean(areas))


def log_losses(labels: Ints | Longs, proba: Floats) -> Floats:
    """Minus the logarithm of each row's probability of its label, capped as in scikit-learn."""
    return np.asarray(-np.log(np.maximum(_own_probabilities(labels, proba), np.finfo(float).eps)))


def brier_losses(labels: Ints | Longs, proba: Floats) -> Floats:
    """Each row's squared distance from certainty in its label; `proba` is (n_rows, n_classes)."""
    return np.asarray((proba**2).sum(axis=1) - 2 * _own_probabilities(labels, proba) + 1)


def _own_probabilities(labels: Ints | Longs, proba: Floats) -> Floats:
    is_known = labels < proba.shape[1]
    return np.asarray(proba[np.arange(len(proba)), labels * is_known] * is_known)


def regression_scores(
    y: Floats, predicted: Floats, weights: Floats | None = None
) -> dict[str, float]:
    """RMSE, MAE and R². Of a single row, R² is NaN."""
    return {
        "rmse": float(root_mean_squared_error(y, predicted, sample_weight=weights)),
        "mae": float(mean_absolute_error(y, predicted, sample_weight=weights)),
        "r2": float(r2_score(y, predicted, sample_weight=weights)) if len(y) > 1 else np.nan,
    }
