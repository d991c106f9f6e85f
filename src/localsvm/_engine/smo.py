"""The dual problems of C-SVC and ε-SVR, solved by sequential minimal optimisation (SMO).

With signed coefficients b = y·α, and p for what an earlier model already predicts, if any:

    maximise    (y − p)'b − ½ b'Kb
    subject to  lower ≤ b ≤ upper  and, if the machine has a bias,  Σb = 0

The bounds are [0, C·weight] for a positive sample and [−C·weight, 0] for a negative one, and the
gradient is g = y − p − Kb. Let I_up be the variables below their upper bound, I_low those above
their lower bound. As in LIBSVM, the solver stops when the KKT violation, max(g over I_up) − min(g
over I_low), is at most `tol`. Each step raises one b_i and lowers one b_j, chosen by the
second-order rule of

    R.-E. Fan, P.-H. Chen and C.-J. Lin. Working set selection using second order information
    for training support vector machines. JMLR 6, 2005.

ε-SVR has the same form, with two variables a row: one in [0, C·weight] with y − ε in place of y,
and one in [−C·weight, 0] with y + ε. At most one of them is ever non-zero, so a row keeps only one,
and changes it for the other while it is zero. That halves the problem.

Without a bias this is Rüping's Local Model SVM. The working set then has one more variable, the
slack, which is unbounded and has no kernel values. It takes up Σb, so a step that pairs another
variable with it moves that one alone.

Most variables never move, so the solver works in rounds. A round selects a working set of the free
variables and the worst violators, takes SMO steps on it in float32, and then updates the whole
gradient in float64.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np

from localsvm._engine.block import BlockShape, aligned_singles
from localsvm._engine.callbacks import NO_CALLBACK, Callback, call_address, on_each_thread
from localsvm._engine.candidates import Candidates, make_candidates, push_candidate, quickselect
from localsvm._engine.gram import (
    IS_RECENT,
    MAX_SUB_KERNEL,
    SLOT_OF_ROW,
    Gram,
    batch_size,
    compute_sub_kernel,
    fetch_kernel_row,
)
from localsvm._engine.jit import inner, inner_sum, jit, prefer_wide_vectors
from localsvm._engine.kernels import RADIAL, Kernel
from localsvm._engine.panels import PANEL_ROWS, round_up
from localsvm._engine.rows import Samples
from localsvm._engine.threads import Runner
from localsvm._typing import Flags, Floats, Ints, Longs, Singles

#: `_argmax_key` keeps an index in this many low bits of a float32. More would allow a larger
#: working set, but compare values less precisely.
_INDEX_BITS = 10
_MAX_WORKING_SET = 1 << _INDEX_BITS
assert _MAX_WORKING_SET <= MAX_SUB_KERNEL  # Compiled code checks no bounds.
_INDEX_MASK = _MAX_WORKING_SET - 1
#: Working sets are padded to whole SIMD vectors.
_WORKING_SET_MULTIPLE = 32
#: The fewest violators that join the working set in a round. More make rounds fewer but slower.
_MIN_NEW_VARIABLES = 48
#: A large problem takes more, since each round passes over all its variables and all its rows.
_ROWS_PER_NEW_VARIABLE = 128
#: From so many variables on, the kernel matrix of a working set is computed on its own.
_MIN_LONG_PROBLEM = 16_000
#: If the working set would leave out no more variables than this, it takes them all: the extra
#: rounds would cost more than the shorter steps save.
_MIN_LEFT_OUT = 160
#: A round ends when it has cut the violation to this share. A lower one saves rounds, but spends
#: steps on a working set that may lack the right variables.
_ROUND_TARGET = 0.07
#: Kernel rows are applied to the gradient four at a time, which quarters the passes over it.
_ROWS_PER_UPDATE = 4
#: Roughly, the kernel values in an update that repay starting threads.
_MIN_PARALLEL_UPDATE = 1 << 20
_FLOAT32_ROUNDOFF = 6e-8
#: A solve whose rounding error exceeds the distance between the margins, ±1, has not converged.
_MARGIN_WIDTH = 2.0
#: Added to a variable's score, so that it cannot be selected.
_MASKED = np.float32(-1e30)
#: LIBSVM's TAU: replaces a curvature that is not positive.
_MIN_CURVATURE = np.float32(1e-12)
#: The first index of `SolverState.state64`.
_VALUE, _LOWER, _UPPER = range(3)
#: The first index of `SolverState.state32`.
_GRADIENT, _DIAGONAL, _UP_MASK, _LOW_MASK = range(4)


class DualProblem(NamedTuple):
    """One machine's dual problem. Each array is (capacity,), with the first n entries in use.

    A variable whose bounds are both zero is a held-out sample. It takes no part in training, and
    its decision value is the bias minus its gradient.
    """

    #: Each variable's position in the block, ascending.
    positions: Ints
    lower: Floats
    upper: Floats
    #: b = y·α.
    coefficients: Floats
    gradient: Floats
    #: ε-SVR, or else C-SVC.
    is_regression: bool
    #: As in `SolverOptions`.
    epsilon: float
    has_bias: bool


class SolverOptions(NamedTuple):
    """The settings that all machines share, whatever their kernel and C."""

    tol: float = 1e-3
    #: The most steps for one machine; -1 chooses by its size.
    max_iter: int = -1
    #: The limit of each kernel cache, on each thread. A larger one recomputes fewer rows of a large
    #: problem, and costs a small one nothing, since untouched pages are never mapped.
    cache_bytes: float = 400e6
    #: The half-width of ε-SVR's tube.
    epsilon: float = 0.0
    has_bias: bool = True


class SolverState(NamedTuple):
    """Stopping criteria, and scratch space for working sets of up to m variables."""

    tol: float
    max_steps: int
    #: (1,) the `Runner`'s flag.
    cancelled: Flags
    #: (2, capacity) g for the variables in I_up, and −g for those in I_low; −inf for the rest. The
    #: two maxima add up to the KKT violation.
    kkt_violation: Floats
    #: For selecting the worst violators.
    candidates: Candidates
    #: (3, m) each working variable's index in the problem, its position in the block, and whether
    #: its row of `sub_kernel` is loaded.
    working_set: Ints
    #: (3, m) their coefficients, lower bounds and upper bounds.
    state64: Floats
    #: (4, m) their gradient, their kernel diagonal, and masks for I_up and I_low, which are 0 for
    #: members and `_MASKED` for the rest.
    state32: Singles
    #: (m, m), flattened: the working set's kernel matrix, loaded row by row on demand.
    sub_kernel: Singles
    #: (2, m) kernel rows' offsets in the cache, and their coefficients' changes.
    changes: Floats
    #: (1,) the most steps that any solve has taken.
    most_steps: Longs
    #: Updates the gradient on several threads; see `solver_on_threads`.
    callback: Callback


def make_problem(capacity: int, samples: Samples, options: SolverOptions) -> DualProblem:
    lower, upper, coefficients, gradient = (np.empty(capacity) for _ in range(4))
    positions = np.empty(capacity, np.int32)
    epsilon, has_bias = float(options.epsilon), bool(options.has_bias)
    return DualProblem(
        positions, lower, upper, coefficients, gradient, samples.is_regression, epsilon, has_bias
    )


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
        aligned_singles(4 * size).reshape(4, size),
        aligned_singles(size * size),
        np.empty((2, size)),
        np.zeros(1, np.int64),
        NO_CALLBACK,
    )


@inner
def _choose_signs(problem: DualProblem, n: int) -> float:
    """For ε-SVR: give each row at zero the one of its two variables that violates more.

    Returns the bias so far: the mean of max(g over I_up) and min(g over I_low), over both variables
    of every row.
    """
    _, lower, upper, coefficients, gradient, _, epsilon, has_bias = problem
    g_max, g_min = -np.inf, np.inf
    for t in range(n):
        value, g = coefficients[t], gradient[t]
        to_other = 2 * epsilon if value == 0 and lower[t] < upper[t] else np.inf
        g_max = max(g_max, g if value < upper[t] else g - to_other)
        g_min = min(g_min, g if value > lower[t] else g + to_other)
    middle = (g_max + g_min) / 2 if has_bias else 0.0
    for t in range(n):
        low, high = lower[t], upper[t]
        sign = 1.0 if high > 0 else -1.0
        changes = (coefficients[t] == 0) & (low < high) & (sign * (middle - gradient[t]) > epsilon)
        lower[t], upper[t] = -high if changes else low, -low if changes else high
        gradient[t] += 2 * sign * epsilon if changes else 0.0
    return float(middle)


@inner
def _choose_working_set(
    problem: DualProblem,
    n: int,
    kkt_violation: Floats,
    candidates: Candidates,
    selected: Ints,
    n_working: int,
) -> tuple[int, float, float]:
    """Replace the working set, `selected[:n_working]`, by the next one.

    Its free variables stay, up to three quarters of the largest size. The worst violators from I_up
    and I_low fill the rest in equal parts. Returns the new size, max(g over I_up) and min(g over
    I_low).
    """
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
    size = round_up(
        count + max(_MIN_NEW_VARIABLES, count // 2, n // _ROWS_PER_NEW_VARIABLE),
        _WORKING_SET_MULTIPLE,
    )
    n_slacks = int(not problem.has_bias)
    size = min(size - n_slacks if n > size + _MIN_LEFT_OUT else n, _MAX_WORKING_SET - n_slacks)
    for side in range(2):
        k, n_candidates, limit = (size - count + 1 - side) // (2 - side), 0, np.inf
        if k == 0:
            continue
        for t in range(n):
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
    g_max, g_min = (0.0, 0.0) if n_slacks else (-np.inf, np.inf)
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
    """An integer that sorts as a positive `value` does, with `index` in its low bits.

    An integer maximum vectorises, and a float arg-max does not. A near tie may go either way.
    """
    return np.int32((np.float32(value).view(np.int32) & ~_INDEX_MASK) | index)


@inner
def _update_and_select_i(
    gradient: Singles, up_mask: Singles, step: np.float32, row_i: Singles, row_j: Singles
) -> int:
    """Apply the last step to `gradient`, (m,), and return its arg-max over I_up."""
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
    """The j in I_low that gains most with i, to second order, and the largest KKT violation."""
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
    """Take SMO steps on the working set until its KKT violation is at most `target`.

    Stops early after `n_steps`, or on needing a row of `sub_kernel` that is not loaded. Returns
    that row, or -1, and the number of steps left.
    """
    prefer_wide_vectors(())
    m = len(is_loaded)
    gradient, diagonal = state32[_GRADIENT, :m], state32[_DIAGONAL]
    up_mask, low_mask = state32[_UP_MASK], state32[_LOW_MASK]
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
        room_i = state64[_UPPER, i] - state64[_VALUE, i]
        room_j = state64[_VALUE, j] - state64[_LOWER, j]
        step = min(np.float64((gradient[i] - gradient[j]) / curvature), min(room_i, room_j))
        state64[_VALUE, i] = state64[_UPPER, i] if step == room_i else state64[_VALUE, i] + step
        state64[_VALUE, j] = state64[_LOWER, j] if step == room_j else state64[_VALUE, j] - step
        up_mask[i], low_mask[i] = _MASKED if step == room_i else np.float32(0), 0
        up_mask[j], low_mask[j] = 0, _MASKED if step == room_j else np.float32(0)
        n_steps -= 1


@inner
def _add_slack(
    state64: Floats, state32: Singles, sub_kernel: Singles, is_loaded: Ints, w: int
) -> None:
    """Make the working variable `w` the slack."""
    m = len(is_loaded)
    state64[_VALUE, w], state64[_LOWER, w], state64[_UPPER, w] = 0.0, -np.inf, np.inf
    for field in range(len(state32)):
        state32[field, w] = 0
    for t in range(m):
        sub_kernel[w * m + t] = sub_kernel[t * m + w] = 0
    is_loaded[w] = True


@inner
def _measure_violations(state32: Singles, out: Floats) -> None:
    """Write how far each working variable violates the KKT conditions to `out`, (n_working,)."""
    gradient, up_mask, low_mask = state32[_GRADIENT], state32[_UP_MASK], state32[_LOW_MASK]
    g_max = neg_g_min = _MASKED
    for w in range(len(out)):
        g_max = max(g_max, gradient[w] + up_mask[w])
        neg_g_min = max(neg_g_min, low_mask[w] - gradient[w])
    for w in range(len(out)):
        g = gradient[w] - (g_max - neg_g_min) / 2
        out[w] = max(g + up_mask[w], low_mask[w] - g)


@inner
def _update_gradient(
    problem: DualProblem,
    cached: Singles,
    changes: Floats,
    count: int,
    is_whole: bool,
    first: int,
    last: int,
) -> None:
    """Apply `count` of `changes` to the variables from `first` to `last`, four rows at a time.

    `is_whole` says that the problem has every position of the block.
    """
    prefer_wide_vectors(())
    gradient, positions = problem.gradient[first:last], problem.positions[first:last]
    for at in range(0, count, _ROWS_PER_UPDATE):
        starts, steps, rows = changes[0][at:], changes[1][at:], cached[first if is_whole else 0 :]
        a, b = rows[int(starts[0]) :], rows[int(starts[1]) :]
        c, d = rows[int(starts[2]) :], rows[int(starts[3]) :]
        p, q, r, s = steps[0], steps[1], steps[2], steps[3]
        if is_whole:
            for t in range(len(gradient)):
                gradient[t] = gradient[t] - p * a[t] - q * b[t] - r * c[t] - s * d[t]
        else:
            for t in range(len(gradient)):
                u = np.uint32(positions[t])
                gradient[t] = gradient[t] - p * a[u] - q * b[u] - r * c[u] - s * d[u]


@jit
def _update_part(
    problem: DualProblem,
    cached: Singles,
    changes: Floats,
    count: int,
    is_whole: bool,
    first: int,
    last: int,
) -> None:
    """`_update_gradient`, for Python to call."""
    _update_gradient(problem, cached, changes, count, is_whole, first, last)


@contextmanager
def solver_on_threads(
    solver: SolverState, problem: DualProblem, gram: Gram, runner: Runner
) -> Iterator[SolverState]:
    """Yield the same solver, but with its larger gradient updates shared among threads."""

    def update(part: int, arguments: list[float]) -> None:
        count, is_whole, n = map(int, arguments[:3])
        first, last = (n * end // runner.n_threads for end in (part, part + 1))
        cached = gram.kernel_rows.values
        _update_part(problem, cached, solver.changes, count, bool(is_whole), first, last)

    with on_each_thread(update, runner) as callback:
        yield solver._replace(callback=callback)


@inner
def _apply_changes(
    problem: DualProblem,
    n: int,
    is_whole: bool,
    cached: Singles,
    changes: Floats,
    count: int,
    callback: Callback,
) -> None:
    """Update the gradient of all n variables by the first `count` of `changes`."""
    for unused in range(count, round_up(count, _ROWS_PER_UPDATE)):
        changes[0, unused], changes[1, unused] = changes[0, 0], 0.0
    if callback.address and count * n >= _MIN_PARALLEL_UPDATE:
        callback.arguments[0], callback.arguments[1], callback.arguments[2] = count, is_whole, n
        call_address((callback.address,))
    else:
        _update_gradient(problem, cached, changes, count, is_whole, 0, n)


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
    """Optimise the n variables of `problem` in place. Returns the bias, and whether it converged.

    The coefficients must be feasible and agree with the gradient, so a warm start is allowed.
    `set_kernel` must have been called with the same `kernel`, `shape` and `size`.
    """
    # This also keeps it from being inlined, which made small solves up to a third slower.
    prefer_wide_vectors(())
    positions, lower, upper, coefficients, gradient, is_regression, _, has_bias = problem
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
        changes,
        most_steps,
        callback,
    ) = solver
    selected, in_block, cached = working_set[0], working_set[1], gram.kernel_rows.values
    # Most rows are cached, and looking them up here spares a call with a long list of arguments.
    slot_of_row, length = gram.kernel_rows.slots[SLOT_OF_ROW], round_up(size, PANEL_ROWS)
    is_recent = gram.kernel_rows.slots[IS_RECENT]
    is_batched = batch_size(kernel, gram, shape) > 1
    # Few of a working set's variables move, and only those need their long rows.
    is_long = n >= _MIN_LONG_PROBLEM and kernel.kind in RADIAL and not gram.rows.n_sparse
    n_working = n_steps = effort = 0
    while True:
        middle = _choose_signs(problem, n) if is_regression else 0.0
        n_working, g_max, g_min = _choose_working_set(
            problem, n, kkt_violation, candidates, selected, n_working
        )
        if has_bias and not is_regression:
            middle = (g_max + g_min) / 2
        # A tolerance below the float32 kernel's rounding error can take millions of steps that gain
        # nothing, so a solve that is taking long relaxes it.
        rounding_error = _FLOAT32_ROUNDOFF * _norm(coefficients, n)
        tol = max(tolerance, min(rounding_error, 1e-3)) if effort > 100 * n else tolerance
        if not g_max - g_min > tol or n_steps >= max_steps or cancelled[0]:
            break

        m = round_up(n_working + (not has_bias), _WORKING_SET_MULTIPLE)
        is_loaded = working_set[2, :m]
        for w in range(m):
            t = selected[min(w, n_working - 1)]
            in_block[w], is_loaded[w] = positions[t], is_long
            state64[_VALUE, w] = coefficients[t]
            state64[_LOWER, w], state64[_UPPER, w] = lower[t], upper[t]
            # Only differences between gradients matter, so centring them saves float32's precision.
            state32[_GRADIENT, w] = gradient[t] - middle
            state32[_DIAGONAL, w] = gram.diagonal[positions[t]]
            state32[_UP_MASK, w] = 0 if w < n_working and coefficients[t] < upper[t] else _MASKED
            state32[_LOW_MASK, w] = 0 if w < n_working and coefficients[t] > lower[t] else _MASKED
        if is_long:
            compute_sub_kernel(kernel, gram, in_block[:m], sub_kernel)
        if not has_bias:
            _add_slack(state64, state32, sub_kernel, is_loaded, n_working)

        has_all = n_working == n and not is_regression
        target = max(0.9 * tol, (1e-3 if has_all else _ROUND_TARGET) * (g_max - g_min))
        steps_left = n_allowed = min(100 * m, max_steps - n_steps)
        priorities = kkt_violation[0][: n_working if is_batched else 0]
        while True:
            missing, steps_left = _take_steps(
                state64, state32, sub_kernel, is_loaded, target, steps_left
            )
            if missing < 0:
                break
            start = slot_of_row[in_block[missing]] * length
            if start < 0:
                # The working set's worst violators are the likeliest to be needed next.
                _measure_violations(state32, priorities)
                start = fetch_kernel_row(
                    kernel, gram, shape, size, in_block[missing], in_block, priorities
                )
            row, sub_row = cached[start:], sub_kernel[missing * m :]
            for w in range(m):
                sub_row[w] = row[np.uint32(in_block[w])]
            if not has_bias:
                sub_row[n_working] = 0
            is_loaded[missing] = True
        n_steps += max(1, n_allowed - steps_left)
        effort += m + n_allowed - steps_left

        for w in range(len(priorities)):
            priorities[w] = state64[_VALUE, w] != coefficients[selected[w]]
        n_changes = 0
        for w in range(n_working + 1):
            change = state64[_VALUE, w] - coefficients[selected[w]] if w < n_working else 0.0
            start = slot_of_row[in_block[w]] * length if change != 0 else 0
            # A fetch may evict the rows of the changes so far.
            if start < 0 or w == n_working:
                _apply_changes(problem, n, n == size, cached, changes, n_changes, callback)
                n_changes = 0
            if start < 0:
                start = fetch_kernel_row(
                    kernel, gram, shape, size, in_block[w], in_block[w:], priorities[w:]
                )
            if change != 0:
                coefficients[selected[w]] = state64[_VALUE, w]
                is_recent[in_block[w]] = True
                changes[0, n_changes], changes[1, n_changes] = start, change
                n_changes += 1

    most_steps[0] = max(most_steps[0], n_steps)
    # As in LIBSVM, the bias is the mean gradient of the free variables, if there are any.
    total, n_free = 0.0, 0
    for t in range(n):
        if lower[t] < coefficients[t] < upper[t]:
            total, n_free = total + gradient[t], n_free + 1
    converged = g_max - g_min <= tol and rounding_error < _MARGIN_WIDTH
    return total / n_free if n_free and has_bias else middle, converged
