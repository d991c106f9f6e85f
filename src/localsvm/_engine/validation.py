"""Scores held-out rows of many neighbourhoods, under a whole grid of settings at once.

A neighbourhood's distances are computed once for all sizes and kernels, its kernel rows once for
all folds, and each C starts from the solution of the one before.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from localsvm._engine.gram import localize, use_kernel
from localsvm._engine.jit import inner, jit
from localsvm._engine.kernels import Kernel, kernel_scale
from localsvm._engine.multiclass import (
    Scheme,
    combine,
    is_constant,
    list_machines,
    most_machines,
    pose,
)
from localsvm._engine.rows import Rows
from localsvm._engine.smo import Problem, solve
from localsvm._engine.threads import Runner
from localsvm._engine.training import (
    SampleLists,
    Samples,
    Settings,
    Workspace,
    load_rows,
    load_samples,
    make_workspace,
)
from localsvm._typing import Floats, Ints, Longs

_WORK_PER_CHUNK = 1 << 16


class LocalFolds(NamedTuple):
    """Lists whose first few members are scored, each by a model that did not train on its fold."""

    groups: SampleLists
    #: For each group, the prefixes of it to try, as columns.
    sizes: Longs
    #: The folds of the scored members, group after group, and where each group's begin.
    folds: Ints
    fold_starts: Longs


def cross_validate(
    rows: Rows,
    samples: Samples,
    trials: LocalFolds,
    settings: Settings,
    runner: Runner,
    *,
    kernels: Sequence[Kernel] = (),
    costs: Sequence[float] = (),
    summarize: Callable[[Floats], Any] = np.asarray,
    label: str = "",
) -> Any:
    """Scores by held-out sample, size, kernel, C and class, passed through `summarize` in chunks.

    `kernels` (of one kind) and `costs` (ascending) default to the one in `settings`.
    """
    grid = np.array([kernel[1:] for kernel in kernels or [settings.kernel]], float)
    ladder = np.array(costs or [settings.C], float)
    kind, scheme = (kernels or [settings.kernel])[0].kind, settings.scheme
    capacity = int(trials.sizes.max())
    machines = most_machines(scheme, capacity)
    axes = (trials.sizes.shape[1], len(grid), len(ladder), scheme.n_classes)
    most_in_fold = int(np.diff(trials.fold_starts).max())

    def validate(space: Workspace, at: slice) -> Any:
        ends = slice(at.start, at.stop + 1)
        groups = SampleLists(trials.groups.starts[ends], trials.groups.members)
        part = LocalFolds(groups, trials.sizes[at], trials.folds, trials.fold_starts[ends])
        scores = np.empty((part.fold_starts[-1] - part.fold_starts[0], *axes))
        sides = np.empty((machines, 2), np.int32)
        outputs = np.empty((most_in_fold, len(ladder), machines))
        tally = np.empty((3, scheme.n_classes))
        _validate(samples, part, kind, grid, ladder, scheme, space, sides, outputs, tally, scores)
        return summarize(scores)

    n_fits = int(np.prod(axes[:3]))
    results = runner.map_with(
        lambda: make_workspace(
            rows, capacity, settings, runner, keep_products=n_fits > len(ladder)
        ),
        validate,
        len(trials.sizes),
        _WORK_PER_CHUNK // (capacity * n_fits) + 1,
        label,
    )
    return np.concatenate(results)


@inner
def _raise_cost(problem: Problem, n: int, factor: float) -> None:
    """Widen the bounds. If most support rows press on them, the solution grows with them."""
    n_pressing = n_support = 0
    for t in range(n):
        value = problem.coefficients[t]
        n_support += value != 0
        n_pressing += value != 0 and not problem.lower[t] < value < problem.upper[t]
    growth = factor if 2 * n_pressing > n_support else 1.0
    for t in range(n):
        target = 1.0 if problem.upper[t] > 0 else -1.0 if problem.lower[t] < 0 else 0.0
        problem.lower[t] *= factor
        problem.upper[t] *= factor
        problem.coefficients[t] *= growth
        problem.gradient[t] = target + growth * (problem.gradient[t] - target)


@jit
def _validate(
    samples: Samples,
    trials: LocalFolds,
    kind: int,
    grid: Floats,
    costs: Floats,
    scheme: Scheme,
    space: Workspace,
    sides: Ints,
    outputs: Floats,
    tally: Floats,
    scores: Floats,
) -> None:
    gram, problem, weights = space.gram, space.problem, space.weights
    for trial in range(len(trials.sizes)):
        folds = trials.folds[trials.fold_starts[trial] : trials.fold_starts[trial + 1]]
        results = scores[trials.fold_starts[trial] - trials.fold_starts[0] :]
        n_folds = largest = 0
        for fold in folds:
            n_folds = max(n_folds, fold + 1)
        for size in trials.sizes[trial]:
            largest = max(largest, size)
        members = trials.groups.members[trials.groups.starts[trial] :][:largest]
        load_samples(samples, members, space)
        shape, _ = load_rows(kind, gram, largest)

        for setting in range(trials.sizes.shape[1] * len(grid)):
            s, g = divmod(setting, len(grid))
            size = trials.sizes[trial, s]
            labels = space.labels[:size]
            kernel = Kernel(kind, grid[g, 0], int(grid[g, 1]), grid[g, 2], grid[g, 3])
            # Rows that no fold trains on must not set the width either.
            kernel = localize(kernel, gram, len(folds) if n_folds == 1 else 0, size)
            scale = kernel_scale(kernel, shape.unit)
            use_kernel(kernel, gram, shape, size)
            for fold in range(n_folds):
                for t in range(len(folds)):
                    weights[t] = 0.0 if folds[t] == fold else samples.weights[members[t]]
                n_machines = list_machines(scheme, labels, weights, space.present, sides)
                for machine in range(n_machines):
                    n = pose(labels, weights, sides[machine], costs[0] * scale, problem)
                    for c in range(len(costs)):
                        bias = 1.0
                        if not is_constant(sides, n_machines):
                            if c:
                                _raise_cost(problem, n, costs[c] / costs[c - 1])
                            bias, _ = solve(kernel, gram, shape, size, problem, n, space.solver)
                        for t in range(min(n, len(folds))):
                            if weights[problem.members[t]] == 0:
                                outputs[problem.members[t], c, machine] = bias - problem.gradient[t]
                for t in range(len(folds)):
                    for c in range(len(costs) if folds[t] == fold else 0):
                        found = outputs[t, c][:n_machines]
                        combine(scheme, sides, found, tally, results[t, s, g, c])
