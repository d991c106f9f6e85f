import numpy as np
from numpy.testing import assert_allclose
from scipy.special import softmax
from sklearn.linear_model import LogisticRegression

from localsvm._core import fit_slope, fit_softmax


def simulate(n_rows, slope, offsets):
    rng = np.random.default_rng(0)
    scores = rng.normal(size=(n_rows, len(offsets)))
    return scores, (slope * scores + offsets + rng.gumbel(size=scores.shape)).argmax(axis=1)


def test_two_classes_are_a_weighted_logistic_regression():
    scores, labels = simulate(3000, 2.0, [0, 1])
    weights = np.random.default_rng(1).uniform(0.5, 2, 3000)
    slopes, offsets = fit_softmax([scores], labels, weights, tol=1e-12)
    oracle = LogisticRegression(C=1e9, tol=1e-8).fit(np.diff(scores), labels, weights)
    assert_allclose(slopes, oracle.coef_[0], rtol=0.01)
    assert_allclose(np.diff(offsets), oracle.intercept_, rtol=0.01)


def test_known_flip_rates_are_seen_through():
    scores, truth = simulate(30_000, 3.0, [0, 0, 0])
    is_flipped = np.random.default_rng(1).random(len(truth)) < 0.3
    labels, ones = (truth + is_flipped) % 3, np.ones(len(truth))
    flip_rates = 0.7 * np.eye(3) + 0.3 * np.roll(np.eye(3), 1, axis=1)
    assert fit_softmax([scores], labels, ones)[0] < 1.5
    assert_allclose(fit_softmax([scores], labels, ones, flip_rates=flip_rates)[0], 3, rtol=0.05)


def test_a_few_faultless_rows_do_not_mean_certainty():
    scores, labels = np.array([[1.0, -1], [-1, 1]] * 4), np.array([0, 1] * 4)
    proba = softmax(fit_slope(scores, labels, np.ones(8)) * scores[0])
    assert_allclose(proba, [0.95, 0.05], atol=0.005)
