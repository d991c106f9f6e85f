"""Puts number columns on one scale."""

from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

Mode = Literal["robust", "range", "shared", "none"]
Floats = NDArray[np.float64]

# The interquartile range of a normal distribution, in standard deviations.
_NORMAL_IQR = 1.349
# Damping is slight within this many standard deviations, and logarithmic beyond.
_KNEE = 2.0
_FARTHEST = 1e12


class Summary(NamedTuple):
    """Each column's extremes over all rows, and its present values in a sample of the rows."""

    low: Floats
    high: Floats
    samples: list[Floats]


class Scaling(NamedTuple):
    """Per column: a gap becomes `fill`, then x becomes (x - center) / spread, damped or not."""

    fill: Floats
    center: Floats
    spread: Floats
    damped: NDArray[np.bool_]

    def apply(self, block: Floats) -> None:
        """Scale a block without gaps, of shape (columns, rows), in place."""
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


def is_two_valued(summary: Summary) -> NDArray[np.bool_]:
    columns = zip(*summary, strict=True)
    return np.array([np.all((x == low) | (x == high)) for low, high, x in columns], np.bool_)


def fit_scaling(mode: Mode, summary: Summary, plain: NDArray[np.bool_]) -> Scaling:
    """`plain` marks the columns that can share a unit: numbers, but not dates or booleans."""
    low, high, samples = summary
    quartiles = np.array([_quartiles(sample) for sample in samples]).reshape(-1, 3)
    median, undamped = quartiles[:, 1], np.zeros(len(low), np.bool_)
    if mode == "none":
        return Scaling(median, np.zeros(len(low)), np.ones(len(low)), undamped)
    center, spread = low.copy(), _or_one(high - low)
    if mode == "range":
        return Scaling(median, center, spread, undamped)
    damped = ~is_two_valued(summary)
    if mode == "shared" and plain.any():
        damped &= ~plain
        sharing = [samples[at] for at in np.flatnonzero(plain)]
        center[plain] = np.mean([sample.mean() for sample in sharing])
        spread[plain] = _or_one(np.sqrt(np.mean([sample.var() for sample in sharing])))
    for at in np.flatnonzero(damped):
        center[at] = median[at]
        iqr = quartiles[at, 2] - quartiles[at, 0]
        spread[at] = iqr / _NORMAL_IQR or _typical_departure(samples[at] - median[at])
    return Scaling(median, center, spread, damped)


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


def _quartiles(sample: Floats) -> Floats:
    ordered, last = np.sort(sample), len(sample) - 1
    quartiles: Floats = np.interp([last / 4, last / 2, last * 3 / 4], np.arange(last + 1), ordered)
    return quartiles


def _typical_departure(departures: Floats) -> float:
    """The spread of a column that mostly holds one value: how far the others usually are."""
    return float(np.median(np.abs(departures[departures != 0])))


def _or_one(spread: Any) -> Floats:
    return np.where(spread > 0, spread, 1.0)
