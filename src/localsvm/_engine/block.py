"""A block: one neighbourhood's rows, copied to column-major float32 for fast kernel rows.

The rows are centred on one of them, the origin, and divided by a common `unit` in float64 first, so
that neither the offset nor the scale of the data costs precision. Sparse columns are not copied.
"""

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
    """Scratch space for up to `capacity` rows, which one thread reuses for each neighbourhood."""

    #: (capacity,) the block's rows. An index into this array is called a position.
    row_indices: Ints
    #: (n_dense,) first come the dense columns in which some row differs from the origin.
    columns: Ints
    #: Those columns, centred and scaled: (n_columns, n_padded), flattened.
    values: Singles
    #: (n_dense + COLUMN_MULTIPLE,) the row being compared with the block, transformed likewise.
    point: Singles
    #: (2, n_dense) the origin's values, and each column's largest deviation from them.
    column_stats: Floats
    #: (capacity,) the squared norm of each row's sparse columns.
    sparse_norms: Floats
    #: (n_sparse,) all zero, except while it holds the sparse columns of the row being compared.
    scatter_buffer: Floats


class BlockShape(NamedTuple):
    """The dimensions and scale of what a block holds now."""

    #: The number of rows.
    size: int
    #: `size`, rounded up to `ROW_MULTIPLE`.
    n_padded: int
    #: The number of dense columns kept.
    n_columns: int
    #: What the rows were divided by: an upper bound on their norms after centring.
    unit: float


def max_padded_rows(count: int) -> int:
    """An upper bound on `round_up(count, ROW_MULTIPLE)`, which Python cannot call."""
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
    """Compare row `source_row` of `source` with every row of the block.

    `out`, (n_padded,), receives squared distances if `kind >= RBF` and dot products otherwise,
    divided by `shape.unit` squared.
    """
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
