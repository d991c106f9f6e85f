"""FkNN: nearest neighbours in a kernel's feature space."""

from collections.abc import Iterator, Mapping
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import ClassifierMixin
from sklearn.utils.validation import check_is_fitted

from localsvm._core import KernelArgument, NeighborStore, check_arguments, own_values
from localsvm._engine import OF_ROOT, RADIAL, find_other_neighbors
from localsvm._estimators.matrix_model import MatrixModel
from localsvm._table import has_no_rows
from localsvm._typing import Floats, Ints, Longs
from localsvm.errors import InputError


class KernelKNeighborsClassifier(ClassifierMixin, MatrixModel):
    """A vote among the training rows nearest by `K(a, a) + K(b, b) - 2 K(a, b)`.

    Linear, RBF and Laplace kernels give the Euclidean neighbours. Equally near rows count in their
    order, and a tied vote goes to the first of `classes_`.

    Parameters
    ----------
    n_neighbors : int, default=5
        How many rows vote.
    kernel : str or callable, default="rbf"
        As in `FaLKSVC`. Neighbours are found in its feature space; for "sigmoid", which has none,
        they are the Euclidean ones.
    gamma : float, "scale" or "auto", default="scale"
        The kernel's coefficient, as in `sklearn.svm.SVC`.
    degree : int, default=3
        The degree of the polynomial kernel.
    coef0 : float, default=0.0
        The constant term of the polynomial and sigmoid kernels.
    class_weight : dict, "balanced" or None, default=None
        With `sample_weight`, sets how much each neighbour's vote counts.
    n_jobs : int or None, default=-1
        The number of threads; -1 is one for each core. The result does not depend on it.
    verbose : int, default=0
        If positive, show progress on standard error.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The labels, sorted.
    n_features_in_ : int
        The number of columns of X.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Their names, if they had any.

    Examples
    --------
    >>> model = KernelKNeighborsClassifier(n_neighbors=1, kernel="poly", degree=2, gamma=1)
    >>> model.fit([[-2.0], [1.0]], ["far", "near"]).predict([[2.0]]).tolist()
    ['far']
    """

    _task_attribute = "classes_"

    def __init__(
        self,
        *,
        n_neighbors: int = 5,
        kernel: KernelArgument = "rbf",
        gamma: float | Literal["scale", "auto"] = "scale",
        degree: int = 3,
        coef0: float = 0.0,
        class_weight: dict[Any, float] | Literal["balanced"] | None = None,
        n_jobs: int | None = -1,
        verbose: int = 0,
    ) -> None:
        self.n_neighbors = n_neighbors
        self.kernel = kernel
        self.gamma = gamma
        self.degree = degree
        self.coef0 = coef0
        self.class_weight = class_weight
        self.n_jobs = n_jobs
        self.verbose = verbose

    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Index the rows.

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
        kernel = self._make_params(data, runner).make_kernel()
        self._store = NeighborStore.from_dataset(data, kernel, runner)
        self.classes_ = data.task.classes
        return self

    def kneighbors(
        self,
        X: ArrayLike | None = None,
        n_neighbors: int | None = None,
        return_distance: bool = True,
    ) -> tuple[Floats, Longs] | Longs:
        """Find the nearest training rows, nearest first.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_rows, n_features), optional
            By default, each training row that has weight, with itself left out.
        n_neighbors : int, optional
            By default, the estimator's.
        return_distance : bool, default=True
            Whether to return the distances too.

        Returns
        -------
        distances : ndarray of shape (n_rows, n_neighbors)
            In the kernel's feature space, or Euclidean for "sigmoid". Only if `return_distance`.
        indices : ndarray of shape (n_rows, n_neighbors)
            Positions in the training table.
        """
        check_is_fitted(self, "classes_")
        k = self.n_neighbors if n_neighbors is None else n_neighbors
        check_arguments({"n_neighbors": k})
        store = self._store
        if X is None:
            squares, rows = find_other_neighbors(store.index, store.samples.rows, k, self._runner())
        else:
            squares, rows = map(np.concatenate, zip(*self._neighbors(X, k), strict=True))
        if not return_distance:
            return store.input_rows[rows]
        if store.kernel.kind in RADIAL:  # The index ranks by the distance inside the kernel.
            exponents = store.kernel.gamma * squares
            squares = -2 * np.expm1(
                -(exponents**0.5 if store.kernel.kind in OF_ROOT else exponents)
            )
        elif self._given_kernel is not None and X is not None:
            if not callable(self._given_kernel):
                raise InputError(
                    "A precomputed matrix lacks K(x, x) for new rows, which their distances need. "
                    "Pass return_distance=False."
                )
            squares += own_values(self._read_queries(X))[:, None]
        return np.sqrt(np.maximum(squares, 0)), store.input_rows[rows]

    def predict(self, X: ArrayLike) -> NDArray[Any]:
        """Predict the class that has most of each row's vote.

        Parameters
        ----------
        X : table or matrix of shape (n_rows, n_features)
            With the columns that `fit` was given.

        Returns
        -------
        ndarray of shape (n_rows,)
        """
        best = np.concatenate([shares.argmax(axis=1) for shares in self._vote(X)])
        return np.asarray(self.classes_[best])

    def predict_proba(self, X: ArrayLike) -> Floats:
        """Compute each class's share of the vote.

        Parameters
        ----------
        X : table or matrix of shape (n_rows, n_features)
            With the columns that `fit` was given.

        Returns
        -------
        ndarray of shape (n_rows, n_classes)
            The columns are in the order of `classes_`.
        """
        return np.concatenate(list(self._vote(X)))

    def _check_arguments(self, arguments: Mapping[str, Any]) -> None:
        check_arguments(arguments, has_local_svms=False)

    def _neighbors(self, X: Any, k: int) -> Iterator[tuple[Floats, Ints]]:
        runner, X = self._runner(), self._read_queries(X)
        return self._store.neighbors_in_batches(X, k, runner, self._feature_names)

    def _vote(self, X: Any) -> Iterator[Floats]:
        check_is_fitted(self, "classes_")
        store, n_classes = self._store, len(self.classes_)
        if has_no_rows(X):
            yield np.zeros((0, n_classes))
            return
        for _, rows in self._neighbors(X, self.n_neighbors):
            cells = np.arange(len(rows))[:, None] * n_classes + store.labels[rows]
            votes = np.bincount(cells.ravel(), store.weights[rows].ravel(), len(rows) * n_classes)
            votes = votes.reshape(len(rows), n_classes)
            yield votes / votes.sum(axis=1, keepdims=True)
