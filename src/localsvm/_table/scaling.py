"""Puts number columns on one scale."""

from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from localsvm._typing import Floats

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


class ColumnSummary(NamedTuple):
    """Each column's extremes over all rows, (n_columns,), and a sorted sample without NaN."""

    low: Floats
    high: Floats
    samples: list[Floats]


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


def compress_tails(values: Floats) -> Floats:
    """Leave central values nearly as they are and shrink extreme ones, keeping their order."""
    values = np.clip(values, -_MAX_SCALED, _MAX_SCALED)
    values /= _LINEAR_RANGE
    np.arcsinh(values, out=values)
    values *= _LINEAR_RANGE
    return values


def find_sentinel(ordered: Floats) -> float:
    """A repeated value far beyond the other sorted values, such as -999; else NO_SENTINEL."""
    n_lowest = np.searchsorted(ordered, ordered[0], "right")
    n_highest = len(ordered) - np.searchsorted(ordered, ordered[-1])
    ends = [(n_lowest, ordered[n_lowest:], 0), (n_highest, ordered[:-n_highest], -1)]
    for count, others, end in sorted(ends, key=lambda candidate: -candidate[0]):
        if count < max(2, _MIN_SENTINEL_SHARE * len(ordered)) or len(others) < _MIN_OTHER_VALUES:
            continue
        low, high = _quantiles(others, 0.1, 0.9)
        if 0 < _MIN_SENTINEL_DISTANCE * (high - low) < abs(ordered[end] - others[end]):
            return float(ordered[end])
    return NO_SENTINEL


def is_two_valued(summary: ColumnSummary) -> NDArray[np.bool_]:
    """Whether each column's sample holds only the column's two extremes, (n_columns,)."""
    columns = zip(*summary, strict=True)
    return np.array([np.all((x == low) | (x == high)) for low, high, x in columns], np.bool_)


def fit_scaling(mode: ScalingMode, summary: ColumnSummary, is_number: NDArray[np.bool_]) -> Scaling:
    """Fit each column's scale. Two-valued columns map to 0 and 1, unless "shared" or "none".

    `is_number`, (n_columns,), is False for dates and booleans, which "shared" scales separately.
    """
    low, high, samples = summary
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
