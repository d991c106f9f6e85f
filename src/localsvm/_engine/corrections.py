"""The Local Model SVM (Rüping): a kernel expansion without a bias, added to the rules' ±1.

With signed coefficients b (b = y·α) and the rules' answers p, maximise  (y − p)'b − ½ b'Kb
subject to  lower ≤ b ≤ upper. The gradient is g = y − p − Kb, so a row that the rules get right
stays at zero until a neighbour's correction pushes it towards the wrong side.

Nothing ties the coefficients together, so one may move alone. With a wide kernel such moves keep
undoing each other, and a step therefore moves a partner the other way whenever that gains more.
The kernel is RBF, whose diagonal is 1.
"""

import warnings

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from localsvm._engine.block import Shape
from localsvm._engine.gram import fetch, localize, use_kernel
from localsvm._engine.jit import inner, jit
from localsvm._engine.kernels import Kernel
from localsvm._engine.multiclass import REST
from localsvm._engine.packed_models import PackedModels, join_models
from localsvm._engine.rows import Rows
from localsvm._engine.smo import Problem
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
from localsvm._typing import Floats, Ints, Singles

_MODELS_PER_CHUNK = 32
_PLACE_MASK = (1 << 32) - 1
_LEAST_CURVATURE = 1e-12


def train_corrections(
    rows: Rows,
    samples: Samples,
    claims: Ints,
    groups: SampleLists,
    settings: Settings,
    runner: Runner,
    label: str = "",
) -> tuple[PackedModels, Ints]:
    """As `train_svms`, where `claims` holds the class that the rules give each sample.

    Every model has a machine for every class, so that a class it never saw is corrected by zero.
    """
    n_classes = settings.scheme.n_classes
    pairs = [(1, 0)] if n_classes == 2 else [(label, REST) for label in range(n_classes)]
    sides = np.array(pairs, np.int32)

    def train(space: Workspace, at: slice) -> tuple[PackedModels, bool]:
        banks, all_converged = [], True
        for model in range(at.start, at.stop):
            members = groups.members[groups.starts[model] : groups.starts[model + 1]]
            coefficients = np.zeros((len(sides), len(members)))
            origin, gamma, converged = _train(
                samples, claims, members, sides, settings, space, coefficients
            )
            banks.append(_as_bank(members, origin, gamma, sides, coefficients))
            all_converged &= converged
        return join_models(banks), all_converged

    capacity = int(np.diff(groups.starts).max())
    results = runner.map_with(
        lambda: make_workspace(rows, capacity, settings, runner),
        train,
        len(groups.starts) - 1,
        _MODELS_PER_CHUNK,
        label,
    )
    if not all(converged for _, converged in results):
        warnings.warn(
            "The correction did not converge. Try scaling the columns, or a lower C.",
            ConvergenceWarning,
            stacklevel=2,
        )
    bank = join_models([bank for bank, _ in results])
    return bank._replace(support=samples.rows[bank.support]), bank.support


def _as_bank(
    members: Ints, origin: int, gamma: float, sides: Ints, coefficients: Floats
) -> PackedModels:
    is_support = coefficients.any(axis=0)
    used = coefficients[:, is_support]
    machines, places = np.nonzero(used)
    return PackedModels(
        origins=np.array([origin], np.int32),
        gammas=np.array([gamma]),
        support_starts=np.array([0, used.shape[1]]),
        support=members[is_support],
        machine_starts=np.array([0, len(sides)]),
        sides=sides,
        biases=np.zeros(len(sides)),
        term_starts=np.searchsorted(machines, np.arange(len(sides) + 1)),
        places=places.astype(np.int32),
        coefficients=used[machines, places],
    )


@inner
def _key(value: float, place: int) -> int:
    """An integer that sorts as a positive `value` does, for only an integer maximum vectorises."""
    return int((np.float64(value).view(np.int64) & ~_PLACE_MASK) | place)


@inner
def _descend(problem: Problem, step: float, row: Singles) -> int:
    """Apply a step to the gradient, and return the row that most wants to move."""
    best = 0
    for t in range(len(row)):
        slope = problem.gradient[t] - step * row[t]
        problem.gradient[t] = slope
        value, lower, upper = problem.coefficients[t], problem.lower[t], problem.upper[t]
        is_free = ((slope > 0) & (value < upper)) | ((slope < 0) & (value > lower))
        best = max(best, _key(abs(slope) if is_free else 0.0, t))
    return best & _PLACE_MASK if best > _PLACE_MASK else -1


@inner
def _find_partner(problem: Problem, limits: Floats, sign: float, urge: float, row: Singles) -> int:
    """The row that gains most by moving against `sign`, or -1 if moving alone gains more."""
    best = 0
    for t in range(len(row)):
        gap = urge - sign * problem.gradient[t]
        gain = gap * gap / max(2.0 - 2.0 * row[t], _LEAST_CURVATURE)
        is_free = (gap > 0) & (problem.coefficients[t] != limits[t])
        best = max(best, _key(gain if is_free else 0.0, t))
    return best & _PLACE_MASK if best > _key(urge * urge, _PLACE_MASK) else -1


@inner
def _solve(kernel: Kernel, shape: Shape, size: int, space: Workspace, i: int) -> bool:
    """Start from row i, which the rules get wrong. Returns whether the tolerance was met."""
    problem, gram, values = space.problem, space.gram, space.problem.coefficients
    for _ in range(space.solver.most_steps):
        if i < 0 or not abs(problem.gradient[i]) > space.solver.tol or space.solver.cancelled[0]:
            return True
        sign, urge = 1.0 if problem.gradient[i] > 0 else -1.0, abs(problem.gradient[i])
        ahead = problem.upper if sign > 0 else problem.lower
        behind = problem.lower if sign > 0 else problem.upper
        start = fetch(kernel, gram, shape, size, i)
        row = gram.kernel_rows.values[start : start + size]
        j = _find_partner(problem, behind, sign, urge, row)
        room = abs(ahead[i] - values[i])
        step = min(urge, room)
        if j >= 0:
            curvature = max(2.0 - 2.0 * row[j], _LEAST_CURVATURE)
            room_j = abs(behind[j] - values[j])
            step = min((urge - sign * problem.gradient[j]) / curvature, min(room, room_j))
            values[j] = behind[j] if step == room_j else values[j] - sign * step
        values[i] = ahead[i] if step == room else values[i] + sign * step
        if j >= 0:
            for t in range(size):
                problem.gradient[t] -= sign * step * row[t]
            start = fetch(kernel, gram, shape, size, j)
            row, sign = gram.kernel_rows.values[start : start + size], -sign
        i = _descend(problem, sign * step, row)
    return False


@jit
def _train(
    samples: Samples,
    claims: Ints,
    members: Ints,
    sides: Ints,
    settings: Settings,
    space: Workspace,
    coefficients: Floats,
) -> tuple[int, float, bool]:
    problem, size, converged = space.problem, len(members), True
    load_samples(samples, members, space)
    shape, origin = load_rows(settings.kernel.kind, space.gram, size)
    kernel = localize(settings.kernel, space.gram, 0, size)
    use_kernel(kernel, space.gram, shape, size)
    for machine in range(len(sides)):
        first_error = -1
        for t in range(size - 1, -1, -1):
            is_positive = space.labels[t] == sides[machine, 0]
            is_wrong = is_positive != (claims[members[t]] == sides[machine, 0])
            bound = settings.C * space.weights[t]
            problem.lower[t] = 0.0 if is_positive else -bound
            problem.upper[t] = bound if is_positive else 0.0
            problem.coefficients[t] = 0.0
            problem.gradient[t] = 0.0 if not is_wrong else 2.0 if is_positive else -2.0
            first_error = t if is_wrong else first_error
        converged &= _solve(kernel, shape, size, space, first_error)
        for t in range(size):
            coefficients[machine, t] = problem.coefficients[t]
    return origin, kernel.gamma, converged
