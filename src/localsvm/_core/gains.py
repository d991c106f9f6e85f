"""Whether one SVM is better than another on held-out rows, by any score that its users look at."""

from typing import NamedTuple

import numpy as np

from localsvm._engine import Samples
from localsvm._typing import Flags, Floats

#: The differences that matter: of accuracy, balanced accuracy and AUC, and as a share of the RMSE.
_ACCURACY, _BALANCED_ACCURACY, _AUC, _RMSE = 0.003, 0.01, 0.005, 0.02
#: A lead is sure from this many standard errors on, unless it is below this share of a unit.
_SURE, _SMALLEST_LEAD = 2, 0.15
#: A class counts as if it had this many more rows, so that a few rows cannot decide a mean.
_PRIOR_ROWS = 10
_HUBER_SPREADS = 8
#: This share of the rows counts no more than the next heaviest, or their luck would decide alone.
_HEAVY_SHARE = 0.01


class Merits(NamedTuple):
    """Scores as weighted means over the rows, so that two models can be compared row by row."""

    #: (n_scores, n_rows) each. Higher values are better, and each score's shares add up to 1.
    values: Floats
    shares: Floats
    #: (n_scores,) The difference that matters in each.
    units: Floats

    def leads_over(self, other: "Merits") -> Floats:
        """(n_scores,) By how much each score is better, in its unit."""
        return np.asarray(((self.values - other.values) * self.shares).sum(axis=1) / other.units)

    def gains_over(self, other: "Merits", n_errors: float = 1) -> Floats:
        """As `leads_over`, less some standard errors: what they are likely to be at the least."""
        leads = self.leads_over(other)
        deviations = (self.values - other.values) / other.units[:, None] - leads[:, None]
        errors = np.sqrt(np.square(deviations * self.shares).sum(axis=1))
        return np.asarray(leads - n_errors * errors)

    def surely_beats(self, other: "Merits") -> Flags:
        """(n_scores,) Whether each score is better beyond chance, if only by a little."""
        return (self.leads_over(other) > _SMALLEST_LEAD) & (self.gains_over(other, _SURE) > 0)


def measure_merits(samples: Samples, scores: Floats) -> Merits:
    """Of raw scores, (n_samples, n_classes)."""
    weights = _cap_weights(samples)
    samples, shares = samples._replace(weights=weights), weights / weights.sum()
    if samples.is_regression:
        # Beyond this an error counts in proportion (Huber), or outliers would drown all others.
        errors, reach = abs(scores[:, 0] - samples.values), _HUBER_SPREADS * samples.spread()
        is_near = errors <= reach
        losses = np.where(is_near, errors**2, reach * (2 * errors - reach))
        # A squared error changes by twice the share by which its root does.
        unit = 2 * _RMSE * (losses * shares)[is_near].sum() or 1.0
        return Merits(-losses[None], shares[None], np.array([unit]))

    labels = samples.labels
    totals = np.bincount(labels, shares) + _PRIOR_ROWS / len(labels)
    balanced = shares / totals[labels]
    balanced /= balanced.sum()
    is_right = scores.argmax(axis=1) == labels
    return Merits(
        np.array([is_right, is_right, _placements(samples, scores)]),
        np.array([shares, balanced, balanced]),
        np.array([_ACCURACY, _BALANCED_ACCURACY, _AUC]),
    )


def _cap_weights(samples: Samples) -> Floats:
    """A row is heavy only beside others of its class, so that a rare class keeps its weight."""
    usual = np.empty(len(samples.weights))
    for label in np.unique(samples.labels):
        is_own = samples.labels == label
        usual[is_own] = np.median(samples.weights[is_own])
    limit = np.quantile(samples.weights / usual, 1 - _HEAVY_SHARE)
    return np.asarray(np.minimum(samples.weights, limit * usual))


def _placements(samples: Samples, scores: Floats) -> Floats:
    """For each row, the share of other classes' rows that score lower for its class.

    Their mean over a class is its AUC (DeLong).
    """
    placements = np.empty(len(scores))
    for label in np.unique(samples.labels):
        is_own = samples.labels == label
        order = np.flatnonzero(~is_own)[np.argsort(scores[~is_own, label])]
        own, others = scores[is_own, label], scores[order, label]
        below = np.append(0, np.cumsum(samples.weights[order]))
        lower, tied = (below[others.searchsorted(own, side)] for side in ("left", "right"))
        placements[is_own] = (lower + tied) / 2 / (below[-1] or 1)
    return placements
