"""Random rules, with tables whose cells lie on and beside their thresholds."""

from datetime import datetime

import polars as pl
from hypothesis import strategies as st

from localsvm._rules.syntax import Condition, Constant, Rule

AWKWARD = ["if", "THEN", "a b", "a`b", 'a"b', "a'b", "a\\n", "größe", "#", "a\nb", "1st", "x.y"]
AWKWARD += ["\u201cq\u201d", "a\u2028b", "=> ", "'); DROP TABLE t; --", "😀"]
texts = st.sampled_from(AWKWARD) | st.text(
    st.characters(codec="utf-8", exclude_characters="\0"), min_size=1, max_size=6
).filter(str.strip)
numbers = st.floats(allow_nan=False, allow_infinity=False) | st.integers(-(2**53), 2**53)
dates = st.datetimes(datetime(1900, 1, 1), datetime(2100, 1, 1)).map(
    lambda moment: moment.replace(microsecond=0)
)
KINDS = [(texts, pl.Categorical), (numbers, pl.Float64), (st.booleans(), pl.Boolean)]
KINDS += [(dates, pl.Datetime)]


def distinct(values, low, high):
    return st.lists(
        values, min_size=low, max_size=high, unique_by=lambda v: str(v).strip().casefold()
    )


@st.composite
def rules_and_tables(draw):
    """Rules, whether they vote, and a table."""
    columns, pools = [], {}
    random = draw(st.randoms(use_true_random=True))
    for name, (values, dtype) in zip(draw(distinct(texts, 4, 4)), KINDS, strict=True):
        pools[name] = draw(distinct(values, 1, 3))
        cells = random.choices([*pools[name], None], k=25)
        columns.append(pl.Series(name, cells, dtype, strict=False))
    labels = draw(distinct(draw(st.sampled_from([texts, st.integers(-3, 3), st.booleans()])), 2, 3))

    def condition():
        column = random.choice(columns)
        operators = ["=", "!=", "in", "not in", "is missing", "is not missing"]
        operators += ["<", "<=", ">", ">="] * (column.dtype in (pl.Float64, pl.Datetime))
        operator = random.choice(operators)
        n_values = 0 if "missing" in operator else 2 if "in" in operator else 1
        values = random.choices(pools[column.name], k=n_values)
        return Condition(column.name, operator, tuple(map(Constant, values)))

    sizes = [*random.choices([1, 1, 2, 3], k=random.randint(0, 6)), 0]
    rules = [
        Rule(tuple(condition() for _ in range(size)), Constant(random.choice(labels)))
        for size in sizes
    ]
    return rules, random.random() < 0.5, pl.DataFrame(columns)


def write(rules, votes):
    return "\n".join(["combine by vote"] * votes + [*map(str, rules)])
