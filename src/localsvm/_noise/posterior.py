"""From held-out scores to how suspect each label is.

A row has a true class, which the scores tell of, and its label is that class unless it was
flipped. An unlikely label is therefore either flipped, or right in a region where classes overlap.
Flips are equally common everywhere, so their rates can be read off where the scores are most
confident: in the core of each class's region.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import expit, logit, softmax

from localsvm._core import fit_softmax
from localsvm._noise.local_scores import LocalScores
from localsvm._typing import Flags, Floats, Ints, Longs

# The softmax has few parameters, so it is fitted on a sample of about this many scores.
_MAX_FITTED_SCORES, _MIN_FITTED_ROWS_PER_CLASS = 200_000, 200
# An unusual seed. If a user injected noise with the same one, such as 0, the sample would be
# correlated with the flipped rows.
_SEED = 0x9E3779B97F4A7C15
# A weak prior, for few rows: unless the labels say otherwise, a margin of 1 is near certainty.
_PRIOR_SLOPE = 5.0
# A class's flip rates are shrunk towards those of all classes, with the weight of this many rows.
_SHRINKAGE_ROWS = 30
# The shares of a class's region that are tried as its core, most confident rows first.
_CORE_SHARES = np.array([1 / 16, 1 / 8, 1 / 4, 1 / 2, 3 / 4, 1])
# At this recall of a class, half of the other labels in its core are taken to be flips.
_HALF_TRUST_AS_TRUE_CLASS = 0.75
# At this value of a class's recall times its share of unflipped labels, half of the rows that carry
# its label in other classes' cores are taken to be flips.
_HALF_TRUST_AS_LABEL = 1 / 3
# Where classes overlap, chance puts some rows into other classes' cores. So this many flips are
# only half believed.
_HALF_BELIEF_FLIPS = 50
# At these odds of a flip against no flip, half of the flips are believed. At 1, none is.
_HALF_TRUST_AS_ODDS = 0.55
# The trusted flip rates' mean is shrunk towards zero, with the weight of this share of the rows.
_PRIOR_OF_NO_FLIPS = 0.05
# Keeps the logarithm finite for a class that a fold never saw.
_MIN_PROBA = 1e-9


class Posterior(NamedTuple):
    #: (n_rows,) How suspect the label is, from 0 to 1, and the likeliest other class.
    noise_scores: Floats
    other_class: Longs
    #: The labels' mean negative log-likelihood.
    nll: float


def plain_posterior(scores: LocalScores, labels: Ints) -> Posterior:
    """The published rule: one minus the probability that the SVM gives the label."""
    proba = _fit_true_classes([scores.margins], labels)
    of_label = proba[np.arange(len(labels)), labels]
    return Posterior(1 - of_label, _best_other_class(proba, labels), _nll(of_label))


def cautious_posterior(
    scores: LocalScores,
    labels: Ints,
    groups: Longs | None = None,
    global_proba: Floats | None = None,
    global_margins: Floats | None = None,
) -> Posterior:
    """The share of each label's probability that flips account for."""
    features = [scores.margins, np.log(scores.class_shares)]
    if global_proba is not None:
        # With the logarithm alone, a model that is sure and wrong would overrule the local SVMs.
        features += [np.log(global_proba + _MIN_PROBA), global_proba]
    if global_margins is not None:
        features.append(global_margins)
    label_proba = _fit_true_classes(features, labels)
    flip_rates, belief = _estimate_flip_rates(label_proba, labels, groups)
    proba = _fit_true_classes(features, labels, flip_rates)
    # Rates that chance raised make the classes look clear, and so would vouch for themselves.
    trust = _trust_in_flips(belief * proba + (1 - belief) * label_proba, flip_rates)
    # The probability of each true class together with the row's own label.
    joint = proba * flip_rates.T[labels]
    of_label = joint.sum(axis=1)
    trusted = np.einsum("ij,ij->i", joint, trust.T[labels]) / of_label
    guessed = _guess_scores(label_proba[np.arange(len(labels)), labels], proba, flip_rates, trust)
    return Posterior(np.maximum(trusted, guessed), _best_other_class(joint, labels), _nll(of_label))


def _estimate_flip_rates(proba: Floats, labels: Ints, groups: Longs | None) -> tuple[Floats, float]:
    """(true class, label) The labels' shares in each class's core; and how far to believe them."""
    n_classes, predicted = proba.shape[1], proba.argmax(axis=1)
    order = np.lexsort((-proba.max(axis=1), predicted))
    regions = np.split(labels[order], np.cumsum(np.bincount(predicted, minlength=n_classes))[:-1])
    weight = 1.0 if groups is None else 1 / _design_effect(predicted != labels, groups)
    cores = [_core(found, own, weight) for own, found in enumerate(regions)]
    counts = weight * np.array([np.bincount(core, minlength=n_classes) for core in cores])
    class_sizes = np.bincount(labels, None, n_classes)
    shrunk = counts + _SHRINKAGE_ROWS * _pooled_flip_rates(counts, class_sizes)
    n_flips = counts.sum() - counts.trace()
    belief = n_flips / (n_flips + _HALF_BELIEF_FLIPS)
    return shrunk / shrunk.sum(axis=1, keepdims=True), belief


def _design_effect(is_other: Flags, groups: Longs) -> float:
    """How many rows tell as much as one independent row: several, if whole groups are flipped."""
    deviations = is_other - is_other.mean()
    return max(1.0, np.sum(np.bincount(groups, deviations) ** 2) / max(np.sum(deviations**2), 1))


def _pooled_flip_rates(counts: Floats, class_sizes: Longs) -> Floats:
    """The mean of two guesses: each label's rate in all other cores, and one rate for all flips.

    The latter is divided among the labels by their classes' sizes.
    """
    is_flip = ~np.eye(len(counts), dtype=bool)
    n_flips, n_rows = (counts * is_flip).sum(axis=0), counts.sum()
    by_label = n_flips / (n_rows - counts.sum(axis=1) + 1)
    overall = (n_flips.sum() + 1) / (n_rows + 2)
    by_size = overall * class_sizes / (class_sizes.sum() - class_sizes[:, None] + 1)
    rates = is_flip * (by_label + by_size) / 2
    # At least half of a class keeps its label.
    rates /= np.maximum(2 * rates.sum(axis=1, keepdims=True), 1)
    return np.asarray(rates + np.diag(1 - rates.sum(axis=1)))


def _core(labels: Ints, own_class: int, row_weight: float) -> Ints:
    """The longest prefix of `labels` whose rate of other labels is about the lowest of any prefix.

    `labels` come most confident first. The core is most of the region if the rate of other labels
    is flat, and only its start if overlap with another class makes the rate climb.
    """
    if not len(labels):
        return labels
    sizes = np.ceil(_CORE_SHARES * len(labels)).astype(int)
    n_other = np.cumsum(labels != own_class)[sizes - 1]
    rates = (row_weight * n_other + 1) / (row_weight * sizes + 2)
    lowest = np.min(rates + np.sqrt(rates * (1 - rates) / (row_weight * sizes)))
    return labels[: sizes[n_other <= lowest * sizes].max()]


def _trust_in_flips(proba: Floats, flip_rates: Floats) -> Floats:
    """(true class, label) The part of each estimated flip rate that is put down to real flips.

    A class that is often mistaken has true members even in the cores of others, and an impure
    core of its own. No data can tell those rows from flips, so they get the benefit of the doubt.
    """
    recall = (proba**2).sum(axis=0) / (proba.sum(axis=0) + 1)
    as_true_class = _smooth_step(recall, _HALF_TRUST_AS_TRUE_CLASS, steepness=6)
    as_label = _smooth_step(recall * flip_rates.diagonal(), _HALF_TRUST_AS_LABEL, steepness=3)
    # Labels that flip about as often as they stay say nothing of the classes, whatever `proba` is.
    odds_of_flip = (flip_rates / flip_rates.diagonal()[:, None]).clip(max=1)
    is_telling = 1 - _smooth_step(odds_of_flip, _HALF_TRUST_AS_ODDS, steepness=6)
    return np.asarray(np.minimum.outer(as_true_class, as_label) * is_telling)


def _guess_scores(of_label: Floats, proba: Floats, flip_rates: Floats, trust: Floats) -> Floats:
    """The scores of labels of this probability, if all flips had the mean of the trusted rates.

    They rank the rows whose own rates are not trusted, and fade where all are. As a guess, they are
    squeezed below one half, and flag no row by default.
    """
    weights = proba.mean(axis=0)[:, None] * trust / (len(trust) - 1)
    rate = np.sum(weights * flip_rates) / (weights.sum() + _PRIOR_OF_NO_FLIPS)
    flipped = rate * (1 - of_label)
    scores = flipped / (flipped + of_label + np.finfo(float).tiny)
    lowest_trust = trust[~np.eye(len(trust), dtype=bool)].min()
    below_half = np.tanh(2 * scores) / 2  # It keeps the order, and leaves low scores as they are.
    return np.asarray((1 - lowest_trust) * below_half)


def _smooth_step(shares: Floats, middle: float, steepness: float) -> Floats:
    """From 0 to 1, and one half at `middle`."""
    return np.asarray(expit(steepness * (logit(shares) - logit(middle))))


def _fit_true_classes(
    features: list[Floats], labels: Ints, flip_rates: Floats | None = None
) -> Floats:
    """(n_rows, n_classes) A softmax of the features that, after the flips, best gives `labels`.

    The first feature is the margins.
    """
    rows, weights = _sample_by_class(labels, features[0].shape[1])
    slopes, offsets = fit_softmax(
        [feature[rows] for feature in features],
        labels[rows],
        weights,
        slope_bounds=(0, np.inf),
        prior_slopes=[_PRIOR_SLOPE] + [0] * (len(features) - 1),
        flip_rates=flip_rates,
        tol=1e-7,
    )
    logits = sum(slope * feature for slope, feature in zip(slopes, features, strict=True))
    return np.asarray(softmax(logits + offsets, axis=1))


def _sample_by_class(labels: Ints, n_classes: int) -> tuple[Longs, Floats]:
    """Enough rows of each class to fit a few numbers, and how many rows each stands for."""
    per_class = max(_MAX_FITTED_SCORES // n_classes**2, _MIN_FITTED_ROWS_PER_CLASS)
    weights = np.maximum(np.bincount(labels) / per_class, 1)[labels]
    rows = np.flatnonzero(np.random.default_rng(_SEED).random(len(labels)) * weights < 1)
    return rows, weights[rows]


def _best_other_class(proba: Floats, labels: Ints) -> Longs:
    """Overwrites the labels' own entries in `proba`, which saves a copy of it."""
    proba[np.arange(len(labels)), labels] = -1
    return np.asarray(proba.argmax(axis=1))


def _nll(likelihoods: Floats) -> float:
    return float(-np.log(np.maximum(likelihoods, 1e-300)).mean())
