"""RIPPER (Cohen, *Fast Effective Rule Induction*, 1995), as Weka's JRip does it."""

from typing import NamedTuple

import numpy as np

from localsvm._rules.description_length import error_bits, rule_bits
from localsvm._rules.search import Body, Search, merged, split_rows, without
from localsvm._typing import Flags, Ints

_OPTIMISATIONS = 2
# How far the description may grow beyond its best before no more rules are added.
_SURPLUS_BITS = 64


class Learned(NamedTuple):
    body: Body
    label: int


class TooManyRules(Exception):
    pass


def learn_rules(
    search: Search,
    labels: Ints,
    max_conditions: int | None,
    give_up_at: float,
    random: np.random.Generator,
) -> list[Learned]:
    """Rules for each class from the rarest on; the commonest is left to the default."""
    sizes = np.bincount(labels)
    order = np.argsort(sizes, kind="stable")
    rules: list[Learned] = []
    rows = search.all_rows
    for i, label in enumerate(order[:-1]):
        positive = labels == label
        if positive[rows].any():
            share = sizes[label] / sizes[order[i:]].sum()
            cover = _ClassCover(search, rows, positive, share, max_conditions, random)
            cover.learn(give_up_at - len(rules))
            rules += [Learned(rule.body, int(label)) for rule in cover.rules]
            rows = cover.uncovered()
    return rules


class _Rule(NamedTuple):
    body: Body
    rows: Ints
    bits: float


class _ClassCover:
    """The rules for one class, and the counts that their description length needs."""

    def __init__(
        self,
        search: Search,
        rows: Ints,
        positive: Flags,
        share: float,
        max_conditions: int | None,
        random: np.random.Generator,
    ) -> None:
        self.search, self.rows, self.positive, self.share = search, rows, positive, share
        self.max_conditions, self.random = max_conditions, random
        self.rules: list[_Rule] = []
        self.n_possible = search.count_conditions()
        self.n_positive = np.count_nonzero(positive[rows])
        self.times_covered = np.zeros(len(positive), np.int32)
        self.n_covered = self.n_right = 0

    def learn(self, give_up_at: float) -> None:
        self._add_rules(give_up_at)
        for _ in range(_OPTIMISATIONS):
            self._optimise()
            self._add_rules(give_up_at)
            self._delete_rules()

    def uncovered(self) -> Ints:
        return self.rows.compress(self.times_covered[self.rows] == 0)

    def _add_rules(self, give_up_at: float) -> None:
        bits = sum(rule.bits for rule in self.rules)
        shortest = bits + self._error_bits()
        while self.n_right < self.n_positive:
            rows = self.uncovered()
            growing, pruning = split_rows(rows, self.positive, self.random)
            body = self.search.grow((), growing, self.positive, self.max_conditions)
            if not body:
                return
            t, p = self.search.count_prefixes(body, pruning, self.positive)
            rule = self._rule(body[: 1 + np.argmax((p + 1) / (t + 2))])
            n_new, n_right = self._count_new(rule)
            bits += rule.bits
            length = bits + self._error_bits(n_new, n_right)
            if 2 * n_right <= n_new or length > shortest + _SURPLUS_BITS:
                return
            shortest = min(shortest, length)
            self._insert(len(self.rules), rule)
            if len(self.rules) > give_up_at:
                raise TooManyRules

    def _optimise(self) -> None:
        rows = self.rows
        for i in range(len(self.rules)):
            old = self._remove(i)
            growing, pruning = split_rows(rows, self.positive, self.random)
            # A row that a later rule covers gets this class whatever this rule does.
            pruning = pruning[self.times_covered[pruning] == 0]
            rivals = [old]
            for start in (old.body, ()):
                if body := self.search.grow(start, growing, self.positive, self.max_conditions):
                    t, p = self.search.count_prefixes(body, pruning, self.positive)
                    rivals.append(self._rule(body[: 1 + np.argmax(2 * p - t)]))
            best = min(rivals, key=self._added_bits)
            self._insert(i, best)
            rows = without(rows, self.search.cover(best.body, rows))

    def _delete_rules(self) -> None:
        for i in reversed(range(len(self.rules))):
            rule = self._remove(i)
            n_new, n_right = self._count_new(rule)
            if self._added_bits(rule) < 0 and 2 * n_right > n_new:
                self._insert(i, rule)

    def _rule(self, body: Body) -> _Rule:
        bits = rule_bits(len(merged(body)), self.n_possible)
        return _Rule(body, self.search.cover(body, self.rows), bits)

    def _count_new(self, rule: _Rule) -> tuple[int, int]:
        """The rows, and positive rows, that no rule but this one would cover."""
        new = rule.rows[self.times_covered[rule.rows] == 0]
        return len(new), int(np.count_nonzero(self.positive[new]))

    def _added_bits(self, rule: _Rule) -> float:
        return rule.bits + self._error_bits(*self._count_new(rule)) - self._error_bits()

    def _error_bits(self, n_new: int = 0, n_new_right: int = 0) -> float:
        covered, right = self.n_covered + n_new, self.n_right + n_new_right
        uncovered, missed = len(self.rows) - covered, int(self.n_positive - right)
        return error_bits(covered, uncovered, covered - right, missed, self.share)

    def _insert(self, i: int, rule: _Rule) -> None:
        n_new, n_right = self._count_new(rule)
        self.n_covered, self.n_right = self.n_covered + n_new, self.n_right + n_right
        self.times_covered[rule.rows] += 1
        self.rules.insert(i, rule)

    def _remove(self, i: int) -> _Rule:
        rule = self.rules.pop(i)
        self.times_covered[rule.rows] -= 1
        n_new, n_right = self._count_new(rule)
        self.n_covered, self.n_right = self.n_covered - n_new, self.n_right - n_right
        return rule
