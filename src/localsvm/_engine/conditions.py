"""Finds the best next condition of a rule, and the rows that meet a rule.

Each distinct value of each column has a bin, so every condition is a range of bins, and one pass
over the rows counts all candidates at once.
"""

from typing import NamedTuple

from localsvm._engine.jit import inner, jit
from localsvm._typing import Flags, Floats, Ints, Longs

#: The kinds of condition, as bit flags.
EQUAL, AT_MOST, AT_LEAST, MISSING, PRESENT = 1, 2, 4, 8, 16
#: Bins are marked as used in blocks of this many, so that a search over few rows skips most of a
#: column. Larger blocks mean fewer marks to check, but more empty bins to scan.
BLOCK = 32


class Bins(NamedTuple):
    """A binned table in CSR format.

    Bins are numbered across all columns. A column's first bin is for missing values, and the rest
    ascend by value. Cells in their column's commonest bin are left out, which makes sparse and
    one-hot columns nearly free.
    """

    #: (n_rows + 1,) offsets into `cells`.
    row_starts: Longs
    #: (n_stored,) the bin of each stored cell.
    cells: Ints
    #: (n_columns + 1,) each column's first bin, and then n_bins.
    column_starts: Ints
    #: (n_columns,) the bin that is left out.
    commonest: Ints


class Histogram(NamedTuple):
    """Scratch space for `find_condition`. `counts` and `marks` are all zero between calls."""

    #: (n_bins, 2) the rows, and the positive rows, in each bin.
    counts: Ints
    #: (n_bins // BLOCK + 1,) whether any bin of each block is in use.
    marks: Flags
    #: (n_bins + 1,) first come the bins of the current column that are in use.
    used: Ints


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
    """Find the condition of highest gain, and return that gain, or 0 if none gains.

    The first of equal candidates wins.

    Parameters
    ----------
    rows : (n_covered,) the rows that the rule covers so far
    positive : (n_rows,) whether each row of the table has the rule's class
    kinds : (n_columns,) the kinds of condition allowed on each column, as bit flags
    log_table : (n_rows + 1,) log2(i + 1) at index i, for FOIL's information gain. If it is empty,
        the gain is the rise in covered positives minus covered negatives
    best : (5,) receives the column, the kind, the lowest and the highest bin, and the number of
        positives covered; unchanged if no condition gains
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
            # `+ 0` widens int32 to int64, so that the tuples of all branches have one type.
            if bin_index == first:
                one = (MISSING, n_missing + 0, pos_missing + 0, first + 0, first + 0)
                other = (PRESENT, n_present, pos_present, first + 1, last)
            elif kinds[column] & EQUAL:
                one = other = (EQUAL, n_in_bin + 0, pos_in_bin + 0, bin_index + 0, bin_index + 0)
            elif i + 1 < n_used:
                n_below += n_in_bin
                pos_below += pos_in_bin
                # Cut midway through the empty bins between this one and the next in use.
                cut = (bin_index + used[i + 1]) // 2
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
    """Count the stored cells of `rows` into `histogram`; return the number of positive rows."""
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
    """List the non-empty bins from `first` to `last` in `histogram.used`; return their number.

    The commonest bin is not stored, so its counts are what the others leave of n rows and `n_pos`
    positives.
    """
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
    """The gain of narrowing a rule from `n_before` rows to n, of which `n_pos` are positive."""
    if len(log_table) == 0:
        return float((2 * n_pos - n) - (2 * pos_before - n_before))
    return float(
        n_pos * ((log_table[n_pos] - log_table[n]) - (log_table[pos_before] - log_table[n_before]))
    )


@jit
def keep_rows(column: Ints, rows: Ints, low: int, high: int, kept: Ints) -> int:
    """Copy to `kept` those of `rows` whose bin is from `low` to `high`; return their number.

    `column`, (n_rows,), holds every row's bin in one column. `kept` is as long as `rows`.
    """
    n_kept = 0
    for row in rows:
        kept[n_kept] = row
        n_kept += (low <= column[row]) & (column[row] <= high)
    return n_kept
