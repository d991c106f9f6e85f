"""One view of every container that users call a table."""

from collections.abc import Callable, Mapping, Sequence
from functools import cache
from itertools import chain
from numbers import Integral
from os import PathLike
from typing import Any, NamedTuple

import narwhals as nw
import numpy as np
from narwhals.dependencies import is_pandas_dataframe, is_pandas_series, is_polars_dataframe
from numpy.typing import ArrayLike, NDArray
from scipy import sparse

from localsvm._table.cells import (
    Cells,
    NumberCells,
    from_list,
    from_numpy,
    from_pandas,
    from_polars,
)
from localsvm._table.sparse_columns import find_columns, stored_columns, take_columns
from localsvm._table.text import DefaultNames, default_name
from localsvm._typing import Longs
from localsvm.errors import InputError


class Table(NamedTuple):
    """A table's shape, its column names if it has any, and a way to fetch one column."""

    n_rows: int
    n_columns: int
    names: list[str] | None
    fetch: Callable[[int], Cells]
    # False for pandas' default labels 0, 1, ..., which tell columns apart but name nothing.
    named: bool = False

    @property
    def is_blank(self) -> bool:
        """Whether it has neither rows nor columns, as `[]`. It then fits any model."""
        return not (self.n_rows or self.n_columns)

    def names_or_defaults(self) -> Sequence[str]:
        """The column names, or x0, x1 and so on if there are none."""
        return self.names or DefaultNames(self.n_columns)

    def cells(self, position: int) -> Cells:
        """The column at this position. An `InputError` from reading it gains the column's name."""
        if self.is_blank:
            return NumberCells(np.zeros(0))
        try:
            return self.fetch(position)
        except InputError as error:
            name = self.names[position] if self.names else default_name(position)
            raise type(error)(f"Column {name!r}: {error}.") from None


class TableInputMixin:
    """Tells scikit-learn that an estimator takes raw tables."""

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()  # type: ignore[misc]
        tags.input_tags.allow_nan = tags.input_tags.sparse = tags.input_tags.string = True
        return tags


class GroupedFitMixin:
    """Has scikit-learn's metadata routing pass `groups` and `time` to `fit` unasked."""

    __metadata_request__fit = {"groups": True, "time": True}  # noqa: RUF012


def open_table(X: Any) -> Table:
    """Wrap a data frame, 2-D array, list of rows or sparse matrix, without reading its columns.

    A dict is one row, or a list for each column; a list of dicts is several rows. Anything else
    raises `InputError`.
    """
    if isinstance(X, Table):
        return X
    if _is_dict(X):
        return _open_rows([X]) if _is_row(X) else _open_columns(X)
    if isinstance(X, list | tuple) and all(isinstance(row, Mapping) for row in X):
        return _open_rows(X)
    if sparse.issparse(X):
        return _open_sparse(X)
    if is_pandas_dataframe(X):
        return _open_pandas(X)
    frame = _as_frame(X)
    if frame is None:
        return _open_array(_as_array(X))
    polars = X if is_polars_dataframe(X) else frame.to_polars()
    return Table(*polars.shape, polars.columns, lambda at: from_polars(polars.to_series(at)), True)


def open_column(values: Any) -> Table | None:
    """A series, array or list as a table of one column; None if it has another shape."""
    if is_pandas_series(values):
        return open_table(values.to_frame())
    series = nw.from_native(values, series_only=True, pass_through=True)
    if isinstance(series, nw.Series):
        return open_table(series.to_frame().to_native())
    if isinstance(values, list | tuple):  # Tuples in it would become further columns.
        values = [str(value) if isinstance(value, tuple) else value for value in values]
    array = _as_array(values)
    return open_table(array[:, None]) if array.ndim == 1 else None


def count_rows(X: Any) -> int:
    """The number of rows of anything that `open_table` takes."""
    return open_table(X).n_rows


def has_no_rows(X: Any) -> bool:
    """Whether `X` is an empty table. False for anything else, whose faults others report."""
    if _is_dict(X):
        return not count_rows(X)
    return len(X) == 0 if isinstance(X, list | tuple) else getattr(X, "shape", ())[:1] == (0,)


def take_rows(X: Any, rows: ArrayLike | slice) -> Any:
    """Select rows of a table or of labels by positions, mask or slice, keeping the container."""
    if _is_dict(X):
        columns = {name: [value] for name, value in X.items()} if _is_row(X) else X
        return {name: take_rows(column, rows) for name, column in columns.items()}
    if isinstance(rows, slice):
        rows = np.arange(*rows.indices(X.shape[0] if hasattr(X, "shape") else len(X)))
    rows = np.asarray(rows)
    positions = np.flatnonzero(rows) if rows.dtype == bool else rows.astype(np.intp)
    if sparse.issparse(X):
        return X.tocsr()[positions].asformat(X.format)
    if is_pandas_dataframe(X) or is_pandas_series(X):
        return X.iloc[positions]
    if isinstance(X, list | tuple):
        return type(X)(X[position] for position in positions)
    wrapped = nw.from_native(X, eager_only=True, allow_series=True, pass_through=True)
    if isinstance(wrapped, nw.DataFrame | nw.Series):
        return wrapped[positions].to_native()
    return (X if hasattr(X, "take") else np.asarray(X))[positions]


def drop_column(X: Any, name: str) -> Any:
    """A data frame without this column, if it has it. Any other table is returned as it is."""
    frame = _as_frame(X) if name in (open_table(X).names or []) else None
    return X if frame is None else frame.drop(name).to_native()


def _is_dict(X: Any) -> bool:
    return isinstance(X, Mapping) and not sparse.issparse(X)  # SciPy's DOK format is a dict.


def _as_frame(X: Any) -> nw.DataFrame[Any] | None:
    frame = nw.from_native(X, pass_through=True)
    if isinstance(frame, nw.LazyFrame):
        raise InputError("X is a lazy frame. Collect it first, with X.collect() or X.compute().")
    return frame if isinstance(frame, nw.DataFrame) else None


def _as_array(X: Any) -> NDArray[Any]:
    if isinstance(X, np.ndarray):
        return np.asarray(X) if not np.ma.is_masked(X) else X
    if isinstance(X, str | PathLike):
        raise InputError("X must be a table, not a file name. Read it with localsvm.read_table.")
    try:
        array = np.asarray(X)
    except ValueError:
        raise InputError("The rows of X differ in length, or a cell holds a list.") from None
    # NumPy turns the numbers of mixed rows into text.
    return np.asarray(X, dtype=object) if array.dtype.kind in "US" else array


def _is_row(X: Mapping[Any, Any]) -> bool:
    """Whether a dict is one row, and not a column for each key."""
    return not X or any(
        isinstance(each, str | bytes) or not hasattr(each, "__len__") for each in X.values()
    )


def _open_rows(rows: Sequence[Mapping[Any, Any]]) -> Table:
    """A key that only some rows have is missing in the others."""
    keys = list(dict.fromkeys(chain.from_iterable(rows)))

    def fetch(position: int) -> Cells:
        key = keys[position]
        return from_list([row.get(key) for row in rows])

    return Table(len(rows), len(keys), [*map(str, keys)], fetch, True)


def _open_columns(columns: Mapping[Any, Any]) -> Table:
    lengths, values = {len(column) for column in columns.values()}, list(columns.values())
    if len(lengths) > 1:
        raise InputError("The columns of X differ in length.")

    def fetch(position: int) -> Cells:
        if isinstance(column := values[position], list | tuple):
            return from_list(list(column))
        if (opened := open_column(column)) is None:
            raise InputError("it must have one value for each row")
        return opened.fetch(0)

    return Table(lengths.pop(), len(values), [*map(str, columns)], fetch, True)


def _open_array(array: NDArray[Any]) -> Table:
    if array.dtype.names and array.ndim == 1:
        names = list(array.dtype.names)
        return Table(len(array), len(names), names, lambda at: from_numpy(array[names[at]]), True)
    _check_matrix(array)
    return Table(len(array), array.shape[1], None, lambda at: from_numpy(array[:, at]))


def _open_sparse(matrix: Any) -> Table:
    _check_matrix(matrix)

    @cache
    def by_column() -> tuple[Longs, Any]:
        stored = stored_columns(matrix)
        return stored, take_columns(matrix, stored).tocsc()

    def fetch(position: int) -> Cells:
        stored, columns = by_column()
        [at] = find_columns(stored, np.array([position]))
        if at < 0:
            return NumberCells(np.zeros(n_rows, matrix.dtype))
        return NumberCells(columns[:, [at]].toarray()[:, 0])

    n_rows, n_columns = matrix.shape
    return Table(n_rows, n_columns, None, fetch)


def _open_pandas(frame: Any) -> Table:
    labels = frame.columns.tolist()
    numbered = all(isinstance(label, Integral) for label in labels)
    unnamed = numbered and sorted(labels) == list(range(len(labels)))
    names = [default_name(label) if unnamed else str(label) for label in labels]
    n_rows, n_columns = frame.shape
    return Table(n_rows, n_columns, names, lambda at: from_pandas(frame.iloc[:, at]), not unnamed)


def _check_matrix(X: Any) -> None:
    if X.ndim != 2:
        raise InputError(
            f"Expected a 2D table of rows and columns, got a {X.ndim}D array instead. Reshape your "
            "data with X.reshape(-1, 1) if it is one column, or X.reshape(1, -1) if it is one row."
        )
    if X.dtype.kind == "c":
        raise InputError("Complex data not supported.")
