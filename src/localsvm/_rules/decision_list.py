"""Parsed rules, and how they decide rows: by the first match, or by a vote."""

import re
import warnings
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from localsvm._rules.checking import (
    check_values,
    describe_unknown_class,
    warn_of_bypassed_locks,
    warn_of_unused_rules,
)
from localsvm._rules.jrip import is_jrip, parse_jrip
from localsvm._rules.matching import Matcher
from localsvm._rules.parser import parse_lines
from localsvm._rules.provenance import (
    are_counts_nested,
    has_fingerprint,
    matches_fingerprint,
    read_counts,
)
from localsvm._rules.syntax import Comparison, Condition, ExactMatch, Rule, Value, Vote
from localsvm._table import Schema, match_labels, read_labels
from localsvm.errors import RuleError, RuleWarning


class RuleScore(NamedTuple):
    """How one rule does on a labelled table.

    Attributes
    ----------
    rule : str
        The rule's text.
    n_matched : int
        Rows that meet its conditions. For `else`, the rows that it decides.
    n_decided : int
        Rows whose class it decides: those for which `RuleSet.apply` gives this rule.
    n_right : int
        Decided rows that have the rule's class.
    coverage : float
        The share of all rows that it decides.
    precision : float
        The share of decided rows that it gets right; NaN if it decides none.
    """

    rule: str
    n_matched: int
    n_decided: int
    n_right: int
    coverage: float
    precision: float


class RuleList:
    """What a `RuleSet` does, with the parts that other packages need and users do not.

    Where a method takes the `schema` of a training table, it finds and reads the columns of `X` as
    they were in that table.

    Parameters
    ----------
    text : rule text or JRip's output, of any length

    Attributes
    ----------
    rules : list of Rule, in the order that `apply` numbers them; the last is `else`
    is_vote : whether the matching rules vote; otherwise the first of them decides
    """

    def __init__(self, text: str) -> None:
        lines = re.split(r"\r\n?|\n", text.removeprefix("\ufeff").rstrip())
        self._lines = parse_jrip(lines) if is_jrip(lines) else parse_lines(lines)
        statements = [line.statement for line in self._lines]
        self.rules = [rule for rule in statements if isinstance(rule, Rule)]
        self.is_vote = Vote() in statements
        self.exact_columns = [exact.column for exact in statements if isinstance(exact, ExactMatch)]

    def __str__(self) -> str:
        return "\n".join(map(str, self._lines)).strip("\n") + "\n"

    @property
    def columns(self) -> list[str]:
        """The columns that the rules name, as they spell them."""
        return list(dict.fromkeys(each.name for test in self.conditions for each in test.columns))

    @property
    def labels(self) -> list[Value]:
        """The class of each rule, as the rules spell it."""
        return [rule.label.value for rule in self.rules]

    @property
    def are_locked(self) -> NDArray[np.bool_]:
        return np.array([rule.is_locked for rule in self.rules])

    @property
    def comments(self) -> list[tuple[list[str], list[str]]]:
        """For each rule, the comments above it and the one beside it. `else` has all the rest."""
        found: list[tuple[list[str], list[str]]] = [([], []) for _ in self.rules]
        n_passed = 0
        for line in self._lines:
            n_passed += (is_rule := isinstance(line.statement, Rule))
            if line.comment and (is_rule or n_passed == len(self.rules)):
                found[n_passed - 1][1].append(line.comment)
            elif line.comment:
                found[n_passed][0].append(line.comment)
        return found

    @property
    def tie_order(self) -> list[Value]:
        """The classes in the order that breaks a tied vote: that of `else`, then as they come."""
        return list(dict.fromkeys([self.rules[-1].label.value, *self.labels]))

    def class_indices(self, classes: NDArray[Any]) -> NDArray[np.intp]:
        """Each rule's index among `classes`, (n_rules,). An unknown class raises `RuleError`."""
        indices = match_labels(self.labels, classes)
        if indices.min() < 0:
            raise RuleError(describe_unknown_class(self.rules[indices.argmin()], classes))
        if self.are_locked.any():
            self._check_one_spelling(indices)
        return indices

    def _check_one_spelling(self, indices: NDArray[np.intp]) -> None:
        """A lock takes over only from rules that spell its class as it does."""
        first: dict[int, Rule] = {}
        for rule, index in zip(self.rules, indices.tolist(), strict=True):
            if (other := first.setdefault(index, rule)).label.value != rule.label.value:
                raise rule.location.error(
                    f"{rule.label} is the class that line {other.location.line} calls "
                    f"{other.label}. With locked rules, spell each class in one way."
                )

    def was_learned_from(self, X: Any) -> bool:
        """Whether a comment says that RIPPER learned these rules from the rows of `X`."""
        return matches_fingerprint((line.comment for line in self._lines), X)

    def counts_fit(self, X: Any, y: Any, schema: Schema) -> bool:
        """Whether the learned rules' comments count these very rows, give or take a few.

        Rules without such a comment, as those pasted in later, are left out.
        """
        counts = [read_counts(line.comment) for line in self._lines]
        if not any(counts) or self.is_vote:
            return False
        kept = (
            line
            for line, own in zip(self._lines, counts, strict=True)
            if own or not (isinstance(line.statement, Rule) and line.statement.conditions)
        )
        scores = RuleList("\n".join(map(str, kept))).evaluate(X, y, schema)
        recorded = np.ravel([own for own in counts if own])
        found = np.ravel([(score.n_right, score.n_decided - score.n_right) for score in scores])
        return len(recorded) == len(found) and are_counts_nested(recorded, found)

    def apply(self, X: Any, schema: Schema | None = None) -> NDArray[np.intp]:
        """The index of the rule that decides each row, (n_rows,)."""
        return self._decide(self.matcher(X, schema))

    def evaluate(self, X: Any, y: Any, schema: Schema | None = None) -> list[RuleScore]:
        """As `RuleSet.evaluate`."""
        matcher = self.matcher(X, schema)
        classes, labels = np.unique(read_labels(y, matcher.n_rows), return_inverse=True)
        indices, fired = match_labels(self.labels, classes), self._decide(matcher)
        if len(classes) and indices.min() < 0:
            message = describe_unknown_class(self.rules[indices.argmin()], classes)
            warnings.warn(message, RuleWarning, stacklevel=3)
        decided = np.bincount(fired, minlength=len(indices)).tolist()
        right = np.bincount(fired[indices[fired] == labels], minlength=len(indices)).tolist()
        matched = [int(matcher.rows_meeting(rule.conditions).sum()) for rule in self.rules[:-1]]
        counts = zip(self.rules, [*matched, decided[-1]], decided, right, strict=True)
        return [
            RuleScore(
                str(rule),
                n_matched,
                n_decided,
                n_right,
                coverage=n_decided / max(len(fired), 1),
                precision=n_right / n_decided if n_decided else np.nan,
            )
            for rule, n_matched, n_decided, n_right in counts
        ]

    def check(self, X: Any, y: Any = None) -> None:
        """As `RuleSet.check`."""
        matcher = self.matcher(X)
        if y is not None:
            self.class_indices(np.unique(read_labels(y, matcher.n_rows)))
        for condition in self.conditions:
            if isinstance(condition, Condition):
                check_values(condition, matcher.columns[condition.column])
        fired = self._decide(matcher)
        warn_of_unused_rules(self.rules, matcher, None if self.is_vote else fired)
        warn_of_bypassed_locks(self.rules, matcher, fired)

    @property
    def conditions(self) -> list[Condition | Comparison]:
        return [condition for rule in self.rules for condition in rule.conditions]

    @property
    def is_learned(self) -> bool:
        return has_fingerprint(line.comment for line in self._lines)

    def matcher(self, X: Any, schema: Schema | None = None) -> Matcher:
        return Matcher(X, self.conditions, self.exact_columns, schema, self.is_learned)

    def _decide(self, matcher: Matcher) -> NDArray[np.intp]:
        """A locked rule fires in place of an unlocked one of its class, so that its lock holds."""
        fired = self._combine(matcher)
        is_locked, labels = self.are_locked, np.array(self.labels, object)
        for index in np.flatnonzero(is_locked[:-1]).tolist():
            is_replaced = ~is_locked & (labels == labels[index])
            fired[is_replaced[fired] & matcher.rows_meeting(self.rules[index].conditions)] = index
        return fired

    def _combine(self, matcher: Matcher) -> NDArray[np.intp]:
        """The first rule that matches, or the first of the class that wins the vote."""
        indices = range(len(self.rules) - 1)
        if not self.is_vote:
            return self._first_match(matcher, indices)[0]
        fired, max_votes = self._first_match(matcher, ())
        for label in self.tie_order:
            of_class = [index for index in indices if self.rules[index].label.value == label]
            first, votes = self._first_match(matcher, of_class)
            fired = np.where(votes > max_votes, first, fired)
            max_votes = np.maximum(votes, max_votes)
        return fired

    def _first_match(
        self, matcher: Matcher, indices: Sequence[int]
    ) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
        """For each row, the first of these rules that matches, or `else`; and how many match."""
        first = np.full(matcher.n_rows, len(self.rules) - 1, np.intp)
        votes = np.zeros_like(first)
        for index in reversed(indices):
            meets = matcher.rows_meeting(self.rules[index].conditions)
            first[meets] = index
            votes += meets
        return first, votes
