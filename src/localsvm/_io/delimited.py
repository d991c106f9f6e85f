"""Reads CSV, TSV and other delimited text.

The file is read in blocks of whole lines. Polars parses a block if it is regular: each line is one
row with the right number of cells. Polars cannot report line numbers or short rows, so any other
block goes through the slower `csv` module.
"""

import csv
import io
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from itertools import chain, islice, tee
from typing import IO, NamedTuple

import clevercsv
import numpy as np
import polars as pl

from localsvm._io.formulas import opens_single_quote, unescape_formulas
from localsvm._io.headings import HEADER_SEARCH_ROWS, MAX_COLUMNS, find_header, name_columns
from localsvm._io.non_data_rows import MAX_FOOTER_ROWS
from localsvm._io.source import Source
from localsvm._io.table_file import (
    DtypeHints,
    RowBatch,
    TableFile,
    check_width,
    drop_blank_rows,
    warn_of_footer,
)
from localsvm._messages import argument, plural, quote
from localsvm._read_options import ReadOptions
from localsvm.errors import InputError

# Far above real use. It stops an unclosed quotation mark from making one cell of the whole file.
_MAX_CELL_CHARACTERS = 1_000_000
# In one line. Those in quoted cells count too, so it is far above the limit of columns.
_MAX_DELIMITERS = 4_000_000
_DELIMITERS = ",;\t|"
# Text from which to detect the dialect. More is more reliable, but CleverCSV is slow.
_SAMPLE_CHARACTERS = 8_000
# Excel's way to declare the delimiter: a first line such as `sep=;`.
_SEP_LINE = re.compile(r'"?sep=(.)"?\1*\n', re.IGNORECASE)
# The header that R's `write.table` writes by default.
_SPACED_HEADER = re.compile(r'"[^"\n]*"(?: "[^"\n]*")+\n')


class _Record(NamedTuple):
    """One row from the `csv` module. A quoted cell can make it span several lines."""

    line: int
    last_line: int
    cells: list[str]
    text: str

    @property
    def is_blank(self) -> bool:
        return not any(map(str.strip, self.cells))

    @property
    def unescaped(self) -> list[str]:
        if "'" not in self.text:
            return self.cells
        return unescape_formulas(pl.Series(self.cells)).to_list()


@dataclass(frozen=True)
class _Parser:
    """Splits a file into rows and cells, in one dialect."""

    source: Source
    delimiter: str
    quotechar: str
    escapechar: str | None
    fills_short_rows: bool

    def records(self, lines: Iterable[str], skipped: int) -> Iterator[_Record]:
        """Yield each record of `lines`, which follow the file's first `skipped` lines."""
        csv.field_size_limit(max(csv.field_size_limit(), _MAX_CELL_CHARACTERS))
        lines, raw_lines = tee(map(self._check_length, lines))
        reader = csv.reader(
            lines,
            delimiter=self.delimiter,
            quotechar=self.quotechar,
            escapechar=self.escapechar,
            skipinitialspace=True,
        )
        line = skipped + 1
        try:
            for cells in reader:
                last_line = skipped + reader.line_num
                text = "".join(islice(raw_lines, last_line - line + 1))
                self._check_quotes(text, cells, line)
                yield _Record(line, last_line, cells, text)
                line = last_line + 1
        except csv.Error as error:
            raise InputError(
                f"{self.source.name}, line {line}: a cell is above the limit of "
                f"{_MAX_CELL_CHARACTERS:,} characters, or its quotation mark is never closed"
            ) from error

    def _check_length(self, line: str) -> str:
        """Refuse a line of far too many cells, which would fill the memory once it is split."""
        if len(line) > _MAX_DELIMITERS and line.count(self.delimiter) > _MAX_DELIMITERS:
            raise InputError(
                f"{self.source.name} has a line above the limit of {MAX_COLUMNS:,} columns"
            )
        return line

    def _check_quotes(self, text: str, cells: list[str], line: int) -> None:
        """Refuse an unclosed quotation mark, which would silently join later rows into one cell."""
        if self.quotechar not in text or not any("\n" in cell for cell in cells):
            return
        if self.escapechar:
            text = re.sub(r"\\.", "", text)
        q, sep = self.quotechar, re.escape(self.delimiter)
        cell = f"(?> *(?:{q}[^{q}]*{q})+ *|(?! *{q})[^{sep}\n]*)"
        if not re.fullmatch(f"{cell}(?:{sep}{cell})*\n?", text):
            raise InputError(f"{self.source.name}, line {line}: a quotation mark is never closed")

    def batches(
        self, skipped: int, columns: list[str], width: int, hints: DtypeHints
    ) -> Iterator[RowBatch]:
        """Yield the rows below the first `skipped` lines, one batch for each block.

        `width` is the number of cells in a data row, which trailing delimiters can make differ from
        the number of `columns`.
        """
        with _open_after(self.source, skipped) as text:
            for block, rest in self.source.blocks(text):
                cells = (
                    self._parse_with_polars(block, columns, hints)
                    if width == len(columns)
                    else None
                )
                if cells is None:
                    rows, skipped = self._parse_with_csv(block, rest, skipped, columns, width)
                else:
                    rows = RowBatch.numbered(cells, skipped)
                    skipped += cells.height
                yield drop_blank_rows(_unescape(rows) if "'" in block else rows)

    def _parse_with_polars(
        self, block: str, columns: list[str], hints: DtypeHints
    ) -> pl.DataFrame | None:
        """Return the cells of a regular block, or None if it needs the `csv` module."""
        data = block.encode()
        if not (n_rows := self._count_regular_rows(data, len(columns))):
            return None
        read = partial(
            pl.read_csv, data, has_header=False, separator=self.delimiter, quote_char=self.quotechar
        )
        as_text: dict[str, pl.DataType] = dict.fromkeys(columns, pl.String())
        if hints and self._may_be_padded(block):  # As an integer, 007 would lose its zeros.
            hints = {name: dtype for name, dtype in hints.items() if dtype.is_float()}
        for schema in [as_text | dict(hints), as_text] if hints else [as_text]:
            with suppress(pl.exceptions.ComputeError):
                cells = read(schema=schema)
                if cells.height == n_rows and _cells_are_valid(cells):
                    return cells
        return None

    def _may_be_padded(self, block: str) -> bool:
        start = rf"[\x{ord(self.delimiter):02x}{self.quotechar} \n]"
        return bool(pl.Series(["\n" + block]).str.contains(f"{start}0[0-9]").item())

    def _count_regular_rows(self, data: bytes, n_columns: int) -> int | None:
        """Return the number of lines if each is a row of `n_columns` cells, or else None."""
        if self.escapechar or self.delimiter == " " or not self.delimiter.isascii():
            return None
        if self.quotechar.encode() in data:
            q, sep = self.quotechar, rf"\x{ord(self.delimiter):02x}"
            quoted = rf"(?:{q}[^{q}\n]*{q})+"
            cell = rf"(?:{quoted}|[^{q}{sep}\n]*)"
            # Matching the block as one string is faster than splitting it into lines.
            block = pl.Series([data]).cast(pl.String)
            if not block.str.contains(rf"^(?:{cell}[{sep}\n])*$").item():
                return None
            data = block.str.replace_all(quoted, "").cast(pl.Binary).item()
        # With all else removed, regular rows leave the same delimiters and line end every time.
        row_separators = f"{self.delimiter * (n_columns - 1)}\n".encode()
        separators = data.translate(None, bytes(set(range(256)) - {ord(self.delimiter), ord("\n")}))
        n_rows = len(separators) // len(row_separators)
        return n_rows if separators == row_separators * n_rows else None

    def _parse_with_csv(
        self, block: str, rest: Iterator[str], skipped: int, columns: list[str], width: int
    ) -> tuple[RowBatch, int]:
        """Return the block's rows and the number of the last line read.

        A quoted cell can continue past the end of the block, into the lines `rest`.
        """
        end, table, lines = skipped + block.count("\n"), [], []
        records = self.records(chain(io.StringIO(block), rest), skipped)
        for record in records:
            if not (record.is_blank or self._fits(record, len(columns), width)):
                below = (each for each in records if not each.is_blank)
                self._check_footer([record, *islice(below, MAX_FOOTER_ROWS)], columns)
                break
            if not record.is_blank:
                table.append(record.cells + [""] * (len(columns) - len(record.cells)))
                lines.append(record.line)
            if record.last_line >= end:
                break
        cells = pl.DataFrame(
            {name: [row[index] or None for row in table] for index, name in enumerate(columns)},
            dict.fromkeys(columns, pl.String),
        )
        return RowBatch(cells, np.array(lines, np.int64)), record.last_line

    def _fits(self, record: _Record, n_columns: int, width: int) -> bool:
        cells = record.cells
        has_width = self.fills_short_rows or len(cells) in (width, n_columns)
        return has_width and not any(map(str.strip, cells[n_columns:]))

    def is_note(self, record: _Record) -> bool:
        """Tell whether this is several words with a space after any comma, or a line of symbols."""
        start, is_whole = record.cells[0], len(record.cells) == 1
        if is_whole and not any(map(str.isalnum, start)):
            return True
        is_split = not is_whole and re.search(rf"{re.escape(self.delimiter)}\S", record.text)
        return not is_split and len(start.split()) > 1 and any(map(str.isalpha, start))

    def _check_footer(self, records: list[_Record], columns: list[str]) -> None:
        """Refuse a row of the wrong length, unless it starts the notes that end the file."""
        (line, _, cells, _), n_columns = records[0], len(columns)
        location = f"{self.source.name}, line {line}"
        are_notes = all(len(each.cells) < n_columns and self.is_note(each) for each in records)
        if are_notes and len(records) <= MAX_FOOTER_ROWS:
            warn_of_footer(location, cells[0], len(records))
            return
        if len(cells) < n_columns:
            detail = (
                f"it ends at {quote(cells[-1])}, before column {quote(columns[len(cells)])}. "
                f"If only the last cells are missing, pass {argument('fill_short_rows', True)}"
            )
        elif not any(map(str.strip, cells[n_columns:])):
            detail = f"if it only ends in a spare one, pass {argument('fill_short_rows', True)}"
        else:
            detail = (
                f"{quote(cells[n_columns])} follows the last column, {quote(columns[-1])}. Quote a "
                "cell that holds the delimiter, or give every column a heading"
            )
        raise InputError(
            f"{location}: {plural(len(cells), 'cell')} where the table has {n_columns}, split at "
            f"{self.delimiter!r}; {detail}"
        )


def _unescape(rows: RowBatch) -> RowBatch:
    texts = (cells for cells in rows.cells if cells.dtype == pl.String)
    return RowBatch(rows.cells.with_columns(map(unescape_formulas, texts)), rows.lines)


def _cells_are_valid(cells: pl.DataFrame) -> bool:
    """Tell whether all text is within the length limit and all numbers are finite."""
    short = pl.col(pl.String).str.len_bytes().le(_MAX_CELL_CHARACTERS).all()
    return all(flag.item() for flag in cells.select(short, pl.col(pl.Float64).is_finite().all()))


def open_delimited(source: Source, options: ReadOptions, expected: Sequence[str]) -> TableFile:
    """Detect the dialect and the header, helped by the `expected` names, and return the table."""
    parser, skipped = _detect_dialect(source, options, expected)
    with _open_after(source, skipped) as text:
        records = parser.records(source.lines(text), skipped)
        nonblank = (record for record in records if not record.is_blank)
        top = list(islice(nonblank, HEADER_SEARCH_ROWS))
    if not top:
        raise InputError(f"{source.name} has no data rows")
    check_width(source.name, max(len(record.cells) for record in top))
    remarks = []
    if options.no_header:
        headings, body = [""] * len(top[0].cells), top
    else:
        texts = [record.unescaped for record in top]
        index = find_header(texts, expected)
        headings, body, skipped = texts[index], top[index + 1 :], top[index].last_line
        remarks += [f"header on line {top[index].line}"] if index else []
    body = [record for record in body if not parser.is_note(record)] or body
    if not options.no_header and _has_row_names(top[index], body):
        headings = ["", *headings]
    columns, width = name_columns(headings), _row_width(headings, body)
    return TableFile(
        source.name,
        "CSV",
        headings,
        partial(parser.batches, skipped, columns, width),
        options,
        parser.delimiter,
        remarks,
    )


def _has_row_names(header: _Record, body: list[_Record]) -> bool:
    """Tell whether each row starts with a name that has no heading, quoted as R writes it."""
    return (
        {len(record.cells) for record in body} == {len(header.cells) + 1}
        and all(record.text.startswith('"') for record in (header, *body))
        and len({record.cells[0] for record in body}) == len(body)
        and any(record.cells[-1] for record in body)
    )


def _row_width(headings: list[str], body: list[_Record]) -> int:
    """Return the number of cells that a data row should have.

    That is the header's width, unless only the header, or only the data, ends in delimiters.
    """
    widths = {len(record.cells) for record in body}
    if len(widths) == 1 and not any(map(str.strip, headings[min(widths) :])):
        return min(widths)
    return len(headings)


def _detect_dialect(
    source: Source, options: ReadOptions, expected: Sequence[str]
) -> tuple[_Parser, int]:
    """Return a parser for the file's dialect, and the number of lines to skip above the table."""
    delimiter, skipped = options.separator, options.skip_rows
    with _open_after(source, skipped) as text:
        sample = source.next_block(text, _SAMPLE_CHARACTERS)[: 2 * _SAMPLE_CHARACTERS]
        # UTF-7 can decode to lone surrogates, on which CleverCSV fails. Failing here, with the
        # file still open, reports them as an error of encoding.
        sample.encode()
    if declared := _SEP_LINE.match(sample):
        delimiter, skipped, sample = delimiter or declared[1], skipped + 1, sample[declared.end() :]
    if _SPACED_HEADER.match(sample):
        delimiter = delimiter or " "
    choices = delimiter or _delimiters_around(expected, sample) or _DELIMITERS
    if len(choices) == 1 and not re.search(r"['\\]", sample):  # Nothing is left to detect.
        return _Parser(source, choices, '"', None, options.fill_short_rows), skipped
    # CleverCSV fails on a NUL, and its time grows with the square of a word's length.
    found = clevercsv.Detector().detect(re.sub(r"\0|[\w./%+=-]{60,}", "x", sample), list(choices))
    found = found or clevercsv.dialect.SimpleDialect(None, None, None)
    quotechar = "'" if found.quotechar == "'" and opens_single_quote(sample) else '"'
    escapechar = "\\" if found.escapechar == "\\" else None
    delimiter = found.delimiter or choices[0]
    return _Parser(source, delimiter, quotechar, escapechar, options.fill_short_rows), skipped


def _delimiters_around(names: Sequence[str], sample: str) -> str:
    """Return the delimiters that stand next to one of the column `names` in `sample`.

    Such a match is almost surely in the header, so it is better evidence than the data rows.
    """
    name = "|".join(map(re.escape, names[-3:]))
    whole_cell = "(?im)(?:^|[{0}])[ \"']*(?:{1})[ \"']*(?:[{0}]|$)"
    matches = "".join(re.findall(whole_cell.format(_DELIMITERS, name), sample)) if names else ""
    return "".join(char for char in _DELIMITERS if char in re.sub(f"(?i){name}", "", matches))


@contextmanager
def _open_after(source: Source, n_lines: int) -> Iterator[IO[str]]:
    """Open the file's text, positioned after its first `n_lines` lines."""
    with source.open_text() as text:
        for _ in islice(source.lines(text), n_lines):
            pass
        yield text
