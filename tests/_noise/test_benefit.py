import numpy as np

from localsvm import FaLKFilter
from localsvm._noise.benefit import compare_accuracy
from tests._noise.problems import blobs, flip, overlapping


def test_cleaning_flipped_labels_helps_the_nearest_neighbor():
    X, truth = blobs([200, 200])
    y = flip(truth, 0.15)
    change = FaLKFilter(random_state=0).fit(X, y).cleaning_benefit(X, y)["nearest_neighbor"]
    assert (change.n_rows, change.verdict) == (400, "better")
    # The held-out rows keep their wrong labels.
    assert abs(change.after - np.mean(y == truth)) < 0.01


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
