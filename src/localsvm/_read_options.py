"""The options for reading a data file.

They are outside `_io` because `--help` shows them, and must not wait for Polars to be imported.
"""

import io
import sys
from dataclasses import dataclass
from numbers import Integral
from typing import Literal

from localsvm._messages import argument
from localsvm.errors import InputError

_DELIMITER_NAMES = {"tab": "\t", "\\t": "\t", "space": " "}


@dataclass(frozen=True, kw_only=True)
class ReadOptions:
    """Settles what a file leaves ambiguous.

    Parameters
    ----------
    delimiter
        The character between cells, or `tab` or `space`.
    decimal
        The decimal mark.
    date_order
        The order of day, month and year in dates such as 01/02/2024.
    encoding
        The text encoding, such as `cp1252`.
    skip_rows
        Lines to skip at the top of the file.
    no_header
        The first row is data. Columns are called column_1, column_2 and so on.
    sheet
        The name, or the number from 1, of the Excel sheet.
    missing
        A further spelling of a missing number, date or label. May be repeated.
    """

    delimiter: str | None = None
    decimal: Literal[".", ","] | None = None
    date_order: Literal["dmy", "mdy", "ymd"] | None = None
    encoding: str | None = None
    skip_rows: int = 0
    no_header: bool = False
    sheet: str | None = None
    missing: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if (mark := self.separator) is not None and (len(mark) != 1 or mark in '"\r\n'):
            raise _refuse("delimiter", f"takes one character, tab or space, not {mark!r}")
        if self.decimal not in (None, ".", ","):
            raise _refuse("decimal", f"takes a point or a comma, not {self.decimal!r}")
        if self.date_order not in (None, "dmy", "mdy", "ymd"):
            raise _refuse("date_order", f"takes dmy, mdy or ymd, not {self.date_order!r}")
        if not isinstance(self.skip_rows, Integral):
            raise _refuse("skip_rows", f"takes a whole number, not {self.skip_rows!r}")
        if self.skip_rows < 0:
            raise _refuse("skip_rows", f"cannot be negative, but is {self.skip_rows}")
        if self.skip_rows > sys.maxsize:
            raise _refuse("skip_rows", f"is too large: {self.skip_rows}")
        try:
            "".join(self.missing).encode()
        except UnicodeEncodeError:
            raise _refuse("missing", "is not valid text in this terminal's encoding") from None
        try:
            io.TextIOWrapper(io.BytesIO(), self.encoding or "utf-8")
        except (LookupError, UnicodeEncodeError):
            raise _refuse("encoding", f"names no text encoding: {self.encoding!r}") from None

    @property
    def separator(self) -> str | None:
        """The delimiter as a character."""
        return self.delimiter and _DELIMITER_NAMES.get(self.delimiter, self.delimiter)


def _refuse(name: str, problem: str) -> InputError:
    return InputError(f"{argument(name)} {problem}")
