"""Finds the rows of a table that are copies of each other."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from localsvm._typing import Flags, Longs

_Hashes = NDArray[np.uint64]

#: A row that is more than this share of the table, and more than so many rows, is simply common.
_COMMON_SHARE, _COMMON_ROWS = 0.05, 10
#: Fewer distinct rows could not be held out in turn.
_MIN_DISTINCT_ROWS = 10
#: After this many columns, the rows that are already unique are dropped from the search.
_COLUMNS_PER_PASS = 8


def find_copies(columns: Sequence[Any]) -> Longs | None:
    """A number for each row, which its copies share; None if no row has any.

    Each of `columns` is an array of shape (n_rows,) or a CSR matrix. Rows that are equal by chance
    are no copies. In a table of three yes-or-no columns every row repeats, and so will new ones;
    to hold all of one kind out together would test the model on a task that it never faces.
    """
    n_rows = columns[0].shape[0]
    rows, hashes = np.arange(n_rows), np.zeros(n_rows, np.uint64)
    # Neighbouring columns, such as pixels, tell the same rows apart.
    columns = [columns[at] for at in np.random.default_rng(0).permutation(len(columns))]
    for start in range(0, len(columns), _COLUMNS_PER_PASS):
        some = columns[start : start + _COLUMNS_PER_PASS]
        hashes += sum(_hash_columns([c if len(rows) == n_rows else c[rows] for c in some], start))
        ordered = np.sort(hashes)
        if not len(repeated := ordered[1:][ordered[1:] == ordered[:-1]]):
            return None
        # NumPy 2.0's other method, a lookup table, overflows on the upper half of uint64.
        is_repeated = np.isin(hashes, repeated, kind="sort")
        rows, hashes = rows[is_repeated], hashes[is_repeated]

    _, firsts, kind_of_row, counts = np.unique(
        hashes, return_index=True, return_inverse=True, return_counts=True
    )
    is_copied = ~(is_common(counts, n_rows) | repeats_by_chance(columns, rows[firsts]))
    if not is_copied.any() or n_rows - len(rows) + len(counts) < _MIN_DISTINCT_ROWS:
        return None
    numbers = np.arange(n_rows)
    numbers[rows] = np.where(is_copied[kind_of_row], rows[firsts][kind_of_row], rows)
    return numbers


def number_rows(columns: Sequence[Any]) -> Longs:
    """For each row, the first one that equals it, by chance or not."""
    hashes = sum(_hash_columns(columns))
    _, firsts, kinds = np.unique(hashes, return_index=True, return_inverse=True)
    return firsts[kinds]


def has_near_twin(columns: Sequence[Any]) -> Flags:
    """Whether each row differs from some other in exactly one column.

    Chance then gives such rows, however strongly the columns depend on each other.
    """
    total = sum(_hash_columns(columns))
    _, firsts, kinds = np.unique(total, return_index=True, return_inverse=True)
    found = np.zeros(len(firsts), np.bool_)
    for own in _hash_columns(columns if len(columns) > 1 else []):
        rest = (total - own)[firsts]
        found |= _count_among(rest, rest) > 1
    return found[kinds]


def _hash_columns(columns: Sequence[Any], start: int = 0) -> Iterator[Any]:
    """Terms whose sum is a row's hash. `start` is the first column's place in the table."""
    for at, column in enumerate(columns, start):
        if sparse.issparse(column):
            totals = np.append(np.uint64(0), np.cumsum(_hash_entries(column)))
            hashes = np.diff(totals[column.indptr])
        else:
            hashes = _hash_values(column)
        yield _mix(_mix(hashes) + np.uint64(at))


def is_common(counts: Longs, n_rows: int) -> Any:
    """Whether so many equal rows, or identifiers, are too much of the table to be one case."""
    return counts > max(_COMMON_ROWS, _COMMON_SHARE * n_rows)


def repeats_by_chance(columns: Sequence[Any], rows: Longs, n_times: float = 1) -> Any:
    """Whether independent columns would be expected to give each of these rows `n_times`."""
    expected = np.full(len(rows), float(columns[0].shape[0]))
    for column in columns:
        if not len(likely := np.flatnonzero(expected >= n_times)):
            break
        expected[likely] *= _shares(column, rows[likely])
    return expected >= n_times


def _shares(column: Any, rows: Longs) -> Any:
    """The share of all rows that have each of these rows' value; of a matrix, their product."""
    n_rows = column.shape[0]
    if not sparse.issparse(column):
        return _count_among(_hash_values(column), _hash_values(column[rows])) / n_rows
    chosen = column[rows]
    logs = np.log(_count_among(_hash_entries(column), _hash_entries(chosen)) / n_rows)
    return np.exp(np.diff(np.append(0, np.cumsum(logs))[chosen.indptr]))


def _count_among(hashes: _Hashes, wanted: _Hashes) -> Longs:
    ordered = np.sort(hashes)
    return np.asarray(ordered.searchsorted(wanted, "right") - ordered.searchsorted(wanted))


def _hash_entries(matrix: Any) -> _Hashes:
    return _mix(_mix(_hash_values(matrix.data)) + matrix.indices.astype(np.uint64))


def _hash_values(values: NDArray[Any]) -> _Hashes:
    # Adding zero turns −0 into 0, and NaN has many bit patterns.
    floats = values.astype(np.float64) + 0.0
    floats[np.isnan(floats)] = np.nan
    return floats.view(np.uint64)


def _mix(hashes: _Hashes) -> _Hashes:
    """Spread every bit over all others, with the constants of SplitMix64."""
    for factor in (0xBF58476D1CE4E5B9, 0x94D049BB133111EB):
        hashes = (hashes ^ (hashes >> np.uint64(31))) * np.uint64(factor)
    return hashes ^ (hashes >> np.uint64(31))
