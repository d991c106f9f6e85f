"""Reads Weka's ARFF files, through liac-arff."""

import re

import arff
import numpy as np
import polars as pl

from localsvm._io.names import name_columns
from localsvm._io.source import Source
from localsvm._io.table_file import RowBatch, TableFile
from localsvm._read_options import ReadOptions
from localsvm.errors import InputError

_RELATION_LINE = re.compile(r"(?:\s*+%.*+)*+\s*+@relation\s", re.IGNORECASE)
_DECLARATION = r"""(?im)^([ \t]*@attribute\s+(?:'[^']*'|"[^"]*"|\S+)\s+)"""
# liac-arff rejects date attributes and truncates integer ones, so both are declared anew.
_TYPE_REPLACEMENTS = {
    rf"{_DECLARATION}date\b.*": r"\1string",
    rf"{_DECLARATION}integer\b": r"\1numeric",
}


def is_arff(start: str) -> bool:
    """Tell whether a file that begins with the text `start` is ARFF."""
    return bool(_RELATION_LINE.match(start))


def open_arff(source: Source, options: ReadOptions) -> TableFile:
    """Read a whole ARFF file, and return it as a table with one batch."""
    with source.open_text() as stream:
        text = stream.read()
    for pattern, replacement in _TYPE_REPLACEMENTS.items():
        text = re.sub(pattern, replacement, text)
    lines = [line.strip() for line in text.split("\n")]
    # liac-arff rejects a tab after a keyword.
    lines = [re.sub(r"^(@\w+)\s+", r"\1 ", line) for line in lines]
    try:
        content = arff.load(iter(lines))
    except (arff.ArffException, ValueError, IndexError) as error:  # IndexError: an empty `{}`.
        raise InputError(f"{source.name} is not valid ARFF: {_error_message(error)}") from error
    headings, types = zip(*content["attributes"], strict=True)
    try:
        cells = pl.DataFrame(
            [
                pl.Series(name, [row[at] for row in content["data"]], _polars_type(types[at]))
                for at, name in enumerate(name_columns(headings))
            ]
        )
    except UnicodeEncodeError as error:  # An escape in the file names half of a surrogate pair.
        raise InputError(f"{source.name} is not valid ARFF: {error}") from error
    # liac-arff gives no line numbers, but the rows are the last lines that are not comments.
    nonblank_lines = [number for number, line in enumerate(lines, 1) if line and line[0] != "%"]
    rows = RowBatch(cells, np.array(nonblank_lines[len(nonblank_lines) - cells.height :], np.int64))
    return TableFile(source.name, "ARFF", list(headings), lambda _: iter([rows]), options)


def _polars_type(declared: str | list[str]) -> type[pl.DataType]:
    """Return the dtype for an attribute's declared type, which is a list if it is nominal."""
    if isinstance(declared, list):
        return pl.Categorical
    return pl.String if declared == "STRING" else pl.Float64


def _error_message(error: Exception) -> str:
    try:
        return str(error)
    except (TypeError, ValueError):
        # liac-arff uses the bad line as a format string, which fails if it contains "%".
        return f"line {getattr(error, 'line', '?')} does not fit the attributes"
