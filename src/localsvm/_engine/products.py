"""Exact neighbours by blocked matrix products, for dimensions in which no tree can prune.

A product's rounding depends on the batch, so it only bounds each distance from below. Rows that
the bound cannot rule out are measured exactly.
"""

from typing import NamedTuple

import numpy as np

from localsvm._engine.candidates import Shortlist, finish, make_shortlist, offer, select
from localsvm._engine.jit import inner, jit
from localsvm._engine.kernels import POLY, Kernel, polynomial
from localsvm._engine.rows import Rows, distance, sparse_part
from localsvm._typing import Floats, Ints, Singles

_BLOCK_CELLS = 1 << 22


class _Products(NamedTuple):
    """Dot products and squared lengths, all in `unit`s and each off by at most `error`."""

    dots: Singles
    query_norms: Floats
    row_norms: Floats
    unit: float
    error: float


class ProductIndex:
    """Serves every kernel, and sparse rows."""

    def __init__(self, rows: Rows, kernel: Kernel) -> None:
        self.rows, self._kernel = rows, kernel
        X = rows.dense
        self.order = np.arange(len(X), dtype=np.int32)
        sample = X[:: len(X) // 256 + 1]
        self._center = np.zeros(X.shape[1]) if kernel.kind == POLY else np.median(sample, axis=0)
        extents = (X.max(axis=0) - self._center, self._center - X.min(axis=0), abs(rows.values))
        self._unit = float(max(extent.max(initial=0) for extent in extents)) or 1.0
        self._dense = np.empty(X.shape, np.float32)
        step = _BLOCK_CELLS // (X.shape[1] + 1) + 1
        for start in range(0, len(X), step):
            self._dense[start : start + step] = self._shrink(X[start : start + step])
        rest = sparse_part(rows) / self._unit
        self._norms = np.einsum("ij,ij->i", self._dense, self._dense, dtype=float)
        self._norms += rest.multiply(rest).sum(axis=1)
        self._rest = rest.T.tocsr()

    def _shrink(self, dense: Floats) -> Floats:
        return np.asarray((dense - self._center) / self._unit)

    def search(self, queries: Rows, chosen: Ints, distances: Floats, neighbors: Ints) -> int:
        """Fill in the neighbours of the chosen queries; returns how many rows it looked at."""
        n = len(self._dense)
        step = max(16, _BLOCK_CELLS // n)
        scratch = (make_shortlist(neighbors.shape[1]), np.empty(n))
        for start in range(0, len(chosen), step):
            at = slice(start, start + step)
            fixed = (self._kernel, self.rows, self._multiply(queries, chosen[at]))
            _rank(*fixed, queries, chosen[at], distances[at], neighbors[at], *scratch)
        return n * len(chosen)

    @np.errstate(over="ignore", invalid="ignore")  # A bound that overflows rules nothing out.
    def _multiply(self, queries: Rows, chosen: Ints) -> _Products:
        dense = self._shrink(queries.dense[chosen])
        dots = dense.astype(np.float32) @ self._dense.T
        norms = np.einsum("ij,ij->i", dense, dense)
        if queries.n_sparse:
            rest = sparse_part(queries)[chosen] / self._unit
            dots += (rest @ self._rest).toarray()
            norms += rest.multiply(rest).sum(axis=1)
        return _Products(dots, norms, self._norms, self._unit, 1.2e-7 * (dense.shape[1] + 8))


@inner
def _bound(kernel: Kernel, products: _Products, q: int, bounds: Floats) -> None:
    dots, norms, own = products.dots[q], products.row_norms, products.query_norms[q]
    area, error = products.unit * products.unit, products.error
    if kernel.kind != POLY:
        for t in range(len(bounds)):
            bounds[t] = area * ((own + norms[t]) * (1 - error) - 2 * dots[t] - 1e-37)
        return
    size = Kernel(POLY, kernel.gamma, kernel.degree, abs(kernel.coef0), 0.0)
    own_value, own_size = polynomial(kernel, area * own), polynomial(size, area * own)
    for t in range(len(bounds)):
        apart = polynomial(kernel, area * norms[t]) - 2 * polynomial(kernel, area * dots[t])
        rounding = 2 * error * kernel.degree * (own_size + polynomial(size, area * norms[t]))
        bounds[t] = own_value + apart - rounding


@jit
def _rank(
    kernel: Kernel,
    rows: Rows,
    products: _Products,
    queries: Rows,
    chosen: Ints,
    distances: Floats,
    neighbors: Ints,
    found: Shortlist,
    bounds: Floats,
) -> None:
    k = neighbors.shape[1]
    for q in range(len(chosen)):
        query = int(chosen[q])
        _bound(kernel, products, q, bounds)
        # The k rows of lowest bound give a tight limit at once, which spares exact distances.
        count, limit = 0, np.inf
        for row in range(len(bounds)):
            if not bounds[row] < np.inf:
                bounds[row] = -np.inf
            if bounds[row] < limit:
                count, limit = offer(found, k, count, limit, bounds[row], row)
        select(found.distances, found.rows, count, k)
        for t in range(k):
            found.distances[t] = distance(kernel, queries, query, rows, int(found.rows[t]))
            bounds[found.rows[t]] = np.nan  # Fails the comparison below.
        count, limit = k, select(found.distances, found.rows, k, k)
        for row in range(len(bounds)):
            if bounds[row] <= limit:
                exact = distance(kernel, queries, query, rows, row)
                count, limit = offer(found, k, count, limit, exact, row)
        finish(found, count, distances[q], neighbors[q])
