import errno
import gzip
import os
import pty
import resource
import sys
import tty
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from localsvm import read_table
from localsvm._io.formulas import escape_formulas, unescape_formulas
from localsvm._io.opening import open_file
from localsvm._io.writers import check_table_output, copy_rows, write_table
from localsvm._read_options import ReadOptions
from localsvm.errors import DataWarning, InputError
from tests._io.tables import write

BATCHES = [pl.DataFrame({"id": ["007", "=1"], "p": [0.5, 1.0]})] * 11


def test_formulas_stay_text_and_numbers_stay_numbers(tmp_path):
    risky = ["=1+1", "+A1", "-2+3", "@SUM(A1)", "\tx", " =A1", "-cmd|x"]
    plain = ["-1", "+1", "-1.5e-3", "-1,5", "+", "-", "a=b", "007"]
    write_table([pl.DataFrame({"=name": risky + plain})], tmp_path / "out.csv")
    written = pl.read_csv(tmp_path / "out.csv", infer_schema=False)
    assert written["'=name"].to_list() == [f"'{cell}" for cell in risky] + plain


def test_escaping_loses_nothing():
    rng = np.random.default_rng(0)
    cells = ["".join(rng.choice(list("''=+-@ \t1a"), rng.integers(5))) for _ in range(2000)]
    text = pl.Series("text", [*cells, None])
    assert unescape_formulas(escape_formulas(text)).equals(text, check_names=True)
    typed = pl.Series(["'=a", "'tis", "'-1"])
    assert escape_formulas(typed).to_list() == ["''=a", "'tis", "'-1"]


def test_formulas_read_back_as_they_were(tmp_path):
    rng = np.random.default_rng(0)
    cells = ["=a", "-x y", "@bob", "+44 20", "a", "2.5", "dogs'", "=SUM(1,2)", "'=b", "='a'"]
    for _ in range(30):
        frame = pl.DataFrame({name: rng.choice(rng.choice(cells, 2), 9) for name in ("=x", "y")})
        write_table([frame], tmp_path / "out.csv")
        assert open_file(tmp_path / "out.csv", expected=["y"]).first_batch.cells.equals(frame)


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
        (';n;y\n0;1,50;=a\n1;2;b\n2;"x;y";\n', 3, ';n;y\n0;1,50;\'=a\n2;"x;y";\n'),
        ("=n,y\n-1,a\n2,b\n", 3, "'=n,y\n-1,a\n"),
        (
            "# top\n\n1 qid:3\t1:1 # a\n2 qid:3 1:2 # b\n # mid\n1  2:1#c\n# end",
            4,
            "# top\n\n1 qid:3\t1:1 # a\n # mid\n1  2:1#c\n# end\n",
        ),
        ("+1 1:0.50\n-1 2:1\n1.0 3:1e0\n", 2, "+1 1:0.50\n1.0 3:1e0\n"),
    ],
)
def test_copied_rows_are_unchanged(tmp_path, text, line, expected):
    copy_rows(open_file(write(tmp_path, text)), tmp_path / "out", without_lines=[line])
    assert (tmp_path / "out").read_text() == expected


@pytest.mark.parametrize("name", ["out.csv", "out.parquet"])
def test_units_and_sums_are_not_copied(tmp_path, name):
    path = write(tmp_path, "n,y\nkg,\n1,a\n2,b\n3,a\n4,b\n5,a\nSum,\n")
    file = open_file(path, ReadOptions(skip_rows_after_header=1))
    with pytest.warns(DataWarning, match="totals"):
        copy_rows(file, tmp_path / name, without_lines=[4])
    assert open_file(tmp_path / name).first_batch.cells["n"].to_list() == ["1", "3", "4", "5"]


STEERING = pl.DataFrame({"\x1b[2J": ["é\x1b]0;x\x07\x9b\u202e"], "n": [1]})


@pytest.mark.parametrize("by_name", [False, True])
def test_a_terminal_shows_control_characters_as_text(monkeypatch, by_name):
    screen, device = pty.openpty()
    tty.setraw(device)
    with os.fdopen(screen, "rb", 0) as shown, os.fdopen(device, "w") as terminal:
        monkeypatch.setattr(sys, "stdout", terminal)
        write_table([STEERING], os.ttyname(device) if by_name else "-")
        assert shown.read(100).decode() == "\\x1b[2J,n\né\\x1b]0;x\\x07\\x9b\\u202e,1\n"


def test_pipes_and_files_keep_control_characters(monkeypatch, tmp_path):
    reader, writer = os.pipe()
    with os.fdopen(writer, "w") as pipe:
        monkeypatch.setattr(sys, "stdout", pipe)
        write_table([STEERING], "-")
    write_table([STEERING], tmp_path / "out.csv")
    with os.fdopen(reader, "rb") as piped:
        assert piped.read() == (tmp_path / "out.csv").read_bytes() == STEERING.write_csv().encode()


@contextmanager
def file_size_limit(n_bytes):
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (n_bytes, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


# Each batch takes about 40 KB, so the higher limit is met only when Parquet's parts are joined.
@pytest.mark.parametrize("limit", [100, 100_000])
@pytest.mark.parametrize("name", ["out.csv", "out.csv.gz", "out.parquet"])
def test_a_failed_write_names_the_output_and_leaves_nothing(tmp_path, name, limit):
    batches = [pl.DataFrame({"p": p}) for p in np.random.default_rng(0).random((5, 5000))]
    with pytest.raises(OSError, match="too large") as caught, file_size_limit(limit):
        write_table(batches, tmp_path / name)
    assert caught.value.filename == str(tmp_path / name)
    assert not list(tmp_path.iterdir())


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="There is no /dev/full")
@pytest.mark.parametrize(("output", "name"), [("-", "standard output"), ("/dev/full",) * 2])
def test_a_full_device_is_named(monkeypatch, output, name):
    # Closing it would fail if anything were left in its buffer.
    with Path("/dev/full").open("w") as full:
        monkeypatch.setattr(sys, "stdout", full)
        with pytest.raises(OSError, match=name) as caught:
            write_table(BATCHES, output)
    assert caught.value.errno == errno.ENOSPC


def test_outputs_that_cannot_be_written_are_refused(tmp_path):
    data = write(tmp_path, "x")
    (tmp_path / "link.csv").symlink_to(data)
    causes = {"link.csv": "overwrite", "no/out.csv": "no folder", "": "a folder", "o.xlsx": ".csv"}
    for name, cause in causes.items():
        with pytest.raises(InputError, match=cause):
            check_table_output(tmp_path / name, data)


def test_a_column_without_a_heading_is_no_feature_in_a_parquet_copy(tmp_path):
    file = open_file(write(tmp_path, ",x,y,\n0,1.5,a,\n1,2.5,a,\n2,3.5,b,\n"))
    copy_rows(file, copy := tmp_path / "copy.parquet", without_lines=[])
    with pytest.warns(DataWarning, match="saved index"):
        assert read_table(copy, target="y")[0].columns == ["x"]


def test_parquet_keeps_the_values_and_types_of_all_batches(tmp_path):
    dtypes = [pl.UInt64, pl.Date, pl.Datetime("ms", "UTC"), pl.Duration, pl.Time, pl.Decimal(9, 2)]
    frame = pl.DataFrame([pl.Series(str(kind), [1, None, 3]).cast(kind) for kind in dtypes])
    frame = frame.with_columns(
        category=pl.Series(["b", "a", None], dtype=pl.Categorical),
        enum=pl.Series(["b", "a", None], dtype=pl.Enum(["c", "b", "a"])),
    )
    write_table([frame[:1], frame[1:]], tmp_path / "out.parquet")
    assert_frame_equal(pl.read_parquet(tmp_path / "out.parquet"), frame)
