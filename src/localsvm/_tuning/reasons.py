"""A row's largest contributions, each with its column's name and the value that the user gave."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import narwhals as nw
import numpy as np
from narwhals.dependencies import is_pandas_dataframe
from scipy import sparse

from localsvm._table import Schema, open_table, take_rows

MAX_REASONS = 5
#: A contribution below this share of the row's largest is rounding.
_NEGLIGIBLE = 1e-9


class Reason(NamedTuple):
    """What one column did to one row's score.

    Attributes
    ----------
    column : str
        The column's name in training; x0, x1 and so on if it had none.
    value : any
        The row's cell, as it was given.
    contribution : float
        By how much it raised the score.
    """

    column: str
    value: Any
    contribution: float


def list_reasons(schema: Schema, X: Any, contributions: sparse.csr_array) -> list[list[Reason]]:
    """For each row of X, the columns of largest contribution in either direction, largest first.

    `contributions` is (n_rows, n_columns + 1), as an `Explainer` gives them.
    """
    table, read_cell, found = open_table(X), _cell_reader(X), []
    for row in range(table.n_rows):
        own = slice(*contributions.indptr[row : row + 2])
        positions, values = contributions.indices[own], contributions.data[own]
        sizes = abs(values) * (positions < schema.n_columns)
        top = np.argsort(-sizes, kind="stable")[:MAX_REASONS]
        top = top[sizes[top] > _NEGLIGIBLE * sizes.max(initial=0)]
        columns = [schema[schema.names[position]] for position in positions[top].tolist()]
        # A sparse model takes columns by position, whatever they are called.
        places = positions[top].tolist() if schema.sparse else schema.locate(table, columns)
        cells = (_as_python(read_cell(row, place)) for place in places)
        names = (column.name for column in columns)
        found.append([*map(Reason, names, cells, values[top].tolist())])
    return found


def _cell_reader(X: Any) -> Callable[[int, int], Any]:
    """A function from a row and a position in `open_table(X)` to that cell, unparsed."""
    if sparse.issparse(X):
        matrix = sparse.csr_array(X)
        return lambda row, at: matrix[row, at]
    if isinstance(X, Mapping):
        columns = [[*column] for column in take_rows(X, slice(open_table(X).n_rows)).values()]
        return lambda row, at: columns[at][row]
    if isinstance(X, list | tuple) and all(isinstance(row, Mapping) for row in X):
        keys = [*dict.fromkeys(key for row in X for key in row)]
        return lambda row, at: X[row].get(keys[at])
    if is_pandas_dataframe(X):
        return lambda row, at: X.iat[row, at]
    if isinstance(frame := nw.from_native(X, pass_through=True), nw.DataFrame):
        return frame.to_polars().item
    rows = np.asarray(X) if isinstance(X, np.matrix) else X
    rows = rows if isinstance(rows, np.ndarray) else np.asarray(rows, dtype=object)
    return lambda row, at: rows[row][at]


def _as_python(cell: Any) -> Any:
    """NumPy's scalars as Python's, except times, which might become plain numbers."""
    if cell is np.ma.masked:
        return None
    return cell.item() if isinstance(cell, np.generic) and cell.dtype.kind not in "mM" else cell
