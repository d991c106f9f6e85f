"""The task of predicting a number, and the scalings under which models learn it."""

import math
from dataclasses import dataclass, replace
from typing import Any, Literal, Self

import numpy as np
from scipy.optimize import brentq

from localsvm._core.calibration import fit_linear
from localsvm._core.metrics import regression_scores
from localsvm._core.task import Targets, Task
from localsvm._engine import Samples
from localsvm._table import quantile_bins
from localsvm._typing import Flags, Floats, Longs

#: All three end by standardising. "clipped" first pulls in values that lie far beyond the rest.
#: "compressed" does that too, after an inverse hyperbolic sine: a logarithm that takes any sign.
TargetScaling = Literal["standard", "clipped", "compressed"]

_N_STRATA = 10
#: The stages' slopes add up to about 1, so each is known to within about a fifth.
_PRIOR_PRECISION = 25.0
#: The bulk of the values lacks this share at each end. Others are far if they lie more than its
#: width beyond it, which is seven deviations from the mean of a normal distribution.
_TAIL_SHARE = 0.01
#: Skewed values reach this many times as far on one side of their median as on the other. A normal
#: distribution's bulk is 3.4 interquartile ranges wide; beyond this, the tails are heavy.
_SKEW, _HEAVY_TAILS = 2.5, 5.0
#: Of skewed values, this share lies near enough to their origin to stay about linear.
_LINEAR_SHARE = 0.1
#: The most by which the scores are moved, in logarithms, to make the predictions' mean right.
_MAX_STEP = 12.0
#: A logarithm does not suit a target whose lowest or highest value is this share of the rows, as
#: zero is of claims. It would mistake a higher chance for a far higher amount.
_MAX_TIED_SHARE = 0.2
#: No tail leaves such a gap: a value that lies so many times as far out as the next, if it occurs
#: once and if it repeats. That takes so many distinct values to tell, and holds for the last few.
_TYPO_GAP, _CODE_GAP, _MIN_DISTINCT, _MAX_CODES = 100, 10_000, 20, 5


@dataclass(frozen=True)
class Regression(Task):
    """A label is y itself, and its score is (g(y) − center) / scale.

    g(y) is y − origin, or with a `width` asinh((y − origin) / width).
    """

    origin: float = 0.0
    width: float = 0.0
    center: float = 0.0
    scale: float = 1.0
    #: Models predict within this range.
    low: float = -np.inf
    high: float = np.inf
    scaling: TargetScaling = "standard"
    #: Only training needs the rest. Models learn from y clipped to this range.
    caps: tuple[float, float] = (-np.inf, np.inf)
    #: Over all training rows: the mean of the clipped y, and what clipping took from it.
    mean: float = 0.0
    excess: float = 0.0

    is_regression = True
    classes = np.zeros(1, np.int32)
    class_weights = np.ones(1)

    @classmethod
    def fit(
        cls, y: Floats, scaling: TargetScaling | None = None, weights: Floats | None = None
    ) -> Self:
        """Without a `scaling`, y is standardised and the predictions have no bounds."""
        task = cls(origin=float(np.median(y)), scaling=scaling or "standard")
        is_code = _find_codes(y)
        usual = y[~is_code]
        if scaling == "compressed":
            task = replace(task, **_plan_compression(usual))
        if scaling:
            kept = y if scaling == "standard" else y[~is_far(task.encode(y), task.encode(usual))]
            caps = float(kept.min()), float(kept.max())
            low, high = min(caps[0], float(usual.min())), max(caps[1], float(usual.max()))
            task = replace(task, low=low, high=high, caps=caps)
        values = task.encode(clipped := y.clip(*task.caps))
        return replace(
            task,
            center=float(values.mean()),
            scale=float(values.std()) or 1.0,
            mean=float(np.average(clipped, weights=weights)),
            excess=float(np.average((y - clipped) * ~is_code, weights=weights)),
        )

    def is_clipped(self, y: Floats) -> Flags:
        return np.asarray(y != y.clip(*self.caps))

    def sets_aside(self, y: Floats) -> Flags:
        """Whether each value is a code that this task does not try to foresee."""
        return _find_codes(y) & self.is_clipped(y)

    def encode(self, y: Floats) -> Floats:
        """The scores that stand for these values, (n_rows,). They are not clipped."""
        shifted = y - self.origin
        compressed = np.arcsinh(shifted / self.width) if self.width else shifted
        return (compressed - self.center) / self.scale

    def invert(self, values: Floats) -> Floats:
        """The reverse of `encode`, for an array of any shape."""
        compressed = values * self.scale + self.center
        with np.errstate(over="ignore"):
            shifted = self.width * np.sinh(compressed) if self.width else compressed
        return shifted + self.origin

    def shortfalls(self, y: Floats, scores: Floats) -> Floats:
        """What a model of the encoded y loses of each value, if it errs evenly around `scores`.

        That is the distance from y to the tangent of `invert`, and so has little noise.
        """
        slopes = self.scale * (np.cosh(scores * self.scale + self.center) if self.width else 1)
        return np.asarray(y - self.invert(scores) - slopes * (self.learned(y) - scores))

    def make_samples(self, labels: Floats, weights: Floats) -> Samples:
        rows = np.arange(len(labels), dtype=np.int32)
        return Samples(rows, np.zeros_like(rows), weights, self.learned(labels))

    def read_samples(self, samples: Samples) -> Floats:
        return self.invert(samples.values)

    def stratify(self, labels: Floats) -> Longs:
        return quantile_bins(labels, _N_STRATA)

    def decode(self, scores: Floats) -> Floats:
        return self.invert(scores[..., 0]).clip(self.low, self.high)

    def losses(self, labels: Floats, scores: Floats) -> Floats:
        predicted = scores[..., 0].clip(*self.encode(np.array(self.caps)))
        return np.asarray((self.learned(labels) - predicted) ** 2)

    errors = losses

    def loss_of_one_row(self, mean_loss: float) -> float:
        """Under normal noise, whose variance is the mean loss."""
        return 2 * mean_loss

    def guess(self, targets: Targets) -> Floats:
        return np.array([np.average(self.learned(targets.labels), weights=targets.sample_weight)])

    def weigh_scores(
        self, targets: Targets, scores: list[Floats], prior_slopes: list[float]
    ) -> tuple[Floats, Floats]:
        """Each score estimates the value itself, so the prior is their mean."""
        values = self.learned(targets.labels)
        return fit_linear(scores, values, targets.sample_weight, _PRIOR_PRECISION)

    def find_bias(self, targets: Targets, scores: Floats) -> Floats:
        errors = self.learned(targets.labels)[:, None] - scores
        return np.average(errors, axis=0, weights=targets.sample_weight)

    def reported_loss(self, targets: Targets, scores: Floats) -> float:
        factor, offsets = self.final_step(targets, scores)
        return float(self.report(targets, factor * scores + offsets)["rmse"])

    def final_step(self, targets: Targets, scores: Floats) -> tuple[float, Floats]:
        """Makes the total right, whatever the scaling and the luck of these rows."""
        y, weights = targets.labels.clip(*self.caps), targets.sample_weight
        wanted = np.average(y, weights=weights)
        if targets.grouping.times is None:
            # These rows' mean differs from the table's by their columns, and by luck.
            explained, left = self.decode(scores).var(), np.var(y - self.decode(scores))
            wanted += (self.mean - wanted) * left / (explained + left or 1)
        wanted += self.excess

        def step(size: float) -> tuple[float, Floats]:
            """What a logarithm or clipping lost is made up by about one factor on all rows."""
            if self.width:
                return 1.0, np.array([size / self.scale])
            if not self.excess:
                return 1.0, np.array([size])
            near_end = self.encode(np.array([self.caps[self.excess < 0]]))
            return math.exp(size), near_end * (1 - math.exp(size))

        def surplus(size: float) -> float:
            factor, offset = step(size)
            predicted = self.decode(factor * scores + offset)
            return float(np.average(predicted, weights=weights) - wanted) / self.scale

        if np.sign(surplus(-_MAX_STEP)) * np.sign(surplus(_MAX_STEP)) >= 0:
            return 1.0, np.zeros(1)
        return step(brentq(surplus, -_MAX_STEP, _MAX_STEP, xtol=1e-6))

    def report(self, targets: Targets, scores: Floats) -> dict[str, Any]:
        y, weights = targets.labels, targets.sample_weight
        mean = np.full(len(y), np.average(y, weights=weights))
        of_mean = {f"mean_{name}": v for name, v in regression_scores(y, mean, weights).items()}
        return {"n_rows": len(y)} | regression_scores(y, self.decode(scores), weights) | of_mean

    def learned(self, y: Floats) -> Floats:
        return self.encode(y.clip(*self.caps))


def list_target_scalings(y: Floats) -> list[TargetScaling]:
    """Those that could suit y, the most robust first."""
    usual = y[~_find_codes(y)]
    scalings: list[TargetScaling] = ["clipped"] if is_far(y, usual).any() else []
    scalings.append("standard")
    if _plan_compression(usual):
        tied_share = max(np.mean(usual == usual.min()), np.mean(usual == usual.max()))
        scalings.insert(0 if tied_share < _MAX_TIED_SHARE else len(scalings), "compressed")
    return scalings


def _find_codes(y: Floats) -> Flags:
    """Whether each value may stand for "unknown", or be a slip: all nines, or beyond any tail."""
    is_code = np.isin(abs(y), 10.0 ** np.arange(2, 16) - 1)
    distances = abs(y - np.median(y))
    distinct, counts = np.unique(distances[~is_code], return_counts=True)
    if len(distinct) >= _MIN_DISTINCT:
        last, before = distinct[-_MAX_CODES:], distinct[-_MAX_CODES - 1 : -1]
        gaps = np.where(counts[-_MAX_CODES:] == 1, _TYPO_GAP, _CODE_GAP)
        is_code |= distances >= last[last > gaps * before].min(initial=np.inf)
    return is_code if is_code.mean() < 0.5 else np.zeros_like(is_code)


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
        return {"origin": origin, "width": float(width)}
    return (
        {"width": float(third - first)} if high - low > _HEAVY_TAILS * (third - first) > 0 else {}
    )
