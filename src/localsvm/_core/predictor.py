"""What a fitted estimator keeps to score new rows: trained models, or just its training rows."""

from collections.abc import Iterator
from typing import Any, Self

import numpy as np

from localsvm._core.dataset import Dataset
from localsvm._core.layout import Layout
from localsvm._engine import (
    NO_ORIGIN,
    Cover,
    Index,
    Kernel,
    MulticlassScheme,
    PackedModels,
    Rows,
    Runner,
    Samples,
    build_index,
    find_neighbors,
    score_models,
    select_rows,
)
from localsvm._typing import Floats, Ints, Longs


class LocalPredictor:
    """Local models, and the index that routes a query to them.

    The index holds the first `len(model_of_row)` of `rows`. A query finds the nearest of those, and
    `model_of_row` tells that row's model. Any further rows are there only as support vectors.
    """

    def __init__(
        self,
        layout: Layout,
        rows: Rows,
        kernel: Kernel,
        scheme: MulticlassScheme,
        models: PackedModels,
        model_of_row: Ints,
        index: Index | None = None,
    ) -> None:
        self.layout, self.rows, self.kernel, self.scheme = layout, rows, kernel, scheme
        self.models, self.model_of_row = models, model_of_row
        if index is None:
            is_all = len(model_of_row) == len(rows.dense)
            indexed = rows if is_all else select_rows(rows, np.arange(len(model_of_row)))
            index = build_index(indexed, kernel, Runner())
        self.index = index

    @classmethod
    def by_centers(
        cls,
        layout: Layout,
        rows: Rows,
        kernel: Kernel,
        scheme: MulticlassScheme,
        models: PackedModels,
        cover: Cover,
        runner: Runner,
    ) -> Self:
        """Route by the neighbourhoods' centres alone, and drop the rows that no model uses."""
        # In row order, because a tie between centres goes to the lower row.
        model_of_row = np.argsort(cover.neighborhoods[:, 0]).astype(np.int32)
        centers = cover.neighborhoods[model_of_row, 0]
        used = np.append(models.support, models.origin_rows[models.origin_rows != NO_ORIGIN])
        kept = np.append(centers, np.setdiff1d(used, centers))
        # The extra last entry maps NO_ORIGIN, which is -1, to itself.
        renumber = np.full(len(rows.dense) + 1, NO_ORIGIN, np.int32)
        renumber[kept] = np.arange(len(kept))
        models = models._replace(
            support=renumber[models.support], origin_rows=renumber[models.origin_rows]
        )
        index = build_index(select_rows(rows, centers), kernel, runner)
        return cls(layout, select_rows(rows, kept), kernel, scheme, models, model_of_row, index)

    @property
    def n_models(self) -> int:
        return len(self.models.gammas)

    def route(self, queries: Rows, n_blend: int, runner: Runner) -> Ints:
        """The models of each query's nearest indexed rows: (n_queries, at most n_blend)."""
        return self.model_of_row[find_neighbors(self.index, queries, n_blend, runner)[1]]

    def score(self, queries: Rows, n_blend: int, runner: Runner) -> Floats:
        """The mean scores of each query's `n_blend` models: (n_queries, n_classes)."""
        chosen = self.route(queries, n_blend, runner)
        return score_models(
            self.models, self.rows, self.kernel, self.scheme, queries, chosen, runner
        )

    def score_in_batches(
        self, X: Any, n_blend: int, runner: Runner, feature_names: Any = None
    ) -> Iterator[Floats]:
        """As `score`, for an array or a CSR matrix of any length."""
        n_blend = min(n_blend, len(self.model_of_row))
        cells_per_row = n_blend * (self.scheme.n_classes + 2)
        for queries in self.layout.batches(X, cells_per_row, runner, feature_names):
            yield self.score(queries, n_blend, runner)

    def __reduce__(self) -> Any:
        parts = (self.layout, self.rows, self.kernel, self.scheme, self.models, self.model_of_row)
        return _unpickle, (type(self), *parts)


class NeighborStore:
    """The training rows of a method that trains only when it predicts, with an index over them."""

    def __init__(
        self,
        layout: Layout,
        rows: Rows,
        kernel: Kernel,
        labels: Ints,
        weights: Floats,
        input_rows: Longs,
        index: Index | None = None,
    ) -> None:
        self.layout, self.rows, self.kernel = layout, rows, kernel
        #: Each (n_rows,). `input_rows` holds the rows' positions in the user's table.
        self.labels, self.weights, self.input_rows = labels, weights, input_rows
        self.samples = Samples(np.arange(len(labels), dtype=np.int32), labels, weights)
        self.index = build_index(rows, kernel, Runner()) if index is None else index

    @classmethod
    def from_dataset(cls, data: Dataset, kernel: Kernel, runner: Runner) -> Self:
        """`data` must have one sample a row."""
        _, labels, weights = data.samples
        index = data.index(runner, kernel)
        return cls(data.layout, data.rows, kernel, labels, weights, data.input_rows, index)

    def __len__(self) -> int:
        return len(self.labels)

    def neighbors_in_batches(
        self, X: Any, k: int, runner: Runner, feature_names: Any = None
    ) -> Iterator[tuple[Floats, Ints]]:
        """Squared distances and stored rows, each (n_queries, k), for an array or a CSR matrix."""
        cells_per_row = 4 * min(k, len(self)) + int(self.labels.max()) + 1
        for queries in self.layout.batches(X, cells_per_row, runner, feature_names):
            yield find_neighbors(self.index, queries, k, runner)

    def __reduce__(self) -> Any:
        parts = (self.layout, self.rows, self.kernel, self.labels, self.weights, self.input_rows)
        return _unpickle, (type(self), *parts)


def _unpickle(kind: Any, *parts: Any) -> Any:
    """A pickle holds no index, which is as large as the rows and quick to build again."""
    return kind(*map(_writable, parts))


def _writable(part: Any) -> Any:
    """joblib may hand back read-only memory maps, for which the engine is not compiled."""
    if isinstance(part, np.ndarray):
        return np.require(part, requirements=["C", "A", "W", "E"])
    return type(part)(*map(_writable, part)) if isinstance(part, tuple) else part
