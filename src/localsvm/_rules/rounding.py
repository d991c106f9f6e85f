"""Turns the tests of a learned rule into conditions that read well."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from datetime import datetime, timedelta
from fractions import Fraction
from math import ceil, floor, log10

import numpy as np

from localsvm._engine import AT_MOST, EQUAL, MISSING, PRESENT
from localsvm._rules.search import Body, Search, Test, merged
from localsvm._rules.syntax import Condition, Constant, Value
from localsvm._table import Schema, match_texts
from localsvm._typing import Ints

_EPOCH = datetime(1970, 1, 1)


def word(body: Body, search: Search) -> tuple[Condition, ...]:
    """Conditions that cover the same training rows, with none that the others make idle."""
    tests, conditions = list(merged(body)), []
    for i in reversed(range(len(tests))):
        test = tests.pop(i)
        rows = search.cover(tuple(tests), search.all_rows)
        if len(search.cover((test,), rows)) < len(rows):
            condition, test = _word_test(test, rows, search)
            tests.insert(i, test)
            conditions.append(condition)
    return _with_ranges(conditions[::-1])


def _with_ranges(conditions: list[Condition]) -> tuple[Condition, ...]:
    """Put a column's two bounds together, the lower first; if they are equal, say so."""
    by_column: dict[str, list[Condition]] = {}
    for condition in conditions:
        by_column.setdefault(condition.column, []).append(condition)
    joined: list[Condition] = []
    for own in by_column.values():
        if len(own) == 2 and own[0].constants == own[1].constants != ():
            own = [replace(own[0], operator="=")]
        joined += sorted(own, key=lambda condition: condition.operator == "<=")
    return tuple(joined)


def columns_told_apart(conditions: Iterable[Condition], schema: Schema) -> list[str]:
    """The columns in which a category that is named would also match another."""
    named: dict[str, set[str]] = {}
    for condition in conditions:
        if condition.constants and isinstance(value := condition.constants[0].value, str):
            named.setdefault(condition.column, set()).add(value)
    return [
        name
        for name, words in named.items()
        if sum(at >= 0 for at in match_texts(schema[name].categories, list(words))) > len(words)
    ]


def _word_test(test: Test, rows: Ints, search: Search) -> tuple[Condition, Test]:
    """The condition that does the same to `rows`, and the test that it amounts to once rounded."""
    ranked, first = search.columns[test.column], int(search.bins.column_starts[test.column])
    name, kind, values = ranked.column.name, ranked.column.kind, ranked.values
    if test.kind in (MISSING, PRESENT):
        return Condition(name, "is missing" if test.kind == MISSING else "is not missing"), test
    if test.kind == EQUAL:
        at = test.low - first - 1
        value = bool(values[at]) if kind == "boolean" else ranked.column.categories[at]
        return Condition(name, "=", (Constant(value),)), test
    ranks = search.bins_of(test.column)[rows] - first
    cut = (test.high if test.kind == AT_MOST else test.low - 1) - first
    below, above = ranks[(ranks > 0) & (ranks <= cut)], ranks[ranks > cut]
    if not (len(below) and len(above)):
        return _word_test(Test(test.column, PRESENT, first + 1, first + len(values)), rows, search)
    low, high = float(values[below.max() - 1]), float(values[above.min() - 1])
    bound, number = (_shortest_date if kind == "date" else shortest_number)(
        low, high, test.kind == AT_MOST
    )
    if test.kind == AT_MOST:
        test = test._replace(high=first + int(np.searchsorted(values, number, "right")))
    else:
        test = test._replace(low=first + 1 + int(np.searchsorted(values, number)))
    return Condition(name, "<=" if test.kind == AT_MOST else ">=", (Constant(bound),)), test


def shortest_number(low: float, high: float, at_most: bool) -> tuple[Value, float]:
    """The number of fewest digits that parts `low` from `high`; of those, the most central."""
    splits = _splits(low, high, at_most)
    with np.errstate(over="ignore"):
        # A column of singles is compared as such: its 0.2 is not above 0.2.
        is_single = all(float(np.float32(end)) == end for end in (low, high))
    middle = (Fraction(low) + Fraction(high)) / 2
    top = min(floor(log10(max(abs(low), abs(high)))) + 1, 307)
    for exponent in range(top, top - 19, -1):
        step = Fraction(10) ** exponent
        near = [rounded(middle / step) * step for rounded in (floor, ceil)]
        for candidate in sorted(near, key=lambda candidate: abs(candidate - middle)):
            if abs(candidate) > np.finfo(float).max:
                continue
            number = float(candidate)
            if splits(number) and (not is_single or splits(float(np.float32(number)))):
                return int(number) if number.is_integer() and abs(number) < 1e15 else number, number
    return (low, low) if at_most else (high, high)


def _shortest_date(low: float, high: float, at_most: bool) -> tuple[Value, float]:
    """The start of a year if one will do, else of a month, a day, an hour and so on."""
    splits, middle = _splits(low, high, at_most), (low + high) / 2
    for unit in ("Y", "M", "D", "h", "m", "s", "ms", "us"):
        before = np.datetime64(round(middle * 1e6), "us").astype(f"datetime64[{unit}]")
        near = (before + np.array([0, 1, -1])).astype("datetime64[us]").astype(np.int64).tolist()
        for micros in sorted(near, key=lambda micros: abs(micros / 1e6 - middle)):
            if splits(micros / 10**6):
                return _EPOCH + timedelta(microseconds=micros), micros / 10**6
    end = low if at_most else high
    return _EPOCH + timedelta(seconds=end), end


def _splits(low: float, high: float, at_most: bool) -> Callable[[float], bool]:
    return lambda bound: low <= bound < high if at_most else low < bound <= high
