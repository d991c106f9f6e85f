"""Trains one SVM on each of many neighbourhoods."""

import warnings
from collections.abc import Callable
from typing import NamedTuple, TypeVar

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from localsvm._engine.block import NO_ORIGIN, BlockShape, choose_origin, count_entries, gather_block
from localsvm._engine.class_pairs import join_pairs, split_into_pairs
from localsvm._engine.given import GivenRows
from localsvm._engine.gram import (
    Gram,
    clear_cache,
    gram_on_threads,
    make_gram,
    measure_given_block,
    resolve_local_gamma,
    set_kernel,
)
from localsvm._engine.jit import inner, jit
from localsvm._engine.kernels import GIVEN, LINEAR, NEED_ORIGIN, Kernel, kernel_scale
from localsvm._engine.multiclass import (
    MulticlassScheme,
    is_constant,
    list_machines,
    max_machines,
    set_up_problem,
)
from localsvm._engine.packed_models import PackedModels, join_models
from localsvm._engine.rows import IndexLists, Rows, Samples
from localsvm._engine.smo import (
    DualProblem,
    SolverOptions,
    SolverState,
    make_problem,
    make_solver,
    solve,
    solver_on_threads,
)
from localsvm._engine.threads import Runner
from localsvm._typing import Floats, Ints

_Result = TypeVar("_Result")

#: Bounds the memory of a chunk's models, which are allocated for the worst case.
TERMS_PER_CHUNK = 1 << 17
#: Up to this many samples, the kernel rows in use fit in the processor's cache.
_MAX_ROWS_IN_CPU_CACHE = 2000


class TrainedModels(NamedTuple):
    """The result of training one model on each list of samples."""

    #: Their `support` indexes the rows.
    models: PackedModels
    #: (n_support,) the sample behind each entry of `models.support`.
    support: Ints
    #: The most SMO steps that any machine took; 0 for other solvers.
    n_iter: int = 0

    @classmethod
    def of(cls, models: PackedModels, samples: Samples, n_iter: int = 0) -> "TrainedModels":
        """From models whose `support` still holds samples."""
        return cls(models._replace(support=samples.rows[models.support]), models.support, n_iter)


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


def map_lists(
    work: Callable[[Workspace, slice], _Result],
    rows: Rows,
    samples: Samples,
    sample_lists: IndexLists,
    n_classes: int,
    options: SolverOptions,
    runner: Runner,
    max_chunk_size: int,
    progress_title: str,
    *,
    keep_pairwise: bool = False,
) -> list[_Result]:
    """Call `work` on slices of `sample_lists`, with a workspace that fits any of them.

    If there are fewer lists than threads, the spare threads help inside each solve.
    `keep_pairwise` is as in `make_gram`.
    """
    capacity = int(sample_lists.sizes.max())
    row_lists = (
        sample_lists._replace(members=samples.rows[sample_lists.members])
        if rows.n_sparse
        else sample_lists
    )
    max_entries = count_entries(rows, row_lists)
    # A global model gets about LIBSVM's limit of 10 million steps. Local ones get fewer, so that
    # a fit ends even if thousands of them fail to converge.
    max_steps = 1000 * capacity + (10_000_000 if capacity >= len(rows.dense) else 100_000)
    max_steps = min(options.max_iter, 2**62) if options.max_iter >= 0 else max_steps
    threads_per_list = max(1, runner.n_threads // sample_lists.n_lists)
    cache_bytes = options.cache_bytes * threads_per_list

    def make_workspace() -> Workspace:
        return Workspace(
            make_gram(rows, capacity, max_entries, cache_bytes, keep_pairwise=keep_pairwise),
            make_problem(capacity, samples, options),
            make_solver(capacity, options.tol, max_steps, runner.cancelled),
            np.empty(capacity, np.int32),
            np.empty(capacity),
            np.empty(n_classes, np.int32),
        )

    def work_on_threads(workspace: Workspace, chunk: slice) -> _Result:
        threads, problem = runner.nested(threads_per_list), workspace.problem
        with (
            gram_on_threads(workspace.gram, threads) as gram,
            solver_on_threads(workspace.solver, problem, gram, threads) as solver,
        ):
            return work(workspace._replace(gram=gram, solver=solver), chunk)

    return runner.map_with(
        make_workspace,
        work_on_threads if threads_per_list > 1 or isinstance(rows, GivenRows) else work,
        sample_lists.n_lists,
        max_chunk_size,
        progress_title,
    )


def train_svms(
    rows: Rows,
    samples: Samples,
    sample_lists: IndexLists,
    kernel: Kernel,
    scheme: MulticlassScheme,
    C: float,
    options: SolverOptions,
    runner: Runner,
    progress_title: str = "",
    *,
    may_split: bool = True,
) -> TrainedModels:
    """Train one SVM on each of `sample_lists`.

    If the samples have a baseline, each model is a correction of it, and has all machines.
    Issues a `ConvergenceWarning` if any solve fails to converge. If `may_split`, a single large
    list trains pair by pair; its model then differs, within `tol`, from that among other lists.
    """
    max_classes, whole, is_correction = scheme.n_classes, None, len(samples.baseline) > 0
    if scheme.n_classes > 2 and sample_lists.sizes.max() > _MAX_ROWS_IN_CPU_CACHE:
        # Sort each list by class, so that a one-vs-one machine reads two contiguous runs of each
        # kernel row.
        order = np.lexsort((samples.labels[sample_lists.members], sample_lists.list_of_member()))
        sample_lists = sample_lists._replace(members=sample_lists.members[order])
        labels = samples.labels[sample_lists.members]
        can_split = not (
            scheme.one_vs_rest or kernel.kind == LINEAR or kernel.quantile or is_correction
        )
        if may_split and can_split and sample_lists.n_lists == 1 and labels[0] != labels[-1]:
            max_classes, whole = 2, sample_lists.members
            sample_lists = split_into_pairs(whole, labels)

    capacity = int(sample_lists.sizes.max())
    n_present = max_classes if is_correction else min(max_classes, capacity)
    n_machines = max_machines(scheme, n_present)
    n_terms = capacity * max(1, n_present - (not scheme.one_vs_rest))

    def train_chunk(workspace: Workspace, chunk: slice) -> tuple[PackedModels, int, int]:
        models = allocate_models(chunk.stop - chunk.start, capacity, n_machines, n_terms)
        starts = sample_lists.starts[chunk.start : chunk.stop + 1]
        members = sample_lists.members[starts[0] : starts[-1]]
        chunk_lists = IndexLists(starts - starts[0], members)
        n_unconverged = _train(
            samples, chunk_lists, kernel, scheme, C, workspace, models, np.empty(capacity, np.int32)
        )
        return trim_models(models), n_unconverged, int(workspace.solver.most_steps[0])

    results = map_lists(
        train_chunk,
        rows,
        samples,
        sample_lists,
        scheme.n_classes,
        options,
        runner,
        TERMS_PER_CHUNK // n_terms + 1,
        progress_title,
    )
    parts, n_unconverged, n_steps = zip(*results, strict=True)
    if any(n_unconverged):
        warn_unconverged(max(n_steps), options)
    models = join_models(list(parts))
    if whole is not None:
        models = join_pairs(models, whole)
    return TrainedModels.of(models, samples, max(n_steps))


def warn_unconverged(n_steps: int, options: SolverOptions) -> None:
    """`n_steps` is the most that any machine took."""
    message = (
        "Some SVMs did not converge. The usual cause is columns of very different sizes: try "
        "scaling them, or a lower C."
    )
    if 0 <= options.max_iter <= n_steps:
        message = f"Some SVMs stopped at max_iter={options.max_iter}, before converging."
    warnings.warn(message, ConvergenceWarning, stacklevel=3)


def allocate_models(n_models: int, size: int, n_machines: int, n_terms: int) -> PackedModels:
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


def trim_models(models: PackedModels) -> PackedModels:
    """Drop the room that `allocate_models` reserved and training did not use."""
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


@inner
def load_samples(samples: Samples, members: Ints, workspace: Workspace) -> None:
    """Copy the samples `members`, (size,), into the workspace."""
    for t in range(len(members)):
        workspace.gram.block.row_indices[t] = samples.rows[members[t]]
        workspace.labels[t] = samples.labels[members[t]]
        workspace.weights[t] = samples.weights[members[t]]


@inner
def load_block(kind: int, gram: Gram, size: int) -> tuple[BlockShape, int]:
    """Gather the loaded samples' rows into the block; return its shape and its origin."""
    clear_cache(gram.pairwise_rows, size)
    if kind == GIVEN:
        return measure_given_block(gram, size), NO_ORIGIN
    origin = NO_ORIGIN
    if kind not in NEED_ORIGIN:
        origin = choose_origin(gram.rows, gram.block.row_indices[:size])
    return gather_block(gram.rows, gram.block, size, origin), origin


@jit
def _train(
    samples: Samples,
    sample_lists: IndexLists,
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
    is_correction = len(samples.baseline) > 0
    for model in range(len(models.gammas)):
        members = sample_lists.members[sample_lists.starts[model] : sample_lists.starts[model + 1]]
        size, first = len(members), models.machine_starts[model]
        load_samples(samples, members, workspace)
        labels, class_pairs = workspace.labels[:size], models.class_pairs[first:]
        n_machines = list_machines(
            scheme, labels, workspace.weights, is_correction, workspace.present, class_pairs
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
        models.gammas[model], scale = kernel.gamma, kernel_scale(kernel, shape.unit)
        set_kernel(kernel, gram, shape, size)
        for t in range(size):
            support_index[t] = 0
        # The cached kernel is divided by `scale`, so C and the solution are multiplied by it.
        for machine in range(first, first + n_machines):
            pair, weights = models.class_pairs[machine], workspace.weights
            n = set_up_problem(samples, members, labels, weights, pair, C * scale, problem)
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
