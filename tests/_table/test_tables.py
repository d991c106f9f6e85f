import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy import sparse

from localsvm._table import count_rows, take_rows

ROWS = [[1, 2], [3, 4], [5, 6]]
TABLES = [
    ROWS,
    np.array(ROWS),
    pd.DataFrame(ROWS, index=[2, 1, 0]),
    pl.DataFrame(ROWS, orient="row"),
    pa.table({"a": [1, 3, 5], "b": [2, 4, 6]}),
    sparse.csr_array(np.array(ROWS)),
    sparse.coo_matrix(ROWS),
]


@pytest.mark.parametrize("table", TABLES, ids=type)
@pytest.mark.parametrize(
    ("rows", "expected"),
    [([2, 0], [[5, 6], [1, 2]]), ([False, True, False], [[3, 4]]), (slice(1), [[1, 2]]), ([], [])],
)
def test_rows_of_a_table(table, rows, expected):
    taken = take_rows(table, rows)
    assert count_rows(table) == 3
    assert type(taken) is type(table)
    assert np.asarray(taken.toarray() if sparse.issparse(taken) else taken).tolist() == expected


@pytest.mark.parametrize("kind", [list, tuple, np.array, pd.Series, pd.Categorical, pl.Series])
def test_rows_of_labels(kind):
    taken = take_rows(labels := kind(["a", "b", "c"]), [2, 0])
    assert type(taken) is type(labels)
    assert list(taken) == ["c", "a"]
