"""Turns class scores into probabilities: a softmax with one slope and an offset for each class."""

from typing import NamedTuple, Self

import numpy as np
from scipy.optimize import minimize

from localsvm._engine.jit import Floats, Ints

# A prior on the offsets: from few rows they would move the decision by chance.
_OFFSET_PRECISION = 2.0
_GENTLEST, _STEEPEST = 0.01, 100.0


class Calibration(NamedTuple):
    slope: float
    offsets: Floats

    @classmethod
    def fit(cls, scores: Floats, labels: Ints, weights: Floats, *, shift: bool = True) -> Self:
        """Make held-out labels most likely. Without `shift`, the best class stays the best."""
        n, n_classes = scores.shape
        shares = weights / weights.sum()
        # Platt's soft targets: faultless scores on a few rows must not mean certainty.
        doubt = 1 / (n + 2)
        by_class = np.ascontiguousarray((scores - scores.max(axis=1, keepdims=True)).T)
        own = shares @ ((1 - doubt) * by_class[labels, np.arange(n)] + doubt * by_class.mean(axis=0))
        totals = (1 - doubt) * np.bincount(labels, shares, n_classes) + doubt / n_classes

        def loss(point: Floats) -> tuple[float, Floats]:
            slope, offsets = np.exp(point[0]), point[1:]
            odds = np.exp(slope * by_class + offsets[:, None])
            sums = odds.sum(axis=0)
            odds *= shares / sums
            pull = _OFFSET_PRECISION / n * offsets
            value = np.sum(shares * np.log(sums)) - slope * own + (pull / 2 - totals) @ offsets
            by_slope = slope * (np.sum(odds * by_class) - own)
            return value, np.append(by_slope, odds.sum(axis=1) - totals + pull)

        reach = 20.0 if shift else 0.0
        bounds = [np.log([_GENTLEST, _STEEPEST]), *[(-reach, reach)] * n_classes]
        options = {"maxiter": 50, "ftol": 1e-7}
        best = minimize(loss, np.zeros(n_classes + 1), jac=True, bounds=bounds, options=options).x
        return cls(float(np.exp(best[0])), best[1:])

    def logits(self, scores: Floats) -> Floats:
        return self.slope * scores + self.offsets
