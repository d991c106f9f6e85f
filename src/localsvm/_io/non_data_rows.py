"""Recognises the rows that people put around a table's data: units above, totals and notes below.

Each test looks at a few cells and gives up early, because it runs on every batch.
"""

import math
import re
from collections.abc import Collection, Iterable
from itertools import chain
from statistics import median

import numpy as np
import polars as pl

from localsvm._table import DECIMAL_MARKS, ColumnKind, is_missing_text, list_readings, parse_number

#: Lines of notes below a table. A longer run is taken for data, or for a second table.
MAX_FOOTER_ROWS = 10

# Enough rows to tell whether a column holds numbers.
_SAMPLE_ROWS = 100
# Without a word such as "Total", a number may equal the sum of fewer terms by chance.
_MIN_SUMMED_ROWS = 5
# A sheet sums the stored numbers, but saves rounded ones.
_SUM_TOLERANCE = 1e-3
# Leaves out infinity and NaN, and keeps sums from overflowing.
_MAX_TERM = 1e150
_TOTALS = re.compile(r"\s*(?:(?:grand )?totals?|sum|summe|gesamt):?\s*", re.IGNORECASE)
# Such as "<0.5" or "4+".
_ROUGH_NUMBER = re.compile(r"[<>≤≥~]?=? ?[0-9.,]+[+]?")


def starts_with_units(cells: pl.DataFrame, missing: Collection[str]) -> bool:
    """Tell whether the first row has words, and no number, atop the columns of numbers."""
    n_columns = n_words = 0
    for column in cells.head(_SAMPLE_ROWS).iter_columns():
        if column.dtype.is_numeric() and column[0] is not None:
            return False
        if column.dtype != pl.String or not _holds(column[1:], "number"):
            continue
        first = (column[0] or "").strip()
        if list_readings([first], "number") and not is_missing_text(first):
            return False
        if _ROUGH_NUMBER.fullmatch(first) and first != ".":
            return False
        n_columns += 1
        n_words += bool(first) and not is_missing_text(first) and first not in missing
    return n_words >= (2 if n_columns > 1 else 1) and not _shares_a_category(cells, 0)


def may_have_footer(cells: pl.DataFrame) -> bool:
    """Tell quickly whether the last row would need a closer look, if it ended the table."""
    return _is_note(cells, -1) or bool(_find_total(cells)) or _ends_high(cells)


def count_footer_rows(cells: pl.DataFrame, earlier: Iterable[pl.DataFrame]) -> int:
    """Return how many of the last rows are proven to be no data. `earlier` are the rows above.

    Those are a row that says "Total" and holds the columns' sums, and any notes below it. So are
    "Total" and phrases that stand alone, if they are below a column of numbers or dates.
    """
    first, n_rows = cells.to_series(), cells.height
    while cells.height - n_rows < MAX_FOOTER_ROWS and n_rows > 1 and _is_note(cells, n_rows - 1):
        n_rows -= 1
    if column := _find_total(table := cells.head(n_rows)):
        is_proven = _holds_values(table[column][:-1]) or _count_summed(table, earlier) > 1
        return cells.height - n_rows + 1 if is_proven else 0
    has_phrase = any(" " in note.strip() or _TOTALS.fullmatch(note) for note in first[n_rows:])
    return cells.height - n_rows if has_phrase and _holds_values(first[:n_rows]) else 0


def may_end_with_totals(cells: pl.DataFrame, earlier: Iterable[pl.DataFrame] = ()) -> bool:
    """Tell whether the last row says "Total" or holds the columns' sums, which is no proof."""
    # A full row with a usual category is data, such as that of a firm called Total.
    if not any(cells.tail(1).null_count().row(0)) and _shares_a_category(cells, -1):
        return False
    if _find_total(cells):
        return True
    return _ends_high(cells) and _count_summed(cells, earlier) >= _MIN_SUMMED_ROWS


def _ends_high(cells: pl.DataFrame) -> bool:
    """Tell whether the last row's numbers top those just above, and one by far. Summing is slow."""
    is_far = False
    for column in cells.tail(_SAMPLE_ROWS).iter_columns():
        by_mark = [_list_numbers(column, mark) for mark in _find_marks(column)]
        high = [each for each in by_mark if len(each) > 1 and each[-1] == max(each)]
        if by_mark and not high:
            return False
        is_far |= any(each[-1] > 2 * median(each) for each in high)
    return is_far


def _is_note(cells: pl.DataFrame, row: int) -> bool:
    """Tell whether this row has words in its first cell, and other cells that are all empty."""
    start, *rest = cells.row(row)
    return isinstance(start, str) and any(map(str.isalpha, start)) and set(rest) == {None}


def _find_total(cells: pl.DataFrame) -> str | None:
    """Name the column in which the last row, and no other, starts with a word such as "Total"."""
    first = next((column for column in cells.iter_columns() if column[-1] is not None), None)
    if first is None or first.dtype != pl.String or not _TOTALS.fullmatch(first[-1]):
        return None
    return first.name if len(first) > 1 and first[-1] not in first[:-1] else None


def _shares_a_category(cells: pl.DataFrame, row: int) -> bool:
    """Tell whether this row has a word that another row has in the same column."""
    return any(
        any(map(str.isalpha, word := column[row] or ""))
        and not is_missing_text(word)
        and (column == word).sum() > 1
        for column in cells.iter_columns()
        if column.dtype == pl.String
    )


def _count_summed(cells: pl.DataFrame, earlier: Iterable[pl.DataFrame]) -> int:
    """Return the most terms, but for zeros, if each number in the last row is its column's sum."""
    parts: dict[tuple[str, str], list[tuple[float, float, int]]]
    parts = {(column.name, mark): [] for column in cells for mark in _find_marks(column)}
    for rows in chain(earlier, [cells[:-1]]):
        for (name, mark), found in parts.items():
            terms = np.array(_list_numbers(rows[name], mark))
            found.append((terms.sum(), abs(terms).max(initial=0), int((terms != 0).sum())))
    n_terms = {}
    for (name, mark), found in parts.items():
        sums, largest, counts = zip(*found, strict=True)
        [total] = _list_numbers(cells[name].tail(1), mark)
        if math.isclose(sum(sums), total, rel_tol=_SUM_TOLERANCE):
            # Terms that cancel may match by chance, so they prove nothing.
            n_terms[name] = sum(counts) if abs(total) > max(largest) else 0
    return max(n_terms.values(), default=0) if all(name in n_terms for name, _ in parts) else 0


def _find_marks(column: pl.Series) -> list[str]:
    """Return the decimal marks by which the last cell is a number."""
    marks = DECIMAL_MARKS if column.dtype == pl.String else "."
    return [mark for mark in marks if _list_numbers(column.tail(1), mark)]


def _list_numbers(column: pl.Series, mark: str) -> list[float]:
    texts = column.drop_nulls().cast(pl.String).to_list()
    values = {text: parse_number(text, mark) for text in set(texts)}
    return [float(v) for v in map(values.get, texts) if v is not None and abs(v) < _MAX_TERM]


def _holds_values(text: pl.Series) -> bool:
    return _holds(text, "number") or _holds(text, "date")


def _holds(text: pl.Series, kind: ColumnKind) -> bool:
    cells = text.tail(_SAMPLE_ROWS).drop_nulls()
    filled = [cell for cell in cells if cell.strip() and not is_missing_text(cell)]
    return len(filled) > 1 and bool(list_readings(filled, kind))
