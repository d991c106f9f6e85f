"""The nearest rows that disagree with a row's label."""

import numpy as np

from localsvm._core import Dataset
from localsvm._engine import Runner, find_neighbors
from localsvm._typing import Longs

NO_ROW = -1


def find_unlike_neighbors(data: Dataset, rows: Longs, k: int, runner: Runner) -> Longs:
    """(len(rows), k) The nearest rows with another label; `NO_ROW` where there are too few."""
    labels = data.samples.labels
    found = np.full((len(rows), k), NO_ROW)
    for label in np.unique(labels[rows]):
        others, has_label = np.flatnonzero(labels != label), labels[rows] == label
        index = data.take(others).index(runner)
        _, nearest = find_neighbors(index, data.rows, k, runner, rows[has_label])
        found[has_label, : nearest.shape[1]] = others[nearest]
    return found
