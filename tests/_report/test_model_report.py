import hashlib
from datetime import UTC, datetime

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import balanced_accuracy_score, confusion_matrix, roc_auc_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier

from localsvm import LocalSVC, RipperClassifier, RuleSet, RuleSVC, StackedRuleSVC, save
from localsvm._report.measures import calibration_bins, column_importances
from localsvm._table import TableEncoder
from localsvm.errors import InputError, UnseenCategoryWarning
from tests._rule_svc.problems import CONTRACT, FIXED, HALVES, make_customers, make_island


@pytest.fixture(scope="module")
def model():
    return RuleSVC(CONTRACT, preprocess=False, random_state=0).fit(*make_customers(1000))


def test_the_figures_on_rules_are_the_models_own(report, model):
    X, y = make_customers(800, seed=1)
    page = report(model, X, y)
    alone, predicted = CONTRACT.predict(X), model.predict(X)
    assert f"alone get {np.mean(alone == y):.1%} of 800 cases" in page.text
    assert f"in {np.mean(alone != predicted):.1%} of the cases" in page.text
    assert f"raises that to {model.score(X, y):.1%}" in page.text
    assert "with 95% confidence, the rules decide at least 90%" in page.text
    for rule, counts in zip(CONTRACT.evaluate(X, y), model.overrides(X, y), strict=True):
        [row] = [row for row in page.rows if row[0] == rule.rule]
        assert row[1:4] == [str(rule.n_decided), f"{rule.coverage:.1%}", f"{rule.precision:.1%}"]
        assert row[5:] == [str(count) for count in counts[3:]]
    assert model.weak_spots()[0].suggestion in page.text
    assert page.attributes.count(("role", "img")) == 2


def test_comments_directions_and_the_record(report, tmp_path):
    text = "# <b>top\nif x0 > 0.5 then 1  # beside\n\n# above\nelse 0\n# end"
    model = RuleSVC(RuleSet.parse(text), tau=0.3, never=[(1, 0)], **FIXED).fit(*make_island(400))
    X, y = make_island(300, seed=1, noise=0.2)
    days = [f"{datetime.now(UTC):%Y-%m-%d}"]
    page, moved = report(model, X, y), model.predict(X) != HALVES.predict(X)
    cells = ["".join(row[0].split()) for row in page.rows]
    assert {"#<b>topifx0>0.5then1#beside", "#aboveelse0#end"} < set(cells)
    assert ["0", "1", *map(str, [moved.sum(), y[moved].sum(), (1 - y[moved]).sum()])] in page.rows
    assert ["1", "0", "never allowed", "0", "0"] in page.rows
    assert any(f"Written{day}" in page.text for day in [*days, f"{datetime.now(UTC):%Y-%m-%d}"])
    assert ["Data", "300 rows, 2 columns"] in page.rows
    save(model, tmp_path / "model")
    assert hashlib.sha256((tmp_path / "model").read_bytes()).hexdigest() in page.text
    foreign = RuleSVC([HALVES.predict], **FIXED).fit(X, y)
    assert "a model file cannot hold it" in report(foreign, X, y).text


def test_each_stage_has_its_share(report):
    settings = {"stages": ["kernel", "trees", "local"], "residuals": True}
    model = LocalSVC(settings=settings, random_state=0).fit(*make_customers(500))
    page = report(model, *make_customers(200, seed=1))
    names = ["Global kernel model", "Boosted trees", "Local corrections"]
    for name, stage in zip(names, model.stages_, strict=True):
        assert [name, "", f"{stage['weight']:.1%}", f"{stage['loss']:.3f}"] in page.rows


def test_the_training_table_is_reported_by_its_held_out_rows(report, model):
    X, y = make_customers(1000)
    for rows in slice(None, None, -1), slice(700):
        assert "only the 250 cases" in report(model, pl.from_pandas(X[rows]), y[rows]).text
    assert "of 1,000 cases right" in report(model, *make_customers(1000, seed=1)).text


@pytest.mark.filterwarnings("ignore::localsvm.errors.GuaranteeWarning")
@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"validation_fraction": 0}, "is not guaranteed"),
        ({"tau": 0.001}, "needs 2,995 cases"),
        ({"tau": 0}, "the rules decide every case"),
        ({"tau": 1}, "No limit is set"),
    ],
)
def test_no_promise_is_made_that_does_not_hold(report, options, words):
    model = make_pipeline(StackedRuleSVC(HALVES, **FIXED, **options)).fit(*make_island(300))
    text = report(model, *make_island(100, seed=1)).text
    assert words in text
    assert "The promise" not in text


def test_another_models_figures_are_scikit_learns(report):
    X, y = make_island(600, n_classes=3, noise=0.1)
    model = make_pipeline(StandardScaler(), LogisticRegression()).fit(X, y)
    page, predicted = report(model, X, y), model.predict(X)
    assert f"gets {model.score(X, y):.1%} of 600" in page.text
    assert f"Balanced accuracy{balanced_accuracy_score(y, predicted):.1%}" in page.text
    assert f"{roc_auc_score(y, model.predict_proba(X), multi_class='ovr'):.3f}" in page.text
    assert ["Class", "Cases", "Recall", "Precision"] in page.rows
    assert page.text.count("Recall: of the cases") == 1
    for label, counts in enumerate(confusion_matrix(y, predicted)):
        assert [str(label), *(str(count or "·") for count in counts)] in page.rows


def test_a_class_that_the_model_never_saw_has_an_auc_of_one_half(report):
    X, y = make_island(300, n_classes=3)
    model = LogisticRegression().fit(X[y < 2], y[y < 2])
    areas = [roc_auc_score(y == label, model.predict_proba(X)[:, label]) for label in (0, 1)]
    assert f"(AUC){np.mean([*areas, 0.5]):.3f}" in report(model, X, y).text
    assert "AUC" not in report(model, X[y == 0], y[y == 0]).text


def test_one_row_new_labels_many_classes_and_no_probabilities(report):
    X = np.arange(120.0)[:, None]
    model = SVC(gamma=1).fit(X, np.arange(120) // 4)
    assert "without probabilities" in report(model, X[:1], [0]).text
    page = report(model, X, np.maximum(np.arange(120) // 4, 99 * (X[:, 0] < 12)))
    assert "gets 90.0%" in page.text
    assert "The 5 rarest classes are not shown" in page.text


@pytest.mark.parametrize("estimator", [RuleSVC(tau=0.3), RipperClassifier()])
def test_users_text_stays_text_and_nothing_is_fetched(report, estimator):
    column, title = "<img src=x onerror=alert(1)> $a_$ {{ 7 * 7 }}", "</title><script>1</script>"
    X, y = make_customers(400)
    X = X.rename(columns={"tenure": column}).replace("monthly", "</code><iframe>")
    y = np.where(y == "leaves", '"><object> $\\frac$', "&amp; 残る")
    page = report(estimator.set_params(random_state=0).fit(X, y), X, y, title=title)
    assert all(text in page.text for text in (column, title, "</code><iframe>", *y))
    assert not page.tags & {"img", "script", "iframe", "object", "link"}
    assert all(value.startswith("#") for name, value in page.attributes if "href" in name)
    assert not any(name == "src" or name.startswith("on") for name, _ in page.attributes)


@pytest.mark.parametrize(
    "container",
    [np.asarray, np.ndarray.tolist, sparse.csr_array, pd.DataFrame, pl.DataFrame],
)
def test_shuffling_finds_the_column_that_matters_in_any_container(container):
    X = np.random.default_rng(0).uniform(size=(300, 3))
    y, table = X[:, 1] > 0.5, container(X)
    [(name, loss)] = column_importances(DecisionTreeClassifier().fit(table, y), table, y).columns
    assert name.endswith("1")
    assert loss == pytest.approx(0.5 * -np.log(np.finfo(float).eps), rel=0.1)


def test_shuffling_does_not_repeat_a_warning_about_the_data(report):
    X, y = make_customers(200)
    model = make_pipeline(TableEncoder(), SVC()).fit(X, y)
    with pytest.warns(UnseenCategoryWarning) as caught:
        report(model, X.replace("monthly", "weekly"), y)
    assert len(caught) == 1


def test_very_wide_tables_use_the_models_own_weights():
    X = np.random.default_rng(0).uniform(size=(100, 400))
    y = X[:, 7] > 0.5
    assert column_importances(DecisionTreeClassifier().fit(X, y), X, y) == (None, [("x7", 1.0)])
    assert column_importances(SVC().fit(X, y), X, y) is None


def test_small_bins_join_their_neighbours():
    proba = np.repeat([0.0, 0.15, 0.55, 1.0], [10, 30, 50, 10])
    bins = calibration_bins(proba, proba > 0.6)
    assert np.allclose([(b.predicted, b.observed) for b in bins], [(0.1125, 0), (0.625, 1 / 6)])


def test_bad_input_is_named_and_leaves_no_file(tmp_path, report, model):
    X, y = make_customers(50)
    with pytest.raises(InputError, match="needs a fitted classifier"):
        report(RuleSVC(), X, y)
    with pytest.raises(InputError, match="the model's classes are"):
        report(model, X, y == "leaves")
    with pytest.raises(InputError, match="at least one"):
        report(model, X[:0], y[:0])
    assert not list(tmp_path.iterdir())
