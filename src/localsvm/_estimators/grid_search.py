"""Model selection that uses locality, for `FaLKSVC`, `FaLKSVR` and `KNNSVC`."""

from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.stats import rankdata
from sklearn.base import BaseEstimator, MetaEstimatorMixin, clone
from sklearn.model_selection import ParameterGrid, check_cv
from sklearn.utils import check_random_state, get_tags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from localsvm._core import (
    Dataset,
    TaskOfEstimatorMixin,
    accuracy,
    balanced_accuracy,
    check_arguments,
    climb,
    is_given,
)
from localsvm._engine import Runner
from localsvm._estimators.falk import BaseFaLK
from localsvm._estimators.falk_svc import FaLKSVC
from localsvm._estimators.falk_svr import FaLKSVR
from localsvm._estimators.grid_evaluation import (
    Arguments,
    Predictions,
    SampledNeighborhoods,
    are_local_only,
    predict_by_fits,
    predict_fold,
    with_first_size,
)
from localsvm._estimators.knnsvm import KNNSVC
from localsvm._estimators.matrix_model import check_kernel
from localsvm._table import Fold, GroupedFitMixin
from localsvm._typing import Floats, Longs, Seed
from localsvm.errors import InputError

_SEARCHABLE = (
    *("n_neighbors", "C", "gamma", "gamma_quantile", "kernel", "degree", "coef0"),
    *("class_weight", "multi_class", "epsilon", "tol"),
)
_SCORINGS = {
    "classifier": ("accuracy", "balanced_accuracy"),
    "regressor": (
        "r2",
        "neg_root_mean_squared_error",
        "neg_mean_squared_error",
        "neg_mean_absolute_error",
    ),
}
_Grid = Mapping[str, Sequence[Any]]


def _offers(method: str) -> Any:
    return available_if(
        lambda search: hasattr(getattr(search, "best_estimator_", search.estimator), method)
    )


class LocalGridSearchCV(GroupedFitMixin, TaskOfEstimatorMixin, MetaEstimatorMixin, BaseEstimator):
    """Finds the best settings for an SVM with far fewer fits than `GridSearchCV`.

    For `FaLKSVC` and `FaLKSVR`, it fits each setting on only as many folds as `n_scored` needs. If
    no setting has a global model or may be exact, it cross-validates the inner rows of a few
    neighbourhoods instead, trying k in ascending order until the score falls. For classes those are
    the hard parts of the data, so the scores rank settings but understate accuracy. For `KNNSVC`,
    it gives `GridSearchCV`'s scores, with each query's neighbours and distances shared across the
    grid.

    Parameters
    ----------
    estimator : FaLKSVC, FaLKSVR or KNNSVC
        Its arguments hold wherever the grid does not set them.
    param_grid : dict or list of dicts
        As in `GridSearchCV`, over `n_neighbors` and the SVM's arguments.
    cv : int, default=5
        The number of folds. For `KNNSVC`, also any of scikit-learn's splitters, which then alone
        decides the folds.
    scoring : str or None, default=None
        What the best setting maximises: "accuracy" or "balanced_accuracy"; for `FaLKSVR`, "r2",
        "neg_root_mean_squared_error", "neg_mean_squared_error" or "neg_mean_absolute_error". None
        is "accuracy" or "r2".
    n_scored : int, default=5000
        About the most rows on which a setting is scored; beyond that, they are sampled.
    n_jobs : int or None, default=-1
        The number of threads for the search. The final fit uses the estimator's own.
    verbose : int, default=0
        If positive, show progress on standard error.
    random_state : int, RandomState or None, default=None
        Draws the neighbourhoods, their folds and any sample.

    Attributes
    ----------
    best_estimator_ : FaLKSVC, FaLKSVR or KNNSVC
        Fitted on all rows, with the best setting.
    best_params_ : dict
        That setting.
    best_score_ : float
        Its mean score.
    best_index_ : int
        Its position in `cv_results_`.
    cv_results_ : dict
        `params`, `param_<name>`, `mean_test_score`, `std_test_score` (over folds, or
        neighbourhoods) and `rank_test_score`. A k that was not reached scores NaN.
    classes_ : ndarray of shape (n_classes,)
        The labels, sorted; only of a classifier.
    n_features_in_ : int
        The number of columns of X.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Their names, if they had any.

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
        estimator: FaLKSVC | FaLKSVR | KNNSVC,
        param_grid: _Grid | Sequence[_Grid],
        *,
        cv: Any = 5,
        scoring: str | None = None,
        n_scored: int = 5000,
        n_jobs: int | None = -1,
        verbose: int = 0,
        random_state: Seed = None,
    ) -> None:
        self.estimator = estimator
        self.param_grid = param_grid
        self.cv = cv
        self.scoring = scoring
        self.n_scored = n_scored
        self.n_jobs = n_jobs
        self.verbose = verbose
        self.random_state = random_state

    @property
    def _inner_estimator(self) -> Any:
        return self.estimator

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        if isinstance(self.estimator, BaseFaLK | KNNSVC):
            tags.input_tags = get_tags(self.estimator).input_tags
        return tags

    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        *,
        groups: Any = None,
        time: Any = None,
    ) -> Self:
        """Score every setting, then fit the best on all rows.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_rows, n_features)
            Finite numbers.
        y : array-like of shape (n_rows,)
            The labels, or the numbers to predict.
        sample_weight : array-like of shape (n_rows,), optional
            Each row's weight. A row of weight zero is left out.
        groups : str or array-like of shape (n_rows,), optional
            A column's name, or each row's group. A group's rows are held out together, and such a
            column is no feature.
        time : str or array-like of shape (n_rows,), optional
            A column's name, or each row's date or number. Held-out rows are the later ones.

        Returns
        -------
        self
        """
        check_arguments(self.get_params(deep=False))
        grid = self._read_grid()
        candidates = [self.estimator.get_params() | params for params in grid]
        for arguments in candidates:
            self.estimator._check_arguments(arguments)
        runner, rng = Runner(self.n_jobs, self.verbose), check_random_state(self.random_state)
        data = clone(self.estimator)._read_training(X, y, sample_weight, runner, groups, time)
        for arguments in candidates:
            check_kernel(arguments["kernel"], data)

        if isinstance(self.estimator, BaseFaLK):
            if not isinstance(self.cv, int | np.integer) or self.cv < 2:
                name = type(self.estimator).__name__
                raise InputError(
                    f"For {name}, cv must be a number of folds above 1, not {self.cv!r}."
                )
            search = self._search_neighborhoods
            if not are_local_only(data, candidates, runner):
                search = self._search_whole_models
            means, stds = search(data, candidates, rng, runner)
        else:
            folds = self._split(data.with_copies_grouped(), np.asarray(y).ravel(), rng)
            means, stds = self._search_folds(data, folds, candidates, rng, runner)
        self._grid, self._means, self._stds = grid, means, stds
        self._publish_results()
        best = clone(self.estimator).set_params(**self.best_params_)
        self.best_estimator_ = best.fit(X, y, sample_weight, groups=groups, time=time)
        for name in ("classes_", "n_features_in_", "feature_names_in_"):
            self.__dict__.pop(name, None)
            if hasattr(best, name):
                setattr(self, name, getattr(best, name))
        return self

    def predict(self, X: ArrayLike) -> NDArray[Any]:
        """Predict each row's class or number with the best estimator.

        Parameters
        ----------
        X : table or matrix of shape (n_rows, n_features)
            With the columns that `fit` was given.

        Returns
        -------
        ndarray of shape (n_rows,)
        """
        return np.asarray(self._best().predict(X))

    @_offers("decision_function")  # type: ignore[untyped-decorator]
    def decision_function(self, X: ArrayLike) -> Floats:
        """Compute the best estimator's raw scores.

        Parameters
        ----------
        X : table or matrix of shape (n_rows, n_features)
            With the columns that `fit` was given.

        Returns
        -------
        ndarray of shape (n_rows, n_classes), or (n_rows,) for two classes
        """
        return np.asarray(self._best().decision_function(X))

    @_offers("predict_proba")  # type: ignore[untyped-decorator]
    def predict_proba(self, X: ArrayLike) -> Floats:
        """Predict probabilities with the best estimator, which needs `probability=True`.

        Parameters
        ----------
        X : table or matrix of shape (n_rows, n_features)
            With the columns that `fit` was given.

        Returns
        -------
        ndarray of shape (n_rows, n_classes)
        """
        return np.asarray(self._best().predict_proba(X))

    def _best(self) -> Any:
        check_is_fitted(self, "best_estimator_")
        return self.best_estimator_

    def _read_grid(self) -> list[Arguments]:
        if not isinstance(self.estimator, BaseFaLK | KNNSVC):
            name = type(self.estimator).__name__
            raise InputError(f"LocalGridSearchCV tunes FaLKSVC, FaLKSVR and KNNSVC, not {name}.")
        scorings = _SCORINGS[get_tags(self.estimator).estimator_type]
        if self.scoring not in (None, *scorings):
            expected = " or ".join(map(repr, scorings))
            raise InputError(f"scoring must be {expected}, not {self.scoring!r}.")
        try:
            grid = list(ParameterGrid(self.param_grid)) or [{}]
        except (TypeError, ValueError) as error:
            raise InputError(str(error)) from None
        searchable = [name for name in _SEARCHABLE if hasattr(self.estimator, name)]
        if unknown := {name for params in grid for name in params} - set(searchable):
            raise InputError(
                f"A local search cannot judge {', '.join(sorted(unknown))}. "
                f"It takes {', '.join(searchable)}; use GridSearchCV for the rest."
            )
        kernels = [params["kernel"] for params in grid if "kernel" in params]
        if kernels and any(map(is_given, [self.estimator.kernel, *kernels])):
            raise InputError(
                "A local search cannot compare a function or a precomputed kernel with others. "
                "Give it to the estimator and leave kernel out of the grid, or use GridSearchCV."
            )
        return grid

    def _search_neighborhoods(
        self, data: Dataset, candidates: list[Arguments], rng: Any, runner: Runner
    ) -> tuple[Floats, Floats]:
        """Each candidate's score, and its deviation over the neighbourhoods; NaN if not reached."""
        candidates = [with_first_size(arguments) for arguments in candidates]
        sample = SampledNeighborhoods(data, candidates, int(self.cv), self.n_scored, rng, runner)
        ks = np.array([min(each["n_neighbors"], sample.data.n_rows) for each in candidates])
        means, stds = np.full((2, len(candidates)), np.nan)

        @cache
        def best_score_at(k: int) -> float:
            chosen = np.flatnonzero(ks == k)
            found, starts = sample.predict([candidates[n] | {"n_neighbors": k} for n in chosen])
            parts = map(slice, starts[:-1], starts[1:])
            by_center = [Predictions(found.samples[at], found.labels[:, at]) for at in parts]
            means[chosen] = self._score(sample.data, found)
            stds[chosen] = np.std([self._score(sample.data, each) for each in by_center], axis=0)
            return float(means[chosen].max())

        best_score_at(ks.min())
        climb(
            ks.min(),
            lambda k: np.unique(ks[ks > k])[:1],
            lambda larger, k: best_score_at(larger) >= best_score_at(k),
        )
        return means, stds

    def _search_whole_models(
        self, data: Dataset, candidates: list[Arguments], rng: Any, runner: Runner
    ) -> tuple[Floats, Floats]:
        """Each candidate's mean score, and its deviation, over the folds that `n_scored` needs."""
        if data.n_rows < 2:
            raise InputError("A search needs at least two rows, but X has n_samples=1.")
        splitter = data.with_copies_grouped().targets.split(rng)
        folds, by_fold = splitter.folds(int(self.cv), self.n_scored), []
        with runner.progress("Searching", len(folds) * len(candidates)) as advance:
            for fold in folds:
                fold = fold._replace(test=fold.test[: self.n_scored])
                found = predict_by_fits(data, fold, candidates, runner.silent(), advance)
                by_fold.append(self._score(data, found))
        return np.mean(by_fold, axis=0), np.std(by_fold, axis=0)

    def _split(self, data: Dataset, y: Any, rng: Any) -> list[Fold]:
        """The user's splitter numbers all rows, but those without weight are not in `data`."""
        cv, groups = self.cv, None
        if isinstance(cv, int) and cv > 1 and data.grouping.matters:
            return data.targets.split(rng).folds(cv)
        if data.grouping.group_name and data.grouping.groups is not None:
            groups = np.zeros(len(y), np.int64)
            groups[data.input_rows] = data.grouping.groups
        if isinstance(cv, int):  # Stratified folds need a class with a row for each.
            cv = min(cv, max(2, np.bincount(data.samples.labels).max()))

        def kept(rows: Any) -> Longs:
            return np.flatnonzero(np.isin(data.input_rows, np.arange(len(y))[rows]))

        try:
            splits = list(check_cv(cv, y, classifier=True).split(y, y, groups))
        except ValueError as error:
            raise InputError(str(error)) from None
        folds = [Fold(kept(train), kept(test)) for train, test in splits]
        if not (folds := [fold for fold in folds if len(fold.train) and len(fold.test)]):
            raise InputError("cv gives no split with weighted rows on both sides.")
        return folds

    def _search_folds(
        self,
        data: Dataset,
        folds: list[Fold],
        candidates: list[Arguments],
        rng: Any,
        runner: Runner,
    ) -> tuple[Floats, Floats]:
        """Each candidate's mean score over the folds, and its deviation."""
        max_rows, by_fold = -(-self.n_scored // len(folds)), []
        for fold in folds:
            if len(fold.test) > max_rows:
                fold = fold._replace(test=rng.choice(fold.test, max_rows, replace=False))
            by_fold.append(self._score(data, predict_fold(data, fold, candidates, runner)))
        return np.mean(by_fold, axis=0), np.std(by_fold, axis=0)

    def _score(self, data: Dataset, found: Predictions) -> Floats:
        task, labels, weights, _ = data.targets.take(found.samples)
        if not task.is_regression:
            metric = balanced_accuracy if self.scoring == "balanced_accuracy" else accuracy
            return np.asarray(metric(labels, found.labels, weights))
        power = 1 if self.scoring == "neg_mean_absolute_error" else 2
        errors: Floats = np.average(abs(found.labels - labels) ** power, axis=-1, weights=weights)
        if self.scoring in (None, "r2"):
            # Against the whole table's variance, since a neighbourhood's own may be tiny.
            variance = np.cov(data.targets.labels, aweights=data.sample_weight, ddof=0)
            return np.asarray(1 - errors / (variance or 1))
        return -(errors**0.5 if self.scoring == "neg_root_mean_squared_error" else errors)

    def _publish_results(self) -> None:
        """Set the attributes that follow from the grid's scores, after a fit or a load."""
        grid, means = self._grid, self._means
        # Rounded, so that equal accuracies tie. An error may be of any size.
        rounded = (means / (np.nanmax(abs(means), initial=0) or 1)).round(12)
        ranks = rankdata(-np.nan_to_num(rounded, nan=-2), method="min").astype(np.int32)
        names = sorted({name for params in grid for name in params})
        self.cv_results_ = {
            "params": grid,
            **{f"param_{name}": [params.get(name) for params in grid] for name in names},
            "mean_test_score": means,
            "std_test_score": self._stds,
            "rank_test_score": ranks,
        }
        self.best_index_ = int(ranks.argmin())
        self.best_params_, self.best_score_ = grid[self.best_index_], float(means[self.best_index_])
