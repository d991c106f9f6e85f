"""What the estimators on plain matrices share."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import softmax
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.metaestimators import available_if
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from localsvm._core import (
    GENTLEST,
    STEEPEST,
    Dataset,
    Layout,
    cell_variance,
    check_arguments,
    fit_softmax,
    make_kernel,
    scored_samples,
)
from localsvm._engine import (
    Kernel,
    LocalFolds,
    Rows,
    Runner,
    Settings,
    cross_validate,
    one_blas_thread,
)
from localsvm._typing import Floats, Ints
from localsvm.errors import InputError

# `Layout` checks for NaN and infinity as it copies, and can name the column.
_MATRIX = {"accept_sparse": "csr", "ensure_all_finite": False}


class MatrixClassifier(ClassifierMixin, BaseEstimator):
    """A classifier of numeric rows, dense or sparse, which it does not scale."""

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def _runner(self) -> Runner:
        check_arguments(self.get_params())
        return Runner(self.n_jobs, self.verbose)

    def _training_set(self, X: Any, y: Any, sample_weight: Any, runner: Runner) -> Dataset:
        self.__dict__.pop("classes_", None)  # A fit that is cut short must not leave a mixture.
        try:
            X, y = validate_data(self, X, y, **_MATRIX)
            check_classification_targets(y)
            return Dataset.prepare(X, y, sample_weight, self.class_weight, runner, self._names())
        except ValueError as error:
            raise InputError(str(error)) from None

    def _make_kernel(self, data: Dataset, runner: Runner) -> Kernel:
        width = data.layout.n_features
        return make_kernel(
            self.get_params(), width, lambda: cell_variance(data.rows, width, runner)
        )

    def _batches(self, X: Any, layout: Layout, extra_cells: int, runner: Runner) -> Iterator[Rows]:
        try:
            X = validate_data(self, X, reset=False, **_MATRIX)
        except ValueError as error:
            raise InputError(str(error)) from None
        return layout.batches(X, extra_cells, runner, self._names())

    def _names(self) -> Any:
        return getattr(self, "feature_names_in_", None)


def hold_out(
    data: Dataset, trials: LocalFolds, settings: Settings, runner: Runner
) -> tuple[Floats, Ints, Floats]:
    """The scores, labels and weights of the samples that the trials hold out."""
    scores = cross_validate(data.rows, data.samples, trials, settings, runner, label="Calibrating")
    scored = scored_samples(trials)
    labels, weights = data.samples.labels[scored], data.samples.weights[scored]
    return scores.reshape(len(scored), -1), labels, weights


def fit_slope(scores: Floats, labels: Ints, weights: Floats) -> float:
    """The slope that makes held-out labels most likely."""
    with one_blas_thread():
        slopes, _ = fit_softmax([scores], labels, weights, shift=False)
    return float(slopes[0])


def _has_probabilities(model: "SVMClassifier") -> bool:
    if not model.probability:
        raise AttributeError("predict_proba needs probability=True.")
    return True


class SVMClassifier(MatrixClassifier):
    """Decides by raw SVM scores, one a class. Probabilities are their softmax, at one slope."""

    _slope: float | None

    def _class_scores(self, X: Any) -> Iterator[Floats]:
        raise NotImplementedError

    def _scores(self, X: Any) -> Iterator[Floats]:
        check_is_fitted(self, "classes_")
        # Scores that differ by less would share a probability, and yet not be a tie.
        return (scores.round(12) for scores in self._class_scores(X))

    def predict(self, X: ArrayLike) -> NDArray[Any]:
        """The class of highest score."""
        best = np.concatenate([scores.argmax(axis=1) for scores in self._scores(X)])
        return np.asarray(self.classes_[best])

    def decision_function(self, X: ArrayLike) -> Floats:
        """Raw scores, shaped as `SVC`'s: one a class, or for two classes one for the second."""
        scores = np.concatenate(list(self._scores(X)))
        return scores[:, 1].copy() if len(self.classes_) == 2 else scores

    @available_if(_has_probabilities)  # type: ignore[untyped-decorator]
    def predict_proba(self, X: ArrayLike) -> Floats:
        """Probabilities in the order of `classes_`. The most probable class is `predict`'s."""
        batches = self._scores(X)
        if self._slope is None:
            raise InputError("This model was fitted without probability=True; fit it again.")
        return np.concatenate([softmax(self._slope * scores, axis=1) for scores in batches])

    def _calibrate(
        self, data: Dataset, trials: LocalFolds, settings: Settings, runner: Runner
    ) -> None:
        self._slope = fit_slope(*hold_out(data, trials, settings, runner))

    def _restore_slope(self, slope: Any) -> None:
        self._slope = None if slope is None else float(np.clip(slope, GENTLEST, STEEPEST))
