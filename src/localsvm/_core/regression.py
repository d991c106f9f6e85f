"""The task of predicting a number, and the scalings under which models learn it."""

from dataclasses import dataclass, replace
from typing import Any, Literal, Self

import numpy as np
from scipy.optimize import brentq

from localsvm._core.metrics import regression_scores
from localsvm._core.task import Targets, Task
from localsvm._engine import Samples
from localsvm._table import quantile_bins
from localsvm._typing import Flags, Floats, Longs

#: All three end by standardising. "clipped" first pulls in values that lie far beyond the rest.
#: "compressed" does that too, after an inverse hyperbolic sine: a logarithm that takes any sign.
TargetScaling = Literal["standard", "clipped", "compressed"]

_N_STRATA = 10
#: The bulk of the values lacks this share at each end. Others are far if they lie more than its
#: width beyond it, which is seven deviations from the mean of a normal distribution.
_TAIL_SHARE = 0.01
#: Skewed values reach this many times as far on one side of their median as on the other. A normal
#: distribution's bulk is 3.4 interquartile ranges wide; beyond this, the tails are heavy.
_SKEW, _HEAVY_TAILS = 2.5, 5.0
#: Of skewed values, this share lies near enough to their origin to stay about linear.
_LINEAR_SHARE = 0.1
#: The most by which the scores are moved, to make the predictions' mean right.
_MAX_OFFSET = 3.0


@dataclass(frozen=True)
class Regression(Task):
    """A label is y itself, and its score is (g(y) − center) / scale.

    g(y) is y − origin, or with a `width` asinh((y − origin) / width).
    """

    origin: float = 0.0
    width: float = 0.0
    center: float = 0.0
    scale: float = 1.0
    #: Models learn from y clipped to this range, and predict within it.
    low: float = -np.inf
    high: float = np.inf
    #: Whether one tail is compressed more than the other, which moves the mean.
    is_skewed: bool = False
    scaling: TargetScaling = "standard"
    #: Of the clipped y, over all training rows.
    mean: float = 0.0

    is_regression = True
    classes = np.zeros(1, np.int32)
    class_weights = np.ones(1)

    @classmethod
    def fit(
        cls, y: Floats, scaling: TargetScaling | None = None, weights: Floats | None = None
    ) -> Self:
        """Without a `scaling`, y is standardised and the predictions have no bounds."""
        task = cls(origin=float(np.median(y)), scaling=scaling or "standard")
        usual = _without_codes(y)
        if scaling == "compressed":
            task = replace(task, **_plan_compression(usual))
        if scaling:
            kept = y if scaling == "standard" else y[~is_far(task.encode(y), task.encode(usual))]
            task = replace(task, low=float(kept.min()), high=float(kept.max()))
        values = task.encode(clipped := y.clip(task.low, task.high))
        mean = float(np.average(clipped, weights=weights))
        return replace(
            task, center=float(values.mean()), scale=float(values.std()) or 1.0, mean=mean
        )

    def encode(self, y: Floats) -> Floats:
        """The scores that stand for these values, (n_rows,). They are not clipped."""
        shifted = y - self.origin
        compressed = np.arcsinh(shifted / self.width) if self.width else shifted
        return np.asarray((compressed - self.center) / self.scale)

    def invert(self, values: Floats) -> Floats:
        """The reverse of `encode`, for an array of any shape."""
        compressed = values * self.scale + self.center
        with np.errstate(over="ignore"):
            shifted = self.width * np.sinh(compressed) if self.width else compressed
        return np.asarray(shifted + self.origin)

    def make_samples(self, labels: Floats, weights: Floats) -> Samples:
        rows = np.arange(len(labels), dtype=np.int32)
        return Samples(rows, np.zeros_like(rows), weights, self._learned(labels))

    def read_samples(self, samples: Samples) -> Floats:
        return self.invert(samples.values)

    def stratify(self, labels: Floats) -> Longs:
        return quantile_bins(labels, _N_STRATA)

    def decode(self, scores: Floats) -> Floats:
        return self.invert(scores[..., 0]).clip(self.low, self.high)

    def losses(self, labels: Floats, scores: Floats) -> Floats:
        predicted = scores[..., 0].clip(*self.encode(np.array([self.low, self.high])))
        return np.asarray((self._learned(labels) - predicted) ** 2)

    errors = losses

    def loss_of_one_row(self, mean_loss: float) -> float:
        """Under normal noise, whose variance is the mean loss."""
        return 2 * mean_loss

    def guess(self, targets: Targets) -> Floats:
        return np.array([np.average(self._learned(targets.labels), weights=targets.sample_weight)])

    def final_offsets(self, targets: Targets, scores: Floats) -> Floats:
        """A mean of logarithms is too low for the mean, so the offset makes the total right."""
        y, weights = targets.labels.clip(self.low, self.high), targets.sample_weight
        wanted = np.average(y, weights=weights)
        if self.is_skewed and targets.grouping.times is None:
            # These rows' mean differs from the table's by their columns, and by luck.
            explained, left = self.decode(scores).var(), np.var(y - self.decode(scores))
            wanted += (self.mean - wanted) * left / (explained + left or 1)

        def excess(offset: float) -> float:
            return float(np.average(self.decode(scores + offset), weights=weights) - wanted)

        if not (self.is_skewed and excess(-_MAX_OFFSET) < 0 < excess(_MAX_OFFSET)):
            return np.zeros(1)
        return np.array([brentq(excess, -_MAX_OFFSET, _MAX_OFFSET, xtol=1e-6)])

    def report(self, targets: Targets, scores: Floats) -> dict[str, Any]:
        y, weights = targets.labels, targets.sample_weight
        mean = np.full(len(y), np.average(y, weights=weights))
        of_mean = {f"mean_{name}": v for name, v in regression_scores(y, mean, weights).items()}
        return {"n_rows": len(y)} | regression_scores(y, self.decode(scores), weights) | of_mean

    def _learned(self, y: Floats) -> Floats:
        return self.encode(y.clip(self.low, self.high))


def list_target_scalings(y: Floats) -> list[TargetScaling]:
    """Those that could suit y, the most robust first."""
    is_worthwhile: dict[TargetScaling, Any] = {
        "compressed": _plan_compression(usual := _without_codes(y)),
        "clipped": is_far(y, usual).any(),
        "standard": True,
    }
    return [scaling for scaling, holds in is_worthwhile.items() if holds]


def is_code(y: Floats) -> Flags:
    """Whether each value is all nines, as 9999 and -99 are, and so may stand for "unknown"."""
    return np.isin(abs(y), 10.0 ** np.arange(2, 16) - 1)


def _without_codes(y: Floats) -> Floats:
    return y[~is_code(y)] if is_code(y).mean() < 0.5 else y


def _bulk(values: Floats) -> tuple[float, float]:
    """The range without the tails. The median's copies, such as many zeros, do not count."""
    median = np.median(values)
    others = np.sort(values[values != median])
    if len(others) < 1 / _TAIL_SHARE / 5:  # Too few to tell a tail from the rest.
        return float(values.min()), float(values.max())
    n_cut = int(np.ceil(_TAIL_SHARE * len(others)))
    return float(min(others[n_cut], median)), float(max(others[-1 - n_cut], median))


def is_far(values: Floats, usual: Floats) -> Any:
    """Whether each value lies far beyond the bulk of `usual`."""
    low, high = _bulk(usual)
    return (values < 2 * low - high) | (values > 2 * high - low)


def _plan_compression(y: Floats) -> dict[str, Any]:
    """The fields of `Regression` that compress y's tails; none if it has no long ones."""
    (low, high), (first, median, third) = _bulk(y), np.quantile(y, [0.25, 0.5, 0.75])
    shorter, longer = sorted([median - low, high - median])
    if longer > _SKEW * shorter:
        origin = low if high - median == longer else high
        # Amounts that are near zero, beside their spread, are best measured from it.
        origin = 0.0 if abs(origin) < abs(median - origin) * 2 and low * high >= 0 else origin
        width = np.quantile(abs(y[y != origin] - origin), _LINEAR_SHARE)
        return {"origin": origin, "width": float(width), "is_skewed": True}
    return (
        {"width": float(third - first)} if high - low > _HEAVY_TAILS * (third - first) > 0 else {}
    )
