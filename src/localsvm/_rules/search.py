"""Grows and applies rules on a binned table. Rows are arrays of row numbers."""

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
from localsvm._rules.binning import Ranked
from localsvm._typing import Flags, Ints

# A condition must leave a rule at least this many positive rows.
_FEWEST_POSITIVES = 2
_CACHED_CELLS = 30_000_000


class Test(NamedTuple):
    """A condition, as a range of bins."""

    column: int
    kind: int
    low: int
    high: int


Body = tuple[Test, ...]


def merged(body: Body) -> Body:
    """Keep only the tightest bound on each side of a column, in the place of the first."""
    tightest: dict[tuple[int, int], Test] = {}
    for test in body:
        rival = tightest.setdefault((test.column, test.kind), test)
        if test.high - test.low < rival.high - rival.low:
            tightest[test.column, test.kind] = test
    return tuple(tightest.values())


class Search:
    def __init__(self, columns: list[Ranked], n_rows: int) -> None:
        self.columns = columns
        starts = np.cumsum([0, *(1 + len(column.values) for column in columns)], dtype=np.int32)
        none = np.empty(0, np.int32)
        cells = np.concatenate([none, *(starts[i] + c.ranks for i, c in enumerate(columns))])
        rows = np.concatenate([none, *(column.rows for column in columns)])
        ends = np.cumsum([0, *(len(column.rows) for column in columns)])
        by_row = sparse.csc_array((cells, rows, ends), shape=(n_rows, len(columns))).tocsr()
        commonest = starts[:-1] + np.array([column.usual for column in columns], np.int32)
        self.bins = Bins(by_row.indptr.astype(np.int64), by_row.data, starts, commonest)
        kinds = [AT_MOST | AT_LEAST if column.is_ordered else EQUAL for column in columns]
        self.kinds = np.array(kinds, np.int32) | MISSING | PRESENT
        #: Every row's bin in one column.
        self.bins_of: Callable[[int], Ints] = lru_cache(1 + _CACHED_CELLS // n_rows)(
            lambda column: starts[column] + columns[column].expand(n_rows)
        )
        self.all_rows = np.arange(n_rows, dtype=np.int32)
        self._logs = np.log2(np.arange(1.0, n_rows + 2))
        self._tally = Histogram(
            np.zeros((starts[-1], 2), np.int32),
            np.zeros(starts[-1] // BLOCK + 1, np.bool_),
            np.zeros(starts[-1] + 1, np.int32),
        )

    def count_conditions(self) -> int:
        """How many conditions there are to choose from: one per category, two per number."""
        n_values = np.diff(self.bins.column_starts) - 1
        return int(np.where(self.kinds & EQUAL, n_values, 2 * n_values).sum())

    def cover(self, body: Body, rows: Ints) -> Ints:
        """Those of `rows` that pass every test."""
        for column, _, low, high in body:
            kept = np.empty_like(rows)
            rows = kept[: keep_rows(self.bins_of(column), rows, low, high, kept)].copy()
        return rows

    def count_prefixes(self, body: Body, rows: Ints, positive: Flags) -> tuple[Ints, Ints]:
        """How many rows, and positive rows, pass the first test, the first two, and so on."""
        counts = np.empty((2, len(body)), np.int32)
        for i, test in enumerate(body):
            rows = self.cover((test,), rows)
            counts[:, i] = len(rows), np.count_nonzero(positive[rows])
        return counts[0], counts[1]

    def grow(self, body: Body, rows: Ints, positive: Flags, most: int | None) -> Body:
        """Add tests by FOIL's gain. Once there are `most`, bounds may still be tightened."""
        rows = self.cover(body, rows)
        while test := self.best_test(body, rows, positive, most):
            body, rows = (*body, test), self.cover((test,), rows)
        return body

    def best_test(
        self, body: Body, rows: Ints, positive: Flags, most: int | None, by_accuracy: bool = False
    ) -> Test | None:
        """The best test to add to `body`, which covers `rows`; None if nothing gains."""
        kinds = self.kinds
        if most is not None and len(merged(body)) >= most:
            kinds = np.zeros_like(kinds)
            for test in body:
                kinds[test.column] |= test.kind & (AT_MOST | AT_LEAST)
        logs = self._logs[:0] if by_accuracy else self._logs
        best = np.zeros(5, np.int32)
        find_condition(self.bins, rows, positive, kinds, logs, self._tally, best)
        *fields, n_positive = best.tolist()
        return Test(*fields) if n_positive >= _FEWEST_POSITIVES else None


def split_rows(rows: Ints, positive: Flags, random: np.random.Generator) -> tuple[Ints, Ints]:
    """Two thirds to grow on and a third to prune on, stratified, each in the rows' order."""
    prunes, is_positive = np.zeros(len(rows), np.bool_), positive[rows]
    for members in (np.flatnonzero(is_positive), np.flatnonzero(~is_positive)):
        prunes[random.choice(members, len(members) // 3, replace=False, shuffle=False)] = True
    return rows[~prunes], rows[prunes]


def without(rows: Ints, covered: Ints) -> Ints:
    """`rows` ascend, and `covered` are among them."""
    return np.delete(rows, np.searchsorted(rows, covered))
