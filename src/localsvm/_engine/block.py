"""A neighbourhood gathered into float32 columns, and the products of any row with it."""

from typing import NamedTuple

import numpy as np

from localsvm._engine.columnar import (
    COLUMN_MULTIPLE,
    ROW_MULTIPLE,
    dot_products_with,
    round_up,
    squared_distances_to,
)
from localsvm._engine.jit import inner, inner_sum
from localsvm._engine.kernels import RBF
from localsvm._engine.rows import Rows, squared_distance
from localsvm._typing import Floats, Ints, Singles

#: The origin of a block that is not centred.
NO_ORIGIN = -1


class Block(NamedTuple):
    """Scratch space that one thread reuses for each neighbourhood."""

    row_indices: Ints
    #: The dense columns that vary.
    columns: Ints
    values: Singles
    point: Singles
    #: The origin's values, and each column's extent around them.
    column_stats: Floats
    sparse_norms: Floats
    #: Zeros, into which one row's sparse columns are spread for a moment.
    scatter_buffer: Floats


class BlockShape(NamedTuple):
    """What a block holds now: `size` rows padded to `height`, divided by `unit`."""

    size: int
    n_padded: int
    n_columns: int
    unit: float


def max_padded_rows(count: int) -> int:
    return count + ROW_MULTIPLE


def make_block(rows: Rows, capacity: int) -> Block:
    n_columns = rows.dense.shape[1]
    return Block(
        np.empty(capacity, np.int32),
        np.empty(n_columns, np.int32),
        np.empty(max_padded_rows(capacity) * (n_columns + COLUMN_MULTIPLE), np.float32),
        np.empty(n_columns + COLUMN_MULTIPLE, np.float32),
        np.empty((2, n_columns)),
        np.empty(capacity),
        np.zeros(rows.n_sparse),
    )


@inner
def choose_origin(rows: Rows, row_indices: Ints) -> int:
    """The most central of a few members. A mean would follow an outlier and cost precision."""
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
    """Copy in the first `size` of `block.row_indices`, centred in float64 on the row `origin`."""
    center, extents = block.column_stats[0], block.column_stats[1]
    for c in range(len(center)):
        center[c] = 0.0 if origin == NO_ORIGIN else rows.dense[origin, c]
        extents[c] = 0.0
    sq_extent = 0.0
    for t in range(size):
        row_index = block.row_indices[t]
        row = rows.dense[row_index]
        for c in range(len(center)):
            diff = abs(row[c] - center[c])
            extents[c] = diff if diff > extents[c] else extents[c]
        if rows.n_sparse:
            sq_norm = 0.0
            for entry in range(rows.starts[row_index], rows.starts[row_index + 1]):
                sq_norm += rows.values[entry] * rows.values[entry]
            block.sparse_norms[t], sq_extent = sq_norm, max(sq_extent, sq_norm)
    n_columns = 0
    for c in range(len(center)):
        block.columns[n_columns] = c
        n_columns += extents[c] > 0
        sq_extent += extents[c] * extents[c]
    unit = np.sqrt(sq_extent) if sq_extent > 0 else 1.0

    n_padded, inv_unit = round_up(size, ROW_MULTIPLE), 1 / unit
    for cell in range(n_padded * round_up(n_columns, COLUMN_MULTIPLE)):
        block.values[cell] = 0
    for t in range(size):
        row = rows.dense[block.row_indices[t]]
        for c in range(n_columns):
            column = np.uint32(block.columns[c])
            block.values[np.uint64(c * n_padded + t)] = (row[column] - center[column]) * inv_unit
    for c in range(COLUMN_MULTIPLE):
        block.point[n_columns + c] = 0
    return BlockShape(size, n_padded, n_columns, unit)


@inner
def compute_pairwise(
    kind: int,
    rows: Rows,
    block: Block,
    shape: BlockShape,
    source: Rows,
    source_row: int,
    out: Singles,
) -> None:
    """One row's squared distances or dot products with the block's rows, in its units."""
    row, center, extents = source.dense[source_row], block.column_stats[0], block.column_stats[1]
    inv_unit = 1 / shape.unit
    for c in range(shape.n_columns):
        column = np.uint32(block.columns[c])
        block.point[c] = (row[column] - center[column]) * inv_unit
    if kind >= RBF:
        # A query may differ from the block in columns that the block dropped as constant.
        offset = _distance_in_constant_columns(row, center, extents) * inv_unit * inv_unit
        squared_distances_to(block.values, block.point, shape.n_columns, offset, out)
    else:
        dot_products_with(block.values, block.point, shape.n_columns, out)
    if not rows.n_sparse:
        return

    sq_norm = 0.0
    for entry in range(source.starts[source_row], source.starts[source_row + 1]):
        block.scatter_buffer[source.columns[entry]] = source.values[entry]
        sq_norm += source.values[entry] * source.values[entry]
    for t in range(shape.size):
        dot = 0.0
        for entry in range(
            rows.starts[block.row_indices[t]], rows.starts[block.row_indices[t] + 1]
        ):
            dot += rows.values[entry] * block.scatter_buffer[rows.columns[entry]]
        sparse_term = max(sq_norm + block.sparse_norms[t] - 2 * dot, 0.0) if kind >= RBF else dot
        out[t] += sparse_term * inv_unit * inv_unit
    for entry in range(source.starts[source_row], source.starts[source_row + 1]):
        block.scatter_buffer[source.columns[entry]] = 0.0


@inner_sum
def _distance_in_constant_columns(row: Floats, center: Floats, extents: Floats) -> float:
    total = 0.0
    for c in range(len(row)):
        diff = row[c] - center[c]
        total += diff * diff if extents[c] == 0 else 0.0
    return total
