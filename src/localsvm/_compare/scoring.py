"""What is measured on one fold's test rows."""

from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray
from sklearn.metrics import roc_auc_score

from localsvm.errors import InputError

Scoring = Literal["accuracy", "balanced_accuracy", "auc", "brier"]


class Metric(NamedTuple):
    title: str
    is_share: bool = False
    #: Multiplies a score so that higher is better.
    sign: int = 1


METRICS = {
    "accuracy": Metric("accuracy", is_share=True),
    "balanced_accuracy": Metric("balanced accuracy", is_share=True),
    "auc": Metric("AUC"),
    "brier": Metric("Brier score", sign=-1),
}
TIMES = ("fit_seconds", "predict_seconds")


def find_metric(scoring: str) -> Metric:
    if not isinstance(scoring, str) or scoring not in METRICS:
        raise InputError(f"scoring must be one of {', '.join(METRICS)}, not {scoring!r}.")
    return METRICS[scoring]


def score_labels(y: NDArray[Any], predicted: Any) -> dict[str, float]:
    is_right = np.reshape(predicted, y.shape) == y
    _, classes = np.unique(y, return_inverse=True)
    recalls = np.bincount(classes, is_right) / np.bincount(classes)
    return {"accuracy": float(is_right.mean()), "balanced_accuracy": float(recalls.mean())}


def score_confidence(model: Any, X: Any, y: NDArray[Any], n_classes: int) -> dict[str, float]:
    """AUC and Brier score, as far as the model has the outputs for them."""
    if not hasattr(model, "classes_"):
        return {}
    # A fold's training rows may lack a class. Its test rows then have no true column.
    is_class = y[:, None] == np.asarray(model.classes_)
    if hasattr(model, "predict_proba"):
        probabilities = np.asarray(model.predict_proba(X), float)
        losses = ((probabilities - is_class) ** 2).sum(axis=1) + ~is_class.any(axis=1)
        brier = float(losses.mean()) / (2 if n_classes == 2 else 1)
        return {"auc": _auc(y, is_class, probabilities), "brier": brier}
    if hasattr(model, "decision_function"):
        scores = np.asarray(model.decision_function(X), float)
        scores = np.column_stack([-scores, scores]) if scores.ndim == 1 else scores
        if scores.shape == is_class.shape and not _scores_pairs(model):
            return {"auc": _auc(y, is_class, scores)}
    return {}


def _scores_pairs(model: Any) -> bool:
    """Three classes have three pairs, so the shape of the scores does not tell."""
    options = model.get_params().items()
    is_ovo = any(name.endswith("decision_function_shape") and v == "ovo" for name, v in options)
    return is_ovo and len(model.classes_) > 2


def _auc(y: NDArray[Any], is_class: NDArray[np.bool_], scores: NDArray[np.float64]) -> float:
    """The mean over the test rows' classes, each against the rest; ½ for one never learned."""
    n_present = len(np.unique(y))
    if n_present < 2:
        return np.nan
    known = np.flatnonzero(is_class.any(axis=0))
    total = sum(roc_auc_score(is_class[:, at], scores[:, at]) for at in known)
    return float((total + (n_present - len(known)) / 2) / n_present)
