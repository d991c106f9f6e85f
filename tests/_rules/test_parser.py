import random
from pathlib import Path

import pytest
from hypothesis import given, settings

from localsvm import RuleSet
from localsvm._rules import rule_list
from localsvm._rules.rule_set import MAX_CHARACTERS
from localsvm.errors import RuleError
from tests._rules.strategies import rules_and_tables, write
from tests._rules.test_jrip import JRIP

# Every later release must read this text, and write it back unchanged.
EVERYTHING = r"""# comments are kept
combine by vote
match Grade exactly

if Contract = "Month-to-month" and tenure <= 15 then "Yes"  # so are these
if `Monthly charge` > 99.5 and Payment in ("Check", "Cash") and Age is missing then "Yes"
if Größe >= -1.5e-07 and Sepal.Length < 0.30000000000000004 and id != 9007199254740993 then "No"
if `if` not in (1, 2) and `a\`b` is not missing and note = "say \"#1\"\n\\\u00a0" then "No"
if paid = true and since < 2024-02-29 and seen >= 2024-02-29T13:05 then "Yes"
if (a - b) / `c d` > 0.9 * e and since <= seen and locked != Grade then "No" locked
else "No"
# the end
"""


def test_the_format_is_stable():
    assert str(RuleSet.parse(EVERYTHING)) == EVERYTHING


@pytest.mark.parametrize("newline", ["\r\n", "\r", " \t\n"])
def test_a_file_saved_by_any_editor(newline):
    text = "\ufeff" + EVERYTHING.replace("\n", newline)
    assert RuleSet.parse(text) == RuleSet.parse(EVERYTHING)


@pytest.mark.parametrize(
    ("typed", "printed"),
    [
        (
            'IF a IS NOT  Missing AND b NOT IN(1,2) Then "x"',
            "if a is not missing and b not in (1, 2)",
        ),
        (
            "if a = \u201cit\u2019s\u201d and b = \u2018c\u2019 then 'x'",
            'if a = "it\u2019s" and b = "c"',
        ),
        ('if a = \u201eja\u201c then"x"', 'if a = "ja"'),
        ('if\u00a0a≥−5 and b==+.5 and c<>1E3 then "x"', "if a >= -5 and b = 0.5 and c != 1000.0"),
        ('if if = TRUE and and is missing then "x"', "if `if` = true and `and` is missing"),
        ('if index in (1) and android = 2 then "x"', "if index in (1) and android = 2"),
        ('if t > 2024-01-01 02:00+02:00 then "x"', "if t > 2024-01-01"),
        ('if ((a)) > (1) and true = true then "x"', "if a > 1 and `true` = true"),
        ('if a*b+c/2>=(a -1)−-2 then "x"', "if a * b + c / 2 >= a - 1 - -2"),
        ('if (a+b)*c = a-(b- c) and 1<a then "x"', "if (a + b) * c = a - (b - c) and a > 1"),
        ('if a = `true` and a != true.b then "x"', "if a = `true` and a != true.b"),
        ('if a = "=> b" then "x"', 'if a = "=> b"'),
    ],
)
def test_other_spellings(typed, printed):
    assert str(RuleSet.parse(f'{typed}\nELSE "y"')) == f'{printed} then "x"\nelse "y"\n'


@pytest.mark.parametrize(
    ("line", "column", "advice"),
    [
        ('if a in (Yes) then "x"', 10, "text in quotes"),
        ("if 2020 > 1 then 1", 4, "names no column"),
        ("if a / b is missing then 1", 10, "one column's name"),
        ('if a / b = "x" then 1', 12, "is not"),
        ("if a + 1 > 2024-01-01 then 1", 12, "is not"),
        ("if a > 2024-1-1 then 1", 8, "2024-12-31"),
        ("if -a > 1 then 1", 4, "negate"),
        ("if a" + "+a" * 2000 + " > 1 then 1", 203, "at most 100"),
        ('if a = "Yes then 1', 8, "closing quote"),
        ("if `a = 1 then 1", 4, "closing backtick"),
        ("if Monthly charge > 1 then 1", 12, "backticks"),
        ("if education-num > 1 then 1", 13, "backticks"),
        ("if a = 1 or b = 2 then 1", 10, "second rule"),
        ("if a > 1,000 then 1", 9, "thousands"),
        ('if a > "5" then 1', 8, "no quotes"),
        ("if a is null then 1", 6, "is missing"),
        ("if (a > 1) then 1", 7, "no brackets"),
        ("if a > 1", 9, "one line"),
        ("and b > 1 then 1", 1, "one line"),
        ("else if a > 1 then 1", 6, "Begin each rule"),
        ("if a > 1e999 then 1", 8, "too large"),
        ("if a > 2023-02-29 then 1", 8, "no date"),
        ("if a > 31/12/2024 then 1", 10, "year-month-day"),
        (r'if a = "C:\data" then 1', 11, "write two"),
        ("if a > 1 then 1 2", 17, "end of the line"),
        ("combine by vote", 1, "before the first rule"),
    ],
)
def test_errors_give_line_column_and_advice(line, column, advice):
    with pytest.raises(RuleError, match=f"line 3, column {column}: .*{advice}"):
        RuleSet.parse(f"\nif z = 1 then 1\n{line}\nelse 0")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "must end with"),
        ("if a = 1 then 1", "must end with"),
        ("else 0\nif a = 1 then 1", "line 2, column 1: nothing may follow"),
        (Path("rules.txt"), "read_text"),
        ("(" * (MAX_CHARACTERS + 1), "limit is 1,000,000"),
    ],
    ids=range(5),
)
def test_whole_texts_that_are_refused(text, message):
    with pytest.raises(RuleError, match=message):
        RuleSet.parse(text)


def test_mixed_classes_are_text():
    rules = RuleSet.parse('if x0 > 0 then 1\nelse "other"')
    assert rules.predict([[1], [0]]).tolist() == ["1", "other"]


@settings(derandomize=True, deadline=None, max_examples=100)
@given(rules_and_tables())
def test_printed_rules_read_back(case):
    rules, votes, table = case
    first = RuleSet.parse(write(rules, votes))
    again = RuleSet.parse(str(first).encode().decode())
    assert rule_list(again).rules == rules
    assert again.predict(table).tolist() == first.predict(table).tolist()


@pytest.mark.parametrize("text", [EVERYTHING, JRIP], ids=["own", "jrip"])
def test_damaged_text_raises_only_rule_errors(text):
    rng, n_refused = random.Random(0), 0
    pieces = [*"\"'`\\()#,=<>-.:e0 \n\0\ud800\u2028\x85İ٣", "9" * 5000, "\\u12", " => ", "else", ""]
    for _ in range(1000):
        damaged = text
        for _ in range(rng.randint(1, 3)):
            at = rng.randrange(len(damaged) + 1)
            damaged = damaged[:at] + rng.choice(pieces) + damaged[at + rng.choice([0, 1, 9]) :]
        try:
            rules = RuleSet.parse(damaged)
        except RuleError:
            n_refused += 1
        else:
            assert RuleSet.parse(str(rules)) == rules
    assert 200 < n_refused < 950
