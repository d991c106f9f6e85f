import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit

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
