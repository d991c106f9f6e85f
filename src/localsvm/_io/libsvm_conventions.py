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

from localsvm._estimators import count_votes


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
            predicted = predict_by_votes(clone(model).fit(X[train], y[train]), X[held_out], order)
        else:
            predicted = np.full(len(held_out), order[0] if order else np.nan)
        n_correct += int(np.sum(predicted == y[held_out]))
    return n_correct / len(y)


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
