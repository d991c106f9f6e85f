"""The engine's feature matrix, and the one exact distance by which every index ranks rows."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from localsvm._engine.jit import inner, inner_sum
from localsvm._engine.kernels import POLY, Kernel, polynomial
from localsvm._typing import Floats, Ints, Longs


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


def sparse_part(rows: Rows) -> sparse.csr_array:
    """The sparse columns as a SciPy array, (n_rows, n_sparse)."""
    shape = (len(rows.dense), rows.n_sparse)
    return sparse.csr_array((rows.values, rows.columns, rows.starts), shape=shape)


def select_rows(rows: Rows, indices: Ints | Longs) -> Rows:
    """A copy of the rows at `indices`, (n_selected,), in that order."""
    dense = rows.dense.take(indices, axis=0)
    return make_rows(dense, sparse_part(rows)[indices] if rows.n_sparse else None)


@inner_sum
def squared_distance(a: Floats, b: Floats) -> float:
    total = 0.0
    for c in range(len(a)):
        diff = a[c] - b[c]
        total += diff * diff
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
    others it is Euclidean, which ranks rows the same way, and does not underflow into ties as RBF
    values do.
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
            aa, ab, bb, sq_distance = (
                aa + x * x,
                ab + x * y,
                bb + y * y,
                sq_distance + (x - y) * (x - y),
            )
    u, v = a.dense[i], b.dense[j]
    if kernel.kind != POLY:
        return sq_distance + squared_distance(u, v)
    self_kernels = polynomial(kernel, aa + _dot(u, u)) + polynomial(kernel, bb + _dot(v, v))
    sq_distance = self_kernels - 2 * polynomial(kernel, ab + _dot(u, v))
    return np.inf if np.isnan(sq_distance) else sq_distance
