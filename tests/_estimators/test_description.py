import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.pipeline import make_pipeline

import localsvm
from localsvm._estimators import can_predict, describe
from localsvm._table import TableEncoder
from tests._sharded.test_model import SAVED as SHARDED
from tests.files.test_released_files import IRIS, LABELS, load


@pytest.mark.parametrize(
    ("name", "kind", "answers"),
    [
        ("v1-auto", "staged", (True, True, False)),
        ("v6-local-svr", "staged", (False, False, True)),
        ("v6-threshold", "staged", (True, True, False)),
        ("v1-rule-svm", "corrected rules", (True, True, False)),
        ("v1-ripper", "ripper", (True, False, False)),
        ("v1-pipeline", "other", (False, True, False)),
        ("v6-search-svr", "other", (False, False, False)),
    ],
)
def test_a_model_tells_its_kind_and_what_it_can_answer(name, kind, answers):
    about = describe(load(name))
    assert about.kind == kind
    assert (about.has_probabilities, about.has_decision_values, about.has_intervals) == answers
    assert (about.classes is None) == ("svr" in name)
    assert bool(about.held_out) == (kind in ("staged", "corrected rules"))
    assert bool(about.threshold) == ("threshold" in name)


def test_a_sharded_model_tells_of_the_estimator_that_it_was_given():
    about = describe(localsvm.load(SHARDED / "auto"))
    assert about.kind == "staged"
    assert type(about.configured) is localsvm.LocalSVC
    assert len(about.shards["shard_rows"]) == 4


def test_any_pipeline_is_described():
    about = describe(make_pipeline(TableEncoder("range"), Ridge()).fit(IRIS.data, IRIS.target))
    assert (about.kind, about.classes, about.scaling) == ("other", None, "range")
    assert about.preprocess(IRIS.data).max() == pytest.approx(1)


def test_only_a_fitted_classifier_or_regressor_can_predict():
    assert can_predict(LogisticRegression(max_iter=999).fit(IRIS.data, LABELS))
    others = [localsvm.LocalSVC(), localsvm.LocalSVR(), TableEncoder().fit(IRIS.data)]
    assert not any(map(can_predict, others))
    assert describe(localsvm.LocalSVC()).stages == ()


@pytest.mark.parametrize("by_time", [False, True])
def test_a_model_tells_whether_it_held_out_the_latest_rows(by_time):
    rows = np.random.default_rng(0).permutation(150)
    table = IRIS.data.assign(latest=rows)
    role = {"time" if by_time else "groups": "latest"}
    model = localsvm.LocalSVC(settings={}, random_state=0).fit(table, LABELS, **role)
    assert describe(model).held_out_latest_rows == by_time
