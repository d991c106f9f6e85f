import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from sklearn.datasets import dump_svmlight_file, load_svmlight_file
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.svm import SVC

import localsvm
from localsvm._cli import libsvm_predict, libsvm_train
from localsvm._persistence import load_with_notes, save_with_notes
from localsvm.errors import DataWarning
from tests._cli.commands import ENVIRONMENT, fail, succeed

needs_libsvm = pytest.mark.skipif(
    not shutil.which("svm-train"), reason="LIBSVM's commands (libsvm-tools) are not installed"
)


def write_problem(labels, n_rows=150):
    """Classes that overlap, so that votes tie; the test file has two more indices."""
    rng = np.random.default_rng(len(labels))
    for name, size, width in (("train", n_rows, 5), ("test", 400, 7)):
        classes = np.arange(size) % len(labels)
        X = rng.normal(size=(size, width)) + np.eye(width)[classes]
        X[rng.random(X.shape) < 0.2] = 0
        dump_svmlight_file(X.round(3), np.array(labels)[classes], name, zero_based=False)


def train(arguments):
    return succeed(*arguments.split(), main=libsvm_train.main)


def predict(arguments):
    return succeed(*arguments.split(), main=libsvm_predict.main)


def oracle(command):
    return subprocess.run(command.split(), check=True, capture_output=True, text=True).stdout


@needs_libsvm
@pytest.mark.parametrize("labels", [[-1, 1], [7, 2, 10, -3]])
@pytest.mark.parametrize(
    "flags",
    ["", "-t 0 -c 0.5", "-t 1 -d 2 -r 1 -g 0.3", "-s 0 -c 8 -g 0.7 -m 50 -h 0 -w-1 3 -w7 0.4"],
)
def test_with_all_rows_the_output_is_libsvms(folder, labels, flags):
    write_problem(labels)
    oracle(f"svm-train {flags} -e 1e-5 train theirs.model")
    train(f"{flags} -e 1e-5 train")
    assert predict("test train.model ours").out == oracle("svm-predict test theirs.model theirs")
    assert Path("ours").read_text() == Path("theirs").read_text()


def precompute():
    """Rewrite both files for -t 4, with the training rows in another order than their columns."""
    (X, y), (X_test, y_test) = (
        load_svmlight_file(name, n_features=7) for name in ("train", "test")
    )
    for name, rows, labels in ("train", X, y), ("test", X_test, y_test):
        lines = [
            f"{label:g} 0:{number} " + " ".join(f"{at}:{v:.6f}" for at, v in enumerate(values, 1))
            for number, (label, values) in enumerate(
                zip(labels, rbf_kernel(rows, X), strict=True), 1
            )
        ]
        Path(name).write_text("\n".join(lines[:3:-1]) + "\n")


@needs_libsvm
@pytest.mark.parametrize(
    ("flags", "labels"),
    [
        ("-t 3 -g 0.02 -r -0.5", [7, 2, 10]),
        ("-t 4 -c 3", [7, 2, 10]),
        ("-s 2", [-1, 1]),
        ("-s 2 -n 0.1 -t 1 -r 1", [1]),
        ("-s 2 -n 0.2 -t 4", [-1, 1]),
    ],
)
def test_other_kernels_and_one_class_give_libsvms_output(folder, flags, labels):
    write_problem(labels, n_rows=60)
    if "-t 4" in flags:
        precompute()
    flags += " -e 1e-6"
    train(f"{flags} train")
    oracle(f"svm-train {flags} train m")
    assert predict("test train.model ours").out == oracle("svm-predict test m theirs")
    assert Path("ours").read_text() == Path("theirs").read_text()
    assert train(f"-q {flags} -v 3 train").out == oracle(f"svm-train -q {flags} -v 3 train")


def test_the_other_commands_take_a_one_class_model(folder):
    write_problem([-1, 1], n_rows=60)
    train("-s 2 -n 0.2 train")
    predict("test train.model ours")
    succeed("predict", "train.model", "test", "-o", "table.csv")
    assert Path("table.csv").read_text() == "prediction\n" + Path("ours").read_text()
    assert "OneClassSVM" in succeed("info", "train.model").out


@needs_libsvm
def test_a_precomputed_regression_is_libsvms(folder):
    write_problem([1, 2, 5], n_rows=60)
    precompute()
    oracle("svm-train -s 3 -t 4 -e 1e-6 train m")
    oracle("svm-predict test m theirs")
    train("-s 3 -t 4 -e 1e-6 -b 1 train")
    assert "sigma=" in predict("-b 1 test train.model ours").out
    assert np.loadtxt("ours") == pytest.approx(np.loadtxt("theirs"), abs=1e-4)
    assert "Selected" in train("-s 3 -t 4 -L 1 -N 20 -C 1:4 train").out


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("-t 4", "line 1: with -t 4, the label must be followed by 0:serial_number"),
        ("-s 2 -b 1", "no probabilities"),
        ("-s 2 -K 50", "always one exact SVM"),
        ("-s 2 -n 2", "nu must be"),
    ],
)
def test_what_a_kernel_or_type_cannot_take_is_named(folder, flags, message):
    write_problem([-1, 1])
    assert message in fail(*flags.split(), "train", main=libsvm_train.main)


@needs_libsvm
@pytest.mark.parametrize(("labels", "folds"), [([-1, 1], 5), ([7, 2, 10], 3), ([1, 2], 99)])
def test_cross_validation_has_libsvms_folds(folder, labels, folds):
    write_problem(labels, n_rows=61)
    flags = f"-q -e 1e-5 -c 4 -v {folds} train"
    assert train(flags).out == oracle(f"svm-train {flags}")
    assert not Path("train.model").exists()


@needs_libsvm
@pytest.mark.parametrize("labels", [[-1, 1], [7, 2, 10]])
def test_probabilities_have_libsvms_layout(folder, labels):
    write_problem(labels)
    oracle("svm-train -b 1 train theirs.model")
    oracle("svm-predict -b 1 test theirs.model theirs")
    assert train("-q -b 1 train").out == predict("-q -b 1 test train.model ours").out == ""
    assert Path("ours").read_text().split("\n")[0] == Path("theirs").read_text().split("\n")[0]
    ours, theirs = (np.loadtxt(name, skiprows=1) for name in ("ours", "theirs"))
    assert np.mean(ours[:, 0] == theirs[:, 0]) > 0.85
    assert np.abs(ours[:, 1:] - theirs[:, 1:]).mean() < 0.1
    notice = oracle("svm-predict test theirs.model theirs").split("\n")[0]
    assert predict("test train.model ours").out.startswith(notice)


def write_rare_class(shares):
    """Write `train`, in which class 1 is rare, and return its rows and labels."""
    rng = np.random.default_rng(0)
    y = rng.choice(len(shares), 600, p=shares)
    X = rng.normal(size=(len(y), 5)) + 1.5 * np.eye(5)[y]
    dump_svmlight_file(X, y, "train", zero_based=False)
    return X, y


@pytest.mark.filterwarnings("ignore:.*probability.*:FutureWarning")
@pytest.mark.parametrize("shares", [[0.88, 0.12], [0.6, 0.12, 0.28]])
@pytest.mark.parametrize(
    ("cover", "most"), [("", 0.03), ("-K 300 -O 1", 0.05), ("-K 300 -O 2", 0.1)]
)
def test_weights_do_not_shift_the_probabilities(folder, shares, cover, most):
    """Local models differ from one SVM, and cells calibrate on a fifth of the rows only."""
    X, y = write_rare_class(shares)
    svc = SVC(gamma=0.2, class_weight={1: 9}, probability=True, random_state=0).fit(X, y)
    train(f"-b 1 -w1 9 {cover} train")
    predict("-b 1 train train.model ours")
    order = np.array(Path("ours").read_text().split("\n")[0].split()[1:], int)
    ours, theirs = np.loadtxt("ours", skiprows=1)[:, 1:], svc.predict_proba(X)[:, order]
    assert np.abs(ours - theirs).mean() < most
    assert ours.mean(axis=0) == pytest.approx(theirs.mean(axis=0), abs=0.6 * most)


@needs_libsvm
def test_cross_validation_with_probabilities_predicts_the_likeliest_class(folder):
    write_rare_class([0.88, 0.12])
    flags = "-q -b 1 -w1 9 -v 3 train"
    ours, theirs = (
        float(line.split()[-1][:-1]) for line in (train(flags).out, oracle(f"svm-train {flags}"))
    )
    assert ours == pytest.approx(theirs, abs=1.5)


def test_a_damaged_calibration_is_refused(folder):
    write_problem([-1, 1])
    train("-b 1 -w1 9 train")
    model, notes = load_with_notes("train.model")
    save_with_notes(model, "train.model", notes | {"unweighted_calibration": [1.0]})
    assert "damaged" in fail("-b", 1, "test", "train.model", "ours", main=libsvm_predict.main)


def test_repeated_weights_multiply(folder):
    write_problem([-1, 1])
    train("-w1 2 -w-1 5 -w1 3 -w+1 1.5 train")
    assert localsvm.load("train.model").class_weight == {1: 9, -1: 5}


def test_a_class_of_weight_zero_is_never_predicted(folder):
    write_problem([7, 2, 10])
    train("-w2 0 train")
    predict("test train.model ours")
    assert set(np.loadtxt("ours")) == {7, 10}


@pytest.mark.skipif(not shutil.which("svm-grid"), reason="LIBSVM's svm-grid is not installed")
def test_svm_grid_drives_our_command(folder):
    write_problem([-1, 1], n_rows=60)
    train("-v 2 train")
    script = folder / "localsvm-train"
    start = "from localsvm._cli.libsvm_train import main\nraise SystemExit(main())\n"
    script.write_text(f"#!{sys.executable}\n{start}")
    script.chmod(0o755)
    grid = "svm-grid -log2c 1,1,1 -log2g -3,-3,1 -gnuplot null -out null -svmtrain"
    ours, theirs = (
        subprocess.check_output([*grid.split(), program, "train"], env=ENVIRONMENT)
        for program in (script, shutil.which("svm-train"))
    )
    assert ours == theirs


def test_local_flags_reach_the_model(folder):
    write_problem([1, 2])
    train("-K 40 -P 0.25 -g -0.9 train model")
    expected = {"n_neighbors": 40, "coverage": 0.25, "gamma": "local", "gamma_quantile": 0.9}
    assert expected.items() <= localsvm.load("model").get_params().items()


@pytest.mark.parametrize(
    ("flags", "cover"), [("-O 2", "cells"), ("-O 1", "balls"), ("-P 0.5", "balls")]
)
def test_the_cover_can_be_chosen_and_predicts_as_in_python(folder, flags, cover):
    write_problem([3, 1, 2])
    train(f"-K 60 {flags} train model")
    predict("train model out")
    model = localsvm.load("model")
    rows, _ = load_svmlight_file("train", n_features=model.n_features_in_, zero_based=False)
    assert model.cover == model.cover_ == cover
    assert np.mean(np.loadtxt("out") == model.predict(rows)) > 0.98


def test_model_selection_passes_over_a_hopeless_width(folder):
    write_problem([1, 2])
    said = train("-L 1 -N 60:100 -C 1:4 -G 1000:-0.5 train model").out
    model = localsvm.load("model")
    assert (model.gamma, model.gamma_quantile) == ("local", 0.5)
    assert f"Selected -K {model.n_neighbors} -c {model.C:g} -g -0.5" in said


@pytest.mark.filterwarnings("error::localsvm.errors.DataWarning")
def test_a_weight_for_an_absent_label_is_a_data_warning(folder):
    write_problem([1, 2], n_rows=10)
    with pytest.raises(DataWarning, match="no training row has the label 7"):
        train("-w7 2 train")


def test_every_spelling_of_a_label_is_one_class(folder):
    Path("train").write_text("+1 1:1\n1 1:2\n1.0 2:1\n01 1:3\n-1 1:-9\n")
    train("-c 9 train")
    assert predict("train train.model out").out == "Accuracy = 100% (5/5) (classification)\n"
    assert Path("out").read_text() == "1\n" * 4 + "-1\n"


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("-s 4 train", "use 0 (C-SVC), 2"),
        ("-t 5 train", "-t 5 is not supported"),
        ("-c 0 train", "-c takes a number above 0"),
        ("-x 1 train", "unknown option -x"),
        ("-c", "-c needs a value"),
        ("-c 1", "training_set_file"),
        ("train -c 1", "before the file names"),
        ("-v 1 train", "2 folds"),
        ("-C 1:2 train", "needs -L 1"),
        ("-L 1 -N 1:x train", "between colons"),
        ("-g -2 train", "quantile"),
        ("-wx 2 train", "-w1"),
        ("train train", "would overwrite"),
        ("data.csv", "not in LIBSVM's format"),
        ("amounts", "line 2: the label '0.5'"),
    ],
)
def test_training_refuses_clearly(folder, arguments, cause):
    write_problem([1, 2], n_rows=10)
    Path("amounts").write_text("1 1:1\n0.5 1:2\n")
    assert cause in fail(*arguments.split(), main=libsvm_train.main)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("-b 1 test train.model out", "-b 1"),
        ("test train.model test", "would overwrite"),
        ("test theirs.model out", "LIBSVM's own model"),
        ("test train.model", "output_file"),
    ],
)
def test_prediction_refuses_clearly(folder, arguments, cause):
    write_problem([1, 2], n_rows=10)
    train("train")
    Path("theirs.model").write_text("svm_type c_svc\nkernel_type rbf\n")
    assert cause in fail(*arguments.split(), main=libsvm_predict.main)


def write_numbers():
    rng = np.random.default_rng(0)
    for name, size in (("train", 150), ("test", 200)):
        X = rng.normal(size=(size, 4)).round(3)
        y = 20 + 3 * np.sin(X[:, 0]) + X[:, 1] + rng.normal(size=size)
        dump_svmlight_file(X, y.round(2), name, zero_based=False)


def assert_same_lines(ours, theirs):
    """The words must be equal, and the numbers nearly."""
    assert re.sub(r"= [\d.]+", "", ours) == re.sub(r"= [\d.]+", "", theirs)
    numbers = [[*map(float, re.findall(r"= ([\d.]+)", text))] for text in (ours, theirs)]
    assert len(numbers[0]) == 2
    assert numbers[0] == pytest.approx(numbers[1], rel=1e-3)


@needs_libsvm
@pytest.mark.parametrize("flags", ["", "-t 0 -p 0.5", "-t 1 -d 2 -r 1 -c 3", "-c 30 -g 0.7 -p 0"])
def test_regression_gives_libsvms_numbers_and_lines(folder, flags):
    write_numbers()
    flags = f"-s 3 -q -e 1e-5 {flags}"
    oracle(f"svm-train {flags} train theirs.model")
    train(f"{flags} train")
    said = oracle("svm-predict test theirs.model theirs")
    assert_same_lines(predict("test train.model ours").out, said)
    assert np.loadtxt("ours") == pytest.approx(np.loadtxt("theirs"), abs=2e-3)
    assert_same_lines(train(f"{flags} -v 4 train").out, oracle(f"svm-train {flags} -v 4 train"))


@needs_libsvm
def test_regressions_probability_model_is_libsvms(folder):
    write_numbers()
    oracle("svm-train -s 3 -b 1 train theirs.model")
    train("-s 3 -b 1 train")
    said = (
        predict("-b 1 test train.model ours").out,
        oracle("svm-predict -b 1 test theirs.model theirs"),
    )
    ours, theirs = (float(re.search(r"sigma=([\d.]+)", text)[1]) for text in said)
    assert ours == pytest.approx(theirs, rel=1e-3)


def test_model_selection_tunes_a_regression(folder):
    write_numbers()
    assert "-c 4 -g -0.5" in train("-s 3 -L 1 -N 100 -C 0.001:4 -G 1000:-0.5 train model").out
