"""Reads the rules that Weka's JRip prints, alone or amid the rest of its output.

    (age >= 31.5) and (status = 0<=X<200) => class=yes (40.0/3.0)
     => class=no (160.0/12.0)

Weka quotes nothing, so names and values may hold operators and brackets.
"""

import re
from typing import cast

from localsvm._rules.parsing import read_number
from localsvm._rules.syntax import Condition, Constant, Line, Location, Operator, Rule

_HEADING = "JRIP rules:"
_COUNTS = re.compile(r" \([0-9.E]++/[0-9.E]++\)$")
_BOUND = re.compile(r" ([<>]=) (-?[0-9]++(?:\.[0-9]++)?(?:E-?[0-9]++)?)$")
_AND = ") and ("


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
                return _with_numeric_labels(found)
    raise Location(len(lines), 1).error("JRip's last rule, such as ' => class=no', is missing.")


def _is_rule(text: str) -> bool:
    return text.startswith("=> ") or (text.startswith("(") and ") => " in text)


def _parse_rule(text: str, location: Location) -> Line:
    counts = _COUNTS.search(text)
    text = text[: counts.start()] if counts else text
    arrow = 0 if text.startswith("=> ") else text.find(") => ") + 2
    _, equals, label = text[arrow + 3 :].partition("=")
    if not (_is_rule(text) and equals):
        raise location.error("expected a JRip rule, such as: (age >= 31.5) => class=yes (40.0/3.0)")
    conditions, column = [], location.column + 1
    for part in text[1 : arrow - 2].split(_AND) if arrow else []:
        conditions.append(_parse_condition(part, Location(location.line, column)))
        column += len(part) + len(_AND)
    label_location = Location(location.line, location.column + len(text) - len(label))
    rule = Rule(tuple(conditions), Constant(label, label_location), location)
    return Line(rule, f"#{counts[0]}" if counts else "")


def _parse_condition(text: str, location: Location) -> Condition:
    name, equals, value = text.partition(" = ")
    if equals:
        constant = Constant(value, Location(location.line, location.column + len(name + equals)))
        return Condition(name, "=", (constant,), location)
    if not (bound := _BOUND.search(text)):
        raise location.error(f"expected 'name = value', or <= or >= a number, not {text[:30]!r}.")
    where = Location(location.line, location.column + bound.start(2))
    constant = Constant(read_number(bound[2], where), where)
    return Condition(text[: bound.start()], cast(Operator, bound[1]), (constant,), location)


def _with_numeric_labels(lines: list[Line]) -> list[Line]:
    """Weka prints every class as text. If all are whole numbers, make them numbers again."""
    labels = [str(line.statement.label.value) for line in lines if isinstance(line.statement, Rule)]
    if not all(re.fullmatch(r"0|-?[1-9][0-9]{0,17}", label) for label in labels):
        return lines
    return [line.relabelled(lambda label: int(str(label))) for line in lines]
