"""Chooses a neighbour index, and searches it on threads. All indexes give the same answers."""

from contextlib import nullcontext

import numpy as np

from localsvm._engine.covertree import CoverTree
from localsvm._engine.given import GivenIndex
from localsvm._engine.kdtree import KDTree
from localsvm._engine.kernels import GIVEN, OWN_NEIGHBORS, POLY, Kernel
from localsvm._engine.products import BruteForceIndex
from localsvm._engine.rows import Rows
from localsvm._engine.threads import Runner, one_blas_thread
from localsvm._typing import Floats, Ints, Longs

#: Each has `rows`, `search`, and `order`, (n_rows,), in which a tree keeps near rows together.
Index = KDTree | CoverTree | BruteForceIndex | GivenIndex

#: Up to this many columns a tree is always used, and above `_MAX_TREE_COLUMNS` never. In between,
#: one is built and tried, which wastes its building time if it prunes badly.
_ALWAYS_TREE_COLUMNS = 24
_MAX_TREE_COLUMNS = 200
# A tree loses to matrix products once a search looks at more than this share of the rows.
_BREAK_EVEN = {KDTree: 0.3, CoverTree: 0.2}
#: The number of trial searches.
_N_PROBES = 16
#: Roughly, the operations of a brute-force search. Smaller chunks stop sooner on Ctrl-C, and larger
#: ones make matrix products more efficient.
_WORK_PER_CHUNK = 1 << 31


def build_index(rows: Rows, kernel: Kernel, runner: Runner) -> Index:
    """Build the index likely to search `rows` fastest under the kernel's `distance`."""
    if kernel.kind == GIVEN:
        return GivenIndex(rows)
    n, n_columns = rows.dense.shape
    is_euclidean = kernel.kind not in OWN_NEIGHBORS
    has_tree = is_euclidean or (kernel.kind == POLY and kernel.coef0 >= 0)
    if has_tree and not rows.n_sparse and n_columns <= _MAX_TREE_COLUMNS:
        tree = KDTree(rows, runner) if is_euclidean else CoverTree(rows, kernel, runner)
        if n_columns <= _ALWAYS_TREE_COLUMNS:
            return tree
        # The number of columns alone misleads: a tree prunes well on many one-hot columns.
        probes = np.linspace(0, n - 1, _N_PROBES).astype(np.int32)
        n_visited = runner.call(
            lambda: tree.search(rows, probes, *_allocate_outputs(_N_PROBES, min(n, 2)))
        )
        if n_visited <= _BREAK_EVEN[type(tree)] * n * _N_PROBES:
            return tree
    return runner.call(lambda: BruteForceIndex(rows, kernel))


def find_neighbors(
    index: Index, queries: Rows, k: int, runner: Runner, query_indices: Ints | Longs | None = None
) -> tuple[Floats, Ints]:
    """Find each query's k nearest rows, or all rows if there are fewer.

    `query_indices`, (n_queries,), selects from `queries`; by default, all are searched.

    Returns
    -------
    distances : (n_queries, k) squared distances, ascending
    neighbors : (n_queries, k) row indices; on a tie, the lower index comes first
    """
    requested = np.arange(len(queries.dense)) if query_indices is None else query_indices
    indices = requested.astype(np.int32)
    n, n_columns = index.rows.dense.shape
    distances, neighbors = _allocate_outputs(len(indices), min(k, n))
    is_tree = isinstance(index, KDTree | CoverTree)
    max_chunk_size = max(16, min(_WORK_PER_CHUNK // (n * (n_columns + 64)), 4096))
    with nullcontext() if is_tree else one_blas_thread():
        runner.map(
            lambda chunk: index.search(queries, indices[chunk], distances[chunk], neighbors[chunk]),
            len(indices),
            max(max_chunk_size, 1024 // k) if is_tree else max_chunk_size,
        )
    return distances, neighbors


def find_other_neighbors(
    index: Index, row_indices: Ints | Longs, k: int, runner: Runner
) -> tuple[Floats, Ints]:
    """As `find_neighbors`, for the index's own rows at `row_indices`, each without itself.

    Duplicates of a row still count as its neighbours.
    """
    distances, neighbors = find_neighbors(index, index.rows, k + 1, runner, row_indices)
    is_self = neighbors == row_indices[:, None]
    # A row with more than k earlier duplicates is not in its own list; drop the last one instead.
    is_self[~is_self.any(axis=1), -1] = True
    shape = (len(row_indices), neighbors.shape[1] - 1)
    return distances[~is_self].reshape(shape), neighbors[~is_self].reshape(shape)


def _allocate_outputs(n_queries: int, k: int) -> tuple[Floats, Ints]:
    return np.empty((n_queries, k)), np.empty((n_queries, k), np.int32)
