"""Reads JSON Lines: one object a line, whose keys name the columns."""

import json
import re
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import polars as pl

from localsvm._io.headings import name_columns
from localsvm._io.source import Source
from localsvm._io.table_file import RowBatch, TableFile, check_width
from localsvm._read_options import ReadOptions
from localsvm.errors import InputError

_JSON_START = re.compile(r'\s*(?:\[\s*)?\{\s*"')
# Rows that lack most keys take far more room as a batch than as text.
_MAX_BATCH_CELLS = 2_000_000
# Parsed JSON can take thirty times the room of its text.
_MAX_ROW_CHARACTERS = 8_000_000
_LONG = 2**63


def is_json(start: str) -> bool:
    """Tell whether a file that begins with the text `start` is JSON."""
    return bool(_JSON_START.match(start))


def open_json_lines(source: Source, options: ReadOptions) -> TableFile:
    """Return the file as a table. A first pass finds all keys, and the types of their values."""
    types: dict[str, set[type]] = {}
    for records in _read_blocks(source):
        for record in records.values():
            for key, value in record.items():
                is_long = type(value) is int and abs(value) >= _LONG  # An identifier.
                types.setdefault(key, set()).add(str if is_long else type(value))
        check_width(source.name, len(types))
    headings = [*map(_as_text, types)]
    columns = [*zip(name_columns(headings), types, map(_choose_dtype, types.values()), strict=True)]
    mixed = [
        (name, key, _choose_dtype(numbers))
        for name, key, dtype in columns
        if dtype == pl.String and (numbers := types[key] & {int, float})
    ]
    size = _MAX_BATCH_CELLS // len(columns)

    def read(_: object) -> Iterator[RowBatch]:
        for records in _read_blocks(source):
            for lines in np.split(np.array([*records], np.int64), range(size, len(records), size)):
                rows = [records[line] for line in lines.tolist()]
                cells = [
                    _to_column(name, [r.get(key) for r in rows], t) for name, key, t in columns
                ]
                stored = {
                    name: _to_column(name, _keep_numbers(r.get(key) for r in rows), t)
                    for name, key, t in mixed
                }
                yield RowBatch(pl.DataFrame(cells), lines, stored)

    return TableFile(source.name, "JSON Lines", headings, read, options)


def _read_blocks(source: Source) -> Iterator[dict[int, dict[str, Any]]]:
    """Yield the objects in each block of text, by their line."""
    n_lines = 0
    with source.open_text() as text:
        while lines := source.next_block(text).split("\n")[:-1]:
            numbered = enumerate(lines, n_lines + 1)
            yield {at: _parse(line, source, at) for at, line in numbered if line.strip()}
            n_lines += len(lines)


def _parse(line: str, source: Source, number: int) -> dict[str, Any]:
    if len(line) > _MAX_ROW_CHARACTERS:
        raise InputError(
            f"{source.name}, line {number}: above the limit of {_MAX_ROW_CHARACTERS:,} characters. "
            "JSON is read only as JSON Lines, with one row on each line"
        )
    try:
        record = json.loads(line) if line.lstrip().startswith("{") else None
    except (ValueError, RecursionError):
        record = None
    # An object of nothing but lists or objects is a whole table, saved column by column.
    if record is None or (record and all(isinstance(v, list | dict) for v in record.values())):
        raise InputError(
            f"{source.name}, line {number}: not one row as a JSON object. JSON is read only as "
            "JSON Lines, with one whole row on each line"
        )
    return dict(record)


def _keep_numbers(values: Iterable[Any]) -> list[Any]:
    return [v if type(v) is float or (type(v) is int and abs(v) < _LONG) else None for v in values]


def _choose_dtype(types: set[type]) -> type[pl.DataType]:
    types = types - {type(None)}
    if types == {bool}:
        return pl.Boolean
    if types and types <= {int, float}:
        return pl.Float64 if float in types else pl.Int64
    return pl.String


def _to_column(name: str, values: list[Any], dtype: type[pl.DataType]) -> pl.Series:
    if dtype == pl.String:
        values = [None if value is None else _as_text(value) for value in values]
    return pl.Series(name, values, dtype, strict=False)


def _as_text(value: Any) -> str:
    if type(value) in (int, float):  # Far quicker than `json.dumps`.
        return str(value)
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    # JSON can spell half of a surrogate pair, as in an emoji that was cut short.
    return text.encode(errors="replace").decode()
