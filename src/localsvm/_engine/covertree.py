"""Exact neighbours in a polynomial kernel's feature space, from a cover tree.

Each node is a ball around one of its rows. Its children cover it with balls of at most half its
radius, whose centres lie at least that far apart; the first shares its centre. This simplifies the
tree of Beygelzimer, Kakade and Langford (Cover trees for nearest neighbor, ICML 2006). Unlike
theirs, it caps the number of children, so a child's radius may be more than half.
"""

from typing import NamedTuple

import numpy as np

from localsvm._engine.candidates import (
    Candidates,
    NodeStack,
    make_candidates,
    make_node_stack,
    push_candidate,
    write_sorted,
)
from localsvm._engine.jit import inner, jit
from localsvm._engine.kernels import Kernel, polynomial
from localsvm._engine.rows import Rows, distance
from localsvm._engine.threads import Runner
from localsvm._typing import Flags, Floats, Ints

#: Larger leaves mean fewer nodes to visit, but more rows to measure.
_LEAF_SIZE = 16
#: Keeps building fast where the feature space has many dimensions, at the cost of larger balls.
_MAX_CHILDREN = 12
#: The columns of `_Tree.nodes`. `_CENTER` is a row; `_CHILD` is the first of consecutive children.
_START, _STOP, _CENTER, _CHILD, _N_CHILDREN, _DEPTH = range(6)


class _Tree(NamedTuple):
    #: (n_rows,) row indices; a node holds those from its `_START` to its `_STOP`.
    order: Ints
    #: (n_nodes, 6)
    nodes: Ints
    #: (n_nodes,) the distance from each node's centre to its farthest row.
    radii: Floats
    #: (n_rows,) each row's distance to the centre of its leaf.
    center_distances: Floats


class CoverTree:
    """A cover tree. It needs the triangle inequality, so `kernel.coef0` must not be negative."""

    def __init__(self, rows: Rows, kernel: Kernel, runner: Runner) -> None:
        self.rows, self._kernel = rows, kernel
        n = len(rows.dense)
        self.order = np.arange(n, dtype=np.int32)
        tree = _Tree(self.order, np.zeros((2 * n, 6), np.int32), np.zeros(2 * n), np.empty(n))
        buffer = np.empty((2, n), np.int32)
        count = runner.call(lambda: _build_nodes(kernel, rows, tree, buffer, runner.cancelled))
        self._tree = tree._replace(nodes=tree.nodes[:count].copy(), radii=tree.radii[:count].copy())
        self._stack_size = (int(self._tree.nodes[:, _DEPTH].max()) + 1) * _MAX_CHILDREN
        self._max_sq_norm = float(np.einsum("ij,ij->i", rows.dense, rows.dense).max())

    def search(self, queries: Rows, query_indices: Ints, distances: Floats, neighbors: Ints) -> int:
        """As `KDTree.search`."""
        candidates = make_candidates(neighbors.shape[1])
        stack = make_node_stack(self._stack_size)
        arguments = (self._kernel, self._tree, self.rows, self._max_sq_norm)
        return _search(*arguments, queries, query_indices, distances, neighbors, candidates, stack)


@inner
def _metric(kernel: Kernel, a: Rows, i: int, b: Rows, j: int) -> float:
    """The distance in feature space, not squared, for which the triangle inequality holds."""
    return float(np.sqrt(max(distance(kernel, a, i, b, j), 0.0)))


@inner
def _farthest(row_indices: Ints, center_distances: Floats) -> int:
    best = row_indices[0]
    for t in range(len(row_indices)):
        if center_distances[row_indices[t]] > center_distances[best]:
            best = row_indices[t]
    return int(best)


@jit
def _build_nodes(kernel: Kernel, rows: Rows, tree: _Tree, buffer: Ints, cancelled: Flags) -> int:
    """Split nodes breadth first by farthest-point sampling; return the number of nodes.

    `buffer`, (2, n_rows), is scratch space.
    """
    nodes, center_distances, child_of, sorted_rows = (
        tree.nodes,
        tree.center_distances,
        buffer[0],
        buffer[1],
    )
    nodes[0, _STOP] = len(center_distances)
    for row in range(len(center_distances)):
        center_distances[row] = _metric(kernel, rows, row, rows, int(nodes[0, _CENTER]))
    node, count = -1, 1
    while node + 1 < count and not cancelled[0]:
        node += 1
        row_indices = tree.order[nodes[node, _START] : nodes[node, _STOP]]
        center = _farthest(row_indices, center_distances)
        radius = tree.radii[node] = center_distances[center]
        if len(row_indices) <= _LEAF_SIZE or not 0 < radius < np.inf:
            continue
        first = count
        nodes[first, _CENTER] = nodes[node, _CENTER]
        count += 1
        for t in range(len(row_indices)):
            child_of[t] = first
        while count - first < _MAX_CHILDREN and center_distances[center] > radius / 2:
            nodes[count, _CENTER] = center
            for t in range(len(row_indices)):
                to_center = _metric(kernel, rows, int(row_indices[t]), rows, center)
                if to_center < center_distances[row_indices[t]]:
                    center_distances[row_indices[t]], child_of[t] = to_center, count
            center, count = _farthest(row_indices, center_distances), count + 1
        n_sorted = 0
        for child in range(first, count):
            nodes[child, _START] = nodes[node, _START] + n_sorted
            for t in range(len(row_indices)):
                if child_of[t] == child:
                    sorted_rows[n_sorted] = row_indices[t]
                    n_sorted += 1
            nodes[child, _STOP] = nodes[node, _START] + n_sorted
            nodes[child, _DEPTH] = nodes[node, _DEPTH] + 1
        for t in range(len(row_indices)):
            row_indices[t] = sorted_rows[t]
        nodes[node, _CHILD], nodes[node, _N_CHILDREN] = first, count - first
    return count


@jit
def _search(
    kernel: Kernel,
    tree: _Tree,
    rows: Rows,
    max_sq_norm: float,
    queries: Rows,
    query_indices: Ints,
    distances: Floats,
    neighbors: Ints,
    candidates: Candidates,
    stack: NodeStack,
) -> int:
    """Depth-first search for each query, pruned by the triangle inequality."""
    k, nodes, n_visited = neighbors.shape[1], tree.nodes, 0
    for q in range(len(query_indices)):
        query, sq_norm = int(query_indices[q]), max_sq_norm
        for value in queries.dense[query]:
            sq_norm += value * value
        # A distance is the root of a difference of kernel values, and inherits their rounding.
        slack = 1e-6 * np.sqrt(polynomial(kernel, sq_norm))
        count, limit, depth = 0, np.inf, 1
        stack.nodes[0] = 0
        stack.distances[0] = _metric(kernel, queries, query, rows, int(nodes[0, _CENTER]))
        while depth:
            depth -= 1
            node, to_center = stack.nodes[depth], stack.distances[depth]
            search_radius = np.sqrt(max(limit, 0.0)) + slack
            if to_center - tree.radii[node] > search_radius:
                continue
            if not nodes[node, _N_CHILDREN]:
                for row in tree.order[nodes[node, _START] : nodes[node, _STOP]]:
                    if not abs(to_center - tree.center_distances[row]) > search_radius:
                        sq_distance = distance(kernel, queries, query, rows, int(row))
                        count, limit = push_candidate(candidates, k, count, limit, sq_distance, row)
                        n_visited += 1
            first_pushed = depth
            for child in range(nodes[node, _CHILD], nodes[node, _CHILD] + nodes[node, _N_CHILDREN]):
                to_center = _metric(kernel, queries, query, rows, int(nodes[child, _CENTER]))
                # Keep the nearest child on top: it lowers the limit soonest.
                position = depth
                while position > first_pushed and stack.distances[position - 1] < to_center:
                    stack.distances[position] = stack.distances[position - 1]
                    stack.nodes[position] = stack.nodes[position - 1]
                    position -= 1
                stack.distances[position], stack.nodes[position] = to_center, child
                depth, n_visited = depth + 1, n_visited + 1
        write_sorted(candidates, count, distances[q], neighbors[q])
    return n_visited
