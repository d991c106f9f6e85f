"""The one path from class scores to labels, probabilities and decision values."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import log_softmax
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from localsvm._core.task import Task
from localsvm._table import has_no_rows
from localsvm._typing import Floats
from localsvm.errors import InputError


def _offers_probabilities(model: "ScoreClassifier") -> bool:
    if not model._has_probabilities():
        raise AttributeError("predict_proba needs probability=True.")
    return True


class ScoreClassifier(ClassifierMixin, BaseEstimator):
    """A classifier that gives each class a score. A subclass provides `_score_batches`."""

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
        return np.concatenate([self._task.decode(scores) for scores in self._scores(X)])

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
        return np.concatenate([self._task.link(self._slope * scores) for scores in batches])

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

    def _score_batches(self, X: Any) -> Iterable[Floats]:
        """The scores of consecutive batches of rows, each of shape (n_rows, n_classes)."""
        raise NotImplementedError

    def _has_probabilities(self) -> bool:
        return True

    def _decision_values(self, scores: Floats) -> Floats:
        return (scores[:, 1] - scores[:, 0]) / 2 if scores.shape[1] == 2 else scores

    @property
    def _task(self) -> Task:
        return Task.unweighted(self.classes_)

    def _scores(self, X: Any) -> Iterator[Floats]:
        check_is_fitted(self, "classes_")
        if has_no_rows(X):
            return iter([np.zeros((0, len(self.classes_)))])
        # Rounded, so that two classes whose probabilities come out equal also tie in `predict`.
        return (scores.round(12) for scores in self._score_batches(X))


def log_odds(logits: Floats) -> Floats:
    """Each class's log-odds against the rest, or with two classes those of the second."""
    if logits.shape[1] == 2:
        return np.asarray(logits[:, 1] - logits[:, 0])
    log_proba = np.minimum(log_softmax(logits, axis=1), -1e-300)
    return np.asarray(log_proba - np.log(-np.expm1(log_proba)))
