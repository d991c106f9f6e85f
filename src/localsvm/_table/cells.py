"""One column of NumPy, pandas or Polars, reduced to one of two forms: numbers or coded text."""

import math
import sys
from collections.abc import Sequence
from contextlib import suppress
from datetime import date, time, timedelta
from decimal import Decimal
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from localsvm._table.parsing import LONG_INTEGER, StoredNumber
from localsvm.errors import InputError

#: The codes of a missing cell, and of a category that training did not see.
MISSING = -1
UNSEEN = -2


class NumberCells(NamedTuple):
    """A column, (n_rows,), in its own dtype to avoid a copy. NaN is missing; time is in seconds."""

    values: NDArray[Any]
    kind: Literal["number", "boolean", "date"] = "number"
    has_zone: bool = False


class TextCells(NamedTuple):
    """A column as each row's index into the distinct `texts`, or MISSING; `codes` is (n_rows,).

    Each distinct text then needs parsing only once. A number among them is a `StoredNumber`.
    """

    codes: NDArray[np.int32]
    texts: list[str]
    #: Whether the dtype was categorical, so that the texts are never read as numbers or dates.
    categorical: bool = False


Cells = NumberCells | TextCells


class CellTypeError(InputError, TypeError):
    """A cell holds a list or the like. scikit-learn's contract asks for a TypeError."""


def from_numpy(values: NDArray[Any]) -> Cells:
    """The cells of a 1-D array of any dtype. Masked entries are missing."""
    if isinstance(values, np.ma.MaskedArray):
        return from_objects(values.tolist())
    match values.dtype.kind:
        case "b":
            return NumberCells(values, "boolean")
        case "i" | "u" | "f":
            return NumberCells(values)
        case "M":
            return _from_dates(values, has_zone=False)
        case "m":
            return NumberCells(_seconds(values))
    return from_objects(values.tolist())


def from_pandas(series: Any) -> Cells:
    """The cells of a pandas Series of any dtype."""
    dtype = series.dtype
    if isinstance(dtype, np.dtype):
        return from_numpy(series.to_numpy())
    if dtype.kind in "biuf":
        values = series.to_numpy(np.float64, na_value=np.nan)
        if dtype.kind in "iu" and has_long_values(values):
            return from_list(series.tolist())
        return NumberCells(values, "boolean" if dtype.kind == "b" else "number")
    if hasattr(dtype, "tz"):
        return _from_dates(series.dt.tz_convert(None).to_numpy(), has_zone=True)
    if dtype.name.startswith("period"):
        return from_numpy(series.dt.to_timestamp().to_numpy())
    categorical = dtype.name.startswith(("category", "dictionary", "interval"))
    if categorical or dtype.type is str:
        codes, distinct = series.factorize()
        return _to_text_cells(codes, distinct.tolist(), categorical)
    return from_objects(series.tolist())


def from_polars(series: Any) -> Cells:
    """The cells of a Polars Series of any dtype."""
    import polars as pl

    dtype = series.dtype
    if dtype in (pl.String, pl.Categorical, pl.Enum):
        series = series.cast(pl.String)
        texts = [*filter(str.strip, series.drop_nulls().unique(maintain_order=True).to_list())]
        codes = series.cast(pl.Enum(pl.Series(texts, dtype=pl.String)), strict=False).to_physical()
        codes = codes.cast(pl.Int32).fill_null(MISSING)
        return TextCells(codes.to_numpy(writable=True), texts, dtype != pl.String)
    if dtype == pl.Boolean:
        return NumberCells(series.cast(pl.UInt8).to_numpy(), "boolean")
    if dtype == pl.Time:
        return from_numpy(series.cast(pl.Duration("ns")).to_numpy())
    if dtype == pl.Datetime:
        return _from_dates(series.to_numpy(), dtype.time_zone is not None)
    if dtype in (pl.Decimal, pl.Int128, pl.UInt128, pl.Null) or (
        dtype.is_integer() and series.has_nulls()
    ):
        values = series.cast(pl.Float64).to_numpy()
        return from_list(series.to_list()) if has_long_values(values) else NumberCells(values)
    return from_objects(series.to_list()) if dtype.is_nested() else from_numpy(series.to_numpy())


def as_texts(cells: Cells) -> TextCells:
    """Convert numbers to text, for a column that held categories in training."""
    if isinstance(cells, TextCells):
        return cells
    distinct, codes = np.unique(cells.values, return_inverse=True)
    if cells.kind == "date":
        days = (distinct * 1e6).astype("datetime64[us]")
        return _to_text_cells(codes, days.tolist())
    if cells.kind == "boolean":
        return _to_text_cells(
            codes, [None if is_missing(value) else bool(value) for value in distinct]
        )
    return _to_text_cells(codes, list(distinct))


def is_missing(value: object) -> bool:
    """Whether a single value is None, NaN, NaT or `pandas.NA`."""
    pandas = sys.modules.get("pandas")
    return value is None or (pandas is not None and value is pandas.NA) or bool(value != value)


def has_long_values(values: NDArray[Any]) -> bool:
    """Whether floats may round these numbers, if they are integers."""
    return bool((abs(values) >= LONG_INTEGER).any())


def _from_dates(values: NDArray[Any], has_zone: bool) -> NumberCells:
    return NumberCells(_seconds(values - np.datetime64(0, "s")), "date", has_zone)


def _seconds(durations: NDArray[Any]) -> NDArray[np.float64]:
    # Microseconds first, so that a time gives the same float whatever unit it was stored in.
    seconds: NDArray[np.float64] = durations.astype("timedelta64[us]") / np.timedelta64(1, "s")
    return seconds


def from_list(values: list[Any]) -> Cells:
    """As `from_objects`, but numbers of one type keep it, as they do in a data frame."""
    types = set(map(type, values))
    if len(types) == 1 and issubclass(types.pop(), int | np.number):
        return from_numpy(np.array(values))
    return from_objects(values)


def from_objects(values: list[Any]) -> Cells:
    """Numbers if all values are booleans, or Python numbers that floats hold; otherwise text."""
    types = set(map(type, values))
    if types <= {float, int, type(None)}:
        with suppress(OverflowError):
            numbers = np.array(values, np.float64)
            if int not in types or not has_long_values(numbers):
                return NumberCells(numbers)
    if not types <= {str, type(None)}:
        # Convert before values become dict keys: True and 1 would collide, and a list cannot hash.
        texts = [value if type(value) is str else _to_text(value) for value in values]
        flags = (isinstance(v, bool | np.bool_) for v, s in zip(values, texts, strict=True) if s)
        if all(flags):
            return NumberCells(
                np.array([text == "true" if text else np.nan for text in texts]), "boolean"
            )
        return _to_text_cells(np.arange(len(texts)), texts)
    index: dict[str | None, int] = {}
    codes = [index.setdefault(value, len(index)) for value in values]
    return _to_text_cells(np.array(codes, np.int32), list(index))


def _to_text_cells(
    codes: NDArray[Any], distinct: Sequence[Any], categorical: bool = False
) -> TextCells:
    """Convert the `distinct` values to text, merge those that become equal, and drop blank ones."""
    index: dict[tuple[str, type], int] = {}  # With its type, since 1.125 need not be "1.125".
    texts = (value if type(value) in (str, StoredNumber) else _to_text(value) for value in distinct)
    renumber = [index.setdefault((t, type(t)), len(index)) if t.strip() else MISSING for t in texts]
    codes = np.array([*renumber, MISSING], np.int32)[codes]
    return TextCells(codes, [text for text, _ in index], categorical)


def _to_text(value: Any) -> str:
    """One spelling for a value, whatever its type: 1, 1.0 and "1" agree. Missing is blank."""
    if isinstance(value, complex | np.complexfloating):
        raise InputError("Complex data not supported")
    if isinstance(value, list | tuple | dict | set | np.ndarray):
        raise CellTypeError(
            f"a cell holds a {type(value).__name__}, but the argument must be a table of "
            "strings, numbers, booleans or dates"
        )
    if is_missing(value):
        return ""
    match value:
        case bool() | np.bool_():
            return "true" if value else "false"
        case np.datetime64():
            return _to_text(value.astype("datetime64[us]").item())
        case timedelta() | np.timedelta64():
            return _to_text(np.timedelta64(value, "us") / np.timedelta64(1, "s"))
        case int() | np.integer():
            return StoredNumber(value)
        case float() | np.floating() | Decimal():
            is_whole = math.isfinite(value) and value == int(value)
            return StoredNumber(int(value) if is_whole else value)
        case date():
            return value.isoformat().removesuffix("T00:00:00")
        case time():
            seconds = 3600 * value.hour + 60 * value.minute + value.second
            # In whole microseconds, so that the float is the one that a typed column gives.
            return _to_text((seconds * 10**6 + value.microsecond) / 10**6)
        case bytes():
            return value.decode(errors="replace")
    return str(value)
