"""Training data as the engine takes it: rows, and weighted samples on them."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, Self, TypeVar

import numpy as np

from localsvm._core.layout import GIVEN_LAYOUT, Layout
from localsvm._core.params import LocalModelParams
from localsvm._core.task import Targets, Task
from localsvm._engine import (
    EUCLIDEAN,
    N_PIVOTS,
    OF_L1_DISTANCE,
    OWN_NEIGHBORS,
    Cover,
    GivenRows,
    Index,
    IndexLists,
    Kernel,
    Rows,
    Runner,
    Samples,
    build_index,
    cover_with_balls,
    cover_with_cells,
    find_unique_rows,
    locate,
    select_rows,
    sparse_part,
)
from localsvm._table import Grouping, Splitter, find_copies
from localsvm._typing import Floats, Ints, Longs

_Cached = TypeVar("_Cached")

# A higher coverage needs a third fewer models, and on a large table blending hides the loss.
_COVERAGE, _LARGE_COVERAGE, _LARGE_ROWS = 0.5, 0.75, 150_000


@dataclass(frozen=True)
class Dataset:
    """A matrix and its labels. A sample is a row with one label and a weight.

    At first each input row is one row with one sample. After `merge_duplicates`, equal input rows
    share a row, which has a sample for each label that they have.
    """

    task: Task
    layout: Layout
    rows: Rows
    #: Sorted by row. Training uses their weights.
    samples: Samples
    #: (n_samples,) The user's weights, which never include the class weights.
    sample_weight: Floats
    #: (n_input_rows,) Each input row's position in the user's table, its sample and its weight.
    input_rows: Longs
    sample_of_input: Longs
    input_weights: Floats
    #: (n_samples,) The class that the rules give each sample, if there are rules.
    rule_prediction: Ints | None = None
    #: Of the samples. Merged rows have the group and the time of the first.
    grouping: Grouping = Grouping()  # noqa: RUF009
    _cache: dict[Any, Any] = field(default_factory=dict, init=False, repr=False)

    @classmethod
    def from_matrix(
        cls, X: Any, targets: Targets, runner: Runner, feature_names: Any = None
    ) -> Self:
        """From an array or a CSR matrix, which is copied; or from `GivenRows`."""
        if isinstance(X, GivenRows):
            return cls._from_rows(GIVEN_LAYOUT, X, targets)
        layout = Layout.plan(X)
        return cls._from_rows(layout, layout.arrange(X, runner, feature_names), targets)

    @classmethod
    def _from_rows(cls, layout: Layout, rows: Rows, targets: Targets) -> Self:
        task, labels, weights, grouping = targets
        every, samples = np.arange(len(labels)), task.make_samples(labels, weights)
        return cls(task, layout, rows, samples, weights, every, every, weights, grouping=grouping)

    @property
    def n_rows(self) -> int:
        return len(self.rows.dense)

    @property
    def targets(self) -> Targets:
        """The samples' labels and weights."""
        labels = self.task.read_samples(self.samples)
        return Targets(self.task, labels, self.sample_weight, self.grouping)

    def take(self, samples: Longs) -> Self:
        """A new dataset with one row for each of these samples."""
        rows = select_rows(self.rows, self.samples.rows[samples])
        return self._from_rows(self.layout, rows, self.targets.take(samples))

    def with_class_weights(self, class_weights: Floats) -> Self:
        """The same data, with training weights multiplied by these, of shape (n_classes,)."""
        weights = self.sample_weight * class_weights[self.samples.labels]
        return replace(self, samples=self.samples._replace(weights=weights))

    def merge_duplicates(self, runner: Runner, *, average: bool = False) -> Self:
        """Keep each distinct row once. Samples that agree in all else add up their weights.

        With `average`, a row keeps only the mean of its values, which is all that least squares
        learns from them.
        """
        first_copies, distinct = find_unique_rows(self.rows, runner)
        if len(first_copies) == self.n_rows:
            return self
        (_, labels, weights, values, _), rule_prediction = self.samples, self.rule_prediction
        kinds: Ints | Longs = labels
        if self.task.is_regression and not average:
            kinds = np.unique(values, return_inverse=True)[1]
        keys = distinct.astype(np.int64) * (kinds.max() + 1) + kinds
        if rule_prediction is not None:
            keys = keys * self.task.n_classes + rule_prediction
        _, kept, merged = np.unique(keys, return_index=True, return_inverse=True)
        totals = add_up(merged, weights)
        if self.task.is_regression:
            values = add_up(merged, weights * values) / totals if average else values[kept]
        return replace(
            self,
            rows=select_rows(self.rows, first_copies),
            samples=Samples(distinct[kept], labels[kept], totals, values),
            sample_weight=add_up(merged, self.sample_weight),
            sample_of_input=merged,
            rule_prediction=None if rule_prediction is None else rule_prediction[kept],
            grouping=self.grouping.take(kept),
        )

    def with_copies_grouped(self) -> Self:
        """The same data, in which copies of a row are held out together, though not merged."""
        columns = [*self.rows.dense.T, *([sparse_part(self.rows)] if self.rows.n_sparse else [])]
        return replace(self, grouping=self.grouping.with_copies(find_copies(columns)))

    def split_rows(self, rng: np.random.RandomState) -> Splitter:
        """A splitter of the rows, which keeps the samples on one row together."""
        return self.targets.take(self.samples.rows.searchsorted(np.arange(self.n_rows))).split(rng)

    def list_samples(self, rows: IndexLists) -> IndexLists:
        """For each list of rows, the samples on them, in that order."""
        if len(self.samples.rows) == self.n_rows:
            return rows
        by_row = IndexLists.from_sizes(
            np.bincount(self.samples.rows), np.arange(len(self.samples.rows))
        )
        by_member = by_row.take(rows.members)
        return IndexLists(by_member.starts[rows.starts], by_member.members)

    def input_rows_of(self, samples: Ints | Longs) -> Longs:
        """The positions in the user's table of the rows behind these samples, ascending."""
        is_chosen = np.zeros(len(self.samples.rows), bool)
        is_chosen[samples] = True
        return self.input_rows[is_chosen[self.sample_of_input]]

    def cached(self, key: object, compute: Callable[[], _Cached]) -> _Cached:
        """The result of `compute`, which is called only once for each key."""
        if key not in self._cache:
            self._cache[key] = compute()
        result: _Cached = self._cache[key]
        return result

    def index(self, runner: Runner, kernel: Kernel = EUCLIDEAN) -> Index:
        """The neighbour index of the rows under this kernel."""
        metric = neighbor_metric(kernel)
        return self.cached(metric, lambda: build_index(self.rows, metric, runner))

    def cover(self, params: LocalModelParams, runner: Runner) -> Cover:
        """The neighbourhoods for these settings, which come from `resolve_cover`."""
        k, metric = params.n_neighbors, ball_metric(params.make_kernel())
        if k >= self.n_rows:
            return Cover.single_model(self.n_rows)
        if params.cover == "cells":
            return self.cached(
                ("cells", k, params.is_rough),
                lambda: cover_with_cells(self._points(runner), k, runner, is_rough=params.is_rough),
            )
        coverage = params.coverage or (_LARGE_COVERAGE if self.n_rows > _LARGE_ROWS else _COVERAGE)
        return self.cached(
            ("balls", k, coverage, metric),
            lambda: cover_with_balls(self.index(runner, metric), k, coverage, runner),
        )

    def _points(self, runner: Runner) -> Rows:
        """The rows as coordinates."""
        if not isinstance(self.rows, GivenRows):
            return self.rows
        return self.cached("points", lambda: locate(self.rows, self.rows, N_PIVOTS, runner))

    def variance(self, runner: Runner) -> float:
        """`X.var()`, which `gamma="scale"` needs, without a copy of X."""
        dense, values = self.rows.dense, self.rows.values
        n_cells = len(dense) * self.layout.n_features
        by_row = np.empty(len(dense))

        def total(term: Any) -> float:
            # Summed by row first, so that the rounding does not depend on the chunks.
            def add(at: slice) -> None:
                term(dense[at]).sum(axis=1, out=by_row[at])

            runner.map(add, len(dense), (1 << 17) // (dense.shape[1] + 1) + 1)
            n_zeros = n_cells - dense.size - len(values)
            return float(by_row.sum() + term(values).sum() + n_zeros * term(0.0))

        mean = total(lambda cells: cells) / n_cells
        return total(lambda cells: (cells - mean) ** 2) / n_cells


def neighbor_metric(kernel: Kernel) -> Kernel:
    """The kernel whose distance finds the neighbours in this one's feature space."""
    return kernel if kernel.kind in OWN_NEIGHBORS else EUCLIDEAN


def ball_metric(kernel: Kernel) -> Kernel:
    """The same for balls. Euclidean ones are close to L1 balls, and a tree can find them."""
    return EUCLIDEAN if kernel.kind in OF_L1_DISTANCE else neighbor_metric(kernel)


def add_up(bins: Any, weights: Floats, n_bins: int = 0) -> Floats:
    """`np.bincount`, typed as floats."""
    return np.asarray(np.bincount(bins, weights, n_bins), np.float64)
