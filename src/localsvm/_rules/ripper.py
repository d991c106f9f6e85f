"""RIPPER (Cohen, *Fast Effective Rule Induction*, 1995), as Weka's JRip does it.

Rules are added and kept by their description length: the bits that it takes to state the rules and
then the rows that they get wrong.
"""

from math import log2
from typing import NamedTuple

import numpy as np

from localsvm._rules.growing import BinnedTable, Body, merge_bounds, remove_rows
from localsvm._typing import Flags, Ints

# Cohen's RIPPER2, and JRip's default. Each further pass would regrow every rule twice.
_N_OPTIMIZATION_PASSES = 2
# No more rules are added once the description is this much longer than its shortest, as in JRip.
_MAX_SURPLUS_BITS = 64


class LearnedRule(NamedTuple):
    """A rule's conditions, and the index of its class."""

    body: Body
    label: int


class TooManyRulesError(Exception):
    """Stops a run of RIPPER whose result would be too long to use."""


def learn_ripper_rules(
    binned: BinnedTable,
    labels: Ints,
    rows: Ints,
    max_conditions: int | None,
    rule_limit: float,
    rng: np.random.Generator,
) -> list[LearnedRule]:
    """Learn rules for each class from the rarest on. The commonest is left to `else`.

    `labels`, (n_rows,), are class indices, and `rows` are those to learn from. Exceeding
    `rule_limit` raises `TooManyRulesError`.
    """
    sizes = np.bincount(labels[rows])
    order = np.lexsort([np.bincount(labels), sizes])  # In a balanced sample, all sizes tie.
    rules: list[LearnedRule] = []
    for i, label in enumerate(order[:-1]):
        positive = labels == label
        if positive[rows].any():
            class_share = sizes[label] / sizes[order[i:]].sum()
            learner = _ClassLearner(binned, rows, positive, class_share, max_conditions, rng)
            learner.learn(rule_limit - len(rules))
            rules += [LearnedRule(rule.body, int(label)) for rule in learner.rules]
            rows = learner.uncovered()
    return rules


class _Candidate(NamedTuple):
    """A rule's conditions, the rows that it covers, and its own description length."""

    body: Body
    rows: Ints
    bits: float


class _ClassLearner:
    """Learns the rules of one class, and keeps the counts that their description length needs."""

    def __init__(
        self,
        binned: BinnedTable,
        rows: Ints,
        positive: Flags,
        class_share: float,
        max_conditions: int | None,
        rng: np.random.Generator,
    ) -> None:
        self.binned, self.rows, self.positive = binned, rows, positive
        self.class_share, self.max_conditions, self.rng = class_share, max_conditions, rng
        self.rules: list[_Candidate] = []
        self.n_possible_conditions = binned.count_conditions()
        self.n_positive = np.count_nonzero(positive[rows])
        self.times_covered = np.zeros(len(positive), np.int32)
        self.n_covered = self.n_right = 0

    def learn(self, rule_limit: float) -> None:
        self._add_rules(rule_limit)
        for _ in range(_N_OPTIMIZATION_PASSES):
            self._optimize()
            self._add_rules(rule_limit)
            self._delete_rules()

    def uncovered(self) -> Ints:
        return self.rows.compress(self.times_covered[self.rows] == 0)

    def _add_rules(self, rule_limit: float) -> None:
        """Grow and prune new rules, until one is mostly wrong or makes the description too long."""
        bits = sum(rule.bits for rule in self.rules)
        shortest = bits + self._error_bits()
        while self.n_right < self.n_positive:
            rows = self.uncovered()
            grow_rows, prune_rows = self.binned.split_grow_prune(rows, self.positive, self.rng)
            body = self.binned.grow((), grow_rows, self.positive, self.max_conditions)
            if not body:
                return
            n_covered, n_positive = self.binned.count_prefixes(body, prune_rows, self.positive)
            rule = self._candidate(body[: 1 + np.argmax((n_positive + 1) / (n_covered + 2))])
            n_new, n_right = self._count_new(rule)
            bits += rule.bits
            length = bits + self._error_bits(n_new, n_right)
            if 2 * n_right <= n_new or length > shortest + _MAX_SURPLUS_BITS:
                return
            shortest = min(shortest, length)
            self._insert(len(self.rules), rule)
            if len(self.rules) > rule_limit:
                raise TooManyRulesError

    def _optimize(self) -> None:
        """Replace each rule by an extension of it, or by a new rule, if that saves bits."""
        rows = self.rows
        for i in range(len(self.rules)):
            old = self._remove(i)
            grow_rows, prune_rows = self.binned.split_grow_prune(rows, self.positive, self.rng)
            # A row that a later rule covers gets this class whatever this rule does.
            prune_rows = prune_rows[self.times_covered[prune_rows] == 0]
            candidates = [old]
            for start in (old.body, ()):
                if body := self.binned.grow(start, grow_rows, self.positive, self.max_conditions):
                    pruned, _ = self.binned.prune_for_accuracy(body, prune_rows, self.positive)
                    candidates.append(self._candidate(pruned))
            best = min(candidates, key=self._added_bits)
            self._insert(i, best)
            rows = remove_rows(rows, self.binned.covered_rows(best.body, rows))

    def _delete_rules(self) -> None:
        """Drop the rules that do not shorten the description, or are mostly wrong."""
        for i in reversed(range(len(self.rules))):
            rule = self._remove(i)
            n_new, n_right = self._count_new(rule)
            if self._added_bits(rule) < 0 and 2 * n_right > n_new:
                self._insert(i, rule)

    def _candidate(self, body: Body) -> _Candidate:
        bits = rule_bits(len(merge_bounds(body)), self.n_possible_conditions)
        return _Candidate(body, self.binned.covered_rows(body, self.rows), bits)

    def _count_new(self, rule: _Candidate) -> tuple[int, int]:
        """The rows, and positive rows, that no rule but this one would cover."""
        new = rule.rows[self.times_covered[rule.rows] == 0]
        return len(new), int(np.count_nonzero(self.positive[new]))

    def _added_bits(self, rule: _Candidate) -> float:
        return rule.bits + self._error_bits(*self._count_new(rule)) - self._error_bits()

    def _error_bits(self, n_new: int = 0, n_new_right: int = 0) -> float:
        covered, right = self.n_covered + n_new, self.n_right + n_new_right
        uncovered, false_negatives = len(self.rows) - covered, int(self.n_positive - right)
        return error_bits(covered, uncovered, covered - right, false_negatives, self.class_share)

    def _insert(self, i: int, rule: _Candidate) -> None:
        n_new, n_right = self._count_new(rule)
        self.n_covered, self.n_right = self.n_covered + n_new, self.n_right + n_right
        self.times_covered[rule.rows] += 1
        self.rules.insert(i, rule)

    def _remove(self, i: int) -> _Candidate:
        rule = self.rules.pop(i)
        self.times_covered[rule.rows] -= 1
        n_new, n_right = self._count_new(rule)
        self.n_covered, self.n_right = self.n_covered - n_new, self.n_right - n_right
        return rule


def rule_bits(n_conditions: int, n_possible_conditions: int) -> float:
    """The description length of a rule that picks `n_conditions` of the possible ones."""
    k, n = n_conditions, max(n_possible_conditions, n_conditions)
    length = log2(k) + (2 * log2(log2(k)) if k > 1 else 0)
    # Halved, as in the paper, because many of the possible conditions are redundant.
    return (length + _subset_bits(n, k, k / n)) / 2


def error_bits(
    covered: int, uncovered: int, false_positives: int, false_negatives: int, class_share: float
) -> float:
    """The description length of the errors among the `covered` and the `uncovered` rows.

    `class_share`, the class's share of the rows, serves as the expected share of false positives
    among the errors.
    """
    errors = false_positives + false_negatives
    if covered > uncovered:
        rates = class_share * errors / covered, false_negatives / max(uncovered, 1)
    else:
        rates = false_positives / max(covered, 1), (1 - class_share) * errors / uncovered
    return (
        log2(covered + uncovered + 1)
        + _subset_bits(covered, false_positives, rates[0])
        + _subset_bits(uncovered, false_negatives, rates[1])
    )


def _subset_bits(n: int, k: int, rate: float) -> float:
    """The bits needed to pick k of n things, each of which is picked with probability `rate`."""
    rate = min(max(rate, 1e-12), 1 - 1e-12)
    return -k * log2(rate) - (n - k) * log2(1 - rate)
