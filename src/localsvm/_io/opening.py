"""Detects a file's format and calls its reader.

The format is told from the content, so that any file name, or a pipe, will do.
"""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from localsvm._io.arff import is_arff, open_arff
from localsvm._io.delimited import open_delimited
from localsvm._io.excel import open_workbook
from localsvm._io.json_lines import is_json, open_json_lines
from localsvm._io.libsvm import is_libsvm, open_libsvm
from localsvm._io.parquet import open_parquet, open_parquet_folder
from localsvm._io.source import Source, is_unicode
from localsvm._io.table_file import TableFile
from localsvm._messages import argument
from localsvm._read_options import ReadOptions
from localsvm._rules import MAX_CHARACTERS
from localsvm.errors import InputError

# Text from which to tell the format. It must reach past the long comments atop some ARFF files.
_START_CHARACTERS = 200_000


def open_file(
    path: str | Path,
    options: ReadOptions | None = None,
    expected: Sequence[str] = (),
    legacy_encoding: str | None = None,
) -> TableFile:
    """Open a data file of any supported format; `-` is standard input.

    The `expected` column names help to find the header row, the delimiter and the sheet.
    `legacy_encoding` is that of the training file.
    """
    options = options or ReadOptions()
    source = None if Path(path).is_dir() else Source(path, options.encoding, legacy_encoding)
    if source and source.is_workbook:
        return open_workbook(source, options, expected)
    if options.sheet is not None:
        raise InputError(f"{argument('sheet')} is for Excel workbooks, and {path} is not one")
    if source is None:
        return open_parquet_folder(Path(path), options)
    if source.magic.startswith(b"PAR1\x15"):
        return open_parquet(source, options)
    with source.open_text() as text:
        start = text.read(_START_CHARACTERS)
    if not start.strip():
        raise InputError(f"{source.name} is empty")
    if is_arff(start):
        file = open_arff(source, options)
    elif is_json(start):
        file = open_json_lines(source, options)
    elif options.delimiter is None and is_libsvm(start):
        file = open_libsvm(source, options)
    else:
        file = open_delimited(source, options, expected)
    return file if is_unicode(source.encoding) else replace(file, legacy_encoding=source.encoding)


def read_rule_text(path: str | Path) -> str:
    """Return the text of a rule file, whatever its encoding."""
    source = Source(path)
    with source.open_text() as stream:
        text = stream.read(MAX_CHARACTERS + 1)
    if len(text) > MAX_CHARACTERS:
        raise InputError(
            f"{source.name} is above the limit of {MAX_CHARACTERS:,} characters of rules"
        )
    return text
