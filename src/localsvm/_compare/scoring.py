"""What is measured on one fold's test rows."""

from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from localsvm._core import (
    accuracy,
    average_precision,
    balanced_accuracy,
    brier_losses,
    log_losses,
    mean_auc,
    rarer_class,
)
from localsvm._table import number_labels
from localsvm._typing import Floats
from localsvm.errors import InputError

Scoring = Literal[
    "accuracy",
    "balanced_accuracy",
    "auc",
    "average_precision",
    "log_loss",
    "brier",
    "rmse",
    "mae",
    "r2",
]


class Metric(NamedTuple):
    """How a score is shown and ranked."""

    title: str
    heading: str
    #: "share" is shown in percent, and "target" has the target's unit, of any size.
    unit: Literal["share", "target", "none"] = "none"
    #: Multiplies a score so that higher is better.
    sign: int = 1

    @property
    def is_percent(self) -> bool:
        return self.unit == "share"


_OF_CLASSES = {
    "accuracy": Metric("accuracy", "Accuracy", "share"),
    "balanced_accuracy": Metric("balanced accuracy", "Balanced", "share"),
    "auc": Metric("AUC", "AUC"),
    "average_precision": Metric("average precision", "AP"),
    "log_loss": Metric("log loss", "Log loss", sign=-1),
    "brier": Metric("Brier score", "Brier", sign=-1),
}
_OF_NUMBERS = {
    "rmse": Metric("RMSE", "RMSE", "target", sign=-1),
    "mae": Metric("MAE", "MAE", "target", sign=-1),
    "r2": Metric("R²", "R²"),
}
METRICS = _OF_CLASSES | _OF_NUMBERS
TIMES = ("fit_seconds", "predict_seconds")


def list_metrics(is_regression: bool) -> list[str]:
    return [*(_OF_NUMBERS if is_regression else _OF_CLASSES)]


def is_of_numbers(scoring: str) -> bool:
    return scoring in _OF_NUMBERS


def check_scoring(scoring: str, is_regression: bool) -> None:
    if scoring not in (names := list_metrics(is_regression)):
        raise InputError(f"scoring must be one of {', '.join(names)}, not {scoring!r}.")


def score_labels(y: NDArray[Any], predicted: Any) -> dict[str, float]:
    """Return the accuracy and balanced accuracy; both arguments are labels of shape (n_rows,)."""
    _, labels = np.unique(y, return_inverse=True)
    # A predicted class may not occur in `y`, so every wrong prediction gets the number -1.
    predicted = np.where(np.reshape(predicted, y.shape) == y, labels, -1)
    return {
        "accuracy": float(accuracy(labels, predicted)),
        "balanced_accuracy": float(balanced_accuracy(labels, predicted)),
    }


def score_outputs(
    model: Any, X_test: Any, y: NDArray[Any], test: NDArray[np.intp]
) -> dict[str, float]:
    """Return the scores of the model's probabilities, or else those of its decision values.

    `y` holds the labels of all rows, and `test` the positions of `X_test`'s rows among them. They
    come apart because a fold may test only on classes that its training rows lack.
    """
    if not hasattr(model, "classes_"):
        return {}
    labels, classes = number_labels(y, model.classes_)
    labels, positive = labels[test], rarer_class(labels)

    def score_ranking(scores: Floats) -> dict[str, float]:
        precision = average_precision(labels, scores, positive=positive)
        return {"auc": mean_auc(labels, scores), "average_precision": precision}

    if hasattr(model, "predict_proba"):
        proba = np.asarray(model.predict_proba(X_test), float)
        # As in scikit-learn, two classes count only one column's error, so the range is 0 to 1.
        brier = float(brier_losses(labels, proba).mean()) / (2 if len(classes) == 2 else 1)
        return score_ranking(proba) | {"log_loss": log_losses(labels, proba).mean(), "brier": brier}
    if hasattr(model, "decision_function"):
        scores = np.asarray(model.decision_function(X_test), float)
        scores = np.column_stack([-scores, scores]) if scores.ndim == 1 else scores
        if scores.shape == (len(test), len(model.classes_)) and not _has_pairwise_scores(model):
            return score_ranking(scores)
    return {}


def _has_pairwise_scores(model: Any) -> bool:
    """Tell whether `decision_function` has a column for each pair of classes, not each class.

    Its shape cannot tell, because three classes also have three pairs.
    """
    params = model.get_params().items()
    is_ovo = any(name.endswith("decision_function_shape") and v == "ovo" for name, v in params)
    return is_ovo and len(model.classes_) > 2
