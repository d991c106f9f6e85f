"""Exact neighbours in a polynomial kernel's feature space, from a cover tree.

Each node is a ball around one of its rows. Its children cover it with balls of at most half its
radius, whose centres lie at least that far apart; the first shares its centre. A cap on the
children keeps building fast where the feature space has many dimensions.
"""

from typing import NamedTuple

import numpy as np

from localsvm._engine.candidates import Shortlist, finish, make_shortlist, offer
from localsvm._engine.jit import inner, jit
from localsvm._engine.kernels import Kernel, polynomial
from localsvm._engine.rows import Rows, distance
from localsvm._engine.threads import Runner
from localsvm._typing import Flags, Floats, Ints

_LEAF_ROWS = 16
_MOST_CHILDREN = 12
_START, _STOP, _CENTER, _CHILD, _N_CHILDREN, _DEPTH = range(6)


class _Tree(NamedTuple):
    order: Ints
    links: Ints
    radii: Floats
    #: Each row's distance to the centre of its leaf.
    offsets: Floats


class CoverTree:
    """Needs the triangle inequality, so the kernel's `coef0` must not be negative."""

    def __init__(self, rows: Rows, kernel: Kernel, runner: Runner) -> None:
        self.rows, self._kernel = rows, kernel
        n = len(rows.dense)
        self.order = np.arange(n, dtype=np.int32)
        tree = _Tree(self.order, np.zeros((2 * n, 6), np.int32), np.zeros(2 * n), np.empty(n))
        spare = np.empty((2, n), np.int32)
        count = runner.call(lambda: _grow(kernel, rows, tree, spare, runner.cancelled))
        self._tree = tree._replace(links=tree.links[:count].copy(), radii=tree.radii[:count].copy())
        self._stack_size = (int(self._tree.links[:, _DEPTH].max()) + 1) * _MOST_CHILDREN
        self._longest = float(np.einsum("ij,ij->i", rows.dense, rows.dense).max())

    def search(self, queries: Rows, chosen: Ints, distances: Floats, neighbors: Ints) -> int:
        """Fill in the neighbours of the chosen queries; returns how many rows it looked at."""
        found = make_shortlist(neighbors.shape[1])
        stack = Shortlist(np.empty(self._stack_size), np.empty(self._stack_size, np.int32))
        fixed = (self._kernel, self._tree, self.rows, self._longest)
        return _search(*fixed, queries, chosen, distances, neighbors, found, stack)


@inner
def _length(kernel: Kernel, a: Rows, i: int, b: Rows, j: int) -> float:
    return float(np.sqrt(max(distance(kernel, a, i, b, j), 0.0)))


@inner
def _farthest(members: Ints, offsets: Floats) -> int:
    best = members[0]
    for t in range(len(members)):
        if offsets[members[t]] > offsets[best]:
            best = members[t]
    return int(best)


@jit
def _grow(kernel: Kernel, rows: Rows, tree: _Tree, spare: Ints, cancelled: Flags) -> int:
    links, offsets, child_of, grouped = tree.links, tree.offsets, spare[0], spare[1]
    links[0, _STOP] = len(offsets)
    for row in range(len(offsets)):
        offsets[row] = _length(kernel, rows, row, rows, int(links[0, _CENTER]))
    node, count = -1, 1
    while node + 1 < count and not cancelled[0]:
        node += 1
        members = tree.order[links[node, _START] : links[node, _STOP]]
        center = _farthest(members, offsets)
        radius = tree.radii[node] = offsets[center]
        if len(members) <= _LEAF_ROWS or not 0 < radius < np.inf:
            continue
        first = count
        links[first, _CENTER] = links[node, _CENTER]
        count += 1
        for t in range(len(members)):
            child_of[t] = first
        while count - first < _MOST_CHILDREN and offsets[center] > radius / 2:
            links[count, _CENTER] = center
            for t in range(len(members)):
                apart = _length(kernel, rows, int(members[t]), rows, center)
                if apart < offsets[members[t]]:
                    offsets[members[t]], child_of[t] = apart, count
            center, count = _farthest(members, offsets), count + 1
        placed = 0
        for child in range(first, count):
            links[child, _START] = links[node, _START] + placed
            for t in range(len(members)):
                if child_of[t] == child:
                    grouped[placed] = members[t]
                    placed += 1
            links[child, _STOP] = links[node, _START] + placed
            links[child, _DEPTH] = links[node, _DEPTH] + 1
        for t in range(len(members)):
            members[t] = grouped[t]
        links[node, _CHILD], links[node, _N_CHILDREN] = first, count - first
    return count


@jit
def _search(
    kernel: Kernel,
    tree: _Tree,
    rows: Rows,
    longest: float,
    queries: Rows,
    chosen: Ints,
    distances: Floats,
    neighbors: Ints,
    found: Shortlist,
    stack: Shortlist,
) -> int:
    k, links, n_seen = neighbors.shape[1], tree.links, 0
    for q in range(len(chosen)):
        query, norm = int(chosen[q]), longest
        for value in queries.dense[query]:
            norm += value * value
        # A distance is the root of a difference of kernel values, and inherits their rounding.
        slack = 1e-6 * np.sqrt(polynomial(kernel, norm))
        count, limit, depth = 0, np.inf, 1
        stack.rows[0] = 0
        stack.distances[0] = _length(kernel, queries, query, rows, int(links[0, _CENTER]))
        while depth:
            depth -= 1
            node, apart = stack.rows[depth], stack.distances[depth]
            reach = np.sqrt(max(limit, 0.0)) + slack
            if apart - tree.radii[node] > reach:
                continue
            if not links[node, _N_CHILDREN]:
                for row in tree.order[links[node, _START] : links[node, _STOP]]:
                    if not abs(apart - tree.offsets[row]) > reach:
                        exact = distance(kernel, queries, query, rows, int(row))
                        count, limit = offer(found, k, count, limit, exact, row)
                        n_seen += 1
            floor = depth
            for child in range(links[node, _CHILD], links[node, _CHILD] + links[node, _N_CHILDREN]):
                apart = _length(kernel, queries, query, rows, int(links[child, _CENTER]))
                # Keep the nearest child on top: it lowers the limit soonest.
                place = depth
                while place > floor and stack.distances[place - 1] < apart:
                    stack.distances[place] = stack.distances[place - 1]
                    stack.rows[place] = stack.rows[place - 1]
                    place -= 1
                stack.distances[place], stack.rows[place] = apart, child
                depth, n_seen = depth + 1, n_seen + 1
        finish(found, count, distances[q], neighbors[q])
    return n_seen
