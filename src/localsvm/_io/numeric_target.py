"""Reads a target column as numbers, and decides whether a file asks for regression."""

from collections import Counter
from typing import Literal, NamedTuple, Self

import numpy as np
import polars as pl

from localsvm._io.cells import CellParser, clean_text
from localsvm._io.labels import FEW_CLASSES
from localsvm._io.table_file import RowBatch, TableFile
from localsvm._messages import argument, quote
from localsvm._table import (
    MISSING_WORDS,
    TextFormat,
    are_plain_numbers,
    has_fractions,
    spell_fractions,
    warn_of_data,
)
from localsvm._typing import Floats

#: "auto" regresses a target with fractions.
TaskChoice = Literal["auto", "classification", "regression"]


class TargetSummary(NamedTuple):
    """The size and the spread of a regression's target, which can be gathered batch by batch."""

    n_rows: int = 0
    mean: float = 0.0
    deviation: float = 0.0
    lowest: float = np.inf
    highest: float = -np.inf

    @classmethod
    def of(cls, y: Floats) -> Self:
        return cls(len(y), *map(float, (y.mean(), y.std(), y.min(), y.max()))) if len(y) else cls()

    def join(self, other: "TargetSummary") -> "TargetSummary":
        """The summary of the rows of both."""
        n_rows, gap = self.n_rows + other.n_rows, other.mean - self.mean
        share = other.n_rows / (n_rows or 1)
        within = (1 - share) * self.deviation**2 + share * other.deviation**2
        deviation = (within + share * (1 - share) * gap**2) ** 0.5
        extremes = min(self.lowest, other.lowest), max(self.highest, other.highest)
        return TargetSummary(n_rows, self.mean + share * gap, deviation, *extremes)


class NumberReader:
    """Parses a file's target column as the features' numbers are.

    `mark` is the decimal mark that the target had in training, which settles what the file leaves
    open.
    """

    def __init__(self, file: TableFile, target: str, mark: str | None = None) -> None:
        self._file, self._target = file, target
        # The other columns are there only to show the file's decimal mark.
        formats = dict.fromkeys(file.columns, TextFormat()) | {target: TextFormat("number", mark)}
        self._parser = CellParser(file, formats)
        #: The rows so far whose cell is neither missing nor a number, by its text.
        self.words = Counter[str]()

    @property
    def mark(self) -> str | None:
        """The decimal mark of the cells so far, if any depended on one."""
        return self._parser.formats[self._target].convention

    def read(self, rows: RowBatch) -> Floats:
        """(n_rows,) NaN where the cell is missing or is no number; infinity raises `InputError`."""
        values = self._parser.parse_numbers(rows, self._target)
        if (is_infinite := np.isinf(values)).any():
            problem = "is infinite, so it cannot be a target"
            raise self._file.bad_cell(rows, self._target, pl.Series(is_infinite), problem)
        if np.isnan(values).any():
            self.words.update(self._text(rows).filter(np.isnan(values)).drop_nulls())
        return values

    def read_strictly(self, rows: RowBatch) -> Floats:
        """As `read`, but a word raises `InputError`, unless it is one of a few among numbers."""
        values = self.read(rows)
        if self.words and not self._parser.holds_numbers(rows, self._target):
            is_word = self._text(rows).is_in([*self.words]).fill_null(False)
            problem = (
                f"is not a number; correct it, name it with {argument('missing')}, or predict "
                f"classes with {argument('task', 'classification')}"
            )
            if is_word.any():
                raise self._file.bad_cell(rows, self._target, is_word, problem)
        return values

    def is_regression(self, rows: RowBatch, task: TaskChoice) -> bool:
        """Whether `task`, for a target with these cells, is regression."""
        cells = rows.cells[self._target]
        if task != "auto" or not (cells.dtype.is_numeric() or cells.dtype == pl.String):
            return task == "regression"
        if cells.n_unique() <= FEW_CLASSES:
            return self._are_few_numbers(rows)
        values = self._parser.parse_numbers(rows, self._target)
        return has_fractions(values) and 2 * np.isfinite(values).sum() > self._text(rows).count()

    def _are_few_numbers(self, rows: RowBatch) -> bool:
        """So few values are classes, as 10% or 1.1 beside 1.10 are, unless plain numbers."""
        texts = self._text(rows).drop_nulls().unique().to_list()
        mark = self._file.options.decimal or ("," if self._file.delimiter == ";" else ".")
        if not spell_fractions(texts):
            return False
        if are_numbers := are_plain_numbers(texts, mark):
            message = (
                f"has fractions, so it is predicted as a number. If its {len(texts)} values "
                f"are classes, pass {argument('task', 'classification')}"
            )
        else:
            message = (
                f"has only {len(texts)} values, which may be codes, so each is a class. If they "
                f"are numbers, pass {argument('task', 'regression')}"
            )
        warn_of_data(f"Column {quote(self._target)} {message}.")
        return are_numbers

    def _text(self, rows: RowBatch) -> pl.Series:
        return clean_text(rows.cells[self._target], [*MISSING_WORDS, *self._file.options.missing])
