"""Every kernel in every estimator, against scikit-learn's SVMs and a search by brute force."""

import pickle
from functools import partial

import joblib
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.base import clone
from sklearn.datasets import make_classification
from sklearn.metrics.pairwise import rbf_kernel, sigmoid_kernel
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.svm import SVC, SVR
from sklearn.utils.estimator_checks import parametrize_with_checks

import localsvm
from localsvm import KNNSVC, FaLKSVC, FaLKSVR, KernelKNeighborsClassifier, LocalGridSearchCV
from localsvm._engine import RBF, Kernel, Runner, make_rows, positions_of, score_models
from localsvm.datasets import make_checkerboard
from localsvm.errors import DataWarning, InputError, ModelFileError

X, Y = make_classification(400, 8, n_informative=5, n_classes=3, random_state=0)
QUERIES, X, Y = X[300:], X[:300], Y[:300]
WEIGHTS = np.random.default_rng(0).uniform(0.2, 3, len(X)) * (np.arange(len(X)) % 9 > 0)


def rbf(A, B, gamma=0.1):
    return np.exp(-gamma * cdist(A, B, "sqeuclidean"))


def laplace(A, B, metric="euclidean"):
    return np.exp(-0.2 * cdist(A, B, metric))


def quadratic(A, B):
    """Its K(x, x) varies from row to row."""
    return (0.1 * A @ B.T + 1) ** 2


#: Our arguments, and the same kernel as a function.
KERNELS = {
    "laplace": ({"kernel": "laplace", "gamma": 0.04}, laplace),
    "laplace_l1": ({"kernel": "laplace_l1", "gamma": 0.04}, partial(laplace, metric="cityblock")),
    "sigmoid": (
        {"kernel": "sigmoid", "gamma": 0.01, "coef0": -0.5},
        partial(sigmoid_kernel, gamma=0.01, coef0=-0.5),
    ),
    "function": ({"kernel": quadratic}, quadratic),
    "precomputed": ({"kernel": "precomputed"}, quadratic),
}


def inputs(name):
    return (quadratic(X, X), quadratic(QUERIES, X)) if name == "precomputed" else (X, QUERIES)


def scores_of(model, queries):
    return getattr(model, "decision_function", model.predict)(queries)


class GaussianKernel:
    """A function's repr holds its address, which would differ between pytest's workers."""

    def __call__(self, a, b):
        return rbf_kernel(a, b)

    def __repr__(self):
        return "gaussian"


@parametrize_with_checks(
    [kind(kernel="precomputed") for kind in (FaLKSVC, KNNSVC, FaLKSVR)]
    + [FaLKSVC(kernel=GaussianKernel())],
    expected_failed_checks=lambda _: {
        f"check_sample_weight_equivalence_on_{kind}_data": "As SVC" for kind in ("dense", "sparse")
    },
)
@pytest.mark.filterwarnings("ignore::localsvm.errors.DataWarning")
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("name", KERNELS)
@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        (FaLKSVC(decision_function_shape="ovo"), SVC(decision_function_shape="ovo")),
        (FaLKSVR(), SVR()),
    ],
)
def test_an_exact_model_is_scikit_learns(name, ours, theirs):
    (arguments, function), (train, queries), kept = KERNELS[name], inputs(name), WEIGHTS > 0
    ours = clone(ours).set_params(tol=1e-5, **arguments).fit(train, Y, WEIGHTS)
    theirs = clone(theirs).set_params(tol=1e-5, kernel=function)
    theirs.fit(X[kept], Y[kept], WEIGHTS[kept])
    assert_allclose(scores_of(ours, queries), scores_of(theirs, QUERIES), atol=2e-3)


@pytest.mark.parametrize("name", KERNELS)
def test_neighbours_are_those_of_the_feature_space(name):
    (arguments, function), (train, queries) = KERNELS[name], inputs(name)
    own, of_queries = function(X, X).diagonal(), function(QUERIES, QUERIES).diagonal()
    distances = np.sqrt(abs(of_queries[:, None] + own - 2 * function(QUERIES, X)))
    if name == "sigmoid":
        distances = cdist(QUERIES, X)
    nearest = distances.argsort(axis=1)[:, :25]

    vote = KernelKNeighborsClassifier(n_neighbors=25, **arguments).fit(train, Y)
    assert_array_equal(vote.kneighbors(queries, return_distance=False), nearest)
    if name != "precomputed":
        assert_allclose(vote.kneighbors(queries)[0], np.sort(distances)[:, :25])

    lazy = KNNSVC(n_neighbors=25, C=10, tol=1e-5, **arguments).fit(train, Y == 0)
    scores, is_first = lazy.decision_function(queries), Y == 0
    mixed = [at for at, rows in enumerate(nearest) if np.ptp(is_first[rows] * 1)]
    for at in mixed[:5]:
        svm = SVC(kernel=function, C=10, tol=1e-5).fit(X[nearest[at]], is_first[nearest[at]])
        assert scores[at] == pytest.approx(svm.decision_function(QUERIES[[at]])[0], abs=2e-3)


def test_a_precomputed_matrix_gives_distances_only_among_training_rows():
    model = KernelKNeighborsClassifier(kernel="precomputed").fit(X @ X.T, Y)
    assert_allclose(model.kneighbors()[0], np.sort(cdist(X, X))[:, 1:6])
    with pytest.raises(InputError, match="return_distance=False"):
        model.kneighbors(QUERIES @ X.T)


def test_the_sigmoid_kernel_is_exact_where_it_saturates():
    x = np.linspace(-1, 1, 2001)[:, None]
    model = FaLKSVR(kernel="sigmoid", gamma=30).fit([[-1.0], [1.0]], [-1, 1])
    expected = np.tanh(30 * x @ model.support_vectors_.T) @ model.dual_coef_[0] + model.intercept_
    assert np.ptp(expected) > 1
    assert_allclose(model.predict(x), expected, atol=1e-6)


def test_a_precomputed_matrix_is_cut_both_ways_in_cross_validation():
    matrix, grid = rbf(X, X), {"C": [0.01, 10]}
    ours, theirs = FaLKSVC(kernel="precomputed", break_ties=False), SVC(kernel="precomputed")
    assert_allclose(cross_val_score(ours, matrix, Y), cross_val_score(theirs, matrix, Y))
    assert GridSearchCV(ours, grid, cv=2).fit(matrix, Y).best_params_ == {"C": 10}
    for estimator in ours, KNNSVC(kernel="precomputed", n_neighbors=300):
        assert cross_val_score(LocalGridSearchCV(estimator, grid), matrix, Y, cv=2).min() > 0.65


@pytest.mark.parametrize(
    "arguments",
    [
        {"cover": "balls", "probability": True, "random_state": 0},
        {"cover": "balls", "routing": "center", "n_blend": 3, "multi_class": "ovr"},
    ],
)
def test_balls_are_those_of_the_same_kernel_built_in(arguments):
    given, precomputed, built_in = (
        FaLKSVC(kernel=kernel, gamma=0.1, n_neighbors=60, tol=1e-5, **arguments)
        for kernel in (rbf, "precomputed", "rbf")
    )
    given.fit(X, Y)
    for number in range(given.n_models_):
        members = given.neighborhood(number)
        assert_array_equal(members, cdist(X[members[:1]], X)[0].argsort()[:60])
    assert_allclose(
        given.decision_function(QUERIES),
        precomputed.fit(rbf(X, X), Y).decision_function(rbf(QUERIES, X)),
    )
    built_in.fit(X, Y)  # Its index visits the centres in another order.
    assert np.mean(given.predict(QUERIES) == built_in.predict(QUERIES)) > 0.85


@pytest.mark.parametrize(("gamma", "has_global_model"), [(20, True), (5000, False)])
def test_a_function_on_a_long_table_is_level_with_the_kernel_built_in(gamma, has_global_model):
    (rows, labels), test = (make_checkerboard(n, random_state=n) for n in (8000, 2000))
    rows, test = rows / rows.max(), (test[0] / rows.max(), test[1])
    sizes = []

    def counted(A, B):
        sizes.append(len(A) * len(B))
        return rbf(A, B, gamma)

    given = FaLKSVC(kernel=counted, n_neighbors=150, C=10).fit(rows, labels)
    assert given.cover_ == "cells"
    assert bool(given._predictor.global_model) == has_global_model
    assert sum(sizes) < len(rows) ** 2 / 3
    built_in = FaLKSVC(gamma=gamma, n_neighbors=150, C=10, cover="cells").fit(rows, labels)
    assert given.score(*test) > built_in.score(*test) - 0.01


@pytest.mark.parametrize(
    "arguments",
    [{"kernel": "sigmoid", "gamma": 0.01, "coef0": -1}, {"kernel": lambda A, B: -cdist(A, B) / 50}],
)
def test_a_kernel_that_needs_a_bias_gets_local_models_that_have_one(arguments):
    rows, labels = make_classification(3000, 8, n_informative=5, class_sep=1.5, random_state=0)
    local, exact = (
        FaLKSVC(n_neighbors=k, cover="cells", C=10, **arguments).fit(rows[:2000], labels[:2000])
        for k in (300, 2000)
    )
    assert local._predictor.global_model is None
    assert local.score(rows[2000:], labels[2000:]) > exact.score(rows[2000:], labels[2000:]) - 0.02


@pytest.mark.parametrize("multi_class", ["ovo", "ovr"])
def test_corrections_score_as_under_the_same_kernel_built_in(multi_class):
    rows = np.random.default_rng(0).uniform(0, 6, (900, 2))
    labels = (rows[:, 0] + np.sin(9 * rows[:, 1]) / 3).astype(int)  # A cell lacks some classes.
    model = FaLKSVC(kernel=partial(rbf, gamma=3), n_neighbors=100, multi_class=multi_class, C=100)
    given = model.set_params(cover="balls", global_model="kernel").fit(rows, labels)._predictor
    assert len(given.models.support)
    support = make_rows(rows[positions_of(given.rows)])
    models = given.models._replace(gammas=np.full(given.n_models, 3.0))
    chosen, runner = np.arange(len(rows))[:, None] % given.n_models, Runner()
    found, expected = (
        score_models(models, kept, kernel, given.scheme, kept, chosen, runner, by_machine=True)
        for kept, kernel in ((model._read_queries(rows), given.kernel), (support, Kernel(RBF)))
    )
    assert_allclose(found, expected, atol=1e-3)


def test_wide_l1_balls_route_alike_after_pickling():
    rows = np.random.default_rng(0).normal(size=(400, 250))
    model = FaLKSVC(kernel="laplace_l1", cover="balls", n_neighbors=50).fit(rows[:300], Y)
    assert_array_equal(pickle.loads(pickle.dumps(model)).apply(rows), model.apply(rows))


@pytest.mark.parametrize("name", KERNELS)
@pytest.mark.parametrize(
    "model",
    [
        FaLKSVC(probability=True),
        FaLKSVC(n_neighbors=80, cover="cells", global_model="kernel", probability=True),
        FaLKSVR(n_neighbors=80, cover="balls"),
        KNNSVC(n_neighbors=20),
        KernelKNeighborsClassifier(),
    ],
    ids=["exact", "cells", "balls", "lazy", "vote"],
)
def test_a_model_learns_and_survives_storing(name, model, tmp_path):
    train, queries = inputs(name)
    model = clone(model).set_params(**KERNELS[name][0]).fit(train, Y)
    queries, is_regression = queries[:20], isinstance(model, FaLKSVR)
    assert model.score(train[:60], Y[:60]) > (0.1 if is_regression else 0.5)
    joblib.dump(model, tmp_path / "dump")
    copies = [joblib.load(tmp_path / "dump", mmap_mode="r")]
    if name == "function":
        with pytest.raises(ModelFileError, match=r"kernel is a function.*joblib"):
            localsvm.save(model.set_params(kernel="rbf"), tmp_path / "model")
    else:
        localsvm.save(model, tmp_path / "model")
        copies.append(localsvm.load(tmp_path / "model"))
    for copy in copies:
        assert_array_equal(scores_of(copy, queries), scores_of(model, queries))


@pytest.mark.parametrize("cover", ["exact", "cells", "balls"])
def test_a_model_does_not_keep_the_precomputed_matrix(cover):
    matrix = rbf(X, X)
    model = FaLKSVC(kernel="precomputed", n_neighbors=100, cover=cover).fit(matrix, Y)
    assert len(pickle.dumps(model)) < matrix.nbytes / 4


def test_a_file_whose_rows_name_no_column_is_refused(tmp_path):
    model = FaLKSVC(kernel="precomputed").fit(rbf(X, X), Y)
    model._predictor.rows.dense[1, 0] = len(X)
    localsvm.save(model, tmp_path / "model")
    with pytest.raises(ModelFileError, match="do not fit"):
        localsvm.load(tmp_path / "model")


@pytest.mark.parametrize("container", [sparse.csr_array, sparse.coo_matrix, pd.DataFrame])
def test_a_function_gets_the_users_container(container):
    def linear(A, B):
        assert sparse.issparse(A) == sparse.issparse(B) == (container is not pd.DataFrame)
        return A @ B.T

    ours = FaLKSVC(kernel=linear, tol=1e-5).fit(container(X), Y == 0)
    expected = SVC(kernel="linear", tol=1e-5).fit(X, Y == 0).decision_function(QUERIES)
    assert_allclose(ours.decision_function(container(QUERIES)), expected, atol=2e-3)


def test_a_function_may_compare_texts():
    def shared_letters(A, B):
        return [[len(set(a) & set(b)) for b in B] for a in A]

    texts, labels = ["abc", "abd", "bcd", "xyz", "wxy", "wyz"], [0, 0, 0, 1, 1, 1]
    for model in FaLKSVC(), KNNSVC(n_neighbors=4), KernelKNeighborsClassifier(n_neighbors=3):
        model.set_params(kernel=shared_letters).fit(texts, labels)
        assert model.predict(["zzyx", "cab"]).tolist() == [1, 0]
    with pytest.raises(InputError, match="a list of rows, not str"):
        model.predict("cab")
    grouped = FaLKSVC(kernel=shared_letters, probability=True)
    grouped.fit(texts * 2, labels * 2, groups=np.arange(12) % 3)
    assert grouped.predict_proba(["cab"])[0, 0] > 0.5


@pytest.mark.parametrize("kind", [list, set, np.array])
def test_a_functions_rows_may_differ_in_length(kind):
    def shared(A, B):
        return np.array([[len(set(a) & set(b)) for b in B] for a in A])

    rows = [kind(range(3 * label, 3 * label + 2 + at % 4)) for at, label in enumerate(Y[:60])]
    model = FaLKSVC(kernel=shared).fit(X[:60], Y[:60]).fit(rows, Y[:60])
    expected = SVC(kernel=shared).fit(rows, Y[:60]).predict(rows[1:])
    assert_array_equal(model.predict(rows[1:]), expected)


def test_a_function_of_a_matrix_refuses_other_shapes():
    model = FaLKSVC(kernel=rbf).fit(X, Y)
    for queries, message in (X[0], "Reshape your data"), (X[:, :3], "has 3 features"):
        with pytest.raises(InputError, match=message):
            model.predict(queries)
    with pytest.raises(InputError, match="no rows"):
        localsvm.OneClassSVM(kernel=rbf).fit([])


@pytest.mark.parametrize("factor", [1e-20, 1e20])
def test_the_size_of_a_functions_values_does_not_matter(factor):
    scaled = FaLKSVC(kernel=lambda A, B: factor * rbf(A, B), C=1 / factor, tol=1e-5).fit(X, Y == 0)
    expected = FaLKSVC(gamma=0.1, tol=1e-5).fit(X, Y == 0).decision_function(QUERIES)
    assert_allclose(scaled.decision_function(QUERIES), expected, atol=1e-3)


@pytest.mark.parametrize("name", ["laplace", "sigmoid"])
def test_wide_sparse_rows_give_the_dense_model(name):
    wide = sparse.hstack([X, sparse.eye_array(len(X))], format="csr")
    exact = FaLKSVC(tol=1e-5, **KERNELS[name][0])
    expected = clone(exact).fit(wide.toarray(), Y == 0).decision_function(wide.toarray())
    assert_allclose(exact.fit(wide, Y == 0).decision_function(wide), expected, atol=2e-3)
    local = clone(exact).set_params(n_neighbors=80, global_model="kernel", cover="cells")
    assert np.mean(local.fit(wide, Y == 0).predict(wide) == (expected > 0)) > 0.9


def test_the_default_gamma_of_the_l1_kernel_suits_many_columns():
    rows, labels = make_classification(600, 200, n_informative=20, class_sep=3, random_state=0)
    labels[:100] = 0  # Under too narrow a kernel, the larger class would always win.
    model = FaLKSVC(kernel="laplace_l1", C=10).fit(rows[:500], labels[:500])
    assert model.score(rows[500:], labels[500:]) > 0.75


def nan_between_two_rows(A, B):
    """Only the solver meets them."""
    is_pair = np.outer(A[:, 0] > X[:, 0].max() - 1e-9, B[:, 0] < 0)
    return np.where(is_pair & (len(A) != len(B)), np.nan, rbf(A, B, 10))


@pytest.mark.parametrize("cover", ["exact", "balls"])
@pytest.mark.parametrize(
    ("kernel", "message"),
    [
        (lambda A, B: rbf(A, B).T, r"returned shape \(\d+, \d+\), not"),
        (lambda A, B: (A * B).sum(axis=1), r"returned shape \(\d+,\), not"),
        (lambda A, B: "alike", "matrix of numbers"),
        (lambda A, B: np.full((len(A), len(B)), np.inf), "gave inf"),
        (nan_between_two_rows, "gave NaN"),
    ],
)
def test_a_bad_result_is_a_clear_error(kernel, message, cover):
    with pytest.raises(InputError, match=message):
        FaLKSVC(kernel=kernel, n_neighbors=200, cover=cover, n_jobs=2).fit(X, Y)


def test_a_functions_own_error_reaches_the_caller_from_any_thread():
    def fails_in_one_ball(A, B):
        if len(B) == 70 and B[0, 0] > 1:
            raise ZeroDivisionError
        return rbf(A, B)

    for _ in range(5):
        with pytest.raises(ZeroDivisionError):
            FaLKSVC(kernel=fails_in_one_ball, n_neighbors=70, cover="balls", n_jobs=4).fit(X, Y)


def test_a_functions_own_error_reaches_the_caller_from_a_long_solve():
    def fails_on_long_rows(A, B):
        if len(B) > 1000:
            raise ZeroDivisionError
        return rbf(A, B)

    with pytest.raises(ZeroDivisionError):
        FaLKSVC(kernel=fails_on_long_rows, cover="exact", n_jobs=2).fit(*make_checkerboard(30_000))


@pytest.mark.parametrize(
    ("model", "rows", "message"),
    [
        (FaLKSVC(kernel="precomputed"), X, r"square matrix.*\(300, 8\)"),
        (FaLKSVC(kernel="precomputed"), sparse.eye_array(300), "cannot be a sparse"),
        (FaLKSVC(kernel="laplace_l1"), sparse.eye_array(300), "no wide sparse"),
        (FaLKSVC(kernel="sigmoid", gamma="local"), X, "has none"),
        (FaLKSVC(kernel="tanimoto"), X, "'precomputed' or a function"),
        (FaLKSVC(kernel=rbf), X[:10], "inconsistent numbers"),
        (LocalGridSearchCV(FaLKSVC(), {"kernel": ["rbf", rbf]}), X, "use GridSearchCV"),
    ],
)
def test_bad_input_names_its_cause(model, rows, message):
    with pytest.raises(InputError, match=message):
        model.fit(rows, Y)


def test_precomputed_queries_need_all_training_rows():
    with pytest.raises(InputError, match="values with all training rows"):
        FaLKSVC(kernel="precomputed").fit(rbf(X, X), Y).predict(rbf(QUERIES, QUERIES))


@pytest.mark.parametrize(
    ("matrix", "message"), [(cdist(X, X), "like a distance"), (rbf(X, X[::-1]), "not symmetric")]
)
def test_a_matrix_that_is_no_kernel_gives_a_warning(matrix, message):
    with pytest.warns(DataWarning, match=message):
        KernelKNeighborsClassifier(kernel="precomputed").fit(matrix, Y)
