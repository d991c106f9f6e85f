"""Reads a Parquet file, or the files of a folder as one table."""

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, Self

import polars as pl

from localsvm._io.headings import name_columns
from localsvm._io.parquet_folder import ParquetPath, find_parquet_files
from localsvm._io.source import Source
from localsvm._io.table_file import RowBatch, TableFile, check_width
from localsvm._messages import quote, quote_some
from localsvm._read_options import ReadOptions
from localsvm._table import guess_readings
from localsvm.errors import InputError

if TYPE_CHECKING:
    from localsvm._io.parquet_arrow import ArrowDecoder

#: Cells in a batch. Larger batches are faster, and need more memory.
BATCH_CELLS = 2_000_000

# What pandas and Dask call an unnamed index. Other tools copy it without pandas' metadata.
_UNNAMED_INDEX = re.compile(r"__index_level_\d+__|__null_dask_index__")
_PLAIN_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,17}")
_PADDED_INTEGER = re.compile(r"0[0-9]+")
# Arrow's errors derive from Python's. A damaged size makes it ask for too much memory.
_DECODING_ERRORS = (
    pl.exceptions.PolarsError,
    pl.exceptions.PanicException,
    ValueError,
    OSError,
    NotImplementedError,
    LookupError,
    MemoryError,
)


def open_parquet(source: Source, options: ReadOptions) -> TableFile:
    """Return the file as a table whose batches are read on demand, in the file's own dtypes."""
    path = ParquetPath(source.name, str(source.path), lambda: source.path.open("rb"))
    return ParquetTable.of(source.name, [path]).open(options, BATCH_CELLS)


def open_parquet_folder(folder: Path, options: ReadOptions) -> TableFile:
    """Do as `open_parquet`, for all files below a folder. Partition keys become columns."""
    return ParquetTable.of(str(folder), find_parquet_files(str(folder))).open(options, BATCH_CELLS)


class RowGroups(NamedTuple):
    """Consecutive row groups of one file."""

    path: ParquetPath
    #: The number of rows, by each group's position in the file.
    rows: dict[int, int]


class ParquetTable(NamedTuple):
    """Row groups of one or more files, and the columns that they share."""

    name: str
    parts: list[RowGroups]
    headings: list[str]
    schema: pl.Schema
    #: The columns that hold a saved pandas index.
    index_columns: list[str]

    @classmethod
    def of(cls, name: str, paths: Sequence[ParquetPath]) -> Self:
        """Read the files' footers. Raise `InputError` unless they make one table."""
        footers = [_Footer.read(path) for path in paths]
        index = {column for footer in footers for column in footer.index_columns}
        keys = _type_keys(paths)
        # A writer may keep a partition key in the files too. There it has its declared type.
        schemas = [
            footer.schema | {key: keys[key] for key in path.keys if key not in footer.schema}
            for path, footer in zip(paths, footers, strict=True)
        ]
        schema = schemas[0]
        for path, own in zip(paths[1:], schemas[1:], strict=True):
            # pandas saves no column for an index that counts the rows, so files may differ in it.
            if unshared := sorted((schema.keys() ^ own.keys()) - index):
                raise InputError(
                    f"{path.name} and {paths[0].name} differ in their columns: "
                    f"{quote_some(unshared)}"
                )
            schema = {c: _widen(path, c, schema[c], own[c]) for c in schema if c in own}
        if not schema.keys() - index:
            raise InputError(f"{name} has no columns")
        headings = dict(zip(footers[0].schema, footers[0].headings, strict=True))
        return cls(
            name,
            [footer.groups for footer in footers],
            [headings.get(column, column) for column in schema],
            pl.Schema(schema),
            [column for column in schema if column in index],
        )

    def open(self, options: ReadOptions, batch_cells: int, n_rows_above: int = 0) -> TableFile:
        """Return the table for reading. Its rows are numbered on from `n_rows_above`."""
        read = partial(self._read, max(1, batch_cells // len(self.schema)), n_rows_above)
        return TableFile(
            self.name, "Parquet", self.headings, read, options, index_columns=self.index_columns
        )

    def _read(self, size: int, start: int, _hints: object) -> Iterator[RowBatch]:
        frames = (frame for part in self.parts for frame in self._read_part(part, size))
        for cells in _join_short_frames(frames):
            cells.columns = name_columns(self.headings)
            yield RowBatch.numbered(cells, start)
            start += cells.height

    def _read_part(self, part: RowGroups, size: int) -> Iterator[tuple[pl.DataFrame, int]]:
        n_rows = 0
        with _decode(part.path) as decoder:
            for cells, limit in decoder.read(list(part.rows), size):
                n_rows += cells.height
                keys = {
                    key: pl.repeat(value, cells.height, dtype=pl.String, eager=True).alias(key)
                    for key, value in part.path.keys.items()
                }
                columns = keys | cells.to_dict()
                cast = [_cast(columns[name], dtype) for name, dtype in self.schema.items()]
                yield pl.DataFrame(cast), limit
            if n_rows != sum(part.rows.values()):
                raise ValueError("it has other rows than its footer counts")


def _cast(cells: pl.Series, dtype: pl.DataType) -> pl.Series:
    return cells if cells.dtype == dtype else cells.cast(dtype)


def _join_short_frames(frames: Iterable[tuple[pl.DataFrame, int]]) -> Iterator[pl.DataFrame]:
    """Join them to half of their limit of rows or more: parsing has a cost for each batch."""
    pending, n_rows = [], 0
    for frame, limit in frames:
        pending.append(frame)
        if 2 * (n_rows := n_rows + frame.height) >= limit:
            yield pl.concat(pending, rechunk=True)
            pending, n_rows = [], 0
    if pending:
        yield pl.concat(pending, rechunk=True)


def _type_keys(paths: Sequence[ParquetPath]) -> dict[str, pl.DataType]:
    """Choose each partition key's dtype from all its values, because a batch may show just one."""
    dtypes: dict[str, pl.DataType] = {}
    for key in {key for path in paths for key in path.keys}:
        values = {value: 1 for path in paths if (value := path.keys.get(key))}
        if all(map(_PLAIN_INTEGER.fullmatch, values)) and all(p.keys.get(key) != "" for p in paths):
            dtypes[key] = pl.Int64()
        elif any(map(_PADDED_INTEGER.fullmatch, values)) or not guess_readings(values):
            dtypes[key] = pl.Categorical()
        else:
            dtypes[key] = pl.String()  # Numbers and dates are parsed later, as CSV cells are.
    return dtypes


def _widen(path: ParquetPath, column: str, before: pl.DataType, own: pl.DataType) -> pl.DataType:
    """Return a dtype for the values of both. Polars would also turn numbers into text."""
    if before == own:
        return own
    if all(dtype in (pl.String, pl.Categorical, pl.Enum) for dtype in (before, own)):
        return pl.Categorical()
    are_numbers = before.is_numeric() and own.is_numeric()
    if are_numbers or before.base_type() == own.base_type() or pl.Null in (before, own):
        with suppress(pl.exceptions.PolarsError):
            frames = [pl.DataFrame(schema={"": dtype}) for dtype in (before, own)]
            return pl.concat(frames, how="vertical_relaxed").dtypes[0]
    raise InputError(
        f"{path.name} differs from the files before it: column {quote(column)} holds {own}, "
        f"not {before}"
    )


class _Footer(NamedTuple):
    """What a file declares about itself."""

    groups: RowGroups
    headings: list[str]
    schema: dict[str, pl.DataType]
    index_columns: list[str]

    @classmethod
    def read(cls, path: ParquetPath) -> Self:
        with _decode(path) as decoder:
            check_width(path.name, len(headings := decoder.headings))
            schema, groups = dict(decoder.schema()), dict(enumerate(decoder.group_rows))
            saved = json.loads(decoder.pandas_metadata or "{}")
        listed = saved.get("index_columns") if isinstance(saved, dict) else None
        declared = listed if isinstance(listed, list) else []
        index = [
            column
            for column, heading in zip(schema, headings, strict=True)
            if heading in declared or _UNNAMED_INDEX.fullmatch(heading)
        ]
        return cls(RowGroups(path, groups), headings, schema, index)


@contextmanager
def _decode(path: ParquetPath) -> Iterator["ArrowDecoder"]:
    """Open a file, and turn the libraries' errors in the `with` block into `InputError`."""
    # PyArrow is slow to import, and other formats do without it.
    from localsvm._io.parquet_arrow import ArrowDecoder

    with path.open() as stream:
        if not (magic := stream.read(4)):
            raise InputError(f"{path.name} is empty")
        if magic != b"PAR1":
            raise InputError(
                f"{path.name} is not Parquet. Only Parquet is read from a folder or on a cluster; "
                "other formats are read one file at a time, without a cluster"
            )
        try:
            yield ArrowDecoder(stream, path.name)
        except (InputError, ConnectionError, PermissionError, FileNotFoundError):
            raise
        except _DECODING_ERRORS as error:
            # The libraries quote the damaged bytes.
            reason = "".join(filter(str.isprintable, str(error).strip().partition("\n")[0][:200]))
            raise InputError(f"{path.name} is a damaged Parquet file: {reason}") from error
