"""Encodes the number, date and boolean columns of a table, or a whole sparse matrix."""

from collections.abc import Iterator
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from localsvm._table.columns import Column, infinity_error
from localsvm._table.scaling import (
    LARGEST,
    NO_SENTINEL,
    Mode,
    Scaling,
    Summary,
    damp,
    find_sentinel,
    fit_scaling,
    fit_sparse_spread,
    is_two_valued,
)
from localsvm._table.tables import default_name
from localsvm._typing import Floats

_SAMPLE_ROWS = 20_000
_BLOCK_CELLS = 2**18


def row_blocks(n_rows: int, width: int) -> Iterator[slice]:
    """Slices of rows that fit the processor's cache, yet outweigh the cost of a call a column."""
    size = max(512, _BLOCK_CELLS // max(width, 1))
    return (slice(start, min(start + size, n_rows)) for start in range(0, n_rows, size))


class NumberCoder(NamedTuple):
    """Gives each column scaled, then an indicator for each of the `gappy` ones.

    A column's sentinel counts as a gap: a common one would otherwise decide the column's scale.
    """

    scaling: Scaling
    sentinels: Floats
    gappy: NDArray[np.bool_]
    two_valued: NDArray[np.bool_]

    @classmethod
    def fit(cls, mode: Mode, columns: list[Column], table: dict[str, NDArray[Any]]) -> Self:
        values = {column.name: table[column.name] for column in columns}
        summary, gappy = _summarise(values, n_rows=len(next(iter(table.values()))))
        sentinels = np.full(len(columns), NO_SENTINEL)
        for at, sample in enumerate(summary.samples if mode == "robust" else []):
            sentinels[at] = find_sentinel(sample)
            if sentinels[at] != NO_SENTINEL:
                summary.samples[at] = others = sample[sample != sentinels[at]]
                summary.low[at], summary.high[at], gappy[at] = others[0], others[-1], True
        plain = np.array([column.kind == "number" for column in columns], np.bool_)
        return cls(fit_scaling(mode, summary, plain), sentinels, gappy, is_two_valued(summary))

    @property
    def width(self) -> int:
        return len(self.gappy) + int(self.gappy.sum())

    def write(self, values: dict[str, NDArray[Any]], rows: slice, out: Floats) -> None:
        """Encode some rows into `out`, of shape (width, rows)."""
        block, indicators = out[: len(values)], out[len(values) :]
        has_gaps = _gather(values, rows, block)
        for at in np.flatnonzero(self.sentinels != NO_SENTINEL):
            block[at, block[at] == self.sentinels[at]] = np.nan
            has_gaps[at] = True
        indicators[:] = np.isnan(block[self.gappy])
        for at in np.flatnonzero(has_gaps):
            block[at, np.isnan(block[at])] = self.scaling.fill[at]
        self.scaling.apply(block)


class SparseCoder(NamedTuple):
    """Scales without centring, so zeros stay zeros. A gap is a zero and an indicator.

    Only the columns that had values in training are listed; the others pass unscaled.
    """

    occupied: NDArray[np.int64]
    spread: Floats
    damped: NDArray[np.bool_]
    gappy: NDArray[np.int64]

    @classmethod
    def fit(cls, mode: Mode, matrix: Any) -> Self:
        gaps = np.isnan(matrix.data)
        values = matrix.data[~gaps]
        occupied, columns = np.unique(matrix.indices[~gaps], return_inverse=True)
        spread = fit_sparse_spread(mode, columns, values, matrix.shape[0])
        varied = np.bincount(columns, np.abs(values) != spread[columns], len(occupied)) > 0
        gappy = np.unique(matrix.indices[gaps]).astype(np.int64)
        return cls(occupied.astype(np.int64), spread, varied & (mode == "robust"), gappy)

    def encode(self, matrix: Any) -> Any:
        """Encode a matrix from `as_csr`, which is changed."""
        gaps = np.isnan(matrix.data)
        indicators = None
        if len(self.gappy):
            marks = sparse.csr_array((gaps * 1.0, matrix.indices, matrix.indptr), matrix.shape)
            indicators = marks[:, self.gappy]
        matrix.data[gaps] = 0
        # A column that is not listed finds the extra entry at the end.
        slots = np.full(matrix.shape[1], -1, np.int32)
        slots[self.occupied] = np.arange(len(self.occupied))
        slots = slots[matrix.indices]
        matrix.data /= np.append(self.spread, 1.0)[slots]
        damped = np.append(self.damped, False)[slots]
        matrix.data[damped] = damp(matrix.data[damped])
        if indicators is not None:
            matrix = sparse.hstack([matrix, indicators], format="csr")
        matrix.eliminate_zeros()
        return matrix


def as_csr(X: Any) -> Any:
    """A canonical float64 copy of a matrix."""
    matrix = sparse.csr_array(X, dtype=np.float64, copy=True)
    matrix.sum_duplicates()
    matrix.eliminate_zeros()
    if len(infinite := matrix.indices[np.isinf(matrix.data)]):
        raise infinity_error(default_name(infinite[0]))
    matrix.data = _bounded(matrix.data)
    return matrix


def _summarise(values: dict[str, NDArray[Any]], n_rows: int) -> tuple[Summary, NDArray[np.bool_]]:
    """The columns' summary, and which of them have gaps."""
    low, high = np.full(len(values), np.inf), np.full(len(values), -np.inf)
    gappy = np.zeros(len(values), np.bool_)
    for rows in row_blocks(n_rows, len(values)):
        block = np.empty((len(values), rows.stop - rows.start))
        gappy |= _gather(values, rows, block)
        low = np.fmin(low, np.fmin.reduce(block, axis=1))
        high = np.fmax(high, np.fmax.reduce(block, axis=1))
    chosen = _sample_rows(n_rows)
    samples = [
        np.sort(_present(column) if has_gaps else _bounded(column[chosen]))
        for column, has_gaps in zip(values.values(), gappy, strict=True)
    ]
    return Summary(low, high, samples), gappy


def _gather(values: dict[str, NDArray[Any]], rows: slice, block: Floats) -> NDArray[np.bool_]:
    """Copy some rows of each column into a row of `block`; tell which columns have gaps."""
    for line, column in zip(block, values.values(), strict=True):
        line[:] = column[rows]
    largest = np.abs(block).max(axis=1)
    for at in np.flatnonzero(~(largest <= LARGEST)):
        if np.isinf(block[at]).any():
            raise infinity_error(list(values)[at])
        block[at] = _bounded(block[at])
    return np.asarray(np.isnan(largest))


def _bounded(values: NDArray[Any]) -> Floats:
    return np.clip(np.asarray(values, np.float64), -LARGEST, LARGEST)


def _sample_rows(n_rows: int) -> NDArray[np.int64] | slice:
    if n_rows <= _SAMPLE_ROWS:
        return slice(None)
    # Random, because every k-th row may fall in step with a cycle in the table.
    return np.sort(np.random.default_rng(0).choice(n_rows, _SAMPLE_ROWS, replace=False))


def _present(column: NDArray[Any]) -> Floats:
    present = column[~np.isnan(column)]
    return _bounded(present[_sample_rows(len(present))])
