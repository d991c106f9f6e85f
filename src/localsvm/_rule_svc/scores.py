"""The rules' answers beside the correction's, and what follows from them at any threshold."""

from typing import Any, NamedTuple

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import log_softmax
from sklearn.isotonic import IsotonicRegression

from localsvm._typing import Floats, Longs

# Keeps a decision visible in the probabilities, however narrow it is.
_LEAST_MARGIN = 1e-9
_GENTLEST, _STEEPEST = 0.01, 20.0
_MOST_SLOPE_ROWS = 5000


class CorrectedScores(NamedTuple):
    """Class c scores `authority[c] * p + λ * corrections[:, c]`, where p is ±1 from the rules."""

    #: For each row, the rule that fired and the class that it gives.
    fired: Longs
    claims: Longs
    corrections: Floats
    authority: Floats

    def leads(self) -> Floats:
        """How far each class's correction leads that of the rules' class; 1 makes a draw."""
        own = np.take_along_axis(self.corrections, self.claims[:, None], axis=1)
        return np.asarray((self.corrections - own) / self._gaps())

    def challenges(self) -> Floats:
        """As `leads`, with the rules' own class out of the running."""
        return np.where(self._is_claimed(), -np.inf, self.leads())

    def error_scores(self, kind: str = "signed") -> Floats:
        scores = self.challenges() if kind == "signed" else abs(self.leads())
        return np.asarray(scores.max(axis=1))

    def margins(self, threshold: float) -> Floats:
        """Each class's score at λ = 1 / threshold, less that of the rules' class."""
        leads = self.leads()
        sizes = np.maximum(abs(self._gaps() * (leads / threshold - 1)), _LEAST_MARGIN)
        # Ties go to the rules.
        return np.where(self._is_claimed(), 0, np.where(leads > threshold, sizes, -sizes)).round(12)

    def winners(self, threshold: float) -> Longs:
        return np.asarray(self.margins(threshold).argmax(axis=1))

    def _gaps(self) -> Floats:
        return np.asarray(self.authority + self.authority[self.claims, None])

    def _is_claimed(self) -> Any:
        return self.claims[:, None] == np.arange(len(self.authority))


def fit_error_curve(scores: Floats, is_wrong: Any) -> Floats:
    """The corners of a rising line from error score to error probability, as two rows."""
    # A contrary row at each end: a few rows that agree must not mean certainty.
    ends = [scores.min(), scores.max()] if len(scores) else [0.0, 0.0]
    curve = IsotonicRegression().fit(np.append(scores, ends), np.append(is_wrong, [1.0, 0.0]))
    return np.array([curve.X_thresholds_, curve.y_thresholds_])


def fit_slope(margins: Floats, labels: Longs) -> float:
    """The factor under which a softmax of the margins makes these labels most likely."""
    step = len(labels) // _MOST_SLOPE_ROWS + 1
    margins, labels = margins[::step], labels[::step]
    doubt = 2 / (len(labels) + 2)
    targets = doubt / margins.shape[1] + (1 - doubt) * (labels[:, None] == range(margins.shape[1]))

    def loss(slope: float) -> float:
        return -float((targets * log_softmax(slope * margins, axis=1)).sum())

    return float(minimize_scalar(loss, bounds=(_GENTLEST, _STEEPEST)).x) if len(labels) else 1.0
