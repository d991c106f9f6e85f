"""`contributions` and `explain` of `LocalSVC` and `LocalSVR`."""

import copy
from functools import cache

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.base import is_regressor
from sklearn.exceptions import NotFittedError

import localsvm
from localsvm import LocalSVC, LocalSVR
from localsvm._engine import Runner
from localsvm._estimators import StagedModel
from localsvm._tuning import embedding
from localsvm.errors import InputError, UnseenCategoryWarning
from tests.files.test_released_files import ALL_STAGES, RECIPES, load
from tests.naive.shapley import naive_shapley

pytestmark = pytest.mark.filterwarnings("ignore::localsvm.errors.DataWarning")

RNG, N = np.random.default_rng(0), 600
TABLE = pd.DataFrame(
    {
        "id": [f"C-{number:05}" for number in range(N)],
        "age": RNG.integers(18, 80, N),
        "debt": np.where(RNG.random(N) < 0.2, np.nan, RNG.normal(size=N)),
        "plan": RNG.choice(["Basic", "Plus", "Max"], N),
        "is_new": RNG.random(N) < 0.5,
        "since": pd.Timestamp("2020-01-01") + pd.to_timedelta(RNG.integers(0, 900, N), "D"),
        "idle": RNG.normal(size=N),
    }
)
SIGNAL = (
    (TABLE.age - 50) / 15 * np.where(TABLE.is_new, 1.5, 0.5)
    + TABLE.debt.fillna(2)
    + (TABLE.plan == "Max")
    + (TABLE.since.dt.year - 2021) / 2
    + RNG.normal(size=N) / 2
).to_numpy()
TARGETS = {"two": SIGNAL > 1, "four": np.digitize(SIGNAL, [-0.5, 0.7, 2]), "skewed": np.exp(SIGNAL)}
TREES = {"stages": ["trees"]}
QUICK = {"metric": "euclidean", "random_state": 0, "n_jobs": 1}


def fitted(target, trees=False):
    return _fit_once(target, trees)


@cache
def _fit_once(target, trees):
    settings = TREES if trees else ALL_STAGES | {"stages": ["kernel", "local"]}
    if target == "skewed":
        model = LocalSVR(settings=settings | {"target_scaling": "compressed"})
    else:
        model = LocalSVC(settings=settings)
    return model.set_params(**QUICK).fit(TABLE, TARGETS[target])


def score(model, X):
    if is_regressor(model):
        return model.predict(X)
    scores = model.decision_function(X)
    return scores if scores.ndim == 1 else scores.max(axis=1)


@pytest.mark.parametrize("target", TARGETS)
def test_contributions_are_the_exact_shapley_values_of_six_columns(target):
    model, row = fitted(target), TABLE.iloc[7].to_dict()
    embedded = model._make_explainer(Runner(1)).background
    distances = cdist(embedded, model._embedding.transform(TABLE))
    assert distances.min(axis=1).max() < 1e-9
    background = TABLE.iloc[distances.argmin(axis=1)].drop(columns="id")
    methods = {
        "two": model.decision_function if target == "two" else None,
        "four": lambda X: model.decision_function(X)[:, model.predict(row)[0]],
        "skewed": model.predict,
    }
    wanted = naive_shapley(methods[target], row, background)
    assert_allclose(model.contributions(row)[0], [0, *wanted], atol=1e-8)


def test_an_idle_column_gets_nearly_nothing():
    """A tuned model: with equal column weights, a model does use the noise."""
    X = np.random.default_rng(0).uniform(-1, 1, (150, 3))
    model = LocalSVR(global_model="kernel", random_state=0, n_jobs=1)
    model.fit(X, X[:, 0] + X[:, 1] ** 2)
    sizes = abs(model.contributions(X[:20])).mean(axis=0)
    assert sizes[2] < 0.02 * sizes[:2].min()


def test_the_baseline_is_near_the_tables_mean_score():
    scores = score(fitted("two"), TABLE)
    assert abs(fitted("two").contributions(TABLE[:1])[0, -1] - scores.mean()) < 0.05 * scores.std()


def test_trees_alone_compare_with_training_rows():
    model = fitted("two", trees=True)
    scores = model.decision_function(TABLE)
    assert model.contributions(TABLE[:1])[0, -1] == pytest.approx(
        scores.mean(), abs=scores.std() / 4
    )
    with pytest.raises(InputError, match="fit it again"):
        load("v6-trees-unexplained").explain(TABLE)


@pytest.mark.parametrize(
    "name",
    [n for n in RECIPES if isinstance(RECIPES[n][0], StagedModel) and n != "v6-trees-unexplained"],
)
def test_the_contributions_of_every_released_file_add_up(name):
    model, X = load(name), RECIPES[name][1][:2]
    found = model.contributions(X)
    assert found.shape == (2, X.shape[1] + 1)
    assert_allclose(found.sum(axis=1), score(model, X), rtol=1e-8, atol=1e-8)


def test_trees_alone_explain_text_and_dates():
    _, X, y = RECIPES["v6-text-and-dates"]
    model = LocalSVC(settings=TREES | {"all_cycles": True}, **QUICK).fit(X[:200], y[:200])
    assert {"text", "date"} <= {column.kind for column in model.encoder_.schema_.columns}
    assert_allclose(model.contributions(X[:3]).sum(axis=1), score(model, X[:3]), atol=1e-8)
    told = model.explain(X[:3])
    assert all(r.value == X[r.column][0] or pd.isna(r.value) for r in told[0].reasons)


@pytest.mark.parametrize("name", ["v6-mixed-stages", "v6-text-and-dates"])
def test_a_rows_answer_depends_on_no_batch_thread_or_saving(name, tmp_path, monkeypatch):
    model, X = load(name).set_params(n_jobs=1), RECIPES[name][1][:3]
    whole = model.contributions(X)
    assert_array_equal(model.contributions(X[2:3]), whole[2:3])
    localsvm.save(model, tmp_path / "model")
    monkeypatch.setattr(embedding, "_CELLS_PER_PART", 1)
    again = localsvm.load(tmp_path / "model").set_params(n_jobs=3)
    assert_array_equal(again.contributions(X[::-1]), whole[::-1])


@pytest.mark.parametrize("trees", [False, True])
def test_a_loaded_model_explains_as_the_fitted_one(tmp_path, trees):
    localsvm.save(fitted("two", trees), tmp_path / "model")
    found = localsvm.load(tmp_path / "model").contributions(TABLE[:2])
    assert_array_equal(found, fitted("two", trees).contributions(TABLE[:2]))


def test_what_copies_add_goes_to_the_baseline_and_to_no_column():
    model, X = load("v6-copies"), RECIPES["v6-copies"][1][:2]
    forgetful = copy.copy(model)
    forgetful._copies = None
    assert_array_equal(model.contributions(X)[:, :-1], forgetful.contributions(X)[:, :-1])
    shifts = [told.from_copies for told in model.explain(X)]
    assert all(shifts)
    assert_allclose(shifts, score(model, X) - score(forgetful, X))
    assert [told.from_copies for told in model.explain(X + 0.01)] == [0, 0]


@pytest.mark.parametrize("target", TARGETS)
def test_explain_lists_the_largest_contributions(target):
    model, X = fitted(target), TABLE[:2]
    columns = zip(model.explain(X), model.contributions(X), model.predict(X), strict=True)
    for told, values, prediction in columns:
        assert (told.prediction, told.baseline) == (prediction, values[-1])
        assert told.score == pytest.approx(values.sum())
        top = np.argsort(-abs(values[:-1]))[:5]
        assert [(r.column, r.contribution) for r in told.reasons] == [
            (TABLE.columns[at], values[at]) for at in top
        ]


ROW = {"id": "A", "age": 77, "debt": None, "plan": " MAX", "is_new": True, "since": "2022-06-01"}
ROW |= {"idle": 0.0}
SHUFFLED = {name: ROW[name] for name in reversed(ROW) if name != "id"}
CONTAINERS = {
    "dict": SHUFFLED,
    "columns": {name: [value] for name, value in SHUFFLED.items()},
    "dicts": [SHUFFLED],
    "pandas": pd.DataFrame([SHUFFLED], index=[9]).rename(columns=str.upper),
    "polars": pl.DataFrame([SHUFFLED]),
    "arrow": pa.Table.from_pylist([SHUFFLED]),
    "lists": [[*ROW.values()]],
    "array": np.array([[*ROW.values()]], object),
    "records": pd.DataFrame([SHUFFLED]).to_records(index=False),
}


@pytest.mark.parametrize("kind", CONTAINERS)
def test_reasons_hold_the_values_as_they_were_given(kind):
    [told] = fitted("two", trees=True).explain(CONTAINERS[kind])
    given = {reason.column: reason.value for reason in told.reasons}
    assert given.keys() >= {"age", "debt", "plan"}
    assert repr(given) == repr({name: ROW[name] for name in given})


@pytest.mark.parametrize(
    ("stages", "width"), [(["kernel", "local"], 20), (["local"], 2**33), (["trees"], 300)]
)
def test_a_sparse_model_gives_sparse_contributions_at_any_width(stages, width):
    rng = np.random.default_rng(0)
    values = rng.uniform(1, 2, (300, 20)) * (rng.random((300, 20)) < [0.08] * 19 + [0.5])
    y = (values[:, -1] > 0) ^ (np.arange(300) % 10 == 9)  # With noise, trees stop early.
    values[::9, 3] = np.nan
    narrow = sparse.csr_array(values)
    columns = narrow.indices.astype(np.int64) + (width - 20)
    X = sparse.csr_array((narrow.data, columns, narrow.indptr), (300, width))
    model = LocalSVC(settings={"stages": stages}, **QUICK).fit(X, y)
    rows = X[[0, int(y.argmax()), int((np.diff(X.indptr) == 0).argmax())]]
    found = model.contributions(rows)
    assert (found.format, found.shape) == ("csr", (3, width + 1))
    assert_allclose(np.add.reduceat(found.data, found.indptr[:-1]), score(model, rows), atol=1e-8)
    first = model.explain(rows)[1].reasons[0]
    assert first[:2] == (f"x{width - 1}", values[y.argmax(), -1])
    assert first.contribution > 0
    assert_array_equal(model.set_params(n_jobs=2).contributions(rows[[1]]).data, found[[1]].data)


def test_a_wide_table_gets_its_linear_effects_whatever_the_batch():
    X = np.random.default_rng(0).normal(size=(400, 30))
    settings = {"stages": ["kernel"], "target_scaling": "standard"}
    model = LocalSVR(settings=settings, **QUICK).fit(X, 3 * X[:, 29] - 2 * X[:, 0])
    rows = X[:2]
    found = model.contributions(rows)
    assert_allclose(found[:, :-1], rows * np.r_[-2, np.zeros(28), 3], atol=0.8)
    assert_allclose(found.sum(axis=1), model.predict(rows))
    assert_array_equal(model.set_params(n_jobs=2).contributions(rows[1:]), found[1:])


def test_no_rows_and_bad_input():
    model = fitted("two", trees=True)
    assert model.contributions(TABLE[:0]).shape == (0, 8)
    assert model.explain([]) == []
    with pytest.raises(NotFittedError):
        LocalSVR().explain(TABLE)
    with pytest.raises(InputError, match="lacks the column 'age'"):
        model.explain(TABLE.drop(columns="age"))
    with pytest.warns(UnseenCategoryWarning) as caught:
        model.explain(ROW | {"plan": "Gold"})
    assert len(caught) == 1
