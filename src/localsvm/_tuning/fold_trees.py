"""Boosted trees in each fold of a validation, grown a few at first and more if they promise."""

from collections.abc import Callable
from typing import TypeVar

import numpy as np

from localsvm._core import Booster, count_outputs
from localsvm._engine import Runner
from localsvm._tuning.column_weights import dense_sources, weights_from_gains
from localsvm._tuning.validation import FoldFeatures, StageResult, Validation
from localsvm._typing import Floats

_Trees = TypeVar("_Trees")
_Rest = TypeVar("_Rest")

#: The first trees give column weights and a first score. More than the last add too little for
#: their time. Both count the trees of all classes.
FIRST_TREES, MAX_TREES = 60, 1000
_MIN_ROUNDS = 12


class FoldTrees:
    """Trees split on thresholds, so their scores hold for any scaling and weights of `features`."""

    def __init__(self, validation: Validation, features: FoldFeatures, seed: int) -> None:
        self._validation, self._columns = validation, features.encoder.compact_columns()
        self._loaded = validation.load(features)

        def make_booster(fold: int, _: Runner) -> Booster:
            training, test = self._loaded[fold]
            tested = validation.targets.take(validation.folds[fold].test)
            return training.make_booster(seed, (test, tested))

        self._boosters = validation.each_fold(make_booster)
        self.is_parallel = self._boosters[0].is_parallel

    def grow(self, max_trees: int) -> StageResult:
        """Go on until each fold has this many trees, or its test rows gain no more."""
        runner, boosters = self._validation.runner, self._boosters
        max_rounds = max(max_trees // count_outputs(self._validation.n_classes), _MIN_ROUNDS)
        # One after the other: side by side, they would mostly wait for the GIL.
        for booster in boosters:
            booster.grow(max_rounds, runner)
        # All folds keep one number of rounds, since each one's own best would flatter its rows.
        n_rounds = round(np.mean([booster.best_round for booster in boosters]))
        tests = (test for _, test in self._loaded)
        fits = [(each.export(n_rounds), test) for each, test in zip(boosters, tests, strict=True)]
        scores = [trees.score(test, runner) for trees, test in fits]
        return StageResult(n_rounds, fits, np.concatenate(scores))

    def column_weights(self) -> Floats:
        """(n_folds, n_weights) A metric from the trees so far."""
        folds = zip(self._boosters, self._loaded, strict=True)
        return np.array(
            [
                weights_from_gains(booster.gains(), training.data, self._columns)
                for booster, (training, _) in folds
            ]
        )

    def gains(self) -> Floats:
        """What the trees so far gained by each of the encoder's compact inputs and parts."""
        gains = np.zeros(self._columns.n_entries)
        for booster, (training, _) in zip(self._boosters, self._loaded, strict=True):
            np.add.at(gains, dense_sources(training.data.layout, self._columns), booster.gains())
        return gains


def beside_trees(
    trees: FoldTrees | Booster | None,
    fit_trees: Callable[[], _Trees],
    fit_rest: Callable[[], _Rest],
    runner: Runner,
) -> tuple[_Trees, _Rest]:
    """Call both. Small trees keep only one thread busy, so the rest is then fitted meanwhile."""
    if trees is None or trees.is_parallel:
        return fit_trees(), fit_rest()
    return runner.side_by_side(fit_trees, fit_rest)
