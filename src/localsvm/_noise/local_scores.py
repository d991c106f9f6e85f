"""Each held-out row's SVM margins, and the class shares of its neighbourhood."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from localsvm._core import Dataset, LocalModelParams, add_up, held_out_samples, score_held_out
from localsvm._engine import LocalFolds, Runner, find_unique_rows
from localsvm._typing import Floats, Longs

# The local SVM's score of a row counts as much as the labels of this many copies of the row.
_SVM_WEIGHT_IN_COPIES = 3


class LocalScores(NamedTuple):
    """Both of shape (n_rows, n_classes)."""

    #: The SVM's lowest margin against any other class.
    margins: Floats
    #: The class's share of the neighbourhood. Where classes overlap, the hinge loss gives the
    #: whole majority one margin, and only this tells the pure regions from the mixed ones.
    class_shares: Floats

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        return cls(*map(np.concatenate, zip(*parts, strict=True)))

    def take(self, rows: Longs) -> Self:
        return type(self)(self.margins[rows], self.class_shares[rows])


def score_locally(
    data: Dataset,
    folds: LocalFolds,
    candidates: Sequence[LocalModelParams],
    runner: Runner,
    progress_title: str = "",
) -> list[LocalScores]:
    """The scores of the samples that `folds` holds out, under each candidate."""
    shares = _class_shares_of_others(data, folds)
    found = score_held_out(data, folds, candidates, runner, progress_title)
    return [LocalScores(margins[:, 0], shares) for margins in found]


def _class_shares_of_others(data: Dataset, folds: LocalFolds) -> Floats:
    labels, n_classes = data.samples.labels, data.task.n_classes
    members, models = folds.sample_lists.members, np.arange(len(folds.sizes))
    cells = np.repeat(models * n_classes, np.diff(folds.sample_lists.starts)) + labels[members]
    totals = add_up(cells, data.sample_weight[members], len(models) * n_classes)
    counts = np.repeat(totals.reshape(-1, n_classes), np.diff(folds.fold_starts), axis=0)
    held_out, n_held_out = held_out_samples(folds), np.diff(folds.fold_starts)
    if folds.folds.any():
        counts[np.arange(len(counts)), labels[held_out]] -= 1
    else:  # Each list has a single fold, which may hold whole groups.
        cells = np.repeat(models * n_classes, n_held_out) + labels[held_out]
        own = add_up(cells, data.sample_weight[held_out], len(totals)).reshape(-1, n_classes)
        counts -= np.repeat(own, n_held_out, axis=0)
    counts += 1 / n_classes
    return np.asarray(counts / counts.sum(axis=1, keepdims=True))


def add_votes_of_copies(scores: LocalScores, data: Dataset, runner: Runner) -> LocalScores:
    """Blend in the labels of each row's other copies. `data` has one sample a row.

    The SVMs cannot be relied on for that: a cover holds all copies out together, and a list of
    neighbours may hold only the first few. Copies in one group that all agree are one case, and
    cannot vouch for each other.
    """
    first_copies, distinct = find_unique_rows(data.rows, runner)
    labels, n_classes = data.samples.labels, data.task.n_classes
    repeated = np.flatnonzero(np.bincount(distinct)[distinct] > 1)
    cells = distinct[repeated].astype(np.int64) * n_classes + labels[repeated]
    votes = np.bincount(cells, minlength=len(first_copies) * n_classes).reshape(-1, n_classes)
    if (groups := data.grouping.groups) is not None:
        is_apart = groups != groups[first_copies][distinct]
        is_telling = (np.count_nonzero(votes, axis=1) > 1) | (np.bincount(distinct, is_apart) > 0)
        repeated = repeated[is_telling[distinct[repeated]]]
    votes = votes[distinct[repeated]] - (labels[repeated, None] == np.arange(n_classes))
    n_others = votes.sum(axis=1, keepdims=True)
    margins, shares = scores.margins.copy(), scores.class_shares.copy()
    # As a margin, a copy counts +1 for its class and -1 for the others.
    for values, from_copies in ((margins, 2 * votes - n_others), (shares, votes)):
        total = _SVM_WEIGHT_IN_COPIES * values[repeated] + from_copies
        values[repeated] = total / (_SVM_WEIGHT_IN_COPIES + n_others)
    return LocalScores(margins, shares)
