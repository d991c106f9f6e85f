import io
import re
import zipfile
from contextlib import suppress
from datetime import timedelta

import numpy as np
import polars as pl
import pytest
import xlsxwriter
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.dummy import DummyClassifier

from localsvm._io import parquet
from localsvm._io.libsvm import parse_features
from localsvm._io.opening import open_file
from localsvm._io.scoring_file import ScoringData
from localsvm._io.writers import copy_rows
from localsvm.errors import InputError
from tests._io.tables import HEADER, as_csv, assert_same, make_rows, read, write
from tests._io.test_arff import ARFF

ROWS = make_rows()


def as_parquet(frame):
    content = io.BytesIO()
    frame.write_parquet(content)
    return content.getvalue()


def as_workbook(**sheets):
    content = io.BytesIO()
    with xlsxwriter.Workbook(content, {"default_date_format": "dd/mm/yy"}) as book:
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            for at, row in enumerate(rows):
                sheet.write_row(at, 1, row)
    return content.getvalue()


def test_parquet(tmp_path, monkeypatch):
    monkeypatch.setattr(parquet, "BATCH_CELLS", 35)
    frame = pl.DataFrame(ROWS, HEADER, orient="row").cast({"joined": pl.Datetime})
    data = read(tmp_path, as_parquet(frame), name="part[0]*.PARQUET")
    assert_same(data, read(tmp_path, as_csv(ROWS)))
    assert data.lines.tolist() == list(range(1, 41))
    with pytest.raises(InputError, match="damaged Parquet"):
        read(tmp_path, as_parquet(frame)[:-20])


@pytest.mark.parametrize("labels", [[True, False], [1.0, 2.0], [3, 4], ["007", "8"]])
def test_parquet_labels_keep_their_type(tmp_path, labels):
    data = read(tmp_path, as_parquet(pl.DataFrame({"x": [1, 2], "y": labels})), "y")
    assert list(map(repr, data.y.tolist())) == list(map(repr, labels))


# How PostgreSQL stores the date "infinity".
OUT_OF_RANGE_DATES = pl.Series([1, 2**31 - 1], dtype=pl.Int32).cast(pl.Date)


@pytest.mark.parametrize(
    "cells", [[[1], [2]], [b"\xff", b"a"], [timedelta(1)] * 2, OUT_OF_RANGE_DATES]
)
def test_parquet_values_without_text_are_neither_categories_nor_labels(tmp_path, cells):
    content = as_parquet(pl.DataFrame({"odd": cells, "plain": [1, 2]}))
    with pytest.raises(InputError, match="Column 'odd' holds"):
        read(tmp_path, content, "plain", categorical=["odd"])
    with pytest.raises(InputError, match="Column 'odd' holds"):
        read(tmp_path, content, "odd")


def test_parquet_dates_out_of_range_are_read_but_not_written_as_csv(tmp_path):
    data = read(tmp_path, as_parquet(pl.DataFrame({"day": OUT_OF_RANGE_DATES, "y": [1, 2]})), "y")
    with pytest.raises(InputError, match="out of range; write Parquet"):
        copy_rows(data.file, tmp_path / "out.csv", without_lines=[])


def test_parquet_lists_are_refused_for_a_model_of_numbers(tmp_path):
    model = DummyClassifier().fit(np.zeros((2, 1)), [0, 1])
    path = write(tmp_path, as_parquet(pl.DataFrame({"x": [[1], [2]]})))
    with pytest.raises(InputError, match="The model takes numbers"):
        list(ScoringData(path, model, {}).batches())


def test_workbook_without_sheets_is_refused(tmp_path):
    content = io.BytesIO()
    with (
        zipfile.ZipFile(io.BytesIO(as_workbook(Data=[HEADER]))) as book,
        zipfile.ZipFile(content, "w") as copy,
    ):
        for name in book.namelist():
            copy.writestr(name, re.sub(rb"<sheet .*?/>", b"", book.read(name)))
    with pytest.raises(InputError, match="no sheets"):
        read(tmp_path, content.getvalue())


def test_workbook_finds_its_sheet_and_header(tmp_path):
    book = as_workbook(Notes=[["Read me"]], Data=[[], ["Customers"], [], HEADER, *ROWS], Empty=[])
    data = read(tmp_path, book, name="DATA.XLSX")
    assert_same(data, read(tmp_path, as_csv(ROWS)))
    assert data.lines[0] == 5
    assert data.file.description.endswith("(sheet 'Data', header on row 4)")


def test_workbook_sheet_by_name_or_number(tmp_path):
    book = as_workbook(First=[HEADER, *ROWS], Second=[HEADER, *ROWS[:3]], Empty=[])
    assert [len(read(tmp_path, book, sheet=sheet).y) for sheet in (None, "second", "2")] == [
        40,
        3,
        3,
    ]
    with pytest.raises(InputError, match="no sheet 'Secnd'; did you mean 'Second'"):
        read(tmp_path, book, sheet="Secnd")
    with pytest.raises(InputError, match="no data rows"):
        read(tmp_path, book, sheet="Empty")
    with pytest.raises(InputError, match="cut short or damaged"):
        read(tmp_path, book[:-50])
    with pytest.raises(InputError, match=r"sheet=\.+ is for Excel"):
        read(tmp_path, as_csv(ROWS), sheet="1")


def test_libsvm_stays_sparse(tmp_path):
    data = read(tmp_path, "# top\n+1 1:0.5 1000000:2 # note\n\n-1\r\n1.0\t2:1e-1 \n+1 3:1", None)
    assert (data.X.shape, data.X.nnz, data.X[0, 999_999]) == ((4, 1_000_001), 4, 2)
    assert (data.y.tolist(), data.lines.tolist()) == (["+1", "-1", "+1", "+1"], [2, 4, 5, 6])


@pytest.mark.parametrize(
    ("training", "test", "expected"),
    [
        ("1 1:1 3:1", "1 2:5", [0, 5, 0, 0]),
        ("1 1:1 3:1", "3:1 7:3 9:4", [0, 0, 1, 5]),
        ("1 0:1 2:1", "1 1:5", [0, 5, 0, 0]),
    ],
)
def test_libsvm_test_files_follow_the_training_file(tmp_path, training, test, expected):
    layout = read(tmp_path, training, None).layout
    file = open_file(write(tmp_path, test))
    arranged = layout.arrange(parse_features(file, file.batches()), file.name)
    np.testing.assert_array_equal(arranged.toarray(), [expected])


@pytest.mark.parametrize(
    "pairs", ["2:1 1:1", "1:x", "1", "1:nan", "-1:1", f"{2**31}:1", f"{10**30}:1"]
)
def test_libsvm_errors_name_the_line(tmp_path, pairs):
    with pytest.raises(InputError, match=f"line 3: '{pairs}'"):
        read(tmp_path, f"1 1:1\n\n2 {pairs}\n", None)


@pytest.mark.parametrize("text", ["a\t12:30\nb\t13:45\n", "Saved 12:30\nx,y\n1,a\n", "12:30,a\n"])
def test_a_time_of_day_is_not_a_libsvm_pair(tmp_path, text):
    assert open_file(write(tmp_path, text)).format == "CSV"


VALID_FILES = {
    "CSV": as_csv(ROWS[:5]).encode(),
    "ARFF": ARFF.replace("class", "churn").encode(),
    "LIBSVM": b"+1 1:0.5 3:2\n-1 2:1e-1\n" * 3,
    "Excel": as_workbook(Data=[HEADER, *ROWS[:5]]),
}


@pytest.mark.filterwarnings("ignore::localsvm.errors.DataWarning")
@settings(derandomize=True, deadline=None, max_examples=60)
@given(
    st.sampled_from(list(VALID_FILES)), st.floats(0, 1), st.integers(0, 9), st.binary(max_size=4)
)
def test_a_damaged_file_is_read_or_refused(tmp_path_factory, kind, where, n_removed, new):
    at = int(where * len(VALID_FILES[kind]))
    with suppress(InputError):
        data = read(
            tmp_path_factory.getbasetemp(),
            VALID_FILES[kind][:at] + new + VALID_FILES[kind][at + n_removed :],
        )
        assert data.X.shape[0] == len(data.y) == len(data.lines) > 0
