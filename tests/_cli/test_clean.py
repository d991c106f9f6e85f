import csv
import io
import re
from pathlib import Path

import numpy as np
import polars as pl
import pytest

from tests._cli.commands import fail, succeed
from tests._noise.problems import blobs

WRONG = [3, 17, 40, 41, 77]
CLEAN = ("clean", "rows.csv", "--target", "label")


@pytest.fixture
def lines(tmp_path, monkeypatch):
    """The lines of `rows.csv`. The second has no label, so row i is on line i + 3."""
    monkeypatch.chdir(tmp_path)
    X, y = blobs([50, 50])
    y[WRONG] ^= 1
    rows = [f"={at:03};{a:.3f};{b:.3f};00{y[at]}" for at, (a, b) in enumerate(X)]
    lines = ["id;a;b;label", "=none;1.500;2.000;", *(row.replace(".", ",") for row in rows)]
    lines[1] = lines[1].replace(".", ",")
    Path("rows.csv").write_text("\n".join(lines) + "\n")
    return lines


def escaped(lines):
    return [line.replace("=", "'=") for line in lines]


def read(text):
    return list(csv.DictReader(io.StringIO(text)))


@pytest.mark.parametrize("model", ["falk", "knnsvm"])
def test_kept_and_flagged_rows_are_the_input(lines, model):
    outputs = ["-o", "kept.csv", "--review", "review.csv", "--keep", "id", "--keep", "label"]
    outcome = succeed(*CLEAN, *outputs, "--model", model, "--decimal", ",")
    review = read(Path("review.csv").read_text())
    flagged = [int(row["line"]) for row in review]
    assert sorted(flagged) == [row + 3 for row in WRONG]
    kept = [line for number, line in enumerate(escaped(lines), 1) if number not in flagged]
    assert Path("kept.csv").read_text().splitlines() == kept
    assert Path("rows.csv").read_text().splitlines() == lines

    scores = [float(row["score"]) for row in review]
    assert scores == sorted(scores, reverse=True)
    for row in review:
        name, *_, label = lines[int(row["line"]) - 1].split(";")
        assert (row["id"], row["label"], row["label_kept"]) == (f"'{name}", label, label)
        neighbor_labels = {lines[int(row[f"disagreeing_line_{at}"]) - 1][-3:] for at in (1, 2, 3)}
        assert neighbor_labels == {row["suggestion"]} != {label}
    assert not outcome.out
    for fact in ("5 rows (5.0%)", "By class", "100 uncleaned rows", "±", "without a label"):
        assert fact in outcome.err
    assert len(re.findall(r"00[01] \(\d+ rows\): recall .* to .*, precision ", outcome.err)) == 4
    assert outcome.err.count("recall is") == outcome.err.count("precision is") == 1


def test_the_review_goes_to_standard_output_by_default(lines):
    assert len(read(succeed(*CLEAN, "--decimal", ",").out)) == len(WRONG)


def test_json(lines):
    summary = succeed(*CLEAN, "--decimal", ",", "--json", "--no-caution", "-k", 30, "-C", 1).json
    assert summary["n_flagged"] == sum(summary["class_flags"].values()) == len(WRONG)
    assert (summary["cautious"], summary["chosen"]["n_neighbors"]) == (False, 30)
    assert summary["held_out"]["local_svm"]["verdict"] == "no clear change"
    assert summary["held_out"]["local_svm"]["after"] == 0.95
    by_class = summary["held_out"]["local_svm"]["by_class"]
    assert {name: each["n_rows"] for name, each in by_class.items()} == summary["class_counts"]
    assert sum(each["n_rows"] * each["recall_after"] for each in by_class.values()) == 95


def test_a_misspelt_label_is_flagged_with_the_usual_spelling(lines):
    X, y = blobs([30, 30])
    labels = np.array(["cat", "dog"])[y]
    labels[y.argmin()] = "Cat"
    pl.DataFrame({"a": X[:, 0], "b": X[:, 1], "label": labels}).write_csv("rows.csv")
    outcome = succeed(*CLEAN)
    assert [(row["label"], row["suggestion"]) for row in read(outcome.out)] == [("Cat", "cat")]
    assert "Cat (1 row): recall 0.0% to 0.0%, precision " in outcome.err


def test_nothing_flagged(lines):
    outputs = ["-o", "kept.csv", "--review", "review.parquet", "--keep", "id"]
    outcome = succeed(*CLEAN, "--decimal", ",", "--threshold", 1, *outputs)
    assert "no rows" in outcome.err
    assert Path("kept.csv").read_text().splitlines() == escaped(lines)
    assert pl.read_parquet("review.parquet").shape == (0, 8)


def test_libsvm_files_stay_in_their_format(lines):
    rows = [line.replace(",", ".").split(";") for line in lines[2:]]
    typed = [
        f"{'+1' if label == '001' else '-1'} qid:1 1:{a} 2:{b} # {name}"
        for name, a, b, label in rows
    ]
    typed.append("# The end.")
    Path("rows.svm").write_text("\n".join(typed) + "\n")
    kept = succeed("clean", "rows.svm", "-o", "-", "--review", "review.csv").out.splitlines()
    flagged = {int(row["line"]) - 1 for row in read(Path("review.csv").read_text())}
    assert set() < flagged <= set(WRONG)
    assert kept == [line for row, line in enumerate(typed) if row not in flagged]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["-o", "rows.csv"], "would overwrite"),
        (["--review", "./rows.csv"], "would overwrite"),
        (["-o", "same.csv", "--review", "same.csv"], "would overwrite"),
        (["-o", "-", "--review", "-"], "standard output"),
        (["--review", "-", "--json"], "standard output"),
        (["--threshold", "2"], "threshold must be"),
        (["--decimal", ",", "--keep", "idd", "-o", "kept.csv"], "'id'"),
    ],
)
def test_refusals_write_nothing(lines, arguments, cause):
    assert cause in fail(*CLEAN, *arguments)
    assert [path.name for path in Path().iterdir()] == ["rows.csv"]
    assert Path("rows.csv").read_text().splitlines() == lines
