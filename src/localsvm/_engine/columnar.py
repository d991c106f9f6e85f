"""Distances and dot products on column-major float32, the layout that vectorises best.

`values` is flat, with row t of column c at `c * len(out) + t`. It and `point` are padded with zeros
to a multiple of `COLUMN_MULTIPLE` columns.
"""

import numpy as np

from localsvm._engine.jit import inner
from localsvm._typing import Singles

#: Columns are taken four at a time, which quarters the number of passes over the output.
COLUMN_MULTIPLE = 4
#: Rows are padded to whole SIMD vectors, so that no loop ends in slow scalar steps.
ROW_MULTIPLE = 16


@inner
def round_up(count: int, multiple: int) -> int:
    return (count + multiple - 1) // multiple * multiple


@inner
def squared_distances_to(
    values: Singles, point: Singles, n_columns: int, offset: float, out: Singles
) -> None:
    """Write each row's squared distance to `point`, plus `offset`, to `out`, (n_padded,)."""
    n = len(out)
    for t in range(n):
        out[t] = offset
    for c in range(0, n_columns, COLUMN_MULTIPLE):
        p, q, r, s = point[c], point[c + 1], point[c + 2], point[c + 3]
        for t in range(n):
            # Unsigned indices avoid Numba's check for negative ones, which blocks vectorising.
            w = values[np.uint64(c * n + t)] - p
            x = values[np.uint64((c + 1) * n + t)] - q
            y = values[np.uint64((c + 2) * n + t)] - r
            z = values[np.uint64((c + 3) * n + t)] - s
            out[t] = out[t] + w * w + x * x + y * y + z * z


@inner
def dot_products_with(values: Singles, point: Singles, n_columns: int, out: Singles) -> None:
    """Write each row's dot product with `point` to `out`, (n_padded,)."""
    n = len(out)
    for t in range(n):
        out[t] = 0
    for c in range(0, n_columns, COLUMN_MULTIPLE):
        p, q, r, s = point[c], point[c + 1], point[c + 2], point[c + 3]
        for t in range(n):
            w = values[np.uint64(c * n + t)]
            x = values[np.uint64((c + 1) * n + t)]
            y = values[np.uint64((c + 2) * n + t)]
            z = values[np.uint64((c + 3) * n + t)]
            out[t] = out[t] + w * p + x * q + y * r + z * s
