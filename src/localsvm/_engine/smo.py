"""The SVM's dual problem, by sequential minimal optimisation.

With signed coefficients b (b = y·α), maximise  y'b − ½ b'Kb  subject to  lower ≤ b ≤ upper and
Σb = 0. The gradient is g = y − Kb. At the optimum, no b that can rise has a higher g than one
that can fall; `tol` bounds that violation, as in LIBSVM.

Pairs are chosen by the second-order rule of Fan, Chen and Lin (JMLR 2005). Most rows never move,
so the steps run in float32 on a small working set: the free rows and the worst violators. Between
such rounds the whole gradient is updated, and checked, in float64.
"""

from typing import NamedTuple

import numpy as np

from localsvm._engine.block import Shape
from localsvm._engine.columnar import round_up
from localsvm._engine.gram import Gram, fetch
from localsvm._engine.jit import Flags, Floats, Ints, Singles, inner, inner_sum
from localsvm._engine.kernels import Kernel
from localsvm._engine.shortlist import Shortlist, make_shortlist, offer, select

_PLACE_BITS = 10
_MOST_WORKING = 1 << _PLACE_BITS
_PLACE_MASK = _MOST_WORKING - 1
_WORKING_GROUP = 32
_FEWEST_NEWCOMERS = 48
#: A round ends when it has cut the violation to this share.
_ROUND_TARGET = 0.2
_ROUNDING = 6e-8
_MARGIN = 2.0
_BARRED = np.float32(-1e30)
_LEAST_CURVATURE = np.float32(1e-12)


class Problem(NamedTuple):
    """A dual problem over some rows of a block. A row whose bounds are zero is only scored."""

    members: Ints
    lower: Floats
    upper: Floats
    coefficients: Floats
    gradient: Floats


class Solver(NamedTuple):
    """Scratch space, and the limits of a solve."""

    tol: float
    most_steps: int
    cancelled: Flags
    #: For each row, its gradient if it can rise, and minus its gradient if it can fall.
    urges: Floats
    found: Shortlist
    #: For the working set: its rows in the problem, in the block, and if `matrix` has each.
    working: Ints
    #: Its coefficients and its lower and upper bounds.
    exact: Floats
    #: Its gradient, its diagonal, and 0 or `_BARRED` for rising and for falling.
    rough: Singles
    matrix: Singles


def make_problem(capacity: int) -> Problem:
    return Problem(np.empty(capacity, np.int32), *(np.empty(capacity) for _ in range(4)))


def make_solver(capacity: int, tol: float, most_steps: int, cancelled: Flags) -> Solver:
    size = min(capacity + _WORKING_GROUP, _MOST_WORKING) // _WORKING_GROUP * _WORKING_GROUP
    return Solver(
        float(tol),
        int(most_steps),
        cancelled,
        np.empty((2, capacity)),
        make_shortlist(_MOST_WORKING),
        np.empty((3, size), np.int32),
        np.empty((3, size)),
        np.empty((4, size), np.float32),
        np.empty(size * size, np.float32),
    )


@inner
def _choose_working_set(
    problem: Problem, n: int, solver: Solver, n_working: int
) -> tuple[int, float, float]:
    """Returns its size, the highest gradient that can rise, and the lowest that can fall."""
    rising, falling, working = solver.urges[0], solver.urges[1], solver.working[0]
    for t in range(n):
        value, slope = problem.coefficients[t], problem.gradient[t]
        rising[t] = slope if value < problem.upper[t] else -np.inf
        falling[t] = -slope if value > problem.lower[t] else -np.inf
    count = 0
    for w in range(max(0, n_working - _MOST_WORKING * 3 // 4), n_working):
        t = working[w]
        if rising[t] > -np.inf and falling[t] > -np.inf:
            working[count] = t
            rising[t] = falling[t] = -np.inf
            count += 1
    size = round_up(count + max(_FEWEST_NEWCOMERS, count // 2), _WORKING_GROUP)
    size = min(size if n > size + _WORKING_GROUP else n, _MOST_WORKING)
    for side in range(2):
        urges, found = solver.urges[side], solver.found
        k, n_found, limit = (size - count + 1 - side) // (2 - side), 0, np.inf
        for t in range(n if k else 0):
            if -urges[t] < limit:
                n_found, limit = offer(found, k, n_found, limit, -urges[t], t)
        if n_found > k:
            select(found.distances, found.rows, n_found, k)
        for t in found.rows[: min(k, n_found)]:
            working[count] = t
            falling[t] = -np.inf
            count += 1
    top, bottom = -np.inf, np.inf
    for t in working[:count]:
        if problem.coefficients[t] < problem.upper[t]:
            top = max(top, problem.gradient[t])
        if problem.coefficients[t] > problem.lower[t]:
            bottom = min(bottom, problem.gradient[t])
    return count, top, bottom


@inner_sum
def _length(values: Floats) -> float:
    total = 0.0
    for t in range(len(values)):
        total += values[t] * values[t]
    return float(np.sqrt(total))


@inner
def _key(value: np.float32, place: int) -> np.int32:
    """An integer that sorts as a positive `value` does, with `place` in its last bits.

    An integer maximum vectorises, and a float arg-max does not. A near tie may go either way.
    """
    return np.int32((np.float32(value).view(np.int32) & ~_PLACE_MASK) | place)


@inner
def _descend(
    gradient: Singles, rising: Singles, step: np.float32, first: Singles, second: Singles
) -> int:
    """Apply a step to the gradient, and return the row that most wants to rise."""
    best = np.int32(-(2**31))
    for t in range(len(gradient)):
        slope = gradient[t] - step * (first[t] - second[t])
        gradient[t] = slope
        key = _key(slope + rising[t], t)
        # Negative floats sort backwards as integers.
        key = np.int32(key ^ ((key >> 31) & (0x7FFFFFFF & ~_PLACE_MASK)))
        best = max(best, key)
    return int(best & _PLACE_MASK)


@inner
def _find_partner(
    gradient: Singles, falling: Singles, diagonal: Singles, row: Singles, i: int
) -> tuple[int, float]:
    """The row whose fall gains most as row i rises, and the worst violation."""
    top, own = gradient[i], diagonal[i]
    best = widest = np.int32(0)
    for t in range(len(gradient)):
        gap = top - gradient[t] + falling[t]
        gap = gap if gap > np.float32(0) else np.float32(0)
        curvature = own + diagonal[t] - np.float32(2) * row[t]
        curvature = curvature if curvature > _LEAST_CURVATURE else _LEAST_CURVATURE
        best = max(best, _key(gap * gap / curvature, t))
        widest = max(widest, np.float32(gap).view(np.int32))
    return int(best & _PLACE_MASK), float(np.int32(widest).view(np.float32))


@inner
def _load_row(
    kernel: Kernel, gram: Gram, shape: Shape, size: int, row: int, at: Ints, out: Singles
) -> None:
    values = gram.kernel_rows.values[fetch(kernel, gram, shape, size, row) :]
    for w in range(len(out)):
        out[w] = values[np.uint32(at[w])]


@inner
def solve(
    kernel: Kernel, gram: Gram, shape: Shape, size: int, problem: Problem, n: int, solver: Solver
) -> tuple[float, bool]:
    """Improve a feasible `problem` of n among `size` rows. Returns the bias, and success."""
    working, places, is_loaded = solver.working[0], solver.working[1], solver.working[2]
    values, lower, upper = solver.exact[0], solver.exact[1], solver.exact[2]
    n_working = n_steps = 0
    while True:
        n_working, top, bottom = _choose_working_set(problem, n, solver, n_working)
        # Chasing a tolerance below the kernel's rounding can take millions of idle steps.
        noise = _ROUNDING * _length(problem.coefficients[:n])
        tol = max(solver.tol, min(noise, 1e-3))
        if not top - bottom > tol or n_steps >= solver.most_steps or solver.cancelled[0]:
            break

        m = round_up(n_working, _WORKING_GROUP)
        gradient, diagonal = solver.rough[0][:m], solver.rough[1]
        rising, falling = solver.rough[2], solver.rough[3]
        for w in range(m):
            t = working[min(w, n_working - 1)]
            places[w], is_loaded[w] = problem.members[t], False
            values[w], lower[w], upper[w] = (
                problem.coefficients[t],
                problem.lower[t],
                problem.upper[t],
            )
            # Centred, so that float32's digits go to the differences.
            gradient[w] = problem.gradient[t] - (top + bottom) / 2
            diagonal[w] = gram.diagonal[places[w]]
            rising[w] = 0 if w < n_working and values[w] < upper[w] else _BARRED
            falling[w] = 0 if w < n_working and values[w] > lower[w] else _BARRED

        share = 1e-3 if n_working == n else _ROUND_TARGET
        target = max(0.9 * tol, share * (top - bottom))
        i = _descend(gradient, rising, np.float32(0), diagonal, diagonal)
        for _ in range(100 * m):
            n_steps += 1
            first = solver.matrix[i * m : i * m + m]
            if not is_loaded[i]:
                _load_row(kernel, gram, shape, size, int(places[i]), places, first)
                is_loaded[i] = True
            j, violation = _find_partner(gradient, falling, diagonal, first, i)
            if not violation > target:
                break
            second = solver.matrix[j * m : j * m + m]
            if not is_loaded[j]:
                _load_row(kernel, gram, shape, size, int(places[j]), places, second)
                is_loaded[j] = True
            curvature = max(diagonal[i] + diagonal[j] - np.float32(2) * first[j], _LEAST_CURVATURE)
            room_i, room_j = upper[i] - values[i], values[j] - lower[j]
            step = min(float((gradient[i] - gradient[j]) / curvature), min(room_i, room_j))
            values[i] = upper[i] if step == room_i else values[i] + step
            values[j] = lower[j] if step == room_j else values[j] - step
            rising[i], falling[i] = _BARRED if step == room_i else np.float32(0), 0
            rising[j], falling[j] = 0, _BARRED if step == room_j else np.float32(0)
            i = _descend(gradient, rising, np.float32(step), first, second)

        for w in range(n_working):
            change = values[w] - problem.coefficients[working[w]]
            if change != 0:
                problem.coefficients[working[w]] = values[w]
                row = gram.kernel_rows.values[fetch(kernel, gram, shape, size, int(places[w])) :]
                if n == size:
                    for t in range(n):
                        problem.gradient[t] -= change * row[t]
                else:
                    for t in range(n):
                        problem.gradient[t] -= change * row[np.uint32(problem.members[t])]

    total, n_free = 0.0, 0
    for t in range(n):
        if problem.lower[t] < problem.coefficients[t] < problem.upper[t]:
            total, n_free = total + problem.gradient[t], n_free + 1
    converged = top - bottom <= tol and noise < _MARGIN
    return total / n_free if n_free else (top + bottom) / 2, converged
