"""A rare class: thresholds in files and on the command line, and the scores that suit it."""

import re

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_array_equal
from sklearn.datasets import dump_svmlight_file
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import (
    average_precision_score,
    fbeta_score,
    log_loss,
    make_scorer,
    precision_score,
    recall_score,
)
from sklearn.model_selection import FixedThresholdClassifier as Fixed
from sklearn.model_selection import StratifiedKFold
from sklearn.model_selection import TunedThresholdClassifierCV as Tuned
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

import localsvm
from localsvm import FaLKSVC, LocalSVC, RuleSet, RuleSVC
from localsvm._core import average_precision, log_losses
from localsvm._report import render_report
from localsvm._report.measures import column_importances
from localsvm.errors import InputError, ModelFileError
from tests._cli.commands import fail, succeed
from tests.tables import make_cases


def make_claims(n_rows, seed):
    """About 4% are fraud, which sorts first, and none is likelier to be than not."""
    rng = np.random.default_rng(seed)
    X = pl.DataFrame(rng.uniform(size=(n_rows, 6)), ["risk", *"abcde"])
    return X, np.where(rng.random(n_rows) < 0.4 * X["risk"].to_numpy() ** 9, "fraud", "honest")


(X, Y), (X_NEW, Y_NEW) = make_claims(1500, 0), make_claims(3000, 1)
FALK = FaLKSVC(probability=True, class_weight="balanced", random_state=0)
F2 = make_scorer(fbeta_score, beta=2, pos_label="fraud")
WRAPPERS = {
    "fixed": lambda: Fixed(FALK, threshold=0.1, pos_label="fraud").fit(X, Y),
    "around a fitted model": lambda: Fixed(FaLKSVC().fit(X, Y), threshold=1.0),
    "frozen": lambda: Fixed(FrozenEstimator(FaLKSVC().fit(X, Y)), threshold=1.0).fit(X, Y),
    "on scores": lambda: Fixed(FALK, response_method="decision_function").fit(X, Y),
    "tuned": lambda: Tuned(FALK, scoring=F2, cv=StratifiedKFold(2), thresholds=9).fit(X, Y),
    "around a pipeline": lambda: Tuned(make_pipeline(StandardScaler(), FALK), cv=0.3).fit(X, Y),
    "in a pipeline": lambda: make_pipeline(StandardScaler(), Fixed(FALK, threshold=0.9)).fit(X, Y),
}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """The data, and a model for costs of 1 and 9."""
    path = tmp_path_factory.mktemp("claims")
    X.with_columns(y=Y).write_csv(path / "train.csv")
    X_NEW.with_columns(y=Y_NEW).write_csv(path / "new.csv")
    flags = ("--global-model", "kernel", "--positive", "FRAUD", *COSTS)
    succeed("fit", path / "train.csv", "--target", "y", "-o", path / "model", *flags)
    return path


@pytest.fixture(autouse=True)
def _in_folder(folder, monkeypatch):
    monkeypatch.chdir(folder)


FIT = ("fit", "train.csv", "--target", "y", "-o", "other")
COSTS = ("--false-positive-cost", 1, "--false-negative-cost", 9)


def predict(model, *flags):
    summary = succeed("predict", model, "new.csv", "-o", "out.csv", "--json", *flags).json
    return pl.read_csv("out.csv"), summary


def text_of(page):
    return " ".join(re.sub("<[^>]*>", "", page.decode().split("</h1>")[1]).split())


@pytest.mark.parametrize("kind", WRAPPERS)
def test_a_saved_threshold_decides_as_before_by_every_route(kind):
    localsvm.save(model := WRAPPERS[kind](), "saved")
    loaded, expected = localsvm.load("saved"), model.predict(X_NEW)
    assert len(set(expected)) == 2
    assert_array_equal(loaded.predict(X_NEW), expected)
    assert getattr(loaded, "best_threshold_", None) == getattr(model, "best_threshold_", None)
    localsvm.save(loaded, "again")
    flags = ["--proba"] * hasattr(model, "predict_proba")
    assert_array_equal(predict("again", *flags)[0]["prediction"], expected)
    assert "Threshold" in succeed("info", "again").out


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (Fixed(FALK), "not fitted"),
        (Tuned(FaLKSVC().fit(X, Y)), "not fitted"),
        (
            Fixed(RuleSVC(RuleSet.parse('else "honest"'), C=1, gamma=1).fit(X[:99], Y[:99])),
            "beyond τ",
        ),
        (Fixed(SVC()).fit(X, Y), "cannot hold a sklearn"),
        (Fixed(FaLKSVC().fit(X, np.arange(len(Y)) % 3)), "for two classes"),
    ],
)
def test_other_wrappers_are_refused(model, message):
    with pytest.raises(ModelFileError, match=message):
        localsvm.save(model, "saved")


@pytest.mark.parametrize(
    ("flags", "positive", "value"),
    [
        ((), "fraud", 0.1),
        (("--threshold", 0.03), "fraud", 0.03),
        (("--threshold", 0.8, "--positive", "honest"), "honest", 0.8),
    ],
)
def test_predict_uses_the_stored_threshold_unless_given_another(flags, positive, value):
    with_proba, summary = predict("model", "--proba", *flags)
    predicted = with_proba["prediction"]
    assert_array_equal(predicted == positive, with_proba[f"probability_{positive}"] >= value)
    assert_array_equal(predict("model", *flags)[0]["prediction"], predicted)
    assert (summary["threshold"], summary["positive"]) == (value, positive)
    for name, score in ("recall", recall_score), ("precision", precision_score):
        assert summary[name] == pytest.approx(score(Y_NEW, predicted, pos_label=positive))


def test_the_summary_scores_the_held_out_rows_at_the_threshold():
    claimed, found = succeed("info", "model", "--json").json["held_out"], predict("model")[1]
    assert found["recall"] > 0.5
    assert claimed["accuracy"] < claimed["majority_accuracy"] - 0.03
    for name, margin in ("accuracy", 0.04), ("recall", 0.2), ("precision", 0.1):
        assert claimed[name] == pytest.approx(found[name], abs=margin)
    proba = localsvm.load("model").predict_proba(X_NEW)
    assert claimed["log_loss"] == pytest.approx(log_loss(Y_NEW, proba), abs=0.03)
    assert claimed["average_precision"] > 3 * claimed["majority_average_precision"]


def test_the_costs_are_kept_with_the_threshold():
    localsvm.save(localsvm.load("model"), "saved")
    costs = {"positive": "fraud", "false_positive": 1, "false_negative": 9}
    assert succeed("info", "saved", "--json").json["costs"] == costs
    summary = succeed(*FIT, "--like", "model", "--json").json
    assert summary["costs"] == costs
    totals = summary["held_out"]["cost_per_1000"]
    assert totals["model"] < totals["doing_nothing"]


def test_like_keeps_the_threshold_and_falk_gets_its_probabilities():
    assert succeed(*FIT, "--like", "model", "--json").json["threshold"] == 0.1
    succeed(*FIT, "--model", "falk", "--threshold", 0.05, "--positive", "fraud")
    assert localsvm.load("other").threshold == 0.05
    assert "probability_fraud" in predict("other", "--proba")[0].columns


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (("--threshold", 0.1), "--positive must name the class"),
        (("--threshold", 0.1, "--positive", "yes"), "not 'yes'; the classes are 'fraud'"),
        (("--threshold", 10), "from 0 to 1"),
        (("--threshold", "nan"), "from 0 to 1"),
        (("--positive", "fraud"), "--positive needs"),
        (COSTS[:2], "Give both"),
        ((*COSTS[:3], 0), "above zero"),
        ((*COSTS, "--threshold", 0.1), "not both"),
        ((*COSTS, "--positive", "fraud", "--class-weight", "balanced"), "count twice"),
        (("--threshold", 0.1, "--positive", "fraud", "--model", "rule-svm"), "beyond their limit"),
        (("--like", "model", "--class-weight", "balanced"), "no longer fits"),
        ((*COSTS, "--cluster", "local"), "stores no threshold"),
    ],
)
def test_wrong_flags_are_refused_before_training(flags, message):
    assert message in fail(*FIT, *flags)


def test_a_threshold_needs_two_classes_and_probabilities():
    flags = ("--threshold", 0.1, "--positive", "fraud")
    assert "holds numbers" in fail("fit", "train.csv", "--target", "risk", "-o", "other", *flags)
    localsvm.save(FaLKSVC().fit(X, Y), "saved")
    assert "needs probabilities" in fail("predict", "saved", "new.csv", *flags)


def test_the_report_leads_with_what_is_found():
    model = localsvm.load("model")
    recall = recall_score(Y_NEW, model.predict(X_NEW), pos_label="fraud")
    lead = text_of(render_report(model, X_NEW, Y_NEW))[:450]
    assert "per 1,000 cases" in lead[:50]
    assert "At its threshold, a probability of 0.1," in lead
    assert f"finds {recall:.1%} of the true ones" in lead

    proba = model.predict_proba(X_NEW)[:, 0]
    top = (Y_NEW[np.argsort(-proba)[:150]] == "fraud").sum() / (Y_NEW == "fraud").sum()
    text = text_of(render_report(model.estimator_, X_NEW, Y_NEW))
    assert f"The 5% of cases that the model ranks highest hold {top:.1%} of them" in text
    assert f"Average precision{average_precision_score(Y_NEW == 'fraud', proba):.3f}" in text
    assert "Precision against recall" in text


@pytest.mark.parametrize("seed", range(3))
def test_only_the_column_that_matters_gets_a_bar(seed):
    model = LogisticRegression(C=100).fit(*make_claims(1500, seed + 2))
    measure, columns = column_importances(model, X_NEW, Y_NEW)
    assert (measure, [name for name, _ in columns]) == ("log loss", ["risk"])


@pytest.mark.parametrize("shares", [[0.1, 0.9], [0.9, 0.1], [0.2, 0.3, 0.5]])
def test_the_scores_are_scikit_learns(shares):
    rng = np.random.default_rng(0)
    labels, weights = rng.choice(len(shares), 300, p=shares), rng.random(300)
    proba = rng.dirichlet(np.ones(len(shares)), 300)
    judged = [np.argmin(shares)] if len(shares) == 2 else range(3)
    areas = [
        average_precision_score(labels == k, proba[:, k], sample_weight=weights) for k in judged
    ]
    assert average_precision(labels, proba, weights) == pytest.approx(np.mean(areas))
    assert log_losses(labels, proba).mean() == pytest.approx(log_loss(labels, proba))


def test_compare_ranks_by_the_rare_classes_average_precision():
    models = {"linear": LogisticRegression(), "local": LocalSVC(settings={}, random_state=0)}
    result = localsvm.compare(models, X, Y, cv=2, scoring="average_precision")
    train, test = result.folds[0]
    proba = LogisticRegression().fit(X[train], Y[train]).predict_proba(X[test])
    scores = result.scores["linear"]
    expected = average_precision_score(Y[test] == "fraud", proba[:, 0])
    assert scores["average_precision"][0] == pytest.approx(expected)
    assert scores["log_loss"][0] == pytest.approx(log_loss(Y[test], proba))


def test_a_threshold_on_the_log_odds_is_scored_as_the_same_one_on_probabilities():
    options = {"pos_label": "fraud", "response_method": "decision_function"}
    localsvm.save(Fixed(localsvm.load("model").estimator_, threshold=-np.log(9), **options), "odds")
    found, wanted = (succeed(*FIT, "--like", name, "--json").json for name in ("odds", "model"))
    assert found["held_out"]["recall"] == wanted["held_out"]["recall"] < 1


def test_a_threshold_for_the_common_class_is_reported_for_the_rare_one():
    model = localsvm.load("model")
    page = render_report(Fixed(model.estimator_, threshold=0.9), X_NEW[:500], Y_NEW[:500])
    for_rare = Fixed(model.estimator_, threshold=0.1, pos_label="fraud")
    assert page == render_report(for_rare, X_NEW[:500], Y_NEW[:500])
    with pytest.raises(InputError, match="pos_label is 1, but the classes are 'fraud'"):
        localsvm.save(Fixed(model.estimator_, pos_label=1), "saved")


def test_compare_fits_a_model_inside_a_fixed_threshold_as_it_would_alone():
    table, y, cases = make_cases(60, 4, jitter=0.01)
    local = LocalSVC(settings={"stages": ["kernel"]}, metric="euclidean", random_state=0)
    models = {"plain": local, "wrapped": Fixed(local, threshold=0.2)}
    means = localsvm.compare(
        models, table.assign(kind=["a", "b"] * 120), y, cv=2, groups=cases
    ).means
    assert means["wrapped"]["log_loss"] == means["plain"]["log_loss"]


def test_reasons_have_the_indices_of_a_libsvm_file_and_say_what_their_sign_means():
    dump_svmlight_file(
        X.to_numpy()[:300], X["risk"].to_numpy()[:300] > 0.5, "a.svm", zero_based=False
    )
    succeed("fit", "a.svm", "-o", "other", "--global-model", "kernel", "--metric", "euclidean")
    result = succeed("predict", "other", "a.svm", "--explain", "-o", "out.csv")
    assert pl.read_csv("out.csv")["reason_1"].mode().to_list() == [1]
    assert "speaks for 1" in result.err
