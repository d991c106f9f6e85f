"""Two ways to have each row scored by a local SVM that did not train on it."""

from abc import ABC, abstractmethod
from functools import cached_property
from typing import ClassVar

import numpy as np
from sklearn.utils import gen_batches

from localsvm._core import (
    Dataset,
    LocalModelParams,
    fold_inner_rows,
    fold_owned_rows,
    held_out_samples,
    hold_out_by_fold,
    join_folds,
    leave_one_out,
    resolve_cover,
)
from localsvm._engine import IndexLists, LocalFolds, Runner, find_other_neighbors
from localsvm._noise.local_scores import LocalScores, score_locally
from localsvm._table import Fold
from localsvm._typing import Ints, Longs

_NEIGHBORS_PER_BATCH = 1 << 18
# More folds leave a row more of its neighbours; a large table has enough of them with few.
_MIN_FOLDS, _MAX_FOLDS, _ROWS_TIMES_FOLDS = 3, 10, 40_000
# With groups or times, the whole table is cut into this many parts, and each needs an index.
_N_PARTS = 5
# Tuning scores about as many rows in both ways: 1,000 alone, or 20 in each of 100 neighbourhoods.
_TUNING_ROWS, _TUNING_CENTERS, _TUNING_INNER_ROWS = 1000, 100, 20


class HeldOutScorer(ABC):
    #: The neighbourhood sizes that tuning tries, ascending.
    ks: ClassVar[tuple[int, ...]]

    def __init__(self, data: Dataset, runner: Runner) -> None:
        self.data, self.runner = data, runner

    @abstractmethod
    def tuning_folds(self, k: int, seed: int) -> LocalFolds:
        """Folds that hold out a sample of the rows, which is the same at every k."""

    @abstractmethod
    def score_all(self, params: LocalModelParams, rng: np.random.RandomState) -> LocalScores:
        """The scores of every input row."""

    @cached_property
    def _folds(self) -> list[Fold]:
        """Of whole groups, or periods. A label is judged in hindsight, so later rows count too."""
        return self.data.split_rows(np.random.RandomState(0)).blocks(_N_PARTS)

    def _draw_neighborhoods(self, count: int, n_others: int, rng: np.random.RandomState) -> Ints:
        centers = rng.permutation(self.data.n_rows)[:count].astype(np.int32)
        return np.column_stack([centers, self._nearest_others(centers, n_others)])

    def _nearest_others(self, rows: Ints | Longs, k: int) -> Ints:
        return find_other_neighbors(self.data.index(self.runner), rows, k, self.runner)[1]


class LeaveOneOutScorer(HeldOutScorer):
    """FkNNSVM-nr: one SVM for each row, on its nearest other rows."""

    ks = (25, 60, 150)

    def tuning_folds(self, k: int, seed: int) -> LocalFolds:
        rows = np.random.RandomState(seed).permutation(self.data.n_rows)[:_TUNING_ROWS]
        return self._hold_out(rows, k)

    def score_all(self, params: LocalModelParams, rng: np.random.RandomState) -> LocalScores:
        n, parts = self.data.n_rows, []
        with self.runner.progress("Scoring labels", n) as advance:
            for batch in gen_batches(n, _NEIGHBORS_PER_BATCH // min(params.n_neighbors, n) + 1):
                folds = self._hold_out(np.arange(batch.start, batch.stop), params.n_neighbors)
                [scores] = score_locally(self.data, folds, [params], self.runner)
                parts.append(scores.take(np.argsort(held_out_samples(folds))))
                advance(batch.stop - batch.start)
        return LocalScores.join(parts)

    def _hold_out(self, rows: Longs, k: int) -> LocalFolds:
        """A row is left out alone, unless others of its group or its period must go with it."""
        groups, times, *_ = self.data.grouping
        is_alone = np.full(len(rows), times is None)
        if groups is not None:
            is_alone &= np.bincount(groups)[groups[rows]] == 1
        parts = []
        if is_alone.any():
            nearest = self._nearest_others(rows[is_alone], min(k, self.data.n_rows - 1))
            parts.append(leave_one_out(rows[is_alone], nearest, [nearest.shape[1]]))
        if not is_alone.all():
            tested = IndexLists.from_table(rows[~is_alone, None])
            parts.append(hold_out_by_fold(self.data, tested, self._folds, k, self.runner))
        return join_folds(parts)


class OutOfFoldScorer(HeldOutScorer):
    """FaLKNR: each model of a cover is cross-validated on the distinct rows that belong to it."""

    ks = (80, 200, 500)

    def __init__(self, data: Dataset, runner: Runner) -> None:
        super().__init__(data.merge_duplicates(runner), runner)

    def tuning_folds(self, k: int, seed: int) -> LocalFolds:
        rng, n = np.random.RandomState(seed), self.data.n_rows
        drawn = self._draw_neighborhoods(min(_TUNING_CENTERS, n // 8 + 1), k - 1, rng)
        if self.data.grouping.is_declared:
            inner = IndexLists.from_table(drawn[:, :_TUNING_INNER_ROWS])
            return hold_out_by_fold(self.data, inner, self._folds, k, self.runner)
        lists = IndexLists.from_table(drawn)
        return fold_inner_rows(self.data, lists, min(_TUNING_INNER_ROWS, n), _MIN_FOLDS, rng)

    def score_all(self, params: LocalModelParams, rng: np.random.RandomState) -> LocalScores:
        data, cover = self.data, self.data.cover(resolve_cover(self.data, params), self.runner)
        models = np.unique(cover.model_of_row).astype(int)
        if data.grouping.is_declared:
            lists = cover.neighborhoods.take(models)
            owned = lists.keep(cover.model_of_row[lists.members] == models[lists.list_of_member()])
            folds = hold_out_by_fold(data, owned, self._folds, params.n_neighbors, self.runner)
        else:
            n_folds = min(max(_ROWS_TIMES_FOLDS // data.n_rows, _MIN_FOLDS), _MAX_FOLDS)
            folds = fold_owned_rows(data, cover, models, n_folds, rng)
        [scores] = score_locally(data, folds, [params], self.runner, "Scoring labels")
        return scores.take(np.argsort(held_out_samples(folds))[data.sample_of_input])
