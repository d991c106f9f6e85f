"""A block's kernel matrix, computed row by row on first use, in a cache of bounded size."""

from typing import NamedTuple

import numpy as np

from localsvm._engine.block import Block, BlockShape, compute_pairwise, make_block, max_padded_rows
from localsvm._engine.candidates import quickselect
from localsvm._engine.columnar import ROW_MULTIPLE, round_up
from localsvm._engine.jit import inner
from localsvm._engine.kernels import RBF, Kernel, apply_kernel
from localsvm._engine.rows import Rows, distance
from localsvm._typing import Floats, Ints, Singles

#: The limit of each cache, on each thread. A larger one recomputes fewer rows of a large problem,
#: and costs a small one nothing, since untouched pages are never mapped.
CACHE_BYTES = 400_000_000
#: Rows sampled for a local gamma. More give a steadier quantile, at quadratic cost.
_GAMMA_SAMPLE_SIZE = 70
#: The first index of `_RowCache.slots`.
SLOT_OF_ROW, _ROW_OF_SLOT, _NEXT_SLOT = range(3)


class _RowCache(NamedTuple):
    """A first-in, first-out cache of matrix rows of one length."""

    #: (n_slots, length), flattened.
    values: Singles
    #: (3, capacity) each row's slot or -1; each slot's row or -1; at `[_NEXT_SLOT, 0]`, the slot to
    #: fill next.
    slots: Ints


class Gram(NamedTuple):
    """A block and its cached kernel matrix, both indexed by position in the block."""

    rows: Rows
    block: Block
    #: Kernel values, divided by `kernel_scale`.
    kernel_rows: _RowCache
    #: The squared distances or dot products from which kernel rows are computed.
    pairwise_rows: _RowCache
    #: (capacity,) the diagonal of the kernel matrix.
    diagonal: Singles
    #: (n_pairs,) each: scratch space for `resolve_local_gamma`.
    pair_distances: Floats
    pair_indices: Ints


def make_gram(rows: Rows, capacity: int, *, keep_pairwise: bool = False) -> Gram:
    """Allocate for blocks of up to `capacity` rows.

    `keep_pairwise` caches distances or dot products too, for trying several kernels on one block.
    """

    def make_cache(n_rows: int) -> _RowCache:
        n_rows = max(1, min(n_rows, CACHE_BYTES // (4 * max_padded_rows(capacity))))
        values = np.empty(n_rows * max_padded_rows(capacity), np.float32)
        return _RowCache(values, np.empty((3, capacity), np.int32))

    return Gram(
        rows,
        make_block(rows, capacity),
        make_cache(capacity),
        make_cache(capacity if keep_pairwise else 1),
        np.empty(capacity, np.float32),
        np.empty(_GAMMA_SAMPLE_SIZE**2 // 2),
        np.empty(_GAMMA_SAMPLE_SIZE**2 // 2, np.int32),
    )


@inner
def clear_cache(cache: _RowCache, size: int) -> None:
    """Empty the cache, for a matrix of `size` rows."""
    for t in range(size):
        cache.slots[SLOT_OF_ROW, t] = cache.slots[_ROW_OF_SLOT, t] = -1
    cache.slots[_NEXT_SLOT, 0] = 0


@inner
def _assign_slot(cache: _RowCache, row: int, length: int) -> int:
    """Give `row` the next slot, evicting the row that held it, and return the slot."""
    slot = int(cache.slots[_NEXT_SLOT, 0])
    if (slot + 1) * length > len(cache.values):
        slot = 0
    if cache.slots[_ROW_OF_SLOT, slot] >= 0:
        cache.slots[SLOT_OF_ROW, cache.slots[_ROW_OF_SLOT, slot]] = -1
    cache.slots[SLOT_OF_ROW, row], cache.slots[_ROW_OF_SLOT, slot], cache.slots[_NEXT_SLOT, 0] = (
        slot,
        row,
        slot + 1,
    )
    return slot


@inner
def resolve_local_gamma(kernel: Kernel, gram: Gram, start: int, stop: int) -> Kernel:
    """The kernel with this block's own gamma, if `kernel.quantile` asks for one.

    The quantile is estimated from evenly spaced rows among positions `start` to `stop`.
    """
    if kernel.quantile <= 0:
        return kernel
    size, row_indices, count = stop - start, gram.block.row_indices[start:], 0
    n_drawn = min(size, _GAMMA_SAMPLE_SIZE)
    for s in range(n_drawn):
        a = int(row_indices[s * size // n_drawn])
        for t in range(s):
            sq_distance = distance(
                kernel, gram.rows, a, gram.rows, int(row_indices[t * size // n_drawn])
            )
            gram.pair_distances[count], gram.pair_indices[count] = sq_distance, count
            count += sq_distance > 0  # Duplicate rows say nothing about the spread.
    if count == 0:
        return kernel
    rank = max(1, int(np.ceil(kernel.quantile * count)))
    gamma = kernel.gamma / (2 * quickselect(gram.pair_distances, gram.pair_indices, count, rank))
    return Kernel(kernel.kind, gamma, kernel.degree, kernel.coef0, 0.0)


@inner
def set_kernel(kernel: Kernel, gram: Gram, shape: BlockShape, size: int) -> None:
    """Reset the cache and compute the diagonal, for `kernel` on the block's first `size` rows."""
    clear_cache(gram.kernel_rows, size)
    # The cache has just been emptied, so it can serve as scratch space.
    self_pairwise = gram.kernel_rows.values[:size]
    for t in range(size):
        is_needed = gram.rows.n_sparse and kernel.kind < RBF
        self_pairwise[t] = gram.block.sparse_norms[t] / shape.unit**2.0 if is_needed else 0.0
    for c in range(0 if kernel.kind >= RBF else shape.n_columns):
        column = gram.block.values[c * shape.n_padded :]
        for t in range(size):
            self_pairwise[t] += column[t] * column[t]
    apply_kernel(kernel, shape.unit, self_pairwise, gram.diagonal[:size])


@inner
def fetch_kernel_row(kernel: Kernel, gram: Gram, shape: BlockShape, size: int, row: int) -> int:
    """Compute a kernel row unless it is cached; return its offset in `gram.kernel_rows.values`.

    The next call may evict it.
    """
    length = round_up(size, ROW_MULTIPLE)
    if gram.kernel_rows.slots[SLOT_OF_ROW, row] >= 0:
        return int(gram.kernel_rows.slots[SLOT_OF_ROW, row]) * length
    is_cached = gram.pairwise_rows.slots[SLOT_OF_ROW, row] >= 0
    if not is_cached:
        _assign_slot(gram.pairwise_rows, row, shape.n_padded)
    start = gram.pairwise_rows.slots[SLOT_OF_ROW, row] * shape.n_padded
    pairwise = gram.pairwise_rows.values[start : start + shape.n_padded]
    if not is_cached:
        row_index = int(gram.block.row_indices[row])
        compute_pairwise(kernel.kind, gram.rows, gram.block, shape, gram.rows, row_index, pairwise)
    start = _assign_slot(gram.kernel_rows, row, length) * length
    apply_kernel(kernel, shape.unit, pairwise, gram.kernel_rows.values[start : start + length])
    return int(start)
