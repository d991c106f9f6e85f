"""Adds up the leaves of boosted trees, which are held as flat arrays."""

from typing import NamedTuple

import numpy as np

from localsvm._engine.jit import jit
from localsvm._engine.threads import Runner
from localsvm._graph import Tensor, apply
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


def export_trees(trees: Trees, matrix: Tensor, n_classes: int) -> Tensor:
    """As `score_trees`, without the biases."""
    # In ONNX a tree starts with a split. So a lone leaf gets one, and a twin on its other side.
    # One more such tree adds nothing, in case there are none.
    n_nodes, is_lone = len(trees.values), trees.columns[trees.roots] == LEAF
    lone = np.append(trees.roots[is_lone], n_nodes)
    twins = n_nodes + 1 + np.arange(len(lone))
    roots = np.append(trees.roots[~is_lone], twins + len(lone))
    columns = np.concatenate([trees.columns, np.repeat([LEAF, 0], [len(lone) + 1, len(lone)])])
    children = np.vstack([trees.children, np.zeros((len(lone) + 1, 2), int), np.c_[lone, twins]])
    labels = np.append(trees.labels.repeat(np.diff(trees.roots, append=n_nodes)), 0)
    source = np.concatenate([np.arange(n_nodes + 1), lone, lone])
    values, labels = np.append(trees.values, 0)[source], labels[source]

    # Splits and leaves are numbered apart. ONNX Runtime 1.23 takes a root for a leaf if its
    # children have one number. So a root's only leaf comes last, where no split has its number.
    is_leaf, is_late = columns == LEAF, np.zeros(len(columns), bool)
    is_late[children[roots]] = ~is_leaf[children[roots, ::-1]]
    leaves = np.append(np.flatnonzero(is_leaf & ~is_late), np.flatnonzero(is_leaf & is_late))
    numbers = np.cumsum(~is_leaf) - 1
    numbers[leaves] = np.arange(len(leaves))
    low, high = children[~is_leaf].T
    return apply(
        "TreeEnsemble",
        matrix,
        n_targets=n_classes,
        tree_roots=numbers[roots].tolist(),
        nodes_featureids=columns[~is_leaf].tolist(),
        nodes_splits=values[~is_leaf],
        nodes_modes=np.zeros(len(low), np.uint8),  # "At most".
        nodes_truenodeids=numbers[low].tolist(),
        nodes_trueleafs=is_leaf[low].astype(int).tolist(),
        nodes_falsenodeids=numbers[high].tolist(),
        nodes_falseleafs=is_leaf[high].astype(int).tolist(),
        leaf_targetids=labels[leaves].tolist(),
        leaf_weights=values[leaves],
    )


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
