"""The nearest rows that disagree with a suspect's label."""

import numpy as np

from localsvm._engine.index import build_index, find_neighbors
from localsvm._engine.jit import Longs
from localsvm._engine.kernels import RBF, Kernel
from localsvm._engine.rows import take_rows
from localsvm._engine.threads import Runner
from localsvm.local._training_set import TrainingSet

NO_ROW = -1


def find_witnesses(data: TrainingSet, suspects: Longs, count: int, runner: Runner) -> Longs:
    """For each suspect, the nearest rows with another label; `NO_ROW` where there are too few."""
    labels = data.samples.labels
    witnesses = np.full((len(suspects), count), NO_ROW)
    for label in np.unique(labels[suspects]):
        others, chosen = np.flatnonzero(labels != label), labels[suspects] == label
        index = build_index(take_rows(data.rows, others), Kernel(RBF), runner)
        _, nearest = find_neighbors(index, data.rows, count, runner, suspects[chosen])
        witnesses[chosen, : nearest.shape[1]] = others[nearest]
    return witnesses
