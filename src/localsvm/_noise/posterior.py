"""From evidence to the chance that a label is wrong.

A row has a true class, of which the evidence speaks, and its label is that class unless it was
flipped. A label that surprises is therefore either flipped, or right in a region where classes
overlap. Flips strike everywhere alike, so their rates show where the evidence is strongest.
"""

from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, logit, softmax

from localsvm._noise.evidence import Evidence
from localsvm._typing import Floats, Ints, Longs

_MOST_FITTED_CELLS, _FEWEST_FITTED_ROWS = 200_000, 200
# Not a seed that people use: labels flipped for a trial by the same draws would bias the sample.
_SEED = 0x9E3779B97F4A7C15
# Weak priors, for few rows: unless the labels say otherwise, a full margin is near certainty.
_USUAL_SLOPE, _SLOPE_PRECISION, _OFFSET_PRECISION = 5.0, 0.1, 2.0
# A class's flip rates lean on those of all classes, as if on this many rows of its own.
_BORROWED_ROWS = 30
# The parts of a class's region that are tried as its core, most confident rows first.
_CORE_SHARES = np.array([1 / 16, 1 / 8, 1 / 4, 1 / 2, 3 / 4, 1])
# Dissent in a class's core counts half if only this share of the class is recognised...
_DOUBTFUL_SOURCE = 0.75
# ...and its strays in other cores, if only this share is both recognised and labelled as such.
_DOUBTFUL_LABEL = 1 / 3


class Verdict(NamedTuple):
    #: By row: the chance that its label is wrong, and the likeliest other class.
    scores: Floats
    rivals: Longs
    #: The labels' mean negative log-likelihood.
    surprise: float


def judge_plainly(evidence: Evidence, labels: Ints) -> Verdict:
    """The published rule: a label is as wrong as the SVM finds it improbable."""
    no_flips = np.eye(evidence.margins.shape[1])
    chances = _fit_true_classes([evidence.margins], labels, no_flips)
    right = _take_own(chances, labels)
    return Verdict(1 - right, chances.argmax(axis=1), _surprise(right))


def judge_cautiously(evidence: Evidence, labels: Ints) -> Verdict:
    """The share of each label's probability that flips account for."""
    clues = [evidence.margins, np.log(evidence.shares)]
    no_flips = np.eye(evidence.margins.shape[1])
    flips = estimate_flips(_fit_true_classes(clues, labels, no_flips), labels)
    joint = _fit_true_classes(clues, labels, flips)
    trust = _trust(joint, flips)
    joint *= flips.T[labels]
    totals = joint.sum(axis=1)
    scores = np.einsum("ij,ij->i", joint, trust.T[labels]) / totals
    _take_own(joint, labels)
    return Verdict(scores, joint.argmax(axis=1), _surprise(totals))


def estimate_flips(chances: Floats, labels: Ints) -> Floats:
    """By true class and label: the labels' shares in the core of each class's region."""
    n_classes, winners = chances.shape[1], chances.argmax(axis=1)
    order = np.lexsort((-chances.max(axis=1), winners))
    regions = np.split(labels[order], np.cumsum(np.bincount(winners, minlength=n_classes))[:-1])
    counts = np.array(
        [np.bincount(_core(found, own), minlength=n_classes) for own, found in enumerate(regions)]
    )
    blend = counts + _BORROWED_ROWS * _usual_flips(counts, np.bincount(labels, None, n_classes))
    return np.asarray(blend / blend.sum(axis=1, keepdims=True))


def _usual_flips(counts: Longs, sizes: Longs) -> Floats:
    """Halfway between each label's rate in all other cores, and one rate shared out by size."""
    is_flip = ~np.eye(len(counts), dtype=bool)
    n_flips, n_rows = (counts * is_flip).sum(axis=0), counts.sum()
    by_label = n_flips / (n_rows - counts.sum(axis=1) + 1)
    by_size = (n_flips.sum() + 1) / (n_rows + 2) * sizes / (sizes.sum() - sizes[:, None] + 1)
    usual = is_flip * (by_label + by_size) / 2
    usual /= np.maximum(2 * usual.sum(axis=1, keepdims=True), 1)
    return np.asarray(usual + np.diag(1 - usual.sum(axis=1)))


def _core(found: Ints, own: int) -> Ints:
    """The longest start of a region's labels that dissents about as seldom as any start does.

    That is most of the region if the rate is flat, and its tip if overlap makes the rate climb.
    """
    if not len(found):
        return found
    sizes = np.ceil(_CORE_SHARES * len(found)).astype(int)
    n_dissenting = np.cumsum(found != own)[sizes - 1]
    rates = (n_dissenting + 1) / (sizes + 2)
    lowest = np.min(rates + np.sqrt(rates * (1 - rates) / sizes))
    return found[: sizes[n_dissenting <= lowest * sizes].max()]


def _trust(chances: Floats, flips: Floats) -> Floats:
    """By true class and label: the part of that rate of dissent which is put down to flips.

    A class that is often mistaken has true members even in the cores of others, and an impure
    core of its own. No data can tell those rows from flips, so they get the benefit of the doubt.
    """
    recognised = (chances**2).sum(axis=0) / (chances.sum(axis=0) + 1)
    as_source = _rise_past(recognised, _DOUBTFUL_SOURCE, steepness=6)
    as_label = _rise_past(recognised * flips.diagonal(), _DOUBTFUL_LABEL, steepness=3)
    return np.asarray(np.minimum.outer(as_source, as_label) * (1 - np.eye(len(flips))))


def _rise_past(shares: Floats, middle: float, steepness: float) -> Floats:
    """A smooth step from 0 to 1, which is one half at `middle`."""
    return np.asarray(expit(steepness * (logit(shares) - logit(middle))))


def _fit_true_classes(clues: list[Floats], labels: Ints, flips: Floats) -> Floats:
    """By row and class: a softmax of the clues, fitted so that after `flips` it gives `labels`.

    The first clue is the margins.
    """
    n_classes = len(flips)
    rows, weights = _thin_out(labels, n_classes)
    flat = np.array([clue[rows].T.ravel() for clue in clues])
    paths = flips[:, labels[rows]]
    precisions = np.repeat([_SLOPE_PRECISION, _OFFSET_PRECISION], [len(clues), n_classes])
    usual = np.append(_USUAL_SLOPE, np.zeros(len(precisions) - 1))

    def loss(point: Floats) -> tuple[float, Floats]:
        slopes, offsets = np.split(point, [len(clues)])
        before = softmax((slopes @ flat).reshape(paths.shape) + offsets[:, None], axis=0) + 1e-300
        after = before * paths
        totals = after.sum(axis=0)
        errors = (before - after / totals) * weights
        value = precisions @ (point - usual) ** 2 / 2 - weights @ np.log(totals)
        gradient = np.append(flat @ errors.ravel(), errors.sum(axis=1))
        gradient += precisions * (point - usual)
        return value / len(labels), gradient / len(labels)

    bounds = [(0, None)] * len(clues) + [(None, None)] * n_classes
    start = np.append(np.ones(len(clues)), np.zeros(n_classes))
    best = minimize(loss, start, jac=True, bounds=bounds, options={"maxiter": 50, "ftol": 1e-7}).x
    slopes, offsets = np.split(best, [len(clues)])
    logits = sum(slope * clue for slope, clue in zip(slopes, clues, strict=True)) + offsets
    return np.asarray(softmax(logits, axis=1))


def _thin_out(labels: Ints, n_classes: int) -> tuple[Longs, Floats]:
    """Enough rows of each class to fit a few numbers, and how many rows each stands for."""
    most = max(_MOST_FITTED_CELLS // n_classes**2, _FEWEST_FITTED_ROWS)
    weights = np.maximum(np.bincount(labels) / most, 1)[labels]
    rows = np.flatnonzero(np.random.default_rng(_SEED).random(len(labels)) * weights < 1)
    return rows, weights[rows]


def _take_own(chances: Floats, labels: Ints) -> Floats:
    """Remove each row's entry for its own label, and return those."""
    own = np.arange(len(labels)), labels
    taken, chances[own] = chances[own], -1
    return np.asarray(taken)


def _surprise(chances: Floats) -> float:
    return float(-np.log(np.maximum(chances, 1e-300)).mean())
