"""How the classes lean along a number column, for effects too jagged for a smooth kernel."""

from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from localsvm._table.categories import FoldTargets, leanings, leanings_of_others
from localsvm._typing import Floats

# Up to this many distinct values each get a share of their own; more are put in equal bins.
_MOST_VALUES = 256
_N_BINS = 32
# A class's whole range of shares then spans about as much as a scaled number does.
_SPAN = 4.0


class BinnedTargetEncoder(NamedTuple):
    """The classes' shares, in a row for each bin between `edges`."""

    edges: Floats
    shares: Floats

    @classmethod
    def fit(cls, values: Floats, targets: Floats) -> Self:
        distinct = np.unique(values)
        edges = (distinct[1:] + distinct[:-1]) / 2
        if len(distinct) > _MOST_VALUES:
            edges = np.unique(np.quantile(values, np.arange(1, _N_BINS) / _N_BINS))
        return cls(edges, leanings(np.searchsorted(edges, values), len(edges) + 1, targets))

    def encode(self, values: Floats, teachers: FoldTargets | None = None) -> NDArray[Any]:
        """With `teachers`, these are the training rows, and none sees its own label."""
        bins = np.searchsorted(self.edges, values)
        if teachers is None:
            return _SPAN * self.shares[bins]
        return _SPAN * leanings_of_others(bins, len(self.shares), teachers)
