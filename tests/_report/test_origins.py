"""Training rows that come back, columns that have moved, and warnings."""

import numpy as np
import polars as pl
import pytest
from scipy import sparse
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import FixedThresholdClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import localsvm as lsvm
from localsvm._report.origins import compare_with_training
from localsvm._report.regressor_page import Errors
from localsvm._table import Fingerprint, TableEncoder, column_keys
from localsvm.errors import DataWarning
from tests._cli.commands import succeed
from tests._report.pages import Page
from tests._rule_svc.problems import CONTRACT, make_customers, make_island
from tests.files import customers

QUICK = {"settings": {"stages": ["trees"]}, "random_state": 0}
ON_TABLES = {
    "auto": lsvm.LocalSVC(**QUICK),
    "threshold": FixedThresholdClassifier(lsvm.LocalSVC(**QUICK), threshold=0.3),
    "rules": lsvm.RuleSVC(CONTRACT, C=1, gamma=1, preprocess=False, random_state=0),
    "ripper": lsvm.RipperClassifier(random_state=0),
    "encoded": make_pipeline(TableEncoder(), lsvm.FaLKSVC()),
}
ON_MATRICES = {
    "falk": lsvm.FaLKSVC(),
    "knn": lsvm.KernelKNeighborsClassifier(),
    "scaled": make_pipeline(StandardScaler(), lsvm.KNNSVC(n_neighbors=10)),
    "search": lsvm.LocalGridSearchCV(lsvm.FaLKSVC(), {"C": [1]}),
}


@pytest.mark.parametrize("name", [*ON_TABLES, *ON_MATRICES])
def test_a_loaded_model_knows_its_training_rows_and_no_others(name, tmp_path):
    make = make_customers if name in ON_TABLES else make_island
    X, y = make(400)
    lsvm.save((ON_TABLES | ON_MATRICES)[name].fit(X, y), tmp_path / "model")
    model = lsvm.load(tmp_path / "model")
    X = pl.from_pandas(X) if name in ON_TABLES else X
    for rows in np.random.default_rng(0).permutation(400), np.arange(250):
        assert compare_with_training(model, X[rows], {}).seen == 1
    assert compare_with_training(model, make(400, seed=1)[0], {}).seen == 0


def test_so_does_a_model_of_a_sparse_matrix():
    X, y = make_island(400)
    model = lsvm.LocalSVC(**QUICK).fit(sparse.csr_array(X[:300]), y[:300])
    assert compare_with_training(model, X[:200], {}).seen == 1
    assert compare_with_training(model, sparse.csr_array(X[300:]), {}).seen == 0


def test_later_years_of_the_same_shops_are_new_rows():
    table = pl.DataFrame({"year": np.arange(2000, 2008).repeat(50), "area": [*range(50)] * 8})
    encoder = TableEncoder().fit(table[:200], time="year")
    assert encoder.schema_.used == ["area"]
    assert compare_with_training(encoder, table[:150], {}).seen == 1
    assert compare_with_training(encoder, table[200:], {}).seen == 0


@pytest.mark.parametrize("seed", range(5))
def test_the_share_of_training_rows(seed):
    rng = np.random.default_rng(seed)
    keys = column_keys([rng.normal(size=100_000), rng.integers(5, size=100_000)])
    fingerprint = Fingerprint.of(keys[:50_000])
    assert len(fingerprint.keys) < 2500
    assert fingerprint.share_seen(keys[45_000:70_000]) == pytest.approx(0.2, abs=0.05)
    copied = keys[:300].repeat(3)
    assert Fingerprint.of(copied).share_seen(rng.permutation(copied)) == 1
    for n_kinds in 8, 200, 2000:  # New rows repeat training's by chance.
        training, new = (column_keys([rng.integers(n_kinds, size=1000)]) for _ in range(2))
        assert not any(Fingerprint.of(training).share_seen(new[:n]) for n in (30, 300, 1000))


def test_the_training_table_is_led_by_held_out_scores(report):
    X, y = make_customers(400)
    model = lsvm.LocalSVC(**QUICK).fit(X, y)
    text = report(model, X, y).text
    claim = f"the model gets {model.validation_score_:.1%} right"
    assert text.index(claim) < text.index("flatter") < text.index("of 400 cases")
    wrapped = FixedThresholdClassifier(model, threshold=0.3)
    assert f"{claim} without its threshold" in report(wrapped, X, y).text
    regressor = lsvm.LocalSVR(**QUICK).fit(X, X.tenure + (y == "leaves"))
    text = report(regressor, X, X.tenure + (y == "leaves")).text
    assert text.index(f"{regressor.validation_report_['r2']:.3f}") < text.index("flatter")
    assert "gave away the answer" in text
    X, y = make_island(200)
    assert "no held-out scores" in report(lsvm.FaLKSVC().fit(X, y), X, y).text
    assert "only if the model did not learn" in report(LogisticRegression().fit(X, y), X, y).text


def make_orders(n_rows, seed):
    rng = np.random.default_rng(seed)
    return pl.DataFrame(
        {
            "amount": rng.lognormal(size=n_rows),
            "items": rng.poisson(2, n_rows),
            "is_gift": rng.random(n_rows) < 0.03,
            "shop": rng.choice(["<i>", "b", "c"], n_rows, p=[0.2, 0.3, 0.5]),
            "street": [f"street {each}" for each in rng.zipf(1.3, n_rows)],
            "rating": np.where(rng.random(n_rows) < 0.1, np.nan, rng.random(n_rows)),
        }
    )


@pytest.mark.parametrize("n_training", [40, 300, 8000])
def test_no_column_of_an_ordinary_split_has_moved(n_training):
    encoder = TableEncoder().fit(make_orders(n_training, 0))
    for seed, n_rows in enumerate([1, 3, 10, 30, 100, 1000, 10_000] * 5, 1):
        assert compare_with_training(encoder, make_orders(n_rows, seed), {}).moved == []


def test_moved_columns_and_warnings_are_listed(report, tmp_path):
    X, new = make_orders(2000, 0), make_orders(500, 1)
    lsvm.save(lsvm.LocalSVC(**QUICK).fit(X, X["items"] > 2), tmp_path / "model")
    new = new.with_columns(
        pl.col("items") + 2, shop=pl.col("shop").replace("c", "<i>"), rating=None
    )
    with pytest.warns(DataWarning) as caught:
        page = report(lsvm.load(tmp_path / "model"), new, new["items"] > 2)
    assert all(str(each.message) in page.text for each in caught)
    moved = {row[0]: row[1:] for row in page.rows if row[0] in X.columns and len(row) == 4}
    shares = ((table["items"] <= 2).mean() for table in (X, new))
    assert moved.pop("items") == ["at most 2", *(f"{share:.0%}" for share in shares)]
    assert {name: row[0] for name, row in moved.items()} in (
        {"rating": "missing", "shop": f"“{shop}”"} for shop in ("<i>", "c")
    )
    assert "i" not in page.tags


def test_a_released_file_says_what_it_lacks(report):
    for name in "v1-mixed-auto", "v6-threshold", "v1-mixed-rule-svm":
        model = lsvm.load(customers.SAVED / f"{name}.model")
        text = report(model, customers.TABLE[:100], customers.CHURN[:100]).text
        assert "fit it again to get one" in text


def test_the_command_shows_its_warnings_and_the_held_out_cost(tmp_path):
    X, y = make_customers(400)
    data, model = tmp_path / "data.csv", tmp_path / "model"
    X.assign(y=y).to_csv(data, index=False)
    costs = ("--positive", "leaves", "--false-positive-cost", 1, "--false-negative-cost", 9)
    fitted = succeed("fit", data, "--target", "y", "-o", model, "--json", *costs).json
    X.assign(y=[None, *y[1:]]).to_csv(data, index=False)
    outcome = succeed("report", model, data, "-o", "-")
    text, warning = Page(outcome.out).text, "Left out 1 row without a label"
    assert (text.count(warning), outcome.err.count(warning)) == (1, 1)
    cost = float(text.split("errors cost ")[1].split()[0])
    assert cost == pytest.approx(fitted["held_out"]["cost_per_1000"]["model"], rel=1e-3)


@pytest.mark.parametrize("kind", [lsvm.LocalSVC, lsvm.RuleSVC])
def test_the_same_cases_at_later_times_or_with_other_outcomes_are_new_rows(kind):
    rng = np.random.default_rng(0)
    shops = rng.normal(size=(100, 2))
    X = pl.DataFrame(np.tile(shops, (4, 1))).with_columns(t=np.arange(4).repeat(100))
    y = np.tile(shops[:, 0], 4) + rng.normal(size=400) / 2 > 0
    model = kind(random_state=0).fit(X, y, time="t")
    assert compare_with_training(model, X, {}, y).is_training
    assert not compare_with_training(model, X, {}, ~y).is_training
    later = X.with_columns(pl.col("t") + 4)
    assert not compare_with_training(model, later, {}, y).is_training


def test_a_total_of_gains_and_losses_has_no_share():
    assert np.isnan(Errors.of(np.array([-5.0, 5.1]), np.array([-5.0, 6])).bias_share)
