"""Describes in a few short conditions where a 0/1 target is high."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from localsvm._rules.binning import rank_columns
from localsvm._rules.growing import BinnedTable, Body, remove_rows
from localsvm._rules.learning import make_generator
from localsvm._rules.matching import Matcher
from localsvm._rules.rounding import to_conditions
from localsvm._rules.syntax import Condition
from localsvm._table import Schema, TrainingTable
from localsvm._typing import Flags, Seed

# On the pruning rows, a region's rate must be this many standard errors above the overall rate.
# A lower bar finds weaker regions, and more that are only noise.
_MIN_Z_SCORE = 2.5
# A smaller region is not worth a rule of its own.
_MIN_ROWS = 10
# Splits that may find nothing before the search ends, since one may just be unlucky.
_MAX_FAILURES = 3


@dataclass(frozen=True)
class Region:
    """The rows that meet some conditions. `str()` gives the conditions as rule text."""

    conditions: tuple[Condition, ...]
    schema: Schema

    def __str__(self) -> str:
        return " and ".join(map(str, self.conditions))

    def contains(self, X: Any) -> Flags:
        """Whether each row of `X` meets the conditions, (n_rows,)."""
        return Matcher(X, self.conditions, schema=self.schema).rows_meeting(self.conditions)


def find_regions(
    table: TrainingTable,
    target: Flags,
    *,
    max_regions: int = 5,
    max_conditions: int = 3,
    random_state: Seed = None,
) -> list[Region]:
    """Find regions where `target` is true more often than overall, each outside the earlier ones.

    `target` has shape (n_rows,). The regions are chosen on these rows, so measure them on others.
    """
    positive = np.array(target, np.bool_)
    if positive.all() or not positive.any():
        return []
    binned = BinnedTable(rank_columns(table), len(positive), table.grouping)
    rng, rate = make_generator(random_state), positive.mean()
    regions: list[Region] = []
    rows, n_failures = binned.all_rows, 0
    while len(regions) < max_regions and n_failures < _MAX_FAILURES:
        grow_rows, prune_rows = binned.split_grow_prune(rows, positive, rng)
        body: Body = binned.grow((), grow_rows, positive, max_conditions)
        n_covered, n_positive = binned.count_prefixes(body, prune_rows, positive)
        deviations = np.sqrt(rate * (1 - rate) * np.maximum(n_covered, 1))
        z_scores = (n_positive - rate * n_covered) / deviations
        z_scores[binned.count_prefixes(body, rows, positive)[0] < _MIN_ROWS] = 0
        if z_scores.max(initial=0) < _MIN_Z_SCORE:
            n_failures += 1
            continue
        body = body[: 1 + z_scores.argmax()]
        regions.append(Region(to_conditions(body, binned), table.schema))
        rows = remove_rows(rows, binned.covered_rows(body, rows))
    return regions
