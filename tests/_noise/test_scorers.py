import numpy as np
import pytest
from numpy.testing import assert_allclose

from localsvm._engine.threads import Runner
from localsvm._noise import scorers
from localsvm._noise.neighbors import NO_ROW, find_unlike_neighbors
from localsvm._noise.scorers import LeaveOneOutScorer, OutOfFoldScorer
from localsvm._tuning import BASE_PARAMS
from tests._core.datasets import make_dataset
from tests._noise.problems import overlapping
from tests.naive.local import neighbors
from tests.naive.noise import leave_one_out_scores, other_neighbors


def score(scorer, X, y, k, C=2.0, gamma=0.5):
    params = BASE_PARAMS._replace(kernel="rbf", n_neighbors=k, C=C, gamma=gamma, gamma_quantile=0.0)
    return scorer(make_dataset(X, y), Runner()).score_all(params, np.random.RandomState(0))


@pytest.mark.parametrize("k", [15, 500])
def test_leave_one_out_equals_a_naive_loop(k, monkeypatch):
    monkeypatch.setattr(scorers, "_NEIGHBORS_PER_BATCH", 500)
    X, y = overlapping(100, 0.5, 2)
    # Copies with the other label: a row must be left out by its number, not by distance zero.
    X, y = np.vstack([X, X[:10]]), np.append(y, 1 - y[:10])
    scores = score(LeaveOneOutScorer, X, y, k)
    expected = leave_one_out_scores(X, y, k, C=2.0, gamma=0.5, tol=1e-6)
    assert len(np.unique(expected.round(2))) > 40
    assert_allclose(scores.margins[:, 1], expected, atol=0.03)
    around = np.array([y[other_neighbors(X, row, k)] for row in range(len(X))])
    assert_allclose(scores.class_shares[:, 1], (around.sum(axis=1) + 0.5) / (around.shape[1] + 1))


@pytest.mark.parametrize("scorer", [LeaveOneOutScorer, OutOfFoldScorer])
def test_a_label_has_no_say_in_its_own_scores(scorer):
    X, y = overlapping(300, 0.5, 1)
    before = score(scorer, X, y, 40, C=1000.0)
    for row in (0, 150, 299):
        after = score(scorer, X, y ^ (np.arange(300) == row), 40, C=1000.0)
        assert not np.allclose(after.margins, before.margins, atol=0.1)
        assert_allclose(after.margins[row], before.margins[row], atol=1e-6)
        assert_allclose(after.class_shares[row], before.class_shares[row])


def test_unlike_neighbors_are_the_nearest_rows_with_another_label():
    X, _ = overlapping(90, 0.5, 0)
    y, suspects = np.arange(90) % 3, np.array([40, 2, 9, 5])
    found = find_unlike_neighbors(make_dataset(X, y), suspects, 3, Runner())
    for row, unlike in zip(suspects, found, strict=True):
        nearest = neighbors(X, X[[row]], 90)[0]
        assert unlike.tolist() == nearest[y[nearest] != y[row]][:3].tolist()


def test_unlike_neighbors_may_be_too_few():
    data = make_dataset(np.arange(4.0)[:, None], np.array([0, 0, 0, 1]))
    assert find_unlike_neighbors(data, np.array([1]), 3, Runner()).tolist() == [[3, NO_ROW, NO_ROW]]
