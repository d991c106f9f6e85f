"""Checks that rules fit a table and its classes."""

import warnings
from collections.abc import Sequence
from itertools import compress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from localsvm._messages import quote_some
from localsvm._rules.matching import Matcher, NumberColumn, TextColumn, nearest
from localsvm._rules.syntax import Condition, Constant, Exact, Label, Rule, as_text, quote

# A value this like one of the table's is taken for a slip; any other may just be absent here.
_LIKENESS_OF_A_SLIP = 0.6


def as_labels(classes: NDArray[Any]) -> list[Label]:
    """A table's classes as rule text can name them."""
    if classes.dtype.kind in "biuf":
        return list(classes.tolist())
    return [str(label) for label in classes]


def describe_unknown_class(rule: Rule, classes: NDArray[Any]) -> str:
    spellings = [as_text(label) for label in as_labels(classes)]
    near = nearest(as_text(rule.label.value), spellings) or ""
    return rule.label.place.say(
        f"the table has no class {rule.label}. The nearest is {quote(near)}; "
        f"its classes are {quote_some(spellings, 10)}."
    )


def check_values(condition: Condition, column: NumberColumn | TextColumn) -> None:
    for constant in condition.constants:
        if isinstance(column, NumberColumn):
            column.check_kind(condition, constant)
        elif isinstance(constant.value, str):
            _check_word(condition, constant, column)
        elif not column.can_hold(constant.value):
            raise constant.place.error(
                f"column {quote(condition.column)} holds values such as "
                f"{quote(column.cells.texts[0][:60])}, which cannot be compared with {constant}."
            )


def _check_word(condition: Condition, constant: Constant, column: TextColumn) -> None:
    word, name, texts = str(constant.value), quote(condition.column), column.cells.texts
    equal = list(compress(texts, column.texts_equal_to(word)))
    if len(equal) > 1:
        _warn(
            constant.place.say(
                f"{constant} matches {quote_some(equal)} in column {name}. To tell them "
                f"apart, put the line '{Exact(condition.column)}' before the rules."
            )
        )
    elif texts and not equal:
        near = nearest(word, texts) or ""
        problem = f"column {name} has no value {constant}. The nearest is {quote(near)}."
        # "Type C" is no slip for a "Type B" that stands in the same list.
        listed = [other.value for other in condition.constants]
        if near not in listed and nearest(word, [near], _LIKENESS_OF_A_SLIP):
            raise constant.place.error(problem)
        _warn(constant.place.say(problem))


def warn_of_unused_rules(
    rules: Sequence[Rule], matcher: Matcher, fired: NDArray[Any] | None
) -> None:
    """`fired` is each row's first matching rule; in a vote, where none shadows another, None."""
    for i, rule in enumerate(rules[:-1]):
        meets = matcher.rows_meeting(rule.conditions)
        if not meets.any():
            _warn(rule.place.say(f"this rule matches no row of the table: {rule}"))
        elif fired is not None and i not in fired[meets]:
            lines = [str(rules[earlier].place.line) for earlier in np.unique(fired[meets])]
            _warn(
                rule.place.say(
                    f"this rule is shadowed: every row that it matches is decided earlier, in "
                    f"line{'s' * (len(lines) > 1)} {', '.join(lines)}: {rule}"
                )
            )


def _warn(message: str) -> None:
    warnings.warn(message, stacklevel=2)
