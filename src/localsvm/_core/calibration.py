"""Turns class scores into probabilities, by a softmax fitted on held-out rows."""

from typing import NamedTuple, Self

import numpy as np
from scipy.optimize import minimize

from localsvm._typing import Floats, Ints

GENTLEST, STEEPEST = 0.01, 100.0
# A prior on the offsets: from few rows they would move the decision by chance.
_OFFSET_PRECISION = 2.0


def fit_softmax(
    bases: list[Floats], labels: Ints, weights: Floats, *, shift: bool
) -> tuple[Floats, Floats]:
    """A positive slope for each array of scores and, if `shift`, an offset for each class."""
    n, n_classes = bases[0].shape
    shares = weights / weights.sum()
    stack = np.array([(scores - scores.max(axis=1, keepdims=True)).T for scores in bases])
    # Platt's soft targets: faultless scores on a few rows must not mean certainty.
    doubt = 1 / (n + 2)
    own = ((1 - doubt) * stack[:, labels, np.arange(n)] + doubt * stack.mean(axis=1)) @ shares
    totals = (1 - doubt) * np.bincount(labels, shares, n_classes) + doubt / n_classes
    flat = stack.reshape(len(bases), -1)

    def loss(point: Floats) -> tuple[float, Floats]:
        slopes, offsets = np.split(point, [len(bases)])
        odds = np.exp((slopes @ flat).reshape(n_classes, n) + offsets[:, None])
        sums = odds.sum(axis=0)
        odds *= shares / sums
        pull = _OFFSET_PRECISION / n * offsets
        value = shares @ np.log(sums) - slopes @ own + (pull / 2 - totals) @ offsets
        return value, np.append(flat @ odds.ravel() - own, odds.sum(axis=1) - totals + pull)

    bounds = [(GENTLEST, STEEPEST)] * len(bases) + [(-20, 20) if shift else (0, 0)] * n_classes
    start = np.append(np.ones(len(bases)), np.zeros(n_classes))
    best = minimize(loss, start, jac=True, bounds=bounds, options={"maxiter": 40, "ftol": 1e-6}).x
    return best[: len(bases)], best[len(bases) :]


class Calibration(NamedTuple):
    """Logits from the scores, and from a bent copy of them that suits the loss."""

    loss: str
    slopes: Floats
    offsets: Floats

    @classmethod
    def fit(cls, loss: str, scores: Floats, labels: Ints, weights: Floats) -> Self:
        return cls(loss, *fit_softmax([scores, _bend(loss, scores)], labels, weights, shift=True))

    def logits(self, scores: Floats) -> Floats:
        straight, bent = self.slopes
        return np.asarray(straight * scores + bent * _bend(self.loss, scores) + self.offsets)


def _bend(loss: str, scores: Floats) -> Floats:
    if loss == "hinge":  # Scores say little beyond the margin.
        return np.tanh(scores)
    # A least-squares score estimates 2p - 1: this is log p, with p kept above zero.
    return np.asarray(np.log(np.logaddexp(0, 10 * np.maximum(scores + 1, -10))))
