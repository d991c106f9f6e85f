"""Applies conditions to the columns of a table."""

import operator
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from datetime import UTC, datetime
from difflib import get_close_matches
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from localsvm._rules.syntax import Condition, Constant, Value, quote
from localsvm._table import (
    MISSING,
    Cells,
    Column,
    ColumnKind,
    NumberCells,
    Schema,
    Table,
    TextCells,
    default_name,
    infer_column,
    is_missing_text,
    match_texts,
    open_table,
    parse_boolean,
    parse_date,
    parse_number,
    read_numbers,
)
from localsvm._typing import Flags
from localsvm.errors import InputError

_ORDERS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
_PARSERS = {"number": parse_number, "date": parse_date, "boolean": parse_boolean}


class Matcher:
    """The columns of `X` that some conditions name; `exact` are compared letter for letter.

    With the `schema` of a training table, columns are found and read as they were then.
    """

    def __init__(
        self,
        X: Any,
        conditions: Iterable[Condition],
        exact: Collection[str] = (),
        schema: Schema | None = None,
    ) -> None:
        table = open_table(X)
        self.n_rows = table.n_rows
        by_name: dict[str, list[Condition]] = defaultdict(list)
        for condition in conditions:
            by_name[condition.column].append(condition)
        located = _locate(table, [uses[0] for uses in by_name.values()], schema)
        self.columns: dict[str, NumberColumn | TextColumn] = {}
        for (name, uses), (position, trained) in zip(by_name.items(), located, strict=True):
            is_exact = match_texts([name], list(exact)) != [-1]
            self.columns[name] = _column(table.cells(position), uses, is_exact, trained)

    def rows_meeting(self, conditions: Iterable[Condition]) -> Flags:
        meets = np.ones(self.n_rows, np.bool_)
        for condition in conditions:
            meets &= self.columns[condition.column].test(condition)
        return meets


def nearest(word: str, known: Sequence[str], cutoff: float = 0) -> str | None:
    """The known word that is spelt most like `word`, whatever its case."""
    # Comparing takes quadratic time, and the start of a long text tells enough.
    by_start = {candidate[:80].casefold(): candidate for candidate in reversed(known)}
    found = get_close_matches(word[:80].casefold(), by_start, 1, cutoff)
    return by_start[found[0]] if found else None


def as_number(value: Value, kind: ColumnKind) -> float | None:
    """What a column of this kind would hold for `value`; None if it cannot hold it."""
    if isinstance(value, str):
        return _PARSERS[kind](value)
    if isinstance(value, datetime):
        return value.replace(tzinfo=UTC).timestamp() if kind == "date" else None
    return None if kind == "date" else value + 0


class NumberColumn:
    """Numbers, dates or booleans."""

    def __init__(self, values: NDArray[Any], kind: ColumnKind) -> None:
        # Compared in their own type, so that 0.1 finds a float32 0.1 and long integers stay apart.
        self.values = np.ascontiguousarray(values, np.uint8 if values.dtype == bool else None)
        self.kind = kind
        self.present: Flags = ~np.isnan(self.values)

    def test(self, condition: Condition) -> Flags:
        if not condition.constants:
            return ~self.present if condition.operator == "is missing" else self.present
        compare = _ORDERS.get(condition.operator, operator.eq)
        hits = np.zeros(len(self.values), np.bool_)
        for constant in condition.constants:
            number = as_number(constant.value, self.kind)
            if number is not None:
                with np.errstate(over="ignore"):
                    hits |= compare(self.values, number)
            elif not isinstance(constant.value, str):
                self.check_kind(condition, constant)
        return self.present & ~hits if condition.operator in ("!=", "not in") else hits

    def check_kind(self, condition: Condition, constant: Constant) -> None:
        if self.present.any() and as_number(constant.value, self.kind) is None:
            raise constant.place.error(
                f"column {quote(condition.column)} holds {self.kind}s, and {constant} is not one."
            )


class TextColumn:
    """Categories, or numbers or dates as text. Each distinct text is tested once."""

    def __init__(
        self, cells: TextCells, uses: list[Condition], is_exact: bool, trained: Column | None
    ) -> None:
        self.cells, self.is_exact, self.trained = cells, is_exact, trained
        self.name = uses[0].column
        self.bounds = [use for use in uses if use.operator in _ORDERS]
        values = (constant.value for use in uses for constant in use.constants)
        self.words = list(dict.fromkeys(value for value in values if isinstance(value, str)))
        self._parsed: dict[ColumnKind, NDArray[np.float64]] = {}

    def test(self, condition: Condition) -> Flags:
        if (condition.operator in _ORDERS or not condition.constants) and self._numbers:
            return self._numbers.test(condition)
        if not condition.constants:
            missing: Flags = self.cells.codes == MISSING
            return missing if condition.operator == "is missing" else ~missing
        hits = np.logical_or.reduce([self.texts_equal_to(c.value) for c in condition.constants])
        if condition.operator in ("!=", "not in"):
            hits = ~hits
            if not any(isinstance(constant.value, str) for constant in condition.constants):
                hits &= ~np.array([self._is_gap(cell) for cell in self.cells.texts], np.bool_)
        return np.append(hits, False)[self.cells.codes]

    def texts_equal_to(self, value: Value) -> Flags:
        if isinstance(value, str):
            of_texts, of_words = self._spellings
            return np.asarray(of_texts == of_words[value])
        kind = _kind_of(value)
        return np.asarray(self._parse(kind) == as_number(value, kind))

    def can_hold(self, value: Value) -> bool:
        """Whether any text reads as the same kind of thing as `value`, or all are gaps."""
        is_unread = np.isnan(self._parse(_kind_of(value)))
        return not is_unread.all() or all(map(is_missing_text, self.cells.texts))

    def _parse(self, kind: ColumnKind) -> NDArray[np.float64]:
        if kind not in self._parsed:
            self._parsed[kind] = np.array([*map(_PARSERS[kind], self.cells.texts)], np.float64)
        return self._parsed[kind]

    def _is_gap(self, cell: str) -> bool:
        return is_missing_text(cell) or bool(self._numbers and cell in self._inferred.missing_words)

    @cached_property
    def _spellings(self) -> tuple[NDArray[np.intp], dict[str, int]]:
        """A number for each text, and for each word of the rules, that is equal if they match.

        It depends on the rules and on training, never on the other rows of this table.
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
        return self.trained or infer_column(self.name, 0, self.cells)

    @cached_property
    def _numbers(self) -> NumberColumn | None:
        """The column as numbers or dates, if it holds such or if the rules put it in order."""
        column = self._inferred
        if column.kind == "category":
            if not self.bounds:
                return None
            column = column._replace(kind=_kind_of(self.bounds[0].constants[0].value))
        # In `Age > 60` beside `Age = "refused"`, the word is known not to be a number.
        column = column._replace(missing_words=(*{*column.missing_words, *self.words},))
        try:
            return NumberColumn(read_numbers(column, self.cells), column.kind)
        except InputError as error:
            if self._inferred.kind != "category":
                raise
            bound = self.bounds[0]
            raise bound.place.error(f"cannot test {bound}. {error}") from None


def _kind_of(value: Value) -> ColumnKind:
    if isinstance(value, datetime):
        return "date"
    return "boolean" if isinstance(value, bool) else "number"


def _column(
    cells: Cells, uses: list[Condition], is_exact: bool, trained: Column | None
) -> NumberColumn | TextColumn:
    if isinstance(cells, NumberCells):
        return NumberColumn(cells.values, cells.kind)
    return TextColumn(cells, uses, is_exact, trained)


def _locate(
    table: Table, conditions: list[Condition], schema: Schema | None
) -> list[tuple[int, Column | None]]:
    """Where the column of each condition is, and how training saw it."""
    names = schema.names if schema else table.names_or_defaults()
    found = match_texts([condition.column for condition in conditions], names)
    for condition, position in zip(conditions, found, strict=True):
        problem = f"the table has no column {quote(condition.column)}."
        if position < 0 and not (schema.named if schema else table.named):
            last = default_name(len(names) - 1)
            raise condition.place.error(f"{problem} Its columns have no names but x0 to {last}.")
        if position < 0:
            near = nearest(condition.column, names)
            raise condition.place.error(
                problem + (f" The nearest is {quote(near)}." if near else "")
            )
        if names.count(names[position]) > 1:
            raise InputError(f"Several columns are named {names[position]!r}. Rename or drop some.")
    if schema is None:
        return [(position, None) for position in found]
    columns = [schema[names[position]] for position in found]
    return list(zip(schema.locate(table, columns), columns, strict=True))
