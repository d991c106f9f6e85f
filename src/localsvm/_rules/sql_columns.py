"""Writes the conditions on one column as SQL, for the type in which it is stored."""

import math
import re
import string
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from datetime import datetime, timedelta
from itertools import compress
from typing import Any, Literal

import numpy as np

from localsvm._rules.column_types import ColumnType
from localsvm._rules.matching import TextColumn, as_number
from localsvm._rules.sql_dialects import SPACES, Dialect
from localsvm._rules.syntax import Comparison, Condition, Value
from localsvm._table import BOOLEAN_WORDS, MISSING_WORDS, ColumnKind, match_texts, tidy
from localsvm.errors import InputError

_ASCII_LOWER = str.maketrans(string.ascii_uppercase, string.ascii_lowercase)
_KINDS: dict[ColumnType, ColumnKind] = {ColumnType.DATE: "date", ColumnType.BOOLEAN: "boolean"}


#: The method of `Dialect` that gives the form in which texts are compared.
Key = Literal["text", "spaced", "folded"]


def to_key(text: str, key: Key = "folded") -> str:
    """What that method does in the database."""
    if key != "text":
        text = re.sub(SPACES, " ", text).strip(" ")
    return text.translate(_ASCII_LOWER) if key == "folded" else text


def write_test(sql: str, operator: str, literals: Iterable[str]) -> str:
    """Compare an expression with values by an operator of the rules. NULL fails every test."""
    values = list(dict.fromkeys(literals))
    is_negated = operator in ("!=", "not in")
    if not values:
        return f"{sql} IS NOT NULL" if is_negated else "1 = 0"
    if len(values) > 1:
        return f"{sql} {'NOT IN' if is_negated else 'IN'} ({', '.join(values)})"
    return f"{sql} {'<>' if is_negated else operator.replace('in', '=')} {values[0]}"


def refusal(name: str, content: str, wanted: str) -> InputError:
    return InputError(
        f"Cannot write SQL: column {name!r} holds {content}. Convert it to {wanted} in the "
        "database, and pass to_sql a table like it."
    )


class TypedColumn:
    """A column of numbers, booleans, dates, times of day or durations."""

    def __init__(self, name: str, dialect: Dialect, column_type: ColumnType) -> None:
        self._dialect, self._type = dialect, column_type
        self._is_whole = column_type in (ColumnType.INTEGER, ColumnType.BOOLEAN)
        sql = dialect.name(name)
        match column_type:
            case ColumnType.INTEGER:
                self.value = dialect.integer(sql)
            case ColumnType.BOOLEAN:
                self.value = f"CAST({sql} AS INTEGER)"
            case ColumnType.DATE:
                self.value = dialect.timestamp(sql)
            case ColumnType.TIME | ColumnType.DURATION:
                if (seconds := dialect.seconds(sql, column_type)) is None:
                    raise refusal(name, "durations, which this database lacks", "seconds")
                self.value = seconds
            case _:
                self.value = dialect.without_nan(dialect.double(sql))

    @property
    def double(self) -> str:
        """Its value in arithmetic."""
        return self._dialect.double(self.value) if self._is_whole else self.value

    def condition(self, condition: Condition) -> str:
        if not condition.constants:
            return f"{self.value} {condition.operator.replace('missing', 'null').upper()}"
        values = [self._convert(constant.value) for constant in condition.constants]
        if self._is_whole and not condition.needs_numbers:
            # One float in a list would have the database round all its integers.
            values = [int(v) for v in values if isinstance(v, int | float) and v % 1 == 0]
        literals = (self._dialect.literal(value) for value in values if value is not None)
        return write_test(self.value, condition.operator, literals)

    def _convert(self, value: Value) -> Value | None:
        """A value of the rules as `predict` compares it; None if no cell can equal it."""
        number = as_number(value, _KINDS.get(self._type, "number"))
        if number is None or math.isnan(number):
            return None
        if isinstance(value, datetime):
            return value
        if self._type is ColumnType.DATE:
            return datetime(1970, 1, 1) + timedelta(seconds=number)
        if self._type is ColumnType.FLOAT32:
            with np.errstate(over="ignore"):
                return float(np.float32(number))
        return number if self._is_whole else float(number)


class StringColumn:
    """A column of text. The SQL lists a value's usual spellings, and any others among `cells`."""

    def __init__(
        self, name: str, dialect: Dialect, column: TextColumn, cells: Sequence[Any]
    ) -> None:
        """`column` is how `predict` reads the cells."""
        self.name, self.column, self.cells = name, column, cells
        self._dialect, self._sql = dialect, dialect.name(name)
        self._rows = {cell: row for row, cell in enumerate(cells) if isinstance(cell, str)}
        self._n_alike = Counter(tidy(word) for word in column.words)
        self._n_alike_but_case = Counter(tidy(word).casefold() for word in column.words)

    def condition(self, condition: Condition) -> str:
        operator, values = condition.operator, [each.value for each in condition.constants]
        if condition.needs_numbers or not all(isinstance(each, str | bool) for each in values):
            raise self.refusal(condition)
        if operator == "is missing":
            return f"({self._sql} IS NULL OR {self._among('in', self._missing_texts())})"
        if operator == "is not missing":
            return self._among("not in", self._missing_texts())

        words = [value for value in values if isinstance(value, str)]
        key = self._choose_key(words)
        texts = [text for value in values for text in self._usual_spellings(value)]
        if operator in ("=", "in"):
            return self._among("in", texts + self._cells_that(condition, True), key)
        texts += self._cells_that(condition, False)
        if key != "folded":
            present = self._among("not in", self._missing_texts())
            return f"{self._among('not in', filter(str.strip, texts), key)} AND {present}"
        return self._among("not in", [*texts, "", *([] if words else MISSING_WORDS)])

    def text(self, is_exact: bool) -> str:
        """Its value in a comparison with another column of words."""
        present = self._among("not in", self._missing_texts())
        write = self._dialect.text if is_exact else self._dialect.folded
        return f"CASE WHEN {present} THEN {write(self._sql)} END"

    def refusal(self, test: Condition | Comparison) -> InputError:
        return refusal(self.name, f"text, but {test} needs numbers or dates", "those")

    def _missing_texts(self) -> list[str]:
        is_missing = Condition(self.name, "is missing")
        present = set(map(to_key, self._cells_that(is_missing, False)))
        words = () if self.column.is_category else MISSING_WORDS - present
        return ["", *words, *self._cells_that(is_missing, True)]

    def _cells_that(self, condition: Condition, meet: bool) -> list[str]:
        """The distinct cells that meet the condition, or those that do not."""
        meets = self.column.rows_meeting(condition)[list(self._rows.values())]
        return list(compress(self._rows, meets == meet))

    def _choose_key(self, words: Sequence[str]) -> Key:
        """The loosest that still tells these words from the others that the rules name."""
        if any(self.column.is_exact or self._n_alike[tidy(word)] > 1 for word in words):
            return "text"
        if any(self._n_alike_but_case[tidy(word).casefold()] > 1 for word in words):
            return "spaced"
        return "folded"

    def _among(self, operator: str, texts: Iterable[str], key: Key = "folded") -> str:
        literals = map(self._dialect.literal, sorted(to_key(text, key) for text in texts))
        return write_test(getattr(self._dialect, key)(self._sql), operator, literals)

    def _usual_spellings(self, value: Value) -> list[str]:
        """Those that `predict` finds. Cases are listed, as the database folds only A to Z."""
        if isinstance(value, bool):
            return [word for word, truth in BOOLEAN_WORDS.items() if truth == value]
        if not (word := str(value)).strip():
            return []
        if self._choose_key([word]) != "folded":
            return [word]
        cases = [word, word.lower(), word.upper(), word.title(), word.capitalize()]
        cases += [unicodedata.normalize(form, word) for form in ("NFC", "NFD")] + [f"{word}.0"]
        return [case for case, at in zip(cases, match_texts(cases, [word]), strict=True) if at >= 0]
