"""The loop over stages."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from localsvm._core import STAGE_KINDS, Classification, Dataset, Targets
from localsvm._engine import Runner
from localsvm._tuning.stage_fitting import (
    STAGE_CLASSES,
    LoadedFold,
    TrainingSet,
    fit_on_rows,
    map_stages,
)

STAGES = [each.from_settings({}, seed=0) for each in STAGE_CLASSES.values()]


@pytest.fixture
def fold(rng):
    X = rng.normal(size=(600, 3))
    targets = Targets.unweighted(Classification.unweighted(np.arange(2)), X[:, 0] > 0)
    data = Dataset.from_matrix(X[:400], targets.take(slice(400)), Runner())
    queries, tested = data.layout.arrange(X[400:], Runner()), targets.take(slice(400, None))
    return LoadedFold(TrainingSet(data, np.arange(3), Runner()), queries, tested)


def test_each_kind_has_its_class():
    assert list(STAGE_CLASSES) == list(STAGE_KINDS)


def test_a_stage_sees_those_before_it_but_for_small_trees_which_run_aside(fold):
    seen = map_stages(lambda _, earlier: list(earlier), STAGES, fold.training, Runner(2))
    assert list(seen) == list(STAGE_KINDS)
    assert seen["trees"] == []
    assert seen["local"] == [kind for kind in STAGE_KINDS if kind not in ("trees", "local")]


@pytest.mark.parametrize("stage", STAGES, ids=STAGE_KINDS)
def test_a_validated_stage_learns_and_fits_the_same_again(fold, stage):
    result = stage.cross_validate([fold], {}, Runner())
    assert np.mean(result.scores.argmax(axis=1) == fold.tested.labels) > 0.9
    scores = fit_on_rows([result.stage], fold.training, Runner()).score(fold.queries, Runner())
    assert_array_equal(scores[stage.kind].argmax(axis=1), result.scores.argmax(axis=1))
