import numpy as np
import pytest
from numpy.testing import assert_allclose

from localsvm._core.fitting import Recipe
from localsvm._engine.threads import Runner
from localsvm._noise import scorers as _judges
from localsvm._noise.neighbors import NO_ROW, nearest_unlike_neighbors
from localsvm._noise.scorers import LeaveOneOut, OutOfFold
from tests._noise.problems import overlapping, training_set
from tests.naive.local import neighbors
from tests.naive.noise import leave_one_out_scores, other_neighbors


def examine(judge, X, y, k, C=2.0, gamma=0.5):
    recipe = Recipe("hinge", "rbf", k, C, gamma, is_local=False)
    return judge(training_set(X, y), Runner()).examine(recipe, np.random.RandomState(0))


@pytest.mark.parametrize("k", [15, 500])
def test_leave_one_out_equals_a_naive_loop(k, monkeypatch):
    monkeypatch.setattr(_judges, "_NEIGHBORS_PER_BATCH", 500)
    X, y = overlapping(100, 0.5, 2)
    # Copies with the other label: a row must be left out by its number, not by distance zero.
    X, y = np.vstack([X, X[:10]]), np.append(y, 1 - y[:10])
    evidence = examine(LeaveOneOut, X, y, k)
    expected = leave_one_out_scores(X, y, k, C=2.0, gamma=0.5, tol=1e-6)
    assert len(np.unique(expected.round(2))) > 40
    assert_allclose(evidence.margins[:, 1], expected, atol=0.03)
    around = np.array([y[other_neighbors(X, row, k)] for row in range(len(X))])
    assert_allclose(evidence.shares[:, 1], (around.sum(axis=1) + 0.5) / (around.shape[1] + 1))


@pytest.mark.parametrize("judge", [LeaveOneOut, OutOfFold])
def test_a_label_has_no_say_in_its_own_evidence(judge):
    X, y = overlapping(300, 0.5, 1)
    before = examine(judge, X, y, 40, C=1000.0)
    for row in (0, 150, 299):
        after = examine(judge, X, y ^ (np.arange(300) == row), 40, C=1000.0)
        assert not np.allclose(after.margins, before.margins, atol=0.1)
        assert_allclose(after.margins[row], before.margins[row], atol=1e-6)
        assert_allclose(after.shares[row], before.shares[row])


def test_witnesses_are_the_nearest_rows_with_another_label():
    X, _ = overlapping(90, 0.5, 0)
    y, suspects = np.arange(90) % 3, np.array([40, 2, 9, 5])
    found = nearest_unlike_neighbors(training_set(X, y), suspects, 3, Runner())
    for row, witnesses in zip(suspects, found, strict=True):
        nearest = neighbors(X, X[[row]], 90)[0]
        assert witnesses.tolist() == nearest[y[nearest] != y[row]][:3].tolist()


def test_witnesses_may_be_too_few():
    data = training_set(np.arange(4.0)[:, None], np.array([0, 0, 0, 1]))
    assert nearest_unlike_neighbors(data, np.array([1]), 3, Runner()).tolist() == [
        [3, NO_ROW, NO_ROW]
    ]
