"""Infers the kind of each column, and parses raw cells into numbers, dates, booleans or text."""

import math
from collections.abc import Collection, Iterable, Mapping
from functools import cached_property
from typing import Literal

import polars as pl

from localsvm._io.dates import DATE_ORDERS, likely_orders, needs_order, parse_dates
from localsvm._io.numbers import DECIMAL_MARKS, is_number, parse_numbers, proven_decimal_marks
from localsvm._io.table_file import DtypeHints, RowBatch, TableFile, cast_to_text, is_text

#: "category" is for a column that the user or the file's own dtypes declare categorical.
CellKind = Literal["number", "date", "boolean", "text", "category"]

#: Lower-case spellings of a missing value. Text columns keep them: "NA" may be North America.
MISSING_SPELLINGS = [
    *("na", "n/a", "#n/a", "<na>", "nan", "nat", "null", "none"),
    *("?", "-", ".", "\\n"),
]

_BOOLEANS = {"true": True, "false": False}
_OTHER_BOOLEANS = {"1": True, "0": False, "yes": True, "no": False}
# Cells sampled to infer a column's kind. More would cost time and rarely change the majority.
_SAMPLE_CELLS = 5_000
_BAD_CELL_ADVICE = (
    "; correct it, name it with --missing, or train with this column as --categorical"
)


def clean_text(cells: pl.Series, missing: Collection[str] = ()) -> pl.Series:
    """Return the cells as stripped text, with null where they are blank or one of `missing`."""
    text = cast_to_text(cells).str.strip_chars().str.strip_chars_end("\0")
    spellings = ["", *(spelling.strip().lower() for spelling in missing)]
    is_missing = text.str.to_lowercase().is_in(spellings) if missing else text == ""
    return text.set(is_missing.fill_null(False), None)


def infer_kinds(file: TableFile, columns: Iterable[str]) -> dict[str, CellKind]:
    """Return the kind of each of `columns`, by name.

    The kind is that of most cells in the first batch where the column has values. A column without
    any value is a number column.
    """
    kinds: dict[str, CellKind | None] = dict.fromkeys(columns)
    for rows in file.batches():
        pending = [rows.cells[name] for name, kind in kinds.items() if kind is None]
        plain = _cast_where_exact(pending, pl.Float64)
        padded = _zero_padded_columns(pending)
        for cells in pending:
            if cells.name in padded:
                kinds[cells.name] = "text"
            elif cells.name in plain and cells.null_count() < len(cells):
                kinds[cells.name] = "number"
            else:
                kinds[cells.name] = _infer_kind(cells, file.options.missing)
        if all(kinds.values()):
            break
    return {name: kind or "number" for name, kind in kinds.items()}


def _zero_padded_columns(columns: list[pl.Series]) -> set[str]:
    """Name the columns of codes such as 007 and 123: equally long, some with a leading zero."""
    text = pl.DataFrame([cells for cells in columns if cells.dtype == pl.String])
    found = text.select(pl.all().str.contains("^ *0[0-9]+ *$").any())
    codes = (
        clean_text(text[flag.name], MISSING_SPELLINGS).drop_nulls() for flag in found if flag.item()
    )
    return {cells.name for cells in codes if cells.str.len_chars().n_unique() == 1}


def _infer_kind(cells: pl.Series, missing: Collection[str]) -> CellKind | None:
    """Return the kind of most of the cells, or None if all are missing."""
    if cells.dtype != pl.String:
        return "category" if cells.dtype in (pl.Categorical, pl.Enum) else "number"
    text = clean_text(cells, [*MISSING_SPELLINGS, *missing]).drop_nulls()
    if text.is_empty():
        return None
    text = text.gather_every(1 + len(text) // _SAMPLE_CELLS)
    if _is_mostly(text, is_number(text)):
        return "number"
    if text.str.to_lowercase().is_in(list(_BOOLEANS)).all():
        return "boolean"
    # Version numbers such as 1.2.10 are not dates.
    may_be_date = text.str.contains("[0-9]{2}") & ~text.str.contains(r"^[0-9]\.[0-9]+\.[0-9]{2}$")
    if may_be_date.any():
        candidates = [parse_dates(text, order).is_not_null() for order in likely_orders(text)]
        if any(_is_mostly(text, may_be_date & is_date) for is_date in candidates):
            return "date"
    return "text"


def _is_mostly(text: pl.Series, fits: pl.Series) -> bool:
    """Tell whether the mask `fits` holds for most cells, or for most of many distinct values.

    The second test is for a number column that one word, such as "unknown", fills by half.
    """
    n_fitting = text.filter(fits).n_unique()
    return 2 * fits.sum() > len(text) or (n_fitting >= 10 and n_fitting > 0.8 * text.n_unique())


def _cast_where_exact(columns: list[pl.Series], dtype: type[pl.DataType]) -> dict[str, pl.Series]:
    """Cast the text columns in which Polars reads every cell as a finite `dtype`; omit the rest."""
    text = pl.DataFrame([cells for cells in columns if cells.dtype == pl.String])
    cast = zip(text, text.cast(dtype, strict=False), strict=True)
    # Summing is the fastest check for NaN and infinity.
    return {
        values.name: values
        for cells, values in cast
        if values.null_count() == cells.null_count() and math.isfinite(values.sum())
    }


class CellParser:
    """Parses batches of `file` into columns of the given `kinds`.

    If a batch leaves the decimal mark or the order of a date ambiguous, the rest of the file is
    searched for a cell that decides it.
    """

    def __init__(self, file: TableFile, kinds: Mapping[str, CellKind]) -> None:
        self.file, self.kinds = file, kinds
        self._missing = [*MISSING_SPELLINGS, *file.options.missing]
        codes = pl.Series(file.options.missing, dtype=pl.String).cast(pl.Float64, strict=False)
        self._missing_codes = codes.drop_nulls().to_list()  # Such as -999.
        self._number_columns = [name for name, kind in kinds.items() if kind == "number"]
        self._date_orders: dict[str, list[str]] = {}

    def hints(self, as_typed: Collection[str] = ()) -> DtypeHints:
        """Return the dtypes to pass to `TableFile.batches`, so that it parses numbers itself.

        They cover the columns that are plain numbers in the first batch, except those in
        `as_typed`, whose text the caller needs unchanged.
        """
        plain = self._plain_number_columns(self.file.first_batch)
        return {name: values.dtype for name, values in plain.items() if name not in as_typed}

    def convert(self, rows: RowBatch) -> pl.DataFrame:
        """Return a column for each of `kinds`. A cell that does not parse raises `InputError`."""
        columns = self._plain_number_columns(rows)
        for name in (name for name in self.kinds if name not in columns):
            columns[name] = self._convert_column(rows, name)
        return pl.DataFrame({name: columns[name] for name in self.kinds})

    def _plain_number_columns(self, rows: RowBatch) -> dict[str, pl.Series]:
        plain = self._cast_plain_numbers([rows.cells[name] for name in self._number_columns])
        return {name: self._null_missing_codes(values) for name, values in plain.items()}

    def _convert_column(self, rows: RowBatch, name: str) -> pl.Series:
        cells, kind = rows.cells[name], self.kinds[name]
        if kind in ("text", "category") and is_text(cells):
            text = clean_text(cells).str.normalize("NFC")
            return text.cast(pl.Categorical) if kind == "category" else text
        if not is_text(cells):
            return _to_categories(cells) if kind == "category" else self._null_missing_codes(cells)
        text = clean_text(cells, self._missing)
        read = {
            "number": self._parse_number_column,
            "date": self._parse_date_column,
            "boolean": self._parse_boolean_column,
        }[kind]
        values = read(rows, text)
        if (is_bad := values.is_null() & text.is_not_null()).any():
            raise self.file.bad_cell(
                rows, name, is_bad, f"is not a {kind} like the rest{_BAD_CELL_ADVICE}"
            )
        return values

    def _null_missing_codes(self, cells: pl.Series) -> pl.Series:
        """Replace the numbers that the user declared missing, such as -999, by null."""
        if not (self._missing_codes and cells.dtype.is_numeric()):
            return cells
        values = cells.cast(pl.Float64)
        return values.set(values.is_in(self._missing_codes).fill_null(False), None)

    def _cast_plain_numbers(self, columns: list[pl.Series]) -> dict[str, pl.Series]:
        """Cast the columns that need no handling of units or separators; omit the rest."""
        whole = _cast_where_exact(columns, pl.Int64)
        floats = _cast_where_exact([c for c in columns if c.name not in whole], pl.Float64)
        return whole | floats if floats and self._file_decimal_mark(".") == "." else whole

    def _parse_number_column(self, rows: RowBatch, text: pl.Series) -> pl.Series:
        # Regular expressions are slow, so first try a plain cast with either decimal mark.
        if plain := self._cast_plain_numbers([text]):
            return plain[text.name]
        if self._proven_decimal_marks == {","}:
            swapped = text.str.replace_many([",", "."], [".", ","])
            if plain := _cast_where_exact([swapped], pl.Float64):
                return plain[text.name]
        marks = self.file.options.decimal or DECIMAL_MARKS
        candidates = _most_complete({mark: parse_numbers(text, mark) for mark in marks})
        if not (differs := _cells_that_differ(candidates)).any():
            return next(iter(candidates.values()))
        if mark := self._file_decimal_mark("," if "," in text.filter(differs)[0] else "."):
            return candidates[mark]
        problem = "is ambiguous; name the decimal mark with --decimal . or --decimal ,"
        raise self.file.bad_cell(rows, text.name, differs, problem)

    def _file_decimal_mark(self, seen: str) -> str | None:
        """Return the decimal mark for a cell such as 1,234 that contains `seen`, or None."""
        if len(marks := self._proven_decimal_marks) == 1:
            return next(iter(marks))
        # Assume a decimal point, unless semicolons between cells suggest a decimal comma.
        return "." if not marks and seen == "." and self.file.delimiter != ";" else None

    @cached_property
    def _proven_decimal_marks(self) -> set[str]:
        """The user's decimal mark, or else those of the first batch with unambiguous cells."""
        if self.file.options.decimal:
            return {self.file.options.decimal}
        for rows in self.file.batches():
            columns = [rows.cells[name] for name in self._number_columns]
            text = pl.concat([cells.cast(pl.String) for cells in columns if is_text(cells)])
            if marks := proven_decimal_marks(text):
                return marks
        return set()

    def _parse_date_column(self, rows: RowBatch, text: pl.Series) -> pl.Series:
        if not needs_order(text).any():
            return parse_dates(text, DATE_ORDERS[0])
        if text.name not in self._date_orders:
            self._date_orders[text.name] = self._find_date_orders(text.name)
        candidates = {order: parse_dates(text, order) for order in self._date_orders[text.name]}
        if (differs := _cells_that_differ(candidates)).any():
            choices = " or ".join(f"--date-order {order}" for order in candidates)
            problem = f"is an ambiguous date; settle it with {choices}"
            raise self.file.bad_cell(rows, text.name, differs, problem)
        return next(iter(candidates.values()))

    def _find_date_orders(self, name: str) -> list[str]:
        """Return the orders of day, month and year that fit the column best."""
        orders: list[str] = [self.file.options.date_order] if self.file.options.date_order else []
        for rows in self.file.batches():
            if len(orders) == 1:
                break
            text = clean_text(rows.cells[name]).unique()
            if not (text := text.filter(needs_order(text))).is_empty():
                orders = list(
                    _most_complete({o: parse_dates(text, o) for o in orders or likely_orders(text)})
                )
        return orders

    def _parse_boolean_column(self, _: RowBatch, text: pl.Series) -> pl.Series:
        spellings = _BOOLEANS | _OTHER_BOOLEANS
        return text.str.to_lowercase().replace_strict(
            spellings, default=None, return_dtype=pl.Boolean
        )


def _to_categories(cells: pl.Series) -> pl.Series:
    """Turn numbers or dates into categories; 1.0 becomes "1", as a CSV file would have it."""
    text = cast_to_text(cells.fill_nan(None) if cells.dtype.is_float() else cells)
    return text.str.strip_suffix(".0").cast(pl.Categorical)


def _most_complete(candidates: dict[str, pl.Series]) -> dict[str, pl.Series]:
    """Keep the candidate parses of a column that leave the fewest cells null."""
    fewest = min(values.null_count() for values in candidates.values())
    return {key: values for key, values in candidates.items() if values.null_count() == fewest}


def _cells_that_differ(candidates: dict[str, pl.Series]) -> pl.Series:
    """Return a mask of the cells on which the candidate parses of a column disagree."""
    first = next(iter(candidates.values()))
    differences = {key: values != first for key, values in candidates.items()}
    return pl.DataFrame(differences).select(pl.any_horizontal(pl.all())).to_series()
