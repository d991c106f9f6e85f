"""Exported SQL, run in SQLite and DuckDB against `predict`."""

import random
import sqlite3
from contextlib import closing
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from math import inf, nan
from uuid import UUID

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pytest
import sqlglot
from hypothesis import given, settings

from localsvm import RipperClassifier, RuleSet, RuleSVC
from localsvm._rules.syntax import Constant, quote_text
from localsvm.errors import InputError, RuleError, RuleWarning
from tests._rule_svc.problems import make_customers
from tests._rules.strategies import AWKWARD, rules_and_tables, write

pytestmark = pytest.mark.filterwarnings("ignore::localsvm.errors.DataWarning")

DUCKDB = duckdb.connect(config={"threads": 1})
DUCKDB.execute("SET TimeZone = 'America/New_York'")


def select(sql, dialect, table):
    if dialect == "duckdb":
        DUCKDB.register("t", table)
        return [label for (label,) in DUCKDB.execute(f"SELECT {sql} FROM t").fetchall()]
    with closing(sqlite3.connect(":memory:")) as database:
        frame = table.to_pandas() if isinstance(table, pl.DataFrame) else table
        frame.to_sql("t", database, index=False)
        return [label for (label,) in database.execute(f"SELECT {sql} FROM t")]


def run_in_sqlite(rules, table):
    """Without showing the table to `to_sql`, and without declared types."""
    names = ", ".join('"' + name.replace('"', '""') + '"' for name in table.columns)
    rows = [[str(c) if isinstance(c, datetime) else c for c in row] for row in table.rows()]
    with closing(sqlite3.connect(":memory:")) as database:
        database.execute(f"CREATE TABLE t ({names})")
        database.executemany(f"INSERT INTO t VALUES ({', '.join('?' * table.width)})", rows)
        return [label for (label,) in database.execute(f"SELECT {rules.to_sql('sqlite')} FROM t")]


def where(premise):
    return RuleSet.parse(f"if {premise} then 1\nelse 0")


# Either side of a change to summer time, and of a second.
MOMENTS = [datetime(2024, 3, 10, hour) for hour in (0, 3, 7, 22)]
MOMENTS += [datetime(2024, 3, 10, 6, 59, 59, 999_999), datetime(1969, 12, 31, 23, 0, 0, 1)]
ZONED = [moment.replace(tzinfo=UTC) for moment in MOMENTS]
SECONDS = [0, 1.5, 3600, 3723.25, 86399]
FLOATS = [0.0, 0.1, -2.5, 1 / 3, 13.99, 1e-7, 16777217.0, 1e30]
WORDS = ["red", "Red", " RED ", "a  b", "a b", "it's", '"q"', "a\\", "NA", "null", "?", "Straße"]
WORDS += ["STRASSE", "é", "e\u0301", "É", "red\u00a0", "1", "1.0"]
#: For each column: its type, its cells, and the values that rules compare it with.
COLUMNS = {
    "int": (pl.Int64, [0, 1, -7, 3, 2**53 + 1, 2**53], [0, 3, 0.5, 2**53 + 1, 2**70, "3", "x"]),
    "byte": (pl.UInt8, [0, 1, 200], [-1, 0, 200, 300, True]),
    "single": (pl.Float32, [*FLOATS, nan, inf, -inf], [*FLOATS, 16777217, 1e300]),
    "double": (pl.Float64, [*FLOATS, nan, inf, -inf], [*FLOATS, 0, "0.1"]),
    "decimal": (pl.Decimal(9, 2), [*map(Decimal, ["0.1", "13.99", "-3"])], [0.1, 13.99, -3]),
    "flag": (pl.Boolean, [True, False], [True, False, 1, 0]),
    "digits": (pl.String, ["5", "5.0", " 60", "100", "-1e3", "NA", ""], [5, 60, 7.5]),
    "time": (pl.Time, [(datetime.min + timedelta(seconds=s)).time() for s in SECONDS], SECONDS),
    "duration": (pl.Duration("us"), [timedelta(seconds=s) for s in [*SECONDS, -9e5]], SECONDS),
    "day": (pl.Date, [date(2024, 3, 10), date(2024, 3, 11), date(1969, 12, 31)], MOMENTS),
    "naive": (pl.Datetime("ns"), MOMENTS, MOMENTS),
    "india": (pl.Datetime("us", "Asia/Kolkata"), ZONED, MOMENTS),
    "pacific": (pl.Datetime("us", "America/Los_Angeles"), ZONED, MOMENTS),
    "iso": (pl.String, [*(moment.isoformat() for moment in MOMENTS), "2024-03-10", "?"], MOMENTS),
    "text": (pl.String, [*WORDS, "", " ", "\t"], [*WORDS, "absent", "", 1]),
    "category": (pl.Categorical, WORDS, WORDS),
    "answer": (pl.String, ["yes", "No", "TRUE", "n/a"], [True, False, "Yes"]),
    "reply": (pl.String, ["Yes ", "no", "maybe", ""], ["yes", "maybe"]),
}
NUMBERS, DATES, TEXTS = list(COLUMNS)[:9], list(COLUMNS)[9:14], list(COLUMNS)[14:]
ORDER = ["<", "<=", ">", ">="]


def draw_table(rng, dialect, n_rows=40):
    columns = [
        pl.Series(name, rng.choices(cells + [None] * (rng.random() < 0.7), k=n_rows), dtype)
        for name, (dtype, cells, _) in COLUMNS.items()
    ]
    table = pl.DataFrame(columns)
    if dialect == "sqlite":  # pandas cannot store decimals there, and durations are refused.
        seconds = pl.col("duration").dt.total_microseconds() / 1e6
        table = table.with_columns(pl.col("decimal").cast(pl.Float64), seconds)
    if dialect == "duckdb" and rng.random() < 0.5:
        return table
    return table.to_pandas().assign(day=table["day"].to_list())


def draw_arithmetic(rng, depth):
    if not depth:
        return rng.choice([*NUMBERS, "0", "-3", "0.1"])
    left, right = (draw_arithmetic(rng, rng.randrange(depth)) for _ in range(2))
    return f"({left} {rng.choice('+-*/')} {right})"


def draw_condition(rng):
    operator = rng.choice(["=", "!=", *ORDER])
    if (chance := rng.random()) < 0.15:
        return f"{draw_arithmetic(rng, 3)} {operator} {rng.choice(NUMBERS)}"
    if chance < 0.3:
        return f" {operator} ".join(rng.sample(rng.choice([NUMBERS, DATES]), 2))
    if chance < 0.33:
        return f"answer {rng.choice(['=', '!='])} reply"
    name = rng.choice([*COLUMNS, *TEXTS])
    operator = rng.choice(["=", "!=", "in", "not in", "is", *ORDER * (name not in TEXTS)])
    if operator == "is":
        return f"{name} is {rng.choice(['', 'not '])}missing"
    values = [v for v in COLUMNS[name][2] if operator not in ORDER or type(v) not in (str, bool)]
    values = [str(Constant(value)) for value in rng.choices(values, k=3)]
    return f"{name} {operator} " + (f"({', '.join(values)})" if "in" in operator else values[0])


def draw_rules(rng):
    lines = ["combine by vote"] * (rng.random() < 0.5)
    lines += [f"match {name} exactly" for name in TEXTS if rng.random() < 0.2]
    for _ in range(rng.randint(1, 6)):
        premise = " and ".join(draw_condition(rng) for _ in range(rng.choice([1, 1, 2])))
        lines.append(f"if {premise} then {rng.randrange(4)}")
    return RuleSet.parse("\n".join([*lines, "else 0"]))


@pytest.mark.parametrize("dialect", ["sqlite", "duckdb"])
@pytest.mark.parametrize("seed", range(3))
def test_sql_agrees_with_predict_on_all_kinds_of_column(dialect, seed):
    rng = random.Random(seed)
    table = draw_table(rng, dialect)
    rule_sets = [draw_rules(rng) for _ in range(25)]
    for rules in rule_sets:
        found = select(rules.to_sql(dialect, table), dialect, table)
        assert found == rules.predict(table).tolist(), str(rules)


@pytest.mark.parametrize("dialect", ["sqlite", "duckdb"])
def test_sql_agrees_with_learned_rules(dialect):
    table = draw_table(random.Random(0), dialect, 300)
    table = table.to_pandas() if isinstance(table, pl.DataFrame) else table
    table = table.replace([inf, -inf], nan)
    table["code"] = pd.Categorical(np.arange(300) % 3)
    for premise in [
        "india > 2024-03-10T05:00 and time > 2",
        "duration > 2 and single > 0.1",
        'text in ("Red", "NA", "é") and digits > 7',
        'code = "1" and flag = true',
    ]:
        y = where(premise).predict(table)
        model = RipperClassifier(random_state=0).fit(table, y)
        found = select(model.rules_.to_sql(dialect, table), dialect, table)
        assert found == model.predict(table).tolist(), str(model.rules_)
        assert any(found)


def test_sql_agrees_with_a_rule_svc_that_overrules_nothing():
    X, y = make_customers(200)
    model = RuleSVC(tau=0, C=1.0, gamma=1.0, random_state=0).fit(X, y)
    for dialect in ("sqlite", "duckdb"):
        for sql in (model.rules_.to_sql(dialect), model.rules_.to_sql(dialect, X)):
            assert select(sql, dialect, X) == model.predict(X).tolist()


@settings(derandomize=True, deadline=None, max_examples=40)
@given(rules_and_tables())
def test_sqlite_agrees_with_predict_on_any_names_and_values(case):
    *parts, table = case
    rules = RuleSet.parse(write(*parts))
    assert run_in_sqlite(rules, table) == rules.predict(table).tolist()


@pytest.mark.parametrize("dialect", ["sqlite", "duckdb"])
@pytest.mark.parametrize(
    ("premise", "cells", "expected"),
    [
        ("a >= 2024-03-10T07:00", pl.Series(ZONED, dtype=COLUMNS["india"][0]), [0, 0, 1, 1, 0, 0]),
        ("a >= 2024-03-10T07:00", MOMENTS, [0, 0, 1, 1, 0, 0]),
        ("a > 1", [nan, inf, 1.0, None], [0, 1, 0, 0]),
        ("a - a != 1", [nan, inf, 1.0], [0, 0, 1]),
        ("a is missing", [nan, 1.0, None], [1, 0, 1]),
        ("a is missing", ["NA", " ", "5"], [1, 1, 0]),
        ('a = "Red"', [" RED", "red", "blue", None], [1, 1, 0, 0]),
        ('a != "Émile"', ["Émile ", "", "NA", None], [0, 0, 1, 0]),
        ('a = "a" and a != "A"', ["a", "A"], [1, 0]),
        ('a = "red\\u00a0"', ["red\u00a0", "blue"], [1, 0]),
        ('a = "1"', [1.0, 2.0], [1, 0]),
    ],
)
def test_what_needs_no_table(dialect, premise, cells, expected):
    rules, table = where(premise), pl.DataFrame({"a": cells})
    assert select(rules.to_sql(dialect), dialect, table) == expected
    assert rules.predict(table).tolist() == expected


@pytest.mark.parametrize(
    ("premise", "cells", "expected"),
    [
        ("a < 60", ["100", "7", ""], [0, 1, 0]),
        ("a + 1 < 60", ["100", "7", ""], [0, 1, 0]),
        ("a != 1", ["1", "2", "x", "NA", None], [0, 1, 1, 0, 0]),
        ("a = true", ["Yes", "TRUE", "no", ""], [1, 1, 0, 0]),
        ("a != true", ["Yes", "no", "NA"], [0, 1, 0]),
        ("a = false", [True, False, None], [0, 1, 0]),
    ],
)
def test_sqlite_reads_an_imported_csv_file_without_the_table(premise, cells, expected):
    rules, table = where(premise), pl.DataFrame({"a": cells})
    assert select(rules.to_sql(), "sqlite", table) == rules.predict(table).tolist() == expected


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_learned_rules_remember_times_of_day_and_durations(frame):
    y = [0] * 12 + [1] * 12
    for cells in ([time(h) for h in range(24)], [timedelta(hours=h) for h in range(24)]):
        table = frame({"a b": cells})
        rules = RuleSet(str(RipperClassifier(random_state=0).fit(table, y).rules_))
        assert select(rules.to_sql("duckdb"), "duckdb", table) == y
        if isinstance(cells[0], time):
            assert select(rules.to_sql(), "sqlite", table) == y
        else:
            with pytest.raises(InputError, match="holds durations"):
                rules.to_sql()


@pytest.mark.parametrize("dialect", ["sqlite", "duckdb"])
def test_wekas_milliseconds_become_dates_with_the_table(dialect):
    rules = RuleSet("(a >= 1710054000000) => class=1 (2.0/0.0)\n => class=0 (4.0/0.0)")
    for cells in (MOMENTS, ZONED, [*map(str, MOMENTS)]):
        table = pd.DataFrame({"a": cells})
        with pytest.warns(RuleWarning, match="milliseconds"):
            sql = rules.to_sql(dialect, table)
        assert select(sql, dialect, table) == [0, 0, 1, 1, 0, 0]


def test_a_quoted_date_finds_its_own_spelling_in_sqlite():
    table = pl.DataFrame({"day": ["2024-03-01", "2024-03-02", "2024-03-01 00:00:01", "never"]})
    assert select(where('day = "2024-03-01"').to_sql(), "sqlite", table) == [1, 0, 0, 0]


def test_dates_and_numbers_as_sqlite_users_store_them():
    table = pl.DataFrame({"day": ["2024-03-01", "2024-03-01T00:00:00", "2024-03-01 00:00:01"]})
    assert run_in_sqlite(where("day <= 2024-03-01"), table) == [1, 1, 0]
    assert select(where("a > 60").to_sql(), "sqlite", pl.DataFrame({"a": ["100", "7"]})) == [1, 0]


@pytest.mark.parametrize(
    ("premise", "cell"),
    [
        ("a > 60", time(1)),
        ("a = 3600", time(1)),
        ("a * 2 > 1", "$5"),
        ("a > 2024-01-01", "1/2/24"),
        ('a = "TRUE"', True),
        ("a >= 1709251200000", datetime(2024, 1, 1)),
        ('a = "2024-01-01"', datetime(2024, 1, 1)),
        ('a != "2024-01-01T08:30:00"', datetime(2024, 1, 1, 8, 30)),
        ('a in ("1 Jan 2024", "never")', datetime(2024, 1, 1)),
    ],
)
def test_sqlite_stops_at_text_that_it_would_misread(premise, cell):
    with pytest.raises(sqlite3.OperationalError, match="Pass the table to to_sql, as column a"):
        select(where(premise).to_sql(), "sqlite", pd.DataFrame({"a": [cell]}))


@pytest.mark.parametrize("stored", ["plan", "Plan  name", " Plan name", "PLÄN NAME"])
def test_an_absent_column_is_never_a_string(stored):
    with pytest.raises(sqlite3.OperationalError, match="no such column: Plan name"):
        run_in_sqlite(where('`Plan name` != "a"'), pl.DataFrame({stored: ["a"]}))


def test_a_fraction_in_a_list_rounds_no_integer():
    rules, table = where(f"a in (0.5, {2**53 + 1})"), pl.DataFrame({"a": [2**53, 2**53 + 1]})
    assert select(rules.to_sql("duckdb", table), "duckdb", table) == [0, 1]


def test_the_table_gives_the_spelling_of_names():
    rules, table = where('`größe m` = "a"'), pd.DataFrame({" GRÖSSE  m": ["a", "b"]})
    assert select(rules.to_sql("sqlite", table), "sqlite", table) == [1, 0]
    with pytest.raises(RuleError, match="no column"):
        rules.to_sql("sqlite", pd.DataFrame({"size": ["a"]}))


@pytest.mark.parametrize(
    ("dialect", "premise", "cells", "message"),
    [
        ("sqlite", "a > 1", [timedelta(1)], "holds durations. Convert them to numbers of seconds"),
        ("mysql", "a > 1", [time(1)], "holds times of day"),
        ("mysql", "a > 2024-01-01", ZONED[:1], "Convert them to UTC"),
        ("duckdb", "a > 1", ["$1,200.50"], "numbers as text, such as .*1,200.50"),
        ("sqlite", "a > 2024-01-01", ["31/12/2024"], "Convert it to dates"),
        ("duckdb", "a = 1", [None], "no value in X"),
        ("sqlite", "a = 1", [1, "x"], "values of type int and str"),
        ("duckdb", 'a = "x"', [UUID(int=1)], "values of type UUID"),
        ("sqlite", "a = b", ["É"], "as equal, and a database may not"),
        ("sqlite", 'a = "x\\u0000"', ["x"], "no safe way to quote"),
    ],
)
def test_what_a_database_cannot_answer_is_refused(dialect, premise, cells, message):
    with pytest.raises(InputError, match=message):
        where(premise).to_sql(dialect, pd.DataFrame({"a": cells, "b": "é"}))


def test_more_votes_than_sqlite_can_nest():
    lines = [f"if x > {i} then {i % 2}" for i in range(2100)]
    rules = RuleSet.parse("\n".join(["combine by vote", *lines, "else 1"]))
    table = pl.DataFrame({"x": [None, 1, 2, 2001, 2002]})
    assert run_in_sqlite(rules, table) == rules.predict(table).tolist() == [1, 0, 1, 0, 1]


@pytest.mark.parametrize("dialect", ["sqlite", "duckdb"])
def test_a_vote_among_many_classes_writes_each_rule_twice(dialect):
    lines = [f"if x <= {i} then {i}" for i in range(300)]
    sql = RuleSet.parse("\n".join(["combine by vote", *lines, "else -1"])).to_sql(dialect)
    assert sql.count("<=") <= 600
    assert select(sql, dialect, pl.DataFrame({"x": [0, 150, 299, 300]})) == [0, 150, 299, -1]


def test_long_lists_and_long_sums_run():
    rules = where(f"x in ({', '.join(map(str, range(3000)))}) and {' + '.join('x' * 100)} > 100")
    assert run_in_sqlite(rules, pl.DataFrame({"x": [1, 2, 3000]})) == [0, 1, 0]


@pytest.mark.parametrize("dialect", [each.value for each in sqlglot.Dialects])
def test_names_and_values_stay_text_in_every_dialect(dialect):
    def tokens(text):
        name, word = quote_text(text, "`"), quote_text(text)
        rules = f"match {name} exactly\nif {name} = {word} then {word}\nelse {word}"
        return [token.text for token in sqlglot.tokenize(RuleSet(rules).to_sql(dialect), dialect)]

    plain, refused = tokens("plain"), []
    for text in [*filter(str.isascii, AWKWARD), "\\'; --", 'a"]`b', "a\\", "/* {x} $1"]:
        try:
            assert tokens(text) == [text if token == "plain" else token for token in plain]
        except InputError:
            refused.append(text)
    assert not refused or dialect not in ("sqlite", "duckdb", "postgres", "mysql", "tsql")


def test_an_unknown_dialect_or_kind_of_table():
    with pytest.raises(InputError, match="postgres"):
        RuleSet.parse("else 0").to_sql("postgress")
    with pytest.raises(InputError, match="DataFrame, not from list"):
        where("x0 > 1").to_sql("sqlite", [[1]])
