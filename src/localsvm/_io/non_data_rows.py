"""Recognises the rows that people put around a table's data: units above, totals and notes below.

Each test looks at a few cells and gives up early, because it runs on every batch.
"""

import math
import re
from collections.abc import Collection

import numpy as np
import polars as pl
from numpy.typing import NDArray

from localsvm._table import DECIMAL_MARKS, is_missing_text, parse_number

#: Lines of notes below a table. A longer run is taken for data, or for a second table.
MAX_FOOTER_ROWS = 10

# Enough rows to tell whether a column holds numbers.
_SAMPLE_ROWS = 100
# A number may equal the sum of fewer terms by chance. Zeros do not count.
_MIN_SUMMED_ROWS = 5
# A sheet sums the stored numbers, but saves rounded ones.
_SUM_TOLERANCE = 1e-3
_TOTALS = re.compile(r"\s*(?:(?:grand )?totals?|sum|summe|gesamt):?\s*", re.IGNORECASE)
# Such as "<0.5" or "4+".
_ROUGH_NUMBER = re.compile(r"[<>≤≥~]?=? ?[0-9.,]+[+]?")


def starts_with_units(cells: pl.DataFrame, missing: Collection[str]) -> bool:
    """Tell whether the first row has words, and no number, atop the columns of numbers."""
    n_columns = n_words = 0
    for column in cells.head(_SAMPLE_ROWS).iter_columns():
        if column.dtype.is_numeric() and column[0] is not None:
            return False
        if column.dtype != pl.String or not _holds_numbers(column[1:]):
            continue
        first = (column[0] or "").strip()
        if _as_numbers(first) or (_ROUGH_NUMBER.fullmatch(first) and first != "."):
            return False
        n_columns += 1
        n_words += bool(first) and not is_missing_text(first) and first not in missing
    return n_words >= (2 if n_columns > 1 else 1) and not _shares_a_category(cells, 0)


def count_footer_rows(cells: pl.DataFrame, lines: NDArray[np.int64]) -> int:
    """Return how many of the last rows are notes, and a row of totals above those."""
    n_rows = cells.height - _count_notes(cells, lines)
    return cells.height - n_rows + (n_rows > 1 and _ends_with_totals(cells.head(n_rows)))


def _count_notes(cells: pl.DataFrame, lines: NDArray[np.int64]) -> int:
    """Notes are text in the first column alone, below a blank row, totals or numbers."""
    first, n_notes = cells.to_series(), 0
    if first.dtype != pl.String or cells.width == 1:
        return 0
    for count in range(1, min(MAX_FOOTER_ROWS + 1, cells.height)):
        is_alone = all(cell.has_nulls() for cell in cells.slice(-count, 1)[:, 1:].iter_columns())
        if not (is_alone and any(map(str.isalpha, first[-count] or ""))):
            break
        # Some programs write a blank line below every row.
        *gaps, gap = np.diff(lines[: len(lines) - count + 1][-_SAMPLE_ROWS:])
        is_apart = gap > min(gaps, default=1)
        if is_apart or _TOTALS.fullmatch(first[-count - 1] or "") or _holds_numbers(first[:-count]):
            n_notes = count
    return n_notes


def _ends_with_totals(cells: pl.DataFrame) -> bool:
    """Totals start with a word such as "Total" that no other row has, or are the columns' sums."""
    first = next((column for column in cells.iter_columns() if column[-1] is not None), None)
    if first is not None and first.dtype == pl.String and _TOTALS.fullmatch(first[-1]):
        seems_so = first[-1] not in first[:-1]
    else:
        seems_so = cells.height > _MIN_SUMMED_ROWS and _ends_with_sums(cells)
    # A full row with a usual category is data, such as that of a firm called Total.
    return seems_so and (
        any(cells.tail(1).null_count().row(0)) or not _shares_a_category(cells, -1)
    )


def _shares_a_category(cells: pl.DataFrame, row: int) -> bool:
    """Tell whether this row has a word that another row has in the same column."""
    return any(
        any(map(str.isalpha, word := column[row] or ""))
        and not is_missing_text(word)
        and (column == word).sum() > 1
        for column in cells.iter_columns()
        if column.dtype == pl.String
    )


def _ends_with_sums(cells: pl.DataFrame) -> bool:
    n_terms = 0
    for column in cells.iter_columns():
        if not (column.dtype.is_numeric() or column.dtype == pl.String):
            continue
        if not (totals := _as_numbers(column[-1])):
            continue
        # A sum is above its terms unless they cancel, so the first rows settle most columns.
        top = filter(None, map(_as_numbers, column[:-1].head(_SAMPLE_ROWS)))
        sample = [min(numbers, key=abs) for numbers in top]
        is_above = max(map(abs, totals)) > max(map(abs, sample), default=0)
        if not (n_terms or is_above or min(sample, default=0) < 0):
            return False
        if not any(_is_sum(column, mark) for mark in DECIMAL_MARKS):
            return False
        if n_terms or is_above:  # Terms that cancel may match by chance, so they prove nothing.
            n_terms = max(n_terms, int(column[:-1].cast(pl.String).str.contains("[1-9]").sum()))
    return n_terms >= _MIN_SUMMED_ROWS


def _is_sum(column: pl.Series, mark: str) -> bool:
    if isinstance(total := column[-1], str) and parse_number(total, mark) is None:
        return False
    values = column.cast(pl.Float64, strict=False)  # Far quicker, where it reads every cell.
    has_groups = mark == "," and column.dtype == pl.String and column.str.contains("[.]").any()
    if has_groups or values.null_count() > column.null_count():
        signed = column.str.replace("[(−]", "-")
        digits = signed.str.replace_all(f"[^0-9eE{mark}-]", "").str.replace(",", ".")
        values = digits.cast(pl.Float64, strict=False)
    values = values.fill_nan(0).fill_null(0)
    return math.isclose(values[:-1].sum(), values[-1], rel_tol=_SUM_TOLERANCE)


def _holds_numbers(text: pl.Series) -> bool:
    filled = [cell for cell in text.tail(_SAMPLE_ROWS) if cell and not is_missing_text(cell)]
    return len(filled) > 1 and all(map(_as_numbers, filled))


def _as_numbers(text: str | float | None) -> list[float]:
    """A cell's value by each decimal mark that it allows."""
    if not isinstance(text, str):
        return [] if text is None else [text]
    return [n for mark in DECIMAL_MARKS if (n := parse_number(text, mark)) is not None]
