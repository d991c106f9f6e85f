"""A value that occurs once is in no model file, and is unknown to the model."""

import warnings

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_array_equal

import localsvm
from localsvm import LocalSVC, LocalSVR, RipperClassifier, RuleSVC
from localsvm._table import TableEncoder
from localsvm.errors import DataWarning, InputError, UnseenCategoryWarning
from tests._cli.commands import succeed
from tests.tables import assert_keeps_no_secret, make_personal

pytestmark = pytest.mark.filterwarnings("ignore::localsvm.errors.DataWarning")

SETTINGS = {"n_neighbors": 50, "C": 1, "gamma": 1, "metric": "euclidean", "random_state": 0}


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    "model",
    [
        LocalSVC(**SETTINGS),
        LocalSVR(**SETTINGS, use_columns=["email", "remark"]),
        RipperClassifier(random_state=0, use_columns=["email", "story"]),
        RuleSVC(C=1, gamma=1, random_state=0),
    ],
    ids=lambda model: type(model).__name__,
)
def test_no_estimator_stores_one(model, seed, tmp_path):
    table = make_personal(seed)
    localsvm.save(model.fit(table.drop("y"), table["y"]), tmp_path / "model")
    assert_keeps_no_secret(tmp_path / "model")


@pytest.mark.parametrize(
    ("seed", "model"), [*enumerate(["auto", "falk", "knnsvm", "knn", "rule-svm"])]
)
def test_no_command_stores_one(model, seed, tmp_path):
    make_personal(seed).write_csv(data := tmp_path / "data.csv")
    succeed("fit", data, "--target", "y", "--model", model, "-o", tmp_path / "model")
    assert_keeps_no_secret(tmp_path / "model")
    succeed("predict", tmp_path / "model", data)


def shops(n_rows, seed):
    """Of the rows, 5% have a shop of their own."""
    rng = np.random.default_rng(seed)
    common = rng.choice(["a", "b", "c"], n_rows)
    return pl.DataFrame({"shop": [s if i % 20 else f"{seed}/x{i}" for i, s in enumerate(common)]})


def test_a_rare_value_is_encoded_as_a_new_one_is():
    encoder = TableEncoder().fit(X := shops(400, 0))
    assert encoder.get_feature_names_out().tolist() == ["shop=a", "shop=b", "shop=c"]
    assert_array_equal(encoder.transform(X[:1]), encoder.transform([["new"]]))


def test_unknown_values_warn_only_beyond_what_training_had(tmp_path):
    with warnings.catch_warnings(action="error"):
        localsvm.save(TableEncoder().fit(shops(400, 0)), tmp_path / "model")
        encoder = localsvm.load(tmp_path / "model")
        encoder.transform(shops(2000, 1))
        encoder.transform({"shop": "new"})
    with pytest.warns(UnseenCategoryWarning, match="30 rows"):
        encoder.transform({"shop": ["new", "a"] * 30})


def test_a_small_table_learns_from_values_that_repeat():
    X, y = [["a"], ["a"], ["a"], ["b"], ["b"], ["b"], ["c"]], [0, 0, 0, 1, 1, 1, 1]
    assert LocalSVC(random_state=0).fit(X, y).predict([["a"], ["b"]]).tolist() == [0, 1]


def test_a_rule_can_ask_whether_a_rare_value_is_there():
    X = [[f"case {row}" if row % 3 == 0 else None] for row in range(90)]
    model = RipperClassifier(random_state=0).fit(X, [row[0] is not None for row in X])
    assert model.predict([["new"], [None]]).tolist() == [True, False]


def test_a_stray_word_among_numbers_is_still_recognised():
    with pytest.warns(DataWarning, match="read as missing"):
        encoder = TableEncoder().fit([[str(number / 4)] for number in range(30)] + [["ask Ann"]])
    assert_array_equal(encoder.transform([["Ask Ann "]]), encoder.transform([[None]]))
    with pytest.raises(InputError, match="ask Bob"):
        encoder.transform([["ask Bob"]])
