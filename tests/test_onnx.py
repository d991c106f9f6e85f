"""ONNX Runtime answers as the model does, for every kind of column, stage and cover."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pandas as pd
import pytest
import skl2onnx
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import preprocessing
from sklearn.base import is_regressor
from sklearn.decomposition import PCA
from sklearn.model_selection import FixedThresholdClassifier
from sklearn.pipeline import make_pipeline

import localsvm
from benchmarks.onnx_runs import answer, make_inputs, open_session
from localsvm import FaLKSVC, FaLKSVR, LocalSVC, LocalSVR, OneClassSVM, to_onnx
from localsvm._core import STAGE_KINDS
from localsvm._table import TableEncoder
from localsvm._table.calendars import CycleEncoder
from localsvm.errors import InputError
from tests._cli.commands import fail, succeed
from tests.files.test_released_files import RECIPES, SAVED, load
from tests.tables import make_cases

pytestmark = pytest.mark.filterwarnings("ignore::localsvm.errors.DataWarning")

METHODS = {"probabilities": "predict_proba", "scores": "decision_function"}


def start(model, **arguments):
    graph = to_onnx(model, **arguments)
    onnx.checker.check_model(graph, full_check=True)
    assert {each.domain for each in graph.opset_import} <= {"", "ai.onnx.ml"}
    return open_session(graph.SerializeToString())


def run(model, X):
    session = start(model)
    return answer(session, make_inputs(session, X))


def assert_same_answers(model, X, border_share=0.0):
    found = run(model, X)
    expected = {
        name: getattr(model, how)(X) for name, how in METHODS.items() if hasattr(model, how)
    }
    if is_regressor(model):
        expected["prediction"] = model.predict(X)
    if hasattr(model, "predict_interval"):
        expected["lower"], expected["upper"] = model.predict_interval(X).T
    assert found.keys() - {"label"} == expected.keys()
    for name, values in expected.items():
        assert found[name].shape == values.shape
        # Log-odds near certainty magnify the engine's own rounding.
        tolerance = 1e-3 if name == "scores" and "probabilities" in found else 1e-4
        is_off = ~np.isclose(found[name], values, rtol=tolerance, atol=tolerance)
        assert is_off.reshape(len(values), -1).any(axis=1).mean() <= border_share, name
    if not is_regressor(model):
        assert np.mean(found["label"] != model.predict(X)) <= border_share


def make_columns(rng, n):
    """Each kind of column, and its effect on the target."""
    shop, code, hours = (
        rng.integers(80, size=n),
        rng.integers(60, size=n),
        rng.integers(9e4, size=n),
    )
    number, flag = rng.normal(size=n), rng.random(n) < 0.4
    colour = rng.choice(["light red", "Green", "blue", None], n)
    when = pd.Series(pd.Timestamp("1964-01-01") + pd.to_timedelta(hours, "h"))
    return {
        "gaps": (np.where(rng.random(n) < 0.1, np.nan, number), number),
        "skewed": (rng.lognormal(5, 2, n), 0),
        "sentinel": (np.where(flag, -999, rng.integers(50, size=n)), 0),
        "flag": (flag, flag),
        "colour": (colour, colour == "blue"),
        "pair": (rng.choice(["left", "right"], n), 0),
        "shop": (np.char.add("shop ", shop.astype(str)), shop % 3),
        "code": (code / 10, 2 * (code * 7 % 5 < 2)),
        "when": (when.mask(rng.random(n) < 0.05), when.dt.day_of_week > 4),
    }


@st.composite
def staged_fits(draw):
    rng = np.random.default_rng(draw(st.integers(0, 1000)))
    columns = make_columns(rng, 900)
    names = draw(st.lists(st.sampled_from(list(columns)), min_size=3, unique=True))
    table = pd.DataFrame({name: columns[name][0] for name in names}).assign(x=rng.normal(size=900))
    signal = sum(columns[name][1] for name in names) + table["x"] + rng.normal(0, 0.3, 900)
    kernels = st.sampled_from(["laplace", "laplace_l1", "rbf"])
    chosen = {
        "stages": draw(st.lists(st.sampled_from(list(STAGE_KINDS)), min_size=1, unique=True)),
        "scaling": draw(st.sampled_from(["robust", "profiled", "standard", "shared"])),
        "global_kernel": draw(kernels),
        "kernel": draw(kernels),
        "residuals": draw(st.booleans()),
        "n_neighbors": draw(st.sampled_from([60, 900])),
        "all_cycles": True,
        "find_codes": True,
    }
    if n_classes := draw(st.sampled_from([0, 2, 4])):
        if draw(st.booleans()):
            chosen |= {"loss": "hinge", "cover": draw(st.sampled_from(["balls", "cells"]))}
        model, y = LocalSVC, pd.qcut(signal, n_classes, labels=[*"abcd"[:n_classes]])
    else:
        chosen["target_scaling"] = draw(st.sampled_from(["standard", "compressed"]))
        model, y = LocalSVR, np.exp(signal / 2)
    return model(settings=chosen, random_state=0).fit(table[:600], y[:600]), table


@given(staged_fits())
@settings(max_examples=40, derandomize=True, deadline=None, database=None)
def test_any_columns_and_stages(fit):
    model, table = fit
    table = table.copy()
    table.loc[600:604, "x"] = [np.nan, np.inf, -np.inf, 1e30, -40]
    for name in {"colour", "pair", "shop"} & set(table):
        table.loc[610:612, name] = ["never seen", None, table[name].dropna().iloc[0].upper()]
    assert_same_answers(model, table[500:], border_share=0.01)


@pytest.mark.parametrize("n_classes", [1, 2, 4])
@pytest.mark.parametrize(
    "arguments",
    [
        {},
        {"n_neighbors": 60},
        {"n_neighbors": 60, "cover": "cells", "global_model": None},
        {"n_neighbors": 900, "cover": "cells", "global_model": None},
        {"n_neighbors": 30, "cover": "balls", "n_blend": 3, "gamma": "local"},
        {"n_neighbors": 60, "cover": "balls", "routing": "center", "kernel": "poly", "coef0": 1},
        {"n_neighbors": 60, "cover": "balls", "kernel": "linear"},
        {"n_neighbors": 60, "cover": "balls", "kernel": "laplace_l1", "global_model": "kernel"},
        {"kernel": "linear"},
        {"kernel": "laplace"},
        {"kernel": "sigmoid", "gamma": 0.01},
    ],
    ids=str,
)
def test_the_drop_ins(rng, arguments, n_classes):
    X = rng.normal(size=(900, 3)) + 1
    y = X[:, 0] * X[:, 1] + X[:, 2]
    if n_classes == 1:
        model = FaLKSVR(**arguments)
    else:
        model, y = FaLKSVC(probability=True, **arguments), pd.qcut(y, n_classes, labels=False)
    assert_same_answers(model.fit(X[:600], y[:600]), X[500:], border_share=0.005)


@pytest.mark.parametrize(
    "arguments", [{"decision_function_shape": "ovo"}, {"break_ties": False}, {"multi_class": "ovr"}]
)
def test_the_ways_to_decide_among_classes(rng, arguments):
    X = rng.normal(size=(600, 2))
    assert_same_answers(FaLKSVC(**arguments).fit(X[:200], rng.integers(5, size=200)), X)


def test_balls_on_a_long_table_with_many_ties(rng):
    X = rng.integers(40, size=(32_000, 3)).astype(float)
    X[:3] = [[900, 0, 0], [901, 0, 0], [-50, 70, 0]]
    y = np.sin(X[:, 0] / 3) + rng.normal(size=len(X))
    model = FaLKSVR(cover="balls", n_neighbors=30).fit(X[:30_000], y[:30_000])
    assert_same_answers(model, np.vstack([X[:10], X[29_000:], 3 * X[-50:]]))


def test_an_empty_batch_gets_an_empty_answer():
    for name in ("v6-compressed-svr", "v6-stages", "v6-copies"):
        found = run(load(name), RECIPES[name][1][:0])
        assert [len(each) for each in found.values()] == [0, 0, 0]


@pytest.mark.parametrize(("unit", "offset"), [(1e-30, 0), (1e30, 0), (1, 1e9)])
def test_numbers_of_any_scale(rng, unit, offset):
    X = rng.normal(size=(500, 3))
    y, X = X[:, 0] * X[:, 1] > 0, unit * X + offset
    assert_same_answers(FaLKSVC(n_neighbors=50, gamma=unit**-2).fit(X[:400], y[:400]), X)


@pytest.mark.parametrize(
    "model",
    [FaLKSVC(), FaLKSVC(n_neighbors=80), OneClassSVM(), LocalSVC(random_state=0), LocalSVR()],
    ids=repr,
)
def test_a_model_of_a_sparse_matrix_takes_dense_rows(rng, model):
    X = sparse.hstack([rng.normal(size=(400, 2)), sparse.random_array((400, 900), rng=rng)], "csr")
    y = (X[:, :300].sum(axis=1) > 1.5).astype(int)
    assert_same_answers(model.fit(X[:300], y[:300]), X[300:])


@pytest.mark.parametrize("name", RECIPES)
def test_a_released_file_exports_or_says_why_not(name):
    model, X = load(name), RECIPES[name][1][:600]
    X = X.to_pandas() if hasattr(X, "to_pandas") else X
    reasons = {
        "knn": "none of the models",
        "rule": "rules",
        "ripper": "rules",
        "stacked": "rules",
        "locked": "rules",
        "text-and": "free text",
        "mixed-local-svr": "free text",
        "precomputed": "precomputed",
    }
    if reason := next((why for word, why in reasons.items() if word in name), None):
        with pytest.raises(InputError, match=reason):
            to_onnx(model)
    elif name == "v6-threshold":
        assert_array_equal(run(model, X)["label"], model.predict(X))
    else:
        # With one decimal, many of iris's neighbours are tied.
        assert_same_answers(model, X, border_share=0.05 if X.shape[0] == 150 else 0.005)


def test_other_models_are_refused_with_the_reason(rng):
    X, y = rng.normal(size=(50, 2)), np.arange(50) % 2
    refused = {
        "function": FaLKSVC(kernel=lambda a, b: a @ b.T).fit(X, y),
        "sharded": localsvm.load(SAVED.parent / "saved_shards" / "falk"),
        "fitted": LocalSVC(),
        "skl2onnx": make_pipeline(PCA(), FaLKSVC()).fit(X, y),
    }
    for reason, model in refused.items():
        with pytest.raises(InputError, match=reason):
            to_onnx(model)


def test_copies_of_training_rows_keep_their_say():
    X, y, _ = make_cases(150, 3)
    model = LocalSVC(random_state=0).fit(X, y)
    assert model.n_remembered_
    assert_same_answers(model, pd.concat([X, make_cases(100, seed=1)[0]]))


def test_a_loading_and_a_drifting_number(rng):
    n = 3000
    table = pd.DataFrame({"segment": rng.choice([*"abc"], n), "x": rng.normal(size=n)})
    table = table.assign(day=np.arange(n) // 5, index=np.arange(n) / 1000 + rng.normal(0, 0.3, n))
    y = rng.lognormal(table["x"] / 2, np.where(table["segment"] == "a", 1.5, 0.2))
    model = LocalSVR(random_state=0).fit(table, y, time="day")
    assert model._loading
    assert model.encoder_._drift_ranges
    assert_same_answers(model, table[::10].assign(index=np.linspace(-3, 9, n // 10)), 0.01)


def test_every_day_of_four_centuries_has_its_place_in_the_calendar():
    days = pd.DataFrame({"when": pd.date_range("1750-01-01", "2200-01-01", freq="23h")})
    encoder = TableEncoder(all_cycles=True).fit(days)
    assert CycleEncoder(encoder._cycles["when"]).width == 8
    model = make_pipeline(encoder, FaLKSVR(kernel="linear"))
    model[-1].fit(encoder.transform(days[::200]), encoder.transform(days[::200]).sum(axis=1))
    assert_same_answers(model, days)


def test_a_category_may_differ_in_spacing_and_case(rng):
    known = np.array([" New  York", "york new", "ab", "AB", "Köln   "])
    chosen = rng.integers(5, size=200)
    model = LocalSVC(random_state=0).fit(pd.DataFrame({"city": known[chosen]}), chosen)
    asked = pd.DataFrame({"city": [*known, "NEW YORK ", "köln", "New", "York York", " ", "Ab"]})
    assert_same_answers(model, asked)
    assert run(model, asked)["label"][:7].tolist() == [0, 1, 2, 3, 4, 0, 4]


@pytest.mark.parametrize(
    "cells",
    [
        ["New\u00a0York", "York New\u00a0", "Ko\u0308ln", "a\t b\u00a0\u00a0c", "\u00a0"],
        ["NA", "?", "007", "7", ""],
        ["Male ", " male", "MALE\u00a0", "f ", ""],
        ["W W L", "L L W", "W L L W", "L  W W L", "W L W"],
        ["Golf 2", "Golf 2.0", "Polo", "4", "5.0"],
        ["1 High St\r\nLeeds", "Leeds\n", "東京\u3000本店", "5\u202fkg", "6\u2009kg"],
    ],
)
def test_a_category_is_known_as_training_spelled_it(cells):
    table, y = pd.DataFrame({"c": cells * 30}), np.arange(150) % 5
    model = LocalSVC(random_state=0).fit(table, y)
    assert_array_equal(run(model, table)["label"], y)
    assert_same_answers(model, pd.DataFrame({"c": [*cells, "New York", "Köln", "mALE", "new"]}))


def test_only_a_lone_number_matches_with_or_without_its_point():
    cells = ["Golf 2.0", "Polo 3", "4", "5.0", "Up"]
    model = LocalSVC(random_state=0).fit(pd.DataFrame({"c": cells * 30}), np.arange(150) % 5)
    asked = ["Golf 2", "Polo 3.0", "golf  2.0", "4.0", " 4.0", "5", "5 ", "Up.0"]
    assert_same_answers(model, pd.DataFrame({"c": asked}))


@pytest.mark.parametrize(
    "classes",
    [
        np.array(["2020-01-01", "2021-01-01"], "datetime64[ns]"),
        np.array(["2020-01-01", "2021-01-01"], "datetime64[us]"),
        np.array([1, 2**63 + 3], np.uint64),
    ],
)
def test_a_class_that_is_no_plain_number_is_a_string_in_label_and_metadata(classes):
    X = np.arange(40.0)[:, None]
    session = start(LocalSVC(random_state=0).fit(X, classes.repeat(20)))
    listed = json.loads(session.get_modelmeta().custom_metadata_map["classes"])
    assert answer(session, {"X": X[[0, -1]]})["label"].tolist() == listed == [*map(str, classes)]


def test_an_input_gives_way_to_an_output_of_its_name(rng):
    table = pd.DataFrame(rng.normal(size=(80, 4)), columns=["label", "label_", "_1.0", "X"])
    model = LocalSVC(random_state=0).fit(table, np.where(table["label"] > 0, "up", "down"))
    metadata = start(model).get_modelmeta().custom_metadata_map
    assert json.loads(metadata["classes"]) == ["down", "up"]
    assert json.loads(metadata["inputs"])[:2] == [
        {"name": "label__", "column": "label", "kind": "number"},
        {"name": "label_", "column": "label_", "kind": "number"},
    ]
    assert_same_answers(model, table)


@pytest.mark.parametrize("positive", [0, 1])
@pytest.mark.parametrize(("model", "threshold"), [(LocalSVC(), 0.8), (FaLKSVC(), 0.7)])
def test_a_threshold_decides_the_label(model, threshold, positive):
    X, y, _ = make_cases(200)
    wrapped = FixedThresholdClassifier(model, threshold=threshold, pos_label=positive).fit(X, y)
    assert np.any(wrapped.predict(X) != wrapped.estimator_.predict(X))
    assert_array_equal(run(wrapped, X)["label"], wrapped.predict(X))


@pytest.mark.parametrize("scaler", ["Standard", "Robust", "MaxAbs", "MinMax"])
def test_a_scaler_before_the_model(scaler):
    X, y, _ = make_cases(200)
    model = make_pipeline(getattr(preprocessing, f"{scaler}Scaler")(), FaLKSVC())
    assert_same_answers(model.fit(5 * X[:100] + 3, y[:100]), 5 * X + 3)


def test_pipelines_within_a_pipeline():
    X, y, _ = make_cases(200)
    first = make_pipeline("passthrough", preprocessing.StandardScaler())
    model = make_pipeline(first, make_pipeline(preprocessing.MinMaxScaler(), FaLKSVC()))
    assert_same_answers(model.fit(X, y), X)


def test_a_row_gets_the_same_answer_in_any_batch_and_nan_gets_none(rng):
    X = rng.normal(size=(700, 3))
    session = start(FaLKSVC(n_neighbors=50).fit(X, X[:, 0] * X[:, 1] > 0))
    whole = answer(session, {"X": X})["scores"]
    for size in (0, 1, 2, 99):
        assert_allclose(answer(session, {"X": X[:size]})["scores"], whole[:size], atol=1e-5)
    X[0, 0] = np.nan
    assert_allclose(answer(session, {"X": X})["scores"], [np.nan, *whole[1:]], atol=1e-5)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(
    "model",
    [FaLKSVC(), FaLKSVC(n_neighbors=50, probability=True), FaLKSVR(), OneClassSVM()],
    ids=repr,
)
def test_skl2onnx_converts_a_whole_pipeline(rng, model, dtype):
    X = rng.normal(size=(400, 5)).astype(dtype)
    y = X[:, 0] if is_regressor(model) else np.where(X[:, 0] * X[:, 1] > 0, "same", "other")
    pipeline = make_pipeline(preprocessing.StandardScaler(), PCA(4), model).fit(X[:300], y[:300])
    graph = skl2onnx.to_onnx(pipeline, X[:1])
    first, *rest = open_session(graph.SerializeToString()).run(None, {"X": X[300:]})
    if is_regressor(model):
        assert_allclose(first[:, 0], pipeline.predict(X[300:]), atol=1e-4)
        return
    assert_array_equal(first, pipeline.predict(X[300:]))
    method = getattr(pipeline, "predict_proba", pipeline.decision_function)
    assert_allclose(rest[0].squeeze(), method(X[300:]), atol=1e-4)


def test_the_command_exports_a_model_that_needs_only_the_runtime_and_numpy(tmp_path):
    model, X = load("v6-local-svr"), RECIPES["v6-local-svr"][1]
    path = tmp_path / "iris.onnx"
    said = succeed("export", SAVED / "v6-local-svr.model", "-o", path, "--interval", 0.8).out
    assert "prediction, lower, upper" in said
    inputs = make_inputs(open_session(path.read_bytes()), X)
    (tmp_path / "rows.json").write_text(json.dumps({k: v.tolist() for k, v in inputs.items()}))
    for package in (np, onnxruntime):
        for folder in Path(package.__file__).parents[1].glob(f"{package.__name__}*"):
            (tmp_path / folder.name).symlink_to(folder)
    script = """
import importlib.util, json, numpy, onnxruntime
assert not any(map(importlib.util.find_spec, ["localsvm", "numba", "onnx", "scipy", "sklearn"]))
rows = {name: numpy.array(cells) for name, cells in json.load(open("rows.json")).items()}
print(onnxruntime.InferenceSession("iris.onnx").run(["upper"], rows)[0].tolist())
"""
    # Without site-packages and PYTHONPATH, only the links in the working folder can be imported.
    command = [sys.executable, "-S", "-E", "-c", script]
    printed = subprocess.run(command, cwd=tmp_path, capture_output=True, check=True).stdout
    assert_allclose(json.loads(printed), model.predict_interval(X, 0.8)[:, 1], atol=1e-4)


@pytest.mark.parametrize("first", [0, 1])
def test_the_command_says_where_a_libsvm_file_s_indices_go(tmp_path, first):
    data, model, graph = (tmp_path / name for name in ("rows.svm", "model", "graph"))
    data.write_text("".join(f"{at // 20} {first}:{at + 1} {first + 1}:1\n" for at in range(40)))
    succeed("fit", data, "--model", "falk", "-o", model)
    assert f"index {first}, and ends in a spare 0" in succeed("export", model, "-o", graph).out
    found = answer(open_session(graph.read_bytes()), {"X": np.array([[1.0, 1, 0], [40, 1, 0]])})
    assert found["label"].astype(int).tolist() == [0, 1]


def test_the_command_refuses_without_writing(tmp_path):
    assert "rules" in fail("export", SAVED / "v1-ripper.model", "-o", tmp_path / "out")
    arguments = ["-o", tmp_path / "out", "--interval", 0.5]
    assert "--interval" in fail("export", SAVED / "v1-auto.model", *arguments)
    assert not list(tmp_path.iterdir())
