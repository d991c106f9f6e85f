"""Conformal prediction intervals, whose width follows the local noise.

A few small trees learn the size of the held-out residuals from the row and its prediction. Each
residual is divided by the size that trees which never saw it expect. An interval reaches a quantile
of those ratios, times the size that is expected at the query.

    J. Lei, M. G'Sell, A. Rinaldo, R. Tibshirani and L. Wasserman. Distribution-free predictive
    inference for regression. JASA 113, 2018. Section 5.2.
"""

import math
import warnings
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from localsvm._core.boosting import BoostedTrees, Booster
from localsvm._core.calibration import count_effective_rows
from localsvm._core.dataset import Dataset
from localsvm._core.layout import Layout
from localsvm._core.regression import Regression
from localsvm._core.task import Targets, Task
from localsvm._engine import Runner, make_rows
from localsvm._table import Splitter
from localsvm._typing import Floats
from localsvm.errors import DataWarning

#: The trees learn sizes between this share of the mean and this quantile. Their gamma loss, which
#: makes them predict the logarithm of the mean size, takes no zeros and gives way to outliers.
_FLOOR, _CEILING = 0.02, 0.99
#: They are few and small, since residuals are mostly noise. On fewer rows there are none.
_N_ROUNDS, _MIN_ROWS = 20, 200
_TREE_SETTINGS: dict[str, Any] = {
    "loss": "gamma",
    "learning_rate": 0.2,
    "max_leaf_nodes": 6,
    "min_samples_leaf": 30,
}


@dataclass(frozen=True)
class ConformalIntervals:
    #: The trees' last column is the prediction, and the others are `layout`'s dense ones.
    layout: Layout
    trees: BoostedTrees
    #: (n_held_out,) Each residual over its expected size, ascending.
    ratios: Floats
    #: (n_held_out,) The sum of the rows' weights up to each, as a share of all.
    shares: Floats
    #: Of the held-out targets, which unlike the task's range are not clipped.
    lowest: float
    highest: float

    @classmethod
    def fit(cls, matrix: Any, scores: Floats, targets: Targets, runner: Runner) -> Self:
        """From held-out rows in random order: their matrix, and their final scores."""
        task, layout = targets.task, Layout.plan(matrix)
        assert isinstance(task, Regression)
        predicted = task.encode(task.decode(scores))
        residuals = abs(task.encode(targets.labels) - predicted)
        inputs = np.column_stack([layout.arrange(matrix, runner).dense, predicted])
        capped = residuals.clip(0, np.quantile(residuals, _CEILING))
        relative = capped / (capped.mean() or 1) + _FLOOR
        sizes = Targets(Regression(), relative, targets.sample_weight)
        data = Dataset.from_matrix(inputs, sizes, runner)

        def grow(rows: Any) -> BoostedTrees:
            booster = Booster(data.take(rows), np.arange(inputs.shape[1]), 0, **_TREE_SETTINGS)
            booster.grow(_N_ROUNDS if len(inputs) >= _MIN_ROWS else 0, runner)
            return booster.export(_N_ROUNDS)

        if len(inputs) < _MIN_ROWS:
            trees = grow(np.arange(len(inputs)))
            expected = trees.score(data.rows, runner)[:, 0]
        else:
            halves, expected = [], np.empty(len(inputs))
            for train, test in Splitter.in_order(sizes.strata, targets.grouping).blocks(2):
                halves.append(grow(train))
                expected[test] = halves[-1].score(make_rows(inputs[test]), runner)[:, 0]
            trees = halves[0].average(halves[1])
        ratios = residuals / np.exp(expected)
        order = np.argsort(ratios)
        totals = np.cumsum(targets.sample_weight[order])
        extremes = float(targets.labels.min()), float(targets.labels.max())
        return cls(layout, trees, ratios[order], totals / totals[-1], *extremes)

    def predict(
        self, task: Task, matrix: Any, scores: Floats, coverage: float, runner: Runner
    ) -> Floats:
        """(n_rows, 3) The prediction and its bounds, infinite if too few rows were held out."""
        # The query counts as one more row, which may have the highest ratio of all.
        n_rows = count_effective_rows(np.diff(self.shares, prepend=0))
        needed = coverage * (1 + 1 / n_rows)
        ratio = np.append(self.ratios, math.inf)[self.shares.searchsorted(needed - 1e-9)]
        if ratio == math.inf:
            warnings.warn(
                f"A coverage of {coverage:g} needs {math.ceil(coverage / (1 - coverage) - 1e-6):,} "
                f"held-out rows, and training had {n_rows:,.0f}. The bounds are infinite.",
                DataWarning,
                stacklevel=2,
            )
        assert isinstance(task, Regression)
        answers = task.decode(scores.round(12))
        predicted, sizes, start = task.encode(answers), [], 0
        for queries in self.layout.batches(matrix, len(self.trees.inputs) * 2, runner):
            own = predicted[start : start + len(queries.dense)]
            start += len(own)
            sizes.append(self.trees.score(make_rows(np.column_stack([queries.dense, own])), runner))
        bounds = task.invert(predicted[:, None] + ratio * np.exp(np.concatenate(sizes)) * [-1, 1])
        # A target that never crossed zero, such as a price, is not expected to.
        least = 0 if min(task.low, self.lowest) >= 0 else -math.inf
        most = 0 if max(task.high, self.highest) <= 0 else math.inf
        lower, upper = bounds[:, 0].clip(least, answers), bounds[:, 1].clip(answers, most)
        return np.column_stack([answers, lower, upper])
