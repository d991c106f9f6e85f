"""Writes rules as one SQL expression. SQL's NULL fails a comparison just as ours does."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

from localsvm._messages import quote, quote_some
from localsvm._rules.column_types import ColumnType, find_type, is_frame, read_types
from localsvm._rules.decision_list import RuleList
from localsvm._rules.matching import Matcher, TextColumn
from localsvm._rules.sql_columns import StringColumn, TypedColumn, refusal, to_key, write_test
from localsvm._rules.sql_dialects import Dialect, Postgres, find_dialect, join_in_groups
from localsvm._rules.syntax import (
    Arithmetic,
    ColumnName,
    Comparison,
    Condition,
    Constant,
    Expression,
    Rule,
    Value,
)
from localsvm._table import match_texts, open_table
from localsvm.errors import InputError


def write_sql(rules: RuleList, dialect_name: str, X: Any = None) -> str:
    """Write the expression for the data frame `X`, or else for the types that the rules note."""
    dialect = find_dialect(dialect_name)
    if X is None:
        writer = _Writer(rules, dialect, _noted_types(rules))
    else:
        writer = _Writer(rules, dialect, _table_types(rules, X), X)
    writer.matcher.rows_meeting(rules.conditions)  # Refuse what `predict` refuses.
    literal = dialect.literal
    *conditional, default = rules.rules
    branches, last = list(writer.guards), literal(default.label.value)
    if not rules.is_vote:
        branches += [f"WHEN {writer.premise(r)} THEN {literal(r.label.value)}" for r in conditional]
    elif len(classes := rules.tie_order) > 1:
        votes: dict[Value, list[str]] = defaultdict(list)
        for rule in conditional:
            votes[rule.label.value].append(f"CASE WHEN {writer.premise(rule)} THEN 1 ELSE 0 END")
        counts = [join_in_groups(votes[label] or ["0"], " + ".join) for label in classes]
        last = dialect.winner(counts, [*map(literal, classes)])
    return "\n  ".join(["CASE", *branches, f"ELSE {last}"]) + "\nEND" if branches else last


def find_types_to_note(rules: RuleList, X: Any, names: Sequence[str]) -> dict[str, ColumnType]:
    """The types of those of the columns `names` whose SQL needs nothing else from `X`."""
    types = {name: found for name, at in _positions(names, X) if (found := find_type(X, at))}
    return {
        name: found
        for name, found in types.items()
        if found is not ColumnType.TEXT or _needs_no_spellings(rules, name, X)
    }


def _needs_no_spellings(rules: RuleList, name: str, X: Any) -> bool:
    """Whether the SQL for a column of text is the same without `X` as with it."""
    tests = {test for test in rules.conditions if test.columns[0].name == name}
    try:
        blind = _Writer(rules, Postgres(), {name: ColumnType.TEXT})
        seeing = _Writer(rules, Postgres(), {name: ColumnType.TEXT}, X)
        return all(blind.test(test) == seeing.test(test) for test in tests)
    except InputError:
        return False


def _noted_types(rules: RuleList) -> dict[str, ColumnType]:
    types = read_types(rules.columns, (each for above, _ in rules.comments for each in above))
    if unknown := [name for name in rules.columns if name not in types]:
        raise _ask_for_table(f"how the database stores {quote_some(unknown)}")
    return types


def _ask_for_table(unknown: str) -> InputError:
    return InputError(
        f"Cannot write SQL without knowing {unknown}. Pass the table, or rows like the "
        "database's: to_sql(dialect, X)."
    )


def _table_types(rules: RuleList, X: Any) -> dict[str, ColumnType]:
    if not is_frame(X):
        raise InputError(
            f"to_sql reads the columns' types from a pandas or Polars DataFrame, not from "
            f"{type(X).__name__}. Convert X."
        )
    rules.matcher(X)  # Names an absent column.
    types = {}
    for name, position in _positions(rules.columns, X):
        if (found := find_type(X, position)) is None:
            content = "no value in X, or values of mixed types or of one that SQL lacks"
            raise refusal(name, content, "text, numbers or dates")
        types[name] = found
    return types


def _positions(names: Sequence[str], X: Any) -> list[tuple[str, int]]:
    return list(zip(names, match_texts(names, open_table(X).names_or_defaults()), strict=True))


class _Writer:
    """Writes the conditions on the columns in `types`; with `X`, in its names and spellings."""

    def __init__(
        self, rules: RuleList, dialect: Dialect, types: Mapping[str, ColumnType], X: Any = None
    ) -> None:
        self._dialect, self._has_table = dialect, X is not None
        table = X if self._has_table else {name: each.example for name, each in types.items()}
        tests = [test for test in rules.conditions if test.columns[0].name in types]
        self.matcher = Matcher(table, tests, rules.exact_columns, is_learned=rules.is_learned)
        self._columns: dict[str, TypedColumn | StringColumn] = {}
        self.guards: list[str] = []
        for name, position in _positions(list(types), table):
            key = X.columns[position] if self._has_table else name
            column = self.matcher.columns[name]
            if types[name] is ColumnType.TEXT and isinstance(column, TextColumn):
                self._columns[name] = StringColumn(str(key), dialect, column, list(table[key]))
            else:
                self._columns[name] = TypedColumn(str(key), dialect, types[name])
                self.guards += dialect.guards(str(key), types[name])

    def premise(self, rule: Rule) -> str:
        return join_in_groups([*map(self.test, rule.conditions)], " AND ".join)

    def test(self, test: Condition | Comparison) -> str:
        if isinstance(test, Condition):
            return self._columns[test.column].condition(test)
        columns = [self._columns[column.name] for column in test.columns]
        texts = [column for column in columns if isinstance(column, StringColumn)]
        if len(texts) == 2 and not test.needs_numbers:
            left, right = self._words(test, *texts)
        elif test.has_only_columns:
            left, right = (self._typed(column, test).value for column in test.columns)
        else:
            left, right = self._side(test.left, test), self._side(test.right, test)
        return write_test(left, test.operator, [right])

    def _typed(self, name: ColumnName, comparison: Comparison) -> TypedColumn:
        if isinstance(column := self._columns[name.name], StringColumn):
            raise column.refusal(comparison)
        return column

    def _words(self, comparison: Comparison, left: StringColumn, right: StringColumn) -> list[str]:
        """The two sides of a comparison of words, if a database would find the same ones equal."""
        if not self._has_table:
            raise _ask_for_table(f"how the words in {comparison} are spelled")
        if not (left.column.holds_words or right.column.holds_words):
            raise left.refusal(comparison)
        is_exact = left.column.is_exact or right.column.is_exact
        equal = self.matcher.rows_meeting([Comparison(comparison.left, "=", comparison.right)])
        for row in equal.nonzero()[0].tolist():
            if to_key(one := left.cells[row]) != to_key(other := right.cells[row]):
                raise InputError(
                    f"Cannot write SQL for {comparison}: the rules take {quote(one)} and "
                    f"{quote(other)} as equal, and a database may not. Spell them alike, in X and "
                    "in the database."
                )
        return [left.text(is_exact), right.text(is_exact)]

    def _side(self, expression: Expression, comparison: Comparison) -> str:
        sql = self._arithmetic(expression, comparison)
        return self._dialect.without_nan(sql) if isinstance(expression, Arithmetic) else sql

    def _arithmetic(self, expression: Expression, comparison: Comparison) -> str:
        """In doubles: integers would divide without a remainder, or overflow."""
        if isinstance(expression, ColumnName):
            return self._typed(expression, comparison).double
        if isinstance(expression, Constant):
            return self._dialect.double(self._dialect.literal(expression.value))
        left = self._arithmetic(expression.left, comparison)
        right = self._arithmetic(expression.right, comparison)
        # Only the brackets that are needed, as a parser's depth is limited.
        is_sum = isinstance(expression.left, Arithmetic) and expression.left.operator in "+-"
        if is_sum and expression.operator in "*/":
            left = f"({left})"
        if expression.operator == "/":
            right = f"NULLIF({right}, 0)"  # A division by zero would fail, or give infinity.
        elif isinstance(expression.right, Arithmetic):
            right = f"({right})"
        return f"{left} {expression.operator} {right}"
