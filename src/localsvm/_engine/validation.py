"""Cross-validates the local models of many neighbourhoods over a grid of k, kernel and C.

A neighbourhood's distances are computed once for all sizes and kernels, and its kernel rows once
for all folds. Each C is warm-started from the solution of the one before.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from localsvm._engine.gram import resolve_local_gamma, set_kernel
from localsvm._engine.jit import inner, jit
from localsvm._engine.kernels import Kernel, kernel_scale
from localsvm._engine.multiclass import (
    MulticlassScheme,
    combine_outputs,
    is_constant,
    list_machines,
    max_machines,
    set_up_problem,
)
from localsvm._engine.rows import IndexLists, Rows, Samples
from localsvm._engine.smo import DualProblem, SolverOptions, solve
from localsvm._engine.threads import Runner
from localsvm._engine.training import (
    Workspace,
    load_block,
    load_samples,
    map_lists,
)
from localsvm._typing import Floats, Ints, Longs

#: Samples times grid points. Bounds the scores that a chunk holds before `summarize` reduces them.
_WORK_PER_CHUNK = 1 << 16


class LocalFolds(NamedTuple):
    """Cross-validation folds within each of many sample lists.

    Only the first members of a list have a fold. Each is scored by a model trained on the list
    without that fold; the other members always train.
    """

    #: The n_lists sample lists.
    sample_lists: IndexLists
    #: (n_lists, n_sizes) the lengths of each list's prefixes to try, held-out members included.
    sizes: Longs
    #: (n_scored,) the fold of each scored member, list after list.
    folds: Ints
    #: (n_lists + 1,) offsets into `folds`.
    fold_starts: Longs


def cross_validate(
    rows: Rows,
    samples: Samples,
    local_folds: LocalFolds,
    kernels: Sequence[Kernel],
    scheme: MulticlassScheme,
    C_values: Sequence[float],
    options: SolverOptions,
    runner: Runner,
    *,
    summarize: Callable[[Floats], Any] = np.asarray,
    progress_title: str = "",
) -> Any:
    """Score the held-out samples of `local_folds` at every point of a grid.

    Solves that do not converge are used as they are, without a warning.

    Parameters
    ----------
    kernels : kernels of one kind
    C_values : ascending values of C
    summarize : applied to each chunk of the scores, to save memory
    progress_title : the progress bar's title

    Returns
    -------
    scores : (n_scored, n_sizes, n_kernels, n_C_values, n_classes), or the results of `summarize`
        concatenated along the first axis
    """
    kernel_grid = np.array([kernel[1:] for kernel in kernels], float)
    C_grid = np.array(C_values, float)
    kind = kernels[0].kind
    capacity = int(local_folds.sizes.max())
    n_machines = max_machines(scheme, capacity)
    axes = (local_folds.sizes.shape[1], len(kernel_grid), len(C_values), scheme.n_classes)
    max_scored = int(np.diff(local_folds.fold_starts).max())

    def validate(workspace: Workspace, chunk: slice) -> Any:
        bounds = slice(chunk.start, chunk.stop + 1)
        sample_lists = IndexLists(
            local_folds.sample_lists.starts[bounds], local_folds.sample_lists.members
        )
        chunk_folds = LocalFolds(
            sample_lists,
            local_folds.sizes[chunk],
            local_folds.folds,
            local_folds.fold_starts[bounds],
        )
        scores = np.empty((chunk_folds.fold_starts[-1] - chunk_folds.fold_starts[0], *axes))
        class_pairs = np.empty((n_machines, 2), np.int32)
        outputs = np.empty((max_scored, len(C_values), n_machines))
        accumulators = np.empty((3, scheme.n_classes))
        _validate(
            samples,
            chunk_folds,
            kind,
            kernel_grid,
            C_grid,
            scheme,
            workspace,
            class_pairs,
            outputs,
            accumulators,
            scores,
        )
        return summarize(scores)

    n_fits = int(np.prod(axes[:3]))
    results = map_lists(
        validate,
        rows,
        samples,
        local_folds.sample_lists,
        scheme.n_classes,
        options,
        runner,
        _WORK_PER_CHUNK // (capacity * n_fits) + 1,
        progress_title,
        keep_pairwise=n_fits > len(C_values),
    )
    return np.concatenate(results)


@inner
def _increase_C(problem: DualProblem, n: int, factor: float) -> None:
    """Multiply C by `factor`, and keep the solution as a warm start.

    If most of a classifier's support vectors are at their bound they will probably stay there, so
    the coefficients are scaled up too.
    """
    n_at_bound = n_support = 0
    for t in range(n):
        value = problem.coefficients[t]
        n_support += value != 0
        n_at_bound += value != 0 and not problem.lower[t] < value < problem.upper[t]
    growth = factor if 2 * n_at_bound > n_support and not problem.is_regression else 1.0
    for t in range(n):
        y = 1.0 if problem.upper[t] > 0 else -1.0 if problem.lower[t] < 0 else 0.0
        problem.lower[t] *= factor
        problem.upper[t] *= factor
        problem.coefficients[t] *= growth
        problem.gradient[t] = y + growth * (problem.gradient[t] - y)


@jit
def _validate(
    samples: Samples,
    local_folds: LocalFolds,
    kind: int,
    kernel_grid: Floats,
    C_values: Floats,
    scheme: MulticlassScheme,
    workspace: Workspace,
    class_pairs: Ints,
    outputs: Floats,
    accumulators: Floats,
    scores: Floats,
) -> None:
    """Fill `scores`, (n_scored, n_sizes, n_kernels, n_C_values, n_classes), for these lists.

    `kernel_grid`, (n_kernels, 4), holds the fields of each `Kernel` after `kind`. `class_pairs`,
    `outputs`, (max_scored, n_C_values, max_machines), and `accumulators` are scratch space.
    """
    gram, problem, weights = workspace.gram, workspace.problem, workspace.weights
    for list_index in range(len(local_folds.sizes)):
        folds = local_folds.folds[
            local_folds.fold_starts[list_index] : local_folds.fold_starts[list_index + 1]
        ]
        results = scores[local_folds.fold_starts[list_index] - local_folds.fold_starts[0] :]
        n_folds = max_size = 0
        for fold in folds:
            n_folds = max(n_folds, fold + 1)
        for size in local_folds.sizes[list_index]:
            max_size = max(max_size, size)
        members = local_folds.sample_lists.members[local_folds.sample_lists.starts[list_index] :][
            :max_size
        ]
        load_samples(samples, members, workspace)
        shape, _ = load_block(kind, gram, max_size)

        for setting in range(local_folds.sizes.shape[1] * len(kernel_grid)):
            s, g = divmod(setting, len(kernel_grid))
            size = local_folds.sizes[list_index, s]
            labels = workspace.labels[:size]
            kernel = Kernel(
                kind,
                kernel_grid[g, 0],
                int(kernel_grid[g, 1]),
                kernel_grid[g, 2],
                kernel_grid[g, 3],
            )
            # With one fold the held-out rows never train, so they must not affect gamma either.
            kernel = resolve_local_gamma(kernel, gram, len(folds) if n_folds == 1 else 0, size)
            scale = kernel_scale(kernel, shape.unit)
            set_kernel(kernel, gram, shape, size)
            for fold in range(n_folds):
                for t in range(len(folds)):
                    weights[t] = 0.0 if folds[t] == fold else samples.weights[members[t]]
                n_machines = list_machines(
                    scheme, labels, weights, False, workspace.present, class_pairs
                )
                for machine in range(n_machines):
                    pair, C = class_pairs[machine], C_values[0] * scale
                    n = set_up_problem(samples, members, labels, weights, pair, C, problem)
                    for c in range(len(C_values)):
                        bias = 1.0
                        if not is_constant(scheme, class_pairs, n_machines):
                            if c:
                                _increase_C(problem, n, C_values[c] / C_values[c - 1])
                            bias, _ = solve(kernel, gram, shape, size, problem, n, workspace.solver)
                        for t in range(min(n, len(folds))):
                            if weights[problem.positions[t]] == 0:
                                outputs[problem.positions[t], c, machine] = (
                                    bias - problem.gradient[t]
                                )
                for t in range(len(folds)):
                    if folds[t] != fold:
                        continue
                    for c in range(len(C_values)):
                        machine_outputs = outputs[t, c][:n_machines]
                        combine_outputs(
                            scheme, class_pairs, machine_outputs, accumulators, results[t, s, g, c]
                        )
