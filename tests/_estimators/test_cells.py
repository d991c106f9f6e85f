"""The cover of cells, the choice among covers, and large single models."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import log_loss
from sklearn.svm import SVC

import localsvm
from localsvm import KNNSVC, FaLKFilter, FaLKSVC, LocalGridSearchCV, RuleSet, RuleSVC
from localsvm._core import CellPredictor, dataset
from localsvm._engine import Runner, cells, gram, make_rows, smo
from localsvm._estimators import grid_evaluation
from localsvm.datasets import make_checkerboard
from localsvm.errors import InputError, ModelFileError


def blobs(n, width, n_classes=2, spread=1.5):
    """Training rows and labels, then 500 more of each."""
    rng, n_centers = np.random.default_rng(0), max(n_classes, 20)
    drawn = rng.integers(n_centers, size=n + 500)
    X = rng.normal(0, spread * np.sqrt(8 / width), (n_centers, width))[drawn]
    X += rng.normal(size=X.shape)
    return X[:n], drawn[:n] % n_classes, X[n:], drawn[n:] % n_classes


def words(n):
    """As `blobs`, with 5,000 sparse columns."""
    rng = np.random.default_rng(0)
    topics = rng.integers(12, size=n + 500)
    columns = rng.integers(5000, size=(n + 500, 30))
    columns[:, :8] = columns[:, :8] % 100 + 100 * topics[:, None]
    owners = np.repeat(np.arange(n + 500, dtype=np.int32), 30)
    X = sparse.csr_matrix((np.ones(columns.size), (owners, columns.ravel())), (n + 500, 5000))
    return X[:n], topics[:n] % 3, X[n:], topics[n:] % 3


WIDE = {"dense": blobs(2400, 60, 3), "sparse": words(2400)}
each_wide = pytest.mark.parametrize("data", WIDE.values(), ids=WIDE)


@pytest.mark.parametrize("kernel", ["rbf", "poly", "linear"])
def test_scores_are_a_blend_of_exact_svms_on_the_cells(kernel):
    X, y, queries, _ = blobs(900, 40)
    svm = {"kernel": kernel, "gamma": 0.02, "coef0": 1.0, "C": 0.5, "tol": 1e-5}
    model = FaLKSVC(cover="cells", global_model=None, n_neighbors=250, **svm).fit(X, y)
    members = [model.neighborhood(number) for number in range(model.n_models_)]
    exact = [SVC(**svm).fit(X[rows], y[rows]) for rows in members]

    distances = cdist(queries, model._predictor.centers.dense, "sqeuclidean")
    weights = np.maximum(np.sort(distances, axis=1)[:, [6]] - distances, 0)
    scores = np.column_stack([each.decision_function(queries) for each in exact])
    expected = np.average(scores, axis=1, weights=weights)
    assert_allclose(model.decision_function(queries), expected, atol=2e-3)
    assert_array_equal(model.apply(queries), distances.argmin(axis=1))
    support = {
        *np.concatenate([rows[each.support_] for rows, each in zip(members, exact, strict=True)])
    }
    assert len(support ^ set(model.support_)) <= 2


@each_wide
def test_overlap_and_size_are_bounded_and_no_row_is_lost(data):
    model = FaLKSVC(cover="cells", n_neighbors=200).fit(*data[:2])
    members = [model.neighborhood(number) for number in range(model.n_models_)]
    assert max(map(len, members)) <= 400
    assert np.bincount(np.concatenate(members)).max() == 4
    assert all(row in members[own] for row, own in enumerate(model.apply(data[0])))


@each_wide
def test_cells_come_close_to_the_exact_svm(data):
    X, y, *test = data
    model = FaLKSVC(n_neighbors=400).fit(X, y)
    assert (model.cover_, model.n_models_ > 10) == ("cells", True)
    assert model.score(*test) > SVC().fit(X, y).score(*test) - 0.02


@each_wide
def test_threads_batches_pickles_and_files_change_no_bit(data, tmp_path):
    X, y, queries, _ = data
    model = FaLKSVC(cover="cells", n_neighbors=300, probability=True, random_state=0, n_jobs=1)
    expected = model.fit(X, y).predict_proba(queries)
    localsvm.save(model, tmp_path / "model")
    loaded = localsvm.load(tmp_path / "model")
    for same in (
        clone(model).set_params(n_jobs=3).fit(X, y),
        pickle.loads(pickle.dumps(model)),
        loaded,
    ):
        assert_array_equal(same.predict_proba(queries), expected)
        assert_array_equal(same.predict_proba(queries[7:8]), expected[7:8])
        assert_array_equal(same.neighborhood(3), model.neighborhood(3))
        assert same.cover_ == "cells"


def test_a_file_whose_centers_do_not_match_its_models_is_refused(tmp_path):
    model = FaLKSVC(cover="cells", n_neighbors=300).fit(*WIDE["dense"][:2])
    model._predictor.centers = make_rows(np.zeros((model.n_models_ + 1, 60)))
    localsvm.save(model, tmp_path / "model")
    with pytest.raises(ModelFileError, match="centers"):
        localsvm.load(tmp_path / "model")


def test_scores_do_not_jump_where_one_cell_hands_over_to_the_next():
    X, y, queries, _ = blobs(2400, 60)
    model = FaLKSVC(cover="cells", n_neighbors=200).fit(X, y)
    line = np.linspace(queries[0], queries[1], 5000)
    assert len(set(model.apply(line))) > 1
    assert abs(np.diff(model.decision_function(line))).max() < 0.005


def test_the_probabilities_of_a_blend_are_calibrated():
    X, y, queries, truth = blobs(4000, 60, spread=1)
    model = FaLKSVC(cover="cells", n_neighbors=300, probability=True, random_state=0).fit(X, y)
    slope, losses = model._slope, []
    for factor in (0.7, 1, 1.4):
        model._slope = factor * slope
        losses.append(log_loss(truth, model.predict_proba(queries)))
    assert np.argmin(losses) == 1


def test_among_very_many_centers_rows_still_find_their_nearest(monkeypatch):
    rows = make_rows(np.random.default_rng(0).random((6000, 3)))
    monkeypatch.setattr(cells, "_N_CANDIDATES", 128)
    monkeypatch.setattr(cells, "_COARSE_STEP", 4)
    one, two = (cells.cover_with_cells(rows, 40, Runner(n)) for n in (1, 2))
    assert one.n_models == 600
    assert_array_equal(one.neighborhoods.members, two.neighborhoods.members)
    assert np.mean(one.model_of_row == cdist(rows.dense, one.centers.dense).argmin(axis=1)) > 0.99


@pytest.mark.parametrize("k", [1, 2, 5, 39])
@pytest.mark.parametrize("scale", [1e-90, 1, 1e90])
def test_tiny_cells_and_extreme_scales(k, scale):
    X = scale * (np.arange(40.0)[:, None] + np.zeros(3))
    y = np.arange(40) >= 20
    model = FaLKSVC(cover="cells", n_neighbors=k, C=100, probability=True, random_state=0).fit(X, y)
    assert model.score(X, y) >= 0.9
    assert np.isfinite(model.predict_proba(np.full((1, 3), 1e99))).all()


@pytest.mark.parametrize("huge", [1e12, 1e30, 1e100])
def test_one_huge_value_does_not_spoil_the_cells(huge):
    X, y, *test = blobs(2400, 60)
    model = FaLKSVC(cover="cells", n_neighbors=300, gamma=0.015)
    expected = model.fit(X, y).score(*test)
    X[0, 0] = huge
    assert model.fit(X, y).score(*test) > expected - 0.02
    assert max(len(model.neighborhood(number)) for number in range(model.n_models_)) <= 600


def test_auto_chooses_by_the_dimension_of_the_rows_and_not_by_their_columns():
    flat, y = make_checkerboard(4000, random_state=0)
    rotated = flat @ np.random.default_rng(0).normal(size=(2, 60))
    auto = FaLKSVC(n_neighbors=200, global_model=None).fit(rotated, y)
    balls = FaLKSVC(n_neighbors=200, cover="balls").fit(rotated, y)
    assert auto.cover_ == "balls"
    assert_array_equal(auto.decision_function(rotated), balls.decision_function(rotated))
    assert auto.fit(*blobs(4000, 60)[:2]).cover_ == "cells"


@pytest.mark.parametrize("changed", [{"coverage": 0.6}, {"routing": "center"}])
def test_an_argument_that_describes_balls_gets_balls(changed):
    model = FaLKSVC(n_neighbors=500, **changed).fit(*WIDE["dense"][:2])
    assert (model.cover_, model.n_models_ > 1) == ("balls", True)


def test_a_table_of_a_few_neighborhoods_gets_the_exact_svm_unless_that_is_another_model():
    X, y, queries, _ = WIDE["dense"]
    model = FaLKSVC(n_neighbors=1000).fit(X, y)
    assert model.n_models_ == 1
    assert_allclose(
        model.decision_function(queries), SVC().fit(X, y).decision_function(queries), atol=0.01
    )
    for local in {"kernel": "linear", "C": 0.01}, {"gamma": "local"}, {"cover": "cells"}:
        assert FaLKSVC(n_neighbors=1000, **local).fit(X, y).n_models_ > 1


@pytest.mark.parametrize("cover", ["auto", "cells"])
def test_many_classes_make_a_small_model(cover, tmp_path):
    X, y, *test = blobs(6000, 20, 200, spread=2.5)
    model = FaLKSVC(cover=cover).fit(X, y)
    localsvm.save(model, tmp_path / "model")
    assert (tmp_path / "model").stat().st_size < 10 * X.nbytes
    assert model.score(*test) > 0.95


def test_a_thousand_classes_get_no_machine_for_each_pair():
    model = FaLKSVC().fit(*blobs(3000, 20, 1000, spread=2.5)[:2])
    assert len(model._predictor.models.biases) < 20_000


def test_a_large_lazy_model_answers_alike_alone_and_in_a_batch():
    X, y, queries, _ = blobs(2300, 5, 3)
    model = KNNSVC(n_neighbors=2100).fit(X, y)
    assert_array_equal(
        model.decision_function(queries[:1]), model.decision_function(queries[:2])[:1]
    )


@pytest.mark.parametrize("kernel", ["rbf", "poly", "linear"])
def test_a_large_model_of_several_classes_is_svc(kernel):
    X, y, queries, _ = blobs(2500, 40, 4)
    svm = {"kernel": kernel, "C": 0.05, "coef0": 1.0, "tol": 1e-5}
    model, exact = FaLKSVC(n_neighbors=2500, **svm).fit(X + 3, y), SVC(**svm).fit(X + 3, y)
    found, expected = (each.decision_function(queries + 3) for each in (model, exact))
    assert np.mean(abs(found - expected) < 0.01) > 0.995
    assert len(set(model.support_) ^ set(exact.support_)) <= 5


@pytest.mark.parametrize("data", [blobs(3000, 200), words(3000)], ids=WIDE)
def test_all_threads_work_on_a_single_model_and_change_no_bit(data, monkeypatch):
    X, y, queries = data[0], data[1] == 1, data[2]
    parts, compute = [], gram._compute_part
    model = FaLKSVC(n_neighbors=3000, probability=True, random_state=0, n_jobs=1)
    expected = model.fit(X, y).predict_proba(queries)
    monkeypatch.setattr(gram, "_compute_part", lambda *a: (parts.append(a[-2]), compute(*a)))
    model.set_params(n_jobs=3, cache_size=20).fit(X, y)
    assert_array_equal(model.predict_proba(queries), expected)
    if not sparse.issparse(X):
        assert len(set(parts)) == 3


@pytest.mark.parametrize("n_classes", [2, 3])
def test_threads_share_the_gradient_of_a_long_narrow_table_and_change_no_bit(
    n_classes, monkeypatch
):
    X, y, queries, _ = blobs(15_000 * n_classes, 4, n_classes)
    # A local gamma keeps all classes in one block, so that a machine has only some of its rows.
    model = FaLKSVC(n_neighbors=len(X), gamma="local", C=3, max_iter=3000, n_jobs=1)
    parts, update = [], smo._update_part
    monkeypatch.setattr(smo, "_update_part", lambda *a: (parts.append(a[-2]), update(*a)))
    with pytest.warns(ConvergenceWarning):
        one, two = (model.set_params(n_jobs=n).fit(X, y).decision_function(queries) for n in (1, 2))
    assert max(parts) > 0
    assert_array_equal(one, two)


def test_an_error_on_a_helping_thread_reaches_the_caller(monkeypatch):
    def fail(*_):
        raise MemoryError

    monkeypatch.setattr(gram, "_compute_part", fail)
    with pytest.raises(MemoryError):
        FaLKSVC(n_neighbors=3000, n_jobs=2).fit(*blobs(3000, 200)[:2])


def test_the_arguments_of_svc_are_accepted_and_honoured():
    X, y, queries, _ = blobs(600, 10, 8, spread=0.3)
    given = {"cache_size": 50, "max_iter": -1, "shrinking": False, "decision_function_shape": "ovr"}
    by_rule = []
    for break_ties in (False, True):
        ours, exact = (svm(**given, break_ties=break_ties, tol=1e-6) for svm in (FaLKSVC, SVC))
        by_rule.append(ours.fit(X, y).predict(queries))
        assert np.mean(by_rule[-1] == exact.fit(X, y).predict(queries)) > 0.995
    assert np.mean(by_rule[0] == by_rule[1]) < 0.98
    with pytest.warns(ConvergenceWarning, match="max_iter=3"):
        stopped = FaLKSVC(max_iter=3).fit(X, y == 0)
    assert (stopped.n_iter_, len(stopped.support_) <= 6) == (3, True)
    assert FaLKSVC(max_iter=2**70).fit(X, y).n_iter_ > 3


@pytest.mark.parametrize("svm", [FaLKSVC, KNNSVC, localsvm.KernelKNeighborsClassifier])
@each_wide
def test_columns_too_small_to_square_are_refused(svm, data):
    with pytest.raises(InputError, match="too small to square"):
        svm().fit(1e-170 * data[0], data[1])


@pytest.fixture
def cell_covers(monkeypatch):
    """The k of each cover of cells that is built."""
    ks, build = [], dataset.cover_with_cells
    monkeypatch.setattr(
        dataset, "cover_with_cells", lambda *a, **k: (ks.append(a[1]), build(*a, **k))[1]
    )
    return ks


def test_the_grid_search_validates_on_cells(cell_covers):
    X, y, *test = WIDE["dense"]
    grid = {"n_neighbors": [150, 300, 600], "gamma": [0.015, 3.0]}
    search = LocalGridSearchCV(FaLKSVC(global_model=None), grid, random_state=0).fit(X, y)
    assert cell_covers[:2] == [150, 300]
    assert search.best_params_["gamma"] == 0.015
    assert abs(search.best_score_ - search.score(*test)) < 0.06


@pytest.mark.parametrize("cover", ["balls", "cells"])
def test_the_grid_search_validates_a_global_model_once(cover, monkeypatch):
    X, y, *test = WIDE["dense"]
    n_lists, score = [], grid_evaluation.score_held_out

    def count_lists(data, folds, *rest):
        n_lists.append(folds.sample_lists.n_lists)
        return score(data, folds, *rest)

    monkeypatch.setattr(grid_evaluation, "score_held_out", count_lists)
    search = LocalGridSearchCV(
        FaLKSVC(cover=cover, global_model=None), {"n_neighbors": [250, 2400]}, random_state=0
    )
    scores = search.fit(X, y).cv_results_["mean_test_score"]
    assert n_lists[0] > n_lists[1] == 1
    assert abs(scores[1] - SVC().fit(X, y).score(*test)) < 0.06


def test_the_filter_finds_wrong_labels_with_cells(cell_covers):
    X, y, _, _ = blobs(3000, 60, spread=2.5)
    y[:150] ^= 1
    flagged = FaLKFilter(random_state=0).fit(X, y).flagged_indices_
    assert cell_covers
    assert np.mean(flagged < 150) > 0.85
    assert np.sum(flagged < 150) > 120


def test_rules_are_corrected_with_cells(tmp_path, monkeypatch):
    monkeypatch.setattr("localsvm._core.svm._is_cheap", lambda *_: False)
    X, y, queries, truth = blobs(14_000, 40, spread=2)
    rules = RuleSet.parse("if x0 > 0 then 1\nelse 0")
    model = RuleSVC(rules, tau=0.8, C=1, gamma=0.02, preprocess=False, random_state=0).fit(X, y)
    assert isinstance(model._fit.correction.predictor, CellPredictor)
    assert model.score(queries, truth) > 0.9
    localsvm.save(model, tmp_path / "model")
    assert localsvm.load(tmp_path / "model").explain(queries[:5]) == model.explain(queries[:5])
