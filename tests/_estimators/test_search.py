import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.svm import SVC

from localsvm import KNNSVC, FaLKSVC, LocalGridSearchCV
from localsvm._core import fold_inner_rows, held_out_samples
from localsvm._engine import IndexLists, SolverOptions
from localsvm._engine.kernels import RBF, Kernel
from localsvm._engine.multiclass import MulticlassScheme
from localsvm._engine.threads import Runner
from localsvm._engine.validation import cross_validate
from localsvm.datasets import make_checkerboard
from localsvm.errors import InputError
from tests._core.datasets import make_dataset
from tests.naive import local as naive


@pytest.mark.parametrize(
    ("grid", "options"),
    [
        ({"n_neighbors": [1, 15, 40, 999], "C": [10, 0.1], "gamma": [0.3, "scale"]}, {}),
        ({"gamma": ["local"], "gamma_quantile": [0.1, 0.9], "multi_class": ["ovo", "ovr"]}, {}),
        (
            [{"kernel": ["poly"], "degree": [2, 3], "coef0": [0, 1]}, {"kernel": ["linear"]}],
            {"cv": KFold(3, shuffle=True, random_state=0)},
        ),
        ({"class_weight": [None, {1: 9}]}, {"scoring": "balanced_accuracy"}),
    ],
)
def test_knnsvm_scores_equal_grid_search(multiclass, grid, options):
    X, y = multiclass[0][:250], multiclass[1][:250]
    model = KNNSVC(n_neighbors=25, tol=1e-6)
    ours = LocalGridSearchCV(model, grid, **options).fit(X, y)
    theirs = GridSearchCV(model, grid, **options).fit(X, y)
    assert ours.cv_results_["params"] == theirs.cv_results_["params"]
    for name in ("mean_test_score", "std_test_score"):
        assert_allclose(ours.cv_results_[name], theirs.cv_results_[name], atol=1e-9)
    assert ours.best_params_ == theirs.best_params_


def test_inner_rows_are_scored_by_models_that_keep_the_outer_ring(binary):
    X, y, _ = binary
    data = make_dataset(X, y)
    table = naive.neighbors(X, X[:3], 90).astype(np.int32)
    local_folds = fold_inner_rows(
        data, IndexLists.from_table(table), 30, 3, np.random.RandomState(0)
    )
    gammas, costs = [0.1, 1.0], [0.05, 1.0, 20.0]
    kernels = [Kernel(RBF, gamma) for gamma in gammas]
    grid = (kernels, MulticlassScheme(2, False, False), costs, SolverOptions(1e-6))
    scores = cross_validate(data.rows, data.samples, local_folds, *grid, Runner())
    assert_array_equal(held_out_samples(local_folds), table[:, :30].ravel())
    scores, folds = scores[:, 0, :, :, 1].reshape(3, 30, 2, 3), local_folds.folds.reshape(3, 30)
    for line, fold, g, c in np.ndindex(3, 3, 2, 3):
        is_held = folds[line] == fold
        held = table[line, :30][is_held]
        rest = np.setdiff1d(table[line], held)
        expected = naive.svc_scores(X, y, rest, X[held], gamma=gammas[g], C=costs[c], tol=1e-6)
        assert_allclose(scores[line, is_held, g, c], expected, atol=1e-3)


def test_copies_with_other_labels_are_held_out_together():
    X, y = np.array([[0.0], [1], [0], [2], [1]]), np.array([0, 0, 1, 1, 1])
    data = make_dataset(X, y).merge_duplicates(Runner())
    local_folds = fold_inner_rows(
        data,
        IndexLists.from_table(np.array([[0, 1, 2], [2, 1, 0]])),
        2,
        2,
        np.random.RandomState(0),
    )
    assert data.samples.rows[held_out_samples(local_folds)].tolist() == [0, 0, 1, 1, 2, 1, 1]
    a, b, c, d, e, f, g = local_folds.folds
    assert a == b != c == d
    assert e != f == g


def test_falk_search_finds_a_setting_as_good_as_the_best():
    X, y = make_checkerboard(9000, noise=0.05, random_state=0)
    grid = {"n_neighbors": [100, 300], "C": [0.01, 10], "gamma": [0.1, 100, 1e5]}
    search = LocalGridSearchCV(FaLKSVC(), grid, random_state=0).fit(X[:6000], y[:6000])
    results = pd.DataFrame(search.cv_results_)
    tested = [
        FaLKSVC(**each).fit(X[:6000], y[:6000]).score(X[6000:], y[6000:]) for each in results.params
    ]
    assert min(tested) + 0.05 < max(tested) - 0.005 < search.score(X[6000:], y[6000:])
    assert results.params[results.rank_test_score.idxmin()] == search.best_params_
    assert search.best_estimator_.get_params().items() >= search.best_params_.items()


def test_falk_search_stops_when_a_larger_k_scores_worse():
    X, y = make_checkerboard(3000, noise=0, random_state=0)
    grid = {"n_neighbors": [2000, 30, 800]}
    search = LocalGridSearchCV(FaLKSVC(kernel="linear", C=100), grid, random_state=0).fit(X, y)
    never_tried, small, large = search.cv_results_["mean_test_score"]
    assert np.isnan(never_tried)
    assert small > large
    assert search.cv_results_["rank_test_score"].tolist() == [3, 1, 2]


@pytest.mark.parametrize("model", [FaLKSVC(n_neighbors=20), KNNSVC(n_neighbors=20)])
@pytest.mark.filterwarnings("ignore::UserWarning:sklearn")
def test_a_class_with_one_row_survives_the_folds(binary, model):
    X, y, queries = binary
    y[0] = 5
    grid = {"kernel": ["rbf", "poly"], "n_neighbors": [20, 5000]}
    search = LocalGridSearchCV(model, grid, n_scored=100, random_state=0).fit(X, y)
    assert search.decision_function(queries).shape == (100, 3)


@pytest.mark.parametrize("model", [FaLKSVC(class_weight={2: 0}), KNNSVC(class_weight={2: 0})])
def test_a_class_without_weight_is_absent_from_the_search(multiclass, model):
    X, y, _ = multiclass
    assert LocalGridSearchCV(model, {"C": [1, 9]}).fit(X, y).classes_.tolist() == [0, 1, 3]


def test_given_splits_number_the_users_rows(binary):
    X, y, _ = binary
    search = LocalGridSearchCV(KNNSVC(), {"C": [1]}, cv=[(np.arange(400), np.arange(400, 600))])
    search.fit(X, y, sample_weight=np.arange(600) >= 100)
    expected = KNNSVC().fit(X[100:400], y[100:400]).score(X[400:], y[400:])
    assert search.best_score_ == pytest.approx(expected)


@pytest.mark.parametrize(
    ("model", "grid", "message"),
    [
        (SVC(), {"C": [1]}, "not SVC"),
        (FaLKSVC(), {"n_blend": [1, 3]}, "cannot judge n_blend"),
        (FaLKSVC(), {"C": 1}, "list"),
        (KNNSVC(), {"C": [1, -1]}, "C must be"),
    ],
)
def test_a_bad_grid_is_refused(binary, model, grid, message):
    with pytest.raises(InputError, match=message):
        LocalGridSearchCV(model, grid).fit(*binary[:2])
