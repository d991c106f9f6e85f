"""Encodes the number, date and boolean columns of a table, or a whole sparse matrix."""

from collections.abc import Iterator
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from localsvm._table.columns import Column
from localsvm._table.compact import CompactColumns
from localsvm._table.names import default_name
from localsvm._table.scaling import (
    MAX_MAGNITUDE,
    NO_SENTINEL,
    ColumnSummary,
    Scaling,
    ScalingMode,
    compress_tails,
    find_sentinel,
    fit_scaling,
    fit_sparse_spread,
    is_two_valued,
)
from localsvm._table.sparse_columns import find_columns, take_columns
from localsvm._typing import Floats
from localsvm.errors import InputError

# Quantiles come from a sample of this size. A larger one takes longer to sort and changes little.
_SAMPLE_ROWS = 20_000
# 2 MB of float64, to stay in the CPU cache.
_BLOCK_CELLS = 2**18


def _row_blocks(n_rows: int, width: int) -> Iterator[slice]:
    """Slices of rows, sized for the CPU cache, but long enough to amortise per-column calls."""
    size = max(512, _BLOCK_CELLS // max(width, 1))
    return (slice(start, min(start + size, n_rows)) for start in range(0, n_rows, size))


class NumberEncoder(NamedTuple):
    """Gives each column scaled, then an indicator for each that had missing values in training.

    A sentinel such as -999 counts as missing: a common one would otherwise decide the scale.
    """

    scaling: Scaling
    #: (n_columns,) like the two masks below. NO_SENTINEL where a column has none.
    sentinels: Floats
    has_missing: NDArray[np.bool_]
    two_valued: NDArray[np.bool_]

    @classmethod
    def fit(
        cls,
        mode: ScalingMode,
        columns: list[Column],
        table: dict[str, NDArray[Any]],
        weights: Floats,
    ) -> Self:
        """Fit on `columns`, whose values `table` holds by name, each of shape (n_rows,)."""
        values = {column.name: table[column.name] for column in columns}
        summary, has_missing = _summarise(values, weights)
        sentinels = np.full(len(columns), NO_SENTINEL)
        for at, sample in enumerate(summary.samples if mode == "robust" else []):
            sentinels[at] = find_sentinel(sample)
            if sentinels[at] != NO_SENTINEL:
                summary.samples[at] = others = sample[sample != sentinels[at]]
                summary.low[at], summary.high[at], has_missing[at] = others[0], others[-1], True
        is_number = np.array([column.kind == "number" for column in columns], np.bool_)
        scaling = fit_scaling(mode, summary, is_number)
        return cls(scaling, sentinels, has_missing, is_two_valued(summary))

    @property
    def width(self) -> int:
        return len(self.has_missing) + int(self.has_missing.sum())

    def write(self, values: dict[str, NDArray[Any]], out: Floats) -> None:
        """Encode the columns in `values` into `out`, (n_rows, width)."""
        for rows in _row_blocks(len(out), self.width):
            # Writing columns straight into the C-ordered matrix would miss the cache, so each
            # block is filled column by column and then transposed.
            block, needs_fill = _copy_rows(values, rows)
            for at in np.flatnonzero(self.sentinels != NO_SENTINEL):
                block[at, block[at] == self.sentinels[at]] = np.nan
                needs_fill[at] = True
            out[rows, len(values) :] = np.isnan(block[self.has_missing]).T
            for at in np.flatnonzero(needs_fill):
                block[at, np.isnan(block[at])] = self.scaling.fill[at]
            self.scaling.apply(block)
            out[rows, : len(values)] = block.T


class SparseEncoder(NamedTuple):
    """Scales without centring, so zeros stay zeros. NaN becomes a zero and an indicator.

    Only the columns that had values in training are listed; the others pass unscaled.
    """

    #: (n_nonempty,) each: the column's position, its divisor, and whether its tails are compressed.
    nonempty_columns: NDArray[np.int64]
    spread: Floats
    compressed: NDArray[np.bool_]
    #: (n_with_missing,) the positions of the columns that get an indicator.
    columns_with_missing: NDArray[np.int64]

    @classmethod
    def fit(cls, mode: ScalingMode, matrix: Any) -> Self:
        """Fit on a matrix from `as_csr`."""
        is_missing = np.isnan(matrix.data)
        values = matrix.data[~is_missing]
        nonempty_columns, columns = np.unique(matrix.indices[~is_missing], return_inverse=True)
        spread = fit_sparse_spread(mode, columns, values, matrix.shape[0])
        # A column whose values all have one magnitude is an indicator, and has no tails.
        n_others = np.bincount(columns, np.abs(values) != spread[columns], len(nonempty_columns))
        compressed = (n_others > 0) & (mode == "robust")
        columns_with_missing = np.unique(matrix.indices[is_missing]).astype(np.int64)
        return cls(nonempty_columns.astype(np.int64), spread, compressed, columns_with_missing)

    def compact_columns(self, n_columns: int) -> CompactColumns:
        """Those of a training matrix of this width."""
        inputs, stand_in = np.union1d(self.nonempty_columns, self.columns_with_missing), None
        if len(inputs) < n_columns:
            stand_in = int(np.count_nonzero(inputs == np.arange(len(inputs))))
            inputs = np.insert(inputs, stand_in, stand_in)
        n_outputs = n_columns + len(self.columns_with_missing)
        outputs = np.append(inputs, np.arange(n_columns, n_outputs))
        sources = np.append(np.arange(len(inputs)), find_columns(inputs, self.columns_with_missing))
        return CompactColumns(n_columns, n_outputs, inputs, outputs, sources, stand_in)

    def encode(self, matrix: Any) -> Any:
        """Encode a matrix from `as_csr`, overwriting it: (n_rows, n_columns + n_with_missing)."""
        is_missing = np.isnan(matrix.data)
        indicators = None
        if len(self.columns_with_missing):
            marks = sparse.csr_array(
                (is_missing * 1.0, matrix.indices, matrix.indptr), matrix.shape
            )
            indicators = take_columns(marks, self.columns_with_missing)
        matrix.data[is_missing] = 0
        # Unlisted columns get slot -1, which indexes the neutral value appended below.
        slots = find_columns(self.nonempty_columns, matrix.indices)
        matrix.data /= np.append(self.spread, 1.0)[slots]
        compressed = np.append(self.compressed, False)[slots]
        matrix.data[compressed] = compress_tails(matrix.data[compressed])
        if indicators is not None:
            matrix = sparse.hstack([matrix, indicators], format="csr")
        matrix.eliminate_zeros()
        return matrix


def as_csr(X: Any) -> Any:
    """A float64 CSR copy without duplicates or stored zeros. Infinity raises `InputError`."""
    matrix = sparse.csr_array(X, dtype=np.float64, copy=True)
    matrix.sum_duplicates()
    matrix.eliminate_zeros()
    if len(infinite := matrix.indices[np.isinf(matrix.data)]):
        raise InputError(
            f"Column {default_name(infinite[0])!r} contains infinity, which a sparse matrix may "
            "not. Replace it with a number, or with NaN if the value is unknown."
        )
    matrix.data = _clip(matrix.data)
    return matrix


def _summarise(
    values: dict[str, NDArray[Any]], weights: Floats
) -> tuple[ColumnSummary, NDArray[np.bool_]]:
    """The columns' summary, and whether each has missing values, (n_columns,)."""
    low, high = np.full(len(values), np.inf), np.full(len(values), -np.inf)
    has_missing = np.zeros(len(values), np.bool_)
    for rows in _row_blocks(len(weights), len(values)):
        block, has_nan = _copy_rows(values, rows)
        has_missing |= has_nan
        low = np.fmin(low, np.fmin.reduce(block, axis=1))
        high = np.fmax(high, np.fmax.reduce(block, axis=1))
    chosen = _sample_rows(weights)
    samples = [
        np.sort(_sample_present(column, weights) if needs_fill else _clip(column[chosen]))
        for column, needs_fill in zip(values.values(), has_missing, strict=True)
    ]
    # A column that has no value counts as zeros.
    samples = [sample if len(sample) else np.zeros(1) for sample in samples]
    low, high = np.nan_to_num([low, high], posinf=0, neginf=0)
    return ColumnSummary(low, high, samples), has_missing


def _copy_rows(values: dict[str, NDArray[Any]], rows: slice) -> tuple[Floats, NDArray[np.bool_]]:
    """These rows as (n_columns, n_block_rows), and whether each column has NaN in them."""
    block = np.empty((len(values), rows.stop - rows.start))
    for line, column in zip(block, values.values(), strict=True):
        line[:] = column[rows]
    largest = np.abs(block).max(axis=1)
    for at in np.flatnonzero(~(largest <= MAX_MAGNITUDE)):
        block[at] = _clip(block[at])
    return block, np.isnan(largest)


def _clip(values: NDArray[Any]) -> Floats:
    return np.clip(np.asarray(values, np.float64), -MAX_MAGNITUDE, MAX_MAGNITUDE)


def _sample_rows(weights: Floats) -> NDArray[np.int64] | slice:
    """Rows in proportion to their weights."""
    n_rows = len(weights)
    if n_rows and np.ptp(weights):
        order, size = np.random.default_rng(0).permutation(n_rows), min(n_rows, _SAMPLE_ROWS)
        totals = np.cumsum(weights[order])
        return np.sort(order[totals.searchsorted((np.arange(size) + 0.5) / size * totals[-1])])
    if n_rows <= _SAMPLE_ROWS:
        return slice(None)
    # Random, because every k-th row may fall in step with a cycle in the table.
    return np.sort(np.random.default_rng(0).choice(n_rows, _SAMPLE_ROWS, replace=False))


def _sample_present(column: NDArray[Any], weights: Floats) -> Floats:
    is_present = ~np.isnan(column)
    return _clip(column[is_present][_sample_rows(weights[is_present])])
