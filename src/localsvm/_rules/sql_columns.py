"""Writes the conditions on one column as SQL. They depend on how the column is stored.

Rules do not say that: `a > 60` suits integers, float32, text and durations alike. So there is a
class for a column of numbers or dates, one for text, and one for where no table was given.
"""

import math
import re
import string
from collections.abc import Collection, Iterable, Iterator, Sequence
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from functools import cached_property
from itertools import compress
from numbers import Real
from typing import Any

import numpy as np

from localsvm._messages import quote
from localsvm._rules.matching import NumberColumn, TextColumn, as_number
from localsvm._rules.sql_dialects import Dialect, DuckDB, SQLite
from localsvm._rules.syntax import Comparison, Condition, Value, as_text
from localsvm._table import MISSING_WORDS, is_missing, parse_iso_date, parse_plain_number, tidy
from localsvm.errors import InputError

_TYPE_FAMILIES = ((Real, Decimal, np.bool_), date, time, timedelta)
_ASCII_LOWER = str.maketrans(string.ascii_uppercase, string.ascii_lowercase)
_BOOLEAN_WORDS = {True: ["1", "1.0", "true", "yes"], False: ["0", "0.0", "false", "no"]}
_ALL_MISSING = ["", *sorted(MISSING_WORDS)]
_PLAIN_NUMBER = re.compile(r" *[-+]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)? *")
_ISO_TIMESTAMP = re.compile(
    r"\d{4}-\d\d-\d\d([ T]\d\d:\d\d(:\d\d(\.\d+)?(?P<zone>Z|[-+]\d\d:\d\d)?)?)?", re.ASCII
)


def fold_ascii(text: str) -> str:
    """As much of `Dialect.folded` as every database does."""
    return text.strip(" ").translate(_ASCII_LOWER)


def write_test(sql: str, operator: str, literals: Iterable[str]) -> str:
    """Compare an expression with values by an operator of the rules. NULL fails every test."""
    values = list(dict.fromkeys(literals))
    is_negated = operator in ("!=", "not in")
    if not values:
        return f"{sql} IS NOT NULL" if is_negated else "1 = 0"
    if len(values) > 1:
        return f"{sql} {'NOT IN' if is_negated else 'IN'} ({', '.join(values)})"
    return f"{sql} {'<>' if is_negated else operator.replace('in', '=')} {values[0]}"


class SqlColumn:
    """A column of the database's table."""

    def __init__(self, name: str, dialect: Dialect) -> None:
        self.name, self.dialect, self.sql = name, dialect, dialect.name(name)

    def condition(self, condition: Condition) -> str:
        raise NotImplementedError

    def double(self) -> str:
        """Its value in arithmetic."""
        raise NotImplementedError

    def comparable(self) -> str:
        """Its value in a comparison with another column."""
        return self.double()

    def guards(self) -> list[str]:
        """Branches of `CASE` that stop the query at a cell that it would misread."""
        return []

    def _among(self, operator: str, texts: Iterable[str], keeps_spelling: bool) -> str:
        literal, folded = self.dialect.literal, self.dialect.folded
        if keeps_spelling:
            return write_test(self.sql, operator, map(literal, texts))
        # Beyond ASCII, databases differ on case and spaces, so those are left to them.
        keys = map(fold_ascii, texts)
        literals = (literal(key) if key.isascii() else folded(literal(key)) for key in keys)
        return write_test(folded(self.sql), operator, literals)

    def _missing_among(self, condition: Condition, texts: Iterable[str], is_exact: bool) -> str:
        if condition.operator == "is missing":
            return f"({self.sql} IS NULL OR {self._among('in', texts, is_exact)})"
        return self._among("not in", texts, is_exact)

    def refusal(self, content: str, advice: str) -> InputError:
        return InputError(
            f"Cannot write SQL for {self.dialect.title}: column {self.name!r} holds {content}. "
            f"{advice} in the database, and pass to_sql a table like it."
        )


class UnknownColumn(SqlColumn):
    """A column that is taken to hold what the rules compare it with in their `tests`."""

    def __init__(
        self, name: str, dialect: Dialect, tests: Sequence[Condition | Comparison], is_exact: bool
    ) -> None:
        super().__init__(name, dialect)
        self.tests, self.is_exact = tests, is_exact
        values = [constant.value for test in tests for constant in test.constants]
        self.types = set(map(type, values))
        self.words = {value for value in values if isinstance(value, str)}
        self.keeps_spelling = is_exact or _has_variants(self.words)

    def condition(self, condition: Condition) -> str:
        operator, values = condition.operator, [each.value for each in condition.constants]
        if not values:
            return self._missing(condition)
        if any(isinstance(value, str) for value in values):
            return self._text_condition(operator, [*map(as_text, values)])
        literals = map(self.dialect.literal, values)
        if any(isinstance(value, datetime) for value in values):
            return write_test(self.dialect.timestamp(self.sql) or self.sql, operator, literals)
        is_sqlite, is_negated = isinstance(self.dialect, SQLite), operator in ("!=", "not in")
        if all(isinstance(value, bool) for value in values):
            if not is_sqlite:
                return write_test(self.sql, operator, literals)
            words = [word for value in values for word in _BOOLEAN_WORDS[bool(value)]]
            return self._among(operator, words + _ALL_MISSING * is_negated, False)
        test = write_test(self._number(), operator, literals)
        if is_sqlite and is_negated and not self._is_number:  # A word differs from every number.
            return f"COALESCE({test}, {self._among(operator, _ALL_MISSING, False)})"
        return test

    def double(self) -> str:
        may_be_text = self.words or isinstance(self.dialect, SQLite)
        return self.dialect.double(self._number() if may_be_text else self.sql)

    def comparable(self) -> str:
        if not isinstance(self.dialect, SQLite):
            return self._number()
        sql, dialect = self.sql, self.dialect
        text = f"NULLIF({sql if self.is_exact else dialect.folded(sql)}, '')"
        timestamp = f"CASE WHEN {sql} LIKE '____-__-__%' THEN {dialect.timestamp(sql)} END"
        return f"COALESCE({timestamp}, {dialect.parse_number(sql)}, {text})"

    def guards(self) -> list[str]:
        """Other databases refuse to compare text with a number or a date."""
        if not isinstance(self.dialect, SQLite):
            return []
        error = self.dialect.error(
            f"Pass the table to to_sql, as column {self.name} holds ", self.sql
        )
        return [f"WHEN {is_misread} THEN {error}" for is_misread in self._misread_in_sqlite()]

    def _misread_in_sqlite(self) -> Iterator[str]:
        if datetime in self.types:
            yield f"{self.sql} GLOB '*[0-9]*' AND DATETIME({self.sql}) IS NULL"
        elif self._is_number:
            yield f"{self.sql} <> {self._number()}"
        elif self.types & {int, float}:
            yield f"{self.sql} LIKE '__:__:__%'"
        elif self.words and {*map(fold_ascii, self.words)} <= {"true", "false"}:
            yield f"TYPEOF({self.sql}) = 'integer'"
        if dates := sorted(word for word in self.words if as_number(word, "date") is not None):
            # A timestamp equals a quoted date however that is spelled, and text does not.
            moments = (self.dialect.literal(_as_datetime(word)) for word in dates)
            is_same_time = write_test(self.dialect.timestamp(self.sql) or self.sql, "in", moments)
            yield f"{is_same_time} AND {self._among('not in', dates, True)}"

    @cached_property
    def _is_number(self) -> bool:
        """Whether the rules allow nothing but numbers in it."""
        return not self.words and any(
            test.needs_numbers if isinstance(test, Condition) else not test.has_only_columns
            for test in self.tests
        )

    def _number(self) -> str:
        if isinstance(self.dialect, SQLite):
            # As text, 100 would be less than 60. SQLite imports an empty cell of a CSV file as ''.
            cast = f"CAST(NULLIF({self.sql}, '') AS NUMERIC)"
            return cast if self._is_number else self.dialect.parse_number(self.sql)
        # Only DuckDB's NULLIF keeps the column's type, and only a number's can be compared to NaN.
        is_number = self._is_number or self.types & {int, float}
        can_be_nan = isinstance(self.dialect, DuckDB) and is_number
        return self.dialect.without_nan(self.sql) if can_be_nan else self.sql

    def _missing(self, condition: Condition) -> str:
        if not self.dialect.folds_any_type:
            return _null_test(self.sql, condition)
        is_category = (self.words or self.is_exact) and not any(t.needs_numbers for t in self.tests)
        return self._missing_among(condition, [""] if is_category else _ALL_MISSING, False)

    def _text_condition(self, operator: str, words: list[str]) -> str:
        is_negated = operator in ("!=", "not in")
        # The column may hold "1" as a number, to which the database converts only a plain literal.
        may_be_typed = all(
            parse_plain_number(word) is not None or parse_iso_date(word) is not None
            for word in words
        )
        if not (self.keeps_spelling or may_be_typed):
            return self._among(operator, words + [""] * is_negated, False)
        test = self._among(operator, words, True)
        if is_negated and self.dialect.folds_any_type:
            return f"{test} AND {self.dialect.folded(self.sql)} <> ''"
        return test


class TypedColumn(SqlColumn):
    """A column of numbers, booleans, dates, times of day or durations."""

    def __init__(
        self, name: str, dialect: Dialect, column: NumberColumn | TextColumn, example: Any
    ) -> None:
        """`column` is how `predict` reads it, and `example` is one of its cells."""
        super().__init__(name, dialect)
        sql = self.sql
        # `predict` compares in this type.
        self._dtype = column.values.dtype if isinstance(column, NumberColumn) else np.dtype(float)
        self._kind = column.kind if isinstance(column, NumberColumn) else "number"
        if isinstance(example, date):
            self._kind = "date"
            value = dialect.timestamp(sql, getattr(example, "tzinfo", None) is not None)
            problem = "timestamps with a zone", "Convert them to UTC and drop the zone"
        elif isinstance(example, time | timedelta):
            value = dialect.seconds(sql, isinstance(example, timedelta))
            content = "durations" if isinstance(example, timedelta) else "times of day"
            problem = content, "Convert them to numbers of seconds"
        elif isinstance(example, bool | np.bool_):
            self._kind, self._dtype = "boolean", np.dtype(np.uint8)
            value = dialect.integer(sql)
        else:
            value = sql if self._dtype.kind in "iu" else dialect.without_nan(dialect.double(sql))
        if value is None:
            raise self.refusal(*problem)
        self._value = value

    def condition(self, condition: Condition) -> str:
        if not condition.constants:
            return _null_test(self._value, condition)
        values = [self._convert(constant.value) for constant in condition.constants]
        if self._dtype.kind in "iu" and not condition.needs_numbers:
            # One float in a list would have the database round all its integers.
            values = [int(v) for v in values if isinstance(v, int | float) and v % 1 == 0]
        literals = (self.dialect.literal(value) for value in values if value is not None)
        return write_test(self._value, condition.operator, literals)

    def double(self) -> str:
        return self.dialect.double(self._value) if self._dtype.kind in "iu" else self._value

    def comparable(self) -> str:
        return self._value

    def _convert(self, value: Value) -> Value | None:
        """A value of the rules in this column's type; None if no cell can equal it."""
        number = as_number(value, self._kind)
        if number is None or math.isnan(number):
            return None
        if self._kind == "date":
            return _as_datetime(value)
        if self._dtype.kind in "iu":
            return number
        with np.errstate(over="ignore"):
            return float(self._dtype.type(number))


class StringColumn(SqlColumn):
    """A column of text. `predict` judges each spelling in the table, and the SQL lists them."""

    def __init__(
        self, name: str, dialect: Dialect, column: TextColumn, cells: Sequence[Any]
    ) -> None:
        super().__init__(name, dialect)
        self.column, self.cells = column, cells
        self.keeps_spelling = column.is_exact or _has_variants(column.words)
        rows = {cell: row for row, cell in enumerate(cells) if isinstance(cell, str)}
        self._texts = sorted(rows)
        self._rows = [rows[text] for text in self._texts]

    def condition(self, condition: Condition) -> str:
        values = [constant.value for constant in condition.constants]
        if condition.needs_numbers:
            if self.column.numbers.kind == "date":
                values = [*map(_as_datetime, values)]
            return write_test(self.double(), condition.operator, map(self.dialect.literal, values))
        if not values:
            return self._missing_among(condition, self._missing_texts, self.keeps_spelling)
        meets = self.column.rows_meeting(condition)[self._rows]
        texts = [*map(as_text, values)]
        if condition.operator in ("!=", "not in"):
            texts += ["", *compress(self._texts, ~meets)]
        else:
            texts = [*filter(str.strip, texts), *compress(self._texts, meets)]
        return self._among(condition.operator, texts, self.keeps_spelling)

    def double(self) -> str:
        return self._parsed

    def text(self, is_exact: bool) -> str:
        """Its value in a comparison with another column of words."""
        key = self.sql if is_exact else self.dialect.folded(self.sql)
        return f"CASE WHEN {self._among('not in', self._missing_texts, True)} THEN {key} END"

    @cached_property
    def _missing_texts(self) -> list[str]:
        missing = self.column.rows_meeting(Condition(self.name, "is missing"))[self._rows]
        return ["", *compress(self._texts, missing)]

    @cached_property
    def _parsed(self) -> str:
        """The number or date that the text spells. Databases read only the plain spellings."""
        numbers = self.column.numbers
        present = numbers.present[self._rows]
        pattern = _ISO_TIMESTAMP if numbers.kind == "date" else _PLAIN_NUMBER
        texts = list(compress(self._texts, present))
        is_present = self._among("not in", ["", *compress(self._texts, ~present)], True)
        for text, number in zip(texts, numbers.values[self._rows][present], strict=True):
            if not pattern.fullmatch(text) or (numbers.kind != "date" and float(text) != number):
                raise self._unparsed(text)
        value: str | None = self.dialect.parse_number(self.sql)
        if numbers.kind == "date":
            are_zoned = {
                bool(found["zone"]) for text in texts if (found := pattern.fullmatch(text))
            }
            value = self.dialect.parse_timestamp(self.sql, True in are_zoned)
            if value is None or (len(are_zoned) > 1 and not isinstance(self.dialect, SQLite)):
                raise self._unparsed(texts[0] if texts else "")
        return f"CASE WHEN {is_present} THEN {value} END"

    def _unparsed(self, text: str) -> InputError:
        kind = self.column.numbers.kind
        return self.refusal(f"{kind}s as text, such as {quote(text)}", f"Convert it to {kind}s")


def read_column(
    name: str, dialect: Dialect, column: NumberColumn | TextColumn, cells: Sequence[Any]
) -> SqlColumn:
    """The column that has these `cells`, and that `predict` reads as `column`."""
    examples = {type(cell): cell for cell in cells if not is_missing(cell)}
    if not examples:
        raise InputError(
            f"Cannot write SQL: column {name!r} has no value in X, so its type is unknown. Pass "
            "rows that have one, or leave X out."
        )
    if all(issubclass(kind, str) for kind in examples) and isinstance(column, TextColumn):
        return StringColumn(name, dialect, column, cells)
    if not any(all(issubclass(kind, family) for kind in examples) for family in _TYPE_FAMILIES):
        types = " and ".join(sorted(kind.__name__ for kind in examples))
        raise SqlColumn(name, dialect).refusal(
            f"values of type {types}", "Convert it to text, numbers or dates"
        )
    return TypedColumn(name, dialect, column, next(iter(examples.values())))


def _has_variants(words: Collection[str]) -> bool:
    """Whether the rules name two spellings of one word, so that case and spaces count."""
    return len({tidy(word).casefold() for word in words}) < len(words)


def _null_test(sql: str, condition: Condition) -> str:
    return f"{sql} IS NULL" if condition.operator == "is missing" else f"{sql} IS NOT NULL"


def _as_datetime(value: Value) -> datetime:
    """A value that `predict` reads as a date."""
    if isinstance(value, datetime):
        return value
    return datetime(1970, 1, 1) + timedelta(seconds=as_number(value, "date") or 0)
