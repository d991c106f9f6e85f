"""A filter's settings once they are tuned, and how they are tuned."""

from functools import cache
from typing import Any, NamedTuple

import numpy as np

from localsvm._core import Dataset, LocalModelParams, climb, held_out_samples
from localsvm._engine import Runner
from localsvm._noise.copies import CopyVotes
from localsvm._noise.global_scores import score_by_svm, score_globally
from localsvm._noise.local_scores import LocalScores, score_locally
from localsvm._noise.posterior import cautious_posterior, plain_posterior
from localsvm._noise.scorers import HeldOutScorer
from localsvm._noise.stray_labels import find_stray_labels
from localsvm._tuning import BASE_PARAMS
from localsvm._typing import Floats, Longs

_LAPLACE = BASE_PARAMS._replace(cover="auto", coverage=0.5)
_RBF = _LAPLACE._replace(kernel="rbf", gamma=2.0)
_CS = {"laplace": (1.0, 4.0, 16.0), "rbf": (0.7, 2.0, 6.0)}
# Neighbourhoods above this share of the table all hold the classes in the same proportion, and
# then no longer show where classes overlap.
_MAX_NEIGHBORHOOD_SHARE = 1 / 3


class NoiseScorer(NamedTuple):
    """All that it takes to score the labels of an encoded table, or of a part of it."""

    method: type[HeldOutScorer]
    params: LocalModelParams
    cautious: bool
    threshold: float
    seed: int
    #: As `score_globally` takes them.
    column_groups: Longs | None = None

    def score(
        self, data: Dataset, runner: Runner, scorer: HeldOutScorer | None = None
    ) -> tuple[Floats, Longs]:
        """For each row, how suspect its label is, from 0 to 1, and the likeliest other class.

        `data` has one sample a row. Pass tuning's `scorer` of it, to use its index again.
        """
        scorer, labels = scorer or self.method(data, runner), data.samples.labels
        margins, shares = scorer.score_all(self.params, np.random.RandomState(self.seed))
        copies = CopyVotes.of(data, runner)
        scores = LocalScores(copies.blend_margins(margins), copies.blend_proba(shares))
        if not self.cautious:
            noise, other_class, _ = plain_posterior(scores, labels)
            return np.clip(noise, 0, 1), other_class

        proba = score_globally(data, self.column_groups, self.seed, runner)
        proba = None if proba is None else copies.blend_proba(proba)
        margins_of_svm = score_by_svm(data, self.seed, runner)
        if margins_of_svm is not None:
            margins_of_svm = copies.blend_margins(margins_of_svm)
        noise, other_class, _ = cautious_posterior(
            scores, labels, data.grouping.groups, proba, margins_of_svm
        )
        # Each class's safest row is taken as right, so that no threshold can erase a real class.
        order = np.argsort(noise, kind="stable")
        noise[order[np.unique(labels[order], return_index=True)[1]]] = 0
        for stray in find_stray_labels(data, runner):
            noise[stray.rows], other_class[stray.rows] = stray.score, stray.other_class
        return np.clip(noise, 0, 1), other_class


def tune_filter(scorer: HeldOutScorer, fixed: dict[str, Any], seed: int) -> LocalModelParams:
    """The local SVMs that best explain the labels of a sample of rows.

    The kernel is chosen at the smallest k, and k then grows while that helps. The likelihood allows
    for wrong labels, so a setting gains nothing by hedging against them. `fixed` holds the fields
    that the user set.
    """
    ks = [fixed["n_neighbors"]] if "n_neighbors" in fixed else scorer.ks
    starts = {each._replace(n_neighbors=ks[0])._replace(**fixed): None for each in (_LAPLACE, _RBF)}
    if len(starts) == len(ks) == 1 and "C" in fixed:
        return next(iter(starts))

    @cache
    def with_best_C(start: LocalModelParams) -> tuple[float, LocalModelParams]:
        """The labels' negative log-likelihood, and the settings that reach it."""
        folds = scorer.tuning_folds(start.n_neighbors, seed)
        labels = scorer.data.samples.labels[held_out_samples(folds)]
        Cs = [fixed["C"]] if "C" in fixed else _CS[start.kernel]
        candidates = [start._replace(C=C) for C in Cs]
        found = score_locally(scorer.data, folds, candidates, scorer.runner)
        nlls = [cautious_posterior(scores, labels).nll for scores in found]
        advance(1)
        return min(nlls), candidates[int(np.argmin(nlls))]

    def next_k(params: LocalModelParams) -> list[LocalModelParams]:
        largest = _MAX_NEIGHBORHOOD_SHARE * scorer.data.n_rows
        return [params._replace(n_neighbors=k) for k in ks if params.n_neighbors < k <= largest][:1]

    def nll(params: LocalModelParams) -> float:
        return with_best_C(params)[0]

    with scorer.runner.progress("Choosing settings", len(starts) + len(ks) - 1) as advance:
        best = climb(min(starts, key=nll), next_k, lambda rival, best: nll(rival) < nll(best))
    return with_best_C(best)[1]
