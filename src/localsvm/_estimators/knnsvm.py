"""kNNSVM (Blanzieri and Melgani): one SVM for each query, on its nearest training rows."""

from collections.abc import Iterator
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import check_random_state

from localsvm._core import (
    Dataset,
    LocalPredictor,
    NeighborStore,
    fold_inner_rows,
    hold_out_queries,
    make_settings,
    read_indices,
)
from localsvm._engine import (
    Cover,
    LocalFolds,
    Rows,
    Runner,
    SampleLists,
    find_neighbors,
    find_other_neighbors,
    score_models,
    train_svms,
)
from localsvm._estimators.base import SVMClassifier
from localsvm._typing import Floats

_CALIBRATION_ROWS = 500
_CALIBRATION_FOLDS = 5


class KNNSVC(SVMClassifier):
    """Trains an exact SVM on each query's neighbours, so the work is in `predict`.

    Parameters
    ----------
    n_neighbors : int, default=50
        How many rows each SVM trains on. With 2 this is 1-NN; with all rows it is `SVC`.
    kernel, C, gamma, gamma_quantile, degree, coef0, tol, class_weight, multi_class, \
probability, n_jobs, verbose, random_state
        As in `FaLKSVC`.

    Attributes
    ----------
    classes_ : ndarray
    support_ : ndarray
        The training rows that a prediction may rest on: all that have weight, or with
        `n_neighbors` of at least n, the support vectors of the one SVM.

    Examples
    --------
    >>> from sklearn.datasets import make_moons
    >>> X, y = make_moons(400, noise=0.1, random_state=0)
    >>> model = KNNSVC(n_neighbors=15, kernel="linear", C=100).fit(X[:300], y[:300])
    >>> model.score(X[300:], y[300:]) > 0.95
    True
    """

    def __init__(
        self,
        *,
        n_neighbors: int = 50,
        kernel: Literal["linear", "poly", "rbf"] = "rbf",
        C: float = 1.0,
        gamma: float | Literal["scale", "auto", "local"] = "scale",
        gamma_quantile: float = 0.5,
        degree: int = 3,
        coef0: float = 0.0,
        tol: float = 1e-3,
        class_weight: dict[Any, float] | Literal["balanced"] | None = None,
        multi_class: Literal["ovo", "ovr"] = "ovo",
        probability: bool = False,
        n_jobs: int | None = -1,
        verbose: int = 0,
        random_state: int | np.random.RandomState | None = None,
    ) -> None:
        self.n_neighbors = n_neighbors
        self.kernel = kernel
        self.C = C
        self.gamma = gamma
        self.gamma_quantile = gamma_quantile
        self.degree = degree
        self.coef0 = coef0
        self.tol = tol
        self.class_weight = class_weight
        self.multi_class = multi_class
        self.probability = probability
        self.n_jobs = n_jobs
        self.verbose = verbose
        self.random_state = random_state

    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Index the rows. If every query will have them all as neighbours, train that SVM now."""
        runner = self._runner()
        data = self._training_set(X, y, sample_weight, runner)
        kernel = self._make_kernel(data, runner)
        settings = make_settings(self.get_params(), kernel, len(data.classes))
        self._memory = NeighborStore(data, kernel, runner)
        self._global: LocalPredictor | None = None
        self.support_ = data.originals
        if self.n_neighbors >= data.n_rows:
            cover = Cover.of_everything(data.n_rows)
            groups = data.groups(cover.neighborhoods)
            bank, support = train_svms(data.rows, data.samples, groups, settings, runner)
            parts = (data.layout, data.rows, kernel, settings.scheme, bank, cover)
            self._global = LocalPredictor.by_centers(*parts, runner)
            self.support_ = data.originals_of(support)
        self._slope = None
        if self.probability:
            self._calibrate(data, self._calibration_trials(data, runner), settings, runner)
        self.classes_ = data.classes
        return self

    def _calibration_trials(self, data: Dataset, runner: Runner) -> LocalFolds:
        rng = check_random_state(self.random_state)
        if self._global:
            everything = data.samples.rows[None]
            return fold_inner_rows(data, everything, data.n_rows, _CALIBRATION_FOLDS, rng)
        k, chosen = int(self.n_neighbors), rng.permutation(data.n_rows)[:_CALIBRATION_ROWS]
        _, neighbors = find_other_neighbors(self._memory.index, chosen, k, runner)
        return hold_out_queries(chosen, neighbors, [k])

    def _class_scores(self, X: Any) -> Iterator[Floats]:
        runner = self._runner()
        k, n_classes = min(int(self.n_neighbors), len(self._memory)), len(self.classes_)
        if self._global:
            batches = self._batches(X, self._global.layout, n_classes, runner)
            return (self._global.score(queries, 1, runner) for queries in batches)
        batches = self._batches(X, self._memory.layout, k * (2 + min(k, n_classes)), runner)
        return (self._solve(queries, k, runner) for queries in batches)

    def _solve(self, queries: Rows, k: int, runner: Runner) -> Floats:
        rows, kernel = self._memory.index.rows, self._memory.kernel
        settings = make_settings(self.get_params(), kernel, len(self.classes_))
        _, neighbors = find_neighbors(self._memory.index, queries, k, runner)
        # In row order, queries with the same neighbours have the same list, and share a solve.
        neighbors.sort(axis=1)
        lists = neighbors.view(f"V{neighbors.itemsize * k}").ravel()
        _, firsts, models = np.unique(lists, return_index=True, return_inverse=True)
        groups = SampleLists.from_table(neighbors[firsts])
        bank, _ = train_svms(rows, self._memory.samples, groups, settings, runner)
        return score_models(bank, rows, kernel, settings.scheme, queries, models[:, None], runner)

    def _saved_state(self) -> dict[str, Any]:
        parts = {"memory": self._memory, "global": self._global}
        return parts | {"slope": self._slope, "support": self.support_}

    def _restore_state(self, state: dict[str, Any]) -> None:
        self._memory, self._global = state["memory"], state["global"]
        self._memory.check_fits(self.n_features_in_, len(self.classes_))
        if self._global is not None:
            self._global.check_fits(self.n_features_in_, len(self.classes_))
        self._restore_slope(state["slope"])
        self.support_ = read_indices(state["support"], 2**62, -1, dtype=np.int64)
