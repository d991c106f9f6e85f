"""Exported SQL, run in SQLite, DuckDB and PostgreSQL against `predict`."""

import random
import sqlite3
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from math import inf, nan
from uuid import UUID

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from scipy import sparse

import localsvm
from localsvm import RipperClassifier, RuleSet, RuleSVC
from localsvm._rules.syntax import Constant, quote_text, write_name
from localsvm.errors import InputError, RuleError, RuleWarning
from tests._rule_svc.problems import make_customers
from tests._rules.databases import connect, each_dialect, run, select
from tests._rules.strategies import AWKWARD, rules_and_tables, write

pytestmark = pytest.mark.filterwarnings("ignore::localsvm.errors.DataWarning")


def where(premise):
    return RuleSet.parse(f"if {premise} then 1\nelse 0")


# Either side of a change to summer time, and of a second.
MOMENTS = [datetime(2024, 3, 10, hour) for hour in (0, 3, 7, 22)]
MOMENTS += [datetime(2024, 3, 10, 6, 59, 59, 999_999), datetime(1969, 12, 31, 23, 0, 0, 1)]
ZONED = [moment.replace(tzinfo=UTC) for moment in MOMENTS]
SECONDS = [0, 1.5, 3600, 3723.25, 86399]
FLOATS = [0.0, 0.1, -2.5, 1 / 3, 13.99, 1e-7, 16777217.0, 1e30]
WORDS = ["red", "Red", " RED ", "a  b", "a b", "it's", '"q"', "a\\", "NA", "null", "?", "Straße"]
WORDS += ["STRASSE", "é", "e\u0301", "É", "red\u00a0", "1", "1.0", "İ", "i"]
#: For each column: its type, its cells, and the values that rules compare it with.
COLUMNS = {
    "int": (pl.Int64, [0, 1, -7, 3, 2**53], [0, 3, 0.5, 2**53, 2**70, "3", "x"]),
    "byte": (pl.UInt8, [0, 1, 200], [-1, 0, 200, 300, True]),
    "single": (pl.Float32, [*FLOATS, nan, inf, -inf], [*FLOATS, 16777217, 1e300]),
    "double": (pl.Float64, [*FLOATS, nan, inf, -inf], [*FLOATS, 0, "0.1"]),
    "decimal": (pl.Decimal(9, 2), [*map(Decimal, ["0.1", "13.99", "-3"])], [0.1, 13.99, -3]),
    "flag": (pl.Boolean, [True, False], [True, False, 1, 0]),
    "time": (pl.Time, [(datetime.min + timedelta(seconds=s)).time() for s in SECONDS], SECONDS),
    "duration": (pl.Duration("us"), [timedelta(seconds=s) for s in [*SECONDS, -9e5]], SECONDS),
    "day": (pl.Date, [date(2024, 3, 10), date(2024, 3, 11), date(1969, 12, 31)], MOMENTS),
    "naive": (pl.Datetime("ns"), MOMENTS, MOMENTS),
    "india": (pl.Datetime("us", "Asia/Kolkata"), ZONED, MOMENTS),
    "pacific": (pl.Datetime("us", "America/Los_Angeles"), ZONED, MOMENTS),
    "text": (pl.String, [*WORDS, "", " ", "\t"], [*WORDS, "absent", "", True]),
    "category": (pl.Categorical, WORDS, WORDS),
    "answer": (pl.String, ["yes", "No", "TRUE", "n/a"], [True, False, "Yes"]),
    "reply": (pl.String, ["Yes ", "no", "maybe", ""], ["yes", "maybe"]),
}
NUMBERS, DATES, TEXTS = list(COLUMNS)[:8], list(COLUMNS)[8:12], list(COLUMNS)[12:]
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
    if dialect != "sqlite" and rng.random() < 0.5:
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


@each_dialect
@pytest.mark.parametrize("seed", range(3))
def test_sql_agrees_with_predict_on_all_kinds_of_column(dialect, seed):
    rng = random.Random(seed)
    table = draw_table(rng, dialect)
    for _ in range(25):
        rules = draw_rules(rng)
        assert run(rules, dialect, table) == rules.predict(table).tolist(), str(rules)


@each_dialect
@settings(derandomize=True, deadline=None, max_examples=40)
@given(rules_and_tables())
def test_sql_agrees_with_predict_on_any_names_and_values(dialect, case):
    *parts, table = case
    rules = RuleSet.parse(write(*parts))
    assert run(rules, dialect, table) == rules.predict(table).tolist()


@each_dialect
@pytest.mark.parametrize(
    "premise",
    [
        "india > 2024-03-10T05:00 and time > 2",
        "duration > 2 and single <= 0.1",
        "day > 2024-01-01 and decimal > 0 and int > 0",
        'code = "1" and flag = true',
        'answer = true and reply = "maybe"',
        "reply is missing",
        "answer is missing",
        'town = "Århus"',
    ],
)
def test_learned_rules_need_no_table_even_after_a_save(dialect, premise, tmp_path):
    table = draw_table(random.Random(0), dialect, 300)
    table = table.to_pandas() if isinstance(table, pl.DataFrame) else table
    table = table.replace([inf, -inf], nan)
    table["code"] = pd.Categorical(np.arange(300) % 3)
    table["town"] = ["Århus"] * 100 + ["århus"] + ["Odense"] * 199
    model = RipperClassifier(random_state=0).fit(table, where(premise).predict(table))
    localsvm.save(model, tmp_path / "model")
    sql = localsvm.load(tmp_path / "model").rules_.to_sql(dialect)
    assert sql == RuleSet(str(model.rules_)).to_sql(dialect) == model.rules_.to_sql(dialect, table)
    found = select(sql, dialect, table)
    assert found == model.predict(table).tolist(), str(model.rules_)
    assert any(found)


@each_dialect
@pytest.mark.parametrize("container", [pl.DataFrame, np.array, sparse.csr_array])
def test_learned_rules_compare_float32_in_float32(dialect, container):
    doses = np.float32(np.arange(90) % 9 + 1)[:, None] / 10
    table = pl.DataFrame({"x0": doses[:, 0]})
    X = table if container is pl.DataFrame else container(doses)
    for cut in (0.35, 0.65):
        y = (doses[:, 0] < cut).tolist()
        rules = RipperClassifier(random_state=0).fit(X, y).rules_
        assert select(rules.to_sql(dialect), dialect, table) == y


@each_dialect
def test_sql_agrees_with_a_rule_svc_that_overrules_nothing(dialect):
    X, y = make_customers(200)
    model = RuleSVC(tau=0, C=1.0, gamma=1.0, random_state=0).fit(X, y)
    assert select(model.rules_.to_sql(dialect), dialect, X) == model.predict(X).tolist()


@pytest.mark.parametrize(
    "text",
    [
        "if wait > 60 then 1\nelse 0",
        "# Stored as integers: a\nif a > 1 and wait > 60 then 1\nelse 0",
        "# Stored as integers: wait\n# Stored as float32: wait\nif wait > 60 then 1\nelse 0",
        "# Stored as integers: `a, wait`\nif wait > 60 then 1\nelse 0",
        "# Stored as text: wait, a\nif wait = a then 1\nelse 0",
    ],
)
def test_without_known_types_the_table_is_asked_for(text):
    with pytest.raises(InputError, match=r"wait.*Pass the table"):
        RuleSet(text).to_sql()


@pytest.mark.parametrize(
    "cells", [["a b"] * 29 + ["a\u2003b"] + ["c"] * 30, [f"${number}" for number in range(60)]]
)
def test_learned_rules_ask_for_the_table_where_its_spellings_matter(cells):
    X, y = pl.DataFrame({"a": [*cells, *cells[30:]]}), [1] * 30 + [0] * 60
    rules = RipperClassifier(random_state=0).fit(X, y).rules_
    with pytest.raises(InputError, match="Pass the table"):
        rules.to_sql()


@each_dialect
@pytest.mark.parametrize(
    ("stored", "premise", "cells", "expected"),
    [
        ("dates", "a >= 2024-03-10T07:00", ZONED, [0, 0, 1, 1, 0, 0]),
        ("dates", "a >= 2024-03-10T07:00", MOMENTS, [0, 0, 1, 1, 0, 0]),
        ("float64", "a > 1", [nan, inf, 1.0, None], [0, 1, 0, 0]),
        ("float64", "a - a != 1", [nan, inf, 1.0], [0, 0, 1]),
        ("float64", "a is missing", [nan, 1.0, None], [1, 0, 1]),
        ("float64", 'a = "1"', [1.0, 2.0], [1, 0]),
        ("integers", f"a in (0.5, {2**53 + 1})", [2**53, 2**53 + 1], [0, 1]),
        ("text", "a is missing", ["NA", " ", "5"], [1, 1, 0]),
        ("text", 'a = "Red"', [" RED", "red", "blue", None], [1, 1, 0, 0]),
        ("text", 'a = "a b"', ["a b\r\n", "\ta\u00a0b", "A   B", "ab"], [1, 1, 1, 0]),
        ("text", 'a != "a  b"', ["a\tb", "\t", "ab"], [0, 0, 1]),
        ("text", 'a = "a" and a != "A"', [" a\r", "A "], [1, 0]),
        ("text", 'a = "c" and a not in ("a", "A")', ["C", "a"], [1, 0]),
        ("text", 'a in ("é", "1")', ["e\u0301", "1.0", "e"], [1, 1, 0]),
        ("text", 'a = "århus"', ["Århus", "ÅRHUS", "Arhus"], [1, 1, 0]),
        ("text", 'a = "Izmir"', ["izmir", "İzmir"], [1, 0]),
        ("text", 'a != "Émile"', ["Émile ", "", "NA", None], [0, 0, 1, 0]),
        ("text", 'a = "a" and a != "A"', ["a", "A", " "], [1, 0, 0]),
        ("text", "a = true", ["Yes", "TRUE", "no", ""], [1, 1, 0, 0]),
        ("text", "a != true", ["Yes", "no", "NA"], [0, 1, 0]),
    ],
)
def test_a_noted_type_serves_for_rows_never_seen(dialect, stored, premise, cells, expected):
    rules, table = RuleSet(f"# Stored as {stored}: a\n{where(premise)}"), pl.DataFrame({"a": cells})
    assert select(rules.to_sql(dialect), dialect, table) == expected
    assert rules.predict(table).tolist() == expected


@each_dialect
@pytest.mark.parametrize("premise", ['a = "A"', 'a != "a"', "a = b"])
def test_a_columns_collation_changes_no_answer(dialect, premise):
    rules = RuleSet(f"match a exactly\n{where(premise)}")
    sql = rules.to_sql(dialect, pl.DataFrame({"a": ["a", "A"], "b": "A"}))
    with connect(dialect) as database:
        if dialect == "postgres":
            options = "provider = icu, locale = 'und-u-ks-level2', deterministic = false"
            database.execute(f"CREATE COLLATION nocase ({options})")
        database.execute("CREATE TEMP TABLE c (a TEXT COLLATE nocase, b TEXT COLLATE nocase)")
        database.execute("INSERT INTO c VALUES ('a', 'A'), ('A', 'A')")
        assert database.execute(f"SELECT {sql} FROM c").fetchall() == [(0,), (1,)]


@each_dialect
def test_wekas_milliseconds_become_dates(dialect):
    rules = RuleSet("(a >= 1710054000000) => class=1 (2.0/0.0)\n => class=0 (4.0/0.0)")
    for cells in (MOMENTS, ZONED):
        with pytest.warns(RuleWarning, match="milliseconds"):
            assert run(rules, dialect, pd.DataFrame({"a": cells})) == [0, 0, 1, 1, 0, 0]


def test_dates_as_sqlite_users_store_them():
    table = pl.DataFrame({"day": ["2024-03-01", "2024-03-01T00:00:00", "2024-03-01 00:00:01"]})
    sql = RuleSet(f"# Stored as dates: day\n{where('day <= 2024-03-01')}").to_sql()
    assert select(sql, "sqlite", table) == [1, 1, 0]


@pytest.mark.parametrize(
    ("premise", "like", "cell"),
    [("a < 60", 1, "1,000"), ("a = true", True, "Yes"), ("a > 2024-01-01", MOMENTS[0], "1/2/24")],
)
def test_sqlite_stops_at_text_that_it_would_misread(premise, like, cell):
    sql = where(premise).to_sql("sqlite", pl.DataFrame({"a": [like]}))
    with pytest.raises(sqlite3.OperationalError, match=f"Store column a as .* It holds {cell}"):
        select(sql, "sqlite", pl.DataFrame({"a": [cell]}))


def test_an_absent_column_is_never_a_string():
    sql = where('`Plan name` != "a"').to_sql("sqlite", pl.DataFrame({"Plan name": ["a"]}))
    with pytest.raises(sqlite3.OperationalError, match="no such column: Plan name"):
        select(sql, "sqlite", pl.DataFrame({"plan": ["a"]}))


def test_the_table_gives_the_spelling_of_names():
    rules, table = where('`größe m` = "a"'), pd.DataFrame({" GRÖSSE  m": ["a", "b"]})
    assert run(rules, "sqlite", table) == [1, 0]
    with pytest.raises(RuleError, match="no column"):
        rules.to_sql("sqlite", pd.DataFrame({"size": ["a"]}))


@pytest.mark.parametrize(
    ("premise", "cells", "message"),
    [
        ("a > 1", [timedelta(1)], "holds durations.* Convert it to seconds"),
        ("a > 1", ["$1,200.50"], "holds text, but a > 1 needs numbers or dates. Convert"),
        ("a = 5", ["5"], "holds text"),
        ("a + 1 > 5", ["5"], "holds text"),
        ("a = a", ["5"], "holds text"),
        ("a > 2024-01-01", ["2024-12-31"], "holds text"),
        ("a = 1", [None], "no value in X"),
        ('a = "x"', pd.Series(["", nan], dtype=object), "no value in X"),
        ("a = 1", [1, "x"], "mixed types"),
        ('a = "x"', [UUID(int=1)], "one that SQL lacks"),
        ("a > 0.1", np.float16([0.1]), "one that SQL lacks"),
        ("a = b", ["É"], "as equal, and a database may not"),
        ('a = "x\\u0000"', ["x"], "no safe way to quote"),
    ],
)
def test_what_a_database_cannot_answer_is_refused(premise, cells, message):
    with pytest.raises(InputError, match=message):
        where(premise).to_sql("sqlite", pd.DataFrame({"a": cells, "b": "é"}))


def test_a_name_that_sql_cannot_quote_stops_no_fit():
    X, y = pd.DataFrame({"a\0": ["x", "y"] * 20}), [0, 1] * 20
    assert RipperClassifier(random_state=0).fit(X, y).score(X, y) == 1


def test_more_votes_than_sqlite_can_nest():
    lines = [f"if x > {i} then {i % 2}" for i in range(2100)]
    rules = RuleSet.parse("\n".join(["combine by vote", *lines, "else 1"]))
    table = pl.DataFrame({"x": [None, 1, 2, 2001, 2002]})
    assert run(rules, "sqlite", table) == rules.predict(table).tolist() == [1, 0, 1, 0, 1]


@each_dialect
def test_a_vote_among_many_classes_writes_each_rule_twice(dialect):
    lines = [f"if x <= {i} then {i}" for i in range(300)]
    table = pl.DataFrame({"x": [0, 150, 299, 300]})
    sql = RuleSet.parse("\n".join(["combine by vote", *lines, "else -1"])).to_sql(dialect, table)
    assert sql.count("<=") <= 600
    assert select(sql, dialect, table) == [0, 150, 299, -1]


@each_dialect
def test_long_lists_and_long_sums_run(dialect):
    rules = where(f"x in ({', '.join(map(str, range(3000)))}) and {' + '.join('x' * 100)} > 100")
    assert run(rules, dialect, pl.DataFrame({"x": [1, 2, 3000]})) == [0, 1, 0]


@each_dialect
def test_names_and_values_stay_text(dialect):
    for text in [*AWKWARD, "\\'; --", 'a"]`b', "a\\", "/* {x} $1 %s ?"]:
        name, word = write_name(text), quote_text(text)
        rules = RuleSet(f'match {name} exactly\nif {name} = {word} then {word}\nelse "no"')
        assert run(rules, dialect, pl.DataFrame({text: [text, "b"]})) == [text, "no"]
        rules = RuleSet(f"# Stored as integers: {name}\n{where(f'{name} > 1')}")
        assert select(rules.to_sql(dialect), dialect, pl.DataFrame({text: [1, 2]})) == [0, 1]


@pytest.mark.parametrize("dialect", ["mysql", "oracle", "spark", "tsql", "postgress"])
def test_other_dialects_are_refused_by_name(dialect):
    with pytest.raises(InputError, match=f"'{dialect}'. The dialects are .*'postgres'"):
        RuleSet.parse("else 0").to_sql(dialect)


def test_only_a_frame_shows_its_types():
    with pytest.raises(InputError, match="DataFrame, not from list"):
        where("x0 > 1").to_sql("sqlite", [[1]])
