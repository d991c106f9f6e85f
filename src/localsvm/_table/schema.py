"""The columns of a training table, and reading any later table by them."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from difflib import get_close_matches
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from localsvm._messages import inflect, plural, quote_some, warn_of_data, warn_quoting
from localsvm._table.cells import UNSEEN, Cells, as_texts
from localsvm._table.columns import Column, infer_columns, read_codes, read_numbers
from localsvm._table.formats import TextFormat
from localsvm._table.free_text import count_terms
from localsvm._table.screening import (
    CONSTANT,
    FREE_TEXT,
    REPEATED_IDENTIFIER,
    ROW_NUMBERS,
    is_repeated_identifier,
    reason_to_leave_out,
)
from localsvm._table.tables import Table, open_table
from localsvm._table.text import DefaultNames, TextIndex, match_texts
from localsvm._table.usual_values import UsualValues
from localsvm._typing import Floats
from localsvm.errors import InputError, UnseenCategoryWarning


class Schema:
    """Each column's name, kind and categories, and which columns are left out and why.

    >>> schema = Schema.infer([[1.5, "red", 7], [None, "blue", 7]] * 2)
    >>> schema.left_out, schema["x1"].categories
    ({'x2': 'constant'}, ('blue', 'red'))
    >>> schema.read([["2", " RED", 7]])
    {'x0': array([2.]), 'x1': array([1], dtype=int32)}
    """

    def __init__(
        self,
        n_columns: int,
        columns: list[Column],
        left_out: dict[str, str],
        named: bool,
        usual: dict[str, UsualValues] | None = None,
    ) -> None:
        self.n_columns = n_columns
        self.left_out = left_out
        # False if the names are the defaults x0, x1 and so on.
        self.named = named
        # Empty for a sparse matrix, whose columns may be millions and are all plain numbers.
        self.columns = columns
        # By name, once `learn_values` has run.
        self.usual = usual or {}

    @classmethod
    def infer(
        cls,
        X: Any,
        *,
        keep: Collection[str] = (),
        leave_out: Mapping[str, str] = {},
        categorical: Collection[str] = (),
    ) -> Self:
        """Learn the columns of a training table.

        Those named in `keep` are never left out, and `leave_out` gives the reasons for others that
        always are. The text columns in `categorical` are categories. Raises `InputError` if the
        table is empty or repeats a column's name.
        """
        table = open_table(X)
        _check_trainable(table)
        if sparse.issparse(X):
            return cls(table.n_columns, [], {}, named=False)
        cells = [table.cells(position) for position in range(table.n_columns)]
        for at in match_texts([*categorical], table.names_or_defaults()):
            cells[at] = as_texts(cells[at])._replace(categorical=True)
        columns = infer_columns(table.names_or_defaults(), cells)
        left_out = _screen(columns, cells, table.named, keep, leave_out)
        # Identifiers may be personal, so keep them out of model files.
        columns = [
            column
            if left_out.get(column.name) in (None, CONSTANT)
            else column._replace(categories=())
            for column in columns
        ]
        return cls(table.n_columns, columns, left_out, table.named)

    def learn_values(self, table: Table, rising: str = "") -> dict[str, Any]:
        """As `view` of the training table, and remember what is usual in each column.

        The column `rising` is the time, so later values above its range are to be expected.
        """
        columns = self._parse(table, self.used)
        self.usual = {name: UsualValues.of(columns[name], self[name].kind) for name in columns}
        if rising and rising in self:
            self.usual[rising] = self.usual.get(rising, UsualValues()).rising()
        return self._make_finite(columns)

    def with_left_out(self, left_out: dict[str, str]) -> Self:
        """A schema of the same columns that leaves out these."""
        return type(self)(self.n_columns, self.columns, left_out, self.named, self.usual)

    def without_text(self) -> Self:
        texts = [column.name for column in self.columns if column.kind == "text"]
        return self.with_left_out(dict.fromkeys(texts, FREE_TEXT) | self.left_out)

    def adopt_formats(self, formats: Mapping[str, TextFormat]) -> None:
        """Read later text as a file's was, of which training saw only the parsed values."""
        self.columns = [
            column.with_format(found)
            if (found := formats.get(column.name))
            and found.kind == column.kind
            and not column.holds_words
            else column
            for column in self.columns
        ]

    @property
    def sparse(self) -> bool:
        """Whether the training table was a sparse matrix."""
        return not self.columns

    @cached_property
    def names(self) -> Sequence[str]:
        """The names of all columns, in the training table's order."""
        if self.sparse:
            return DefaultNames(self.n_columns)
        return [column.name for column in self.columns]

    @cached_property
    def used(self) -> Sequence[str]:
        """The names of the columns that are not left out."""
        if self.sparse:
            return self.names
        return [name for name in self.names if name not in self.left_out]

    @property
    def conventions(self) -> dict[str, str]:
        """The decimal mark, date order or kind of words, by name, of the columns that have one."""
        return {column.name: column.convention for column in self.columns if column.convention}

    @property
    def dates(self) -> dict[str, list[Any]]:
        """Each date column's `has_zone` and `last_year`, by name."""
        return {c.name: [c.has_zone, c.last_year] for c in self.columns if c.kind == "date"}

    def __contains__(self, name: object) -> bool:
        return name in (self.names if self.sparse else self._positions)

    def __getitem__(self, name: str) -> Column:
        if not self.sparse:
            return self.columns[self._positions[name]]
        if (position := DefaultNames(self.n_columns).find(name)) < 0:
            raise KeyError(name)
        return Column(name, position)

    def set_input_attributes(self, estimator: Any) -> None:
        """Set scikit-learn's `n_features_in_` and `feature_names_in_` on an estimator."""
        estimator.n_features_in_ = self.n_columns
        vars(estimator).pop("feature_names_in_", None)
        if self.named:
            estimator.feature_names_in_ = np.array(self.names, dtype=object)

    def read(self, X: Any, names: Iterable[str] | None = None) -> dict[str, NDArray[Any]]:
        """Read some columns of a table as they were read in training. No other column is touched.

        Parameters
        ----------
        X : table or matrix of shape (n_rows, n_features)
        names : the columns to read; by default those in use

        Returns
        -------
        dict of (n_rows,) arrays by name, which may share memory with `X`
            Categories are int32 codes, with MISSING and UNSEEN, and free text is as from
            `count_terms`. All else is finite float64 with NaN for missing: booleans as 0 and 1,
            dates as seconds since 1970 in UTC, durations as seconds.

        Raises
        ------
        InputError
            If a column is absent, or a cell is not of its column's kind.

        Warns
        -----
        UnseenCategoryWarning
            Once for all columns.
        DataWarning
            For a column that holds infinity, or values unlike those in training.
        """
        return {
            name: values if self[name].holds_words else np.ascontiguousarray(values, np.float64)
            for name, values in self.view(open_table(X), names).items()
        }

    def view(self, table: Table, names: Iterable[str] | None = None) -> dict[str, Any]:
        """As `read`, without copies: numbers keep their dtype and strides."""
        columns = self._make_finite(self._parse(table, self.used if names is None else names))
        for name in filter(self.usual.__contains__, columns):
            self.usual[name].warn_if_unusual(name, columns[name], self[name].kind)
        return columns

    def weigh_unknown_cells(self, X: Any, weights: Floats) -> Floats:
        """(n_rows,) The sum of the columns' `weights`, over the cells that are unknown."""
        table = open_table(X)
        columns = [self[name] for name in self.usual if name not in self.left_out]
        columns = [c for c in columns if c.kind == "category" or not self.usual[c.name].had_gaps]
        totals = np.zeros(table.n_rows)
        for column, position in zip(columns, self.locate(table, columns), strict=True):
            values = self._read(column, table.cells(position), [])
            is_unknown = self.usual[column.name].find_gaps(values, column.kind)
            if column.kind == "category" and not column.rare_share:
                is_unknown |= values == UNSEEN
            totals += weights[column.position] * is_unknown
        return totals

    def _make_finite(self, columns: dict[str, Any]) -> dict[str, Any]:
        return {
            name: values
            if self[name].holds_words
            else self.usual.get(name, UsualValues()).make_finite(name, values)
            for name, values in columns.items()
        }

    def _parse(self, table: Table, names: Iterable[str]) -> dict[str, Any]:
        wanted = [self[name] for name in dict.fromkeys(names)]
        columns: dict[str, NDArray[Any]] = {}
        unseen_notes: list[str] = []
        for column, position in zip(wanted, self.locate(table, wanted), strict=True):
            columns[column.name] = self._read(column, table.cells(position), unseen_notes)
        if unseen_notes:
            warn_of_unknown(unseen_notes)
        return columns

    def _read(self, column: Column, cells: Cells, unseen_notes: list[str]) -> Any:
        """Read one column, and append a note to `unseen_notes` if it has unseen categories."""
        if column.kind == "text":
            return count_terms(as_texts(cells), column.convention)
        if column.kind != "category":
            return read_numbers(column, cells)
        codes, unseen = read_codes(self._categories[column.name], cells)
        n_unknown = int(np.count_nonzero(codes == UNSEEN))
        if column.is_surprised_by(n_unknown, len(codes)):
            rows = plural(n_unknown, "row")
            unseen_notes.append(f"{rows} in column {column.name!r} ({quote_some(unseen, 3)})")
        return codes

    def check_width(self, table: Table) -> None:
        """Raise `InputError` unless `table` has as many columns as the training table."""
        if table.n_columns != self.n_columns and not table.is_blank:
            # scikit-learn's estimator checks require this wording.
            raise InputError(
                f"X has {table.n_columns} features, but localsvm is expecting {self.n_columns} "
                "features as input."
            )

    @cached_property
    def _positions(self) -> dict[str, int]:
        return {name: position for position, name in enumerate(self.names)}

    @cached_property
    def _categories(self) -> dict[str, TextIndex]:
        columns = (column for column in self.columns if column.kind == "category")
        return {column.name: TextIndex(column.categories) for column in columns}

    def locate(self, table: Table, wanted: list[Column]) -> list[int]:
        """The position in `table` of each wanted column, or an `InputError`.

        Columns are found by name if both tables have names, and otherwise by position.
        """
        names = [column.name for column in wanted]
        if table.names and ((self.named and table.named) or set(names) <= set(table.names)):
            return self._locate_by_name(names, table.names)
        self.check_width(table)
        if self.named and not (table.named or table.is_blank):
            # It starts as scikit-learn's does, which users may have filtered.
            warn_of_data(
                "X does not have valid feature names, but the model was fitted with them, so its "
                "columns are taken by position. Pass a table with names."
            )
        return [column.position for column in wanted]

    def _locate_by_name(self, names: list[str], given: list[str]) -> list[int]:
        found = match_texts(names, given)
        n_uses = Counter(found)
        # An inexact match is refused if it is another training column, or matches two names.
        absent = [
            name
            for name, at in zip(names, found, strict=True)
            if at < 0 or (given[at] != name and (given[at] in self or n_uses[at] > 1))
        ]
        if absent:
            near = get_close_matches(absent[0], [name for name in given if name not in self], 1)
            raise InputError(
                f"The table lacks the {inflect(len(absent), 'column')} {quote_some(absent)}, which "
                "the model needs." + (f" Is {near[0]!r} meant to be {absent[0]!r}?" if near else "")
            )
        _check_distinct(given, among={given[at] for at in found})
        return found


def warn_of_unknown(notes: Iterable[str]) -> None:
    """Each note counts the rows of one column, and quotes some."""
    problem = "Categories unseen in training, or seen only once, are treated as unknown"
    warn_quoting(f"{problem}: {'; '.join(notes)}.", UnseenCategoryWarning)


def _screen(
    columns: list[Column],
    cells: list[Cells],
    named: bool,
    keep: Collection[str],
    given: Mapping[str, str],
) -> dict[str, str]:
    """The reason, by name, for each column that is left out."""
    reasons = {
        column.name: given.get(column.name) or reason_to_leave_out(column, own, named)
        for column, own in zip(columns, cells, strict=True)
        if column.name not in keep
    }
    used = [column for column in columns if not reasons.get(column.name)]
    if not used:
        # If no other column is usable, what looks like row numbers must be the feature.
        return {name: why for name, why in reasons.items() if why and why != ROW_NUMBERS}
    used_cells = [cells[column.position] for column in used]
    repeated = [
        column.name
        for column, own in zip(used, used_cells, strict=True)
        if column.name not in keep and is_repeated_identifier(column, own, named, used_cells)
    ]
    if len(repeated) < len(used):
        reasons |= dict.fromkeys(repeated, REPEATED_IDENTIFIER)
    return {name: why for name, why in reasons.items() if why}


def _check_trainable(table: Table) -> None:
    shape = (table.n_rows, table.n_columns)
    if 0 in shape:
        raise InputError(
            f"The table is empty: found 0 {'feature' if table.n_rows else 'sample'}(s) "
            f"(shape={shape}) while a minimum of 1 is required."
        )
    if table.names:
        _check_distinct(table.names, among=set(table.names))


def _check_distinct(names: list[str], among: set[str]) -> None:
    if repeated := [name for name, count in Counter(names).items() if count > 1 and name in among]:
        raise InputError(f"Several columns are named {quote_some(repeated)}. Rename or drop some.")
