"""Kernel values, on every path, against float64 arithmetic."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.spatial.distance import cdist

from localsvm._engine import (
    NO_ORIGIN,
    POLY,
    RBF,
    REST,
    Kernel,
    MulticlassScheme,
    Runner,
    make_rows,
    pack_model,
    score_models,
)
from localsvm._engine.centers import find_nearest_centers
from localsvm._engine.kernels import LAPLACE


def as_rows(X, n_sparse):
    if not n_sparse:
        return make_rows(X)
    return make_rows(X[:, n_sparse:], sparse.csr_array(X[:, :n_sparse]))


def kernel_matrix(kernel, X, queries, n_sparse, n_jobs=1):
    """Read from a model that has one class for each row, whose only term is that row."""
    n = len(X)
    pairs = np.column_stack([np.arange(n), np.full(n, REST)])
    origin = NO_ORIGIN if kernel.kind == POLY else 0
    models = pack_model(origin, kernel.gamma, np.arange(n), pairs, np.eye(n), np.zeros(n))
    scheme = MulticlassScheme(n, one_vs_rest=True, votes=False)
    rows, queries = as_rows(X, n_sparse), as_rows(queries, n_sparse)
    chosen = np.zeros((len(queries.dense), 1), np.int32)
    return score_models(models, rows, kernel, scheme, queries, chosen, Runner(n_jobs))


def draw(seed, n, width, n_sparse):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, width + n_sparse))
    X[:, :n_sparse] *= rng.random((n, n_sparse)) < 0.1
    return X


@settings(max_examples=80, derandomize=True, deadline=None)
@given(
    n=st.sampled_from([1, 31, 32, 33, 100]),
    n_queries=st.sampled_from([1, 150, 800]),
    width=st.sampled_from([1, 5, 31, 32, 150]),
    n_sparse=st.sampled_from([0, 60]),
    kind=st.sampled_from([RBF, LAPLACE, POLY]),
)
def test_kernel_values_match_float64(n, n_queries, width, n_sparse, kind):
    X, queries = draw(0, n, width, n_sparse), draw(1, n_queries, width, n_sparse)
    gamma = 1 / (width + n_sparse)
    exponents = gamma * cdist(queries, X, "sqeuclidean")
    expected = {
        RBF: np.exp(-exponents),
        LAPLACE: np.exp(-np.sqrt(exponents)),
        POLY: (gamma * queries @ X.T + 1) ** 3,
    }[kind]
    found = kernel_matrix(Kernel(kind, gamma, 3, 1.0), X, queries, n_sparse)
    assert_allclose(found, expected, atol=2e-5, rtol=2e-5)


@pytest.mark.parametrize("n_sparse", [0, 60])
@pytest.mark.parametrize("kind", [RBF, LAPLACE])
def test_near_copies_far_from_the_origin_keep_their_digits(kind, n_sparse):
    X = np.repeat(1e4 * draw(0, 8, 64, n_sparse), 10, axis=0)
    X[:, -64:] += draw(1, 80, 64, 0) / 8
    exponents = cdist(X, X, "sqeuclidean")
    expected = np.exp(-(exponents if kind == RBF else np.sqrt(exponents)))
    assert_allclose(kernel_matrix(Kernel(kind), X, X, n_sparse), expected, atol=1e-6)


@pytest.mark.parametrize("n_sparse", [0, 60])
def test_a_wide_kernel_value_does_not_depend_on_its_batch(n_sparse):
    X, queries, kernel = draw(0, 70, 90, n_sparse), draw(1, 1000, 90, n_sparse), Kernel(RBF, 0.01)
    expected = kernel_matrix(kernel, X, queries, n_sparse)
    for count in (1, 40, 131):
        assert_array_equal(
            kernel_matrix(kernel, X, queries[-count:], n_sparse, 2), expected[-count:]
        )


def test_a_wide_query_beyond_float32_is_far_from_every_row():
    X = draw(0, 40, 50, 0)
    assert_allclose(kernel_matrix(Kernel(RBF), X, 1e90 * X[:3], 0), 0, atol=1e-20)


@pytest.mark.parametrize(("width", "n_sparse"), [(3, 0), (80, 0), (0, 300), (4, 300)])
def test_the_nearest_centers_are_those_of_float64(width, n_sparse):
    centers, queries = draw(0, 75, width, n_sparse), draw(1, 200, width, n_sparse)
    given_rows = (as_rows(centers, n_sparse), as_rows(queries, n_sparse))
    distances, nearest = find_nearest_centers(*given_rows, 5, Runner())
    expected = cdist(queries, centers, "sqeuclidean")
    assert_array_equal(nearest, expected.argsort(axis=1)[:, :5])
    assert_allclose(distances, np.sort(expected, axis=1)[:, :5], rtol=1e-4)
