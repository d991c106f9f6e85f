"""Decodes a Parquet file with PyArrow, which checks page checksums and knows every Arrow type."""

import os
from collections.abc import Iterator, Sequence
from functools import cached_property, partial
from itertools import groupby, islice
from typing import IO, Any
from uuid import UUID

import polars as pl
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from localsvm._io.headings import name_columns
from localsvm._messages import quote
from localsvm.errors import InputError

# Without a buffer, Arrow reads a row group's whole column at once, however long that is.
_BUFFER_BYTES = 2**20
#: Long texts and lists make a batch shorter, so that it has about this size at most.
BATCH_BYTES = 2**26
_SAMPLE_ROWS = 8
# A page is unpacked whole. Real tables shrink far less than this, once repeats are encoded.
_MAX_EXPANSION, _HARMLESS_BYTES = 1000, 2**27
_MAX_DECIMAL_DIGITS = 38  # In Polars.
_PLAIN_TYPES = (pa.float64(), pa.int64(), pa.float32())  # What wide tables hold.
_POLARS_ERRORS = (pl.exceptions.PolarsError, pl.exceptions.PanicException)


class ArrowDecoder:
    """An open Parquet file. Its frames have the names that `name_columns` gives."""

    def __init__(self, stream: IO[bytes], name: str) -> None:
        self._name = name
        self._open = partial(
            pq.ParquetFile,
            stream,
            buffer_size=_BUFFER_BYTES,
            pre_buffer=False,
            page_checksum_verification=True,
            # In nanoseconds, Spark's and Impala's dates after 2262 would overflow in silence.
            coerce_int96_timestamp_unit="us",
        )
        try:
            self._file = self._open()
        except pa.ArrowNotImplementedError as error:
            if "more than 64 bits" not in str(error):
                raise
            raise InputError(f"{name} has Polars' Int128; cast it to Decimal or String") from error
        footer, self._schema = self._file.metadata, self._file.schema_arrow
        self.headings: list[str] = self._schema.names
        groups = [footer.row_group(at) for at in range(footer.num_row_groups)]
        self.group_rows = [group.num_rows for group in groups]
        self._group_bytes = [group.total_byte_size for group in groups]
        self.pandas_metadata: str = (footer.metadata or {}).get(b"pandas", b"").decode()
        if sum(self.group_rows) != footer.num_rows:
            raise ValueError("its counts of rows disagree")
        largest = max(self._group_bytes, default=0)
        if largest > max(_HARMLESS_BYTES, _MAX_EXPANSION * stream.seek(0, os.SEEK_END)):
            raise InputError(
                f"{name} has a row group that unpacks to {largest // 10**6:,} MB, over "
                f"{_MAX_EXPANSION:,} times the file's size; write it in smaller row groups"
            )

    def schema(self) -> pl.Schema:
        columns = [pa.nulls(0, field.type) for field in self._schema]
        return _to_polars(pa.Table.from_arrays(columns, schema=self._schema), self._name).schema

    def read(self, groups: Sequence[int], size: int) -> Iterator[tuple[pl.DataFrame, int]]:
        """Yield the rows of these groups, each frame with its limit of rows: `size` or less."""
        groups = [group for group in groups if self.group_rows[group]]
        limits = {g: min(size, BATCH_BYTES // self._measure_row(g) or 1) for g in groups}
        for limit, run in groupby(groups, limits.__getitem__):
            for batch in self._file.iter_batches(limit, list(run), use_threads=False):
                yield _to_polars(pa.Table.from_batches([batch]), self._name), limit

    def _measure_row(self, group: int) -> int:
        """Estimate the bytes of a decoded row. The footer counts a repeated value only once."""
        try:
            sampled = self._sample(self._sampler, group)
        except (OSError, NotImplementedError):  # Delta-encoded text has no dictionary to give.
            sampled = self._sample(self._file, group)
        return max(1, sampled, int(self._group_bytes[group] // self.group_rows[group]))

    def _sample(self, file: pq.ParquetFile, group: int) -> int:
        if not self._varying_columns:
            return 0
        batches = file.iter_batches(_SAMPLE_ROWS, [group], self._varying_columns, use_threads=False)
        return sum(_measure_cell(cells) for batch in islice(batches, 1) for cells in batch.columns)

    @cached_property
    def _varying_columns(self) -> list[str]:
        return [field.name for field in self._schema if not pa.types.is_primitive(field.type)]

    @cached_property
    def _sampler(self) -> pq.ParquetFile:
        """The same file, whose texts come with all of their row group's dictionary."""
        footer = self._file.metadata
        return self._open(metadata=footer, read_dictionary=range(footer.num_columns))


def _measure_cell(cells: pa.Array) -> int:
    """Return the bytes of a dictionary's longest text, or else of an average cell."""
    if isinstance(cells, pa.DictionaryArray):
        return pc.max(pc.binary_length(cells.dictionary)).as_py() or 0
    return int(cells.nbytes // max(len(cells), 1))


def _to_polars(table: pa.Table, file_name: str) -> pl.DataFrame:
    """Convert a table, with unique names. Raise `InputError` with the name of a bad column."""
    names = name_columns(table.column_names)
    try:
        # Arrow's reader does not check that text is UTF-8. Polars trusts it, and may crash.
        table.validate(full=True)
        columns = [_simplify(cells) for cells in table.columns]
        # A field's metadata tells Polars' own types, such as Enum.
        fields = [
            pa.field(name, cells.type, metadata=field.metadata)
            for name, cells, field in zip(names, columns, table.schema, strict=True)
        ]
        return pl.DataFrame(pa.table(columns, schema=pa.schema(fields)))
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError, *_POLARS_ERRORS) as error:
        if len(names) > 1:
            for at in range(len(names)):
                _to_polars(table.select([at]), file_name)
            raise
        reason = str(error).partition("\n")[0].removeprefix("Column 0: In chunk 0: Invalid: ")
        raise InputError(
            f"{file_name} has a column that cannot be read, {quote(names[0])}: {reason}"
        ) from error


def _simplify(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    """Return the same values in a type that Polars holds and computes with."""
    if cells.type in _PLAIN_TYPES:
        return cells
    if isinstance(cells.type, pa.UuidType):
        raw = cells.cast(cells.type.storage_type).to_pylist()
        return pa.chunked_array([[each and str(UUID(bytes=each)) for each in raw]], pa.string())
    if isinstance(cells.type, pa.BaseExtensionType):
        stored = pa.chunked_array([c.storage for c in cells.chunks], cells.type.storage_type)
        return _simplify(stored.cast(pa.bool_()) if cells.type == pa.bool8() else stored)
    if isinstance(cells.type, pa.ListViewType | pa.LargeListViewType):
        cells = pa.chunked_array([cells.to_pylist()], pa.large_list(cells.type.value_type))
    if (simple := _simple_type(cells.type)) == cells.type:
        return cells
    if pa.types.is_decimal(cells.type) and pa.types.is_floating(simple):
        cells = cells.cast(pa.string())  # A direct cast does not always give the nearest float.
    return cells.cast(simple)


def _simple_type(kind: Any) -> Any:
    if pa.types.is_float16(kind):
        return pa.float32()
    if pa.types.is_decimal(kind):
        is_wide = kind.precision > _MAX_DECIMAL_DIGITS
        return pa.float64() if is_wide else pa.decimal128(kind.precision, kind.scale)
    if pa.types.is_timestamp(kind) and kind.tz and not _is_known_zone(kind.tz):
        return pa.timestamp(kind.unit, "UTC")  # The same instants.
    if pa.types.is_struct(kind):
        return pa.struct([field.with_type(_simple_type(field.type)) for field in kind])
    if pa.types.is_list(kind) or pa.types.is_large_list(kind):
        return pa.large_list(_simple_type(kind.value_type))
    return kind


def _is_known_zone(zone: str) -> bool:
    """Polars knows named zones and offsets of whole hours, but not +05:30."""
    try:
        pl.Series(dtype=pl.Datetime).dt.replace_time_zone(zone)
    except _POLARS_ERRORS:
        return False
    return True
