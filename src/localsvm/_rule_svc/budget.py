"""From τ to the threshold that an error score must exceed to overrule the rules."""

import math
import sys
from typing import NamedTuple

import numpy as np
from scipy.stats import binom

from localsvm._core import count_effective_rows
from localsvm._typing import Floats, Longs


class Limit(NamedTuple):
    """The τ in force, and whether the rows that set its threshold can guarantee it."""

    tau: float
    #: Whether the rows of the `Budget` were new to both the rules and the correction.
    is_fresh: bool


class Budget(NamedTuple):
    """The error scores of a set of rows, from which any τ gets its threshold."""

    #: (n_rows,) Highest first. See `CorrectedScores.override_scores`.
    scores: Floats
    #: None for a plain quantile, which promises nothing about other rows.
    confidence: float | None

    @classmethod
    def of(cls, scores: Floats, confidence: float | None, groups: Longs | None = None) -> "Budget":
        """The rows of a group may all score alike, so with `groups` they count as fewer.

        Only so many scores are kept, evenly spread: one a group, if the groups are equally large.
        """
        ordered = -np.sort(-scores)
        if groups is None or confidence is None or not len(groups):
            return cls(ordered, confidence)
        n_kept = int(count_effective_rows(np.bincount(groups)) + 1e-6)
        return cls(ordered[np.arange(n_kept) * len(ordered) // n_kept], confidence)

    def threshold(self, tau: float) -> float:
        """1 / λ. It is infinite where the rules must always stand."""
        if tau == 1:
            return 1.0
        allowed = count_allowed(len(self.scores), tau, self.confidence)
        return math.inf if tau == 0 or allowed < 0 else max(1.0, float(self.scores[allowed]))

    def rows_needed(self, tau: float) -> int | None:
        """The rows needed to allow any override at this τ, if there are fewer."""
        if self.confidence is None or tau in (0, 1) or self.threshold(tau) < math.inf:
            return None
        needed = min(math.log1p(-self.confidence) / math.log1p(-tau), sys.maxsize)
        return max(len(self.scores) + 1, math.ceil(needed))


def count_allowed(n_rows: int, tau: float, confidence: float | None = None) -> int:
    """How many of these rows may be overruled; -1 if they are too few to prove the limit.

    If a share above τ of all data exceeded the (m + 1)-th highest of n scores, at most m of n
    draws would have fallen into the top τ. The binomial distribution gives the probability of that.
    """
    if confidence is None:
        return min(int(tau * n_rows + 1e-9), n_rows - (tau < 1))
    quantile = int(binom.ppf(1 - confidence, n_rows, tau))
    return min(quantile - int(binom.cdf(quantile, n_rows, tau) > 1 - confidence), n_rows - 1)
