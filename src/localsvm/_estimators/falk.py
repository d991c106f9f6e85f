"""FaLK-SVM (Segata and Blanzieri): local SVMs trained ahead, on a cover of the training rows."""

from collections.abc import Iterator
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted

from localsvm._core import HeldOutScores, fit_local_models, fit_slope
from localsvm._estimators.base import SVMClassifier
from localsvm._typing import Floats, Ints, Longs, Seed
from localsvm.errors import InputError


class FaLKSVC(SVMClassifier):
    """A kernel SVM for large data, made of many small ones. Like `SVC`, it does not scale X.

    Parameters
    ----------
    n_neighbors : int, default=1000
        How many distinct rows each local model trains on; for cells, on average. With all rows,
        this is `SVC`.
    cover : {"auto", "balls", "cells"}, default="auto"
        "balls" is the published method: each model trains on a row's nearest rows. "cells" suits
        many dimensions: each row trains the models of its four nearest k-means centres. "auto"
        takes balls where they are cheap, or if `coverage` or `routing` is changed, and otherwise
        cells. It trains one model if that is quicker. If a trial finds that cells would lose
        accuracy, it trains one model too or, on a long table, larger cells. With "cells",
        `coverage` and `routing` have no effect.
    coverage : float, default=0.5
        The share of a ball's rows, nearest its centre, that its model may be responsible for.
    routing : {"neighbor", "center"}, default="neighbor"
        With balls, a query uses the model of its nearest training row, or of its nearest centre.
        The latter is faster and smaller, and a little less accurate.
    n_blend : int, default=1
        Average the scores of the models of this many nearest rows, or centres. Cells blend at least
        six, weighted by nearness, or all but the farthest if there are fewer.
    kernel : {"linear", "poly", "rbf"}, default="rbf"
        The kernel. Balls are found in its feature space, and cells in that of the columns.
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
        One class against one, or against the rest. Cells of more than 64 classes always do the
        latter, which keeps the model small.
    probability : bool, default=False
        Calibrate `predict_proba` on held-out rows. No prediction changes.
    cache_size : float, default=400
        The most megabytes of kernel values that each thread keeps. No result depends on it.
    max_iter : int, default=-1
        The most solver steps for each binary SVM. -1 sets a generous limit by its size.
    shrinking : bool, default=True
        Accepted, as in `SVC`, and has no effect: the solver always works on a few rows at a time.
    decision_function_shape : {"ovr"}, default="ovr"
        As in `SVC`: one column for each class.
    break_ties : bool, default=True
        Among classes with equally many one-against-one votes, predict that of the highest decision
        value. False predicts the first, as `SVC` does by default. Blended scores have no such ties.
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
    cover_ : {"balls", "cells"}
        The kind of cover that was asked for or chosen. A single model is the same in both.
    n_models_ : int
        The number of local models.
    support_ : ndarray of shape (n_support,)
        The training rows that are a support vector of any model, ascending.
    n_iter_ : int
        The most solver steps that any binary SVM took; 0 if an older model file did not record it.
    n_features_in_ : int
        The number of columns of X.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Their names, if they had any.

    Notes
    -----
    `decision_function` gives the SVMs' raw scores, as `SVC`'s does. With several cells and over two
    classes, a class's score is its lowest margin against any other, and not its votes.
    `predict_proba` needs `probability=True`.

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
        cover: Literal["auto", "balls", "cells"] = "auto",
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
        cache_size: float = 400,
        max_iter: int = -1,
        shrinking: bool = True,
        decision_function_shape: Literal["ovr"] = "ovr",
        break_ties: bool = True,
        n_jobs: int | None = -1,
        verbose: int = 0,
        random_state: Seed = None,
    ) -> None:
        self.n_neighbors = n_neighbors
        self.cover = cover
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
        self.cache_size = cache_size
        self.max_iter = max_iter
        self.shrinking = shrinking
        self.decision_function_shape = decision_function_shape
        self.break_ties = break_ties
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
        """Cover the rows with neighbourhoods, and train an SVM on each.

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
        data = data.merge_duplicates(runner)

        fit = fit_local_models(data, params, runner)
        self._predictor, self.cover_, self._slope = fit.predictor, fit.params.cover, None
        if self.probability:
            rng = check_random_state(self.random_state)
            self._slope = fit_slope(*HeldOutScores.of_fit(data, fit, rng, runner))

        # The neighbourhoods hold distinct rows. An input row without weight maps to -1.
        self._neighborhoods = fit.cover.neighborhoods
        self._row_of_input: Ints = np.full(data.input_rows[-1] + 1, -1, np.int32)
        self._row_of_input[data.input_rows] = data.samples.rows[data.sample_of_input]
        self.support_, self.n_iter_ = data.input_rows_of(fit.support), fit.n_iter
        self.classes_ = data.task.classes
        return self

    @property
    def n_models_(self) -> int:
        """The number of local models."""
        return self._predictor.n_models

    def predict(self, X: Any) -> NDArray[Any]:
        """Predict the class of each row: that of the highest score, and of highest probability.

        Parameters
        ----------
        X : table or matrix of shape (n_rows, n_features)
            With the columns that `fit` was given.

        Returns
        -------
        ndarray of shape (n_rows,)
        """
        return super().predict(X) if self.break_ties else self._task.decode(count_votes(self, X))

    def apply(self, X: ArrayLike) -> Longs:
        """Find the local model that is responsible for each row.

        Parameters
        ----------
        X : table or matrix of shape (n_rows, n_features)
            With the columns that `fit` was given.

        Returns
        -------
        ndarray of shape (n_rows,)
            Model numbers, from 0. Where several are blended, the nearest.
        """
        check_is_fitted(self, "classes_")
        runner, predictor = self._runner(), self._predictor
        X, cells_per_row = self._read_queries(X), 4  # Room for a few distances and model numbers.
        batches = predictor.layout.batches(X, cells_per_row, runner, self._feature_names)
        models = [predictor.nearest_model(queries, runner) for queries in batches]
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
            Positions in the training table, copies included, by distance from the centre.
        """
        check_is_fitted(self, "classes_")
        if not (isinstance(model, int | np.integer) and 0 <= model < self.n_models_):
            raise InputError(f"The models are numbered 0 to {self.n_models_ - 1}, not {model!r}.")
        members = self._neighborhoods.members_of(int(model))
        ranks = np.full(len(self._row_of_input) + 1, -1)  # The last serves rows without weight.
        ranks[members] = np.arange(len(members))
        ranks = ranks[self._row_of_input]
        rows = np.flatnonzero(ranks >= 0)
        return rows[np.argsort(ranks[rows], kind="stable")]

    def _score_batches(self, X: Any) -> Iterator[Floats]:
        runner, X = self._runner(), self._read_queries(X)
        return self._predictor.score_in_batches(X, int(self.n_blend), runner, self._feature_names)


def count_votes(model: FaLKSVC, X: Any) -> Floats:
    """Each class's one-vs-one votes, (n_rows, n_classes); its score if the model does not vote."""
    scores, predictor = np.concatenate(list(model._scores(X))), model._predictor
    if predictor.scheme.votes and predictor.count_blended(int(model.n_blend)) == 1:
        # Such a score is the number of votes plus a confidence between -1/3 and 1/3.
        return scores.round()
    return scores
