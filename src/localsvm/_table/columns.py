"""A column's type: how it is inferred from cells, and how later cells are read as that type."""

import re
import warnings
from collections.abc import Callable
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from localsvm._messages import quote_some
from localsvm._table import text
from localsvm._table.cells import MISSING, UNSEEN, Cells, Numbers, Texts, as_texts
from localsvm.errors import InputError

Kind = Literal["number", "boolean", "category", "date"]

_PARSERS: dict[Kind, Callable[[str], float | None]] = {
    "number": text.parse_number,
    "date": text.parse_date,
    "boolean": text.parse_boolean,
}
_FORMATTED: dict[Kind, re.Pattern[str]] = {
    "date": re.compile(r"(\d\d?|\d{4})([-/. ])(\d\d?|[A-Za-z]{3,9})\2(\d\d?|\d{4})([ T].*)?"),
    "number": re.compile(r"[-+(]?[$€£¥]? ?-?\d+([,.' ]\d{3})*([,.]\d+)? ?[%$€£¥]?\)?"),
}
_ZERO_PADDED = re.compile(r"\s*0\d+\s*")
# A few words among many different numbers ("unknown", "refused") do not make them categories.
_MOST_STRAY_WORDS = 3
_MANY_VALUES = 20


class Column(NamedTuple):
    """A column as training saw it. `missing_words` are its own spellings of a missing value."""

    name: str
    position: int
    kind: Kind = "number"
    categories: tuple[str, ...] = ()
    missing_words: tuple[str, ...] = ()


def infer_column(name: str, position: int, cells: Cells) -> Column:
    if isinstance(cells, Numbers):
        return Column(name, position, cells.kind)
    if not cells.categorical:
        for kind in ("number", "date"):
            strays = _stray_words(cells, kind)
            if strays is None:
                continue
            if strays:
                warnings.warn(
                    f"Column {name!r} holds {kind}s and also {quote_some(strays)}, read as "
                    "missing. If its values are categories, give it a categorical dtype.",
                    stacklevel=2,
                )
            return Column(name, position, kind, missing_words=tuple(sorted(strays)))
        _warn_if_formatted(name, cells.texts)
    return Column(name, position, "category", tuple(sorted(cells.texts)))


def read_numbers(column: Column, cells: Cells) -> NDArray[Any]:
    """The cells of a number, date or boolean column, in any numeric dtype."""
    if isinstance(cells, Texts):
        return np.array([*(_parse(column, cell) for cell in cells.texts), np.nan])[cells.codes]
    if cells.kind == column.kind or (cells.kind, column.kind) == ("boolean", "number"):
        return cells.values
    # Anything else is right only if it is all gaps, or zeros and ones for a boolean.
    if "date" in (cells.kind, column.kind) and not np.isnan(cells.values).all():
        raise InputError(
            f"Column {column.name!r} held {column.kind}s in training, but now holds {cells.kind}s."
        )
    return read_numbers(column, as_texts(cells))


def read_codes(column: Column, cells: Cells) -> tuple[NDArray[np.int32], list[str]]:
    """The cells of a category column as codes, and the values that training did not see."""
    codes, texts, _ = as_texts(cells)
    found = text.match_texts(texts, column.categories, by_value=isinstance(cells, Numbers))
    unseen = [cell for cell, code in zip(texts, found, strict=True) if code < 0]
    renumber = [*(code if code >= 0 else UNSEEN for code in found), MISSING]
    return np.array(renumber, np.int32)[codes], unseen


def infinity_error(name: str) -> InputError:
    return InputError(
        f"Column {name!r} contains infinity. Replace it with a number, or with NaN if the value "
        "is unknown."
    )


def _stray_words(cells: Texts, kind: Kind) -> list[str] | None:
    """The texts that are neither of this kind nor gaps; None if the column is not of this kind."""
    parse, n_values = _PARSERS[kind], 0
    strays: list[str] = []
    for cell in cells.texts:
        if text.is_missing_text(cell):
            continue
        if kind == "number" and _ZERO_PADDED.fullmatch(cell):
            return None
        if parse(cell) is not None:
            n_values += 1
        elif len(strays) < _MOST_STRAY_WORDS:
            strays.append(cell)
        else:
            return None
    return strays if n_values >= (_MANY_VALUES if strays else 1) else None


def _warn_if_formatted(name: str, texts: list[str]) -> None:
    """Is 1,234 more than 2, and 01/02/2020 in January? Only the user knows, so ask."""
    values = [cell.strip() for cell in texts[:1000] if not text.is_missing_text(cell)]
    if len(values) < _MANY_VALUES:
        return
    for kind, pattern in _FORMATTED.items():
        if all(map(pattern.fullmatch, values)) and (
            odd := [cell for cell in values if _PARSERS[kind](cell) is None]
        ):
            warnings.warn(
                f"Column {name!r} looks like {kind}s, such as {odd[0]!r}, but is read as text. "
                f"Convert it to {kind}s, so that their order counts.",
                stacklevel=2,
            )
            return


def _parse(column: Column, cell: str) -> float:
    value = _PARSERS[column.kind](cell)
    if value is not None:
        return value
    if text.is_missing_text(cell) or (
        column.missing_words and text.match_texts([cell], column.missing_words) != [-1]
    ):
        return np.nan
    if column.kind == "number" and cell.strip().lower() in ("true", "false"):
        return float(cell.strip().lower() == "true")
    expected = "an ISO date such as 2024-12-31" if column.kind == "date" else f"a {column.kind}"
    raise InputError(f"Column {column.name!r} holds {quote_some([cell])}, not {expected}.")
