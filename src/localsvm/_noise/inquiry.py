"""A filter once it is tuned: everything that it needs to judge a table, or a part of it."""

from dataclasses import dataclass

import numpy as np

from localsvm._core import Dataset, Recipe
from localsvm._noise.evidence import hear_copies
from localsvm._noise.posterior import judge_cautiously, judge_plainly
from localsvm._noise.scorers import Judge
from localsvm._typing import Floats, Longs


@dataclass(frozen=True)
class Inquiry:
    #: The encoded table, with one sample a row, and the judge of its rows.
    data: Dataset
    judge: Judge
    recipe: Recipe
    cautious: bool
    threshold: float
    seed: int

    def score(self) -> tuple[Floats, Longs]:
        """By row: the chance that its label is wrong, and the likeliest other class."""
        evidence = self.judge.examine(self.recipe, np.random.RandomState(self.seed))
        evidence = hear_copies(evidence, self.data, self.judge.runner)
        labels = self.data.samples.labels
        scores, rivals, _ = (judge_cautiously if self.cautious else judge_plainly)(evidence, labels)
        if self.cautious:
            # A class exists, so some row has it: then no threshold can erase it.
            order = np.argsort(scores, kind="stable")
            scores[order[np.unique(labels[order], return_index=True)[1]]] = 0
        return np.clip(scores, 0, 1), rivals
