"""Tables that need a linear stage, screened columns, or the statistics of codes."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.special import expit
from sklearn.linear_model import RidgeCV
from sklearn.metrics import roc_auc_score, root_mean_squared_error
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import localsvm
from localsvm import LocalSVC, LocalSVR
from localsvm._core import (
    Classification,
    Dataset,
    Regression,
    Targets,
    fit_linear_model,
    linear_model,
)
from localsvm._engine import Runner
from localsvm._table import TableEncoder
from localsvm.errors import DataWarning


def make_spectra(rng, n_rows):
    """Wide peaks that overlap, of which a faint one is the target."""
    peaks = np.exp(-(((np.arange(80) - np.linspace(0, 80, 12)[:, None]) / 12) ** 2))
    amounts = rng.normal(size=(n_rows, 12)) * np.geomspace(1, 0.02, 12)[rng.permutation(12)]
    y = amounts[:, amounts.std(axis=0).argmin()]
    return 3 + amounts @ peaks + rng.normal(0, 0.001, (n_rows, 80)), y / y.std()


def test_the_linear_stage_is_ridge_regression_by_leave_one_out(rng):
    X, y = make_spectra(rng, 120)
    data = Dataset.from_matrix(X, Targets.unweighted(Regression(), y), Runner())
    expected = make_pipeline(StandardScaler(), RidgeCV(120 * linear_model._PENALTIES)).fit(X, y)
    found = fit_linear_model(data).score(data.rows, 1, Runner())[:, 0]
    assert_allclose(found, expected.predict(X), atol=1e-4)


def test_spectra_are_predicted_about_as_well_as_by_ridge_regression(rng, tmp_path):
    X, y = make_spectra(rng, 500)
    ours, ridge = LocalSVR(random_state=0), make_pipeline(StandardScaler(), RidgeCV())
    errors = [
        root_mean_squared_error(y[150:], model.fit(X[:150], y[:150]).predict(X[150:]))
        for model in (ours, ridge)
    ]
    assert errors[0] < 1.05 * errors[1]
    localsvm.save(ours, tmp_path / "model")
    assert_array_equal(localsvm.load(tmp_path / "model").predict(X), ours.predict(X))


@pytest.mark.parametrize("n_classes", [2, 3])
def test_a_linear_stage_alone_takes_sparse_rows_and_gives_reasons(rng, n_classes):
    X = sparse.random_array((900, 200), density=0.05, rng=rng, format="csr")
    y = (X @ rng.normal(size=(200, n_classes))).argmax(axis=1)
    model = LocalSVC(settings={"stages": ["linear"]}, random_state=0).fit(X[:700], y[:700])
    assert model.score(X[700:], y[700:]) > 0.7
    assert model.explain(X[:1])[0].prediction == model.predict(X[:1])[0]


def test_a_linear_model_s_importances_follow_its_effects(rng):
    X = rng.normal(size=(300, 3)) * [1, 100, 1]
    settings = {"stages": ["linear"], "metric": "euclidean", "scaling": "standard"}
    model = LocalSVR(settings=settings, random_state=0).fit(X, X @ [3, 0.01, 0])
    assert_allclose(model.feature_importances_, [0.75, 0.25, 0], atol=0.04)


def test_a_wild_cell_in_an_idle_column_hardly_moves_a_linear_model(rng):
    X = rng.normal(size=(500, 3))
    settings = {"stages": ["linear"], "metric": "euclidean", "scaling": "standard"}
    model = LocalSVR(settings=settings, random_state=0).fit(X, X[:, 0] + rng.normal(0, 0.1, 500))
    with pytest.warns(DataWarning):
        predicted = model.predict([[1, 0, 99_999], [1, -99_999, 0]])
    assert_allclose(predicted, 1, atol=0.2)


def test_trees_find_the_few_useful_columns_of_a_wide_table(rng):
    X = rng.normal(size=(1500, 1100))
    y = (abs(X[:, 700]) > 0.7) & (X[:, 1099] > -0.5)
    settings = {"stages": ["trees"], "metric": "euclidean"}
    model = LocalSVC(settings=settings, random_state=0).fit(X[:800], y[:800])
    assert model.score(X[800:], y[800:]) > 0.97
    assert set(np.argsort(model.feature_importances_)[-2:]) == {700, 1099}


def make_grants(rng, n_rows=5000):
    """Whether a department may use a resource depends on the pair, and on neither alone."""
    departments, resources = rng.integers(40, size=n_rows), rng.integers(10, size=n_rows)
    logits = rng.choice([-3, 3], (40, 10))[departments, resources]
    table = pd.DataFrame({"department": departments, "resource": resources}).map("k{}".format)
    return table, rng.random(n_rows) < expit(logits)


def test_a_pair_of_categories_is_learned_and_saved(rng, tmp_path):
    table, y = make_grants(rng)
    model = LocalSVC(random_state=0).fit(table[:3000], y[:3000])
    proba = model.predict_proba(table[3000:])
    assert roc_auc_score(y[3000:], proba[:, 1]) > 0.92
    assert model.validation_report_["auc"] < 0.97
    localsvm.save(model, tmp_path / "model")
    assert_array_equal(localsvm.load(tmp_path / "model").predict_proba(table[3000:]), proba)
    again = LocalSVC(settings=model.best_params_, random_state=0).fit(table[:3000], y[:3000])
    assert again.score(table[3000:], y[3000:]) > 0.9


def test_no_code_is_found_in_noise_or_in_a_smooth_effect(rng):
    table, _ = make_grants(rng)
    table["age"] = rng.integers(18, 90, len(table))
    y = rng.random(len(table)) < expit((table["age"] - 50) / 10)
    assert not TableEncoder(find_codes=True).fit(table, y)._codes


def test_a_new_value_of_a_code_is_like_no_old_one(rng):
    codes = rng.integers(100, size=3000)
    y = rng.random(3000) < rng.choice([0.1, 0.9], 100)[codes]
    encoder = TableEncoder(find_codes=True).fit(codes[:, None], y)
    new = encoder.transform([[-1], [50.5], [np.nan], [100]])[:, -2:]
    assert_allclose(new, np.tile([0, np.mean(y == encoder._encoded_classes)], (4, 1)), atol=1e-6)


@pytest.mark.parametrize("dtypes", [(np.float32, np.float64), (np.float64, np.float32)])
def test_a_code_is_the_same_in_single_and_double_precision(rng, dtypes):
    codes = rng.integers(60, size=(2000, 1))
    y = rng.random(2000) < rng.choice([0.1, 0.9], 60)[codes[:, 0]]
    trained, other = ((codes + 0.99).astype(dtype) for dtype in dtypes)
    encoder = TableEncoder(find_codes=True).fit(trained, y)
    assert encoder._codes
    assert_allclose(encoder.transform(other), encoder.transform(trained), atol=1e-5)


@pytest.mark.parametrize(
    ("name", "is_feature"), [("manager_id", True), ("customer_id", False), ("tenant_id", False)]
)
def test_an_identifier_that_cases_share_stays_a_feature(rng, name, is_feature):
    ids = np.arange(300).repeat(np.ceil(rng.lognormal(1, 1.2, 300)).astype(int))
    table = pd.DataFrame({name: ids, "x": rng.normal(size=len(ids))})
    encoder = TableEncoder().fit(table, ids % 2)
    assert (name not in encoder.left_out_) == is_feature


def test_addresses_that_repeat_are_identifiers_and_are_not_stored(rng):
    people = np.arange(300).repeat(2)
    table = pd.DataFrame({"contact": [f"u{i}@example.com" for i in people]})
    table["amount"] = rng.normal(size=600)
    with pytest.warns(DataWarning, match="identifier that repeats"):
        model = LocalSVC(random_state=0).fit(table, (rng.random(300) < 0.5)[people])
    assert not model.encoder_.schema_["contact"].categories
    assert model.validation_score_ < 0.6


def test_one_more_class_does_not_cost_the_global_model(rng):
    X = rng.normal(size=(3600, 8))
    y = (X @ rng.normal(size=(8, 40)) + rng.gumbel(size=(3600, 40))).argmax(axis=1)
    ours, local = (
        LocalSVC(global_model=each, random_state=0).fit(X[:2400], y[:2400])
        for each in ("auto", None)
    )
    assert len(ours.classes_) > 30
    assert ours.validation_report_["log_loss"] < 0.95 * local.validation_report_["log_loss"]


def test_a_pure_kernel_machine_takes_the_features_of_the_default(rng):
    X = rng.integers(100, size=(3000, 6)).astype(float)
    y = np.sin(X[:, 0] / 2) + (X[:, 1] > 50) + rng.normal(0, 0.3, 3000) > 0.5
    for table, labels in ((X, y), make_grants(rng)):
        fits = (LocalSVC(global_model=each, random_state=0) for each in ("auto", "kernel"))
        assert len({each.fit(table, labels).encoder_.find_codes for each in fits}) == 1


def test_codes_are_found_among_too_many_classes_for_trees(rng):
    shares = np.r_[np.full(5, 0.14), np.full(30, 0.01)]
    codes = rng.integers(200, size=2500)
    y = rng.choice(35, 200, p=shares)[codes]
    y = np.where(rng.random(2500) < 0.7, y, rng.choice(35, 2500, p=shares))
    X = np.column_stack([codes, rng.normal(size=(35, 3))[y] / 2 + rng.normal(size=(2500, 3))])
    model = LocalSVC(random_state=0).fit(X[:2000], y[:2000])
    assert len(model.classes_) > 30
    assert model.best_params_["find_codes"]
    assert model.score(X[2000:], y[2000:]) > 0.5


@pytest.mark.parametrize("is_sparse", [False, True])
def test_the_linear_stage_holds_no_number_for_each_row_and_class(rng, is_sparse):
    n_rows, n_classes = 100_000, 60
    y = rng.integers(n_classes, size=n_rows)
    columns = y + n_classes * rng.integers(50 if is_sparse else 1, size=n_rows)
    X = sparse.csr_array((np.ones(n_rows), (np.arange(n_rows), columns)))
    task = Classification(np.arange(n_classes), np.ones(n_classes))
    data = Dataset.from_matrix(X, Targets.unweighted(task, y), Runner())
    assert bool(data.rows.n_sparse) == is_sparse
    tracemalloc.start()
    try:
        model = fit_linear_model(data)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 8 * n_rows * n_classes
    assert_array_equal(model.score(data.rows, 1, Runner()).argmax(axis=1), y)
