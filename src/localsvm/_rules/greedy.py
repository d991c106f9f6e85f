"""Learns a limited number of rules, each chosen for the accuracy that it adds.

RIPPER's first few rules are a poor summary of its many: they serve the rarest class, and are small
and pure because later rules will cover the rest. Here each new rule goes to the top of the list,
for whichever class corrects most errors; then each rule is improved in its place.
"""

from typing import NamedTuple

import numpy as np

from localsvm._rules.growing import BinnedTable, Body, merge_bounds
from localsvm._rules.ripper import LearnedRule
from localsvm._typing import Flags, Ints

# A second pass refills the positions that revising the rules has freed. Each costs as much again.
_N_PASSES = 2
# Rules are grown on a sample, for speed: so few rules each cover many rows. All rows score them.
_MAX_GROW_ROWS = 30_000
# A rule is grown for each of this many classes with the most errors. More would take longer.
_MAX_CLASSES = 8


class _Candidate(NamedTuple):
    """A rule, and all the table's rows that meet its conditions."""

    rule: LearnedRule
    rows: Ints


def learn_greedy_rules(
    binned: BinnedTable,
    labels: Ints,
    rows: Ints,
    max_rules: int,
    max_conditions: int | None,
    rng: np.random.Generator,
) -> list[LearnedRule]:
    """Learn at most `max_rules` rules from `rows`. `labels`, (n_rows,), are class indices."""
    learner = _GreedyLearner(binned, labels, rows, max_conditions, rng)
    for _ in range(_N_PASSES):
        while len(learner.rules) < max_rules and learner.insert_best(0, None):
            pass
        for i in reversed(range(len(learner.rules))):
            learner.insert_best(i, learner.rules.pop(i))
    return [chosen.rule for chosen in learner.rules]


class _GreedyLearner:
    def __init__(
        self,
        binned: BinnedTable,
        labels: Ints,
        rows: Ints,
        max_conditions: int | None,
        rng: np.random.Generator,
    ) -> None:
        self.binned, self.labels, self.rows = binned, labels, rows
        self.max_conditions, self.rng = max_conditions, rng
        self.default = np.bincount(labels[rows]).argmax()
        self.rules: list[_Candidate] = []

    def insert_best(self, i: int, old: _Candidate | None) -> bool:
        """Insert the best of `old` and some new rules at i; False if none adds accuracy."""
        reaches, is_right = self._outcomes(i)
        errors = np.bincount(self.labels[reaches & ~is_right])
        worst = np.argsort(-errors, kind="stable")[: min(_MAX_CLASSES, np.count_nonzero(errors))]
        starts = [LearnedRule((), int(label)) for label in worst] + ([old.rule] if old else [])
        candidates = [old] if old else []
        for start, label in starts:
            positive = self.labels == label
            # Only these rows matter: a new rule corrects the misclassified rows of its class, and
            # breaks the correctly classified rows of the others.
            rows = np.flatnonzero(reaches & (positive != is_right)).astype(np.int32)
            if body := self._grow(start, rows, positive):
                covered = self.binned.covered_rows(body, self.binned.all_rows)
                candidates.append(_Candidate(LearnedRule(body, label), covered))

        def gain(candidate: _Candidate) -> int:
            rows = candidate.rows[reaches[candidate.rows]]
            return int(np.sum(self.labels[rows] == candidate.rule.label) - np.sum(is_right[rows]))

        best = max(candidates, key=gain, default=None)
        if best is None or gain(best) <= 0:
            return False
        self.rules.insert(i, best)
        return True

    def _outcomes(self, i: int) -> tuple[Flags, Flags]:
        """Which rows reach rule i, and which the rules from there on get right; (n_rows,) each."""
        reaches = np.zeros(len(self.labels), np.bool_)
        reaches[self.rows] = True
        for chosen in self.rules[:i]:
            reaches[chosen.rows] = False
        predicted = np.full_like(self.labels, self.default)
        for chosen in reversed(self.rules[i:]):
            predicted[chosen.rows] = chosen.rule.label
        return reaches, predicted == self.labels

    def _grow(self, start: Body, rows: Ints, positive: Flags) -> Body:
        """Extend `start` and prune it for accuracy. The result is empty if nothing gains."""
        binned = self.binned
        if len(rows) > _MAX_GROW_ROWS:
            rows = np.sort(self.rng.choice(rows, _MAX_GROW_ROWS, replace=False, shuffle=False))
        grow_rows, prune_rows = self.binned.split_grow_prune(rows, positive, self.rng)
        body = binned.grow(start, grow_rows, positive, self.max_conditions)
        if not body:
            return ()
        pruned, gain = binned.prune_for_accuracy(body, prune_rows, positive)
        return self._refit_conditions(merge_bounds(pruned), rows, positive) if gain > 0 else ()

    def _refit_conditions(self, body: Body, rows: Ints, positive: Flags) -> Body:
        """Choose each condition again for accuracy: FOIL's gain favours small, pure rules."""
        for condition in body:
            others = tuple(other for other in body if other != condition)
            covered = self.binned.covered_rows(others, rows)
            better = self.binned.best_condition(others, covered, positive, None, by_accuracy=True)
            body = merge_bounds((*others, better)) if better else others or body
        return body
