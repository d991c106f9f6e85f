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

from localsvm._engine.block import BlockShape
from localsvm._engine.candidates import Candidates, make_candidates, push_candidate, quickselect
from localsvm._engine.columnar import ROW_MULTIPLE, round_up
from localsvm._engine.gram import SLOT_OF_ROW, Gram, fetch_kernel_row
from localsvm._engine.jit import inner, inner_sum
from localsvm._engine.kernels import Kernel
from localsvm._typing import Flags, Floats, Ints, Singles

_INDEX_BITS = 10
_MAX_WORKING_SET = 1 << _INDEX_BITS
_INDEX_MASK = _MAX_WORKING_SET - 1
_WORKING_SET_MULTIPLE = 32
_MIN_NEW_VARIABLES = 48
#: Leaving out no more rows than this saves less than the further rounds cost.
_MIN_LEFT_OUT = 160
#: A round ends when it has cut the violation to this share.
_ROUND_TARGET = 0.07
_FLOAT32_ROUNDOFF = 6e-8
_MARGIN_WIDTH = 2.0
_MASKED = np.float32(-1e30)
_MIN_CURVATURE = np.float32(1e-12)
#: The first index of `SolverState.state64`.
_VALUE, _LOWER, _UPPER = range(3)
#: The first index of `SolverState.state32`.
_GRADIENT, _DIAGONAL, _UP_MASK, _LOW_MASK = range(4)


class DualProblem(NamedTuple):
    """A dual problem over some rows of a block. A row whose bounds are zero is only scored."""

    positions: Ints
    lower: Floats
    upper: Floats
    coefficients: Floats
    gradient: Floats


class SolverState(NamedTuple):
    """Scratch space, and the limits of a solve."""

    tol: float
    max_steps: int
    cancelled: Flags
    #: For each row, its gradient if it can rise, and minus its gradient if it can fall.
    kkt_violation: Floats
    candidates: Candidates
    #: For the working set: its rows in the problem, in the block, and if `matrix` has each.
    working_set: Ints
    #: Its coefficients and its lower and upper bounds.
    state64: Floats
    #: Its gradient, its diagonal, and 0 or `_BARRED` for rising and for falling.
    state32: Singles
    sub_kernel: Singles


def make_problem(capacity: int) -> DualProblem:
    return DualProblem(np.empty(capacity, np.int32), *(np.empty(capacity) for _ in range(4)))


def make_solver(capacity: int, tol: float, max_steps: int, cancelled: Flags) -> SolverState:
    size = min(capacity + _WORKING_SET_MULTIPLE, _MAX_WORKING_SET)
    size -= size % _WORKING_SET_MULTIPLE
    return SolverState(
        float(tol),
        int(max_steps),
        cancelled,
        np.empty((2, capacity)),
        make_candidates(_MAX_WORKING_SET),
        np.empty((3, size), np.int32),
        np.empty((3, size)),
        np.empty((4, size), np.float32),
        np.empty(size * size, np.float32),
    )


@inner
def _choose_working_set(
    problem: DualProblem,
    n: int,
    kkt_violation: Floats,
    candidates: Candidates,
    selected: Ints,
    n_working: int,
) -> tuple[int, float, float]:
    """Returns its size, the highest gradient that can rise, and the lowest that can fall."""
    up, low = kkt_violation[0], kkt_violation[1]
    for t in range(n):
        value, g = problem.coefficients[t], problem.gradient[t]
        up[t] = g if value < problem.upper[t] else -np.inf
        low[t] = -g if value > problem.lower[t] else -np.inf
    count = 0
    for w in range(max(0, n_working - _MAX_WORKING_SET * 3 // 4), n_working):
        t = selected[w]
        if up[t] > -np.inf and low[t] > -np.inf:
            selected[count] = t
            up[t] = low[t] = -np.inf
            count += 1
    size = round_up(count + max(_MIN_NEW_VARIABLES, count // 2), _WORKING_SET_MULTIPLE)
    size = min(size if n > size + _MIN_LEFT_OUT else n, _MAX_WORKING_SET)
    for side in range(2):
        k, n_candidates, limit = (size - count + 1 - side) // (2 - side), 0, np.inf
        for t in range(n if k else 0):
            if -kkt_violation[side, t] < limit:
                n_candidates, limit = push_candidate(
                    candidates, k, n_candidates, limit, -kkt_violation[side, t], t
                )
        if n_candidates > k:
            quickselect(candidates.distances, candidates.rows, n_candidates, k)
        for position in range(min(k, n_candidates)):
            selected[count] = candidates.rows[position]
            low[selected[count]] = -np.inf
            count += 1
    g_max, g_min = -np.inf, np.inf
    for w in range(count):
        t = selected[w]
        if problem.coefficients[t] < problem.upper[t]:
            g_max = max(g_max, problem.gradient[t])
        if problem.coefficients[t] > problem.lower[t]:
            g_min = min(g_min, problem.gradient[t])
    return count, g_max, g_min


@inner_sum
def _norm(values: Floats, n: int) -> float:
    total = 0.0
    for t in range(n):
        total += values[t] * values[t]
    return float(np.sqrt(total))


@inner
def _argmax_key(value: np.float32, index: int) -> np.int32:
    """An integer that sorts as a positive `value` does, with `place` in its last bits.

    An integer maximum vectorises, and a float arg-max does not. A near tie may go either way.
    """
    return np.int32((np.float32(value).view(np.int32) & ~_INDEX_MASK) | index)


@inner
def _update_and_select_i(
    gradient: Singles, up_mask: Singles, step: np.float32, row_i: Singles, row_j: Singles
) -> int:
    """Apply a step to the gradient, and return the row that most wants to rise."""
    best = np.int32(-(2**31))
    for t in range(len(gradient)):
        g = gradient[t] - step * (row_i[t] - row_j[t])
        gradient[t] = g
        key = _argmax_key(g + up_mask[t], t)
        # Negative floats sort backwards as integers.
        key = np.int32(key ^ ((key >> 31) & (0x7FFFFFFF & ~_INDEX_MASK)))
        best = max(best, key)
    return int(best & _INDEX_MASK)


@inner
def _select_j(
    gradient: Singles, low_mask: Singles, diagonal: Singles, row_i: Singles, i: int
) -> tuple[int, float]:
    """The row whose fall gains most as row i rises, and the worst violation."""
    g_i, k_ii = gradient[i], diagonal[i]
    best = max_violation = np.int32(0)
    for t in range(len(gradient)):
        violation = g_i - gradient[t] + low_mask[t]
        violation = violation if violation > np.float32(0) else np.float32(0)
        curvature = k_ii + diagonal[t] - np.float32(2) * row_i[t]
        curvature = curvature if curvature > _MIN_CURVATURE else _MIN_CURVATURE
        best = max(best, _argmax_key(violation * violation / curvature, t))
        max_violation = max(max_violation, np.float32(violation).view(np.int32))
    return int(best & _INDEX_MASK), float(np.int32(max_violation).view(np.float32))


@inner
def _take_steps(
    state64: Floats,
    state32: Singles,
    sub_kernel: Singles,
    is_loaded: Ints,
    target: float,
    n_steps: int,
) -> tuple[int, int]:
    """Step until the violation is below `target`, or `n_steps` are spent, or a row is lacking.

    Returns that row, or -1, and the steps left.
    """
    m = len(is_loaded)
    gradient, diagonal, up_mask, low_mask = (
        state32[_GRADIENT, :m],
        state32[_DIAGONAL],
        state32[_UP_MASK],
        state32[_LOW_MASK],
    )
    step, row_i, row_j = 0.0, diagonal, diagonal
    while True:
        i = _update_and_select_i(gradient, up_mask, np.float32(step), row_i, row_j)
        if not is_loaded[i]:
            return i, n_steps
        row_i = sub_kernel[i * m :]
        j, violation = _select_j(gradient, low_mask, diagonal, row_i, i)
        if not violation > target or n_steps == 0:
            return -1, n_steps
        if not is_loaded[j]:
            return j, n_steps
        row_j = sub_kernel[j * m :]
        curvature = max(diagonal[i] + diagonal[j] - np.float32(2) * row_i[j], _MIN_CURVATURE)
        room_i, room_j = (
            state64[_UPPER, i] - state64[_VALUE, i],
            state64[_VALUE, j] - state64[_LOWER, j],
        )
        step = min(np.float64((gradient[i] - gradient[j]) / curvature), min(room_i, room_j))
        state64[_VALUE, i] = state64[_UPPER, i] if step == room_i else state64[_VALUE, i] + step
        state64[_VALUE, j] = state64[_LOWER, j] if step == room_j else state64[_VALUE, j] - step
        up_mask[i], low_mask[i] = _MASKED if step == room_i else np.float32(0), 0
        up_mask[j], low_mask[j] = 0, _MASKED if step == room_j else np.float32(0)
        n_steps -= 1


@inner
def solve(
    kernel: Kernel,
    gram: Gram,
    shape: BlockShape,
    size: int,
    problem: DualProblem,
    n: int,
    solver: SolverState,
) -> tuple[float, bool]:
    """Improve a feasible `problem` of n among `size` rows. Returns the bias, and success."""
    positions, lower, upper, coefficients, gradient = problem
    (
        tolerance,
        max_steps,
        cancelled,
        kkt_violation,
        candidates,
        working_set,
        state64,
        state32,
        sub_kernel,
    ) = solver
    selected, in_block, cached = working_set[0], working_set[1], gram.kernel_rows.values
    # Most rows are cached, and looking them up here spares a call with a long list of arguments.
    slot_of_row, length = gram.kernel_rows.slots[SLOT_OF_ROW], round_up(size, ROW_MULTIPLE)
    n_working = n_steps = 0
    while True:
        n_working, g_max, g_min = _choose_working_set(
            problem, n, kkt_violation, candidates, selected, n_working
        )
        # Chasing a tolerance below the kernel's rounding can take millions of idle steps.
        rounding_error = _FLOAT32_ROUNDOFF * _norm(coefficients, n)
        tol = max(tolerance, min(rounding_error, 1e-3)) if n_steps > 100 * n else tolerance
        if not g_max - g_min > tol or n_steps >= max_steps or cancelled[0]:
            break

        m = round_up(n_working, _WORKING_SET_MULTIPLE)
        is_loaded = working_set[2, :m]
        for w in range(m):
            t = selected[min(w, n_working - 1)]
            in_block[w], is_loaded[w] = positions[t], False
            state64[_VALUE, w], state64[_LOWER, w], state64[_UPPER, w] = (
                coefficients[t],
                lower[t],
                upper[t],
            )
            # Centred, so that float32's digits go to the differences.
            state32[_GRADIENT, w], state32[_DIAGONAL, w] = (
                gradient[t] - (g_max + g_min) / 2,
                gram.diagonal[positions[t]],
            )
            state32[_UP_MASK, w] = 0 if w < n_working and coefficients[t] < upper[t] else _MASKED
            state32[_LOW_MASK, w] = 0 if w < n_working and coefficients[t] > lower[t] else _MASKED

        target = max(0.9 * tol, (1e-3 if n_working == n else _ROUND_TARGET) * (g_max - g_min))
        steps_left = 100 * m
        while True:
            missing, steps_left = _take_steps(
                state64, state32, sub_kernel, is_loaded, target, steps_left
            )
            if missing < 0:
                break
            start = slot_of_row[in_block[missing]] * length
            if start < 0:
                start = fetch_kernel_row(kernel, gram, shape, size, in_block[missing])
            for w in range(m):
                sub_kernel[np.uint64(missing * m + w)] = cached[np.uint64(start + in_block[w])]
            is_loaded[missing] = True
        n_steps += 101 * m - steps_left

        for w in range(n_working):
            change = state64[_VALUE, w] - coefficients[selected[w]]
            if change != 0:
                coefficients[selected[w]] = state64[_VALUE, w]
                start = slot_of_row[in_block[w]] * length
                if start < 0:
                    start = fetch_kernel_row(kernel, gram, shape, size, in_block[w])
                if n == size:
                    for t in range(n):
                        gradient[t] -= change * cached[np.uint64(start + t)]
                else:
                    for t in range(n):
                        gradient[t] -= change * cached[np.uint64(start + positions[t])]

    total, n_free = 0.0, 0
    for t in range(n):
        if lower[t] < coefficients[t] < upper[t]:
            total, n_free = total + gradient[t], n_free + 1
    converged = g_max - g_min <= tol and rounding_error < _MARGIN_WIDTH
    return total / n_free if n_free else (g_max + g_min) / 2, converged
