"""Reads Parquet files."""

from collections.abc import Iterator
from contextlib import contextmanager

import polars as pl

from localsvm._io.names import name_columns
from localsvm._io.source import Source
from localsvm._io.table_file import RowBatch, TableFile
from localsvm._read_options import ReadOptions
from localsvm.errors import InputError

#: Cells in a batch. Larger batches are faster, and need more memory.
BATCH_CELLS = 2_000_000


def open_parquet(source: Source, options: ReadOptions) -> TableFile:
    """Return the file as a table whose batches are read on demand, in the file's own dtypes."""
    scan = pl.scan_parquet(source.path.resolve(), glob=False, hive_partitioning=False)
    with _report_damage(source):
        headings = scan.collect_schema().names()
    size = max(1, BATCH_CELLS // max(1, len(headings)))

    def read(_: object) -> Iterator[RowBatch]:
        # Polars' own batching reads ahead, which fills memory if the consumer is slow.
        with _report_damage(source):
            for start in range(0, scan.select(pl.len()).collect().item(), size):
                cells = scan.slice(start, size).collect()
                cells.columns = name_columns(headings)
                yield RowBatch.numbered(cells, start)

    return TableFile(source.name, "Parquet", headings, read, options)


@contextmanager
def _report_damage(source: Source) -> Iterator[None]:
    """Turn Polars' errors in reading the file into `InputError`."""
    try:
        yield
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError) as error:
        raise InputError(f"{source.name} is a damaged Parquet file: {error}") from error
