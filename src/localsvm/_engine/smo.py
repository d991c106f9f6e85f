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
from localsvm._engine.candidates import Shortlist, make_shortlist, offer, select
from localsvm._engine.columnar import ROW_GROUP, round_up
from localsvm._engine.gram import Gram, fetch
from localsvm._engine.jit import inner, inner_sum
from localsvm._engine.kernels import Kernel
from localsvm._typing import Flags, Floats, Ints, Singles

_PLACE_BITS = 10
_MOST_WORKING = 1 << _PLACE_BITS
_PLACE_MASK = _MOST_WORKING - 1
_WORKING_GROUP = 32
_FEWEST_NEWCOMERS = 48
#: Leaving out no more rows than this saves less than the further rounds cost.
_FEW_LEFT_OUT = 160
#: A round ends when it has cut the violation to this share.
_ROUND_TARGET = 0.07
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
    problem: Problem, n: int, urges: Floats, found: Shortlist, working: Ints, n_working: int
) -> tuple[int, float, float]:
    """Returns its size, the highest gradient that can rise, and the lowest that can fall."""
    rising, falling = urges[0], urges[1]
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
    size = min(size if n > size + _FEW_LEFT_OUT else n, _MOST_WORKING)
    for side in range(2):
        k, n_found, limit = (size - count + 1 - side) // (2 - side), 0, np.inf
        for t in range(n if k else 0):
            if -urges[side, t] < limit:
                n_found, limit = offer(found, k, n_found, limit, -urges[side, t], t)
        if n_found > k:
            select(found.distances, found.rows, n_found, k)
        for place in range(min(k, n_found)):
            working[count] = found.rows[place]
            falling[working[count]] = -np.inf
            count += 1
    top, bottom = -np.inf, np.inf
    for w in range(count):
        t = working[w]
        if problem.coefficients[t] < problem.upper[t]:
            top = max(top, problem.gradient[t])
        if problem.coefficients[t] > problem.lower[t]:
            bottom = min(bottom, problem.gradient[t])
    return count, top, bottom


@inner_sum
def _length(values: Floats, n: int) -> float:
    total = 0.0
    for t in range(n):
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
def _take_steps(
    exact: Floats, rough: Singles, matrix: Singles, is_loaded: Ints, target: float, n_steps: int
) -> tuple[int, int]:
    """Step until the violation is below `target`, or `n_steps` are spent, or a row is lacking.

    Returns that row, or -1, and the steps left.
    """
    m = len(is_loaded)
    gradient, diagonal, rising, falling = rough[0, :m], rough[1], rough[2], rough[3]
    step, first, second = 0.0, diagonal, diagonal
    while True:
        i = _descend(gradient, rising, np.float32(step), first, second)
        if not is_loaded[i]:
            return i, n_steps
        first = matrix[i * m :]
        j, violation = _find_partner(gradient, falling, diagonal, first, i)
        if not violation > target or n_steps == 0:
            return -1, n_steps
        if not is_loaded[j]:
            return j, n_steps
        second = matrix[j * m :]
        curvature = max(diagonal[i] + diagonal[j] - np.float32(2) * first[j], _LEAST_CURVATURE)
        room_i, room_j = exact[2, i] - exact[0, i], exact[0, j] - exact[1, j]
        step = min(np.float64((gradient[i] - gradient[j]) / curvature), min(room_i, room_j))
        exact[0, i] = exact[2, i] if step == room_i else exact[0, i] + step
        exact[0, j] = exact[1, j] if step == room_j else exact[0, j] - step
        rising[i], falling[i] = _BARRED if step == room_i else np.float32(0), 0
        rising[j], falling[j] = 0, _BARRED if step == room_j else np.float32(0)
        n_steps -= 1


@inner
def solve(
    kernel: Kernel, gram: Gram, shape: Shape, size: int, problem: Problem, n: int, solver: Solver
) -> tuple[float, bool]:
    """Improve a feasible `problem` of n among `size` rows. Returns the bias, and success."""
    members, lower, upper, coefficients, gradient = problem
    tolerance, most_steps, cancelled, urges, found, working, exact, rough, matrix = solver
    chosen, places, cached = working[0], working[1], gram.kernel_rows.values
    # Most rows are cached, and looking them up here spares a call with a long list of arguments.
    slots, length = gram.kernel_rows.ledger[0], round_up(size, ROW_GROUP)
    n_working = n_steps = 0
    while True:
        n_working, top, bottom = _choose_working_set(problem, n, urges, found, chosen, n_working)
        # Chasing a tolerance below the kernel's rounding can take millions of idle steps.
        noise = _ROUNDING * _length(coefficients, n)
        tol = max(tolerance, min(noise, 1e-3)) if n_steps > 100 * n else tolerance
        if not top - bottom > tol or n_steps >= most_steps or cancelled[0]:
            break

        m = round_up(n_working, _WORKING_GROUP)
        is_loaded = working[2, :m]
        for w in range(m):
            t = chosen[min(w, n_working - 1)]
            places[w], is_loaded[w] = members[t], False
            exact[0, w], exact[1, w], exact[2, w] = coefficients[t], lower[t], upper[t]
            # Centred, so that float32's digits go to the differences.
            rough[0, w], rough[1, w] = gradient[t] - (top + bottom) / 2, gram.diagonal[members[t]]
            rough[2, w] = 0 if w < n_working and coefficients[t] < upper[t] else _BARRED
            rough[3, w] = 0 if w < n_working and coefficients[t] > lower[t] else _BARRED

        target = max(0.9 * tol, (1e-3 if n_working == n else _ROUND_TARGET) * (top - bottom))
        steps_left = 100 * m
        while True:
            lacking, steps_left = _take_steps(exact, rough, matrix, is_loaded, target, steps_left)
            if lacking < 0:
                break
            start = slots[places[lacking]] * length
            if start < 0:
                start = fetch(kernel, gram, shape, size, places[lacking])
            for w in range(m):
                matrix[np.uint64(lacking * m + w)] = cached[np.uint64(start + places[w])]
            is_loaded[lacking] = True
        n_steps += 101 * m - steps_left

        for w in range(n_working):
            change = exact[0, w] - coefficients[chosen[w]]
            if change != 0:
                coefficients[chosen[w]] = exact[0, w]
                start = slots[places[w]] * length
                if start < 0:
                    start = fetch(kernel, gram, shape, size, places[w])
                if n == size:
                    for t in range(n):
                        gradient[t] -= change * cached[np.uint64(start + t)]
                else:
                    for t in range(n):
                        gradient[t] -= change * cached[np.uint64(start + members[t])]

    total, n_free = 0.0, 0
    for t in range(n):
        if lower[t] < coefficients[t] < upper[t]:
            total, n_free = total + gradient[t], n_free + 1
    converged = top - bottom <= tol and noise < _MARGIN
    return total / n_free if n_free else (top + bottom) / 2, converged
