"""Cuts the input table into pieces, each of which one task reads.

A piece is a run of row groups in one Parquet file, or one partition of a Dask dataframe. The word
"partition" is kept for `Partition`, the tree of planes that cuts feature space into shards.
"""

import os
import posixpath
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from glob import has_magic
from typing import Any, NamedTuple

import dask
import polars as pl
import pyarrow as pa
import pyarrow.dataset as ds

from localsvm._cluster.tasks import delayed_value
from localsvm._io import RowBatch, TableFile, name_columns
from localsvm._messages import quote_some
from localsvm._persistence import locate
from localsvm._read_options import ReadOptions
from localsvm.errors import InputError

# Cells that are parsed at once. Larger batches are faster, and need more memory.
_BATCH_CELLS = 1_000_000
# A task holds a piece's encoded rows in memory. Smaller pieces need less, but make more files for
# every shard to read from.
_MAX_PIECE_CELLS = 16_000_000
# A smaller table is still cut into this many pieces, to keep several workers busy, unless they
# would be too short to repay the cost of a task.
_TARGET_PIECES, _MIN_PIECE_ROWS = 16, 20_000
# The columns in which pandas and Dask save an unnamed index.
_PANDAS_INDEX = re.compile(r"__index_level_\d+__|__null_dask_index__")
# What Arrow and Polars raise for a column that Polars cannot hold, such as one of Python objects,
# of 256-bit decimals or in an unknown time zone.
_CONVERSION_ERRORS = (
    pa.ArrowException,
    pl.exceptions.PolarsError,
    pl.exceptions.PanicException,
    OverflowError,
    TypeError,
    ValueError,
)


class Pieces(NamedTuple):
    """A table that workers can read."""

    #: For messages.
    name: str
    #: For each piece, in the order of the rows, a `delayed_value` that opens it as a `TableFile`.
    files: list[Any]
    #: The paths of the Parquet files; empty for a dataframe.
    paths: list[str]


def cut_into_pieces(data: Any, options: ReadOptions) -> Pieces:
    """Find the pieces of `data`, which is as in `fit`. Only the files' metadata is read here."""
    if isinstance(data, str | os.PathLike):
        return _parquet_pieces(os.fspath(data), options)
    if dask.is_dask_collection(data) and hasattr(data, "columns"):
        files = [
            delayed_value(_open_frame, options, number, inputs=[frame])
            for number, frame in enumerate(data.to_delayed())
        ]
        return Pieces("the dataframe", files, [])
    raise InputError(
        "data must be the path of a Parquet file or folder, a glob or a Dask dataframe, not a "
        f"{type(data).__name__}. A table that fits in memory needs no cluster: use `fit` itself."
    )


def as_column_names(argument: str, value: Any) -> list[str]:
    """Return the value of an argument that names one column or several, as a list."""
    names = list(value) if isinstance(value, Iterable) and not isinstance(value, str) else [value]
    for name in names:
        check_column_name(argument, name)
    return names


def check_column_name(argument: str, name: Any) -> None:
    if not isinstance(name, str):
        raise InputError(f"{argument} takes a column's name as text, not {name!r}.")


def is_empty(file: TableFile) -> bool:
    """Tell whether a piece has no rows, as may happen in a filtered dataframe."""
    return next(file.read({}), None) is None


def _open_frame(options: ReadOptions, number: int, frame: Any) -> TableFile:
    """Open one partition of a Dask dataframe, which is a pandas frame."""
    name = f"partition {number}"
    with _report_unreadable_column(name):
        cells = pl.from_pandas(frame.rename(columns=str))
    headings, size = cells.columns, _batch_rows(cells.width)
    read = partial(_read_batches, partial(cells.iter_slices, size), 0)
    return TableFile(name, "Parquet", headings, read, options)


def _parquet_pieces(url: str, options: ReadOptions) -> Pieces:
    system, base, paths = _find_files(url)
    with _report_damage(paths[0]):
        dataset = ds.dataset(
            paths, filesystem=system, format="parquet", partitioning="hive", partition_base_dir=base
        )
    fragments = list(dataset.get_fragments())
    schema = _common_schema(dataset.schema, fragments)
    if not schema.names:
        raise InputError(f"{url} has no columns")
    n_rows = sum(fragment.metadata.num_rows for fragment in fragments)
    size = min(max(n_rows // _TARGET_PIECES, _MIN_PIECE_ROWS), _MAX_PIECE_CELLS // len(schema))
    files = [
        delayed_value(_open_row_groups, fragment.subset(row_group_ids=ids), schema, start, options)
        for fragment in fragments
        for start, ids in _runs_of_row_groups(fragment, size)
    ]
    if not files:
        raise InputError(f"{url} has no data rows")
    return Pieces(url, files, paths)


def _find_files(url: str) -> tuple[Any, str, list[str]]:
    """Return the file system, the base folder and the paths of the data files, in order.

    Folders below the base that have names such as year=2024 become columns, as in Hive.
    """
    system, path = locate(url)
    system.invalidate_cache()
    if system.isfile(path):
        return system, posixpath.dirname(path), [path]
    base, roots = path, [path]
    if has_magic(path) and not system.isdir(path):
        base, roots = posixpath.dirname(re.split(r"[*?[]", path)[0]), system.glob(path)
    found = {file for root in roots for file in system.find(root)}
    # Writers leave such files as _SUCCESS and .crc beside the data.
    paths = [file for file in found if not re.search(r"/[._]", file[len(base) :])]
    if not paths:
        raise InputError(f"There is no Parquet file at {url}")
    return system, base, sorted(paths, key=_natural_sort_key)


def _natural_sort_key(path: str) -> list[Any]:
    """A sort key under which part.2 comes before part.10."""
    return [int(part) if at % 2 else part for at, part in enumerate(re.split(r"([0-9]+)", path))]


def _common_schema(first: pa.Schema, fragments: list[Any]) -> pa.Schema:
    """Widen the schema `first` to types that hold every file's values, and drop a saved index.

    Raise `InputError` if the files differ in their columns, or in types that cannot be joined.
    """
    schema, expected = first, None
    for fragment in fragments:
        with _report_damage(fragment.path):
            fragment.ensure_complete_metadata()
        own = fragment.physical_schema
        names = {name for name in own.names if not _PANDAS_INDEX.fullmatch(name)}
        if unshared := sorted(names ^ (expected := expected or names)):
            raise InputError(
                f"{fragment.path} and {fragments[0].path} differ in their columns: "
                f"{quote_some(unshared)}"
            )
        try:
            schema = pa.unify_schemas([schema, own], promote_options="permissive")
        except pa.ArrowException as error:
            raise InputError(f"{fragment.path} differs from the files before it: {error}") from None
    return pa.schema([field for field in schema if not _PANDAS_INDEX.fullmatch(field.name)])


def _runs_of_row_groups(fragment: Any, size: int) -> Iterator[tuple[int, list[int]]]:
    """Join a file's row groups into runs of up to `size` rows, without splitting any group.

    Yield the position in the file of each run's first row, and the ids of its groups.
    """
    start, n_rows, run = 0, 0, list[int]()
    for group in fragment.row_groups:
        if n_rows and n_rows + group.num_rows > size:
            yield start, run
            start, n_rows, run = start + n_rows, 0, []
        run.append(group.id)
        n_rows += group.num_rows
    if n_rows:
        yield start, run


def _open_row_groups(
    fragment: Any, schema: pa.Schema, start: int, options: ReadOptions
) -> TableFile:
    read = partial(_read_batches, partial(_read_row_groups, fragment, schema), start)
    return TableFile(fragment.path, "Parquet", schema.names, read, options)


def _read_row_groups(fragment: Any, schema: pa.Schema) -> Iterator[pl.DataFrame]:
    size = _batch_rows(len(schema))
    with _report_damage(fragment.path):
        # Arrow ends a batch with each row group. Join small ones: parsing has a cost per batch.
        pending: list[Any] = []
        for batch in fragment.to_batches(
            schema=schema, batch_size=size, batch_readahead=1, use_threads=False
        ):
            pending.append(batch)
            if 2 * sum(map(len, pending)) >= size:
                yield _to_polars(pa.Table.from_batches(pending), fragment.path)
                pending = []
        yield _to_polars(pa.Table.from_batches(pending, schema), fragment.path)


def _to_polars(table: pa.Table, path: str) -> pl.DataFrame:
    # Arrow's reader does not check that text is UTF-8. Polars trusts it, and may crash the process.
    table.validate(full=True)
    with _report_unreadable_column(path):
        return pl.DataFrame(table).rechunk()


def _read_batches(
    read_frames: Callable[[], Iterator[pl.DataFrame]], start: int, _hints: object
) -> Iterator[RowBatch]:
    """`TableFile.read` for a piece that has `start` rows before it in its file."""
    for cells in filter(len, read_frames()):
        cells.columns = name_columns(cells.columns)
        yield RowBatch.numbered(cells, start)
        start += cells.height


def _batch_rows(n_columns: int) -> int:
    return max(1000, _BATCH_CELLS // max(n_columns, 4))


@contextmanager
def _report_damage(path: str) -> Iterator[None]:
    """Turn Arrow's errors in reading the file into `InputError`."""
    try:
        yield
    except (FileNotFoundError, PermissionError, MemoryError):
        raise
    except (pa.ArrowException, OSError, UnicodeError) as error:
        raise InputError(
            f"A cluster reads only Parquet, and {path} is not Parquet or cannot be read: "
            f"{_first_line(error)}"
        ) from error


@contextmanager
def _report_unreadable_column(name: str) -> Iterator[None]:
    """Turn the errors in converting a table from Arrow or pandas to Polars into `InputError`."""
    try:
        yield
    except MemoryError:
        raise
    except _CONVERSION_ERRORS as error:
        raise InputError(
            f"{name} has a column that cannot be read: {_first_line(error)}"
        ) from error


def _first_line(error: BaseException) -> str:
    return str(error).partition("\n")[0]
