"""The tables on which the drop-ins meet the exact SVM, prepared as they would be for `SVC`."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.preprocessing import normalize

from benchmarks.cases import Case, Cases
from benchmarks.peers import as_categories, standardize

MAX_TRAINING_ROWS, MAX_TEST_ROWS, MAX_INDICATORS = 60_000, 20_000, 30
TABLES = (
    *("adult", "bank", "movies", "flights", "ijcnn1", "cod_rna", "covtype", "lending"),
    *("letter", "fars", "storms", "elevators", "kin40k", "protein", "hotel"),
)
#: These played no part in the design.
UNSEEN = ("bank", "flights", "cod_rna", "lending", "storms", "protein", "hotel")


def drop_in_cases(cases: Cases) -> Iterator[Case]:
    for case in cases.each(*TABLES):
        yield as_matrix(case)
    for case in cases.each("adult"):
        yield with_few_positives(as_matrix(case))
    for make in MADE_UP:
        yield make().as_float32()


def as_matrix(case: Case) -> Case:
    """Standardised numbers and dates, indicators of the commonest categories, and float32."""
    rng = np.random.default_rng(0)
    train = np.sort(rng.permutation(len(case.y_train))[:MAX_TRAINING_ROWS])
    test = np.sort(rng.permutation(len(case.y_test))[:MAX_TEST_ROWS])
    coded = as_categories(case)
    X_train, X_test = coded.X_train.iloc[train].copy(), coded.X_test.iloc[test].copy()
    for name in X_train.select_dtypes("category"):
        common = X_train[name].value_counts().index[:MAX_INDICATORS]
        if X_train[name].nunique() > MAX_INDICATORS:
            common = common[:-1]  # The last indicator stands for all other values.
        for X in (X_train, X_test):
            X[name] = X[name].astype(str).where(X[name].isin(common), "other")
    for X in (X_train, X_test):
        X[X.select_dtypes(bool).columns] = X.select_dtypes(bool).astype(float)
    y_train, y_test = coded.y_train[train], coded.y_test[test]
    if case.y_train.dtype.kind == "f":
        mean, deviation = case.y_train[train].mean(), case.y_train[train].std()
        y_train, y_test = ((y - mean) / deviation for y in (case.y_train[train], case.y_test[test]))
    return standardize(Case(case.name, X_train, y_train, X_test, y_test)).as_float32()


def with_few_positives(case: Case) -> Case:
    """Only a tenth of the positive training rows stay."""
    is_kept = (case.y_train == 0) | (np.random.default_rng(0).random(len(case.y_train)) < 0.1)
    name = f"{case.name}, few positives"
    return replace(case, name=name, X_train=case.X_train[is_kept], y_train=case.y_train[is_kept])


def _split(name: str, X: Any, y: np.ndarray, n_train: int) -> Case:
    return Case(name, X[:n_train], y[:n_train].astype(int), X[n_train:], y[n_train:].astype(int))


def rare_class() -> Case:
    """3% of the rows, at one end of a noisy direction through 30 columns."""
    rng = np.random.default_rng(1)
    X = rng.normal(size=(50_000, 30))
    score = 2 * X.sum(axis=1) / np.sqrt(30) + rng.normal(size=len(X))
    return _split("rare class", X, score > np.quantile(score, 0.97), 40_000)


def ranking() -> Case:
    """A rare class that can be ranked, but hardly ever predicted."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(50_000, 4))
    return _split("ranking", X, 2.5 * X[:, 0] + rng.logistic(size=len(X)) > 5.5, 40_000)


def diffuse() -> Case:
    """One weak pattern, spread over 50 columns."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(30_000, 50))
    return _split("diffuse", X, X.sum(axis=1) / np.sqrt(50) + rng.normal(size=len(X)) > 0, 20_000)


def sparse_text() -> Case:
    """Texts of 20 words, as TF-IDF. The 400 commonest words decide."""
    rng, n, width = np.random.default_rng(0), 26_000, 20_000
    share = 1 / np.arange(10, width + 10)
    words = rng.choice(width, n * 20, p=share / share.sum())
    X = sparse.csr_matrix((np.log(words + 10.0), words, np.arange(n + 1) * 20), (n, width))
    X.sum_duplicates()
    X = normalize(X)
    score = X @ (rng.normal(size=width) * (np.arange(width) < 400))
    return _split("sparse text", X, score / score.std() + 0.4 * rng.normal(size=n) > 0.8, 16_000)


def sparse_amounts() -> Case:
    """Texts of 40 words at unit length, and a number that is linear in them."""
    rng, n, width = np.random.default_rng(0), 30_000, 20_000
    share = 1 / np.arange(10, width + 10)
    words = rng.choice(width, n * 40, p=share / share.sum())
    X = sparse.csr_matrix((np.ones(n * 40, np.float32), words, np.arange(n + 1) * 40), (n, width))
    X.sum_duplicates()
    X = normalize(X)
    score = X @ rng.normal(size=width)
    y = (score - score.mean()) / score.std() + 0.3 * rng.normal(size=n)
    return Case("sparse amounts", X[:20_000], y[:20_000], X[20_000:], y[20_000:])


def plane() -> Case:
    """The sign of the sum of 300 columns."""
    X = np.random.default_rng(0).normal(size=(38_000, 300))
    return _split("plane", X, X.sum(axis=1) > 0, 28_000)


def quadratic() -> Case:
    """The sign of a random quadratic form in 30 columns, with noise."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(50_000, 30))
    score = np.einsum("ij,ij->i", X @ rng.normal(size=(30, 30)), X)
    score = (score - np.median(score)) / score.std()
    return _split("quadratic", X, score + 0.2 * rng.normal(size=len(X)) > 0, 40_000)


MADE_UP: tuple[Callable[[], Case], ...] = (
    *(rare_class, ranking, diffuse, sparse_text, plane, quadratic),
)
