"""No bad input ends in a traceback. `attempt` passes on any exception that would."""

from pathlib import Path

import numpy as np
import polars as pl
import pytest
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import localsvm
from localsvm._cli import app, libsvm_predict, libsvm_train
from localsvm._persistence import save_with_notes
from tests._cli.commands import attempt, fail, succeed

DATA = "data.csv --target churn"
FIT = f"fit {DATA} -o out --model"
HUGE = str(10**30)
NOT_POSITIVE = ["0", "-1", "nan", "inf"]
NOT_A_SHARE = ["-1", "2", "nan", "inf"]
NOT_A_COUNT = [*NOT_POSITIVE, "many"]
NOT_A_SEED = ["-1", str(2**32), HUGE, "nan"]

BAD_VALUES = {
    f"{FIT} auto --seed": NOT_A_SEED,
    f"{FIT} auto -k": NOT_A_COUNT,
    f"{FIT} auto --gamma": [*NOT_POSITIVE, "scale"],
    f"{FIT} auto --n-jobs": ["0"],
    f"{FIT} auto --class-weight": ["maybe=2", "yes", "yes=", "yes=-1", "yes=nan", "yes=inf"],
    f"{FIT} falk -C": NOT_POSITIVE,
    f"{FIT} falk --tol": NOT_POSITIVE,
    f"{FIT} falk --coverage": NOT_A_SHARE,
    f"{FIT} falk --n-blend": NOT_A_COUNT,
    f"{FIT} falk --gamma local --gamma-quantile": NOT_A_SHARE,
    f"{FIT} falk --kernel poly --degree": [*NOT_A_COUNT, HUGE],
    f"{FIT} falk --kernel poly --coef0": ["nan", "inf"],
    f"{FIT} knnsvm --class-weight yes=0 --class-weight": ["no=0", "balanced"],
    f"{FIT} knn -k": NOT_A_COUNT,
    f"{FIT} rule-svm --tau": NOT_A_SHARE,
    f"{FIT} rule-svm --confidence": [*NOT_A_SHARE, "0", "1"],
    f"{FIT} rule-svm --validation-fraction": [*NOT_A_SHARE, "1"],
    f"{FIT} rule-svm --rule-fraction": [*NOT_A_SHARE, "1"],
    f"{FIT} rule-svm --rules": ["data.csv", ".", "absent"],
    f"clean {DATA} --seed": NOT_A_SEED,
    f"clean {DATA} --threshold": NOT_A_SHARE,
    f"clean {DATA} -k": NOT_A_COUNT,
    f"clean {DATA} --gamma": NOT_POSITIVE,
    f"clean {DATA} --n-jobs": ["0"],
    f"rules {DATA} --seed": NOT_A_SEED,
    f"rules {DATA} --max-rules": NOT_A_COUNT,
    f"rules {DATA} --skip-rows": ["-1", "999", HUGE],
    f"rules {DATA} --encoding": ["klingon", "hex", "utf-32"],
    f"compare {DATA} --seed": NOT_A_SEED,
    f"compare {DATA} --folds": [*NOT_A_COUNT, "121", HUGE],
    f"compare {DATA} --ordered --folds": ["120", HUGE],
    f"compare {DATA} --group id --folds": ["121", HUGE],
}
TABLES = {
    "empty": "",
    "header only": "a,y\n",
    "one row": "a,y\n1,p\n",
    "one class": "a,y\n1,p\n2,p\n",
    "two rows": "a,y\n1,p\n2,q\n",
    "no labels": "a,y\n1,\n2,\n",
    "no values": "a,y\n" + ",p\n,q\n" * 3,
    "a class for each row": "a,y\n" + "".join(f"{row},{row}.5\n" for row in range(6)),
    "infinity": "a,y\n1,p\n2,q\n3,p\ninf,q\n",
}


def ends_cleanly(command, main=app.main):
    """The command may succeed or refuse, but a refusal is one last line."""
    status, _, err = attempt(*command.split(), main=main)
    assert status == 0 or err.splitlines()[-1].startswith("error: ")


@pytest.mark.parametrize("command", BAD_VALUES)
def test_a_bad_value_is_refused(folder, command):
    for value in BAD_VALUES[command]:
        fail(*command.split(), value)
    assert not Path("out").exists()


@pytest.mark.parametrize("flag", ["-c", "-e", "-K", "-P", "-v", "-t 1 -d", "-L 1 -N", "-L 1 -C"])
def test_a_bad_value_is_refused_by_localsvm_train(folder, flag):
    Path("train").write_text("1 1:1\n2 1:2\n" * 3)
    for value in NOT_POSITIVE:
        fail(*flag.split(), value, "train", main=libsvm_train.main)


@pytest.mark.parametrize("table", TABLES)
def test_a_degenerate_table_ends_cleanly(folder, table):
    Path("good.csv").write_text("a,y\n1,p\n2,q\n3,p\n4,q\n")
    succeed("fit", "good.csv", "--target", "y", "-o", "model", "--model", "knn")
    Path("odd.csv").write_text(TABLES[table])
    fits = [f"fit -o out --model {name}" for name in ("auto", "falk", "knnsvm", "knn", "rule-svm")]
    for command in [*fits, "clean", "rules", "compare --folds 2 --model majority --model knn"]:
        ends_cleanly(f"{command} odd.csv --target y")
    ends_cleanly("predict model odd.csv --proba")
    ends_cleanly("report model odd.csv -o out")


@pytest.mark.parametrize("text", ["", "1 1:1\n", "1 1:1\n1 1:2\n", "1\n2\n", "1 1:nan\n2 1:inf\n"])
def test_a_degenerate_libsvm_file_ends_cleanly(folder, text):
    Path("good").write_text("1 1:1\n2 1:2\n")
    succeed("good", "model", main=libsvm_train.main)
    Path("odd").write_text(text)
    for flags in ("", "-b 1", "-v 2"):
        ends_cleanly(f"{flags} odd out", libsvm_train.main)
    ends_cleanly("odd model out", libsvm_predict.main)


def test_a_model_of_the_wrong_kind_is_refused(fitted):
    Path("sparse").write_text("1 1:1\n2 1:2\n")
    succeed("sparse", "from-libsvm", main=libsvm_train.main)
    localsvm.save(localsvm.RuleSet.parse('if age > 3 then "yes"\nelse "no"'), "rules")
    for model in ("data.csv", ".", "absent", "rules"):
        fail("info", model)
    for model in ("data.csv", ".", "absent", "rules", "from-libsvm"):
        fail("predict", model, "data.csv")
        fail("report", model, "data.csv", "-o", "out")
    for model in ("data.csv", ".", "absent", "rules", "model"):
        fail("sparse", model, "out", main=libsvm_predict.main)


def test_zero_jobs_are_refused_before_a_cluster_starts(folder, monkeypatch):
    monkeypatch.setattr("localsvm._cluster.connect", None)
    pl.read_csv("data.csv").write_parquet("data.parquet")
    command = "fit data.parquet --target churn -o out --cluster local --n-jobs 0"
    assert "n_jobs must be" in fail(*command.split())


def test_model_selection_on_fewer_rows_than_several_of_its_neighborhoods(folder):
    Path("train").write_text("".join(f"{row % 2} 1:{row}\n" for row in range(60)))
    succeed("-L", 1, "train", main=libsvm_train.main)


def test_a_libsvm_file_for_a_pipeline_that_centers_its_columns(folder):
    model = make_pipeline(StandardScaler(), localsvm.FaLKSVC()).fit(np.eye(2), [1, 2])
    localsvm.save(model, "model")
    Path("test").write_text("1 1:1\n2 2:1\n")
    assert succeed("predict", "model", "test").out.split() == ["prediction", "1", "2"]


@pytest.mark.parametrize("flag", ["--tau", "--confidence"])
def test_the_smallest_positive_share(folder, flag):
    succeed(*f"{FIT} rule-svm -C 1 --gamma 1 {flag} 1e-320".split())


def test_paths_and_encodings_that_do_not_resolve(folder):
    Path("loop").symlink_to("loop")
    ends_cleanly(f"rules {DATA} -o loop")
    assert "No such file" in fail("info", "~nobody-at-all/model")
    assert "no text encoding" in fail(*f"rules {DATA} --encoding".split(), "\udcff")


@pytest.mark.parametrize("notes", [{"target": 5}, {"columns": "a"}, {"layout": {"n_columns": 1}}])
def test_damaged_notes_are_refused(fitted, notes):
    save_with_notes(localsvm.load("model"), "model", notes)
    for command in ("info model", "predict model data.csv", f"fit {DATA} -o out --like model"):
        assert "notes on its training data are damaged" in fail(*command.split())
