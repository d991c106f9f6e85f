"""From a raw table to the matrix that a kernel sees."""

from typing import Any, Self, get_args

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from localsvm._messages import list_some
from localsvm._table.categories import MAX_WIDTH, CategoryEncoder
from localsvm._table.columns import Column
from localsvm._table.compact import CompactColumns
from localsvm._table.labels import read_labels
from localsvm._table.numeric import NumberEncoder, SparseEncoder, as_csr, row_blocks
from localsvm._table.scaling import ScalingMode
from localsvm._table.schema import Schema
from localsvm._table.tables import TableInputMixin, open_table
from localsvm._table.target_encoding import BinnedTargetEncoder, FoldTargets, commonest_classes
from localsvm._typing import Floats
from localsvm.errors import InputError

_Values = dict[str, NDArray[Any]]
# Binned target means are fitted on at most this many rows; more would cost time and add little.
_MAX_BINNING_ROWS = 100_000


class TableEncoder(TableInputMixin, TransformerMixin, BaseEstimator):
    """Turns a raw table into a float64 matrix: C-ordered, or CSR if fitted on a sparse matrix.

    The output holds the numbers, dates and booleans in the table's order, then an indicator for
    each of them that had missing values in training, then the categories, and last the target means
    that `scaling="profiled"` adds.

    Parameters
    ----------
    scaling : {"robust", "profiled", "standard", "range", "shared", "none"}, default="robust"
        "robust" uses each column's median and interquartile range, compresses the tails, takes
        logarithms of very skewed columns and reads a sentinel such as -999 as missing.
        "profiled" adds to that, for each number, the class frequencies among rows near its value.
        "standard" uses the mean and the standard deviation, and so keeps linear relations.
        "range" maps the training rows to [0, 1]. "shared" uses one centre and one factor for all
        number columns, as suits pixels. "none" leaves numbers as they are.

    Attributes
    ----------
    schema_ : Schema
        The training table's columns.
    left_out_ : dict
        The reason, by name, for each column that is not used.
    sources_ : ndarray of shape (n_features_out,)
        For each output column, the position of its source among all input columns.
    is_number_ : ndarray of shape (n_features_out,)
        For each output column, whether it is a scaled number with more than two values.
    n_features_in_ : int
        The number of columns of X.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Their names, if they had any.
    """

    def __init__(self, scaling: ScalingMode = "robust") -> None:
        self.scaling = scaling

    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn each column's kind, scale and categories.

        Parameters
        ----------
        X : DataFrame, array-like or sparse matrix of shape (n_rows, n_features)
            Numbers, booleans, text, dates and missing values.
        y : array-like of shape (n_rows,), default=None
            The labels. They are used only for target means: with `scaling="profiled"`, and for
            columns with too many categories to one-hot encode.

        Returns
        -------
        self

        Raises
        ------
        InputError
            If X has fewer than two rows, no usable column or an infinite value.

        Warns
        -----
        DataWarning
            If a text column seems to hold numbers or dates, but not all of it can be read so.
        """
        self._fit(X, y)
        return self

    def fit_transform(self, X: Any, y: Any = None) -> Any:
        """Fit, and encode the training rows.

        Unlike in `fit(X, y).transform(X)`, target means are computed out-of-fold, so that no row's
        encoding leaks its own label.

        Parameters
        ----------
        X : DataFrame, array-like or sparse matrix of shape (n_rows, n_features)
            As for `fit`.
        y : array-like of shape (n_rows,), default=None
            As for `fit`.

        Returns
        -------
        ndarray or CSR matrix of shape (n_rows, n_features_out)
        """
        values, targets = self._fit(X, y)
        if self.schema_.sparse:
            return self._sparse.encode(values)
        if targets is None:
            return self._encode(values)
        return self._encode_training(
            values, FoldTargets(targets, np.ones(targets.shape[1], np.bool_))
        )

    def transform_folds(self, X: Any, y: Any, masks: list[NDArray[np.bool_]]) -> list[Any]:
        """Encode training rows once for each cross-validation fold.

        Out-of-fold target means are not enough for validation: a validation row's label would
        still leak through the encodings of the rows that are trained on.

        Parameters
        ----------
        X : DataFrame, array-like or sparse matrix of shape (n_rows, n_features)
            Rows of the training table.
        y : ndarray of shape (n_rows,)
            Their labels, of the type that `fit` was given.
        masks : list of boolean ndarray of shape (n_rows,)
            For each fold, the rows whose labels may be used.

        Returns
        -------
        list of ndarray or CSR matrix of shape (n_rows, n_features_out)
            One for each mask. If the encoding uses no labels, all are the same object.
        """
        if self.schema_.sparse or self._encoded_classes is None:
            return [self.transform(X)] * len(masks)
        values, targets = self.schema_.view(open_table(X)), y == self._encoded_classes[:, None]
        return [
            self._encode_training(values, FoldTargets(targets, is_labelled))
            for is_labelled in masks
        ]

    def transform(self, X: Any) -> Any:
        """Encode new rows.

        Parameters
        ----------
        X : DataFrame, array-like or sparse matrix of shape (n_rows, n_features)
            Columns are found by name if both tables have names, and otherwise by position.

        Returns
        -------
        ndarray or CSR matrix of shape (n_rows, n_features_out)

        Raises
        ------
        InputError
            If a column is absent, or a cell is infinite or not of its column's kind.

        Warns
        -----
        UnseenCategoryWarning
            If a column holds a category that `fit` did not see.
        """
        check_is_fitted(self)
        table = open_table(X)
        if not self.schema_.sparse:
            return self._append_binned_targets(self._encode(self.schema_.view(table)))
        self.schema_.check_width(table)
        if not sparse.issparse(X):
            X = np.column_stack(list(self.schema_.read(X).values()))
        return self._sparse.encode(as_csr(X))

    @property
    def left_out_(self) -> dict[str, str]:
        """The reason, by name, for each column that is not used."""
        return self.schema_.left_out

    @property
    def sources_(self) -> NDArray[np.intp]:
        """For each output column, the position of its source among all input columns."""
        if self.schema_.sparse:
            return np.append(np.arange(self.schema_.n_columns), self._sparse.columns_with_missing)
        numbers = np.array([column.position for column in self._number_columns()], np.intp)
        categories = [
            np.full(encoder.width, self.schema_[name].position)
            for name, encoder, _ in self._category_slices()
        ]
        target_means = [
            np.full(each.means.shape[1], numbers[at]) for at, each in self._binned_columns()
        ]
        return np.concatenate(
            [numbers, numbers[self._numbers.has_missing], *categories, *target_means]
        )

    @property
    def is_number_(self) -> NDArray[np.bool_]:
        """For each output column, whether it is a scaled number with more than two values."""
        flags = np.zeros(len(self.sources_), np.bool_)
        if self.schema_.sparse:
            flags[: self.schema_.n_columns] = True
        else:
            flags[: len(self._numbers.two_valued)] = ~self._numbers.two_valued
        return flags

    def get_feature_names_out(self, input_features: Any = None) -> NDArray[Any]:
        """Name the output columns, as in "age", "age is missing" and "colour=red".

        Target means and category frequencies are named "shop profile 0", "shop profile 1", ...

        Parameters
        ----------
        input_features : array-like of str of shape (n_features_in_,), default=None
            Names for the input columns. They must equal `feature_names_in_`, if that exists.

        Returns
        -------
        ndarray of str objects of shape (n_features_out,)
        """
        check_is_fitted(self)
        given = self.schema_.names if input_features is None else list(input_features)
        if len(given) != self.n_features_in_ or (
            self.schema_.named and given != self.schema_.names
        ):
            raise InputError("input_features is not equal to feature_names_in_.")
        if self.schema_.sparse:
            suffixes = [""] * len(given) + [" is missing"] * len(self._sparse.columns_with_missing)
        else:
            has_missing = self._numbers.has_missing
            suffixes = [""] * len(has_missing) + [" is missing"] * int(has_missing.sum())
            for name, encoder, _ in self._category_slices():
                suffixes += encoder.suffixes(self.schema_[name].categories)
            for binned in self._binned_targets:
                suffixes += [f" profile {number}" for number in range(binned.means.shape[1])]
        pairs = zip(self.sources_, suffixes, strict=True)
        return np.array([f"{given[source]}{suffix}" for source, suffix in pairs], dtype=object)

    def compact_columns(self) -> CompactColumns:
        """List the columns in memory that, unlike `sources_`, ignores a sparse matrix's width.

        Returns
        -------
        CompactColumns
        """
        n_columns = self.schema_.n_columns
        if self.schema_.sparse:
            return self._sparse.compact_columns(n_columns)
        sources = self.sources_.astype(np.int64)
        outputs = np.arange(len(sources))
        return CompactColumns(n_columns, len(outputs), np.arange(n_columns), outputs, sources)

    def is_consistent(self) -> bool:
        """Check that the fitted parts agree with the schema, as they may not in a damaged file.

        Returns
        -------
        bool
        """
        if self.schema_.sparse:
            return True
        n_codes = [len(column.categories) + 2 for column in self._category_columns()]
        two_valued = self._numbers.two_valued
        return (
            len(two_valued) + len(n_codes) == len(self.schema_.used) > 0
            and [len(encoder.code_features) for encoder in self._categories] == n_codes
            and len(self._binned_targets) in (0, np.count_nonzero(~two_valued))
        )

    def _fit(self, X: Any, y: Any) -> tuple[Any, Floats | None]:
        """Fit, and return what was read, so that `fit_transform` need not read it again.

        That is the columns by name, or a CSR matrix; and the class indicators, of shape
        (n_encoded_classes, n_rows), or None if no labels are used.
        """
        if self.scaling not in get_args(ScalingMode):
            raise InputError(
                f"scaling must be one of {get_args(ScalingMode)}, not {self.scaling!r}."
            )
        self.schema_ = Schema.infer(X)
        self.schema_.set_input_attributes(self)
        if self.schema_.sparse:
            matrix = as_csr(X)
            self._sparse = SparseEncoder.fit(self.scaling, matrix)
            return matrix, None
        table = open_table(X)
        _check_usable(self.schema_, table.n_rows)
        values = self.schema_.view(table)
        is_profiled = self.scaling == "profiled"
        mode: ScalingMode = "robust" if is_profiled else self.scaling
        self._numbers = NumberEncoder.fit(mode, self._number_columns(), values)
        sizes = {column.name: len(column.categories) for column in self._category_columns()}
        supervised = y is not None and (is_profiled or max(sizes.values(), default=0) >= MAX_WIDTH)
        targets = self._encoded_classes = None
        if supervised:
            labels = read_labels(y, table.n_rows)
            self._encoded_classes = commonest_classes(labels)
            targets = labels == self._encoded_classes[:, None]
        self._categories = [
            CategoryEncoder.fit(values[name], size, targets) for name, size in sizes.items()
        ]
        self._binned_targets: list[BinnedTargetEncoder] = []
        if is_profiled and targets is not None:
            sample_rows = slice(None, None, table.n_rows // _MAX_BINNING_ROWS + 1)
            sample = self._encode({name: column[sample_rows] for name, column in values.items()})
            numbers = sample.T[np.flatnonzero(~self._numbers.two_valued)]
            self._binned_targets = [
                BinnedTargetEncoder.fit(column, targets[:, sample_rows]) for column in numbers
            ]
        return values, targets

    def _encode_training(self, values: _Values, fold_targets: FoldTargets) -> Floats:
        matrix = self._encode(values)
        for name, encoder, output in self._category_slices():
            encoder.write_out_of_fold_means(values[name], fold_targets, matrix[:, output])
        return self._append_binned_targets(matrix, fold_targets)

    def _binned_columns(self) -> list[tuple[int, BinnedTargetEncoder]]:
        """Each binned target encoder, with the output column that it reads."""
        positions = (
            np.flatnonzero(~self._numbers.two_valued).tolist() if self._binned_targets else []
        )
        return list(zip(positions, self._binned_targets, strict=True))

    def _append_binned_targets(
        self, matrix: Floats, fold_targets: FoldTargets | None = None
    ) -> Floats:
        added = [
            binned.encode(matrix[:, at], fold_targets) for at, binned in self._binned_columns()
        ]
        return np.hstack([matrix, *added]) if added else matrix

    def _encode(self, values: _Values) -> Floats:
        """All output columns but the binned target means, as (n_rows, width)."""
        numbers = {column.name: values[column.name] for column in self._number_columns()}
        slices = self._category_slices()
        n_rows = len(next(iter(values.values())))
        width = slices[-1][2].stop if slices else self._numbers.width
        matrix = np.empty((n_rows, width))
        for rows in row_blocks(n_rows, width):
            # Writing columns straight into the C-ordered matrix would miss the cache, so each
            # block is filled column by column and then transposed.
            block = np.empty((width, rows.stop - rows.start))
            self._numbers.write(numbers, rows, block[: self._numbers.width])
            for name, encoder, output in slices:
                encoder.write(values[name][rows], block[output])
            matrix[rows] = block.T
        return matrix

    def _number_columns(self) -> list[Column]:
        columns = (self.schema_[name] for name in self.schema_.used)
        return [column for column in columns if column.kind != "category"]

    def _category_columns(self) -> list[Column]:
        columns = (self.schema_[name] for name in self.schema_.used)
        return [column for column in columns if column.kind == "category"]

    def _category_slices(self) -> list[tuple[str, CategoryEncoder, slice]]:
        """Each category column's name, encoder and output columns."""
        slices, start = [], self._numbers.width
        for column, encoder in zip(self._category_columns(), self._categories, strict=True):
            slices.append((column.name, encoder, slice(start, start + encoder.width)))
            start += encoder.width
        return slices


def group_columns(encoder: TableEncoder) -> NDArray[np.int64]:
    """A number for each output column of a dense table, for models that split on thresholds.

    The indicators of one category share theirs. Binned target means, which only reorder a column
    that is there already, get -1.
    """
    groups = np.arange(len(encoder.sources_))
    for _, category, output in encoder._category_slices():
        groups[output.start : output.start + len(category.one_hot_codes)] = output.start
    n_binned = sum(binned.means.shape[1] for binned in encoder._binned_targets)
    groups[len(groups) - n_binned :] = -1
    return groups


def _check_usable(schema: Schema, n_rows: int) -> None:
    if n_rows == 1:
        raise InputError("The table has 1 sample; at least 2 rows are needed to learn from.")
    if not schema.used:
        reasons = [f"{name!r} ({reason})" for name, reason in schema.left_out.items()]
        raise InputError(f"No column is left to learn from. Left out: {list_some(reasons, 10)}.")
