import numpy as np
from numpy.testing import assert_allclose

from localsvm import FaLKFilter
from localsvm._noise.benefit import compare_accuracy, compare_by_class
from tests._noise.problems import blobs, flip, overlapping


def test_cleaning_flipped_labels_helps_the_nearest_neighbor():
    X, truth = blobs([200, 200])
    y = flip(truth, 0.15)
    change = FaLKFilter(random_state=0).fit(X, y).cleaning_benefit(X, y)["nearest_neighbor"]
    assert (change.n_rows, change.verdict) == (400, "better")
    # The held-out rows keep their wrong labels.
    assert abs(change.after - np.mean(y == truth)) < 0.01
    for label, of_class in change.by_class.items():
        assert of_class["n_rows"] == np.sum(y == label)
        assert abs(of_class["recall_after"] - np.mean(truth[y == label] == label)) < 0.02


def test_cleaning_is_not_credited_with_held_out_labels():
    # No rule can predict these labels, but flags that had seen them would seem to.
    X, y = overlapping(1000, 0.5, 0)
    cleaner = FaLKFilter(cautious=False, n_neighbors=8, C=100, random_state=0)
    changes = cleaner.fit(X, y).cleaning_benefit(X, y)
    assert len(cleaner.sample_indices_) < 700
    assert {change.verdict for change in changes.values()} == {"no clear change"}


def test_the_margin_covers_the_true_change():
    rng = np.random.default_rng(0)
    outcomes = rng.choice(3, (2000, 150), p=[0.92, 0.05, 0.03])
    changes = [compare_accuracy(each != 1, each != 2) for each in outcomes]
    covered = [abs(each.after - each.before - 0.02) <= each.margin for each in changes]
    assert 0.94 < np.mean(covered) < 0.985


def test_recall_and_precision_by_class():
    labels, old, new = np.array([[0, 0, 0, 1, 1], [0, 0, 1, 1, 1], [0, 0, 0, 0, 0]])
    found = compare_by_class(labels, old, new, ["a", "b", "c"])
    keys = ["n_rows", "recall_before", "precision_before", "recall_after", "precision_after"]
    expected = [[3, 2 / 3, 1, 1, 3 / 5], [2, 1, 2 / 3, 0, np.nan], [0, *[np.nan] * 4]]
    assert_allclose([[found[name][key] for key in keys] for name in "abc"], expected)
