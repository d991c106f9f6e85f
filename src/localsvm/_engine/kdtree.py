"""Exact Euclidean neighbours from a tree of tight bounding boxes.

A leaf keeps its varying columns in float32, relative to its box's corner. They only shortlist:
a row that could be a neighbour, given their rounding, is then measured in float64.
"""

from typing import NamedTuple

import numpy as np

from localsvm._engine.candidates import Shortlist, finish, make_shortlist, offer
from localsvm._engine.columnar import COLUMN_GROUP, ROW_GROUP, measure, round_up
from localsvm._engine.jit import inner, inner_sum, jit
from localsvm._engine.rows import Rows, squared_distance
from localsvm._engine.threads import Runner
from localsvm._typing import Flags, Floats, Ints, Longs, Singles

LEAF_ROWS = 192  # A place in a leaf must fit one byte.
_SPLIT_SAMPLE = 64
_FEW = 8
# Keeps infinity out of leaves, where it could meet another and make NaN.
_LARGEST_SINGLE = 3e38
# Bounds and distances add the same terms in different orders.
_SLACK = 1 + 1e-10
# The columns of `links`. A node's second child follows its first; a leaf's first child is 0.
_START, _STOP, _CHILD, _COLUMN, _DEPTH = range(5)


class _Tree(NamedTuple):
    order: Ints
    links: Ints
    thresholds: Floats
    #: For each node, the lowest and the highest value of each column.
    boxes: Floats
    column_starts: Longs
    columns: Ints
    value_starts: Longs
    values: Singles
    diagonals: Floats


class BoxTree:
    """Splits at the mean of the column that varies most. Takes dense rows only."""

    def __init__(self, rows: Rows, runner: Runner) -> None:
        self.rows = rows
        X = rows.dense
        self.order = np.arange(len(X), dtype=np.int32)
        links, thresholds = runner.call(lambda: _grow(X, self.order, runner.cancelled))
        self._depth = int(links[:, _DEPTH].max())

        boxes = np.empty((len(links), 2, X.shape[1]))
        runner.map(lambda at: _bound_leaves(X, self.order, links[at], boxes[at]), len(links), 4096)
        _bound_branches(links, boxes)

        extents = (boxes[:, 1] - boxes[:, 0]) * (links[:, [_CHILD]] == 0)
        widths = np.count_nonzero(extents, axis=1)
        heights = links[:, _STOP] - links[:, _START]
        sizes = -(-widths // COLUMN_GROUP) * COLUMN_GROUP * (-(-heights // ROW_GROUP) * ROW_GROUP)
        self._tree = _Tree(
            self.order,
            links,
            thresholds,
            boxes,
            np.append(0, np.cumsum(widths)),
            np.nonzero(extents)[1].astype(np.int32),
            np.append(0, np.cumsum(sizes)),
            np.zeros(sizes.sum(), np.float32),
            np.linalg.norm(extents, axis=1),
        )
        runner.map(lambda at: _fill_leaves(X, self._tree, at.start, at.stop), len(links), 4096)

    def search(self, queries: Rows, chosen: Ints, distances: Floats, neighbors: Ints) -> int:
        """Fill in the neighbours of the chosen queries; returns how many rows it looked at."""
        width = self.rows.dense.shape[1] + COLUMN_GROUP
        return _search(
            self._tree,
            self.rows.dense,
            queries.dense,
            chosen,
            distances,
            neighbors,
            make_shortlist(neighbors.shape[1]),
            make_shortlist(LEAF_ROWS),
            Shortlist(np.empty(self._depth + 1), np.empty(self._depth + 1, np.int32)),
            np.empty(width, np.float32),
            np.empty(LEAF_ROWS, np.float32),
        )


def _grow(X: Floats, order: Ints, cancelled: Flags) -> tuple[Ints, Floats]:
    # Room for the worst case costs nothing: untouched pages are never mapped.
    links, thresholds = np.zeros((2 * len(X), 5), np.int32), np.zeros(2 * len(X))
    moments = np.empty((2, X.shape[1]))
    count = _split_nodes(X, order, links, thresholds, np.empty_like(order), moments, cancelled)
    return links[:count].copy(), thresholds[:count].copy()


@inner
def _choose_split(X: Floats, members: Ints, step: int, moments: Floats) -> tuple[int, float]:
    """The column and threshold that every `step`-th row suggests; column -1 if they are alike."""
    first, sums, squares = X[members[0]], moments[0], moments[1]
    for c in range(len(first)):
        sums[c] = squares[c] = 0.0
    count = 0
    for t in range(0, len(members), step):
        row = X[members[t]]
        count += 1
        for c in range(len(first)):
            gap = row[c] - first[c]
            sums[c] += gap
            squares[c] += gap * gap + (gap != 0) * 1e-300  # A tiny gap must not vanish.
    column, widest = -1, -np.inf
    for c in range(len(first)):
        spread = squares[c] - sums[c] * sums[c] / count
        if squares[c] > 0 and spread > widest:
            column, widest = c, spread
    low = high = first[column]
    for t in range(0, len(members), step):
        value = X[members[t], column]
        low, high = min(low, value), max(high, value)
    mean = first[column] + sums[column] / count
    # A mean that rounds up to the highest value would leave one side empty.
    return column, mean if low <= mean < high else low


@jit
def _split_nodes(
    X: Floats,
    order: Ints,
    links: Ints,
    thresholds: Floats,
    spare: Ints,
    moments: Floats,
    cancelled: Flags,
) -> int:
    links[0, _STOP] = len(order)
    node, count = -1, 1
    while node + 1 < count and not cancelled[0]:
        node += 1
        start, stop = links[node, _START], links[node, _STOP]
        if stop - start <= LEAF_ROWS:
            continue
        members = order[start:stop]
        column, threshold = _choose_split(X, members, len(members) // _SPLIT_SAMPLE, moments)
        if column < 0:
            column, threshold = _choose_split(X, members, len(members) // len(members), moments)
        if column < 0:
            continue
        # Stable, so that identical rows stay in the order in which they win ties.
        n_low = n_high = 0
        for t in range(len(members)):
            row = members[t]
            members[n_low] = spare[n_high] = row
            is_low = X[row, column] <= threshold
            n_low, n_high = n_low + is_low, n_high + 1 - is_low
        for t in range(n_high):
            members[n_low + t] = spare[t]
        links[node, _CHILD], links[node, _COLUMN], thresholds[node] = count, column, threshold
        links[count, _START], links[count, _STOP] = start, start + n_low
        links[count + 1, _START], links[count + 1, _STOP] = start + n_low, stop
        links[count, _DEPTH] = links[count + 1, _DEPTH] = links[node, _DEPTH] + 1
        count += 2
    return count


@jit
def _bound_leaves(X: Floats, order: Ints, links: Ints, boxes: Floats) -> None:
    for node in range(len(links)):
        if links[node, _CHILD]:
            continue
        low, high = boxes[node, 0], boxes[node, 1]
        for c in range(len(low)):
            low[c], high[c] = np.inf, -np.inf
        for t in range(links[node, _START], links[node, _STOP]):
            row = X[order[t]]
            for c in range(len(low)):
                low[c] = row[c] if row[c] < low[c] else low[c]
                high[c] = row[c] if row[c] > high[c] else high[c]


@jit
def _bound_branches(links: Ints, boxes: Floats) -> None:
    for node in range(len(links) - 1, -1, -1):
        child = links[node, _CHILD]
        for c in range(boxes.shape[2] if child else 0):
            boxes[node, 0, c] = min(boxes[child, 0, c], boxes[child + 1, 0, c])
            boxes[node, 1, c] = max(boxes[child, 1, c], boxes[child + 1, 1, c])


@jit
def _fill_leaves(X: Floats, tree: _Tree, first: int, last: int) -> None:
    for node in range(first, last):
        columns = tree.columns[tree.column_starts[node] : tree.column_starts[node + 1]]
        start, size = tree.links[node, _START], tree.links[node, _STOP] - tree.links[node, _START]
        height, values = round_up(size, ROW_GROUP), tree.values[tree.value_starts[node] :]
        for t in range(size if len(columns) else 0):
            row = X[tree.order[start + t]]
            for c in range(len(columns)):
                shifted = row[columns[c]] - tree.boxes[node, 0, columns[c]]
                values[c * height + t] = min(shifted, _LARGEST_SINGLE)


@inner_sum
def _reach(low: Floats, high: Floats, point: Floats) -> tuple[float, float]:
    """The squared distance to a box, and the part of it that comes from constant columns."""
    total = constant = 0.0
    for c in range(len(point)):
        below, above = low[c] - point[c], point[c] - high[c]
        gap = below if below > above else above
        gap = gap if gap > 0 else 0.0
        total += gap * gap
        constant += gap * gap if low[c] == high[c] else 0.0
    return total, constant


@inner
def _cutoff(limit: float, constant: float, diagonal: float, width: int) -> np.float32:
    """The most that float32 can make of a leaf's row that lies within `limit`."""
    root = np.sqrt(max(limit * _SLACK - constant, 0.0)) + 2e-7 * diagonal
    return np.float32(root * root * (1 + 2e-7 * (width + 4)) + 1e-37)


@inner
def _nearest_within(rough: Singles, count: int, cutoff: np.float32) -> int:
    """Where about the least value is, or -1 if all are beyond `cutoff`. NaN is beyond any."""
    least = np.int32(2**31 - 1)
    for t in range(count):
        # Positive floats sort as their bits do, and an integer minimum vectorises.
        least = min(least, np.int32((np.float32(rough[t]).view(np.int32) & ~0xFF) | t))
    return int(least & 0xFF) if least & ~0xFF <= np.float32(cutoff).view(np.int32) else -1


@jit
def _search(
    tree: _Tree,
    X: Floats,
    queries: Floats,
    chosen: Ints,
    distances: Floats,
    neighbors: Ints,
    found: Shortlist,
    near: Shortlist,
    stack: Shortlist,
    shifted: Singles,
    rough: Singles,
) -> int:
    k, links, n_seen = neighbors.shape[1], tree.links, 0
    for q in range(len(chosen)):
        point = queries[chosen[q]]
        count, limit, depth = 0, np.inf, 1
        stack.distances[0], stack.rows[0] = 0.0, 0
        while depth:
            depth -= 1
            node = stack.rows[depth]
            if stack.distances[depth] > limit:
                continue
            reach, constant = _reach(tree.boxes[node, 0], tree.boxes[node, 1], point)
            if reach > limit * _SLACK:
                continue
            if links[node, _CHILD]:
                # Go straight down the near side; the far sides wait behind their planes.
                while links[node, _CHILD]:
                    gap = point[links[node, _COLUMN]] - tree.thresholds[node]
                    stack.distances[depth] = gap * gap
                    stack.rows[depth] = links[node, _CHILD] + (gap <= 0)
                    node, depth = links[node, _CHILD] + (gap > 0), depth + 1
                stack.distances[depth], stack.rows[depth] = 0.0, node
                depth += 1
                continue

            members = tree.order[links[node, _START] : links[node, _STOP]]
            first = tree.column_starts[node]
            width = tree.column_starts[node + 1] - first
            if width == 0:  # Identical rows, any number of them: only the first k can win.
                apart = squared_distance(point, X[members[0]])
                for t in range(min(k, len(members))):
                    count, limit = offer(found, k, count, limit, apart, members[t])
                continue
            for c in range(width):
                column = tree.columns[first + c]
                shifted[c] = point[column] - tree.boxes[node, 0, column]
            for c in range(COLUMN_GROUP):
                shifted[width + c] = 0
            values = tree.values[tree.value_starts[node] :]
            height = round_up(len(members), ROW_GROUP)
            measure(values, shifted, width, 0.0, rough[:height])
            n_seen += len(members)
            cutoff = _cutoff(limit, constant, tree.diagonals[node], width)
            if k <= _FEW:  # Nearest first: then hardly a row is measured in vain.
                for t in range(len(members), height):
                    rough[t] = np.nan
                while True:
                    t = _nearest_within(rough, height, cutoff)
                    if t < 0:
                        break
                    apart = squared_distance(point, X[members[t]])
                    count, limit = offer(found, k, count, limit, apart, members[t])
                    cutoff, rough[t] = _cutoff(limit, constant, tree.diagonals[node], width), np.nan
                continue
            n_near = 0
            for t in range(len(members)):
                near.rows[n_near] = members[t]
                n_near += rough[t] <= cutoff
            # A loop of its own lets the rows' trips to memory overlap.
            for t in range(n_near):
                near.distances[t] = squared_distance(point, X[near.rows[t]])
            for t in range(n_near):
                count, limit = offer(found, k, count, limit, near.distances[t], near.rows[t])
        finish(found, count, distances[q], neighbors[q])
    return n_seen
