"""Both solvers against a general optimiser, with a baseline, without a bias, or on features."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics.pairwise import pairwise_kernels
from sklearn.svm import SVC, SVR

from localsvm._engine import (
    LINEAR,
    POLY,
    RBF,
    Design,
    IndexLists,
    Kernel,
    MulticlassScheme,
    Runner,
    Samples,
    SolverOptions,
    all_machines,
    make_rows,
    score_models,
    train_linear,
    train_svms,
    whitened_kernel_matrix,
)
from tests.naive.correction import solve_dual

N = 70
RNG = np.random.default_rng(0)
X, WEIGHTS = RNG.normal(size=(N, 3)), RNG.uniform(0.2, 2, N)
ROWS, EVERY = make_rows(X), np.arange(N, dtype=np.int32)
KERNELS = {
    "linear": Kernel(LINEAR, coef0=1.0),
    "poly": Kernel(POLY, 0.3, 2, 1.0),
    "rbf": Kernel(RBF, 0.7),
}
SCHEMES = {
    "two classes": MulticlassScheme(2, False, False),
    "pairs": MulticlassScheme(4, False, True),
    "the rest": MulticlassScheme(4, True, False),
}
ORIGIN = min(range(0, N, 12), key=lambda row: np.linalg.norm(X[::12] - X[row], axis=1).sum())
NO_BIAS = SolverOptions(tol=1e-5, has_bias=False)


def gram(name):
    if name == "linear":  # It is centred on one of the rows.
        centered = X - X[ORIGIN]
        return centered @ centered.T + 1
    return pairwise_kernels(X, metric=name, filter_params=True, **KERNELS[name]._asdict())


def train(samples, kernel, scheme, options):
    lists, runner = IndexLists.from_table(EVERY[None]), Runner()
    models = train_svms(ROWS, samples, lists, kernel, scheme, 2.0, options, runner).models
    chosen = np.zeros((N, 1), np.int32)
    return score_models(models, ROWS, kernel, scheme, ROWS, chosen, runner, by_machine=True)


@pytest.mark.parametrize("scheme", SCHEMES.values(), ids=SCHEMES)
@pytest.mark.parametrize("name", KERNELS)
def test_corrections_of_classes_are_a_general_optimisers(name, scheme):
    rng, K = np.random.default_rng(1), gram(name)
    labels = rng.integers(min(3, scheme.n_classes), size=N, dtype=np.int32)  # Never class 3.
    baseline = rng.normal(0.5, 1, (N, scheme.n_classes))
    samples = Samples(EVERY, labels, WEIGHTS, baseline=baseline)
    found = train(samples, KERNELS[name], scheme, NO_BIAS)
    for outputs, (a, b) in zip(found.T, all_machines(scheme), strict=True):
        y = np.where(labels == a, 1, -1)
        p = baseline[:, a] if b < 0 else np.where(labels == a, baseline[:, b], -baseline[:, a])
        bounds = 2 * WEIGHTS * ((labels == a) | (labels == b) | (b < 0))
        expected = K @ (y * solve_dual(np.outer(y, y) * K, 1 - y * p, bounds))
        assert abs(expected).max() > 0.1
        assert_allclose(outputs, expected, atol=0.01)


@pytest.mark.parametrize("name", KERNELS)
def test_corrections_of_numbers_are_a_general_optimisers(name):
    K, (y, p) = gram(name), np.random.default_rng(2).normal(size=(2, N))
    samples = Samples(EVERY, 0 * EVERY, WEIGHTS, y, p[:, None].copy())
    options = NO_BIAS._replace(epsilon=0.3)
    found = train(samples, KERNELS[name], MulticlassScheme(1, True, False), options)
    sides = np.block([[K, -K], [-K, K]])
    alpha = solve_dual(sides, np.append(y - p, p - y) - 0.3, np.tile(2 * WEIGHTS, 2))
    assert_allclose(found[:, 0], K @ (alpha[:N] - alpha[N:]), atol=0.01)


@pytest.mark.parametrize("name", KERNELS)
def test_with_a_bias_and_a_baseline_of_zero_a_correction_is_the_plain_svm(name):
    samples = Samples(EVERY, (X[:, 0] * X[:, 1] > 0).astype(np.int32), WEIGHTS)
    plain, corrected = (
        train(each, KERNELS[name], SCHEMES["two classes"], SolverOptions())
        for each in (samples, samples._replace(baseline=np.zeros((N, 2))))
    )
    assert_array_equal(corrected, plain)


@pytest.mark.parametrize("is_regression", [False, True])
@pytest.mark.parametrize("own_part", [0.0, 0.5])
def test_the_linear_solver_is_libsvm_with_a_larger_diagonal(is_regression, own_part):
    y = X @ [1, -1, 0.5] + 2 + np.random.default_rng(3).normal(size=N)
    if is_regression:
        samples, exact = Samples(EVERY, 0 * EVERY, WEIGHTS, y), SVR(epsilon=0.2)
        scheme, epsilon, sign = MulticlassScheme(1, True, False), 0.2, 1
    else:
        y = (y > 1).astype(np.int32)
        samples, exact = Samples(EVERY, y, WEIGHTS), SVC()
        scheme, epsilon, sign = SCHEMES["two classes"], 0, -1
    design = Design(X.astype(np.float32), 3, ROWS, (X**2).sum(axis=1), np.full(N, own_part))
    options = SolverOptions(tol=1e-4, max_iter=10**7, epsilon=epsilon)
    found = train_linear(design, samples, np.arange(N), scheme, 2.0, options, Runner())

    exact.set_params(kernel="precomputed", C=2, tol=1e-6)
    exact.fit(X @ X.T + own_part * np.eye(N), y, WEIGHTS)
    assert found.converged
    assert_allclose(sign * found.weights, exact.dual_coef_ @ X[exact.support_], atol=2e-3)
    assert_allclose(sign * found.biases, exact.intercept_, atol=2e-3)
    assert set(found.support) == set(exact.support_)


def test_the_linear_solver_ends_though_every_variable_rests_at_a_bound():
    labels = (np.arange(N) < 3).astype(np.int32)
    design = Design(np.zeros((N, 1), np.float32), 1, ROWS, np.zeros(N), np.ones(N))
    problem = (design, Samples(EVERY, labels, WEIGHTS), np.arange(N), SCHEMES["two classes"], 0.01)
    found = train_linear(*problem, SolverOptions(tol=1e-4, max_iter=10**6), Runner())
    assert found.converged
    assert_allclose(found.biases, 1, atol=0.01)


@pytest.mark.parametrize("name", ["poly", "rbf"])
@pytest.mark.parametrize("n_landmarks", [1, 32, 45])
def test_whitened_kernel_values_are_numpys(name, n_landmarks):
    rng, landmarks = np.random.default_rng(4), make_rows(X[:n_landmarks])
    shift, whitening = rng.random(n_landmarks), np.triu(rng.normal(size=(n_landmarks,) * 2))
    found = whitened_kernel_matrix(
        KERNELS[name], ROWS, EVERY, landmarks, shift, whitening, Runner()
    )
    expected = (gram(name)[:, :n_landmarks] - shift) @ whitening
    assert_allclose(found[:, :n_landmarks], expected, atol=1e-3)


@pytest.mark.parametrize("has_bias", [True, False])
def test_a_long_problem_reaches_the_same_solution(has_bias):
    """It computes its working set's kernel matrix apart, and with any threads and cache alike."""
    rng, n = np.random.default_rng(5), 17_000
    points = rng.normal(size=(n, 2))
    labels = (points[:, 0] * points[:, 1] + 0.02 * rng.normal(size=n) > 0).astype(np.int32)
    rows, every, scheme = make_rows(points), np.arange(n, dtype=np.int32), SCHEMES["two classes"]
    problem = (rows, Samples(every, labels, np.ones(n)), IndexLists.from_table(every[None]))
    one, two = (
        train_svms(*problem, KERNELS["rbf"], scheme, 1.0, options, Runner(n_threads)).models
        for n_threads, options in [
            (1, SolverOptions(has_bias=has_bias)),
            (2, SolverOptions(has_bias=has_bias, cache_bytes=5e6)),
        ]
    )
    assert_array_equal(one.coefficients, two.coefficients)
    K = pairwise_kernels(points, points[one.support], metric="rbf", gamma=0.7)
    margins, alpha = (1 - 2 * labels) * (K @ one.coefficients + one.biases), np.zeros(n)
    alpha[one.support] = abs(one.coefficients)
    assert margins[alpha < 1].min() > 0.995
    assert margins[alpha > 0].max() < 1.005
    assert (one.biases[0] != 0) == has_bias
