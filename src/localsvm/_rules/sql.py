"""Writes rules as one SQL `CASE` expression. SQL's NULL fails a comparison just as ours does."""

from collections.abc import Sequence
from datetime import datetime
from functools import reduce

from sqlglot import Dialect, exp
from sqlglot.dialects import TSQL, SQLite

from localsvm._rules.syntax import (
    ColumnName,
    Comparison,
    Condition,
    Constant,
    Expression,
    Rule,
    Value,
)
from localsvm.errors import InputError

_COMPARISONS = {"=": exp.EQ, "!=": exp.NEQ, "<": exp.LT, "<=": exp.LTE, ">": exp.GT, ">=": exp.GTE}
_ARITHMETIC = {"+": exp.Add, "-": exp.Sub, "*": exp.Mul}
# Databases limit how deep an expression nests, and `a + b + c` nests once for each term.
_MAX_CHAIN_LENGTH = 30


def write_sql(rules: Sequence[Rule], tie_order: Sequence[Value] | None, dialect_name: str) -> str:
    """Write the expression. `tie_order` lists the classes of a vote; None means first match."""
    try:
        dialect = Dialect.get_or_raise(dialect_name)
    except ValueError as error:
        raise InputError(f"Cannot write SQL. {error}") from None
    *conditional, default = rules
    premises = [
        _chain(exp.And, [_condition(condition, dialect) for condition in rule.conditions])
        for rule in conditional
    ]
    branches = list(zip(premises, [rule.label.value for rule in conditional], strict=True))
    if tie_order is not None:
        branches = _count_votes(branches, tie_order)
    last = _literal(default.label.value if tie_order is None else tie_order[-1], dialect)
    ifs = [exp.If(this=test, true=_literal(label, dialect)) for test, label in branches]
    return (exp.Case(ifs=ifs, default=last) if ifs else last).sql(dialect)


def _count_votes(
    branches: list[tuple[exp.Expr, Value]], classes: Sequence[Value]
) -> list[tuple[exp.Expr, Value]]:
    """Turn each rule's (premise, class) into each class's (wins the vote, class), but the last.

    The winner is the first class that no later one beats.
    """

    def votes(label: Value) -> exp.Expr:
        terms = [exp.case().when(test, "1").else_("0") for test, own in branches if own == label]
        return _chain(exp.Add, terms or [exp.Literal.number(0)])

    def unbeaten(label: Value, later_classes: Sequence[Value]) -> exp.Expr:
        return _chain(
            exp.And, [exp.GTE(this=votes(label), expression=votes(r)) for r in later_classes]
        )

    return [(unbeaten(label, classes[i + 1 :]), label) for i, label in enumerate(classes[:-1])]


def _chain(link: type[exp.And | exp.Add], terms: Sequence[exp.Expr]) -> exp.Expr:
    """Join terms by AND or +, in bracketed groups if there are many."""
    if len(terms) > _MAX_CHAIN_LENGTH:
        groups = [terms[i : i + _MAX_CHAIN_LENGTH] for i in range(0, len(terms), _MAX_CHAIN_LENGTH)]
        return _chain(link, [exp.Paren(this=_chain(link, group)) for group in groups])
    return reduce(lambda left, right: link(this=left, expression=right), terms)


def _condition(condition: Condition | Comparison, dialect: Dialect) -> exp.Expr:
    if isinstance(condition, Comparison):
        left, right = _expression(condition.left), _expression(condition.right)
        return _COMPARISONS[condition.operator](this=left, expression=right)
    column: exp.Expr = exp.column(condition.column, quoted=True)
    values = [constant.value for constant in condition.constants]
    literals = [_literal(value, dialect) for value in values]
    if isinstance(dialect, SQLite) and any(isinstance(value, datetime) for value in values):
        column = exp.Anonymous(this="JULIANDAY", expressions=[column])
    if comparison := _COMPARISONS.get(condition.operator):
        return comparison(this=column, expression=literals[0])
    test = column.isin(*literals) if literals else column.is_(exp.null())
    return exp.Not(this=test) if "not" in condition.operator else test


def _expression(expression: Expression) -> exp.Expr:
    if isinstance(expression, ColumnName):
        return exp.column(expression.name, quoted=True)
    if isinstance(expression, Constant):
        return exp.convert(expression.value)
    left, right = _expression(expression.left), _expression(expression.right)
    # One double makes the result one. Integers would divide without a remainder, or overflow.
    left = left if isinstance(left, exp.Paren) else exp.cast(left, "double")
    if isinstance(right, exp.Column):  # It may hold booleans.
        right = exp.cast(right, "double")
    if expression.operator != "/":
        return exp.Paren(this=_ARITHMETIC[expression.operator](this=left, expression=right))
    # Most databases fail on a division by zero. `typed` tells sqlglot to add no cast of its own.
    divisor = exp.Nullif(this=right, expression=exp.Literal.number(0))
    return exp.Paren(this=exp.Div(this=left, expression=divisor, typed=True))


def _literal(value: Value, dialect: Dialect) -> exp.Expr:
    if isinstance(value, datetime):
        text = exp.Literal.string(value.isoformat(" "))
        if isinstance(dialect, SQLite):  # It keeps dates as text, in several spellings.
            return exp.Anonymous(this="JULIANDAY", expressions=[text])
        return exp.cast(text, "timestamp")
    if isinstance(value, str) and isinstance(dialect, TSQL) and not value.isascii():
        return exp.National(this=value)  # Without the N, the server's code page garbles it.
    if isinstance(value, bool) and isinstance(dialect, TSQL):
        value = int(value)  # It has no truth values that CASE could return.
    return exp.convert(value)
