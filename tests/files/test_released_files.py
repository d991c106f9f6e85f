"""Every file that a release wrote must open, and answer as it did then.

Never rewrite a file in saved/. After adding a kind of model, or a format version, add its
recipe below and run `python -m tests.files.test_released_files`, which writes only what is absent.
"""

import json
import re
import subprocess
import sys
from importlib.metadata import version
from itertools import pairwise
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone, is_regressor
from sklearn.datasets import load_iris
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.model_selection import FixedThresholdClassifier
from sklearn.pipeline import make_pipeline

import localsvm as lsvm
from localsvm._core import final_estimator
from localsvm._engine import PackedModels
from localsvm._table import TableEncoder
from localsvm.errors import ModelFileError
from tests.files import customers
from tests.files.customers import SAVED
from tests.tables import make_cases

IRIS = load_iris(as_frame=True)
LABELS = IRIS.target_names[IRIS.target]
TABLE = IRIS.data.assign(
    size=np.where(IRIS.data["sepal length (cm)"] > 6, "long", "short"),
    gappy=IRIS.data["sepal width (cm)"].mask(IRIS.data.index % 7 == 0),
)
SPARSE = sparse.hstack([IRIS.data.to_numpy(), sparse.eye_array(150)], format="csr")
GRAM = rbf_kernel(IRIS.data)
RULES = 'if `petal length (cm)` < 2.5 then "setosa"\nelse "versicolor"'
SEEDED = {"random_state": 0}
BY_HAND = lsvm.RuleSet.parse(customers.RULE_FILE.read_text("utf-8"))
HALF_PLANE = lsvm.RuleSet.parse("if x0 > 0.5 then true\nelse false")
LOCKED = lsvm.RuleSet.parse(f'if `sepal length (cm)` > 7 then "versicolor" locked\n{RULES}')

ALL_STAGES = {
    "stages": ["kernel", "trees", "local"],
    "global_kernel": "laplace_l1",
    "kernel": "laplace_l1",
    "residuals": True,
    "n_neighbors": 60,
}


def make_codes():
    """A number whose exact value decides, though not in any order."""
    rows = np.arange(600)
    return pd.DataFrame({"code": rows % 50, "x": np.sin(rows)}), rows % 50 * 7 % 5 < 2


ON_IRIS = {
    "v1-falk": (lsvm.FaLKSVC(n_neighbors=40, n_blend=2, probability=True, **SEEDED), IRIS.data),
    "v1-falk-centers": (lsvm.FaLKSVC(n_neighbors=40, routing="center", kernel="poly"), IRIS.data),
    "v1-falk-sparse": (lsvm.FaLKSVC(n_neighbors=60, gamma="local", multi_class="ovr"), SPARSE),
    "v1-knnsvm": (lsvm.KNNSVC(n_neighbors=20, kernel="linear"), IRIS.data),
    "v1-knnsvm-global": (lsvm.KNNSVC(n_neighbors=150), IRIS.data),
    "v1-knn": (lsvm.KernelKNeighborsClassifier(kernel="poly", degree=2), IRIS.data),
    "v1-search": (lsvm.LocalGridSearchCV(lsvm.FaLKSVC(), {"C": [1, 9]}, **SEEDED), IRIS.data),
    "v1-pipeline": (make_pipeline(TableEncoder("range"), lsvm.FaLKSVC(n_neighbors=50)), TABLE),
    "v1-profiled": (make_pipeline(TableEncoder("profiled"), lsvm.FaLKSVC()), TABLE),
    "v1-auto": (lsvm.LocalSVC(**SEEDED), TABLE),
    "v1-ripper": (lsvm.RipperClassifier(**SEEDED), TABLE),
    "v1-rule-svm": (lsvm.RuleSVC(lsvm.RuleSet.parse(RULES), tau=0.5, **SEEDED), TABLE),
    "v1-stacked": (lsvm.StackedRuleSVC(lsvm.RuleSet.parse(RULES), tau=0.5, **SEEDED), TABLE),
    "v6-falk-balls": (lsvm.FaLKSVC(n_neighbors=40, cover="balls", break_ties=False), IRIS.data),
    "v6-falk-cells": (
        lsvm.FaLKSVC(n_neighbors=60, cover="cells", probability=True, **SEEDED),
        IRIS.data,
    ),
    "v6-falk-sparse-cells": (lsvm.FaLKSVC(n_neighbors=60, cover="cells", C=10), SPARSE),
    "v6-stages": (lsvm.LocalSVC(settings=ALL_STAGES, **SEEDED), TABLE),
    # Its file holds no rows to explain the trees by.
    "v6-trees-unexplained": (lsvm.LocalSVC(settings={"stages": ["trees"]}, **SEEDED), TABLE),
}
ORDER_TABLE = pd.read_parquet(SAVED / "orders.parquet")
ORDERS = ORDER_TABLE.drop(columns=["price", "returned"]), ORDER_TABLE["returned"]
PRICES = ORDERS[0], ORDER_TABLE["price"]
CUSTOMERS = customers.TABLE, customers.CHURN
RECIPES = {name: (model, X, LABELS) for name, (model, X) in ON_IRIS.items()} | {
    "v1-mixed-auto": (lsvm.LocalSVC(class_weight="balanced", **SEEDED), *CUSTOMERS),
    "v1-mixed-least-squares": (lsvm.LocalSVC(n_neighbors=150, C=0.3, **SEEDED), *CUSTOMERS),
    "v1-mixed-falk": (
        make_pipeline(TableEncoder(), lsvm.FaLKSVC(n_neighbors=200, probability=True, **SEEDED)),
        *CUSTOMERS,
    ),
    "v1-mixed-knnsvm": (
        make_pipeline(TableEncoder(), lsvm.KNNSVC(probability=True, **SEEDED)),
        *CUSTOMERS,
    ),
    "v1-mixed-ripper": (lsvm.RipperClassifier(**SEEDED), *CUSTOMERS),
    "v1-mixed-rule-svm": (lsvm.RuleSVC(BY_HAND, tau=0.2, **SEEDED), *CUSTOMERS),
    "v1-mixed-learned-rules": (
        lsvm.StackedRuleSVC(lsvm.RipperClassifier(max_rules=1), reduced=True, tau=0.3, **SEEDED),
        *CUSTOMERS,
    ),
    "v6-mixed-stages": (lsvm.LocalSVC(settings=ALL_STAGES, **SEEDED), *CUSTOMERS),
    "v6-text-and-dates": (
        lsvm.LocalSVC(settings=ALL_STAGES | {"all_cycles": True}, **SEEDED),
        *ORDERS,
    ),
    "v6-text-rule-svm": (lsvm.RuleSVC(tau=0.3, **SEEDED), *ORDERS),
    "v6-falk-svr": (lsvm.FaLKSVR(n_neighbors=40), IRIS.data, IRIS.target),
    "v6-search-svr": (
        lsvm.LocalGridSearchCV(lsvm.FaLKSVR(), {"C": [1, 9]}, **SEEDED),
        IRIS.data,
        IRIS.target,
    ),
    "v6-compressed-svr": (
        lsvm.LocalSVR(settings=ALL_STAGES | {"target_scaling": "compressed"}, **SEEDED),
        TABLE,
        3.0**IRIS.target,
    ),
    "v6-mixed-local-svr": (lsvm.LocalSVR(**SEEDED), *PRICES),
    "v6-copies": (lsvm.LocalSVC(**SEEDED), *make_cases(100, 3)[:2]),
    "v6-mixed-weighted-ripper": (
        lsvm.RipperClassifier(class_weight="balanced", **SEEDED),
        *CUSTOMERS,
    ),
    "v6-locked": (
        lsvm.RuleSVC(LOCKED, tau=0.5, never=[("versicolor", "setosa")], **SEEDED),
        TABLE,
        LABELS,
    ),
    "v6-threshold": (
        FixedThresholdClassifier(lsvm.LocalSVC(settings={}, **SEEDED), threshold=0.2),
        *CUSTOMERS,
    ),
    "v6-trees": (lsvm.LocalSVC(settings={"stages": ["trees"]}, **SEEDED), TABLE, LABELS),
    "v6-local-svr": (lsvm.LocalSVR(settings={}, **SEEDED), TABLE, IRIS.target - 0.5),
    "v7-falk-landmarks": (lsvm.FaLKSVC(n_neighbors=40, C=0.1, probability=True), IRIS.data, LABELS),
    "v7-falk-sparse": (lsvm.FaLKSVC(n_neighbors=60, C=10), SPARSE, LABELS),
    "v7-falk-linear": (lsvm.FaLKSVR(kernel="linear"), IRIS.data, IRIS.target),
    "v7-falk-sigmoid": (lsvm.FaLKSVC(kernel="sigmoid", gamma=0.01, coef0=-1), IRIS.data, LABELS),
    "v7-falk-precomputed": (lsvm.FaLKSVC(kernel="precomputed", n_neighbors=60), GRAM, LABELS),
    "v7-knn-l1": (lsvm.KernelKNeighborsClassifier(kernel="laplace_l1"), IRIS.data, LABELS),
    "v7-knnsvm-precomputed": (
        lsvm.KNNSVC(kernel="precomputed", n_neighbors=20),
        GRAM[::3, ::3],
        LABELS[::3],
    ),
    "v7-one-class": (lsvm.OneClassSVM(kernel="laplace", nu=0.1), IRIS.data, np.ones(150)),
    "v7-linear-and-codes": (
        lsvm.LocalSVC(settings={"stages": ["linear", "trees"], "find_codes": True}, **SEEDED),
        *make_codes(),
    ),
    # Above 8,000 training rows, the correction is solved on a cover.
    "v1-local-rule-svm": (
        lsvm.RuleSVC(HALF_PLANE, tau=0.2, preprocess=False, **SEEDED),
        *customers.make_plane(11_000),
    ),
}
RULE_FILES = ["v1-by-hand", "v1-vote", "v6-arithmetic"]
MOST_ROWS = 600


def answers(model, X):
    methods = ("predict_proba", "decision_function", "error_probability")
    methods = ("predict", "predict_interval") if is_regressor(model) else methods
    scores = [getattr(model, name)(X[:MOST_ROWS]) for name in methods if hasattr(model, name)]
    return np.column_stack(scores)


def load(name):
    return lsvm.load(SAVED / f"{name}.model")


@pytest.mark.parametrize("name", RECIPES)
def test_a_released_file_answers_as_it_did(name):
    model, (_, X, y) = load(name), RECIPES[name]
    assert (model.score(X, y) if hasattr(model, "score") else np.mean(model.predict(X) == y)) > 0.7
    # Not to the bit: other processors round float32 differently.
    atol = 2e-3
    if name == "v1-knnsvm" and version("numba").startswith("0.61."):
        # It solves as it predicts, and where a bias is not unique, an older LLVM finds another.
        atol = 0.02
    assert_allclose(answers(model, X), np.load(SAVED / f"{name}.npy"), atol=atol)


def test_the_files_hold_the_kinds_of_model_that_they_are_named_for():
    assert load("v1-mixed-least-squares").best_params_.items() >= {
        ("loss", "squared"),
        ("n_neighbors", 150),
    }
    assert [stage["kind"] for stage in load("v6-stages").stages_] == ALL_STAGES["stages"]
    assert load("v7-linear-and-codes").encoder_._codes
    assert "n_neighbors" in load("v1-local-rule-svm").best_params_


@pytest.mark.parametrize(
    "name", [name for name in RECIPES if re.search("v1.*(falk|knn|rip)", name)]
)
def test_a_seeded_fit_predicts_as_the_release_did(name):
    """These follow published methods, so no later tuning may change them."""
    model, X, y = RECIPES[name]
    model = clone(model)
    if "falk" in name:  # The release knew only balls.
        final_estimator(model).set_params(cover="balls")
    assert_array_equal(model.fit(X, y).predict(X), load(name).predict(X))


@pytest.mark.parametrize("name", RECIPES)
def test_saving_a_released_file_again_loses_nothing(name, tmp_path):
    lsvm.save(load(name), tmp_path / "again")
    assert holds(read_content(tmp_path / "again"), read_content(SAVED / f"{name}.model"))


def holds(new, old):
    """Whether all of `old` is in `new`, which may have gained keys."""
    match new, old:
        case {"'members'": (dtype, members), "'starts'": (_, starts)}, (_, list()):
            # Version 1 held the neighbourhoods as a matrix.
            return (dtype, [members[a:b] for a, b in pairwise(starts)]) == old
        case {"'local'": slopes}, (_, list()):
            return slopes == old  # Before there were stages, all slopes were the local models'.
        case {"'stages'": {"object": [_, stages]}}, {"'atlas'": predictor, **rest}:
            local = stages["'models'"]["'local'"]
            return holds(local["'predictor'"], predictor) and holds(new, rest)
        case {"'models'": models, "'layout'": layout}, {"'trees'": _, "'n_blend'": n_blend}:
            # Version 6 had a field for each kind of stage.
            kept = {kind: each.get("'predictor'", each) for kind, each in models.items()}
            dropped = dict.fromkeys(["'kernel'", "'trees'", "'local'"])
            n_blend = models.get("'local'", {}).get("'n_blend'", n_blend)
            return holds(dropped | kept | {"'layout'": layout, "'n_blend'": n_blend}, old)
        case {"'width'": _}, {"'is_skewed'": _, **rest}:
            return holds(new, rest)  # No prediction ever depended on it.
        case (str(), [list(), *_] as rows), (_, [list() as first, *_] as old_rows):
            return [row[: len(first)] for row in rows] == old_rows  # A table may gain columns.
        case dict(), dict():
            return all(key in new and holds(new[key], item) for key, item in old.items())
        case list(), list():
            return len(new) == len(old) and all(map(holds, new, old))
    return new == old


def read_content(path):
    """A model file's values, with each array in place of its number, and dicts in no order."""
    with np.load(path) as archive:
        content = json.loads(archive["manifest.json"])["content"]

        def resolve(value):
            match value:
                case {"array": number}:
                    array = archive[str(number)].astype(content["arrays"][number]["dtype"])
                    if array.dtype.kind == "f":  # NaN would not equal itself.
                        return array.dtype.str, np.where(np.isnan(array), None, array).tolist()
                    return array.dtype.str, array.tolist()
                case {"dict": pairs}:
                    return {repr(key): resolve(item) for key, item in pairs}
                case dict():
                    return {tag: resolve(body) for tag, body in value.items()}
                case list():
                    return [resolve(item) for item in value]
            return value

        return resolve(content["model"])


def rule_answers(name):
    rules = lsvm.RuleSet.parse((SAVED / f"{name}.rules").read_bytes().decode())
    return {"text": str(rules), "fired": "".join(map(str, rules.apply(customers.TABLE)))}


@pytest.mark.parametrize("name", RULE_FILES)
def test_a_released_rule_file_means_what_it_did(name):
    assert rule_answers(name) == json.loads((SAVED / f"{name}.json").read_text("utf-8"))


def test_a_released_fingerprint_still_recognises_its_table():
    rules = load("v1-mixed-ripper").rules_
    with pytest.warns(UserWarning, match="learned from this very table"):
        model = lsvm.RuleSVC(rules, C=1, gamma=1, preprocess=False, **SEEDED).fit(*CUSTOMERS)
    assert not model.guaranteed_


def test_a_new_process_gives_the_same_bits(tmp_path):
    expected = {}
    for name, (model, X) in ON_IRIS.items():
        lsvm.save(model.fit(X, LABELS), tmp_path / name)
        expected[name] = answers(model, X)
    program = f"""
import numpy as np, localsvm
from {__name__} import ON_IRIS, answers
for name, (_, X) in ON_IRIS.items():
    path = {str(tmp_path)!r} + "/" + name
    np.save(path + ".npy", answers(localsvm.load(path), X))
"""
    subprocess.run([sys.executable, "-c", program], check=True, cwd=Path(__file__).parents[2])
    for name, scores in expected.items():
        assert_array_equal(np.load(tmp_path / f"{name}.npy"), scores)


@pytest.mark.parametrize(
    "field",
    [name for name in PackedModels._fields if name not in ("gammas", "biases", "coefficients")],
)
@pytest.mark.parametrize("value", [-2, 10_000])
def test_an_index_out_of_range_is_refused_before_compiled_code_sees_it(tmp_path, field, value):
    model = lsvm.load(SAVED / "v1-falk.model")
    getattr(model._predictor.models, field)[1] = value
    lsvm.save(model, tmp_path / "model")
    with pytest.raises(ModelFileError, match="do not fit"):
        lsvm.load(tmp_path / "model")


@pytest.mark.parametrize("field", ["roots", "labels", "columns", "children"])
@pytest.mark.parametrize("value", [-2, 100_000])
def test_a_tree_out_of_range_is_refused(tmp_path, field, value):
    model = load("v6-trees-unexplained")
    getattr(model._stages.models["trees"].trees, field)[0] = value
    lsvm.save(model, tmp_path / "model")
    with pytest.raises(ModelFileError, match="do not fit"):
        lsvm.load(tmp_path / "model")


@pytest.mark.parametrize(
    "damage",
    [
        lambda model: model._stages.models["trees"].trees.children.fill(0),
        lambda model: model._calibration.slopes.pop("trees"),
        lambda model: setattr(model, "_stages", model._stages.without("kernel")),
        lambda model: setattr(
            model._stages.predictors["local"], "layout", load("v1-falk")._predictor.layout
        ),
    ],
    ids=["a tree in a circle", "no slope", "nothing to correct", "other columns"],
)
def test_stages_that_do_not_fit_together_are_refused(tmp_path, damage):
    damage(model := load("v6-stages"))
    lsvm.save(model, tmp_path / "model")
    with pytest.raises(ModelFileError, match="do not fit"):
        lsvm.load(tmp_path / "model")


def test_a_released_model_has_one_stage_and_can_be_retrained():
    old = load("v1-mixed-least-squares")
    assert [(stage["kind"], stage["weight"]) for stage in old.stages_] == [("local", 1)]
    new = lsvm.LocalSVC(settings=old.best_params_, global_model=None, **SEEDED).fit(*CUSTOMERS)
    same = ("n_neighbors", "C", "kernel", "loss", "scaling")
    assert [new.best_params_[key] for key in same] == [old.best_params_[key] for key in same]
    assert new.validation_score_ == pytest.approx(old.validation_score_, abs=0.04)


if __name__ == "__main__":
    for name, (model, X, y) in RECIPES.items():
        if not (SAVED / f"{name}.model").exists():
            lsvm.save(model.fit(X, y), SAVED / f"{name}.model")
            np.save(SAVED / f"{name}.npy", answers(model, X).astype(np.float32))
    for name in RULE_FILES:
        if not (path := SAVED / f"{name}.json").exists():
            path.write_text(json.dumps(rule_answers(name), indent=1), "utf-8")
