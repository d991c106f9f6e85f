import json

import numpy as np
import pandas as pd
import polars as pl
import pytest
import sklearn
from scipy import sparse, stats
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.compose import make_column_transformer
from sklearn.datasets import make_classification, make_friedman1, make_moons
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.exceptions import FitFailedWarning
from sklearn.feature_selection import SelectKBest
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.model_selection import cross_val_score, cross_validate
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier

from localsvm import RipperClassifier, compare
from localsvm._compare.baselines import MODEL_NAMES, make_baselines
from localsvm.errors import InputError

X, Y = make_moons(150, noise=0.2, random_state=0)
MODELS = {"majority": DummyClassifier(), "linear": LogisticRegression(), "svm": SVC(gamma=2)}


class Picky(ClassifierMixin, BaseEstimator):
    """Has only labels to give, and cannot train without the first row."""

    def fit(self, rows, y):
        if not (rows[0] == X[0]).all():
            raise RuntimeError("no first\nrow")
        self.model_ = SVC(gamma=2).fit(rows, y)
        return self

    def predict(self, rows):
        return self.model_.predict(rows)


@pytest.mark.parametrize("n_classes", [2, 3])
def test_scores_are_scikit_learns(n_classes):
    X, y = make_classification(
        200,
        n_informative=4,
        n_classes=n_classes,
        weights=[0.6, 0.25][: n_classes - 1],
        random_state=0,
    )
    y = np.array(["c", "a", "b"])[y] if n_classes > 2 else y
    result = compare({"bayes": GaussianNB()}, X, y)
    scorers = {"accuracy": "accuracy", "balanced_accuracy": "balanced_accuracy"}
    scorers |= {"auc": "roc_auc_ovr", "brier": "neg_brier_score"}
    if n_classes > 2 and sklearn.__version__.startswith("1.6."):
        del scorers["brier"]  # That release has it for two classes only.
    expected = cross_validate(GaussianNB(), X, y, cv=result.folds, scoring=scorers)
    for metric in scorers:
        assert result.scores["bayes"][metric] == pytest.approx(abs(expected[f"test_{metric}"]))


def test_the_tests_use_the_folds_scores_and_sizes():
    result = compare(MODELS, X, Y, cv=10)
    svm, linear = (result.scores[name]["accuracy"] for name in ("svm", "linear"))
    test, plain = result.test("svm", "linear"), stats.ttest_rel(svm, linear)
    assert test.p_plain == pytest.approx(plain.pvalue)
    shrunk = plain.statistic * np.sqrt((1 / 10) / (1 / 10 + 1 / 9))
    assert test.p_corrected == pytest.approx(2 * stats.t.sf(shrunk, 9))
    assert result.best == "svm"
    assert not hasattr(MODELS["svm"], "support_")


@pytest.mark.filterwarnings("error::localsvm.errors.UnseenCategoryWarning")
def test_on_shuffled_labels_no_model_beats_guessing():
    rng = np.random.default_rng(0)
    noise, y = rng.normal(size=(200, 30)), rng.permutation(200) % 2
    # Encoding many categories by their labels, on all rows, would give the labels away.
    table = pd.DataFrame(noise).add_prefix("x").assign(shop=[f"s{n // 3}" for n in range(200)])
    result = compare(make_baselines(MODEL_NAMES["classification"], 0), table, y, cv=3)
    # The 99.9% bound for a coin on 200 rows.
    assert max(means["accuracy"] for means in result.means.values()) < 0.61
    assert not result.failures


def test_choosing_columns_stays_inside_the_fold():
    rng = np.random.default_rng(0)
    noise, y = rng.normal(size=(100, 3000)), rng.permutation(100) % 2
    honest = compare({"m": make_pipeline(SelectKBest(k=30), GaussianNB())}, noise, y)
    leaky = compare({"m": GaussianNB()}, SelectKBest(k=30).fit_transform(noise, y), y)
    assert honest.means["m"]["accuracy"] < 0.65 < 0.8 < leaky.means["m"]["accuracy"]


def test_groups_stop_a_model_from_recognising_them():
    rng = np.random.default_rng(0)
    groups = np.arange(400) // 4
    copies, y = rng.normal(size=(100, 3))[groups], groups % 2
    rows, models = copies + rng.normal(0, 0.001, (400, 3)), {"1nn": KNeighborsClassifier(1)}
    assert compare(models, rows, y).means["1nn"]["accuracy"] > 0.95
    assert compare(models, rows, y, groups=groups).means["1nn"]["accuracy"] < 0.65
    assert compare(models, copies, y).means["1nn"]["accuracy"] < 0.65


def test_groups_and_times_together_reach_the_models():
    seen = []

    class Spy(DummyClassifier):
        def fit(self, X, y, groups=None, time=None):
            seen.append((X[:, 0], groups, time))
            return super().fit(X, y)

    rows = np.arange(240)
    result = compare({"spy": Spy()}, rows[:, None], rows % 2, groups=rows % 60, time=rows // 10)
    assert "grouped, time-ordered folds" in str(result)
    assert len(seen) >= 5
    for trained, groups, times in seen:
        assert (groups.tolist(), times.tolist()) == ([*trained % 60], [*trained // 10])


@pytest.mark.parametrize(
    "container",
    [
        np.ndarray.tolist,
        sparse.coo_array,
        lambda rows: pd.DataFrame(rows, index=np.arange(len(rows))[::-1]),
        lambda rows: pl.DataFrame(rows, orient="row"),
    ],
)
def test_any_container_gives_the_same_scores(container):
    found = compare(MODELS, container(X), pd.Series(Y, index=np.arange(150)[::-1]))
    assert found.means["svm"]["auc"] == pytest.approx(compare(MODELS, X, Y).means["svm"]["auc"])
    assert "encoded" not in str(found)


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_a_raw_table_is_encoded_only_for_models_that_need_it(frame):
    table = frame({"x": np.where(X[:, 0] > 2, np.nan, X[:, 0]), "side": np.array(["l", "r"])[Y]})
    own = make_pipeline(make_column_transformer((OneHotEncoder(), ["side"])), SVC())
    models = {"svm": SVC(), "own": own, "rules": RipperClassifier(), "none": DummyClassifier()}
    result = compare(models, table, Y)
    assert json.loads(result.to_json())["preprocessed"] == ["svm"]
    assert "encoded and scaled the table for svm." in str(result)
    assert [result.means[name]["accuracy"] for name in models] == [1, 1, 1, 0.5]
    with pytest.raises(InputError, match=r"Every model failed on every fold\. svm: ValueError"):
        compare({"svm": SVC()}, table, Y, preprocess=False)


def test_missing_values_are_left_to_models_that_take_them():
    result = compare(
        {"svm": SVC(), "tree": DecisionTreeClassifier()}, np.where(X > 2, np.nan, X), Y
    )
    assert json.loads(result.to_json())["preprocessed"] == ["svm"]


def test_preprocessing_can_be_asked_for():
    stretched = X * [1, 1e-6]
    as_given, scaled = (compare(MODELS, stretched, Y, preprocess=on) for on in ("auto", True))
    assert scaled.means["svm"]["accuracy"] > as_given.means["svm"]["accuracy"] + 0.1


def test_models_without_probabilities_have_what_can_be_measured():
    result = compare(MODELS, X, Y, scoring="brier")
    expected = cross_validate(MODELS["svm"], X, Y, cv=result.folds, scoring="roc_auc")
    assert result.scores["svm"]["auc"] == pytest.approx(expected["test_score"])
    assert json.loads(result.to_json())["means"]["svm"]["brier"] is None
    assert result.best == "linear"
    assert "linear beats majority" in " ".join(str(result).split())
    assert "none is ranked" in str(compare({"svm": SVC()}, X, Y, scoring="brier"))


def test_scores_of_pairs_are_not_taken_for_scores_of_classes():
    models = {shape: SVC(decision_function_shape=shape) for shape in ("ovo", "ovr")}
    means = compare(models, X, np.digitize(X[:, 0], [0, 1])).means
    assert np.isnan(means["ovo"]["auc"])
    assert means["ovr"]["auc"] > 0.95


def test_a_class_that_training_lacks_counts_against_the_model():
    rows, y = [[0], [1], [0], [1], [1]], ["a", "c", "a", "b", "c"]
    result = compare({"1nn": KNeighborsClassifier(1)}, rows, y, cv=[([0, 1], [2, 3, 4])])
    means = result.means["1nn"]
    assert means["balanced_accuracy"] == means["brier"] == pytest.approx(2 / 3)
    assert means["auc"] == pytest.approx((1 + 0.5 + 0.75) / 3)


def test_a_fold_that_tests_only_on_a_new_class_is_scored():
    result = compare({"1nn": KNeighborsClassifier(1)}, X[:4], list("abcc"), cv=[([0, 1], [2, 3])])
    assert not result.failures
    assert (result.means["1nn"]["accuracy"], result.means["1nn"]["brier"]) == (0, 2)


def test_a_model_that_fails_is_reported_and_not_ranked():
    with pytest.warns(FitFailedWarning, match="picky"):
        result = compare({"picky": Picky(), "linear": LogisticRegression()}, X, Y)
    [(model, fold, message)] = result.failures
    assert (model, message) == ("picky", "RuntimeError: no first row")
    assert 0 in result.folds[fold][1]
    assert np.nanmean(result.scores["picky"]["accuracy"]) > result.means["linear"]["accuracy"]
    assert result.best == "linear"
    assert np.isnan(result.test("picky", "linear").p_plain)
    assert "picky failed on 1 of 5 folds. RuntimeError" in str(result)


def test_the_table_and_the_verdict():
    result = compare(MODELS | {"twin\x1b": LogisticRegression()}, X, Y, cv=10, baseline="linear")
    lines = str(result).splitlines()
    assert lines[0] == "Means over 10 stratified folds of 150 rows"
    assert lines[2].split()[:2] == ["svm", f"{result.means['svm']['accuracy']:.2%}"]
    assert len({len(line) for line in lines[1:6]}) == 1
    assert result.test("svm", "linear").p_corrected < 0.05  # Alone, but it is one of six pairs.
    assert " ".join(lines).endswith(
        r"linear beats majority; it cannot be told from svm and twin\x1b."
    )
    assert "majority loses to svm" in str(compare(MODELS, X, Y, baseline="majority"))


def test_several_data_sets_get_wilcoxons_test():
    sets = {f"set {seed}": make_moons(80, noise=0.1, random_state=seed) for seed in range(6)}
    tables, labels = ({name: data[at] for name, data in sets.items()} for at in (0, 1))
    survey = compare(MODELS, tables, labels, cv=2, time={"set 0": range(80)})
    alone = compare(MODELS, *sets["set 3"], cv=2)
    assert survey.scores["svm"]["accuracy"][3] == alone.means["svm"]["accuracy"]
    assert survey.test("svm", "majority")[1:] == (6, 0, 0, 2 / 64)
    assert "needs 7 data sets" in str(survey)  # For three pairs of models.
    pair = compare({name: MODELS[name] for name in ("svm", "majority")}, tables, labels, cv=2)
    assert "By Wilcoxon's test at 5%, svm beats" in str(pair)
    summary = json.loads(survey.to_json())
    assert summary["comparisons"]["set 0"]["folds"] == "time-ordered"
    assert len(summary["tests"]) == 3


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"estimators": [SVC()]}, "dict of models"),
        ({"estimators": {}}, "dict of models"),
        ({"estimators": {"svm": SVC}}, "an instance"),
        ({"estimators": {"line": LinearRegression(), "svm": SVC()}}, "regressor"),
        ({"scoring": "f1"}, "one of accuracy"),
        ({"baseline": "SVM"}, "not one of majority, linear, svm"),
        ({"preprocess": "yes"}, "preprocess must"),
        ({"y": Y[1:]}, "150 rows but y has 149"),
        ({"y": Y * 0}, "two classes"),
        ({"y": {"a": Y}}, "dicts with the same names"),
        ({"X": {"a": X}, "y": {"a": Y}, "groups": Y}, "dicts by their names"),
        ({"X": {"a": X, "b": X}, "y": {"a": Y, "b": Y * 0}}, "In b: y needs"),
    ],
)
def test_bad_arguments_are_refused(arguments, message):
    with pytest.raises(InputError, match=message):
        compare(**{"estimators": MODELS, "X": X, "y": Y} | arguments)


def test_regressors_are_scored_as_scikit_learn_scores_them():
    X, y = make_friedman1(150, random_state=0)
    models = {"mean": DummyRegressor(), "linear": LinearRegression()}
    result = compare(models, X, y)
    for name, scoring in (
        ("rmse", "neg_root_mean_squared_error"),
        ("mae", "neg_mean_absolute_error"),
        ("r2", "r2"),
    ):
        expected = cross_val_score(models["linear"], X, y, cv=result.folds, scoring=scoring)
        assert result.scores["linear"][name] == pytest.approx(abs(expected))
    assert (result.scoring, result.best) == ("rmse", "linear")
    assert "linear has the best RMSE" in str(result)
    assert compare(models, {"a": X, "b": X}, {"a": y, "b": 1e6 * y}).scoring == "r2"
