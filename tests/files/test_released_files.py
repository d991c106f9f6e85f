"""Every file that a release wrote must open, and answer as it did then.

Never rewrite a file in saved/. After adding a kind of model, or a format version, add its
recipe below and run `python -m tests.files.test_released_files`, which writes only what is absent.
"""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.datasets import load_iris
from sklearn.pipeline import make_pipeline

import localsvm as lsvm
from localsvm._table import TableEncoder
from localsvm.errors import ModelFileError

SAVED = Path(__file__).parent / "saved"

IRIS = load_iris(as_frame=True)
LABELS = IRIS.target_names[IRIS.target]
TABLE = IRIS.data.assign(
    size=np.where(IRIS.data["sepal length (cm)"] > 6, "long", "short"),
    gappy=IRIS.data["sepal width (cm)"].mask(IRIS.data.index % 7 == 0),
)
SPARSE = sparse.hstack([IRIS.data.to_numpy(), sparse.eye_array(150)], format="csr")
RULES = 'if `petal length (cm)` < 2.5 then "setosa"\nelse "versicolor"'
SEEDED = {"random_state": 0}

RECIPES = {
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
}


def answers(model, X):
    methods = ("predict_proba", "decision_function", "error_probability")
    return np.column_stack([getattr(model, name)(X) for name in methods if hasattr(model, name)])


@pytest.mark.parametrize("name", RECIPES)
def test_a_released_file_answers_as_it_did(name):
    model, X = lsvm.load(SAVED / f"{name}.model"), RECIPES[name][1]
    assert model.score(X, LABELS) > 0.8
    # Not to the bit: other processors round float32 differently.
    assert_allclose(answers(model, X), np.load(SAVED / f"{name}.npy"), atol=2e-3)


def test_a_new_process_gives_the_same_bits(tmp_path):
    expected = {}
    for name, (model, X) in RECIPES.items():
        lsvm.save(model.fit(X, LABELS), tmp_path / name)
        expected[name] = answers(model, X)
    program = f"""
import numpy as np, localsvm
from {__name__} import RECIPES, answers
for name, (_, X) in RECIPES.items():
    path = {str(tmp_path)!r} + "/" + name
    np.save(path + ".npy", answers(localsvm.load(path), X))
"""
    subprocess.run([sys.executable, "-c", program], check=True, cwd=Path(__file__).parents[2])
    for name, scores in expected.items():
        assert_array_equal(np.load(tmp_path / f"{name}.npy"), scores)


@pytest.mark.parametrize(
    "field",
    ["origins", "support", "support_starts", "machine_starts", "sides", "term_starts", "places"],
)
@pytest.mark.parametrize("value", [-2, 10_000])
def test_an_index_out_of_range_is_refused_before_compiled_code_sees_it(tmp_path, field, value):
    model = lsvm.load(SAVED / "v1-falk.model")
    getattr(model._atlas.bank, field)[1] = value
    lsvm.save(model, tmp_path / "model")
    with pytest.raises(ModelFileError, match="do not fit"):
        lsvm.load(tmp_path / "model")


if __name__ == "__main__":
    for name, (model, X) in RECIPES.items():
        if not (SAVED / f"{name}.model").exists():
            lsvm.save(model.fit(X, LABELS), SAVED / f"{name}.model")
            np.save(SAVED / f"{name}.npy", answers(model, X).astype(np.float32))
