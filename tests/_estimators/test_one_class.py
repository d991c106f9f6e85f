import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import svm
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics.pairwise import laplacian_kernel, rbf_kernel
from sklearn.utils.estimator_checks import parametrize_with_checks

from localsvm import OneClassSVM
from localsvm.errors import InputError

RNG = np.random.default_rng(0)
X, QUERIES = 1 + RNG.standard_t(5, (400, 4)), 1 + 2 * RNG.normal(size=(200, 4))


@parametrize_with_checks(
    [OneClassSVM()],
    expected_failed_checks=lambda _: {
        f"check_sample_weight_equivalence_on_{kind}_data": "scikit-learn's fails it too"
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
        {"nu": 0.001},
        {"nu": 0.999},
        {"nu": 0.1, "gamma": 3},
        {"kernel": "linear", "nu": 0.7},
        {"kernel": "poly", "degree": 2, "coef0": 1, "gamma": "auto"},
        {"kernel": "sigmoid", "gamma": 0.01},
    ],
)
def test_it_is_scikit_learns(arguments, container):
    weights = np.random.default_rng(1).uniform(0.2, 3, len(X))
    ours, theirs = (
        kind(tol=1e-6, **arguments).fit(container(X), sample_weight=weights)
        for kind in (OneClassSVM, svm.OneClassSVM)
    )
    queries, close = container(QUERIES), 1e-4 * abs(theirs.offset_[0])
    assert_allclose(ours.offset_, theirs.offset_, atol=close)
    assert_allclose(ours.score_samples(queries), theirs.score_samples(queries), atol=5 * close)
    assert_array_equal(ours.predict(queries), theirs.predict(queries))


def test_a_function_is_the_same_kernel_built_in():
    expected = svm.OneClassSVM(kernel=laplacian_kernel, tol=1e-6).fit(X).decision_function(QUERIES)
    for model in (
        OneClassSVM(kernel=laplacian_kernel),
        OneClassSVM(kernel="laplace_l1", gamma="auto"),
    ):
        assert_allclose(model.fit(X).decision_function(QUERIES), expected, atol=2e-3)


def test_weights_are_repeated_rows():
    counts = np.arange(len(X)) % 3
    weighted = OneClassSVM(gamma=0.2, nu=0.2).fit(X, sample_weight=counts)
    repeated = OneClassSVM(gamma=0.2, nu=0.2).fit(X.repeat(counts, axis=0))
    assert_allclose(weighted.decision_function(QUERIES), repeated.decision_function(QUERIES))
    assert counts[weighted.support_].all()
    assert repeated.dual_coef_.sum() == pytest.approx(0.2 * counts.sum())
    assert repeated.dual_coef_.max() == pytest.approx(1)


def test_threads_do_not_change_a_long_fit():
    rows = np.random.default_rng(2).normal(size=(17_000, 3))
    one, two = (OneClassSVM(nu=0.05, n_jobs=n_jobs).fit(rows) for n_jobs in (1, 2))
    assert_array_equal(one.dual_coef_, two.dual_coef_)
    assert np.mean(one.predict(rows) < 0) == pytest.approx(0.05, abs=0.003)


@pytest.mark.parametrize("rows", [X[:1], np.ones((5, 4))], ids=["one row", "copies"])
def test_a_single_point_scores_highest_there(rows):
    model = OneClassSVM(gamma=1).fit(rows)
    assert_allclose(model.decision_function(rows), 0, atol=1e-6)
    assert model.predict(rows + 1)[0] == -1


def test_at_nu_one_every_row_has_its_whole_weight():
    model, scores = OneClassSVM(nu=1, gamma=0.2).fit(X), rbf_kernel(X, gamma=0.2).sum(axis=1)
    assert_allclose(model.dual_coef_, np.ones((1, len(X))))
    assert_allclose(model.decision_function(X), scores - scores.max(), atol=1e-3)
    assert model.n_iter_ == 1


def test_max_iter_stops_it_with_a_warning():
    with pytest.warns(ConvergenceWarning, match="max_iter=2"):
        assert OneClassSVM(max_iter=2).fit(X).n_iter_ == 2


@pytest.mark.parametrize(
    ("arguments", "message"),
    [({"nu": 0}, "nu must"), ({"nu": 1.1}, "at most 1"), ({"gamma": "local"}, "for local SVMs")],
)
def test_bad_arguments_are_named(arguments, message):
    with pytest.raises(InputError, match=message):
        OneClassSVM(**arguments).fit(X)
