"""A neighbourhood gathered into float32 columns, and the products of any row with it."""

from typing import NamedTuple

import numpy as np

from localsvm._engine.columnar import COLUMN_GROUP, ROW_GROUP, measure, multiply, round_up
from localsvm._engine.jit import inner, inner_sum
from localsvm._engine.kernels import RBF
from localsvm._engine.rows import Rows, squared_distance
from localsvm._typing import Floats, Ints, Singles

#: The origin of a block that is not centred.
NO_ORIGIN = -1


class Block(NamedTuple):
    """Scratch space that one thread reuses for each neighbourhood."""

    members: Ints
    #: The dense columns that vary.
    columns: Ints
    values: Singles
    point: Singles
    #: The origin's values, and each column's extent around them.
    by_column: Floats
    sparse_norms: Floats
    #: Zeros, into which one row's sparse columns are spread for a moment.
    scattered: Floats


class Shape(NamedTuple):
    """What a block holds now: `size` rows padded to `height`, divided by `unit`."""

    size: int
    height: int
    width: int
    unit: float


def padded(count: int) -> int:
    return count + ROW_GROUP


def make_block(rows: Rows, capacity: int) -> Block:
    width = rows.dense.shape[1]
    return Block(
        np.empty(capacity, np.int32),
        np.empty(width, np.int32),
        np.empty(padded(capacity) * (width + COLUMN_GROUP), np.float32),
        np.empty(width + COLUMN_GROUP, np.float32),
        np.empty((2, width)),
        np.empty(capacity),
        np.zeros(rows.n_sparse),
    )


@inner
def choose_origin(rows: Rows, members: Ints) -> int:
    """The most central of a few members. A mean would follow an outlier and cost precision."""
    step = len(members) // 6 + 1
    best, least = members[0], np.inf
    for s in range(0, len(members), step):
        total = 0.0
        for t in range(0, len(members), step):
            total += np.sqrt(squared_distance(rows.dense[members[s]], rows.dense[members[t]]))
        if total < least:
            best, least = members[s], total
    return int(best)


@inner
def gather(rows: Rows, block: Block, size: int, origin: int) -> Shape:
    """Copy in the first `size` of `block.members`, centred in float64 on the row `origin`."""
    center, extents = block.by_column[0], block.by_column[1]
    for c in range(len(center)):
        center[c] = 0.0 if origin == NO_ORIGIN else rows.dense[origin, c]
        extents[c] = 0.0
    area = 0.0
    for t in range(size):
        member = block.members[t]
        row = rows.dense[member]
        for c in range(len(center)):
            gap = abs(row[c] - center[c])
            extents[c] = gap if gap > extents[c] else extents[c]
        if rows.n_sparse:
            norm = 0.0
            for entry in range(rows.starts[member], rows.starts[member + 1]):
                norm += rows.values[entry] * rows.values[entry]
            block.sparse_norms[t], area = norm, max(area, norm)
    width = 0
    for c in range(len(center)):
        block.columns[width] = c
        width += extents[c] > 0
        area += extents[c] * extents[c]
    unit = np.sqrt(area) if area > 0 else 1.0

    height, shrink = round_up(size, ROW_GROUP), 1 / unit
    for cell in range(height * round_up(width, COLUMN_GROUP)):
        block.values[cell] = 0
    for t in range(size):
        row = rows.dense[block.members[t]]
        for c in range(width):
            column = np.uint32(block.columns[c])
            block.values[np.uint64(c * height + t)] = (row[column] - center[column]) * shrink
    for c in range(COLUMN_GROUP):
        block.point[width + c] = 0
    return Shape(size, height, width, unit)


@inner
def compare(
    kind: int, rows: Rows, block: Block, shape: Shape, source: Rows, number: int, out: Singles
) -> None:
    """One row's squared distances or dot products with the block's rows, in its units."""
    row, center, extents = source.dense[number], block.by_column[0], block.by_column[1]
    shrink = 1 / shape.unit
    for c in range(shape.width):
        column = np.uint32(block.columns[c])
        block.point[c] = (row[column] - center[column]) * shrink
    if kind >= RBF:
        # A query may differ from the block in columns that the block dropped as constant.
        beside = _distance_where_flat(row, center, extents) * shrink * shrink
        measure(block.values, block.point, shape.width, beside, out)
    else:
        multiply(block.values, block.point, shape.width, out)
    if not rows.n_sparse:
        return

    norm = 0.0
    for entry in range(source.starts[number], source.starts[number + 1]):
        block.scattered[source.columns[entry]] = source.values[entry]
        norm += source.values[entry] * source.values[entry]
    for t in range(shape.size):
        dot = 0.0
        for entry in range(rows.starts[block.members[t]], rows.starts[block.members[t] + 1]):
            dot += rows.values[entry] * block.scattered[rows.columns[entry]]
        part = max(norm + block.sparse_norms[t] - 2 * dot, 0.0) if kind >= RBF else dot
        out[t] += part * shrink * shrink
    for entry in range(source.starts[number], source.starts[number + 1]):
        block.scattered[source.columns[entry]] = 0.0


@inner_sum
def _distance_where_flat(row: Floats, center: Floats, extents: Floats) -> float:
    total = 0.0
    for c in range(len(row)):
        gap = row[c] - center[c]
        total += gap * gap if extents[c] == 0 else 0.0
    return total
