"""The Local Model SVM: a kernel expansion without a bias, added to the rules' ±1.

With signed coefficients b = y·α and the rules' predictions p:

    maximise    (y − p)'b − ½ b'Kb
    subject to  lower ≤ b ≤ upper

The method is that of

    S. Rüping. Globalization of Local Models with SVMs.

The gradient is g = y − p − Kb, so a sample that the rules get right stays at zero until a
neighbour's correction pushes it towards the wrong side.

Without a bias there is no equality constraint, so a step may move a single coefficient. With a wide
kernel such steps keep undoing each other, so a step also moves a second coefficient the opposite
way whenever that gains more. The solver assumes a kernel whose diagonal is 1, such as RBF.
"""

import numpy as np

from localsvm._engine.block import BlockShape
from localsvm._engine.gram import (
    SLOT_OF_ROW,
    batch_size,
    fetch_kernel_row,
    resolve_local_gamma,
    set_kernel,
)
from localsvm._engine.jit import inner, jit
from localsvm._engine.kernels import Kernel
from localsvm._engine.multiclass import REST, MulticlassScheme
from localsvm._engine.packed_models import PackedModels, join_models, pack_model
from localsvm._engine.rows import IndexLists, Rows
from localsvm._engine.smo import DualProblem, SolverOptions
from localsvm._engine.threads import Runner
from localsvm._engine.training import (
    Samples,
    TrainedModels,
    Workspace,
    load_block,
    load_samples,
    train_in_chunks,
)
from localsvm._typing import Floats, Ints, Singles

#: Larger chunks mean fewer calls, and smaller ones a smoother progress bar.
_MODELS_PER_CHUNK = 32
#: The low bits of a float64 in which `_argmax_key` keeps an index.
_INDEX_MASK = (1 << 32) - 1
#: LIBSVM's TAU: replaces a curvature that is not positive.
_MIN_CURVATURE = 1e-12


def train_corrections(
    rows: Rows,
    samples: Samples,
    rule_prediction: Ints,
    sample_lists: IndexLists,
    kernel: Kernel,
    scheme: MulticlassScheme,
    C: float,
    options: SolverOptions,
    runner: Runner,
    progress_title: str = "",
) -> TrainedModels:
    """Train one Local Model SVM on each of `sample_lists`.

    `rule_prediction`, (n_samples,), is the class that the rules give each sample. Two classes get
    one machine, with class 1 positive. With more, every model has a one-vs-rest machine for every
    class, so that the correction of a class it never saw is zero.
    """
    n_classes = scheme.n_classes
    pairs = [(1, 0)] if n_classes == 2 else [(c, REST) for c in range(n_classes)]
    class_pairs = np.array(pairs, np.int32)
    biases = np.zeros(len(class_pairs))

    def train_chunk(workspace: Workspace, chunk: slice) -> tuple[PackedModels, bool]:
        parts, all_converged = [], True
        for model in range(chunk.start, chunk.stop):
            start, stop = sample_lists.starts[model : model + 2]
            members = sample_lists.members[start:stop]
            coefficients = np.zeros((len(class_pairs), len(members)))
            origin, gamma, converged = _train(
                samples, rule_prediction, members, class_pairs, kernel, C, workspace, coefficients
            )
            parts.append(pack_model(origin, gamma, members, class_pairs, coefficients, biases))
            all_converged &= converged
        return join_models(parts), all_converged

    models, _ = train_in_chunks(
        train_chunk,
        rows,
        samples,
        sample_lists,
        n_classes,
        options,
        runner,
        max_chunk_size=_MODELS_PER_CHUNK,
        progress_title=progress_title,
        warning="The correction did not converge. Try scaling the columns, or a lower C.",
    )
    return TrainedModels.of(models, samples)


@inner
def _argmax_key(value: float, index: int) -> int:
    """The float64 version of `smo._argmax_key`."""
    return int((np.float64(value).view(np.int64) & ~_INDEX_MASK) | index)


@inner
def _update_and_select_i(problem: DualProblem, step: float, row: Singles) -> int:
    """Subtract `step * row` from the gradient; return the worst KKT violator, or -1 if none."""
    best = 0
    for t in range(len(row)):
        g = problem.gradient[t] - step * row[t]
        problem.gradient[t] = g
        value, lower, upper = problem.coefficients[t], problem.lower[t], problem.upper[t]
        can_move = ((g > 0) & (value < upper)) | ((g < 0) & (value > lower))
        best = max(best, _argmax_key(abs(g) if can_move else 0.0, t))
    return best & _INDEX_MASK if best > _INDEX_MASK else -1


@inner
def _select_j(
    problem: DualProblem, bounds_j: Floats, sign: float, kkt_violation: float, row: Singles
) -> int:
    """The j that gains most by moving opposite to i, or -1 if moving i alone gains more.

    i moves in the direction `sign`, and `row`, (size,), is its kernel row. `bounds_j` holds the
    bounds towards which j would move.
    """
    best = 0
    for t in range(len(row)):
        pair_violation = kkt_violation - sign * problem.gradient[t]
        gain = pair_violation * pair_violation / max(2.0 - 2.0 * row[t], _MIN_CURVATURE)
        can_move = (pair_violation > 0) & (problem.coefficients[t] != bounds_j[t])
        best = max(best, _argmax_key(gain if can_move else 0.0, t))
    return (
        best & _INDEX_MASK if best > _argmax_key(kkt_violation * kkt_violation, _INDEX_MASK) else -1
    )


@inner
def _fetch_row(kernel: Kernel, shape: BlockShape, size: int, workspace: Workspace, i: int) -> int:
    """As `fetch_kernel_row`. A batch is filled with the worst violators that have not yet moved."""
    problem, gram = workspace.problem, workspace.gram
    is_batched = gram.kernel_rows.slots[SLOT_OF_ROW, i] < 0 and batch_size(gram, shape) > 1
    priorities = workspace.solver.kkt_violation[0][: size if is_batched else 0]
    for t in range(len(priorities)):
        priorities[t] = problem.gradient[t] if problem.upper[t] > 0 else -problem.gradient[t]
    return fetch_kernel_row(kernel, gram, shape, size, i, problem.positions, priorities)


@inner
def _solve(kernel: Kernel, shape: BlockShape, size: int, workspace: Workspace, i: int) -> bool:
    """Optimise `workspace.problem` in place; return False if the step limit was reached.

    i is the first variable to move: a sample that the rules get wrong, or -1 if there is none.
    """
    problem, cached = workspace.problem, workspace.gram.kernel_rows.values
    coefficients = problem.coefficients
    for _ in range(workspace.solver.max_steps):
        if (
            i < 0
            or not abs(problem.gradient[i]) > workspace.solver.tol
            or workspace.solver.cancelled[0]
        ):
            return True
        sign, kkt_violation = 1.0 if problem.gradient[i] > 0 else -1.0, abs(problem.gradient[i])
        bounds_i = problem.upper if sign > 0 else problem.lower
        bounds_j = problem.lower if sign > 0 else problem.upper
        row = cached[_fetch_row(kernel, shape, size, workspace, i) :][:size]
        j = _select_j(problem, bounds_j, sign, kkt_violation, row)
        room_i = abs(bounds_i[i] - coefficients[i])
        step = min(kkt_violation, room_i)
        if j >= 0:
            curvature = max(2.0 - 2.0 * row[j], _MIN_CURVATURE)
            room_j = abs(bounds_j[j] - coefficients[j])
            step = min(
                (kkt_violation - sign * problem.gradient[j]) / curvature, min(room_i, room_j)
            )
            coefficients[j] = bounds_j[j] if step == room_j else coefficients[j] - sign * step
        coefficients[i] = bounds_i[i] if step == room_i else coefficients[i] + sign * step
        if j >= 0:
            for t in range(size):
                problem.gradient[t] -= sign * step * row[t]
            row, sign = cached[_fetch_row(kernel, shape, size, workspace, j) :][:size], -sign
        i = _update_and_select_i(problem, sign * step, row)
    return False


@jit
def _train(
    samples: Samples,
    rule_prediction: Ints,
    members: Ints,
    class_pairs: Ints,
    given_kernel: Kernel,
    C: float,
    workspace: Workspace,
    coefficients: Floats,
) -> tuple[int, float, bool]:
    """Train one model on the samples `members`, (size,), filling `coefficients`.

    `class_pairs` is (n_machines, 2), and `coefficients` is (n_machines, size). Returns the model's
    origin, its gamma, and whether all machines converged.
    """
    problem, size, converged = workspace.problem, len(members), True
    load_samples(samples, members, workspace)
    shape, origin = load_block(given_kernel.kind, workspace.gram, size)
    kernel = resolve_local_gamma(given_kernel, workspace.gram, 0, size)
    set_kernel(kernel, workspace.gram, shape, size)
    for machine in range(len(class_pairs)):
        first_error = -1
        for t in range(size - 1, -1, -1):
            is_positive = workspace.labels[t] == class_pairs[machine, 0]
            is_wrong = is_positive != (rule_prediction[members[t]] == class_pairs[machine, 0])
            bound = C * workspace.weights[t]
            problem.lower[t] = 0.0 if is_positive else -bound
            problem.upper[t] = bound if is_positive else 0.0
            problem.positions[t], problem.coefficients[t] = t, 0.0
            problem.gradient[t] = 0.0 if not is_wrong else 2.0 if is_positive else -2.0
            first_error = t if is_wrong else first_error
        converged &= _solve(kernel, shape, size, workspace, first_error)
        for t in range(size):
            coefficients[machine, t] = problem.coefficients[t]
    return origin, kernel.gamma, converged
