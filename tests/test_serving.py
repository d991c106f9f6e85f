"""Rows given as dicts, as a server gets them from JSON."""

import json
import warnings
from concurrent.futures import ThreadPoolExecutor
from functools import cache

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

import localsvm
from localsvm._table import TableEncoder
from localsvm.errors import InputError, LocalSVMError
from tests.files.test_released_files import RECIPES, load

#: One of each estimator that takes raw tables, and between them every kind of column and stage.
ON_TABLES = [
    *("v6-mixed-stages", "v6-text-and-dates", "v6-mixed-local-svr", "v1-mixed-ripper"),
    *("v1-mixed-rule-svm", "v1-mixed-learned-rules", "v1-mixed-knnsvm"),
]
ABSENT = object()
ODD_VALUES = st.sampled_from(
    [
        *(ABSENT, None, float("nan"), float("inf"), 0, 1, -3, 2**60 + 1, 1.234, 1e300, True, False),
        *("", " ", "NA", "7", " 12.5", "1,234", "$5", "true", "never seen", " two YEAR", "köln"),
        *("2023-02-01", "2023-02-01T08:30:00Z", "01/02/2023", "3 Feb 2023"),
    ]
)


@cache
def served(name):
    """A model, some rows of its table, and the same rows after a trip through JSON."""
    table = RECIPES[name][1][:24]
    rows = table.to_dicts() if isinstance(table, pl.DataFrame) else table.to_dict("records")
    return load(name), table, json.loads(json.dumps(rows, default=str))


def answer(model, X):
    if hasattr(model, "predict_interval"):
        return np.column_stack([model.predict(X), model.predict_interval(X)])
    return model.predict_proba(X) if hasattr(model, "predict_proba") else model.predict(X)


def outcome(model, X):
    """The answer or the error, and the warnings."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            result = answer(model, X).tolist()
        except LocalSVMError as error:
            result = repr(error)
    return result, [repr(each.message) for each in caught]


@pytest.mark.parametrize("name", ON_TABLES)
@settings(derandomize=True, deadline=None, max_examples=10)
@given(data=st.data())
def test_dicts_give_what_a_frame_gives(name, data):
    model, _, usual = served(name)
    changes = st.dictionaries(st.sampled_from([*usual[0], "extra"]), ODD_VALUES, max_size=2)
    changed = st.builds(dict.__or__, st.sampled_from(usual), changes)
    rows = [
        {key: value for key, value in row.items() if value is not ABSENT}
        for row in data.draw(st.lists(changed, min_size=1, max_size=3))
    ]
    assert outcome(model, rows[0]) == outcome(model, pd.DataFrame(rows[:1]))
    assert outcome(model, rows) == outcome(model, pd.DataFrame(rows))


@pytest.mark.parametrize("name", ON_TABLES)
def test_threads_that_share_a_new_model_get_the_bits_of_a_batch(name):
    model, table, rows = served(name)
    shared = load(name)
    with ThreadPoolExecutor(4) as pool:
        answers = list(pool.map(lambda row: answer(shared, row), rows))
    assert_array_equal(np.concatenate(answers), answer(model, table))


@pytest.mark.parametrize("name", ["v6-mixed-stages", "v1-mixed-auto", "v1-mixed-rule-svm"])
def test_one_row_starts_no_thread_and_counts_no_cores(name, monkeypatch):
    model, _, rows = served(name)
    monkeypatch.delattr("threading.Thread.start")
    monkeypatch.delattr("joblib.cpu_count")
    assert len(model.predict(rows[0])) == 1


def test_a_key_is_missing_if_other_rows_have_it_and_an_error_if_none_has():
    model, _, [first, second, *_] = served("v6-mixed-stages")
    short = {key: value for key, value in second.items() if key != "age"}
    assert_array_equal(answer(model, [first, short]), answer(model, [first, short | {"age": None}]))
    with pytest.raises(InputError, match="lacks the column 'age'"):
        model.predict(short)


@pytest.mark.parametrize("empty", [{}, [{}]])
def test_a_row_without_keys_is_refused(empty):
    with pytest.raises(InputError, match="X has 0 features"):
        served("v6-mixed-stages")[0].predict(empty)


def test_numbers_in_a_dict_keep_their_type():
    rules = localsvm.RuleSet.parse('if account == 9007199254740993 then "a"\nelse "b"')
    assert rules.predict([{"account": 2**53 + 1}, {"account": 2**53}]).tolist() == ["a", "b"]
    # As text, 1.234 would be read with this column's decimal comma.
    encoder = TableEncoder("none").fit({"price": ["1,5", "2,25", "3,5"]})
    assert encoder.transform({"price": np.float64(1.234)}).tolist() == [[1.234]]


def test_an_encoder_forgets_the_columns_of_an_earlier_fit():
    encoder = TableEncoder()
    assert encoder.fit({"a": [1.5, 2, 7]}).compact_columns().n_outputs == 1
    assert encoder.fit({"a": [1.5, 2, 7], "b": [4, 0.5, 1]}).compact_columns().n_outputs == 2
