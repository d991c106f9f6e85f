"""The kernel values between many rows and a few, as one matrix."""

import numpy as np

from localsvm._engine.block import (
    Block,
    choose_origin,
    compute_pairwise,
    gather_block,
    make_block,
    max_padded_rows,
)
from localsvm._engine.gram import Gram, make_gram, resolve_local_gamma
from localsvm._engine.jit import jit
from localsvm._engine.kernels import Kernel, apply_kernel
from localsvm._engine.rows import Rows
from localsvm._typing import Ints, Longs, Singles

#: More read the landmarks less often, but their kernel values leave the processor's cache.
_ROWS_PER_BATCH = 48


def kernel_matrix(kernel: Kernel, rows: Rows, indices: Ints | Longs, landmarks: Rows) -> Singles:
    """(len(indices), n_landmarks), on one thread. `kernel` must be a function of distance."""
    n = len(landmarks.dense)
    block = make_block(landmarks, n, len(landmarks.values))
    block.row_indices[:] = np.arange(n)
    values = np.empty((len(indices), max_padded_rows(n)), np.float32)
    _fill(kernel, rows, indices.astype(np.int32), landmarks, block, values.ravel(), values.shape[1])
    return values[:, :n]


def resolve_gamma(kernel: Kernel, rows: Rows) -> Kernel:
    """The kernel with the gamma that a neighbourhood of these rows would have."""
    gram = make_gram(rows, len(rows.dense), 0, 0)
    gram.block.row_indices[:] = np.arange(len(rows.dense))
    return kernel._replace(gamma=_local_gamma(kernel, gram), quantile=0.0)


@jit
def _local_gamma(kernel: Kernel, gram: Gram) -> float:
    return resolve_local_gamma(kernel, gram, 0, len(gram.block.row_indices)).gamma


@jit
def _fill(
    kernel: Kernel,
    rows: Rows,
    indices: Ints,
    landmarks: Rows,
    block: Block,
    out: Singles,
    stride: int,
) -> None:
    origin = choose_origin(landmarks, block.row_indices)
    shape = gather_block(landmarks, block, len(block.row_indices), origin)
    for first in range(0, len(indices), _ROWS_PER_BATCH):
        count = min(_ROWS_PER_BATCH, len(indices) - first)
        for p in range(count):
            block.batch.row_indices[p] = indices[first + p]
            block.batch.starts[p] = (first + p) * stride
        compute_pairwise(kernel, landmarks, block, shape, rows, count, out, 0, shape.n_padded)
        for start in block.batch.starts[:count]:
            apply_kernel(kernel, shape.unit, out[start : start + shape.n_padded])
