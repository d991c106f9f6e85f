"""The models that `localsvm compare` runs: ours, and the usual alternatives, each tuned."""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn.base import BaseEstimator, is_regressor
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVC, SVR
from sklearn.utils.metaestimators import available_if
from sklearn.utils.sparsefuncs import mean_variance_axis
from threadpoolctl import threadpool_limits

from localsvm._compare.problems import CLASSIFICATION, REGRESSION
from localsvm._core import TaskOfEstimatorMixin
from localsvm._estimators import KernelKNeighborsClassifier, LocalSVC, LocalSVR
from localsvm._rule_svc import RuleSVC
from localsvm._table import (
    Splitter,
    TableEncoder,
    find_copies,
    open_table,
    read_grouping,
    stored_columns,
    take_columns,
)

MODEL_NAMES = {
    "classification": ("majority", "knn", "svm", "trees", "local-svm", "rule-svm"),
    "regression": ("mean", "linear", "knn", "svm", "trees", "local-svm"),
}

# SVC's training time grows at least with the square of the rows.
_MAX_EXACT_SVM_ROWS = 20_000
# A sparse table of this many cells takes 800 MB when it is made dense.
_MAX_DENSE_CELLS = 100_000_000
# Bounds the time of a grid search: the rows that it validates on, and that it trains SVC on.
_MAX_TUNING_ROWS = 2000
# Early stopping holds out a tenth of the rows, too few to go by in a smaller table.
_MIN_ROWS_TO_STOP_EARLY = 1000
# The trees' threads wait for each other at every node. On a busy machine, that costs a small
# table more than the threads gain.
_MIN_ROWS_FOR_THREADS = 50_000
_NEIGHBORS = (1, 3, 7, 15, 31, 63)


class _Rows(NamedTuple):
    """A fold's training rows, and a way to divide them."""

    X: Any
    y: NDArray[Any]
    splitter: Splitter


#: Also takes a seed, and returns a fitted model.
_Build = Callable[[_Rows, int], Any]


def make_baselines(
    names: Iterable[str], seed: int, use_columns: Any = None, regression: bool = False
) -> dict[str, Any]:
    """Return, for some of `MODEL_NAMES`, unfitted models that take the raw table."""

    def with_encoder(build: _Build) -> Any:
        encoder = TableEncoder(use_columns=use_columns, regression=regression)
        return make_pipeline(encoder, _BuiltAtFit(build, seed, regression))

    if regression:
        models = {
            "mean": DummyRegressor(),
            "linear": with_encoder(_ridge),
            "knn": with_encoder(_knn_regressor),
            "svm": with_encoder(_exact_svr),
            "trees": with_encoder(_regression_trees),
            "local-svm": LocalSVR(use_columns=use_columns, random_state=seed),
        }
    else:
        models = {
            "majority": DummyClassifier(),
            "knn": with_encoder(_knn_classifier),
            "svm": with_encoder(_exact_svc),
            "trees": with_encoder(_classification_trees),
            "local-svm": LocalSVC(use_columns=use_columns, random_state=seed),
            "rule-svm": RuleSVC(use_columns=use_columns, random_state=seed),
        }
    return {name: models[name] for name in names}


def find_too_costly(X: Any) -> dict[str, str]:
    """Return, by name, why a model would take too much time or memory on `X`."""
    reasons = {}
    if X.shape[0] > _MAX_EXACT_SVM_ROWS:
        reasons["svm"] = f"an exact SVM is slow on more than {_MAX_EXACT_SVM_ROWS:,} rows"
    if sparse.issparse(X) and X.shape[0] * len(stored_columns(X)) > _MAX_DENSE_CELLS:
        reasons["trees"] = reasons["rule-svm"] = "it would read every zero of a large sparse table"
    return reasons


def _if_model_has(method: str) -> Any:
    return available_if(lambda self: hasattr(self.model_, method))


class _BuiltAtFit(TaskOfEstimatorMixin, BaseEstimator):
    """Builds its model in `fit`, so that the settings can depend on the fold's training rows."""

    def __init__(self, build: _Build, seed: int, regression: bool) -> None:
        self.build, self.seed, self.regression = build, seed, regression
        self._inner_estimator = DummyRegressor() if regression else DummyClassifier()

    def fit(self, X: Any, y: NDArray[Any], groups: Any = None, time: Any = None) -> Self:
        self._stored_columns = stored_columns(X) if sparse.issparse(X) else np.arange(X.shape[1])
        X = self._convert_sparse(X)
        copies = find_copies([X] if sparse.issparse(X) else [*X.T])
        grouping = read_grouping(open_table(X), groups, time).with_copies(copies)
        labels = (REGRESSION if self.regression else CLASSIFICATION).stratify(y)
        splitter = Splitter.stratified(labels, np.random.RandomState(self.seed), grouping)
        with threadpool_limits(1 if len(y) < _MIN_ROWS_FOR_THREADS else None, "openmp"):
            self.model_ = self.build(_Rows(X, y, splitter), self.seed)
        if not self.regression:
            self.classes_ = self.model_.classes_
        return self

    def predict(self, X: Any) -> Any:
        return self.model_.predict(self._convert_sparse(X))

    @_if_model_has("predict_proba")  # type: ignore[untyped-decorator]
    def predict_proba(self, X: Any) -> Any:
        return self.model_.predict_proba(self._convert_sparse(X))

    @_if_model_has("decision_function")  # type: ignore[untyped-decorator]
    def decision_function(self, X: Any) -> Any:
        return self.model_.decision_function(self._convert_sparse(X))

    def _convert_sparse(self, X: Any) -> Any:
        if not sparse.issparse(X):
            return X
        known = take_columns(X, self._stored_columns)
        if self.build in (_classification_trees, _regression_trees):
            return known.toarray()  # No tree splits on a column that was empty in training.
        # Such columns add the same to every distance, so one number holds them.
        others = X.power(2)
        others.data[np.isin(others.indices, self._stored_columns)] = 0
        X = sparse.hstack([known, sparse.csr_array(np.sqrt(others.sum(axis=1))[:, None])], "csr")
        # LIBSVM takes only 32-bit indices.
        return sparse.csr_array((X.data, *sparse.safely_cast_index_arrays(X)), X.shape)


def _ridge(rows: _Rows, seed: int) -> Any:
    return _grid_search(Ridge(), {"alpha": np.logspace(-2, 4, 7)}, rows, len(rows.y))


def _knn_classifier(rows: _Rows, seed: int) -> Any:
    model = KernelKNeighborsClassifier(kernel="linear")
    return _grid_search(model, {"n_neighbors": _NEIGHBORS}, rows, len(rows.y))


def _knn_regressor(rows: _Rows, seed: int) -> Any:
    # scikit-learn's refuses more neighbours than there are rows.
    ks = [k for k in _NEIGHBORS if k <= max(len(rows.y) // 4, 1)]
    return _grid_search(KNeighborsRegressor(), {"n_neighbors": ks}, rows, len(rows.y))


def _exact_svc(rows: _Rows, seed: int) -> Any:
    return _tune_svm(SVC(), rows, 1)


def _exact_svr(rows: _Rows, seed: int) -> Any:
    unit = rows.y.std() or 1
    return _tune_svm(SVR(epsilon=unit / 10, tol=unit / 1000), rows, unit)


def _tune_svm(model: Any, rows: _Rows, unit: float) -> Any:
    if sparse.issparse(X := rows.X):
        variances = mean_variance_axis(take_columns(X, stored_columns(X)), axis=0)[1]
    else:
        variances = X.var(axis=0)
    grid = {
        "C": unit * np.array([1, 10, 100]),
        "gamma": np.array([0.1, 0.4, 1.5, 6]) / (variances.sum() or 1),
    }
    return _grid_search(model.set_params(cache_size=1000), grid, rows, _MAX_TUNING_ROWS)


def _classification_trees(rows: _Rows, seed: int) -> Any:
    return _boost(HistGradientBoostingClassifier(random_state=seed), rows)


def _regression_trees(rows: _Rows, seed: int) -> Any:
    return _boost(HistGradientBoostingRegressor(random_state=seed), rows)


def _boost(model: Any, rows: _Rows) -> Any:
    X, y, splitter = rows
    model.set_params(l2_regularization=1)
    train, test = splitter.hold_out(max(len(y) // 10, 1))
    lacks_class = not is_regressor(model) and len(np.unique(y[train])) < len(np.unique(y))
    if len(y) < _MIN_ROWS_TO_STOP_EARLY or lacks_class:
        leaf = min(20, len(y) // 10 + 1)
        return model.set_params(early_stopping=False, min_samples_leaf=leaf).fit(X, y)
    model.set_params(early_stopping=True, max_iter=1000, max_leaf_nodes=63, n_iter_no_change=30)
    return model.fit(X[train], y[train], X_val=X[test], y_val=y[test])


def _grid_search(model: Any, grid: dict[str, Any], rows: _Rows, max_train: int) -> Any:
    """Return a fitted search, on three folds of at most `max_train` rows; a long table gets one."""
    order = rows.splitter.order
    splits = [
        (order[np.isin(order, train)][:max_train], test[:_MAX_TUNING_ROWS])
        for train, test in rows.splitter.folds(3)
    ]
    splits = splits[-1:] if len(order) > 2 * _MAX_TUNING_ROWS else splits
    scoring = "neg_mean_squared_error" if is_regressor(model) else None
    return GridSearchCV(model, grid, cv=splits, scoring=scoring).fit(rows.X, rows.y)
