"""A block: one neighbourhood's rows, copied to float32 panels, to be compared with many points.

The rows are centred on one of them, the origin, and divided by a common `unit` in float64 first, so
that neither the offset nor the scale of the data costs precision. Sparse columns are copied to an
inverted index, so that a point meets only the rows that share a column with it.
"""

from typing import NamedTuple

import numpy as np

from localsvm._engine.jit import inner, inner_sum
from localsvm._engine.kernels import OF_L1_DISTANCE, RADIAL, Kernel
from localsvm._engine.panels import (
    PANEL_ROWS,
    SQUARE_SIZE,
    compare_with_points,
    pack_square,
    round_up,
    squared_distances_to,
)
from localsvm._engine.rows import (
    PREFETCH_DISTANCE,
    IndexLists,
    Rows,
    distance,
    prefetch_row,
    squared_distance,
)
from localsvm._typing import Floats, Ints, Longs, Singles

#: The origin of a block that is not centred.
NO_ORIGIN = -1
#: The most points that are compared with a block at once. A multiple of `TILE_POINTS`.
MAX_BATCH = 192
#: From this many columns on, a squared distance is computed as ‖x‖² + ‖z‖² − 2 x·z. That halves the
#: arithmetic, but needs one more pass over the results.
_MIN_WIDE_COLUMNS = 32
#: If that difference is below this share of ‖x‖² + ‖z‖², it has lost too many digits, and the pair
#: is measured again in float64.
_CANCELLATION = np.float32(1 / 32)
#: The columns of `_InvertedIndex.spans`.
_START, _COUNT = range(2)


class _InvertedIndex(NamedTuple):
    """The block's sparse values, column by column."""

    #: (n_sparse, 2) where each column's entries start, and their number.
    spans: Longs
    #: (max_entries + 1,) the number of columns that have entries, and then those columns.
    used: Ints
    #: (max_entries,) each: an entry's position in the block, and its value divided by `unit`.
    positions: Ints
    values: Singles


class Batch(NamedTuple):
    """The points to compare with a block. Each array has room for `MAX_BATCH`."""

    #: Their rows, in the block's own matrix or in one of queries.
    row_indices: Ints
    #: Where each one's results go in the output.
    starts: Longs
    #: (n_points, n_columns), flattened: the points, transformed as the block's rows are.
    values: Singles


class Block(NamedTuple):
    """Scratch space for up to `capacity` rows, which one thread reuses for each neighbourhood."""

    #: (capacity,) the block's rows. An index into this array is called a position.
    row_indices: Ints
    #: (n_dense,) first come the dense columns in which some row differs from the origin.
    columns: Ints
    #: Those columns, centred and scaled, in panels.
    panels: Singles
    #: (2, n_dense) the origin's values; and 1 for each constant column, which is dropped, else 0.
    column_stats: Floats
    #: (n_padded,) each row's squared norm, centred and scaled.
    norms: Singles
    sparse: _InvertedIndex
    batch: Batch


class BlockShape(NamedTuple):
    """The dimensions and scale of what a block holds now."""

    #: The number of rows.
    size: int
    #: `size`, rounded up to whole panels.
    n_padded: int
    #: The number of dense columns kept.
    n_columns: int
    #: What the rows were divided by: an upper bound on their norms after centring.
    unit: float
    #: Whether distances come from dot products, which are quicker in batches.
    is_wide: bool


def max_padded_rows(count: int) -> int:
    """An upper bound on `round_up(count, PANEL_ROWS)`, which Python cannot call."""
    return count + PANEL_ROWS


def aligned_singles(count: int) -> Singles:
    """An empty array that starts on a cache line, so that no SIMD vector straddles two."""
    padded = np.empty(count + 16, np.float32)
    return padded[-padded.ctypes.data % 64 // 4 :][:count]


def count_entries(rows: Rows, row_lists: IndexLists) -> int:
    """The most sparse values that any of these lists of rows holds."""
    if not rows.n_sparse:
        return 0
    ends = np.append(0, np.cumsum(np.diff(rows.starts)[row_lists.members]))
    return int(np.diff(ends[row_lists.starts]).max())


def make_block(rows: Rows, capacity: int, max_entries: int) -> Block:
    """Allocate for up to `capacity` rows, which together hold up to `max_entries` sparse values."""
    n_columns = rows.dense.shape[1]
    return Block(
        np.empty(capacity, np.int32),
        np.empty(n_columns, np.int32),
        aligned_singles(max_padded_rows(capacity) * n_columns),
        np.empty((2, n_columns)),
        aligned_singles(max_padded_rows(capacity)),
        _InvertedIndex(
            np.zeros((rows.n_sparse, 2), np.int64),
            np.zeros(max_entries + 1, np.int32),
            np.empty(max_entries, np.int32),
            np.empty(max_entries, np.float32),
        ),
        Batch(
            np.empty(MAX_BATCH, np.int32),
            np.empty(MAX_BATCH, np.int64),
            np.empty(MAX_BATCH * n_columns, np.float32),
        ),
    )


@inner
def choose_origin(rows: Rows, row_indices: Ints) -> int:
    """The medoid of up to six of `row_indices`. A mean would follow outliers and lose precision."""
    step = len(row_indices) // 6 + 1
    best, best_total = row_indices[0], np.inf
    for s in range(0, len(row_indices), step):
        total = 0.0
        for t in range(0, len(row_indices), step):
            total += np.sqrt(
                squared_distance(rows.dense[row_indices[s]], rows.dense[row_indices[t]])
            )
        if total < best_total:
            best, best_total = row_indices[s], total
    return int(best)


@inner
def gather_block(rows: Rows, block: Block, size: int, origin: int) -> BlockShape:
    """Fill the block from its first `size` `row_indices`, centred on the row `origin`."""
    row_indices, center = block.row_indices, block.column_stats[0]
    extents = block.column_stats[1]  # Each column's largest deviation, until that is known.
    for c in range(len(center)):
        center[c] = 0.0 if origin == NO_ORIGIN else rows.dense[origin, c]
        extents[c] = 0.0
    sq_extent = 0.0
    for t in range(size):
        prefetch_row(rows.dense, row_indices[min(t + PREFETCH_DISTANCE, size - 1)])
        row = rows.dense[row_indices[t]]
        for c in range(len(center)):
            diff = abs(row[c] - center[c])
            extents[c] = diff if diff > extents[c] else extents[c]
        if rows.n_sparse:
            sq_extent = max(sq_extent, _sparse_norm(rows, row_indices[t]))
    n_columns = 0
    for c in range(len(center)):
        block.columns[n_columns] = c
        n_columns += extents[c] > 0
        sq_extent += extents[c] * extents[c]
        block.column_stats[1, c] = extents[c] == 0
    # A wide block keeps a few constant columns too, since whole rows are much quicker to copy.
    keeps_all = n_columns >= _MIN_WIDE_COLUMNS and 4 * n_columns >= 3 * len(center)
    n_columns = len(center) if keeps_all else n_columns
    unit = np.sqrt(sq_extent) if sq_extent > 0 else 1.0

    n_padded, inv_unit = round_up(size, PANEL_ROWS), 1 / unit
    panel_rows = block.batch.row_indices  # Free until the block is compared with something.
    for first in range(0, size, PANEL_ROWS):
        # The padding repeats the last row, which spares it special cases.
        for t in range(PANEL_ROWS):
            panel_rows[t] = row_indices[min(first + t, size - 1)]
        if keeps_all:
            for t in range(0, PANEL_ROWS, SQUARE_SIZE):
                for step in range(0, n_columns, SQUARE_SIZE):
                    c = min(step, n_columns - SQUARE_SIZE)
                    out = block.panels[first * n_columns + c * PANEL_ROWS + t :]
                    pack_square((rows.dense, n_columns, panel_rows[t:], c, center, inv_unit, out))
            continue
        for c in range(n_columns):
            column, origin_value = rows.dense[:, block.columns[c]], center[block.columns[c]]
            out = block.panels[first * n_columns + c * PANEL_ROWS :]
            for t in range(PANEL_ROWS):
                out[t] = (column[np.uint32(panel_rows[t])] - origin_value) * inv_unit
    zeros = block.batch.values
    for c in range(n_columns):
        zeros[c] = 0
    squared_distances_to(block.panels, zeros, n_columns, 0.0, block.norms[:n_padded])
    if rows.n_sparse:
        _invert(rows, row_indices[:size], inv_unit, block.sparse, block.norms)
    is_wide = n_columns >= _MIN_WIDE_COLUMNS or rows.n_sparse > 0
    return BlockShape(size, n_padded, n_columns, unit, is_wide)


@inner
def _sparse_norm(rows: Rows, row: int) -> float:
    """The squared norm of a row's sparse columns."""
    total, entry = 0.0, rows.starts[row]
    while entry < rows.starts[row + 1]:
        total, entry = total + rows.values[entry] * rows.values[entry], entry + 1
    return total


@inner
def _invert(
    rows: Rows, row_indices: Ints, inv_unit: float, index: _InvertedIndex, norms: Singles
) -> None:
    """Fill `index` by a counting sort, and add the sparse columns' part to `norms`."""
    spans, used = index.spans, index.used
    for u in range(1, used[0] + 1):
        spans[used[u], _COUNT] = 0
    n_used = n_entries = 0
    for row in row_indices:
        for column in rows.columns[rows.starts[row] : rows.starts[row + 1]]:
            if spans[column, _COUNT] == 0:
                n_used += 1
                used[n_used] = column
            spans[column, _COUNT] += 1
    used[0] = n_used
    for u in range(1, n_used + 1):
        n_entries += spans[used[u], _COUNT]
        spans[used[u], _START] = n_entries
    # Backwards from each column's end, which leaves its start, and its positions ascending.
    for t in range(len(row_indices) - 1, -1, -1):
        row = row_indices[t]
        for entry in range(rows.starts[row], rows.starts[row + 1]):
            spans[rows.columns[entry], _START] -= 1
            place = spans[rows.columns[entry], _START]
            index.positions[place], index.values[place] = t, rows.values[entry] * inv_unit
        norms[t] += _sparse_norm(rows, row) * inv_unit * inv_unit


@inner
def compute_pairwise(
    kernel: Kernel,
    rows: Rows,
    block: Block,
    shape: BlockShape,
    source: Rows,
    n_points: int,
    out: Singles,
    first: int,
    last: int,
) -> None:
    """Compare the batch's first `n_points`, rows of `source`, with the block's rows.

    Only the positions from `first` to `last`, both multiples of `PANEL_ROWS`, are compared. Point
    p's result for position t goes to `out[batch.starts[p] + t]`: a squared distance for a
    radial kernel and a dot product otherwise, divided by `shape.unit` squared.

    Threads may share a block for different positions, if each has its own `batch.values`.
    """
    batch, n_columns, inv_unit = block.batch, shape.n_columns, 1 / shape.unit
    center, is_dropped = block.column_stats[0], block.column_stats[1]
    panels, is_l1 = block.panels[first * n_columns :], kernel.kind in OF_L1_DISTANCE
    is_direct = kernel.kind in RADIAL and not (shape.is_wide or is_l1)
    for p in range(n_points):
        row, point = source.dense[batch.row_indices[p]], batch.values[p * n_columns :]
        if n_columns == len(row):  # Without the look-up, the loop vectorises.
            for c in range(n_columns):
                point[c] = (row[c] - center[c]) * inv_unit
        else:
            for c in range(n_columns):
                column = np.uint32(block.columns[c])
                point[c] = (row[column] - center[column]) * inv_unit
        if is_direct:
            # A query may differ from the block in columns that the block dropped as constant.
            offset = _masked_distance(row, center, is_dropped) * inv_unit * inv_unit
            results = out[batch.starts[p] + first : batch.starts[p] + last]
            squared_distances_to(panels, point, n_columns, offset, results)
    if is_direct:
        return

    starts = batch.starts[:n_points]
    compare_with_points(
        is_l1, panels, last - first, batch.values, n_columns, n_columns, out[first:], starts
    )
    for p in range(n_points):
        row_index, results = batch.row_indices[p], out[batch.starts[p] :]
        if is_l1:
            dropped = _masked_l1_distance(source.dense[row_index], center, is_dropped)
            _add_and_square(dropped * inv_unit * (n_columns < len(center)), results[first:last])
            continue
        norm = squared_distance(source.dense[row_index], center)
        if rows.n_sparse:
            _add_sparse_products(block.sparse, source, row_index, inv_unit, results, first, last)
            norm += _sparse_norm(source, row_index)
        if kernel.kind not in RADIAL:
            continue
        norm = norm * inv_unit * inv_unit
        start, stop = _products_to_distances(norm, block.norms[first:last], results[first:last])
        for t in range(first + start, first + stop):
            if results[t] < 0:
                other = block.row_indices[min(t, shape.size - 1)]
                results[t] = distance(kernel, source, row_index, rows, other) * inv_unit * inv_unit


@inner_sum
def _masked_distance(a: Floats, b: Floats, mask: Floats) -> float:
    total = 0.0
    for c in range(len(a)):
        diff = (a[c] - b[c]) * mask[c]
        total += diff * diff
    return total


@inner_sum
def _masked_l1_distance(a: Floats, b: Floats, mask: Floats) -> float:
    total = 0.0
    for c in range(len(a)):
        total += abs(a[c] - b[c]) * mask[c]
    return total


@inner
def _add_and_square(offset: float, values: Singles) -> None:
    for t in range(len(values)):
        total = values[t] + np.float32(offset)
        values[t] = total * total


@inner
def _add_sparse_products(
    index: _InvertedIndex,
    source: Rows,
    row: int,
    inv_unit: float,
    out: Singles,
    first: int,
    last: int,
) -> None:
    """Add a row's dot products in the sparse columns to `out`, at positions `first` to `last`."""
    for entry in range(source.starts[row], source.starts[row + 1]):
        value, span = (
            np.float32(source.values[entry] * inv_unit),
            index.spans[source.columns[entry]],
        )
        for place in range(span[_START], span[_START] + span[_COUNT]):
            t = index.positions[np.uint64(place)]
            if first <= t < last:
                out[np.uint32(t)] += value * index.values[np.uint64(place)]


@inner
def _products_to_distances(norm: float, norms: Singles, values: Singles) -> tuple[int, int]:
    """Turn a point's dot products into squared distances, in place.

    Those that lost their digits, or overflowed, become -1. Returns a range that holds them all.
    """
    start, stop = np.int32(len(values)), np.int32(0)
    for t in range(len(values)):
        total = np.float32(norm) + norms[t]
        sq_distance = total - np.float32(2) * values[t]
        is_precise = sq_distance >= _CANCELLATION * total
        values[t] = sq_distance if is_precise else np.float32(-1)
        start = min(start, np.int32(len(values) if is_precise else t))
        stop = max(stop, np.int32(0 if is_precise else t + 1))
    return int(start), int(stop)
