"""Shares a regression's total out among segments, where its stages learned a robust stand-in.

Stages that learn a logarithm, or a clipped target, fall short of the mean, and most of all where
the target is volatile. `Regression.final_step` makes up for that overall. A loading moves that
amount to the rows that it belongs to, by a few small trees.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from localsvm._core.boosting import BoostedTrees, Booster
from localsvm._core.dataset import Dataset
from localsvm._core.layout import Layout
from localsvm._core.regression import Regression, is_far
from localsvm._core.stages import Calibration, Stages
from localsvm._core.task import Targets, Task
from localsvm._engine import Runner, select_rows
from localsvm._graph import Tensor
from localsvm._table import Splitter
from localsvm._typing import Floats, Longs

#: The trees learn from all clipped rows, and about so many others. On fewer there are none.
_N_ROWS, _MIN_ROWS = 10_000, 200
#: A leaf holds this share of the rows, so that a few large values cannot have one of their own.
_LEAF_SHARE = 0.05
_MAX_ROUNDS = 25
#: Stumps use up a true segment before they turn to noise.
_TREE_SETTINGS: dict[str, Any] = {"loss": "poisson", "learning_rate": 0.5, "max_leaf_nodes": 2}
#: A prediction counts as at least this share of their mean, so that it can grow.
_FLOOR = 0.02
#: A smaller share of the total is not worth moving.
_MIN_SHARE = 0.01


@dataclass(frozen=True)
class Loading:
    layout: Layout
    #: The logarithm of each row's shortfall over the usual one.
    trees: BoostedTrees
    #: That is this share of a prediction's distance from `anchor`, the target's short end. The
    #: distance is at least `floor`, which is negative if the long tail is the lower one.
    share: float
    anchor: float
    floor: float

    @classmethod
    def fit(
        cls,
        stages: Stages,
        calibration: Calibration,
        embedded: Callable[[Longs], Any],
        targets: Targets,
        column_groups: Longs,
        runner: Runner,
    ) -> Self | None:
        """From the training rows, which `embedded` gives; None unless segments differ.

        `column_groups` are as `Booster` takes them.
        """
        task, n_rows = targets.task, len(targets.labels)
        assert isinstance(task, Regression)
        if task.scaling == "standard" or n_rows < _MIN_ROWS:
            return None
        rates = np.where(task.is_clipped(targets.labels), 1, min(1, _N_ROWS / n_rows))
        rng = np.random.default_rng(0)
        rows = rng.permutation(np.flatnonzero(rng.random(n_rows) < rates))
        y, weights = targets.labels[rows], targets.sample_weight[rows] / rates[rows]
        matrix = embedded(rows)
        scores = calibration.combine(stages.score_matrix(matrix, runner))
        predicted = task.decode(scores)
        # As they were before the final step.
        robust = scores[:, 0] + np.average(task.learned(y) - scores[:, 0], weights=weights)

        low, high = float(targets.labels.min()), float(targets.labels.max())
        anchor = low if task.mean - low <= high - task.mean else high
        floor = _FLOOR * float(np.mean(predicted - anchor))
        if not floor or not len(stages.layout.dense):
            return None
        amounts = _amounts(predicted, anchor, floor)
        share = float(weights @ (predicted - task.invert(robust)) / (weights @ amounts))
        if share < _MIN_SHARE:
            return None
        if task.width:
            moved = task.shortfalls(y, robust)
        else:
            # Under a long tail's noise, the stages also pull each segment towards the others.
            moved, share = y - anchor, 1.0
        ratios, weights = (moved / amounts).clip(1e-12), weights * abs(amounts)
        # How often a segment has a huge value is far surer than how huge.
        if (is_huge := is_far(ratios, ratios)).any():
            ratios[is_huge] = np.average(ratios[is_huge], weights=weights[is_huge])
        grouping = targets.grouping.take(rows)._replace(times=None)
        wanted = Targets(Regression(), ratios, weights / weights.mean(), grouping)
        dense = stages.layout.arrange(matrix, runner).dense
        if (trees := _grow(dense, column_groups, wanted, runner)) is None:
            return None
        return cls(stages.layout, trees, share, anchor, floor)

    def apply(self, task: Task, matrix: Any, scores: Floats, runner: Runner) -> Floats:
        """The final scores of these embedded rows, given the calibrated ones."""
        batches = self.layout.batches(matrix, len(self.trees.inputs), runner.silent())
        logs = np.concatenate([self.trees.score(queries, runner) for queries in batches])[:, 0]
        return self._load(task, scores, logs)[:, None]

    def export(self, task: Task, matrix: Tensor, scores: Tensor) -> Any:
        logs = self.trees.export(self.layout.export(matrix))[..., 0]
        return self._load(task, scores, logs).reshape(-1, 1)

    def _load(self, task: Task, scores: Floats, logs: Floats) -> Floats:
        assert isinstance(task, Regression)
        predicted = task.decode(scores)
        added = self.share * _amounts(predicted, self.anchor, self.floor) * np.expm1(logs)
        return task.encode(predicted + added)


def _amounts(predicted: Floats, anchor: float, floor: float) -> Floats:
    return floor * np.maximum((predicted - anchor) / floor, 1)


def _grow(dense: Floats, groups: Longs, wanted: Targets, runner: Runner) -> BoostedTrees | None:
    """Trees on all rows, if those of each half help the other half."""
    ratios, weights = wanted.labels.copy(), wanted.sample_weight
    folds = Splitter.in_order(wanted.strata, wanted.grouping).blocks(2)
    for _, half in folds:
        if not np.ptp(ratios[half]):
            return None
        ratios[half] /= np.average(ratios[half], weights=weights[half])
    wanted = wanted._replace(labels=ratios)
    data = Dataset.from_matrix(dense, wanted, runner)

    def grow(rows: Longs, n_rounds: int, held_out: Any = None) -> tuple[BoostedTrees, int]:
        settings: dict[str, Any] = _TREE_SETTINGS | {
            "min_samples_leaf": int(_LEAF_SHARE * len(rows)) + 1
        }
        booster = Booster(data.take(rows), groups, 0, held_out, **settings)
        booster.grow(n_rounds, runner)
        return booster.export(booster.best_round), booster.best_round

    logs, n_rounds = np.empty(len(ratios)), 0
    for train, test in folds:
        queries = select_rows(data.rows, test)
        trees, n_useful = grow(train, _MAX_ROUNDS, (queries, wanted.take(test)))
        logs[test], n_rounds = trees.score(queries, runner)[:, 0], n_rounds + n_useful
    gains = weights * (ratios * logs - np.expm1(logs))  # Of the Poisson log-likelihood.
    # Trees on all rows have half the noise of these, so any gain will do.
    if gains.mean() <= 0:
        return None
    trees, _ = grow(np.arange(len(ratios)), n_rounds)
    total = np.average(np.exp(trees.score(data.rows, runner)[:, 0]), weights=weights)
    return trees._replace(biases=trees.biases - np.log(total))
