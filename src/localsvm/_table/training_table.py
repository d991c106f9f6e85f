"""A training table, read once: its schema, its parsed columns, and how its rows are grouped."""

import warnings
from collections import defaultdict
from collections.abc import Callable, Collection, Hashable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cache
from typing import Any, Self, TypeVar

import numpy as np
from scipy import sparse
from scipy.stats import rankdata

from localsvm._messages import argument, inflect, quote_some, warn_of_data
from localsvm._table.columns import Column, infer_columns
from localsvm._table.copies import find_copies
from localsvm._table.grouping import (
    Grouping,
    as_column_name,
    check_length,
    find_column,
    group_by_identifier,
    read_grouping,
)
from localsvm._table.numeric import as_csr
from localsvm._table.row_samples import some_rows
from localsvm._table.schema import Schema
from localsvm._table.screening import (
    CONSTANT,
    EMPTY,
    GROUP,
    IDENTIFIER,
    REPEATED_IDENTIFIER,
    is_repeated_identifier,
)
from localsvm._table.tables import Table, open_table, take_rows
from localsvm._table.text import match_texts
from localsvm._typing import Floats, Longs
from localsvm.errors import DataWarning, InputError, UselessColumnWarning

_Cached = TypeVar("_Cached")

_MAX_NAMES_SHOWN = 50
#: The rank correlation with the time, on so many rows, that makes a column a trend. A number must
#: be the time itself, in all but name.
_MIN_TREND_CORRELATION, _TREND_ROWS = {"date": 0.8, "number": 0.999}, 2000
#: Of about so many rows, this share of the later ones must have drifted, and this many.
_DRIFT_ROWS, _DRIFTED_SHARE, _MIN_DRIFTED_ROWS = 20_000, 0.05, 10


@dataclass(frozen=True)
class TrainingTable:
    schema: Schema
    #: The used columns by name, as `Schema.view` gives them; or a CSR matrix.
    values: Any
    n_rows: int
    grouping: Grouping
    #: The columns that rise with the time: it, and dates. Later rows are beyond their range.
    trends: tuple[str, ...] = ()
    #: (n_rows,) With a mean of about 1; None if the user gave equal ones.
    sample_weight: Floats | None = None
    _cache: dict[Any, Any] = field(default_factory=dict, repr=False)

    @classmethod
    def read(
        cls,
        X: Any,
        groups: Any = None,
        time: Any = None,
        use_columns: Any = None,
        *,
        rows: Longs | None = None,
        reads_text: bool = True,
    ) -> Self:
        """Infer the schema, warn of each column that is left out, and find the groups.

        `groups`, `time` and `use_columns` are the user's arguments. Only `rows` are read, by
        default all. Unless it `reads_text`, free text is left out, or read as categories if
        `use_columns` names it.
        """
        if rows is not None:
            groups, time = (
                _take_argument(X, "groups", groups, rows),
                _take_argument(X, "time", time, rows),
            )
            X = take_rows(X, rows)
        table = open_table(X)
        table = table._replace(fetch=cache(table.fetch))
        groups = as_column_name(table, groups)
        grouping, keep = read_grouping(table, groups, time), _find_names(table, use_columns)
        if sparse.issparse(X):
            if isinstance(groups, str):
                raise InputError("With a sparse matrix, groups must hold a value for each row.")
            return cls(Schema.infer(X), as_csr(X), table.n_rows, grouping).with_copies_grouped()

        is_feature = not isinstance(groups, str) or grouping.group_name in keep
        reasons = {} if is_feature else {grouping.group_name: GROUP}
        schema = Schema.infer(table, keep=keep, leave_out=reasons)
        if not reads_text:
            if texts := [name for name in keep if schema[name].kind == "text"]:
                schema = Schema.infer(table, keep=keep, leave_out=reasons, categorical=texts)
            schema = schema.without_text()
        if groups is None:
            grouping = _group_unasked(table, schema.left_out)._replace(
                times=grouping.times, time_name=grouping.time_name
            )
        values = schema.learn_values(table, rising=grouping.time_name)
        if values:
            warn_of_left_out(schema.left_out, grouping.group_name if groups is None else "")
        trends = (name for name in values if name not in keep)
        trends = (name for name in trends if _is_trend(schema[name], values[name], grouping))
        return cls(schema, values, table.n_rows, grouping, tuple(trends)).with_copies_grouped()

    @classmethod
    def read_again(cls, X: Any, schema: Schema, grouping: Grouping) -> Self:
        """A table that was read before."""
        table = open_table(X)
        return cls(
            schema, as_csr(X) if schema.sparse else schema.view(table), table.n_rows, grouping
        )

    @property
    def columns(self) -> list[Any]:
        """As `find_copies` takes them."""
        return [self.values] if self.schema.sparse else [*self.values.values()]

    @property
    def weights(self) -> Floats:
        return np.ones(self.n_rows) if self.sample_weight is None else self.sample_weight

    def drifts(self, name: str) -> bool:
        """Whether many of the later half's values of this number are beyond all earlier ones."""
        if (times := self.grouping.times) is None:
            return False
        some = some_rows(self.n_rows, _DRIFT_ROWS)
        values, times = self.values[name][some].astype(np.float64), times[some]
        is_later = times > np.median(times)
        earlier, later = values[~is_later], values[is_later]
        is_beyond = (later < np.fmin.reduce(earlier)) | (later > np.fmax.reduce(earlier))
        return bool(is_beyond.sum() > max(_MIN_DRIFTED_ROWS, _DRIFTED_SHARE * len(later)))

    def with_copies_grouped(self) -> Self:
        copies = find_copies(self.columns) if self.columns else None
        return replace(self, grouping=self.grouping.with_copies(copies))

    def take(self, rows: Longs) -> Self:
        if self.schema.sparse:
            values = self.values[rows]
        else:
            values = {name: column[rows] for name, column in self.values.items()}
        weights = None if self.sample_weight is None else self.sample_weight[rows]
        grouping = self.grouping.take(rows)
        return type(self)(self.schema, values, len(rows), grouping, self.trends, weights)

    def cached(self, key: Hashable, compute: Callable[[], _Cached]) -> _Cached:
        """The result of `compute`, which is called only once for each key."""
        if key not in self._cache:
            self._cache[key] = compute()
        result: _Cached = self._cache[key]
        return result


def group_later_table(X: Any, schema: Schema, groups: Any) -> Grouping:
    """The groups and the copies in a table like the one that `schema` was learned from.

    Without `groups`, they come from any column of `X` that was an identifier in training.
    """
    table = open_table(X)
    grouping = (
        _group_unasked(table, schema.left_out)
        if groups is None
        else read_grouping(table, groups, None)
    )
    return TrainingTable.read_again(X, schema, grouping).with_copies_grouped().grouping


def group_by_dropped(X: Any) -> Grouping:
    """By a repeated identifier among these columns, which the user does not want as features."""
    table = open_table(X)
    names = table.names_or_defaults()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", DataWarning)
        columns = infer_columns(names, cells := [*map(table.cells, range(len(names)))])
    found = {
        column.name: REPEATED_IDENTIFIER
        for column, own in zip(columns, cells, strict=True)
        if is_repeated_identifier(column, own, table.named, [])
    }
    return _group_unasked(table, found)


def warn_of_left_out(left_out: Mapping[str, str], grouped_by: str = "") -> None:
    """One warning for each reason. `grouped_by` is an identifier that groups the rows unasked."""
    by_reason = defaultdict(list)
    for name, reason in left_out.items():
        if name == grouped_by:
            warn_of_data(
                f"Column {name!r} looks like an identifier that repeats, so it is left out, and "
                "rows that share it are held out together. To learn from it, for later rows of the "
                f"same ones, pass {argument('use_columns', [name])}; to group the rows otherwise, "
                f"pass {argument('groups')}."
            )
        elif reason != GROUP:
            by_reason[reason].append(name)
    for reason, names in by_reason.items():
        which = f"{inflect(len(names), 'column')} {quote_some(names, _MAX_NAMES_SHOWN)}"
        if reason in (EMPTY, CONSTANT):
            warn_of_data(f"Left out the {which} ({reason}).", UselessColumnWarning)
        else:
            warn_of_data(
                f"Left out the {which} ({reason}). To learn from {names[0]!r} anyway, pass "
                f"{argument('use_columns', names[:1])}."
            )


def _is_trend(column: Column, values: Any, grouping: Grouping) -> bool:
    if grouping.times is None or column.kind not in ("number", "date"):
        return column.name == grouping.time_name
    present = np.flatnonzero(~np.isnan(values))
    some = present[some_rows(len(present), _TREND_ROWS)]
    values, times = values[some], grouping.times[some]
    if len(some) < 2 or not (np.ptp(values) and np.ptp(times)):
        return False
    correlation = abs(np.corrcoef(rankdata(values), rankdata(times))[0, 1])
    return bool(correlation >= _MIN_TREND_CORRELATION[column.kind])


def _group_unasked(table: Table, left_out: Mapping[str, str]) -> Grouping:
    """By the identifier that repeats most, if any does."""
    reasons = (IDENTIFIER, REPEATED_IDENTIFIER)
    names = [name for name, reason in left_out.items() if reason in reasons]
    positions = zip(names, match_texts(names, table.names_or_defaults()), strict=True)
    found = [group_by_identifier(name, table.cells(at)) for name, at in positions if at >= 0]
    sizes = [
        (len(np.unique(each.groups)), at)
        for at, each in enumerate(found)
        if each.groups is not None
    ]
    return found[min(sizes)[1]] if sizes else Grouping()


def _find_names(table: Table, use_columns: Any) -> Collection[str]:
    if use_columns is None:
        return ()
    is_several = isinstance(use_columns, Iterable) and not isinstance(use_columns, str)
    wanted = [str(name) for name in (use_columns if is_several else [use_columns])]
    return {table.names_or_defaults()[find_column(table, name, "use_columns")] for name in wanted}


def _take_argument(X: Any, name: str, values: Any, rows: Longs) -> Any:
    """These rows of `groups` or `time`."""
    if values is None or isinstance(values, str):
        return values
    check_length(open_table(X), values, name)
    return take_rows(values, rows)
