"""Writes tables batch by batch: CSV, TSV, Parquet or standard output."""

import gzip
import io
import os
import sys
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import ArrayLike

from localsvm._atomic import atomic_path, atomic_write, resolve
from localsvm._io.table_file import TableFile, is_text
from localsvm._messages import quote
from localsvm.errors import InputError

_PARQUET_SUFFIXES = (".parquet", ".pq")
_UNSUPPORTED_SUFFIXES = (".xlsx", ".xls", ".xlsm", ".ods", ".arff", ".json", ".bz2", ".xz", ".zip")
_FORMULA = r"^(?:[\t\r]|\s*[=+@-])"
_SIGN_OR_NUMBER = r"^ *(?:[=+@-]|[+-][0-9.,]*[0-9][.]?(?:[eE][+-]?[0-9]+)?%?) *$"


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
        _write_csv(map(_escape_formulas, batches), output, _delimiter_for(output))


def copy_rows(file: TableFile, output: str | Path, *, without_lines: ArrayLike) -> None:
    """Write a file's rows with their cells unchanged, except the rows on `without_lines`."""
    batches = (rows.filter(~np.isin(rows.lines, without_lines)).cells for rows in file.batches())
    if _is_parquet(output):
        _write_parquet(batches, output)
    elif file.format == "LIBSVM":
        with open_output(output) as stream:
            for cells in batches:
                lines = cells.select(pl.concat_str(pl.all(), separator=" ", ignore_nulls=True))
                stream.write(lines.write_csv(include_header=False, quote_style="never").encode())
    else:
        delimiter = _delimiter_for(output, file.delimiter)
        _write_csv(batches, output, delimiter, [] if file.options.no_header else file.headings)


@contextmanager
def open_output(output: str | Path) -> Iterator[Any]:
    """Open `output` as a binary stream; `-` is standard output, and `.gz` compresses.

    A regular file is created or replaced only if the `with` block succeeds.
    """
    path = Path(output)
    if str(output) == "-" and isinstance(sys.stdout.buffer, io.FileIO):
        # Under PYTHONUNBUFFERED, standard output may take only a part of one write.
        with open(sys.stdout.fileno(), "wb", closefd=False) as buffered:
            yield buffered
    elif str(output) == "-":
        yield sys.stdout.buffer
        sys.stdout.buffer.flush()
    elif _is_stream(path):
        with path.open("ab") as stream:
            yield stream
    elif path.suffix.lower() == ".gz":
        with atomic_write(path) as file, gzip.GzipFile("", "wb", 6, file, mtime=0) as compressed:
            yield compressed
    else:
        with atomic_write(path) as file:
            yield file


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
            if number == 0 and headings:
                header = pl.DataFrame([[heading or None] for heading in headings], orient="col")
                stream.write(_csv_bytes(header, delimiter, has_header=False))
            stream.write(_csv_bytes(frame, delimiter, has_header=number == 0 and headings is None))


def _csv_bytes(frame: pl.DataFrame, delimiter: str, *, has_header: bool) -> bytes:
    try:
        return frame.write_csv(include_header=has_header, separator=delimiter).encode()
    except pl.exceptions.PanicException as error:
        # Polars panics on a date that is out of range. Any other panic is a bug.
        if "out-of-range" not in str(error):
            raise
        raise InputError("CSV cannot hold a date that is out of range; write Parquet") from error


def _write_parquet(batches: Iterable[pl.DataFrame], output: str | Path) -> None:
    # Polars cannot append to a Parquet file, but it can stream many files into one.
    with atomic_path(output) as path, tempfile.TemporaryDirectory(dir=path.parent) as folder:
        parts = []
        for number, frame in enumerate(batches):
            parts.append(Path(folder, f"{number}.parquet"))
            frame.write_parquet(parts[-1], compression="lz4")
        pl.scan_parquet(parts, glob=False, hive_partitioning=False).sink_parquet(path)


def _escape_formulas(frame: pl.DataFrame) -> pl.DataFrame:
    """Apply `_escape_column` to the header and to every text column."""
    columns = [_escape_column(cells) if is_text(cells) else cells for cells in frame]
    return pl.DataFrame(dict(zip(_escape_column(pl.Series(frame.columns)), columns, strict=True)))


def _escape_column(cells: pl.Series) -> pl.Series:
    """Put an apostrophe before each cell that a spreadsheet would run as a formula."""
    text = cells.cast(pl.String)
    is_formula = (text.str.contains(_FORMULA) & ~text.str.contains(_SIGN_OR_NUMBER)).fill_null(
        False
    )
    return ("'" + text).zip_with(is_formula, text) if is_formula.any() else text
