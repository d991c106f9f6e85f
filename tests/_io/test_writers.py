import gzip

import polars as pl
import pytest

from localsvm._io.formats import open_file
from localsvm._io.writers import check_table_output, copy_rows, write_table
from localsvm.errors import InputError
from tests._io.tables import write

BATCHES = [pl.DataFrame({"id": ["007", "=1"], "p": [0.5, 1.0]})] * 11


def test_formulas_stay_text_and_numbers_stay_numbers(tmp_path):
    risky = ["=1+1", "+A1", "-2+3", "@SUM(A1)", "\tx", " =A1", "-cmd|x"]
    plain = ["-1", "+1", "-1.5e-3", "-1,5", "+", "-", "a=b", "007"]
    write_table([pl.DataFrame({"=name": risky + plain})], tmp_path / "out.csv")
    written = pl.read_csv(tmp_path / "out.csv", infer_schema=False)
    assert written["'=name"].to_list() == [f"'{cell}" for cell in risky] + plain


def test_the_name_chooses_the_format(tmp_path):
    write_table(BATCHES, tmp_path / "out.PARQUET")
    assert pl.read_parquet(tmp_path / "out.PARQUET").equals(pl.concat(BATCHES))
    write_table(BATCHES, tmp_path / "out.tsv.gz")
    text = gzip.decompress((tmp_path / "out.tsv.gz").read_bytes()).decode()
    assert text == "id\tp\n" + "007\t0.5\n'=1\t1.0\n" * 11


@pytest.mark.parametrize("name", ["out.csv", "out.parquet"])
def test_a_failure_leaves_the_old_file(tmp_path, name):
    def batches():
        yield BATCHES[0]
        raise KeyboardInterrupt

    path = write(tmp_path, "old", name)
    with pytest.raises(KeyboardInterrupt):
        write_table(batches(), path)
    assert (path.read_text(), list(tmp_path.iterdir())) == ("old", [path])


@pytest.mark.parametrize(
    ("text", "line", "expected"),
    [
        (';n;y\n0;1,50;=a\n1;2;b\n2;"x;y";\n', 3, ';n;y\n0;1,50;=a\n2;"x;y";\n'),
        ("+1 1:0.50\n-1 2:1\n1.0 3:1e0\n", 2, "+1 1:0.50\n1.0 3:1e0\n"),
    ],
)
def test_copied_rows_are_unchanged(tmp_path, text, line, expected):
    copy_rows(open_file(write(tmp_path, text)), tmp_path / "out", without_lines=[line])
    assert (tmp_path / "out").read_text() == expected


def test_outputs_that_cannot_be_written_are_refused(tmp_path):
    data = write(tmp_path, "x")
    (tmp_path / "link.csv").symlink_to(data)
    causes = {"link.csv": "overwrite", "no/out.csv": "no folder", "": "a folder", "o.xlsx": ".csv"}
    for name, cause in causes.items():
        with pytest.raises(InputError, match=cause):
            check_table_output(tmp_path / name, data)
