"""Distances and neighbours in an ONNX graph: the twin of the engine's blocks and indexes."""

from functools import cached_property
from typing import Any

import numpy as np

from localsvm._engine import (
    EUCLIDEAN,
    POLY,
    KDTree,
    Kernel,
    Rows,
    Runner,
    sparse_part,
)
from localsvm._graph import (
    Tensor,
    apply,
    compact,
    concat,
    constant,
    in_chunks,
    in_groups,
    top_k,
    where,
)
from localsvm._typing import Floats, Ints

#: So many values stay in the processor's cache. For a matrix product's sake, a tile may have more.
TILE_CELLS, _MAX_TILE_CELLS, _PRODUCT_ROWS = 1 << 18, 1 << 22, 48
#: The distances to so few rows take little memory, even for all queries at once.
_FEW_ROWS = 256
#: More rows are searched in boxes of at most so many. The share allows for float32's rounding.
_MANY_ROWS, _BOX_ROWS, _SLACK = 20_000, 1500, 1e-3


class GraphRows:
    """Stored rows, and their distances and products with `queries`, (n_queries, width).

    Each method takes the numbers of some queries and of some rows, by default all.
    """

    def __init__(self, rows: Rows, queries: Tensor) -> None:
        self._rows, self._queries = rows, queries
        self.count, self.width = len(rows.dense), rows.dense.shape[1] + rows.n_sparse
        some = rows.dense[:: self.count // 1000 + 1]
        self._center = self.pad(np.median(some, axis=0, keepdims=True))
        #: Distances are in this unit, which keeps those of any data within float32's range.
        self.unit = float(np.median(np.ptp(some, axis=0))) if some.size else 0.0
        self.unit = self.unit or float(np.ptp(some, axis=0).max(initial=0)) or 1.0

    @cached_property
    def _values(self) -> Tensor:
        rows = self._rows
        parts = [compact(rows.dense)] if rows.dense.size else []
        return concat([*parts, compact(sparse_part(rows))] if rows.n_sparse else parts)

    def pad(self, dense: Floats) -> Floats:
        return np.pad(dense, [(0, 0), (0, self._rows.n_sparse)])

    def products(self, asking: Any, stored: Any = None, origin: Any = None) -> Tensor:
        queries, rows = _take(self._queries, asking), _take(self._values, stored)
        if origin is not None:
            queries, rows = queries - origin, rows - origin
        return dot(queries, rows)

    def squared_distances(self, asking: Any, stored: Any = None) -> Tensor:
        """As one product. Only in float64 does that leave a small distance enough digits."""
        queries, rows = self._factors
        return dot(_take(queries, asking), _take(rows, stored)).astype(np.float32)

    def l1_distances(self, asking: Tensor, stored: Any) -> Any:
        """A column that has only two values, as an indicator has, needs just a product."""
        (to_pair, of_pair), (queries, rows) = self._pair_factors, self._other_columns
        distances = dot(to_pair[asking], of_pair[stored])
        if not self.n_slow_columns:
            return distances
        differences = rows[stored].T.unsqueeze(0) - queries[asking]
        return distances + abs(differences).sum(axis=1)

    def nearest(self, k: int, metric: Kernel) -> list[Tensor]:
        """Each query's k nearest rows: (n_queries, k) squared distances, and row numbers."""

        def search(asking: Tensor | None) -> list[Tensor]:
            if metric.kind != POLY:
                return top_k(self.squared_distances(asking), [k])
            # The query's own kernel value is the same for all rows, and is left out.
            own = polynomial(metric, metric.gamma, np.square(self._values).sum(axis=1))
            return top_k(own - 2 * polynomial(metric, metric.gamma, self.products(asking)), [k])

        if self.count <= _FEW_ROWS:
            return search(None)
        if self.count > _MANY_ROWS and metric.kind != POLY and not self._rows.n_sparse:
            return self._search_boxes(k)
        return in_chunks(search, self._queries.n_rows, count_tile_rows(self.count))

    def _search_boxes(self, k: int) -> list[Tensor]:
        """The nearest box of a k-d tree limits the others that can hold a neighbour."""
        parts = KDTree(self._rows, Runner()).cut(_BOX_ROWS)
        # Each part ends in k stand-ins, in case it has fewer rows.
        members = compact(np.concatenate([np.append(each, [-1] * k) for each in parts]))
        starts = np.cumsum([0, *(len(each) + k for each in parts)])[:, None]
        bounds = [compact(starts[:-1]), compact(starts[1:])]

        def search(asking: Tensor, start: Tensor, stop: Tensor) -> list[Tensor]:
            own = members[start:stop]
            distances = where(own < 0, np.inf, self.squared_distances(asking, own))
            distances, places = top_k(distances, [k])
            return [distances, own[places]]

        to_boxes, most = self._distances_to_boxes(parts), count_tile_rows(_BOX_ROWS)
        every = apply("Range", 0, to_boxes.n_rows[0], 1)
        reach = in_groups(search, every, (-to_boxes).argmax(axis=1), bounds, most)[0][..., -1:]
        is_near = ~(to_boxes > reach * (1 + _SLACK) + _SLACK**2)
        pairs = apply("NonZero", is_near, dtype=np.int64)
        found = in_groups(search, pairs[0], pairs[1], bounds, most)
        distances, rows = (each.reshape(-1) for each in found)
        # Sort all by distance and then by query. In the spare digits, the row number breaks ties.
        keys = (abs(distances.astype(np.float64)) + 1e-30) * (1 + rows.astype(np.float64) * 2**-52)
        order = top_k(keys, keys.n_rows)[1]
        order = order[top_k(pairs[0][order // k], keys.n_rows)[1]]
        firsts = apply("CumSum", k * is_near.astype(np.int64).sum(axis=1), 0, exclusive=1)
        best = order[firsts.unsqueeze(1) + np.arange(k)]
        return [distances[best], rows[best]]

    def _distances_to_boxes(self, parts: list[Ints]) -> Tensor:
        """(n_queries, n_parts) Squared."""
        boxes = np.array(
            [[end(self._rows.dense[each], 0) for each in parts] for end in (np.min, np.max)]
        )
        low, high = ((boxes - self._center) / self.unit).astype(np.float32).swapaxes(1, 2)
        middle, radius = compact((low + high) / 2), compact((high - low) / 2)
        queries = self._centred[0].astype(np.float32).unsqueeze(2)

        def measure(asking: Tensor) -> list[Tensor]:
            gaps = apply("Relu", abs(queries[asking] - middle) - radius)
            return [np.square(gaps).sum(axis=1)]

        return in_chunks(measure, queries.n_rows, TILE_CELLS // low.size + 1)[0]

    @property
    def n_slow_columns(self) -> int:
        return int(np.count_nonzero(~self._is_pair))

    @cached_property
    def _centred(self) -> list[Any]:
        return [(each - self._center) / self.unit for each in (self._queries, self._values)]

    @cached_property
    def _factors(self) -> tuple[Tensor, Tensor]:
        """‖x − z‖² is the product of (−2x, ‖x‖², 1) and (z, 1, ‖z‖²)."""
        queries, rows = self._centred
        of_queries, of_rows = (np.square(each).sum(axis=1, keepdims=True) for each in self._centred)
        return _append_one(concat([-2 * queries, of_queries])), concat([_append_one(rows), of_rows])

    @cached_property
    def _is_pair(self) -> Any:
        dense = self._rows.dense
        return ((dense == dense.min(axis=0)) | (dense == dense.max(axis=0))).all(axis=0)

    @cached_property
    def _pair_factors(self) -> tuple[Tensor, Tensor]:
        """|x − z| is |x − low|, plus the difference to |x − high| where z is the high value."""
        columns, dense = np.flatnonzero(self._is_pair), self._rows.dense
        low, high = dense.min(axis=0)[columns], dense.max(axis=0)[columns]
        own = self._queries[..., columns]
        to_low = abs(own - low)
        queries = concat([abs(own - high) - to_low, to_low.sum(axis=1, keepdims=True)]) / self.unit
        is_high = (self._values[..., columns] > low).astype(np.float32)
        return queries.astype(np.float32), _append_one(is_high)

    @cached_property
    def _other_columns(self) -> tuple[Tensor, Tensor]:
        columns = np.flatnonzero(~self._is_pair)
        queries, rows = (each[..., columns].astype(np.float32) for each in self._centred)
        return queries.unsqueeze(2), rows


def export_blend(centers: GraphRows, n_blend: int) -> tuple[Tensor, Tensor]:
    """As `blend_cells`, among at least two centres."""
    count = min(n_blend + 1, centers.count)
    distances, cells = centers.nearest(count, EUCLIDEAN)
    weights = (distances[..., -1:] - distances[..., :-1]).astype(np.float64)
    weights = where(weights[..., :1] > 0, weights, 1)
    return cells[..., :-1].of_width(count - 1), weights / weights.sum(axis=1, keepdims=True)


def count_tile_rows(cells_per_row: int) -> int:
    for_products = min(_PRODUCT_ROWS, _MAX_TILE_CELLS // cells_per_row)
    return max(TILE_CELLS // cells_per_row, for_products, 1)


def polynomial(kernel: Kernel, gamma: Any, products: Any) -> Any:
    base = gamma * products + kernel.coef0
    return base if kernel.degree == 1 else base**kernel.degree


def dot(queries: Tensor, rows: Tensor) -> Tensor:
    return apply("Gemm", queries, rows, transB=1)


def _take(rows: Tensor, numbers: Tensor | None) -> Tensor:
    return rows if numbers is None else rows[numbers]


def _append_one(matrix: Any) -> Tensor:
    return apply("Pad", matrix, [0, 0, 0, 1], constant(1, matrix.dtype))
