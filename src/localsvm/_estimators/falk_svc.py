"""FaLK-SVM for classes."""

from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray
from scipy.special import softmax
from sklearn.utils import check_random_state

from localsvm._core import (
    Dataset,
    HeldOutScores,
    KernelArgument,
    LocalFit,
    SVMPlan,
    export_labels,
    fit_slope,
    fit_softmax,
    platt_smoothing,
)
from localsvm._engine import Runner
from localsvm._estimators.falk import BaseFaLK
from localsvm._estimators.matrix_model import SVMClassifier
from localsvm._table import has_no_rows
from localsvm._typing import Floats, Seed

# A class that a local model never saw has the lowest confidence, whose sum of margins is infinite.
_MAX_MARGIN_SUM = 20


class FaLKSVC(BaseFaLK, SVMClassifier):
    """A stand-in for `SVC` that is fast on large data. Like `SVC`, it does not scale X.

    It is the exact SVM where that is cheap. Elsewhere it is a coarse global SVM that many small
    local ones correct, and both grow while held-out rows show that this helps.

    Parameters
    ----------
    n_neighbors : int or "auto", default="auto"
        How many distinct rows each local model trains on; for cells, on average. With all rows,
        this is `SVC`. "auto" takes all rows where that costs about a second, and otherwise 1,000,
        or more where those help.
    cover : {"auto", "balls", "cells", "exact"}, default="auto"
        "balls" is the published method: each model trains on a row's nearest rows. With "cells",
        each row trains the models of its four nearest k-means centres. "exact" is one SVM on all
        rows, whatever `n_neighbors` is. "auto" takes cells under a global model. Without one it
        takes balls where they are cheap, or if `coverage` or `routing` is changed.
    global_model : {"auto", "kernel"} or None, default="auto"
        "kernel" puts a global SVM under the local ones, and None does not. "auto" does, unless the
        kernel is too narrow for it to help, or there are over 64 classes. It also leaves it out
        for balls, for `gamma="local"`, and for a linear kernel with a number as `n_neighbors`.
    coverage : float, default=0.5
        The share of a ball's rows, nearest its centre, that its model may be responsible for.
    routing : {"neighbor", "center"}, default="neighbor"
        With balls, a query uses the model of its nearest training row, or of its nearest centre.
        The latter is faster and smaller, and a little less accurate.
    n_blend : int, default=1
        Average the scores of the models of this many nearest rows, or centres. Cells are weighted
        by nearness: they blend at least six or, under a global model, always four.
    kernel : str or callable, default="rbf"
        "linear", "poly", "rbf", "sigmoid", "precomputed" or a function, as in `SVC`; or "laplace"
        or "laplace_l1", exp(-sqrt(gamma) d) of the Euclidean or the L1 distance. A function is
        called on parts of X, from several threads, and the model keeps a reference to X.
    C : float, default=1.0
        The cost of a training error. Lower values regularise more.
    gamma : float, "scale", "auto" or "local", default="scale"
        The kernel's coefficient. As in `SVC`, "scale" is 1 / (n_features * X.var()) and "auto" is
        1 / n_features; "laplace_l1" squares n_features. "local" gives each RBF or Laplace model its
        own, 1 / (2 d²); see `gamma_quantile`.
    gamma_quantile : float, default=0.5
        With `gamma="local"`, d is this quantile of the distances among a model's rows.
    degree : int, default=3
        The degree of the polynomial kernel.
    coef0 : float, default=0.0
        The constant term of the polynomial and sigmoid kernels.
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
    decision_function_shape : {"ovr", "ovo"}, default="ovr"
        As in `SVC`: one column for each class or, on an exact model, for each pair of classes.
    break_ties : bool, default=True
        Among classes with equally many one-against-one votes, predict that of the highest decision
        value. False predicts the first, as `SVC` does by default. Blended scores have no such ties.
    n_jobs : int or None, default=-1
        The number of threads; -1 is one for each core. The result does not depend on it.
    verbose : int, default=0
        If positive, show progress on standard error.
    random_state : int, RandomState or None, default=None
        May draw the rows that calibrate probabilities; nothing else is random.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The labels, sorted.
    cover_ : {"balls", "cells", "exact"}
        The kind of cover that was trained.
    n_models_ : int
        The number of local models.
    support_ : ndarray of shape (n_support,)
        The training rows that are a support vector of any model, ascending; on an exact model,
        class by class.
    coef_, intercept_, dual_coef_, support_vectors_, n_support_
        As in `SVC`, on an exact model. With `multi_class="ovr"` each class has a machine.
    n_iter_ : int
        The most solver steps that any binary SVM took; 0 if an older model file did not record it.
    n_features_in_ : int
        The number of columns of X.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Their names, if they had any.

    Notes
    -----
    `decision_function` gives the SVMs' raw scores, as `SVC`'s does. With over two classes and cells
    without a global model, a class's score is its lowest margin against any other, not its votes.
    `predict_proba` needs `probability=True`.

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> X, y = load_digits(return_X_y=True)
    >>> model = FaLKSVC(n_neighbors=200, C=10).fit(X[::2], y[::2])
    >>> model.score(X[1::2], y[1::2]) > 0.97
    True
    """

    _unweighted_calibration: list[float] | None = None

    def __init__(
        self,
        *,
        n_neighbors: int | Literal["auto"] = "auto",
        cover: Literal["auto", "balls", "cells", "exact"] = "auto",
        global_model: Literal["auto", "kernel"] | None = "auto",
        coverage: float = 0.5,
        routing: Literal["neighbor", "center"] = "neighbor",
        n_blend: int = 1,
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
        cache_size: float = 400,
        max_iter: int = -1,
        shrinking: bool = True,
        decision_function_shape: Literal["ovr", "ovo"] = "ovr",
        break_ties: bool = True,
        n_jobs: int | None = -1,
        verbose: int = 0,
        random_state: Seed = None,
    ) -> None:
        self.n_neighbors = n_neighbors
        self.cover = cover
        self.global_model = global_model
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

    def decision_function(self, X: Any) -> Floats:
        """Compute the scores that decide. The Notes of the class say what they measure.

        Parameters
        ----------
        X : table or matrix of shape (n_rows, n_features)
            With the columns that `fit` was given.

        Returns
        -------
        ndarray of shape (n_rows, n_classes), (n_rows, n_pairs) for "ovo", or (n_rows,)
            With two classes, a positive value means `classes_[1]`. For a pair, it means the first.
        """
        self._check_fitted()
        if self.decision_function_shape != "ovo" or len(self.classes_) == 2:
            return np.asarray(super().decision_function(X))
        self._require_exact('decision_function_shape="ovo"')
        runner, predictor, n_pairs = self._runner(), self._predictor, len(self.intercept_)
        if has_no_rows(X):
            return np.zeros((0, n_pairs))
        model = predictor.global_model or predictor
        X = self._read_queries(X)
        batches = predictor.layout.batches(X, n_pairs, runner, self._feature_names)
        return np.concatenate([model.outputs(queries, runner) for queries in batches])

    def _export(self, X: Any, coverage: float) -> dict[str, Any]:
        scores, predictor = self._export_scores(X, int(self.n_blend)), self._predictor
        answers = self._export_answers(scores)
        if not self.break_ties and _scores_are_votes(self):
            answers["label"] = export_labels(self.classes_, np.rint(scores).argmax(axis=1))
        if self.decision_function_shape == "ovo" and len(self.classes_) > 2:
            self._require_exact('decision_function_shape="ovo"')
            model = predictor.global_model or predictor
            answers["scores"] = model.export_outputs(predictor.layout.export(X))
        return answers

    def _calibrate(self, data: Dataset, fit: LocalFit, plan: SVMPlan, runner: Runner) -> None:
        self._slope = self._unweighted_calibration = None
        if not self.probability:
            return
        rng = check_random_state(self.random_state)
        scores, labels, weights = HeldOutScores.of_fit(data, fit, plan, rng, runner)
        self._slope = fit_slope(scores, labels, weights)
        if np.ptp(class_weights := data.task.class_weights):
            slopes, offsets = fit_softmax(
                [_margins(self, scores)],
                labels,
                weights / class_weights[labels],
                smoothing=platt_smoothing(len(labels)),
            )
            self._unweighted_calibration = [*slopes.tolist(), *offsets.tolist()]


def unweighted_calibration(model: FaLKSVC) -> list[float] | None:
    """The slope, and then each class's offset, that `unweighted_proba` needs.

    Only a fit with probabilities and unequal class weights has them, and `save` leaves them out.
    """
    return model._unweighted_calibration


def unweighted_proba(model: FaLKSVC, X: Any, calibration: list[float]) -> Floats:
    """Probabilities, (n_rows, n_classes), that follow the classes' real shares, as LIBSVM's do.

    Those of `predict_proba` agree with `predict`, and so lean towards the heavier classes.
    """
    slope, *offsets = calibration
    margins = _margins(model, np.concatenate(list(model._scores(X))))
    return np.asarray(softmax(slope * margins + offsets, axis=1))


def count_votes(model: FaLKSVC, X: Any) -> Floats:
    """Each class's one-vs-one votes, (n_rows, n_classes); its score if the model does not vote."""
    scores = np.concatenate(list(model._scores(X)))
    return scores.round() if _scores_are_votes(model) else scores


def _margins(model: FaLKSVC, scores: Floats) -> Floats:
    """Each class's sum of one-vs-one decision values; its score if the model does not vote.

    Votes jump at the weighted decision, where the real shares of the classes do not.
    """
    if not _scores_are_votes(model):
        return scores
    confidence = 3 * (scores - scores.round())
    return np.asarray(confidence / np.maximum(1 - abs(confidence), 1 / _MAX_MARGIN_SUM))


def _scores_are_votes(model: FaLKSVC) -> bool:
    """Tell whether a score is votes + s / (3 (|s| + 1)), where s is the sum of decision values."""
    predictor = model._predictor
    votes_once = predictor.global_model or predictor.count_blended(int(model.n_blend)) == 1
    return predictor.scheme.votes and bool(votes_once)
