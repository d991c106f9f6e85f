"""A table's time, and the periods that a regression's errors are shown for."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from localsvm._estimators import describe
from localsvm._io import ScoringData, match_name
from localsvm._table import Column, Schema, as_texts, open_table, read_numbers
from localsvm._typing import Longs
from localsvm.errors import InputError

#: Dates are told in the longest unit that gives this many periods.
_MIN_PERIODS, _UNITS = 3, ("Y", "M", "D", "h")
#: More periods than this are joined into half as many.
_MAX_PERIODS = 24


class Times(NamedTuple):
    name: str
    #: (n_rows,) Dates, numbers, or texts that sort in time.
    values: NDArray[Any]


class ReportedRows(ScoringData):
    """Also reads the time where the model has no use for it."""

    def __init__(self, path: Any, model: Any, *arguments: Any, **options: Any) -> None:
        super().__init__(path, model, *arguments, **options)
        schema = describe(model).schema
        if schema and (time := _find_time(schema)) and time.name in schema.left_out:
            found = match_name(time.name, self.file.columns)
            self.keep = {found: time.name} if found else {}

    def batches(self) -> Iterator[Any]:
        for batch in super().batches():
            kept = [batch.rows.cells[found].alias(name) for found, name in self.keep.items()]
            yield batch._replace(X=batch.X.hstack(kept)) if kept else batch


def read_times(X: Any, schema: Schema) -> Times | None:
    """None unless the model has a time, and `X` has it in a form that can be read."""
    if not (column := _find_time(schema)):
        return None
    table = open_table(X)
    with suppress(InputError):
        cells = table.cells(schema.locate(table, [column])[0])
        if column.holds_words:
            codes, texts, _ = as_texts(cells)
            return Times(column.name, np.array([*texts, "nan"])[codes])
        values = read_numbers(column, cells)
        return Times(column.name, values.astype("M8[s]") if column.kind == "date" else values)
    return None


def split_periods(time: Times) -> dict[str, Longs]:
    """The rows of each period, by its name, in order. Empty if there is only one."""
    values = _round_dates(time.values) if time.values.dtype.kind == "M" else time.values
    distinct, places = np.unique(values, return_inverse=True)
    names = [_name(each) for each in distinct]
    known = [at for at, name in enumerate(names) if name not in ("nan", "NaT")]
    if len(known) < 2:
        return {}
    n_periods = len(known) if len(known) <= _MAX_PERIODS else _MAX_PERIODS // 2
    periods = {}
    for run in np.array_split(known, n_periods):
        first, last = names[run[0]], names[run[-1]]
        name = first if first == last else f"{first} to {last}"
        periods[name] = np.flatnonzero(np.isin(places, run))
    return periods


def _round_dates(dates: NDArray[Any]) -> NDArray[Any]:
    def count_periods(rounded: NDArray[Any]) -> int:
        return min(len(np.unique(rounded[~np.isnat(rounded)])), _MIN_PERIODS)

    # At a tie the longer unit wins.
    return max((dates.astype(f"M8[{unit}]") for unit in _UNITS), key=count_periods)


def _find_time(schema: Schema) -> Column | None:
    """The column that was the fit's `time`, or else the table's only date."""
    times = [schema[name] for name, usual in schema.usual.items() if usual.is_time]
    times = times or [column for column in schema.columns if column.kind == "date"]
    return times[0] if len(times) == 1 else None


def _name(period: Any) -> str:
    if period.dtype == "M8[h]" and not np.isnat(period):
        return f"{period}:00".replace("T", " ")
    return f"{period:.12g}" if period.dtype.kind == "f" else str(period)
