import numpy as np
import polars as pl
import pytest
from sklearn.pipeline import Pipeline

import localsvm
from tests._cli.commands import fail, succeed

FIT = ("fit", "data.csv", "--target", "churn", "-o", "model")


@pytest.mark.parametrize(
    ("name", "estimator"),
    [("falk", "FaLKSVC"), ("knnsvm", "KNNSVC"), ("knn", "KernelKNeighborsClassifier")],
)
def test_a_fixed_model_loads_as_a_pipeline_for_the_raw_table(folder, name, estimator):
    succeed(*FIT, "--model", name, "-k", "15")
    model, table = localsvm.load("model"), pl.read_csv("data.csv")
    assert isinstance(model, Pipeline)
    assert (type(model[-1]).__name__, model[-1].n_neighbors) == (estimator, 15)
    assert model.score(table, table["churn"]) > 0.75


@pytest.mark.parametrize(
    ("flags", "cover"),
    [
        ("-k auto", "exact"),
        ("-k 30 --cover exact", "exact"),
        ("-k 30 --global-model kernel", "cells"),
    ],
)
def test_falk_is_exact_or_has_a_global_model(folder, flags, cover):
    succeed(*FIT, "--model", "falk", *flags.split())
    assert localsvm.load("model")[-1].cover_ == cover


def test_flags_reach_the_estimator(folder):
    flags = "--kernel poly --degree 2 --coef0 -0.5 --C 3 --gamma 0.25 --tol 0.01 --coverage 0.4 "
    flags += "--routing center --n-blend 2 --multi-class ovr --class-weight YES=2 --seed 7"
    succeed(*FIT, "--model", "falk", *flags.split())
    expected = {"kernel": "poly", "degree": 2, "coef0": -0.5, "C": 3, "gamma": 0.25, "tol": 0.01}
    expected |= {"coverage": 0.4, "routing": "center", "n_blend": 2, "multi_class": "ovr"}
    expected |= {"class_weight": {"yes": 2}, "random_state": 7}
    assert expected.items() <= localsvm.load("model")[-1].get_params().items()


@pytest.mark.parametrize(("flags", "highest"), [((), 1), (("--no-scale",), 79)])
def test_scaling_is_stored_in_the_model(folder, flags, highest):
    succeed(*FIT, "--model", "knn", *flags)
    matrix = localsvm.load("model")[0].transform(pl.read_csv("data.csv"))
    assert np.isclose(matrix[:, 0].max(), highest)


def test_the_summary_tells_what_was_read_and_left_out(folder):
    outcome = succeed(*FIT, "--model", "falk", "--drop", "City")
    assert outcome.out == ""
    for fact in (
        "120 rows, 5 columns",
        "city (dropped), id (identifier)",
        "2 numbers, 1 date",
        "FaLKSVC",
    ):
        assert fact in outcome.err
    summary = succeed(*FIT, "--model", "falk", "--drop", "City", "--json").json
    assert summary["columns"] == {"age": "number", "income": "number", "joined": "date"}
    assert sum(summary["class_counts"].values()) == summary["n_rows"] == 120


def test_info_describes_the_model(fitted):
    lines = [" ".join(line.split()) for line in succeed("info", "model").out.splitlines()]
    assert {"Target churn", "Classes no, yes", "Numbers age, income", "Dates joined"} <= set(lines)
    assert succeed("info", "model", "--json").json["settings"]["C"] == 10


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("data.csv --target chrun -o model", "did you mean 'churn'"),
        ("data.csv -o model", "--target"),
        ("data.csv --target churn", "--output"),
        ("absent.csv --target churn -o model", "absent.csv: No such file"),
        (". --target churn -o model", "is not Parquet"),
        ("data.csv --target churn -o data.csv", "would overwrite"),
        ("data.csv --target churn -o no/model", "no folder"),
        ("data.csv --target churn -o model --drop agee", "did you mean 'age'"),
        ("data.csv --target churn -o model --drop churn", "cannot be dropped"),
        ("data.csv --target churn -o model -C 0", "C "),
        ("data.csv --target churn -o model -k many", "many"),
        ("data.csv --target churn -o model --gamma wide", "wide"),
        ("data.csv --target churn -o model --seed -1", "--seed"),
        ("data.csv --target churn -o model --class-weight maybe=2", "'no', 'yes'"),
        ("data.csv --target churn -o model --colour red", "--colour"),
        ("one.csv --target y -o model", "only the class 'a'"),
    ],
)
def test_bad_arguments_get_one_line_and_spare_the_old_model(folder, arguments, cause):
    (folder / "model").write_text("old")
    (folder / "one.csv").write_text("x,y\n1,a\n2,a\n")
    assert cause in fail("fit", *arguments.split(), "--model", "knnsvm")
    assert (folder / "model").read_text() == "old"


def test_the_default_model_prints_its_held_out_scores(folder):
    said = succeed(*FIT).err
    model = localsvm.load("model")
    report = model.validation_report_
    assert (type(model).__name__, model.random_state) == ("LocalSVC", 0)
    lines = {line[:12].strip(): line[13:] for line in said.splitlines()}
    assert lines["Held out"].startswith(f"accuracy {report['accuracy']:.1%}, balanced")
    assert f"AUC {report['auc']:.3f}" in lines["Held out"]
    assert lines["Majority"].startswith(f"accuracy {report['majority_accuracy']:.1%}")
    assert lines["Top columns"].startswith("age")
    assert "scaling=" in lines["Chose"]
    assert all(f"{stage['weight']:.0%}" in lines["Stages"] for stage in model.stages_)
    assert succeed("info", "model", "--json").json["held_out"] == report
    assert succeed("predict", "model", "data.csv", "--proba", "--json").json["accuracy"] > 0.9


@pytest.mark.parametrize(
    ("flag", "value", "name"), [("none", None, "local models"), ("trees", "trees", "boosted trees")]
)
def test_the_global_model_is_a_flag(folder, flag, value, name):
    assert name in succeed(*FIT, "--global-model", flag).err
    model = localsvm.load("model")
    assert model.global_model == value
    assert succeed("info", "model", "--json").json["stages"] == model.stages_


def test_like_repeats_an_earlier_model_s_choices(folder):
    succeed(*FIT, "-k", "20", "--class-weight", "balanced")
    again = (*FIT[:-1], "again", "--like", "model", "--seed", "5")
    succeed(*again)
    earlier, model = localsvm.load("model"), localsvm.load("again")
    assert model.best_params_ == earlier.best_params_ == model.settings
    assert model.class_weight == "balanced"
    succeed(*again, "-C", "0.25")
    assert localsvm.load("again").best_params_["C"] == 0.25


def test_like_warns_of_a_column_that_was_dropped(folder):
    succeed(*FIT, "--drop", "age")
    assert "model was fitted without 'age'" in succeed(*FIT, "--like", "model").err


def test_like_takes_only_a_default_model(fitted):
    assert "another kind" in fail(*FIT, "--like", "model")
    assert "absent" in fail(*FIT, "--like", "absent")


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--model falk --like old", "--model falk does not take --like"),
        ("--kernel linear", "--model auto does not take --kernel"),
        ("--no-scale", "--model auto does not take --no-scale"),
        ("--model knn -C 1", "--model knn does not take --C"),
        ("--model knnsvm --routing center", "--routing, which is for --model falk"),
    ],
)
def test_a_flag_of_another_model_is_refused(folder, flags, message):
    assert message in fail(*FIT, *flags.split())
