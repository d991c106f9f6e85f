"""Target encoding: represents a value by the class frequencies among the rows that have it.

A regression's target counts as one class, which a row has to a degree: see `grade`.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtri
from scipy.stats import rankdata

from localsvm._table.splits import Splitter
from localsvm._table.training_table import TrainingTable
from localsvm._typing import Flags, Floats, Longs

#: Output columns for one input column. More would keep rare values apart, but slow every distance.
MAX_WIDTH = 32
#: Each encoded class adds an output column, so only this many of the commonest get one.
MAX_ENCODED_CLASSES = 7
# More folds make a training row's encoding more like a new row's, but each costs a pass.
_N_FOLDS = 10
# Up to this many distinct numbers get a bin each. More are put in `_N_BINS` bins of equal count,
# which blurs detail but leaves enough rows in each for a stable mean.
_MAX_UNBINNED_VALUES = 256
_N_BINS = 32
# Means lie in [0, 1], and a scaled number mostly in [-2, 2]. This gives both the same weight.
_OUTPUT_SCALE = 4.0


class FoldTargets(NamedTuple):
    """The training labels, those that may be used, and the rows that must not see each other's."""

    #: (n_encoded_classes, n_rows) whether each row has each class.
    targets: Floats
    #: (n_rows,) False for a row whose label must affect no encoding.
    is_labelled: Flags
    #: (n_rows,) each.
    folds: Longs
    weights: Floats

    @classmethod
    def of(cls, targets: Floats, is_labelled: Flags, table: TrainingTable) -> Self:
        grouping = table.grouping
        folds = np.random.default_rng(0).permutation(len(is_labelled)) % _N_FOLDS
        if grouping.groups is not None or grouping.times is not None:
            labelled = np.flatnonzero(is_labelled)
            splitter = Splitter.shuffled(len(labelled), 0, grouping.take(labelled))
            folds[labelled] = splitter.parts(_N_FOLDS)
        return cls(targets, is_labelled, folds, table.weights)

    def list_folds(self, n_folds: int = _N_FOLDS) -> Iterator[tuple[Flags, Flags]]:
        """Masks of each fold's rows, and of the rows whose labels may encode them."""
        # The unlabelled rows form one more fold, which is encoded from all labelled rows.
        folds = np.where(self.is_labelled, self.folds % n_folds, n_folds)
        for fold in np.flatnonzero(np.bincount(folds)):
            yield folds == fold, self.is_labelled & (folds != fold)

    @property
    def key(self) -> bytes:
        """What tells apart the fold targets of one table."""
        return np.packbits(self.is_labelled).tobytes()


def commonest_classes(labels: NDArray[Any], most: int) -> NDArray[Any]:
    """The classes that are encoded, commonest first. Of two classes, one is enough."""
    classes, counts = np.unique(labels, return_counts=True)
    return classes[np.argsort(-counts, kind="stable")[: 1 if len(counts) == 2 else most]]


def grade(y: Floats) -> Floats:
    """(1, n_rows) Numbers as their normal scores, moved to about [0, 1]. No outlier counts much."""
    return np.asarray(0.5 + ndtri((rankdata(y) - 0.5) / len(y)) / 4)[None]


def target_means(
    codes: NDArray[Any],
    n_levels: int,
    targets: Floats,
    weights: Floats,
    priors: tuple[Floats, Floats] | None = None,
) -> Floats:
    """Each class's frequency among the rows of each code, shrunk towards its overall frequency.

    The shrinkage is empirical Bayes: if the codes differ no more than sampling noise explains, all
    get the same mean, and the column adds no noise to distances.

    Parameters
    ----------
    codes : (n_rows,) from 0, or the negative UNSEEN and MISSING, which count from the end
    n_levels : the number of possible codes
    targets : (n_encoded_classes, n_rows) whether each row has each class
    weights : (n_rows,)
    priors : each class's overall mean and variance; by default those of these rows

    Returns
    -------
    (n_levels, n_encoded_classes)
    """
    levels = codes % n_levels
    totals = np.bincount(levels, weights, n_levels)
    # A mean of unequal weights is only as sure as one of this many rows (Kish).
    counts = totals**2 / np.maximum(np.bincount(levels, weights**2, n_levels), 1e-300)
    n_rows, n_seen, means = counts.sum(), np.count_nonzero(counts), []
    for target, prior, variance in zip(targets, *priors or _moments(targets, weights), strict=True):
        effects = np.bincount(levels, (target - prior) * weights, n_levels) / totals.clip(1e-300)
        # The share of the variance that lies between values, by the method of moments.
        excess_chi2 = counts @ effects**2 / max(variance, 1e-12) - n_seen
        between = np.clip(excess_chi2 / max(n_rows - n_seen, 1), 1e-9, 0.9)
        means.append(prior + effects * counts / (counts + (1 - between) / between))
    return np.column_stack(means)


def _moments(targets: Floats, weights: Floats) -> tuple[Floats, Floats]:
    means = np.average(targets, axis=1, weights=weights)
    return means, np.average((targets - means[:, None]) ** 2, axis=1, weights=weights)


def out_of_fold_target_means(
    codes: NDArray[Any], n_levels: int, fold_targets: FoldTargets
) -> Floats:
    """Each row's target means, (n_rows, n_encoded_classes), from labelled rows of other folds."""
    targets, is_labelled, _, weights = fold_targets
    targets = targets[:MAX_ENCODED_CLASSES]
    means = np.empty((len(codes), len(targets)))
    priors = _moments(targets[:, is_labelled], weights[is_labelled])
    for inside, others in fold_targets.list_folds():
        by_code = target_means(codes[others], n_levels, targets[:, others], weights[others], priors)
        means[inside] = by_code[codes[inside]]
    return means


class BinnedTargetEncoder(NamedTuple):
    """Target-encodes a binned number column, for effects too irregular for a smooth kernel."""

    #: (n_bins - 1,) ascending.
    edges: Floats
    #: (n_bins, n_encoded_classes)
    means: Floats

    @classmethod
    def fit(cls, values: Floats, targets: Floats, weights: Floats) -> Self:
        """`values` is (n_rows,) with none missing, and `targets` is (n_encoded_classes, n_rows)."""
        distinct = np.unique(values)
        edges = (distinct[1:] + distinct[:-1]) / 2
        if len(distinct) > _MAX_UNBINNED_VALUES:
            edges = np.unique(np.quantile(values, np.arange(1, _N_BINS) / _N_BINS))
        bins = np.searchsorted(edges, values)
        return cls(edges, target_means(bins, len(edges) + 1, targets, weights))

    def encode(self, values: Floats, fold_targets: FoldTargets | None = None) -> NDArray[Any]:
        """Return the scaled means of each value's bin, (n_rows, n_encoded_classes).

        Pass `fold_targets` for the training rows, so that none is encoded with its own label.
        """
        bins = np.searchsorted(self.edges, values)
        if fold_targets is None:
            return _OUTPUT_SCALE * self.means[bins]
        return _OUTPUT_SCALE * out_of_fold_target_means(bins, len(self.means), fold_targets)
