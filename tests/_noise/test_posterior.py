import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit
from sklearn.metrics import average_precision_score

from localsvm._noise.local_scores import LocalScores
from localsvm._noise.posterior import cautious_posterior, plain_posterior


def simulate(n_rows, shift, rates):
    """LocalScores and labels, and each label's exact proba of being what it is and being wrong."""
    rng = np.random.default_rng(0)
    draws = rng.random(n_rows)  # First, as a user would draw flips.
    truth = rng.integers(2, size=n_rows)
    x = rng.normal(size=n_rows) + shift * (truth - 0.5)
    labels = truth ^ (draws < np.take(rates, truth))
    own = expit(shift * x * (2 * labels - 1))
    right, wrong = own * (1 - np.take(rates, labels)), (1 - own) * np.take(rates, 1 - labels)
    local_scores = LocalScores(np.column_stack([-x, x]), np.full((n_rows, 2), 0.5))
    return local_scores, labels.astype(np.int32), right + wrong, wrong / (right + wrong)


@pytest.mark.parametrize("rates", [(0.1, 0.1), (0.25, 0.0), (0.02, 0.02), (0.0, 0.0)])
def test_scores_are_near_the_exact_posterior(rates):
    # More rows than are fitted, so that their thinning is tested too.
    local_scores, labels, _, exact = simulate(120_000, 3.5, rates)
    scores = cautious_posterior(local_scores, labels).noise_scores
    assert np.abs(scores - exact).mean() < 0.01
    assert np.mean((scores > 0.5) != (exact > 0.5)) < 0.005


def test_the_published_score_is_the_improbability_of_the_label():
    local_scores, labels, proba, _ = simulate(20_000, 1.5, (0, 0))
    posterior = plain_posterior(local_scores, labels)
    assert_allclose(posterior.noise_scores, 1 - proba, atol=0.02)
    assert (posterior.other_class == 1 - labels).all()


def draw_unbalanced():
    """Of a table whose smaller class has no pure region: logits, labels, and which are flipped."""
    rng = np.random.default_rng(0)
    logits = 1.5 - rng.exponential(3, 10_000)
    truth, is_wrong = rng.random(10_000) < expit(logits), rng.random(10_000) < 0.05
    return logits, (truth ^ is_wrong).astype(np.int32), is_wrong


@pytest.mark.parametrize("is_global", [False, True])
def test_flips_are_ranked_as_well_as_possible_although_a_class_is_unclear(is_global):
    logits, labels, is_wrong = draw_unbalanced()
    both, even = np.column_stack([-logits, logits]), np.full((len(labels), 2), 0.5)
    if is_global:
        posterior = cautious_posterior(LocalScores(even, even), labels, None, expit(both))
    else:
        posterior = cautious_posterior(LocalScores(both, even), labels)
    best = average_precision_score(is_wrong, np.where(labels, -logits, logits))
    assert average_precision_score(is_wrong, posterior.noise_scores) > best - 0.02
