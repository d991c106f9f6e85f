from unittest.mock import Mock

import polars as pl
import psutil
import pytest
from polars.testing import assert_frame_equal

from localsvm import _saving
from tests._cli.commands import fail, succeed
from tests._cluster.tables import board, untidy, write


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    day = pl.date(2024, 1, 1 + pl.int_range(pl.len()) % 28)
    write(untidy(3000).with_columns(day=day), "data.parquet")


def test_fit_info_and_predict_on_a_scheduler(client):
    there = ["--cluster", client.scheduler.address]
    flags = "--model falk -k 80 -C 10 --probability --class-weight 8=2 --shard-rows 1000 --drop x"
    stderr = succeed(
        "fit", "data.parquet", "--target", "y", "-o", "model", *flags.split(), *there
    ).err
    assert "3,000 rows" in stderr
    assert "FaLKSVC, on numbers scaled to [0, 1]" in stderr
    info = succeed("info", "model", "--json").json
    assert info["columns"] == {"income": "number", "colour": "category", "day": "date"}
    assert info["left_out"] == {"x": "dropped", "id": "identifier"}
    assert info["settings"]["class_weight"] == {"8": 2}
    assert f"{len(info['shard_rows'])}, of up to" in succeed("info", "model").out

    write(untidy(500, seed=1).with_columns(day=pl.date(2024, 1, 9)), "new.parquet")
    command = ["predict", "model", "new.parquet", "--proba", "--keep", "id", "--json", "-o"]
    here = succeed(*command, "here.parquet").json
    assert succeed(*command, "there", *there).json == here | {"output": "there"}
    assert here["accuracy"] > 0.9
    assert_frame_equal(pl.read_parquet("there"), pl.read_parquet("here.parquet"))


def test_local_workers_end_with_the_command(client):
    write(board(1000), "board.parquet")
    before = set(psutil.Process().children(recursive=True))
    flags = "--target y -o model --model falk -k 50 --shard-rows 600 --cluster local --n-jobs 1"
    summary = succeed("fit", "board.parquet", *flags.split(), "--json").json
    assert (sum(summary["shard_rows"]), summary["n_reused"]) == (1000, 0)
    assert set(psutil.Process().children(recursive=True)) <= before


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("fit data.parquet -o m --shard-rows 1000", "needs --cluster"),
        ("fit data.parquet -o m --cluster local --model knn", "auto or falk"),
        ("fit - -o m --cluster local", "not standard input"),
        ("fit data.parquet -o m --cluster tcp://127.0.0.1:port", "neither 'local' nor an address"),
        ("predict m data.parquet --cluster local", "-o must name"),
        ("predict m data.parquet --cluster local -o scores.csv", "writes a folder"),
        ("info .", "no manifest"),
    ],
)
def test_misuse_is_explained(command, message):
    assert message in fail(*command.split())


def test_a_threshold_applies_to_a_sharded_model(client, tmp_path, monkeypatch):
    data, model = write(board(1500), tmp_path / "board.parquet"), tmp_path / "model"
    on_cluster = ("--cluster", client.scheduler.address)
    flags = ("--model", "falk", "--probability", "--shard-rows", 1000, *on_cluster)
    succeed("fit", data, "--target", "y", "-o", model, *flags)
    positive = "dark"
    predict = ("predict", model, data, "--json", "--threshold", 0.05, "--positive", positive)
    local = succeed(*predict).json
    monkeypatch.setattr(_saving, "_load_anything", load := Mock(wraps=_saving._load_anything))
    shared = succeed(*predict, "-o", tmp_path / "out", *on_cluster).json
    assert load.call_count == 1
    assert shared | {"output": None} == local
    assert local["n_predicted_positive"] > local["n_positive"]
