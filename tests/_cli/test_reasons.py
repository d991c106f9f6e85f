"""`predict --explain` for `LocalSVC` and `LocalSVR`."""

import io

import numpy as np
import pandas as pd
import polars as pl
import pytest

import localsvm
from tests._cli.commands import fail, succeed
from tests.files.customers import SAVED


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(
        {
            "=plan": rng.choice(["=1+1", "plain", "@home"], 200),
            "debt": rng.integers(-9, 9, 200),
            "since": pd.to_datetime(rng.integers(0, 900, 200), unit="D", origin="2020-01-01"),
        }
    )
    y = 30 * (X["=plan"] == "=1+1") + X.debt + (X.since.dt.year - 2020) / 2
    path = tmp_path_factory.mktemp("reasons") / "model"
    settings = {"stages": ["kernel"]}
    localsvm.save(localsvm.LocalSVR(settings=settings, n_jobs=1, random_state=0).fit(X, y), path)
    (path.parent / "new.csv").write_text(
        "=plan,debt,since\n=1+1,-8,2022-05-01\nplain,,2020-02-03\n"
    )
    return path


def test_reasons_are_written_and_text_stays_text(model):
    out = succeed("predict", model, model.parent / "new.csv", "--explain").out
    written = pd.read_csv(io.StringIO(out), dtype=str, keep_default_na=False)
    assert [*written][:7] == [
        *("prediction", "score", "baseline", "from_copies"),
        *("reason_1", "value_1", "contribution_1"),
    ]
    first, second = (
        {row[f"reason_{rank}"]: row[f"value_{rank}"] for rank in range(1, 6)}
        for _, row in written.iterrows()
    )
    assert first == {"'=plan": "'=1+1", "debt": "-8", "since": "2022-05-01", "": ""}
    assert second == {"'=plan": "plain", "debt": "", "since": "2020-02-03", "": ""}


def test_parquet_holds_the_numbers_of_explain(model, tmp_path):
    succeed("predict", model, model.parent / "new.csv", "--explain", "-o", tmp_path / "out.parquet")
    written = pl.read_parquet(tmp_path / "out.parquet")
    told = localsvm.load(model).explain(pd.read_csv(model.parent / "new.csv"))
    assert written.select("^.*_1$").rows()[0] == told[0].reasons[0]
    totals = written.select(pl.sum_horizontal("baseline", "^contribution_.*$")).to_series()
    np.testing.assert_allclose(totals, written["prediction"])


def test_a_classifier_of_the_first_release_is_explained(tmp_path):
    lines = (SAVED / "customers.csv").read_text("utf-8").splitlines(True)
    (tmp_path / "new.csv").write_text("".join(lines[:3]), "utf-8")
    out = succeed("predict", SAVED / "v1-mixed-auto.model", tmp_path / "new.csv", "--explain").out
    assert pd.read_csv(io.StringIO(out)).reason_1.isin(lines[0].strip().split(",")).all()


def test_other_models_are_refused_by_name():
    shards = SAVED.parent / "saved_shards"
    assert "sharded" in fail("predict", shards / "auto", shards / "auto.csv", "--explain")
    assert "--model auto" in fail(
        "predict", SAVED / "v1-falk.model", shards / "auto.csv", "--explain"
    )
