"""What local SVMs, and the rows around, say of labels that they were not shown."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from localsvm._core import Dataset, Recipe, add_up, scored_samples
from localsvm._engine import (
    LocalFolds,
    Runner,
    Scheme,
    Settings,
    cross_validate,
    number_distinct_rows,
)
from localsvm._typing import Floats, Longs

_TOLERANCE = 0.01
# The local SVM's opinion of a row counts as much as the labels of this many copies of it.
_WORTH_IN_COPIES = 3


class Evidence(NamedTuple):
    """By row and class."""

    #: The SVM's worst margin against any other class.
    margins: Floats
    #: The class's share of the neighbourhood. Where classes overlap, the hinge loss gives the
    #: whole majority one margin, and only this tells the safe regions from the mixed ones.
    shares: Floats

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        return cls(*map(np.concatenate, zip(*parts, strict=True)))

    def take(self, rows: Longs) -> Self:
        return type(self)(self.margins[rows], self.shares[rows])


def gather_evidence(
    data: Dataset, trials: LocalFolds, recipes: Sequence[Recipe], runner: Runner, label: str = ""
) -> list[Evidence]:
    """On the trials' scored samples, for each of these recipes: they differ in C, ascending."""
    scheme = Scheme(len(data.classes), one_vs_rest=False, votes=False)
    settings = Settings(recipes[0].make_kernel(), scheme, recipes[0].C, _TOLERANCE)
    costs = [recipe.C for recipe in recipes]
    margins = cross_validate(
        data.rows, data.samples, trials, settings, runner, costs=costs, label=label
    )
    shares = _shares_of_others(data, trials)
    return [Evidence(margins[:, 0, 0, at], shares) for at in range(len(costs))]


def _shares_of_others(data: Dataset, trials: LocalFolds) -> Floats:
    labels, n_classes = data.samples.labels, len(data.classes)
    members, numbers = trials.groups.members, np.arange(len(trials.sizes))
    cells = np.repeat(numbers * n_classes, np.diff(trials.groups.starts)) + labels[members]
    totals = add_up(cells, data.counts[members], len(numbers) * n_classes).reshape(-1, n_classes)
    counts = np.repeat(totals, np.diff(trials.fold_starts), axis=0)
    counts[np.arange(len(counts)), labels[scored_samples(trials)]] -= 1
    counts += 1 / n_classes
    return np.asarray(counts / counts.sum(axis=1, keepdims=True))


def hear_copies(evidence: Evidence, data: Dataset, runner: Runner) -> Evidence:
    """Let the other copies of a row vote on it. `data` has one sample a row.

    A cover holds all copies out together, and a list of neighbours may hold only the first few.
    """
    firsts, places = number_distinct_rows(data.rows, runner)
    labels, n_classes = data.samples.labels, len(data.classes)
    repeated = np.flatnonzero(np.bincount(places)[places] > 1)
    cells = places[repeated].astype(np.int64) * n_classes + labels[repeated]
    votes = np.bincount(cells, minlength=len(firsts) * n_classes).reshape(-1, n_classes)
    votes = votes[places[repeated]] - (labels[repeated, None] == np.arange(n_classes))
    n_copies = votes.sum(axis=1, keepdims=True)
    margins, shares = evidence.margins.copy(), evidence.shares.copy()
    for opinions, cast in ((margins, 2 * votes - n_copies), (shares, votes)):
        blend = _WORTH_IN_COPIES * opinions[repeated] + cast
        opinions[repeated] = blend / (_WORTH_IN_COPIES + n_copies)
    return Evidence(margins, shares)
