"""Reads the rules that Weka's JRip prints, alone or amid the rest of its output.

    (age >= 31.5) and (status = 0<=X<200) => class=yes (40.0/3.0)
     => class=no (160.0/12.0)

Weka quotes nothing, so names and values may hold operators and brackets. It rounds thresholds to
six decimals, and prints dates as milliseconds; `matching.py` warns where a table shows either.
"""

import re
import unicodedata
import warnings
from decimal import Decimal
from typing import cast

from localsvm._rules.parser import read_number
from localsvm._rules.syntax import Condition, Constant, ExactMatch, Line, Location, Operator, Rule
from localsvm.errors import RuleWarning

_HEADING = "JRIP rules:"
_COUNTS = re.compile(r" \([0-9.E]++/[0-9.E]++\)$")
_RULE = re.compile(r"(?:\((.*)\) )?=> [^=]*+=(.*)")
_BOUND = re.compile(r" ([<>]=) (-?[0-9]++(?:\.[0-9]++)?(?:E-?[0-9]++)?)$")
_AND = ") and ("
#: The most by which a printed threshold differs from Weka's own.
MAX_ROUNDING = 5e-7


def is_jrip(lines: list[str]) -> bool:
    """Whether this is JRip's output. Valid rule text never has its heading, or starts like it."""
    first = next((text for line in lines if (text := line.strip()) and text[0] != "#"), "")
    return _is_rule(first) or any(line.strip() == _HEADING for line in lines)


def parse_jrip(lines: list[str]) -> list[Line]:
    """Read JRip's rules up to its default rule. Each rule's counts become its comment."""
    start = next((i + 1 for i, line in enumerate(lines) if line.strip() == _HEADING), 0)
    found: list[Line] = []
    for number, line in enumerate(lines[start:], start + 1):
        text = line.strip()
        if text.startswith("#"):
            found.append(Line(comment=text))
        elif text.strip("="):
            found.append(_parse_rule(text, Location(number, line.index(text) + 1)))
            if text.startswith("=>"):
                return _exact_matches(found) + _with_numeric_labels(found)
    raise Location(len(lines), 1).error("JRip's last rule, such as ' => class=no', is missing.")


def _is_rule(text: str) -> bool:
    return text.startswith("=> ") or (text.startswith("(") and ") => " in text)


def _parse_rule(text: str, location: Location) -> Line:
    counts = _COUNTS.search(text)
    text = text[: counts.start()] if counts else text
    if not (parts := _RULE.fullmatch(text)):
        raise location.error("expected a JRip rule, such as: (age >= 31.5) => class=yes (40.0/3.0)")
    premise, label = parts.groups()
    conditions, column = [], location.column + 1
    texts = [] if premise is None else _split_conditions(premise)
    for part in texts:
        conditions.append(_parse_condition(part, Location(location.line, column)))
        column += len(part) + len(_AND)
    label_location = Location(location.line, location.column + len(text) - len(label))
    rule = Rule(tuple(conditions), Constant(label, label_location), location)
    return Line(rule, f"#{counts[0]}" if counts else "")


def _split_conditions(text: str) -> list[str]:
    """Split at each `) and (`, unless what follows is no condition, and so continues a value."""
    groups: list[list[str]] = []
    for part in text.split(_AND):
        if groups and " = " in groups[-1][0] and not re.search(" [<>]?= ", part):
            groups[-1].append(part)
        else:
            groups.append([part])
    return [_AND.join(group) for group in groups]


def _parse_condition(text: str, location: Location) -> Condition:
    name, equals, value = text.partition(" = ")
    if equals:
        where = Location(location.line, location.column + len(name + equals))
        constant = Constant(value, where, value)
        if not value.strip():
            problem = "an empty value is missing here, unlike in Weka, so no row meets this rule."
            warnings.warn(constant.location.prefix(problem), RuleWarning, stacklevel=2)
        return Condition(name, "=", (constant,), location)
    if not (bound := _BOUND.search(text)):
        raise location.error(f"expected 'name = value', or <= or >= a number, not {text[:30]!r}.")
    where = Location(location.line, location.column + bound.start(2))
    constant = _read_threshold(bound[2], bound[1], where)
    return Condition(text[: bound.start()], cast(Operator, bound[1]), (constant,), location)


def _read_threshold(text: str, operator: str, location: Location) -> Constant:
    """Widen a threshold with a fraction, so that every value that rounds to it meets it.

    JRip's threshold is a value of its training rows, and those rows meet it: `<= 0.333333` is meant
    to hold for a third. Weka drops trailing zeros, so a shorter fraction may be rounded as well.
    A whole number is nearly always a count or a date, and stays whole.
    """
    printed = read_number(text, location)
    if "." not in text:
        return Constant(printed, location, printed)
    margin = Decimal(str(MAX_ROUNDING if operator == "<=" else -MAX_ROUNDING))
    return Constant(float(Decimal(text) + margin), location, printed)


def _exact_matches(lines: list[Line]) -> list[Line]:
    """Weka tells `a` from `A`, so its nominal columns are matched exactly.

    Those with a value that reading a data file would alter, such as " a", would then match nothing.
    """
    is_exact: dict[str, bool] = {}
    for rule in (line.statement for line in lines if isinstance(line.statement, Rule)):
        for test in rule.conditions:
            if isinstance(test, Condition) and isinstance(word := test.constants[0].value, str):
                is_unaltered = word == unicodedata.normalize("NFC", word.strip())
                is_exact[test.column] = is_exact.get(test.column, True) and is_unaltered
    return [Line(ExactMatch(column)) for column in is_exact if is_exact[column]]


def _with_numeric_labels(lines: list[Line]) -> list[Line]:
    """Weka prints every class as text. If all are whole numbers, make them numbers again."""
    labels = [str(line.statement.label.value) for line in lines if isinstance(line.statement, Rule)]
    if not all(re.fullmatch(r"0|-?[1-9][0-9]{0,17}", label) for label in labels):
        return lines
    return [line.relabelled(lambda label: int(str(label))) for line in lines]
