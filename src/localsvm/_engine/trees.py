"""Adds up the leaves of boosted trees, which are held as flat arrays."""

from typing import NamedTuple

import numpy as np

from localsvm._engine.jit import jit
from localsvm._engine.threads import Runner
from localsvm._typing import Floats, Ints

#: As a node's column.
LEAF = -1
#: These rows stay in the processor's cache while they pass through all trees.
_ROWS_PER_CHUNK = 256


class Trees(NamedTuple):
    """A row takes a node's first child if its value in the node's column is at most the node's."""

    #: (n_trees,) each: a tree's first node, and the class to whose score it adds.
    roots: Ints
    labels: Ints
    #: (n_nodes,) `LEAF` for a leaf.
    columns: Ints
    #: (n_nodes,) a threshold, or a leaf's score.
    values: Floats
    #: (n_nodes, 2) later nodes.
    children: Ints


def score_trees(trees: Trees, matrix: Floats, biases: Floats, runner: Runner) -> Floats:
    """(n_rows, n_classes) The biases, plus each tree's leaf for each row of `matrix`."""
    scores = np.tile(biases, (len(matrix), 1))

    def score(scratch: Ints, at: slice) -> None:
        _add_leaves(trees, matrix[at], scores[at], scratch[0], scratch[1])

    runner.map_with(
        lambda: np.empty((2, _ROWS_PER_CHUNK), np.int32), score, len(matrix), _ROWS_PER_CHUNK
    )
    return scores


@jit
def _add_leaves(trees: Trees, matrix: Floats, scores: Floats, rows: Ints, nodes: Ints) -> None:
    """All rows descend a tree level by level, so that none waits for another's memory or branch.

    `rows` and `nodes` are scratch space, for those that have not reached a leaf.
    """
    for tree in range(len(trees.roots)):
        n_left, label = len(matrix), np.uint32(trees.labels[tree])
        for t in range(n_left):
            rows[t], nodes[t] = t, trees.roots[tree]
        while n_left:
            n_kept = np.uint32(0)
            for t in range(n_left):
                row, node = np.uint32(rows[t]), np.uint32(nodes[t])
                column, value = trees.columns[node], trees.values[node]
                scores[row, label] += value * (column == LEAF)
                side = np.uint32(matrix[row, np.uint32(max(column, 0))] > value)
                rows[n_kept], nodes[n_kept] = row, trees.children[node, side]
                n_kept = np.uint32(n_kept + np.uint32(column != LEAF))
            n_left = int(n_kept)
