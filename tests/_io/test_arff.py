"""The values expected here are those that Weka 3.6 reads, unless a test says otherwise."""

from datetime import date, datetime, timedelta

import polars as pl
import pytest

from localsvm._io import arff
from localsvm._io.opening import open_file
from localsvm.errors import DataWarning, InputError
from tests._io.tables import read, write

pytestmark = pytest.mark.filterwarnings("error::localsvm.errors.DataWarning")

ARFF = """% A comment
@RELATION test
@ATTRIBUTE\t'größe in m'\tREAL
@attribute code {1, 2}
@attribute day DATE "yyyy-MM-dd"
@attribute class {'a b', c}

@DATA
1.5, 2, 2024-01-31, 'a b'
% Another
?, 1, ?, c
{0 3, 2 2024-02-01, 3 c}
"""


def test_arff(tmp_path):
    data = read(tmp_path, ARFF, None)
    assert data.X.with_columns(pl.col("day").dt.date()).to_dict(as_series=False) == {
        "größe in m": [1.5, None, 3],
        "code": ["2", "1", "1"],
        "day": [date(2024, 1, 31), None, date(2024, 2, 1)],
    }
    assert (data.y.tolist(), data.lines.tolist()) == (["a b", "c", "c"], [9, 11, 12])
    for row in ("1, 3, ?, c", "x, 1, ?, c", "1, 5%, ?, c", "1, 1"):
        with pytest.raises(InputError, match="line 13"):
            read(tmp_path, ARFF + row, None)


def cells(folder, declared, *rows, target="c {a,b}"):
    """The columns of a file whose rows begin in line 5."""
    text = "\n".join(
        ["@relation r", f"@attribute {declared}", f"@attribute {target}", "@data", *rows]
    )
    return open_file(write(folder, text)).first_batch.cells.to_dict(as_series=False)


@pytest.mark.parametrize(
    ("declared", "target", "name"),
    [
        (r"'owner\'s \% share' numeric", "c {a,b}", "owner's % share"),
        ("x integer", "c{a,b}", "x"),
        ("x real [0,5]", "c { a b }", "x"),
        ("x numeric % it's in cm", "'c'{'a',\"b\"} % the class", "x"),
    ],
)
def test_declarations(tmp_path, declared, target, name):
    assert cells(tmp_path, declared, "1.5,a", target=target) == {name: [1.5], "c": ["a"]}


@pytest.mark.parametrize(
    "row", ["1\tb", "1 b % note", "1,b% it's", "1,,b", "1,b,", "'1',\"b\"", "{0 1,1 b}", "1,b,{1}"]
)
def test_rows(tmp_path, row):
    assert cells(tmp_path, "x numeric", row) == {"x": [1], "c": ["b"]}


@pytest.mark.parametrize("is_nominal", [False, True])
def test_quotes_and_escapes(tmp_path, is_nominal):
    typed = {r"'it\'s'": "it's", r"'50\%'": "50%", "'{x,y}'": "{x,y}", "'?'": "?", "日本": "日本"}
    typed |= {r"'a\\n\n\tb'": "a\\n\n\tb", r"'\141'": "a", "a\u00a0b": "a\u00a0b", "''": ""}
    # Weka does not read these, but other programs write them.
    typed |= {r"'\ud83d\ude00'": "😀", "5%": "5%", "o'clock": "o'clock"}
    declared = f"x {{{','.join(typed)}}}" if is_nominal else "x string"
    found = cells(tmp_path, declared, *(f"{token},a" for token in [*typed, "?"]))
    assert found["x"] == [*typed.values(), None]


def test_an_empty_cell_is_missing(tmp_path):
    """Weka refuses these rows, but other programs write them."""
    assert cells(tmp_path, "x real", ",a", "1, ") == {"x": [None, 1], "c": ["a", None]}


@pytest.mark.parametrize(
    ("kind", "zero"), [("real", 0), ("{p,q}", "p"), ("date", datetime(1970, 1, 1)), ("{}", None)]
)
def test_what_a_sparse_row_leaves_out_is_zero(tmp_path, kind, zero):
    found = cells(tmp_path, f"x {kind}", "{}", "{0 ?, 1 b}")
    assert found == {"x": [zero, None], "c": ["a", "b"]}


def test_instance_weights_are_refused_unless_they_are_one(tmp_path):
    assert cells(tmp_path, "x real", "2,b,{1}", "{0 3},{1.0}") == {"x": [2, 3], "c": ["b", "a"]}
    with pytest.raises(InputError, match="line 6 has the weight '5'"):
        cells(tmp_path, "x real", "1,a", "2,b,{5}")


@pytest.mark.parametrize(
    ("pattern", "text", "expected"),
    [
        ("", "2020-02-29T23:59:01", "2020-02-29 23:59:01"),
        ("yy/MM/dd", "2019/03/25", "2019-03-25"),
        ("dd.MM.yyyy", "1.2.2024", "2024-02-01"),
        ("MM/dd/yyyy", "01/02/2024", "2024-01-02"),
        ("yyyyMMddHHmmss", "20240131235901", "2024-01-31 23:59:01"),
        ("d MMM yyyy h:mm a", "1 Feb 2024 12:05 AM", "2024-02-01 00:05"),
        ("d MMM yyyy h:mm a", "3 february 2024 1:00 pm", "2024-02-03 13:00"),
        ("EEE MMM dd HH:mm:ss zzz yyyy", "Mon Mar 25 10:00:00 CEST 2019", "2019-03-25 08:00Z"),
        ("yyyy-MM-dd'T'HH:mm:ss.SSSXXX", "2024-01-31T10:00:00.5-03:30", "2024-01-31 13:30:00.005Z"),
        ("MM/yyyy kk 'o''clock'", "02/2020 24 o'clock", "2020-02-01"),
        ("yyyy-DDD", "2024-366", "2024-12-31"),
        ("HH:mm", "10:30", "1970-01-01 10:30"),
    ],
)
def test_the_declared_date_format_decides(tmp_path, pattern, text, expected):
    declared = f'x date "{pattern}"' if pattern else "x date"
    found = cells(tmp_path, declared, f'"{text}",a', "?,a")
    assert found["x"] == [datetime.fromisoformat(expected), None]


def test_two_digit_years_lie_from_80_years_ago_to_20_years_ahead(tmp_path):
    today, margin = date.today(), timedelta(3)
    start, end = (date(today.year + years, today.month, min(today.day, 28)) for years in (-80, 20))
    days = [start + 2 * margin, date(2019, 3, 25), end - margin]
    text = "@relation r\n@attribute x date yy/MM/dd\n@attribute c {a,b}\n@data\n"
    text += "".join(f"{day:%y/%m/%d},{label}\n" for day, label in zip(days, "abb", strict=True))
    assert read(tmp_path, text, None).X["x"].dt.date().to_list() == days


@pytest.mark.parametrize("declared", ["x date", "x date YYYY-MM-DD", "x date yyyy-ww-u"])
def test_a_date_format_that_fits_no_cell_gets_a_warning(tmp_path, declared):
    with pytest.warns(DataWarning, match="nor does any other cell"):
        assert cells(tmp_path, declared, "2023-02-03,a")["x"] == ["2023-02-03"]


@pytest.mark.parametrize(
    ("declared", "row", "message"),
    [
        ("bag relational", "?,a", "line 2: 'bag' is a relational attribute"),
        ("x float", "1,a", "line 2 has the type 'float'"),
        ("x {p,q", "p,a", "line 2 has no '}'"),
        ("x", "1,a", "line 2 should be '@attribute"),
        ("x real", "1,a,b", "line 8 has 3 values for 2 attributes"),
        ("x real", "1,'a", "line 8 has a quotation mark that is never closed"),
        ("x real", "1,a,{w}", "line 8 has the weight 'w'"),
        ("x real", "{2 a}", "line 8 has the index '2', not one from 0 to 1"),
        ("x real", "{0 1,0 2}", "line 8 has the index 0 twice"),
        ("x real", "{0 1", "line 8 is not a sparse row"),
        ("x real", "one,a", "line 8, column 'x': 'one' is not a number"),
        ("x {}", "p,a", "line 8, column 'x': 'p' is not among the declared values"),
        ("x string", "},a", "line 8 has a brace"),
        ("x string", r"'\ud800',a", "line 8 has an escape that names half a character"),
        ("x date y-M-d", "2023-2-30,a\n2023-2-3,a", "line 8, column 'x': '2023-2-30' does not fit"),
    ],
)
def test_refusals_name_the_line(tmp_path, monkeypatch, declared, row, message):
    monkeypatch.setattr(arff, "_CHUNK_ROWS", 1)
    with pytest.raises(InputError, match=message):
        cells(tmp_path, declared, "?,a", "", " % note", row)


def test_sparse_and_dense_rows_keep_their_order(tmp_path, monkeypatch):
    monkeypatch.setattr(arff, "_CHUNK_ROWS", 2)
    found = cells(tmp_path, "x real", "{0 1}", "2,b", "{1 b}", "{0 ?}", "5,a")
    assert found == {"x": [1, 2, 0, None, 5], "c": ["a", "b", "b", "a", "a"]}


def test_a_file_without_rows_is_refused(tmp_path):
    with pytest.raises(InputError, match="no data rows"):
        cells(tmp_path, "x date")
    with pytest.raises(InputError, match="no line '@data'"):
        read(tmp_path, "@relation r\n@attribute x real\n", None)


def test_sparse_rows_that_would_exhaust_the_memory_are_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(arff, "_MAX_SPARSE_VALUES", 5)
    with pytest.raises(InputError, match="3 sparse rows of 2 columns"):
        cells(tmp_path, "x real", *["{}"] * 3)


def test_a_code_with_an_underscore_is_no_number(tmp_path):
    with pytest.raises(InputError, match="'1_2' is not a number"):
        open_file(write(tmp_path, "@relation r\n@attribute x real\n@data\n1_2\n"))
