"""The fitted attributes of an exact model, against scikit-learn's."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import svm
from sklearn.datasets import make_classification
from sklearn.feature_selection import RFE, SelectFromModel
from sklearn.metrics.pairwise import rbf_kernel

import localsvm
from localsvm import FaLKSVC, FaLKSVR, OneClassSVM
from localsvm._core import svm as core_svm
from localsvm._estimators import falk
from localsvm.errors import InputError

X, Y = make_classification(200, 10, n_informative=6, n_classes=4, random_state=1)
X += 1
WIDE = sparse.hstack([sparse.eye_array(200, 150), X, sparse.csr_array((200, 5))], format="csr")
PROBLEMS = {
    "two classes": (FaLKSVC, svm.SVC, Y % 2),
    "four classes": (FaLKSVC, svm.SVC, Y),
    "numbers": (FaLKSVR, svm.SVR, 10 + 3 * X[:, 0] + Y),
    "one class": (OneClassSVM, svm.OneClassSVM, None),
}
ATTRIBUTES = ("coef_", "intercept_", "dual_coef_", "support_vectors_", "n_support_")


def dense(matrix):
    return matrix.toarray() if sparse.issparse(matrix) else matrix


@pytest.mark.parametrize("problem", PROBLEMS)
@pytest.mark.parametrize(
    ("kernel", "rows"),
    [("linear", X), ("linear", WIDE), ("rbf", X), ("rbf", WIDE), ("precomputed", rbf_kernel(X))],
    ids=["linear", "sparse linear", "rbf", "sparse rbf", "precomputed"],
)
def test_they_have_scikit_learns_shapes_order_and_signs(problem, kernel, rows, tmp_path):
    *kinds, y = PROBLEMS[problem]
    weights = np.random.default_rng(0).uniform(0.1, 0.5, len(X))
    ours, theirs = (kind(kernel=kernel, tol=1e-6).fit(rows, y, weights) for kind in kinds)
    localsvm.save(ours, tmp_path / "model")
    for model in ours, localsvm.load(tmp_path / "model"):
        assert_array_equal(model.support_, theirs.support_)
        assert hasattr(model, "coef_") == (kernel == "linear")
        for name in ATTRIBUTES[kernel != "linear" :]:
            found, expected = getattr(model, name), getattr(theirs, name)
            if name == "n_support_" and y is None:  # scikit-learn's is wrong for sparse rows.
                expected = np.array([len(theirs.support_)])
            assert (sparse.issparse(found), found.shape) == (
                sparse.issparse(expected),
                expected.shape,
            )
            assert_allclose(dense(found), dense(expected), atol=2e-3, rtol=1e-4, err_msg=name)


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_each_pair_of_classes_has_scikit_learns_decision_value(kernel):
    ours, theirs = (
        kind(kernel=kernel, decision_function_shape="ovo", tol=1e-6).fit(X, Y)
        for kind in (FaLKSVC, svm.SVC)
    )
    assert_allclose(ours.decision_function(X), theirs.decision_function(X), atol=5e-3)
    assert ours.decision_function(X[:0]).shape == (0, 6)


def test_copies_share_a_coefficient_by_their_weights():
    rows, labels = np.vstack([X, X, X]), np.tile(Y % 2, 3)
    weights = np.repeat([0, 1, 3], len(X))
    model = FaLKSVC(gamma=0.1, class_weight={0: 2, 1: 1}).fit(rows, labels, weights)
    assert_array_equal(model.support_vectors_, rows[model.support_])
    bounds = (weights * (2 - labels))[model.support_]
    assert abs(model.dual_coef_[0] / bounds).max() == pytest.approx(1)
    by_hand = rbf_kernel(X, model.support_vectors_, gamma=0.1) @ model.dual_coef_[0]
    assert_allclose(by_hand + model.intercept_, model.decision_function(X), atol=1e-4)


def test_against_the_rest_each_class_has_a_machine():
    model = FaLKSVC(kernel="linear", multi_class="ovr").fit(X, Y)
    assert_allclose(X @ model.coef_.T + model.intercept_, model.decision_function(X), atol=1e-9)
    assert_allclose(model.dual_coef_ @ model.support_vectors_, model.coef_, atol=1e-6)
    with pytest.raises(InputError, match="needs multi_class='ovo'"):
        model.set_params(decision_function_shape="ovo").fit(X, Y)


def test_a_large_linear_model_keeps_its_support_vectors_only_if_asked(monkeypatch):
    monkeypatch.setattr(core_svm, "_MAX_LINEAR_WORK", 0)
    monkeypatch.setattr(falk, "_MAX_IDLE_VECTORS", 10)
    theirs = svm.SVC(kernel="linear", C=0.02, tol=1e-6).fit(X, Y)
    model = FaLKSVC(kernel="linear", C=0.02, tol=1e-4).fit(X, Y)
    assert_allclose(model.coef_, theirs.coef_, atol=2e-3)
    with pytest.raises(AttributeError, match='cover="exact"'):
        _ = model.dual_coef_
    model.set_params(cover="exact").fit(X, Y)
    assert_allclose(model.dual_coef_, theirs.dual_coef_, atol=2e-3)


@pytest.mark.parametrize("problem", ["four classes", "numbers"])
@pytest.mark.parametrize("selector", [lambda model: RFE(model, step=2), SelectFromModel])
def test_selectors_choose_scikit_learns_columns(problem, selector):
    *kinds, y = PROBLEMS[problem]
    ours, theirs = (selector(kind(kernel="linear")).fit(X, y).get_support() for kind in kinds)
    assert_array_equal(ours, theirs)


def test_local_models_name_the_exact_cover():
    model = FaLKSVC(kernel="linear", decision_function_shape="ovo").fit(X, Y)
    model.set_params(n_neighbors=50).fit(X, Y)
    for name in ATTRIBUTES:
        with pytest.raises(AttributeError, match=f'{name} .*cover="exact"'):
            getattr(model, name)
        assert not hasattr(FaLKSVC(), name)
    with pytest.raises(AttributeError, match='cover="exact"'):
        model.decision_function(X)
    assert model.score(X, Y) > 0.6


def test_the_intercept_is_that_of_the_fit_whatever_is_set_later():
    rows = np.arange(20.0)[:, None]
    model = FaLKSVR(kernel="linear").fit(rows, rows[:, 0] + 5)
    assert model.set_params(kernel="rbf").intercept_ == pytest.approx([5], abs=0.11)
