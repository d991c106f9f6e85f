"""From a user's matrix, dense or sparse, to the engine's rows."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from sklearn.utils import gen_batches

from localsvm._core.state import LARGEST_VALUE, read_indices, require
from localsvm._engine import Rows, Runner, make_rows
from localsvm._typing import Floats, Longs
from localsvm.errors import InputError

# Sparse matrices this narrow are held dense, where a tree can search them.
_NARROW = 128
# In wider ones a column is held dense, and so centred, if this share of it is filled.
_WELL_FILLED = 1 / 8
_CELLS_PER_COPY = 1 << 17
_CELLS_PER_BATCH = 1 << 23


class Layout(NamedTuple):
    """The columns that are held dense, and the other columns that some training row uses."""

    n_features: int
    dense: Longs
    rest: Longs

    @classmethod
    def plan(cls, X: Any) -> "Layout":
        n, width = X.shape
        if not sparse.issparse(X) or width <= _NARROW:
            return cls(width, np.arange(width), np.arange(0))
        used, counts = np.unique(X.indices, return_counts=True)
        is_dense = counts >= _WELL_FILLED * n
        return cls(width, used[is_dense].astype(np.int64), used[~is_dense].astype(np.int64))

    @classmethod
    def read(cls, state: dict[str, Any]) -> "Layout":
        width = int(state["n_features"])
        dense, rest = (read_indices(state[k], width, -1, dtype=np.int64) for k in ("dense", "rest"))
        require((np.diff(dense) > 0).all() and (np.diff(rest) > 0).all(), "columns")
        return cls(width, dense, rest)

    @property
    def n_sparse(self) -> int:
        """One more than `rest`: the last stands for all the columns that training never used."""
        return 0 if len(self.dense) == self.n_features else len(self.rest) + 1

    def arrange(self, X: Any, runner: Runner, names: Any = None) -> Rows:
        """A checked copy of an array or a CSR matrix; `names` serve the error message."""
        if self.n_sparse:
            return self._split(sparse.coo_array(X, dtype=np.float64), names)
        dense = np.empty(X.shape)

        def copy(at: slice) -> None:
            dense[at] = X[at].toarray() if sparse.issparse(X) else X[at]
            _check_values(dense[at], np.broadcast_to(self.dense, dense[at].shape), names)

        runner.map(copy, len(dense), _CELLS_PER_COPY // X.shape[1] + 1)
        return make_rows(dense)

    def batches(
        self, X: Any, extra_cells: int, runner: Runner, names: Any = None
    ) -> Iterator[Rows]:
        """Rows in batches of bounded memory, if each needs `extra_cells` beside its own."""
        size = _CELLS_PER_BATCH // (len(self.dense) + extra_cells) + 1
        if runner.verbose:  # A bar needs several steps to tell the time left.
            size = min(size, X.shape[0] // 20 + 100)
        with runner.progress("Predicting", X.shape[0]) as advance:
            for at in gen_batches(X.shape[0], size):
                yield self.arrange(X[at], runner, names)
                advance(at.stop - at.start)

    def _split(self, X: sparse.coo_array, names: Any) -> Rows:
        X.sum_duplicates()
        _check_values(X.data, X.col, names)
        n = X.shape[0]
        in_dense, in_rest = np.isin(X.col, self.dense), np.isin(X.col, self.rest)
        dense = np.zeros((n, len(self.dense)))
        dense[X.row[in_dense], np.searchsorted(self.dense, X.col[in_dense])] = X.data[in_dense]
        known = (X.data[in_rest], (X.row[in_rest], np.searchsorted(self.rest, X.col[in_rest])))
        # Columns that training never used add the same to every distance: one number holds them.
        unseen = np.sqrt(np.bincount(X.row, np.where(in_dense | in_rest, 0, X.data**2), n))
        parts = [
            sparse.csr_array(known, shape=(n, len(self.rest))),
            sparse.csr_array(unseen[:, None]),
        ]
        return make_rows(dense, sparse.hstack(parts, format="csr"))


def _check_values(values: Floats, columns: Any, names: Any) -> None:
    if values.min(initial=0) >= -LARGEST_VALUE and values.max(initial=0) <= LARGEST_VALUE:
        return
    is_bad = ~(abs(values) <= LARGEST_VALUE)
    value, column = values[is_bad][0], int(columns[is_bad][0])
    name = column if names is None else repr(str(names[column]))
    if np.isnan(value):
        raise InputError(
            f"Column {name} contains NaN. Fill in missing values first, or use LocalSVC, "
            "which takes them."
        )
    what = "infinity" if np.isinf(value) else f"{value:g}, which is too large to square"
    raise InputError(f"Column {name} contains {what}.")
