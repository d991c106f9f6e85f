"""What the estimators on plain numeric matrices share."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import reduce
from typing import Any

import numpy as np
from scipy.sparse import issparse
from sklearn.base import is_classifier, is_outlier_detector, is_regressor
from sklearn.utils import check_array, check_consistent_length, indexable
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import validate_data

from localsvm._core import (
    LARGEST_VALUE,
    Dataset,
    LocalModelParams,
    ScoreClassifier,
    ScoreModel,
    check_arguments,
    encode_targets,
    given_queries,
    given_training,
    is_given,
)
from localsvm._engine import Rows, Runner
from localsvm._table import (
    Column,
    Fingerprint,
    GroupedFitMixin,
    Grouping,
    Schema,
    as_column_name,
    column_keys,
    default_name,
    drop_column,
    open_table,
    read_grouping,
    read_numeric_target,
)
from localsvm._typing import Floats
from localsvm.errors import InputError

# `Layout` checks for NaN and infinity as it copies, and can name the column.
_MATRIX = {"accept_sparse": "csr", "ensure_all_finite": False}


class MatrixModel(ScoreModel):
    """A model of numeric rows, dense or sparse, which it does not scale."""

    #: The columns that `groups` and `time` named. They are no features, so later tables may have
    #: them or not.
    _role_columns: Sequence[str] = ()
    #: What `fit` was given: "precomputed" or a function as the kernel, if either; and a sparse X.
    _given_kernel: Any = None
    _was_sparse = False
    kernel: Any

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = is_given(self.kernel) and not callable(self.kernel)
        tags.input_tags.sparse = not tags.input_tags.pairwise
        return tags

    def _check_arguments(self, arguments: Mapping[str, Any]) -> None:
        check_arguments(arguments)

    def _runner(self) -> Runner:
        self._check_arguments(self.get_params())
        return Runner(self.n_jobs, self.verbose)

    def _read_training(
        self,
        X: Any,
        y: Any,
        sample_weight: Any,
        runner: Runner,
        groups: Any = None,
        time: Any = None,
    ) -> Dataset:
        """The rows whose weight is not zero, with the class weights applied."""
        self._start_fit()
        grouping = Grouping()
        if groups is not None or time is not None:
            # A function's rows need not be a table, unless a column of it is named.
            has_names = any(isinstance(each, str) for each in (groups, time))
            is_opaque = callable(self.kernel) and not has_names
            table = open_table(np.zeros((_count(X), 1)) if is_opaque else X)
            groups, time = as_column_name(table, groups), as_column_name(table, time)
            grouping = read_grouping(table, groups, time)
            if not table.named and any(isinstance(each, str) for each in (groups, time)):
                raise InputError("X has no column names, so groups and time must hold the values.")
        named = ((groups, grouping.group_name), (time, grouping.time_name))
        self._role_columns = [name for given, name in named if isinstance(given, str)]
        self._given_kernel = self.kernel if is_given(self.kernel) else None
        try:
            X, y = self._validate_training(self._without_roles(X), y)
            class_weight, regression = getattr(self, "class_weight", None), not is_classifier(self)
            targets, kept = encode_targets(y, sample_weight, class_weight, regression=regression)
        except ValueError as error:
            raise InputError(str(error)) from error
        self._was_sparse = issparse(X) and self._given_kernel is None
        if self._given_kernel is None:
            X = X if len(kept) == len(y) else X[kept]
        else:
            X = given_training(self.kernel, X, kept)
        targets = targets._replace(grouping=grouping.take(kept))
        data = Dataset.from_matrix(X, targets, runner, self._feature_names)
        _check_spread(data.rows)
        self._fingerprint = Fingerprint.of(column_keys([X])) if self._given_kernel is None else None
        return replace(data, input_rows=kept).with_class_weights(targets.task.class_weights)

    def _validate_training(self, X: Any, y: Any) -> tuple[Any, Any]:
        if is_outlier_detector(self):  # To the engine, one class is a target that never varies.
            X = self._validate(X, reset=True)
            return X, np.zeros(_count(X))
        y = validate_data(self, y=read_numeric_target(y) if is_regressor(self) else y)
        X = self._validate(X, reset=True)
        check_consistent_length(X, y)
        if is_classifier(self):
            check_classification_targets(y)
        return X, y

    def _validate(self, X: Any, *, reset: bool) -> Any:
        if self._given_kernel is None:
            return validate_data(self, X, reset=reset, **_MATRIX)
        if callable(self._given_kernel):
            return self._validate_any_rows(X, reset=reset)
        if issparse(X):
            raise InputError("A precomputed kernel cannot be a sparse matrix; pass X.toarray().")
        # Without any column names, which only name the training rows.
        X = check_array(X, input_name="X")
        if not reset and X.shape[1] != self.n_features_in_:
            raise InputError(
                f"X has {X.shape[1]} features, but {type(self).__name__} is expecting "
                f"{self.n_features_in_} features as input: with kernel='precomputed', each row's "
                "kernel values with all training rows."
            )
        return validate_data(self, X, reset=reset, skip_check_array=True)

    def _validate_any_rows(self, X: Any, *, reset: bool) -> Any:
        """As in `SVC`, a function's rows may be anything, such as texts or lists of any length."""
        if not (hasattr(X, "__array__") or issparse(X) or isinstance(X, list | tuple)):
            raise InputError(f"X must be a matrix or a list of rows, not {type(X).__name__}.")
        X = indexable(X)[0]
        if not _count(X):
            raise InputError("X has no rows.")
        n_axes = len(getattr(X, "shape", ()))
        if n_axes == 2:
            return validate_data(self, X, reset=reset, skip_check_array=True)
        if reset:  # Such rows have no columns, though those of an earlier fit may have had.
            self.__dict__.pop("n_features_in_", None)
            self.__dict__.pop("feature_names_in_", None)
        elif n_axes == 1 and hasattr(self, "n_features_in_"):
            raise InputError("X has one dimension, and had two in fit. Reshape your data.")
        return X

    def _read_queries(self, X: Any) -> Any:
        """An array, a CSR matrix or `GivenRows`."""
        first = X[0] if isinstance(X, list) and X else X
        if isinstance(first, Mapping) and self._given_kernel is None:
            return self._read_dicts(X)
        try:
            X = self._validate(self._without_roles(X), reset=False)
        except ValueError as error:
            raise InputError(str(error)) from None
        if self._given_kernel is None:
            return X
        return given_queries(self._given_kernel, X, np.arange(_count(X)))

    def _read_dicts(self, X: Any) -> Floats:
        n_features, is_named = self.n_features_in_, self._feature_names is not None
        names = self._feature_names if is_named else map(default_name, range(n_features))
        columns = [Column(name, position) for position, name in enumerate(names)]
        return np.column_stack([*Schema(n_features, columns, {}, is_named).read(X).values()])

    def _without_roles(self, X: Any) -> Any:
        return reduce(drop_column, self._role_columns, X)

    def _make_params(self, data: Dataset, runner: Runner) -> LocalModelParams:
        check_kernel(self.kernel, data)
        return LocalModelParams.from_arguments(
            self.get_params(),
            data.layout.n_features,
            lambda: data.variance(runner),
            data.task.scale,
        )

    @property
    def _feature_names(self) -> Any:
        return getattr(self, "feature_names_in_", None)


class SVMClassifier(GroupedFitMixin, ScoreClassifier, MatrixModel):
    """Decides by the SVMs' raw scores, and has probabilities only if it is asked to."""

    def _has_probabilities(self) -> bool:
        return bool(self.probability)


def matrix_keys(model: MatrixModel, X: Any) -> Floats:
    """(n_rows,) As the model's fingerprint has them of its training rows."""
    return column_keys([model._read_queries(X)])


def check_kernel(kernel: Any, data: Dataset) -> None:
    if kernel == "laplace_l1" and data.rows.n_sparse:
        raise InputError(
            "kernel='laplace_l1' takes no wide sparse matrix. Pass X.toarray(), or use 'laplace'."
        )


def _count(X: Any) -> int:
    return int(X.shape[0]) if hasattr(X, "shape") else len(X)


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
