import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone, is_regressor

import localsvm
from localsvm import FaLKSVR, LocalSVR, cluster
from localsvm._cluster import planning_sample
from localsvm._tuning import sampling as search_sampling
from localsvm.errors import DataWarning, InputError
from tests._cli.commands import succeed
from tests._cluster.tables import fit, set_limits, write


def waves(n, seed=0):
    rng = np.random.default_rng(seed)
    a, b = rng.random((2, n))
    y = 1000 + 100 * np.sin(9 * a) * np.cos(7 * b) + (2 + 20 * a) * rng.normal(size=n)
    return pl.DataFrame({"a": a, "b": b, "y": y})


NEW = waves(3000, seed=1)
X, Y = NEW.drop("y"), NEW["y"].to_numpy()


@pytest.fixture(autouse=True)
def small_samples(monkeypatch):
    """As in a large table, most rows are not in the sample."""
    monkeypatch.setattr(planning_sample, "_MAX_SAMPLE_ROWS", 1500)


def test_one_shard_of_falk_is_one_machine_and_many_are_near_it(client, tmp_path):
    table, falk = waves(6000), FaLKSVR(n_neighbors=150, C=300, epsilon=3)
    whole = clone(falk).fit(table.drop("y"), table["y"])
    for shard_rows, tolerance in (10_000, 0.001), (1000, 0.005):
        model = fit(client, tmp_path, table, falk, shard_rows)
        assert (model.n_shards_ > 1) == (shard_rows == 1000)
        assert model.score(X, Y) == pytest.approx(whole.score(X, Y), abs=tolerance)
    assert is_regressor(model)
    offered = ("classes_", "predict_proba", "decision_function", "predict_interval")
    assert not any(hasattr(model, name) for name in offered)


@pytest.mark.parametrize("has_calibration_set", [False, True])
def test_local_svr_has_intervals_on_any_route(client, tmp_path, has_calibration_set):
    table = waves(24_000 if has_calibration_set else 5000)
    defaults = search_sampling._SAMPLE_ROWS, search_sampling._UNSEEN_ROWS
    client.run(set_limits, *(((400, 400), (700, 1200)) if has_calibration_set else defaults))
    try:
        model = fit(client, tmp_path, table, LocalSVR(random_state=0), shard_rows=4000)
    finally:
        client.run(set_limits, *defaults)
    assert model.n_shards_ > 1
    assert model.score(X, Y) == pytest.approx(model.validation_score_, abs=0.02)
    assert model.score(X, Y) > 0.9
    bounds = model.predict_interval(X)
    covered = (bounds[:, 0] <= Y) & (bounds[:, 1] >= Y)
    assert 0.87 < covered.mean() < 0.95
    assert_array_equal(localsvm.load(tmp_path / "model").predict_interval(X), bounds)

    new, out = write(NEW, tmp_path / "new.parquet", 1000), tmp_path / "out"
    scores = cluster.predict(model, new, out=out, client=client, interval=0.9)
    written = pl.read_parquet(out)
    assert_allclose(written.to_numpy(), np.column_stack([model.predict(X), bounds]))
    assert (scores["r2"], scores["coverage"]) == pytest.approx((model.score(X, Y), covered.mean()))


def test_rows_without_a_target_are_counted_and_infinity_is_refused(client, tmp_path):
    table = waves(500)
    gaps = table.with_columns(y=table["y"].scatter([3, 4], [None, np.nan]))
    with pytest.warns(DataWarning, match="2 rows without a target"):
        assert fit(client, tmp_path, gaps, FaLKSVR()).shard_rows_.sum() == 498
    with pytest.raises(InputError, match="is infinite"):
        fit(client, tmp_path, table.with_columns(y=table["y"].scatter(3, np.inf)), FaLKSVR())


def test_the_command_regresses_fractions(client, tmp_path):
    data, model = write(table := waves(3000), tmp_path / "data.parquet", 700), tmp_path / "model"
    flags = (
        "--model",
        "falk",
        "-k",
        200,
        "--shard-rows",
        1000,
        "--cluster",
        client.scheduler.address,
    )
    summary = succeed("fit", data, "--target", "y", "-o", model, *flags, "--json").json
    assert summary["model"] == "FaLKSVR"
    assert summary["target_spread"]["deviation"] == pytest.approx(table["y"].std(ddof=0))
    assert succeed("predict", model, data, "--json").json["r2"] > 0.9


def test_the_targets_decimal_mark_is_kept_for_later_files(client, tmp_path):
    table = waves(200).with_columns(pl.col("y").round(1).cast(pl.String).str.replace(r"\.", ","))
    flags = ("--model", "falk", "--cluster", client.scheduler.address)
    data, model = write(table, tmp_path / "data.parquet"), tmp_path / "model"
    succeed("fit", data, "--target", "y", "-o", model, *flags)
    (new := tmp_path / "new.csv").write_text("a,b,y\n0,1,1.010\n")
    assert succeed("predict", model, new, "--json").json["mae"] < 200


@pytest.mark.parametrize("dtype", [pl.Float64, pl.String])
def test_fractions_in_a_later_piece_ask_for_regression_too(client, tmp_path, dtype):
    y = pl.Series(np.append(np.arange(200) % 2, np.arange(200) % 40 + 0.5)).cast(dtype)
    table = waves(400).with_columns(y=y)
    (data := tmp_path / "data").mkdir()
    write(table[:200], data / "0.parquet"), write(table[200:], data / "1.parquet")
    flags = ("--model", "falk", "--cluster", client.scheduler.address, "--json")
    summary = succeed("fit", data, "--target", "y", "-o", tmp_path / "model", *flags).json
    assert summary["model"] == "FaLKSVR"


def test_shards_predict_each_segments_mean_without_the_codes(client, tmp_path):
    rng = np.random.default_rng(0)
    a, is_volatile = rng.normal(size=5000), rng.random(5000) < 0.5
    y = 100 * np.exp(a / 2) * rng.lognormal(0, np.where(is_volatile, 0.8, 0.1))
    table = pl.DataFrame(
        {"a": a, "volatile": is_volatile, "y": np.where(rng.random(5000) < 0.05, 9999999, y)}
    )
    svr = LocalSVR(settings={"target_scaling": "compressed"}, random_state=0)
    with pytest.warns(DataWarning, match="taken for a code"):
        model = fit(client, tmp_path, table, svr, 2000)
    predicted = model.predict(table)
    for rows in (is_volatile, ~is_volatile):
        assert predicted[rows].mean() == pytest.approx(y[rows].mean(), rel=0.1)
