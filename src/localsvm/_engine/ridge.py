"""Kernel ridge regression on each of many neighbourhoods, solved exactly by Cholesky's method.

Each machine solves (K + 1 + diag(1 / (C w))) α = y − b, where y is ±1 for its class against the
rest, or a regression's target, and b is what an earlier model already predicts. The 1 is the kernel
of the bias. All machines of a model share one factorisation.
"""

import numpy as np

from localsvm._engine.block import NO_ORIGIN, BlockShape, compute_pairwise
from localsvm._engine.gram import Gram, resolve_local_gamma
from localsvm._engine.jit import inner, jit
from localsvm._engine.kernels import Kernel, apply_kernel
from localsvm._engine.lapack import System, make_system, solve_positive
from localsvm._engine.multiclass import MulticlassScheme, is_constant, list_machines
from localsvm._engine.packed_models import PackedModels, join_models
from localsvm._engine.panels import PANEL_ROWS
from localsvm._engine.rows import IndexLists, Rows, Samples
from localsvm._engine.smo import SolverOptions
from localsvm._engine.threads import Runner, one_blas_thread
from localsvm._engine.training import (
    TERMS_PER_CHUNK,
    TrainedModels,
    Workspace,
    allocate_models,
    load_block,
    load_samples,
    map_lists,
    trim_models,
)
from localsvm._typing import Floats

#: Added to the diagonal for each row, as float32 cannot solve a system nearer to singular.
_JITTER = 2e-6
#: The whole kernel matrix is kept.
_OPTIONS = SolverOptions(0.0, 0, np.inf)


def train_ridge(
    rows: Rows,
    samples: Samples,
    sample_lists: IndexLists,
    kernel: Kernel,
    n_classes: int,
    C: float,
    baseline: Floats | None,
    runner: Runner,
    progress_title: str = "",
) -> TrainedModels:
    """Train one model on each of `sample_lists`. `kernel` must be a function of distance.

    `baseline`, (n_samples, n_classes), is subtracted from the targets. Without it, only the classes
    that a list holds get machines.
    """
    capacity = int(sample_lists.sizes.max())
    n_machines = n_classes if baseline is not None else min(n_classes, capacity)
    if n_classes == 2:
        n_machines = 1
    scheme = MulticlassScheme(n_classes, one_vs_rest=n_classes != 2, votes=False)
    subtracted = np.zeros((0, n_classes)) if baseline is None else np.ascontiguousarray(baseline)

    def train_chunk(workspace: Workspace, chunk: slice) -> PackedModels:
        n_terms = n_machines * capacity
        models = allocate_models(chunk.stop - chunk.start, capacity, n_machines, n_terms)
        lists = sample_lists.take(np.arange(chunk.start, chunk.stop))
        _train(
            samples, subtracted, lists, kernel, scheme, C, workspace, models, make_system(n_terms)
        )
        return trim_models(models)

    chunk_size = TERMS_PER_CHUNK // (n_machines * capacity) + 1
    with one_blas_thread():
        parts = map_lists(
            train_chunk,
            rows,
            samples,
            sample_lists,
            n_classes,
            _OPTIONS,
            runner,
            chunk_size,
            progress_title,
        )
    return TrainedModels.of(join_models(parts), samples)


@jit
def _train(
    samples: Samples,
    baseline: Floats,
    sample_lists: IndexLists,
    given_kernel: Kernel,
    scheme: MulticlassScheme,
    C: float,
    workspace: Workspace,
    models: PackedModels,
    system: System,
) -> None:
    """Fill `models` with one model for each list. `models.support` receives sample indices."""
    gram, solution = workspace.gram, system.sides
    for model in range(len(models.gammas)):
        members = sample_lists.members[sample_lists.starts[model] : sample_lists.starts[model + 1]]
        size, first = len(members), models.machine_starts[model]
        load_samples(samples, members, workspace)
        labels, class_pairs = workspace.labels[:size], models.class_pairs[first:]
        n_machines = list_machines(
            scheme, labels, workspace.weights, len(baseline) > 0, workspace.present, class_pairs
        )
        models.machine_starts[model + 1] = first + n_machines
        n_support, n_terms = models.support_starts[model], models.term_starts[first]
        if is_constant(scheme, class_pairs, n_machines):
            models.origin_rows[model], models.gammas[model] = NO_ORIGIN, given_kernel.gamma
            models.support_starts[model + 1] = n_support
            models.biases[first], models.term_starts[first + 1] = 1.0, n_terms
            continue

        shape, models.origin_rows[model] = load_block(given_kernel.kind, gram, size)
        kernel = resolve_local_gamma(given_kernel, gram, 0, size)
        models.gammas[model], matrix, jitter = kernel.gamma, gram.kernel_rows.values, _JITTER * size
        # Rounding may still leave the matrix indefinite. A larger diagonal always cures that.
        for _ in range(8):
            _fill_triangle(kernel, gram, shape)
            for t in range(size):
                matrix[t * shape.n_padded + t] += min(1 / (C * workspace.weights[t]), 1e30) + jitter
            for machine in range(n_machines):
                label = class_pairs[machine, 0]
                for t in range(size):
                    known = baseline[members[t], label] if len(baseline) else 0.0
                    y = 2.0 * (labels[t] == label) - 1
                    if workspace.problem.is_regression:
                        y = samples.values[members[t]]
                    solution[machine * size + t] = y - known
            if solve_positive(system, matrix, size, shape.n_padded, n_machines):
                break
            jitter *= 10

        for t in range(size):
            models.support[n_support + t] = members[t]
        models.support_starts[model + 1] = n_support + size
        for machine in range(n_machines):
            bias = 0.0
            for t in range(size):
                models.support_indices[n_terms] = t
                models.coefficients[n_terms] = solution[machine * size + t]
                bias, n_terms = bias + models.coefficients[n_terms], n_terms + 1
            models.biases[first + machine], models.term_starts[first + machine + 1] = bias, n_terms


@inner
def _fill_triangle(kernel: Kernel, gram: Gram, shape: BlockShape) -> None:
    """Write K + 1, from the diagonal on, to `gram.kernel_rows.values`, as (size, n_padded)."""
    block, matrix, n_padded = gram.block, gram.kernel_rows.values, shape.n_padded
    for first in range(0, shape.size, PANEL_ROWS):
        count = min(PANEL_ROWS, shape.size - first)
        for p in range(count):
            block.batch.row_indices[p] = block.row_indices[first + p]
            block.batch.starts[p] = (first + p) * n_padded
        compute_pairwise(kernel, gram.rows, block, shape, gram.rows, count, matrix, first, n_padded)
        for start in block.batch.starts[:count]:
            values = matrix[start + first : start + n_padded]
            apply_kernel(kernel, shape.unit, values)
            for t in range(len(values)):
                values[t] += np.float32(1)
