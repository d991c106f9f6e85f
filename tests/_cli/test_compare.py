from typing import get_args

import numpy as np
import polars as pl
import pytest
from sklearn.datasets import dump_svmlight_file, make_moons

from localsvm._cli.compare import _ModelName
from localsvm._compare import baselines
from tests._cli.commands import fail, succeed

X, Y = make_moons(120, noise=0.1, random_state=0)
QUICK = ("--folds", 2, "--model", "majority", "--model", "knn")


@pytest.fixture
def moons(tmp_path):
    columns = {"a": X[:, 0], "b": X[:, 1], "colour": ["red", "blue", None] * 40}
    pl.DataFrame(columns | {"side": np.array(["up", "down"])[Y]}).write_csv(tmp_path / "moons.csv")
    return tmp_path / "moons.csv"


def test_the_default_baselines_on_a_raw_table(moons, tmp_path):
    page = tmp_path / "page.html"
    outcome = succeed("compare", moons, "--target", "side", "--folds", 2, "--json", "-o", page)
    means = outcome.json["means"]
    assert tuple(means) == baselines.MODEL_NAMES["classification"]
    assert set(get_args(_ModelName)) == set().union(*baselines.MODEL_NAMES.values())
    assert means.pop("majority")["accuracy"] == 0.5
    assert min(scores["accuracy"] for scores in means.values()) > 0.7
    assert not outcome.json["failures"]
    assert f"{means['svm']['accuracy']:.2%}" in page.read_text(encoding="utf-8")


def test_the_table_goes_to_standard_output(moons):
    options = ("--folds", 3, "--model", "knn", "--baseline", "majority", "--scoring", "auc")
    _, out, err = succeed("compare", moons, "--target", "side", *options)
    assert out.startswith("Means over 3 stratified folds of 120 rows")
    assert "Difference in AUC from majority" in out
    assert err.startswith("Read")


def test_a_libsvm_file(tmp_path):
    dump_svmlight_file(X, Y, str(tmp_path / "moons.txt"))
    models = ("--model", "svm", "--model", "trees")
    summary = succeed("compare", tmp_path / "moons.txt", *QUICK, *models, "--json").json
    assert min(summary["means"][name]["accuracy"] for name in ("knn", "svm", "trees")) > 0.85
    assert "no columns to name" in fail("compare", tmp_path / "moons.txt", "--time", "label")


def test_slow_models_are_skipped_with_a_message(moons, monkeypatch):
    monkeypatch.setattr(baselines, "_MAX_EXACT_SVM_ROWS", 100)
    monkeypatch.setattr("localsvm._compare.MODEL_NAMES", {"classification": ("majority", "svm")})
    outcome = succeed("compare", moons, "--target", "side", "--folds", 2, "--json")
    assert list(outcome.json["means"]) == ["majority"]
    assert "svm: an exact SVM is slow" in outcome.err


@pytest.mark.parametrize("extra", [(), ("--drop", "Shop")])
def test_a_group_stays_in_one_fold(tmp_path, extra):
    shops = np.arange(400) // 8
    place = np.random.default_rng(0).normal(size=50)[shops] + np.arange(400) / 1e6
    pl.DataFrame({"Shop": shops, "place": place, "y": shops % 2}).write_csv(tmp_path / "shops.csv")
    command = ("compare", tmp_path / "shops.csv", "--target", "y", *QUICK, *extra, "--json")
    assert succeed(*command).json["means"]["knn"]["accuracy"] > 0.9
    assert succeed(*command, "--group", "shop").json["means"]["knn"]["accuracy"] < 0.7


def test_time_order_comes_from_a_column_or_from_the_file(tmp_path):
    days = pl.Series(np.datetime64("2024-01-01") + np.arange(120)).dt.strftime("%d.%m.%Y")
    table = pl.DataFrame({"day": days, "a": X[:, 0], "y": Y})
    table.drop("day").write_csv(tmp_path / "sorted.csv")
    table.sort("a").write_csv(tmp_path / "mixed.csv")
    by_file, by_column = (
        succeed("compare", tmp_path / name, "--target", "y", *QUICK, "--json", *how).json
        for name, how in [("sorted.csv", ["--ordered"]), ("mixed.csv", ["--time", "day"])]
    )
    assert by_file["folds"] == "time-ordered"
    assert by_file["scores"]["knn"]["brier"] == pytest.approx(by_column["scores"]["knn"]["brier"])


def test_several_files_get_wilcoxons_test(moons):
    other = moons.with_suffix(".parquet")
    pl.read_csv(moons).head(80).write_parquet(other)
    out = succeed("compare", moons, other, "--target", "side", *QUICK).out
    assert all(text in out for text in ("moons.parquet", "p Wilcoxon", "needs 6 data sets"))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--folds", 1], "at least 2"),
        (["--folds", 100], "100 folds need"),
        (["--model", "forest"], "forest"),
        (["--time", "a", "--ordered"], "only one of"),
        (["--group", "side"], "is the target"),
        (["--group", "color"], "colour"),
        (["--group", "colour"], "missing in 40 rows"),
        (["--time", "colour"], "numbers or dates"),
        (["-o", "-"], "written to a file"),
    ],
)
def test_bad_options_are_refused(moons, options, message):
    assert message in fail("compare", moons, "--target", "side", *options)


def test_the_page_cannot_replace_the_data(moons):
    assert "would overwrite" in fail("compare", moons, "--target", "side", "-o", moons)
