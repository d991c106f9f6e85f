"""Which columns say nothing about a new row: empty ones, constants and identifiers.

Dropping a measurement costs far more than keeping an identifier, so numbers must both look and be
named like identifiers, unless they simply count the rows.
"""

import re
from typing import Any

import numpy as np
from numpy.typing import NDArray

from localsvm._table.cells import MISSING, Cells, TextCells
from localsvm._table.columns import Column, read_numbers

EMPTY = "empty"
CONSTANT = "constant"
IDENTIFIER = "identifier"
ROW_NUMBERS = "row numbers"
FREE_TEXT = "free text"

# In fewer rows, the values of a real feature may all be distinct too.
_MIN_ROWS = 20
# A name such as "id" is evidence in itself, so fewer rows are needed.
_MIN_ROWS_WITH_ID_NAME = 5
# Below 1, because a table with a few duplicated rows repeats their identifiers.
_MIN_DISTINCT_SHARE = 0.9
# Rows to look at first. They clear most columns, which saves a pass over all rows.
_SAMPLE_SIZE = 1000

_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
_ENTITY = (
    "(row|line|record|case|obs|observation|sample|serial|seq|customer|cust|client|account|member"
    "|patient|subject|student|user|employee|emp|order|invoice|ticket|transaction|policy|loan|item"
    "|claim|card|phone|reference|application|booking)"
)
# Names that can only mean an identifier. "Reynolds number" and "price index" are not among them.
_ID_NAME = re.compile(
    rf"(.* )?(id|uid|uuid|guid|pk)|id .*|.+ key|unnamed|index|idx|index level|"
    rf"|(.* )?{_ENTITY} ?(id|no|nr|nbr|num|number|code|ref|index)"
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
    if isinstance(cells, TextCells) and column.kind == "category":
        return _screen_texts(cells, name)
    values = read_numbers(column, cells)
    sample = values[:: max(1, len(values) // _SAMPLE_SIZE)]
    if _is_constant(sample) and _is_constant(values):
        return EMPTY if np.isnan(values[0]) else CONSTANT
    if column.kind == "number" and _are_distinct_integers(sample):
        return _screen_integers(values, name)
    return None


def _words(name: str) -> str:
    """Split a name into lower-case words: both customerID and CUSTOMER_ID give "customer id"."""
    return " ".join(_WORD.findall(name)).lower() or name.strip()


def _screen_texts(cells: TextCells, name: str | None) -> str | None:
    n_rows, n_distinct = len(cells.codes), len(cells.texts)
    if n_distinct == 0:
        return EMPTY
    if n_distinct == 1 and MISSING not in cells.codes:
        return CONSTANT
    min_rows = _MIN_ROWS_WITH_ID_NAME if name and _ID_NAME.fullmatch(name) else _MIN_ROWS
    if n_rows < min_rows or n_distinct < _MIN_DISTINCT_SHARE * n_rows:
        return None
    n_words = np.mean([len(text.split()) for text in cells.texts[:_SAMPLE_SIZE]])
    return FREE_TEXT if n_words > 4 else IDENTIFIER


def _screen_integers(values: NDArray[Any], name: str | None) -> str | None:
    if name is not None and _ID_NAME.fullmatch(name):
        return IDENTIFIER if _are_distinct_integers(values) else None
    if len(values) < _MIN_ROWS or (name and _TIME_OR_AXIS_NAME.fullmatch(name)):
        return None
    ordered = np.sort(values).astype(np.float64)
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
    if len(values) < _MIN_ROWS_WITH_ID_NAME or np.any(present != np.floor(present)):
        return False
    return len(np.unique(present)) >= _MIN_DISTINCT_SHARE * len(values)
