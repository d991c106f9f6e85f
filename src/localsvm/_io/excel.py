"""Makes a table of an Excel or OpenDocument workbook: finds its sheet, header and column types."""

from bisect import bisect_right
from collections.abc import Sequence
from contextlib import suppress
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from itertools import islice, zip_longest
from typing import Any

import numpy as np
import polars as pl

from localsvm._io.headings import (
    HEADER_SEARCH_ROWS,
    find_header,
    find_name,
    name_columns,
    normalize_name,
)
from localsvm._io.source import Source
from localsvm._io.table_file import RowBatch, TableFile, check_width
from localsvm._io.workbook import Sheet, Workbook, load_workbook
from localsvm._messages import argument, quote, warn_of_data
from localsvm._read_options import ReadOptions
from localsvm._table import LONG_INTEGER, MISSING_WORDS
from localsvm.errors import InputError

# Day 0 of Excel's two date systems, by the year in which a time of 24:00 or more then falls.
_EPOCHS = {1900: datetime(1899, 12, 31), 1904: datetime(1904, 1, 1)}


def open_workbook(source: Source, options: ReadOptions, expected: Sequence[str]) -> TableFile:
    """Read one sheet whole, and return it as a table with one batch.

    The `expected` column names help to choose the sheet and to find its header.
    """
    wanted = {normalize_name(column) for column in expected}
    with load_workbook(source) as book:
        sheet = _choose_sheet(book, options, wanted)
        if sheet.rows and options.sheet is None:
            _warn_of_twin(book, sheet, expected)
    if not sheet.rows:
        raise InputError(f"{source.name}, sheet {quote(sheet.name)}, has no data rows")
    remarks = [f"sheet {quote(sheet.name)}"] if len(book.is_visible) > 1 else []
    width = max(map(len, sheet.rows.values()))
    check_width(source.name, width)
    _fill_merged_rows(sheet)
    lines, headings, n_above = np.array([*sheet.rows]) + 1, [""] * width, 0
    if not options.no_header:
        first = find_header(_top_text(sheet), expected)
        headings, n_above = _read_header(sheet, first, width, wanted)
        if n_above > first + 1:
            remarks.append(f"header on rows {lines[first]} to {lines[n_above - 1]}")
        elif first:
            remarks.append(f"header on row {lines[first]}")
    body = zip_longest(name_columns(headings), *[*sheet.rows.values()][n_above:], fillvalue="")
    columns, stored = [], {}
    for name, *cells in body:
        column, numbers = _to_column(cells)
        columns.append(column.alias(name))
        if numbers is not None:
            stored[name] = numbers
    rows = RowBatch(pl.DataFrame(columns), lines[n_above:], stored)
    return TableFile(source.name, "Excel", headings, lambda _: iter([rows]), options, None, remarks)


def _choose_sheet(book: Workbook, options: ReadOptions, wanted: set[str]) -> Sheet:
    """Return the sheet that the user names, or else the first with the most `wanted` names.

    Hidden sheets come last.
    """
    names = sorted(book.is_visible, key=lambda name: not book.is_visible[name])
    if (chosen := options.sheet) is not None:
        numbered = {str(number): name for number, name in enumerate(book.is_visible, 1)}
        chosen = chosen if chosen in names else numbered.get(chosen, chosen)
        names = [find_name(chosen, [*book.is_visible], book.name, "sheet")]
    best, best_rank = Sheet(names[0], {}, []), (-1, False)
    for name in names:
        try:
            sheet = book.load(name)
        except InputError:
            # A table that lacks a name or two, such as the target, is likely the one that is meant.
            if 2 * best_rank[0] > len(wanted):
                break
            raise
        sheet = sheet._replace(rows={i: r for i, r in sheet.rows.items() if i >= options.skip_rows})
        top = _top_text(sheet)
        matches = (len(wanted.intersection(map(normalize_name, row))) for row in top)
        rank = max(matches, default=-1), any(len(row) > 1 for row in top)
        if rank > best_rank:
            best, best_rank = sheet, rank
        if rank == (len(wanted), True):
            break
    return best


def _warn_of_twin(book: Workbook, sheet: Sheet, expected: Sequence[str]) -> None:
    """Warn of another sheet with the same header. It may hold more rows, or those to test on."""
    top = _top_text(sheet)
    header = set(map(normalize_name, top[find_header(top, expected)]))
    others = [name for name, shows in book.is_visible.items() if shows and name != sheet.name]
    with suppress(InputError):  # A sheet that is not used need not be sound.
        for name in others:
            rows = _top_text(book.load(name, HEADER_SEARCH_ROWS))
            if any(header == set(map(normalize_name, row)) for row in rows[:-1]):
                warn_of_data(
                    f"Only sheet {quote(sheet.name)} of {book.name} is read, though {quote(name)} "
                    f"has the same columns. Join them, or choose one with {argument('sheet')}."
                )
                return


def _top_text(sheet: Sheet) -> list[list[str]]:
    """Return, as text, the rows among which to look for the header."""
    return [[*map(_spell, row)] for row in islice(sheet.rows.values(), HEADER_SEARCH_ROWS)]


def _fill_merged_rows(sheet: Sheet) -> None:
    """Give a cell that is merged over several rows to each of them."""
    indices = [*sheet.rows]
    for top, left, bottom, _ in sheet.merged:
        if 0 <= left < len(sheet.rows.get(top, [])):
            for index in indices[bisect_right(indices, top) : bisect_right(indices, bottom)]:
                row = sheet.rows[index]
                row += [""] * (left + 1 - len(row))
                row[left] = sheet.rows[top][left]


def _read_header(sheet: Sheet, first: int, width: int, wanted: set[str]) -> tuple[list[str], int]:
    """Return the headings of a header that has the row at `first`, and the place of the next row.

    In a header of several rows a column takes its lowest heading, unless an upper one is `wanted`.
    """
    indices = [*islice(sheet.rows, HEADER_SEARCH_ROWS)]
    rows = [sheet.rows[index] + [""] * (width - len(sheet.rows[index])) for index in indices]

    def spans(at: int) -> list[range]:
        """The columns of each merged cell in this row."""
        ranges = (each for each in sheet.merged if each[0] <= indices[at] <= each[2])
        return [range(max(left, 0), min(right + 1, width)) for _, left, _, right in ranges]

    def continues(at: int) -> bool:
        """Whether the row below this one holds subheadings."""
        if at + 2 >= len(rows) or indices[at + 1] != indices[at] + 1:
            return False
        upper, lower, below = rows[at : at + 3]
        is_tall = any(top <= indices[at] < bottom for top, _, bottom, _ in sheet.merged)
        merged = set().union(*spans(at))
        # Most cells must be under merged ones, as a note beside the table may be merged too.
        is_under = [column in merged for column, cell in enumerate(lower) if cell != ""]
        if is_tall and 2 * sum(is_under) > len(is_under):
            return True
        is_grouped = bool(merged) or "" in lower[1:]
        return is_grouped and _are_subheadings(upper, lower, below)

    headings, last = [*map(_spell, rows[first])], first
    if first and continues(first - 1):
        # Not in the first column, where a title may stand above a nameless index.
        above = ["", *map(_spell, rows[first - 1][1:])]
        headings = [own or upper for own, upper in zip(headings, above, strict=True)]
    while continues(last):
        last += 1
        for column, cell in enumerate(rows[last]):
            if cell != "" and normalize_name(headings[column]) not in wanted:
                headings[column] = _spell(cell)
    for span in spans(last):
        for column in span:
            headings[column] = headings[column] or headings[span.start]
    return headings, last + 1


def _are_subheadings(upper: list[Any], lower: list[Any], below: list[Any]) -> bool:
    """Whether `lower` is all text, and has a word above a value where `upper` has no heading.

    A word with a blank to its left is beside the table, and does not count.
    """
    return all(isinstance(cell, str) for cell in lower) and any(
        heading == ""
        and left != ""
        and any(map(str.isalpha, word))
        and word.strip().lower() not in MISSING_WORDS
        and not isinstance(value, str)
        for left, heading, word, value in zip(lower, upper[1:], lower[1:], below[1:], strict=False)
    )


def _to_column(cells: list[Any]) -> tuple[pl.Series, pl.Series | None]:
    """Return numbers or times in their own dtype; or else text, and any numbers stored among it."""
    values = [None if cell == "" else cell for cell in cells]
    types = set(map(type, values)) - {type(None)}
    if types == {time}:
        return pl.Series(values, dtype=pl.Time), None
    seconds = map(_to_seconds, values) if types & {time, timedelta} else values
    numbers = [value if type(value) in (int, float) else None for value in seconds]
    stored = pl.Series(numbers, dtype=pl.Float64, strict=False)
    if ((stored == stored.round()) & (stored.abs() < LONG_INTEGER)).all():
        stored = stored.cast(pl.Int64)
    if types and stored.null_count() == values.count(None):
        return stored, None
    text = pl.Series([None if cell is None else _spell(cell) for cell in values], dtype=pl.String)
    return text, stored if stored.count() else None


def _to_seconds(cell: Any) -> Any:
    """Return a time of day or a duration in seconds, and other cells unchanged."""
    if isinstance(cell, time):
        cell = datetime.combine(date.min, cell) - datetime.min
    if isinstance(cell, date) and cell.year in _EPOCHS:
        cell = _to_datetime(cell) - _EPOCHS[cell.year]
    return cell.total_seconds() if isinstance(cell, timedelta) else cell


def _to_datetime(day: date) -> datetime:
    return day if isinstance(day, datetime) else datetime.combine(day, time())


def _spell(cell: Any) -> str:
    """Return a cell as text. A date has its year first, so that no date order applies to it."""
    if isinstance(cell, float):
        return f"{Decimal(repr(cell)):f}".removesuffix(".0")
    if isinstance(cell, bool):
        return str(cell).lower()
    return str(_to_datetime(cell) if isinstance(cell, date) else cell)
