"""A table as pieces that workers can open: row groups of Parquet files, or Dask partitions."""

import os
import posixpath
import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from glob import has_magic
from typing import Any, NamedTuple

import dask
import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.dataset as ds

from localsvm._cluster.tasks import lazy
from localsvm._io import RowBatch, TableFile, name_columns
from localsvm._messages import quote_some
from localsvm._persistence import locate
from localsvm._read_options import ReadOptions
from localsvm.errors import InputError

_BATCH_CELLS = 1_000_000
_MOST_PIECE_CELLS = 16_000_000
# A table that is small enough gets this many pieces, so that all workers have some.
_USUAL_PIECES, _FEWEST_PIECE_ROWS = 16, 20_000
_PANDAS_INDEX = re.compile(r"__index_level_\d+__|__null_dask_index__")


class Pieces(NamedTuple):
    name: str
    #: Each is lazy, and on a worker a `TableFile`.
    files: list[Any]
    #: The Parquet files, if any.
    paths: list[str]


def cut_into_pieces(data: Any, options: ReadOptions) -> Pieces:
    if isinstance(data, str | os.PathLike):
        return _parquet_pieces(os.fspath(data), options)
    if dask.is_dask_collection(data) and hasattr(data, "columns"):
        parts = enumerate(data.to_delayed())
        files = [lazy(_open_frame, options, number, after=[part]) for number, part in parts]
        return Pieces("the dataframe", files, [])
    raise InputError(
        "data must be the path of a Parquet file or folder, a glob or a Dask dataframe, not a "
        f"{type(data).__name__}. A table that fits in memory needs no cluster: use `fit` itself."
    )


def _open_frame(options: ReadOptions, number: int, frame: Any) -> TableFile:
    cells = pl.from_pandas(frame.rename(columns=str))
    headings, size = cells.columns, _batch_rows(cells.width)
    read = partial(_number_rows, partial(cells.iter_slices, size), 0)
    return TableFile(f"partition {number}", "Parquet", headings, read, options)


def _parquet_pieces(url: str, options: ReadOptions) -> Pieces:
    system, base, paths = _find_files(url)
    with _explained(paths[0]):
        dataset = ds.dataset(
            paths, filesystem=system, format="parquet", partitioning="hive", partition_base_dir=base
        )
    fragments = list(dataset.get_fragments())
    schema = _common_schema(dataset.schema, fragments)
    n_rows = sum(fragment.metadata.num_rows for fragment in fragments)
    size = min(max(n_rows // _USUAL_PIECES, _FEWEST_PIECE_ROWS), _MOST_PIECE_CELLS // len(schema))
    files = [
        lazy(_open_row_groups, fragment.subset(row_group_ids=groups), schema, first, options)
        for fragment in fragments
        for first, groups in _runs_of_row_groups(fragment, size)
    ]
    if not files:
        raise InputError(f"{url} has no data rows")
    return Pieces(url, files, paths)


def _find_files(url: str) -> tuple[Any, str, list[str]]:
    """The file system, the folder below which one such as year=2024 is a column, and the files."""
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
    return system, base, sorted(paths, key=_in_natural_order)


def _in_natural_order(path: str) -> list[Any]:
    """part.2 comes before part.10."""
    return [int(part) if at % 2 else part for at, part in enumerate(re.split(r"([0-9]+)", path))]


def _common_schema(first: pa.Schema, fragments: list[Any]) -> pa.Schema:
    schema, expected = first, None
    for fragment in fragments:
        with _explained(fragment.path):
            fragment.ensure_complete_metadata()
        own = fragment.physical_schema
        names = {name for name in own.names if not _PANDAS_INDEX.fullmatch(name)}
        if odd := sorted(names ^ (expected := expected or names)):
            raise InputError(
                f"{fragment.path} and {fragments[0].path} differ in their columns: "
                f"{quote_some(odd)}"
            )
        try:
            schema = pa.unify_schemas([schema, own], promote_options="permissive")
        except pa.ArrowException as error:
            raise InputError(f"{fragment.path} differs from the files before it: {error}") from None
    return pa.schema([field for field in schema if not _PANDAS_INDEX.fullmatch(field.name)])


def _runs_of_row_groups(fragment: Any, size: int) -> Iterator[tuple[int, list[int]]]:
    """Each run's first row and its groups. A group is never split."""
    first, n_rows, run = 0, 0, list[int]()
    for group in fragment.row_groups:
        if n_rows and n_rows + group.num_rows > size:
            yield first, run
            first, n_rows, run = first + n_rows, 0, []
        run.append(group.id)
        n_rows += group.num_rows
    if n_rows:
        yield first, run


def _open_row_groups(
    fragment: Any, schema: pa.Schema, first: int, options: ReadOptions
) -> TableFile:
    read = partial(_number_rows, partial(_read_row_groups, fragment, schema), first)
    return TableFile(fragment.path, "Parquet", schema.names, read, options)


def _read_row_groups(fragment: Any, schema: pa.Schema) -> Iterator[pl.DataFrame]:
    size = _batch_rows(len(schema))
    with _explained(fragment.path):
        # Small row groups are joined: a batch has a cost of its own.
        pending: list[Any] = []
        for batch in fragment.to_batches(
            schema=schema, batch_size=size, batch_readahead=1, use_threads=False
        ):
            pending.append(batch)
            if 2 * sum(map(len, pending)) >= size:
                yield pl.DataFrame(pa.Table.from_batches(pending)).rechunk()
                pending = []
        yield pl.DataFrame(pa.Table.from_batches(pending, schema)).rechunk()


def _number_rows(frames: Any, first: int, _: object) -> Iterator[RowBatch]:
    for cells in filter(len, frames()):
        cells.columns = name_columns(cells.columns)
        yield RowBatch(cells, np.arange(cells.height) + first + 1)
        first += cells.height


def _batch_rows(n_columns: int) -> int:
    return max(1000, _BATCH_CELLS // max(n_columns, 4))


@contextmanager
def _explained(path: str) -> Iterator[None]:
    try:
        yield
    except (FileNotFoundError, PermissionError):
        raise
    except (pa.ArrowException, OSError) as error:
        raise InputError(
            f"A cluster reads only Parquet, and {path} is not Parquet or is damaged"
        ) from error
