"""Spends a limited number of rules where they gain most accuracy.

RIPPER's first few rules are a poor summary of its many: they serve the rarest class, and are small
and pure because later rules will cover the rest. Here each new rule goes to the top of the list,
for whichever class mends most errors; then each rule is improved in its place.
"""

from typing import NamedTuple

import numpy as np

from localsvm._rules.ripper import Learned
from localsvm._rules.search import Body, Search, merged, split_rows
from localsvm._typing import Flags, Ints

_REVISIONS = 2
# Rules are grown on a sample, as the few that a budget allows are large; all rows judge them.
_MOST_ROWS = 30_000
# Of the classes with most errors, how many compete for each rule.
_MOST_CLASSES = 8


class _Placed(NamedTuple):
    rule: Learned
    rows: Ints


def spend_rules(
    search: Search,
    labels: Ints,
    max_rules: int,
    max_conditions: int | None,
    random: np.random.Generator,
) -> list[Learned]:
    spender = _Spender(search, labels, max_conditions, random)
    for _ in range(_REVISIONS):
        while len(spender.placed) < max_rules and spender.fill(0, None):
            pass
        for i in reversed(range(len(spender.placed))):
            spender.fill(i, spender.placed.pop(i))
    return [placed.rule for placed in spender.placed]


class _Spender:
    def __init__(
        self, search: Search, labels: Ints, max_conditions: int | None, random: np.random.Generator
    ) -> None:
        self.search, self.labels = search, labels
        self.max_conditions, self.random = max_conditions, random
        self.default = np.bincount(labels).argmax()
        self.placed: list[_Placed] = []

    def fill(self, i: int, old: _Placed | None) -> bool:
        """Put the best rule to be found at place i, unless none gains anything there."""
        reaches, is_right = self._outcomes(i)
        errors = np.bincount(self.labels[reaches & ~is_right])
        worst = np.argsort(-errors, kind="stable")[: min(_MOST_CLASSES, np.count_nonzero(errors))]
        starts = [Learned((), int(label)) for label in worst] + ([old.rule] if old else [])
        rivals = [old] if old else []
        for start, label in starts:
            positive = self.labels == label
            # A rule mends the wrong rows of its class and spoils the right rows of the others.
            rows = np.flatnonzero(reaches & (positive != is_right)).astype(np.int32)
            if body := self._grow(start, rows, positive):
                rivals.append(
                    _Placed(Learned(body, label), self.search.cover(body, self.search.all_rows))
                )

        def gain(rival: _Placed) -> int:
            rows = rival.rows[reaches[rival.rows]]
            return int(np.sum(self.labels[rows] == rival.rule.label) - np.sum(is_right[rows]))

        best = max(rivals, key=gain, default=None)
        if best is None or gain(best) <= 0:
            return False
        self.placed.insert(i, best)
        return True

    def _outcomes(self, i: int) -> tuple[Flags, Flags]:
        """Which rows reach place i, and which the rules from there on get right."""
        reaches = np.ones(len(self.labels), np.bool_)
        for placed in self.placed[:i]:
            reaches[placed.rows] = False
        predicted = np.full_like(self.labels, self.default)
        for placed in reversed(self.placed[i:]):
            predicted[placed.rows] = placed.rule.label
        return reaches, predicted == self.labels

    def _grow(self, start: Body, rows: Ints, positive: Flags) -> Body:
        search = self.search
        if len(rows) > _MOST_ROWS:
            rows = np.sort(self.random.choice(rows, _MOST_ROWS, replace=False, shuffle=False))
        growing, pruning = split_rows(rows, positive, self.random)
        body = search.grow(start, growing, positive, self.max_conditions)
        if not body:
            return ()
        t, p = search.count_prefixes(body, pruning, positive)
        if np.max(2 * p - t) <= 0:
            return ()
        return self._loosen(merged(body[: 1 + np.argmax(2 * p - t)]), rows, positive)

    def _loosen(self, body: Body, rows: Ints, positive: Flags) -> Body:
        """Choose each test anew, given the others: FOIL's gain chose it for purity, not size."""
        for test in body:
            others = tuple(other for other in body if other != test)
            covered = self.search.cover(others, rows)
            better = self.search.best_test(others, covered, positive, None, by_accuracy=True)
            body = merged((*others, better)) if better else others or body
        return body
