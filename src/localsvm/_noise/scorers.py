"""Two ways to have each row judged by a local SVM that did not train on it."""

from abc import ABC, abstractmethod
from typing import ClassVar

import numpy as np
from sklearn.utils import gen_batches

from localsvm._core import (
    Dataset,
    Recipe,
    fold_inner_rows,
    fold_owned_rows,
    hold_out_queries,
    scored_samples,
)
from localsvm._engine import (
    RBF,
    Kernel,
    LocalFolds,
    Runner,
    build_index,
    cover_with_neighborhoods,
    find_other_neighbors,
)
from localsvm._noise.evidence import Evidence, gather_evidence
from localsvm._typing import Ints, Longs

_NEIGHBORS_PER_BATCH = 1 << 18
_COVERAGE = 0.5
# More folds leave a row more of its neighbours; a large table has enough of them with few.
_FEWEST_FOLDS, _MOST_FOLDS, _ROWS_TIMES_FOLDS = 3, 10, 40_000


class Judge(ABC):
    #: The neighbourhood sizes to try, ascending.
    sizes: ClassVar[tuple[int, ...]]

    def __init__(self, data: Dataset, runner: Runner) -> None:
        self.data, self.runner = data, runner
        self.index = build_index(data.rows, Kernel(RBF), runner)

    @abstractmethod
    def rehearse(self, k: int, seed: int) -> LocalFolds:
        """LocalFolds on a sample of the rows, which is the same at every k."""

    @abstractmethod
    def examine(self, recipe: Recipe, rng: np.random.RandomState) -> Evidence:
        """The evidence on every row."""

    def _draw_neighborhoods(self, count: int, n_others: int, rng: np.random.RandomState) -> Ints:
        centers = rng.permutation(self.data.n_rows)[:count].astype(np.int32)
        return np.column_stack([centers, self._others(centers, n_others)])

    def _others(self, rows: Ints | Longs, k: int) -> Ints:
        return find_other_neighbors(self.index, rows, k, self.runner)[1]


class LeaveOneOut(Judge):
    """FkNNSVM-nr: one SVM for each row, on its nearest other rows."""

    sizes = (25, 60, 150)

    def rehearse(self, k: int, seed: int) -> LocalFolds:
        table = self._draw_neighborhoods(1000, k, np.random.RandomState(seed))
        return hold_out_queries(table[:, 0], table[:, 1:], [table.shape[1] - 1])

    def examine(self, recipe: Recipe, rng: np.random.RandomState) -> Evidence:
        n, parts = self.data.n_rows, []
        k = min(recipe.n_neighbors, n - 1)
        with self.runner.progress("Judging", n) as advance:
            for batch in gen_batches(n, _NEIGHBORS_PER_BATCH // k + 1):
                rows = np.arange(batch.start, batch.stop)
                trials = hold_out_queries(rows, self._others(rows, k), [k])
                parts += gather_evidence(self.data, trials, [recipe], self.runner)
                advance(len(rows))
        return Evidence.join(parts)


class OutOfFold(Judge):
    """FaLKNR: each model of a cover is cross-validated on the distinct rows that belong to it."""

    sizes = (80, 200, 500)

    def __init__(self, data: Dataset, runner: Runner) -> None:
        super().__init__(data.merge_duplicates(runner), runner)

    def rehearse(self, k: int, seed: int) -> LocalFolds:
        rng, n = np.random.RandomState(seed), self.data.n_rows
        table = self._draw_neighborhoods(min(100, n // 8 + 1), k - 1, rng)
        return fold_inner_rows(self.data, table, min(20, n), _FEWEST_FOLDS, rng)

    def examine(self, recipe: Recipe, rng: np.random.RandomState) -> Evidence:
        data, runner = self.data, self.runner
        cover = cover_with_neighborhoods(self.index, recipe.n_neighbors, _COVERAGE, runner)
        n_folds = min(max(_ROWS_TIMES_FOLDS // data.n_rows, _FEWEST_FOLDS), _MOST_FOLDS)
        trials = fold_owned_rows(data, cover, np.unique(cover.owners).astype(int), n_folds, rng)
        (evidence,) = gather_evidence(data, trials, [recipe], runner, "Judging")
        return evidence.take(np.argsort(scored_samples(trials))[data.sample_of])
