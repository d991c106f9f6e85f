import sys
import warnings
from datetime import UTC, date, datetime, time, timedelta, timezone
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from scipy import sparse

from localsvm import _messages
from localsvm._table import MISSING, UNSEEN, Schema, take_rows
from localsvm.errors import DataWarning, InputError, UnseenCategoryWarning

pytestmark = pytest.mark.filterwarnings("error")
nan = np.nan
DAY = 86_400.0


def frame(values):
    if isinstance(values, pl.Series):
        return pl.DataFrame({"a": values})
    return pd.DataFrame(
        {"a": values if hasattr(values, "dtype") else pd.Series(values, dtype=object)}
    )


def read(trained, given):
    """Each training value comes twice, since a category that occurs once is unknown."""
    table = frame(trained)
    twice = take_rows(table, np.tile(np.arange(len(table)), 2))
    return Schema.infer(twice, keep=["a"]).read(frame(given))["a"]


NUMBERS = [
    pd.array([1, None, 3], "Int8"),
    pd.array([1, None, 3], "Float32"),
    pd.array([1, None, 3], "int64[pyarrow]"),
    pd.array([Decimal(1), None, Decimal(3)], pd.ArrowDtype(pa.decimal128(5, 2))),
    pd.arrays.SparseArray([1, nan, 3]),
    pd.array([" 1", " ", "3.0"], "str"),
    pd.array(["1", "?", "3e0"], "string[python]"),
    pd.to_timedelta([1, None, 3], "s"),
    [Decimal("1.00"), Decimal("NaN"), np.float32(3)],
    [1, pd.NA, "3"],
    [timedelta(seconds=1), pd.NaT, np.timedelta64(3000, "ms")],
    [time(0, 0, 1), None, time(0, 0, 3)],
    pl.Series([1, None, 3]),
    pl.Series([1, None, 3], dtype=pl.Int128),
    pl.Series([Decimal("1.0"), None, Decimal("3.0")]),
    pl.Series(["1", "N/A", "3"]),
    pl.Series([timedelta(seconds=1), None, timedelta(seconds=3)]),
    pl.Series([time(0, 0, 1), None, time(0, 0, 3)]),
]
PARIS = timezone(timedelta(hours=1))
DATES = [
    pd.to_datetime(["1970-01-02", None, "1970-01-04"]),
    pd.to_datetime(["1970-01-02", None, "1970-01-04"], utc=True).tz_convert("Asia/Tokyo"),
    pd.PeriodIndex(["1970-01-02", None, "1970-01-04"], freq="D"),
    pd.array([date(1970, 1, 2), None, date(1970, 1, 4)], "date32[pyarrow]"),
    [date(1970, 1, 2), None, datetime(1970, 1, 4, 1, tzinfo=PARIS)],
    ["1970-01-02", "", "1970-01-04T02:00:00+02:00"],
    [np.datetime64("1970-01-02"), np.datetime64("NaT"), pd.Timestamp("1970-01-04")],
    pl.Series([date(1970, 1, 2), None, date(1970, 1, 4)]),
    pl.Series(
        [datetime(1970, 1, 2, tzinfo=UTC), None, datetime(1970, 1, 4, tzinfo=UTC)]
    ).dt.convert_time_zone("Asia/Tokyo"),
]
BOOLEANS = [
    pd.array([True, None, False], "boolean"),
    [True, nan, np.False_],
    pl.Series([True, None, False]),
]
CATEGORIES = [
    ["b", None, "a"],
    [b"b", nan, "a"],
    pd.array(["b", " ", "a"], "str"),
    pd.array(["b", None, "a"], pd.ArrowDtype(pa.string())),
    pd.Categorical(["b", None, "a"], ["unused", "b", "a"]),
    pd.Categorical([2, None, 1]),
    pd.cut([2, nan, 1], [0, 1, 2]),
    ["02", None, "01"],
    ["x", None, 1],
    pl.Series(["b", None, "a"]),
    pl.Series(["b", None, "a"], dtype=pl.Object),
    pl.Series(["2", None, "1"], dtype=pl.Categorical),
    pl.Series(["b", None, "a"], dtype=pl.Enum(["b", "a", "unused"])),
]


@pytest.mark.parametrize(
    ("values", "kind", "expected"),
    [(values, "number", [1, nan, 3]) for values in NUMBERS]
    + [(values, "date", [DAY, nan, 3 * DAY]) for values in DATES]
    + [(values, "boolean", [1, nan, 0]) for values in BOOLEANS]
    + [(values, "category", np.array([1, MISSING, 0], np.int32)) for values in CATEGORIES],
)
def test_every_dtype_is_read_in_its_own_units(values, kind, expected):
    warnings.filterwarnings("ignore", "Only some dates")  # One list mixes them on purpose.
    assert Schema.infer(frame(values))["a"].kind == kind
    assert_array_equal(read(values, values), expected, strict=True)


@pytest.mark.parametrize("trained", [[1.5, 2], [True, False], DATES[0], ["a", "b"]])
@pytest.mark.parametrize(
    "missing",
    [
        [None],
        [pd.NA],
        [""],
        np.array([nan]),
        pd.to_datetime([None]),
        pl.Series([None]),
        pl.Series([None], dtype=pl.String),
    ],
)
def test_an_all_missing_column_fits_any_kind(trained, missing):
    assert_array_equal(read(trained, missing), [MISSING if trained[0] == "a" else nan])


@pytest.mark.parametrize(
    ("trained", "given", "expected"),
    [
        ([0.5, 2], np.array([1, 2]), [1, 2]),
        ([0.5, 2], pd.Categorical([1, 2]), [1, 2]),
        ([0, 1], np.array([True, False]), [1, 0]),
        ([0, 1], ["True", "false"], [1, 0]),
        ([True, False], np.array([1.0, 0.0]), [1, 0]),
        ([True, False], ["TRUE", " no"], [1, 0]),
        (["True", "False"], np.array([True, False]), [1, 0]),
        (["1", "2", "x"], np.array([2.0, nan]), [1, MISSING]),
        (["007", "1.50", "x"], np.array([7, 1.5]), [0, 1]),
        (["0.1", "x"], np.array([0.1], np.float32), [0]),
        (pd.Categorical([1, 2]), ["2", "1.0"], [1, 0]),
        (
            pd.Categorical(pd.to_datetime(["2020-01-01", "2021-01-01"])),
            pd.to_datetime(["2021-01-01"]),
            [1],
        ),
        (["No", "Yes"], [" yes ", "NO"], [1, 0]),
        (["caf\u00e9", "x"], ["cafe\u0301"], [0]),
        (["MB", "Mb"], ["Mb", " MB"], [1, 0]),
        (["NA", "ZA"], ["NA"], [0]),
    ],
)
def test_a_column_may_arrive_in_another_form(trained, given, expected):
    assert_array_equal(read(trained, given), expected)


@pytest.mark.parametrize(
    ("trained", "given", "message"),
    [
        ([1, 2], ["12 kg"], "'a' holds '12 kg', not a number"),
        ([1, 2], DATES[0], "'a' held numbers in training, but now holds dates"),
        (DATES[0], np.array([20200101]), "'a' held dates"),
        (DATES[0], ["01/02/2020"], "'a' holds '01/02/2020', which is ambiguous"),
        ([True, False], np.array([2]), "'a' holds '2', not a boolean"),
        ([1, 2], [[1]], "'a': a cell holds a list"),
        ([1, 2], pl.Series([{"b": 1}]), "'a': a cell holds a dict"),
        ([1, 2], np.array([1j]), "'a': Complex"),
    ],
)
def test_a_cell_that_cannot_be_read_names_its_column(trained, given, message):
    with pytest.raises(InputError, match=message):
        read(trained, given)


def test_a_few_words_among_numbers_are_missing_and_the_user_is_told():
    with pytest.warns(DataWarning, match="'a' holds numbers and also 'refused', read as missing"):
        schema = Schema.infer(frame([*np.arange(30) / 4, "refused"]))
    assert_array_equal(schema.read(frame(["Refused", 2]))["a"], [nan, 2])
    assert Schema.infer(frame(["1", "2", "3+"]))["a"].kind == "category"


@pytest.mark.parametrize("given", [np.array([np.inf]), ["inf"], [10**400]])
def test_infinity_in_any_spelling_is_above_all_numbers(given):
    with pytest.warns(DataWarning, match="'a' contains infinity"):
        assert 2 < read([1, 2], given)[0] < np.inf


@pytest.mark.parametrize(
    ("form", "kind", "last"),
    [
        ("${},000.50", "number", 29_000.5),
        ("{},5", "number", 29.5),
        ("{}%", "number", 0.29),
        ("{}/01/2020", "date", pd.Timestamp("2020-01-29").timestamp()),
        ("{} Jan 2020 10:30", "date", pd.Timestamp("2020-01-29 10:30").timestamp()),
    ],
)
def test_text_is_parsed_as_in_a_file(form, kind, last):
    table = frame([form.format(n) for n in range(1, 30)])
    schema = Schema.infer(table)
    assert (schema["a"].kind, schema.read(table)["a"][-1]) == (kind, last)


@pytest.mark.parametrize(("form", "kind"), [("{},000", "number"), ("{:02}/01/2020", "date")])
def test_ambiguous_spellings_get_a_warning(form, kind):
    with pytest.warns(DataWarning, match=f"'a' looks like {kind}s.*ambiguous"):
        Schema.infer(frame([form.format(n) for n in range(1, 12)]))


def test_unseen_categories_are_counted_in_one_warning():
    schema = Schema.infer(pd.DataFrame({"a": ["MB", "Mb"] * 2, "b": ["x", "y"] * 2}))
    with pytest.warns(
        UnseenCategoryWarning, match=r"2 rows in column 'a' \('mb'\); 1 row in"
    ) as caught:
        columns = schema.read(pd.DataFrame({"a": ["mb", "mb"], "b": ["x", "z"]}))
    assert len(caught) == 1
    assert_array_equal(list(columns.values()), [[UNSEEN, UNSEEN], [0, UNSEEN]])


class TestColumnMatching:
    table = pd.DataFrame({"Age": [30, 40], "same": 1, 2020: [1.5, 2.5]})
    schema = Schema.infer(table)

    @pytest.mark.parametrize(
        "given",
        [
            pl.DataFrame({"2020": [1.5, 2.5], "extra": [[1], [2]], "Age": [30, 40]}),
            table.rename(columns={"Age": " age"}),
            pd.concat([table, table["same"]], axis=1),
            pa.table({"Age": [30, 40], "2020": [1.5, 2.5]}),
            np.array([(1.5, 30), (2.5, 40)], [("2020", float), ("Age", int)]),
            table.to_numpy(),
            pd.DataFrame(table.to_numpy()),
            sparse.coo_matrix(table.to_numpy()),
        ],
    )
    def test_by_name_or_else_by_position(self, given):
        warnings.filterwarnings("ignore", "X does not have valid feature names")
        columns = self.schema.read(given)
        assert {name: list(values) for name, values in columns.items()} == {
            "Age": [30, 40],
            "2020": [1.5, 2.5],
        }

    @pytest.mark.parametrize(
        ("given", "message"),
        [
            (table.rename(columns={"Age": "Ages"}), "lacks the column 'Age'.*Is 'Ages' meant"),
            (pd.concat([table, table["Age"]], axis=1), "Several columns are named 'Age'"),
            (np.ones((2, 2)), "X has 2 features, but .* expecting 3"),
            (pl.LazyFrame({"Age": [1]}), "Collect it"),
            (table["Age"], "Reshape your data"),
            ("table.csv", "not a file name"),
            ([[1, 2, 3], [1]], "differ in length"),
        ],
    )
    def test_refusals(self, given, message):
        with pytest.raises(InputError, match=message):
            self.schema.read(given)

    def test_a_subset_needs_no_other_column(self):
        assert list(self.schema.read(pd.DataFrame({"Age": [1], "2020": ["?!"]}), ["Age"])) == [
            "Age"
        ]

    def test_a_column_that_differs_in_case_does_not_replace_another(self):
        schema = Schema.infer(pd.DataFrame({"t": [1, 2], "T": [3, 4]}))
        with pytest.raises(InputError, match="lacks the column 't'"):
            schema.read(pd.DataFrame({"T": [3]}))

    def test_one_column_does_not_serve_two_names(self):
        schema = Schema.infer(pd.DataFrame({"Ab": [1, 2], "aB": [3, 4]}))
        with pytest.raises(InputError, match="lacks the columns 'Ab', 'aB'"):
            schema.read(pd.DataFrame({"ab": [3]}))

    def test_default_labels_follow_their_columns(self):
        table = pd.DataFrame([[1, 2], [3, 4]])
        assert_array_equal(Schema.infer(table).read(table[[1, 0]])["x0"], [1, 3])

    def test_an_array_follows_the_order_of_training(self):
        table = pd.DataFrame([[1, 2], [3, 4]])[[1, 0]]
        assert_array_equal(Schema.infer(table).read(table.to_numpy())["x0"], [1, 3])

    def test_duplicate_names_are_refused_in_training(self):
        with pytest.raises(InputError, match="Several columns are named '1'"):
            Schema.infer(pd.DataFrame([[1, 2]], columns=[1, "1"]))


def test_masked_cells_are_missing():
    X = np.ma.masked_equal([[1, 5], [-99, 6]], -99)
    assert_array_equal(Schema.infer(X).read(X)["x0"], [1, nan])


ROWS = st.tuples(
    st.none() | st.floats(-1e9, 1e9),
    st.none() | st.integers(-99, 99),
    st.none() | st.booleans(),
    st.none() | st.sampled_from(["a", "A", " a", "", "é", "007"]),
    st.none() | st.dates(date(1700, 1, 1), date(2200, 1, 1)),
)


@settings(derandomize=True, deadline=None, max_examples=60)
@given(st.lists(ROWS, min_size=1, max_size=8))
def test_all_containers_read_alike(rows):
    warnings.filterwarnings("ignore", "X does not have valid feature names")
    names = [f"x{position}" for position in range(5)]
    polars = pl.DataFrame(rows, names, orient="row")
    pandas = pd.DataFrame(rows, columns=names)
    tables = [rows, np.array(rows, object), polars, pandas, pandas.convert_dtypes()]
    expected = Schema.infer(rows).read(rows)
    for trained in tables:
        schema = Schema.infer(trained)
        for table in tables:
            np.testing.assert_equal(schema.read(table), expected)


@pytest.mark.parametrize("odd", ["Shop", "shop.", "\uff53\uff48\uff4f\uff50"])
def test_categories_that_differ_only_in_spelling_get_a_warning(odd):
    values = ["shop", "A", "A", "A", "A", "A+"] * 10 + [odd] * 2
    with pytest.warns(DataWarning, match="has both .* taken as different"):
        assert len(Schema.infer(frame(values))["a"].categories) == 4
    Schema.infer(frame(pd.Series(values, dtype="category")))


def test_one_slip_of_case_is_read_as_the_usual_spelling():
    values = ["Shop", *["shop", "A"] * 5]
    assert Schema.infer(frame(values)).read(frame(values))["a"][:2].tolist() == [1, 1]


def test_many_numbers_with_a_unit_get_a_warning():
    with pytest.warns(DataWarning, match="because of the unit 'kg'"):
        Schema.infer(frame([f"{n / 2} kg" for n in range(20)] * 3))
    assert Schema.infer(frame(["36 months", "60 months"] * 30))["a"].kind == "category"


def test_a_time_of_day_is_the_nearest_float_of_its_seconds():
    assert read([1.5, 2.5], [time(0, 0, 1, 140_000)]).tolist() == [1.14]


def test_warnings_of_unseen_categories_do_not_pile_up(monkeypatch):
    monkeypatch.setattr(_messages, "_MAX_REMEMBERED_WARNINGS", 10)
    schema = Schema.infer([["a"], ["b"]] * 2)
    with warnings.catch_warnings(record=True, action="default") as shown:
        for number in [0, *range(50)]:
            schema.read([[f"new {number}"]])
    assert len(shown) == 50
    assert len(_messages._remembered_warnings) <= 10
    assert "new 49" not in str(vars(sys.modules[Schema.__module__]).get("__warningregistry__"))


def test_a_model_with_names_warns_of_taking_an_array_by_position():
    table = pd.DataFrame({"a": [1.5, 2.5], "b": [2.5, 1.5]})
    with pytest.warns(DataWarning, match="X does not have valid feature names.* by position"):
        assert Schema.infer(table).read(table.to_numpy())["b"].tolist() == [2.5, 1.5]
    assert Schema.infer(table.to_numpy()).read(table.to_numpy())["x1"].tolist() == [2.5, 1.5]
