"""The engine's feature matrix, and the one exact distance by which every index ranks rows."""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from localsvm._engine.jit import inner, inner_sum, jit
from localsvm._engine.kernels import OF_L1_DISTANCE, POLY, Kernel, polynomial
from localsvm._engine.panels import prefetch
from localsvm._typing import Flags, Floats, Ints, Longs

#: How many rows ahead a loop should call `prefetch_row`, to hide the wait for memory.
PREFETCH_DISTANCE = 4
#: Beyond this many values of a row, the processor's own prefetching has taken over.
_MAX_PREFETCH = 64


class Rows(NamedTuple):
    """A feature matrix whose well-filled columns are dense, and the rest in CSR format."""

    #: (n_rows, n_dense) C-contiguous.
    dense: Floats
    #: (n_rows + 1,) CSR `indptr`.
    starts: Longs
    #: (nnz,) CSR `indices`, ascending within a row.
    columns: Ints
    #: (nnz,) CSR `data`, without zeros.
    values: Floats
    #: The number of sparse columns.
    n_sparse: int

    def with_arrays(self, rows: "Rows") -> "Rows":
        """`rows`, which were taken from these. `GivenRows` pass their source on."""
        return rows


class Samples(NamedTuple):
    """Labelled, weighted examples. Several may share a row of the matrix."""

    #: (n_samples,) indices into `Rows`.
    rows: Ints
    #: (n_samples,) class indices.
    labels: Ints
    #: (n_samples,) factors of C.
    weights: Floats
    #: (n_samples,) the targets of a regression, whose labels are all 0. Otherwise empty.
    values: Floats = np.zeros(0)
    #: (n_samples, n_classes) what an earlier model predicts, if the machines are to correct one:
    #: each class's output against the rest or, one against one, the lead of the sample's own class
    #: over each other. Otherwise empty.
    baseline: Floats = np.zeros((0, 0))

    @property
    def is_regression(self) -> bool:
        return len(self.values) > 0

    def spread(self) -> float:
        """How far a typical target lies from the median, whatever the outliers; 1 for classes."""
        if not self.is_regression:
            return 1.0
        deviations = abs(self.values - np.median(self.values))
        return float(np.median(deviations[deviations > 0])) if deviations.any() else 1.0

    def take(self, indices: Ints | Longs) -> "Samples":
        fields: list[Any] = [field[indices] if len(field) else field for field in self]
        return Samples(*fields)


class IndexLists(NamedTuple):
    """Lists of rows or of samples, concatenated; usually one list for each model."""

    #: (n_lists + 1,) list i is `members[starts[i] : starts[i + 1]]`.
    starts: Longs
    #: (total_size,)
    members: Ints

    @classmethod
    def from_table(cls, table: Ints | Longs) -> "IndexLists":
        """One list for each line of `table`, (n_lists, size)."""
        starts = np.arange(len(table) + 1) * table.shape[1]
        return cls(starts, np.ascontiguousarray(table, np.int32).ravel())

    @classmethod
    def from_sizes(cls, sizes: Any, members: Ints | Longs) -> "IndexLists":
        """Cut `members` into lists of these sizes, (n_lists,)."""
        return cls(np.append(0, np.cumsum(sizes)), np.asarray(members, np.int32))

    @property
    def n_lists(self) -> int:
        return len(self.starts) - 1

    @property
    def sizes(self) -> Longs:
        """(n_lists,)"""
        return np.diff(self.starts)

    def list_of_member(self) -> Longs:
        """(total_size,) the number of each member's list."""
        return np.repeat(np.arange(self.n_lists), self.sizes)

    def members_of(self, number: int) -> Ints:
        return self.members[self.starts[number] : self.starts[number + 1]]

    def take(self, numbers: Ints | Longs) -> "IndexLists":
        """The lists with these numbers, in that order."""
        sizes = self.sizes[numbers]
        shifts = np.repeat(self.starts[1:][numbers] - np.cumsum(sizes), sizes)
        return self.from_sizes(sizes, self.members[shifts + np.arange(len(shifts))])

    def keep(self, is_kept: Flags) -> "IndexLists":
        """The same lists, with only the members in the mask `is_kept`, (total_size,)."""
        return IndexLists(np.append(0, np.cumsum(is_kept))[self.starts], self.members[is_kept])


def make_rows(dense: Floats, sparse_columns: sparse.csr_array | None = None) -> Rows:
    """Build `Rows` in the dtypes and layout that the compiled code expects.

    `dense` is (n_rows, n_dense). `sparse_columns` is (n_rows, n_sparse), and is put in canonical
    form in place.
    """
    dense = np.require(dense, np.float64, ["C", "A", "W"])
    if sparse_columns is None:
        return Rows(
            dense, np.zeros(len(dense) + 1, np.int64), np.zeros(0, np.int32), np.zeros(0), 0
        )
    sparse_columns.sum_duplicates()
    sparse_columns.eliminate_zeros()
    starts = sparse_columns.indptr.astype(np.int64)
    columns = sparse_columns.indices.astype(np.int32)
    return Rows(
        dense, starts, columns, sparse_columns.data.astype(np.float64), int(sparse_columns.shape[1])
    )


def split_columns(X: sparse.csr_array, places: Ints, n_dense: int, n_sparse: int) -> Rows:
    """The rows of a canonical matrix, whose values move to these columns, (nnz,).

    The dense columns come first. The last sparse one gets the norm of the values that move to it.
    """
    n, size = X.shape[0], len(places)
    parts = (np.zeros(n + 1, np.int64), np.empty(size, np.int32), np.empty(size))
    rows = Rows(np.zeros((n, n_dense)), *parts, n_sparse)
    _split_columns(X.indptr.astype(np.int64), places, np.require(X.data, None, ["C", "W"]), rows)
    size = rows.starts[-1]
    return rows._replace(columns=rows.columns[:size], values=rows.values[:size])


@jit
def _split_columns(starts: Longs, places: Ints, values: Floats, rows: Rows) -> None:
    n_dense, last, size = rows.dense.shape[1], rows.n_sparse - 1, 0
    for i in range(len(rows.dense)):
        squares = 0.0
        for at in range(starts[i], starts[i + 1]):
            column = places[at] - n_dense
            if column < 0:
                rows.dense[i, places[at]] = values[at]
            elif column == last:
                squares += values[at] ** 2
            elif values[at] != 0:
                rows.columns[size], rows.values[size] = column, values[at]
                size += 1
        if squares > 0:
            rows.columns[size], rows.values[size] = last, np.sqrt(squares)
            size += 1
        rows.starts[i + 1] = size


def sparse_part(rows: Rows) -> sparse.csr_array:
    """The sparse columns as a SciPy array, (n_rows, n_sparse)."""
    shape = (len(rows.dense), rows.n_sparse)
    return sparse.csr_array((rows.values, rows.columns, rows.starts), shape=shape)


def slice_rows(rows: Rows, start: int, stop: int) -> Rows:
    """Consecutive rows, which share the memory of `rows`."""
    starts = rows.starts[start : stop + 1]
    entries = slice(starts[0], starts[-1])
    parts = (starts - starts[0], rows.columns[entries], rows.values[entries])
    return rows.with_arrays(Rows(rows.dense[start:stop], *parts, rows.n_sparse))


def sort_by_number(numbers: Ints, n_numbers: int) -> Longs:
    """A stable `argsort` of numbers below `n_numbers`. For 16 bits that is a radix sort."""
    return np.argsort(numbers.astype(np.uint16) if n_numbers <= 1 << 16 else numbers, kind="stable")


def squared_norms(rows: Rows) -> Floats:
    """(n_rows,)"""
    of_sparse = sparse_part(rows._replace(values=np.square(rows.values))).sum(axis=1)
    return np.asarray(np.einsum("ij,ij->i", rows.dense, rows.dense) + of_sparse)


def summed_variance(rows: Rows) -> float:
    """Of all columns."""
    rest = sparse_part(rows)
    of_sparse = (rest.data**2).sum() / len(rows.dense) - (rest.mean(axis=0) ** 2).sum()
    return float(rows.dense.var(axis=0).sum() + of_sparse)


def select_rows(rows: Rows, indices: Ints | Longs) -> Rows:
    """A copy of the rows at `indices`, (n_selected,), in that order."""
    dense = rows.dense.take(indices, axis=0)
    return rows.with_arrays(make_rows(dense, sparse_part(rows)[indices] if rows.n_sparse else None))


@inner
def prefetch_row(dense: Floats, row: int) -> None:
    """Start to load a row into the processor's cache. Rows in a list lie all over the matrix."""
    for c in range(0, min(dense.shape[1], _MAX_PREFETCH), 8):
        prefetch((dense, row * dense.shape[1] + c))


@inner_sum
def squared_distance(a: Floats, b: Floats) -> float:
    total = 0.0
    for c in range(len(a)):
        diff = a[c] - b[c]
        total += diff * diff
    return total


@inner_sum
def _l1_distance(a: Floats, b: Floats) -> float:
    total = 0.0
    for c in range(len(a)):
        total += abs(a[c] - b[c])
    return total


@inner_sum
def _dot(a: Floats, b: Floats) -> float:
    total = 0.0
    for c in range(len(a)):
        total += a[c] * b[c]
    return total


@inner
def distance(kernel: Kernel, a: Rows, i: int, b: Rows, j: int) -> float:
    """The squared distance between row i of `a` and row j of `b`.

    For a polynomial kernel it is the distance in feature space, K(x,x) + K(z,z) − 2K(x,z). For the
    others it is the one that they are a function of, which ranks rows the same way, and does not
    underflow into ties as RBF values do. For the sigmoid kernel it is the Euclidean one.
    """
    aa = ab = bb = sq_distance = 0.0
    if a.n_sparse:
        s, t = a.starts[i], b.starts[j]
        while s < a.starts[i + 1] or t < b.starts[j + 1]:
            column_a = a.columns[s] if s < a.starts[i + 1] else a.n_sparse
            column_b = b.columns[t] if t < b.starts[j + 1] else a.n_sparse
            x = a.values[s] if column_a <= column_b else 0.0
            y = b.values[t] if column_b <= column_a else 0.0
            s, t = s + (column_a <= column_b), t + (column_b <= column_a)
            aa, ab, bb = aa + x * x, ab + x * y, bb + y * y
            sq_distance += (x - y) * (x - y)
    u, v = a.dense[i], b.dense[j]
    if kernel.kind in OF_L1_DISTANCE:
        l1_distance = _l1_distance(u, v)
        return l1_distance * l1_distance
    if kernel.kind != POLY:
        return sq_distance + squared_distance(u, v)
    self_kernels = polynomial(kernel, aa + _dot(u, u)) + polynomial(kernel, bb + _dot(v, v))
    sq_distance = self_kernels - 2 * polynomial(kernel, ab + _dot(u, v))
    return np.inf if np.isnan(sq_distance) else sq_distance
