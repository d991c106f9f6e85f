"""Grows and applies rules on a binned table.

Throughout, `rows` are ascending row indices, and `positive`, of shape (n_rows,), tells for every
row of the table whether it has the class that a rule is to predict.
"""

from collections.abc import Callable
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from scipy import sparse

from localsvm._engine import (
    AT_LEAST,
    AT_MOST,
    BLOCK,
    EQUAL,
    MISSING,
    PRESENT,
    Bins,
    Histogram,
    find_condition,
    keep_rows,
)
from localsvm._rules.binning import RankedColumn
from localsvm._table import Grouping, Splitter
from localsvm._typing import Flags, Floats, Ints

# A rule must cover this many positive rows, so that it cannot memorise a single one.
_MIN_POSITIVES = 2
# Expanded columns to keep, 120 MB in all. Fewer would mean expanding the same ones again.
_MAX_CACHED_CELLS = 30_000_000
# In a longer table, a count for every distinct value no longer fits the CPU cache. The column of
# each condition is then chosen on groups of values, and only its threshold on the values.
_MAX_EXACT_ROWS = 8192
# The groups in one column. More would choose the column more surely, but take longer to scan.
_N_GROUPS = 256
# A column's own search takes as much memory as this many expanded columns.
_CELLS_PER_SEARCHED_ROW = 6


class BinRange(NamedTuple):
    """A condition on a binned table: the column's bin is from `low` to `high`, inclusive.

    `kind` is one of the engine's flags, such as AT_MOST. Bins are numbered across all columns.
    """

    column: int
    kind: int
    low: int
    high: int


#: A rule's conditions, all of which must hold.
Body = tuple[BinRange, ...]


def merge_bounds(body: Body) -> Body:
    """Keep only the tightest bound on each side of a column, in the place of the first."""
    tightest: dict[tuple[int, int], BinRange] = {}
    for condition in body:
        kept = tightest.setdefault((condition.column, condition.kind), condition)
        if condition.high - condition.low < kept.high - kept.low:
            tightest[condition.column, condition.kind] = condition
    return tuple(tightest.values())


class _Found(NamedTuple):
    """A condition, its gain, and the positive rows that it keeps. Both are 0 if none gains."""

    condition: BinRange
    gain: float
    n_positive: int


class _Search:
    """Some columns as the engine searches them. Their bins are numbered from 0."""

    def __init__(self, columns: list[RankedColumn], n_rows: int) -> None:
        starts, empty = _first_bins(columns), np.empty(0, np.int32)
        cells = np.concatenate([empty, *(starts[i] + c.ranks for i, c in enumerate(columns))])
        rows = np.concatenate([empty, *(column.rows for column in columns)])
        ends = np.cumsum([0, *(len(column.rows) for column in columns)])
        by_row = sparse.csc_array((cells, rows, ends), shape=(n_rows, len(columns))).tocsr()
        commonest = starts[:-1] + np.array([column.default_rank for column in columns], np.int32)
        self._bins = Bins(by_row.indptr.astype(np.int64), by_row.data, starts, commonest)
        self._histogram = Histogram(
            np.zeros((starts[-1], 2), np.int32),
            np.zeros(starts[-1] // BLOCK + 1, np.bool_),
            np.zeros(starts[-1] + 1, np.int32),
        )

    def find(self, rows: Ints, positive: Flags, kinds: Ints, log_table: Floats) -> _Found:
        """The condition of highest gain. The arguments are those of `find_condition`."""
        best = np.zeros(5, np.int32)
        gain = find_condition(self._bins, rows, positive, kinds, log_table, self._histogram, best)
        *fields, n_positive = best.tolist()
        return _Found(BinRange(*fields), gain, n_positive)


def _first_bins(columns: list[RankedColumn]) -> Ints:
    return np.cumsum([0, *(1 + len(column.values) for column in columns)], dtype=np.int32)


class BinnedTable:
    """A table with a bin for each distinct value of each column, and the search for conditions."""

    def __init__(
        self, columns: list[RankedColumn], n_rows: int, grouping: Grouping | None = None
    ) -> None:
        self.columns = columns
        self._grouping = grouping if grouping and grouping.matters else None
        #: (n_columns + 1,) Each column's first bin, and then the number of bins.
        self.column_starts = starts = _first_bins(columns)
        kinds = [AT_MOST | AT_LEAST if column.is_ordered else EQUAL for column in columns]
        self.kinds = np.array(kinds, np.int32) | MISSING | PRESENT
        #: Every row's bin in one column, (n_rows,).
        self.bins_of: Callable[[int], Ints] = lru_cache(1 + _MAX_CACHED_CELLS // n_rows)(
            lambda column: starts[column] + columns[column].expand(n_rows)
        )
        self.all_rows = np.arange(n_rows, dtype=np.int32)
        self._log_table = np.log2(np.arange(1.0, n_rows + 2))
        searched = [c.coarsen(_N_GROUPS) for c in columns] if n_rows > _MAX_EXACT_ROWS else columns
        self._search = _Search(searched, n_rows)
        self._is_grouped = not np.array_equal(_first_bins(searched), starts)
        self._search_of: Callable[[int], _Search] = lru_cache(
            1 + _MAX_CACHED_CELLS // (_CELLS_PER_SEARCHED_ROW * n_rows)
        )(lambda column: _Search([columns[column]], n_rows))

    def count_conditions(self) -> int:
        """How many conditions there are to choose from: one per category, two per number."""
        n_values = np.diff(self.column_starts) - 1
        return int(np.where(self.kinds & EQUAL, n_values, 2 * n_values).sum())

    def split_grow_prune(
        self, rows: Ints, positive: Flags, rng: np.random.Generator
    ) -> tuple[Ints, Ints]:
        """Two thirds to grow on and a third to prune on, stratified, each in the rows' order."""
        is_pruning, is_positive = np.zeros(len(rows), np.bool_), positive[rows]
        # Each class is split apart, even by time: both parts need some of a rare one.
        for members in (np.flatnonzero(is_positive), np.flatnonzero(~is_positive)):
            n_pruning = len(members) // 3
            if self._grouping and n_pruning:
                grouping, seed = self._grouping.take(rows[members]), int(rng.integers(2**31))
                chosen = members[
                    Splitter.shuffled(len(members), seed, grouping).hold_out(n_pruning).test
                ]
            else:
                chosen = rng.choice(members, n_pruning, replace=False, shuffle=False)
            is_pruning[chosen] = True
        return rows[~is_pruning], rows[is_pruning]

    def covered_rows(self, body: Body, rows: Ints) -> Ints:
        """Those of `rows` that meet every condition of `body`."""
        for column, _, low, high in body:
            kept = np.empty_like(rows)
            rows = kept[: keep_rows(self.bins_of(column), rows, low, high, kept)].copy()
        return rows

    def count_prefixes(self, body: Body, rows: Ints, positive: Flags) -> tuple[Ints, Ints]:
        """Count the rows, and the positive rows, that meet the first 1, 2, ... conditions.

        Both results have shape (len(body),).
        """
        counts = np.empty((2, len(body)), np.int32)
        for i, condition in enumerate(body):
            rows = self.covered_rows((condition,), rows)
            counts[:, i] = len(rows), np.count_nonzero(positive[rows])
        return counts[0], counts[1]

    def prune_for_accuracy(self, body: Body, rows: Ints, positive: Flags) -> tuple[Body, int]:
        """The prefix of `body` that covers most positives minus negatives, and that difference."""
        n_covered, n_positive = self.count_prefixes(body, rows, positive)
        gains = 2 * n_positive - n_covered
        return body[: 1 + gains.argmax()], int(gains.max())

    def grow(self, body: Body, rows: Ints, positive: Flags, max_conditions: int | None) -> Body:
        """Add conditions to `body` while FOIL's information gain on `rows` is positive.

        Once there are `max_conditions`, existing bounds may still be tightened.
        """
        rows = self.covered_rows(body, rows)
        while condition := self.best_condition(body, rows, positive, max_conditions):
            body, rows = (*body, condition), self.covered_rows((condition,), rows)
        return body

    def best_condition(
        self,
        body: Body,
        rows: Ints,
        positive: Flags,
        max_conditions: int | None,
        by_accuracy: bool = False,
    ) -> BinRange | None:
        """The best condition to add to `body`, which covers `rows`; None if nothing gains.

        The gain is FOIL's, or with `by_accuracy` the rise in covered positives minus negatives.
        """
        kinds = self.kinds
        if max_conditions is not None and len(merge_bounds(body)) >= max_conditions:
            kinds = np.zeros_like(kinds)
            for condition in body:
                kinds[condition.column] |= condition.kind & (AT_MOST | AT_LEAST)
        log_table = self._log_table[:0] if by_accuracy else self._log_table
        found = self._search.find(rows, positive, kinds, log_table)
        if self._is_grouped:
            columns = {found.condition.column} if found.gain else set()
            if len(rows) * _N_GROUPS <= 2 * len(self.all_rows):
                # So few rows may all lie in one group of a column that the rule has narrowed.
                columns |= {condition.column for condition in body}
            exact = (self._find_in(at, rows, positive, kinds, log_table) for at in sorted(columns))
            found = max(exact, key=lambda each: each.gain, default=found)
        return found.condition if found.n_positive >= _MIN_POSITIVES else None

    def _find_in(
        self, column: int, rows: Ints, positive: Flags, kinds: Ints, log_table: Floats
    ) -> _Found:
        """The best condition on one column, among all of its values."""
        found = self._search_of(column).find(rows, positive, kinds[column : column + 1], log_table)
        (_, kind, low, high), first = found.condition, int(self.column_starts[column])
        return found._replace(condition=BinRange(column, kind, first + low, first + high))


def remove_rows(rows: Ints, covered: Ints) -> Ints:
    """`rows` without `covered`, which must all be among them."""
    return np.delete(rows, np.searchsorted(rows, covered))
