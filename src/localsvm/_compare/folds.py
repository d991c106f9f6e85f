"""The folds on which every model is trained and tested."""

import warnings
from collections.abc import Collection, Iterable
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.model_selection import StratifiedKFold, check_cv
from sklearn.utils import check_random_state

from localsvm._compare.problems import CLASSIFICATION, Problem
from localsvm._messages import argument
from localsvm._table import Grouping, Splitter, TrainingTable, open_table, read_grouping
from localsvm.errors import DataWarning, InputError

#: The positions of one fold's training rows and test rows.
Split = tuple[NDArray[np.intp], NDArray[np.intp]]


def find_grouping(X: Any, groups: Any, times: Any, use_columns: Collection[str]) -> Grouping:
    """Return the grouping that our models would find, with copies and any repeated identifier.

    `use_columns` are those that some model learns from, and which therefore group no rows.
    """
    table = open_table(X)
    given = read_grouping(table, groups, times)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", DataWarning)  # Each model decides what it leaves out.
            found = TrainingTable.read(X, groups, times, use_columns).grouping
    except InputError:  # Other models may take cells that ours do not.
        return given
    if found.group_name and groups is None:
        warnings.warn(
            f"Column {found.group_name!r} looks like an identifier that repeats, so rows that "
            f"share it stay in one fold. To group the rows otherwise, pass {argument('groups')}.",
            DataWarning,
            stacklevel=4,
        )
    return found


def make_folds(
    X: Any,
    y: NDArray[Any],
    cv: Any,
    grouping: Grouping,
    random_state: Any,
    problem: Problem = CLASSIFICATION,
) -> tuple[list[Split], str]:
    """Return the folds, and their kind, such as "stratified" or "grouped".

    `y` has shape (n_rows,). `cv` and `random_state` are those of `compare`.
    """
    groups, times = grouping.groups, grouping.times
    if not isinstance(cv, Integral):
        if times is not None:
            raise InputError("Time-ordered folds take a number of folds.")
        if not (hasattr(cv, "split") or isinstance(cv, Iterable)) or isinstance(cv, str):
            raise InputError(f"cv must be a number of folds, a splitter or splits, not {cv!r}.")
        splits = check_cv(cv).split(X, y, groups if grouping.group_name else None)
        return _check_splits(splits, len(y)), "given"
    n_folds, labels = int(cv), problem.stratify(y)
    if n_folds < 2:
        raise InputError(f"At least 2 folds are needed, not {n_folds}.")
    is_grouped = grouping._replace(times=None).matters
    if times is not None:
        _require_enough(len(np.unique(times)), "different times", n_folds, n_extra=1)
    else:
        _require_enough(np.bincount(labels).max(), problem.largest_stratum, n_folds)
        if groups is None or not is_grouped:
            stratified = StratifiedKFold(n_folds, shuffle=True, random_state=random_state)
            return list(stratified.split(y, labels)), problem.plain_folds
        _require_enough(len(np.unique(groups)), "groups", n_folds)
    if not is_grouped:
        grouping = grouping._replace(groups=None)
    splitter = Splitter.stratified(labels, check_random_state(random_state), grouping)
    # With times there is one period more than there are folds, as the first is never tested.
    folds = splitter.folds(n_folds, min_past=1 / (n_folds + 1))
    kinds = ["grouped"] if is_grouped else []
    if times is not None:
        kinds.append("time-ordered")
    return [(train, np.sort(test)) for train, test in folds], ", ".join(kinds)


def _require_enough(n_found: int, what: str, n_folds: int, n_extra: int = 0) -> None:
    if n_found < n_folds + n_extra:
        raise InputError(
            f"{n_folds} folds need {n_folds + n_extra} {what}, but there are {n_found}."
        )


def _check_splits(splits: Iterable[Any], n_rows: int) -> list[Split]:
    """Return the user's splits as row positions, and refuse empty or overlapping ones."""
    rows = np.arange(n_rows)
    try:
        folds = [(rows[train], rows[test]) for train, test in splits]
    except IndexError as error:
        raise InputError(f"cv does not give positions among the {n_rows:,} rows: {error}") from None
    if not folds or not all(len(train) and len(test) for train, test in folds):
        raise InputError("cv must give at least one fold, each with training rows and test rows.")
    if any(np.isin(test, train).any() for train, test in folds):
        raise InputError("cv gives a fold that tests on some of its own training rows.")
    return folds
