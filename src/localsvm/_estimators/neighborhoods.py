"""The training rows that decide a query, for plots."""

from typing import Any

from localsvm._engine import Runner
from localsvm._estimators.falk_svc import FaLKSVC
from localsvm._estimators.knn import KernelKNeighborsClassifier
from localsvm._estimators.knnsvm import KNNSVC
from localsvm._typing import Longs


def count_training_rows(model: Any) -> int | None:
    """Up to the last row that had weight. None if this kind of model keeps no neighbourhoods."""
    if isinstance(model, KNNSVC | KernelKNeighborsClassifier):
        return int(model._store.input_rows[-1]) + 1
    return len(model._row_of_input) if isinstance(model, FaLKSVC) else None


def deciding_rows(model: FaLKSVC | KNNSVC | KernelKNeighborsClassifier, X: Any) -> list[Longs]:
    """For each row of X, the positions in the training table of its neighbourhood."""
    if isinstance(model, FaLKSVC):
        return [model.neighborhood(number) for number in model.apply(X)]
    store, k = model._store, int(model.n_neighbors)
    batches = store.neighbors_in_batches(model._read_queries(X), k, Runner())
    return [store.input_rows[rows] for _, neighbors in batches for rows in neighbors]
