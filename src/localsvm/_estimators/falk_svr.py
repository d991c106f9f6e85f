"""FaLK-SVM for numbers."""

from typing import Any, Literal

from localsvm._core import REGRESSION_COVERAGE, KernelArgument, ScoreRegressor
from localsvm._estimators.falk import BaseFaLK
from localsvm._typing import Seed


class FaLKSVR(BaseFaLK, ScoreRegressor):
    """A stand-in for `SVR` that is fast on large data. Like `SVR`, it scales neither X nor y.

    Parameters
    ----------
    n_neighbors : int or "auto", default="auto"
        How many distinct rows each local model trains on; for cells, on average. With all rows,
        this is `SVR`. "auto" is as in `FaLKSVC`, but starts at 2,000.
    cover, global_model, coverage, routing : default="auto", "auto", 0.75, "neighbor"
        As in `FaLKSVC`.
    n_blend : int, default=10
        Average the models of this many nearest rows, or centres. With 1, the prediction jumps where
        one model hands over to the next. Under a global model, cells always blend four.
    kernel, gamma, gamma_quantile, degree, coef0 : default="rbf", "scale", 0.5, 3, 0.0
        As in `FaLKSVC`.
    C : float, default=1.0
        The cost of a unit of error beyond `epsilon`. It should grow with the spread of y.
    epsilon : float, default=0.1
        Errors up to this size cost nothing. It is in the units of y.
    tol : float, default=1e-3
        The solver's stopping tolerance, in the units of y.
    cache_size, max_iter, shrinking, n_jobs, verbose : default=400, -1, True, -1, 0
        As in `FaLKSVC`.
    random_state : int, RandomState or None, default=None
        Accepted, as in `FaLKSVC`, and has no effect: nothing is random.

    Attributes
    ----------
    cover_, n_models_, support_, n_iter_, n_features_in_, feature_names_in_
        As in `FaLKSVC`.
    coef_, intercept_, dual_coef_, support_vectors_, n_support_
        As in `SVR`, on an exact model.

    Examples
    --------
    >>> from sklearn.datasets import make_friedman1
    >>> X, y = make_friedman1(4000, 5, random_state=0)
    >>> model = FaLKSVR(n_neighbors=200, C=100).fit(X[::2], y[::2])
    >>> model.score(X[1::2], y[1::2]) > 0.99
    True
    """

    def __init__(
        self,
        *,
        n_neighbors: int | Literal["auto"] = "auto",
        cover: Literal["auto", "balls", "cells", "exact"] = "auto",
        global_model: Literal["auto", "kernel"] | None = "auto",
        coverage: float = REGRESSION_COVERAGE,
        routing: Literal["neighbor", "center"] = "neighbor",
        n_blend: int = 10,
        kernel: KernelArgument = "rbf",
        C: float = 1.0,
        epsilon: float = 0.1,
        gamma: float | Literal["scale", "auto", "local"] = "scale",
        gamma_quantile: float = 0.5,
        degree: int = 3,
        coef0: float = 0.0,
        tol: float = 1e-3,
        cache_size: float = 400,
        max_iter: int = -1,
        shrinking: bool = True,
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
        self.epsilon = epsilon
        self.gamma = gamma
        self.gamma_quantile = gamma_quantile
        self.degree = degree
        self.coef0 = coef0
        self.tol = tol
        self.cache_size = cache_size
        self.max_iter = max_iter
        self.shrinking = shrinking
        self.n_jobs = n_jobs
        self.verbose = verbose
        self.random_state = random_state

    def _export(self, X: Any, coverage: float) -> dict[str, Any]:
        return {"prediction": self._task.decode(self._export_scores(X, int(self.n_blend)))}
