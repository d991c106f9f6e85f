"""`FaLKSVR`, against scikit-learn's `SVR`, and its grid search."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import is_regressor
from sklearn.datasets import make_friedman1
from sklearn.model_selection import GridSearchCV
from sklearn.svm import SVR
from sklearn.utils.estimator_checks import parametrize_with_checks

from localsvm import FaLKSVR, LocalGridSearchCV, LocalSVR
from localsvm.errors import InputError

X, Y = make_friedman1(3500, 5, noise=0.3, random_state=0)
QUERIES, Y_NEW, X, Y = X[3000:], Y[3000:], X[:3000], Y[:3000]


@parametrize_with_checks(
    [FaLKSVR(), FaLKSVR(n_neighbors=60), LocalGridSearchCV(FaLKSVR(), {"C": [1, 10]})],
    expected_failed_checks=lambda _: {
        f"check_sample_weight_equivalence_on_{kind}_data": "SVR fails it too"
        for kind in ("dense", "sparse")
    },
)
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_matrix])
@pytest.mark.parametrize(
    "arguments",
    [
        {},
        {"C": 50, "epsilon": 0, "gamma": 2},
        {"kernel": "linear", "epsilon": 1},
        {"kernel": "poly", "degree": 2, "coef0": 1, "gamma": "auto", "C": 5},
        {"epsilon": 100},
    ],
)
def test_with_all_rows_it_is_svr(arguments, container):
    rows, weights = container(X[:400]), np.random.default_rng(0).uniform(0.2, 3, 400)
    ours, exact = (
        kind(tol=1e-5, **arguments).fit(rows, Y[:400], weights) for kind in (FaLKSVR, SVR)
    )
    assert ours.n_models_ == 1
    assert_allclose(ours.predict(QUERIES), exact.predict(QUERIES), atol=2e-3)
    assert len(np.setxor1d(ours.support_, exact.support_)) <= 2


@pytest.mark.parametrize(("factor", "offset"), [(1e-9, 0), (1e6, 0), (1, 1e10)])
def test_the_unit_of_the_target_costs_no_precision(factor, offset):
    def predict(factor, offset):
        model = FaLKSVR(C=10 * factor, epsilon=0.1 * factor, tol=1e-4 * factor)
        return (model.fit(X[:400], factor * Y[:400] + offset).predict(QUERIES) - offset) / factor

    assert_allclose(predict(factor, offset), predict(1, 0), atol=2e-3)


def test_copies_with_other_targets_all_count():
    rows = X[:300].round()
    ours, exact = (kind(C=5, tol=1e-5).fit(rows, Y[:300].round()) for kind in (FaLKSVR, SVR))
    assert_allclose(ours.predict(QUERIES), exact.predict(QUERIES), atol=2e-3)


@pytest.mark.parametrize("cover", ["balls", "cells"])
def test_local_models_are_near_the_exact_one_on_any_threads(cover):
    model = FaLKSVR(n_neighbors=400, cover=cover, C=30).fit(X, Y)
    assert model.n_models_ > 10
    assert model.score(QUERIES, Y_NEW) > SVR(C=30).fit(X, Y).score(QUERIES, Y_NEW) - 0.003
    predicted = model.predict(QUERIES)
    assert_array_equal(model.set_params(n_jobs=1).fit(X, Y).predict(QUERIES), predicted)


def test_each_local_model_is_svr_on_its_neighbourhood():
    settings = {"C": 30, "gamma": 2, "tol": 1e-5}
    model = FaLKSVR(n_neighbors=200, cover="balls", n_blend=1, **settings).fit(X, Y)
    for query, number in zip(QUERIES[:5, None], model.apply(QUERIES[:5]), strict=True):
        rows = model.neighborhood(number)
        assert_allclose(
            model.predict(query), SVR(**settings).fit(X[rows], Y[rows]).predict(query), atol=2e-3
        )


def test_blending_makes_the_jumps_smaller():
    line = np.linspace(np.zeros(5), np.ones(5), 3000)
    blended, alone = (
        FaLKSVR(n_neighbors=100, cover="balls", **how).fit(X, Y) for how in ({}, {"n_blend": 1})
    )
    assert abs(np.diff(blended.predict(line))).max() < abs(np.diff(alone.predict(line))).max() / 2


@pytest.mark.parametrize("kind", [FaLKSVR, LocalSVR])
@pytest.mark.parametrize(
    ("value", "message"),
    [
        (np.nan, "lacks 1 of its"),
        (None, "lacks 1 of its"),
        (np.inf, "infinity"),
        ("a", "needs numbers"),
    ],
)
def test_a_bad_target_is_refused(kind, value, message):
    with pytest.raises(InputError, match=message):
        kind().fit(X[:50], [*Y[:49], value])


@pytest.mark.parametrize("scoring", [None, "neg_mean_absolute_error"])
@pytest.mark.parametrize("groups", [None, np.arange(3000) // 10])
def test_the_grid_search_finds_good_settings(scoring, groups):
    grid = {"C": [0.01, 30], "epsilon": [0.1, 5], "gamma": [1, 1000], "n_neighbors": [200]}
    search = LocalGridSearchCV(FaLKSVR(), grid, scoring=scoring, n_scored=500, random_state=0)
    search.fit(X, Y, groups=groups)
    assert search.best_params_ == {"C": 30, "epsilon": 0.1, "gamma": 1, "n_neighbors": 200}
    assert search.score(QUERIES, Y_NEW) > 0.98
    assert is_regressor(search)
    assert not hasattr(search, "decision_function")


def test_the_searchs_score_is_that_of_svr_on_the_same_folds():
    scoring, grid = "neg_mean_squared_error", {"C": [1, 10], "gamma": [2], "tol": [1e-5]}
    search = LocalGridSearchCV(FaLKSVR(), grid, cv=60, scoring=scoring).fit(X[:60], Y[:60])
    expected = GridSearchCV(SVR(), grid, cv=60, scoring=scoring).fit(X[:60], Y[:60]).cv_results_
    assert_allclose(search.cv_results_["mean_test_score"], expected["mean_test_score"], rtol=1e-3)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"scoring": "balanced_accuracy"}, "must be 'r2'"),
        ({"param_grid": {"class_weight": [None]}}, "cannot judge"),
    ],
)
def test_the_search_refuses_what_only_classes_have(arguments, message):
    with pytest.raises(InputError, match=message):
        LocalGridSearchCV(FaLKSVR(), **{"param_grid": {}} | arguments).fit(X[:50], Y[:50])
