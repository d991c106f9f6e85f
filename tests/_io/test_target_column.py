import polars as pl
import pytest

from localsvm import read_table
from localsvm._io.target_column import find_classes
from localsvm.errors import DataWarning, InputError
from tests._io.tables import as_csv, read


def read_labels(folder, labels, **options):
    return read(folder, as_csv(enumerate(labels), ["x", "y"]), "y", **options)


@pytest.mark.parametrize(
    ("written", "expected"),
    [
        (["007", "7", "yes"], ["007", "7", "yes"]),
        (["1.0", "2.0"], ["1.0", "2.0"]),
        (["1.1", "1.10"], ["1.1", "1.10"]),
        (["1", "-1 "], [1, -1]),
        (["+1", "+1", "1", "1.0", "-1"], ["+1", "+1", "+1", "+1", "-1"]),
        (["None", "-", "+"], ["None", "-", "+"]),
    ],
)
def test_labels_keep_their_spelling(tmp_path, written, expected):
    assert read_labels(tmp_path, written).y.tolist() == expected


def test_rows_without_a_label_are_left_out_with_a_warning(tmp_path):
    with pytest.warns(DataWarning, match="Left out 2 rows without a label. If 'NA' is a class"):
        data = read_labels(tmp_path, ["EU", "", "NA", "AS"])
    assert (data.X["x"].to_list(), data.lines.tolist(), data.n_unlabelled) == ([0, 3], [2, 5], 2)
    assert data.cells(["X", "y"]).rows() == [("0", "EU"), ("3", "AS")]
    assert read_labels(tmp_path, ["EU", "NA"], categorical=["y"]).y.tolist() == ["EU", "NA"]


def test_doubtful_targets_give_a_warning_or_an_error(tmp_path):
    with pytest.warns(DataWarning, match="only in case.*'Yes', 'yes'"):
        read_labels(tmp_path, ["yes", "Yes", "no"])
    with pytest.warns(DataWarning, match="really hold classes"):
        read_labels(tmp_path, range(30))
    with pytest.raises(InputError, match="limit of 1,000 classes"):
        read_labels(tmp_path, range(1001))
    with pytest.raises(InputError, match="no label in column 'y'"):
        read_labels(tmp_path, ["", "?"])


def test_labels_find_their_class():
    assert find_classes(["+1", "1.0", "TRUE", "-1", "2"], [-1, 1]) == [1, 1, 1, 0, -1]
    assert find_classes(["YES", "07", "7"], ["007", "7", "yes"]) == [2, -1, 1]
    assert find_classes(["+1", "0.0", "yes"], [False, True]) == [1, 0, 1]
    assert find_classes(["true", "new  york"], ["+1", "New York"]) == [0, 1]
    assert find_classes(["caf\udcc3\udca9"], ["tea", "café"]) == [1]


REGIONS = ["EU", "NA", "SA"] * 10


def test_a_common_word_for_missing_among_classes_is_a_question(tmp_path):
    with pytest.raises(InputError, match=r"'NA' in 10 rows.*categorical=.*missing=.NA."):
        read_labels(tmp_path, REGIONS)
    assert read_labels(tmp_path, REGIONS, categorical=["y"]).y.tolist() == REGIONS
    with pytest.warns(DataWarning, match="Left out 10 rows"):
        assert len(read_labels(tmp_path, REGIONS, missing=("NA",)).y) == 20
    with pytest.warns(DataWarning, match="Left out 10 rows"):
        assert len(read_labels(tmp_path, [0, "NA", 1] * 10).y) == 20


@pytest.mark.parametrize("save", [pl.DataFrame.write_parquet, pl.DataFrame.write_ndjson])
def test_any_word_is_a_class_in_a_format_with_its_own_null(tmp_path, save):
    save(pl.DataFrame({"x": range(30), "y": REGIONS}), tmp_path / "data")
    assert read_table(tmp_path / "data", target="y")[1].tolist() == REGIONS


@pytest.mark.parametrize("labels", [["10%", "20%"], ["$1.50", "$2.50"], ["1.1", "1.10"]])
def test_a_few_fractions_that_are_not_plain_are_classes_with_a_warning(tmp_path, labels):
    (tmp_path / "data").write_text(as_csv(enumerate(labels), ["x", "y"]))
    with pytest.warns(DataWarning, match='may be codes.*task="regression"'):
        assert read_table(tmp_path / "data", target="y")[1].tolist() == labels
