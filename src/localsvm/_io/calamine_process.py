"""The program with which `workbook.py` runs calamine in a process of its own.

It imports nothing of localsvm, so that it starts quickly. Its arguments are the file, and the
bytes and seconds that it may use. It writes pickles: first which sheets are visible, and then for
each name and limit of rows that it is sent, that sheet's merged ranges, its rows and None. A string
reports a failure.
"""

import pickle
import re
import sys
import zipfile
from collections.abc import Iterator
from contextlib import suppress
from datetime import timedelta
from itertools import islice
from pathlib import Path
from typing import Any
from xml.parsers import expat

PROTECTED = "protected by a password"

# calamine leaves the durations of an .ods file as they are written, from 24 hours up or below zero.
_DURATION = re.compile(r"(-?)PT([0-9]{2,9})H([0-9]{2})M([0-9]{2}(?:\.[0-9]+)?)S")


def _limit_resources(n_bytes: int, seconds: int) -> None:
    if sys.platform != "win32":
        import resource

        limits = {
            resource.RLIMIT_CORE: 0,
            resource.RLIMIT_AS: n_bytes,
            resource.RLIMIT_CPU: seconds,
        }
        for kind, limit in limits.items():
            with suppress(ValueError, OSError):  # The system may not allow this limit.
                resource.setrlimit(kind, (limit, limit))


def _read_text(text: str) -> str | timedelta:
    if found := _DURATION.fullmatch(text):
        hours, minutes, seconds = (float(found[1] + part) for part in found.groups()[1:])
        return timedelta(hours=hours, minutes=minutes, seconds=seconds)
    return "" if text.isspace() else text


def _trim(row: list[Any]) -> list[Any]:
    """Return a row without the blank cells at its end, and with "" for white space."""
    n_filled = len(row) - row.count("")
    # Beside a far cell nearly all of a row is padding, which is too much to visit.
    if row[:n_filled].count("") == 0:
        row = row[:n_filled]
    row = [_read_text(cell) if cell and type(cell) is str else cell for cell in row]
    while row and row[-1] == "":
        row.pop()
    return row


def _find_merged_in_ods(path: Path, name: str) -> list[Any]:
    """Return the top left and the bottom right of each merged cell in this sheet."""
    merged, sheet, row, next_row, column = [], "", 0, 0, 0

    def start(tag: str, attributes: dict[str, str]) -> None:
        nonlocal sheet, row, next_row, column

        def count(what: str) -> int:
            return int(attributes.get(f"table:number-{what}", 1))

        if tag == "table:table":
            sheet, next_row = attributes.get("table:name", ""), 0
        elif tag == "table:table-row":
            row, next_row, column = next_row, next_row + count("rows-repeated"), 0
        elif tag in ("table:table-cell", "table:covered-table-cell"):
            end = row + count("rows-spanned") - 1, column + count("columns-spanned") - 1
            if sheet == name and end != (row, column):
                merged.append(((row, column), end))
            column += count("columns-repeated")

    with zipfile.ZipFile(path) as archive:
        content = archive.read("content.xml")
    if b"-spanned" in content:
        parser = expat.ParserCreate()
        parser.StartElementHandler = start
        parser.Parse(content, True)
    return merged


def _replies(path: Path) -> Iterator[object]:
    import python_calamine as calamine

    try:
        # Given a path, calamine would go by its suffix.
        with path.open("rb") as file:
            book = calamine.CalamineWorkbook.from_filelike(file)
    except calamine.PasswordError:
        yield PROTECTED
        return
    yield {
        sheet.name: sheet.visible == calamine.SheetVisibleEnum.Visible
        for sheet in book.sheets_metadata
    }
    while True:
        sys.stdout.flush()
        name, max_rows = pickle.load(sys.stdin.buffer)
        try:
            sheet = book.get_sheet_by_name(name, load_merged_cells=True)
            merged = sheet.merged_cell_ranges
        except calamine.MergedCellsNotSupported:  # In an .ods file.
            sheet = book.get_sheet_by_name(name, load_merged_cells=False)
            merged = _find_merged_in_ods(path, name)
        left = sheet.start[1] if sheet.start else 0
        yield [(r0, c0 - left, r1, c1 - left) for (r0, c0), (r1, c1) in merged]
        for index, row in enumerate(islice(sheet.iter_rows() if sheet.start else [], max_rows)):
            if cells := _trim(row):
                yield index, cells
        del sheet
        yield None


if __name__ == "__main__":
    _limit_resources(*map(int, sys.argv[2:]))
    try:
        for reply in _replies(Path(sys.argv[1])):
            pickle.dump(reply, sys.stdout.buffer)
    except BaseException as error:  # A panic in Rust is no `Exception`.
        pickle.dump(str(error) or type(error).__name__, sys.stdout.buffer)
