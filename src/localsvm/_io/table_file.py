"""`TableFile`, which every format's reader returns, and the batches of raw rows it yields."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import chain, islice
from typing import Any, Literal, Self

import numpy as np
import polars as pl
import scipy.sparse as sp
from numpy.typing import NDArray

from localsvm._io.headings import MAX_COLUMNS, find_name, name_columns, normalize_name
from localsvm._io.non_data_rows import (
    count_footer_rows,
    may_end_with_totals,
    may_have_footer,
    starts_with_units,
)
from localsvm._messages import argument, plural, quote, warn_of_data
from localsvm._read_options import ReadOptions
from localsvm.errors import InputError

#: What Polars raises for values that have no form in the wanted type. It panics on dates that are
#: out of range, such as a database's "infinity".
CAST_ERRORS = (
    pl.exceptions.InvalidOperationError,
    pl.exceptions.ComputeError,
    pl.exceptions.PanicException,
)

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
    #: For each column that mixes stored numbers with text: those numbers, and null for the text.
    stored: Mapping[str, pl.Series] = field(default_factory=dict)

    @classmethod
    def concat(cls, parts: Sequence["RowBatch"]) -> Self:
        stored = {name: pl.concat(p.stored[name] for p in parts) for name in parts[0].stored}
        cells = concat_batches(part.cells for part in parts)
        return cls(cells, np.concatenate([part.lines for part in parts]), stored)

    @classmethod
    def numbered(cls, cells: pl.DataFrame, n_lines_above: int) -> Self:
        """Make a batch of rows that take one line each and follow `n_lines_above` lines."""
        return cls(cells, np.arange(cells.height) + n_lines_above + 1)

    def __len__(self) -> int:
        return len(self.lines)

    def __getitem__(self, rows: slice) -> Self:
        stored = {name: numbers[rows] for name, numbers in self.stored.items()}
        return type(self)(self.cells[rows], self.lines[rows], stored)

    def with_cells(self, columns: Iterable[pl.Series]) -> Self:
        """Return the same rows with just these columns."""
        return replace(self, cells=pl.DataFrame([*columns]))

    def spelled(self, name: str) -> pl.Series:
        """Return a column without the numbers that are stored among its text."""
        cells = self.cells[name]
        return cells.set(self.stored[name].is_not_null(), None) if name in self.stored else cells

    def filter(self, keep: NDArray[np.bool_]) -> Self:
        """Return the rows where the mask `keep`, of shape (n_rows,), is true."""
        if keep.all():
            return self
        stored = {name: numbers.filter(keep) for name, numbers in self.stored.items()}
        return type(self)(self.cells.filter(keep), self.lines[keep], stored)


@dataclass(frozen=True)
class TableFile:
    """An open data file of any format: its column names, and its raw rows in batches."""

    name: str
    format: Literal["CSV", "Parquet", "Excel", "JSON Lines", "ARFF", "LIBSVM"]
    #: The header's cells, unchanged; all blank for a file without a header.
    headings: list[str]
    #: Starts a pass over the rows. Unlike `batches`, it yields footers and empty batches too.
    read: Callable[[DtypeHints], Iterator[RowBatch]]
    options: ReadOptions
    delimiter: str | None = None
    #: Guesses of the reader that the user should see, such as the sheet.
    remarks: Sequence[str] = ()
    #: The columns that hold a saved pandas index. They are no features, unless the user names them.
    index_columns: Sequence[str] = ()
    #: The encoding of text that is not Unicode.
    legacy_encoding: str | None = None

    def __post_init__(self) -> None:
        check_width(self.name, len(self.headings))

    @cached_property
    def columns(self) -> list[str]:
        """A unique name for each of `headings`."""
        return name_columns(self.headings)

    @cached_property
    def nameless_columns(self) -> list[str]:
        """Those with a blank heading: a saved row index, or the result of a trailing delimiter."""
        named = () if self.options.no_header else zip(self.columns, self.headings, strict=True)
        return [name for name, heading in named if not normalize_name(heading)]

    @property
    def description(self) -> str:
        """The file's name and the reader's remarks, for messages."""
        remarks = ", ".join(filter(None, [self.legacy_encoding, *self.remarks]))
        return f"{self.name} ({remarks})" if remarks else self.name

    def batches(self, hints: DtypeHints | None = None) -> Iterator[RowBatch]:
        """Yield all rows in order, a few megabytes at a time. Each call starts from the top.

        No batch is empty. Proven totals and notes at the end are left out, with a warning.
        """
        yield self.first_batch
        yield from self._drop_footer(islice(self._read_below_header(hints or {}), 1, None))

    @cached_property
    def first_batch(self) -> RowBatch:
        """The first rows, cached because column kinds and decimal marks are inferred from them."""
        for rows in self._drop_footer(self._read_below_header({})):
            self._check_first_row(rows)
            return rows
        raise InputError(f"{self.name} has no data rows")

    @property
    def is_free_form(self) -> bool:
        """Whether the format lets people put anything around the table, such as a title."""
        return self.format in ("CSV", "Excel")

    def _read_below_header(self, hints: DtypeHints) -> Iterator[RowBatch]:
        n_skipped = self.options.skip_rows_after_header or 0
        for rows in self.read(hints):
            if len(rows) > n_skipped:
                yield rows[n_skipped:] if n_skipped else rows
            n_skipped = max(0, n_skipped - len(rows))

    def _drop_footer(self, batches: Iterator[RowBatch]) -> Iterator[RowBatch]:
        while (rows := next(batches, None)) is not None:
            # Reading ahead takes time, so only a batch that seems to end the table waits for it.
            if self.is_free_form and may_have_footer(rows.cells):
                if (following := next(batches, None)) is None:
                    rows = self._without_footer(rows)
                else:
                    batches = chain([following], batches)
            yield rows

    def _without_footer(self, last: RowBatch) -> RowBatch:
        def read_earlier() -> Iterator[pl.DataFrame]:
            for rows in self._read_below_header({}):
                if rows.lines[0] == last.lines[0]:
                    return
                yield rows.cells

        if n_footer := count_footer_rows(last.cells, read_earlier()):
            start = next(cell for cell in last.cells.row(-n_footer) if cell is not None)
            warn_of_footer(self._location(last.lines[-n_footer]), start, n_footer)
            return last[:-n_footer]
        if may_end_with_totals(last.cells, read_earlier()):
            message = "may hold totals, but is read as data. If it does, delete it."
            warn_of_data(f"{self._location(last.lines[-1])} {message}")
        return last

    def _check_first_row(self, rows: RowBatch) -> None:
        """Refuse a row of units, unless the user has said what the first row is."""
        if not self.is_free_form or self.options.skip_rows_after_header is not None:
            return
        if starts_with_units(rows.cells, self.options.missing):
            skip, keep = (argument("skip_rows_after_header", count) for count in (1, 0))
            raise InputError(
                f"{self._location(rows.lines[0])} has words where later rows have numbers. If it "
                f"holds units or headings, pass {skip}; if it is data, {keep}"
            )

    def find(self, column: str) -> str:
        """Return the file's name for a column that the user names, or raise `InputError`."""
        if self.options.no_header and column.isdecimal():
            column = f"column_{column}"
        words = self.columns[0].split() if self.format == "CSV" and len(self.columns) == 1 else []
        if len(words) > 1 and column in words:
            raise InputError(
                f"{self.name} has the one column {quote(self.columns[0])}. If spaces separate its "
                f"cells, pass {argument('delimiter', 'space')}"
            )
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


def warn_of_footer(location: str, start: object, n_rows: int) -> None:
    """Warn that the last `n_rows` were left out. `start` is their first cell."""
    warn_of_data(
        f"{location}: left out {plural(n_rows, 'row')} of totals or notes below the table, from "
        f"{quote(start)} on. If that is data, move it above the last row."
    )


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
