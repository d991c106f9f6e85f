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
    bins: Bins,
    rows: Ints,
    positive: Flags,
    kinds: Ints,
    log_table: Floats,
    histogram: Histogram,
    best: Ints,
) -> float:
    """Return the highest gain among each column's `kinds` of condition, or 0 if none gains.

    The gain is FOIL's if `logs[i]` is log2(i + 1); if `logs` is empty, it is the rise in
    positives minus negatives. `best` receives the column, kind, lowest and highest bin, and the
    number of positives covered. The first of equal candidates wins.
    """
    n_positive = _fill_histogram(bins, rows, positive, histogram)
    counts, used = histogram.counts, histogram.used
    best_gain = 0.0
    for column in range(len(kinds)):
        first, last = bins.column_starts[column], bins.column_starts[column + 1] - 1
        n_used = _list_used_bins(
            first, last, bins.commonest[column], len(rows), n_positive, histogram
        )
        n_missing, pos_missing = counts[first, 0], counts[first, 1]
        n_present, pos_present = len(rows) - n_missing, n_positive - pos_missing
        n_below = pos_below = 0
        for i in range(n_used):
            bin_index = used[i]
            n_in_bin, pos_in_bin = counts[bin_index, 0], counts[bin_index, 1]
            counts[bin_index, 0] = counts[bin_index, 1] = 0
            if bin_index == first:
                one = (MISSING, n_missing + 0, pos_missing + 0, first + 0, first + 0)
                other = (PRESENT, n_present, pos_present, first + 1, last)
            elif kinds[column] & EQUAL:
                one = other = (EQUAL, n_in_bin + 0, pos_in_bin + 0, bin_index + 0, bin_index + 0)
            elif i + 1 < n_used:
                n_below += n_in_bin
                pos_below += pos_in_bin
                cut = (
                    bin_index + used[i + 1]
                ) // 2  # Midway through the values that no row here has.
                one = (AT_MOST, n_below, pos_below, first + 1, cut)
                other = (AT_LEAST, n_present - n_below, pos_present - pos_below, cut + 1, last)
            else:
                continue
            for kind, n, n_pos, low, high in (one, other):
                gain = _gain(n, n_pos, len(rows), n_positive, log_table)
                if gain > best_gain and kinds[column] & kind:
                    best_gain = gain
                    best[0], best[1], best[2], best[3], best[4] = column, kind, low, high, n_pos
    for block in range(len(histogram.marks)):
        histogram.marks[block] = False
    return best_gain


@inner
def _fill_histogram(bins: Bins, rows: Ints, positive: Flags, histogram: Histogram) -> int:
    n_positive = 0
    for row in rows:
        is_positive = 1 if positive[row] else 0
        n_positive += is_positive
        for cell in bins.cells[bins.row_starts[row] : bins.row_starts[row + 1]]:
            histogram.counts[cell, 0] += 1
            histogram.counts[cell, 1] += is_positive
            histogram.marks[cell // BLOCK] = True
    return n_positive


@inner
def _list_used_bins(
    first: int, last: int, commonest: int, n: int, n_pos: int, histogram: Histogram
) -> int:
    """List a column's bins in use, and give its commonest bin the rows that no other has."""
    counts, n_used = histogram.counts, 0
    histogram.marks[commonest // BLOCK] = True
    for block in range(first // BLOCK, last // BLOCK + 1):
        if histogram.marks[block]:
            for bin_index in range(max(first, block * BLOCK), min(last + 1, (block + 1) * BLOCK)):
                n -= counts[bin_index, 0]
                n_pos -= counts[bin_index, 1]
                histogram.used[n_used] = bin_index
                n_used += (counts[bin_index, 0] > 0) | (bin_index == commonest)
    counts[commonest, 0], counts[commonest, 1] = n, n_pos
    if n == 0:
        n_used -= 1
        for i in range(n_used):
            if histogram.used[i] >= commonest:
                histogram.used[i] = histogram.used[i + 1]
    return n_used


@inner
def _gain(n: int, n_pos: int, n_before: int, pos_before: int, log_table: Floats) -> float:
    if len(log_table) == 0:
        return float((2 * n_pos - n) - (2 * pos_before - n_before))
    return float(
        n_pos * ((log_table[n_pos] - log_table[n]) - (log_table[pos_before] - log_table[n_before]))
    )


@jit
def keep_rows(column: Ints, rows: Ints, low: int, high: int, kept: Ints) -> int:
    """Copy the rows whose bin in `column` is from `low` to `high`; return how many they are."""
    n_kept = 0
    for row in rows:
        kept[n_kept] = row
        n_kept += (low <= column[row]) & (column[row] <= high)
    return n_kept
