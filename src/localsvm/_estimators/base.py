"""What the estimators on plain numeric matrices share."""

from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import validate_data

from localsvm._core import (
    LARGEST_VALUE,
    Dataset,
    LocalModelParams,
    ScoreClassifier,
    check_arguments,
    encode_targets,
)
from localsvm._engine import Rows, Runner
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

    def _read_training(self, X: Any, y: Any, sample_weight: Any, runner: Runner) -> Dataset:
        """The rows whose weight is not zero, with the class weights applied."""
        self.__dict__.pop("classes_", None)  # If this fit is interrupted, the model is unfitted.
        try:
            X, y = validate_data(self, X, y, **_MATRIX)
            check_classification_targets(y)
            targets, kept = encode_targets(y, sample_weight, self.class_weight)
        except ValueError as error:
            raise InputError(str(error)) from error
        X = X if len(kept) == len(y) else X[kept]
        data = Dataset.from_matrix(X, targets, runner, self._feature_names)
        _check_spread(data.rows)
        return replace(data, input_rows=kept).with_class_weights(targets.task.class_weights)

    def _read_queries(self, X: Any) -> Any:
        try:
            return validate_data(self, X, reset=False, **_MATRIX)
        except ValueError as error:
            raise InputError(str(error)) from None

    def _make_params(self, data: Dataset, runner: Runner) -> LocalModelParams:
        return LocalModelParams.from_arguments(
            self.get_params(), data.layout.n_features, lambda: data.variance(runner)
        )

    @property
    def _feature_names(self) -> Any:
        return getattr(self, "feature_names_in_", None)


class SVMClassifier(ScoreClassifier, MatrixClassifier):
    """Decides by the SVMs' raw scores, and has probabilities only if it is asked to."""

    def _has_probabilities(self) -> bool:
        return bool(self.probability)


def _check_spread(rows: Rows) -> None:
    """Refuse rows that differ so little that their squared distances would round to zero."""
    smallest = 1 / LARGEST_VALUE
    if abs(rows.dense[0] - rows.dense[-1]).max(initial=0) >= smallest:  # Spares most tables a pass.
        return
    spread = max(np.ptp(rows.dense, axis=0).max(initial=0), abs(rows.values).max(initial=0))
    if 0 < spread < smallest:
        raise InputError(
            f"No column's values differ by more than {spread:.2g}, which is too small to square. "
            "Scale the columns up, or use LocalSVC, which scales them."
        )
