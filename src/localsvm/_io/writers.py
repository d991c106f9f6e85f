"""Writes tables batch by batch: CSV, TSV, Parquet or standard output."""

import gzip
import io
import json
import os
import re
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import IO, Any

import numpy as np
import polars as pl
from numpy.typing import ArrayLike

from localsvm._atomic import atomic_write, naming_errors, resolve
from localsvm._io.formulas import escape_formulas
from localsvm._io.libsvm import LibsvmFile
from localsvm._io.table_file import RowBatch, TableFile, is_text
from localsvm._messages import escape_controls, quote
from localsvm.errors import InputError

_PARQUET_SUFFIXES = (".parquet", ".pq")
_UNSUPPORTED_SUFFIXES = (".xlsx", ".xls", ".xlsm", ".ods", ".arff", ".json", ".bz2", ".xz", ".zip")


def check_output(output: str | Path, *others: str | Path | None) -> None:
    """Raise `InputError` if `output` cannot be written, or is the same file as one of `others`.

    Commands call this first, so that they do not fail after long work.
    """
    path = Path(output)
    if str(output) == "-" or _is_stream(path):
        return
    for other in map(Path, filter(None, others)):
        are_linked = path.exists() and other.exists() and path.samefile(other)
        if are_linked or resolve(path) == resolve(other):
            raise InputError(f"The output {path} would overwrite {other}; choose another name")
    folder = resolve(path).parent
    if path.is_dir():
        raise InputError(f"The output {path} is a folder; name a file")
    if not folder.is_dir():
        raise InputError(f"Cannot write {path}: there is no folder {path.parent}")
    if not os.access(folder, os.W_OK) or (path.exists() and not os.access(path, os.W_OK)):
        raise InputError(f"Cannot write {path}: permission denied")


def check_table_output(output: str | Path, *others: str | Path | None) -> None:
    """Do as `check_output`, and also refuse a suffix whose format cannot be written."""
    if (suffix := Path(output).suffix.lower()) in _UNSUPPORTED_SUFFIXES:
        raise InputError(f"Cannot write {suffix} files; end the name in .csv, .tsv or .parquet")
    check_output(output, *others)


def write_table(batches: Iterable[pl.DataFrame], output: str | Path) -> None:
    """Write the batches as one table, in the format of the suffix; `-` is standard output.

    In CSV, text that a spreadsheet would run as a formula gets a leading apostrophe.
    """
    if _is_parquet(output):
        _write_parquet(batches, output)
    else:
        _write_csv(batches, output, _delimiter_for(output))


def copy_rows(file: TableFile, output: str | Path, *, without_lines: ArrayLike) -> None:
    """Write a file's data rows so that they read back unchanged, except those on `without_lines`.

    Units and totals are not copied, because in the copy they could pass for data.
    """

    def kept(batches: Iterable[RowBatch]) -> Iterator[pl.DataFrame]:
        for rows in filter(len, batches):
            yield rows.filter(~np.isin(rows.lines, without_lines)).cells

    if _is_parquet(output):
        index = dict.fromkeys([*file.index_columns, *file.nameless_columns])
        _write_parquet(kept(file.batches()), output, [*index])
    elif isinstance(file, LibsvmFile):
        with open_output(output) as stream:
            for lines in kept(file.read_lines()):
                stream.write("".join(f"{line}\n" for line in lines.to_series()).encode())
    else:
        # In CSV, a blank heading is what marks a saved index.
        named = zip(file.columns, file.headings, strict=True)
        headings = ["" if name in file.index_columns else heading for name, heading in named]
        headings = [] if file.options.no_header else headings
        _write_csv(kept(file.batches()), output, _delimiter_for(output, file.delimiter), headings)


@contextmanager
def open_output(output: str | Path) -> Iterator[Any]:
    """Open `output` for writing UTF-8 bytes; `-` is standard output, and `.gz` compresses.

    A regular file is created or replaced only if the `with` block succeeds. On a terminal, control
    characters are spelled out.
    """
    name = "standard output" if str(output) == "-" else output
    with naming_errors(name), _open_bytes(output) as stream:
        yield _Terminal(stream) if stream.isatty() else stream


@contextmanager
def _open_bytes(output: str | Path) -> Iterator[Any]:
    path = Path(output)
    if str(output) == "-":
        with _open_standard_output() as stream:
            yield stream
    elif _is_stream(path):
        with path.open("ab") as stream:
            yield stream
    elif path.suffix.lower() == ".gz":
        with atomic_write(path) as file, gzip.GzipFile("", "wb", 6, file, mtime=0) as compressed:
            yield compressed
    else:
        with atomic_write(path) as file:
            yield file


def _open_standard_output() -> AbstractContextManager[IO[bytes]]:
    """Open it with a buffer of our own, unless it is replaced by something other than a file.

    Python's buffer would repeat a failed write at exit. Under PYTHONUNBUFFERED there is none, and
    a pipe may then take only a part of one write.
    """
    sys.stdout.flush()
    buffer = sys.stdout.buffer
    if isinstance(getattr(buffer, "raw", buffer), io.FileIO):
        return open(buffer.fileno(), "wb", closefd=False)
    return nullcontext(buffer)


@dataclass(frozen=True)
class _Terminal:
    """Writes text so that it cannot steer the terminal. Tabs and line feeds still lay it out."""

    stream: IO[bytes]

    def write(self, data: bytes) -> None:
        text = data.decode(errors="backslashreplace")
        self.stream.write(
            re.sub(r"[^\t\n -~]+", lambda run: escape_controls(run[0]), text).encode()
        )


def _is_stream(path: Path) -> bool:
    """Tell whether this is a pipe or a device such as /dev/null, which must not be replaced."""
    return path.is_char_device() or path.is_fifo() or path == Path("/dev/stdout")


def _is_parquet(output: str | Path) -> bool:
    return Path(output).suffix.lower() in _PARQUET_SUFFIXES


def _delimiter_for(output: str | Path, default: str | None = None) -> str:
    if str(output).lower().removesuffix(".gz").endswith((".tsv", ".tab")):
        return "\t"
    return default if default and default.isascii() else ","


def _write_csv(
    batches: Iterable[pl.DataFrame],
    output: str | Path,
    delimiter: str,
    headings: list[str] | None = None,
) -> None:
    """Write CSV with `headings` as the header: None for the column names, empty for no header."""
    with open_output(output) as stream:
        for number, frame in enumerate(batches):
            for name, dtype in frame.schema.items():
                if dtype.is_nested() or dtype in (pl.Binary, pl.Duration):
                    raise InputError(
                        f"CSV cannot hold column {quote(name)} ({dtype}); write Parquet"
                    )
            if number == 0 and (names := frame.columns if headings is None else headings):
                header = pl.DataFrame([[name or None] for name in names], orient="col")
                stream.write(_csv_bytes(header, delimiter))
            stream.write(_csv_bytes(frame, delimiter))


def _csv_bytes(frame: pl.DataFrame, delimiter: str) -> bytes:
    texts = (cells.cast(pl.String) for cells in frame if is_text(cells))
    frame = frame.with_columns(map(escape_formulas, texts))
    try:
        return frame.write_csv(include_header=False, separator=delimiter).encode()
    except pl.exceptions.PanicException as error:
        # Polars panics on a date that is out of range. Any other panic is a bug.
        if "out-of-range" not in str(error):
            raise
        raise InputError("CSV cannot hold a date that is out of range; write Parquet") from error


def _write_parquet(
    batches: Iterable[pl.DataFrame], output: str | Path, index_columns: Sequence[str] = ()
) -> None:
    # PyArrow is slow to import, and other formats do without it.
    from pyarrow.parquet import ParquetWriter

    # An index is declared as pandas does it, or it would be a feature when the file is read again.
    columns = [
        {"name": name, "pandas_type": "object", "numpy_type": "object", "metadata": None}
        for name in index_columns
    ]
    declared = {"index_columns": [*index_columns], "columns": columns}
    metadata = {"pandas": json.dumps(declared)} if index_columns else {}
    with atomic_write(output) as file:
        tables = (frame.to_arrow() for frame in batches)
        first = next(tables)
        schema = first.schema.with_metadata(metadata)
        with ParquetWriter(file, schema, compression="zstd", write_page_checksum=True) as writer:
            for table in chain([first], tables):
                writer.write_table(table)
