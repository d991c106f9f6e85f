"""Reads Weka's ARFF files.

As in Weka, commas and white space both separate values, and `%` starts a comment. Three things that
other programs write are read too: an empty cell, a `\\u` escape, and `%` or a quote inside a word.
"""

import re
from collections.abc import Callable, Iterator
from datetime import datetime
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from localsvm._io.java_dates import JavaDateFormat
from localsvm._io.source import Source
from localsvm._io.table_file import RowBatch, TableFile, check_width
from localsvm._messages import plural, quote, warn_of_data
from localsvm._read_options import ReadOptions
from localsvm._table import parse_plain_number
from localsvm.errors import InputError

# Sparse rows are filled in, at up to 8 bytes a value, so a small file can exhaust the memory.
_MAX_SPARSE_VALUES = 500_000_000
# Rows held as Python strings at a time. More need more memory; fewer are slower on wide files.
_CHUNK_ROWS = 10_000
_ISO_DATE = "yyyy-MM-dd'T'HH:mm:ss"
_DTYPES = {
    "numeric": pl.Float64(),
    "nominal": pl.Categorical(),
    "string": pl.String(),
    "date": pl.Datetime("us"),
}

_RELATION_LINE = re.compile(r"(?:\s*+%.*+)*+\s*+@relation\s", re.IGNORECASE)
_WORD = r"""[^\0- ,{}%'"][^\0- ,{}%]*+(?:%(?![ \t])[^\0- ,{}%]*+)*+"""
_QUOTED = r"""'(?:[^'\\]++|\\.)*+'|"(?:[^"\\]++|\\.)*+\""""
# A value, a brace, or the rest of the line from a comment or a quote that is never closed.
_TOKEN = re.compile(rf"""{_WORD}|{_QUOTED}|[{{}}]|[%'"].*""")
_TOKEN_OR_EMPTY_CELL = re.compile(rf"{_TOKEN.pattern}|(?<![^,])(?=\s*+(?:,|$))")
_ESCAPE = re.compile(r"\\([0-3][0-7]{2}|[0-7]{1,2}|u[0-9a-fA-F]{4}|.)")
_CONTROLS = dict(zip("abfnrtv", "\a\b\f\n\r\t\v", strict=True))

_Line = tuple[int, str]


class _Attribute(NamedTuple):
    name: str
    #: A key of `_DTYPES`.
    kind: str
    values: tuple[str, ...] = ()
    date_format: str = _ISO_DATE

    @property
    def omitted(self) -> object:
        """The value that a sparse row leaves out, which Weka stores as 0. A string is unknown."""
        first = self.values[0] if self.values else None
        return {"numeric": 0.0, "nominal": first, "date": datetime(1970, 1, 1)}.get(self.kind)

    def parser(self) -> tuple[Callable[[str], object], str]:
        """A function that gives a text's value or None, and what to say of a text without one."""
        if self.kind == "numeric":
            return parse_plain_number, "is not a number"
        if self.kind == "nominal":
            return {value: value for value in self.values}.get, "is not among the declared values"
        if self.kind == "date":
            problem = f"does not fit the date format {quote(self.date_format)}"
            return JavaDateFormat(self.date_format).parse, problem
        return str, ""


class _LineError(Exception):
    """What is wrong with a line. The caller knows the file and the line's number."""


def is_arff(start: str) -> bool:
    """Tell whether a file that begins with the text `start` is ARFF."""
    return bool(_RELATION_LINE.match(start))


def open_arff(source: Source, options: ReadOptions) -> TableFile:
    """Read a whole ARFF file, and return it as a table with one batch."""
    lines = _read_lines(source)
    attributes = _read_header(source.name, lines)
    headings = [attribute.name for attribute in attributes]
    # Made before its rows, to locate bad cells in messages.
    file = TableFile(source.name, "ARFF", headings, lambda _: iter([rows]), options)
    data = list(lines)
    numbers = np.array([number for number, _ in data], np.int64)
    columns = zip(_read_columns(source.name, data, file.columns), attributes, strict=True)
    cells = [_convert(file, numbers, tokens, attribute) for tokens, attribute in columns]
    rows = RowBatch(pl.DataFrame(cells), numbers)
    return file


def _read_lines(source: Source) -> Iterator[_Line]:
    """Yield each line that is neither blank nor a comment, with its number."""
    with source.open_text() as text:
        blocks = iter(lambda: source.next_block(text), "")
        lines = (line.strip(" \t\0\x1a") for block in blocks for line in block[:-1].split("\n"))
        yield from ((number, line) for number, line in enumerate(lines, 1) if line[:1] not in "%")


def _invalid(name: str, number: int, problem: object) -> InputError:
    return InputError(f"{name} cannot be read as ARFF: line {number} {problem}")


def _read_header(name: str, lines: Iterator[_Line]) -> list[_Attribute]:
    """Consume the lines up to `@data`."""
    attributes: list[_Attribute] = []
    next(lines, None)  # The relation's name is of no use.
    for number, line in lines:
        try:
            match _split(line):
                case [keyword, heading, kind, *rest] if keyword.lower() == "@attribute":
                    attributes.append(_parse_attribute(_unquote(heading), kind.lower(), rest))
                case [keyword] if keyword.lower() == "@data" and attributes:
                    return attributes
                case _:
                    raise _LineError("should be '@attribute NAME TYPE' or, after those, '@data'")
        except _LineError as error:
            raise _invalid(name, number, error) from None
        if attributes[-1].kind == "relational":
            raise InputError(
                f"{name}, line {number}: {quote(attributes[-1].name)} is a relational attribute, "
                "which is not supported; flatten it with Weka's MultiInstanceToPropositional filter"
            )
        check_width(name, len(attributes))
    raise InputError(f"{name} is not valid ARFF: it has no line '@data'")


def _parse_attribute(name: str, kind: str, rest: list[str]) -> _Attribute:
    """Weka ignores what follows the type, such as the range in `real [0,5]`."""
    if kind == "{":
        if "}" not in rest:
            raise _LineError("has no '}' after its values")
        return _Attribute(name, "nominal", tuple(map(_unquote, rest[: rest.index("}")])))
    if kind in ("numeric", "real", "integer"):
        return _Attribute(name, "numeric")
    if kind not in ("string", "date", "relational"):
        raise _LineError(f"has the type {quote(kind)}, not numeric, string, date or {{a, b}}")
    if kind == "date" and rest and rest[0] != "{":
        return _Attribute(name, kind, date_format=_unquote(rest[0]))
    return _Attribute(name, kind)


def _read_columns(name: str, lines: list[_Line], columns: list[str]) -> Iterator[pl.Series]:
    """Yield each column as it is typed, quotes and all; null where a sparse row leaves it out.

    Sparse rows are filled in a column at a time, as text takes far more memory than its values.
    """
    is_sparse = np.array([line[0] == "{" for _, line in lines], np.bool_)
    if (n_sparse := int(is_sparse.sum())) * len(columns) > _MAX_SPARSE_VALUES:
        raise InputError(
            f"{name} has {n_sparse:,} sparse rows of {len(columns):,} columns, above the limit "
            f"of {_MAX_SPARSE_VALUES:,} values; save it in LIBSVM's format, which stays sparse"
        )
    dense: list[pl.DataFrame] = []
    sparse: list[dict[int, str]] = [{} for _ in columns]  # For each column, by row.
    for start in range(0, len(lines), _CHUNK_ROWS):
        rows = []
        for row, (number, line) in enumerate(lines[start : start + _CHUNK_ROWS], start):
            try:
                values = _parse_row(line, len(columns))
            except _LineError as error:
                raise _invalid(name, number, error) from None
            if isinstance(values, dict):
                for index, value in values.items():
                    sparse[index][row] = value
            else:
                rows.append(values)
        if rows:
            dense.append(pl.DataFrame(rows, dict.fromkeys(columns, pl.String), orient="row"))
    blank, dense_rows = pl.Series(dtype=pl.String).clear(len(lines)), np.flatnonzero(~is_sparse)
    for column, given in zip(columns, sparse, strict=True):
        tokens = blank.alias(column)
        if dense:
            tokens.scatter(dense_rows, pl.concat([chunk[column] for chunk in dense]))
        yield tokens.scatter([*given], [*given.values()]) if given else tokens


def _parse_row(line: str, width: int) -> list[str] | dict[int, str]:
    """Return a row's `width` values, or a sparse row's values by their index."""
    tokens = _strip_weight(_split(line))
    if line[0] == "{":
        return _parse_sparse(tokens, width)
    if len(tokens) < width:
        tokens = _strip_weight([token or "?" for token in _split(line, _TOKEN_OR_EMPTY_CELL)])
    if "{" in tokens or "}" in tokens:
        raise _LineError("has a brace outside quotes")
    if len(tokens) != width:
        raise _LineError(f"has {plural(len(tokens), 'value')} for {plural(width, 'attribute')}")
    return tokens


def _strip_weight(tokens: list[str]) -> list[str]:
    """Take the weight `{1}` off the end of a row. To ignore another would change the answers."""
    if len(tokens) < 4 or (tokens[-3], tokens[-1]) != ("{", "}"):
        return tokens
    if parse_plain_number(tokens[-2]) != 1:
        raise _LineError(
            f"has the weight {quote(tokens[-2])}, and instance weights are not read. Delete them, "
            "repeat the rows, or pass sample_weight in Python"
        )
    return tokens[:-3]


def _parse_sparse(tokens: list[str], width: int) -> dict[int, str]:
    pairs = tokens[1:-1]
    if tokens[-1] != "}" or len(pairs) % 2 or "{" in pairs or "}" in pairs:
        raise _LineError("is not a sparse row such as {0 1.5, 3 yes}")
    values: dict[int, str] = {}
    for index, value in zip(pairs[::2], pairs[1::2], strict=True):
        if not (index.isdecimal() and len(index) < 10 and int(index) < width):
            raise _LineError(f"has the index {quote(index)}, not one from 0 to {width - 1}")
        if int(index) in values:
            raise _LineError(f"has the index {index} twice")
        values[int(index)] = value
    return values


def _split(line: str, token: re.Pattern[str] = _TOKEN) -> list[str]:
    """Return a line's values and braces. Values keep their quotes, as `'?'` is not missing."""
    tokens: list[str] = token.findall(line)
    last = tokens[-1] if tokens else ""
    if last.startswith(("'", '"')) and not re.fullmatch(_QUOTED, last):
        raise _LineError("has a quotation mark that is never closed")
    return tokens[:-1] if last.startswith("%") else tokens


def _unquote(token: str) -> str:
    if token[0] not in "'\"":
        return token
    if "\\" not in token:
        return token[1:-1]
    # Java's escapes name UTF-16 units, so two of them may make one character.
    units = _ESCAPE.sub(_unescape, token[1:-1]).encode("utf-16", "surrogatepass")
    try:
        return units.decode("utf-16")
    except UnicodeDecodeError:
        raise _LineError("has an escape that names half a character") from None


def _unescape(match: re.Match[str]) -> str:
    code = match[1]
    if code[0] in "01234567":
        return chr(int(code, 8))
    return chr(int(code[1:], 16)) if len(code) > 1 else _CONTROLS.get(code, code)


def _convert(
    file: TableFile, lines: NDArray[np.int64], tokens: pl.Series, attribute: _Attribute
) -> pl.Series:
    """Return a column in its declared type. Each distinct value is read once."""
    dtype, omitted = _DTYPES[attribute.kind], attribute.omitted
    if attribute.kind == "numeric":
        # Far quicker, where there is no quoted number or bad cell.
        numbers = tokens.cast(dtype, strict=False)
        if numbers.null_count() == tokens.null_count() + (tokens == "?").sum():
            return numbers.zip_with(tokens.is_not_null(), pl.Series([omitted]))
    texts = {}
    for token in (distinct := tokens.unique(maintain_order=True)):
        try:
            if token not in (None, "?"):
                texts[token] = _unquote(token)
        except _LineError as error:
            raise _invalid(file.name, lines[(tokens == token).arg_true()[0]], error) from None
    parse, problem = attribute.parser()
    values = {token: parse(text) for token, text in texts.items()}
    bad = [token for token, value in values.items() if value is None]
    if bad and attribute.kind == "date" and len(bad) == len(values):
        warn_of_data(
            f"{file.name}, column {quote(tokens.name)}: {quote(texts[bad[0]])} {problem}, nor does "
            "any other cell. They are read as the cells of a CSV file are."
        )
        return _convert(file, lines, tokens, attribute._replace(kind="string"))
    if bad:
        cells = RowBatch(tokens.replace(texts).to_frame(), lines)
        raise file.bad_cell(cells, tokens.name, tokens == bad[0], problem)
    new = [omitted if token is None else values.get(token) for token in distinct]
    column = tokens.replace_strict(distinct, pl.Series(new, dtype=dtype), return_dtype=dtype)
    has_zone = attribute.kind == "date" and JavaDateFormat(attribute.date_format).has_zone
    return column.dt.replace_time_zone("UTC") if has_zone else column
