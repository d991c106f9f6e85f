"""Reads a target column: as classes, which keep the file's spelling, or as numbers."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any, Literal, NamedTuple, Self

import numpy as np
import polars as pl
from numpy.typing import NDArray

from localsvm._io.cell_parser import CellParser, clean_text
from localsvm._io.headings import decode_argument, normalize_name
from localsvm._io.table_file import RowBatch, TableFile
from localsvm._messages import argument, plural, quote, quote_some, warn_of_data
from localsvm._table import (
    MISSING_WORDS,
    TextFormat,
    are_plain_numbers,
    has_fractions,
    match_labels,
    parse_number,
    spell_fractions,
)
from localsvm._typing import Floats
from localsvm.errors import InputError

#: A target with more distinct values than this holds amounts or identifiers, and is refused.
MAX_CLASSES = 1_000
#: Up to this many values may well be classes, even if they are numbers.
FEW_CLASSES = 20
REGRESSION_HINT = f"To predict them as numbers, pass {argument('task', 'regression')}"

#: Lower-case spellings of a missing label. "None" and "-" are left out: they are often classes.
MISSING_LABELS = sorted(MISSING_WORDS - {"none", "-"})

# From so many rows, and this share of them, a word such as NA may well be a class.
_COMMON_ROWS, _COMMON_SHARE = 10, 0.05
_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,17}")
_WHOLE_NUMBER = re.compile(r"\+?(-?[0-9]+)(?:\.0*)?")

#: "auto" regresses a target with fractions.
TaskChoice = Literal["auto", "classification", "regression"]


def list_missing_labels(file: TableFile, is_categorical: bool) -> list[str]:
    """Return the spellings of a missing label. A format that has its own null needs none."""
    has_null = file.format in ("Parquet", "JSON Lines", "ARFF")
    return [*([] if has_null or is_categorical else MISSING_LABELS), *file.options.missing]


def check_unlabelled(cells: pl.Series, y: NDArray[Any], declared: Collection[str]) -> None:
    """Ask about a word that is common in the `cells` without a label, if the classes are words."""
    words = label_text(cells, declared).drop_nulls().alias("word").value_counts(sort=True)
    for word, count in words.iter_rows():
        is_common = count >= max(_COMMON_ROWS, _COMMON_SHARE * (len(cells) + len(y)))
        if is_common and word.isalpha() and y.dtype.kind == "U":
            raise InputError(
                f"Column {quote(cells.name)} holds {quote(word)} in {plural(count, 'row')}. If "
                f"that is a class, pass {argument('categorical', [cells.name])}; if those rows "
                f"have no label, {argument('missing', word)}"
            )


def label_text(cells: pl.Series, missing: Collection[str]) -> pl.Series:
    """Return each row's label as text, with null where it is blank or one of `missing`."""
    if cells.dtype.is_nested() or cells.dtype == pl.Binary:
        raise InputError(f"Column {quote(cells.name)} holds {cells.dtype}, not class labels")
    return clean_text(cells, missing)


def to_class_labels(text: pl.Series, dtype: pl.DataType, may_regress: bool) -> NDArray[Any]:
    """Return `y`, of shape (n_rows,), from the labels' `text` and their `dtype` in the file."""
    counts = dict(text.alias("label").value_counts().iter_rows())
    spellings, classes = classes_from_counts(text.name, counts, dtype, may_regress)
    labels: NDArray[Any] = classes[text.cast(pl.Enum(spellings)).to_physical().to_numpy()]
    return labels


def classes_from_counts(
    column: str, counts: Mapping[str, int], dtype: pl.DataType, may_regress: bool
) -> tuple[list[str], NDArray[Any]]:
    """Return the distinct spellings of the labels, commonest first, and the class of each.

    `counts` is the number of rows with each spelling, and `dtype` the type of `column` in the file.
    The classes have shape (n_spellings,), and repeat where two spellings mean the same number. Too
    many classes raise `InputError`. `may_regress` says that the user could ask for regression.
    """
    spellings = sorted(counts, key=lambda label: (-counts[label], label))
    _check_class_count(column, spellings, sum(counts.values()), may_regress)
    # `+1`, `1` and `1.0` are one class, which keeps its commonest spelling.
    commonest: dict[str, str] = {}
    merged = [commonest.setdefault(_strip_plus_and_decimals(label), label) for label in spellings]
    _warn_of_case_variants(commonest.values())
    return spellings, _to_array(merged, dtype)


def _to_array(spellings: list[str], dtype: pl.DataType) -> NDArray[Any]:
    """Return the labels as booleans, floats or integers where nothing is lost, or else as text."""
    if dtype == pl.Boolean:
        return np.array([label == "true" for label in spellings])
    if dtype.is_float() and all(_WHOLE_NUMBER.fullmatch(label) for label in spellings):
        return np.array(spellings, np.float64)
    return np.array(spellings, np.int64 if all(map(_INTEGER.fullmatch, spellings)) else str)


def _strip_plus_and_decimals(label: str) -> str:
    return whole[1] if (whole := _WHOLE_NUMBER.fullmatch(label)) else label


def _check_class_count(column: str, spellings: list[str], n_rows: int, may_regress: bool) -> None:
    """Refuse, or warn of, a target with so many values that they may not be classes."""
    if len(spellings) <= FEW_CLASSES:
        return
    found = f"Column {quote(column)} has {len(spellings):,} different values"
    are_numbers = may_regress and all(
        parse_number(text) is not None for text in spellings[:FEW_CLASSES]
    )
    hint = f". {REGRESSION_HINT}" if are_numbers else ""
    if len(spellings) > MAX_CLASSES:
        raise InputError(
            f"{found}, above the limit of {MAX_CLASSES:,} classes; the target must hold classes, "
            f"not amounts or identifiers{hint}"
        )
    if hint or len(spellings) > n_rows / 2:
        doubt = f", which are taken as classes{hint}." if hint else ". Does it really hold classes?"
        warn_of_data(f"{found} in {n_rows:,} rows{doubt}")


def _warn_of_case_variants(classes: Iterable[str]) -> None:
    groups: dict[str, list[str]] = {}
    for label in classes:
        groups.setdefault(normalize_name(label), []).append(label)
    if variants := [label for group in groups.values() if len(group) > 1 for label in group]:
        message = f"Labels that differ only in case are taken as different: {quote_some(variants)}."
        warn_of_data(message)


def find_classes(labels: Sequence[str], classes: Iterable[Any]) -> list[int]:
    """Return `match_labels` as a list, for labels from a file or from the command line."""
    indices: list[int] = match_labels(map(decode_argument, labels), classes).tolist()
    return indices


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
