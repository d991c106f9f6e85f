"""Exact Euclidean neighbours from a k-d tree with a tight bounding box at each node.

A leaf stores its non-constant columns in float32, relative to its box's lower corner. These values
only filter: any row that could be a neighbour, allowing for their rounding, is measured in float64.
"""

from typing import NamedTuple

import numpy as np

from localsvm._engine.candidates import (
    Candidates,
    NodeStack,
    make_candidates,
    make_node_stack,
    push_candidate,
    quickselect,
    write_sorted,
)
from localsvm._engine.jit import inner, inner_sum, jit
from localsvm._engine.panels import PANEL_ROWS, panel_index, round_up, squared_distances_to
from localsvm._engine.rows import PREFETCH_DISTANCE, Rows, prefetch_row, squared_distance
from localsvm._engine.threads import Runner
from localsvm._typing import Flags, Floats, Ints, Longs, Singles

#: Larger leaves vectorise better, and prune worse. `_argmin_within` allows at most 256 rows.
_LEAF_SIZE = 192
#: About this many rows choose a node's split. More balance the tree better, and build it slower.
_SPLIT_SAMPLE_SIZE = 64
#: Up to this k, a leaf's rows are measured nearest first, at the cost of one scan for each.
_SMALL_K = 8
#: Leaf values are clipped to this, because infinity minus infinity would give NaN.
_MAX_FLOAT32 = 3e38
#: Allows for rounding: box bounds and distances add the same terms in different orders.
_SLACK = 1 + 1e-10
#: The relative width of the bounds that a float32 distance gives. It covers their rounding.
_BOUND_ERROR = 1e-4
#: The columns of `_Tree.nodes`. `_CHILD` is the left child, or 0 in a leaf; the right one is next.
_START, _STOP, _CHILD, _COLUMN, _DEPTH = range(5)


class _Tree(NamedTuple):
    #: (n_rows,) row indices; a node holds those from its `_START` to its `_STOP`.
    order: Ints
    #: (n_nodes, 5)
    nodes: Ints
    #: (n_nodes,) rows whose value in `_COLUMN` is at most this go left.
    thresholds: Floats
    #: (n_nodes, 2, n_dense) the lowest and the highest value of each column.
    boxes: Floats
    #: (n_nodes + 1,) offsets into `columns`.
    column_starts: Longs
    #: The non-constant columns of each leaf, concatenated.
    columns: Ints
    #: (n_nodes + 1,) offsets into `values`.
    value_starts: Longs
    #: Those columns' values, leaf after leaf, in panels.
    values: Singles
    #: (n_nodes,) the length of a leaf's box's diagonal, which bounds its rounding error.
    diagonals: Floats


class KDTree:
    """A k-d tree that splits at the mean of the column of highest variance. Dense rows only."""

    def __init__(self, rows: Rows, runner: Runner) -> None:
        self.rows = rows
        X = rows.dense
        self.order = np.arange(len(X), dtype=np.int32)
        nodes, thresholds = runner.call(lambda: _build_nodes(X, self.order, runner.cancelled))
        self._depth = int(nodes[:, _DEPTH].max())

        boxes = np.empty((len(nodes), 2, X.shape[1]))
        runner.map(
            lambda chunk: _bound_leaves(X, self.order, nodes[chunk], boxes[chunk]), len(nodes), 4096
        )
        _bound_branches(nodes, boxes)

        extents = (boxes[:, 1] - boxes[:, 0]) * (nodes[:, [_CHILD]] == 0)
        column_counts = np.count_nonzero(extents, axis=1)
        row_counts = nodes[:, _STOP] - nodes[:, _START]
        padded_rows = -(-row_counts // PANEL_ROWS) * PANEL_ROWS
        sizes = column_counts * padded_rows
        self._tree = _Tree(
            self.order,
            nodes,
            thresholds,
            boxes,
            np.append(0, np.cumsum(column_counts)),
            np.nonzero(extents)[1].astype(np.int32),
            np.append(0, np.cumsum(sizes)),
            np.zeros(sizes.sum(), np.float32),
            np.linalg.norm(extents, axis=1),
        )
        runner.map(
            lambda chunk: _fill_leaves(X, self._tree, chunk.start, chunk.stop), len(nodes), 4096
        )

    def cut(self, size: int) -> list[Ints]:
        """The rows of the highest nodes that have at most so many, or else are leaves."""
        parts, waiting = [], [0]
        while waiting:
            start, stop, child = self._tree.nodes[waiting.pop(), [_START, _STOP, _CHILD]]
            if child and stop - start > size:
                waiting += [child, child + 1]
            else:
                parts.append(np.sort(self.order[start:stop]))
        return parts

    def search(self, queries: Rows, query_indices: Ints, distances: Floats, neighbors: Ints) -> int:
        """Fill `distances` and `neighbors`, both (n_queries, k), as `find_neighbors` returns them.

        `query_indices`, (n_queries,), selects from `queries`. Returns the number of rows examined.
        """
        n_columns = self.rows.dense.shape[1]
        return _search(
            self._tree,
            self.rows.dense,
            queries.dense,
            query_indices,
            distances,
            neighbors,
            make_candidates(neighbors.shape[1]),
            make_candidates(neighbors.shape[1]),
            make_candidates(4 * neighbors.shape[1] + _LEAF_SIZE),
            make_node_stack(self._depth + 1),
            np.empty(n_columns, np.float32),
            np.empty(_LEAF_SIZE, np.float32),
        )


def _build_nodes(X: Floats, order: Ints, cancelled: Flags) -> tuple[Ints, Floats]:
    """Return the tree's `nodes` and `thresholds`, and permute `order` to match."""
    # Room for the worst case costs nothing: untouched pages are never mapped.
    nodes, thresholds = np.zeros((2 * len(X), 5), np.int32), np.zeros(2 * len(X))
    moments = np.empty((2, X.shape[1]))
    count = _split_nodes(X, order, nodes, thresholds, np.empty_like(order), moments, cancelled)
    return nodes[:count].copy(), thresholds[:count].copy()


@inner
def _choose_split(X: Floats, row_indices: Ints, step: int, moments: Floats) -> tuple[int, float]:
    """A column and a threshold, from every `step`-th row; the column is -1 if those are equal.

    `moments`, (2, n_dense), is scratch space.
    """
    first, sums, squares = X[row_indices[0]], moments[0], moments[1]
    for c in range(len(first)):
        sums[c] = squares[c] = 0.0
    count = 0
    for t in range(0, len(row_indices), step):
        row = X[row_indices[t]]
        count += 1
        for c in range(len(first)):
            diff = row[c] - first[c]
            sums[c] += diff
            # The second term keeps a difference whose square underflows from counting as zero.
            squares[c] += diff * diff + (diff != 0) * 1e-300
    column, max_spread = -1, -np.inf
    for c in range(len(first)):
        spread = squares[c] - sums[c] * sums[c] / count
        if squares[c] > 0 and spread > max_spread:
            column, max_spread = c, spread
    low = high = first[column]
    for t in range(0, len(row_indices), step):
        value = X[row_indices[t], column]
        low, high = min(low, value), max(high, value)
    mean = first[column] + sums[column] / count
    # A mean that rounds up to the highest value would leave one side empty.
    return column, mean if low <= mean < high else low


@jit
def _split_nodes(
    X: Floats,
    order: Ints,
    nodes: Ints,
    thresholds: Floats,
    buffer: Ints,
    moments: Floats,
    cancelled: Flags,
) -> int:
    """Split nodes breadth first until they are small or constant; return the number of nodes."""
    nodes[0, _STOP] = len(order)
    node, count = -1, 1
    while node + 1 < count and not cancelled[0]:
        node += 1
        start, stop = nodes[node, _START], nodes[node, _STOP]
        if stop - start <= _LEAF_SIZE:
            continue
        row_indices = order[start:stop]
        column, threshold = _choose_split(
            X, row_indices, len(row_indices) // _SPLIT_SAMPLE_SIZE, moments
        )
        if column < 0:
            column, threshold = _choose_split(X, row_indices, 1, moments)
        if column < 0:
            continue
        # The partition is stable: identical rows stay in ascending order, which decides ties.
        n_low = n_high = 0
        for t in range(len(row_indices)):
            row = row_indices[t]
            row_indices[n_low] = buffer[n_high] = row
            is_low = X[row, column] <= threshold
            n_low, n_high = n_low + is_low, n_high + 1 - is_low
        for t in range(n_high):
            row_indices[n_low + t] = buffer[t]
        nodes[node, _CHILD], nodes[node, _COLUMN], thresholds[node] = count, column, threshold
        nodes[count, _START], nodes[count, _STOP] = start, start + n_low
        nodes[count + 1, _START], nodes[count + 1, _STOP] = start + n_low, stop
        nodes[count, _DEPTH] = nodes[count + 1, _DEPTH] = nodes[node, _DEPTH] + 1
        count += 2
    return count


@jit
def _bound_leaves(X: Floats, order: Ints, nodes: Ints, boxes: Floats) -> None:
    for node in range(len(nodes)):
        if nodes[node, _CHILD]:
            continue
        low, high = boxes[node, 0], boxes[node, 1]
        for c in range(len(low)):
            low[c], high[c] = np.inf, -np.inf
        for t in range(nodes[node, _START], nodes[node, _STOP]):
            row = X[order[t]]
            for c in range(len(low)):
                low[c] = row[c] if row[c] < low[c] else low[c]
                high[c] = row[c] if row[c] > high[c] else high[c]


@jit
def _bound_branches(nodes: Ints, boxes: Floats) -> None:
    for node in range(len(nodes) - 1, -1, -1):
        child = nodes[node, _CHILD]
        if not child:
            continue
        for c in range(boxes.shape[2]):
            boxes[node, 0, c] = min(boxes[child, 0, c], boxes[child + 1, 0, c])
            boxes[node, 1, c] = max(boxes[child, 1, c], boxes[child + 1, 1, c])


@jit
def _fill_leaves(X: Floats, tree: _Tree, first: int, last: int) -> None:
    """Write `tree.values` for the leaves among the nodes from `first` to `last`, exclusive."""
    for node in range(first, last):
        columns = tree.columns[tree.column_starts[node] : tree.column_starts[node + 1]]
        start, size = tree.nodes[node, _START], tree.nodes[node, _STOP] - tree.nodes[node, _START]
        values = tree.values[tree.value_starts[node] :]
        if not len(columns):
            continue
        for t in range(size):
            row, first_value = X[tree.order[start + t]], panel_index(t, len(columns))
            for c in range(len(columns)):
                shifted = row[columns[c]] - tree.boxes[node, 0, columns[c]]
                values[first_value + c * PANEL_ROWS] = min(shifted, _MAX_FLOAT32)


@inner_sum
def _distance_to_box(low: Floats, high: Floats, point: Floats) -> tuple[float, float]:
    """The squared distance to a box, and the part of it that comes from constant columns."""
    total = constant_part = 0.0
    for c in range(len(point)):
        below, above = low[c] - point[c], point[c] - high[c]
        diff = below if below > above else above
        diff = diff if diff > 0 else 0.0
        total += diff * diff
        constant_part += diff * diff if low[c] == high[c] else 0.0
    return total, constant_part


@inner
def _float32_cutoff(
    limit: float, constant_part: float, diagonal: float, n_columns: int
) -> np.float32:
    """The largest float32 squared distance that a leaf's row truly within `limit` can get.

    It leaves out `constant_part`, as the leaf's float32 columns do.
    """
    root = np.sqrt(max(limit * _SLACK - constant_part, 0.0)) + 2e-7 * diagonal
    return np.float32(root * root * (1 + 2e-7 * (n_columns + 4)) + 1e-37)


@inner
def _argmin_within(approx: Singles, count: int, cutoff: np.float32) -> int:
    """The approximate arg-min of `approx[:count]`, or -1 if all exceed `cutoff` or are NaN."""
    min_key = np.int32(2**31 - 1)
    for t in range(count):
        # Positive floats sort as their bits do, and an integer minimum vectorises.
        min_key = min(min_key, np.int32((np.float32(approx[t]).view(np.int32) & ~0xFF) | t))
    return int(min_key & 0xFF) if min_key & ~0xFF <= np.float32(cutoff).view(np.int32) else -1


@jit
def _search(
    tree: _Tree,
    X: Floats,
    queries: Floats,
    query_indices: Ints,
    distances: Floats,
    neighbors: Ints,
    candidates: Candidates,
    bounds: Candidates,
    pending: Candidates,
    stack: NodeStack,
    shifted: Singles,
    approx: Singles,
) -> int:
    """Depth-first search for each query; see `KDTree.search`.

    The arguments from `candidates` on are scratch space. `bounds` holds the k lowest upper bounds
    on a distance, and `pending` the rows that are not yet measured, with lower bounds.
    """
    k, nodes, n_visited = neighbors.shape[1], tree.nodes, 0
    for q in range(len(query_indices)):
        point = queries[query_indices[q]]
        count, n_bounds, n_pending, limit, depth = 0, 0, 0, np.inf, 1
        stack.distances[0], stack.nodes[0] = 0.0, 0
        while depth:
            depth -= 1
            node = stack.nodes[depth]
            if stack.distances[depth] > limit:
                continue
            box_distance, constant_part = _distance_to_box(
                tree.boxes[node, 0], tree.boxes[node, 1], point
            )
            if box_distance > limit * _SLACK:
                continue
            if nodes[node, _CHILD]:
                # Descend to the nearest leaf, stacking each far child with the squared distance
                # to its splitting plane.
                while nodes[node, _CHILD]:
                    diff = point[nodes[node, _COLUMN]] - tree.thresholds[node]
                    stack.distances[depth] = diff * diff
                    stack.nodes[depth] = nodes[node, _CHILD] + (diff <= 0)
                    node, depth = nodes[node, _CHILD] + (diff > 0), depth + 1
                stack.distances[depth], stack.nodes[depth] = 0.0, node
                depth += 1
                continue

            row_indices = tree.order[nodes[node, _START] : nodes[node, _STOP]]
            first = tree.column_starts[node]
            n_columns = tree.column_starts[node + 1] - first
            if n_columns == 0:  # Identical rows, any number of them: only the first k can win.
                sq_distance = squared_distance(point, X[row_indices[0]])
                for t in range(min(k, len(row_indices))):
                    count, limit = push_candidate(
                        candidates, k, count, limit, sq_distance, row_indices[t]
                    )
                continue
            for c in range(n_columns):
                column = tree.columns[first + c]
                shifted[c] = point[column] - tree.boxes[node, 0, column]
            values = tree.values[tree.value_starts[node] :]
            n_padded = round_up(len(row_indices), PANEL_ROWS)
            squared_distances_to(values, shifted, n_columns, 0.0, approx[:n_padded])
            n_visited += len(row_indices)
            cutoff = _float32_cutoff(limit, constant_part, tree.diagonals[node], n_columns)
            if k <= _SMALL_K:  # Nearest first: the cutoff then falls fastest.
                for t in range(len(row_indices), n_padded):
                    approx[t] = np.nan
                while True:
                    t = _argmin_within(approx, n_padded, cutoff)
                    if t < 0:
                        break
                    sq_distance = squared_distance(point, X[row_indices[t]])
                    count, limit = push_candidate(
                        candidates, k, count, limit, sq_distance, row_indices[t]
                    )
                    cutoff, approx[t] = (
                        _float32_cutoff(limit, constant_part, tree.diagonals[node], n_columns),
                        np.nan,
                    )
                continue
            # Most rows that pass now are beaten later, so only bounds on their distances are noted.
            if n_pending + _LEAF_SIZE > len(pending.rows):
                count, limit = _measure(X, point, pending, n_pending, limit, candidates, k, count)
                n_pending = 0
            first = n_pending
            for t in range(len(row_indices)):
                place = np.uint32(n_pending)
                pending.distances[place], pending.rows[place] = approx[t], row_indices[t]
                n_pending += approx[t] <= cutoff
            error = _BOUND_ERROR + 2e-7 * n_columns
            margin = (2e-7 * tree.diagonals[node]) ** 2 * 2 / _BOUND_ERROR + 1e-37
            for t in range(first, n_pending):
                highest = (pending.distances[t] + constant_part) * (1 + error) + margin
                lowest = (min(pending.distances[t], _MAX_FLOAT32) + constant_part) * (
                    1 - error
                ) - margin
                pending.distances[t] = lowest
                n_bounds, limit = push_candidate(
                    bounds, k, n_bounds, limit, highest, pending.rows[t]
                )
        if n_pending:
            if n_bounds > k:
                limit = min(limit, quickselect(bounds.distances, bounds.rows, n_bounds, k))
            count, _ = _measure(X, point, pending, n_pending, limit, candidates, k, count)
        write_sorted(candidates, count, distances[q], neighbors[q])
    return n_visited


@inner
def _measure(
    X: Floats,
    point: Floats,
    pending: Candidates,
    n_pending: int,
    limit: float,
    candidates: Candidates,
    k: int,
    count: int,
) -> tuple[int, float]:
    """As `push_candidate`, for each pending row whose lower bound is within `limit`."""
    n_passed = 0
    for t in range(n_pending):
        pending.rows[np.uint32(n_passed)] = pending.rows[t]
        n_passed += not pending.distances[t] > limit
    for t in range(n_passed):
        prefetch_row(X, pending.rows[min(t + PREFETCH_DISTANCE, n_passed - 1)])
        pending.distances[t] = squared_distance(point, X[pending.rows[t]])
    for t in range(n_passed):
        count, limit = push_candidate(
            candidates, k, count, limit, pending.distances[t], pending.rows[t]
        )
    return count, limit
