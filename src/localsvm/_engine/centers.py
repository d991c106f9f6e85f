"""Finds each row's nearest centres, by comparing it with all of them at matrix-product speed.

Unlike `find_neighbors`, it ranks by float32 distances. Those do not depend on the batch either.
"""

import numpy as np

from localsvm._engine.block import (
    Block,
    aligned_singles,
    choose_origin,
    compute_pairwise,
    gather_block,
    make_block,
    max_padded_rows,
)
from localsvm._engine.jit import inner, jit, prefer_wide_vectors
from localsvm._engine.kernels import EUCLIDEAN, Kernel
from localsvm._engine.rows import Rows
from localsvm._engine.threads import Runner
from localsvm._typing import Floats, Ints, Longs, Singles

#: More read the centres less often, but their distances leave the processor's cache.
_QUERIES_PER_BATCH = 48
#: Smaller chunks stop sooner on Ctrl-C, but each must gather the centres again.
_QUERIES_PER_CHUNK = 4096
_STRUCK_OUT = np.uint32(2**32 - 1)


def find_nearest_centers(
    centers: Rows, queries: Rows, k: int, runner: Runner, query_indices: Ints | Longs | None = None
) -> tuple[Floats, Ints]:
    """As `find_neighbors` among `centers`, under the Euclidean distance. k should be small."""
    requested = np.arange(len(queries.dense)) if query_indices is None else query_indices
    indices, n = requested.astype(np.int32), len(centers.dense)
    shape = (len(indices), min(k, n))
    distances, nearest = np.empty(shape), np.empty(shape, np.int32)

    def make_scratch() -> tuple[Block, Singles]:
        block = make_block(centers, n, len(centers.values))
        block.row_indices[:] = np.arange(n)
        values = aligned_singles(_QUERIES_PER_BATCH * max_padded_rows(n))
        return block, values

    def search(scratch: tuple[Block, Singles], at: slice) -> None:
        _search(EUCLIDEAN, centers, queries, indices[at], distances[at], nearest[at], *scratch)

    runner.map_with(make_scratch, search, len(indices), _QUERIES_PER_CHUNK)
    return distances, nearest


@jit
def _search(
    kernel: Kernel,
    centers: Rows,
    queries: Rows,
    query_indices: Ints,
    distances: Floats,
    nearest: Ints,
    block: Block,
    values: Singles,
) -> None:
    """Fill `distances` and `nearest`, both (n_queries, k). The later arguments are scratch."""
    k, size = nearest.shape[1], len(block.row_indices)
    shape = gather_block(centers, block, size, choose_origin(centers, block.row_indices))
    for first in range(0, len(query_indices), _QUERIES_PER_BATCH):
        n_points = min(_QUERIES_PER_BATCH, len(query_indices) - first)
        for p in range(n_points):
            block.batch.row_indices[p] = query_indices[first + p]
            block.batch.starts[p] = p * shape.n_padded
        compute_pairwise(
            kernel, centers, block, shape, queries, n_points, values, 0, shape.n_padded
        )
        for p in range(n_points):
            row = values[p * shape.n_padded :][:size]
            for rank in range(k):
                nearest[first + p, rank], distance = _take_smallest(row)
                distances[first + p, rank] = distance * shape.unit * shape.unit


@inner
def _take_smallest(values: Singles) -> tuple[int, float]:
    """The first position of the smallest value, and that value, which is then struck out.

    The values are not negative, so their bits sort as they do. Integer minima vectorise.
    """
    prefer_wide_vectors(())
    lowest = position = _STRUCK_OUT
    for t in range(len(values)):
        lowest = min(lowest, np.float32(values[t]).view(np.uint32))
    for t in range(len(values)):
        is_lowest = np.float32(values[t]).view(np.uint32) == lowest
        position = min(position, np.uint32(t) if is_lowest else _STRUCK_OUT)
    values[position] = np.uint32(_STRUCK_OUT).view(np.float32)
    return int(position), float(np.uint32(lowest).view(np.float32))
