"""With default settings, `FaLKSVC` and `FaLKSVR` are as good as the exact SVM, by every score."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone, is_regressor
from sklearn.metrics import balanced_accuracy_score, log_loss, roc_auc_score
from sklearn.preprocessing import normalize
from sklearn.svm import SVC, SVR

import localsvm
from localsvm import FaLKFilter, FaLKSVC, FaLKSVR, LocalGridSearchCV, RuleSet, RuleSVC
from localsvm._core import LinearModel, global_svm, svm
from localsvm._core.gains import measure_merits
from localsvm._engine import Samples
from localsvm._rule_svc import correction_cv
from localsvm.datasets import make_checkerboard
from localsvm.errors import ModelFileError

N_TEST = 6000


@pytest.fixture
def as_if_large(monkeypatch):
    """No exact SVM counts as cheap, so that small tables take the way of large ones."""
    monkeypatch.setattr(svm, "_is_cheap", lambda *_: False)
    monkeypatch.setattr(svm, "_MAX_LINEAR_WORK", 0)


def split(X, y):
    return X[N_TEST:], y[N_TEST:], X[:N_TEST], y[:N_TEST]


def along_a_direction(n, width, noise, share=0.5):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n + N_TEST, width))
    score = X.sum(axis=1) / np.sqrt(width) + noise * rng.normal(size=len(X))
    return split(X, score > np.quantile(score, 1 - share))


def quadratic(n, width):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n + N_TEST, width))
    score = np.einsum("ij,ij->i", X @ rng.normal(size=(width, width)), X)
    return split(X, score > np.median(score))


def many_classes(n):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n + N_TEST, 25))
    return split(X, (X @ rng.normal(size=(25, 6))).argmax(axis=1))


def amounts(n, width=20):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n + N_TEST, width))
    y = X.sum(axis=1) / np.sqrt(width) + np.sin(X[:, 0]) + 0.3 * rng.normal(size=len(X))
    return split(X, y)


def texts(n, is_regression=False):
    rng, total, width = np.random.default_rng(0), n + N_TEST, 3000
    share = 1 / np.arange(10, width + 10)
    words = rng.choice(width, 20 * total, p=share / share.sum())
    X = sparse.csr_matrix((np.log(words + 10.0), words, 20 * np.arange(total + 1)), (total, width))
    X.sum_duplicates()
    X = normalize(X)
    score = X @ (rng.normal(size=width) * (np.arange(width) < 200))
    score = (score - score.mean()) / score.std() + 0.4 * rng.normal(size=total)
    return split(X, score if is_regression else score > 0.8)


def assert_is_level(model, X, y, X_test, y_test):
    """As in the benchmarks, with room for the noise of these smaller tables."""
    exact = clone(model).set_params(cover="exact").fit(X, y)
    found, expected = model.predict(X_test), exact.predict(X_test)
    if is_regressor(model):
        assert np.std(found - y_test) < 1.02 * np.std(expected - y_test)
        return
    assert np.mean(found == y_test) > np.mean(expected == y_test) - 0.007
    assert balanced_accuracy_score(y_test, found) > balanced_accuracy_score(y_test, expected) - 0.02
    if len(model.classes_) == 2:
        ours, best = (roc_auc_score(y_test, m.decision_function(X_test)) for m in (model, exact))
        assert ours > best - 0.005


CASES = {
    "a rare class": (FaLKSVC(), lambda: along_a_direction(16_000, 30, 0.4, 0.04)),
    "ranking": (FaLKSVC(), lambda: along_a_direction(16_000, 4, 1.0, 0.04)),
    "a low C": (FaLKSVC(C=0.01), lambda: along_a_direction(12_000, 50, 1.0)),
    "noise under a high C": (FaLKSVC(C=30), lambda: along_a_direction(8000, 8, 1.0)),
    "several classes": (FaLKSVC(C=0.1), lambda: many_classes(12_000)),
    "against the rest": (FaLKSVC(C=0.1, multi_class="ovr"), lambda: many_classes(8000)),
    "weights": (FaLKSVC(class_weight="balanced"), lambda: along_a_direction(9000, 30, 0.5, 0.1)),
    "a polynomial": (FaLKSVC(kernel="poly", coef0=1), lambda: along_a_direction(8000, 20, 0.5)),
    "sparse text": (FaLKSVC(), lambda: texts(9000)),
    "numbers": (FaLKSVR(C=0.02), lambda: amounts(12_000, 8)),
}


@pytest.mark.usefixtures("as_if_large")
@pytest.mark.parametrize("case", CASES)
def test_a_global_model_and_its_corrections_are_level_with_the_exact_svm(case):
    model, data = clone(CASES[case][0]), CASES[case][1]()
    assert model.set_params(n_neighbors=1000).fit(*data[:2]).cover_ == "cells"
    assert_is_level(model, *data)


@pytest.mark.usefixtures("as_if_large")
def test_the_neighborhoods_grow_while_the_corrections_do():
    """Each step gains less than 2%, but the first size is 4% behind."""
    data = amounts(12_000)
    model = FaLKSVR(C=0.1).fit(*data[:2])
    assert model.cover_ == "exact"


@pytest.mark.usefixtures("as_if_large")
def test_the_landmarks_grow_while_they_help():
    data = quadratic(16_000, 30)
    model = FaLKSVC(n_neighbors=1000).fit(*data[:2])
    assert len(model._predictor.global_model.rows.dense) > global_svm.N_LANDMARKS
    assert_is_level(model, *data)


@pytest.mark.usefixtures("as_if_large")
@pytest.mark.parametrize("how", [{"cover": "balls"}, {"global_model": None}])
@pytest.mark.parametrize("case", ["a rare class", "ranking", "a low C", "numbers"])
def test_local_models_alone_grow_until_they_are_level(case, how):
    model, data = clone(CASES[case][0]).set_params(**how), CASES[case][1]()
    model.fit(*data[:2])
    assert len(model.neighborhood(0)) > 2000
    assert_is_level(model, *data)


@pytest.mark.usefixtures("as_if_large")
def test_a_narrow_kernel_needs_no_global_model_and_no_growth():
    X, y = make_checkerboard(12_000, random_state=0)
    model = FaLKSVC(gamma=1000, C=10).fit(X, y)
    published = FaLKSVC(gamma=1000, C=10, cover="balls", n_neighbors=1000).fit(X, y)
    assert_array_equal(model.decision_function(X[:99]), published.decision_function(X[:99]))
    assert (
        model.set_params(global_model="kernel", n_neighbors=1000).fit(X, y)._predictor.global_model
    )


@pytest.mark.parametrize("far", [1e7, 1e12])
def test_outliers_in_the_target_do_not_move_the_model(far):
    X, y, queries, truth = amounts(3000, 4)
    y = np.where(np.arange(len(y)) % 200, y, far)
    ours, exact = (m.fit(X, y).predict(queries) for m in (FaLKSVR(n_neighbors=200), SVR()))
    assert np.mean(abs(ours - truth)) < 1.05 * np.mean(abs(exact - truth))


@pytest.mark.parametrize("C", [1e-3, 1e-6])
def test_the_bias_is_found_however_low_C_is(C):
    X, y, queries, _ = along_a_direction(3000, 5, 0.5, share=0.3)
    assert_allclose(
        FaLKSVC(C=C, n_neighbors=200).fit(X, y).decision_function(queries), -1, atol=0.3
    )
    prices = np.exp(X[:, 0] + 10)
    found = FaLKSVR(C=C, n_neighbors=200).fit(X, prices).predict(queries)
    assert_allclose(found, np.median(prices), rtol=0.02)


@pytest.mark.usefixtures("as_if_large")
def test_a_linear_model_under_a_high_C_is_still_the_exact_one():
    X, y, queries, _ = along_a_direction(1000, 5, 1.0)
    ours, exact = (m(kernel="linear", C=300).fit(X, y).predict(queries) for m in (FaLKSVC, SVC))
    assert np.mean(ours == exact) > 0.99


@pytest.mark.usefixtures("as_if_large")
def test_an_outlier_does_not_pass_an_unfinished_linear_model_off_as_exact():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1500, 6))
    y = np.append(1e9, X[1:].sum(axis=1) + 0.5 * rng.normal(size=1499))
    model = FaLKSVR(kernel="linear", C=100).fit(X, y)
    assert np.std(model.predict(X) - X.sum(axis=1)) < 0.06


def test_the_check_sees_a_tail_that_the_columns_explain():
    rng = np.random.default_rng(0)
    y = rng.normal(size=2000) + 40 * (np.arange(2000) < 10)
    samples = Samples(np.arange(2000), np.zeros(2000, int), np.ones(2000), y)
    seeing, blind = (measure_merits(samples, (y > 20)[:, None] * size) for size in (40.0, 20.0))
    assert seeing.gains_over(blind) > 1


def test_a_few_heavy_rows_do_not_decide_the_check():
    y, weights = np.random.default_rng(0).normal(size=2000), np.repeat([1e4, 1], [5, 1995])
    samples = Samples(np.arange(2000), np.zeros(2000, int), weights, y)
    seeing, lucky = (measure_merits(samples, p[:, None]) for p in (0.8 * y, y * (weights > 1)))
    assert seeing.gains_over(lucky) > 1


def test_a_rare_class_keeps_its_class_weight_in_the_check():
    y = np.repeat([1, 0], [10, 1990])
    samples = Samples(np.arange(2000), y, np.where(y, 199.0, 1.0))
    accuracy_shares = measure_merits(samples, np.eye(2)[y]).shares[0]
    assert accuracy_shares[y == 1].sum() == pytest.approx(0.5)


def test_the_exact_svm_is_taken_where_it_is_cheap_or_asked_for():
    X, y, queries, _ = along_a_direction(6000, 5, 0.3)
    expected = SVC().fit(X, y).decision_function(queries[:99])
    for model in FaLKSVC(), FaLKSVC(cover="exact", n_neighbors=50), FaLKSVC(n_neighbors=6000):
        assert (model.fit(X, y).cover_, model.n_models_) == ("exact", 1)
        assert_allclose(model.decision_function(queries[:99]), expected, atol=0.01)
    assert FaLKSVC(n_neighbors=1000).fit(X, y).cover_ == "cells"
    assert FaLKSVC().fit(*along_a_direction(60_000, 20, 1.0)[:2]).cover_ == "cells"


@pytest.mark.parametrize("is_large", [False, True])
@pytest.mark.parametrize(
    ("ours", "exact", "data"),
    [
        (FaLKSVC, SVC, many_classes(1500)),
        (FaLKSVC, SVC, texts(1500)),
        (FaLKSVR, SVR, amounts(1500)),
        (FaLKSVR, SVR, texts(1500, is_regression=True)),
    ],
    ids=["dense classes", "sparse classes", "dense numbers", "sparse numbers"],
)
def test_a_linear_model_is_its_weights(ours, exact, data, is_large, request, tmp_path):
    if is_large:
        request.getfixturevalue("as_if_large")
    X, y, queries = data[0], data[1], data[2][:300]
    method = "predict" if ours is FaLKSVR else "decision_function"
    peer = exact(kernel="linear", C=0.3, tol=1e-5).fit(X, y)
    expected = getattr(peer, method)(queries)
    if not sparse.issparse(X):
        X, queries = X + 1e6, queries + 1e6
    model = ours(kernel="linear", C=0.3, tol=1e-4).fit(X, y)
    assert (model.cover_, len(model._predictor.rows.dense)) == ("exact", 1)
    found = getattr(model, method)(queries)
    assert np.mean(abs(found - expected) < 0.02) > 0.99
    assert len(set(model.support_) ^ set(peer.support_)) < 0.02 * len(y)
    localsvm.save(model, tmp_path / "model")
    assert_array_equal(getattr(localsvm.load(tmp_path / "model"), method)(queries[7:8]), found[7:8])


@pytest.mark.parametrize(
    "data", [many_classes(3000), texts(3000), quadratic(3000, 4)], ids=["six", "sparse", "two"]
)
def test_threads_batches_pickles_and_files_change_no_bit(data, tmp_path):
    X, y, queries, _ = data
    model = FaLKSVC(n_neighbors=300, probability=True, n_jobs=1).fit(X, y)
    assert model._predictor.global_model
    expected = model.predict_proba(queries[:500])
    localsvm.save(model, tmp_path / "model")
    for same in (
        clone(model).set_params(n_jobs=3).fit(X, y),
        pickle.loads(pickle.dumps(model)),
        localsvm.load(tmp_path / "model"),
    ):
        assert_array_equal(same.predict_proba(queries[:500]), expected)
        assert_array_equal(same.predict_proba(queries[7:8]), expected[7:8])
        assert_array_equal(same.support_, model.support_)


@pytest.mark.parametrize("how", [{"n_neighbors": 500}, {"cover": "exact"}])
def test_probabilities_are_calibrated(how):
    X, y, queries, truth = along_a_direction(8000, 10, 0.7)
    model = FaLKSVC(probability=True, random_state=0, **how).fit(X, y)
    slope, losses = model._slope, []
    for factor in (0.8, 1, 1.25):
        model._slope = factor * slope
        losses.append(log_loss(truth, model.predict_proba(queries)))
    assert np.argmin(losses) == 1


@pytest.mark.parametrize(
    "damage",
    [
        lambda p: setattr(p, "global_model", LinearModel(np.zeros((2, 15)), np.zeros(15))),
        lambda p: setattr(p, "global_model", LinearModel(np.zeros((25, 3)), np.zeros(3))),
        lambda p: p.models.class_pairs.fill(5),
        lambda p: p.global_model.models.class_pairs.fill(5),
    ],
    ids=["other columns", "other classes", "no such machine", "no such global machine"],
)
def test_a_file_whose_global_model_does_not_fit_is_refused(damage, tmp_path):
    model = FaLKSVC(n_neighbors=100).fit(*many_classes(600)[:2])
    damage(model._predictor)
    localsvm.save(model, tmp_path / "model")
    with pytest.raises(ModelFileError, match="do not fit"):
        localsvm.load(tmp_path / "model")


def test_a_table_too_long_for_its_features_is_sampled_but_keeps_its_rare_class(monkeypatch):
    data = along_a_direction(16_000, 30, 0.4, 0.04)
    monkeypatch.setattr(global_svm, "_MAX_FEATURE_VALUES", 8000 * global_svm.N_LANDMARKS)
    assert_is_level(FaLKSVC(n_neighbors=1000).fit(*data[:2]), *data)


def test_the_grid_search_scores_the_model_that_it_then_fits():
    X, y, *test = along_a_direction(8000, 50, 1.0)
    grid = {"C": [0.03, 100]}
    search = LocalGridSearchCV(FaLKSVC(n_neighbors=200), grid, n_scored=3000, random_state=0)
    search.fit(X, y)
    assert search.cv_results_["mean_test_score"][0] > 0.72  # Neighbourhoods alone get about 0.6.
    assert abs(search.best_score_ - search.score(*test)) < 0.02


def test_rules_are_corrected_as_well_beyond_the_size_of_one_model(monkeypatch):
    X, y, *test = along_a_direction(5000, 100, 0.0)
    model = RuleSVC(RuleSet.parse("if x0 > 0 then true\nelse false"), tau=0.6, preprocess=False)
    whole = model.set_params(random_state=0).fit(X, y).score(*test)
    monkeypatch.setattr(correction_cv, "MAX_GLOBAL_ROWS", 2500)
    assert model.fit(X, y).score(*test) > whole - 0.01
    assert model.explain(test[0][:1])[0].influential_rows


def test_the_filter_sees_a_pattern_that_runs_through_many_columns():
    X, y, _, _ = quadratic(4000, 12)
    is_flipped = np.arange(len(y)) < 400
    scores = FaLKFilter(random_state=0).fit(X, y ^ is_flipped).noise_score_
    assert roc_auc_score(is_flipped, scores) > 0.95


def test_the_exact_svm_is_taken_where_local_models_would_cost_about_as_much(monkeypatch):
    monkeypatch.setattr(svm, "_CHEAP_WORK", 0)
    rng = np.random.default_rng(0)
    X = rng.normal(size=(30_000, 20))
    clean, noisy = X[:, 0] > 0, X[:, 0] + rng.normal(size=len(X)) > 0
    X[:, 0] += np.where(clean, 1, -1)
    assert FaLKSVC().fit(X, clean).cover_ == "exact"
    assert FaLKSVC().fit(X, noisy).cover_ == "cells"
