"""FkNN: nearest neighbours in a kernel's feature space."""

from collections.abc import Iterator
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.utils.validation import check_is_fitted

from localsvm._core import NeighborStore, check_arguments
from localsvm._engine import RBF, find_neighbors, find_other_neighbors
from localsvm._estimators.base import MatrixClassifier
from localsvm._typing import Floats, Ints, Longs
from localsvm.errors import InputError


class KernelKNeighborsClassifier(MatrixClassifier):
    """A vote among the training rows nearest by `K(a, a) + K(b, b) - 2 K(a, b)`.

    Linear and RBF kernels give the Euclidean neighbours; polynomial ones give others. Equally
    near rows count in their order, and a tied vote goes to the first of `classes_`.

    Parameters
    ----------
    n_neighbors : int, default=5
    kernel, gamma, degree, coef0
        As in `sklearn.svm.SVC`; the kernel is "linear", "poly" or "rbf".
    class_weight : dict, "balanced" or None
        With `sample_weight`, sets how much each neighbour's vote counts.
    n_jobs, verbose
        As in `FaLKSVC`.

    Examples
    --------
    >>> model = KernelKNeighborsClassifier(n_neighbors=1, kernel="poly", degree=2, gamma=1)
    >>> model.fit([[-2.0], [1.0]], ["far", "near"]).predict([[2.0]]).tolist()
    ['far']
    """

    def __init__(
        self,
        *,
        n_neighbors: int = 5,
        kernel: Literal["linear", "poly", "rbf"] = "rbf",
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
        """Index the rows."""
        runner = self._runner()
        if str(self.gamma) == "local":
            raise InputError("gamma='local' is for local SVMs; here, give a number or 'scale'.")
        data = self._training_set(X, y, sample_weight, runner)
        self._memory = NeighborStore(data, self._make_kernel(data, runner), runner)
        self.classes_ = data.classes
        return self

    def kneighbors(
        self,
        X: ArrayLike | None = None,
        n_neighbors: int | None = None,
        return_distance: bool = True,
    ) -> tuple[Floats, Longs] | Longs:
        """Feature-space distances and numbers of the nearest training rows, nearest first.

        Without X, the neighbours of each training row that has weight, itself left out.
        """
        check_is_fitted(self, "classes_")
        k = self.n_neighbors if n_neighbors is None else n_neighbors
        check_arguments({"n_neighbors": k})
        memory = self._memory
        if X is None:
            squares, rows = find_other_neighbors(
                memory.index, memory.samples.rows, k, self._runner()
            )
        else:
            squares, rows = map(np.concatenate, zip(*self._neighbors(X, k), strict=True))
        if memory.kernel.kind == RBF:
            squares = -2 * np.expm1(-memory.kernel.gamma * squares)
        numbers = memory.originals[rows]
        return (np.sqrt(np.maximum(squares, 0)), numbers) if return_distance else numbers

    def predict(self, X: ArrayLike) -> NDArray[Any]:
        """The class with most of the vote."""
        best = np.concatenate([shares.argmax(axis=1) for shares in self._vote(X)])
        return np.asarray(self.classes_[best])

    def predict_proba(self, X: ArrayLike) -> Floats:
        """Each class's share of the vote, in the order of `classes_`."""
        return np.concatenate(list(self._vote(X)))

    def _neighbors(self, X: Any, k: int) -> Iterator[tuple[Floats, Ints]]:
        runner = self._runner()
        cells = 4 * min(k, len(self._memory)) + len(self.classes_)
        for queries in self._batches(X, self._memory.layout, cells, runner):
            yield find_neighbors(self._memory.index, queries, k, runner)

    def _vote(self, X: Any) -> Iterator[Floats]:
        check_is_fitted(self, "classes_")
        samples, n_classes = self._memory.samples, len(self.classes_)
        for _, rows in self._neighbors(X, self.n_neighbors):
            cells = np.arange(len(rows))[:, None] * n_classes + samples.labels[rows]
            votes = np.bincount(cells.ravel(), samples.weights[rows].ravel(), len(rows) * n_classes)
            votes = votes.reshape(len(rows), n_classes)
            yield votes / votes.sum(axis=1, keepdims=True)

    def _saved_state(self) -> dict[str, Any]:
        return {"memory": self._memory}

    def _restore_state(self, state: dict[str, Any]) -> None:
        self._memory = state["memory"]
        self._memory.check_fits(self.n_features_in_, len(self.classes_))
