import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from localsvm._core import Splitter, climb


def test_every_stratified_fold_has_the_classes_in_proportion():
    labels = np.repeat([0, 1, 2], [900, 90, 10])
    for fold in Splitter.stratified(labels, np.random.RandomState(0)).folds(5):
        assert_allclose(np.bincount(labels[fold.test]), [180, 18, 2], atol=1)


@pytest.mark.parametrize("n_rows", [2, 7, 103])
def test_each_row_is_tested_once_and_never_trains_its_own_fold(n_rows):
    folds = Splitter.shuffled(n_rows, 0).folds(5)
    assert_array_equal(np.sort(np.concatenate([fold.test for fold in folds])), range(n_rows))
    assert_array_equal(np.sort(np.concatenate(Splitter.shuffled(n_rows, 0).deal(5))), range(n_rows))
    for fold in folds:
        assert_array_equal(np.sort(np.append(*fold)), range(n_rows))


@pytest.mark.parametrize(("enough", "n_folds"), [(1, 1), (20, 1), (21, 2), (999, 5)])
def test_folds_stop_once_enough_rows_are_held_out(enough, n_folds):
    assert len(Splitter.shuffled(100, 0).folds(5, enough)) == n_folds


@pytest.mark.parametrize(("max_steps", "end"), [(None, 7), (3, 3)])
def test_a_climb_ends_on_the_top_or_after_its_steps(max_steps, end):
    def beats(rival, best):
        return abs(rival - 7) < abs(best - 7)

    assert climb(0, lambda at: [at - 1, at + 1], beats, max_steps) == end
