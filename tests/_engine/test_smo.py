import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from sklearn.metrics.pairwise import pairwise_kernels

from localsvm._engine.kernels import LINEAR, POLY, RBF, Kernel
from localsvm._engine.multiclass import MulticlassScheme
from localsvm._engine.rows import make_rows
from localsvm._engine.scoring import score_models
from localsvm._engine.smo import SolverOptions
from localsvm._engine.threads import Runner
from localsvm._engine.training import IndexLists, Samples, train_svms

KERNELS = {"linear": Kernel(LINEAR), "poly": Kernel(POLY, 0.3, 3, 1.0), "rbf": Kernel(RBF, 0.7)}
BINARY = MulticlassScheme(2, one_vs_rest=False, votes=False)


def train(X, labels, weights, kernel, C, **options):
    indices = np.arange(len(X), dtype=np.int32)
    samples = Samples(indices, labels.astype(np.int32), weights)
    sample_lists = IndexLists.from_table(indices[None])
    options = SolverOptions(**options)
    return train_svms(make_rows(X), samples, sample_lists, kernel, BINARY, C, options, Runner())[0]


def make_problem(seed, n, digits=8):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, 3)).round(digits)
    labels = X[:, 0] * X[:, 1] + X[:, 2] + rng.normal(size=n) > 0
    labels[:2] = False, True
    return X, labels, rng.uniform(0.1, 3, n)


@settings(max_examples=60, derandomize=True, deadline=None)
@given(
    seed=st.integers(0, 1000),
    n=st.sampled_from([2, 3, 31, 33, 97, 400, 1500]),
    digits=st.sampled_from([0, 8]),
    name=st.sampled_from(list(KERNELS)),
    C=st.sampled_from([0.01, 1.0, 20.0]),
)
def test_solutions_meet_the_kkt_conditions(seed, n, digits, name, C):
    X, labels, weights = make_problem(seed, n, digits)
    kernel = KERNELS[name]
    models = train(X, labels, weights, kernel, C)
    signs = np.where(labels, -1, 1)  # The machine's positive class is the first.
    alpha = np.zeros(n)
    alpha[models.support] = models.coefficients * signs[models.support]
    assert alpha.max() > 0
    assert alpha.min() >= 0
    assert (alpha <= C * weights * (1 + 1e-12)).all()
    assert abs(alpha @ signs) < 1e-9 * alpha.sum()

    rows, model_indices = make_rows(X), np.zeros((n, 1), np.int32)
    outputs = score_models(models, rows, kernel, BINARY, rows, model_indices, Runner())[:, 0]
    K = pairwise_kernels(X, metric=name, filter_params=True, **kernel._asdict())
    assert np.ptp(outputs - K @ (alpha * signs)) < 0.01
    margins = signs * outputs
    assert (margins[alpha < C * weights * (1 - 1e-12)] > 0.995).all()
    assert (margins[alpha > 0] < 1.005).all()


@settings(max_examples=60, derandomize=True, deadline=None)
@given(
    seed=st.integers(0, 1000),
    n=st.sampled_from([2, 3, 33, 400, 1500]),
    digits=st.sampled_from([0, 8]),
    name=st.sampled_from(list(KERNELS)),
    C=st.sampled_from([0.01, 1.0, 20.0]),
    epsilon=st.sampled_from([0.0, 0.1, 1.0, 50.0]),
)
def test_regression_meets_the_kkt_conditions(seed, n, digits, name, C, epsilon):
    X, _, weights = make_problem(seed, n, digits)
    y = np.sin(X[:, 0]) + X[:, 1] * X[:, 2] + np.random.default_rng(seed).normal(0, 0.3, n)
    rows, indices, kernel = make_rows(X), np.arange(n, dtype=np.int32), KERNELS[name]
    samples, lists = Samples(indices, 0 * indices, weights, y), IndexLists.from_table(indices[None])
    scheme, options = MulticlassScheme(1, True, False), SolverOptions(epsilon=epsilon)
    models = train_svms(rows, samples, lists, kernel, scheme, C, options, Runner()).models
    beta = np.zeros(n)
    beta[models.support] = models.coefficients
    assert (abs(beta) <= C * weights * (1 + 1e-12)).all()
    assert abs(beta.sum()) <= 1e-9 * abs(beta).sum()

    outputs = score_models(models, rows, kernel, scheme, rows, 0 * indices[:, None], Runner())[:, 0]
    K = pairwise_kernels(X, metric=name, filter_params=True, **kernel._asdict())
    assert np.ptp(outputs - K @ beta) < 0.01
    residuals, is_below_bound = y - outputs, abs(beta) < C * weights * (1 - 1e-12)
    assert (abs(residuals[is_below_bound]) < epsilon + 0.005).all()
    assert ((residuals * np.sign(beta))[beta != 0] > epsilon - 0.005).all()


@pytest.mark.parametrize("cache_bytes", [1, 50_000])
def test_a_small_kernel_cache_changes_nothing(cache_bytes):
    problem = (*make_problem(0, 600), KERNELS["rbf"], 5.0)
    expected = train(*problem)
    assert_array_equal(train(*problem, cache_bytes=cache_bytes).coefficients, expected.coefficients)
