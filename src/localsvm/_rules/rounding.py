"""Turns a learned rule's bin ranges into readable conditions, with rounded thresholds."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from datetime import datetime, timedelta
from fractions import Fraction
from math import ceil, floor, log10

import numpy as np

from localsvm._engine import AT_MOST, EQUAL, MISSING, PRESENT
from localsvm._rules.growing import BinnedTable, BinRange, Body, merge_bounds
from localsvm._rules.syntax import Condition, Constant, Value
from localsvm._table import Schema, match_texts
from localsvm._typing import Ints

_EPOCH = datetime(1970, 1, 1)


def to_conditions(body: Body, binned: BinnedTable) -> tuple[Condition, ...]:
    """Conditions that cover the same training rows as `body`, without any that are redundant."""
    bin_ranges, conditions = list(merge_bounds(body)), []
    for i in reversed(range(len(bin_ranges))):
        bin_range = bin_ranges.pop(i)
        rows = binned.covered_rows(tuple(bin_ranges), binned.all_rows)
        if len(binned.covered_rows((bin_range,), rows)) < len(rows):
            condition, bin_range = _to_condition(bin_range, rows, binned)
            bin_ranges.insert(i, bin_range)
            conditions.append(condition)
    return _group_bounds(conditions[::-1])


def _group_bounds(conditions: list[Condition]) -> tuple[Condition, ...]:
    """Put a column's two bounds together, the lower first. Equal bounds become one `=`."""
    by_column: dict[str, list[Condition]] = {}
    for condition in conditions:
        by_column.setdefault(condition.column, []).append(condition)
    joined: list[Condition] = []
    for on_column in by_column.values():
        if len(on_column) == 2 and on_column[0].constants == on_column[1].constants != ():
            on_column = [replace(on_column[0], operator="=")]
        joined += sorted(on_column, key=lambda condition: condition.operator == "<=")
    return tuple(joined)


def columns_needing_exact_match(conditions: Iterable[Condition], schema: Schema) -> list[str]:
    """The columns in which a named category would match another too, as "a" matches "A".

    So do those of which no rule names a category: nothing else would say that "NA" is one.
    """
    named: dict[str, set[str]] = {}
    for condition in conditions:
        values = (constant.value for constant in condition.constants[:1])
        named.setdefault(condition.column, set()).update(v for v in values if isinstance(v, str))

    def is_confused(categories: Sequence[str], words: set[str]) -> bool:
        if not words:
            return bool(categories)
        return sum(at >= 0 for at in match_texts(categories, list(words))) > len(words)

    return [name for name, words in named.items() if is_confused(schema[name].categories, words)]


def _to_condition(
    bin_range: BinRange, rows: Ints, binned: BinnedTable
) -> tuple[Condition, BinRange]:
    """A condition that selects the same of `rows`, and its bin range after rounding."""
    index, kind = bin_range.column, bin_range.kind
    column, values = binned.columns[index].column, binned.columns[index].values
    first = int(binned.column_starts[index])
    if kind == MISSING:
        return Condition(column.name, "is missing"), bin_range
    if kind == PRESENT:
        return Condition(column.name, "is not missing"), bin_range
    if kind == EQUAL:
        at = bin_range.low - first - 1
        value = bool(values[at]) if column.kind == "boolean" else column.categories[at]
        return Condition(column.name, "=", (Constant(value),)), bin_range
    at_most = kind == AT_MOST
    ranks = binned.bins_of(index)[rows] - first
    cut = (bin_range.high if at_most else bin_range.low - 1) - first
    below, above = ranks[(ranks > 0) & (ranks <= cut)], ranks[ranks > cut]
    if not (len(below) and len(above)):
        # The bound excludes only the rows whose value is missing.
        return _to_condition(BinRange(index, PRESENT, first + 1, first + len(values)), rows, binned)
    low, high = float(values[below.max() - 1]), float(values[above.min() - 1])
    shortest = _shortest_date if column.kind == "date" else shortest_number
    bound, number = shortest(low, high, at_most)
    if at_most:
        bin_range = bin_range._replace(high=first + int(np.searchsorted(values, number, "right")))
    else:
        bin_range = bin_range._replace(low=first + 1 + int(np.searchsorted(values, number)))
    return Condition(column.name, "<=" if at_most else ">=", (Constant(bound),)), bin_range


def shortest_number(low: float, high: float, at_most: bool) -> tuple[Value, float]:
    """The threshold with fewest digits between `low` and `high`; of those, the most central.

    It is for `x <= threshold` if `at_most`, and else for `x >= threshold`. It is returned twice: as
    the rule will show it, and as a float.
    """
    separates = _separates(low, high, at_most)
    with np.errstate(over="ignore"):
        # A float32 column is compared in float32, so the threshold must separate there too.
        is_float32 = all(float(np.float32(end)) == end for end in (low, high))
    middle = (Fraction(low) + Fraction(high)) / 2
    top = min(floor(log10(max(abs(low), abs(high)))) + 1, 307)
    for exponent in range(top, top - 19, -1):
        step = Fraction(10) ** exponent
        near = [rounded(middle / step) * step for rounded in (floor, ceil)]
        for candidate in sorted(near, key=lambda candidate: abs(candidate - middle)):
            if abs(candidate) > np.finfo(float).max:
                continue
            number = float(candidate)
            if separates(number) and (not is_float32 or separates(float(np.float32(number)))):
                return int(number) if number.is_integer() and abs(number) < 1e15 else number, number
    return (low, low) if at_most else (high, high)


def _shortest_date(low: float, high: float, at_most: bool) -> tuple[Value, float]:
    """As `shortest_number` for seconds since 1970: the start of a year, month, day and so on."""
    separates, middle = _separates(low, high, at_most), (low + high) / 2
    for unit in ("Y", "M", "D", "h", "m", "s", "ms", "us"):
        before = np.datetime64(round(middle * 1e6), "us").astype(f"datetime64[{unit}]")
        near = (before + np.array([0, 1, -1])).astype("datetime64[us]").astype(np.int64).tolist()
        for micros in sorted(near, key=lambda micros: abs(micros / 1e6 - middle)):
            if separates(micros / 10**6):
                return _EPOCH + timedelta(microseconds=micros), micros / 10**6
    end = low if at_most else high
    return _EPOCH + timedelta(seconds=end), end


def _separates(low: float, high: float, at_most: bool) -> Callable[[float], bool]:
    return lambda bound: low <= bound < high if at_most else low < bound <= high
