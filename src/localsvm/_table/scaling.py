"""Puts number columns on one scale."""

from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from localsvm._typing import Floats

Mode = Literal["robust", "profiled", "standard", "range", "shared", "none"]

# Some programs mark a gap with the largest float. Within this bound, squares do not overflow.
LARGEST = 1e150
NO_SENTINEL = 2 * LARGEST
# The interquartile range of a normal distribution, in standard deviations.
_NORMAL_IQR = 1.349
# Damping is slight within this many standard deviations, and logarithmic beyond.
_KNEE = 2.0
_FARTHEST = 1e12
# A column is taken in logarithms when its upper half is this many times as wide as its lower half.
_LOPSIDED = 4.0
# A sentinel lies this many times the width of the other values away. Rarer ones are just damped.
_SENTINEL_DISTANCE = 10
_RAREST_SENTINEL = 0.002
_FEWEST_OTHERS = 20


class Summary(NamedTuple):
    """Each column's extremes over all rows, and a sorted sample of its present values."""

    low: Floats
    high: Floats
    samples: list[Floats]


class Scaling(NamedTuple):
    """Per column: a gap becomes `fill`, then x becomes (x - center) / spread, damped or not.

    Where `log_unit` is not 0, x first becomes asinh(x / log_unit): a logarithm that also takes
    zero and negative numbers.
    """

    fill: Floats
    log_unit: Floats
    center: Floats
    spread: Floats
    damped: NDArray[np.bool_]

    def apply(self, block: Floats) -> None:
        """Scale a block without gaps, of shape (columns, rows), in place."""
        if (logged := self.log_unit > 0).any():
            block[logged] = np.arcsinh(block[logged] / self.log_unit[logged, None])
        with np.errstate(over="ignore"):
            block -= self.center[:, None]
            block /= self.spread[:, None]
        if self.damped.any():
            block[self.damped] = damp(block[self.damped])


def damp(values: Floats) -> Floats:
    """Leave the bulk nearly as it is and pull in the tails, keeping the order."""
    values = np.clip(values, -_FARTHEST, _FARTHEST)
    values /= _KNEE
    np.arcsinh(values, out=values)
    values *= _KNEE
    return values


def find_sentinel(ordered: Floats) -> float:
    """A repeated value far beyond all others, such as -999; NO_SENTINEL if there is none."""
    n_lowest = np.searchsorted(ordered, ordered[0], "right")
    n_highest = len(ordered) - np.searchsorted(ordered, ordered[-1])
    ends = [(n_lowest, ordered[n_lowest:], 0), (n_highest, ordered[:-n_highest], -1)]
    for count, others, end in sorted(ends, key=lambda candidate: -candidate[0]):
        if count < max(2, _RAREST_SENTINEL * len(ordered)) or len(others) < _FEWEST_OTHERS:
            continue
        low, high = _quantiles(others, 0.1, 0.9)
        if 0 < _SENTINEL_DISTANCE * (high - low) < abs(ordered[end] - others[end]):
            return float(ordered[end])
    return NO_SENTINEL


def is_two_valued(summary: Summary) -> NDArray[np.bool_]:
    columns = zip(*summary, strict=True)
    return np.array([np.all((x == low) | (x == high)) for low, high, x in columns], np.bool_)


def fit_scaling(mode: Mode, summary: Summary, plain: NDArray[np.bool_]) -> Scaling:
    """`plain` marks the columns that can share a unit: numbers, but not dates or booleans."""
    low, high, samples = summary
    n_columns = len(samples)
    medians = np.array([_quantiles(sample, 0.5)[0] for sample in samples])
    scaling = Scaling(
        medians, np.zeros(n_columns), low.copy(), _or_one(high - low), np.zeros(n_columns, np.bool_)
    )
    if mode == "none":
        return scaling._replace(center=np.zeros(n_columns), spread=np.ones(n_columns))
    if mode == "range":
        return scaling
    scaling.damped[:] = ~is_two_valued(summary)
    if mode == "shared" and plain.any():
        sharing = [samples[at] for at in np.flatnonzero(plain)]
        scaling.center[plain] = np.mean([sample.mean() for sample in sharing])
        scaling.spread[plain] = _or_one(np.sqrt(np.mean([sample.var() for sample in sharing])))
        scaling.damped[plain] = False
    for at in np.flatnonzero(scaling.damped):
        sample = samples[at]
        if mode == "standard":
            scaling.center[at], scaling.spread[at] = sample.mean(), sample.std() or 1.0
            scaling.damped[at] = False
        else:
            scaling.log_unit[at], scaling.center[at], scaling.spread[at] = _fit_robust(sample)
    return scaling


def fit_sparse_spread(mode: Mode, columns: NDArray[Any], values: Floats, n_rows: int) -> Floats:
    """The divisor of each column, given its nonzero `values`; `columns` counts from 0, densely."""
    counts = np.bincount(columns)
    if mode == "none" or not len(counts):
        return np.ones(len(counts))
    if mode == "shared":
        means = np.bincount(columns, values) / n_rows
        variances = np.bincount(columns, values**2) / n_rows - means**2
        return _or_one(np.full(len(counts), np.sqrt(max(variances.mean(), 0))))
    sizes = np.abs(values)
    sizes = sizes[np.lexsort((sizes, columns))]
    last = np.cumsum(counts) - 1
    return sizes[last if mode == "range" else last - counts // 2]


def _fit_robust(sample: Floats) -> tuple[float, float, float]:
    log_unit = _log_unit(sample)
    if log_unit:
        sample = np.arcsinh(sample / log_unit)
    lower, median, upper = _quantiles(sample, 0.25, 0.5, 0.75)
    if upper > lower:
        return log_unit, median, (upper - lower) / _NORMAL_IQR
    # The column mostly holds one value: measure how far the others usually are from it.
    departures = np.abs(sample[sample != median] - median)
    return log_unit, median, float(np.median(departures)) if len(departures) else 1.0


def _log_unit(sample: Floats) -> float:
    """Where the logarithm of a column that spans decades turns linear; 0 for any other column.

    Damping alone would leave the whole lower half of such a column in one spot.
    """
    positive = sample[sample > 1 / LARGEST]
    if len(positive) < len(sample) / 2 or np.mean(sample < 0) > 0.1:
        return 0.0
    floor, low, median, high = _quantiles(positive, 0.02, 0.1, 0.5, 0.9)
    return floor if high - median > _LOPSIDED * (median - low) and median > 2 * low else 0.0


def _quantiles(ordered: Floats, *shares: float) -> list[float]:
    """Of sorted values. `np.quantile`'s overhead would outweigh all else for wide tables."""
    last = len(ordered) - 1
    places = [divmod(share * last, 1) for share in shares]
    return [
        float(ordered[int(at)] + part * (ordered[min(int(at) + 1, last)] - ordered[int(at)]))
        for at, part in places
    ]


def _or_one(spread: Any) -> Floats:
    return np.where(spread > 1 / LARGEST, spread, 1.0)
