"""The folds on which every model is trained and tested."""

from collections.abc import Iterable
from itertools import pairwise
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.model_selection import StratifiedGroupKFold, StratifiedKFold, check_cv

from localsvm._messages import plural, quote
from localsvm._table import MISSING, Schema, is_missing
from localsvm.errors import InputError

#: The positions of one fold's training rows and test rows.
Split = tuple[NDArray[np.intp], NDArray[np.intp]]


def make_folds(
    X: Any, y: NDArray[Any], cv: Any, groups: Any, times: Any, random_state: Any
) -> tuple[list[Split], str]:
    """Return the folds, and their kind: "stratified", "grouped", "time-ordered" or "given".

    `y` has shape (n_rows,). The other arguments are those of `compare`.
    """
    if times is not None and (groups is not None or not isinstance(cv, Integral)):
        raise InputError("Time-ordered folds take a number of folds, and no groups.")
    if groups is not None:
        groups = _read_groups(groups, len(y))
    if not isinstance(cv, Integral):
        if not (hasattr(cv, "split") or isinstance(cv, Iterable)) or isinstance(cv, str):
            raise InputError(f"cv must be a number of folds, a splitter or splits, not {cv!r}.")
        return _check_splits(check_cv(cv).split(X, y, groups), len(y)), "given"
    n_folds = int(cv)
    if n_folds < 2:
        raise InputError(f"At least 2 folds are needed, not {n_folds}.")
    if times is not None:
        return _time_ordered_folds(_read_times(times, len(y)), n_folds), "time-ordered"
    _require_enough(np.unique(y, return_counts=True)[1].max(), "rows in the largest class", n_folds)
    if groups is None:
        splitter = StratifiedKFold(n_folds, shuffle=True, random_state=random_state)
        return list(splitter.split(y, y)), "stratified"
    _require_enough(groups.max() + 1, "groups", n_folds)
    splitter = StratifiedGroupKFold(n_folds, shuffle=True, random_state=random_state)
    # To balance the classes, StratifiedGroupKFold may leave a fold without test rows.
    return [split for split in splitter.split(y, y, groups) if len(split[1])], "grouped"


def _require_enough(n_found: int, what: str, n_folds: int, n_extra: int = 0) -> None:
    if n_found < n_folds + n_extra:
        raise InputError(
            f"{n_folds} folds need {n_folds + n_extra} {what}, but there are {n_found}."
        )


def _time_ordered_folds(times: NDArray[np.float64], n_folds: int) -> list[Split]:
    """Cut the rows into `n_folds + 1` periods, and test each but the first on all before it.

    `times` has shape (n_rows,). Rows with the same time stay in one period.
    """
    _, time_ranks, counts = np.unique(times, return_inverse=True, return_counts=True)
    _require_enough(len(counts), "different times", n_folds, n_extra=1)
    n_before = np.cumsum(counts) - counts
    # Each cut is the time nearest an even split, but leaves every period at least one time.
    cuts = [0]
    for fold in range(n_folds):
        even_cut = int(np.abs(n_before - len(times) * (fold + 1) / (n_folds + 1)).argmin())
        cuts.append(min(max(even_cut, cuts[-1] + 1), len(counts) - n_folds + fold))
    order = np.argsort(time_ranks, kind="stable")
    ends = [*n_before[cuts[1:]], len(times)]
    return [(order[:start], order[start:stop]) for start, stop in pairwise(ends)]


def _as_column(values: Any, name: str, n_rows: int) -> NDArray[Any]:
    """Return the argument called `name` as an object array of shape (n_rows,)."""
    if isinstance(values, str):
        raise InputError(f"{name} must hold values, not a column's name. Pass table[{values!r}].")
    column = np.asarray(values.to_list() if hasattr(values, "to_list") else values, dtype=object)
    if column.shape != (n_rows,):
        raise InputError(f"{name} must have one value for each of the {n_rows:,} rows.")
    return column


def _refuse_missing(missing: Any, name: str) -> None:
    if n := int(np.count_nonzero(missing)):
        raise InputError(f"{name} is missing in {plural(n, 'row')}; every row needs one.")


def _read_groups(groups: Any, n_rows: int) -> NDArray[np.intp]:
    """Return each row's group as a number from 0, with shape (n_rows,)."""
    column = _as_column(groups, "groups", n_rows)
    _refuse_missing([is_missing(group) for group in column], "The group")
    numbers: dict[Any, int] = {}
    return np.array([numbers.setdefault(group, len(numbers)) for group in column], np.intp)


def _read_times(times: Any, n_rows: int) -> NDArray[np.float64]:
    """Return numbers or dates, typed or as text, as floats of shape (n_rows,)."""
    column = _as_column(times, "times", n_rows)
    is_typed = np.asarray(times).dtype.kind in "iufM"
    table = (np.asarray(times) if is_typed else column)[:, None]
    schema = Schema.infer(table, keep=["x0"])
    values = schema.read(table, ["x0"])["x0"]
    if schema["x0"].kind == "category":
        example = column[np.argmax(values != MISSING)]
        raise InputError(
            f"The times must all be numbers or dates, not text such as {quote(example)}."
        )
    _refuse_missing(np.isnan(values), "The time")
    return values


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
