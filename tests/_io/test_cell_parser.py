import re
from datetime import datetime

import polars as pl
import pytest

from localsvm._io import source
from localsvm.errors import DataWarning, InputError
from tests._io.tables import as_csv, format_column, make_rows, read


def read_column(folder, cells, other_column=None, delimiter=",", **options):
    rows = zip(cells, other_column or [1] * len(cells), "a" * len(cells), strict=True)
    text = as_csv(rows, ["x", "other", "y"], delimiter=delimiter)
    return read(folder, text, "y", **options).X["x"].to_list()


@pytest.mark.parametrize("missing", ["NA", "N/A", "n/a", "?", "null", "NaN", "#N/A", " ", ""])
def test_missing_markers_among_numbers_become_null(tmp_path, missing):
    assert read_column(tmp_path, ["1.5", missing, "2"]) == [1.5, None, 2]


def test_missing_markers_among_text_stay_categories(tmp_path):
    assert read_column(tmp_path, ["EU", "NA", " ", "None "]) == ["EU", "NA", None, "None"]


@pytest.mark.parametrize("cell", ["about 5", "#WERT!", "1,2,3", "5%", "1_0"])
def test_other_text_among_numbers_is_missing_with_a_warning(tmp_path, cell):
    with pytest.warns(DataWarning, match=f"'x' holds numbers and also '{cell}', read as missing"):
        assert read_column(tmp_path, [*range(30), cell]) == [*range(30), None]


@pytest.mark.parametrize("cell", ["inf", "1e999", "Infinity"])
def test_infinity_is_a_number(tmp_path, cell):
    assert read_column(tmp_path, ["1.5", cell]) == [1.5, float("inf")]


def test_a_word_among_a_few_numbers_is_one_more_category(tmp_path):
    assert read_column(tmp_path, ["1", "2", "3+", "1"]) == ["1", "2", "3+", "1"]


@pytest.mark.parametrize("step", [1, 1.5])
@pytest.mark.parametrize("cell", ["ten", "1 2", "1x", "1.5.", "0x1", "1e", "+", "true"])
def test_text_among_numbers_in_a_later_batch_is_found(tmp_path, monkeypatch, step, cell):
    monkeypatch.setattr(source, "BLOCK_CHARACTERS", 50)
    numbers = [step * n for n in range(25)]
    with pytest.warns(DataWarning, match=re.escape(f"and also '{cell}'")):
        assert read_column(tmp_path, [*numbers, cell]) == [*numbers, None]


@pytest.mark.parametrize(
    ("cell", "value"), [("2.75", 2.75), ("NaN", None), ("1e30", 1e30), ("9" * 20, 1e20)]
)
def test_integers_in_the_first_batch_allow_floats_later(tmp_path, monkeypatch, cell, value):
    monkeypatch.setattr(source, "BLOCK_CHARACTERS", 50)
    assert read_column(tmp_path, ["1"] * 20 + [cell])[-2:] == [1, value]


@pytest.mark.parametrize("early", [["1.1", "1.9", "12.0"], ["1.12", "1.11", "1.1"], ["1", "1.1"]])
def test_a_version_that_shows_only_late_stays_apart(tmp_path, monkeypatch, early):
    monkeypatch.setattr(source, "BLOCK_CHARACTERS", 50)
    versions = early * 20 + ["1.10"] * 20
    assert read_column(tmp_path, versions) == versions


@pytest.mark.parametrize("first", [None, "1"])
def test_so_does_one_whose_column_starts_without_a_point(tmp_path, monkeypatch, first):
    monkeypatch.setattr(source, "BLOCK_CHARACTERS", 8000)
    versions = [first] * 1000 + ["1.1"] * 1000 + ["1.10"] * 1000
    assert read_column(tmp_path, [each or "" for each in versions]) == versions


@pytest.mark.parametrize("early", [["7", "12", "345"], ["90210", "10001"]])
@pytest.mark.parametrize("line", ["{},1,a", '"{}",1,a', " {},1,a"])
@pytest.mark.parametrize("block", [1, 50, 10_000])
def test_a_padded_code_that_shows_only_late_stays_text(tmp_path, monkeypatch, early, line, block):
    monkeypatch.setattr(source, "BLOCK_CHARACTERS", block)
    codes = early * 20 + ["007" if "7" in early else "02134"] * 20
    text = "\n".join(["x,other,y", *map(line.format, codes)])
    assert read(tmp_path, text, "y").X["x"].to_list() == codes


def test_one_frequent_word_does_not_hide_a_number_column(tmp_path):
    cells = [*range(20), *["unknown"] * 30, "-999"]
    with pytest.warns(DataWarning, match="'unknown', read as missing"):
        assert read_column(tmp_path, cells) == [*range(20), *[None] * 30, -999]
    assert read_column(tmp_path, cells, missing=("Unknown", "-999")) == [*range(20), *[None] * 31]


def test_a_column_that_starts_empty_gets_its_type_later(tmp_path, monkeypatch):
    monkeypatch.setattr(source, "BLOCK_CHARACTERS", 20)
    assert read_column(tmp_path, [""] * 30 + ["red"]) == [None] * 30 + ["red"]


def test_categorical_keeps_codes(tmp_path):
    data = read(tmp_path, "x,y\n1,a\n2,b\n3+,a\n", "y", categorical=["X"])
    assert (data.X["x"].dtype, data.X["x"].to_list()) == (pl.Categorical, ["1", "2", "3+"])


@pytest.mark.parametrize(
    ("cells", "settings", "expected"),
    [
        (["1,234", "2,5"], {}, [1.234, 2.5]),
        (["1,234", "1,234,567"], {}, [1234, 1234567]),
        (["1,234", "12"], {"other_column": ["0.5", "1"]}, [1234, 12]),
        (["1,234", "12"], {"decimal": ","}, [1.234, 12]),
        (["1,234", "12"], {"decimal": "."}, [1234, 12]),
        (["1.234", "12"], {}, [1.234, 12]),
        (["1.234", "12"], {"other_column": ["0,5", "1"], "delimiter": "\t"}, [1234, 12]),
        (["1.234", "12"], {"decimal": ",", "delimiter": ";"}, [1234, 12]),
        (["48.25", "1.234"], {"other_column": ["0,5", "1"], "delimiter": ";"}, [48.25, 1.234]),
        (["1'234.5", "12,34,567", "−3", "+.5", "1E3"], {}, [1234.5, 1234567, -3, 0.5, 1000]),
        (["12,5 €", "-3 €"], {}, [12.5, -3]),
        (["50%", "0", "12.5%"], {}, [0.5, 0, 0.125]),
        (["02134", "90210"], {}, ["02134", "90210"]),
        (["05", "7", "12.5"], {}, [5, 7, 12.5]),
        (["TRUE", "false", "NA"], {}, [True, False, None]),
        (["1.2.10", "1.3.11"], {}, ["1.2.10", "1.3.11"]),
    ],
)
def test_numbers_codes_and_booleans_are_parsed(tmp_path, cells, settings, expected):
    assert read_column(tmp_path, cells, **settings) == expected


@pytest.mark.parametrize(("cell", "delimiter"), [("1,234", ","), ("1,234", ";"), ("1.234", ";")])
def test_an_ambiguous_number_names_the_option(tmp_path, cell, delimiter):
    with pytest.raises(InputError, match=f"line 3, column 'x': '{cell}' is ambiguous.*decimal="):
        read_column(tmp_path, ["12", cell], delimiter=delimiter)


def test_one_cell_far_down_another_column_shows_the_mark(tmp_path):
    other = [*(f"1.{n}" for n in range(100, 400)), "2,5"]
    assert read_column(tmp_path, ["1.234"] * 301, other, delimiter="\t") == [1234] * 301


@pytest.mark.parametrize("odd", ["NA", "-", "0", "1,2 "])
@pytest.mark.parametrize("n_whole", [0, 1200])
def test_a_gap_among_lists_proves_no_decimal_comma(tmp_path, odd, n_whole):
    cells, lists = ["2"] * n_whole + ["1.125"] * 3, ["1,2"] * n_whole + ["1,2", odd, "2,3"]
    with pytest.raises(InputError, match="is ambiguous; settle it"):
        read_column(tmp_path, cells, lists, delimiter="\t")


@pytest.mark.parametrize("early", ["1", ""])
@pytest.mark.parametrize("block", [400, 100_000])
def test_a_late_cell_that_is_no_list_shows_the_mark(tmp_path, monkeypatch, early, block):
    monkeypatch.setattr(source, "BLOCK_CHARACTERS", block)
    other = [early] * 1200 + ["0,5"]
    assert read_column(tmp_path, ["1.125"] * 1201, other, delimiter="\t") == [1125] * 1201


def test_later_batches_resolve_ambiguous_cells_in_the_first(tmp_path, monkeypatch):
    monkeypatch.setattr(source, "BLOCK_CHARACTERS", 20)
    assert read_column(tmp_path, ["1.234"] * 30 + ["2,5"], delimiter="\t") == [1234] * 30 + [2.5]
    assert read_column(tmp_path, ["01/02/2024"] * 30 + ["01/13/2024"])[0] == datetime(2024, 1, 2)


@pytest.mark.parametrize(
    "spelling",
    [
        *("%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%d.%m.%y", "%m/%d/%y", "%Y/%m/%d", "%d %b %Y"),
        *("%d-%b-%y", "%B %d, %Y", "%A, %d %B %Y", "%d%b%Y", "%Y-%m-%dT00:00:00Z"),
        *("%m/%d/%Y 12:00 AM", "%Y-%m-%d 05:30:00.000+05:30"),
    ],
)
def test_dates_in_any_usual_spelling(tmp_path, spelling):
    rows = make_rows()
    formatted = format_column(rows, "joined", lambda day: day.strftime(spelling))
    clean = read(tmp_path, as_csv(rows))
    assert clean.X["joined"].dt.date().to_list() == [row[2] for row in rows]
    joined = read(tmp_path, as_csv(formatted)).X["joined"]
    assert joined.dt.replace_time_zone(None).equals(clean.X["joined"])


def test_times_of_day(tmp_path):
    cells = ["March 1st, 2024 1:05 pm", "2024-03-01T13:05:00.25-03:30"]
    expected = [datetime(2024, 3, 1, 13, 5), datetime(2024, 3, 1, 16, 35, 0, 250_000)]
    with pytest.warns(DataWarning, match="Only some dates"):
        assert read_column(tmp_path, cells) == expected


def test_an_ambiguous_date_names_the_option(tmp_path):
    cells = ["01/01/2024", "01/02/2024"]
    with pytest.raises(InputError, match=r'line 3.*01/02/2024.*date_order="dmy" or'):
        read_column(tmp_path, cells)
    assert read_column(tmp_path, cells, date_order="dmy")[1] == datetime(2024, 2, 1)
    with pytest.raises(InputError, match='date_order="ymd"'):
        read_column(tmp_path, ["24-01-31"])


@pytest.mark.parametrize("odd", ["30/02/2024", "01/31/2024", "soon"])
def test_a_date_unlike_the_rest_is_missing_with_a_warning(tmp_path, odd):
    with pytest.warns(DataWarning, match=f"'x' holds dates and also '{odd}'"):
        dates = read_column(tmp_path, [*(f"{day:02}/01/2024" for day in range(1, 30)), odd])
    assert dates == [*(datetime(2024, 1, day) for day in range(1, 30)), None]


def test_serial_dates_stay_numbers_with_a_warning(tmp_path, recwarn):
    assert read_column(tmp_path, [*range(45_000, 45_020), 60_000])[-1] == 60_000
    assert not recwarn
    with pytest.warns(DataWarning, match="45292 would be 2024-01-01"):
        assert read_column(tmp_path, range(45_292, 45_312))[0] == 45_292


@pytest.mark.parametrize("cell", ["n\u00e9ant", "ne\u0301ant"])
def test_a_missing_marker_matches_however_its_accents_are_encoded(tmp_path, cell):
    data = read(tmp_path, f"a,churn\n1,x\n2,y\n{cell},x\n", missing=("ne\u0301ant",))
    assert data.X["a"].to_list() == [1, 2, None]
