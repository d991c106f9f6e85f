"""Which rows belong together and which come later: the arguments `groups` and `time` of a fit."""

import warnings
from typing import Any, NamedTuple, Self

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from sklearn import config_context, get_config
from sklearn.pipeline import Pipeline
from sklearn.utils.metadata_routing import get_routing_for_object
from sklearn.utils.validation import has_fit_parameter

from localsvm._messages import plural, quote, quote_some
from localsvm._table.cells import MISSING, Cells, NumberCells, TextCells, as_texts
from localsvm._table.columns import infer_columns, read_numbers
from localsvm._table.copies import is_common
from localsvm._table.tables import Table, open_column
from localsvm._table.text import match_texts, tidy
from localsvm._typing import Floats, Longs
from localsvm.errors import DataWarning, InputError

#: Copies must not chain groups into one that holds more than this share of the rows.
_MAX_JOINED_SHARE = 0.2
#: Fewer copies than this share of the rows cannot move a score by a point.
NEGLIGIBLE_COPIES = 0.01
#: The name of groups that no column holds.
_UNNAMED = "the given groups"


class Grouping(NamedTuple):
    """The default is that of independent rows in no order."""

    #: (n_rows,) Rows with one number are held out together.
    groups: Longs | None = None
    #: (n_rows,) Held-out rows are later than those that train.
    times: Floats | None = None
    #: What the groups are, such as "customerID". Empty if they are only copies of rows.
    group_name: str = ""
    #: The column that the times come from, if any.
    time_name: str = ""

    def take(self, rows: Any) -> "Grouping":
        groups, times = (None if each is None else each[rows] for each in (self.groups, self.times))
        return self._replace(groups=groups, times=times)

    @property
    def is_declared(self) -> bool:
        """Whether it says more than that some rows are copies."""
        return bool(self.group_name) or self.times is not None

    @property
    def matters(self) -> bool:
        """Whether a split that ignored it could give another score."""
        if self.is_declared or self.groups is None:
            return self.is_declared
        return len(np.unique(self.groups)) < (1 - NEGLIGIBLE_COPIES) * len(self.groups)

    def with_copies(self, copies: Longs | None) -> Self:
        """Also keep these together: the result of `find_copies`."""
        if copies is None or self.groups is None:
            return self if copies is None else self._replace(groups=copies)
        n_rows, groups = len(copies), np.unique(self.groups, return_inverse=True)[1]
        links = sparse.coo_array((np.ones(n_rows), (groups, groups[copies])), (n_rows, n_rows))
        joined = connected_components(links, directed=False)[1][groups].astype(np.int64)
        limit = max(_MAX_JOINED_SHARE * n_rows, np.bincount(groups).max())
        return self if np.bincount(joined).max() > limit else self._replace(groups=joined)

    def describe(self) -> str:
        """How rows are held out, for a summary."""
        parts = []
        if self.times is not None:
            by = f" by {self.time_name}" if self.time_name else ""
            parts.append(f"the latest rows{by}")
        if self.group_name:
            parts.append(f"whole groups by {self.group_name}".removesuffix(f" by {_UNNAMED}"))
        if not parts:
            return "at random" if self.groups is None else "at random, identical rows together"
        return ", in ".join(parts)


def read_grouping(table: Table, groups: Any, time: Any) -> Grouping:
    """Each of `groups` and `time` is None, a column's name, or one value for each row."""
    grouping = Grouping()
    if groups is not None:
        name, cells = _find_cells(table, groups, "groups")
        if _is_varied(numbers := number_values(cells), "group", name):
            grouping = Grouping(numbers.astype(np.int64), group_name=name or _UNNAMED)
    if time is not None:
        name, cells = _find_cells(table, time, "time")
        if _is_varied(times := _read_times(name or "time", cells), "time", name):
            grouping = grouping._replace(times=times, time_name=name)
    return grouping


def as_column_name(table: Table, values: Any) -> Any:
    """`groups` or `time` as a column's name, if it is that column itself, as `table["ward"]` is."""
    name = getattr(values, "name", None)
    if not (isinstance(name, str) and table.named and name in table.names_or_defaults()):
        return values
    given, own = (number_values(_find_cells(table, each, name)[1]) for each in (values, name))
    return name if np.array_equal(given, own, equal_nan=True) else values


def group_by_identifier(name: str, cells: Cells) -> Grouping:
    """A row whose identifier is missing, or is a placeholder that many share, stands alone."""
    values = number_values(cells)
    _, groups, counts = np.unique(values, return_inverse=True, return_counts=True)
    is_alone = (
        np.isnan(values) | (is_common(counts, len(values)) & (counts > 5 * counts.mean()))[groups]
    )
    groups = np.where(is_alone, len(counts) + np.arange(len(values)), groups)
    return Grouping(groups, group_name=name) if np.bincount(groups).max() > 1 else Grouping()


def route_grouping(model: Any, groups: Any, time: Any) -> dict[str, Any]:
    """The keyword arguments that pass these arrays to every part of a model that takes them."""
    if isinstance(model, Pipeline):
        return {
            f"{step}__{name}": values
            for step, part in model.steps
            for name, values in route_grouping(part, groups, time).items()
        }
    given = {"groups": groups, "time": time}
    # A search passes the groups on to a splitter that asks for them.
    for_splitter = get_routing_for_object(getattr(model, "cv", None)).consumes("split", given)
    return {
        name: values
        for name, values in given.items()
        if values is not None and (has_fit_parameter(model, name) or name in for_splitter)
    }


def fit_grouped(model: Any, X: Any, y: Any, grouping: Grouping) -> None:
    """Fit any scikit-learn model, with the groups and times for the parts that take them."""
    # Models find copies themselves. A single group or time would leave them nothing to hold out.
    given = (grouping.groups if grouping.group_name else None, grouping.times)
    roles = route_grouping(model, *(v if v is not None and np.ptp(v) else None for v in given))
    # Under metadata routing, a pipeline would refuse arguments that name its steps.
    with config_context(enable_metadata_routing=False if roles else None):
        model.fit(X, y, **roles)


def find_column(table: Table, name: str, argument: str) -> int:
    """The position of the column that an argument names, or an `InputError`."""
    names = table.names_or_defaults()
    if (position := match_texts([name], names)[0]) < 0:
        present = quote_some(names[:100])
        raise InputError(f"{argument} names the column {quote(name)}, but the table has {present}.")
    return position


def number_values(cells: Cells) -> Floats:
    """A number from 0 for each distinct value, (n_rows,); NaN where it is missing."""
    if isinstance(cells, NumberCells):  # Floats would merge long integers.
        numbers = np.unique(cells.values, return_inverse=True)[1]
        return np.where(np.isnan(cells.values), np.nan, numbers)
    # Sorted, so that the numbers do not depend on the container.
    numbers = np.unique([*map(tidy, cells.texts)], return_inverse=True)[1]
    return np.append(numbers, np.nan)[cells.codes]


def check_length(table: Table, values: Any, argument: str) -> Table:
    """An argument's values as a table of one column, if there is one for each row."""
    column = open_column(values)
    if column is None or column.n_rows != table.n_rows:
        raise InputError(
            f"{argument} must be a column's name, or have one value for each of the "
            f"{table.n_rows:,} rows."
        )
    return column


def _find_cells(table: Table, values: Any, argument: str) -> tuple[str, Cells]:
    """The column's name, which is empty if it has none, and its cells."""
    if isinstance(values, str):
        position = find_column(table, values, argument)
        return table.names_or_defaults()[position], table.cells(position)
    column, name = check_length(table, values, argument), getattr(values, "name", None)
    return name if isinstance(name, str) else "", column.cells(0)


def _read_times(name: str, cells: Cells) -> Floats:
    if isinstance(cells, TextCells):
        cells = cells._replace(categorical=False)
    [column] = infer_columns([name], [cells])
    if not column.holds_words:
        return read_numbers(column, cells).astype(np.float64)
    codes, texts, _ = as_texts(cells)
    # Months such as 2024-01, and padded numbers, are in the order of their text.
    digits = [text.strip().replace("-", "", 1) for text in texts]
    if all(map(str.isdecimal, digits)) and len({*map(len, digits)}) == 1:
        return number_values(cells)
    example = texts[codes[np.argmax(codes != MISSING)]]
    raise InputError(
        f"The times must all be numbers or dates, but {quote(name)} holds {quote(example)}."
    )


def _is_varied(values: Floats, noun: str, name: str) -> bool:
    if n_missing := int(np.count_nonzero(np.isnan(values))):
        where = f" of column {quote(name)}" if name else ""
        raise InputError(
            f"The {noun} is missing in {plural(n_missing, 'row')}{where}; every row needs one."
        )
    if not len(values) or (values != values[0]).any():
        return True
    if not get_config()["enable_metadata_routing"]:
        raise InputError(f"All rows have the same {noun}, so none can be held out.")
    # scikit-learn routes its own folds' values here, and such a fold may hold just one.
    message = f"All rows have the same {noun}, so they are held out without regard to it."
    warnings.warn(message, DataWarning, stacklevel=2)
    return False
