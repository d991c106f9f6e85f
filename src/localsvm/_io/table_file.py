"""What every format's reader returns: named columns, and rows in batches, as they were typed."""

import re
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from typing import Any, Literal, Self

import numpy as np
import polars as pl
import scipy.sparse as sp
from numpy.typing import NDArray

from localsvm._io.names import MAX_COLUMNS, find_name, name_columns
from localsvm._messages import quote
from localsvm._read_options import ReadOptions
from localsvm.errors import DataWarning, InputError

#: What Polars raises for values that have no form in the wanted type. It panics on dates that are
#: out of range, such as a database's "infinity".
CAST_ERRORS = (
    pl.exceptions.InvalidOperationError,
    pl.exceptions.ComputeError,
    pl.exceptions.PanicException,
)

_TOTALS = re.compile(r"\s*(?:(?:grand )?totals?|sum|summe|gesamt):?\s*", re.IGNORECASE)

#: Columns that a reader may deliver as finite numbers of these types, which is quicker than text.
DtypeHints = Mapping[str, pl.DataType]


@dataclass(frozen=True)
class RowBatch:
    """Consecutive rows of a file."""

    #: Text as it was typed, or the file's own types where it has them. Empty cells are null.
    cells: pl.DataFrame
    #: Each row's first line in the file, or its row in a sheet or Parquet file, from 1.
    lines: NDArray[np.int64]

    @classmethod
    def numbered(cls, cells: pl.DataFrame, n_lines_above: int) -> Self:
        """Make a batch of rows that take one line each and follow `n_lines_above` lines."""
        return cls(cells, np.arange(cells.height) + n_lines_above + 1)

    def __len__(self) -> int:
        return len(self.lines)

    def filter(self, keep: NDArray[np.bool_]) -> Self:
        return self if keep.all() else type(self)(self.cells.filter(keep), self.lines[keep])


@dataclass(frozen=True)
class TableFile:
    name: str
    format: Literal["CSV", "Parquet", "Excel", "ARFF", "LIBSVM"]
    #: The header's cells as typed; all blank for a file without a header.
    headings: list[str]
    read: Callable[[DtypeHints], Iterator[RowBatch]]
    options: ReadOptions
    delimiter: str | None = None
    #: What the reader decided on its own, and the user should hear.
    remarks: Sequence[str] = ()

    def __post_init__(self) -> None:
        check_width(self.name, len(self.headings))

    @cached_property
    def columns(self) -> list[str]:
        return name_columns(self.headings)

    @property
    def description(self) -> str:
        return f"{self.name} ({', '.join(self.remarks)})" if self.remarks else self.name

    def batches(self, hints: DtypeHints | None = None) -> Iterator[RowBatch]:
        """All rows in order, a few megabytes at a time. Each call starts from the top."""
        yield (rows := self.first_batch)
        for rows in islice(filter(len, self.read(hints or {})), 1, None):
            yield rows
        if _ends_with_totals(rows):
            message = (
                f"{self._location(rows.lines[-1])} looks like totals, not data. If so, remove it."
            )
            warnings.warn(message, DataWarning, stacklevel=2)

    @cached_property
    def first_batch(self) -> RowBatch:
        """Kept, because types and marks are mostly settled from the top alone."""
        for rows in filter(len, self.read({})):
            return rows
        raise InputError(f"{self.name} has no data rows")

    def find(self, column: str) -> str:
        """The file's spelling of a column that the user names."""
        if self.options.no_header and column.isdecimal():
            column = f"column_{column}"
        return find_name(column, self.columns, self.name)

    def bad_cell(
        self, rows: RowBatch, column: str, is_bad: pl.Series, complaint: str
    ) -> InputError:
        """An error that points at the first bad cell."""
        index = is_bad.arg_true()[0]
        location = f"{self._location(rows.lines[index])}, column {quote(column)}"
        return InputError(f"{location}: {quote(rows.cells[column][index])} {complaint}")

    def _location(self, line: int) -> str:
        return f"{self.name}, {'row' if self.format in ('Parquet', 'Excel') else 'line'} {line}"


def _ends_with_totals(rows: RowBatch) -> bool:
    """Tell whether the first filled cell of the last row is a word such as "Total"."""
    # Only text is taken out of Polars, because Python cannot hold every date that Parquet can.
    first = next((cell for cell in rows.cells.tail(1) if not cell.has_nulls()), None)
    return first is not None and is_text(first) and bool(_TOTALS.fullmatch(first.item()))


def cast_to_text(cells: pl.Series) -> pl.Series:
    """Cast a column to text, or raise `InputError` if its values, such as lists, have none."""
    try:
        return cells.cast(pl.String)
    except CAST_ERRORS as error:
        raise InputError(
            f"Column {quote(cells.name)} holds {cells.dtype} values that cannot be read as text"
        ) from error


def is_text(cells: pl.Series) -> bool:
    return cells.dtype in (pl.String, pl.Categorical, pl.Enum)


def check_width(name: str, n_columns: int) -> None:
    if n_columns > MAX_COLUMNS:
        raise InputError(f"{name} has {n_columns:,} columns, above the limit of {MAX_COLUMNS:,}")


def drop_blank_rows(rows: RowBatch) -> RowBatch:
    is_blank = np.ones(len(rows), np.bool_)
    for column in rows.cells.iter_columns():
        empty = column.is_null()
        if column.dtype == pl.String:
            empty |= column.str.strip_chars() == ""
        is_blank &= empty.to_numpy()
        if not is_blank.any():
            break
    return rows.filter(~is_blank)


def stack(parts: Iterable[Any]) -> Any:
    """Batches of features, typed frames or matrices, as one."""
    parts = list(parts)
    if sp.issparse(parts[0]):
        return sp.vstack(parts, format="csr")
    if isinstance(parts[0], np.ndarray):
        return np.vstack(parts)
    return pl.concat(parts, how="vertical_relaxed")
