"""The exact one-class SVM."""

from collections.abc import Iterator, Mapping
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import OutlierMixin

from localsvm._core import KernelArgument, check_arguments, fit_one_class
from localsvm._estimators.exact import ExactAttributes
from localsvm._graph import where
from localsvm._typing import Floats, Longs


class OneClassSVM(OutlierMixin, ExactAttributes):
    """A faster `sklearn.svm.OneClassSVM`, for finding rows unlike those of training.

    It is always the exact SVM, whose time grows with `nu` times the square of the rows. It does not
    scale X.

    Parameters
    ----------
    kernel, degree, coef0, tol : default="rbf", 3, 0.0, 1e-3
        As in `FaLKSVC`.
    gamma : float, "scale" or "auto", default="scale"
        The kernel's coefficient, as in `FaLKSVC`.
    nu : float, default=0.5
        Above 0 and at most 1. At most about this share of the training rows are outliers, and at
        least this share are support vectors.
    shrinking, cache_size, max_iter, n_jobs, verbose : default=True, 400, -1, -1, 0
        As in `FaLKSVC`.

    Attributes
    ----------
    support_ : ndarray of shape (n_support,)
        The training rows that are support vectors, ascending.
    offset_ : ndarray of shape (1,)
        `score_samples` less this is `decision_function`.
    classes_ : ndarray of shape (2,)
        -1 and 1, the labels that `predict` gives.
    coef_, intercept_, dual_coef_, support_vectors_, n_support_
        As in scikit-learn.
    n_iter_, n_features_in_, feature_names_in_
        As in `FaLKSVC`.

    Examples
    --------
    >>> X = np.random.default_rng(0).normal(size=(1000, 2))
    >>> OneClassSVM(nu=0.05, gamma=0.1).fit(X).predict([[0, 0], [5, 5]]).tolist()
    [1, -1]
    """

    def __init__(
        self,
        *,
        kernel: KernelArgument = "rbf",
        degree: int = 3,
        gamma: float | Literal["scale", "auto"] = "scale",
        coef0: float = 0.0,
        tol: float = 1e-3,
        nu: float = 0.5,
        shrinking: bool = True,
        cache_size: float = 400,
        max_iter: int = -1,
        n_jobs: int | None = -1,
        verbose: int = 0,
    ) -> None:
        self.kernel = kernel
        self.degree = degree
        self.gamma = gamma
        self.coef0 = coef0
        self.tol = tol
        self.nu = nu
        self.shrinking = shrinking
        self.cache_size = cache_size
        self.max_iter = max_iter
        self.n_jobs = n_jobs
        self.verbose = verbose

    def fit(self, X: ArrayLike, y: Any = None, sample_weight: ArrayLike | None = None) -> Self:
        """Find the region that holds most of the rows.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_rows, n_features)
            Finite numbers.
        y : ignored
            Accepted, as pipelines pass it.
        sample_weight : array-like of shape (n_rows,), optional
            Each row's weight. A row of weight zero is left out.

        Returns
        -------
        self
        """
        runner = self._runner()
        data = self._read_training(X, None, sample_weight, runner)
        params = self._make_params(data, runner)
        data = data.merge_duplicates(runner)
        fit = fit_one_class(data, params, float(self.nu), runner)
        self._predictor, self.n_iter_ = fit.predictor, fit.n_iter
        self._keep_solution(data, fit)
        self._task = data.task
        return self

    @property
    def offset_(self) -> Floats:
        """(1,) The score at which a row becomes an outlier."""
        return -self.intercept_

    @property
    def classes_(self) -> Longs:
        """The labels that `predict` gives. The commands read and write them as any others."""
        self._check_fitted()
        return np.array([-1, 1])

    def predict(self, X: ArrayLike) -> Longs:
        """Tell whether each row is like those of training.

        Parameters
        ----------
        X : table or matrix of shape (n_rows, n_features)
            With the columns that `fit` was given.

        Returns
        -------
        ndarray of shape (n_rows,)
            1 if it is, and -1 for an outlier.
        """
        return np.where(self.decision_function(X) > 0, 1, -1)

    def decision_function(self, X: ArrayLike) -> Floats:
        """Compute how far inside the region each row lies.

        Parameters
        ----------
        X : table or matrix of shape (n_rows, n_features)
            With the columns that `fit` was given.

        Returns
        -------
        ndarray of shape (n_rows,)
            Negative for an outlier.
        """
        return self._predict(X)

    def score_samples(self, X: ArrayLike) -> Floats:
        """Compute each row's weighted sum of kernel values with the support vectors.

        Parameters
        ----------
        X : table or matrix of shape (n_rows, n_features)
            With the columns that `fit` was given.

        Returns
        -------
        ndarray of shape (n_rows,)
            Lower for a more unusual row.
        """
        return self.decision_function(X) + self.offset_

    def _export(self, X: Any, coverage: float) -> dict[str, Any]:
        scores = self._task.decode(self._export_scores(X, 1))
        return {"label": where(scores > 0, 1, -1), "scores": scores}

    def _check_arguments(self, arguments: Mapping[str, Any]) -> None:
        check_arguments(arguments, has_local_svms=False)

    def _score_batches(self, X: Any) -> Iterator[Floats]:
        runner, X = self._runner(), self._read_queries(X)
        return self._predictor.score_in_batches(X, 1, runner, self._feature_names)
