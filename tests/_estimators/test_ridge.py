"""Least-squares models and the metric's gradients, against plain linear algebra."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.spatial.distance import cdist

from localsvm._core import LocalModelParams, fit_local_models
from localsvm._engine.rows import make_rows
from localsvm._engine.threads import Runner
from localsvm._tuning import BASE_PARAMS
from localsvm._tuning.column_weights import reweigh
from tests._core.datasets import make_dataset

each_kernel = pytest.mark.parametrize("kernel", ["rbf", "laplace"])


def train(X, y, params, weights=None):
    return fit_local_models(make_dataset(X, y, weights), params, Runner()).predictor


@each_kernel
def test_least_squares_equals_the_textbook_system(multiclass, rng, kernel):
    X, y, queries = multiclass
    weights = rng.uniform(0.5, 2, len(y))
    params = LocalModelParams(
        "squared", kernel, C=0.5, gamma=0.3, multi_class="ovr", n_landmarks=600
    )
    scores = train(X, y, params, weights).score(make_rows(queries), 1, Runner())

    def values(A):
        return np.exp(-((0.3 * cdist(A, X, "sqeuclidean")) ** (1 if kernel == "rbf" else 0.5)))

    system = np.pad(values(X) + np.diag(1 / (0.5 * weights)), (0, 1), constant_values=1)
    system[-1, -1] = 0
    solution = np.linalg.solve(system, np.pad(2 * np.eye(4)[y] - 1, [(0, 1), (0, 0)]))
    assert_allclose(scores, values(queries) @ solution[:-1] + solution[-1], atol=0.01)


@each_kernel
@pytest.mark.parametrize("loss", ["hinge", "squared"])
def test_a_round_follows_numerical_gradients(binary, kernel, loss):
    X, y, queries = binary
    predictor = train(X, y, BASE_PARAMS._replace(loss=loss, kernel=kernel))

    def decide(points):
        return predictor.score(make_rows(points), 1, Runner())[:, 1]

    gradients = np.array(
        [decide(queries + step) - decide(queries - step) for step in 0.01 * np.eye(5)]
    )
    expected = np.sqrt(np.mean((gradients / np.linalg.norm(gradients, axis=0)) ** 2, axis=1))
    predicted = (decide(queries) > 0).astype(int)
    weights = reweigh(np.ones(5), np.arange(5), predictor, make_rows(queries), predicted, Runner())
    assert_allclose(weights, expected / expected.max(), atol=0.01)
