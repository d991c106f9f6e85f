"""Finds the best next condition of a rule, and the rows that meet a rule.

Each distinct value of each column has a bin, so every condition is a range of bins, and one pass
over the rows counts all candidates at once.
"""

from typing import NamedTuple

from localsvm._engine.jit import inner, jit
from localsvm._typing import Flags, Floats, Ints, Longs

# The kinds of condition. They are bits, so that a number can hold a set of them.
EQUAL, AT_MOST, AT_LEAST, MISSING, PRESENT = 1, 2, 4, 8, 16
# Bins are marked in blocks, so that a search over few rows skips most of a column.
BLOCK = 32


class Bins(NamedTuple):
    """A table in compressed rows. A column's first bin is for missing values; the rest ascend.

    Cells in their column's commonest bin are left out, which makes sparse and one-hot columns
    nearly free.
    """

    row_starts: Longs
    cells: Ints
    column_starts: Ints
    commonest: Ints


class Histogram(NamedTuple):
    """Scratch space, all zero between searches."""

    counts: Ints  # For each bin: rows, positive rows.
    marks: Flags  # For each block of bins: whether any is in use.
    used: Ints  # The bins of one column that are in use.


@jit
def find_condition(
    bins: Bins, rows: Ints, positive: Flags, kinds: Ints, logs: Floats, tally: Histogram, best: Ints
) -> float:
    """Return the highest gain among each column's `kinds` of condition, or 0 if none gains.

    The gain is FOIL's if `logs[i]` is log2(i + 1); if `logs` is empty, it is the rise in
    positives minus negatives. `best` receives the column, kind, lowest and highest bin, and the
    number of positives covered. The first of equal candidates wins.
    """
    n_positive = _count(bins, rows, positive, tally)
    counts, used = tally.counts, tally.used
    best_gain = 0.0
    for column in range(len(kinds)):
        first, last = bins.column_starts[column], bins.column_starts[column + 1] - 1
        n_used = _list_used(first, last, bins.commonest[column], len(rows), n_positive, tally)
        t_missing, p_missing = counts[first, 0], counts[first, 1]
        t_present, p_present = len(rows) - t_missing, n_positive - p_missing
        t_below = p_below = 0
        for i in range(n_used):
            own = used[i]
            t_own, p_own = counts[own, 0], counts[own, 1]
            counts[own, 0] = counts[own, 1] = 0
            if own == first:
                one = (MISSING, t_missing + 0, p_missing + 0, first + 0, first + 0)
                other = (PRESENT, t_present, p_present, first + 1, last)
            elif kinds[column] & EQUAL:
                one = other = (EQUAL, t_own + 0, p_own + 0, own + 0, own + 0)
            elif i + 1 < n_used:
                t_below += t_own
                p_below += p_own
                cut = (own + used[i + 1]) // 2  # Midway through the values that no row here has.
                one = (AT_MOST, t_below, p_below, first + 1, cut)
                other = (AT_LEAST, t_present - t_below, p_present - p_below, cut + 1, last)
            else:
                continue
            for kind, t, p, low, high in (one, other):
                gain = _gain(t, p, len(rows), n_positive, logs)
                if gain > best_gain and kinds[column] & kind:
                    best_gain = gain
                    best[0], best[1], best[2], best[3], best[4] = column, kind, low, high, p
    for block in range(len(tally.marks)):
        tally.marks[block] = False
    return best_gain


@inner
def _count(bins: Bins, rows: Ints, positive: Flags, tally: Histogram) -> int:
    n_positive = 0
    for row in rows:
        is_positive = 1 if positive[row] else 0
        n_positive += is_positive
        for cell in bins.cells[bins.row_starts[row] : bins.row_starts[row + 1]]:
            tally.counts[cell, 0] += 1
            tally.counts[cell, 1] += is_positive
            tally.marks[cell // BLOCK] = True
    return n_positive


@inner
def _list_used(first: int, last: int, commonest: int, t: int, p: int, tally: Histogram) -> int:
    """List a column's bins in use, and give its commonest bin the rows that no other has."""
    counts, n_used = tally.counts, 0
    tally.marks[commonest // BLOCK] = True
    for block in range(first // BLOCK, last // BLOCK + 1):
        if tally.marks[block]:
            for own in range(max(first, block * BLOCK), min(last + 1, (block + 1) * BLOCK)):
                t -= counts[own, 0]
                p -= counts[own, 1]
                tally.used[n_used] = own
                n_used += (counts[own, 0] > 0) | (own == commonest)
    counts[commonest, 0], counts[commonest, 1] = t, p
    if t == 0:
        n_used -= 1
        for i in range(n_used):
            if tally.used[i] >= commonest:
                tally.used[i] = tally.used[i + 1]
    return n_used


@inner
def _gain(t: int, p: int, t_before: int, p_before: int, logs: Floats) -> float:
    if len(logs) == 0:
        return float((2 * p - t) - (2 * p_before - t_before))
    return float(p * ((logs[p] - logs[t]) - (logs[p_before] - logs[t_before])))


@jit
def keep_rows(column: Ints, rows: Ints, low: int, high: int, kept: Ints) -> int:
    """Copy the rows whose bin in `column` is from `low` to `high`; return how many they are."""
    n_kept = 0
    for row in rows:
        kept[n_kept] = row
        n_kept += (low <= column[row]) & (column[row] <= high)
    return n_kept
