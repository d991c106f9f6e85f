"""LIBSVM's label order, tie-breaking and cross-validation folds.

The LIBSVM-compatible commands need them to reproduce its output exactly.
"""

from collections import deque
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.base import clone

from localsvm._estimators import count_votes, unweighted_calibration, unweighted_proba
from localsvm._typing import Floats
from localsvm.errors import InputError


def label_order(y: NDArray[Any]) -> list[int]:
    """Return the classes in order of first appearance in `y`, but [1, -1] rather than [-1, 1]."""
    order = list(dict.fromkeys(y.tolist()))
    return [1, -1] if order == [-1, 1] else order


def predict_by_votes(model: Any, X: Any, order: Sequence[int]) -> NDArray[Any]:
    """Return, with shape (n_rows,), the labels that win the most one-vs-one votes.

    A tie goes to the class that is earliest in `order`.
    """
    if len(order) <= 2:
        return np.asarray(model.predict(X))
    votes = count_votes(model, X)[:, np.searchsorted(model.classes_, order)]
    return np.asarray(np.take(order, votes.argmax(axis=1)))


def libsvm_cv_accuracy(model: Any, X: Any, y: NDArray[Any], n_folds: int) -> float:
    """Return the accuracy of `model` over the `n_folds` folds that `svm-train -v` would use."""
    n_correct = 0
    for held_out in _stratified_folds(y, n_folds):
        train = np.setdiff1d(np.arange(len(y)), held_out)
        order = [label for label in label_order(y) if label in y[train]]
        if len(order) > 1:
            predicted = _predict_fold(clone(model).fit(X[train], y[train]), X[held_out], order)
        else:
            predicted = np.full(len(held_out), order[0] if order else np.nan)
        n_correct += int(np.sum(predicted == y[held_out]))
    return n_correct / len(y)


def _predict_fold(model: Any, X: Any, order: Sequence[int]) -> NDArray[Any]:
    """With `-b 1` LIBSVM predicts the likeliest class, which under weights is not the votes'."""
    model = getattr(model, "best_estimator_", model)
    if calibration := unweighted_calibration(model):
        return np.asarray(model.classes_[unweighted_proba(model, X, calibration).argmax(axis=1)])
    return predict_by_votes(model, X, [label for label in order if label in model.classes_])


def libsvm_cv_predict(model: Any, X: Any, y: Floats, n_folds: int) -> Floats:
    """Return a regressor's held-out predictions, on the folds that `svm-train -v` would use."""
    if len(y) < 2:
        raise InputError("Cross-validation needs two rows or more")
    predicted = np.empty(len(y))
    for held_out in _stratified_folds(np.zeros(len(y)), n_folds):
        train = np.setdiff1d(np.arange(len(y)), held_out)
        predicted[held_out] = clone(model).fit(X[train], y[train]).predict(X[held_out])
    return predicted


def libsvm_regression_scores(y: Floats, predicted: Floats) -> dict[str, float]:
    """Return LIBSVM's two scores, by its names for them."""
    is_varied = np.ptp(y) and np.ptp(predicted)
    correlation = np.corrcoef(y, predicted)[0, 1] if is_varied else np.nan
    return {
        "Mean squared error": float(np.mean((y - predicted) ** 2)),
        "Squared correlation coefficient": float(correlation**2),
    }


def libsvm_sigma(model: Any, X: Any, y: Floats) -> float:
    """Return the scale of the Laplace distribution that `svm-train -b 1` fits to the errors."""
    errors = abs(y - libsvm_cv_predict(model, X, y, 5))
    return float(errors[errors <= 5 * 2**0.5 * errors.mean()].mean())  # Within five deviations.


def _stratified_folds(y: NDArray[Any], n_folds: int) -> list[NDArray[np.intp]]:
    """Return the row indices of each fold, as `svm-train -v` draws them on Linux."""
    if n_folds >= len(y):
        return list(np.arange(len(y))[:, None])
    draws = _glibc_rand()
    folds: list[list[int]] = [[] for _ in range(n_folds)]
    for label in label_order(y):
        rows = np.flatnonzero(y == label).tolist()
        for index in range(len(rows)):
            other = index + next(draws) % (len(rows) - index)
            rows[index], rows[other] = rows[other], rows[index]
        for number, fold in enumerate(folds):
            fold += rows[number * len(rows) // n_folds : (number + 1) * len(rows) // n_folds]
    return [np.array(fold, np.intp) for fold in folds if fold]


def _glibc_rand() -> Iterator[int]:
    """Yield the numbers that glibc's `rand` gives when it is not seeded.

    It is a lagged Fibonacci generator that starts from powers of 16807 and discards its first 310
    outputs.
    """

    def sums() -> Iterator[int]:
        state = deque((pow(16807, power, 2**31 - 1) for power in range(31)), maxlen=31)
        state.rotate(-3)
        while True:
            state.append((state[0] + state[-3]) % 2**32)
            yield state[-1] >> 1

    return islice(sums(), 310, None)
