"""Chooses the filters' local SVMs: those that best explain the labels of a sample of rows.

The likelihood allows for flips, so a setting gains nothing by hedging against wrong labels.
"""

from operator import itemgetter
from typing import Any

from localsvm._core import Recipe, scored_samples
from localsvm._noise.evidence import gather_evidence
from localsvm._noise.posterior import judge_cautiously
from localsvm._noise.scorers import Judge

_KERNELS = (Recipe("hinge", "laplace", 0, 1.0, 1.0), Recipe("hinge", "rbf", 0, 1.0, 2.0))
_COSTS = {"laplace": (1.0, 4.0, 16.0), "rbf": (0.7, 2.0, 6.0)}
# Larger neighbourhoods all hold the classes in one proportion, which makes overlap look level.
_LARGEST_SHARE = 1 / 3


def choose_recipe(judge: Judge, fixed: dict[str, Any], seed: int) -> Recipe:
    """The kernel at the smallest size, then larger sizes while they help, each at its best C.

    `fixed` holds the fields of `Recipe` that the user set.
    """

    def rehearse(start: Recipe) -> tuple[float, Recipe]:
        trials = judge.rehearse(start.n_neighbors, seed)
        labels = judge.data.samples.labels[scored_samples(trials)]
        costs = [fixed["C"]] if "C" in fixed else _COSTS[start.kernel]
        recipes = [start._replace(C=cost) for cost in costs]
        found = gather_evidence(judge.data, trials, recipes, judge.runner)
        surprises = [judge_cautiously(evidence, labels).surprise for evidence in found]
        return min(zip(surprises, recipes, strict=True), key=itemgetter(0))

    first, *larger = [fixed["n_neighbors"]] if "n_neighbors" in fixed else judge.sizes
    starts = dict.fromkeys(each._replace(n_neighbors=first)._replace(**fixed) for each in _KERNELS)
    if len(starts) == 1 and not larger and "C" in fixed:
        return next(iter(starts))
    with judge.runner.progress("Choosing settings", 1 + len(larger)) as advance:
        lowest, best = min(map(rehearse, starts), key=itemgetter(0))
        for k in larger:
            advance(1)
            if k > _LARGEST_SHARE * judge.data.n_rows:
                break
            surprise, recipe = rehearse(best._replace(n_neighbors=k))
            if surprise >= lowest:
                break
            lowest, best = surprise, recipe
    return best
