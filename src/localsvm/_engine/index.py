"""Chooses a neighbour index, and searches it on threads. All indexes give the same answers."""

from contextlib import nullcontext

import numpy as np

from localsvm._engine.covertree import CoverTree
from localsvm._engine.kdtree import BoxTree
from localsvm._engine.kernels import POLY, Kernel
from localsvm._engine.products import ProductIndex
from localsvm._engine.rows import Rows
from localsvm._engine.threads import Runner, one_blas_thread
from localsvm._typing import Floats, Ints, Longs

Index = BoxTree | CoverTree | ProductIndex

_ALWAYS_TREE_WIDTH = 24
_NEVER_TREE_WIDTH = 200
# A tree loses to matrix products once a search looks at more than this share of the rows.
_BREAK_EVEN = {BoxTree: 0.3, CoverTree: 0.2}
_N_PROBES = 16
_CELLS_PER_CHUNK = 1 << 31


def build_index(rows: Rows, kernel: Kernel, runner: Runner) -> Index:
    n, width = rows.dense.shape
    is_metric = kernel.kind != POLY or kernel.coef0 >= 0
    if is_metric and not rows.n_sparse and width <= _NEVER_TREE_WIDTH:
        tree = CoverTree(rows, kernel, runner) if kernel.kind == POLY else BoxTree(rows, runner)
        if width <= _ALWAYS_TREE_WIDTH:
            return tree
        # Width alone misleads: one-hot columns are many, and a tree thrives on them.
        probes = np.linspace(0, n - 1, _N_PROBES).astype(np.int32)
        seen = runner.call(lambda: tree.search(rows, probes, *_outputs(_N_PROBES, min(n, 2))))
        if seen <= _BREAK_EVEN[type(tree)] * n * _N_PROBES:
            return tree
    return runner.call(lambda: ProductIndex(rows, kernel))


def find_neighbors(
    index: Index, queries: Rows, k: int, runner: Runner, chosen: Ints | Longs | None = None
) -> tuple[Floats, Ints]:
    """Squared distances and numbers of the k nearest rows, or of all, for the chosen queries."""
    which = np.arange(len(queries.dense)) if chosen is None else chosen
    numbers = which.astype(np.int32)
    n, width = index.rows.dense.shape
    distances, neighbors = _outputs(len(numbers), min(k, n))
    is_tree = not isinstance(index, ProductIndex)
    most = max(16, min(_CELLS_PER_CHUNK // (n * (width + 64)), 4096))
    with nullcontext() if is_tree else one_blas_thread():
        runner.map(
            lambda at: index.search(queries, numbers[at], distances[at], neighbors[at]),
            len(numbers),
            max(most, 1024 // k) if is_tree else most,
        )
    return distances, neighbors


def find_other_neighbors(
    index: Index, chosen: Ints | Longs, k: int, runner: Runner
) -> tuple[Floats, Ints]:
    """As `find_neighbors` for the index's own rows, each left out by its number."""
    distances, neighbors = find_neighbors(index, index.rows, k + 1, runner, chosen)
    is_self = neighbors == chosen[:, None]
    # A row with more than k earlier copies is not in its own list.
    is_self[~is_self.any(axis=1), -1] = True
    shape = (len(chosen), neighbors.shape[1] - 1)
    return distances[~is_self].reshape(shape), neighbors[~is_self].reshape(shape)


def _outputs(n_queries: int, k: int) -> tuple[Floats, Ints]:
    return np.empty((n_queries, k)), np.empty((n_queries, k), np.int32)
