"""Successive halving over the inner folds of kNNSVM's grid search."""

from collections import defaultdict
from collections.abc import Iterable
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from localsvm import KNNSVC, LocalGridSearchCV
from papers.runs import N_FOLDS, make_folds

#: The folds seen by the end of each round.
_ROUNDS = (1, 2, 4, N_FOLDS)
_SURVIVING_SHARE = 1 / 3
_NEGLIGIBLE_K = 15


class Setting(NamedTuple):
    """A point of the grid. Of two that score alike, the one that sorts first is chosen."""

    n_neighbors: int
    C: float
    gamma: float = 1.0
    degree: int = 1

    def as_grid(self) -> dict[str, list[float]]:
        return {name: [value] for name, value in self._asdict().items()}


class Race:
    """Ranks settings by 10-fold cross-validation, giving up early on those that lag."""

    def __init__(self, model: KNNSVC, X: NDArray[Any], y: NDArray[Any]) -> None:
        self._model, self._X, self._y = model, X, y
        self._folds = make_folds(y)
        #: For each setting, its summed fold accuracies at the end of each round that it ran.
        self._totals: dict[Setting, list[float]] = defaultdict(lambda: [0.0])

    def winner(self, settings: Iterable[Setting]) -> Setting:
        alive = sorted(set(settings))
        # The winners of earlier races cost nothing more, so they stay to the end.
        finished = {setting for setting in alive if len(self._totals[setting]) > len(_ROUNDS)}
        for number, (first, last) in enumerate(pairwise((0, *_ROUNDS)), 1):
            self._score([s for s in alive if len(self._totals[s]) == number], slice(first, last))
            totals = {setting: round(self._totals[setting][number], 9) for setting in alive}
            # A tie drops nobody: one small fold ties hundreds of settings.
            bar = np.quantile(list(totals.values()), 1 - _SURVIVING_SHARE, method="higher")
            alive = [setting for setting in alive if totals[setting] >= bar or setting in finished]
        return max(alive, key=totals.__getitem__)

    def _score(self, settings: list[Setting], at: slice) -> None:
        # One search solves every combination of the values in it, so costly sizes go alone.
        batches = defaultdict(list)
        for setting in settings:
            batches[max(setting.n_neighbors, _NEGLIGIBLE_K)].append(setting)
        folds = self._folds[at]
        for batch in batches.values():
            grid = [setting.as_grid() for setting in batch]
            search = LocalGridSearchCV(self._model, grid, cv=folds, n_jobs=1).fit(self._X, self._y)
            for setting, mean in zip(batch, search.cv_results_["mean_test_score"], strict=True):
                self._totals[setting].append(self._totals[setting][-1] + mean * len(folds))
