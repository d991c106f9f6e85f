"""Least-squares local models: kernel ridge regression on labels of ±1, one class against the rest.

Where classes overlap they rank rows better than the hinge loss, which is flat on both sides of
the margin. A large neighbourhood fits all its rows, but with a bounded number of them, the
landmarks, as the basis (the Nyström method).
"""

from collections.abc import Sequence

import numpy as np

from localsvm._engine import (
    LAPLACE,
    NO_ORIGIN,
    REST,
    IndexLists,
    Kernel,
    PackedModels,
    Rows,
    Runner,
    Samples,
    TrainedModels,
    join_models,
    one_blas_thread,
    pack_model,
    select_rows,
    sparse_part,
)
from localsvm._typing import Floats, Ints

_ROWS_PER_CHUNK = 1024
# Each chunk gives a matrix of n_landmarks², so only this many are in memory before they are added.
_CHUNKS_AT_ONCE = 8
# A local gamma comes from the distances among about this many landmarks.
_GAMMA_SAMPLE = 100
# A penalty on the coefficients themselves: large ones would magnify float32's rounding.
_JITTER = 1e-3
# The relative rounding error of the float32 sums. As a ridge, it keeps them from fitting it.
_ROUNDING = 3e-5


def squared_distances(a: Rows, b: Rows) -> Floats:
    """All pairs, (len(a), len(b)), by matrix products: fast, and close enough for fitting."""
    # Any point among the rows serves as the origin; a distant one would cost digits.
    center = np.median(b.dense[:9], axis=0)
    left, right = a.dense - center, b.dense - center
    squares = left @ (-2 * right.T)
    norms = [np.einsum("ij,ij->i", part, part) for part in (left, right)]
    if a.n_sparse:
        rest = sparse_part(a), sparse_part(b)
        squares -= 2 * (rest[0] @ rest[1].T).toarray()
        norms = [
            dense + part.multiply(part).sum(axis=1) for dense, part in zip(norms, rest, strict=True)
        ]
    squares += norms[0][:, None]
    squares += norms[1]
    return np.asarray(np.maximum(squares, 0, out=squares))


def radial_values(kind: int, gamma: float, squares: Floats) -> Floats:
    """The RBF or Laplace kernel's values at these squared distances, in float32."""
    scaled = np.multiply(squares, gamma, dtype=np.float32)
    if kind == LAPLACE:
        np.sqrt(scaled, out=scaled)
    # Smaller kernel values count for nothing, and their products would be slow subnormal numbers.
    np.minimum(scaled, 30, out=scaled)
    return np.asarray(np.exp(np.negative(scaled, out=scaled), out=scaled))


def train_ridge(
    rows: Rows,
    samples: Samples,
    lists: IndexLists,
    kernel: Kernel,
    Cs: Sequence[float],
    n_landmarks: int,
    runner: Runner,
    progress_title: str = "",
) -> list[TrainedModels]:
    """For each C: one model for each list of samples. Its support is its landmarks."""
    members = np.split(lists.members, lists.starts[1:-1])

    def train(model: int, threads: Runner) -> list[PackedModels]:
        return _train_one(rows, samples, members[model], kernel, Cs, n_landmarks, threads)

    with one_blas_thread():
        if len(members) == 1:
            trained = [runner.call(lambda: train(0, runner))]
        else:
            trained = runner.map(
                lambda at: train(at.start, runner.nested()), len(members), 1, progress_title
            )
    by_C = (join_models(list(models)) for models in zip(*trained, strict=True))
    return [TrainedModels.of(each, samples) for each in by_C]


def _train_one(
    rows: Rows,
    samples: Samples,
    members: Ints,
    kernel: Kernel,
    Cs: Sequence[float],
    n_landmarks: int,
    runner: Runner,
) -> list[PackedModels]:
    """One neighbourhood's model for each C. Its `support` holds samples, not yet rows."""
    own_rows, labels, weights = Samples._make(column[members] for column in samples)
    present = np.unique(labels)
    class_pairs = np.column_stack([present, np.full(len(present), REST)]).astype(np.int32)
    if len(present) == 1:
        constant = pack_model(
            NO_ORIGIN, kernel.gamma, members[:0], class_pairs, np.zeros((1, 0)), np.ones(1)
        )
        return [constant] * len(Cs)
    if len(present) == 2:
        class_pairs = present[None]

    support = members[_choose_landmarks(labels, n_landmarks)]
    landmarks, m = select_rows(rows, samples.rows[support]), len(support)
    among_landmarks = squared_distances(landmarks, landmarks)
    gamma = _local_gamma(kernel, among_landmarks)
    penalty = radial_values(kernel.kind, gamma, among_landmarks).astype(float)
    # Centring by about the mean keeps float32 from spending its digits on what all rows share.
    shift = penalty.mean(axis=0).astype(np.float32)

    def cross_products(start: int) -> Floats:
        """D'WD for a chunk of rows, where D's columns are m kernel values, a 1 and the targets."""
        chunk = slice(start, start + _ROWS_PER_CHUNK)
        squares = squared_distances(select_rows(rows, own_rows[chunk]), landmarks)
        design = np.ones((len(squares), m + 1 + len(class_pairs)), np.float32)
        np.subtract(radial_values(kernel.kind, gamma, squares), shift, out=design[:, :m])
        design[:, m + 1 :] = np.where(labels[chunk, None] == class_pairs[:, 0], 1, -1)
        design *= np.sqrt(weights[chunk, None], dtype=np.float32)
        return np.asarray(design.T @ design)

    def on_threads(starts: range) -> list[Floats]:
        return runner.map(lambda at: cross_products(starts[at.start]), len(starts), 1)

    starts = range(0, len(members), _ROWS_PER_CHUNK)
    total = np.zeros((m + 1 + len(class_pairs),) * 2)
    for first in range(0, len(starts), _CHUNKS_AT_ONCE):
        for part in on_threads(starts[first : first + _CHUNKS_AT_ONCE]):
            total += part
    penalty.flat[:: m + 1] += _JITTER
    total[range(m), range(m)] += _ROUNDING * total.diagonal()[:m].mean()

    def solve(at: slice) -> PackedModels:
        system = total[: m + 1, : m + 1].copy()
        system[:m, :m] += penalty / Cs[at.start]
        solution = np.asarray(np.linalg.solve(system, total[: m + 1, m + 1 :]), np.float64)
        coefficients, biases = solution[:m], solution[m] - shift @ solution[:m]
        return pack_model(
            int(samples.rows[support[0]]), gamma, support, class_pairs, coefficients.T, biases
        )

    return runner.map(solve, len(Cs), 1)


def _choose_landmarks(labels: Ints, count: int) -> Ints:
    """At random, but with classes nearer to balance, so that rare ones have landmarks too."""
    draws = np.random.default_rng(0).exponential(size=len(labels))
    return np.argsort(draws * np.bincount(labels)[labels] ** 0.5)[:count].astype(np.int32)


def _local_gamma(kernel: Kernel, squares: Floats) -> float:
    """The neighbourhood's gamma, from the squared distances among its landmarks."""
    step = len(squares) // _GAMMA_SAMPLE + 1
    pairs = squares[::step, ::step]
    pairs = pairs[pairs > 1e-12 * pairs.max()]
    if not (kernel.quantile and len(pairs)):
        return kernel.gamma
    return kernel.gamma / (2 * float(np.quantile(pairs, kernel.quantile)))
