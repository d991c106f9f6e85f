"""The local SVMs against scikit-learn's `SVC`, and against their naive twins."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.multiclass import OneVsRestClassifier
from sklearn.neighbors import KNeighborsClassifier
from sklearn.svm import SVC

from localsvm import KNNSVC, FaLKSVC, KernelKNeighborsClassifier
from tests.naive import local as naive

KERNELS = [
    {"kernel": "linear"},
    {"kernel": "rbf", "gamma": 0.3},
    {"kernel": "poly", "gamma": 0.2, "degree": 2, "coef0": 0.0},
    {"kernel": "poly", "gamma": 0.2, "degree": 3, "coef0": 1.0},
]
TIGHT = {"C": 3.0, "tol": 1e-6}
each_kernel = pytest.mark.parametrize("kernel", KERNELS, ids=str)
each_svm = pytest.mark.parametrize("svm", [FaLKSVC, KNNSVC])


@each_kernel
def test_knnsvm_is_one_svc_for_each_query(binary, rng, kernel):
    X, y, queries = binary
    weights = rng.uniform(0.5, 2, len(y))
    model = KNNSVC(n_neighbors=40, **kernel, **TIGHT).fit(X, y, weights)
    expected = [
        naive.svc_scores(X, y, rows, [query], weights, **kernel, **TIGHT)[0]
        for query, rows in zip(queries, naive.neighbors(X, queries, 40, **kernel), strict=True)
    ]
    assert_allclose(model.decision_function(queries), expected, atol=2e-3)


@each_kernel
def test_knnsvm_with_many_classes(multiclass, kernel):
    X, y, queries = multiclass
    model = KNNSVC(n_neighbors=25, **kernel, **TIGHT).fit(X, y)
    assert_array_equal(
        model.predict(queries), naive.knnsvm_labels(X, y, queries, 25, **kernel, **TIGHT)
    )


@each_kernel
def test_two_neighbors_are_one_nearest_neighbor(multiclass, kernel):
    X, y, queries = multiclass
    nearest = y[naive.neighbors(X, queries, 1, **kernel)[:, 0]]
    assert_array_equal(KNNSVC(n_neighbors=2, **kernel).fit(X, y).predict(queries), nearest)


@each_svm
@pytest.mark.parametrize("kernel", [*KERNELS, {"gamma": "scale"}, {"gamma": "auto"}], ids=str)
@pytest.mark.parametrize("data", ["binary", "multiclass"])
def test_all_rows_as_neighbors_are_svc(request, svm, kernel, data):
    X, y, queries = request.getfixturevalue(data)
    model = svm(n_neighbors=10_000, **kernel, **TIGHT).fit(X, y)
    exact = SVC(**kernel, **TIGHT, break_ties=True).fit(X, y)
    assert_allclose(model.decision_function(queries), exact.decision_function(queries), atol=2e-3)
    assert_array_equal(model.predict(queries), exact.predict(queries))
    assert len(np.setxor1d(model.support_, exact.support_)) <= 2


def test_a_large_problem_of_many_classes_is_svc(rng):
    X = rng.normal(size=(2600, 2))
    y = np.digitize(X[:, 0] + 0.3 * rng.normal(size=2600), [-0.5, 0.5])
    model, exact = (svm.fit(X[:2500], y[:2500]) for svm in (FaLKSVC(n_neighbors=2500), SVC()))
    assert_allclose(model.decision_function(X[2500:]), exact.decision_function(X[2500:]), atol=0.01)


@each_svm
def test_one_against_all(multiclass, svm):
    X, y, queries = multiclass
    model = svm(n_neighbors=600, multi_class="ovr", **TIGHT).fit(X, y)
    exact = OneVsRestClassifier(SVC(**TIGHT)).fit(X, y)
    assert_allclose(model.decision_function(queries), exact.decision_function(queries), atol=1e-3)


@each_svm
@pytest.mark.parametrize("class_weight", ["balanced", {0: 9.0, 2: 0.2}])
def test_weights_reach_every_subproblem(multiclass, rng, svm, class_weight):
    X, y, queries = multiclass
    kept = (y > 0) | (rng.random(len(y)) < 0.3)
    X, y, options = X[kept], y[kept], {"class_weight": class_weight, **TIGHT}
    scores = svm(n_neighbors=600, **options).fit(X, y).decision_function(queries)
    assert_allclose(scores, SVC(**options).fit(X, y).decision_function(queries), atol=1e-3)


@each_kernel
@pytest.mark.parametrize("routing", ["neighbor", "center"])
@pytest.mark.parametrize("n_blend", [1, 3])
def test_falk_averages_the_svcs_of_the_nearest_rows(binary, kernel, routing, n_blend):
    X, y, queries = binary
    model = FaLKSVC(
        n_neighbors=80, cover="balls", routing=routing, n_blend=n_blend, **kernel, **TIGHT
    ).fit(X, y)
    lists = [model.neighborhood(number) for number in range(model.n_models_)]
    scores = np.array([naive.svc_scores(X, y, rows, queries, **kernel, **TIGHT) for rows in lists])
    signposts = X if routing == "neighbor" else X[[rows[0] for rows in lists]]
    models = model.apply(signposts)[naive.neighbors(signposts, queries, n_blend, **kernel)]
    expected = np.take_along_axis(scores.T, models, axis=1).mean(axis=1)
    assert model.n_models_ > 10
    assert_array_equal(model.apply(queries), models[:, 0])
    assert_allclose(model.decision_function(queries), expected, atol=5e-3)


@each_kernel
@pytest.mark.parametrize(("k", "coverage"), [(1, 0.5), (50, 0.01), (50, 0.5), (50, 1.0)])
def test_every_row_is_covered_by_its_model(binary, kernel, k, coverage):
    X, y, _ = binary
    model = FaLKSVC(n_neighbors=k, cover="balls", coverage=coverage, **kernel).fit(X, y)
    lists = np.array([model.neighborhood(number) for number in range(model.n_models_)])
    assert_array_equal(lists, naive.neighbors(X, X[lists[:, 0]], k, **kernel))
    for row, owner in enumerate(model.apply(X)):
        rank = lists[owner].tolist().index(row)
        assert rank < max(1, coverage * k)
        assert rank == np.nonzero(lists == row)[1].min()


def test_a_centre_leads_its_list_though_other_rows_coincide_with_it():
    X = np.array([[1.0], [-1.0], [2.0], [-2.0]])  # An even kernel cannot tell x from -x.
    model = FaLKSVC(n_neighbors=1, kernel="poly", degree=2).fit(X, [0, 0, 1, 1])
    assert sorted(model.neighborhood(number)[0] for number in range(model.n_models_)) == [
        0,
        1,
        2,
        3,
    ]


@pytest.mark.parametrize("quantile", [0.1, 0.5, 1.0])
def test_local_gamma_comes_from_the_neighborhoods_distances(binary, quantile):
    X, y, queries = binary
    model = KNNSVC(n_neighbors=30, gamma="local", gamma_quantile=quantile, **TIGHT).fit(X, y)
    expected = []
    for query, rows in zip(queries, naive.neighbors(X, queries, 30), strict=True):
        squares = naive.squared_distances(X[rows], X[rows])[np.triu_indices(30, 1)]
        gamma = 1 / (2 * np.quantile(squares, quantile, method="inverted_cdf"))
        expected.append(naive.svc_scores(X, y, rows, [query], gamma=gamma, **TIGHT)[0])
    assert_allclose(model.decision_function(queries), expected, atol=1e-3)


@each_svm
@pytest.mark.parametrize("factor", [1e-30, 1000.0, 1e30])
def test_local_gamma_ignores_the_scale(binary, svm, factor):
    X, y, queries = binary
    model = svm(n_neighbors=100, gamma="local", **TIGHT)
    expected = model.fit(X, y).decision_function(queries)
    assert_allclose(
        model.fit(factor * X, y).decision_function(factor * queries), expected, atol=1e-3
    )


def test_euclidean_vote_equals_scikit_learn(multiclass):
    X, y, queries = multiclass
    ours, theirs = KernelKNeighborsClassifier(kernel="linear"), KNeighborsClassifier()
    assert_array_equal(
        ours.fit(X, y).predict_proba(queries), theirs.fit(X, y).predict_proba(queries)
    )
    assert_array_equal(ours.predict(queries), theirs.predict(queries))
    assert_allclose(ours.kneighbors(queries, 9), theirs.kneighbors(queries, 9))
    assert_allclose(ours.kneighbors(), theirs.kneighbors())


def test_kneighbors_measures_in_feature_space(binary):
    X, y, queries = binary
    distances, rows = KernelKNeighborsClassifier(gamma=0.3).fit(X, y).kneighbors(queries)
    kernel_values = np.exp(-0.3 * ((X[rows] - queries[:, None]) ** 2).sum(axis=2))
    assert_allclose(distances, np.sqrt(2 - 2 * kernel_values))
    # So narrow a kernel is zero everywhere, and must still rank the rows.
    narrow = KernelKNeighborsClassifier(gamma=1e9).fit(X, y)
    assert_array_equal(narrow.kneighbors(queries, return_distance=False), rows)


def test_votes_follow_weights():
    model = KernelKNeighborsClassifier(n_neighbors=3, class_weight={"b": 2})
    model.fit([[0], [1], [2], [3]], list("aaab"), sample_weight=[0, 1, 1, 3])
    assert model.predict_proba([[0]]).tolist() == [[0.25, 0.75]]
    assert model.kneighbors([[0]], return_distance=False).tolist() == [[1, 2, 3]]
