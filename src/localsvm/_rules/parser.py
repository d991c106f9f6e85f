"""Reads rule text. A text that one release accepts must mean the same in every later one."""

import math
import re
from datetime import UTC, datetime
from functools import cache
from typing import Any, cast

from lark import Lark, Token, Transformer, UnexpectedInput, UnexpectedToken, v_args

from localsvm._rules.syntax import (
    BACKTICKED_NAME,
    BARE_NAME,
    ESCAPES,
    Arithmetic,
    ColumnName,
    Comparison,
    Condition,
    Constant,
    ExactMatch,
    Expression,
    Line,
    Location,
    Operator,
    Rule,
    Vote,
    as_text,
    list_operands,
)

# The lexer looks only for what may come next, so no word is reserved, and a keyword added later
# cannot take a column's name from an old file. `education-num` and `31/12/2024` are refused, since
# they are seldom meant as arithmetic.
_GRAMMAR = rf"""
line: [rule | default | vote | exact] [COMMENT]
rule: IF conditions _THEN label [LOCKED]
default: ELSE label [LOCKED]
vote: COMBINE _BY _VOTE
exact: _MATCH (NAME | BACKTICKED) _EXACTLY

conditions: condition (_AND condition)*
condition: sum (EQUALITY (sum | word | date) | ORDER (sum | date) | IN _list | MISSING)
?sum: product | sum PLUS_MINUS product -> arithmetic
?product: operand | product TIMES_OVER operand -> arithmetic
?operand: (NAME | BACKTICKED) -> column | NUMBER -> value | _OPEN sum _CLOSE
_list: _OPEN value (_COMMA value)* _CLOSE
value: TEXT | BOOLEAN | NUMBER | DATE
word: TEXT -> value | BOOLEAN -> value
date: DATE -> value
label: TEXT -> value | BOOLEAN -> value | NUMBER -> value

IF: /if\b/i
_THEN: /then\b/i
ELSE: /else\b/i
LOCKED: /locked\b/i
_AND: /and\b/i
COMBINE: /combine\b/i
_BY: /by\b/i
_VOTE: /vote\b/i
_MATCH: /match\b/i
_EXACTLY: /exactly\b/i
IN: /(not\s+)?in\b/i
MISSING: /is\s+(not\s+)?missing\b/i
EQUALITY: /==?|!=|<>|≠/
ORDER: /<=|>=|<(?!>)|>|≤|≥/
PLUS_MINUS: /[+−]|(?<![\w.])-|-(?![\w.])/
TIMES_OVER: /\*|\/(?![0-9]+\/[0-9])/
_OPEN: "("
_COMMA: ","
_CLOSE: ")"

NAME: /{BARE_NAME}/
BACKTICKED: /{BACKTICKED_NAME}/
TEXT: /"([^"\\]|\\.)*+"/ | /'([^'\\]|\\.)*+'/
    | /[\u201c\u201d\u201e]([^\u201c\u201d\\]|\\.)*+[\u201c\u201d]/
    | /[\u2018\u201a]([^\u2018\u2019\\]|\\.)*+[\u2018\u2019]/
BOOLEAN.2: /(true|false)(?![\w.])/i
NUMBER: /[-+−]?([0-9]++(\.[0-9]*+)?|\.[0-9]++)(e[-+]?[0-9]++)?(?![\w.-])/i
DATE: /[0-9]{{4}}-[0-9][0-9]-[0-9][0-9]([T ][0-9][0-9]:[0-9:.]++(Z|[-+][0-9:]++)?)?(?![\w.-])/
COMMENT: /#.*/
%ignore /\s+/
"""

# Expressions are handled recursively, here and in databases, so their depth must be bounded.
_MAX_OPERANDS = 100
_BLANK = Line()
_SYNONYMS = {"==": "=", "<>": "!=", "≠": "!=", "≤": "<=", "≥": ">="}
_MIRRORED = {"=": "=", "!=": "!=", "<": ">", "<=": ">=", ">": "<", ">=": "<="}
_DESCRIPTIONS = {
    "NAME": "a column's name",
    "BACKTICKED": "a column's name",
    "EQUALITY": "a comparison",
    "ORDER": "a comparison",
    "PLUS_MINUS": "arithmetic",
    "TIMES_OVER": "arithmetic",
    "MISSING": "'is missing'",
    "TEXT": "text in quotes",
    "NUMBER": "a number",
    "DATE": "a date such as 2024-12-31",
    "BOOLEAN": "true/false",
    "COMMENT": "the end of the line",
    "$END": "the end of the line",
    "_OPEN": "'('",
    "_COMMA": "','",
    "_CLOSE": "')'",
}
_BACKTICKS = "A name with spaces, signs or a first digit needs backticks: `Monthly charge`."
# (An expected token, a pattern for the text found instead, advice.) The first that fits is shown.
_HINTS = [
    ("_AND", r"or\b", "For 'or', write a second rule, or use 'in (…)'."),
    ("_AND", r",[0-9]", "Write numbers with a decimal point and no thousands marks."),
    ("_AND", r"/[0-9]", "Write dates as year-month-day: 2024-12-31."),
    ("_AND", r"$", "A rule stands on one line, and ends with 'then' and a class."),
    ("IF", r"(and|then)\b", "A rule stands on one line."),
    ("_CLOSE", r"[=<>!≠≤≥]|(is|in|not)\b", "Conditions need no brackets."),
    ("PLUS_MINUS", r"-", "A name with a hyphen needs backticks, and a minus sign needs spaces."),
    ("NAME", r"[0-9.]+-", "Write dates as 2024-12-31, and a minus sign between spaces."),
    ("NAME", r"-", "To negate a column, write -1 * a."),
    ("NAME", r"`", "The closing backtick is missing."),
    ("EQUALITY", r"/[0-9]", "To divide twice, put spaces around the signs: a / 12 / 100."),
    ("EQUALITY", r"is\b", "Write 'is missing', 'is not missing' or '='."),
    ("EQUALITY", r"[^=<>!]", _BACKTICKS),
    ("TEXT", r"if\b", "Begin each rule with 'if'; the first that matches decides."),
    ("TEXT", "[\"'\u2018-\u201e]", "The closing quote is missing."),
    ("DATE", "[\"'\u2018-\u201e]", "Only numbers and dates have an order; they take no quotes."),
    ("NAME", r".", _BACKTICKS),
]


def parse_lines(text_lines: list[str]) -> list[Line]:
    """Parse each line of a rule file, and check their order. Raises `RuleError`."""
    lines = [_parse_line(text, number) for number, text in enumerate(text_lines, 1)]
    _check_order(lines)
    return _with_one_kind_of_label(lines)


def read_number(text: str, location: Location) -> int | float:
    """The value of a number in rule text. One beyond the range of floats raises `RuleError`."""
    text = text.replace("−", "-")
    if not math.isfinite(number := float(text)):
        raise location.error("this number is too large.")
    # Whole numbers stay exact: they may be classes or codes.
    return int(text) if re.fullmatch(r"[-+]?[0-9]{1,308}", text) else number


@cache
def _parser() -> Lark:
    return Lark(_GRAMMAR, start="line", parser="lalr", transformer=_Builder())


def _parse_line(text: str, number: int) -> Line:
    if not text.strip():
        return _BLANK
    parser: Any = _parser().parse_interactive(text)
    parser.lexer_thread.state.line_ctr.line = number
    try:
        return cast(Line, parser.resume_parse())
    except UnexpectedInput as error:
        has_ended = isinstance(error, UnexpectedToken) and error.token.type == "$END"
        start = len(text) if has_ended else error.column - 1
        message = _explain(parser.accepts(), text[start:])
        raise Location(number, start + 1).error(message) from None


def _explain(expected: set[str], rest: str) -> str:
    """The message for a syntax error, from the `expected` token names and the unparsed text."""
    wanted = {_DESCRIPTIONS.get(name, f"'{name.strip('_').lower()}'") for name in expected}
    if "IF" in expected:
        wanted = {"'if'", "'else'", "a comment after '#'"}
    *others, last = sorted(wanted)
    choices = f"{', '.join(others)} or {last}" if others else last
    found = repr(rest[:30]) if rest else "the end of the line"
    hints = (
        hint for name, pattern, hint in _HINTS if name in expected and re.match(pattern, rest, re.I)
    )
    return f"expected {choices}, but found {found}. {next(hints, '')}".rstrip()


@v_args(inline=True)
class _Builder(Transformer[Token, Line]):
    def line(self, statement: Any, comment: Token | None) -> Line:
        return Line(statement, (comment or "").rstrip())

    def rule(
        self,
        keyword: Token,
        conditions: tuple[Condition | Comparison, ...],
        label: Constant,
        lock: Token | None,
    ) -> Rule:
        return Rule(conditions, label, _location(keyword), is_locked=lock is not None)

    def default(self, keyword: Token, label: Constant, lock: Token | None) -> Rule:
        return self.rule(keyword, (), label, lock)

    def vote(self, keyword: Token) -> Vote:
        return Vote(_location(keyword))

    def exact(self, name: Token) -> ExactMatch:
        return ExactMatch(_name(name), _location(name))

    def conditions(self, *conditions: Condition | Comparison) -> tuple[Condition | Comparison, ...]:
        return conditions

    def condition(self, left: Expression, operator: Token, *right: Any) -> Condition | Comparison:
        if operator.type in ("IN", "MISSING"):
            negation = "not " if "not" in operator.lower() else ""
            words = f"{negation}in" if operator.type == "IN" else f"is {negation}missing"
        else:
            words = _SYNONYMS.get(operator, str(operator))
        if isinstance(left, Constant) and words in _MIRRORED and isinstance(right[0], ColumnName):
            # As a `Condition` it is tested in the column's own precision.
            left, words, right = right[0], _MIRRORED[words], (left,)
        if isinstance(left, ColumnName) and all(isinstance(each, Constant) for each in right):
            return Condition(left.name, cast(Operator, words), right, left.location)
        if operator.type in ("IN", "MISSING"):
            raise _location(operator).error(
                f"'{words}' must follow one column's name. {_BACKTICKS}"
            )
        return _checked(Comparison(left, cast(Operator, words), *right))

    def arithmetic(self, left: Expression, operator: Token, right: Expression) -> Arithmetic:
        expression = Arithmetic(left, operator.replace("−", "-"), right)
        if len(list_operands(expression)) > _MAX_OPERANDS:
            raise _location(operator).error(
                f"arithmetic may have at most {_MAX_OPERANDS} columns and numbers."
            )
        return expression

    def column(self, name: Token) -> ColumnName:
        return ColumnName(_name(name), _location(name))

    def value(self, token: Token) -> Constant:
        location = _location(token)
        match token.type:
            case "TEXT":
                return Constant(_unquote(token), location)
            case "BOOLEAN":
                return Constant(token.lower() == "true", location)
            case "DATE":
                return Constant(_read_date(token), location)
        return Constant(read_number(token, location), location)


def _checked(comparison: Comparison) -> Comparison:
    """Refuse one that names no column, or that compares arithmetic with anything but a number."""
    left, right = comparison.left, comparison.right
    if not comparison.columns:
        raise list_operands(left)[0].location.error(f"{comparison} names no column. {_BACKTICKS}")
    if isinstance(right, Constant) and type(right.value) not in (int, float):
        raise right.location.error(f"{left} is a number, and {right} is not. {_BACKTICKS}")
    return comparison


def _location(token: Token, offset: int = 0) -> Location:
    return Location(token.line or 0, (token.column or 0) + offset)


def _name(token: Token) -> str:
    return _unquote(token) if token.type == "BACKTICKED" else str(token)


def _unquote(token: Token) -> str:
    def unescape(match: re.Match[str]) -> str:
        code = match[1]
        if len(code) > 1:
            return chr(int(code[1:], 16))
        if code not in ESCAPES and code not in "\\\"'`":
            location = _location(token, 1 + match.start())
            raise location.error(f"\\{code} means nothing. For a backslash, write two.")
        return ESCAPES.get(code, code)

    return re.sub(r"\\(u[0-9a-fA-F]{4}|.)", unescape, token[1:-1])


def _read_date(token: Token) -> datetime:
    try:
        moment = datetime.fromisoformat(token)
        return moment.astimezone(UTC).replace(tzinfo=None) if moment.tzinfo else moment
    except (ValueError, OverflowError):
        raise _location(token).error(f"{token[:40]} is no date. Write year-month-day.") from None


def _check_order(lines: list[Line]) -> None:
    """Require `combine` and `match` lines first, then the rules, and `else` last."""
    last: Rule | None = None
    for statement in (line.statement for line in lines if line.statement):
        if last and not last.conditions:
            raise statement.location.error(
                f"nothing may follow the 'else' of line {last.location.line}."
            )
        if isinstance(statement, Rule):
            last = statement
        elif last:
            raise statement.location.error(f"'{statement}' must come before the first rule.")
    if last is None or last.conditions:
        raise Location(len(lines), 1).error(
            'the rules must end with a class for all other rows, such as: else "No"'
        )


def _with_one_kind_of_label(lines: list[Line]) -> list[Line]:
    """Make mixed classes, such as 1, 2 and "other", all text: only a text column holds both."""
    values = [line.statement.label.value for line in lines if isinstance(line.statement, Rule)]
    if len({(isinstance(value, str), isinstance(value, bool)) for value in values}) == 1:
        return lines
    return [line.relabelled(as_text) for line in lines]
