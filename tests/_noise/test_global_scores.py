import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

from localsvm._core import Dataset
from localsvm._core.targets import encode_targets
from localsvm._engine import Runner, one_blas_thread
from localsvm._noise import global_scores
from localsvm._table import Grouping


def score(X, y, groups=None, n_jobs=1):
    targets = encode_targets(y)[0]._replace(grouping=Grouping(groups))
    runner = Runner(n_jobs)
    with one_blas_thread():
        return global_scores.score_globally(
            Dataset.from_matrix(X, targets, runner), None, 0, runner
        )


def test_the_probabilities_are_near_the_true_ones_on_any_number_of_threads():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1000, 2))
    exact = np.where(X[:, 0] > 0, 0.9, 0.05)
    y = rng.random(1000) < exact
    proba = score(X, y)
    assert np.abs(proba[:, 1] - exact).mean() < 0.1
    assert_array_equal(score(X, y, n_jobs=3), proba)


@pytest.mark.parametrize("matrix", [np.asarray, sparse.csr_array])
def test_a_group_does_not_vouch_for_its_own_labels(matrix):
    rng, groups = np.random.default_rng(0), np.arange(100).repeat(6)
    X = (rng.normal(size=(100, 200)) * (rng.random((100, 200)) < 0.05))[groups]
    y = rng.integers(2, size=100)[groups]
    assert np.mean(score(matrix(X), y).argmax(axis=1) == y) > 0.9
    assert np.mean(score(matrix(X), y, groups).argmax(axis=1) == y) < 0.65


def test_a_rare_class_is_still_known_in_a_sample_of_a_long_table(monkeypatch):
    monkeypatch.setattr(global_scores, "_MAX_TRAINING_ROWS", 20)
    y = np.repeat([0, 1], [880, 20])
    X = np.random.default_rng(0).normal(size=(900, 2)) + 10 * y[:, None]
    assert_array_equal(score(X, y).argmax(axis=1), y)
