"""Our copy of the trees, against scikit-learn's own predictions."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import softmax

from localsvm._core import Booster, Classification, Dataset, Targets, boosting
from localsvm._engine import Runner, make_rows
from localsvm.errors import LocalSVMError
from tests._core.datasets import make_dataset

#: Three numbers, the indicators of six categories, and a column that trees should not see.
GROUPS = np.array([0, 1, 2, *[3] * 6, -1])


def make_table(n, n_classes, seed=0):
    rng = np.random.default_rng(seed)
    codes = rng.integers(6, size=n)
    numbers = np.column_stack([rng.normal(size=(n, 2)), rng.integers(4, size=n)])
    signal = numbers[:, 0] * numbers[:, 2] + 2 * (codes % 2) + rng.logistic(size=n)
    y = np.digitize(signal, np.linspace(-1, 3, n_classes + 1)[1:-1])
    return np.column_stack([numbers, 0.3 * np.eye(6)[codes], y]), y


def grow(data, n_rounds, **options):
    booster = Booster(data, GROUPS, 0, **options)
    booster.grow(n_rounds, Runner())
    return booster


@pytest.mark.parametrize("n_classes", [2, 4])
@pytest.mark.parametrize("is_weighted", [False, True])
def test_the_copy_predicts_as_scikit_learn_does(monkeypatch, n_classes, is_weighted):
    monkeypatch.setattr(boosting, "_CAREFUL_TREES", 20)
    (X, y), (queries, _) = make_table(1500, n_classes), make_table(700, n_classes, seed=1)
    booster = grow(make_dataset(X, y, 1 + X[:, 2] if is_weighted else None), 25)
    trees = booster.export(25)
    queries[:100, 0] = booster._edges[0][:100]  # Exactly on thresholds.
    binned = booster._bin(boosting._project(queries, trees.inputs, trees.factors))
    proba = softmax(trees.score(make_rows(queries), Runner()), axis=1)
    assert_allclose(proba, booster._model.predict_proba(binned), atol=1e-12)


def test_gains_find_the_useful_columns_and_skip_the_hidden_one():
    gains = grow(make_dataset(*make_table(3000, 2)), 20).gains()
    assert gains[-1] == 0
    assert min(gains[0], gains[3:9].sum()) > 2 * gains[1]


def test_boosting_stops_at_the_best_round_and_can_go_on():
    (X, y), (queries, truth) = make_table(600, 2), make_table(600, 2, seed=1)
    data = make_dataset(X, y)
    tested = Targets.unweighted(data.task, truth)
    booster = grow(data, 5, held_out=(make_rows(queries), tested))
    assert booster.best_round == 5
    booster.grow(500, Runner())
    losses = [
        tested.losses(booster.export(n).score(make_rows(queries), Runner())).mean()
        for n in range(1, 100)
    ]
    assert 5 < booster.best_round == np.argmin(losses) + 1 < 70


def test_an_average_scores_as_the_mean_of_both():
    (X, y), queries = make_table(600, 4), make_rows(make_table(100, 4, seed=1)[0])
    first = grow(make_dataset(X[:400], y[:400]), 5).export(5)
    second = grow(make_dataset(X, y), 8, like=first).export(8)
    scores = [each.score(queries, Runner()) for each in (first, second, first.average(second))]
    assert_allclose(scores[2], (scores[0] + scores[1]) / 2)


@pytest.mark.parametrize("present", [[1], [0, 2], [0, 1, 3]])
def test_a_class_without_rows_is_never_predicted(present):
    X, y = make_table(300, max(len(present), 2))
    targets = Targets.unweighted(
        Classification.unweighted(np.arange(4)), np.array(present)[y % len(present)]
    )
    trees = grow(Dataset.from_matrix(X, targets, Runner()), 20).export(20)
    assert_array_equal(np.unique(trees.score(make_rows(X), Runner()).argmax(axis=1)), present)


def test_threads_change_no_bit(monkeypatch):
    monkeypatch.setattr(boosting, "_MIN_PARALLEL_VALUES", 0)
    data, found = make_dataset(*make_table(3000, 2)), []
    for n_threads in (1, 2):
        (booster := Booster(data, GROUPS, 0)).grow(10, Runner(n_threads))
        found.append(booster.export(10).trees.values)
    assert_array_equal(*found)


def test_an_interrupt_stops_the_boosting():
    booster, runner = Booster(make_dataset(*make_table(300, 2)), GROUPS, 0), Runner()
    booster.grow(2, runner)
    runner.cancelled[0] = True
    booster._model.set_params(max_iter=500, n_iter_no_change=500).fit(**booster._arguments)
    assert booster._model.n_iter_ <= 3


def test_trees_that_are_copied_wrongly_are_refused(monkeypatch):
    copy = Booster._copy
    monkeypatch.setattr(Booster, "_copy", lambda booster, n_rounds: copy(booster, n_rounds - 1))
    with pytest.raises(LocalSVMError, match="cannot be read"):
        boosting._check_copying.__wrapped__()
