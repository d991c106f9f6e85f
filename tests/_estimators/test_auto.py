"""`LocalSVC` on untidy tables."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.special import expit, logit
from sklearn.datasets import load_digits, load_wine
from sklearn.metrics import roc_auc_score
from sklearn.utils.estimator_checks import parametrize_with_checks

from localsvm import LocalSVC
from localsvm._tuning import embedding, policy, sampling, stage_fitting
from localsvm.datasets import make_checkerboard
from localsvm.errors import InputError

N_TRAIN = 3000


def fit(X, y, **options):
    return LocalSVC(random_state=0, **options).fit(X, y)


def held_out_accuracy(table, y, **options):
    return fit(table[:N_TRAIN], y[:N_TRAIN], **options).score(table[N_TRAIN:], y[N_TRAIN:])


@pytest.fixture(scope="module")
def board():
    X, y = make_checkerboard(N_TRAIN + 2000, noise=0, random_state=0)
    table = pd.DataFrame(X, columns=["a", "b"])
    return table, y, held_out_accuracy(table, y)


@pytest.fixture(scope="module")
def customers():
    """A noisy table, its labels, the true chances, and a model of its first rows."""
    rng, n = np.random.default_rng(0), N_TRAIN + 3000
    table = pd.DataFrame(
        {
            "id": [f"C{number:05}" for number in rng.permutation(n)],
            "tenure": rng.exponential(20, n),
            "plan": rng.choice(["Monthly", "Yearly", "Trial"], n),
            "idle": rng.normal(size=n),
            "senior": rng.random(n) < 0.2,
            "joined": pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(900, size=n), "D"),
            "country": "NL",
        }
    )
    chances = expit(1.5 * (table["plan"] == "Monthly") - 0.08 * table["tenure"] - 0.3).to_numpy()
    table.loc[::40, "idle"] = np.nan
    y = np.where(rng.random(n) < chances, "yes", "no")
    return table[N_TRAIN:], y[N_TRAIN:], chances[N_TRAIN:], fit(table[:N_TRAIN], y[:N_TRAIN])


@parametrize_with_checks(
    [LocalSVC(metric="euclidean")],
    expected_failed_checks=lambda _: {
        f"check_sample_weight_equivalence_on_{kind}_data": "SVC fails it too"
        for kind in ("dense", "sparse")
    },
)
def test_scikit_learn_checks(monkeypatch, estimator, check):
    # No search and few trees: these checks fit a hundred times, and test the interface.
    monkeypatch.setattr(policy, "MIN_SEARCH_ROWS", 1000)
    monkeypatch.setattr(stage_fitting, "MAX_TREES", 12)
    check(estimator)


def with_sentinels(table, rng):
    return table.mask(rng.random(table.shape) < 0.005, 999_999)


@pytest.mark.parametrize(
    "spoil",
    [
        with_sentinels,
        lambda table, _: table.assign(a=np.exp(10 * table["a"])),
        lambda table, rng: table.assign(**{f"noise{i}": rng.random(len(table)) for i in range(20)}),
        lambda table, rng: table.assign(time=1.7e9 + rng.integers(10**8, size=len(table))),
        lambda table, rng: table.assign(key=rng.permutation(len(table)) + 10**6),
    ],
    ids=["sentinels", "log-normal", "20 noise columns", "timestamp", "shuffled numbers"],
)
def test_untidy_columns_cost_at_most_two_points(board, rng, spoil):
    table, y, clean = board
    assert clean > 0.96
    assert held_out_accuracy(spoil(table, rng), y) > clean - 0.02


def test_a_jagged_effect_of_a_number_is_found(rng):
    X = np.column_stack([rng.integers(150, size=5000) * 1.5, rng.normal(size=5000)])
    y = (
        rng.choice([-2, 2], 150)[(X[:, 0] / 1.5).astype(int)] + X[:, 1] + rng.logistic(size=5000)
        > 0
    )
    model = fit(X[:N_TRAIN], y[:N_TRAIN], global_model="kernel")
    assert model.best_params_["find_codes"]
    assert model.score(X[N_TRAIN:], y[N_TRAIN:]) > 0.8


def test_overlapping_classes_get_near_the_best_possible_model(customers):
    table, y, chances, model = customers
    found = model.predict_proba(table)[:, 1]
    assert roc_auc_score(y, found) > roc_auc_score(y, chances) - 0.01
    assert np.mean(abs(found - chances)) < 0.04
    assert abs(model.validation_score_ - model.score(table, y)) < 0.025
    assert model.validation_report_["majority_accuracy"] < model.validation_score_


def test_importances_name_what_matters_and_what_was_left_out(customers):
    table, *_, model = customers
    importances = pd.Series(model.feature_importances_, table.columns)
    assert set(importances.nlargest(2).index) == {"tenure", "plan"}
    assert set(model.left_out_) == set(importances[importances == 0].index) == {"id", "country"}
    assert importances.sum() == pytest.approx(1)


def test_columns_are_matched_by_name_in_any_container(customers):
    table, *_, model = customers
    expected = model.predict_proba(table)
    shuffled = table[table.columns[::-1]].drop(columns="id").assign(extra=1)
    assert_array_equal(model.predict_proba(shuffled), expected)
    assert_array_equal(model.predict_proba(pl.from_pandas(table)), expected)
    with pytest.raises(InputError, match="tenure"):
        model.predict(table.drop(columns="tenure"))


def test_categories_match_loosely_and_unseen_ones_are_counted(customers):
    table, *_, model = customers
    shouted = table.assign(plan=" " + table["plan"].str.upper())
    assert_array_equal(model.predict_proba(shouted), model.predict_proba(table))
    with pytest.warns(UserWarning, match="7"):
        assert len(model.predict(table[:7].assign(plan="Weekly"))) == 7


def test_long_tables_are_scored_in_parts_with_the_same_bits(monkeypatch, customers):
    table, *_, model = customers
    expected = model.predict_proba(table)
    assert_array_equal(model.predict_proba(table[5:6]), expected[5:6])
    monkeypatch.setattr(embedding, "_CELLS_PER_PART", 7000)
    assert_array_equal(model.predict_proba(table), expected)


@pytest.mark.parametrize("n_classes", [2, 3])
def test_decisions_are_the_log_odds_of_the_probabilities(n_classes):
    X, y = load_wine(return_X_y=True)
    X, y = X[y < n_classes, :3], y[y < n_classes]
    model = fit(X, y)
    chances = model.predict_proba(X)
    assert_array_equal(model.predict(X), chances.argmax(axis=1))
    odds = logit(chances[:, 1] if n_classes == 2 else chances)
    assert_allclose(model.decision_function(X), odds, atol=1e-6)


def test_class_weights_multiply_the_odds():
    X, y = load_wine(return_X_y=True)
    fixed = {"n_neighbors": 500, "C": 1, "gamma": 0.3, "metric": "euclidean"}
    plain, shifted = (fit(X[:, :2], y, class_weight=each, **fixed) for each in (None, {1: 1.1}))
    ratios = shifted.predict_proba(X[:, :2]) / plain.predict_proba(X[:, :2])
    assert_allclose(ratios / ratios[:, :1], np.broadcast_to([1, 1.1, 1], ratios.shape))


@pytest.mark.parametrize(
    "fixed", [{"n_neighbors": 40}, {"C": 0.7}, {"gamma": 0.05}, {"metric": "euclidean"}], ids=str
)
def test_a_fixed_setting_is_left_alone(fixed):
    X, y = load_wine(return_X_y=True)
    model = fit(X, y, **fixed)
    assert model.best_params_.items() >= fixed.items()
    assert model.validation_score_ > 0.93
    if "gamma" in fixed:
        assert set(model._stages.predictors["local"].models.gammas) == {0.05}
    if "metric" in fixed:
        assert_allclose(fit(X, y, global_model="kernel", **fixed).feature_importances_, 1 / 13)


def test_the_report_on_random_labels_is_not_flattered_by_tuning(rng):
    scores = [fit(rng.normal(size=(80, 30)), np.arange(80) % 2).validation_score_ for _ in range(8)]
    assert np.mean(scores) < 0.57


def test_a_table_much_larger_than_the_sample_is_judged_on_rows_kept_back(monkeypatch):
    monkeypatch.setattr(sampling, "_SAMPLE_ROWS", (500, 500))
    monkeypatch.setattr(sampling, "_UNSEEN_ROWS", (500, 500))
    X, y = make_checkerboard(30_000, noise=0, random_state=0)
    model = fit(X[:25_000], y[:25_000])
    assert model.validation_report_["n_rows"] == 500
    assert model.score(X[25_000:], y[25_000:]) == pytest.approx(model.validation_score_, abs=0.015)


def test_a_class_too_rare_for_the_rows_kept_back_is_still_judged(monkeypatch, rng):
    monkeypatch.setattr(sampling, "_SAMPLE_ROWS", (2000, 2000))
    monkeypatch.setattr(sampling, "_UNSEEN_ROWS", (100, 100))
    X = rng.normal(size=(6000, 1))
    assert fit(X, X[:, 0] > 2.45, metric="euclidean", C=10).validation_report_["auc"] > 0.95


@pytest.mark.parametrize("kind", [int, str])
def test_held_out_labels_do_not_leak_through_class_shares(rng, kind):
    codes = rng.integers(250, size=6500)
    y = rng.random(6500) < rng.choice([0.35, 0.65], 250)[codes]
    table = pd.DataFrame({"shop": codes if kind is int else [f"s{code}" for code in codes]})
    model = fit(table[:1500], y[:1500])
    assert model.validation_score_ == pytest.approx(model.score(table[1500:], y[1500:]), abs=0.04)


def test_hundreds_of_classes_keep_to_least_squares(rng):
    y = np.arange(1000) % 200
    X = rng.normal(size=(200, 8))[y] + 0.1 * rng.normal(size=(1000, 8))
    model = fit(X, y, metric="euclidean")
    assert model.best_params_["loss"] == "squared"
    assert model.validation_score_ > 0.9


def test_the_thread_count_changes_no_bit():
    X, y = load_digits(return_X_y=True)
    one, three = (fit(X[:400], y[:400], n_jobs=n).predict_proba(X[400:]) for n in (1, 3))
    assert_array_equal(one, three)
    assert np.mean(one.argmax(axis=1) == y[400:]) > 0.85


def test_wide_sparse_rows(rng):
    y = np.arange(700) % 3
    words = y[:, None] * 20 + rng.integers(20, size=(700, 3))
    columns = np.column_stack([words, rng.integers(60, 200_000, (700, 8))]).ravel()
    X = sparse.csr_array((np.ones(7700), columns, np.arange(701) * 11), (700, 200_000))
    assert fit(X[:600], y[:600]).score(X[600:], y[600:]) > 0.95


@pytest.mark.parametrize("labels", ["ab", "abc", "a" * 30 + "b" * 30 + "c"])
def test_classes_of_one_row(labels):
    X = np.array([[ord(label) + 0.001 * row] for row, label in enumerate(labels)])
    model = fit(X, list(labels))
    assert model.predict_proba(X).shape == (len(labels), len(set(labels)))
    assert model.predict(X[[0, len(labels) // 2]]).tolist() == ["a", "b"]


@pytest.mark.parametrize(
    "options", [{"C": "best"}, {"gamma": "scale"}, {"metric": "cosine"}], ids=str
)
def test_a_bad_argument_is_named(options):
    with pytest.raises(InputError, match=next(iter(options))):
        fit([[0], [1]], [0, 1], **options)
