"""kNNSVM (Blanzieri and Melgani): one SVM for each query, on its nearest training rows."""

from collections.abc import Iterator
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import check_random_state

from localsvm._core import (
    CALIBRATION_FOLDS,
    Dataset,
    HeldOutScores,
    KernelArgument,
    LocalModelParams,
    LocalPredictor,
    NeighborStore,
    fit_local_models,
    fit_slope,
    fold_inner_rows,
    hold_out_by_fold,
    leave_one_out,
)
from localsvm._engine import (
    IndexLists,
    LocalFolds,
    Rows,
    Runner,
    find_neighbors,
    find_other_neighbors,
    score_models,
    train_svms,
)
from localsvm._estimators.matrix_model import SVMClassifier
from localsvm._typing import Floats, Seed

# Each calibration row costs one SVM. They fit only one slope, so few are enough.
_CALIBRATION_ROWS = 500


class KNNSVC(SVMClassifier):
    """Trains an exact SVM on each query's neighbours, so the work is in `predict`.

    Parameters
    ----------
    n_neighbors : int, default=50
        How many rows each SVM trains on. With 2 this is 1-NN; with all rows it is `SVC`.
    kernel : str or callable, default="rbf"
        As in `FaLKSVC`. Neighbours are found in its feature space; for "sigmoid", which has none,
        they are the Euclidean ones.
    C, gamma, gamma_quantile, degree, coef0, tol : default=1.0, "scale", 0.5, 3, 0.0, 1e-3
        As in `FaLKSVC`.
    multi_class : {"ovo", "ovr"}, default="ovo"
        One class against one, or against the rest.
    class_weight, probability, n_jobs, verbose : default=None, False, -1, 0
        As in `FaLKSVC`.
    random_state : int, RandomState or None, default=None
        Draws the rows that calibrate probabilities; nothing else is random.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The labels, sorted.
    support_ : ndarray of shape (n_support,)
        The training rows that a prediction may rest on: all that have weight, or with
        `n_neighbors` of at least n, the support vectors of the one SVM.
    n_features_in_ : int
        The number of columns of X.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Their names, if they had any.

    Notes
    -----
    `decision_function` gives the SVMs' raw scores, as `SVC`'s does. `predict_proba` needs
    `probability=True`.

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
        kernel: KernelArgument = "rbf",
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
        random_state: Seed = None,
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

    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        *,
        groups: Any = None,
        time: Any = None,
    ) -> Self:
        """Index the rows. If every query will have them all as neighbours, train that SVM now.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_rows, n_features)
            Finite numbers.
        y : array-like of shape (n_rows,)
            The labels.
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
        runner = self._runner()
        data = self._read_training(X, y, sample_weight, runner, groups, time)
        params = self._make_params(data, runner)
        self._store = NeighborStore.from_dataset(data, params.make_kernel(), runner)
        self._global: LocalPredictor | None = None
        self.support_ = data.input_rows
        if params.n_neighbors >= data.n_rows:
            fit = fit_local_models(data, params, runner)
            self._global, self.support_ = fit.predictor, data.input_rows_of(fit.support)
        self._slope = None
        if self.probability:
            data = data.with_copies_grouped()
            folds = self._calibration_folds(data, runner)
            self._slope = fit_slope(*HeldOutScores.of_folds(data, folds, params, runner))
        self.classes_ = data.task.classes
        return self

    def _calibration_folds(self, data: Dataset, runner: Runner) -> LocalFolds:
        rng = check_random_state(self.random_state)
        if data.grouping.matters:
            folds = data.split_rows(rng).folds(CALIBRATION_FOLDS, _CALIBRATION_ROWS)
            chosen = np.concatenate([fold.test[:_CALIBRATION_ROWS] for fold in folds])
            tested = IndexLists.from_table(chosen[None] if self._global else chosen[:, None])
            k = int(self.n_neighbors)
            return hold_out_by_fold(data, tested, folds, k, runner, self._store.kernel)
        if self._global:
            everything = IndexLists.from_table(data.samples.rows[None])
            return fold_inner_rows(data, everything, data.n_rows, CALIBRATION_FOLDS, rng)
        k, chosen = int(self.n_neighbors), rng.permutation(data.n_rows)[:_CALIBRATION_ROWS]
        _, neighbors = find_other_neighbors(self._store.index, chosen, k, runner)
        return leave_one_out(chosen, neighbors, [k])

    def _score_batches(self, X: Any) -> Iterator[Floats]:
        runner, X = self._runner(), self._read_queries(X)
        if self._global:
            return self._global.score_in_batches(X, 1, runner, self._feature_names)
        k = min(int(self.n_neighbors), len(self._store))
        cells_per_row = k * (2 + min(k, len(self.classes_)))
        batches = self._store.layout.batches(X, cells_per_row, runner, self._feature_names)
        return (self._train_and_score(queries, k, runner) for queries in batches)

    def _train_and_score(self, queries: Rows, k: int, runner: Runner) -> Floats:
        store, n_classes = self._store, len(self.classes_)
        _, neighbors = find_neighbors(store.index, queries, k, runner)
        # In row order, queries with the same neighbours have equal lists, and share one SVM.
        neighbors.sort(axis=1)
        keys = neighbors.view(f"V{neighbors.itemsize * k}").ravel()
        _, firsts, model_of_query = np.unique(keys, return_index=True, return_inverse=True)
        lists = IndexLists.from_table(neighbors[firsts])
        # The kernel is that of `fit`, which knew the variance on which gamma may depend.
        params = LocalModelParams(
            C=float(self.C), tol=float(self.tol), multi_class=self.multi_class
        )
        scheme, options = params.make_scheme(n_classes), params.make_options()
        # Splitting would make a query's answer depend on whether it came alone.
        models, *_ = train_svms(
            store.rows,
            store.samples,
            lists,
            store.kernel,
            scheme,
            params.C,
            options,
            runner,
            may_split=False,
        )
        chosen = model_of_query[:, None]
        return score_models(models, store.rows, store.kernel, scheme, queries, chosen, runner)
