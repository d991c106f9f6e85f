"""Least-squares models and the metric's gradients, against plain linear algebra."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.spatial.distance import cdist

from localsvm._core.dataset import Dataset
from localsvm._core.fitting import ALL_ROWS, Recipe, Trainer
from localsvm._engine.rows import make_rows
from localsvm._engine.threads import Runner
from localsvm._tuning.column_weights import reweigh
from localsvm._tuning.evaluator import deal_rows

each_kernel = pytest.mark.parametrize("kernel", ["rbf", "laplace"])


def train(X, y, recipe, weights=None):
    data = Dataset.prepare(X, y, weights, None, Runner())
    return Trainer(data, Runner()).train(recipe, [recipe.C])[0]


@each_kernel
def test_least_squares_equals_the_textbook_system(multiclass, rng, kernel):
    X, y, queries = multiclass
    weights = rng.uniform(0.5, 2, len(y))
    recipe = Recipe("squared", kernel, ALL_ROWS, 0.5, 0.3, is_local=False, n_landmarks=600)
    scores = train(X, y, recipe, weights).score(make_rows(queries), 1, Runner())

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
    atlas = train(X, y, Recipe(loss, kernel, ALL_ROWS, 1.0, 1.0))

    def decide(points):
        return atlas.score(make_rows(points), 1, Runner())[:, 1]

    gradients = np.array(
        [decide(queries + step) - decide(queries - step) for step in 0.01 * np.eye(5)]
    )
    expected = np.sqrt(np.mean((gradients / np.linalg.norm(gradients, axis=0)) ** 2, axis=1))
    winners = (decide(queries) > 0).astype(int)
    weights = reweigh(np.ones(5), np.arange(5), atlas, make_rows(queries), winners, Runner())
    assert_allclose(weights, expected / expected.max(), atol=0.01)


def test_every_stretch_of_dealt_rows_has_the_classes_in_proportion():
    labels = np.repeat([0, 1, 2], [900, 90, 10])
    order = deal_rows(labels, np.random.RandomState(0))
    assert sorted(order) == list(range(1000))
    for fifth in np.split(labels[order], 5):
        assert_allclose(np.bincount(fifth), [180, 18, 2], atol=1)
