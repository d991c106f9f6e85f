from datetime import date, timedelta

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.model_selection import GroupKFold

from localsvm._compare.folds import find_grouping, make_folds
from localsvm.errors import InputError

Y = np.arange(60) // 45
DAYS = np.random.default_rng(0).permutation(60) // 2
DATES = [date(2024, 1, 20) + timedelta(int(day)) for day in DAYS]


def split(y=Y, cv=5, groups=None, times=None, seed=0):
    X = np.zeros((len(y), 1))
    folds, _ = make_folds(X, y, cv, find_grouping(X, groups, times, ()), seed)
    return [(train.tolist(), test.tolist()) for train, test in folds]


def test_folds_are_stratified_shuffled_and_seeded():
    folds = split()
    assert sorted(row for _, test in folds for row in test) == list(range(60))
    assert all(Y[test].sum() == 3 for _, test in folds)
    assert folds == split() != split(seed=1)


@pytest.mark.parametrize("cv", [5, GroupKFold(5)])
@pytest.mark.parametrize("container", [list, np.array, pd.Series, pd.Categorical, pl.Series])
def test_no_group_is_on_both_sides(container, cv):
    groups = np.array([f"g{day % 11}" for day in DAYS])
    folds = split(cv=cv, groups=container(groups.tolist()))
    assert len(folds) == 5
    assert all(not set(groups[train]) & set(groups[test]) for train, test in folds)


@settings(derandomize=True, max_examples=40, deadline=None)
@given(st.lists(st.integers(1, 30), min_size=4, max_size=9))
def test_time_folds_train_on_exactly_the_past(rows_at_each_time):
    times = np.random.default_rng(0).permutation(
        np.repeat(np.arange(len(rows_at_each_time)), rows_at_each_time)
    )
    folds = split(np.arange(len(times)) % 2, 3, times=times)
    assert len(folds) == 3
    for train, test in folds:
        assert sorted(train) == np.flatnonzero(times < times[test].min()).tolist() != []
    assert len(folds[-1][0]) + len(folds[-1][1]) == len(times)


@pytest.mark.parametrize(
    "times",
    [
        DATES,
        [str(day) for day in DATES],
        [str(day) for day in DAYS],
        np.array(DATES, "datetime64[D]"),
        pd.to_datetime(pd.Series(DATES)),
        pd.to_datetime(pd.Series(DATES)).dt.tz_localize("Europe/Rome"),
        pl.Series(DATES),
    ],
)
def test_times_in_any_spelling_give_the_same_even_folds(times):
    folds = split(times=times)
    assert folds == split(times=DAYS)
    assert [len(test) for _, test in folds] == [10] * 5


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"cv": 1}, "At least 2 folds"),
        ({"cv": 2.5}, "cv must be"),
        ({"cv": 50}, "50 rows in the largest class, but there are 45"),
        ({"cv": [([0, 1, 2], [2, 3])]}, "its own training rows"),
        ({"cv": [([0, 1], [99])]}, "among the 60 rows"),
        ({"cv": []}, "at least one fold"),
        ({"groups": Y}, "5 groups, but there are 2"),
        ({"groups": "customer"}, "names the column 'customer'"),
        ({"groups": DAYS[1:]}, "each of the 60 rows"),
        ({"groups": [None, *DAYS[1:]]}, "missing in 1 row"),
        ({"times": Y}, "6 different times"),
        ({"times": [7] * 60}, "the same time"),
        ({"times": [None, *DATES[1:]]}, "missing in 1 row"),
        ({"times": ["May", "June"] * 30}, "numbers or dates"),
        ({"times": DAYS, "cv": GroupKFold(5)}, "take a number of folds"),
    ],
)
def test_bad_folds_are_refused(arguments, message):
    with pytest.raises(InputError, match=message):
        split(**arguments)
