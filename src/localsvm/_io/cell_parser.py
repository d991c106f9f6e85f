"""Turns a file's raw cells into typed columns.

What a text means is decided in `_table`. This adds what only a file has: the user's options,
batches, and lines for messages. Polars casts plain numbers, which is far quicker.
"""

import math
import unicodedata
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from functools import cached_property

import numpy as np
import polars as pl

from localsvm._io.table_file import DtypeHints, RowBatch, TableFile, cast_to_text, is_text
from localsvm._messages import argument
from localsvm._table import (
    AMBIGUOUS_NUMBER,
    MISSING,
    MISSING_WORDS,
    CellError,
    StoredNumber,
    TextCells,
    TextFormat,
    as_texts,
    choose_marks,
    count_texts,
    from_polars,
    guess_readings,
    list_conventions,
    list_readings,
    looks_grouped,
    prove_convention,
    rests_on_lists,
    warn_of_doubts,
)
from localsvm._typing import Floats

#: The formats of a column that stays text, and of one that is declared categorical.
AS_TEXT, AS_CATEGORIES = TextFormat("text"), TextFormat("category")

# Enough rows to tell whether a column's values repeat.
_SAMPLE_ROWS = 1000
# Enough cells to tell whether a column holds numbers, and with which decimal mark.
_TELLING_CELLS = 10
_BAD_CELL_ADVICE = (
    f"correct it, name it with {argument('missing')}, or train with this column as "
    f"{argument('categorical')}"
)


def clean_text(cells: pl.Series, missing: Collection[str] = ()) -> pl.Series:
    """Return the cells as stripped text in NFC, with null where they are blank or in `missing`."""
    spellings = ["", *(unicodedata.normalize("NFC", each).strip().lower() for each in missing)]

    def clean(text: pl.Series) -> pl.Series:
        text = text.str.strip_chars().str.strip_chars_end("\0")
        if (text.str.len_bytes() != text.str.len_chars()).any():  # Slow, and ASCII needs none.
            text = text.str.normalize("NFC")
        is_missing = text.str.to_lowercase().is_in(spellings) if missing else text == ""
        return text.set(is_missing.fill_null(False), None)

    return _convert_distinct(cast_to_text(cells), clean)


def _convert_distinct(text: pl.Series, convert: Callable[[pl.Series], pl.Series]) -> pl.Series:
    """Return `convert(text)`. Where values repeat, converting each just once is far quicker."""
    if 2 * (sample := text.head(_SAMPLE_ROWS)).n_unique() > len(sample):
        return convert(text)
    new = convert(old := text.unique())
    is_changed = old.ne_missing(new)
    return (
        text.replace(old.filter(is_changed), new.filter(is_changed)) if is_changed.any() else text
    )


def find_padded_columns(cells: pl.DataFrame) -> set[str]:
    """Name the text columns that may hold codes such as 007 or 1.10, and so are never cast."""
    text = pl.col(pl.String).str
    has_version = text.ends_with(".10").any() & ~text.contains(r"\.0[0-9]$").any()
    found = cells.select(text.contains("^ *0[0-9]+ *$").any() | has_version)
    return {flag.name for flag in found if flag.item()}


class CellParser:
    """Parses batches of `file` into columns of these `formats`.

    A file is written in one way throughout, so a decimal mark or an order of dates that its cells
    prove overrules that in `formats`.
    """

    def __init__(self, file: TableFile, formats: Mapping[str, TextFormat]) -> None:
        self.file, self._formats = file, dict(formats)
        self._missing = [*MISSING_WORDS, *file.options.missing]
        codes = pl.Series(file.options.missing, dtype=pl.String).cast(pl.Float64, strict=False)
        self._missing_codes = codes.drop_nulls().to_list()  # Such as -999.
        self._given = {"number": file.options.decimal, "date": file.options.date_order}
        #: By name. Once a batch has been read by a convention, all later ones are.
        self._conventions: dict[str, str] = {}

    @property
    def formats(self) -> dict[str, TextFormat]:
        """As the batches so far were read."""
        return {
            name: format._replace(convention=self._conventions.get(name))
            for name, format in self._formats.items()
        }

    def hints(self, as_typed: Collection[str] = ()) -> DtypeHints:
        """Return the dtypes to pass to `TableFile.batches`, so that it parses numbers itself.

        They cover the columns that are plain numbers in the first batch, except those in
        `as_typed`, whose text the caller needs unchanged.
        """
        plain = self._cast(self._number_cells(self.file.first_batch), marks=".")
        return {name: values.dtype for name, values in plain.items() if name not in as_typed}

    def convert(self, rows: RowBatch) -> pl.DataFrame:
        """Return a column for each of `formats`. A cell that does not parse raises `InputError`."""
        plain = self.cast_plain(rows)
        return pl.DataFrame(
            {
                name: plain[name] if name in plain else self.parse(rows, name)
                for name in self._formats
            }
        )

    def cast_plain(self, rows: RowBatch, skip: Collection[str] = ()) -> dict[str, pl.Series]:
        """Return the number columns that are typed, or hold no unit, separator or odd word."""
        skip = {*skip, *rows.stored}
        columns = [cells for cells in self._number_cells(rows) if cells.name not in skip]
        plain = {cells.name: cells for cells in columns if not is_text(cells)}
        plain |= self._cast(columns, marks=".")
        rest = [clean_text(cells, self._missing) for cells in columns if cells.name not in plain]
        plain |= self._cast(rest, marks=".,")
        return {name: self._null_missing_codes(values) for name, values in plain.items()}

    def infer(self, rows: RowBatch, name: str) -> pl.Series:
        """Decide the format of a column of text from these rows, and return it parsed."""
        if self._formats[name] == AS_CATEGORIES:
            return self.parse(rows, name)
        self._conventions.pop(name, None)
        cells = self._find_texts(rows, name)
        counts = count_texts(cells)
        if not (readings := guess_readings(counts, self._given)):
            self._formats[name] = AS_TEXT
            return self.parse(rows, name)
        format, values = readings[0]
        self._formats[name] = format._replace(convention=None)
        is_spelled_twice = len(counts) < len(cells.texts)  # Once stored, and once as text.
        if len(readings) > 1 or is_spelled_twice:
            parsed = self._read(rows, name, cells)
        else:  # Guessing has parsed every text.
            parsed = self._to_column(name, format, cells, [*map(values.get, cells.texts)])
        warn_of_doubts(name, readings[0], counts, f"pass {argument('categorical', [name])}")
        return parsed

    def holds_numbers(self, rows: RowBatch, name: str) -> bool:
        """Tell whether `infer` would take these cells for numbers."""
        readings = guess_readings(count_texts(self._find_texts(rows, name)), self._given)
        return any(each.format.kind == "number" for each in readings)

    def parse(self, rows: RowBatch, name: str) -> pl.Series:
        """Return one column in its format. A cell that does not parse raises `InputError`."""
        cells, kind = rows.cells[name], self._formats[name].kind
        if kind == "category":
            return _to_categories(cells)
        if not is_text(cells):
            return self._null_missing_codes(cells)
        if kind == "text":
            return clean_text(cells)
        return self._read(rows, name, self._find_texts(rows, name))

    def parse_numbers(self, rows: RowBatch, name: str) -> Floats:
        """Return a number column as (n_rows,), with NaN for what is missing or is no number."""
        values = self.cast_plain(rows.with_cells([rows.cells[name]])).get(name)
        if values is None:
            codes, texts, _ = self._find_texts(rows, name)
            mark = self._conventions.get(name) or self._given["number"]
            numbers = list_readings(texts, "number", mark, len(texts))[0].values
            without_words = [text if text in numbers else "NA" for text in texts]
            values = self._read(rows, name, TextCells(codes, without_words))
        is_number = values.dtype.is_numeric() or values.dtype == pl.Boolean
        return values.cast(pl.Float64).to_numpy() if is_number else np.full(len(rows), np.nan)

    def _find_texts(self, rows: RowBatch, name: str) -> TextCells:
        """Return a column's filled cells in the form in which a frame's are read."""
        codes, texts, _ = as_texts(from_polars(clean_text(rows.spelled(name), self._missing)))
        if name in rows.stored:
            places, numbers, _ = as_texts(from_polars(rows.stored[name].cast(pl.String)))
            codes = np.where(places == MISSING, codes, places + len(texts))
            texts += map(StoredNumber, numbers)
        return TextCells(codes, texts)

    def _number_cells(self, rows: RowBatch) -> list[pl.Series]:
        present = set(rows.cells.columns)
        names = (name for name, each in self._formats.items() if each.kind == "number")
        return [rows.spelled(name) for name in names if name in present]

    def _cast(self, columns: list[pl.Series], marks: Iterable[str]) -> dict[str, pl.Series]:
        """Cast the columns of whole numbers, and those whose decimal mark is one of `marks`."""
        plain = _cast_where_exact(columns, pl.Int64)
        for mark in marks:
            rest = [c for c in columns if c.dtype == pl.String and c.name not in plain]
            if mark == ",":
                rest = [cells.str.replace_many([",", "."], [".", ","]) for cells in rest]
            for name, values in _cast_where_exact(rest, pl.Float64).items():
                if mark == (self._find_convention(name) or (self._assumes_point(name) and ".")):
                    plain[name], self._conventions[name] = values, mark
        return plain

    def _read(self, rows: RowBatch, name: str, cells: TextCells) -> pl.Series:
        """Return the column `name` parsed, by the file's convention if it needs one."""
        format = self._formats[name]
        is_open = bool(list_conventions(cells.texts, format.kind))
        # 24-Jan-31 needs no order, but obeys one that puts the year first.
        is_open |= "ymd" in (self._given.get(format.kind), format.convention)
        format = format._replace(convention=self._find_convention(name) if is_open else None)
        needs_mark = is_open and format.kind == "number" and not format.convention
        if format.convention == "," and (self._given["number"] or self._suggests_comma):
            format = format._replace(signs=format.signs + ".")  # Then 1.200 is not in doubt.
        try:
            values = format.read(cells.texts, not needs_mark or self._assumes_point(name))
        except CellError as error:
            option = "date_order" if format.kind == "date" else "decimal"
            if choices := " or ".join(argument(option, each) for each in error.choices):
                complaint = f"is ambiguous; settle it with {choices}"
            else:
                complaint = f"is {error.problem}; {_BAD_CELL_ADVICE}"
            is_bad = pl.Series(cells.codes == cells.texts.index(error.text))
            raise self.file.bad_cell(rows, name, is_bad, complaint) from None
        return self._to_column(name, format, cells, values)

    def _to_column(
        self, name: str, format: TextFormat, cells: TextCells, numbers: Sequence[float | None]
    ) -> pl.Series:
        """Return the cells with each text replaced by its number, which `format` has read."""
        if format.convention:
            self._conventions[name] = format.convention
        by_row = np.array([*numbers, np.nan], np.float64)[cells.codes]
        values = pl.Series(name, by_row, nan_to_null=True)
        if format.kind == "date":
            dtype = pl.Datetime("us", "UTC" if format.has_zone else None)
            return (values * 1e6).round().cast(pl.Int64).cast(dtype)
        if format.kind == "boolean":
            return values.cast(pl.Boolean)
        return self._null_missing_codes(values)

    def _find_convention(self, name: str) -> str | None:
        """Return a column's decimal mark or order of dates, by the first source that tells it."""
        format = self._formats[name]
        if known := self._conventions.get(name) or self._given.get(format.kind):
            return known
        if format.kind != "date":
            return self._find_mark(name)
        for rows in self.file.batches():
            if order := prove_convention(self._find_texts(rows, name).texts, "date"):
                return order
        return format.convention

    def _find_mark(self, name: str) -> str | None:
        mark, own = self._marks[name], (self._shown_marks.get(name), self._formats[name].convention)
        if mark != "," or mark in own or self.file.delimiter == ";":
            return mark
        lenders = [other for other, shown in self._shown_marks.items() if shown == ","]
        if self.file.delimiter == ",":  # There, any cell with a comma is as likely a list.
            lenders = []
        if any(self._formats[other].convention == "," for other in lenders):
            return mark
        proofs = [text for other in lenders for text in self._marked_samples[other]]
        proofs += [text for other in lenders for text in self._sample(other)]
        return None if rests_on_lists(self._sample(name), proofs) else mark

    def _assumes_point(self, name: str) -> bool:
        """Whether 1.234 has a decimal point where nothing tells."""
        return not (self._suggests_comma or looks_grouped(self._sample(name)))

    def _sample(self, name: str) -> list[str]:
        cells = self.file.first_batch.spelled(name)
        return cells.drop_nulls().head(_SAMPLE_ROWS).to_list() if is_text(cells) else []

    @property
    def _suggests_comma(self) -> bool:
        return self.file.delimiter == ";" or "," in self._shown_marks.values()

    @cached_property
    def _marks(self) -> dict[str, str | None]:
        trained = {name: format.convention for name, format in self._formats.items()}
        return choose_marks(self._shown_marks, trained)

    @cached_property
    def _shown_marks(self) -> dict[str, str | None]:
        """The decimal mark that each column proves."""
        samples = self._marked_samples
        return {name: prove_convention(texts, "number") for name, texts in samples.items()}

    @cached_property
    def _marked_samples(self) -> dict[str, list[str]]:
        """Each column's telling cells, in the first batch in which any proves a decimal mark."""
        for rows in self.file.batches():
            samples = _sample_marked_columns(self._number_cells(rows))
            if any(prove_convention(texts, "number") for texts in samples.values()):
                return samples
        return {}

    def _null_missing_codes(self, cells: pl.Series) -> pl.Series:
        """Replace the numbers that the user declared missing, such as -999, by null."""
        if not (self._missing_codes and cells.dtype.is_numeric()):
            return cells
        return cells.set(cells.cast(pl.Float64).is_in(self._missing_codes).fill_null(False), None)


def _cast_where_exact(columns: list[pl.Series], dtype: type[pl.DataType]) -> dict[str, pl.Series]:
    """Cast the text columns in which Polars reads every cell as a finite `dtype`; omit the rest."""
    text = pl.DataFrame([cells for cells in columns if cells.dtype == pl.String])
    cast = zip(text, text.cast(dtype, strict=False), strict=True)
    # Summing is the fastest check for NaN and infinity.
    return {
        values.name: values
        for cells, values in cast
        if values.null_count() == cells.null_count()
        and math.isfinite(values.sum())
        and not _has_rounded_integers(cells, values)
    }


def _has_rounded_integers(cells: pl.Series, values: pl.Series) -> bool:
    is_huge = values.dtype.is_float() and values.abs().ge(2.0**63).any()
    return is_huge and not cells.str.contains("[.eE]").any()


def _sample_marked_columns(columns: list[pl.Series]) -> dict[str, list[str]]:
    """Return the first cells of each column that may prove a mark, and the first that may do so."""
    text = pl.DataFrame([cells for cells in columns if cells.dtype == pl.String])
    may_prove = pl.all().str.contains("[.,]") & ~pl.all().str.contains(AMBIGUOUS_NUMBER)
    return {
        cells.name: [*cells.drop_nulls()[:_TELLING_CELLS], *cells.filter(mask)[:_TELLING_CELLS]]
        for cells, mask in zip(text, text.select(may_prove), strict=True)
        if mask.any()
    }


def _to_categories(cells: pl.Series) -> pl.Series:
    """Turn any cells into categories; the number 1.0 becomes "1", as a CSV file would have it."""
    if is_text(cells):
        return clean_text(cells).cast(pl.Categorical)
    text = cast_to_text(cells.fill_nan(None) if cells.dtype.is_float() else cells)
    return text.str.strip_suffix(".0").cast(pl.Categorical)
