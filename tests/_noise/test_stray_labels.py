import numpy as np
import pytest

from localsvm._core import Dataset
from localsvm._core.targets import encode_targets
from localsvm._engine import Runner
from localsvm._noise.stray_labels import find_stray_labels
from tests._noise.problems import blobs


def suggestions(X, y):
    """By row, for the rows with a stray label."""
    targets, _ = encode_targets(np.array(y))
    found = find_stray_labels(Dataset.from_matrix(X, targets, Runner()), Runner())
    return {
        row: targets.task.classes[label]
        for stray in found
        for row, label in zip(stray.rows, stray.other_class, strict=True)
    }


@pytest.mark.parametrize(("n_other", "n_usual", "n_found"), [(1, 2, 1), (8, 160, 8), (8, 40, 0)])
def test_a_rare_spelling_gets_the_usual_one_whatever_the_columns_say(n_other, n_usual, n_found):
    y = [" YES"] * n_other + ["yes"] * n_usual + ["no"] * 200
    X = np.random.default_rng(0).normal(size=(len(y), 2))
    assert suggestions(X, y) == dict.fromkeys(range(n_found), "yes")


def test_each_row_of_a_stray_label_gets_the_class_around_it():
    X, y = blobs([50, 50])
    rows = [np.flatnonzero(y == label)[0] for label in (0, 1)]
    y[rows] = 99
    assert suggestions(X, y) == {rows[0]: 0, rows[1]: 1}


def test_a_small_class_that_clusters_inside_another_is_real():
    X, y = blobs([50, 50])
    cluster = X[y == 0].mean(axis=0) + 0.001 * np.arange(3)[:, None]
    assert not suggestions(np.vstack([X, cluster]), [*y, 2, 2, 2])


@pytest.mark.parametrize("n_large", [1, 3], ids=["the only other class", "classes that overlap"])
def test_a_small_class_gets_the_benefit_of_the_doubt(n_large):
    X = np.random.default_rng(0).normal(size=(300, 2))
    assert not suggestions(X, [9, 9, *(np.arange(298) % n_large)])


def test_a_long_tail_of_classes_is_kept():
    assert not suggestions(*blobs([60, 60, *[1] * 20, *[2] * 10]))
