"""Rules as data."""

import re
import warnings
from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from localsvm._rules import checking
from localsvm._rules.jrip import is_jrip, parse_jrip
from localsvm._rules.matching import Matcher
from localsvm._rules.parsing import parse_lines
from localsvm._rules.provenance import bears_fingerprint
from localsvm._rules.syntax import Exact, Rule, Value, Vote
from localsvm._table import Schema, read_labels
from localsvm.errors import RuleError

MAX_CHARACTERS = 1_000_000


class RuleScore(NamedTuple):
    """How one rule does on a table.

    Attributes
    ----------
    rule : str
    n_matched : int
        Rows that meet the conditions. For `else`, those that it decides.
    n_decided : int
        Rows for which this is the rule that fires.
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


class RuleSet:
    """Classification rules that a person can read and edit. `str()` gives their text.

    >>> rules = RuleSet.parse('''
    ... if x0 > 60 and x1 in ("red", "blue") then "Yes"  # comments are kept
    ... else "No"
    ... ''')
    >>> rules.predict([[70, "red"], [None, "red"]]).tolist()
    ['Yes', 'No']
    >>> print(rules.to_sql())
    CASE WHEN "x0" > 60 AND "x1" IN ('red', 'blue') THEN 'Yes' ELSE 'No' END
    """

    def __init__(self, text: str) -> None:
        if not isinstance(text, str):
            raise RuleError(
                f"Rules are read from text, not from {type(text).__name__}. For a file, pass "
                'Path(name).read_text(encoding="utf-8").'
            )
        if len(text) > MAX_CHARACTERS:
            raise RuleError(
                f"The rules have {len(text):,} characters, and the limit is {MAX_CHARACTERS:,}. "
                "Is this a rule file?"
            )
        self._read(text)

    @classmethod
    def parse(cls, text: str) -> Self:
        """Read rule text, or the output of Weka's JRip. Raises `RuleError` with line and column."""
        return cls(text)

    def predict(self, X: Any) -> NDArray[Any]:
        """The class of each row, as the rules spell it."""
        labels = [rule.label.value for rule in self._rules]
        # NumPy would round whole numbers beyond 63 bits.
        is_huge = any(isinstance(label, int) and abs(label) >= 2**63 for label in labels)
        return np.array(labels, object if is_huge else None)[self.apply(X)]

    def apply(self, X: Any) -> NDArray[np.intp]:
        """The rule that fires for each row, counted from 0; `else` is the last.

        In a vote, it is the first matching rule of the class that wins.
        """
        return self._apply(X)

    def evaluate(self, X: Any, y: Any) -> list[RuleScore]:
        """Coverage and precision of each rule, `else` included, on any labelled table."""
        return self._evaluate(X, y)

    def check(self, X: Any, y: Any = None) -> None:
        """Check the rules against a table and its labels.

        Raises `RuleError` for a misspelt column, value or class. Warns of rules that match no row,
        or that earlier rules shadow.
        """
        matcher = self._matcher(X)
        if y is not None:
            self._class_indices(np.unique(read_labels(y, matcher.n_rows)))
        for rule in self._rules:
            for condition in rule.conditions:
                checking.check_values(condition, matcher.columns[condition.column])
        fired = None if self._votes else self._fire(matcher)
        checking.warn_of_idle_rules(self._rules, matcher, fired)

    def to_sql(self, dialect: str = "sqlite") -> str:
        """A `CASE` expression for any dialect of sqlglot: "postgres", "mysql", "tsql" and so on."""
        from localsvm._rules.sql import write_sql  # sqlglot is slow to import.

        return write_sql(self._rules, self._candidates() if self._votes else None, dialect)

    def __str__(self) -> str:
        return "\n".join(map(str, self._lines)).strip("\n") + "\n"

    def __repr__(self) -> str:
        n_rules = len(self._rules) - 1
        return f"<RuleSet of {n_rules} rule{'s' * (n_rules != 1)} and 'else'>"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, RuleSet) and str(self) == str(other)

    def __hash__(self) -> int:
        return hash(str(self))

    @classmethod
    def _of_any_size(cls, text: str) -> Self:
        rules = cls.__new__(cls)
        rules._read(text)
        return rules

    def _read(self, text: str) -> None:
        lines = re.split(r"\r\n?|\n", text.removeprefix("\ufeff").rstrip())
        self._lines = parse_jrip(lines) if is_jrip(lines) else parse_lines(lines)
        statements = [line.statement for line in self._lines]
        #: In the order that `apply` counts them.
        self._rules = [rule for rule in statements if isinstance(rule, Rule)]
        self._exact = [exact.column for exact in statements if isinstance(exact, Exact)]
        self._votes = Vote() in statements

    @property
    def _columns(self) -> list[str]:
        """The columns that the rules name, as they spell them."""
        return list(dict.fromkeys(c.column for rule in self._rules for c in rule.conditions))

    def _class_indices(self, classes: NDArray[Any]) -> NDArray[np.intp]:
        """The index of each rule's class among a table's `classes`, or a `RuleError`."""
        indices = checking.find_classes(self._rules, classes)
        if indices.min() < 0:
            raise RuleError(checking.describe_unknown_class(self._rules[indices.argmin()], classes))
        return indices

    def _was_learned_from(self, X: Any) -> bool:
        """Whether a comment says that RIPPER learned these rules from the rows of `X`."""
        return bears_fingerprint((line.comment for line in self._lines), X)

    def _apply(self, X: Any, schema: Schema | None = None) -> NDArray[np.intp]:
        """With a `schema`, columns are found and read as in the table that it came from."""
        return self._fire(self._matcher(X, schema))

    def _evaluate(self, X: Any, y: Any, schema: Schema | None = None) -> list[RuleScore]:
        matcher = self._matcher(X, schema)
        classes, labels = np.unique(read_labels(y, matcher.n_rows), return_inverse=True)
        indices, fired = checking.find_classes(self._rules, classes), self._fire(matcher)
        if len(classes) and indices.min() < 0:
            stranger = self._rules[indices.argmin()]
            warnings.warn(checking.describe_unknown_class(stranger, classes), stacklevel=3)
        decided = np.bincount(fired, minlength=len(indices)).tolist()
        right = np.bincount(fired[indices[fired] == labels], minlength=len(indices)).tolist()
        matched = [int(matcher.rows_meeting(rule.conditions).sum()) for rule in self._rules[:-1]]
        return [
            RuleScore(str(rule), m, d, r, d / max(len(fired), 1), r / d if d else np.nan)
            for rule, m, d, r in zip(
                self._rules, [*matched, decided[-1]], decided, right, strict=True
            )
        ]

    def _matcher(self, X: Any, schema: Schema | None = None) -> Matcher:
        conditions = (condition for rule in self._rules for condition in rule.conditions)
        return Matcher(X, conditions, self._exact, schema)

    def _candidates(self) -> list[Value]:
        """The classes in the order that breaks a tied vote: that of `else`, then as they come."""
        return list(dict.fromkeys(rule.label.value for rule in [self._rules[-1], *self._rules]))

    def _fire(self, matcher: Matcher) -> NDArray[np.intp]:
        numbers = range(len(self._rules) - 1)
        if not self._votes:
            return self._first_match(matcher, numbers)[0]
        fired, most = self._first_match(matcher, ())
        for label in self._candidates():
            own = [number for number in numbers if self._rules[number].label.value == label]
            first, votes = self._first_match(matcher, own)
            fired, most = np.where(votes > most, first, fired), np.maximum(votes, most)
        return fired

    def _first_match(
        self, matcher: Matcher, numbers: Sequence[int]
    ) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
        """For each row, the first of these rules that matches, or `else`; and how many match."""
        first = np.full(matcher.n_rows, len(self._rules) - 1, np.intp)
        votes = np.zeros_like(first)
        for number in reversed(numbers):
            meets = matcher.rows_meeting(self._rules[number].conditions)
            first[meets] = number
            votes += meets
        return first, votes
