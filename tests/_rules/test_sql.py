import sqlite3
from contextlib import closing
from datetime import datetime

import polars as pl
import pytest
import sqlglot
from hypothesis import given, settings

from localsvm import RuleSet
from localsvm.errors import InputError
from tests._rules.strategies import rules_and_tables, write


def run_in_sqlite(rules, table):
    names = ", ".join('"' + name.replace('"', '""') + '"' for name in table.columns)
    rows = [[str(c) if isinstance(c, datetime) else c for c in row] for row in table.rows()]
    with closing(sqlite3.connect(":memory:")) as database:
        database.execute(f"CREATE TABLE t ({names})")
        database.executemany(f"INSERT INTO t VALUES ({', '.join('?' * table.width)})", rows)
        return [label for (label,) in database.execute(f"SELECT {rules.to_sql('sqlite')} FROM t")]


@settings(derandomize=True, deadline=None, max_examples=150)
@given(rules_and_tables())
def test_sqlite_agrees_with_predict(case):
    *parts, table = case
    rules = RuleSet.parse(write(*parts))
    assert run_in_sqlite(rules, table) == rules.predict(table).tolist()


def test_more_votes_than_sqlite_can_nest():
    lines = [f"if x > {i} then {i % 2}" for i in range(2100)]
    rules = RuleSet.parse("\n".join(["combine by vote", *lines, "else 1"]))
    table = pl.DataFrame({"x": [None, 1, 2, 2001, 2002]})
    assert run_in_sqlite(rules, table) == rules.predict(table).tolist() == [1, 0, 1, 0, 1]


def test_dates_as_sqlite_users_store_them():
    rules = RuleSet.parse("if day <= 2024-03-01 then 1\nelse 0")
    table = pl.DataFrame({"day": ["2024-03-01", "2024-03-01T00:00:00", "2024-03-01 00:00:01"]})
    assert run_in_sqlite(rules, table) == rules.predict(table).tolist() == [1, 1, 0]


@pytest.mark.parametrize("dialect", ["postgres", "mysql", "tsql", "bigquery", "snowflake", "spark"])
def test_names_and_values_stay_text_in_other_dialects(dialect):
    rules = RuleSet.parse(r"""if `a"]\`b` = "\\'; --" and d > 2024-01-01 then "y'"
        else "n" """)
    tree = sqlglot.parse_one(rules.to_sql(dialect), dialect=dialect)
    assert {column.name for column in tree.find_all(sqlglot.exp.Column)} == {'a"]`b', "d"}
    assert {"\\'; --", "y'", "n"} < {value.name for value in tree.find_all(sqlglot.exp.Literal)}


def test_an_unknown_dialect():
    with pytest.raises(InputError, match="postgres"):
        RuleSet.parse("else 0").to_sql("postgress")
