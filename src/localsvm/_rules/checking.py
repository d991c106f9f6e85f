"""Checks that rules fit a table and its classes."""

import warnings
from collections.abc import Sequence
from itertools import compress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from localsvm._messages import inflect, plural, quote_some
from localsvm._rules.matching import Matcher, NumberColumn, TextColumn, closest_spelling
from localsvm._rules.syntax import Condition, Constant, ExactMatch, Label, Rule, as_text, quote_text
from localsvm.errors import RuleWarning

# An unknown value at least this similar to a known one, by difflib's ratio, is refused as a typo.
# Any other only gives a warning, since this table may just lack it.
_MIN_TYPO_SIMILARITY = 0.6


def as_labels(classes: NDArray[Any]) -> list[Label]:
    """A table's classes as the Python numbers, booleans or strings that rule text can hold."""
    if classes.dtype.kind in "biuf":
        return list(classes.tolist())
    return [str(label) for label in classes]


def describe_unknown_class(rule: Rule, classes: NDArray[Any]) -> str:
    """The message for a rule whose class is not among `classes`."""
    spellings = [as_text(label) for label in as_labels(classes)]
    near = closest_spelling(as_text(rule.label.value), spellings) or ""
    return rule.label.location.prefix(
        f"the table has no class {rule.label}. The nearest is {quote_text(near)}; "
        f"its classes are {quote_some(spellings, 10)}."
    )


def check_values(condition: Condition, column: NumberColumn | TextColumn) -> None:
    """Raise `RuleError` for a value of the wrong kind or a likely typo; warn of doubtful ones."""
    for constant in condition.constants:
        if isinstance(column, NumberColumn):
            column.check_kind(condition, constant)
        elif isinstance(constant.value, str):
            _check_word(condition, constant, column)
        elif not column.can_hold(constant.value):
            example = quote_text(column.cells.texts[0][:60])
            raise constant.location.error(
                f"column {quote_text(condition.column)} holds values such as {example}, "
                f"which cannot be compared with {constant}."
            )


def _check_word(condition: Condition, constant: Constant, column: TextColumn) -> None:
    word, name, texts = str(constant.value), quote_text(condition.column), column.cells.texts
    equal = list(compress(texts, column.texts_equal_to(word)))
    if len(equal) > 1:
        _warn(
            constant.location.prefix(
                f"{constant} matches {quote_some(equal)} in column {name}. To tell them "
                f"apart, put the line '{ExactMatch(condition.column)}' before the rules."
            )
        )
    elif texts and not equal:
        near = closest_spelling(word, texts) or ""
        problem = f"column {name} has no value {constant}. The nearest is {quote_text(near)}."
        # In `in ("Type B", "Type C")`, an unknown "Type C" is not a typo for "Type B".
        listed = [other.value for other in condition.constants]
        if near not in listed and closest_spelling(word, [near], _MIN_TYPO_SIMILARITY):
            raise constant.location.error(problem)
        _warn(constant.location.prefix(problem))


def warn_of_unused_rules(
    rules: Sequence[Rule], matcher: Matcher, fired: NDArray[Any] | None
) -> None:
    """Warn of rules that match no row, or only rows that earlier rules decide.

    `fired`, (n_rows,), is each row's first matching rule. It is None if the rules vote.
    """
    for i, rule in enumerate(rules[:-1]):
        meets = matcher.rows_meeting(rule.conditions)
        if not meets.any():
            _warn(rule.location.prefix(f"this rule matches no row of the table: {rule}"))
        elif fired is not None and i not in fired[meets]:
            lines = [str(rules[earlier].location.line) for earlier in np.unique(fired[meets])]
            _warn(
                rule.location.prefix(
                    f"this rule is shadowed: every row that it matches is decided earlier, in "
                    f"{inflect(len(lines), 'line')} {', '.join(lines)}: {rule}"
                )
            )


def warn_of_bypassed_locks(rules: Sequence[Rule], matcher: Matcher, fired: NDArray[Any]) -> None:
    """Warn of locked rules that match rows to which an unlocked rule gives another class."""
    is_unlocked = np.array([not rule.is_locked for rule in rules])[fired]
    for rule in (rule for rule in rules[:-1] if rule.is_locked):
        if len(others := fired[is_unlocked & matcher.rows_meeting(rule.conditions)]):
            _warn(
                rule.location.prefix(
                    f"this lock does not hold on {plural(len(others), 'row')} that it matches, as "
                    f"a rule that is not locked, such as that in line "
                    f"{rules[others[0]].location.line}, gives another class: {rule}"
                )
            )


def _warn(message: str) -> None:
    warnings.warn(message, RuleWarning, stacklevel=2)
