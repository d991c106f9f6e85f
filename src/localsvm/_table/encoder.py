"""From a raw table to the matrix that a kernel sees."""

from typing import Any, Self, get_args

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from localsvm._table.binned_targets import BinnedTargetEncoder
from localsvm._table.categories import MAX_WIDTH, CategoryCoder, FoldTargets, commonest_classes
from localsvm._table.columns import Column
from localsvm._table.labels import read_labels
from localsvm._table.numeric import NumberCoder, SparseCoder, as_csr, row_blocks
from localsvm._table.scaling import Mode
from localsvm._table.schema import Schema
from localsvm._table.tables import TableInputMixin, open_table
from localsvm._typing import Floats
from localsvm.errors import InputError

_Values = dict[str, NDArray[Any]]
_MOST_PROFILED_ROWS = 100_000


class TableEncoder(TableInputMixin, TransformerMixin, BaseEstimator):
    """Turns a raw table into a float64 matrix: C-ordered, or CSR if fitted on a sparse matrix.

    The output holds the numbers, dates and booleans in the table's order, then an indicator for
    each of them that had gaps in training, then the categories, then any profiles.

    Parameters
    ----------
    scaling : {"robust", "profiled", "standard", "range", "shared", "none"}
        "robust" uses each column's median and interquartile range, damps the tails, takes
        logarithms of very skewed columns and reads a sentinel such as -999 as a gap.
        "profiled" adds to that, for each number, the classes' shares among rows near its value.
        "standard" uses the mean and the deviation, and so keeps linear relations.
        "range" maps the training rows to [0, 1]. "shared" uses one centre and one factor for all
        number columns, as suits pixels. "none" leaves numbers as they are.

    Attributes
    ----------
    schema_ : Schema
    left_out_ : dict
        The reason, by name, for each column that is not used.
    sources_ : ndarray
        For each output column, the position of its source among all input columns.
    is_number_ : ndarray
        For each output column, whether it is a scaled number with more than two values.
    """

    def __init__(self, scaling: Mode = "robust") -> None:
        self.scaling = scaling

    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn the columns. Labels are used only for profiles, and for many categories."""
        self._fit(X, y)
        return self

    def fit_transform(self, X: Any, y: Any = None) -> Any:
        """Fit, and encode the training rows so that no row's encoding tells of its own label."""
        values, targets = self._fit(X, y)
        if self.schema_.sparse:
            return self._sparse.encode(values)
        if targets is None:
            return self._encode(values)
        return self._encode_training(
            values, FoldTargets(targets, np.ones(targets.shape[1], np.bool_))
        )

    def transform_folds(self, X: Any, y: Any, masks: list[NDArray[np.bool_]]) -> list[Any]:
        """Some training rows, once for each mask, as if only the rows in it had labels.

        Leaving out a row's own label is not enough for validation: the other rows' shares would
        still tell of it.
        """
        if self.schema_.sparse or self._encoded_classes is None:
            return [self.transform(X)] * len(masks)
        values, targets = self.schema_.view(open_table(X)), y == self._encoded_classes[:, None]
        return [self._encode_training(values, FoldTargets(targets, known)) for known in masks]

    def _encode_training(self, values: _Values, teachers: FoldTargets) -> Floats:
        matrix = self._encode(values)
        for name, coder, span in self._category_spans():
            coder.hide_own_labels(values[name], teachers, matrix[:, span])
        return self._add_profiles(matrix, teachers)

    def transform(self, X: Any) -> Any:
        check_is_fitted(self)
        table = open_table(X)
        if not self.schema_.sparse:
            return self._add_profiles(self._encode(self.schema_.view(table)))
        self.schema_.check_width(table)
        if not sparse.issparse(X):
            X = np.column_stack(list(self.schema_.read(X).values()))
        return self._sparse.encode(as_csr(X))

    @property
    def left_out_(self) -> dict[str, str]:
        return self.schema_.left_out

    @property
    def sources_(self) -> NDArray[np.intp]:
        if self.schema_.sparse:
            return np.append(np.arange(self.schema_.n_columns), self._sparse.gappy)
        numbers = np.array([column.position for column in self._number_columns()], np.intp)
        categories = [
            np.full(coder.width, self.schema_[name].position)
            for name, coder, _ in self._category_spans()
        ]
        profiles = [np.full(each.shares.shape[1], numbers[at]) for at, each in self._profiled()]
        return np.concatenate([numbers, numbers[self._numbers.gappy], *categories, *profiles])

    @property
    def is_number_(self) -> NDArray[np.bool_]:
        flags = np.zeros(len(self.sources_), np.bool_)
        if self.schema_.sparse:
            flags[: self.schema_.n_columns] = True
        else:
            flags[: len(self._numbers.two_valued)] = ~self._numbers.two_valued
        return flags

    def get_feature_names_out(self, input_features: Any = None) -> NDArray[Any]:
        """Names for the output columns, such as "age", "age is missing" and "colour=red"."""
        check_is_fitted(self)
        given = self.schema_.names if input_features is None else list(input_features)
        if len(given) != self.n_features_in_ or (
            self.schema_.named and given != self.schema_.names
        ):
            raise InputError("input_features is not equal to feature_names_in_.")
        if self.schema_.sparse:
            suffixes = [""] * len(given) + [" is missing"] * len(self._sparse.gappy)
        else:
            gappy = self._numbers.gappy
            suffixes = [""] * len(gappy) + [" is missing"] * int(gappy.sum())
            for name, coder, _ in self._category_spans():
                suffixes += coder.suffixes(self.schema_[name].categories)
            for profile in self._profiles:
                suffixes += [f" profile {number}" for number in range(profile.shares.shape[1])]
        pairs = zip(self.sources_, suffixes, strict=True)
        return np.array([f"{given[source]}{suffix}" for source, suffix in pairs], dtype=object)

    def _fit(self, X: Any, y: Any) -> tuple[Any, Floats | None]:
        """Returns what was read, so that `fit_transform` need not read it again."""
        if self.scaling not in get_args(Mode):
            raise InputError(f"scaling must be one of {get_args(Mode)}, not {self.scaling!r}.")
        self.schema_ = Schema.infer(X)
        self.schema_.describe(self)
        if self.schema_.sparse:
            matrix = as_csr(X)
            self._sparse = SparseCoder.fit(self.scaling, matrix)
            return matrix, None
        table = open_table(X)
        _check_usable(self.schema_, table.n_rows)
        values = self.schema_.view(table)
        is_profiled = self.scaling == "profiled"
        mode: Mode = "robust" if is_profiled else self.scaling
        self._numbers = NumberCoder.fit(mode, self._number_columns(), values)
        sizes = {column.name: len(column.categories) for column in self._category_columns()}
        supervised = y is not None and (is_profiled or max(sizes.values(), default=0) >= MAX_WIDTH)
        targets = self._encoded_classes = None
        if supervised:
            labels = read_labels(y, table.n_rows)
            self._encoded_classes = commonest_classes(labels)
            targets = labels == self._encoded_classes[:, None]
        self._categories = [
            CategoryCoder.fit(values[name], size, targets) for name, size in sizes.items()
        ]
        self._profiles: list[BinnedTargetEncoder] = []
        if is_profiled and targets is not None:
            some = slice(None, None, table.n_rows // _MOST_PROFILED_ROWS + 1)
            sample = self._encode({name: column[some] for name, column in values.items()})
            numbers = sample.T[np.flatnonzero(~self._numbers.two_valued)]
            self._profiles = [
                BinnedTargetEncoder.fit(column, targets[:, some]) for column in numbers
            ]
        return values, targets

    def _profiled(self) -> list[tuple[int, BinnedTargetEncoder]]:
        """Each profile, after the output column of its number."""
        places = np.flatnonzero(~self._numbers.two_valued).tolist() if self._profiles else []
        return list(zip(places, self._profiles, strict=True))

    def _add_profiles(self, matrix: Floats, teachers: FoldTargets | None = None) -> Floats:
        added = [profile.encode(matrix[:, at], teachers) for at, profile in self._profiled()]
        return np.hstack([matrix, *added]) if added else matrix

    def _encode(self, values: _Values) -> Floats:
        numbers = {column.name: values[column.name] for column in self._number_columns()}
        spans = self._category_spans()
        n_rows = len(next(iter(values.values())))
        width = spans[-1][2].stop if spans else self._numbers.width
        matrix = np.empty((n_rows, width))
        for rows in row_blocks(n_rows, width):
            # Columns are written along the rows of a block, which is then turned in the cache.
            block = np.empty((width, rows.stop - rows.start))
            self._numbers.write(numbers, rows, block[: self._numbers.width])
            for name, coder, span in spans:
                coder.write(values[name][rows], block[span])
            matrix[rows] = block.T
        return matrix

    def _number_columns(self) -> list[Column]:
        columns = (self.schema_[name] for name in self.schema_.used)
        return [column for column in columns if column.kind != "category"]

    def _category_columns(self) -> list[Column]:
        columns = (self.schema_[name] for name in self.schema_.used)
        return [column for column in columns if column.kind == "category"]

    def _category_spans(self) -> list[tuple[str, CategoryCoder, slice]]:
        spans, start = [], self._numbers.width
        for column, coder in zip(self._category_columns(), self._categories, strict=True):
            spans.append((column.name, coder, slice(start, start + coder.width)))
            start += coder.width
        return spans


def _check_usable(schema: Schema, n_rows: int) -> None:
    if n_rows == 1:
        raise InputError("The table has 1 sample; at least 2 rows are needed to learn from.")
    if not schema.used:
        reasons = [f"{name!r} ({reason})" for name, reason in schema.left_out.items()]
        raise InputError(f"No column is left to learn from. Left out: {', '.join(reasons[:10])}.")
