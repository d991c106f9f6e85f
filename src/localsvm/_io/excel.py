"""Reads Excel and OpenDocument workbooks."""

from collections.abc import Sequence
from typing import Any

import fastexcel
import polars as pl

from localsvm._io.names import (
    HEADER_SEARCH_ROWS,
    find_header,
    find_name,
    name_columns,
    normalize_name,
)
from localsvm._io.source import Source
from localsvm._io.table_file import RowBatch, TableFile, drop_blank_rows
from localsvm._messages import quote
from localsvm._read_options import ReadOptions
from localsvm.errors import InputError


def open_workbook(source: Source, options: ReadOptions, expected: Sequence[str]) -> TableFile:
    """Read one sheet whole, and return it as a table with one batch.

    The `expected` column names help to choose the sheet and to find its header.
    """
    try:
        book = fastexcel.read_excel(source.path.read_bytes())
        sheet, text = _choose_sheet(book, source.name, options, expected)
        top = _as_lists(text)
        if not top:
            raise InputError(f"{source.name}, sheet {quote(sheet)}, has no data rows")
        remarks = [f"sheet {quote(sheet)}"] if len(book.sheet_names) > 1 else []
        if options.no_header:
            headings, skipped = [""] * text.cells.width, options.skip_rows
        else:
            index = find_header(top, expected)
            headings, skipped = top[index], int(text.lines[index])
            remarks += [f"header on row {skipped}"] if index else []
        rows = _read_body(book, sheet, skipped, name_columns(headings))
    except (fastexcel.FastExcelError, pl.exceptions.PanicException) as error:
        reason = str(error).splitlines()[0]
        raise InputError(f"{source.name} cannot be read as an Excel workbook: {reason}") from error
    return TableFile(source.name, "Excel", headings, lambda _: iter([rows]), options, None, remarks)


def _choose_sheet(
    book: fastexcel.ExcelReader, name: str, options: ReadOptions, expected: Sequence[str]
) -> tuple[str, RowBatch]:
    """Return the name and the top rows of the sheet to read.

    That is the sheet that the user names, or else the first with the most `expected` names.
    """
    sheets, wanted = book.sheet_names, {normalize_name(column) for column in expected}
    if not sheets:
        raise InputError(f"{name} cannot be read as an Excel workbook: it has no sheets")
    if options.sheet is not None:
        numbered = {str(number): sheet for number, sheet in enumerate(sheets, 1)}
        chosen = options.sheet
        chosen = chosen if chosen in sheets else numbered.get(chosen, chosen)
        sheets = [find_name(chosen, sheets, name, "sheet")]
    top_rows = {sheet: _load_top_rows(book, sheet, options.skip_rows) for sheet in sheets}

    def rank(sheet: str) -> tuple[int, bool]:
        rows = _as_lists(top_rows[sheet])
        n_matches = max(
            (len(wanted.intersection(map(normalize_name, row))) for row in rows), default=0
        )
        return n_matches, top_rows[sheet].cells.width > 1

    best = max(sheets, key=rank)
    return best, top_rows[best]


def _load(book: fastexcel.ExcelReader, sheet: str, skipped: int, **options: Any) -> pl.DataFrame:
    return pl.DataFrame(book.load_sheet(sheet, header_row=None, skip_rows=0, **options))[skipped:]


def _load_top_rows(book: fastexcel.ExcelReader, sheet: str, skipped: int) -> RowBatch:
    """Return, as text, the non-blank rows among which to look for the header."""
    cells = _load(book, sheet, skipped, dtypes="string", n_rows=skipped + HEADER_SEARCH_ROWS)
    return drop_blank_rows(RowBatch.numbered(cells, skipped))


def _as_lists(text: RowBatch) -> list[list[str]]:
    return [[cell or "" for cell in row] for row in text.cells.iter_rows()]


def _read_body(
    book: fastexcel.ExcelReader, sheet: str, skipped: int, columns: list[str]
) -> RowBatch:
    """Return the rows below the first `skipped`.

    Columns of numbers keep their dtype, so that no decimal mark is guessed. The rest are text.
    """
    text = _load(book, sheet, skipped, dtypes="string")
    if text.is_empty():
        return RowBatch.numbered(text, skipped)
    floats = _load(book, sheet, skipped, dtypes="float")
    inferred = book.load_sheet(sheet, header_row=None, skip_rows=skipped, schema_sample_rows=None)
    cells = []
    for name, strings, numbers, column in zip(
        columns, text.get_columns(), floats.get_columns(), inferred.selected_columns, strict=True
    ):
        rounded = strings.cast(pl.Float64, strict=False)
        if column.dtype in ("int", "float") and rounded.null_count() == strings.null_count():
            is_whole = ((numbers == numbers.round()) & (numbers.abs() < 2**53)).all()
            cells.append(numbers.cast(pl.Int64 if is_whole else pl.Float64).alias(name))
        else:
            # fastexcel rounds to nine decimals when it turns a number into text; undo that.
            is_rounded = (rounded != numbers).fill_null(False)
            cells.append(numbers.cast(pl.String).zip_with(is_rounded, strings).alias(name))
    return drop_blank_rows(RowBatch.numbered(pl.DataFrame(cells), skipped))
