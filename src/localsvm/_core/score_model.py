"""The one path from a model's scores to its predictions, probabilities and decision values."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin, is_classifier, is_regressor
from sklearn.utils import ClassifierTags, RegressorTags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from localsvm._core.arguments import check_coverage
from localsvm._core.classification import Classification, export_labels
from localsvm._core.intervals import ConformalIntervals
from localsvm._core.task import Task
from localsvm._engine import Runner
from localsvm._graph import Tensor, log_softmax, softmax
from localsvm._table import has_no_rows
from localsvm._typing import Floats
from localsvm.errors import InputError


class ScoreModel(BaseEstimator):
    """A model whose `Task` turns its scores into answers. A subclass provides `_score_batches`."""

    #: A fit sets this last, so that an interrupted one leaves the model unfitted.
    _task: Task
    #: The attribute that holds it.
    _task_attribute = "_task"

    def _score_batches(self, X: Any) -> Iterable[Floats]:
        """The scores of consecutive batches of rows, each of shape (n_rows, n_classes)."""
        raise NotImplementedError

    def _start_fit(self) -> None:
        self.__dict__.pop(self._task_attribute, None)

    def _check_fitted(self) -> None:
        check_is_fitted(self, self._task_attribute)

    def _scores(self, X: Any) -> Iterator[Floats]:
        self._check_fitted()
        if has_no_rows(X):
            return iter([np.zeros((0, self._task.n_classes))])
        # Rounded, so that two classes whose probabilities come out equal also tie in `predict`.
        return (scores.round(12) for scores in self._score_batches(X))

    def _predict(self, X: Any) -> NDArray[Any]:
        return np.concatenate([self._task.decode(scores) for scores in self._scores(X)])


class ScoreRegressor(RegressorMixin, ScoreModel):
    """A regressor that gives each row one score."""

    def predict(self, X: Any) -> Floats:
        """Predict the target of each row.

        Parameters
        ----------
        X : table or matrix of shape (n_rows, n_features)
            With the columns that `fit` was given.

        Returns
        -------
        ndarray of shape (n_rows,)
        """
        return self._predict(X)


def _offers_probabilities(model: "ScoreClassifier") -> bool:
    if not model._has_probabilities():
        raise AttributeError("predict_proba needs probability=True.")
    return True


class ScoreClassifier(ClassifierMixin, ScoreModel):
    """A classifier that gives each class a score."""

    _task_attribute = "classes_"
    #: Probabilities are the softmax of the scores times this. None if they were not calibrated.
    _slope: float | None = 1.0

    def predict(self, X: Any) -> NDArray[Any]:
        """Predict the class of each row: that of the highest score, and of highest probability.

        Parameters
        ----------
        X : table or matrix of shape (n_rows, n_features)
            With the columns that `fit` was given.

        Returns
        -------
        ndarray of shape (n_rows,)
        """
        return self._predict(X)

    @available_if(_offers_probabilities)  # type: ignore[untyped-decorator]
    def predict_proba(self, X: Any) -> Floats:
        """Predict the probability of each class.

        Parameters
        ----------
        X : table or matrix of shape (n_rows, n_features)
            With the columns that `fit` was given.

        Returns
        -------
        ndarray of shape (n_rows, n_classes)
            The columns are in the order of `classes_`.
        """
        batches = self._scores(X)
        if self._slope is None:
            raise InputError("This model was fitted without probability=True; fit it again.")
        return np.concatenate([softmax(self._slope * scores) for scores in batches])

    @available_if(is_classifier)  # type: ignore[untyped-decorator]
    def decision_function(self, X: Any) -> Floats:
        """Compute the scores that decide. The Notes of the class say what they measure.

        Parameters
        ----------
        X : table or matrix of shape (n_rows, n_features)
            With the columns that `fit` was given.

        Returns
        -------
        ndarray of shape (n_rows, n_classes), or (n_rows,) for two classes
            With two classes, a positive value means `classes_[1]`.
        """
        return self._decision_values(np.concatenate(list(self._scores(X))))

    def _has_probabilities(self) -> bool:
        return True

    def _export_answers(self, scores: Tensor) -> dict[str, Any]:
        scores = scores.of_width(len(self.classes_))
        answers = {"label": export_labels(self.classes_, scores.argmax(axis=1))}
        if self._has_probabilities() and self._slope is not None:
            answers["probabilities"] = softmax(scores * self._slope)
        return answers | {"scores": self._decision_values(scores)}

    def _decision_values(self, scores: Floats) -> Floats:
        return (scores[..., 1] - scores[..., 0]) / 2 if scores.shape[1] == 2 else scores

    @property
    def _task(self) -> Task:
        return Classification.unweighted(self.classes_)

    @_task.setter
    def _task(self, task: Task) -> None:
        self.classes_ = task.classes


class IntervalMixin(ScoreModel):
    """Offers `predict_interval`. A subclass provides the two private methods."""

    #: None in a model that turns out to have none.
    _intervals: ConformalIntervals | None

    @available_if(lambda model: getattr(model, "_intervals", True))  # type: ignore[untyped-decorator]
    def predict_interval(self, X: Any, coverage: float = 0.9) -> Floats:
        """Predict a range for each row's target, which is wider where the noise is larger.

        Parameters
        ----------
        X : table or matrix of shape (n_rows, n_features)
            With the columns that `fit` was given.
        coverage : float, default=0.9
            The share of new rows whose target should lie in its range, if they are like the rows
            that were held out in training.

        Returns
        -------
        ndarray of shape (n_rows, 2)
            The lower and the upper bound. They hold the prediction between them.

        Warns
        -----
        DataWarning
            If too few rows were held out for this coverage. The ranges are then unbounded. Also
            if a row is unlike those of training; its range is then wider.
        """
        return predict_with_intervals(self, X, coverage)[:, 1:]

    def _embed_and_score(self, X: Any) -> Iterator[tuple[Any, Floats]]:
        """For each part of X, the matrix that the stages see, and their combined scores."""
        raise NotImplementedError

    def _weigh_unknown_cells(self, X: Any) -> Floats:
        """`weigh_unknown_cells`, by the columns' importances."""
        raise NotImplementedError


def predict_with_intervals(model: IntervalMixin, X: Any, coverage: float) -> Floats:
    """(n_rows, 3) The predictions, the lower bounds and the upper ones, from one pass."""
    model._check_fitted()
    check_coverage(coverage)
    intervals, runner = model._intervals, Runner(getattr(model, "n_jobs", -1))
    assert intervals
    if has_no_rows(X):
        return np.zeros((0, 3))
    found, start, unknown = [], 0, model._weigh_unknown_cells(X)
    for matrix, scores in model._embed_and_score(X):
        own = unknown[start : (start := start + len(scores))]
        found.append(intervals.predict(model._task, matrix, scores, own, coverage, runner))
    return np.concatenate(found)


class TaskOfEstimatorMixin:
    """Makes a model a classifier or a regressor, as its `_inner_estimator` is."""

    _inner_estimator: Any

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()  # type: ignore[misc]
        tags.target_tags.required = True
        if isinstance(self._inner_estimator, RegressorMixin):
            tags.estimator_type, tags.classifier_tags = "regressor", None
            tags.regressor_tags = RegressorTags()
        else:
            tags.estimator_type, tags.classifier_tags = "classifier", ClassifierTags()
        return tags

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Compute a classifier's accuracy, or a regressor's R².

        Parameters
        ----------
        X : table or matrix of shape (n_rows, n_features)
            With the columns that `fit` was given.
        y : array-like of shape (n_rows,)
            The true labels or numbers.
        sample_weight : array-like of shape (n_rows,), optional
            Each row's weight.

        Returns
        -------
        float
        """
        mixin = RegressorMixin if is_regressor(self) else ClassifierMixin
        return float(mixin.score(self, X, y, sample_weight))


def log_odds(logits: Floats) -> Floats:
    """Each class's log-odds against the rest, or with two classes those of the second."""
    if logits.shape[1] == 2:
        return logits[..., 1] - logits[..., 0]
    log_proba: Floats = np.minimum(log_softmax(logits), -1e-300)
    return log_proba - np.log(-np.expm1(log_proba))
