"""The shared scores, against scikit-learn's."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn import metrics

from localsvm._core import accuracy, balanced_accuracy, brier_losses, mean_auc

RNG = np.random.default_rng(0)
LABELS, WEIGHTS = RNG.choice(3, 200, p=[0.7, 0.2, 0.1]), RNG.uniform(0.1, 3, 200)
PROBA = RNG.dirichlet([1, 1, 1], 200)


@pytest.mark.parametrize("weights", [None, WEIGHTS])
@pytest.mark.parametrize(
    ("ours", "theirs"),
    [(accuracy, metrics.accuracy_score), (balanced_accuracy, metrics.balanced_accuracy_score)],
)
def test_accuracies_of_many_candidates_at_once(ours, theirs, weights):
    predicted = np.random.default_rng(1).integers(3, size=(4, 200))
    expected = [theirs(LABELS, each, sample_weight=weights) for each in predicted]
    assert_allclose(ours(LABELS, predicted, weights), expected)


def test_the_mean_auc_is_one_against_the_rest():
    expected = metrics.roc_auc_score(LABELS, PROBA, multi_class="ovr", sample_weight=WEIGHTS)
    assert_allclose(mean_auc(LABELS, PROBA, WEIGHTS), expected)
    assert np.isnan(mean_auc(np.zeros(200, int), PROBA))


def test_a_class_that_the_model_never_saw_is_as_one_that_it_rules_out():
    known = PROBA[:, :2] / PROBA[:, :2].sum(axis=1, keepdims=True)
    padded = np.pad(known, [(0, 0), (0, 1)])
    assert_allclose(brier_losses(LABELS, known), ((padded - np.eye(3)[LABELS]) ** 2).sum(axis=1))
    assert_allclose(mean_auc(LABELS, known), mean_auc(LABELS, padded))
