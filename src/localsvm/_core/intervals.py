"""Conformal prediction intervals, whose width follows the local noise.

A few small trees learn the size of the held-out residuals from the row and its prediction. Each
residual is divided by the size that trees which never saw it expect. An interval reaches a quantile
of those ratios, times the size that is expected at the query.

Held-out rows say nothing of a row that is unlike them all. Its interval is widened by as much as
the predictions usually change over its distance from them, or with the cells that it lacks.

    J. Lei, M. G'Sell, A. Rinaldo, R. Tibshirani and L. Wasserman. Distribution-free predictive
    inference for regression. JASA 113, 2018. Section 5.2.
"""

import math
import warnings
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
from scipy.spatial.distance import cdist
from scipy.special import ndtri

from localsvm._core.boosting import BoostedTrees, Booster
from localsvm._core.calibration import count_effective_rows
from localsvm._core.dataset import Dataset
from localsvm._core.graph_rows import GraphRows
from localsvm._core.layout import Layout
from localsvm._core.regression import Regression
from localsvm._core.task import Targets, Task
from localsvm._engine import EUCLIDEAN, Runner, make_rows
from localsvm._graph import Tensor, concat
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
#: The held-out rows that stand for all, and the others that tell how far from them a row may be.
_N_REFERENCES, _N_TRIED = 100, 2000
#: A row is warned of if its squared distance exceeds twice theirs by so many variances.
_FAR = 1.0


class Surroundings(NamedTuple):
    """Where the held-out rows lie, in the dense columns. The default finds no row far."""

    references: Floats = np.zeros((0, 0))
    #: The largest squared distance from a held-out row to its nearest reference.
    reach: float = 0.0
    #: Of those rows, summed over the columns.
    variance: float = 1.0

    @classmethod
    def of(cls, rows: Floats) -> Self:
        references, others = rows[:_N_REFERENCES], rows[_N_REFERENCES:][:_N_TRIED]
        if not others.size or not (variance := float(rows.var(axis=0).sum())):
            return cls()
        return cls(references, float(_to_nearest(others, references).max()), variance)

    def beyond(self, rows: Floats) -> Floats:
        """(n_rows,) By how many variances each row's squared distance exceeds the reach."""
        if not self.references.size:
            return np.zeros(len(rows))
        return self._excess(_to_nearest(rows, self.references))

    def export(self, rows: Tensor) -> Any:
        """As `beyond`."""
        if not self.references.size:
            return 0.0
        references = GraphRows(make_rows(self.references), rows)
        nearest = references.nearest(1, EUCLIDEAN)[0][..., 0].astype(np.float64)
        return self._excess(nearest * references.unit**2)

    def _excess(self, distances: Floats) -> Floats:
        return np.maximum(distances - self.reach, 0) / self.variance

    def warn_if_strange(self, rows: Floats) -> None:
        """Of rows whose values do not go together. The schema warns of a single far value."""
        if not len(rows):
            return
        within = rows.clip(self.references.min(axis=0), self.references.max(axis=0))
        if self.beyond(within).max() > _FAR + self.reach / self.variance:
            warnings.warn(
                "Some rows combine values as no training row does, so their predictions may be "
                "poor, and their intervals are wide.",
                DataWarning,
                stacklevel=2,
            )


def _to_nearest(rows: Floats, references: Floats) -> Floats:
    """Pair by pair: unlike a matrix product's, their rounding does not depend on the batch."""
    return np.asarray(cdist(rows, references, "sqeuclidean").min(axis=1))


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
    surroundings: Surroundings = Surroundings()  # noqa: RUF009
    #: The deviation of the held-out rows' scores.
    spread: float = 0.0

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
        shuffled = np.random.default_rng(0).permutation(inputs[:, :-1])
        novelty = Surroundings.of(shuffled), float(predicted.std())
        return cls(layout, trees, ratios[order], totals / totals[-1], *extremes, *novelty)

    def predict(
        self,
        task: Task,
        matrix: Any,
        scores: Floats,
        unknown: Floats,
        coverage: float,
        runner: Runner,
    ) -> Floats:
        """(n_rows, 3) The prediction and its bounds, infinite if too few rows were held out.

        `unknown` is the share of each row's columns, by importance, that the model cannot place.
        """
        assert isinstance(task, Regression)
        answers = task.decode(scores.round(12))
        predicted, sizes, distances, start = task.encode(answers), [], [], 0
        for queries in self.layout.batches(
            matrix, 2 * len(self.trees.inputs) + _N_REFERENCES, runner
        ):
            own = predicted[start : start + len(queries.dense)]
            start += len(own)
            sizes.append(self.trees.score(make_rows(np.column_stack([queries.dense, own])), runner))
            distances.append(self.surroundings.beyond(queries.dense))
            self.surroundings.warn_if_strange(queries.dense[distances[-1] > _FAR])
        log_sizes, novelty = np.concatenate(sizes)[:, 0], np.concatenate(distances) + unknown
        return np.column_stack([answers, *self._bound(task, answers, log_sizes, novelty, coverage)])

    def export(
        self, task: Task, matrix: Tensor, answers: Any, unknown: Any, coverage: float
    ) -> list[Any]:
        """As `predict`, but only the two bounds."""
        assert isinstance(task, Regression)
        dense = self.layout.export(matrix)[..., : len(self.layout.dense)]
        predicted: Any = task.encode(answers)
        log_sizes = self.trees.export(concat([dense, predicted.unsqueeze(1)]))[..., 0]
        novelty = self.surroundings.export(dense) + unknown
        return self._bound(task, answers, log_sizes, novelty, coverage)

    def _bound(
        self, task: Regression, answers: Floats, log_sizes: Floats, novelty: Floats, coverage: float
    ) -> list[Floats]:
        doubts = ndtri((1 + coverage) / 2) * self.spread * np.sqrt(novelty)
        widths = np.hypot(self._ratio_at(coverage) * np.exp(log_sizes), doubts)
        predicted = task.encode(answers)
        lower, upper = task.invert(predicted - widths), task.invert(predicted + widths)
        # A target that never crossed zero, such as a price, is not expected to.
        least = 0 if min(task.low, self.lowest) >= 0 else -math.inf
        most = 0 if max(task.high, self.highest) <= 0 else math.inf
        return [lower.clip(least, answers), upper.clip(answers, most)]

    def _ratio_at(self, coverage: float) -> float:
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
        return float(ratio)
