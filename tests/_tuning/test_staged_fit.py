"""`LocalSVC`'s stages: which it keeps, what it says of them, and retraining with its settings."""

import copy
import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse
from scipy.special import expit
from sklearn.base import clone
from sklearn.metrics import log_loss

from localsvm import LocalSVC
from localsvm._core import Classification, Targets, score_unseen
from localsvm._tuning import policy, sample_search, sampling
from localsvm.errors import InputError


def fit(X, y, **options):
    return LocalSVC(**{"random_state": 0} | options).fit(X, y)


def kinds(model):
    return [stage["kind"] for stage in model.stages_]


def make_table(n, seed):
    """Steps along one column, which suit trees, and a wave along a diagonal, which does not."""
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(rng.normal(size=(n, 4)), columns=["a", "b", "steps", "idle"])
    table["shop"] = rng.choice(list("uvwxyz"), n)
    steps = np.floor(3 * table["steps"]) % 2 - 0.5
    logits = 3 * np.sin(2 * (table["a"] + table["b"])) + 4 * steps * (table["shop"] < "y")
    return table, rng.random(n) < expit(logits)


TRAIN, TEST = make_table(2500, seed=0), make_table(4000, seed=1)


@pytest.fixture(scope="module")
def models():
    return {name: fit(*TRAIN, global_model=name) for name in ("auto", "kernel", "trees", None)}


def test_a_named_global_model_is_the_only_one(models):
    assert "trees" in kinds(models["auto"])
    assert set(kinds(models["kernel"])) - {"local"} == {"kernel"}
    assert set(kinds(models["trees"])) - {"local"} == {"trees"}
    assert kinds(models[None]) == ["local"]
    for model in models.values():
        assert model._stages.kinds == kinds(model) == model.best_params_["stages"]
        assert sum(stage["weight"] for stage in model.stages_) == pytest.approx(1)


def test_stages_together_beat_each_alone(models):
    loss = log_loss(TEST[1], models["auto"].predict_proba(TEST[0]))
    assert loss < min(stage["loss"] for stage in models["auto"].stages_) - 0.01
    assert loss < log_loss(TEST[1], models["kernel"].predict_proba(TEST[0])) - 0.01


def test_a_stage_s_loss_is_about_that_on_new_rows(models):
    loss = log_loss(TEST[1], models[None].predict_proba(TEST[0]))
    assert models[None].stages_[0]["loss"] == pytest.approx(loss, abs=0.05)


def test_trees_that_earn_no_weight_are_not_kept(rng):
    X = rng.normal(size=(1500, 10))
    model = fit(X, X.sum(axis=1) > 0)
    assert "trees" not in kinds(model)
    assert "trees" not in model._stages.models


def test_corrections_learn_detail_that_the_global_model_cannot(rng):
    X = rng.random((9000, 2))
    y = np.sin(70 * X[:, 0]) * np.sin(70 * X[:, 1]) > 0
    settings = {"stages": ["kernel", "local"], "residuals": True, "C": 30, "metric": "euclidean"}
    coarse, corrected = fit(X, y, settings=settings).stages_
    assert corrected["loss"] < 0.7 * coarse["loss"]
    assert corrected["weight"] > 0.6


def test_the_report_s_rows_are_not_calibrated_on_their_own_labels():
    # Fitted to these very rows, the offsets would make their commonest class a third of them.
    labels = np.r_[np.zeros(20, int), np.arange(80) % 40 + 1]
    targets = Targets.unweighted(Classification.unweighted(np.arange(41)), labels)
    report = score_unseen("squared", {"trees": np.zeros((100, 41))}, targets).report()
    assert report["majority_accuracy"] == 0.2
    assert report["accuracy"] < 0.05


@pytest.mark.parametrize("name", ["auto", "kernel", "trees", None])
def test_settings_retrain_without_a_search(models, monkeypatch, name):
    monkeypatch.setattr(sample_search, "search_metric", None)
    monkeypatch.setattr(sample_search, "StageSearch", None)
    earlier, (table, y) = models[name], make_table(3000, seed=2)
    settings = json.loads(json.dumps(earlier.best_params_))
    model = fit(table[table.columns[::-1]], y, settings=settings)
    assert kinds(model) == kinds(earlier)
    assert model.best_params_["column_weights"] == earlier.best_params_["column_weights"]
    same = ("C", "kernel", "loss", "scaling", "residuals", "cover")
    assert [model.best_params_[key] for key in same] == [settings[key] for key in same]
    assert settings == earlier.best_params_
    losses = [log_loss(TEST[1], each.predict_proba(TEST[0])) for each in (model, earlier)]
    assert losses[0] == pytest.approx(losses[1], abs=0.04)


def test_other_arguments_overrule_the_settings(models):
    arguments = {"C": 0.5, "metric": "euclidean", "global_model": None}
    model = fit(*TRAIN, settings=models["auto"].best_params_, **arguments)
    assert (
        model.best_params_.items() >= {"C": 0.5, "metric": "euclidean", "residuals": False}.items()
    )
    assert kinds(model) == ["local"]


def test_a_new_column_gets_the_default_weight(models):
    settings = models[None].best_params_
    model = fit(
        TRAIN[0].drop(columns="idle").assign(new=TRAIN[0]["idle"]), TRAIN[1], settings=settings
    )
    assert model.best_params_["column_weights"]["new"] == settings["default_weight"]
    with pytest.raises(InputError, match="none of them"):
        fit(TRAIN[0].add_prefix("x"), TRAIN[1], settings=settings)


def test_changing_best_params_changes_no_prediction(models):
    model = copy.deepcopy(models[None])
    model.best_params_["n_blend"] = 50
    model.best_params_["column_weights"]["a"] = 0.001
    assert_array_equal(model.predict_proba(TEST[0]), models[None].predict_proba(TEST[0]))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"global_model": "forest"}, "global_model must be"),
        ({"settings": "earlier.model"}, "settings must be None or a dict"),
        ({"settings": {"c": 1}}, "unknown key 'c'"),
        ({"settings": {"stages": []}}, r"settings\['stages'\] must be"),
        ({"settings": {"kernel": "poly"}}, r"settings\['kernel'\] must be"),
        ({"settings": {"column_weights": {"a": -1}}}, "positive weights"),
    ],
    ids=str,
)
def test_a_bad_setting_is_named(options, message):
    with pytest.raises(InputError, match=message):
        fit(*TRAIN, **options)


def test_sparse_rows_refuse_what_needs_dense_ones(rng):
    X, y = sparse.random_array((200, 500), density=0.01, rng=rng, format="csr"), np.arange(200) % 2
    with pytest.raises(InputError, match="Trees need columns"):
        fit(X, y, global_model="trees")
    with pytest.raises(InputError, match="L1 kernel"):
        fit(X, y, settings={"kernel": "laplace_l1"})


@pytest.mark.parametrize("global_model", ["kernel", "trees"])
@pytest.mark.parametrize("labels", ["ab", "aab", "abcabcabd"])
def test_a_named_global_model_takes_a_tiny_table(global_model, labels):
    X = np.array([[ord(label) + 0.001 * row] for row, label in enumerate(labels)])
    assert np.isfinite(fit(X, list(labels), global_model=global_model).predict_proba(X)).all()


@pytest.mark.parametrize("n_unseen", [400, 1200])
def test_a_table_longer_than_the_sample_gets_all_stages(monkeypatch, n_unseen):
    """The fewer rows stay out of training; with the more, everything is fitted again."""
    monkeypatch.setattr(sampling, "_SAMPLE_ROWS", (2000, 2000))
    monkeypatch.setattr(sampling, "_UNSEEN_ROWS", (n_unseen, n_unseen))
    model = LocalSVC(n_neighbors=200, random_state=0)
    one, three = (clone(model).set_params(n_jobs=n).fit(*make_table(8000, 3)) for n in (1, 3))
    assert one.validation_report_["n_rows"] == n_unseen
    assert {"trees", "local"} <= set(kinds(one))
    assert one.validation_score_ == pytest.approx(one.score(*TEST), abs=0.04)
    assert one.score(*TEST) > 0.78
    assert_array_equal(one.predict_proba(TEST[0]), three.predict_proba(TEST[0]))


def test_on_a_long_table_a_stage_must_earn_its_time(monkeypatch):
    assert "kernel" in kinds(fit(*TRAIN, C=3, metric="euclidean"))
    monkeypatch.setattr(policy, "LONG_ROWS", 0)
    monkeypatch.setattr(policy, "_LONGEST_ROWS", 1)
    monkeypatch.setattr(policy, "CLEAR_GAIN", 0.5)
    assert "kernel" not in kinds(fit(*TRAIN, C=3, metric="euclidean"))


def test_sample_weights_reach_every_stage(rng):
    X, y = rng.normal(size=(1500, 2)), np.arange(1500) % 2
    weights = np.where(y == (X[:, 0] > 0), 9.0, 1.0)
    for stage in ("kernel", "trees", "local"):
        model = LocalSVC(settings={"stages": [stage]}, random_state=0).fit(X, y, weights)
        assert model.score(X, X[:, 0] > 0) > 0.9
