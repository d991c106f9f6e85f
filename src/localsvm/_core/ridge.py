"""Least-squares local models: kernel ridge regression on labels of ±1, one class against the rest.

Where classes overlap they rank rows better than the hinge loss, which is flat on both sides of
the margin. A large neighbourhood fits all its rows, but through a bounded number of landmarks.
"""

from collections.abc import Sequence

import numpy as np

from localsvm._engine import (
    LAPLACE,
    REST,
    Kernel,
    PackedModels,
    Rows,
    Runner,
    SampleLists,
    Samples,
    join_models,
    one_blas_thread,
    select_rows,
    sparse_part,
)
from localsvm._typing import Floats, Ints

_ROWS_PER_CHUNK = 1024
_WIDTH_SAMPLE = 100
# A penalty on the coefficients themselves: large ones would magnify float32's rounding.
_JITTER = 1e-3
_ROUNDING = 3e-5


def squared_distances(a: Rows, b: Rows) -> Floats:
    """All pairs, by matrix products: fast, and close enough for fitting."""
    center = np.median(b.dense[:9], axis=0)
    left, right = a.dense - center, b.dense - center
    squares = left @ (-2 * right.T)
    own = [np.einsum("ij,ij->i", part, part) for part in (left, right)]
    if a.n_sparse:
        rest = sparse_part(a), sparse_part(b)
        squares -= 2 * (rest[0] @ rest[1].T).toarray()
        own = [
            norms + part.multiply(part).sum(axis=1) for norms, part in zip(own, rest, strict=True)
        ]
    squares += own[0][:, None]
    squares += own[1]
    return np.asarray(np.maximum(squares, 0, out=squares))


def radial_values(kind: int, gamma: float, squares: Floats) -> Floats:
    scaled = np.multiply(squares, gamma, dtype=np.float32)
    if kind == LAPLACE:
        np.sqrt(scaled, out=scaled)
    # Values below this count for nothing, and their products would be slow subnormal numbers.
    np.minimum(scaled, 30, out=scaled)
    return np.asarray(np.exp(np.negative(scaled, out=scaled), out=scaled))


def train_ridge_banks(
    rows: Rows,
    samples: Samples,
    groups: SampleLists,
    kernel: Kernel,
    costs: Sequence[float],
    n_classes: int,
    n_landmarks: int,
    runner: Runner,
    label: str = "",
) -> list[PackedModels]:
    """A bank for each C; they share the costly part."""
    lists = np.split(groups.members, groups.starts[1:-1])

    def train(members: Ints, threads: Runner) -> list[PackedModels]:
        part = Samples._make(column[members] for column in samples)
        return _train_one(rows, part, kernel, costs, n_classes, n_landmarks, threads)

    with one_blas_thread():
        if len(lists) == 1:
            return runner.call(lambda: train(lists[0], runner))
        models = runner.map(
            lambda at: train(lists[at.start], runner.nested()), len(lists), 1, label
        )
    return [join_models(list(banks)) for banks in zip(*models, strict=True)]


def _train_one(
    rows: Rows,
    samples: Samples,
    kernel: Kernel,
    costs: Sequence[float],
    n_classes: int,
    n_landmarks: int,
    runner: Runner,
) -> list[PackedModels]:
    present = np.unique(samples.labels)
    sides = np.column_stack([present, np.full(len(present), REST)]).astype(np.int32)
    if len(present) == 1:
        return [
            _as_bank(kernel.gamma, samples.rows[:0], sides, np.zeros((0, 1)), np.ones(1))
        ] * len(costs)
    if len(present) == 2:
        sides = present[None]

    support = samples.rows[_choose_landmarks(samples.labels, n_landmarks)]
    landmarks = select_rows(rows, support)
    among = squared_distances(landmarks, landmarks)
    gamma = _settle_width(kernel, among)
    penalty = radial_values(kernel.kind, gamma, among).astype(float)
    # Nearly the mean: without it, float32 would spend its digits on what all rows share.
    shift = penalty.mean(axis=0).astype(np.float32)
    m = len(support)

    def moments(at: slice) -> Floats:
        chunk = slice(at.start * _ROWS_PER_CHUNK, at.stop * _ROWS_PER_CHUNK)
        squares = squared_distances(select_rows(rows, samples.rows[chunk]), landmarks)
        design = np.ones((len(squares), m + 1 + len(sides)), np.float32)
        np.subtract(radial_values(kernel.kind, gamma, squares), shift, out=design[:, :m])
        design[:, m + 1 :] = np.where(samples.labels[chunk, None] == sides[:, 0], 1, -1)
        design *= np.sqrt(samples.weights[chunk, None], dtype=np.float32)
        return np.asarray(design.T @ design)

    n_chunks = -(-len(samples.rows) // _ROWS_PER_CHUNK)
    total = np.zeros((m + 1 + len(sides),) * 2)
    for first in range(0, n_chunks, 8):
        for part in runner.map(
            lambda at, first=first: moments(slice(first + at.start, first + at.stop)),  # type: ignore[misc]
            min(8, n_chunks - first),
            1,
        ):
            total += part
    penalty.flat[:: m + 1] += _JITTER
    # The sums' rounding grows with the rows; unchecked, it would be fitted as if it were signal.
    total[range(m), range(m)] += _ROUNDING * total.diagonal()[:m].mean()

    def solve(at: slice) -> PackedModels:
        system = total[: m + 1, : m + 1].copy()
        system[:m, :m] += penalty / costs[at.start]
        solution = np.asarray(np.linalg.solve(system, total[: m + 1, m + 1 :]), np.float64)
        return _as_bank(gamma, support, sides, solution[:m], solution[m] - shift @ solution[:m])

    return runner.map(solve, len(costs), 1)


def _choose_landmarks(labels: Ints, count: int) -> Ints:
    """At random, but with classes nearer to balance, so that rare ones have landmarks too."""
    keys = (
        np.random.default_rng(0).exponential(size=len(labels)) * np.bincount(labels)[labels] ** 0.5
    )
    return np.argsort(keys)[:count].astype(np.int32)


def _settle_width(kernel: Kernel, among: Floats) -> float:
    step = len(among) // _WIDTH_SAMPLE + 1
    pairs = among[::step, ::step]
    pairs = pairs[pairs > 1e-12 * pairs.max()]
    if not (kernel.quantile and len(pairs)):
        return kernel.gamma
    return kernel.gamma / (2 * float(np.quantile(pairs, kernel.quantile)))


def _as_bank(
    gamma: float, support: Ints, sides: Ints, coefficients: Floats, biases: Floats
) -> PackedModels:
    m, n_machines = coefficients.shape
    return PackedModels(
        origins=support[:1] if m else np.full(1, -1, np.int32),
        gammas=np.array([gamma]),
        support_starts=np.array([0, m]),
        support=support,
        machine_starts=np.array([0, n_machines]),
        sides=sides,
        biases=biases,
        term_starts=np.arange(n_machines + 1) * m,
        places=np.tile(np.arange(m, dtype=np.int32), n_machines),
        coefficients=coefficients.T.flatten(),
    )
