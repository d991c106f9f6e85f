import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from localsvm._table import Grouping, Splitter


def test_every_stratified_fold_has_the_classes_in_proportion():
    labels = np.repeat([0, 1, 2], [900, 90, 10])
    for fold in Splitter.stratified(labels, np.random.RandomState(0), Grouping()).folds(5):
        assert_allclose(np.bincount(labels[fold.test]), [180, 18, 2], atol=1)


def test_a_rare_class_reaches_every_fold_of_groups():
    groups = np.arange(1000) // 4
    labels = (groups < 10).astype(int)
    for fold in Splitter.stratified(labels, np.random.RandomState(0), Grouping(groups)).folds(5):
        assert_allclose(np.bincount(labels[fold.test]), [192, 8], atol=4)


@pytest.mark.parametrize("n_rows", [2, 7, 103])
def test_each_row_is_tested_once_and_never_trains_its_own_fold(n_rows):
    folds = Splitter.shuffled(n_rows, 0, Grouping()).folds(5)
    assert_array_equal(np.sort(np.concatenate([fold.test for fold in folds])), range(n_rows))
    for fold in folds:
        assert_array_equal(np.sort(np.append(*fold)), range(n_rows))


@pytest.mark.parametrize(("enough", "n_folds"), [(1, 1), (20, 1), (21, 2), (999, 5)])
def test_folds_stop_once_enough_rows_are_held_out(enough, n_folds):
    assert len(Splitter.shuffled(100, 0, Grouping()).folds(5, enough)) == n_folds


def draw_values(rng, n_rows, n_distinct):
    """With sizes from even to very uneven, and at least two distinct values."""
    shares = rng.dirichlet(np.full(n_distinct, rng.choice([0.2, 5])))
    return np.append([0, 1], rng.choice(n_distinct, n_rows - 2, p=shares))


SIZES = {
    "n_rows": st.integers(2, 200),
    "n_distinct": st.integers(2, 40),
    "seed": st.integers(0, 99),
}


@given(**SIZES)
def test_no_group_is_on_both_sides(n_rows, n_distinct, seed):
    groups = draw_values(np.random.default_rng(seed), n_rows, n_distinct)
    splitter = Splitter.shuffled(n_rows, seed, Grouping(groups))
    for train, test in [*splitter.folds(5), *splitter.blocks(3), splitter.hold_out(n_rows // 5)]:
        assert len(train) > 0
        assert len(test) > 0
        assert not set(groups[train]) & set(groups[test])


@given(**SIZES)
def test_test_rows_are_later_than_training_rows(n_rows, n_distinct, seed):
    times = draw_values(np.random.default_rng(seed), n_rows, n_distinct).astype(float)
    splitter = Splitter.shuffled(n_rows, seed, Grouping(times=times))
    for train, test in [*splitter.folds(5), splitter.hold_out(n_rows // 5)]:
        assert times[train].max() < times[test].min()


def test_with_both_the_test_rows_are_later_and_of_other_groups():
    groups, times = np.arange(1200) // 12, np.arange(1200.0) % 12
    splitter = Splitter.shuffled(1200, 0, Grouping(groups, times))
    for train, test in [*splitter.folds(5), splitter.hold_out(200)]:
        assert times[train].max() < times[test].min()
        assert not set(groups[train]) & set(groups[test])
        assert len(train) >= 400
