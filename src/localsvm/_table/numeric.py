"""Encodes and scales a table's numbers, dates and booleans, or a whole sparse matrix."""

import re
from collections.abc import Iterator
from copy import copy
from typing import Any, Literal, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from localsvm._graph import Tensor, compact, concat, where
from localsvm._table.columns import Column
from localsvm._table.row_samples import some_rows
from localsvm._table.sparse_columns import CompactColumns, find_columns, take_columns
from localsvm._table.text import default_name
from localsvm._typing import Floats
from localsvm.errors import InputError

ScalingMode = Literal["robust", "profiled", "standard", "range", "shared", "none"]

#: Values are clipped to this, so that squares do not overflow. Some programs write the largest
#: float for a missing value.
MAX_MAGNITUDE = 1e150
#: Equal to no clipped value.
NO_SENTINEL = 2 * MAX_MAGNITUDE
# The interquartile range of a normal distribution, in standard deviations.
_NORMAL_IQR = 1.349
# `compress_tails` is nearly linear within this many standard deviations, and logarithmic beyond.
# A smaller range resists outliers better, but distorts ordinary values.
_LINEAR_RANGE = 2.0
# Dividing by a tiny spread can overflow, so scaled values are clipped before compression.
_MAX_SCALED = 1e12
# A column is taken in logarithms when its upper half is this many times as wide as its lower half.
_MIN_SKEW_RATIO = 4.0
# A sentinel lies this many times the other values' 10-90% range beyond the nearest of them. A lower
# bar would read real extremes as missing.
_MIN_SENTINEL_DISTANCE = 10
# A rarer value is treated as an outlier, which does not cost an indicator column.
_MIN_SENTINEL_SHARE = 0.002
# The range of fewer values is too uncertain to judge a sentinel by.
_MIN_OTHER_VALUES = 20
# Such as 99, 9998 and 888, or the largest number of 16 or 32 bits.
_CODE_DIGITS = re.compile(r"9+[678]?|(\d)\1{2,}|3276[78]|65535|214748364[78]|4294967295")
# In seconds, the year 9999 is above this.
_MIN_HUGE_CODE = 1e11
# Quantiles come from a sample of this size. A larger one takes longer to sort and changes little.
_SAMPLE_ROWS = 20_000
# 1 MB of float64, to stay in the CPU cache.
_BLOCK_CELLS = 2**17


class ColumnSummary(NamedTuple):
    """Each column's extremes over all rows, (n_columns,), and a sorted sample without NaN."""

    low: Floats
    high: Floats
    samples: list[Floats]
    has_missing: NDArray[np.bool_]


class Scaling(NamedTuple):
    """How each column is scaled. Every field has shape (n_columns,).

    A missing value becomes `fill`. Where `log_unit` is not 0, x then becomes asinh(x / log_unit), a
    logarithm that also takes zero and negative numbers. Next it becomes (x - center) / spread, and
    last, where `compressed`, it passes through `compress_tails`.
    """

    fill: Floats
    log_unit: Floats
    center: Floats
    spread: Floats
    compressed: NDArray[np.bool_]

    def apply(self, block: Floats) -> None:
        """Scale `block`, (n_columns, n_rows) with no missing values, in place."""
        if (logged := self.log_unit > 0).any():
            block[logged] = np.arcsinh(block[logged] / self.log_unit[logged, None])
        with np.errstate(over="ignore"):
            block -= self.center[:, None]
            block /= self.spread[:, None]
        if self.compressed.any():
            block[self.compressed] = compress_tails(block[self.compressed])

    def export(self, values: Any) -> Any:
        """As `apply`, for a tensor of shape (n_rows, n_columns)."""
        if (logged := self.log_unit > 0).any():
            values = where(logged, np.arcsinh(values / np.where(logged, self.log_unit, 1)), values)
        values = (values - self.center) / self.spread
        if self.compressed.any():
            values = where(self.compressed, compress_tails(values), values)
        return values


def compress_tails(values: Floats) -> Any:
    """Leave central values nearly as they are and shrink extreme ones, keeping their order."""
    return _LINEAR_RANGE * np.arcsinh(values.clip(-_MAX_SCALED, _MAX_SCALED) / _LINEAR_RANGE)


def _find_far_value(ordered: Floats) -> float | None:
    """A repeated value far beyond the other sorted values, such as -999."""
    n_lowest = np.searchsorted(ordered, ordered[0], "right")
    n_highest = len(ordered) - np.searchsorted(ordered, ordered[-1])
    ends = [(n_lowest, ordered[n_lowest:], 0), (n_highest, ordered[:-n_highest], -1)]
    for count, others, end in sorted(ends, key=lambda candidate: -candidate[0]):
        if count < max(2, _MIN_SENTINEL_SHARE * len(ordered)) or len(others) < _MIN_OTHER_VALUES:
            continue
        low, high = _quantiles(others, 0.1, 0.9)
        if 0 < _MIN_SENTINEL_DISTANCE * (high - low) < abs(ordered[end] - others[end]):
            return float(ordered[end])
    return None


def _is_code(far: float, others: Floats) -> bool:
    """Whether a far value stands for a missing one. Any other, such as a limit of 5000, is real."""
    is_impossible = far <= 0 <= others[0] or abs(far) >= _MIN_HUGE_CODE
    return is_impossible or bool(_CODE_DIGITS.fullmatch(str(int(abs(far)))))


def is_two_valued(summary: ColumnSummary) -> NDArray[np.bool_]:
    """Whether each column's sample holds only the column's two extremes, (n_columns,)."""
    columns = zip(summary.low, summary.high, summary.samples, strict=True)
    return np.array([np.all((x == low) | (x == high)) for low, high, x in columns], np.bool_)


def fit_scaling(mode: ScalingMode, summary: ColumnSummary, is_number: NDArray[np.bool_]) -> Scaling:
    """Fit each column's scale. Two-valued columns map to 0 and 1, unless "shared" or "none".

    `is_number`, (n_columns,), is False for dates and booleans, which "shared" scales separately.
    """
    low, high, samples, _ = summary
    n_columns = len(samples)
    medians = np.array([_quantiles(sample, 0.5)[0] for sample in samples])
    scaling = Scaling(
        medians,
        np.zeros(n_columns),
        low.copy(),
        _nonzero_spread(high - low),
        np.zeros(n_columns, np.bool_),
    )
    if mode == "none":
        return scaling._replace(center=np.zeros(n_columns), spread=np.ones(n_columns))
    if mode == "range":
        return scaling
    scaling.compressed[:] = ~is_two_valued(summary)
    if mode == "shared" and is_number.any():
        shared = [samples[at] for at in np.flatnonzero(is_number)]
        scaling.center[is_number] = np.mean([sample.mean() for sample in shared])
        scaling.spread[is_number] = _nonzero_spread(
            np.sqrt(np.mean([sample.var() for sample in shared]))
        )
        scaling.compressed[is_number] = False
    for at in np.flatnonzero(scaling.compressed):
        sample = samples[at]
        if mode == "standard":
            scaling.center[at], scaling.spread[at] = sample.mean(), sample.std() or 1.0
            scaling.compressed[at] = False
        else:
            scaling.log_unit[at], scaling.center[at], scaling.spread[at] = _fit_robust(sample)
    return scaling


def fit_sparse_spread(
    mode: ScalingMode, columns: NDArray[Any], values: Floats, n_rows: int
) -> Floats:
    """The divisor of each non-empty column of a sparse matrix, (n_nonempty,).

    `values` are the stored values, and `columns` gives each one's index among the non-empty
    columns. Both have shape (n_stored,).
    """
    counts = np.bincount(columns)
    if mode == "none" or not len(counts):
        return np.ones(len(counts))
    if mode == "shared":
        means = np.bincount(columns, values) / n_rows
        variances = np.bincount(columns, values**2) / n_rows - means**2
        return _nonzero_spread(np.full(len(counts), np.sqrt(max(variances.mean(), 0))))
    sizes = np.abs(values)
    sizes = sizes[np.lexsort((sizes, columns))]
    last = np.cumsum(counts) - 1
    return sizes[last if mode == "range" else last - counts // 2]


def _fit_robust(sample: Floats) -> tuple[float, float, float]:
    """The `log_unit`, `center` and `spread` of one column, from its sorted sample."""
    log_unit = _log_unit(sample)
    if log_unit:
        sample = np.arcsinh(sample / log_unit)
    lower, median, upper = _quantiles(sample, 0.25, 0.5, 0.75)
    if upper > lower:
        return log_unit, median, (upper - lower) / _NORMAL_IQR
    # The column mostly holds one value: measure how far the others usually are from it.
    deviations = np.abs(sample[sample != median] - median)
    return log_unit, median, float(np.median(deviations)) if len(deviations) else 1.0


def _log_unit(sample: Floats) -> float:
    """`Scaling.log_unit` for a column that spans orders of magnitude; 0 for any other column.

    Compressing its tails alone would leave the whole lower half of such a column in one spot.
    """
    positive = sample[sample > 1 / MAX_MAGNITUDE]
    if len(positive) < len(sample) / 2 or np.mean(sample < 0) > 0.1:
        return 0.0
    floor, low, median, high = _quantiles(positive, 0.02, 0.1, 0.5, 0.9)
    return floor if high - median > _MIN_SKEW_RATIO * (median - low) and median > 2 * low else 0.0


def _quantiles(ordered: Floats, *levels: float) -> list[float]:
    """Quantiles of sorted values. On wide tables, `np.quantile`'s overhead would dominate `fit`."""
    last = len(ordered) - 1
    positions = [divmod(level * last, 1) for level in levels]
    return [
        float(ordered[int(at)] + fraction * (ordered[min(int(at) + 1, last)] - ordered[int(at)]))
        for at, fraction in positions
    ]


def _nonzero_spread(spread: Any) -> Floats:
    return np.where(spread > 1 / MAX_MAGNITUDE, spread, 1.0)


def _row_blocks(n_rows: int, width: int) -> Iterator[slice]:
    """Slices of rows, sized for the CPU cache, but long enough to amortise per-column calls."""
    size = max(512, _BLOCK_CELLS // max(width, 1))
    return (slice(start, min(start + size, n_rows)) for start in range(0, n_rows, size))


class NumberEncoder(NamedTuple):
    """Gives each column scaled, then an indicator for each that had missing values in training.

    A repeated far value does not set the scale. A sentinel, such as -999, also counts as missing.
    """

    scaling: Scaling
    #: (n_columns,) like the two masks below. NO_SENTINEL where a column has none.
    sentinels: Floats
    has_missing: NDArray[np.bool_]
    two_valued: NDArray[np.bool_]

    @classmethod
    def fit(cls, mode: ScalingMode, columns: list[Column], shared: ColumnSummary) -> Self:
        """The encoders of all scalings share one summary, so it is copied before it is changed."""
        summary = ColumnSummary._make(copy(each) for each in shared)
        sentinels = np.full(len(columns), NO_SENTINEL)
        for at, sample in enumerate(summary.samples if mode == "robust" else []):
            if (far := _find_far_value(sample)) is None:
                continue
            summary.samples[at] = others = sample[sample != far]
            if _is_code(far, others):
                sentinels[at], summary.has_missing[at] = far, True
                summary.low[at], summary.high[at] = others[0], others[-1]
        is_number = np.array([column.kind == "number" for column in columns], np.bool_)
        scaling = fit_scaling(mode, summary, is_number)
        return cls(scaling, sentinels, summary.has_missing, is_two_valued(summary))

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

    def export(self, raw: Tensor, low: Floats, high: Floats) -> Tensor:
        """As `write`, once the columns of `raw` are held within these bounds."""
        values = raw.clip(np.maximum(low, -MAX_MAGNITUDE), np.minimum(high, MAX_MAGNITUDE))
        is_missing = np.isnan(raw) | (values == self.sentinels)
        scaled = self.scaling.export(where(is_missing, self.scaling.fill, values))
        indicators = is_missing[..., np.flatnonzero(self.has_missing)].astype(np.float64)
        return concat([scaled, indicators])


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

    def export(self, X: Tensor, n_columns: int) -> Tensor:
        """As `encode`, for dense rows."""
        spread, compressed = np.ones(n_columns), np.zeros(n_columns, np.bool_)
        spread[self.nonempty_columns] = self.spread
        compressed[self.nonempty_columns] = self.compressed
        is_missing = np.isnan(X)
        scaled = where(is_missing, 0, X.clip(-MAX_MAGNITUDE, MAX_MAGNITUDE)) / compact(spread)
        indicators = is_missing[..., self.columns_with_missing].astype(np.float64)
        return concat([where(compressed, compress_tails(scaled), scaled), indicators])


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


def summarize_columns(values: dict[str, NDArray[Any]], weights: Floats) -> ColumnSummary:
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
    return ColumnSummary(low, high, samples, has_missing)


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
    return some_rows(n_rows, _SAMPLE_ROWS)


def _sample_present(column: NDArray[Any], weights: Floats) -> Floats:
    is_present = ~np.isnan(column)
    return _clip(column[is_present][_sample_rows(weights[is_present])])
