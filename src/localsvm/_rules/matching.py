"""Applies conditions to the columns of a table."""

import operator
import re
import warnings
from collections import defaultdict
from collections.abc import Collection, Hashable, Iterable, Sequence
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from difflib import get_close_matches
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from localsvm._messages import quote, quote_some
from localsvm._rules.jrip import MAX_ROUNDING
from localsvm._rules.syntax import (
    Arithmetic,
    ColumnName,
    Comparison,
    Condition,
    Constant,
    ExactMatch,
    Expression,
    Value,
    as_text,
    quote_text,
)
from localsvm._table import (
    LONG_INTEGER,
    Column,
    ColumnKind,
    NumberCells,
    Schema,
    Table,
    TextCells,
    TextFormat,
    choose_reading,
    default_name,
    guess_readings,
    infer_columns,
    is_missing_text,
    list_readings,
    match_texts,
    open_table,
    parse_number,
    read_numbers,
    tidy,
)
from localsvm._typing import Flags
from localsvm.errors import DataWarning, InputError, ReadAsCategoriesWarning, RuleWarning

_ORDER_OPERATORS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
_COMPARISONS = _ORDER_OPERATORS | {"=": operator.eq, "!=": operator.ne}
_ARITHMETIC = {"+": np.add, "-": np.subtract, "*": np.multiply, "/": np.divide}
# Weka's dates, from four months to three centuries off 1970. Other numbers, such as 2024, 20240131
# or a count of seconds, are more likely a mistake.
_MIN_MILLISECONDS, _MAX_MILLISECONDS = 1e10, 1e13


class Matcher:
    """Reads the columns of `X` that `conditions` name, once, and tests conditions on them.

    In the columns named in `exact`, case and outer spaces count. With the `schema` of a training
    table, columns are found and read as they were then. `is_learned` says that a program wrote the
    conditions. An absent column raises `RuleError`.
    """

    def __init__(
        self,
        X: Any,
        conditions: Iterable[Condition | Comparison],
        exact: Collection[str] = (),
        schema: Schema | None = None,
        is_learned: bool = False,
    ) -> None:
        table = open_table(X)
        self.n_rows = table.n_rows
        by_name: dict[ColumnName, list[Condition | Comparison]] = defaultdict(list)
        for condition in conditions:
            for column in condition.columns:
                by_name[column].append(condition)
        located = _locate(table, by_name, schema)
        self.columns: dict[str, NumberColumn | TextColumn] = {}
        for (column, tests), (position, trained) in zip(by_name.items(), located, strict=True):
            name = column.name
            is_exact = match_texts([name], list(exact)) != [-1]
            cells = table.cells(position)
            if isinstance(cells, NumberCells):
                self.columns[name] = NumberColumn(cells.values, cells.kind)
            else:
                self.columns[name] = TextColumn(cells, column, tests, trained, is_exact, is_learned)

    def rows_meeting(self, conditions: Iterable[Condition | Comparison]) -> Flags:
        """Whether each row meets all these conditions, (n_rows,)."""
        meets = np.ones(self.n_rows, np.bool_)
        for condition in conditions:
            if isinstance(condition, Comparison):
                meets &= self._compare(condition)
            else:
                meets &= self.columns[condition.column].rows_meeting(condition)
        return meets

    def _compare(self, comparison: Comparison) -> Flags:
        """A missing value, or a division by zero, fails the comparison."""
        columns = [self.columns[column.name] for column in comparison.columns]
        # A column without any value has no kind, and must not decide that of the other.
        if any(isinstance(each, NumberColumn) and not each.present.any() for each in columns):
            return np.zeros(self.n_rows, np.bool_)
        texts = [column for column in columns if isinstance(column, TextColumn)]
        if not comparison.needs_numbers and len(texts) == 2 and any(t.holds_words for t in texts):
            left, right = _shared_codes(*texts)
        else:
            self._check_kinds(comparison)
            left, right = self._compute(comparison.left), self._compute(comparison.right)
        meets = _COMPARISONS[comparison.operator](left, right)
        return np.asarray(meets & ~np.isnan(left) & ~np.isnan(right))

    def _check_kinds(self, comparison: Comparison) -> None:
        """Allow a date only against another. SQL has no common arithmetic on dates."""
        columns = {column: self.columns[column.name].numbers for column in comparison.columns}
        filled = {name: column for name, column in columns.items() if column.present.any()}
        dates = [name for name, column in filled.items() if column.kind == "date"]
        if dates and (len(dates) < len(filled) or not comparison.has_only_columns):
            raise dates[0].location.error(
                f"cannot test {comparison}. Column {quote_text(dates[0].name)} holds dates, which "
                "can only be compared with a date or with another column of dates."
            )

    def _compute(self, expression: Expression) -> NDArray[Any]:
        """Each row's value or NaN, (n_rows,); or one value, if the expression names no column."""
        if isinstance(expression, ColumnName):
            return self.columns[expression.name].numbers.values
        if not isinstance(expression, Arithmetic):
            return np.array(expression.value, np.float64)
        left, right = self._compute(expression.left), self._compute(expression.right)
        if expression.operator == "/":
            right = np.where(right == 0, np.nan, right)
        with np.errstate(all="ignore"):
            return np.asarray(_ARITHMETIC[expression.operator](left, right, dtype=np.float64))


def closest_spelling(word: str, known: Sequence[str], cutoff: float = 0) -> str | None:
    """The known word most like `word`, ignoring case; None if its similarity is below `cutoff`."""
    # Comparing takes quadratic time, and the start of a long text tells enough.
    by_start = {candidate[:80].casefold(): candidate for candidate in reversed(known)}
    found = get_close_matches(word[:80].casefold(), by_start, 1, cutoff)
    return by_start[found[0]] if found else None


def as_number(value: Value, kind: ColumnKind) -> float | None:
    """What a column of this kind would hold for `value`; None if it cannot hold it."""
    if isinstance(value, str):
        return TextFormat(kind).parse(value)
    if isinstance(value, datetime):
        return value.replace(tzinfo=UTC).timestamp() if kind == "date" else None
    if kind == "date":
        return round(value) / 1000 if _MIN_MILLISECONDS <= abs(value) < _MAX_MILLISECONDS else None
    return value + 0


class NumberColumn:
    """Tests conditions on a column of numbers, dates or booleans."""

    def __init__(self, values: NDArray[Any], kind: ColumnKind) -> None:
        # Compared in their own type, so that 0.1 finds a float32 0.1 and long integers stay apart.
        self.values = np.ascontiguousarray(values, np.uint8 if values.dtype == bool else None)
        self.kind = kind
        self.present: Flags = ~np.isnan(self.values)
        self._has_warned = False

    @property
    def numbers(self) -> "NumberColumn":
        """As `TextColumn.numbers`."""
        return self

    def rows_meeting(self, condition: Condition) -> Flags:
        """Whether each row meets the condition, (n_rows,). A missing value fails any comparison."""
        if not condition.constants:
            return ~self.present if condition.operator == "is missing" else self.present
        compare = _ORDER_OPERATORS.get(condition.operator, operator.eq)
        meets = np.zeros(len(self.values), np.bool_)
        for constant in condition.constants:
            number = as_number(constant.value, self.kind)
            if number is not None:
                with np.errstate(over="ignore"):
                    meets |= compare(self.values, number)
                    if not self._has_warned and (doubt := self._doubt(condition, constant, number)):
                        self._has_warned = True
                        warnings.warn(constant.location.prefix(doubt), RuleWarning, stacklevel=2)
            elif not isinstance(constant.value, str):
                self.check_kind(condition, constant)
        return self.present & ~meets if condition.operator in ("!=", "not in") else meets

    def _doubt(self, condition: Condition, constant: Constant, number: float) -> str | None:
        """Why a threshold, as Weka prints it, may not divide this column as it does in Weka."""
        name, printed = quote_text(condition.column), constant.printed
        if self.kind == "date" and isinstance(constant.value, int | float):
            date = as_text(datetime(1970, 1, 1) + timedelta(seconds=number))
            return (
                f"column {name} holds dates, so {constant} is read as Weka's milliseconds: {date} "
                "in UTC. Write the date instead if Weka ran in another time zone."
            )
        if not isinstance(printed, int | float) or self.values.dtype.kind != "f":
            return None
        gaps = np.abs(self.values - printed)
        if not len(near := self.values[(gaps > 0) & (gaps <= MAX_ROUNDING)]):
            return None
        advice = (
            "Write the threshold in full."
            if number == printed
            else "All values that round to it are taken to meet it."
        )
        return (
            f"Weka prints six decimals, so its threshold {printed} may stand for {near[0]}, which "
            f"column {name} holds. {advice}"
        )

    def check_kind(self, condition: Condition, constant: Constant) -> None:
        """Raise `RuleError` if the constant cannot be compared with this column's values."""
        if self.present.any() and as_number(constant.value, self.kind) is None:
            raise constant.location.error(
                f"column {quote_text(condition.column)} holds {self.kind}s, "
                f"and {constant} is not one."
            )


class TextColumn:
    """Tests conditions on categories, or on numbers or dates as text, once per distinct text."""

    def __init__(
        self,
        cells: TextCells,
        column: ColumnName,
        conditions: list[Condition | Comparison],
        trained: Column | None,
        is_exact: bool,
        is_learned: bool,
    ) -> None:
        self.cells, self.is_exact, self.trained = cells, is_exact, trained
        self._is_learned = is_learned
        self.name, self._conditions = column.name, conditions
        self.bounds = [condition for condition in conditions if condition.needs_numbers]
        values = (constant.value for condition in conditions for constant in condition.constants)
        self.words = list(dict.fromkeys(value for value in values if isinstance(value, str)))
        self._parsed: dict[ColumnKind, list[NDArray[np.float64]]] = {}

    def rows_meeting(self, condition: Condition) -> Flags:
        """Whether each row meets the condition, (n_rows,). A missing value fails any comparison."""
        if condition.needs_numbers:
            return self.numbers.rows_meeting(condition)
        if not condition.constants:
            missing: Flags = np.append(self._are_missing, True)[self.cells.codes]
            return missing if condition.operator == "is missing" else ~missing
        meets = np.logical_or.reduce([self.texts_equal_to(c.value) for c in condition.constants])
        if self.is_exact and condition.constants[0].printed and not meets.any():
            self._warn_of_other_spelling(condition.constants[0])
        if condition.operator in ("!=", "not in"):
            meets = ~meets
            if not any(isinstance(constant.value, str) for constant in condition.constants):
                are_blank = np.array([*map(is_missing_text, self.cells.texts)], np.bool_)
                meets &= ~(self._are_missing | are_blank)
        return np.append(meets, False)[self.cells.codes]

    def _warn_of_other_spelling(self, word: Constant) -> None:
        """JRip's words match exactly unasked, and the table may not be spelled as Weka's was."""
        texts = self.cells.texts
        if (at := match_texts([str(word.value)], texts)[0]) >= 0:
            problem = (
                f"column {quote_text(self.name)} holds {quote_text(texts[at])} but not {word}, and "
                "Weka's values match exactly. If they are the same, use the text of str(rules) "
                f"without the line: {ExactMatch(self.name)}"
            )
            warnings.warn(word.location.prefix(problem), RuleWarning, stacklevel=2)

    def texts_equal_to(self, value: Value) -> Flags:
        """Whether each distinct text equals `value`, (n_texts,)."""
        if isinstance(value, str):
            text_codes, word_codes = self._match_codes
            return np.asarray(text_codes == word_codes[value])
        kind = _kind_of(value)
        first, *others = (each == as_number(value, kind) for each in self._parse(kind))
        if len(doubtful := np.flatnonzero(np.not_equal(first, others or [first]).any(axis=0))):
            raise InputError(
                f"Column {self.name!r} holds {quote(self.cells.texts[doubtful[0]])}, which is "
                f"ambiguous. Convert the column to {kind}s."
            )
        if isinstance(value, int) and abs(value) >= LONG_INTEGER:  # Floats merge its neighbours.
            first &= np.array([parse_number(text) == value for text in self.cells.texts], np.bool_)
        return np.asarray(first)

    def can_hold(self, value: Value) -> bool:
        """Whether any text reads as the same kind of value as `value`, or all are missing."""
        is_unparsed = np.isnan(self._parse(_kind_of(value)))
        return not is_unparsed.all() or all(map(is_missing_text, self.cells.texts))

    def _parse(self, kind: ColumnKind) -> list[NDArray[np.float64]]:
        """Each distinct text's value or NaN, under each reading that the column may have."""
        if kind not in self._parsed:
            texts, trained = self.cells.texts, self.trained
            filled = [text for text in texts if not is_missing_text(text)]
            readings = list_readings(filled, kind, max_unread=len(filled))
            chosen = choose_reading(readings, [trained.convention] if trained else [])
            self._parsed[kind] = [
                np.array([*map(each.format.parse, texts)], np.float64)
                for each in ([chosen] if chosen else readings)
            ]
        return self._parsed[kind]

    @property
    def is_category(self) -> bool:
        """Whether training, the dtype or the rules say that it holds categories."""
        return bool(self.trained or self.words or self.cells.categorical or self.is_exact)

    @cached_property
    def _are_missing(self) -> Flags:
        """Whether each distinct text, such as "NA", is a missing value, (n_texts,).

        It is among numbers and dates, but not among categories. Training tells which these are, or
        else the rules do: categories if they name one or match it exactly. The table's other rows
        decide only for the first release's learned rules, which say neither.
        """
        texts, trained = self.cells.texts, self.trained
        if self.bounds or (trained and not trained.holds_words):
            missing = np.zeros(len(texts) + 1, np.bool_)
            missing[self.cells.codes] = ~self.numbers.present
            return missing[:-1]
        words = [text for text in texts if is_missing_text(text) and not self.is_category]
        if 0 < len(words) < len(texts) and not guess_readings(dict.fromkeys(texts, 1)):
            if self._is_learned:
                return np.zeros(len(texts), np.bool_)
            warnings.warn(
                f"In column {self.name!r}, the rules take {quote_some(words)} as missing. If that "
                f"is a category, add the line: {ExactMatch(self.name)}",
                DataWarning,
                stacklevel=2,
            )
        return np.isin(np.array(texts, object), words)

    @cached_property
    def _match_codes(self) -> tuple[NDArray[np.intp], dict[str, int]]:
        """A code for each distinct text, and for each string in the rules. Equal codes match.

        The codes depend on the rules and on training, never on the other rows of this table.
        """
        known = list(self.trained.categories) if self.trained else []
        seen = zip(self.words, match_texts(self.words, known), strict=True)
        known += [word for word, at in seen if at < 0 or (self.is_exact and known[at] != word)]
        found = np.array(match_texts(self.cells.texts, known), np.intp)
        if self.is_exact:
            pairs = zip(self.cells.texts, found, strict=True)
            found[[at >= 0 and known[at] != cell for cell, at in pairs]] = -1
        return found, dict(zip(self.words, match_texts(self.words, known), strict=True))

    @cached_property
    def _inferred(self) -> Column:
        # If a rule needs numbers, an error follows.
        with warnings.catch_warnings(action="ignore", category=ReadAsCategoriesWarning):
            return self.trained or infer_columns([self.name], [self.cells])[0]

    @property
    def holds_words(self) -> bool:
        return self._inferred.holds_words

    @cached_property
    def numbers(self) -> NumberColumn:
        """The column as numbers or dates: it held such, or a rule needs them."""
        column = self._inferred
        # Without a bound, only `a = b` can ask for numbers in a column of words.
        tests = self.bounds + [test for test in self._conditions if isinstance(test, Comparison)]
        if self.holds_words:
            kinds = (_kind_of(constant.value) for test in tests for constant in test.constants)
            column = column._replace(kind=next(kinds, "number"))
        # In `Age > 60` beside `Age = "refused"`, the word is known not to be a number.
        column = column._replace(missing_words=(*{*column.missing_words, *self.words},))
        try:
            return NumberColumn(read_numbers(column, self.cells), column.kind)
        except InputError as error:
            if not self.holds_words:
                raise
            raise tests[0].columns[0].location.error(f"cannot test {tests[0]}. {error}") from None


def _shared_codes(*columns: TextColumn) -> list[NDArray[np.float64]]:
    """For each column, a number for each row that equal texts share; NaN where it is missing."""
    is_exact = any(column.is_exact for column in columns)
    known: dict[Hashable, int] = {}
    found = []
    for column in columns:
        keys = column.cells.texts if is_exact else map(_loose_key, column.cells.texts)
        codes = np.array([*(known.setdefault(key, len(known)) for key in keys), np.nan])
        is_missing = column.rows_meeting(Condition(column.name, "is missing"))
        found.append(np.where(is_missing, np.nan, codes[column.cells.codes]))
    return found


def _loose_key(text: str) -> Hashable:
    """1 equals 1.0 here too, as it does in a table whose other rows hold no words."""
    text = tidy(text).casefold()
    # Exact, since floats would merge long identifiers.
    return Decimal(text) if re.fullmatch(r"-?[0-9]+(\.[0-9]+)?", text) else text


def _kind_of(value: Value) -> ColumnKind:
    if isinstance(value, datetime):
        return "date"
    return "boolean" if isinstance(value, bool) else "number"


def _locate(
    table: Table, tests: dict[ColumnName, list[Condition | Comparison]], schema: Schema | None
) -> list[tuple[int, Column | None]]:
    """The position of each column that is tested, and its `Column` in `schema` if there is one."""
    names = schema.names if schema else table.names_or_defaults()
    found = match_texts([column.name for column in tests], names)
    for (column, [test, *_]), position in zip(tests.items(), found, strict=True):
        problem = f"the table has no column {quote_text(column.name)}."
        if isinstance(test, Comparison) and not test.needs_numbers and column == test.right:
            problem += " If this is text, put it in quotes."
        if position < 0 and not (schema.named if schema else table.named):
            last = default_name(len(names) - 1)
            raise column.location.error(f"{problem} Its columns have no names but x0 to {last}.")
        if position < 0:
            near = closest_spelling(column.name, names)
            raise column.location.error(
                problem + (f" The nearest is {quote_text(near)}." if near else "")
            )
        if names.count(names[position]) > 1:
            raise InputError(f"Several columns are named {names[position]!r}. Rename or drop some.")
    if schema is None:
        return [(position, None) for position in found]
    columns = [schema[names[position]] for position in found]
    return list(zip(schema.locate(table, columns), columns, strict=True))
