"""Trains one SVM on each of many neighbourhoods."""

import warnings
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from localsvm._engine.block import NO_ORIGIN, BlockShape, choose_origin, gather_block
from localsvm._engine.gram import Gram, clear_cache, make_gram, resolve_local_gamma, set_kernel
from localsvm._engine.jit import inline, jit
from localsvm._engine.kernels import POLY, Kernel, kernel_scale
from localsvm._engine.multiclass import (
    MulticlassScheme,
    is_constant,
    list_machines,
    max_machines,
    set_up_problem,
)
from localsvm._engine.packed_models import PackedModels, join_models
from localsvm._engine.rows import Rows
from localsvm._engine.smo import DualProblem, SolverState, make_problem, make_solver, solve
from localsvm._engine.threads import Runner
from localsvm._typing import Floats, Ints, Longs

#: Bounds the memory of a chunk's models, which are allocated for the worst case.
_TERMS_PER_CHUNK = 1 << 17
#: Up to this many samples, the kernel rows in use fit in the processor's cache.
_MAX_ROWS_IN_CPU_CACHE = 2000


class Samples(NamedTuple):
    """Labelled, weighted examples. Several may share a row of the matrix."""

    #: (n_samples,) indices into `Rows`.
    rows: Ints
    #: (n_samples,) class indices.
    labels: Ints
    #: (n_samples,) factors of C.
    weights: Floats


class SampleLists(NamedTuple):
    """Lists of sample indices, concatenated; usually one list for each neighbourhood."""

    #: (n_lists + 1,) list i is `members[starts[i] : starts[i + 1]]`.
    starts: Longs
    #: (total_size,) indices into `Samples`.
    members: Ints

    @classmethod
    def from_table(cls, table: Ints | Longs) -> "SampleLists":
        """One list for each line of `table`, (n_lists, size)."""
        starts = np.arange(len(table) + 1) * table.shape[1]
        return cls(starts, np.ascontiguousarray(table, np.int32).ravel())


class Workspace(NamedTuple):
    """All the scratch space with which one thread trains models."""

    gram: Gram
    problem: DualProblem
    solver: SolverState
    #: (capacity,) each: the labels and weights of the loaded samples.
    labels: Ints
    weights: Floats
    #: (n_classes,) for `list_machines`.
    present: Ints


def make_workspace(
    rows: Rows,
    capacity: int,
    n_classes: int,
    tol: float,
    runner: Runner,
    *,
    keep_pairwise: bool = False,
) -> Workspace:
    """Allocate for lists of up to `capacity` samples. `keep_pairwise` is as in `make_gram`."""
    # A global model gets about LIBSVM's limit of 10 million steps. Local ones get fewer, so that
    # a fit ends even if thousands of them fail to converge.
    max_steps = 1000 * capacity + (10_000_000 if capacity >= len(rows.dense) else 100_000)
    return Workspace(
        make_gram(rows, capacity, keep_pairwise=keep_pairwise),
        make_problem(capacity),
        make_solver(capacity, tol, max_steps, runner.cancelled),
        np.empty(capacity, np.int32),
        np.empty(capacity),
        np.empty(n_classes, np.int32),
    )


def train_svms(
    rows: Rows,
    samples: Samples,
    sample_lists: SampleLists,
    kernel: Kernel,
    scheme: MulticlassScheme,
    C: float,
    tol: float,
    runner: Runner,
    progress_title: str = "",
) -> tuple[PackedModels, Ints]:
    """Train one SVM on each of `sample_lists`.

    Issues a `ConvergenceWarning` if any solve fails to converge.

    Returns
    -------
    models : one for each list, with `support` indexing `rows`
    support_samples : (n_support,) the sample behind each entry of `models.support`
    """
    capacity = int(np.diff(sample_lists.starts).max())
    n_machines = max_machines(scheme, capacity)
    n_terms = capacity * max(1, min(scheme.n_classes - (not scheme.one_vs_rest), capacity))

    def train_chunk(workspace: Workspace, chunk: slice) -> tuple[PackedModels, bool]:
        models = _allocate_models(chunk.stop - chunk.start, capacity, n_machines, n_terms)
        starts = sample_lists.starts[chunk.start : chunk.stop + 1]
        members = sample_lists.members[starts[0] : starts[-1]]
        if scheme.n_classes > 2 and capacity > _MAX_ROWS_IN_CPU_CACHE:
            # Sort each list by class, so that a one-vs-one machine reads two contiguous runs of
            # each kernel row.
            list_of_member = np.repeat(np.arange(len(starts) - 1), np.diff(starts))
            members = members[np.lexsort((samples.labels[members], list_of_member))]
        chunk_lists = SampleLists(starts - starts[0], members)
        n_unconverged = _train(
            samples, chunk_lists, kernel, scheme, C, workspace, models, np.empty(capacity, np.int32)
        )
        return _trim(models), n_unconverged == 0

    return train_in_chunks(
        train_chunk,
        rows,
        samples,
        sample_lists,
        scheme.n_classes,
        tol,
        runner,
        max_chunk_size=_TERMS_PER_CHUNK // n_terms + 1,
        progress_title=progress_title,
        warning="Some local SVMs did not converge. The usual cause is columns of very different "
        "sizes: try scaling them, or a lower C.",
    )


def train_in_chunks(
    train_chunk: Callable[[Workspace, slice], tuple[PackedModels, bool]],
    rows: Rows,
    samples: Samples,
    sample_lists: SampleLists,
    n_classes: int,
    tol: float,
    runner: Runner,
    *,
    max_chunk_size: int,
    progress_title: str,
    warning: str,
) -> tuple[PackedModels, Ints]:
    """Run `train_chunk` on slices of `sample_lists`, and return what `train_svms` does.

    `train_chunk` returns its models, whose `support` holds sample indices, and whether all of them
    converged. If any did not, `warning` is issued once.
    """
    capacity = int(np.diff(sample_lists.starts).max())
    results = runner.map_with(
        lambda: make_workspace(rows, capacity, n_classes, tol, runner),
        train_chunk,
        len(sample_lists.starts) - 1,
        max_chunk_size,
        progress_title,
    )
    if not all(converged for _, converged in results):
        warnings.warn(warning, ConvergenceWarning, stacklevel=3)
    models = join_models([models for models, _ in results])
    return models._replace(support=samples.rows[models.support]), models.support


def _allocate_models(n_models: int, size: int, n_machines: int, n_terms: int) -> PackedModels:
    """Room for models of up to `size` support rows, `n_machines` and `n_terms` each."""
    return PackedModels(
        origin_rows=np.empty(n_models, np.int32),
        gammas=np.empty(n_models),
        support_starts=np.zeros(n_models + 1, np.int64),
        support=np.empty(n_models * size, np.int32),
        machine_starts=np.zeros(n_models + 1, np.int64),
        class_pairs=np.empty((n_models * n_machines, 2), np.int32),
        biases=np.empty(n_models * n_machines),
        term_starts=np.zeros(n_models * n_machines + 1, np.int64),
        support_indices=np.empty(n_models * n_terms, np.int32),
        coefficients=np.empty(n_models * n_terms),
    )


def _trim(models: PackedModels) -> PackedModels:
    """Drop the room that `_allocate_models` reserved and training did not use."""
    n_machines = models.machine_starts[-1]
    n_terms = models.term_starts[n_machines]
    return models._replace(
        support=models.support[: models.support_starts[-1]].copy(),
        class_pairs=models.class_pairs[:n_machines].copy(),
        biases=models.biases[:n_machines].copy(),
        term_starts=models.term_starts[: n_machines + 1].copy(),
        support_indices=models.support_indices[:n_terms].copy(),
        coefficients=models.coefficients[:n_terms].copy(),
    )


@inline
def load_samples(samples: Samples, members: Ints, workspace: Workspace) -> None:
    """Copy the row indices, labels and weights of `members`, (size,), into the workspace."""
    for t in range(len(members)):
        workspace.gram.block.row_indices[t] = samples.rows[members[t]]
        workspace.labels[t], workspace.weights[t] = (
            samples.labels[members[t]],
            samples.weights[members[t]],
        )


@inline
def load_block(kind: int, gram: Gram, size: int) -> tuple[BlockShape, int]:
    """Gather the loaded samples' rows into the block; return its shape and its origin."""
    origin = NO_ORIGIN if kind == POLY else choose_origin(gram.rows, gram.block.row_indices[:size])
    clear_cache(gram.pairwise_rows, size)
    return gather_block(gram.rows, gram.block, size, origin), origin


@jit
def _train(
    samples: Samples,
    sample_lists: SampleLists,
    given_kernel: Kernel,
    scheme: MulticlassScheme,
    C: float,
    workspace: Workspace,
    models: PackedModels,
    support_index: Ints,
) -> int:
    """Fill `models` with one model for each list; return how many solves did not converge.

    `models.support` receives sample indices. `support_index`, (capacity,), is scratch space.
    """
    problem, gram, n_unconverged = workspace.problem, workspace.gram, 0
    for model in range(len(models.gammas)):
        members = sample_lists.members[sample_lists.starts[model] : sample_lists.starts[model + 1]]
        size, first = len(members), models.machine_starts[model]
        load_samples(samples, members, workspace)
        labels, class_pairs = workspace.labels[:size], models.class_pairs[first:]
        n_machines = list_machines(
            scheme, labels, workspace.weights, workspace.present, class_pairs
        )
        models.machine_starts[model + 1] = first + n_machines
        n_support, n_terms = models.support_starts[model], models.term_starts[first]
        if is_constant(class_pairs, n_machines):
            models.origin_rows[model], models.gammas[model] = NO_ORIGIN, given_kernel.gamma
            models.support_starts[model + 1] = n_support
            models.biases[first], models.term_starts[first + 1] = 1.0, n_terms
            continue

        shape, models.origin_rows[model] = load_block(given_kernel.kind, gram, size)
        kernel = resolve_local_gamma(given_kernel, gram, 0, size)
        models.gammas[model], scale = kernel.gamma, kernel_scale(kernel, shape.unit)
        set_kernel(kernel, gram, shape, size)
        for t in range(size):
            support_index[t] = 0
        # The cached kernel is divided by `scale`, so C and the solution are multiplied by it.
        for machine in range(first, first + n_machines):
            n = set_up_problem(
                labels, workspace.weights, models.class_pairs[machine], C * scale, problem
            )
            models.biases[machine], converged = solve(
                kernel, gram, shape, size, problem, n, workspace.solver
            )
            n_unconverged += not converged
            for t in range(n):
                if problem.coefficients[t] != 0:
                    models.support_indices[n_terms] = problem.positions[t]
                    models.coefficients[n_terms] = problem.coefficients[t] / scale
                    support_index[problem.positions[t]] = 1
                    n_terms += 1
            models.term_starts[machine + 1] = n_terms

        # Keep only the rows that some machine uses, and renumber the terms to match.
        for t in range(size):
            if support_index[t]:
                support_index[t] = n_support - models.support_starts[model]
                models.support[n_support] = members[t]
                n_support += 1
        models.support_starts[model + 1] = n_support
        for term in range(models.term_starts[first], n_terms):
            models.support_indices[term] = support_index[models.support_indices[term]]
    return n_unconverged
