"""Classification and regression, and what is measured of each on a fold's test rows."""

from abc import ABC, abstractmethod
from typing import Any, ClassVar, Literal, NamedTuple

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
    regression_scores,
)
from localsvm._table import number_labels, read_labels, read_numeric_target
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


class Problem(ABC):
    """All in which comparing classifiers differs from comparing regressors."""

    metrics: ClassVar[dict[str, Metric]]
    #: What ranks the models by default: on one data set, and across several.
    usual_scoring: str
    survey_scoring: str
    #: For messages: what limits the number of folds, and the folds of rows that have no grouping.
    largest_stratum: str
    plain_folds: str

    @property
    def is_regression(self) -> bool:
        return self is REGRESSION

    def check_scoring(self, scoring: str) -> None:
        if scoring not in (names := list(self.metrics)):
            raise InputError(f"scoring must be one of {', '.join(names)}, not {scoring!r}.")

    @abstractmethod
    def read_target(self, y: Any, n_rows: int) -> NDArray[Any]: ...

    @abstractmethod
    def stratify(self, y: NDArray[Any]) -> NDArray[np.intp]:
        """Numbers for kinds of row that every fold should have in proportion."""

    @abstractmethod
    def score(self, model: Any, X_test: Any, y: Any, test: Any, predicted: Any) -> dict[str, float]:
        """Measure a model on one fold. `y` is of all rows, and `test` has the positions."""


class _Classification(Problem):
    metrics: ClassVar = {
        "accuracy": Metric("accuracy", "Accuracy", "share"),
        "balanced_accuracy": Metric("balanced accuracy", "Balanced", "share"),
        "auc": Metric("AUC", "AUC"),
        "average_precision": Metric("average precision", "AP"),
        "log_loss": Metric("log loss", "Log loss", sign=-1),
        "brier": Metric("Brier score", "Brier", sign=-1),
    }
    usual_scoring = survey_scoring = "accuracy"
    largest_stratum, plain_folds = "rows in the largest class", "stratified"

    def read_target(self, y: Any, n_rows: int) -> NDArray[Any]:
        labels = read_labels(y, n_rows)
        if len(np.unique(labels)) < 2:
            raise InputError("y needs at least two classes.")
        return labels

    def stratify(self, y: NDArray[Any]) -> NDArray[np.intp]:
        return np.unique(y, return_inverse=True)[1]

    def score(self, model: Any, X_test: Any, y: Any, test: Any, predicted: Any) -> dict[str, float]:
        return _score_labels(y[test], predicted) | _score_outputs(model, X_test, y, test)


class _Regression(Problem):
    metrics: ClassVar = {
        "rmse": Metric("RMSE", "RMSE", "target", sign=-1),
        "mae": Metric("MAE", "MAE", "target", sign=-1),
        "r2": Metric("R²", "R²"),
    }
    # Only R² has the same unit in every data set.
    usual_scoring, survey_scoring = "rmse", "r2"
    largest_stratum, plain_folds = "rows", "shuffled"

    def read_target(self, y: Any, n_rows: int) -> NDArray[Any]:
        return read_numeric_target(y, n_rows)

    def stratify(self, y: NDArray[Any]) -> NDArray[np.intp]:
        return np.zeros(len(y), np.intp)

    def score(self, model: Any, X_test: Any, y: Any, test: Any, predicted: Any) -> dict[str, float]:
        return regression_scores(y[test], np.ravel(predicted))


CLASSIFICATION, REGRESSION = _Classification(), _Regression()
METRICS = CLASSIFICATION.metrics | REGRESSION.metrics
TIMES = ("fit_seconds", "predict_seconds")


def problem_of(scoring: str) -> Problem:
    return REGRESSION if scoring in REGRESSION.metrics else CLASSIFICATION


def _score_labels(y: NDArray[Any], predicted: Any) -> dict[str, float]:
    """Return the accuracy and balanced accuracy; both arguments are labels of shape (n_rows,)."""
    _, labels = np.unique(y, return_inverse=True)
    # A predicted class may not occur in `y`, so every wrong prediction gets the number -1.
    predicted = np.where(np.reshape(predicted, y.shape) == y, labels, -1)
    return {
        "accuracy": float(accuracy(labels, predicted)),
        "balanced_accuracy": float(balanced_accuracy(labels, predicted)),
    }


def _score_outputs(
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
