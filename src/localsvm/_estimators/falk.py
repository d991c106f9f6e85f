"""FaLK-SVM (Segata and Blanzieri): local SVMs trained ahead, on a cover of the training rows."""

import math
from collections.abc import Iterator
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted

from localsvm._core import Dataset, fit_local_models, fit_slope, fold_owned_rows
from localsvm._engine import Cover, LocalFolds
from localsvm._estimators.base import CALIBRATION_FOLDS, SVMClassifier, calibration_scores
from localsvm._typing import Floats, Ints, Longs, Seed
from localsvm.errors import InputError

# The calibration is one number, for which the rows of this many models are plenty.
_CALIBRATION_MODELS = 64


def calibration_folds(
    data: Dataset, cover: Cover, rng: np.random.RandomState, share: float = 1.0
) -> LocalFolds:
    """Folds of the rows of a few models. `share` is the part of the whole table that `data` is."""
    models = rng.permutation(len(cover.neighborhoods))[: math.ceil(share * _CALIBRATION_MODELS)]
    return fold_owned_rows(data, cover, models, CALIBRATION_FOLDS, rng)


class FaLKSVC(SVMClassifier):
    """A kernel SVM for large data, made of many small ones. Like `SVC`, it does not scale X.

    Parameters
    ----------
    n_neighbors : int, default=1000
        How many distinct rows each local model trains on. With all rows, this is `SVC`.
    coverage : float, default=0.5
        The share of those rows, nearest its centre, that a model may be responsible for.
    routing : {"neighbor", "center"}, default="neighbor"
        A query uses the model of its nearest training row, or of its nearest centre. The latter
        is faster and smaller, and a little less accurate.
    n_blend : int, default=1
        Average the scores of the models of this many nearest rows, or centres.
    kernel : {"linear", "poly", "rbf"}, default="rbf"
        The kernel. Neighbours are found in its feature space.
    C : float, default=1.0
        The cost of a training error. Lower values regularise more.
    gamma : float, "scale", "auto" or "local", default="scale"
        The kernel's coefficient. As in `SVC`, "scale" is 1 / (n_features * X.var()) and "auto" is
        1 / n_features. "local" gives each RBF model its own, 1 / (2 d²); see `gamma_quantile`.
    gamma_quantile : float, default=0.5
        With `gamma="local"`, d is this quantile of the distances among a model's rows.
    degree : int, default=3
        The degree of the polynomial kernel.
    coef0 : float, default=0.0
        The constant term of the polynomial kernel.
    tol : float, default=1e-3
        The solver's stopping tolerance.
    class_weight : dict, "balanced" or None, default=None
        A factor on C for each class. "balanced" gives all classes the same total weight.
    multi_class : {"ovo", "ovr"}, default="ovo"
        One class against one, or against the rest.
    probability : bool, default=False
        Calibrate `predict_proba` on held-out rows. No prediction changes.
    n_jobs : int or None, default=-1
        The number of threads; -1 is one for each core. The result does not depend on it.
    verbose : int, default=0
        If positive, show progress on standard error.
    random_state : int, RandomState or None, default=None
        Draws the rows that calibrate probabilities; nothing else is random.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The labels, sorted.
    n_models_ : int
        The number of local models.
    support_ : ndarray of shape (n_support,)
        The training rows that are a support vector of any model, ascending.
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
    >>> from sklearn.datasets import load_digits
    >>> X, y = load_digits(return_X_y=True)
    >>> model = FaLKSVC(n_neighbors=200, C=10).fit(X[::2], y[::2])
    >>> model.score(X[1::2], y[1::2]) > 0.97
    True
    """

    def __init__(
        self,
        *,
        n_neighbors: int = 1000,
        coverage: float = 0.5,
        routing: Literal["neighbor", "center"] = "neighbor",
        n_blend: int = 1,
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
        random_state: Seed = None,
    ) -> None:
        self.n_neighbors = n_neighbors
        self.coverage = coverage
        self.routing = routing
        self.n_blend = n_blend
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
        """Cover the rows with neighbourhoods, and train an SVM on each.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_rows, n_features)
            Finite numbers.
        y : array-like of shape (n_rows,)
            The labels.
        sample_weight : array-like of shape (n_rows,), optional
            Each row's weight. A row of weight zero is left out.

        Returns
        -------
        self
        """
        runner = self._runner()
        data = self._read_training(X, y, sample_weight, runner)
        params = self._make_params(data, runner)
        data = data.merge_duplicates(runner)

        self._predictor, cover, support = fit_local_models(data, params, runner)
        self._slope = None
        if self.probability:
            folds = calibration_folds(data, cover, check_random_state(self.random_state))
            self._slope = fit_slope(*calibration_scores(data, folds, params, runner))

        # The neighbourhoods hold distinct rows. An input row without weight maps to -1.
        self._neighborhoods = cover.neighborhoods
        self._row_of_input: Ints = np.full(data.input_rows[-1] + 1, -1, np.int32)
        self._row_of_input[data.input_rows] = data.samples.rows[data.sample_of_input]
        self.support_ = data.input_rows_of(support)
        self.classes_ = data.task.classes
        return self

    @property
    def n_models_(self) -> int:
        """The number of local models."""
        return self._predictor.n_models

    def apply(self, X: ArrayLike) -> Longs:
        """Find the local model that is responsible for each row.

        Parameters
        ----------
        X : table or matrix of shape (n_rows, n_features)
            With the columns that `fit` was given.

        Returns
        -------
        ndarray of shape (n_rows,)
            Model numbers, from 0. With `n_blend`, each row's first.
        """
        check_is_fitted(self, "classes_")
        runner, predictor = self._runner(), self._predictor
        batches = predictor.layout.batches(self._read_queries(X), 4, runner, self._feature_names)
        models = [predictor.route(queries, 1, runner)[:, 0] for queries in batches]
        return np.concatenate(models, dtype=np.int64)

    def neighborhood(self, model: int) -> Longs:
        """List the rows that one local model trained on.

        Parameters
        ----------
        model : int
            The model's number, as `apply` gives it.

        Returns
        -------
        ndarray of shape (n_members,)
            Positions in the training table, copies included: the centre first, then by distance.
        """
        check_is_fitted(self, "classes_")
        if not (isinstance(model, int | np.integer) and 0 <= model < self.n_models_):
            raise InputError(f"The models are numbered 0 to {self.n_models_ - 1}, not {model!r}.")
        members = self._neighborhoods[model]
        ranks = np.full(len(self._row_of_input) + 1, -1)  # The last serves rows without weight.
        ranks[members] = np.arange(len(members))
        ranks = ranks[self._row_of_input]
        rows = np.flatnonzero(ranks >= 0)
        return rows[np.argsort(ranks[rows], kind="stable")]

    def _score_batches(self, X: Any) -> Iterator[Floats]:
        runner, X = self._runner(), self._read_queries(X)
        return self._predictor.score_in_batches(X, int(self.n_blend), runner, self._feature_names)
