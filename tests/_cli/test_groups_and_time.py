import numpy as np
import pandas as pd
import pytest

import localsvm
from tests._cli.commands import fail, succeed
from tests.tables import make_cases

DATA = ("data.csv", "--target", "y")
FIT = ("fit", *DATA, "-o", "model")
#: Trees take most of a small fit's time, and play no part in how rows are held out.
QUICK_FIT = (*FIT, "--global-model", "kernel", "--metric", "euclidean")


@pytest.fixture(autouse=True)
def table(tmp_path, monkeypatch):
    """Near-copies by `ward`, which nothing but a flag shows to be a group."""
    monkeypatch.chdir(tmp_path)
    X, y, cases = make_cases(150, 4, jitter=0.01)
    table = X.assign(ward=cases, day=pd.date_range("2024-01-01", periods=600), y=y)
    table.to_csv("data.csv", index=False)
    return table


@pytest.mark.parametrize(
    ("flags", "split", "is_honest"),
    [
        ("", "at random", False),
        ("--group WARD", "whole groups by ward", True),
        ("--time day", "the latest rows by day", False),
        ("--ordered --group ward", "the latest rows, in whole groups by ward", True),
    ],
)
def test_the_summary_says_how_rows_were_held_out(flags, split, is_honest):
    assert f"{split}\n" in succeed(*QUICK_FIT, *flags.split()).err
    held_out = succeed("info", "model", "--json").json["held_out"]
    assert (held_out["split"], held_out["accuracy"] < 0.85) == (split, is_honest)


@pytest.mark.parametrize("model", ["auto", "falk", "knnsvm", "knn", "rule-svm"])
def test_a_model_needs_no_column_of_groups_to_predict(table, model):
    left_out = succeed(*FIT, "--model", model, "--group", "ward", "--json").json["left_out"]
    assert left_out == {"ward": "group"}
    table.drop(columns="ward").to_csv("new.csv", index=False)
    assert succeed("predict", "model", "new.csv", "--json").json["accuracy"] > 0.6


@pytest.mark.parametrize("command", ["rules", "clean"])
def test_other_commands_take_the_same_flags(command):
    summary = succeed(command, *DATA, "--group", "ward", "--time", "day", "--json").json
    assert summary["left_out"]["ward"] == "group"


def test_a_repeated_identifier_is_warned_of_with_both_flags_that_overrule_it(table):
    table.rename(columns={"ward": "patient_id"}).to_csv("data.csv", index=False)
    said = succeed(*FIT, "--model", "falk").err
    assert "--use patient_id" in said
    assert "--group" in said
    assert "warning" not in succeed(*FIT, "--model", "falk", "--use", "patient_id").err
    assert localsvm.load("model")[0].left_out_ == {}


def test_the_summary_warns_of_a_column_that_gives_away_the_label(table):
    table.assign(refund=np.where(table["y"], 5, 0)).to_csv("data.csv", index=False)
    assert "each of ward, refund nearly gives away the label" in succeed(*QUICK_FIT).err
    assert "refund alone nearly gives away the label" in succeed(*QUICK_FIT, "--group", "ward").err


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--group room", "room"),
        ("--group y", "target"),
        ("--time day --ordered", "only one of"),
        ("--use room", "room"),
    ],
)
def test_bad_flags_are_refused(flags, cause):
    assert cause in fail(*FIT, *flags.split())


def test_a_dropped_identifier_still_groups_the_rows(table):
    table.rename(columns={"ward": "patient_id"}).to_csv("data.csv", index=False)
    held_out = succeed(*QUICK_FIT, "--drop", "patient_id", "--json").json["held_out"]
    assert held_out["split"] == "whole groups by patient_id"
    assert held_out["accuracy"] < 0.85


def test_like_asks_for_the_earlier_groups_and_time():
    succeed(*QUICK_FIT, "--group", "ward", "--time", "day")
    again = ("fit", *DATA, "-o", "again", "--like", "model")
    assert "repeat --group" in succeed(*again, "--time", "day").err
    assert "repeat --time" in succeed(*again, "--group", "ward").err
    assert "repeat --" not in succeed(*again, "--group", "ward", "--ordered").err
