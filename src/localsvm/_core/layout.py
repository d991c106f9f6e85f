"""From a user's matrix, dense or sparse, to the engine's rows."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array, hstack, issparse

from localsvm._engine import (
    GivenRows,
    Rows,
    Runner,
    make_rows,
    slice_rows,
    sparse_part,
    split_columns,
)
from localsvm._graph import Tensor, apply, compact, concat
from localsvm._typing import Floats, Ints, Longs
from localsvm.errors import InputError

#: Squares and their sums stay finite below this.
LARGEST_VALUE = 1e100
# Sparse matrices this narrow are held dense, where a tree can search them.
_NARROW = 128
# In wider ones, a column is held dense if this share of it is filled. Only dense columns can be
# centred, which keeps the digits of their distances.
_WELL_FILLED = 1 / 8
_CELLS_PER_COPY = 1 << 17
_CELLS_PER_BATCH = 1 << 23


class Layout(NamedTuple):
    """Which of the user's columns the engine holds dense, and which sparse."""

    n_features: int
    #: Column numbers, ascending. `sparse` has only the columns that some training row uses.
    dense: Longs
    sparse: Longs

    @classmethod
    def plan(cls, X: Any) -> "Layout":
        """The layout that suits this array or CSR matrix of training rows."""
        n, width = X.shape
        if not issparse(X) or width <= _NARROW:
            return cls(width, np.arange(width), np.arange(0))
        used, counts = np.unique(X.indices, return_counts=True)
        is_dense = counts >= _WELL_FILLED * n
        return cls(width, used[is_dense].astype(np.int64), used[~is_dense].astype(np.int64))

    @property
    def is_dense(self) -> bool:
        return len(self.dense) == self.n_features

    @property
    def n_sparse(self) -> int:
        """The sparse part's width. Its last column stands for all that training never used."""
        return 0 if self.is_dense else len(self.sparse) + 1

    def arrange(self, X: Any, runner: Runner, feature_names: Any = None) -> Rows:
        """A checked copy of an array or a CSR matrix; the names are for error messages."""
        if self.n_sparse:
            return self._split(csr_array(X, dtype=np.float64), feature_names)
        dense = np.empty(X.shape)

        def copy(at: slice) -> None:
            dense[at] = X[at].toarray() if issparse(X) else X[at]
            _check_values(dense[at], np.broadcast_to(self.dense, dense[at].shape), feature_names)

        runner.for_rows(len(dense)).map(copy, len(dense), _CELLS_PER_COPY // X.shape[1] + 1)
        return make_rows(dense)

    def batches(
        self, X: Any, extra_cells: int, runner: Runner, feature_names: Any = None
    ) -> Iterator[Rows]:
        """Rows in batches of bounded memory, if the caller needs `extra_cells` for each row.

        `X` is as in `arrange`, or `GivenRows`.
        """
        n_rows = len(X.dense) if isinstance(X, GivenRows) else X.shape[0]
        size = _CELLS_PER_BATCH // (len(self.dense) + extra_cells) + 1
        if runner.verbose:  # A bar needs several steps to tell the time left.
            size = min(size, n_rows // 20 + 100)
        with runner.progress("Predicting", n_rows) as advance:
            for start in range(0, n_rows, size):
                if isinstance(X, GivenRows):
                    yield slice_rows(X, start, start + size)
                else:
                    part = X if n_rows <= size else X[start : start + size]
                    yield self.arrange(part, runner, feature_names)
                advance(min(size, n_rows - start))

    def export(self, X: Tensor) -> Tensor:
        """As `arrange`, but as one matrix: the dense columns, and then the sparse.

        An empty batch gets one row, since ONNX Runtime may crash on a search for none.
        """
        X = apply("Pad", X, np.maximum(1 - X.n_rows, 0) * np.array([0, 0, 1, 0]))
        if not self.n_sparse:
            return X
        known = np.append(self.dense, self.sparse)
        is_other = np.isin(np.arange(self.n_features), known, invert=True)
        rest = np.sqrt(np.square(X) @ compact(is_other[:, None].astype(np.float64)))
        return concat([X[..., compact(known)], rest])

    def restore(self, matrix: Any) -> csr_array:
        """With the user's columns, from a matrix that has the dense ones and then the sparse."""
        columns = np.append(self.dense, self.sparse)
        known = csr_array(matrix)[:, : len(columns)]
        shape = (known.shape[0], self.n_features)
        return csr_array((known.data, columns[known.indices], known.indptr), shape).sorted_indices()

    def restore_rows(self, rows: Rows) -> csr_array:
        """The reverse of `arrange`."""
        return self.restore(hstack([csr_array(rows.dense), sparse_part(rows)], format="csr"))

    def _split(self, X: csr_array, feature_names: Any) -> Rows:
        if not X.has_canonical_format:
            X = X.copy()
            X.sum_duplicates()
        _check_values(X.data, X.indices, feature_names)
        if self.n_features < X.nnz:
            places = self._place(np.arange(self.n_features))[X.indices]
        else:
            places = self._place(X.indices)
        # Columns that training never used add the same to every distance: one number holds them.
        return split_columns(X, places, len(self.dense), self.n_sparse)

    def _place(self, columns: Ints | Longs) -> Ints:
        """Each column's place among the dense ones and then the sparse, or else the one after."""
        places = np.full(len(columns), len(self.dense) + len(self.sparse), np.int32)
        for first, known in (0, self.dense), (len(self.dense), self.sparse):
            is_known = np.isin(columns, known)
            places[is_known] = first + np.searchsorted(known, columns[is_known])
        return places


#: That of `GivenRows`, whose two columns are not the user's.
GIVEN_LAYOUT = Layout(2, np.arange(2), np.arange(0))


def _check_values(values: Floats, columns: Any, feature_names: Any) -> None:
    if values.min(initial=0) >= -LARGEST_VALUE and values.max(initial=0) <= LARGEST_VALUE:
        return
    is_bad = ~(abs(values) <= LARGEST_VALUE)
    value, column = values[is_bad][0], int(columns[is_bad][0])
    name = column if feature_names is None else repr(str(feature_names[column]))
    if np.isnan(value):
        raise InputError(
            f"Column {name} contains NaN. Fill in missing values first, or use LocalSVC, "
            "which takes them."
        )
    what = "infinity" if np.isinf(value) else f"{value:g}, which is too large to square"
    raise InputError(f"Column {name} contains {what}.")
