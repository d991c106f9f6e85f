"""Writes rules as one SQL expression. SQL's NULL fails a comparison just as ours does."""

from collections import defaultdict
from typing import Any

import numpy as np

from localsvm._messages import quote
from localsvm._rules.decision_list import RuleList
from localsvm._rules.matching import NumberColumn
from localsvm._rules.provenance import read_time_type
from localsvm._rules.sql_columns import (
    SqlColumn,
    StringColumn,
    TypedColumn,
    UnknownColumn,
    fold_ascii,
    read_column,
    write_test,
)
from localsvm._rules.sql_dialects import find_dialect, join_in_groups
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
    """Write the expression; with a data frame `X`, for its columns' names, types and spellings."""
    writer = _Writer(rules, dialect_name, X)
    literal = writer.dialect.literal
    *conditional, default = rules.rules
    branches = [guard for column in writer.columns.values() for guard in column.guards()]
    last = literal(default.label.value)
    if not rules.is_vote:
        branches += [f"WHEN {writer.premise(r)} THEN {literal(r.label.value)}" for r in conditional]
    elif len(classes := rules.tie_order) > 1:
        votes: dict[Value, list[str]] = defaultdict(list)
        for rule in conditional:
            votes[rule.label.value].append(f"CASE WHEN {writer.premise(rule)} THEN 1 ELSE 0 END")
        counts = [join_in_groups(votes[label] or ["0"], " + ".join) for label in classes]
        last = writer.dialect.winner(counts, [*map(literal, classes)])
    return "\n  ".join(["CASE", *branches, f"ELSE {last}"]) + "\nEND" if branches else last


class _Writer:
    """Writes the rules' conditions."""

    def __init__(self, rules: RuleList, dialect_name: str, X: Any) -> None:
        self.dialect = find_dialect(dialect_name)
        tests: dict[str, list[Condition | Comparison]] = defaultdict(list)
        for test in rules.conditions:
            for each in test.columns:
                tests[each.name].append(test)

        self.columns: dict[str, SqlColumn] = {}
        if X is None:
            comments = {comment for above, _ in rules.comments for comment in above}
            for name, own in tests.items():
                if (example := read_time_type(name, comments)) is not None:
                    seconds = NumberColumn(np.empty(0), "number")
                    self.columns[name] = TypedColumn(name, self.dialect, seconds, example)
                else:
                    is_exact = match_texts([name], rules.exact_columns) != [-1]
                    self.columns[name] = UnknownColumn(name, self.dialect, own, is_exact)
            return
        if not hasattr(X, "dtypes") or len(getattr(X, "shape", ())) != 2:
            raise InputError(
                f"to_sql reads the columns' types from a pandas or Polars DataFrame, not from "
                f"{type(X).__name__}. Convert X."
            )
        self._matcher = rules.matcher(X)
        self._matcher.rows_meeting(rules.conditions)  # Refuse what `predict` refuses.
        names = open_table(X).names_or_defaults()
        for name, position in zip(tests, match_texts(list(tests), names), strict=True):
            stored, column = X.columns[position], self._matcher.columns[name]
            self.columns[name] = read_column(str(stored), self.dialect, column, X[stored].to_list())

    def premise(self, rule: Rule) -> str:
        tests = [
            self._comparison(test)
            if isinstance(test, Comparison)
            else self.columns[test.column].condition(test)
            for test in rule.conditions
        ]
        return join_in_groups(tests, " AND ".join)

    def _comparison(self, comparison: Comparison) -> str:
        if not comparison.has_only_columns:
            left, right = self._side(comparison.left), self._side(comparison.right)
            return write_test(left, comparison.operator, [right])
        columns = [self.columns[column.name] for column in comparison.columns]
        texts = [column for column in columns if isinstance(column, StringColumn)]
        has_words = len(texts) == 2 and any(text.column.holds_words for text in texts)
        if has_words and not comparison.needs_numbers:
            left, right = self._words(comparison, *texts)
        else:
            left, right = (column.comparable() for column in columns)
        return write_test(left, comparison.operator, [right])

    def _words(self, comparison: Comparison, left: StringColumn, right: StringColumn) -> list[str]:
        """The two sides of a comparison of words, if a database would find the same ones equal."""
        is_exact = left.column.is_exact or right.column.is_exact
        equal = self._matcher.rows_meeting([Comparison(comparison.left, "=", comparison.right)])
        for row in equal.nonzero()[0].tolist():
            if fold_ascii(one := left.cells[row]) != fold_ascii(other := right.cells[row]):
                raise InputError(
                    f"Cannot write SQL for {comparison}: the rules take {quote(one)} and "
                    f"{quote(other)} as equal, and a database may not. Spell them alike, in X and "
                    "in the database."
                )
        return [left.text(is_exact), right.text(is_exact)]

    def _side(self, expression: Expression) -> str:
        sql = self._arithmetic(expression)
        return sql if isinstance(expression, Constant) else self.dialect.without_nan(sql)

    def _arithmetic(self, expression: Expression) -> str:
        """In doubles: integers would divide without a remainder, or overflow."""
        if isinstance(expression, ColumnName):
            return self.columns[expression.name].double()
        if isinstance(expression, Constant):
            return self.dialect.double(self.dialect.literal(expression.value))
        left, right = self._arithmetic(expression.left), self._arithmetic(expression.right)
        # Only the brackets that are needed, as a parser's depth is limited.
        is_sum = isinstance(expression.left, Arithmetic) and expression.left.operator in "+-"
        if is_sum and expression.operator in "*/":
            left = f"({left})"
        if expression.operator == "/":
            right = f"NULLIF({right}, 0)"  # Most databases fail on a division by zero.
        elif isinstance(expression.right, Arithmetic):
            right = f"({right})"
        return f"{left} {expression.operator} {right}"
