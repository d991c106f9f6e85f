from datetime import date

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from sklearn.exceptions import DataConversionWarning

from localsvm._table import match_labels, read_labels
from localsvm.errors import InputError


@pytest.mark.parametrize(
    ("y", "expected"),
    [
        (["007", "nan"], ["007", "nan"]),
        (pd.Series(["a", "b"], index=[5, 3]), ["a", "b"]),
        (pd.Categorical([2, 1]), [2, 1]),
        (pd.Series([2, 1], dtype="Int64"), [2, 1]),
        (pd.Series([True, False], dtype="boolean"), [True, False]),
        (pd.Series(pd.cut([1, 2], [0, 1, 2])), ["(0, 1]", "(1, 2]"]),
        (np.array([2, 1], object), [2, 1]),
        (np.array(["a", "b"], "T"), ["a", "b"]),
        (pl.Series(["a", "b"], dtype=pl.Categorical), ["a", "b"]),
        (pl.Series([True, False]), [True, False]),
        (pa.chunked_array([["a"], ["b"]]), ["a", "b"]),
        ((1.0, -1.0), [1.0, -1.0]),
    ],
)
def test_labels_keep_their_values_and_types(y, expected):
    assert repr(read_labels(y, 2).tolist()) == repr(expected)


@pytest.mark.parametrize(
    "y",
    [
        ["a", None],
        ["a", np.nan],
        [1, np.nan],
        pd.Series(["a", None], dtype="string"),
        pd.Series([True, None], dtype="boolean"),
        pd.Categorical(["a", None]),
        pl.Series(["a", None]),
        pl.Series([1, None]),
        np.ma.masked_equal([1, 2], 2),
    ],
)
def test_missing_labels(y):
    with pytest.raises(InputError, match=r"lacks 1 of its 2 labels.*position 1"):
        read_labels(y)


@pytest.mark.parametrize(
    ("y", "message"),
    [
        ([1, 2.5], "continuous.*2.5"),
        ([1, np.inf], "continuous"),
        ([1, "a"], "int and str"),
        ([date.min, date.max], "holds date"),
        ([1, 2, 3], "2 rows but y has 3"),
        (np.eye(2), "1d array"),
        ([[1], [1, 2]], "different lengths"),
        ("churn", "not a column's name"),
        (None, "requires y"),
    ],
)
def test_refusals(y, message):
    with pytest.raises(InputError, match=message):
        read_labels(y, 2)


def test_a_table_of_one_column():
    with pytest.warns(DataConversionWarning):
        assert read_labels(pl.DataFrame({"y": ["a", "b"]})).tolist() == ["a", "b"]


@pytest.mark.parametrize(
    ("labels", "classes", "expected"),
    [
        (["+1", 1.0, "TRUE", "-1", 2], [-1, 1], [1, 1, 1, 0, -1]),
        (["+1", "0.0", "yes", "-1"], [False, True], [1, 0, 1, -1]),
        (["true", "false"], ["+1", "-1"], [0, -1]),
        (["true", " NO", 1], ["no", "yes"], [1, 0, -1]),
        (["yes"], [0, 1], [-1]),
        (["true"], ["+1", "yes"], [1]),
        (["new  york", "newyork"], ["Boston", "New York"], [1, -1]),
        (["a  b", "a   b"], ["a b", "a  b"], [1, -1]),
        (["7.0", "07", "007"], ["007", "7"], [1, -1, 0]),
        (["NaN"], ["a", "nan"], [1]),
        (["1_0", "10"], [10, 20], [-1, 0]),
        (["10"], ["1_0"], [-1]),
        (["a"], [], [-1]),
        ([], ["a"], []),
    ],
)
def test_a_label_finds_the_only_class_that_it_can_mean(labels, classes, expected):
    assert match_labels(labels, classes).tolist() == expected
