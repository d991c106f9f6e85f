import io

import numpy as np
import polars as pl
import pytest
from sklearn.datasets import dump_svmlight_file, load_iris
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

import localsvm
from localsvm._io import source
from tests._cli.commands import fail, succeed


def typed(path="data.csv"):
    return pl.read_csv(path, infer_schema=False)


def predictions(*arguments):
    return typed(io.StringIO(succeed("predict", *arguments).out))


def test_output_is_the_models_in_input_order(fitted, monkeypatch):
    monkeypatch.setattr(source, "BLOCK_CHARACTERS", 500)
    keep = ["--keep", "ID", "--keep", "income"]
    outcome = succeed("predict", "model", "data.csv", "-o", "out.parquet", "--proba", *keep)
    model, table, out = localsvm.load("model"), typed(), pl.read_parquet("out.parquet")
    assert out.columns == ["id", "income", "prediction", "probability_no", "probability_yes"]
    assert out["id", "income"].equals(table["id", "income"])
    assert out["prediction"].to_list() == model.predict(table).tolist()
    np.testing.assert_array_equal(out[:, 3:], model.predict_proba(table))
    accuracy = model.score(table, table["churn"])
    assert accuracy > 0.9
    assert f"{accuracy:.2%}" in outcome.err
    assert succeed("predict", "model", "data.csv", "--json").json["accuracy"] == accuracy


CHANGES = {
    "reordered": lambda table: table.select(reversed(table.columns)).with_columns(more=1),
    "upper case": lambda table: table.rename(lambda name: f"{name.upper()} "),
    "without the unused": lambda table: table.drop("id", "churn"),
    "categories in another case": lambda table: table.with_columns(
        pl.col("city").str.to_uppercase()
    ),
    "German": lambda table: table.with_columns(
        pl.col("income").str.replace(r"\.", ","),
        pl.col("joined").str.to_date().dt.strftime("%d.%m.%Y"),
    ),
}


@pytest.mark.parametrize("change", CHANGES)
def test_an_untidy_file_scores_as_the_clean_one(fitted, change):
    text = "Scored in May\n\n" + CHANGES[change](typed()).write_csv(separator=";")
    (fitted / "untidy.csv").write_bytes(text.encode("utf-16"))
    clean = predictions("model", "data.csv", "--proba")
    assert predictions("model", "untidy.csv", "--proba").equals(clean)


@pytest.mark.parametrize("without", [[], ["churn"]])
def test_without_a_header_the_width_tells_the_columns(fitted, without):
    typed().drop(without).write_csv("bare.csv", include_header=False)
    assert "--no-header" in fail("predict", "model", "bare.csv")
    bare = predictions("model", "bare.csv", "--no-header", "--keep", "id")
    assert bare.equals(predictions("model", "data.csv", "--keep", "id"))


def test_a_headerless_file_without_its_first_column_is_not_shifted(folder):
    typed()["churn", "age", "income"].write_csv("train.csv", include_header=False)
    typed()["age", "income"].write_csv("test.csv", include_header=False)
    succeed("fit", "train.csv", "--no-header", "--target", "1", "-o", "model", "--model", "knn")
    expected = predictions("model", "train.csv", "--no-header")
    assert predictions("model", "test.csv", "--no-header").equals(expected)


def test_types_and_missing_value_words_come_from_the_model(folder):
    rows = "".join(
        f"{code},{n},{label}\n" for code, label in [(7, "007"), (8, "1.0")] for n in "12x"
    )
    (folder / "train.csv").write_text(f"code,n,y\n{rows}")
    options = ["--categorical", "code", "--missing", "x", "--model", "knn", "-k", "1"]
    succeed("fit", "train.csv", "--target", "y", "-o", "model", *options)
    (folder / "test.csv").write_text("code,n\n8,x\n7,\n")
    assert succeed("predict", "model", "test.csv").out == "prediction\n1.0\n007\n"


def test_unseen_categories_and_labels_are_counted_for_the_whole_file(fitted, monkeypatch):
    monkeypatch.setattr(source, "BLOCK_CHARACTERS", 500)
    labels = pl.Series("churn", ["", "?", "maybe", *["no"] * 117])
    typed().with_columns(labels, city=pl.lit("Oslo")).write_csv("new.csv")
    outcome = succeed("predict", "model", "new.csv", "--json")
    categories, classes = outcome.err.splitlines()
    assert "120 rows in column 'city', such as 'Oslo'" in categories
    assert classes.startswith("warning: Counted as wrong: 1 row")
    assert (outcome.json["n_rows"], outcome.json["n_labelled"]) == (120, 118)


def test_a_row_of_units_gets_a_warning(fitted):
    (fitted / "units.csv").write_bytes(typed().write_csv().replace("\n", "\n,-,-,,,\n", 1).encode())
    assert "1 row without any value" in succeed("predict", "model", "units.csv").err


def test_a_bad_cell_far_down_spares_the_old_output(fitted, monkeypatch):
    monkeypatch.setattr(source, "BLOCK_CHARACTERS", 500)
    (fitted / "bad.csv").write_bytes(typed().write_csv().encode() + b"1,old,1,2021-01-01,x,no\n")
    (fitted / "out.csv").write_text("old")
    assert "line 122, column 'age': 'old'" in fail("predict", "model", "bad.csv", "-o", "out.csv")
    assert (fitted / "out.csv").read_text() == "old"


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("model lacking.csv", "lacks 'income', which the model needs; its nearest name is 'incom'"),
        ("model twice.csv", "several columns named 'age'"),
        ("model data.csv -o model", "would overwrite"),
        ("model data.csv --keep idd", "did you mean 'id'"),
        ("model data.csv --json -o -", "--json"),
        ("data.csv model", "Cannot load data.csv"),
        ("cut data.csv", "Cannot load cut"),
        ("model sparse.txt", "LIBSVM's format"),
        ("plain data.csv --proba", "--probability"),
    ],
)
def test_bad_arguments_get_one_line(fitted, arguments, cause):
    typed().rename({"income": "incom"}).write_csv("lacking.csv")
    (fitted / "twice.csv").write_bytes(typed().write_csv().replace("id", "age", 1).encode())
    (fitted / "cut").write_bytes((fitted / "model").read_bytes()[:-50])
    (fitted / "sparse.txt").write_text("1 1:1\n")
    succeed("fit", "data.csv", "--target", "churn", "-o", "plain", "--model", "falk")
    assert cause in fail("predict", *arguments.split())


@pytest.mark.parametrize("named", [False, True])
def test_a_model_from_python_scores_a_file(folder, named):
    X, y = load_iris(return_X_y=True, as_frame=True)
    given = X if named else X.to_numpy()
    model = make_pipeline(StandardScaler(), localsvm.FaLKSVC()).fit(given, y)
    localsvm.save(model, "model")
    X.assign(kind=y).to_csv("iris.csv", index=False)
    summary = succeed("predict", "model", "iris.csv", "--target", "kind", "--json").json
    assert summary["accuracy"] == model.score(given, y)
    assert "0, 1, 2" in succeed("info", "model").out
    if not named:
        assert "4 columns by position" in fail("predict", "model", "iris.csv")
        X.to_csv("bare.csv", index=False, header=False)
        assert "--no-header" in fail("predict", "model", "bare.csv")


def test_higher_libsvm_indices_count_in_the_distance(folder):
    rng = np.random.default_rng(0)
    X, test = np.c_[rng.normal(size=(80, 2)), np.zeros((80, 2))], rng.normal(size=(200, 4))
    y = np.hypot(*X.T[:2]) < 1
    dump_svmlight_file(X, y, "train", zero_based=False)
    dump_svmlight_file(test, np.zeros(200), "test", zero_based=False)
    succeed("fit", "train", "-o", "model", "--model", "falk", "--gamma", "1", "--no-scale")
    oracle = SVC(gamma=1).fit(X, y)
    assert (oracle.predict(test) != oracle.predict(test * [1, 1, 0, 0])).sum() > 10
    assert (
        predictions("model", "test")["prediction"].cast(int).to_list()
        == oracle.predict(test).tolist()
    )
    (folder / "zero").write_text("1 0:1\n")
    assert "index 0" in fail("predict", "model", "zero")
