"""Chooses C, gamma and the neighbourhoods' size, for all τ at once."""

import warnings
from functools import cache
from typing import Any

import numpy as np
from scipy.stats import rankdata
from sklearn.exceptions import ConvergenceWarning

from localsvm._engine import RBF, Kernel, Rows, sparse_part
from localsvm._rule_svc.correction_cv import NEIGHBORHOOD_SIZES, Choice, CorrectionCV
from localsvm._rule_svc.scores import CorrectedScores
from localsvm._typing import Longs

_COSTS = (0.25, 1.0, 4.0, 16.0, 64.0)
#: Multiples of one over the summed variance of a model's rows.
_WIDTHS = (1 / 27, 1 / 9, 1 / 3, 1.0, 3.0, 9.0, 27.0, 81.0, 243.0)
_START = (2, 3)
_RANKING_WEIGHT = 0.5
#: Larger neighbourhoods cost time, so they must earn it.
_LEAST_GROWTH_GAIN = 0.005

_Place = tuple[int, int]


def tune_correction(study: CorrectionCV, C: Any, gamma: Any) -> Choice:
    """Climb the grid from its middle, along each axis that the user left to us."""
    costs = _COSTS if C == "auto" else (float(C),)
    kernels = _kernels(study) if gamma == "auto" else [Kernel(RBF, float(gamma))]
    sizes = NEIGHBORHOOD_SIZES if study.is_local else (study.data.n_rows,)
    place = (min(_START[0], len(costs) - 1), min(_START[1], len(kernels) - 1))

    def choice(at: _Place, size: int) -> Choice:
        return Choice(costs[at[0]], kernels[at[1]], size)

    @cache
    def value(at: _Place, size: int) -> float:
        if not (0 <= at[0] < len(costs) and 0 <= at[1] < len(kernels)):
            return -np.inf
        trial = study.try_out(choice(at, size))
        advance(1)
        return merit(trial.contest, study.labels[trial.rows])

    def climb(at: _Place, size: int) -> _Place:
        # C and gamma trade against each other, so ridges run along this diagonal.
        steps = [(0, 0), (-1, 0), (0, -1), (0, 1), (1, 0), (1, -1), (-1, 1)]
        best = max(((at[0] + c, at[1] + g) for c, g in steps), key=lambda near: value(near, size))
        return at if best == at else climb(best, size)

    size = sizes[0]
    if len(costs) * len(kernels) * len(sizes) == 1 or (study.claims == study.labels).all():
        return choice(place, size)
    with study.runner.progress("Tuning", 16 * len(sizes)) as advance, warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        # Under too wide a kernel the correction vanishes, and a climb could not leave that plain.
        line = [(place[0], at) for at in range(place[1] % 2, len(kernels), 2)]
        place = climb(max([place, *line], key=lambda at: value(at, size)), size)
        for larger in sizes[1:]:
            if value(place, larger) > value(place, size) + _LEAST_GROWTH_GAIN:
                place, size = climb(place, larger), larger
    return choice(place, size)


def merit(contest: CorrectedScores, labels: Longs) -> float:
    """The share of the rules' errors that is mended, net, averaged over all useful budgets.

    That share is noisy, and flat where nothing is overruled, so the AUC of the error scores is
    added. It also stands for the quality of `error_probability`.
    """
    is_wrong = contest.claims != labels
    n_wrong, n_right = int(is_wrong.sum()), int((~is_wrong).sum())
    if not n_wrong:
        return 0.0
    scores = contest.error_scores()
    changes = (contest.winners(1.0) == labels).astype(int) - ~is_wrong
    mended = np.cumsum(changes[np.argsort(-scores, kind="stable")])[: 2 * n_wrong]
    auc = (rankdata(scores)[is_wrong].mean() - (n_wrong + 1) / 2) / max(n_right, 1)
    return float(mended.mean() / n_wrong + _RANKING_WEIGHT * auc)


def _kernels(study: CorrectionCV) -> list[Kernel]:
    if study.is_local:
        # The median squared distance is about twice the summed variance, and `localize` halves.
        return [Kernel(RBF, 4 * width, quantile=0.5) for width in _WIDTHS]
    variance = _summed_variance(study.data.rows) or 1.0
    return [Kernel(RBF, width / variance) for width in _WIDTHS]


def _summed_variance(rows: Rows) -> float:
    rest = sparse_part(rows)
    scattered = (rest.data**2).sum() / len(rows.dense) - (rest.mean(axis=0) ** 2).sum()
    return float(rows.dense.var(axis=0).sum() + scattered)
