"""A cell means the same in every container and batch, and as it did in training."""

import json
import warnings
from datetime import UTC, date, datetime, time, timedelta

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_array_equal

from localsvm import RuleSet, load, read_table, save
from localsvm._io import ScoringData, adopt_formats, read_training
from localsvm._read_options import ReadOptions
from localsvm._table import Schema, TableEncoder
from localsvm.errors import DataWarning, InputError
from tests._io.tables import as_csv, write

LONG = 2**60


def read(trained, given):
    return Schema.infer({"a": trained}, keep=["a"]).read({"a": given})["a"]


def as_json_lines(rows):
    return "".join(json.dumps(row) + "\n" for row in rows)


#: For each column: cells to train on, and cells to ask with.
COLUMNS = {
    "comma": (["1,5", "2,25", "1.200"], [1.125, 7, "7", "1.125", "1,125", "2,5", "n/a", None]),
    "point": (["1.5", "2.25", "1,200"], [1.125, 7, "1.125", "1,125", "2.5", "NA", None]),
    "share": (["5%", "12.5%", "40%"], [0.125, 1, "45%", "-", None]),
    "clock": (["08:15", "22:20", "9:00"], [60, 1.125, "22:20", None]),
    "day": (["31/01/2020", "01/02/2020", "5/6/21"], ["01/02/2021", "14/03/55", "2021-03-04", None]),
    "code": ([LONG, LONG + 1, LONG + 2], [LONG, LONG + 1, str(LONG + 2), LONG + 3, None]),
    "word": (["NA", "EU", "7"], ["NA", " eu", 7, "7", "new", None]),
}


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("seed", range(20))
def test_a_row_reads_the_same_alone_in_any_batch_and_as_a_dict_a_frame_or_a_file(tmp_path, seed):
    training = [*zip(*(cells for cells, _ in COLUMNS.values()), "aba", strict=True)] * 2
    table = read_training(write(tmp_path, as_csv(training, [*COLUMNS, "y"])), "y")
    model = TableEncoder().fit(table.X)
    adopt_formats(model, table.formats)
    assert model.schema_.used == [*COLUMNS]

    rng = np.random.default_rng(seed)
    rows = [
        {name: cells[rng.integers(len(cells))] for name, (_, cells) in COLUMNS.items()}
        for _ in range(rng.integers(1, 9))
    ]
    path = write(tmp_path, as_json_lines(rows))
    [batch] = ScoringData(path, model, table.notes).batches()
    alone = np.vstack([model.transform(row) for row in rows])
    for X in (rows, pd.DataFrame(rows, dtype=object), batch.X):
        assert_array_equal(model.transform(X), alone)

    spelled = [{k: v if isinstance(v, str) else None for k, v in row.items()} for row in rows]
    spelled = [row | {"code": str(LONG)} for row in spelled]
    path = write(tmp_path, as_csv([row.values() for row in spelled], COLUMNS))
    [batch] = ScoringData(path, model, table.notes).batches()
    alone = np.vstack([model.transform(row) for row in spelled])
    for X in (pl.DataFrame(spelled), batch.X):
        assert_array_equal(model.transform(X), alone)


def test_a_stored_number_has_no_decimal_mark_whatever_stands_beside_it(tmp_path):
    cells = [1.125, "1.125", "2,5", "n/a"]
    assert_array_equal(read(["1,5", "1.200", None], cells), [1.125, 1125, 2.5, np.nan])
    path = write(tmp_path, as_json_lines({"x": cell} for cell in cells))
    assert read_table(path)["x"].to_list() == [1.125, 1125, 2.5, None]
    assert read(["007", "x"] * 2, [7, "x"]).tolist() == [0, 1]


@pytest.mark.parametrize(
    ("trained", "clear", "value", "doubtful"),
    [
        (["1,5", "2,5"], "2.5", 2.5, "1.125"),
        ([1.5, 2.5], "2,5", 2.5, "1.125"),
        (["13/01/1970", "14/01/1970"], "01/14/1970", 13 * 86_400, "01/02/1970"),
    ],
)
def test_another_spelling_is_read_unless_it_puts_a_cell_in_doubt(trained, clear, value, doubtful):
    assert read(trained, [clear]).tolist() == [value]
    with pytest.raises(InputError, match=f"'a' holds '{doubtful}', which is ambiguous"):
        read(trained, [doubtful, clear])


LONG_COLUMNS = [
    lambda codes: np.array(codes[:-1]),
    lambda codes: codes,
    lambda codes: [code and str(code) for code in codes],
    lambda codes: pd.Series(codes, dtype="Int64"),
    lambda codes: pd.Series(codes, dtype="int64[pyarrow]"),
    lambda codes: pl.Series(codes),
    lambda codes: pl.Series(codes, dtype=pl.Decimal(38, 0)),
]


@pytest.mark.parametrize("make", LONG_COLUMNS)
def test_long_integers_stay_apart(make):
    column = make([LONG, LONG + 1, LONG, LONG + 1, None])
    for trained in (column, pl.Series([str(LONG), str(LONG + 1)] * 2, dtype=pl.Categorical)):
        assert read(trained, column)[:4].tolist() == [0, 1, 0, 1]
    rules = RuleSet.parse(f'if a = {LONG + 1} then "block"\nelse "ok"')
    assert rules.predict({"a": column})[:4].tolist() == ["ok", "block"] * 2


def test_long_integers_stay_apart_in_a_file(tmp_path):
    path = write(tmp_path, f"a,b\n{LONG},{10**20}\n{LONG + 1},{10**20 + 1}\n-9,{10**20}\n")
    table = read_table(path, missing="-9")
    assert table["a"].to_list() == [LONG, LONG + 1, None]
    assert table["b"].to_list() == [str(10**20 + n) for n in (0, 1, 0)]


def test_long_integers_that_floats_tell_apart_are_numbers():
    assert Schema.infer({"a": LONG + 10**9 * np.array([1, 2, 2])})["a"].kind == "number"


@pytest.mark.filterwarnings("error")
def test_two_digit_years_end_ten_years_after_training(tmp_path):
    year = date.today().year
    years = [year - 89, year - 60, year - 1]
    path = write(tmp_path, "born\n" + "".join(f"14/03/{each % 100:02}\n" for each in years))
    assert read_table(path)["born"].dt.year().to_list() == years
    with pytest.warns(DataWarning, match=f"read as {year - 89} to {year + 10}, so .* future"):
        Schema.infer({"due": ["14/03/99", f"14/03/{(year + 10) % 100}"]})


@pytest.mark.parametrize(
    "codes", [["1-13-10", "2-14-20"], ["1,13,14", "2,14,15"], ["10.13.10", "11.15.12"]]
)
@pytest.mark.filterwarnings("error")
def test_codes_are_no_dates_unless_an_order_is_given(tmp_path, codes):
    assert Schema.infer({"a": codes * 2})["a"].kind == "category"
    path = write(tmp_path, as_csv([[code, 1] for code in codes], ["a", "b"]))
    assert read_table(path)["a"].to_list() == codes
    assert read_table(path, date_order="mdy")["a"].dt.day()[0] == 13


@pytest.mark.parametrize(
    "cells",
    [
        ["2024-01-13 10:00-11:00", "2024-01-14 09:00-10:30"],
        ["2024-01-13 06:00-14:00", "2024-01-14 22:00-06:00"],
        ["2024-01-13 09:00-10:00", "2024-01-14 10:00-11:00"],
        ["2019.1.2", "2020.3.1"],
        ["2024-01-13-01", "2024-01-13-02"],
        ["1/13/2024 13:00 am", "1/14/2024 14:00 am"],
        ["1$20", "3$40"],
        ["1%2", "3%4"],
    ],
)
def test_text_that_parsing_would_change_stays_text(tmp_path, cells):
    assert Schema.infer({"a": cells * 2})["a"].kind == "category"
    path = write(tmp_path, as_csv([[cell, 1] for cell in cells], ["a", "b"]))
    assert read_table(path)["a"].to_list() == cells


def test_a_zone_in_only_some_dates_gives_a_warning():
    cells = ["1970-01-01 10:00:00-05:00", "1970-01-01 10:00:00"]
    with pytest.warns(DataWarning, match="Only some dates in column 'a' name a time zone"):
        assert read(cells, cells).tolist() == [15 * 3600, 10 * 3600]


HOURS = [datetime(2024, 1, 1, 9) + timedelta(hours=n) for n in range(3)]
ZONED = [hour.replace(tzinfo=UTC) for hour in HOURS]


@pytest.mark.parametrize("make", [list, pl.Series, pd.Series, lambda at: [*map(str, at)]])
@pytest.mark.parametrize(("trained", "other"), [(HOURS, ZONED), (ZONED, HOURS)])
def test_a_zone_on_one_side_only_is_refused(tmp_path, make, trained, other):
    from_file = read_table(write(tmp_path, as_csv([[at, 1] for at in trained], ["a", "b"])))["a"]
    for column in (make(trained), from_file):
        assert read(column, make(trained)).tolist() == [at.timestamp() for at in ZONED]
        with pytest.raises(InputError, match=r"Column 'a' holds .* a time zone, though training"):
            read(column, make(other))


def test_a_time_as_text_is_its_seconds_unless_forms_are_mixed():
    assert read(["22:20", "8:05"], [time(22, 20), "8:05"]).tolist() == [80_400, 29_100]
    assert Schema.infer({"lap": ["59:30", "1:02:10"] * 2})["lap"].kind == "category"


def test_words_among_numbers_are_judged_by_their_rows():
    years = [str(1995 + n % 25) for n in range(770)]
    notes = [f"note {a}{b}" for a in "abcde" for b in "abcdef"]
    with pytest.warns(DataWarning, match="read as missing in 30 rows"):
        assert read(notes + years, [2020]).tolist() == [2020]
    with warnings.catch_warnings(record=True, action="always") as caught:
        assert Schema.infer({"a": notes * 3 + years})["a"].kind == "category"
    assert "looks like numbers" in str(caught[0].message)


def test_a_short_file_to_score_is_in_the_encoding_of_training(tmp_path):
    towns = ["Łódź", "Kraków", "Gdańsk", "Poznań", "Białystok", "Częstochowa", "Toruń"]
    text = as_csv([[town, "a"] for town in towns] * 9, ["town", "y"])
    table = read_training(write(tmp_path, text.encode("cp1250")), "y")
    model = TableEncoder().fit(table.X)
    for encoding in ("cp1250", "utf-8", "utf-16"):
        path = write(tmp_path, "town,x\nToruń,1\n".encode(encoding))
        [batch] = ScoringData(path, model, table.notes).batches()
        assert batch.X["town"].to_list() == ["Toruń"]


@pytest.mark.parametrize(
    ("good", "bad", "filler"),
    [
        ("ভালো", "ভালু", "খাবার হোটেল সেবা লোক দাম ছিল খুব তো না"),
        ("👍", "👎", "it was so very much the food"),
    ],
)
def test_words_with_vowel_signs_and_emoji_are_text(good, bad, filler):
    rng = np.random.default_rng(0)
    texts = [" ".join([*rng.choice(filler.split(), 5), word]) for word in [good, bad] * 30]
    schema = Schema.infer({"review": texts})
    assert schema["review"].kind == "text"
    counts = schema.read({"review": [good, bad]})["review"]
    assert counts.nnz == len(set(counts.indices)) == 2


def test_a_saved_model_keeps_what_it_learned_of_dates_and_words(tmp_path):
    texts = [
        f"it was {a} and {b}" for a in ("good", "bad", "ok") for b in ("hot", "dry", "wet", "raw")
    ]
    model = TableEncoder().fit({"at": ZONED * 4, "review": texts}, [0, 1] * 6)
    save(model, tmp_path / "model")
    at, review = load(tmp_path / "model").schema_.columns
    assert (at.has_zone, at.last_year) == (True, date.today().year + 10)
    assert review.convention == "unicode"


@pytest.mark.parametrize(
    ("cells", "first"),
    [
        (["2024-01-13 10:00-05:00", "2024-07-14 03:30-04:00"], "2024-01-13 15:00"),
        (["2024-01-13 00:00-05:00", "2024-01-14 00:00-05:00"], "2024-01-13 05:00"),
        (["2019.1.2", "2019.1.13"], "2019-01-02"),
        (["2019.1.1", "2019.2.1"], "2019-01-01"),
        (["2019.01.02", "2019.01.03"], "2019-01-02"),
    ],
)
def test_dates_that_resemble_codes_are_dates(cells, first):
    assert read(cells, cells)[0] == pd.Timestamp(first).timestamp()


def test_a_year_before_a_named_month_follows_the_order(tmp_path):
    path = write(tmp_path, "day,y\n24-Jan-15,a\n23-Feb-05,b\n")
    assert read_table(path)["day"][0] == datetime(2015, 1, 24)
    assert read_table(path, date_order="ymd")["day"][0] == datetime(2024, 1, 15)
    table = read_training(path, "y", ReadOptions(date_order="ymd"))
    model = TableEncoder().fit(table.X)
    adopt_formats(model, table.formats)
    [batch] = ScoringData(path, model, {}).batches()
    assert batch.X["day"][0] == datetime(2024, 1, 15)


@pytest.mark.parametrize("codes", [["1.1", "1.10", "1.2", "1.20"], ["007", "7", "07", "12"]])
def test_codes_that_would_be_one_number_stay_apart(tmp_path, codes):
    with pytest.warns(DataWarning, match="'a' has both .* read as categories"):
        assert len(set(read(codes * 5, codes))) == 4
    table = pl.DataFrame({"a": codes * 5, "b": 1})
    for save_as in (table.write_csv, table.write_parquet):
        save_as(tmp_path / "table")
        assert read_table(tmp_path / "table")["a"].to_list() == codes * 5


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "cells", [["1.1", "1.10", "2.05"], ["1", "1.0", "1.00"], ["1.1"] * 9 + ["1.10"], ["1.10", "2"]]
)
def test_amounts_with_and_without_a_last_zero_are_numbers(tmp_path, cells):
    path = write(tmp_path, as_csv([[cell, 1] for cell in cells], ["a", "b"]))
    assert read_table(path)["a"].to_list() == read(cells, cells).tolist() == [*map(float, cells)]


def test_a_digit_with_and_without_a_zero_is_one_number_with_a_warning():
    with pytest.warns(DataWarning, match="both '07' and '7', which are read as one number"):
        assert read(["07", "7", "12"], ["07"]).tolist() == [7]


def test_points_that_may_mark_thousands_are_not_guessed(tmp_path):
    cells = ["950", "1.200", "12.500"]
    with pytest.warns(DataWarning, match="'1.200' is ambiguous"):
        assert Schema.infer({"a": cells * 2})["a"].kind == "category"
    path = write(tmp_path, as_csv([[cell, 1] for cell in cells], ["a", "b"], delimiter="\t"))
    with pytest.raises(InputError, match=r"'1.200' is ambiguous; settle it with decimal="):
        read_table(path)
    assert read_table(path, decimal=",")["a"].to_list() == [950, 1200, 12_500]
    for other, second in (("0,5", 1200), ("0.5", 1.2)):
        path = write(tmp_path, as_csv([[cell, other] for cell in cells], ["a", "b"]))
        assert read_table(path)["a"][1] == second


def test_lists_in_one_column_make_no_thousands_of_another(tmp_path):
    path = write(tmp_path, 'rooms,weight\n"1,2",1.125\n"2,3",2.250\n')
    with pytest.raises(InputError, match=r"'1.125' is ambiguous; settle it with decimal="):
        read_table(path)
    assert read_table(path, decimal=".").rows() == [("1,2", 1.125), ("2,3", 2.25)]


def test_nor_do_they_between_tabs_or_in_a_frame(tmp_path):
    path = write(tmp_path, "rooms\tweight\n1,2\t1.125\n2,3\t2.250\n")
    with pytest.raises(InputError, match=r"'1.125' is ambiguous; settle it with decimal="):
        read_table(path)
    with pytest.warns(DataWarning, match="'1.125' is ambiguous"):
        schema = Schema.infer({"rooms": ["1,2", "2,3"] * 2, "weight": ["1.125", "2.250"] * 2})
    assert schema["weight"].kind == "category"


def test_a_column_that_had_decimal_commas_in_training_holds_no_lists(tmp_path):
    table = read_training(write(tmp_path, "a\tb\ty\n0,55\t100\tu\n12,05\t999\tv\n"), "y")
    model = TableEncoder().fit(table.X)
    adopt_formats(model, table.formats)
    [batch] = ScoringData(write(tmp_path, "a\tb\n12,35\t1.234\n"), model, {}).batches()
    assert batch.X.rows() == [(12.35, 1234)]


@pytest.mark.parametrize("from_file", [False, True])
def test_a_model_refuses_signs_that_training_lacked(tmp_path, from_file):
    cells = {"w": ["1,5", "1500,25"], "p": ["$5", "$900"], "y": ["a", "b"]}
    path = write(tmp_path, pl.DataFrame(cells).write_csv(separator=";"))
    table = read_training(path, "y")
    model = TableEncoder().fit(table.X if from_file else pl.DataFrame(cells).drop("y"))
    if from_file:
        adopt_formats(model, table.formats)
    save(model, tmp_path / "model")
    model = load(tmp_path / "model")
    found = model.schema_.read({"w": ["1.125,5", "2,5"], "p": ["$450", "450"]})
    assert (found["w"].tolist(), found["p"].tolist()) == ([1125.5, 2.5], [450, 450])
    with pytest.raises(InputError, match=r"'1.125', which is ambiguous"):
        model.transform({"w": "1.125", "p": "$450"})
    with pytest.raises(InputError, match="'¥450', not in training's unit"):
        model.transform({"w": "1,5", "p": "¥450"})

    def score(text):
        return next(ScoringData(write(tmp_path, text), model, {}).batches()).X.row(0)

    assert score("w;p\n1.125;$4\n") == (1125, 4)
    with pytest.raises(InputError, match=r"'1.125' is ambiguous; settle it with decimal="):
        score("w,p\n1.125,$4\n")
    with pytest.raises(InputError, match="'¥4' is not in training's unit"):
        score("w,p\n1,¥4\n")


@pytest.mark.filterwarnings("ignore:Left out the column")
@pytest.mark.parametrize(
    ("text", "names"),
    [
        (",,a,b\n0,x,1,2\n1,y,3,4\n", ["a", "b"]),
        ("a,b,,\np,x,s,t\nq,x,u,v\n", ["a", "b"]),
        ("Source,Bank,,\nland,code,2019,2020\np,x,1,2\n", ["land", "code", "2019", "2020"]),
        ("Spectra,,\nname,400,410\np,1,2\n", ["name", "400", "410"]),
    ],
)
def test_a_header_may_have_several_blank_headings(tmp_path, text, names):
    assert read_table(write(tmp_path, text)).columns == names


def test_the_target_finds_a_header_of_numbers_below_a_spread_title(tmp_path):
    X, y = read_table(write(tmp_path, ",,May\ny,400,410\np,1,2\n"), target="y")
    assert (X.columns, y.tolist()) == (["400", "410"], ["p"])
