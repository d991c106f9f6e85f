"""Linear SVMs by dual coordinate descent, whose steps cost one row and need no kernel matrix.

The problem is that of `smo.py`, with K = XXᵀ + diag(d). The diagonal d stands for the part of a
kernel that the columns of X miss. In the primal, it rounds the hinge off over a width of C·d.

    C.-J. Hsieh, K.-W. Chang, C.-J. Lin, S. S. Keerthi and S. Sundararajan. A dual coordinate
    descent method for large-scale linear SVM. ICML, 2008.

No step on one variable keeps Σb = 0, so that constraint is met by the method of multipliers, whose
multiplier is the bias.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from localsvm._engine.jit import inner, inner_sum, jit, prefer_wide_vectors
from localsvm._engine.multiclass import MulticlassScheme, all_machines, set_up_problem
from localsvm._engine.panels import prefetch
from localsvm._engine.rows import PREFETCH_DISTANCE, Rows, Samples
from localsvm._engine.smo import DualProblem, SolverOptions, make_problem
from localsvm._engine.threads import Runner
from localsvm._typing import Flags, Floats, Ints, Longs, Singles

#: The penalty on (Σb)², as a share of a row's mean squared norm. Under a low C it is larger: a pass
#: that left all variables at one bound would move the bias by this many spreads of the target.
_BIAS_PENALTY, _BIAS_REACH = 0.1, 20
#: A solve that runs out of steps still counts if its duality gap is this share of the objective.
_SMALL_GAP = 0.002
_CACHE_LINE_VALUES = 16
#: Variables are visited in random order, but in runs of so many, whose rows are read in one go.
_RUN = 8


class Design(NamedTuple):
    """The columns of a linear model, with one line for each sample."""

    #: (n_samples, at least width) Only the first `width` columns count.
    dense: Singles
    width: int
    #: The further columns are the sparse ones of these rows, which `Samples.rows` indexes.
    rows: Rows
    #: (n_samples,) each: a line's squared norm, and d.
    norms: Floats
    diagonal: Floats


class LinearMachines(NamedTuple):
    """One machine for each of `all_machines`."""

    #: (n_machines, width + n_sparse)
    weights: Floats
    #: (n_machines,)
    biases: Floats
    #: (n_machines, n_samples) The signed dual coefficients.
    terms: sparse.csr_array
    #: The most steps that any machine took.
    n_steps: int
    converged: bool

    @property
    def support(self) -> Longs:
        """The samples for which any machine has a coefficient, ascending."""
        return np.flatnonzero(np.bincount(self.terms.indices))


class _Bias(NamedTuple):
    start: float
    reach: float


def train_linear(
    design: Design,
    samples: Samples,
    members: Longs,
    scheme: MulticlassScheme,
    C: float,
    options: SolverOptions,
    runner: Runner,
) -> LinearMachines:
    """Train on the samples `members`, each machine on one thread. `max_iter` must be set."""
    class_pairs, n, indices = all_machines(scheme), len(members), members.astype(np.int32)
    labels, factors = samples.labels[members], samples.weights[members]
    weights = np.zeros((len(class_pairs), design.width + design.rows.n_sparse), np.float32)
    start = float(np.median(samples.values)) if samples.is_regression else 0.0
    bias = _Bias(start, _BIAS_REACH * samples.spread())
    limits = (float(options.tol), int(options.max_iter), runner.cancelled)

    def train(problem: DualProblem, at: slice) -> tuple[float, int, bool, Floats, Ints]:
        size = _set_up(samples, indices, labels, factors, class_pairs[at.start], float(C), problem)
        positions, order = problem.positions[:size], np.empty(size, np.int32)
        positions[:] = indices[positions]
        result = _descend(design, samples.rows, problem, order, weights[at.start], bias, *limits)
        used = np.flatnonzero(problem.coefficients[:size])
        return *result, problem.coefficients[used], positions[used]

    results = runner.map_with(lambda: make_problem(n, samples, options), train, len(class_pairs), 1)
    biases, n_steps, converged, coefficients, used = zip(*results, strict=True)
    starts, shape = np.cumsum([0, *map(len, used)]), (len(class_pairs), len(samples.labels))
    terms = sparse.csr_array((np.concatenate(coefficients), np.concatenate(used), starts), shape)
    return LinearMachines(
        weights.astype(float), np.array(biases), terms, max(n_steps), all(converged)
    )


@jit
def _set_up(
    samples: Samples,
    members: Ints,
    labels: Ints,
    weights: Floats,
    class_pair: Ints,
    C: float,
    problem: DualProblem,
) -> int:
    """`set_up_problem`, for Python to call."""
    return set_up_problem(samples, members, labels, weights, class_pair, C, problem)


@jit
def _descend(
    design: Design,
    row_of_sample: Ints,
    problem: DualProblem,
    order: Ints,
    weights: Singles,
    bias: _Bias,
    tol: float,
    max_steps: int,
    cancelled: Flags,
) -> tuple[float, int, bool]:
    """Fill `weights`, from zero. Returns the bias, the steps taken and whether it converged.

    `order`, (n_variables,), is scratch space for the active variables. One that sits firmly at a
    bound rests until the others have converged.
    """
    positions, lower, upper, coefficients, linear_term, is_regression, epsilon, has_bias = problem
    dense, width, rows, norms, diagonal = design
    n, tube = len(order), epsilon if is_regression else 0.0
    penalty = room = 0.0
    for t in range(n):
        penalty += _BIAS_PENALTY * (norms[positions[t]] + diagonal[positions[t]]) / n
        room += upper[t] - lower[t]
        if is_regression:  # One variable serves both sides of the tube.
            lower[t], linear_term[t] = -upper[t], linear_term[t] + epsilon
    penalty = max(penalty, bias.reach / room) if has_bias and n else 0.0

    multiplier, total = bias.start if has_bias else 0.0, 0.0
    n_active, n_steps, last_violation, target, seed = n, 0, np.inf, np.inf, 1
    while not cancelled[0]:
        has_all, is_last = n_active == n, n_steps >= max_steps
        violation, gap, objective, n_kept = 0.0, 0.0, 0.0, 0
        if has_all:
            for t in range(n):
                order[t] = t
        seed = _shuffle(order[:n_active], seed)
        for at in range(n_active):
            t = order[at]
            ahead = positions[order[min(at + PREFETCH_DISTANCE, n_active - 1)]]
            for c in range(0, width, _CACHE_LINE_VALUES):
                prefetch((dense, ahead * dense.shape[1] + c))
            sample, value = positions[t], coefficients[t]
            entries = range(
                rows.starts[row_of_sample[sample]], rows.starts[row_of_sample[sample] + 1]
            )
            output = _dot(dense[sample][:width], weights) + multiplier + penalty * total
            for entry in entries:
                output += rows.values[entry] * weights[width + rows.columns[entry]]
            gradient = linear_term[t] - output - diagonal[sample] * value

            # What the objective gains by a small step up, and by one down.
            up = gradient - (tube if value >= 0 else -tube) if value < upper[t] else -np.inf
            down = (tube if value > 0 else -tube) - gradient if value > lower[t] else -np.inf
            gain = max(up, down)
            if gain > -last_violation:
                order[n_kept] = t
                n_kept += 1
            # An outlier must not make every gap look small.
            reward = min((linear_term[t] - multiplier) * value, bias.reach * abs(value))
            objective += reward - tube * abs(value)
            if gain <= 0:
                continue
            violation = max(violation, gain)
            gap += gain * (upper[t] - value if up > 0 else value - lower[t])
            reach = gain / (norms[sample] + diagonal[sample] + penalty)
            if up > 0:
                coefficients[t] = min(value + reach, upper[t] if value >= 0 else 0.0)
            else:
                coefficients[t] = max(value - reach, lower[t] if value <= 0 else 0.0)
            step = coefficients[t] - value
            total += step
            _add_multiple(step, dense[sample][:width], weights)
            for entry in entries:
                weights[width + rows.columns[entry]] += step * rows.values[entry]

        n_steps += n_active
        violation = max(violation, abs(penalty * total))
        multiplier += penalty * total
        if has_all:
            if violation <= tol or is_last:
                return multiplier, n_steps, violation <= tol or gap <= _SMALL_GAP * objective
            target = max(tol, violation / 10)
        n_active = n_kept if n_kept and violation > target and n_steps < max_steps else n
        last_violation = violation
    return multiplier, n_steps, False


@inner
def _shuffle(order: Ints, seed: int) -> int:
    """In runs, by Fisher and Yates with the MINSTD generator. Returns the next seed."""
    for run in range(len(order) // _RUN - 1, 0, -1):
        seed = seed * 48271 % 2147483647
        here, there = run * _RUN, ((seed * (run + 1)) >> 31) * _RUN
        for t in range(_RUN):
            order[here + t], order[there + t] = order[there + t], order[here + t]
    return seed


@inner_sum
def _dot(line: Singles, weights: Singles) -> float:
    prefer_wide_vectors(())
    total = np.float32(0)
    for c in range(len(line)):
        total += line[c] * weights[c]
    return float(total)


@inner
def _add_multiple(factor: float, line: Singles, weights: Singles) -> None:
    prefer_wide_vectors(())
    for c in range(len(line)):
        weights[c] += np.float32(factor) * line[c]
