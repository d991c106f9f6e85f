"""A block's kernel matrix, whose rows are computed on first use, in a cache of bounded size."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np

from localsvm._engine.block import (
    MAX_BATCH,
    Block,
    BlockShape,
    aligned_singles,
    choose_origin,
    compute_pairwise,
    gather_block,
    make_block,
    max_padded_rows,
)
from localsvm._engine.callbacks import NO_CALLBACK, Callback, call_address, on_each_thread
from localsvm._engine.candidates import Candidates, make_candidates, push_candidate, quickselect
from localsvm._engine.given import OWN_VALUE, given_blocks
from localsvm._engine.jit import inner, jit
from localsvm._engine.kernels import GIVEN, RADIAL, Kernel, apply_kernel
from localsvm._engine.panels import PANEL_ROWS, TILE_POINTS, round_up
from localsvm._engine.rows import Rows, distance, select_rows
from localsvm._engine.threads import Runner
from localsvm._typing import Floats, Ints, Singles

#: A wide block computes one kernel row in a batch for each this many of its rows. Larger batches
#: read the block less often, but compute more rows that the solver never uses.
_ROWS_PER_BATCH_POINT = 40
#: A call of a given kernel costs as much as thousands of its values, so it gets this many rows.
_MIN_GIVEN_BATCH = 48
#: A narrow block on several threads uses batches from this size on, to give them enough to do.
_MIN_BATCHED_ROWS = 16_000
#: A batch is computed in strips of about this many values, which stay in the processor's cache.
_VALUES_PER_STRIP = 1 << 17
#: Roughly, the multiplications that repay starting threads.
_MIN_PARALLEL_WORK = 1 << 24
#: A kernel value costs about as much as this many more columns.
KERNEL_COST = 48
#: Rows sampled for a local gamma. More give a steadier quantile, at quadratic cost.
_GAMMA_SAMPLE_SIZE = 70
#: The most rows of `compute_sub_kernel`.
MAX_SUB_KERNEL = 1024
#: The first index of `_RowCache.slots`.
SLOT_OF_ROW, IS_RECENT, _ROW_OF_SLOT, _NEXT_SLOT, _N_ADDED = range(5)
#: The slot of a row that was cached before.
_EVICTED = -2
#: A cache starts with about so many values in use. Fresh memory costs about as much as the rows in
#: it, and at a low C hardly a row is needed twice.
_FIRST_CACHE_VALUES = 1 << 23
#: It gains this many slots for each evicted row that is asked for again.
_SLOTS_PER_MISS = 8


class _RowCache(NamedTuple):
    """A cache of matrix rows of one length. Slots are reused in turn, but a row that was used since
    its last turn gets a second chance. More come into use as evicted rows are asked for again."""

    #: (n_slots, length), flattened.
    values: Singles
    #: (5, capacity) each row's slot, or a negative number; whether it was used since its last turn;
    #: each slot's row or -1; and in column 0, the slot whose turn is next and the slots added.
    slots: Ints


class Gram(NamedTuple):
    """A block and its cached kernel matrix, both indexed by position in the block."""

    rows: Rows
    block: Block
    #: Kernel values, divided by `kernel_scale`.
    kernel_rows: _RowCache
    #: The squared distances or dot products behind the kernel rows. Empty unless they are kept.
    pairwise_rows: _RowCache
    #: For `compute_sub_kernel`.
    sub_block: Block
    #: (capacity,) the diagonal of the kernel matrix.
    diagonal: Singles
    #: Scratch space, for `resolve_local_gamma` and for choosing a batch.
    candidates: Candidates
    #: Computes a batch on several threads, or by a given kernel; see `gram_on_threads`.
    callback: Callback


def make_gram(
    rows: Rows, capacity: int, max_entries: int, cache_bytes: float, *, keep_pairwise: bool = False
) -> Gram:
    """Allocate for blocks as `make_block` does, with up to `cache_bytes` for each cache.

    `keep_pairwise` caches distances or dot products too, for trying several kernels on one block.
    """
    length = max_padded_rows(capacity)
    n_values = length * int(max(1, min(capacity, cache_bytes / (4 * length))))
    return Gram(
        rows,
        make_block(rows, capacity, max_entries),
        _RowCache(aligned_singles(n_values), np.empty((5, capacity), np.int32)),
        _RowCache(aligned_singles(n_values * keep_pairwise), np.empty((5, capacity), np.int32)),
        make_block(rows._replace(n_sparse=0), min(capacity, MAX_SUB_KERNEL), 0),
        np.empty(capacity, np.float32),
        make_candidates(_GAMMA_SAMPLE_SIZE**2 // 2),
        NO_CALLBACK,
    )


@contextmanager
def gram_on_threads(gram: Gram, runner: Runner) -> Iterator[Gram]:
    """Yield the same `Gram`, but with its larger batches shared among the runner's threads.

    A given kernel's batches are all computed here, in Python.
    """
    batch = gram.block.batch
    batches = (batch._replace(values=np.empty_like(batch.values)) for _ in range(runner.n_threads))
    grams = [gram._replace(block=gram.block._replace(batch=batch)) for batch in batches]

    def compute(part: int, arguments: list[float]) -> None:
        kind, gamma, degree, coef0, _, size, n_padded, n_columns, unit, is_wide, count, _ = (
            arguments
        )
        kernel = Kernel(int(kind), gamma, int(degree), coef0)
        shape = BlockShape(int(size), int(n_padded), int(n_columns), unit, bool(is_wide))
        n_panels = shape.n_padded // PANEL_ROWS
        first, last = (n_panels * end // len(grams) * PANEL_ROWS for end in (part, part + 1))
        compute_part = _ask_for_part if kind == GIVEN else _compute_part
        compute_part(kernel, grams[part], shape, int(count), first, last)

    with on_each_thread(compute, runner) as callback:
        yield gram._replace(callback=callback)


def _ask_for_part(
    _: Kernel, gram: Gram, shape: BlockShape, count: int, first: int, last: int
) -> None:
    """As `_compute_batch`, for a given kernel."""
    block, last = gram.block, min(last, shape.size)
    if first == last:
        return
    cache = gram.pairwise_rows if len(gram.pairwise_rows.values) else gram.kernel_rows
    n_slots = len(cache.values) // shape.n_padded
    lines = cache.values[: n_slots * shape.n_padded].reshape(n_slots, -1)
    slots = block.batch.starts[:count] // shape.n_padded
    points = select_rows(gram.rows, block.batch.row_indices[:count])
    for at, values in given_blocks(points, select_rows(gram.rows, block.row_indices[first:last])):
        lines[slots[at], first:last] = values / shape.unit**2


@inner
def measure_given_block(gram: Gram, size: int) -> BlockShape:
    """As `gather_block`, for a given kernel. Its rows have only norms, those in feature space."""
    own_values, row_indices, largest = gram.rows.dense[:, OWN_VALUE], gram.block.row_indices, 0.0
    for t in range(size):
        largest = max(largest, abs(own_values[row_indices[t]]))
    largest = largest if largest > 0 else 1.0
    for t in range(size):
        gram.block.norms[t] = own_values[row_indices[t]] / largest
    return BlockShape(size, round_up(size, PANEL_ROWS), 0, np.sqrt(largest), True)


@inner
def clear_cache(cache: _RowCache, size: int) -> None:
    """Empty the cache, for a matrix of `size` rows."""
    for t in range(size):
        cache.slots[SLOT_OF_ROW, t] = cache.slots[_ROW_OF_SLOT, t] = -1
    cache.slots[_NEXT_SLOT, 0] = cache.slots[_N_ADDED, 0] = 0


@inner
def _assign_slot(cache: _RowCache, row: int, length: int) -> int:
    """Give `row` the next slot, evicting the row that held it, and return the slot."""
    n_slots = max(_FIRST_CACHE_VALUES // length, 2 * MAX_BATCH) + cache.slots[_N_ADDED, 0]
    if n_slots >= len(cache.values) // length:
        n_slots = len(cache.values) // length
    elif cache.slots[SLOT_OF_ROW, row] == _EVICTED:
        cache.slots[_N_ADDED, 0] += _SLOTS_PER_MISS
    slot = int(cache.slots[_NEXT_SLOT, 0])
    while True:
        if slot >= n_slots:
            slot = 0
        holder = cache.slots[_ROW_OF_SLOT, slot]
        if holder < 0 or not cache.slots[IS_RECENT, holder]:
            break
        cache.slots[IS_RECENT, holder] = False
        slot += 1
    if holder >= 0:
        cache.slots[SLOT_OF_ROW, holder] = _EVICTED
    cache.slots[IS_RECENT, row] = True
    cache.slots[SLOT_OF_ROW, row], cache.slots[_ROW_OF_SLOT, slot] = slot, row
    cache.slots[_NEXT_SLOT, 0] = slot + 1
    return slot


@inner
def resolve_local_gamma(kernel: Kernel, gram: Gram, start: int, stop: int) -> Kernel:
    """The kernel with this block's own gamma, if `kernel.quantile` asks for one.

    The quantile is estimated from evenly spaced rows among positions `start` to `stop`.
    """
    if kernel.quantile <= 0:
        return kernel
    size, row_indices, count = stop - start, gram.block.row_indices[start:], 0
    n_drawn, (distances, indices) = min(size, _GAMMA_SAMPLE_SIZE), gram.candidates
    for s in range(n_drawn):
        a = int(row_indices[s * size // n_drawn])
        for t in range(s):
            sq_distance = distance(
                kernel, gram.rows, a, gram.rows, int(row_indices[t * size // n_drawn])
            )
            distances[count], indices[count] = sq_distance, count
            count += sq_distance > 0  # Duplicate rows say nothing about the spread.
    if count == 0:
        return kernel
    rank = max(1, int(np.ceil(kernel.quantile * count)))
    gamma = kernel.gamma / (2 * quickselect(distances, indices, count, rank))
    return Kernel(kernel.kind, gamma, kernel.degree, kernel.coef0, 0.0)


@inner
def set_kernel(kernel: Kernel, gram: Gram, shape: BlockShape, size: int) -> None:
    """Reset the cache and compute the diagonal, for `kernel` on the block's first `size` rows."""
    clear_cache(gram.kernel_rows, size)
    for t in range(size):
        gram.diagonal[t] = 0 if kernel.kind in RADIAL else gram.block.norms[t]
    apply_kernel(kernel, shape.unit, gram.diagonal[:size])


@inner
def compute_sub_kernel(kernel: Kernel, gram: Gram, positions: Ints, out: Singles) -> None:
    """Write the kernel matrix among some positions, whole panels of them, to `out`, flattened.

    It needs none of their whole rows. The kernel must be a function of distance, on dense rows.
    """
    rows, block, size = gram.rows, gram.sub_block, len(positions)
    for t in range(size):
        block.row_indices[t] = gram.block.row_indices[positions[t]]
    shape = gather_block(rows, block, size, choose_origin(rows, block.row_indices[:size]))
    for first in range(0, size, PANEL_ROWS):
        for p in range(PANEL_ROWS):
            block.batch.row_indices[p] = block.row_indices[first + p]
            block.batch.starts[p] = (first + p) * size
        compute_pairwise(kernel, rows, block, shape, rows, PANEL_ROWS, out, 0, size)
        apply_kernel(kernel, shape.unit, out[first * size : (first + PANEL_ROWS) * size])


@inner
def batch_size(kernel: Kernel, gram: Gram, shape: BlockShape) -> int:
    """How many kernel rows to compute at once."""
    if not (shape.is_wide or (gram.callback.address and shape.size >= _MIN_BATCHED_ROWS)):
        return 1
    wanted = min(round_up(shape.size // _ROWS_PER_BATCH_POINT + 1, TILE_POINTS), MAX_BATCH)
    if kernel.kind == GIVEN:
        wanted = max(wanted, _MIN_GIVEN_BATCH)
    return max(1, min(wanted, len(gram.kernel_rows.values) // (2 * shape.n_padded)))


@inner
def fetch_kernel_row(
    kernel: Kernel,
    gram: Gram,
    shape: BlockShape,
    size: int,
    row: int,
    others: Ints,
    priorities: Floats,
) -> int:
    """Compute a kernel row unless it is cached; return its offset in `gram.kernel_rows.values`.

    The next call may evict it. A batch is filled up with those of the rows `others` that have the
    highest `priorities`, if these are positive. No value depends on its batch.
    """
    length = round_up(size, PANEL_ROWS)
    if gram.kernel_rows.slots[SLOT_OF_ROW, row] >= 0:
        return int(gram.kernel_rows.slots[SLOT_OF_ROW, row]) * length
    keeps_pairwise = len(gram.pairwise_rows.values) > 0
    cache = gram.pairwise_rows if keeps_pairwise else gram.kernel_rows
    if cache.slots[SLOT_OF_ROW, row] < 0:
        candidates, batch, k = gram.candidates, gram.block.batch, batch_size(kernel, gram, shape)
        count, limit = push_candidate(candidates, k, 0, np.inf, -np.inf, row)
        for t in range(len(priorities)):
            if priorities[t] > 0 and others[t] != row and cache.slots[SLOT_OF_ROW, others[t]] < 0:
                count, limit = push_candidate(
                    candidates, k, count, limit, -priorities[t], others[t]
                )
        if count > k:
            quickselect(candidates.distances, candidates.rows, count, k)
        count = min(count, k)
        for p in range(count):
            batch.row_indices[p] = gram.block.row_indices[candidates.rows[p]]
            batch.starts[p] = (
                _assign_slot(cache, candidates.rows[p], shape.n_padded) * shape.n_padded
            )
        work = count * shape.size * (shape.n_columns + KERNEL_COST)
        if kernel.kind == GIVEN or (gram.callback.address and work >= _MIN_PARALLEL_WORK):
            arguments = gram.callback.arguments
            arguments[0], arguments[1], arguments[2], arguments[3], arguments[4] = kernel
            arguments[5], arguments[6], arguments[7], arguments[8], arguments[9] = shape
            arguments[10] = count
            call_address((gram.callback.address,))
        else:
            _compute_batch(kernel, gram, shape, count, 0, shape.n_padded)
    start = cache.slots[SLOT_OF_ROW, row] * shape.n_padded
    if keeps_pairwise:
        pairwise, start = cache.values[start:], _assign_slot(gram.kernel_rows, row, length) * length
        values = gram.kernel_rows.values[start : start + length]
        for t in range(length):
            values[t] = pairwise[t]
        apply_kernel(kernel, shape.unit, values)
    return int(start)


@jit
def _compute_part(
    kernel: Kernel, gram: Gram, shape: BlockShape, count: int, first: int, last: int
) -> None:
    """`_compute_batch`, for Python to call."""
    _compute_batch(kernel, gram, shape, count, first, last)


@inner
def _compute_batch(
    kernel: Kernel, gram: Gram, shape: BlockShape, count: int, first: int, last: int
) -> None:
    """Fill the positions from `first` to `last` of the batch's rows in the cache."""
    keeps_pairwise = len(gram.pairwise_rows.values) > 0
    out = gram.pairwise_rows.values if keeps_pairwise else gram.kernel_rows.values
    # Each strip would read the whole inverted index again.
    step = last if gram.rows.n_sparse else round_up(_VALUES_PER_STRIP // count, PANEL_ROWS)
    while first < last:
        stop = min(first + step, last)
        compute_pairwise(kernel, gram.rows, gram.block, shape, gram.rows, count, out, first, stop)
        if not keeps_pairwise:
            for start in gram.block.batch.starts[:count]:
                apply_kernel(kernel, shape.unit, out[start + first : start + stop])
        first = stop
