"""Each held-out row's SVM margins, and the class shares of its neighbourhood."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from localsvm._core import Dataset, LocalModelParams, add_up, held_out_samples, score_held_out
from localsvm._engine import LocalFolds, Runner
from localsvm._typing import Floats, Longs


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
