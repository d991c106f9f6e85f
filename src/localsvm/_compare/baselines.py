"""The models that `localsvm compare` runs: ours, and the usual alternatives, each tuned."""

from collections.abc import Callable, Iterable
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.dummy import DummyClassifier
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVC
from sklearn.utils.metaestimators import available_if
from sklearn.utils.sparsefuncs import mean_variance_axis
from threadpoolctl import threadpool_limits

from localsvm._estimators import KernelKNeighborsClassifier, LocalSVC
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

MODEL_NAMES = ("majority", "knn", "svm", "trees", "local-svm", "rule-svm")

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

#: Takes `X`, `y`, a splitter of their rows and a seed, and returns a fitted model.
_Build = Callable[[Any, NDArray[Any], Splitter, int], Any]


def make_baselines(names: Iterable[str], seed: int, use_columns: Any = None) -> dict[str, Any]:
    """Return, for some of `MODEL_NAMES`, unfitted models that take the raw table."""

    def with_encoder(build: _Build) -> Any:
        return make_pipeline(TableEncoder(use_columns=use_columns), _BuiltAtFit(build, seed))

    factories: dict[str, Callable[[], Any]] = {
        "majority": DummyClassifier,
        "knn": lambda: with_encoder(_nearest_neighbors),
        "svm": lambda: with_encoder(_exact_svm),
        "trees": lambda: with_encoder(_boosted_trees),
        "local-svm": lambda: LocalSVC(use_columns=use_columns, random_state=seed),
        "rule-svm": lambda: RuleSVC(use_columns=use_columns, random_state=seed),
    }
    return {name: factories[name]() for name in names}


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


class _BuiltAtFit(ClassifierMixin, BaseEstimator):
    """Builds its model in `fit`, so that the settings can depend on the fold's training rows."""

    def __init__(self, build: _Build, seed: int) -> None:
        self.build, self.seed = build, seed

    def fit(self, X: Any, y: NDArray[Any], groups: Any = None, time: Any = None) -> Self:
        self._stored_columns = stored_columns(X) if sparse.issparse(X) else np.arange(X.shape[1])
        X = self._convert_sparse(X)
        copies = find_copies([X] if sparse.issparse(X) else [*X.T])
        grouping = read_grouping(open_table(X), groups, time).with_copies(copies)
        labels, rng = np.unique(y, return_inverse=True)[1], np.random.RandomState(self.seed)
        with threadpool_limits(1 if len(y) < _MIN_ROWS_FOR_THREADS else None, "openmp"):
            self.model_ = self.build(X, y, Splitter.stratified(labels, rng, grouping), self.seed)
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
        if self.build is _boosted_trees:
            return known.toarray()  # No tree splits on a column that was empty in training.
        # Such columns add the same to every distance, so one number holds them.
        others = X.power(2)
        others.data[np.isin(others.indices, self._stored_columns)] = 0
        X = sparse.hstack([known, sparse.csr_array(np.sqrt(others.sum(axis=1))[:, None])], "csr")
        # LIBSVM takes only 32-bit indices.
        return sparse.csr_array((X.data, *sparse.safely_cast_index_arrays(X)), X.shape)


def _nearest_neighbors(X: Any, y: NDArray[Any], splitter: Splitter, seed: int) -> Any:
    grid = {"n_neighbors": [1, 3, 7, 15, 31, 63]}
    return _grid_search(KernelKNeighborsClassifier(kernel="linear"), grid, splitter, len(y)).fit(
        X, y
    )


def _exact_svm(X: Any, y: NDArray[Any], splitter: Splitter, seed: int) -> Any:
    if sparse.issparse(X):
        variances = mean_variance_axis(take_columns(X, stored_columns(X)), axis=0)[1]
    else:
        variances = X.var(axis=0)
    grid = {"C": [1, 10, 100], "gamma": np.array([0.1, 0.4, 1.5, 6]) / (variances.sum() or 1)}
    return _grid_search(SVC(cache_size=1000), grid, splitter, _MAX_TUNING_ROWS).fit(X, y)


def _boosted_trees(X: Any, y: NDArray[Any], splitter: Splitter, seed: int) -> Any:
    model = HistGradientBoostingClassifier(l2_regularization=1, random_state=seed)
    train, test = splitter.hold_out(max(len(y) // 10, 1))
    if len(y) < _MIN_ROWS_TO_STOP_EARLY or len(np.unique(y[train])) < len(np.unique(y)):
        leaf = min(20, len(y) // 10 + 1)
        return model.set_params(early_stopping=False, min_samples_leaf=leaf).fit(X, y)
    model.set_params(early_stopping=True, max_iter=1000, max_leaf_nodes=63, n_iter_no_change=30)
    return model.fit(X[train], y[train], X_val=X[test], y_val=y[test])


def _grid_search(model: Any, grid: dict[str, Any], splitter: Splitter, max_train: int) -> Any:
    """Return a search on three folds of at most `max_train` rows; on one, for a long table."""
    order = splitter.order
    splits = [
        (order[np.isin(order, train)][:max_train], test[:_MAX_TUNING_ROWS])
        for train, test in splitter.folds(3)
    ]
    return GridSearchCV(
        model, grid, cv=splits[-1:] if len(order) > 2 * _MAX_TUNING_ROWS else splits
    )
