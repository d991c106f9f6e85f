"""Which columns say nothing about a new row: empty ones, constants and identifiers.

Dropping a measurement costs far more than keeping an identifier, so numbers must both look and be
named like identifiers, unless they simply count the rows.
"""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from localsvm._table.cells import MISSING, Cells, TextCells, as_texts
from localsvm._table.columns import Column, read_numbers
from localsvm._table.grouping import number_values
from localsvm._typing import Floats, Longs

EMPTY = "empty"
CONSTANT = "constant"
IDENTIFIER = "identifier"
ROW_NUMBERS = "row numbers"
FREE_TEXT = "free text"
REPEATED_IDENTIFIER = "repeated identifier"
GROUP = "group"
TREND = "rises with the time"

# In fewer rows, the values of a real feature may all be distinct too.
_MIN_ROWS = 20
# A name such as "id" is evidence in itself, so fewer rows are needed.
_MIN_ROWS_WITH_ID_NAME = 5
# Below 1, because a table with a few duplicated rows repeats their identifiers.
_MIN_DISTINCT_SHARE = 0.9
# Rows to look at first. They clear most columns, which saves a pass over all rows.
_SAMPLE_SIZE = 1000

# An identifier that repeats has at least so many values, and at most so many rows for each. Beyond
# that it is a category, as a shop is. If its name says that it is a person's, it may repeat more.
_REPEATS, _REPEATS_OF_PERSON = (30, 25), (10, 100)
# Without a telling name it may repeat less, and must fix the values of this many other columns and
# of this share of them. A product fixes its brand and price, and is still a category.
_REPEATS_OF_OTHERS, _MIN_FIXED_COLUMNS, _MIN_FIXED_SHARE = (30, 12), 3, 0.5
# A column counts as fixed if it changes this seldom between the rows of one value. By chance, it
# must change far more often.
_MAX_CHANGES, _MIN_CHANCE_CHANGES = 0.02, 0.2

_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
_EMAIL = re.compile(r"[^@\s]+@[^@\s]+\.\w+")
_PERSON = "person|customer|cust|client|member|patient|subject|participant|student|user|employee|emp"
_ENTITY = (
    f"({_PERSON}|row|line|record|case|obs|observation|sample|serial|seq|account|order|invoice"
    "|ticket|transaction|policy|loan|item|claim|card|phone|reference|application|booking)"
)
_PERSON_NAME = re.compile(rf"(.* )?({_PERSON}|account)( ?(id|no|nr|nbr|num|number|key))?")
# Names that can only mean an identifier. "Reynolds number" and "price index" are not among them.
_ID_NAME = re.compile(
    rf"(.* )?(id|uid|uuid|guid|pk)|id .*|.+ key|unnamed|index|idx|index level|"
    rf"|(.* )?{_ENTITY} ?(id|no|nr|nbr|num|number|code|ref|index)"
)
# Of those, the names of things that cases share. Any other may be a case's own.
_SHARED_ID_NAME = re.compile(
    r"(.* )?(manager|mgr|supervisor|agent|doctor|teacher|team|department|dept|role|resource|branch"
    r"|store|shop|school|hospital|region|product|sku|brand|category|vendor|supplier|merchant) id"
)
# Names that may also mean a quantity.
_MAYBE_ID_NAME = re.compile(rf"no|nr|num|number|key|(s|sl|sr) no|{_ENTITY}")
# Names of real features that may well count 1, 2, 3 and so on.
_TIME_OR_AXIS_NAME = re.compile(
    r"(.* )?(age|year|month|week|day|hour|minute|second|time|step|t|x|y)s?( .*)?"
)


def reason_to_leave_out(column: Column, cells: Cells, named: bool) -> str | None:
    """One of this module's reasons, or None to use the column. `named`: its name is the user's."""
    name = _words(column.name) if named else None
    if column.kind == "text":
        return None
    if column.kind == "category":
        return _screen_texts(column, as_texts(cells), name)
    values = read_numbers(column, cells)
    sample = values[:: max(1, len(values) // _SAMPLE_SIZE)]
    if _is_constant(sample) and _is_constant(values):
        return EMPTY if np.isnan(values[0]) else CONSTANT
    if column.kind == "number" and _are_distinct_integers(sample):
        return _screen_integers(values, name)
    return None


def has_identifier_name(name: str) -> bool:
    return bool(_ID_NAME.fullmatch(words := _words(name)) or _PERSON_NAME.fullmatch(words))


def is_repeated_identifier(
    column: Column, cells: Cells, named: bool, used: Sequence[Cells]
) -> bool:
    """Whether each value marks the few rows of one case, such as a customer's months.

    `used` are the cells of all columns that are still in use, this one among them.
    """
    name = _words(column.name) if named else ""
    has_id_name = bool(name and _ID_NAME.fullmatch(name))
    is_person = bool(_PERSON_NAME.fullmatch(name) and (has_id_name or " " not in name))
    is_person |= bool(column.categories) and all(map(_EMAIL.fullmatch, column.categories[:20]))
    if column.kind == "number" and (has_id_name or is_person):
        values = read_numbers(column, cells)
        if np.any(values[np.isfinite(values)] % 1):
            return False
    elif column.kind != "category":
        return False
    values = number_values(cells)
    filled = np.flatnonzero(~np.isnan(values))
    counts = np.unique(values[filled], return_counts=True)[1]
    n_distinct = len(counts)
    fewest, most_rows = (
        _REPEATS_OF_PERSON if is_person else _REPEATS if has_id_name else _REPEATS_OF_OTHERS
    )
    if not (fewest <= n_distinct < len(filled) < most_rows * n_distinct):
        return False
    others = [each for each in used if each is not cells]
    if is_person or (has_id_name and not _is_shared(name, counts)):
        return True
    return _fixes_others(values, filled, others)


def _is_shared(name: str, counts: Longs) -> bool:
    """Whether cases share this identifier, as a manager's. Some then have very many rows."""
    return bool(_SHARED_ID_NAME.fullmatch(name) and counts.std() > counts.mean())


def _fixes_others(values: Floats, filled: Longs, others: Sequence[Cells]) -> bool:
    """Whether many other columns stay the same among the rows that share one of `values`."""
    ordered = filled[np.argsort(values[filled], kind="stable")]
    pairs = np.flatnonzero(np.diff(values[ordered]) == 0)
    if len(pairs) < (1 - _MIN_DISTINCT_SHARE) * len(filled):
        return False
    rng = np.random.default_rng(0)
    pairs = rng.permutation(pairs)[:_SAMPLE_SIZE]
    first, second, any_other = ordered[pairs], ordered[pairs + 1], rng.choice(filled, len(pairs))
    n_fixed = 0
    for cells, *_ in others:
        own, same, other = (np.nan_to_num(cells[rows]) for rows in (first, second, any_other))
        is_varied = np.mean(own != other) >= _MIN_CHANCE_CHANGES
        n_fixed += int(is_varied and np.mean(own != same) <= _MAX_CHANGES)
    return n_fixed >= max(_MIN_FIXED_COLUMNS, _MIN_FIXED_SHARE * len(others))


def _words(name: str) -> str:
    """Split a name into lower-case words: both customerID and CUSTOMER_ID give "customer id"."""
    return " ".join(_WORD.findall(name)).lower() or name.strip()


def _screen_texts(column: Column, cells: TextCells, name: str | None) -> str | None:
    n_rows, n_filled = len(cells.codes), np.count_nonzero(cells.codes != MISSING)
    n_distinct = len(column.categories) + round(column.rare_share * n_rows)
    if n_distinct == 0:
        return EMPTY
    if n_distinct == 1 and n_filled == n_rows:
        return CONSTANT
    if n_distinct == n_rows:  # However few the rows, all are unknown.
        return IDENTIFIER
    if name and _ID_NAME.fullmatch(name):
        min_filled = _MIN_ROWS_WITH_ID_NAME
    else:
        # In a column that is mostly empty, such as of complaints, to have a value says something.
        min_filled = max(_MIN_ROWS, n_rows // 2 + 1)
    is_distinct = n_distinct >= _MIN_DISTINCT_SHARE * n_filled
    return IDENTIFIER if n_filled >= min_filled and is_distinct else None


def _screen_integers(values: NDArray[Any], name: str | None) -> str | None:
    if name is not None and _ID_NAME.fullmatch(name):
        return IDENTIFIER if _are_distinct_integers(values) else None
    if len(values) < _MIN_ROWS or (name and _TIME_OR_AXIS_NAME.fullmatch(name)):
        return None
    ordered = np.sort(values).astype(np.float64)
    if not np.isfinite(ordered[[0, -1]]).all():
        return None
    steps = np.diff(ordered)
    # Row numbers are distinct and nearly consecutive; measurements this dense would repeat. Up to
    # half may be absent, as after a train-test split.
    if not (steps.min() >= 1 and steps.mean() <= 2 and np.all(steps % 1 == 0)):
        return None
    if name is not None and _MAYBE_ID_NAME.fullmatch(name):
        return IDENTIFIER
    if name is None:
        return ROW_NUMBERS if 0 <= ordered[0] <= 5 and len(values) >= 5 * _MIN_ROWS else None
    return ROW_NUMBERS if ordered[0] in (0, 1) and np.array_equal(ordered, values) else None


def _is_constant(values: NDArray[Any]) -> bool:
    return bool(np.all(np.isnan(values) if np.isnan(values[0]) else values == values[0]))


def _are_distinct_integers(values: NDArray[Any]) -> bool:
    present = values[np.isfinite(values)]
    if len(present) < _MIN_ROWS_WITH_ID_NAME or np.any(present != np.floor(present)):
        return False
    return len(np.unique(present)) >= _MIN_DISTINCT_SHARE * len(present)
