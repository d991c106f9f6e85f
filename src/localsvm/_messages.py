"""Puts counts and users' text into messages."""

import math
import re
import shlex
import sys
import warnings
from collections.abc import Iterable
from typing import Any

from localsvm.errors import DataWarning

_LONGEST_QUOTE = 60
_MAX_REMEMBERED_WARNINGS = 1000
_remembered_warnings: dict[Any, Any] = {}
#: The arguments that messages advise on, and their flags on the command line.
_FLAGS = {
    name: "--" + name.replace("_", "-")
    for name in (
        *("categorical", "date_order", "decimal", "delimiter", "drop", "encoding", "missing"),
        *("fill_short_rows", "no_header", "sheet", "skip_rows", "skip_rows_after_header"),
        *("target", "task", "time"),
    )
} | {"groups": "--group", "use_columns": "--use"}
_ARGUMENT = re.compile(rf"""(?<=\s)({"|".join(_FLAGS)})=(?:\[?"([^"]*)"\]?|(\d+)\b|True|\.\.\.)""")


def plural(count: int, noun: str) -> str:
    """The count with its noun: "1 row", "1,200 rows", "2 categories"."""
    return f"{count:,} {inflect(count, noun)}"


def inflect(count: int, noun: str) -> str:
    """The noun alone, in the form that suits the count: "row" or "rows"."""
    if count == 1:
        return noun
    return f"{noun[:-1]}ies" if noun.endswith("ry") else f"{noun}s"


def format_number(value: float, unit: float | None = None) -> str:
    """Four significant digits of `unit`, by default the value: "180,796", "0.02500", "1.5e-09"."""
    size = abs(value if unit is None else unit) or abs(value)
    if not (1e-5 <= size < 1e15 and abs(value) < 1e15):
        return f"{value:.4g}"
    return f"{value:,.{max(0, 3 - math.floor(math.log10(size)))}f}"


def quote(value: object) -> str:
    """Users' text in quotation marks, on one line and short."""
    text = str(value)
    return repr(text if len(text) <= _LONGEST_QUOTE else text[: _LONGEST_QUOTE - 3] + "...")


def warn_of_data(message: str, category: type[DataWarning] = DataWarning) -> None:
    warnings.warn(message, category, stacklevel=3)


def warn_quoting(message: str, category: type[Warning]) -> None:
    """Warn at prediction with a message that quotes the data.

    `warnings.warn` remembers each distinct message for ever, which would fill a server's memory.
    """
    if len(_remembered_warnings) >= _MAX_REMEMBERED_WARNINGS:
        _remembered_warnings.clear()
    caller = sys._getframe(1)
    source = caller.f_code.co_filename, caller.f_lineno, caller.f_globals["__name__"]
    warnings.warn_explicit(message, category, *source, _remembered_warnings)


def list_some(values: Iterable[object], most: int = 8) -> str:
    """The first few values between commas, and how many more there are."""
    texts = [str(value) for value in values]
    rest = f" and {len(texts) - most:,} more" if len(texts) > most else ""
    return ", ".join(texts[:most]) + rest


def quote_some(values: Iterable[object], most: int = 8) -> str:
    """As `list_some`, with each value quoted."""
    return list_some(map(quote, values), most)


def argument(name: str, value: str | int | list[str] | None = None) -> str:
    """An argument as it is written in Python: `decimal=","`, `drop=["id"]` or `groups=...`."""
    if value is None:
        return f"{name}=..."
    if isinstance(value, int):
        return f"{name}={value}"
    return f'{name}=["{value[0]}"]' if isinstance(value, list) else f'{name}="{value}"'


def as_flags(message: str) -> str:
    """The message with each `argument` as it is written on the command line."""

    def as_flag(found: re.Match[str]) -> str:
        flag, value = _FLAGS[found[1]], found[3] or found[2]
        return flag if value is None else f"{flag} {shlex.quote(value)}"

    return _ARGUMENT.sub(as_flag, " " + message)[1:]


def escape_controls(text: str) -> str:
    """Spell out control characters, so that users' text cannot steer a terminal."""
    return "".join(char if char.isprintable() else repr(char)[1:-1] for char in text)
