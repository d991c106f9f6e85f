"""A rare class that is nowhere the majority is found only by its weight."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn.metrics import balanced_accuracy_score, recall_score

from localsvm import RipperClassifier, RuleSet, RuleSVC, StackedRuleSVC
from tests._rule_svc.problems import FIXED

NEVER_RARE = RuleSet.parse("if x1 > 0.5 then 0\nelse 0")


def make_rare(n, seed=0):
    """4% are of class 1: three in ten where x0 > 0.88."""
    random = np.random.default_rng(seed)
    X = random.uniform(size=(n, 2))
    return X, (random.random(n) < np.where(X[:, 0] > 0.88, 0.3, 0.005)).astype(int)


(X, Y), (X_NEW, Y_NEW) = make_rare(2000), make_rare(4000, 1)


@pytest.mark.parametrize(
    "model",
    [
        RipperClassifier(random_state=0),
        RipperClassifier(max_rules=1, max_conditions=1, random_state=0),
        RuleSVC(tau=0, **FIXED),
        RuleSVC(NEVER_RARE, tau=0.25, preprocess=False, random_state=0),
        StackedRuleSVC(NEVER_RARE, tau=0.25, **FIXED),
    ],
)
def test_weights_find_the_rare_class(model):
    assert recall_score(Y_NEW, model.fit(X, Y).predict(X_NEW)) < 0.3
    predicted = model.set_params(class_weight="balanced").fit(X, Y).predict(X_NEW)
    assert balanced_accuracy_score(Y_NEW, predicted) > 0.8
    assert_array_equal(model.predict_proba(X_NEW).argmax(axis=1), predicted)


def test_weak_spots_are_edits_that_help_by_the_class_weights():
    assert RuleSVC(NEVER_RARE, **FIXED).fit(X, Y).weak_spots() == []
    model = RuleSVC(NEVER_RARE, class_weight={1: 20}, **FIXED).fit(X, Y)
    spot = next(s for s in model.weak_spots(X_NEW, Y_NEW) if s.rule.startswith("if"))
    edited = RuleSet.parse(f"{spot.suggestion}\n{NEVER_RARE}").predict(X_NEW)
    gain = (20 * Y_NEW - (1 - Y_NEW))[edited == 1].sum() / np.where(Y, 20, 1).mean()
    assert spot.gain == round(gain) > 0
    assert model.weak_spots(X_NEW, 0 * Y_NEW) == []


def test_no_weak_spot_does_away_with_the_rare_class():
    model = RuleSVC(RuleSet.parse("if x0 > 0.88 then 1\nelse 0"), **FIXED).fit(X, Y)
    assert all(spot.conditions for spot in model.weak_spots())
