"""Trains one SVM on each of many neighbourhoods."""

import warnings
from typing import NamedTuple

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from localsvm._engine.block import NO_ORIGIN, Shape, choose_origin, gather
from localsvm._engine.gram import Gram, clear, localize, make_gram, use_kernel
from localsvm._engine.jit import inline, jit
from localsvm._engine.kernels import POLY, Kernel, kernel_scale
from localsvm._engine.multiclass import Scheme, is_constant, list_machines, most_machines, pose
from localsvm._engine.packed_models import PackedModels, join_models
from localsvm._engine.rows import Rows
from localsvm._engine.smo import Problem, Solver, make_problem, make_solver, solve
from localsvm._engine.threads import Runner
from localsvm._typing import Floats, Ints, Longs

_TERMS_PER_CHUNK = 1 << 17
# Up to this size, the kernel rows in use stay in the processor's cache.
_CACHED_ROWS = 2000


class Samples(NamedTuple):
    """Labelled, weighted examples. Several may share a row of the matrix."""

    rows: Ints
    labels: Ints
    weights: Floats


class SampleLists(NamedTuple):
    """Lists of samples, end to end."""

    starts: Longs
    members: Ints

    @classmethod
    def from_table(cls, table: Ints | Longs) -> "SampleLists":
        starts = np.arange(len(table) + 1) * table.shape[1]
        return cls(starts, np.ascontiguousarray(table, np.int32).ravel())


class Settings(NamedTuple):
    kernel: Kernel
    scheme: Scheme
    C: float
    tol: float


class Workspace(NamedTuple):
    gram: Gram
    problem: Problem
    solver: Solver
    labels: Ints
    weights: Floats
    present: Ints


def make_workspace(
    rows: Rows, capacity: int, settings: Settings, runner: Runner, *, keep_products: bool = False
) -> Workspace:
    # A lone model gets LIBSVM's patience; thousands of hopeless ones must still end.
    most_steps = 1000 * capacity + (10_000_000 if capacity >= len(rows.dense) else 100_000)
    return Workspace(
        make_gram(rows, capacity, keep_products=keep_products),
        make_problem(capacity),
        make_solver(capacity, settings.tol, most_steps, runner.cancelled),
        np.empty(capacity, np.int32),
        np.empty(capacity),
        np.empty(settings.scheme.n_classes, np.int32),
    )


def train_svms(
    rows: Rows,
    samples: Samples,
    groups: SampleLists,
    settings: Settings,
    runner: Runner,
    label: str = "",
) -> tuple[PackedModels, Ints]:
    """One model a group, and the sample behind each entry of the bank's support."""
    capacity = int(np.diff(groups.starts).max())
    scheme = settings.scheme
    machines = most_machines(scheme, capacity)
    terms = capacity * max(1, min(scheme.n_classes - (not scheme.one_vs_rest), capacity))

    def train(space: Workspace, at: slice) -> tuple[PackedModels, int]:
        bank = _empty_bank(at.stop - at.start, capacity, machines, terms)
        starts = groups.starts[at.start : at.stop + 1]
        members = groups.members[starts[0] : starts[-1]]
        if scheme.n_classes > 2 and capacity > _CACHED_ROWS:
            # Side by side, a pair's rows are read from memory in two runs.
            owners = np.repeat(np.arange(len(starts) - 1), np.diff(starts))
            members = members[np.lexsort((samples.labels[members], owners))]
        part = SampleLists(starts - starts[0], members)
        n_stalled = _train(samples, part, settings, space, bank, np.empty(capacity, np.int32))
        return _trim(bank), n_stalled

    results = runner.map_with(
        lambda: make_workspace(rows, capacity, settings, runner),
        train,
        len(groups.starts) - 1,
        _TERMS_PER_CHUNK // terms + 1,
        label,
    )
    if any(n_stalled for _, n_stalled in results):
        warnings.warn(
            "Some local SVMs did not converge. The usual cause is columns of very different "
            "sizes: try scaling them, or a lower C.",
            ConvergenceWarning,
            stacklevel=2,
        )
    bank = join_models([bank for bank, _ in results])
    return bank._replace(support=samples.rows[bank.support]), bank.support


def _empty_bank(n_models: int, size: int, machines: int, terms: int) -> PackedModels:
    return PackedModels(
        origins=np.empty(n_models, np.int32),
        gammas=np.empty(n_models),
        support_starts=np.zeros(n_models + 1, np.int64),
        support=np.empty(n_models * size, np.int32),
        machine_starts=np.zeros(n_models + 1, np.int64),
        sides=np.empty((n_models * machines, 2), np.int32),
        biases=np.empty(n_models * machines),
        term_starts=np.zeros(n_models * machines + 1, np.int64),
        places=np.empty(n_models * terms, np.int32),
        coefficients=np.empty(n_models * terms),
    )


def _trim(bank: PackedModels) -> PackedModels:
    n_machines = bank.machine_starts[-1]
    n_terms = bank.term_starts[n_machines]
    return bank._replace(
        support=bank.support[: bank.support_starts[-1]].copy(),
        sides=bank.sides[:n_machines].copy(),
        biases=bank.biases[:n_machines].copy(),
        term_starts=bank.term_starts[: n_machines + 1].copy(),
        places=bank.places[:n_terms].copy(),
        coefficients=bank.coefficients[:n_terms].copy(),
    )


@inline
def load_samples(samples: Samples, members: Ints, space: Workspace) -> None:
    for t in range(len(members)):
        space.gram.block.members[t] = samples.rows[members[t]]
        space.labels[t], space.weights[t] = samples.labels[members[t]], samples.weights[members[t]]


@inline
def load_rows(kind: int, gram: Gram, size: int) -> tuple[Shape, int]:
    """Gather the loaded samples' rows; returns the block's shape and its origin."""
    origin = NO_ORIGIN if kind == POLY else choose_origin(gram.rows, gram.block.members[:size])
    clear(gram.product_rows, size)
    return gather(gram.rows, gram.block, size, origin), origin


@jit
def _train(
    samples: Samples,
    groups: SampleLists,
    settings: Settings,
    space: Workspace,
    bank: PackedModels,
    places: Ints,
) -> int:
    problem, gram, n_stalled = space.problem, space.gram, 0
    for model in range(len(bank.gammas)):
        members = groups.members[groups.starts[model] : groups.starts[model + 1]]
        size, first = len(members), bank.machine_starts[model]
        load_samples(samples, members, space)
        labels, sides = space.labels[:size], bank.sides[first:]
        n_machines = list_machines(settings.scheme, labels, space.weights, space.present, sides)
        bank.machine_starts[model + 1] = first + n_machines
        n_support, n_terms = bank.support_starts[model], bank.term_starts[first]
        if is_constant(sides, n_machines):
            bank.origins[model], bank.gammas[model] = NO_ORIGIN, settings.kernel.gamma
            bank.support_starts[model + 1] = n_support
            bank.biases[first], bank.term_starts[first + 1] = 1.0, n_terms
            continue

        shape, bank.origins[model] = load_rows(settings.kernel.kind, gram, size)
        kernel = localize(settings.kernel, gram, 0, size)
        bank.gammas[model], scale = kernel.gamma, kernel_scale(kernel, shape.unit)
        use_kernel(kernel, gram, shape, size)
        for t in range(size):
            places[t] = 0
        for machine in range(first, first + n_machines):
            n = pose(labels, space.weights, bank.sides[machine], settings.C * scale, problem)
            bank.biases[machine], converged = solve(
                kernel, gram, shape, size, problem, n, space.solver
            )
            n_stalled += not converged
            for t in range(n):
                if problem.coefficients[t] != 0:
                    bank.places[n_terms] = problem.members[t]
                    bank.coefficients[n_terms] = problem.coefficients[t] / scale
                    places[problem.members[t]] = 1
                    n_terms += 1
            bank.term_starts[machine + 1] = n_terms

        # Keep only the rows that some machine uses, and renumber the terms to match.
        for t in range(size):
            if places[t]:
                places[t] = n_support - bank.support_starts[model]
                bank.support[n_support] = members[t]
                n_support += 1
        bank.support_starts[model + 1] = n_support
        for term in range(bank.term_starts[first], n_terms):
            bank.places[term] = places[bank.places[term]]
    return n_stalled
