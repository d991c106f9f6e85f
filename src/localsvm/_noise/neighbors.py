"""The nearest rows that disagree with a suspect's label."""

import numpy as np

from localsvm._core import Dataset
from localsvm._engine import RBF, Kernel, Runner, build_index, find_neighbors, select_rows
from localsvm._typing import Longs

NO_ROW = -1


def nearest_unlike_neighbors(data: Dataset, suspects: Longs, count: int, runner: Runner) -> Longs:
    """For each suspect, the nearest rows with another label; `NO_ROW` where there are too few."""
    labels = data.samples.labels
    witnesses = np.full((len(suspects), count), NO_ROW)
    for label in np.unique(labels[suspects]):
        others, chosen = np.flatnonzero(labels != label), labels[suspects] == label
        index = build_index(select_rows(data.rows, others), Kernel(RBF), runner)
        _, nearest = find_neighbors(index, data.rows, count, runner, suspects[chosen])
        witnesses[chosen, : nearest.shape[1]] = others[nearest]
    return witnesses
