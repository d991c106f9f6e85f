import io
import json
import os
import pickle
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import MaxAbsScaler, MinMaxScaler, RobustScaler, StandardScaler
from sklearn.svm import SVC

import localsvm
from localsvm._persistence import archive as model_archive
from localsvm._persistence.fields import Estimator, Field, Spec
from localsvm._persistence.format import SAVED_CLASSES
from localsvm._persistence.model_file import read_model, write_model
from localsvm._table import TableEncoder
from localsvm.errors import ModelFileError


class Holder(BaseEstimator):
    """The smallest saveable estimator: it keeps whatever it is given."""

    def __init__(self, option=None):
        self.option = option

    def fit(self, X=None, y=(0, 1)):
        self.held_, self.classes_ = X, np.unique(y)
        return self


@pytest.fixture(autouse=True)
def _register_holder(monkeypatch):
    monkeypatch.setitem(
        SAVED_CLASSES, "Holder", (Holder, Estimator(Field("held", Spec(), "held_")))
    )


def to_bytes(model, notes=None):
    write_model(model, file := io.BytesIO(), notes)
    return file.getvalue()


def reloaded(model):
    return read_model(io.BytesIO(to_bytes(model)))[0]


def untidy_table(n=200):
    rng = np.random.default_rng(0)
    return pd.DataFrame(
        {
            "id": [f"C{row}" for row in range(n)],
            "größe": np.where(rng.random(n) < 0.1, np.nan, rng.lognormal(size=n)),
            "colour": rng.choice(["red", "green", "blue"], n),
            "shop": [f"s{shop}" for shop in rng.integers(50, size=n)],
            "since": pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(99, size=n), "D"),
        }
    )


def test_a_new_process_gives_the_same_bits(tmp_path):
    table = untidy_table()
    model = make_pipeline(TableEncoder(), StandardScaler()).fit(table, np.arange(200) % 3)
    localsvm.save(model, tmp_path / "model")
    table.to_pickle(tmp_path / "table")
    script = (
        "import localsvm, pandas, sys; folder = sys.argv[1];"
        "out = localsvm.load(folder + '/model').transform(pandas.read_pickle(folder + '/table'));"
        "sys.stdout.buffer.write(out.tobytes())"
    )
    run = subprocess.run([sys.executable, "-c", script, tmp_path], capture_output=True, check=True)
    assert run.stdout == model.transform(table).tobytes()


@pytest.mark.parametrize("scaler", [StandardScaler, MinMaxScaler, MaxAbsScaler, RobustScaler])
def test_pipelines_with_scalers(scaler, tmp_path):
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(30, 2)), columns=["a", "b"])
    steps = [("skip", "passthrough"), ("scale", scaler())]
    model = Pipeline(steps, memory=str(tmp_path)).set_output(transform="pandas").fit(X)
    loaded = reloaded(model)
    pd.testing.assert_frame_equal(loaded.transform(X), model.transform(X), check_exact=True)
    assert loaded.memory is None


def test_a_sparse_encoder():
    X = sparse.random_array((40, 1000), density=0.01, rng=0, format="csr")
    X.data[0] = np.nan
    model = TableEncoder().fit(X)
    np.testing.assert_array_equal(reloaded(model).transform(X).data, model.transform(X).data)


@pytest.mark.parametrize(
    "option",
    [
        {0: 1.0, 1: 5, "a": None, (1, 2): [3]},
        {np.int64(1): np.float32(0.1), np.str_("é"): np.bool_(True)},
        {"array": 0},
        (1, [2.5, ("x",)]),
        [float("inf"), float("nan"), -0.0, 0.1 + 0.2, 2**70, "\ud800\x00"],
        range(1, 9, 2),
        Path("rules.txt"),
        np.logspace(0, 1, 3),
        np.ma.masked_array([1, 2], [True, False]),
        Holder(option=TableEncoder(scaling="range")),
    ],
    ids=lambda option: type(option).__name__,
)
def test_parameters_keep_their_types(option):
    assert repr(reloaded(Holder(option).fit()).option) == repr(option)


def test_a_random_state_carries_on():
    state = np.random.RandomState(3)
    state.normal()
    assert (
        reloaded(Holder(state).fit()).option.normal(size=3).tolist()
        == state.normal(size=3).tolist()
    )


@pytest.mark.parametrize(
    "labels",
    [
        np.array(["007", "é"]),
        np.array(["no", "yes"], object),
        np.array([b"a", b"b"]),
        np.array([False, True]),
        np.array([-1, 1], np.int8),
        np.array([1, 2**63], np.uint64),
        np.array([0, 1], np.float32),
        np.array(["2020-01-01", "2021-01-01"], "datetime64[D]"),
    ],
    ids=lambda labels: str(labels.dtype),
)
def test_labels_keep_their_dtype(labels):
    np.testing.assert_array_equal(reloaded(Holder().fit(y=labels)).classes_, labels, strict=True)


@pytest.mark.parametrize("dtype", [np.float64, np.float32, np.int64, np.uint64, np.int16])
@pytest.mark.parametrize("last", [0, -0.0, -1, 300, 0.5, 0.1, 1e15 + 1, np.nan])
@pytest.mark.parametrize("order", "CF")
def test_narrowing_loses_no_bit(dtype, last, order):
    array = np.ones((300, 300))
    array[-1, -1] = last
    with np.errstate(invalid="ignore"):
        array = array.astype(dtype, order=order)
    held = reloaded(Holder().fit(array)).held_
    assert (held.dtype, held.strides, held.tobytes()) == (dtype, array.strides, array.tobytes())
    assert held.flags.writeable


def test_files_are_small():
    pixels = np.random.default_rng(0).integers(256, size=100_000).astype(float)
    assert len(to_bytes(Holder().fit([pixels, pixels]))) < 102_000


def test_a_model_of_zeros_is_not_taken_for_a_bomb(monkeypatch):
    monkeypatch.setattr(model_archive, "FREE_BYTES", 1000)
    assert reloaded(Holder().fit(np.zeros(10**6))).held_.shape == (10**6,)


@pytest.mark.parametrize("kind", [sparse.csr_array, sparse.csr_matrix])
def test_sparse_state(kind):
    matrix = kind(np.eye(3, 5))
    held = reloaded(Holder().fit(matrix)).held_
    assert type(held) is kind
    np.testing.assert_array_equal(held.toarray(), matrix.toarray())


def test_notes_travel_through_a_pipe():
    reading, writing = os.pipe()
    with os.fdopen(writing, "wb") as file:
        write_model(Holder().fit(), file, {"target": "churn", "auc": float("nan")})
    with os.fdopen(reading, "rb") as file:
        assert repr(read_model(file)[1]) == "{'target': 'churn', 'auc': nan}"


def test_numpy_opens_the_file_and_saving_is_reproducible(tmp_path):
    localsvm.save(Holder().fit(np.arange(3)), tmp_path / "m.model")
    assert [path.name for path in tmp_path.iterdir()] == ["m.model"]
    assert (tmp_path / "m.model").read_bytes() == to_bytes(Holder().fit(np.arange(3)))
    with np.load(tmp_path / "m.model") as archive:
        assert json.loads(archive["manifest.json"])["version"] == 7
        assert archive["1"].tolist() == [0, 1, 2]


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (Holder(), "not fitted"),
        (make_pipeline(StandardScaler(), Holder().fit()), "StandardScaler is not fitted"),
        (SVC().fit([[0], [1]], [0, 1]), "cannot hold a sklearn.*SVC"),
        (Holder(len).fit(), "cannot hold a builtins"),
        (type("Holder", (Holder,), {})().fit(), "cannot hold"),
        ({"a": 1}, "not a model"),
        ("model.npz", "model comes first"),
    ],
)
def test_a_refusal_leaves_the_old_file(model, message, tmp_path):
    (tmp_path / "m").write_text("old")
    with pytest.raises(ModelFileError, match=message):
        localsvm.save(model, tmp_path / "m")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def test_foreign_files(tmp_path):
    np.savez(npz := io.BytesIO(), a=[1])
    with zipfile.ZipFile(other := io.BytesIO(), "w") as archive:
        archive.writestr("manifest.json", "{}")
    for data in (b"svm_type c_svc\n", pickle.dumps(SVC()), npz.getvalue(), other.getvalue()):
        (tmp_path / "m").write_bytes(data)
        with pytest.raises(ModelFileError, match="/m: it is not a localsvm model"):
            localsvm.load(tmp_path / "m")
    with pytest.raises(FileNotFoundError):
        localsvm.load(tmp_path / "absent")
