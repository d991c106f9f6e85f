import dask.dataframe as dd
import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.metrics import log_loss
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler

import localsvm
from localsvm import KNNSVC, FaLKSVC, LocalSVC, cluster
from localsvm._cluster import planning_sample
from localsvm._core import CellPredictor
from localsvm._sharded import shards_of
from localsvm._table import TableEncoder
from localsvm.errors import DataWarning, InputError
from tests._cluster.tables import FALK, board, fit, restless, set_limits, untidy, write
from tests.tables import (
    X_NEW,
    Y_NEW,
    assert_keeps_no_secret,
    make_cases,
    make_orders,
    make_personal,
)

QUERIES = board(4000, seed=1)
X, Y = QUERIES.drop("y"), QUERIES["y"].to_numpy()


@pytest.fixture(autouse=True)
def small_samples(monkeypatch):
    """As in a large table, most rows are not in the sample."""
    monkeypatch.setattr(planning_sample, "_MAX_SAMPLE_ROWS", 1500)


def on_one_machine(estimator, table):
    return clone(estimator).fit(table.drop("y"), table["y"].to_numpy())


def test_shards_are_as_accurate_as_one_machine(client, tmp_path):
    table = board(45_000)
    model, whole = fit(client, tmp_path, table, shard_rows=6000), on_one_machine(FALK, table)
    assert model.n_shards_ >= 8
    assert model.shard_rows_.sum() == len(table)
    assert model.shard_rows_.max() < 1.3 * 6000
    assert model.cut_share_ < 0.01
    assert model.score(X, Y) == pytest.approx(whole.score(X, Y), abs=0.005)
    proba = model.predict_proba(X)
    assert log_loss(Y, proba) == pytest.approx(log_loss(Y, whole.predict_proba(X)), abs=0.02)
    assert_array_equal(model.classes_[proba.argmax(axis=1)], model.predict(X))
    assert_array_equal(localsvm.load(tmp_path / "model").predict_proba(X), proba)


def test_all_shards_of_a_wide_table_take_cells(client, tmp_path):
    rng = np.random.default_rng(0)
    topics = rng.integers(12, size=3500)
    matrix = rng.normal(0, 0.8, (12, 60))[topics] + rng.normal(size=(3500, 60))
    table = pl.DataFrame(matrix).with_columns(y=topics % 3)
    falk = FaLKSVC(n_neighbors=150, probability=True, random_state=0)
    model = fit(client, tmp_path, table[:3000], falk)
    shards = [shards_of(model).read(shard) for shard in range(model.n_shards_)]
    assert len(shards) > 1
    assert all(isinstance(shard, CellPredictor) for shard in shards)
    assert log_loss(topics[3000:] % 3, model.predict_proba(table[3000:].drop("y"))) < 0.2
    with pytest.raises(InputError, match="break_ties"):
        fit(client, tmp_path, table, FaLKSVC(break_ties=False))
    for kernel in "precomputed", np.inner:
        with pytest.raises(InputError, match="only built-in kernels"):
            fit(client, tmp_path, table, FaLKSVC(kernel=kernel))
    with pytest.raises(InputError, match="decision_function_shape"):
        fit(client, tmp_path, table, FaLKSVC(decision_function_shape="ovo"))
    with pytest.raises(InputError, match="cannot be cut into shards"):
        fit(client, tmp_path, table, FaLKSVC(cover="exact"))


@pytest.mark.parametrize("probability", [False, True])
def test_shards_share_a_global_model(client, tmp_path, monkeypatch, probability):
    """One weak pattern through all columns, under a low C: no neighbourhood can learn it."""
    # The global model learns from the sample alone, and 1,500 rows cost it over three points.
    monkeypatch.setattr(planning_sample, "_MAX_SAMPLE_ROWS", 4000)
    matrix = np.random.default_rng(0).normal(size=(9000, 40))
    table = pl.DataFrame(matrix).with_columns(y=matrix.sum(axis=1) > 0)
    falk = FaLKSVC(C=0.03, n_neighbors=200, probability=probability, random_state=0)
    model, whole = fit(client, tmp_path, table[:6000], falk), on_one_machine(falk, table[:6000])
    X_test, y_test = table[6000:].drop("y"), table[6000:]["y"].to_numpy()
    assert model.n_shards_ > 1
    assert model.score(X_test, y_test) > max(0.93, whole.score(X_test, y_test) - 0.03)
    if probability:
        assert log_loss(y_test, model.predict_proba(X_test)) < 0.2


def test_a_linear_kernel_gives_one_plane_on_any_number_of_shards(client, tmp_path):
    model = fit(client, tmp_path, board(3000), FaLKSVC(kernel="linear"))
    scores, design = model.decision_function(X), np.column_stack([X.to_numpy(), np.ones(len(X))])
    assert model.n_shards_ > 1
    assert_allclose(design @ np.linalg.lstsq(design, scores)[0], scores, atol=1e-6)


def test_one_shard_is_the_svm_of_one_machine(client, tmp_path):
    table = board(400)
    falk = FaLKSVC(C=3, class_weight={"dark": 2}, tol=1e-6)
    model = fit(client, tmp_path, pl.concat([table, table[:100]]), falk)
    whole = on_one_machine(falk, pl.concat([table, table[:100]]))
    assert (model.n_shards_, model.cut_share_) == (1, 0)
    assert_allclose(model.decision_function(X), whole.decision_function(X), atol=1e-3)
    assert not hasattr(model, "predict_proba")


def test_scaling_gamma_and_class_weights_are_those_of_the_whole_table(client, tmp_path):
    table = board(6000).with_columns(
        a=pl.col("a") ** 3 * 1000, y=(pl.col("a") > 0.8) & (pl.col("y") == "dark")
    )
    falk = make_pipeline(MinMaxScaler(), FaLKSVC(n_neighbors=80, C=0.01, class_weight="balanced"))
    model, whole = fit(client, tmp_path, table, falk), on_one_machine(falk, table)
    assert_allclose(shards_of(model).manifest.features.scalers[0].scale_, whole[0].scale_)
    predictors, expected = map(shards_of(model).read, range(model.n_shards_)), whole[1]._predictor
    largest = []
    for predictor in predictors:
        assert predictor.kernel.gamma == pytest.approx(expected.kernel.gamma)
        largest.append(abs(predictor.models.coefficients).max(initial=0))
    # At this C the rare class's coefficients sit at their bound, C times its weight.
    assert max(largest) == pytest.approx(0.01 * len(table) / (2 * table["y"].sum()), rel=1e-5)
    assert model.classes_.tolist() == [False, True]


def test_shards_of_identical_rows_or_without_a_class(client, tmp_path):
    copies = pl.DataFrame({"a": 50.0, "b": 50.0, "y": ["heap"] * 5000 + ["dark"] * 10})
    rare = pl.DataFrame({"a": [-9.0, -9.1], "b": 0.0, "y": "aardvark"})
    model = fit(client, tmp_path, pl.concat([board(3000), copies, rare]))
    assert model.classes_.tolist() == ["aardvark", "dark", "heap", "light"]
    assert model.shard_rows_.max() == len(copies)
    assert model.predict(np.array([[50, 50], [-9, 0]])).tolist() == ["heap", "aardvark"]
    assert model.predict_proba(X).shape == (len(X), 4)
    assert model.score(X, Y) > 0.87


def test_a_class_without_weight_is_left_out(client, tmp_path):
    table = pl.concat([board(1500), board(500, seed=2).with_columns(y=pl.lit("grey"))])
    model = fit(client, tmp_path, table, clone(FALK).set_params(class_weight={"grey": 0}))
    assert model.classes_.tolist() == ["dark", "light"]
    assert model.shard_rows_.sum() == 1500


def test_borders_that_cut_neighbourhoods_are_reported(client, tmp_path):
    cells = np.random.default_rng(0).random((2000, 30))
    table = pl.DataFrame(cells).with_columns(y=cells[:, 0] > 0.5)
    assert fit(client, tmp_path, table, shard_rows=500).cut_share_ > 0.9


def test_localsvc_takes_an_untidy_table(client, tmp_path):
    table, fresh = untidy(3000), untidy(1000, seed=1)
    table = table.with_columns(y=pl.when(pl.int_range(pl.len()) >= 3).then("y"))
    with pytest.warns(DataWarning) as caught:
        model = fit(client, tmp_path, table, LocalSVC(random_state=0), 800, drop="x")
    said = [str(each.message).split(".")[0] for each in caught]
    assert said == ["Left out 3 rows without a label", "Left out the column 'id' (identifier)"]
    assert model.left_out_ == {"x": "dropped", "id": "identifier"}
    assert model.n_shards_ >= 4
    assert model.shard_rows_.sum() == len(table) - 3
    assert model.score(fresh, fresh["y"]) > 0.96
    assert model.validation_score_ > 0.96
    assert log_loss(fresh["y"], model.predict_proba(fresh)) < 0.1
    assert_array_equal(model.decision_function(fresh).argmax(axis=1) + 7, model.predict(fresh))


def test_localsvc_trains_a_table_that_fits_in_one_shard(client, tmp_path):
    quick = LocalSVC(n_neighbors=100, C=4, gamma=20, metric="euclidean", random_state=0)
    model = fit(client, tmp_path, board(900), quick)
    assert model.shard_rows_.tolist() == [900]
    assert model.score(X, Y) > 0.8


def test_localsvc_is_calibrated_on_rows_that_no_shard_saw(client, tmp_path, monkeypatch):
    monkeypatch.setattr(planning_sample, "_MAX_SAMPLE_ROWS", 3000)
    quick = LocalSVC(n_neighbors=100, C=4, gamma=20, metric="euclidean", random_state=0)
    # Only a table much larger than tuning's sample has such rows, so the workers get small limits.
    defaults = client.run(set_limits, (1000, 1000), (600, 600)).popitem()[1]
    try:
        model = fit(client, tmp_path, board(30_000), quick, 8000)
    finally:
        client.run(set_limits, *defaults)
    assert model.validation_report_["n_rows"] == 600
    assert model.shard_rows_.sum() == 30_000 - 600
    assert model.validation_score_ == pytest.approx(model.score(X, Y), abs=0.03)
    assert model.predict_proba(X).max(axis=1).mean() == pytest.approx(model.score(X, Y), abs=0.03)


@pytest.mark.parametrize("groups", ["ward", None], ids=["near-copies", "copies"])
def test_localsvc_claims_what_it_gets_on_new_groups(client, tmp_path, groups):
    X, y, cases = make_cases(600, 5, jitter=0.01 if groups else 0)
    table = pl.DataFrame({**X, "y": y} | ({"ward": cases} if groups else {}))
    model = fit(client, tmp_path, table, LocalSVC(random_state=0), groups=groups)
    assert model.validation_score_ == pytest.approx(model.score(X_NEW, Y_NEW), abs=0.06)


def test_a_dropped_identifier_still_groups_the_rows(client, tmp_path):
    X, y, cases = make_cases(300, 5, jitter=0.01)
    table = pl.DataFrame({**X, "y": y, "patient_id": cases})
    model = fit(client, tmp_path, table, LocalSVC(settings={}, random_state=0), drop="patient_id")
    assert model.validation_report_["split"] == "whole groups by patient_id"
    assert model.validation_score_ == pytest.approx(model.score(X_NEW, Y_NEW), abs=0.08)
    assert model.left_out_ == {"patient_id": "dropped"}


def test_falksvc_is_calibrated_on_other_groups(client, tmp_path):
    X, y, cases = make_cases(600, 5, jitter=0.01)
    table = pl.DataFrame({**X, "y": y, "ward": cases})
    model = fit(client, tmp_path, table, FALK, groups="ward")
    confidence = model.predict_proba(X_NEW).max(axis=1).mean()
    assert confidence == pytest.approx(model.score(X_NEW, Y_NEW), abs=0.06)


def test_text_dates_and_time_reach_the_shards(client, tmp_path):
    X, y = make_orders(2500)
    table = pl.DataFrame(X.to_dict("list") | {"y": y})
    fit(client, tmp_path, table, LocalSVC(random_state=0), time="ordered")
    model = localsvm.load(tmp_path / "model")
    assert model.validation_report_["split"] == "the latest rows by ordered"
    assert model.score(*make_orders(1000, seed=1)) > 0.87


@pytest.mark.parametrize("global_model", ["kernel", "trees", None])
def test_shards_correct_one_global_model(client, tmp_path, global_model):
    table, settings = board(4000), {"n_neighbors": 100, "residuals": True, "metric": "euclidean"}
    estimator = LocalSVC(global_model=global_model, settings=settings, random_state=0)
    model, whole = fit(client, tmp_path, table, estimator, 1000), on_one_machine(estimator, table)
    assert model.n_shards_ >= 4
    assert [stage["kind"] for stage in model.stages_] == [*filter(None, [global_model]), "local"]
    assert model.best_params_["residuals"] == (global_model == "kernel")
    proba = localsvm.load(tmp_path / "model").predict_proba(X)
    assert log_loss(Y, proba) == pytest.approx(log_loss(Y, whole.predict_proba(X)), abs=0.03)

    QUERIES.write_parquet(tmp_path / "queries.parquet")
    paths = (tmp_path / "model", tmp_path / "queries.parquet")
    cluster.predict(*paths, out=tmp_path / "scored", client=client, proba=True)
    scored = pl.read_parquet(tmp_path / "scored/*.parquet").select("^probability_.*$")
    assert_allclose(scored.to_numpy(), proba, atol=1e-4)


@pytest.mark.filterwarnings("ignore:Left out the column .__index_level_0__")
def test_globs_folders_and_dask_dataframes(client, tmp_path):
    table = board(3000).to_pandas().sample(frac=1, random_state=0)  # With an index to ignore.
    (tmp_path / "parts").mkdir()
    (tmp_path / "parts/_SUCCESS").touch()
    parts = [table[:1000], table[:0], table[1000:]]
    for number, part in enumerate(parts):
        part.to_parquet(tmp_path / f"parts/part.{number}.parquet")
    frame = dd.concat([dd.from_pandas(part, npartitions=1) for part in parts[1:] + parts[:1]])
    for data in (tmp_path / "parts", f"file://{tmp_path}/parts/*.parquet", frame):
        out = f"file://{tmp_path}/model"
        model = cluster.fit(FALK, data, target="Y", out=out, client=client, shard_rows=1000)
        assert model.feature_names_in_.tolist() == ["a", "b"]
        assert model.shard_rows_.sum() == 3000
        assert model.score(X, Y) > 0.87
    assert len(list((tmp_path / "model").iterdir())) == model.n_shards_ + 1


def test_every_row_of_a_dataframe_is_trained_on_once(client, tmp_path):
    table = board(3000)
    data, out = restless(table, tmp_path / "log"), tmp_path / "model"
    model = cluster.fit(FALK, data, target="y", out=out, client=client)
    assert_array_equal(np.sort(shards_of(model).read(0).rows.dense[:, 0]), table["a"].sort())
    assert len([*(tmp_path / "log").iterdir()]) == data.npartitions


def test_a_failed_job_leaves_no_copy_of_a_dataframe(client, tmp_path):
    data, out = restless(board(60), tmp_path / "log"), tmp_path / "model"
    with pytest.raises(InputError, match="absent"):
        cluster.fit(FALK, data, target="absent", out=out, client=client)
    assert not any(path.is_file() for path in out.rglob("*"))


def test_folders_named_after_values_are_a_column(client, tmp_path):
    board(600).to_pandas().to_parquet(tmp_path / "parts", partition_cols=["y"])
    model = cluster.fit(FALK, tmp_path / "parts", target="y", out=tmp_path / "m", client=client)
    assert model.classes_.tolist() == ["dark", "light"]


@pytest.mark.parametrize(
    ("table", "options", "message"),
    [
        (board(200).rename({"y": "why"}), {}, "no column 'y'"),
        (board(200).with_columns(y=pl.lit("dark")), {}, "two classes"),
        (board(2000).with_columns(y="a"), {}, "must hold classes"),
        (board(200).with_columns(c=pl.col("y")), {}, "only numbers, and not 'c'"),
        (pl.concat([board(5000), board(1).with_columns(b=np.nan)]), {}, "'b' contains NaN"),
        (board(200)[:0], {}, "no data rows"),
        (board(200), {"shard_rows": 0}, "shard_rows must be"),
        (board(200), {"estimator": KNNSVC()}, "not KNNSVC"),
        (board(200), {"estimator": FaLKSVC(C=-1)}, "C must be"),
    ],
)
def test_bad_input_is_explained(client, tmp_path, table, options, message):
    with pytest.raises(InputError, match=message):
        fit(client, tmp_path, table, **options)


def test_bad_files_are_explained(client, tmp_path):
    board(200).write_csv(tmp_path / "data.csv")
    write(board(200), tmp_path / "1.parquet")
    write(board(200).drop("b"), tmp_path / "2.parquet")
    for data, out, message in [
        (tmp_path / "data.csv", "model", "Only Parquet"),
        (tmp_path / "none*", "model", "no Parquet file"),
        (tmp_path / "*.parquet", "model", "differ in their columns: 'b'"),
        (board(200), "model", "not a DataFrame"),
        (tmp_path / "1.parquet", "data.csv", "is a file"),
        (tmp_path / "1.parquet", ".", "holds other things"),
    ]:
        with pytest.raises(InputError, match=message):
            cluster.fit(FALK, data, target="y", out=tmp_path / out, client=client)
    assert len(list(tmp_path.iterdir())) == 3


@pytest.mark.filterwarnings("ignore::localsvm.errors.DataWarning")
@pytest.mark.parametrize("seed", range(2))
def test_no_file_of_the_model_holds_a_value_that_occurs_once(client, tmp_path, seed):
    local = LocalSVC(n_neighbors=50, C=1, gamma=1, metric="euclidean", random_state=0)
    estimator = [local, make_pipeline(TableEncoder(), FALK)][seed]
    fit(client, tmp_path, make_personal(seed), estimator, shard_rows=100)
    for path in (tmp_path / "model").iterdir():
        assert_keeps_no_secret(path)
