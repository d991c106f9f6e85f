"""Target encoding: represents a value by the class frequencies among the rows that have it.

A regression's target counts as one class, which a row has to a degree: see `grade`.
"""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtri
from scipy.stats import rankdata

from localsvm._graph import Tensor, compact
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

    def list_folds(self, n_folds: int) -> Iterator[tuple[Flags, Flags]]:
        """Masks of each fold's rows, and of the rows whose labels may encode them."""
        folds = self._number_folds(n_folds)
        for fold in np.flatnonzero(np.bincount(folds)):
            yield folds == fold, self.is_labelled & (folds != fold)

    def sum_out_of_fold(
        self, levels: Longs, n_levels: int
    ) -> tuple[Callable[[Floats], Floats], Longs]:
        """A function that sums amounts by level, for each fold over the rows that may encode it.

        Also each row's place in those sums, once they are flattened.
        """
        folds = self._number_folds(_N_FOLDS)
        is_used = np.bincount(folds, minlength=_N_FOLDS + 1) > 0
        may_encode = (1 - np.eye(_N_FOLDS + 1)) * (np.arange(_N_FOLDS + 1) < _N_FOLDS)
        may_encode = may_encode[np.ix_(is_used, is_used)]
        places = (np.cumsum(is_used) - 1)[folds] * n_levels + levels

        def add_up(amounts: Floats) -> Floats:
            sums = np.bincount(places, amounts, len(may_encode) * n_levels)
            return np.asarray(may_encode @ sums.reshape(-1, n_levels))

        return add_up, places

    def _number_folds(self, n_folds: int) -> Longs:
        """The unlabelled rows form one more fold, which is encoded from all labelled rows."""
        return np.where(self.is_labelled, self.folds % n_folds, n_folds)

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


def target_means(codes: NDArray[Any], n_levels: int, targets: Floats, weights: Floats) -> Floats:
    """Each class's frequency among the rows of each code, shrunk towards its overall frequency.

    Parameters
    ----------
    codes : (n_rows,) from 0, or the negative UNSEEN and MISSING, which count from the end
    n_levels : the number of possible codes
    targets : (n_encoded_classes, n_rows) whether each row has each class
    weights : (n_rows,)

    Returns
    -------
    (n_levels, n_encoded_classes)
    """

    def add_up(amounts: Floats) -> Floats:
        return np.bincount(codes % n_levels, amounts, n_levels).astype(np.float64)

    return np.column_stack([*_shrink_means(add_up, targets, weights)])


def out_of_fold_target_means(
    codes: NDArray[Any], n_levels: int, fold_targets: FoldTargets
) -> Floats:
    """Each row's target means, (n_rows, n_encoded_classes), from labelled rows of other folds."""
    add_up, places = fold_targets.sum_out_of_fold(codes % n_levels, n_levels)
    weights = fold_targets.weights * fold_targets.is_labelled
    means = _shrink_means(add_up, fold_targets.targets[:MAX_ENCODED_CLASSES], weights)
    return np.column_stack([each.ravel()[places] for each in means])


def _shrink_means(
    add_up: Callable[[Floats], Floats], targets: Floats, weights: Floats
) -> Iterator[Floats]:
    """Each target's means, in the shape of the sums by level, which are along the last axis.

    The shrinkage is empirical Bayes: if the codes differ no more than sampling noise explains, all
    get the same mean, and the column adds no noise to distances.
    """
    totals = add_up(weights).clip(1e-150)
    # A mean of unequal weights is only as sure as one of this many rows (Kish).
    counts = np.where(totals > 1e-150, totals**2 / add_up(weights**2).clip(1e-300), 0)
    n_rows, n_seen = counts.sum(-1, keepdims=True), (counts > 0).sum(-1, keepdims=True)
    for target, prior, variance in zip(targets, *_moments(targets, weights), strict=True):
        effects = add_up((target - prior) * weights) / totals
        # The share of the variance that lies between values, by the method of moments.
        chi2 = (counts * effects**2).sum(-1, keepdims=True) / max(variance, 1e-12)
        between = np.clip((chi2 - n_seen) / np.maximum(n_rows - n_seen, 1), 1e-9, 0.9)
        yield prior + effects * counts / (counts + (1 - between) / between)


def _moments(targets: Floats, weights: Floats) -> tuple[Floats, Floats]:
    means = np.average(targets, axis=1, weights=weights)
    return means, np.average((targets - means[:, None]) ** 2, axis=1, weights=weights)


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

    def export(self, values: Tensor) -> Tensor:
        """As `encode`, for a tensor of shape (n_rows, 1)."""
        return compact(_OUTPUT_SCALE * self.means)[(values > self.edges).astype(np.int64).sum(1)]
