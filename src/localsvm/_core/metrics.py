"""The scores of predictions, for tuning, comparisons and reports alike.

For classes, `labels` has shape (n_rows,) and holds class numbers. A number beyond the last column
of `scores` or `proba` stands for a class that the model never saw.
"""

from typing import Any

import numpy as np
from sklearn.metrics import mean_absolute_error, r2_score, roc_auc_score, root_mean_squared_error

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


def brier_losses(labels: Ints | Longs, proba: Floats) -> Floats:
    """Each row's squared distance from certainty in its label; `proba` is (n_rows, n_classes)."""
    is_known = labels < proba.shape[1]
    own = proba[np.arange(len(proba)), labels * is_known] * is_known
    return np.asarray((proba**2).sum(axis=1) - 2 * own + 1)


def regression_scores(
    y: Floats, predicted: Floats, weights: Floats | None = None
) -> dict[str, float]:
    """RMSE, MAE and R². Of a single row, R² is NaN."""
    return {
        "rmse": float(root_mean_squared_error(y, predicted, sample_weight=weights)),
        "mae": float(mean_absolute_error(y, predicted, sample_weight=weights)),
        "r2": float(r2_score(y, predicted, sample_weight=weights)) if len(y) > 1 else np.nan,
    }
