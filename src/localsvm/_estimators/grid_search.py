"""Model selection that uses locality, for `FaLKSVC` and `KNNSVC`."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.stats import rankdata
from sklearn.base import BaseEstimator, ClassifierMixin, MetaEstimatorMixin, clone
from sklearn.model_selection import ParameterGrid, check_cv
from sklearn.utils import check_random_state
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from localsvm._core import Dataset, check_arguments, require
from localsvm._engine import Runner
from localsvm._estimators.falk import FaLKSVC
from localsvm._estimators.grid_evaluation import CenterSample, Options, predict_queries
from localsvm._estimators.knnsvm import KNNSVC
from localsvm._typing import Floats, Ints, Longs
from localsvm.errors import InputError

_SEARCHABLE = (
    *("n_neighbors", "C", "gamma", "gamma_quantile", "kernel", "degree", "coef0"),
    *("class_weight", "multi_class", "tol"),
)
_Split = tuple[Longs, Longs]
_Grid = Mapping[str, Sequence[Any]]


def _has_probabilities(search: "LocalGridSearchCV") -> bool:
    return hasattr(getattr(search, "best_estimator_", search.estimator), "predict_proba")


class LocalGridSearchCV(ClassifierMixin, MetaEstimatorMixin, BaseEstimator):
    """Finds the best settings for a local SVM without fitting the whole model for each.

    For `FaLKSVC`, it cross-validates the inner rows of a few neighbourhoods that mix classes,
    trying k in ascending order until the score falls. Those are the hard parts of the data, so the
    scores rank settings but understate accuracy. For `KNNSVC`, it gives `GridSearchCV`'s scores,
    with each query's neighbours and distances shared across the grid.

    Parameters
    ----------
    estimator : FaLKSVC or KNNSVC
    param_grid : dict or list of dicts
        As in `GridSearchCV`, over `n_neighbors` and the SVM's arguments.
    cv : int, default=5
        The number of folds. For `KNNSVC`, also any of scikit-learn's splitters.
    scoring : {"accuracy", "balanced_accuracy"}, default="accuracy"
    n_scored : int, default=5000
        About the most rows on which a setting is judged; beyond that, they are sampled.
    n_jobs, verbose
        As in `FaLKSVC`, for the search; the final fit uses the estimator's own.
    random_state : int, RandomState or None
        Draws the neighbourhoods, their folds and any sample.

    Attributes
    ----------
    best_params_, best_score_, best_index_, best_estimator_
        As in `GridSearchCV`. The estimator is fitted on all rows.
    cv_results_ : dict
        `params`, `param_<name>`, `mean_test_score`, `std_test_score` (over folds, or
        neighbourhoods) and `rank_test_score`. A k that was not reached scores NaN.

    Examples
    --------
    >>> from localsvm.datasets import make_checkerboard
    >>> X, y = make_checkerboard(5000, random_state=0)
    >>> grid = {"n_neighbors": [100, 200], "gamma": [0.01, 100]}
    >>> LocalGridSearchCV(FaLKSVC(C=10), grid, random_state=0).fit(X, y).best_params_["gamma"]
    100
    """

    def __init__(
        self,
        estimator: FaLKSVC | KNNSVC,
        param_grid: _Grid | Sequence[_Grid],
        *,
        cv: Any = 5,
        scoring: Literal["accuracy", "balanced_accuracy"] = "accuracy",
        n_scored: int = 5000,
        n_jobs: int | None = -1,
        verbose: int = 0,
        random_state: int | np.random.RandomState | None = None,
    ) -> None:
        self.estimator = estimator
        self.param_grid = param_grid
        self.cv = cv
        self.scoring = scoring
        self.n_scored = n_scored
        self.n_jobs = n_jobs
        self.verbose = verbose
        self.random_state = random_state

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Score every setting, then fit the best on all rows."""
        check_arguments(self.get_params(deep=False))
        grid = self._read_grid()
        candidates = [self.estimator.get_params() | params for params in grid]
        for options in candidates:
            check_arguments(options)
        runner, rng = Runner(self.n_jobs, self.verbose), check_random_state(self.random_state)
        data = clone(self.estimator)._training_set(X, y, sample_weight, runner)

        if isinstance(self.estimator, FaLKSVC):
            self._record(grid, *self._search_cover(data, candidates, rng, runner))
        else:
            splits = self._split(data, np.asarray(y).ravel())
            self._record(grid, *self._search_queries(data, splits, candidates, rng, runner))
        best = clone(self.estimator).set_params(**self.best_params_)
        self.best_estimator_ = best.fit(X, y, sample_weight)
        for name in ("classes_", "n_features_in_", "feature_names_in_"):
            self.__dict__.pop(name, None)
            if hasattr(best, name):
                setattr(self, name, getattr(best, name))
        return self

    def predict(self, X: ArrayLike) -> NDArray[Any]:
        """As the best estimator's."""
        return self._best().predict(X)

    def decision_function(self, X: ArrayLike) -> Floats:
        """As the best estimator's."""
        return self._best().decision_function(X)

    @available_if(_has_probabilities)  # type: ignore[untyped-decorator]
    def predict_proba(self, X: ArrayLike) -> Floats:
        """As the best estimator's."""
        return np.asarray(self._best().predict_proba(X))

    def _best(self) -> FaLKSVC | KNNSVC:
        check_is_fitted(self, "best_estimator_")
        best: FaLKSVC | KNNSVC = self.best_estimator_
        return best

    def _read_grid(self) -> list[Options]:
        if not isinstance(self.estimator, FaLKSVC | KNNSVC):
            raise InputError(
                f"LocalGridSearchCV tunes FaLKSVC and KNNSVC, not {type(self.estimator).__name__}."
            )
        try:
            grid = list(ParameterGrid(self.param_grid)) or [{}]
        except (TypeError, ValueError) as error:
            raise InputError(str(error)) from None
        if unknown := {name for params in grid for name in params} - set(_SEARCHABLE):
            raise InputError(
                f"A local search cannot judge {', '.join(sorted(unknown))}. "
                f"It takes {', '.join(_SEARCHABLE)}; use GridSearchCV for the rest."
            )
        return grid

    def _search_cover(
        self, data: Dataset, candidates: list[Options], rng: Any, runner: Runner
    ) -> tuple[Floats, Floats]:
        if not isinstance(self.cv, int | np.integer) or self.cv < 2:
            raise InputError(f"For FaLKSVC, cv must be a number of folds above 1, not {self.cv!r}.")
        sample = CenterSample(data, candidates, int(self.cv), self.n_scored, rng, runner)
        sizes = np.array([min(each["n_neighbors"], sample.data.n_rows) for each in candidates])
        means, deviations = np.full((2, len(candidates)), np.nan)
        for size in np.unique(sizes):
            chosen = np.flatnonzero(sizes == size)
            (scored, labels), starts = sample.predict([candidates[number] for number in chosen])
            parts = map(slice, starts[:-1], starts[1:])
            by_center = [self._score(sample.data, scored[at], labels[:, at]) for at in parts]
            means[chosen] = self._score(sample.data, scored, labels)
            deviations[chosen] = np.std(by_center, axis=0)
            if means[chosen].max() < np.nanmax(means):
                break
        return means, deviations

    def _split(self, data: Dataset, y: Any) -> list[_Split]:
        """A splitter numbers the user's rows; those without weight are no longer in `data`."""
        cv = self.cv
        if isinstance(cv, int):  # Stratified folds need a class with a row for each.
            cv = min(cv, max(2, np.bincount(data.samples.labels).max()))

        def kept(rows: Any) -> Longs:
            return np.flatnonzero(np.isin(data.originals, np.arange(len(y))[rows]))

        splits = [(kept(a), kept(b)) for a, b in check_cv(cv, y, classifier=True).split(y, y)]
        if not (splits := [(train, test) for train, test in splits if len(train) and len(test)]):
            raise InputError("cv gives no split with weighted rows on both sides.")
        return splits

    def _search_queries(
        self,
        data: Dataset,
        splits: list[_Split],
        candidates: list[Options],
        rng: Any,
        runner: Runner,
    ) -> tuple[Floats, Floats]:
        most = -(-self.n_scored // len(splits))
        by_fold = []
        for train, test in splits:
            sample = test if len(test) <= most else rng.choice(test, most, replace=False)
            outcome = predict_queries(data, train, sample, candidates, runner)
            by_fold.append(self._score(data, *outcome))
        return np.mean(by_fold, axis=0), np.std(by_fold, axis=0)

    def _score(self, data: Dataset, scored: Ints, predicted: Ints) -> Floats:
        labels, weights = data.samples.labels[scored], data.counts[scored]
        if self.scoring == "balanced_accuracy":
            weights = weights / np.bincount(labels, weights)[labels]
        return np.asarray(np.average(predicted == labels, axis=1, weights=weights))

    def _record(self, grid: list[Options], means: Floats, deviations: Floats) -> None:
        ranks = rankdata(-np.nan_to_num(means.round(12), nan=-1), method="min").astype(np.int32)
        names = sorted({name for params in grid for name in params})
        self.cv_results_ = {
            "params": grid,
            **{f"param_{name}": [params.get(name) for params in grid] for name in names},
            "mean_test_score": means,
            "std_test_score": deviations,
            "rank_test_score": ranks,
        }
        self.best_index_ = int(ranks.argmin())
        self.best_params_, self.best_score_ = grid[self.best_index_], float(means[self.best_index_])

    def _saved_state(self) -> dict[str, Any]:
        kept = ("params", "mean_test_score", "std_test_score")
        return {"best": self.best_estimator_} | {name: self.cv_results_[name] for name in kept}

    def _restore_state(self, state: dict[str, Any]) -> None:
        self.best_estimator_ = state["best"]
        require(isinstance(self.best_estimator_, FaLKSVC | KNNSVC), "search and its best model")
        self._record(state["params"], state["mean_test_score"], state["std_test_score"])
