"""Exact neighbours by brute force with matrix products, for data on which no tree can prune.

A float32 product's rounding depends on the batch, so it only gives a lower bound on each distance.
Rows that the bound cannot rule out are measured exactly.
"""

from typing import NamedTuple

import numpy as np

from localsvm._engine.candidates import (
    Candidates,
    make_candidates,
    push_candidate,
    quickselect,
    write_sorted,
)
from localsvm._engine.jit import inner, jit
from localsvm._engine.kernels import POLY, Kernel, polynomial
from localsvm._engine.rows import Rows, distance, sparse_part
from localsvm._typing import Floats, Ints, Singles

#: The size of a batch's temporary matrix. Larger batches multiply faster, and take more memory.
_MAX_BATCH_CELLS = 1 << 22


class _Products(NamedTuple):
    """Dot products and squared norms, of rows that were centred and divided by `unit`."""

    #: (n_queries, n_rows)
    dots: Singles
    #: (n_queries,)
    query_norms: Floats
    #: (n_rows,)
    row_norms: Floats
    unit: float
    #: A bound on the rounding error of a squared distance, relative to the two squared norms.
    error: float


class BruteForceIndex:
    """A brute-force index, which serves every built-in kernel and sparse rows."""

    def __init__(self, rows: Rows, kernel: Kernel) -> None:
        self.rows, self._kernel = rows, kernel
        X = rows.dense
        self.order = np.arange(len(X), dtype=np.int32)
        sample = X[:: len(X) // 256 + 1]
        self._center = np.zeros(X.shape[1]) if kernel.kind == POLY else np.median(sample, axis=0)
        extents = (X.max(axis=0) - self._center, self._center - X.min(axis=0), abs(rows.values))
        self._unit = float(max(extent.max(initial=0) for extent in extents)) or 1.0
        self._dense = np.empty(X.shape, np.float32)
        step = _MAX_BATCH_CELLS // (X.shape[1] + 1) + 1
        for start in range(0, len(X), step):
            self._dense[start : start + step] = self._normalize(X[start : start + step])
        sparse_columns = sparse_part(rows) / self._unit
        self._norms = np.einsum("ij,ij->i", self._dense, self._dense, dtype=float)
        self._norms += sparse_columns.multiply(sparse_columns).sum(axis=1)
        self._sparse_transposed = sparse_columns.T.tocsr()

    def _normalize(self, dense: Floats) -> Floats:
        return np.asarray((dense - self._center) / self._unit)

    def search(self, queries: Rows, query_indices: Ints, distances: Floats, neighbors: Ints) -> int:
        """As `KDTree.search`."""
        n = len(self._dense)
        step = max(16, _MAX_BATCH_CELLS // n)
        scratch = (make_candidates(neighbors.shape[1]), np.empty(n))
        for start in range(0, len(query_indices), step):
            batch = slice(start, start + step)
            arguments = (self._kernel, self.rows, self._multiply(queries, query_indices[batch]))
            _select_neighbors(
                *arguments,
                queries,
                query_indices[batch],
                distances[batch],
                neighbors[batch],
                *scratch,
            )
        return n * len(query_indices)

    @np.errstate(over="ignore", invalid="ignore")  # A bound that overflows rules nothing out.
    def _multiply(self, queries: Rows, query_indices: Ints) -> _Products:
        dense = self._normalize(queries.dense[query_indices])
        dots = dense.astype(np.float32) @ self._dense.T
        norms = np.einsum("ij,ij->i", dense, dense)
        if queries.n_sparse:
            sparse_columns = sparse_part(queries)[query_indices] / self._unit
            dots += (sparse_columns @ self._sparse_transposed).toarray()
            norms += sparse_columns.multiply(sparse_columns).sum(axis=1)
        return _Products(dots, norms, self._norms, self._unit, 1.2e-7 * (dense.shape[1] + 8))


@inner
def _lower_bounds(kernel: Kernel, products: _Products, q: int, bounds: Floats) -> None:
    """Write a lower bound on query q's `distance` to each row to `bounds`, (n_rows,)."""
    dots, norms, query_norm = products.dots[q], products.row_norms, products.query_norms[q]
    sq_unit, error = products.unit * products.unit, products.error
    if kernel.kind != POLY:  # The Euclidean distance is a bound on the L1 distance too.
        for t in range(len(bounds)):
            bounds[t] = sq_unit * ((query_norm + norms[t]) * (1 - error) - 2 * dots[t] - 1e-37)
        return
    abs_kernel = Kernel(POLY, kernel.gamma, kernel.degree, abs(kernel.coef0), 0.0)
    query_value = polynomial(kernel, sq_unit * query_norm)
    query_magnitude = polynomial(abs_kernel, sq_unit * query_norm)
    for t in range(len(bounds)):
        row_terms = polynomial(kernel, sq_unit * norms[t]) - 2 * polynomial(
            kernel, sq_unit * dots[t]
        )
        rounding = (
            2
            * error
            * kernel.degree
            * (query_magnitude + polynomial(abs_kernel, sq_unit * norms[t]))
        )
        bounds[t] = query_value + row_terms - rounding


@jit
def _select_neighbors(
    kernel: Kernel,
    rows: Rows,
    products: _Products,
    queries: Rows,
    query_indices: Ints,
    distances: Floats,
    neighbors: Ints,
    candidates: Candidates,
    bounds: Floats,
) -> None:
    """Fill `distances` and `neighbors`, both (n_queries, k), for one batch of queries."""
    k = neighbors.shape[1]
    for q in range(len(query_indices)):
        query = int(query_indices[q])
        _lower_bounds(kernel, products, q, bounds)
        # Measure the k rows of lowest bound first: their tight limit rules most others out.
        count, limit = 0, np.inf
        for row in range(len(bounds)):
            if not bounds[row] < np.inf:
                bounds[row] = -np.inf
            if bounds[row] < limit:
                count, limit = push_candidate(candidates, k, count, limit, bounds[row], row)
        quickselect(candidates.distances, candidates.rows, count, k)
        for t in range(k):
            candidates.distances[t] = distance(
                kernel, queries, query, rows, int(candidates.rows[t])
            )
            bounds[candidates.rows[t]] = np.nan  # So that the loop below skips this row.
        count, limit = k, quickselect(candidates.distances, candidates.rows, k, k)
        for row in range(len(bounds)):
            if bounds[row] <= limit:
                sq_distance = distance(kernel, queries, query, rows, row)
                count, limit = push_candidate(candidates, k, count, limit, sq_distance, row)
        write_sorted(candidates, count, distances[q], neighbors[q])
