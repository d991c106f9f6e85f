"""Each command, on a target of numbers."""

from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import mean_absolute_error, r2_score, root_mean_squared_error

import localsvm
from tests._cli.commands import fail, succeed
from tests.tables import make_prices

DATA = ("data.csv", "--target", "price")
FIT = ("fit", *DATA, "-o", "model")
FALK = (*FIT, "--model", "falk")


def write(path, n_rows, seed=0):
    table, price = make_prices(n_rows, seed)
    (table := table.assign(price=price)).to_csv(path, index=False)
    return table


@pytest.fixture
def table(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return write("data.csv", 300)


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    """A model, what `fit` said, a file of new rows, and those rows."""
    folder = tmp_path_factory.mktemp("regression")
    write(folder / "data.csv", 1000)
    said = succeed("fit", folder / "data.csv", *DATA[1:], "-o", folder / "model").err
    return folder / "model", said, folder / "new.csv", write(folder / "new.csv", 600, seed=5)


def test_a_target_with_fractions_is_regressed(trained):
    model, said, *_ = trained
    for text in ("price: numbers from", "LocalSVR", "Held out     RMSE", "Their mean   RMSE"):
        assert text in said
    assert "regression" in succeed("info", model).out
    summary = succeed("info", model, "--json").json
    assert (summary["task"], summary["classes"]) == ("regression", None)
    assert summary["held_out"]["r2"] > 0.85


def test_predict_writes_and_scores_as_python_does(trained, tmp_path):
    model, _, new, rows = trained
    output, y = tmp_path / "out.parquet", rows["price"]
    scores = succeed(
        "predict", model, new, "--interval", 0.8, "--keep", "shop", "-o", output, "--json"
    ).json
    written, loaded = pl.read_parquet(output), localsvm.load(model)
    assert written.columns == ["shop", "prediction", "lower", "upper"]
    assert_allclose(written["prediction"], predicted := loaded.predict(rows))
    assert_allclose(written["lower", "upper"], bounds := loaded.predict_interval(rows, 0.8))
    metrics = (root_mean_squared_error, mean_absolute_error, r2_score)
    assert_allclose([scores[k] for k in ("rmse", "mae", "r2")], [f(y, predicted) for f in metrics])
    assert scores["coverage"] == y.between(*bounds.T).mean()
    assert "Errors       RMSE" in succeed("predict", model, new).err


def test_outputs_that_a_model_lacks_are_refused(trained, table):
    model, _, new, _ = trained
    assert "gives no probabilities" in fail("predict", model, new, "--proba")
    assert "must be a share" in fail("predict", model, new, "--interval", 90)
    succeed(*FALK)
    assert "Only a LocalSVR" in fail("predict", "model", new, "--interval", 0.9)


def test_the_report_shows_predictions_residuals_and_coverage(trained, tmp_path):
    model, _, new, rows = trained
    succeed("report", model, new, "-o", tmp_path / "page.html", "--title", "<b>")
    page = (tmp_path / "page.html").read_text("utf-8")
    assert page.count("<svg") == 3
    assert "&lt;b&gt;" in page
    loaded, y = localsvm.load(model), rows["price"]
    assert f"{loaded.score(rows, y):.3f}" in page
    assert f"{y.between(*loaded.predict_interval(rows).T).mean():.1%}" in page


def test_like_keeps_the_task_and_the_settings(trained, table):
    table.assign(price=table["price"].round()).to_csv("data.csv", index=False)
    succeed(*FIT, "--like", trained[0])
    assert localsvm.load("model").best_params_["C"] == localsvm.load(trained[0]).best_params_["C"]
    assert isinstance(localsvm.load("model"), localsvm.LocalSVR)


def test_whole_numbers_stay_classes_and_many_get_a_hint(table):
    table.assign(price=(3 * table["price"]).round()).to_csv("data.csv", index=False)
    unasked = succeed(*FALK, "--json")
    assert unasked.json["model"] == "FaLKSVC"
    assert "pass --task regression" in unasked.err
    assert "--task" not in succeed(*FALK, "--task", "classification").err
    assert succeed(*FALK, "--task", "regression", "--json").json["model"] == "FaLKSVR"
    pd.DataFrame({"a": np.arange(2000) % 7, "price": range(2000)}).to_csv("data.csv", index=False)
    assert "pass --task regression" in fail(*FIT)


@pytest.mark.parametrize(
    "flags", [["--task", "classification"], ["--categorical", "price"], ["--probability"]]
)
def test_fractions_can_still_be_classes(table, flags):
    table.assign(price=np.where(table["items"] > 20, 0.5, 1.5)).to_csv("data.csv", index=False)
    assert succeed(*FALK, *flags, "--json").json["classes"] == ["0.5", "1.5"]


def test_flags_of_the_other_task_are_refused(table):
    assert "--model knn is for classes" in fail(*FIT, "--model", "knn", "--task", "regression")
    assert "--epsilon for numbers" in fail(*FALK, "--epsilon", 1, "--probability")


def test_falk_suits_its_defaults_to_the_targets_unit(table):
    table.assign(price=table["price"] * 1e5 + 0.5).to_csv("data.csv", index=False)
    succeed(*FALK)
    assert succeed("predict", "model", "data.csv", "--json").json["r2"] > 0.7


@pytest.mark.parametrize(
    ("spell", "separator"),
    [("${:,.2f}".format, ","), (lambda price: f"{price:.2f}".replace(".", ","), ";")],
)
def test_a_target_is_read_as_people_type_it(table, spell, separator):
    price = (100 * table["price"] + 0.25).round(2)
    typed = pd.DataFrame({"items": table["items"], "price": price.map(spell)})
    typed.to_csv("data.csv", index=False, sep=separator)
    assert_array_equal(localsvm.read_table("data.csv", target="price")[1], price)
    succeed(*FALK)
    assert succeed("predict", "model", "data.csv", "--json").json["n_labelled"] == 300


def test_rows_without_a_target_are_left_out_and_counted(table):
    price = table["price"].astype(object)
    price[:4] = ["", "NA", "-", "unknown"]
    table.assign(price=price).to_csv("data.csv", index=False)
    outcome = succeed(*FALK, "--json")
    assert (outcome.json["n_rows"], outcome.json["n_unlabelled"]) == (296, 4)
    assert "Left out 4 rows without a target" in outcome.err
    assert succeed("predict", "model", "data.csv", "--json").json["n_labelled"] == 296
    X, y = localsvm.read_table("data.csv", target="price")
    assert (X["items"].to_list(), y.tolist()) == (table["items"][4:].tolist(), price[4:].tolist())


def test_a_target_that_is_no_number_is_refused_by_its_line(table):
    assert "line 2, column 'city'" in fail(
        "fit", "data.csv", "--target", "city", "-o", "m", "--task", "regression"
    )
    table.assign(price=table["price"].mask(table.index == 8, np.inf)).to_csv(
        "data.csv", index=False
    )
    assert "line 10, column 'price': 'inf' is infinite" in fail(*FALK)
    assert not Path("model").exists()


def test_compare_runs_the_baselines_for_numbers(table):
    result = succeed("compare", *DATA, "--folds", 2, "--json", "-o", "page.html").json
    assert [*result["means"]] == ["mean", "linear", "knn", "svm", "trees", "local-svm"]
    assert (result["scoring"], result["folds"]) == ("rmse", "shuffled")
    errors = {name: means["rmse"] for name, means in result["means"].items()}
    assert result["best"] == min(errors, key=errors.get)
    assert max(errors, key=errors.get) == "mean"
    assert errors["mean"] == pytest.approx(table["price"].std(), rel=0.05)
    assert "Comparison of regressors" in Path("page.html").read_text("utf-8")
    assert "is for classes" in fail("compare", *DATA, "--model", "majority", "--scoring", "mae")


@pytest.mark.parametrize("labels", [["1.1", "1.10", "2.1"], ["10%", "20%"], ["1,000", "2,000"]])
def test_a_few_values_that_are_not_plain_numbers_stay_classes(table, labels):
    table.assign(price=np.resize(labels, len(table))).to_csv("data.csv", index=False)
    assert succeed(*FALK, "--json").json["classes"] == labels


@pytest.mark.parametrize(
    ("labels", "delimiter", "task", "advice"),
    [
        (["0,5", "1", "2,5"], ";", "regression", "classification"),
        (["0,5", "1", "2,5"], ",", "classification", "regression"),
        (["0.5", "2.50", "2.5"], ",", "classification", "regression"),
    ],
)
def test_the_spelling_of_a_few_fractions_never_decides_in_silence(
    table, labels, delimiter, task, advice
):
    table[["items"]].assign(price=labels * 100).to_csv("data.csv", index=False, sep=delimiter)
    result = succeed(*FALK, "--json")
    assert result.json["task"] == task
    assert f"--task {advice}" in " ".join(result.err.split())


def test_a_few_fractions_are_regressed_aloud_unless_declared_categorical(table):
    halves = table.assign(price=np.resize(["0.5", "1.5"], len(table)))
    halves.to_csv("data.csv", index=False)
    assert "If its 2 values are classes, pass --task classification" in succeed(*FALK).err
    halves.astype({"price": "category"}).to_parquet("data.parquet")
    assert set(localsvm.read_table("data.parquet", target="price")[1]) == {"0.5", "1.5"}


def test_the_target_has_the_decimal_mark_of_other_columns_or_else_of_training(table):
    Path("data.csv").write_text('a,price\n"0,5",1.480\n"1,5",950\n"2,5",2.300\n')
    _, y = localsvm.read_table("data.csv", target="price", task="regression")
    assert y.tolist() == [1480, 950, 2300]
    succeed(*FALK, "--task", "regression")
    Path("new.csv").write_text("a,price\n1,1.480\n")
    assert succeed("predict", "model", "new.csv", "--json").json["mae"] < 500


def test_many_unreadable_targets_are_refused_in_training_and_counted_in_scores(table):
    succeed(*FALK)
    price = table["price"].map("{} kg".format).where(table.index >= 270, table["price"])
    table.assign(price=price).to_csv("data.csv", index=False)
    assert "leave out 30 rows whose target is not a" in succeed("predict", "model", "data.csv").err
    assert "line 272, column 'price'" in fail(*FALK)
