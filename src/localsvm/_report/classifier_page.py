"""What the report on a classifier shows."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from localsvm._core import (
    Threshold,
    average_precision,
    log_losses,
    mean_auc,
    rarer_class,
)
from localsvm._estimators import describe, evaluate_ripper, without_copies
from localsvm._report.measures import (
    calibration_bins,
    column_importances,
    price_errors,
    score_predictions,
)
from localsvm._report.plots import plot_calibration, plot_lift, plot_precision_recall
from localsvm._report.ranking import rank_positives
from localsvm._table import number_labels
from localsvm._typing import Floats, Longs

#: Of two classes, one with at most this share of the rows is rare. Accuracy then says little.
_RARE_SHARE = 0.2


def classifier_page_values(model: Any, X: Any, y: NDArray[Any]) -> dict[str, Any]:
    """Return the variables of classifier.html."""
    labels, classes = number_labels(y, model.classes_)
    predicted, _ = number_labels(np.ravel(model.predict(X)), model.classes_)
    about = describe(model)
    threshold, positive = about.threshold, None
    if len(model.classes_) == 2:
        # scikit-learn's default class is the second, though the first may be the rare one.
        if threshold and 0 < np.mean(labels == 1 - threshold.positive) <= _RARE_SHARE:
            threshold = threshold.for_other_class()
        positive = threshold.positive if threshold else rarer_class(labels)
    proba = model.predict_proba(X) if about.has_probabilities else None
    values: dict[str, Any] = {
        "scores": score_predictions(labels, predicted, classes),
        "positive": None if positive is None else str(classes[positive]),
        "threshold": threshold,
        "bill": price_errors(model, labels, predicted),
        # Any shuffle breaks a match with a copy, which would count for every column.
        "importances": column_importances(without_copies(about.model), X, y),
        "rules": [],
        "ranking": None,
        "log_loss": None,
    }
    if about.kind == "ripper" and about.estimator is model:
        values["rules"] = evaluate_ripper(model, X, y)
    if proba is not None:
        values |= _probability_values(labels, predicted, proba, positive)
    if positive is not None and _is_sought(labels == positive, threshold):
        if proba is not None and (threshold is None or threshold.is_probability):
            name, scores = "probability", proba[:, positive]
        elif about.has_decision_values:
            sign = 1.0 if positive else -1.0
            name, scores = "score", sign * np.ravel(model.decision_function(X))
        else:
            name, scores = "score", np.where(predicted == positive, 1.0, 0.0)
        ranking = rank_positives(labels == positive, predicted == positive, scores)
        values |= {
            "ranking": ranking,
            "score_name": name,
            "precision_chart": plot_precision_recall(ranking),
            "lift_chart": plot_lift(ranking),
        }
    return values


def _is_sought(is_positive: Any, threshold: Threshold | None) -> bool:
    """Whether the page leads with this class."""
    return bool(is_positive.any() and (threshold or is_positive.mean() <= _RARE_SHARE))


def _probability_values(
    labels: Longs, predicted: Longs, proba: Floats, positive: int | None
) -> dict[str, Any]:
    # With two classes, the chart is of the positive one; with more, of the predicted one.
    shown = predicted if positive is None else np.full(len(labels), positive)
    bins = calibration_bins(proba[np.arange(len(shown)), shown], labels == shown)
    shares = np.bincount(labels) / len(labels)
    return {
        "auc": mean_auc(labels, proba),
        "average_precision": average_precision(labels, proba, positive=positive),
        "log_loss": log_losses(labels, proba).mean(),
        "guessed_log_loss": -np.log(shares[labels]).mean() + 0.0,
        "calibration_chart": plot_calibration(bins),
    }
