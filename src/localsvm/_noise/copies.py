"""What the labels of a row's other copies say about it.

The models cannot be relied on for that: a fold holds all copies out together, and a list of
neighbours may hold only the first few.
"""

from typing import NamedTuple, Self

import numpy as np

from localsvm._core import Dataset
from localsvm._engine import Runner, find_unique_rows
from localsvm._typing import Floats, Longs

# A model's score of a row counts as much as the labels of this many copies of the row.
_MODEL_WEIGHT_IN_COPIES = 3


class CopyVotes(NamedTuple):
    #: The rows that have copies, and (len(rows), n_classes) how many of those have each label.
    rows: Longs
    votes: Longs

    @classmethod
    def of(cls, data: Dataset, runner: Runner) -> Self:
        """`data` has one sample a row.

        Copies in one group that all agree are one case, and cannot vouch for each other.
        """
        first_copies, distinct = find_unique_rows(data.rows, runner)
        labels, n_classes = data.samples.labels, data.task.n_classes
        rows = np.flatnonzero(np.bincount(distinct)[distinct] > 1)
        cells = distinct[rows].astype(np.int64) * n_classes + labels[rows]
        votes = np.bincount(cells, minlength=len(first_copies) * n_classes).reshape(-1, n_classes)
        if (groups := data.grouping.groups) is not None:
            is_apart = groups != groups[first_copies][distinct]
            is_split = np.count_nonzero(votes, axis=1) > 1
            rows = rows[(is_split | (np.bincount(distinct, is_apart) > 0))[distinct[rows]]]
        return cls(rows, votes[distinct[rows]] - (labels[rows, None] == np.arange(n_classes)))

    def blend_proba(self, proba: Floats) -> Floats:
        return self._blend(proba, self.votes)

    def blend_margins(self, margins: Floats) -> Floats:
        """A copy counts +1 for its class and -1 for the others."""
        return self._blend(margins, 2 * self.votes - self.votes.sum(axis=1, keepdims=True))

    def _blend(self, scores: Floats, from_copies: Longs) -> Floats:
        blended, n_copies = scores.copy(), self.votes.sum(axis=1, keepdims=True)
        total = _MODEL_WEIGHT_IN_COPIES * scores[self.rows] + from_copies
        blended[self.rows] = total / (_MODEL_WEIGHT_IN_COPIES + n_copies)
        return blended
