"""Which of a training file's columns are read, what for, and in what format."""

from collections.abc import Callable, Iterable, Sequence
from datetime import date, timedelta
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from localsvm._io.cells import AS_CATEGORIES, AS_TEXT, CellParser, find_padded_columns
from localsvm._io.table_file import DtypeHints, RowBatch, TableFile, is_text
from localsvm._messages import argument, quote
from localsvm._table import TextFormat, group_by_dropped, has_identifier_name, warn_of_data
from localsvm.errors import InputError

# The years 1990 to 2039. Few amounts keep to so narrow a range over this many values and rows.
_SERIAL_DAYS, _MIN_SERIAL_DAYS, _SAMPLE_ROWS = (32_874, 51_135), 10, 1000


class ColumnChoices(NamedTuple):
    """The columns that the user names, beside the target."""

    drop: Sequence[str] = ()
    categorical: Sequence[str] = ()
    use: Sequence[str] = ()
    group: str | None = None
    time: str | None = None


class Features(NamedTuple):
    """The columns to read. All names are in the file's spelling."""

    names: list[str]
    choices: ColumnChoices
    #: The reason, by name, for each column that is no feature, but for the target and the group.
    left_out: dict[str, str]

    @property
    def identifiers(self) -> list[str]:
        """The dropped columns that may group the rows, which stay related without their ID."""
        drop, _, _, group, time = self.choices
        names = (name for name in drop if name != time and has_identifier_name(name))
        return [*dict.fromkeys(names)] if group is None else []

    def split_off_grouping(self, X: pl.DataFrame) -> tuple[pl.DataFrame, dict[str, Any]]:
        """Return the table to fit, and `groups` and `time` as far as there are any.

        `X` holds the columns that are read, and the cells of `identifiers`.
        """
        drop, _, _, group, time = self.choices
        roles: dict[str, Any] = {"groups": group, "time": time}
        if self.identifiers and (found := group_by_dropped(X[self.identifiers])).matters:
            roles["groups"] = pl.Series(found.group_name, found.groups)
        X = X.drop(self.identifiers)
        if time is not None and time in drop:
            X, roles["time"] = X.drop(time), X[time]
        return X, {role: value for role, value in roles.items() if value is not None}


def choose_features(file: TableFile, target: str | None, given: ColumnChoices) -> Features:
    """Find the user's columns in the file. `target` is in the file's spelling already."""
    drop, declared, use = ([file.find(name) for name in names] for names in given[:3])
    group, time = (None if name is None else file.find(name) for name in given[3:])
    if target is not None and target in drop:
        raise InputError(f"{quote(target)} is the target, and cannot be dropped")
    if target is not None and target in (group, time, *use):
        raise InputError(f"{quote(target)} is the target, so it can have no other role")
    if both := [name for name in use if name in drop]:
        raise InputError(f"{quote(both[0])} cannot be both used and dropped")
    if group not in (None, time, *use):
        declared.append(str(group))  # As floats, long identifiers would merge.
    left_out = {name: "dropped" for name in drop if name != group or name == time}
    reasons = dict.fromkeys(file.index_columns, "saved index")
    reasons |= dict.fromkeys(file.nameless_columns, "no name")
    for name in file.columns:
        if name in reasons and name not in (target, group, time, *use, *drop):
            left_out[name] = reasons[name]
            _warn_of_left_out(file.first_batch.cells[name], left_out[name])
    names = [
        name for name in file.columns if name != target and (name == time or name not in left_out)
    ]
    if not names:
        hint = f", split at {file.delimiter!r}" if file.delimiter else ""
        beside = "" if target is None else f" beside {quote(target)}"
        raise InputError(f"{file.name}{hint} has no column to learn from{beside}")
    return Features(names, ColumnChoices(drop, declared, use, group, time), left_out)


def read_features(
    file: TableFile, features: Features, read: Callable[[DtypeHints], Iterable[RowBatch]]
) -> tuple[pl.DataFrame, dict[str, TextFormat]]:
    """Return the columns, and how each was read. `read` makes one pass over the wanted rows.

    Plain numbers are cast batch by batch. Any other text is judged whole, as a frame's is.
    """
    first, formats = file.first_batch, dict.fromkeys(features.names, TextFormat())
    for name, dtype in first.cells.schema.items():
        is_declared = name in features.choices.categorical or dtype in (pl.Categorical, pl.Enum)
        if is_declared and name in formats:
            formats[name] = AS_CATEGORIES
    parser = CellParser(file, formats)  # The others are numbers, until it infers more.
    first_plain = parser.cast_plain(first, find_padded_columns(first.cells))
    others = set(features.names) - first_plain.keys()
    parts, late = [], set[str]()
    for rows in read(parser.hints(others | _find_even_columns(first.cells))):
        plain = first_plain
        if rows is not first:
            numbers = pl.DataFrame([rows.cells[name] for name in first_plain])
            plain = parser.cast_plain(rows, others | find_padded_columns(numbers))
        late |= set(features.names) - others - plain.keys()
        parts.append(rows.with_cells(plain.get(n, rows.cells[n]) for n in features.names))
    whole = RowBatch.concat(parts)
    columns = {name: whole.cells[name] for name in features.names}
    if late:  # Their earlier batches were cast, and have lost their spelling.
        wanted = (rows.filter(np.isin(rows.lines, whole.lines)) for rows in file.batches())
        columns |= pl.concat(pl.DataFrame([r.cells[n] for n in late]) for r in wanted).to_dict()
    whole = whole.with_cells(columns.values())
    for name in filter((others | late).__contains__, features.names):
        columns[name] = parser.infer(whole, name)
    for cells in columns.values() if file.is_free_form else ():
        _warn_of_serial_dates(cells)
    return pl.DataFrame(columns), parser.formats


def infer_formats(file: TableFile, features: Features) -> dict[str, TextFormat]:
    """Return how to read each column, as far as the first batch tells."""
    first = file.first_batch
    X, formats = read_features(file, features, lambda _: [first])
    for cells in X:
        if cells.dtype.is_numeric() and not cells.count() and is_text(first.cells[cells.name]):
            formats[cells.name] = AS_TEXT  # Empty so far. Text cannot fail to parse.
    return formats


def _find_even_columns(cells: pl.DataFrame) -> set[str]:
    """Name the text columns of equally long cells, in which a later 02134 would be a code."""
    lengths = pl.col(pl.String).str.len_bytes()
    found = cells.select((lengths.min() == lengths.max()) & (lengths.min() > 1))
    return {flag.name for flag in found if flag.item()}


def _warn_of_serial_dates(cells: pl.Series) -> None:
    """Warn of whole numbers that all fall among recent dates, as a spreadsheet counts days."""
    if not cells.dtype.is_integer():
        return
    days = cells.head(_SAMPLE_ROWS).drop_nulls().cast(pl.Int64)
    if days.is_between(*_SERIAL_DAYS).all() and days.n_unique() >= _MIN_SERIAL_DAYS:
        warn_of_data(
            f"Column {quote(cells.name)} is read as numbers, but may hold a spreadsheet's dates: "
            f"{days[0]} would be {date(1899, 12, 30) + timedelta(days[0])}. If so, format it as "
            "dates and save the file again."
        )


def _warn_of_left_out(cells: pl.Series, reason: str) -> None:
    if cells.null_count() < len(cells):
        warn_of_data(
            f"Left out the column {quote(cells.name)} ({reason}). To learn from it anyway, pass "
            f"{argument('use_columns', [cells.name])}."
        )
