"""Inputs that break similar tools."""

import gc
import pickle
import tracemalloc
from functools import partial

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.stats import spearmanr
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from sklearn.metrics import log_loss
from sklearn.svm import SVC
from sklearn.utils.estimator_checks import parametrize_with_checks

from localsvm import KNNSVC, FaLKSVC, KernelKNeighborsClassifier, LocalGridSearchCV, LocalSVC
from localsvm._core import layout
from localsvm._engine.products import BruteForceIndex
from localsvm.errors import InputError
from tests.naive import local as naive

LOCAL_ONLY = partial(FaLKSVC, global_model=None)
each_svm = pytest.mark.parametrize("svm", [FaLKSVC, KNNSVC])
each_estimator = pytest.mark.parametrize("estimator", [FaLKSVC, KNNSVC, KernelKNeighborsClassifier])


def scores_of(model, X):
    return (
        getattr(model, "decision_function", None)(X)
        if hasattr(model, "C")
        else model.predict_proba(X)
    )


@parametrize_with_checks(
    [
        FaLKSVC(),
        FaLKSVC(n_neighbors=30, probability=True, n_blend=2),
        KNNSVC(n_neighbors=20, probability=True),
        KernelKNeighborsClassifier(),
        LocalGridSearchCV(FaLKSVC(), {"C": [1, 10]}),
        LocalGridSearchCV(KNNSVC(), {"C": [1, 10]}, cv=2),
    ],
    expected_failed_checks=lambda _: {
        f"check_sample_weight_equivalence_on_{kind}_data": "SVC fails it too"
        for kind in ("dense", "sparse")
    },
)
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@each_svm
@pytest.mark.parametrize("multi_class", ["ovo", "ovr"])
@pytest.mark.parametrize("labels", ["ba", "cab", "ba" * 150, "cadb" * 75])
def test_predict_is_the_most_probable_class(rng, svm, multi_class, labels):
    X, y, queries = rng.normal(size=(len(labels), 2)), list(labels), rng.normal(size=(200, 2))
    model = svm(n_neighbors=40, multi_class=multi_class, random_state=0)
    plain = model.fit(X, y).predict(queries)
    chances = model.set_params(probability=True).fit(X, y).predict_proba(queries)
    assert model.classes_.tolist() == sorted(set(labels))
    assert_allclose(chances.sum(axis=1), 1)
    assert_array_equal(model.classes_[chances.argmax(axis=1)], plain)
    assert_array_equal(model.predict(queries), plain)
    if len(set(labels)) == 2:
        assert spearmanr(model.decision_function(queries), chances[:, 1]).statistic > 0.9999


@each_svm
def test_probabilities_are_calibrated_on_unseen_rows(rng, svm):
    X = rng.normal(size=(4000, 2))
    truth = 1 / (1 + np.exp(-3 * X[:, 0]))
    y = rng.random(4000) < truth
    model = svm(n_neighbors=200, probability=True, random_state=0).fit(X[:3000], y[:3000])
    assert (
        log_loss(y[3000:], model.predict_proba(X[3000:])) < log_loss(y[3000:], truth[3000:]) + 0.08
    )


@each_svm
@pytest.mark.parametrize("options", [{"kernel": "linear"}, {"kernel": "poly", "gamma": 1.0}])
def test_unscaled_columns_end_with_a_warning(rng, svm, options):
    X = rng.normal(size=(200, 2)) * [1, 100_000]
    with pytest.warns(ConvergenceWarning, match="scaling"):
        labels = svm(n_neighbors=100, **options).fit(X, X[:, 0] > 0).predict(X[:5])
    assert len(labels) == 5


@each_svm
@pytest.mark.parametrize("options", [{"kernel": "linear"}, {"gamma": 0.3}, {"gamma": "local"}])
@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
def test_a_large_offset_changes_nothing(binary, svm, options, container):
    X, y, queries = binary
    offset = np.array([1.7e9, 0, 0, -1e7, 0])
    model = svm(n_neighbors=60, tol=1e-6, **options)
    expected = model.fit(X, y).decision_function(queries)
    model.fit(container(X + offset), y)
    assert_allclose(model.decision_function(container(queries + offset)), expected, atol=1e-3)


def test_one_wild_row_costs_no_precision(binary):
    X, y, queries = binary
    X[0] = 1e9
    options = {"gamma": 0.3, "tol": 1e-6}
    scores = FaLKSVC(**options).fit(X, y).decision_function(queries)
    assert_allclose(scores, SVC(**options).fit(X, y).decision_function(queries), atol=1e-3)


def test_copies_are_merged_into_weights(binary, rng):
    X, y, queries = binary
    copies = np.append(np.arange(600), rng.integers(50, size=400))
    X, y = X[copies], np.append(y, rng.integers(2, size=400))
    model, exact = FaLKSVC(n_neighbors=600, tol=1e-6).fit(X, y), SVC(tol=1e-6).fit(X, y)
    assert model.n_models_ == 1
    assert_allclose(model.decision_function(queries), exact.decision_function(queries), atol=1e-3)
    assert set(exact.support_) <= set(model.support_)
    assert set(copies[model.support_]) == set(copies[exact.support_])


def test_200_000_copies_of_one_row(binary):
    X, y, _ = binary
    copies = np.append(np.arange(600), np.zeros(200_000, int))
    options = {"n_neighbors": 50, "gamma": 0.3, "cover": "balls"}
    model = FaLKSVC(**options).fit(X[copies], y[copies])
    assert model.n_models_ == FaLKSVC(**options).fit(X, y).n_models_
    assert len(model.neighborhood(model.apply(X[:1])[0])) == 200_050
    lazy = KernelKNeighborsClassifier(n_neighbors=3).fit(X[copies], y[copies])
    assert lazy.kneighbors(X[:1], return_distance=False).tolist() == [[0, 600, 601]]


@each_svm
@pytest.mark.parametrize(
    "options", [{"gamma": "local"}, {}, {"kernel": "linear"}, {"kernel": "poly"}]
)
def test_rows_without_variance_give_a_constant_model(svm, options):
    model = svm(**options).fit(np.ones((9, 2)), list("abbbbbbac"))
    assert model.predict([[1, 1], [5, -3]]).tolist() == ["b", "b"]


@pytest.mark.parametrize("svm", [LOCAL_ONLY, KNNSVC])
@pytest.mark.parametrize("multi_class", ["ovo", "ovr"])
def test_unseen_classes_score_lowest_and_keep_their_columns(svm, multi_class):
    X = np.r_[np.arange(20.0), 100 + np.arange(20.0), 500][:, None]
    y = [1] * 20 + [0, 2] * 10 + [3]
    model = svm(n_neighbors=5, multi_class=multi_class, probability=True, C=100, gamma=1).fit(X, y)
    pure, mixed = model.decision_function([[5], [110]])
    assert pure[1] > pure[0] == pure[2] == pure[3]
    assert mixed[0] > mixed[2] >= mixed[1] == mixed[3]
    assert model.predict([[500]]) == [3]
    assert model.predict_proba(X).shape == (41, 4)


@each_estimator
@pytest.mark.parametrize("by", ["class", "sample"])
def test_a_class_without_weight_is_as_if_absent(multiclass, estimator, by):
    X, y, queries = multiclass
    expected = scores_of(estimator(n_neighbors=40).fit(X[y != 1], y[y != 1]), queries)
    model = estimator(n_neighbors=40, class_weight={1: 0} if by == "class" else None)
    model.fit(X, y, sample_weight=None if by == "class" else y != 1)
    assert_array_equal(scores_of(model, queries), expected)
    assert model.classes_.tolist() == [0, 2, 3]
    assert (y[getattr(model, "support_", [])] != 1).all()


@each_svm
def test_calibration_keeps_what_class_weights_did(multiclass, svm):
    X, y, queries = multiclass
    model = svm(n_neighbors=100, C=0.1, probability=True, random_state=0)
    plain = np.mean(model.fit(X, y).predict_proba(queries).argmax(axis=1) == 2)
    model.set_params(class_weight={2: 20}).fit(X, y)
    assert np.mean(model.predict_proba(queries).argmax(axis=1) == 2) > plain + 0.2


@pytest.mark.parametrize("estimator", [LOCAL_ONLY, KNNSVC, KernelKNeighborsClassifier])
@pytest.mark.parametrize("options", [{"kernel": "linear"}, {}, {"kernel": "poly", "coef0": 1.0}])
def test_wide_sparse_rows_equal_dense_ones(rng, estimator, options):
    X = rng.normal(size=(330, 300)) * (rng.random((330, 300)) < 0.03)
    X[:, 7] = rng.normal(size=330)
    X[:300, 250:] = 0  # Columns that only queries use.
    y = X[:300, :100].sum(axis=1) > 0
    model = estimator(n_neighbors=60, **options)
    if hasattr(model, "tol"):
        model.set_params(tol=1e-6)
    expected = scores_of(model.fit(X[:300], y), X[300:])
    assert_allclose(scores_of(model, sparse.csr_matrix(X[300:])), expected)
    model.fit(sparse.csc_array(X[:300]), y)
    assert_allclose(scores_of(model, sparse.csr_array(X[300:])), expected, atol=2e-3)
    assert_allclose(scores_of(model, X[300:]), expected, atol=2e-3)


def peak_bytes(work):
    tracemalloc.start()
    try:
        work()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    "model",
    [
        FaLKSVC(n_neighbors=3000, n_jobs=2),
        FaLKSVC(n_neighbors=200, n_jobs=2),
        LocalSVC(global_model="trees", n_neighbors=3000, n_jobs=2),
    ],
    ids=["one model", "local models", "stages"],
)
def test_a_fit_frees_its_memory_without_the_garbage_collector(rng, model):
    """The collector counts objects and not bytes, so a search's fits would pile up."""
    X = rng.normal(size=(3000, 20))
    y = X[:, 0] * X[:, 1] > 0
    clone(model).fit(X, y)  # Compiles, and fills caches.
    gc.disable()
    tracemalloc.start()
    try:
        clone(model).fit(X, y)
        held, _ = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
        gc.enable()
    assert held < 4 * X.nbytes


@each_estimator
def test_a_million_sparse_columns_stay_sparse(rng, estimator):
    y = np.arange(2000) % 2
    columns = np.column_stack([y, rng.integers(2, 1_000_000, (2000, 10))]).ravel()
    X = sparse.csr_array((np.ones(22_000), columns, np.arange(2001) * 11), (2000, 1_000_000))
    model = estimator(n_neighbors=100, gamma=0.1, n_jobs=2)
    assert model.fit(X[:1900], y[:1900]).score(X[1900:], y[1900:]) == 1
    assert peak_bytes(lambda: model.fit(X, y).predict(X[:100])) < 100e6


def test_many_queries_take_bounded_memory(monkeypatch, multiclass, rng):
    X, y, _ = multiclass
    model = FaLKSVC(n_neighbors=50, n_blend=3).fit(X, y)
    queries = rng.normal(size=(100_000, 5)).astype(np.float32)
    model.predict(queries[:10])
    monkeypatch.setattr(layout, "_CELLS_PER_BATCH", 100_000)
    assert peak_bytes(lambda: model.predict(queries)) < 40 * len(queries)


def test_256_columns_use_matrix_products_on_centred_data(rng):
    X = rng.normal(size=(520, 256)) + 1e6
    model = KernelKNeighborsClassifier().fit(X[:500], np.arange(500) % 2)
    assert isinstance(model._store.index, BruteForceIndex)
    assert_array_equal(model.kneighbors(X[500:])[1], naive.neighbors(X[:500], X[500:], 5))


@pytest.mark.parametrize("width", [4, 210])
@pytest.mark.parametrize(
    "model",
    [
        FaLKSVC(n_neighbors=60, n_blend=3, probability=True, random_state=0),
        FaLKSVC(n_neighbors=60, kernel="poly", routing="center", probability=True, random_state=0),
        KNNSVC(n_neighbors=90, gamma="local", probability=True, random_state=0),
        KernelKNeighborsClassifier(),
    ],
)
def test_threads_order_and_batches_give_the_same_bits(rng, model, width):
    X, queries = np.split(rng.normal(size=(860, width)), [800])
    y = (X[:, 0] > 0) + (X[:, 1] > 0).astype(int)
    expected = clone(model).set_params(n_jobs=1).fit(X, y).predict_proba(queries)
    model = clone(model).set_params(n_jobs=3).fit(np.asfortranarray(X), y)
    assert_array_equal(model.predict_proba(queries[::-1])[::-1], expected)
    assert_array_equal([model.predict_proba([query])[0] for query in queries], expected)
    assert_array_equal(pickle.loads(pickle.dumps(model)).predict_proba(queries), expected)


@each_estimator
@pytest.mark.parametrize(("value", "word"), [(np.nan, "NaN"), (-np.inf, "infinity"), (1e200, "1e")])
def test_a_value_that_is_not_finite_names_its_column(binary, estimator, value, word):
    X, y, _ = binary
    table = pd.DataFrame(X, columns=list("abcde"))
    bad = table.assign(d=table["d"].mask(table.index == 400, value))
    with pytest.raises(InputError, match=f"Column 'd' contains {word}"):
        estimator().fit(bad, y)
    with pytest.raises(InputError, match=f"Column 'd' contains {word}"):
        estimator().fit(table, y).predict(bad)
    with pytest.raises(InputError, match=f"Column 303 contains {word}"):
        estimator().fit(sparse.csr_array(np.pad(bad, [(0, 0), (300, 0)])), y)


@pytest.mark.parametrize(
    "options",
    [
        *({"n_neighbors": value} for value in (0, 2.5, True, "all")),
        {"global_model": "trees"},
        *({"C": value} for value in (0, np.inf, None)),
        *({"gamma": value} for value in (-1, "median")),
        {"gamma": "local", "kernel": "poly"},
        {"coverage": 1.5},
        {"kernel": "cosine"},
        {"routing": "centre"},
        {"n_jobs": 0},
        {"class_weight": {7: 1}},
        {"class_weight": {0: -1}},
    ],
    ids=str,
)
def test_a_bad_argument_is_named(binary, options):
    with pytest.raises(InputError, match=next(iter(options))):
        FaLKSVC(**options).fit(*binary[:2])


@each_svm
def test_a_refit_that_fails_leaves_no_model(binary, multiclass, svm):
    model = svm(probability=True).fit(*binary[:2])
    with pytest.raises(ValueError, match="class_weight names"):
        model.set_params(class_weight={"seven": 2}).fit(*multiclass[:2])
    with pytest.raises(NotFittedError):
        model.predict(binary[2])


def test_later_changes_to_the_training_array_do_not_reach_the_model(binary):
    X, y, queries = binary
    model = FaLKSVC(n_neighbors=50).fit(X, y)
    expected = model.decision_function(queries)
    X[:] = 0
    assert_array_equal(model.decision_function(queries), expected)


@each_svm
def test_verbose_shows_progress(capsys, binary, svm):
    X, y, queries = binary
    svm(n_neighbors=50, verbose=1).fit(X, y).predict(queries)
    printed = capsys.readouterr()
    assert "100% 0:00:00" in printed.err
    assert not printed.out
