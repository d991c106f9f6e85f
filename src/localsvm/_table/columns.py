"""A column's type: how it is inferred from cells, and how later cells are read as that type."""

import re
import warnings
from collections.abc import Callable
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from localsvm._messages import quote_some
from localsvm._table.cells import MISSING, UNSEEN, Cells, NumberCells, TextCells, as_texts
from localsvm._table.text import (
    is_missing_text,
    match_texts,
    parse_boolean,
    parse_date,
    parse_number,
)
from localsvm.errors import DataWarning, InputError

ColumnKind = Literal["number", "boolean", "category", "date"]

_PARSERS: dict[ColumnKind, Callable[[str], float | None]] = {
    "number": parse_number,
    "date": parse_date,
    "boolean": parse_boolean,
}
# Local formats, such as 31/12/2024 and $1,234.50, which are recognised only to warn of them.
_FORMATTED: dict[ColumnKind, re.Pattern[str]] = {
    "date": re.compile(r"(\d\d?|\d{4})([-/. ])(\d\d?|[A-Za-z]{3,9})\2(\d\d?|\d{4})([ T].*)?"),
    "number": re.compile(r"[-+(]?[$€£¥]? ?-?\d+([,.' ]\d{3})*([,.]\d+)? ?[%$€£¥]?\)?"),
}
# Leading zeros mark a code, such as a postcode, and not a quantity.
_ZERO_PADDED = re.compile(r"\s*0\d+\s*")
# A column of numbers or dates may also hold a few words ("unknown", "refused"), read as missing.
# With more words, or fewer distinct values, it is more likely categories such as "1", "2", "3+".
_MAX_OTHER_WORDS = 3
_MIN_DISTINCT_VALUES = 20


class Column(NamedTuple):
    """A column as training saw it. `missing_words` are its own spellings of a missing value."""

    name: str
    position: int
    kind: ColumnKind = "number"
    categories: tuple[str, ...] = ()
    missing_words: tuple[str, ...] = ()


def infer_column(name: str, position: int, cells: Cells) -> Column:
    """Decide a training column's kind and categories. Doubtful text gives a `DataWarning`."""
    if isinstance(cells, NumberCells):
        return Column(name, position, cells.kind)
    if not cells.categorical:
        for kind in ("number", "date"):
            other_words = _find_other_words(cells, kind)
            if other_words is None:
                continue
            if other_words:
                warnings.warn(
                    f"Column {name!r} holds {kind}s and also {quote_some(other_words)}, read as "
                    "missing. If its values are categories, give it a categorical dtype.",
                    DataWarning,
                    stacklevel=2,
                )
            return Column(name, position, kind, missing_words=tuple(sorted(other_words)))
        _warn_if_formatted(name, cells.texts)
    return Column(name, position, "category", tuple(sorted(cells.texts)))


def read_numbers(column: Column, cells: Cells) -> NDArray[Any]:
    """Read a number, date or boolean column as (n_rows,) of any numeric dtype; NaN is missing.

    Raises `InputError` for a cell that is not of the column's kind.
    """
    if isinstance(cells, TextCells):
        return np.array([*(_parse(column, cell) for cell in cells.texts), np.nan])[cells.codes]
    if cells.kind == column.kind or (cells.kind, column.kind) == ("boolean", "number"):
        return cells.values
    # Another kind is accepted only if all cells are missing, or are 0 and 1 for a boolean.
    if "date" in (cells.kind, column.kind) and not np.isnan(cells.values).all():
        raise InputError(
            f"Column {column.name!r} held {column.kind}s in training, but now holds {cells.kind}s."
        )
    return read_numbers(column, as_texts(cells))


def read_codes(column: Column, cells: Cells) -> tuple[NDArray[np.int32], list[str]]:
    """Read a category column: its codes, (n_rows,), and the values that training did not see."""
    codes, texts, _ = as_texts(cells)
    found = match_texts(texts, column.categories, by_value=isinstance(cells, NumberCells))
    unseen = [cell for cell, code in zip(texts, found, strict=True) if code < 0]
    renumber = [*(code if code >= 0 else UNSEEN for code in found), MISSING]
    return np.array(renumber, np.int32)[codes], unseen


def infinity_error(name: str) -> InputError:
    """The error to raise for an infinite value in the column of this name."""
    return InputError(
        f"Column {name!r} contains infinity. Replace it with a number, or with NaN if the value "
        "is unknown."
    )


def _find_other_words(cells: TextCells, kind: ColumnKind) -> list[str] | None:
    """The texts that are neither of this kind nor missing; None if the column is not of it."""
    parse, n_values = _PARSERS[kind], 0
    other_words: list[str] = []
    for cell in cells.texts:
        if is_missing_text(cell):
            continue
        if kind == "number" and _ZERO_PADDED.fullmatch(cell):
            return None
        if parse(cell) is not None:
            n_values += 1
        elif len(other_words) < _MAX_OTHER_WORDS:
            other_words.append(cell)
        else:
            return None
    return other_words if n_values >= (_MIN_DISTINCT_VALUES if other_words else 1) else None


def _warn_if_formatted(name: str, texts: list[str]) -> None:
    """Warn of numbers or dates in a local format: 1,234 and 01/02/2020 are ambiguous."""
    values = [cell.strip() for cell in texts[:1000] if not is_missing_text(cell)]
    if len(values) < _MIN_DISTINCT_VALUES:
        return
    for kind, pattern in _FORMATTED.items():
        if all(map(pattern.fullmatch, values)) and (
            unparsed := [cell for cell in values if _PARSERS[kind](cell) is None]
        ):
            warnings.warn(
                f"Column {name!r} looks like {kind}s, such as {unparsed[0]!r}, but is read as "
                f"text. Convert it to {kind}s, so that their order counts.",
                DataWarning,
                stacklevel=2,
            )
            return


def _parse(column: Column, cell: str) -> float:
    value = _PARSERS[column.kind](cell)
    if value is not None:
        return value
    if is_missing_text(cell) or (
        column.missing_words and match_texts([cell], column.missing_words) != [-1]
    ):
        return np.nan
    if column.kind == "number" and cell.strip().lower() in ("true", "false"):
        return float(cell.strip().lower() == "true")
    expected = "an ISO date such as 2024-12-31" if column.kind == "date" else f"a {column.kind}"
    raise InputError(f"Column {column.name!r} holds {quote_some([cell])}, not {expected}.")
