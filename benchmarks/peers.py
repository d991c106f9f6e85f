"""Peers that several parts share."""

import logging
from functools import cache
from importlib.util import find_spec
from itertools import product
from typing import Any

import numpy as np
import pandas as pd
from lightgbm import LGBMClassifier, LGBMRegressor, early_stopping
from sklearn.compose import ColumnTransformer, make_column_selector
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.svm import SVC

from benchmarks.cases import Case, Cases
from benchmarks.measure import THREADS, Result, evaluate


def intelex_svc(name: str = "SVC") -> Any:
    """The class of the fastest exact SVM, or None where it does not run."""
    if not find_spec("sklearnex"):
        print("Skipping the exact SVMs: scikit-learn-intelex does not run here.")
        return None
    from sklearnex import svm

    logging.getLogger("sklearnex").setLevel(logging.ERROR)
    return getattr(svm, name)


@cache
def lightgbm_on_covtype(cases: Cases) -> Result:
    """Measured once a run."""
    model = LGBMClassifier(n_estimators=1000, num_leaves=255, n_jobs=THREADS, verbose=-1)
    return evaluate(model, next(cases.each("covtype")).as_arrays(scale=False))


def standardize(case: Case) -> Case:
    """Numbers median-imputed and standardised; categories one-hot."""
    numbers = make_pipeline(SimpleImputer(strategy="median"), StandardScaler())
    categories = OneHotEncoder(handle_unknown="ignore", sparse_output=False)
    columns = [("numbers", numbers, make_column_selector(dtype_include="number"))]
    encoder = ColumnTransformer(columns, remainder=categories).fit(case.X_train)
    train, test = (encoder.transform(X).astype(float) for X in (case.X_train, case.X_test))
    return Case(case.name, train, case.y_train, test, case.y_test)


def as_categories(case: Case) -> Case:
    """For boosted trees: dates as numbers, text as categories, and plain names and labels."""
    table = pd.concat([case.X_train, case.X_test], ignore_index=True)
    for name, column in table.items():
        if column.dtype.kind in "biuf":
            continue
        # localsvm reads dates that are written as text, so the peers must get those as dates too.
        if column.dtype.kind == "M" or column.astype(str).str.fullmatch(r"\d{4}-\d\d-\d\d").all():
            table[name] = pd.to_datetime(column).astype("int64")
        else:
            table[name] = column.astype(object).fillna("missing").astype("category")
    table.columns = [f"x{position}" for position in range(table.shape[1])]
    labels = np.concatenate([case.y_train, case.y_test])
    if labels.dtype.kind != "f":
        labels = np.unique(labels, return_inverse=True)[1]
    n = len(case.y_train)
    return Case(case.name, table[:n], labels[:n], table[n:], labels[n:])


def fit_catboost(X: pd.DataFrame, y: np.ndarray) -> Any:
    from catboost import CatBoostClassifier, CatBoostRegressor

    kind = CatBoostRegressor if y.dtype.kind == "f" else CatBoostClassifier
    model = kind(thread_count=THREADS, verbose=False, allow_writing_files=False)
    return model.fit(X, y, cat_features=list(X.select_dtypes("category")))


def fit_tuned_svm(X: np.ndarray, y: np.ndarray, svm: type = SVC) -> Any:
    """Chosen on up to 4,000 rows against up to 3,000 others, then fitted on all."""
    order = np.random.default_rng(0).permutation(len(y))[:7000]
    train, test = np.split(order, [min(4000, int(0.7 * len(order)))])
    grid = product([1, 10, 100], np.array([0.1, 0.4, 1.5, 6]) / X.var(axis=0).sum())
    models = (svm(C=C, gamma=gamma, cache_size=4000) for C, gamma in grid)
    best = max(models, key=lambda model: model.fit(X[train], y[train]).score(X[test], y[test]))
    return best.fit(X, y)


def fit_lightgbm(X: Any, y: np.ndarray) -> Any:
    test, train = np.split(np.random.default_rng(0).permutation(len(y)), [len(y) // 10])
    is_regression = y.dtype.kind == "f"
    test = test if is_regression else test[np.isin(y[test], y[train])]
    model = (LGBMRegressor if is_regression else LGBMClassifier)(
        n_estimators=1000, num_leaves=63, reg_lambda=1, n_jobs=THREADS, verbose=-1
    )
    stop = early_stopping(30, verbose=False)
    return model.fit(
        X.take(train, axis=0),
        y[train],
        eval_X=X.take(test, axis=0),
        eval_y=y[test],
        callbacks=[stop],
    )
