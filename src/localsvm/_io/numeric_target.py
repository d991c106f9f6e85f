"""Reads a target column as numbers, and decides whether a file asks for regression."""

from typing import Literal, NamedTuple, Self

import numpy as np
import polars as pl

from localsvm._io.cells import CellParser, clean_text
from localsvm._io.table_file import RowBatch, TableFile, is_text
from localsvm._table import MISSING_WORDS, TextFormat, guess_readings, has_fractions
from localsvm._typing import Floats

#: "auto" regresses a target with fractions.
TaskChoice = Literal["auto", "classification", "regression"]

# Enough of a column's distinct texts to tell whether they are numbers.
_SAMPLE_SIZE = 2000


class TargetSummary(NamedTuple):
    """Of some rows' numbers."""

    n_rows: int = 0
    mean: float = 0.0
    deviation: float = 0.0
    lowest: float = np.inf
    highest: float = -np.inf

    @classmethod
    def of(cls, y: Floats) -> Self:
        return cls(len(y), *map(float, (y.mean(), y.std(), y.min(), y.max()))) if len(y) else cls()

    def join(self, other: "TargetSummary") -> "TargetSummary":
        """Of the rows of both."""
        n_rows, gap = self.n_rows + other.n_rows, other.mean - self.mean
        share = other.n_rows / (n_rows or 1)
        within = (1 - share) * self.deviation**2 + share * other.deviation**2
        deviation = (within + share * (1 - share) * gap**2) ** 0.5
        extremes = min(self.lowest, other.lowest), max(self.highest, other.highest)
        return TargetSummary(n_rows, self.mean + share * gap, deviation, *extremes)


class NumberReader:
    """Parses a file's target column as the features' numbers are."""

    def __init__(self, file: TableFile, target: str) -> None:
        self._file, self._target = file, target
        self._parser = CellParser(file, {target: TextFormat()})

    def read(self, rows: RowBatch) -> Floats:
        """(n_rows,) NaN where the cell is missing or is no number; infinity raises `InputError`."""
        values = self._parser.parse_numbers(rows, self._target)
        if (is_infinite := np.isinf(values)).any():
            problem = "is infinite, so it cannot be a target"
            raise self._file.bad_cell(rows, self._target, pl.Series(is_infinite), problem)
        return values

    def read_strictly(self, rows: RowBatch) -> Floats:
        """As `read`, but a word raises `InputError`, unless it is one of a few among numbers."""
        values = self.read(rows)
        if np.isnan(values).any():
            is_word = self._text(rows).is_not_null() & pl.Series(np.isnan(values))
            if is_word.any() and not self._guess(rows):
                problem = "is not a number, as a regression's target must be"
                raise self._file.bad_cell(rows, self._target, is_word, problem)
        return values

    def is_regression(self, rows: RowBatch, task: TaskChoice) -> bool:
        """Whether `task`, for a target with these cells, is regression."""
        if task != "auto":
            return task == "regression"
        cells = rows.cells[self._target]
        if not (cells.dtype.is_numeric() or (is_text(cells) and self._guess(rows))):
            return False
        return has_fractions(self._parser.parse_numbers(rows, self._target))

    def _text(self, rows: RowBatch) -> pl.Series:
        return clean_text(rows.cells[self._target], [*MISSING_WORDS, *self._file.options.missing])

    def _guess(self, rows: RowBatch) -> bool:
        """Whether a feature with these cells would be one of numbers."""
        counts = self._text(rows).drop_nulls().alias("text").value_counts(sort=True)
        given = {"number": self._file.options.decimal}
        readings = guess_readings(dict(counts.head(_SAMPLE_SIZE).iter_rows()), given)
        return bool(readings) and readings[0].format.kind == "number"
