"""Weighs scores on held-out rows: by a softmax for classes, and by least squares for numbers."""

from collections.abc import Sequence

import numpy as np
from scipy.optimize import lsq_linear, minimize

from localsvm._engine import one_blas_thread
from localsvm._typing import Floats, Ints, Longs

MIN_SLOPE, MAX_SLOPE = 0.01, 100.0
_MAX_OFFSET = 20.0
# The precision of a Gaussian prior. Without one, the offsets from few rows would move the
# decision by chance.
_OFFSET_PRECISION = 2.0


def fit_softmax(
    scores: Sequence[Floats],
    labels: Ints | Longs,
    weights: Floats,
    *,
    smoothing: float = 0.0,
    fit_offsets: bool = True,
    slope_bounds: tuple[float, float] = (MIN_SLOPE, MAX_SLOPE),
    prior_slopes: Sequence[float] | None = None,
    prior_precision: float = 0.1,
    flip_rates: Floats | None = None,
    tol: float = 1e-6,
) -> tuple[Floats, Floats]:
    """The slopes and offsets under which `softmax(slopes @ scores + offsets)` fits `labels` best.

    Parameters
    ----------
    scores : sequence of arrays of shape (n_rows, n_classes)
        Each gets one slope.
    labels, weights : arrays of shape (n_rows,)
    smoothing : float
        The share of each label that is spread evenly over all classes.
    fit_offsets : bool
        If False, each class's offset is zero.
    slope_bounds : pair of float
        The lowest and the highest slope.
    prior_slopes : sequence of float, optional
        Slopes to lean towards where the rows are few.
    prior_precision : float
        How firmly: one over the variance of each.
    flip_rates : array of shape (n_classes, n_classes), optional
        The probability of each label, given the true class. The softmax then gives the true class,
        and `smoothing` is not used.
    tol : float
        The relative change in the loss at which the search stops.

    Returns
    -------
    slopes, offsets : arrays of shape (len(scores),) and (n_classes,)
    """
    (n_rows, n_classes), n_slopes = scores[0].shape, len(scores)
    shares = weights / weights.sum()
    # Classes come first, so that sums over them run along whole rows of memory.
    flat = np.array([(each - each.max(axis=1, keepdims=True)).T.ravel() for each in scores])

    def expect(by_class: Floats) -> Floats:
        """The weighted sum of the logits' gradients, for weights of shape (n_classes, n_rows)."""
        return np.append(flat @ by_class.ravel(), by_class.sum(axis=1))

    is_label = np.arange(n_classes)[:, None] == labels
    observed = expect(((1 - smoothing) * is_label + smoothing / n_classes) * shares)
    means = np.append(prior_slopes or np.zeros(n_slopes), np.zeros(n_classes))
    strengths = [prior_precision if prior_slopes else 0, _OFFSET_PRECISION]
    precisions = np.repeat(strengths, [n_slopes, n_classes]) / count_effective_rows(weights)

    def loss(point: Floats) -> tuple[float, Floats]:
        logits = (point[:n_slopes] @ flat).reshape(n_classes, n_rows) + point[n_slopes:, None]
        highest = logits.max(axis=0)
        odds = np.exp(logits - highest)
        totals, pull = odds.sum(axis=0), precisions * (point - means)
        value = shares @ np.log(totals) + pull @ (point - means) / 2
        gradient = expect(odds * (shares / totals)) + pull
        if flip_rates is None:
            return value + shares @ highest - point @ observed, gradient - observed
        joint = (odds + 1e-300) * flip_rates[:, labels]
        totals = joint.sum(axis=0)
        return value - shares @ np.log(totals), gradient - expect(joint * (shares / totals))

    reach = _MAX_OFFSET if fit_offsets else 0
    bounds = [slope_bounds] * n_slopes + [(-reach, reach)] * n_classes
    start = np.append(np.ones(n_slopes), np.zeros(n_classes))
    with one_blas_thread():
        best = minimize(loss, start, jac=True, bounds=bounds, options={"maxiter": 40, "ftol": tol})
    return best.x[:n_slopes], best.x[n_slopes:]


def fit_linear(
    scores: Sequence[Floats], values: Floats, weights: Floats, prior_precision: float
) -> tuple[Floats, Floats]:
    """As `fit_softmax`, for scores of shape (n_rows, 1) that each estimate `values`.

    Where the rows are few or noisy, the slopes lean towards an average, and the offset to zero.
    """
    roots, n_slopes = np.sqrt(weights / weights.sum()), len(scores)
    design = np.column_stack([*scores, np.ones(len(values))]) * roots[:, None]
    prior = np.append(np.full(n_slopes, 1 / n_slopes), 0)
    noise = np.sum((design @ prior - values * roots) ** 2) / count_effective_rows(weights)
    pull = np.sqrt(prior_precision * noise + 1e-16) * np.eye(n_slopes + 1)
    bounds = ([0] * n_slopes + [-np.inf], [MAX_SLOPE] * n_slopes + [np.inf])
    with one_blas_thread():
        best = lsq_linear(
            np.vstack([design, pull]), np.append(values * roots, pull @ prior), bounds, "bvls"
        )
    return best.x[:n_slopes], best.x[n_slopes:]


def count_effective_rows(weights: Floats | Longs) -> float:
    """How many rows of equal weight would give as sure a mean (Kish)."""
    shares = weights / weights.sum()
    return float(1 / (shares @ shares))


def platt_smoothing(n_rows: float) -> float:
    """As Platt's soft targets: faultless scores on a few rows must not mean certainty."""
    return 1 / (n_rows + 2)


def fit_slope(scores: Floats, labels: Ints, weights: Floats) -> float:
    """One factor for all scores, (n_rows, n_classes). Unlike offsets, it changes no prediction."""
    smoothing = platt_smoothing(len(labels))
    slopes, _ = fit_softmax([scores], labels, weights, smoothing=smoothing, fit_offsets=False)
    return float(slopes[0])
