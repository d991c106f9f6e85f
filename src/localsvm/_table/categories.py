"""Encodes one category column in a bounded number of output columns."""

from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from localsvm._table.cells import MISSING, UNSEEN
from localsvm._typing import Floats

MAX_WIDTH = 32
# Of a column with more values than that, the commonest keep a column each. Every value also gets
# a profile: how common it is, and how it leans to each class.
_MOST_LEANINGS = 7
_MOST_COMMON = MAX_WIDTH - _MOST_LEANINGS - 1
_FOLDS = 10


class FoldTargets(NamedTuple):
    """Which rows have each encoded class, and the rows whose labels may be used."""

    targets: Floats
    known: NDArray[np.bool_]


class CategoryCoder(NamedTuple):
    """An indicator for each code in `marked`, then that code's row of `profiles`.

    `profiles` ends with the rows of UNSEEN and MISSING, so those negative codes index it too.
    """

    marked: NDArray[np.int64]
    profiles: Floats

    @classmethod
    def fit(cls, codes: NDArray[Any], n_categories: int, targets: Floats | None) -> Self:
        n_levels = n_categories + 2
        counts = np.bincount(codes % n_levels, minlength=n_levels)
        seen = np.flatnonzero(counts)
        signed = np.r_[:n_categories, UNSEEN, MISSING]
        if len(seen) <= 2:
            # One column tells two values apart; any other value lies half way.
            profiles = np.full((n_levels, 1), 0.5)
            profiles[seen, 0] = np.arange(len(seen))
            return cls(signed[:0], profiles)
        if len(seen) <= MAX_WIDTH:
            return cls(signed[seen], np.empty((n_levels, 0)))
        common = np.sort(np.argsort(-counts, kind="stable")[:_MOST_COMMON])
        # An unseen value is as rare as one seen once.
        commonness = np.log(np.maximum(counts, 1)) / np.log(len(codes))
        rest = _scatter(counts) if targets is None else leanings(codes, n_levels, targets)
        return cls(signed[common[counts[common] > 1]], np.column_stack([commonness, rest]))

    @property
    def width(self) -> int:
        return len(self.marked) + int(self.profiles.shape[1])

    def write(self, codes: NDArray[Any], out: Floats) -> None:
        """Encode some rows into `out`, of shape (width, rows)."""
        out[: len(self.marked)] = codes == self.marked[:, None]
        out[len(self.marked) :] = self.profiles[codes].T

    def hide_own_labels(self, codes: NDArray[Any], teachers: FoldTargets, out: Floats) -> None:
        """Replace the leanings in the encoded training rows with those from the other folds."""
        if self.profiles.shape[1] > 1:
            shares = leanings_of_others(codes, len(self.profiles), teachers)
            out[:, -shares.shape[1] :] = shares

    def suffixes(self, categories: tuple[str, ...]) -> list[str]:
        """What follows the column's name in the name of each output column."""
        values = [*(f"={category}" for category in categories), " is unknown", " is missing"]
        if self.profiles.shape[1] == 1:
            return [values[self.profiles.argmax()]]
        profile = [f" profile {number}" for number in range(self.profiles.shape[1])]
        return [values[code] for code in self.marked] + profile


def commonest_classes(labels: NDArray[Any]) -> NDArray[Any]:
    """The classes whose shares are encoded; one serves two classes."""
    classes, counts = np.unique(labels, return_counts=True)
    return classes[np.argsort(-counts, kind="stable")[: 1 if len(counts) == 2 else _MOST_LEANINGS]]


def leanings(
    codes: NDArray[Any], n_levels: int, targets: Floats, everyone: Floats | None = None
) -> Floats:
    """Each value's share of each class, shrunk towards the share among `everyone`.

    The shrinkage is empirical Bayes: where values differ no more than chance would have it, all
    get the same share, and the column adds no noise to distances.
    """
    levels = codes % n_levels
    counts = np.bincount(levels, minlength=n_levels)
    n_rows, n_seen = len(codes), np.count_nonzero(counts)
    shares = []
    for target, prior in zip(
        targets, (targets if everyone is None else everyone).mean(1), strict=True
    ):
        excess = np.bincount(levels, target, n_levels) - prior * counts
        variance = max(prior * (1 - prior), 1e-12)
        # The share of the variance that lies between values, by the method of moments.
        beyond_chance = np.sum(excess**2 / np.maximum(counts, 1)) / variance - n_seen
        between = np.clip(beyond_chance / max(n_rows - n_seen, 1), 1e-9, 0.9)
        shares.append(prior + excess / (counts + (1 - between) / between))
    return np.column_stack(shares)


def leanings_of_others(codes: NDArray[Any], n_levels: int, teachers: FoldTargets) -> Floats:
    """For each row, its value's leanings among the known rows outside its own fold."""
    targets, known = teachers
    folds = np.where(known, np.random.default_rng(0).permutation(len(codes)) % _FOLDS, _FOLDS)
    shares, everyone = np.empty((len(codes), len(targets))), targets[:, known]
    for fold in np.unique(folds):
        inside = folds == fold
        others = known & ~inside
        shares[inside] = leanings(codes[others], n_levels, targets[:, others], everyone)[
            codes[inside]
        ]
    return shares


def _scatter(counts: NDArray[Any]) -> Floats:
    """Without labels, a random point for each repeated value keeps its rows together."""
    points = np.random.default_rng(0).random((len(counts), _MOST_LEANINGS))
    points[counts <= 1] = 0.5
    return points
