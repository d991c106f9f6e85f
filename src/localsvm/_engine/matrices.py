"""The kernel values between many rows and a few, as one matrix."""

import numpy as np

from localsvm._engine.block import (
    NO_ORIGIN,
    Block,
    choose_origin,
    compute_pairwise,
    gather_block,
    make_block,
    max_padded_rows,
)
from localsvm._engine.given import OWN_VALUE, given_blocks
from localsvm._engine.gram import Gram, make_gram, resolve_local_gamma
from localsvm._engine.jit import jit
from localsvm._engine.kernels import (
    GIVEN,
    NEED_ORIGIN,
    RADIAL,
    SIGMOID,
    Kernel,
    apply_kernel,
    kernel_scale,
)
from localsvm._engine.panels import PANEL_ROWS, compare_with_points
from localsvm._engine.rows import Rows, select_rows, squared_norms
from localsvm._engine.threads import Runner
from localsvm._typing import Floats, Ints, Longs, Singles

#: More read the landmarks less often, but their kernel values leave the processor's cache.
_ROWS_PER_BATCH = 48
#: More gather the landmarks less often.
_ROWS_PER_CHUNK = 16 * _ROWS_PER_BATCH


def kernel_matrix(kernel: Kernel, rows: Rows, indices: Ints | Longs, landmarks: Rows) -> Singles:
    """(len(indices), n_landmarks), on one thread."""
    if kernel.kind == GIVEN:
        blocks = given_blocks(select_rows(rows, indices), landmarks)
        return np.concatenate([values for _, values in blocks], dtype=np.float32)
    n = len(landmarks.dense)
    block = make_block(landmarks, n, len(landmarks.values))
    block.row_indices[:] = np.arange(n)
    values = np.empty((len(indices), max_padded_rows(n)), np.float32)
    indices, stride = indices.astype(np.int32), values.shape[1]
    scale = _fill(kernel, rows, indices, landmarks, block, values.ravel(), stride)
    return values[:, :n] if scale == 1 else values[:, :n] * np.float32(scale)


def kernel_diagonal(kernel: Kernel, rows: Rows) -> Floats:
    """(n_rows,) K(x, x)."""
    if kernel.kind in RADIAL:
        return np.ones(len(rows.dense))
    if kernel.kind == GIVEN:
        return rows.dense[:, OWN_VALUE]
    bases = kernel.gamma * squared_norms(rows) + kernel.coef0
    return np.tanh(bases) if kernel.kind == SIGMOID else bases**kernel.degree


def whitened_kernel_matrix(
    kernel: Kernel,
    rows: Rows,
    indices: Ints | Longs,
    landmarks: Rows,
    shift: Floats,
    whitening: Floats,
    runner: Runner,
) -> Singles:
    """`(kernel_matrix - shift) @ whitening`, with zeros that pad its columns to whole panels.

    `whitening` is upper triangular, which halves the work.
    """
    n_landmarks, offsets = len(shift), shift.astype(np.float32)
    padded = np.pad(whitening.astype(np.float32), (0, -n_landmarks % PANEL_ROWS))
    panels = np.ascontiguousarray(padded.reshape(len(padded), -1, PANEL_ROWS).swapaxes(0, 1))
    panels = panels.reshape(len(panels), -1)
    whitened = np.empty((len(indices), len(padded)), np.float32)

    def fill(at: slice) -> None:
        values = kernel_matrix(kernel, rows, indices[at], landmarks) - offsets
        starts = np.arange(len(values)) * len(padded)
        _multiply(values.ravel(), n_landmarks, panels, whitened[at].ravel(), starts)

    runner.map(fill, len(indices), _ROWS_PER_CHUNK)
    return whitened


@jit
def _multiply(values: Singles, width: int, panels: Singles, out: Singles, starts: Longs) -> None:
    """Multiply `values`, (n, width) and flattened, by a triangle in panels of its columns."""
    for first in range(0, len(starts), _ROWS_PER_BATCH):
        batch, batch_starts = values[first * width :], starts[first : first + _ROWS_PER_BATCH]
        for number in range(len(panels)):
            column = number * PANEL_ROWS
            length = min(column + PANEL_ROWS, width)
            compare_with_points(
                False, panels[number], PANEL_ROWS, batch, width, length, out[column:], batch_starts
            )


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
) -> float:
    """Returns the factor that the values lack."""
    origin = (
        NO_ORIGIN if kernel.kind in NEED_ORIGIN else choose_origin(landmarks, block.row_indices)
    )
    shape = gather_block(landmarks, block, len(block.row_indices), origin)
    for first in range(0, len(indices), _ROWS_PER_BATCH):
        count = min(_ROWS_PER_BATCH, len(indices) - first)
        for p in range(count):
            block.batch.row_indices[p] = indices[first + p]
            block.batch.starts[p] = (first + p) * stride
        compute_pairwise(kernel, landmarks, block, shape, rows, count, out, 0, shape.n_padded)
        for start in block.batch.starts[:count]:
            apply_kernel(kernel, shape.unit, out[start : start + shape.n_padded])
    return kernel_scale(kernel, shape.unit)
