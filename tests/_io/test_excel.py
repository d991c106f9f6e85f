import io
import zipfile
from contextlib import suppress
from datetime import date, datetime, time, timedelta

import numpy as np
import pytest
import xlsxwriter

from localsvm import read_table
from localsvm._io.opening import open_file
from localsvm.errors import DataWarning, InputError
from tests._io.tables import read, write

SHEET = "xl/worksheets/sheet1.xml"
TABLE = [["x", "y"], [1.5, "a"], [2.5, "b"]]
FORMATS = {date: "dd/mm/yy", datetime: "dd/mm/yy hh:mm", time: "hh:mm", timedelta: "[h]:mm"}


def as_workbook(rows, edit=lambda book, sheet: None, **options):
    content = io.BytesIO()
    with xlsxwriter.Workbook(content, {"in_memory": True, **options}) as book:
        sheet = book.add_worksheet("Data")
        edit(book, sheet)
        for at, row in enumerate(rows):
            for column, cell in enumerate(row):
                style = book.add_format({"num_format": FORMATS.get(type(cell), "General")})
                sheet.write(at, column, cell, style)
    return content.getvalue()


def as_columns(**columns):
    return [[*columns], *zip(*columns.values(), strict=True)]


def repack(content, change, compression=zipfile.ZIP_DEFLATED, part=SHEET):
    """Change a sheet's XML, and give it the right checksum."""
    copy = io.BytesIO()
    with (
        zipfile.ZipFile(io.BytesIO(content)) as old,
        zipfile.ZipFile(copy, "w", compression) as new,
    ):
        for name in old.namelist():
            new.writestr(name, change(old.read(name)) if name == part else old.read(name))
    return copy.getvalue()


def with_stray_cell(content, cell, part=SHEET):
    """XlsxWriter would take a second to reach it."""
    stray = f'<row><c r="{cell}"><v>1</v></c></row></sheetData>'.encode()
    return repack(content, lambda xml: xml.replace(b"</sheetData>", stray), part=part)


def as_ods(rows):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as book:
        book.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        book.writestr("META-INF/manifest.xml", "<manifest:manifest/>")
        book.writestr("content.xml", f'<table:table table:name="Data">{rows}</table:table>')
    return content.getvalue()


def ods_row(n_rows, n_columns):
    return (
        f'<table:table-row table:number-rows-repeated="{n_rows}"><table:table-cell '
        f'table:number-columns-repeated="{n_columns}" office:value-type="float" office:value="1"/>'
        "</table:table-row>"
    )


def cells(folder, content, expected=("y",)):
    return open_file(write(folder, content), None, expected).first_batch.cells


@pytest.mark.parametrize("decimal", [None, ","])
def test_a_stored_number_has_no_locale(tmp_path, decimal):
    rows = as_columns(
        dash=[1.125, "-", 2, "n/a"],
        both=[1.125, "12,5", -1e-12, "1.200"],
        grade=[1.125, "-", 2.5, 2],
        y=[1.125, "-", 2.5, "1.1250"],
    )
    data = read(tmp_path, as_workbook(rows), "y", categorical=["grade"], decimal=decimal)
    assert data.X.to_dict(as_series=False) == {
        "dash": [1.125, None, 2, None],
        "both": [1.125, 12.5, -1e-12, 1200],
        "grade": ["1.125", "-", "2.5", "2"],
    }
    assert data.y.tolist() == ["1.125", "-", "2.5", "1.1250"]


def test_stored_numbers_beside_a_word(tmp_path):
    numbers = [n + 0.125 for n in range(25)]
    book = as_workbook(as_columns(x=[*numbers, "lots", 1], y=[*numbers, 1, "lots"]))
    with pytest.warns(DataWarning) as caught:
        X, y = read_table(write(tmp_path, book), target="y", decimal=",")
    assert any("'x' holds numbers and also 'lots'" in str(each.message) for each in caught)
    assert (X["x"].to_list(), y.tolist()) == ([*numbers, None], [*numbers, 1])


def test_a_stored_number_proves_no_decimal_mark(tmp_path):
    rows = as_columns(stored=[1.5, "-"], typed=["1,234", "2,345"], y=["a", "b"])
    with pytest.raises(InputError, match="'1,234' is ambiguous"):
        read(tmp_path, as_workbook(rows), "y")


def test_cells_of_each_type(tmp_path):
    columns = {
        "code": ["007", "012"],
        "long": [999_999_999_999_999, 1],
        "tiny": [1e-12, 0.1234567890123],
        "flag": [True, False],
        "mixed": [1.125, 123_456_789_012_345],
        "size": [1.5, "XL"],
        "y": [2, "-"],
    }
    data = read(tmp_path, as_workbook(as_columns(**columns)), "y", decimal=",")
    assert data.y.tolist() == ["2", "-"]
    del columns["y"]
    assert data.X.to_dict(as_series=False) == columns | {"size": ["1.5", "XL"]}


@pytest.mark.parametrize("date_1904", [False, True])
def test_dates_times_and_durations(tmp_path, date_1904):
    rows = as_columns(
        day=[date(2024, 2, 1), datetime(2024, 2, 3, 6), "03/04/2024"],
        clock=[time(0, 30), time(8), None],
        gaps=[time(0, 30), "-", "8:15"],
        spell=[timedelta(hours=30), timedelta(minutes=1), time(1)],
        y=["a", "b", "a"],
    )
    if date_1904:  # XlsxWriter would count times from 1904 too.
        rows = [[row[0], row[-1]] for row in rows]
    X = read(tmp_path, as_workbook(rows, date_1904=date_1904), "y", date_order="mdy").X
    assert X["day"].to_list() == [datetime(2024, *day) for day in [(2, 1), (2, 3, 6), (3, 4)]]
    if not date_1904:
        assert X["clock"].to_list() == [time(0, 30), time(8), None]
        assert X["gaps"].to_list() == [1800, None, 29_700]
        assert X["spell"].to_list() == [108_000, 60, 3600]


def test_times_between_units_and_totals_are_seconds(tmp_path):
    rows = as_columns(t=["hh:mm", time(1), time(2), time(3), "Total"], y=[None, *"aba", None])
    with pytest.warns(DataWarning, match="left out 1 row of totals"):
        X = read(tmp_path, as_workbook(rows), "y", skip_rows_after_header=1).X
    assert X["t"].to_list() == [3600, 7200, 10_800]


def test_formulas_give_their_results_and_errors_are_missing(tmp_path, recwarn):
    def add_formulas(book, sheet):
        sheet.write_formula("A4", "=1+2", None, 3)
        sheet.write_formula("A5", "=1/0", None, "#DIV/0!")

    book = as_workbook([*TABLE, [], [], []], add_formulas)
    assert cells(tmp_path, book)["x"].to_list() == [1.5, 2.5, 3]
    assert not recwarn


@pytest.mark.parametrize("result", [b"<v>0</v>", b"<v />"])
def test_formulas_without_results_get_a_warning(tmp_path, result):
    book = repack(
        as_workbook([*TABLE, ["=1+2", "a"]]),
        lambda x: x.replace(b'<v>0</v></c><c r="B4', result + b'</c><c r="B4'),
    )
    with pytest.warns(DataWarning, match="never calculated"):
        cells(tmp_path, book)


def test_a_hidden_sheet_comes_last(tmp_path):
    def hide(book, sheet):
        shown = book.add_worksheet("Shown")
        shown.write_row(0, 0, ["x", "y"])
        shown.write_row(1, 0, [9, "c"])
        shown.activate()
        sheet.hide()

    assert cells(tmp_path, as_workbook(TABLE, hide)).rows() == [(9, "c")]


@pytest.mark.parametrize(
    ("header", "merged", "expected", "names"),
    [
        ([["Size", None, "y"], ["w", "h"]], ["A1:B1", "C1:C2"], ["y"], ["w", "h", "y"]),
        ([["Size", None, "y"], ["w", "h"]], ["A1:B1", "C1:C2"], ["w", "h", "y"], ["w", "h", "y"]),
        ([["Size", None, "y"], ["w", "h"]], [], [], ["w", "h", "y"]),
        ([["Size", None, "y"], ["w", "h"]], [], ["w", "h"], ["w", "h", "y"]),
        ([["Size", None, "Outcome"], ["w", "h", "y"]], ["A1:B1"], [], ["w", "h", "y"]),
        ([["Size", None, "y"]], ["A1:B1"], ["y"], ["Size", "Size_2", "y"]),
        ([["Title"], [None, "h", "y"]], ["A1:C1"], ["y"], ["column_1", "h", "y"]),
    ],
)
def test_headers_of_merged_cells_and_two_rows(tmp_path, header, merged, expected, names):
    body = [(1, 2, "a"), (3, 4, "b")]
    book = as_workbook(
        [*header, *body], lambda _, sheet: [sheet.merge_range(r, "") for r in merged]
    )
    found = cells(tmp_path, book, expected)
    assert (found.columns, found.rows()) == (names, body)


def test_numbers_may_be_subheadings(tmp_path):
    rows = [["Sales", None, "Cost", "y"], [2023, 2024, 2022], [1, 2, 3, "a"], [4, 5, 6, "b"]]
    book = as_workbook(rows, lambda _, s: [s.merge_range(r, "") for r in ("A1:B1", "D1:D2")])
    assert cells(tmp_path, book).columns == ["2023", "2024", "2022", "y"]


@pytest.mark.parametrize(
    "add_note",
    [
        lambda _, sheet: sheet.merge_range("D1:F3", "A note"),
        lambda _, sheet: sheet.merge_range("D1:F3", ""),
        lambda _, sheet: sheet.write_column("D2", ["mean", 3.5]),
    ],
)
def test_a_note_beside_the_table_makes_no_subheadings(tmp_path, add_note):
    body = [("p", "a"), ("q", "b"), ("r", "a"), ("s", "b")]
    assert cells(tmp_path, as_workbook([["x", "y"], *body], add_note))["x", "y"].rows() == body


def test_a_cell_merged_over_rows_belongs_to_each(tmp_path):
    rows = [["x", "y"], [1, "a"], [2], [3, "b"]]
    book = as_workbook(rows, lambda _, sheet: sheet.merge_range("B2:B3", ""))
    assert cells(tmp_path, book)["y"].to_list() == ["a", "a", "b"]


@pytest.mark.parametrize("cell", ["XFD1048576", "XFD5000"])
def test_a_far_cell_is_refused(tmp_path, cell):
    # calamine refuses the first itself, and aborts at the limit on memory for the second.
    with pytest.raises(InputError, match="sheet 'Data', spans too many cells: it has a stray cell"):
        cells(tmp_path, with_stray_cell(as_workbook(TABLE), cell))


def test_stray_cells_that_do_no_harm(tmp_path):
    def add_strays(book, sheet):
        sheet.write("Z5000", " ")
        book.add_worksheet().write("A1", 1)

    book = with_stray_cell(as_workbook(TABLE, add_strays), "XFD1048576", SHEET.replace("1", "2"))
    assert cells(tmp_path, book, ["x", "y", "absent"]).rows() == [(1.5, "a"), (2.5, "b")]


def test_ods_with_a_huge_repeat_count_is_refused(tmp_path):
    assert cells(tmp_path, as_ods(ods_row(3, 2))).rows() == [(1, 1)] * 2
    with pytest.raises(InputError, match="a stray cell far from the table"):
        cells(tmp_path, as_ods(ods_row(1_000_000, 16_000)))


def test_an_ods_cell_merged_over_rows_belongs_to_each(tmp_path):
    cell = '<table:table-cell office:value-type="float" office:value="{}" {}/>'.format
    tall = cell(7, 'table:number-rows-spanned="2"')
    rows = [cell(2, "") + tall, cell(3, "") + "<table:covered-table-cell/>", cell(4, "")]
    body = "".join(f"<table:table-row>{row}</table:table-row>" for row in rows)
    found = cells(tmp_path, as_ods(ods_row(3, 2) + body))
    assert found.rows() == [(1, 1), (1, 1), (2, 7), (3, 7), (4, None)]


def test_ods_durations_are_seconds(tmp_path):
    row = '<table:table-row><table:table-cell office:value-type="time" office:time-value="{}"/>'
    rows = [f"{row}</table:table-row>".format(each) for each in ("PT01H00M00S", "PT25H00M01S")]
    assert cells(tmp_path, as_ods(ods_row(1, 1) + "".join(rows))).rows() == [(3600,), (90_001,)]


def test_a_changed_digit_is_refused_by_its_checksum(tmp_path):
    book = repack(as_workbook(TABLE), bytes, zipfile.ZIP_STORED)
    with pytest.raises(InputError, match=r"damaged \(Bad CRC"):
        cells(tmp_path, book.replace(b"<v>2.5<", b"<v>3.5<"))


def test_a_zip_bomb_is_refused(tmp_path):
    with pytest.raises(InputError, match=r"unpacks to 40,0.* above the limit"):
        cells(tmp_path, repack(as_workbook(TABLE), lambda xml: xml + b" " * 40_000_000))


def test_a_password_is_named(tmp_path):
    content = b"\xd0\xcf\x11\xe0" + bytes(508) + "EncryptedPackage".encode("utf-16-le")
    with pytest.raises(InputError, match="protected by a password"):
        cells(tmp_path, content)


def test_a_sheet_that_is_cut_short_is_refused(tmp_path):
    book = repack(as_workbook(TABLE), lambda xml: xml[: xml.rindex(b"<row")])
    with pytest.raises(InputError, match="cannot be read as an Excel workbook"):
        cells(tmp_path, book)


def test_flipped_bits_never_change_a_value(tmp_path):
    book, rng = as_workbook(TABLE), np.random.default_rng(0)
    for at in rng.integers(4, len(book), 10):
        damaged = bytearray(book)
        damaged[at] ^= 1 << rng.integers(8)
        with suppress(InputError):
            assert cells(tmp_path, bytes(damaged)).rows() == [(1.5, "a"), (2.5, "b")]


@pytest.mark.filterwarnings("error")
def test_another_sheet_with_the_same_columns_gives_a_warning(tmp_path):
    def with_sheet(header):
        def edit(book, _):
            sheet = book.add_worksheet("More")
            for at, row in enumerate([header, [3.5, "a"]]):
                sheet.write_row(at, 0, row)

        return write(tmp_path, as_workbook(TABLE, edit))

    assert read_table(with_sheet(["z", "y"]))["x"].to_list() == [1.5, 2.5]
    with pytest.warns(DataWarning, match="Only sheet 'Data' .* 'More' has the same .* sheet="):
        assert read_table(with_sheet(["x", "y"]))["x"].to_list() == [1.5, 2.5]
    assert read_table(with_sheet(["x", "y"]), sheet="More")["x"].to_list() == [3.5]
