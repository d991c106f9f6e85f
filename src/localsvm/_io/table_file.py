"""`TableFile`, which every format's reader returns, and the batches of raw rows it yields."""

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

#: Numeric dtypes by column. A reader may parse these columns itself, which is faster than returning
#: text, if all their cells in a batch are finite numbers.
DtypeHints = Mapping[str, pl.DataType]


@dataclass(frozen=True)
class RowBatch:
    """Consecutive rows of a file."""

    #: The file's text, or its own dtypes if the format has them. Empty cells are null.
    cells: pl.DataFrame
    #: Shape (n_rows,). Each row's first line, or its row in a sheet or Parquet file, from 1.
    lines: NDArray[np.int64]

    @classmethod
    def numbered(cls, cells: pl.DataFrame, n_lines_above: int) -> Self:
        """Make a batch of rows that take one line each and follow `n_lines_above` lines."""
        return cls(cells, np.arange(cells.height) + n_lines_above + 1)

    def __len__(self) -> int:
        return len(self.lines)

    def filter(self, keep: NDArray[np.bool_]) -> Self:
        """Return the rows where the mask `keep`, of shape (n_rows,), is true."""
        return self if keep.all() else type(self)(self.cells.filter(keep), self.lines[keep])


@dataclass(frozen=True)
class TableFile:
    """An open data file of any format: its column names, and its raw rows in batches."""

    name: str
    format: Literal["CSV", "Parquet", "Excel", "ARFF", "LIBSVM"]
    #: The header's cells, unchanged; all blank for a file without a header.
    headings: list[str]
    #: Starts a pass over the rows. Unlike `batches`, it may yield empty batches.
    read: Callable[[DtypeHints], Iterator[RowBatch]]
    options: ReadOptions
    delimiter: str | None = None
    #: Guesses of the reader that the user should see, such as the sheet or the encoding.
    remarks: Sequence[str] = ()

    def __post_init__(self) -> None:
        check_width(self.name, len(self.headings))

    @cached_property
    def columns(self) -> list[str]:
        """A unique name for each of `headings`."""
        return name_columns(self.headings)

    @property
    def description(self) -> str:
        """The file's name and the reader's remarks, for messages."""
        return f"{self.name} ({', '.join(self.remarks)})" if self.remarks else self.name

    def batches(self, hints: DtypeHints | None = None) -> Iterator[RowBatch]:
        """Yield all rows in order, a few megabytes at a time. Each call starts from the top.

        No batch is empty. At the end, warn if the last row looks like totals.
        """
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
        """The first rows, cached because column kinds and decimal marks are inferred from them."""
        for rows in filter(len, self.read({})):
            return rows
        raise InputError(f"{self.name} has no data rows")

    def find(self, column: str) -> str:
        """Return the file's name for a column that the user names, or raise `InputError`."""
        if self.options.no_header and column.isdecimal():
            column = f"column_{column}"
        return find_name(column, self.columns, self.name)

    def bad_cell(
        self, rows: RowBatch, column: str, is_bad: pl.Series, complaint: str
    ) -> InputError:
        """Return an error that locates and quotes the first cell in the mask `is_bad`."""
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
    """Tell whether a column holds strings or categories."""
    return cells.dtype in (pl.String, pl.Categorical, pl.Enum)


def check_width(name: str, n_columns: int) -> None:
    """Raise `InputError` if the file `name` has more than `MAX_COLUMNS` columns."""
    if n_columns > MAX_COLUMNS:
        raise InputError(f"{name} has {n_columns:,} columns, above the limit of {MAX_COLUMNS:,}")


def drop_blank_rows(rows: RowBatch) -> RowBatch:
    """Return the rows that have a cell other than null or white space."""
    is_blank = np.ones(len(rows), np.bool_)
    for column in rows.cells.iter_columns():
        empty = column.is_null()
        if column.dtype == pl.String:
            empty |= column.str.strip_chars() == ""
        is_blank &= empty.to_numpy()
        if not is_blank.any():
            break
    return rows.filter(~is_blank)


def concat_batches(parts: Iterable[Any]) -> Any:
    """Join batches of features by rows. All are Polars frames, NumPy arrays or sparse matrices."""
    parts = list(parts)
    if sp.issparse(parts[0]):
        return sp.vstack(parts, format="csr")
    if isinstance(parts[0], np.ndarray):
        return np.vstack(parts)
    return pl.concat(parts, how="vertical_relaxed")
