"""The parts of a rule file, and how each is written."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from datetime import datetime, time
from typing import Literal, NamedTuple

from localsvm.errors import RuleError

Label = str | bool | int | float
Value = Label | datetime
Operator = Literal["=", "!=", "<", "<=", ">", ">=", "in", "not in", "is missing", "is not missing"]

BARE_NAME = r"[^\W\d][\w.]*"
ESCAPES = {"n": "\n", "r": "\r", "t": "\t"}
_LETTERS = {character: letter for letter, character in ESCAPES.items()}
# The parser takes these as names too, but a reader would stumble.
_KEYWORDS = {
    *("if", "then", "else", "and", "or", "not", "in", "is", "missing", "true", "false"),
    *("combine", "by", "vote", "match", "exactly"),
}


class Place(NamedTuple):
    """Where something stands in the text, counted from 1. Learned rules stand nowhere."""

    line: int = 0
    column: int = 0

    def say(self, message: str) -> str:
        return f"Rules, line {self.line}, column {self.column}: {message}" if self.line else message

    def error(self, message: str) -> RuleError:
        return RuleError(self.say(message))


@dataclass(frozen=True)
class Constant:
    value: Value
    place: Place = field(default=Place(), compare=False)

    def __str__(self) -> str:
        return quote(self.value) if isinstance(self.value, str) else as_text(self.value)


@dataclass(frozen=True)
class Condition:
    column: str
    operator: Operator
    constants: tuple[Constant, ...] = ()
    place: Place = field(default=Place(), compare=False)

    def __str__(self) -> str:
        values = ", ".join(map(str, self.constants))
        if self.operator in ("in", "not in"):
            values = f"({values})"
        return f"{write_name(self.column)} {self.operator} {values}".rstrip(" ")


@dataclass(frozen=True)
class Rule:
    """`if … then label`, or `else label` where there are no conditions."""

    conditions: tuple[Condition, ...]
    label: Constant
    place: Place = field(default=Place(), compare=False)

    @property
    def premise(self) -> str:
        return " and ".join(map(str, self.conditions))

    def __str__(self) -> str:
        return f"if {self.premise} then {self.label}" if self.conditions else f"else {self.label}"


@dataclass(frozen=True)
class Vote:
    place: Place = field(default=Place(), compare=False)

    def __str__(self) -> str:
        return "combine by vote"


@dataclass(frozen=True)
class Exact:
    """In this column, case and outer spaces tell values apart."""

    column: str
    place: Place = field(default=Place(), compare=False)

    def __str__(self) -> str:
        return f"match {write_name(self.column)} exactly"


@dataclass(frozen=True)
class Line:
    statement: Rule | Vote | Exact | None = None
    comment: str = ""

    def relabelled(self, rename: Callable[[Value], Value]) -> "Line":
        if not isinstance(rule := self.statement, Rule):
            return self
        label = replace(rule.label, value=rename(rule.label.value))
        return replace(self, statement=replace(rule, label=label))

    def __str__(self) -> str:
        return "  ".join(str(part) for part in (self.statement, self.comment) if part)


def as_text(value: Value) -> str:
    """A value as it is typed, without quotes."""
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, datetime):
        if value.time() == time():
            return value.date().isoformat()
        return value.isoformat(timespec="auto" if value.second or value.microsecond else "minutes")
    return str(value)


def write_name(name: str) -> str:
    is_bare = re.fullmatch(BARE_NAME, name) and name.lower() not in _KEYWORDS
    return name if is_bare else quote(name, "`")


def quote(text: str, mark: str = '"') -> str:
    def escape(character: str) -> str:
        if character in (mark, "\\", *_LETTERS):
            return "\\" + _LETTERS.get(character, character)
        is_invisible = not character.isprintable() and character <= "\uffff"
        return f"\\u{ord(character):04x}" if is_invisible else character

    return mark + "".join(map(escape, text)) + mark
