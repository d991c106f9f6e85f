"""Describes in a few short conditions where a 0/1 target is high."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from localsvm._rules.binning import rank_columns
from localsvm._rules.learning import make_generator
from localsvm._rules.matching import Matcher
from localsvm._rules.rounding import word
from localsvm._rules.search import Body, Search, split_rows, without
from localsvm._rules.syntax import Condition, Constant, Label, Rule
from localsvm._table import Schema
from localsvm._typing import Flags

# On rows that did not grow it, a region must lie this many standard errors above the mean.
_LEAST_SCORE = 2.5
# One unlucky split should not end the search.
_MOST_FAILURES = 3


@dataclass(frozen=True)
class Region:
    """`str()` gives its conditions as rule text."""

    conditions: tuple[Condition, ...]
    schema: Schema

    def __str__(self) -> str:
        return " and ".join(map(str, self.conditions))

    def contains(self, X: Any) -> Flags:
        return Matcher(X, self.conditions, schema=self.schema).rows_meeting(self.conditions)

    def as_rule(self, label: Label) -> str:
        """A line to paste into a rule file. `checking.as_labels` turns classes into labels."""
        return str(Rule(self.conditions, Constant(label)))


def find_regions(
    X: Any,
    target: Flags,
    *,
    schema: Schema | None = None,
    max_regions: int = 5,
    max_conditions: int = 3,
    min_rows: int = 10,
    random_state: Any = None,
) -> list[Region]:
    """Regions where `target` is true more often than overall, each found outside the earlier ones.

    `schema` is that of `X`, or of a table that holds its rows. Measure the regions on other rows.
    """
    schema = schema or Schema.infer(X)
    positive = np.array(target, np.bool_)
    if positive.all() or not positive.any():
        return []
    search = Search(rank_columns(X, schema), len(positive))
    random, rate = make_generator(random_state), positive.mean()
    regions: list[Region] = []
    rows, n_failures = search.all_rows, 0
    while len(regions) < max_regions and n_failures < _MOST_FAILURES:
        growing, pruning = split_rows(rows, positive, random)
        body: Body = search.grow((), growing, positive, max_conditions)
        t, p = search.count_prefixes(body, pruning, positive)
        scores = (p - rate * t) / np.sqrt(rate * (1 - rate) * np.maximum(t, 1))
        scores[search.count_prefixes(body, rows, positive)[0] < min_rows] = 0
        if scores.max(initial=0) < _LEAST_SCORE:
            n_failures += 1
            continue
        body = body[: 1 + scores.argmax()]
        regions.append(Region(word(body, search), schema))
        rows = without(rows, search.cover(body, rows))
    return regions
