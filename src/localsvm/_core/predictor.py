"""What a fitted estimator keeps to score new rows: trained models, or just its training rows."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy import sparse

from localsvm._core.dataset import Dataset, ball_metric
from localsvm._core.given import Precomputed, without_matrix
from localsvm._core.graph_models import GraphModels, export_classes, list_origins
from localsvm._core.graph_rows import GraphRows, export_blend
from localsvm._core.layout import Layout
from localsvm._core.params import LocalModelParams
from localsvm._engine import (
    GIVEN,
    MIN_BLEND,
    NO_ORIGIN,
    OVERLAP,
    Cover,
    GivenRows,
    Index,
    Kernel,
    MulticlassScheme,
    PackedModels,
    Rows,
    Runner,
    Samples,
    all_machines,
    blend_cells,
    build_index,
    empty_models,
    find_neighbors,
    locate,
    score_classes,
    score_models,
    select_rows,
    slice_rows,
    sparse_part,
    weigh_cells,
)
from localsvm._graph import Tensor, compact
from localsvm._typing import Floats, Ints, Longs
from localsvm.errors import InputError

#: With many classes, a query has far more machines' outputs than scores.
_OUTPUTS_PER_BATCH = 1 << 21
#: The models know their `shape`.
_GraphRoute = tuple[Tensor, Tensor | None]


@dataclass(frozen=True, eq=False)
class LinearModel:
    """A linear SVM as its weights, with one machine for each of `all_machines`."""

    #: (n_dense + n_sparse, n_machines) for the columns of `Rows`.
    weights: Floats
    #: (n_machines,)
    biases: Floats

    @classmethod
    def of(cls, predictor: "LocalPredictor") -> Self:
        """From a single model with the linear kernel, which has seen all classes."""
        models, rows = predictor.models, predictor.rows
        terms = (models.coefficients, models.support[models.support_indices], models.term_starts)
        coefficients = sparse.csr_array(terms, (len(models.biases), len(rows.dense)))
        origin = rows.dense[models.origin_rows[0]] * (models.origin_rows[0] != NO_ORIGIN)
        of_dense = coefficients @ (rows.dense - origin)
        weights = np.hstack([of_dense, (coefficients @ sparse_part(rows)).toarray()])
        return cls(weights.T.copy(), models.biases - (of_dense * origin).sum(axis=1))

    def outputs(self, queries: Rows, runner: Runner) -> Floats:
        """(n_queries, n_machines)"""
        of_dense, of_sparse = np.split(self.weights, [queries.dense.shape[1]])
        # Unlike BLAS, these products do not round by the batch.
        outputs = np.einsum("ij,kj->ik", queries.dense, of_dense.T.copy()) + self.biases
        if queries.n_sparse:
            outputs += sparse_part(queries) @ of_sparse
        return np.asarray(outputs)

    def export_outputs(self, queries: Tensor) -> Any:
        return queries @ compact(self.weights) + self.biases


class LocalPredictor(ABC):
    """Local models, a way to route a query to them, and any global model that they correct."""

    def __init__(
        self,
        layout: Layout,
        rows: Rows,
        kernel: Kernel,
        scheme: MulticlassScheme,
        models: PackedModels,
        global_model: "GlobalModel | None",
    ) -> None:
        self.layout, self.rows, self.kernel = layout, without_matrix(rows), kernel
        self.scheme, self.models, self.global_model = scheme, models, global_model

    @property
    def n_models(self) -> int:
        return len(self.models.gammas)

    @abstractmethod
    def count_blended(self, n_blend: int) -> int:
        """The most models that score a query, if the user asks for `n_blend`."""

    @abstractmethod
    def route(self, queries: Rows, n_blend: int, runner: Runner) -> tuple[Ints, Floats | None]:
        """Each query's models, nearest first, and their weights unless those are equal.

        Both are (n_queries, at most n_blend).
        """

    @abstractmethod
    def export_route(self, queries: Tensor, rows: GraphRows, n_blend: int) -> _GraphRoute:
        """As `route`, among several models. `rows` are its own."""

    def nearest_model(self, queries: Rows, runner: Runner) -> Ints:
        """(n_queries,) The model that is responsible for each query."""
        return self.route(queries, 1, runner)[0][:, 0]

    def score(self, queries: Rows, n_blend: int, runner: Runner) -> Floats:
        """The blended scores of each query's models: (n_queries, n_classes)."""
        runner = runner.for_rows(len(queries.dense))
        if self.global_model is None:
            return self._blend(queries, n_blend, runner, by_machine=False)
        n_queries, parts = len(queries.dense), []
        size = _OUTPUTS_PER_BATCH // len(all_machines(self.scheme)) + 1
        for start in range(0, max(n_queries, 1), size):
            batch = slice_rows(queries, start, start + size)
            outputs = self.global_model.outputs(batch, runner)
            if len(self.models.support):
                outputs += self.outputs(batch, runner, n_blend)
            parts.append(score_classes(self.scheme, outputs))
        return np.concatenate(parts)

    def outputs(self, queries: Rows, runner: Runner, n_blend: int = 1) -> Floats:
        """The blended outputs of `all_machines`, without the global model's."""
        return self._blend(queries, n_blend, runner, by_machine=True)

    def _blend(self, queries: Rows, n_blend: int, runner: Runner, *, by_machine: bool) -> Floats:
        chosen, weights = self.route(queries, self.count_blended(n_blend), runner)
        parts = (self.models, self.rows, self.kernel, self.scheme)
        return score_models(*parts, queries, chosen, runner, weights, by_machine=by_machine)

    def export(self, queries: Tensor, n_blend: int) -> Any:
        """As `score`, for rows from `Layout.export`."""
        if self.kernel.kind == GIVEN:
            raise InputError(
                "A kernel that is a function or precomputed cannot go into ONNX. Serve the model "
                "from Python."
            )
        if self.global_model is None:
            return self._export_blend(queries, n_blend, by_machine=False)
        outputs = self.global_model.export_outputs(queries)
        if len(self.models.support):
            outputs += self.export_outputs(queries, n_blend)
        return export_classes(self.scheme, outputs)

    def export_outputs(self, queries: Tensor, n_blend: int = 1) -> Any:
        return self._export_blend(queries, n_blend, by_machine=True)

    def _export_blend(self, queries: Tensor, n_blend: int, *, by_machine: bool) -> Any:
        rows, scheme = GraphRows(self.rows, queries), self.scheme
        origins = list_origins(self.models, self.rows)
        models = GraphModels(self.models, rows, self.kernel, scheme, origins, by_machine)
        if self.n_models == 1:
            return models.score_with_one(queries.n_rows)
        chosen, weights = self.export_route(queries, rows, self.count_blended(n_blend))
        scores, count = models.score(chosen, chosen.shape[1]), chosen.shape[1]
        if weights is None or count == 1:
            return scores.sum(axis=1) / count
        return weigh_cells(scheme, scores, weights.unsqueeze(2), by_machine=by_machine)

    def score_in_batches(
        self, X: Any, n_blend: int, runner: Runner, feature_names: Any = None
    ) -> Iterator[Floats]:
        """As `score`, for an array or a CSR matrix of any length."""
        # Each of a row's models needs its scores, its number and a distance.
        cells_per_row = self.count_blended(n_blend) * (self.scheme.n_classes + 2)
        for queries in self.layout.batches(X, cells_per_row, runner, feature_names):
            yield self.score(queries, n_blend, runner)


class BallPredictor(LocalPredictor):
    """Routes a query to the models of its nearest indexed rows.

    The index holds the first `len(model_of_row)` of `rows`: all training rows, or just the balls'
    centres. Any further rows are there only as support vectors.
    """

    def __init__(
        self,
        layout: Layout,
        rows: Rows,
        kernel: Kernel,
        scheme: MulticlassScheme,
        models: PackedModels,
        model_of_row: Ints,
        global_model: "GlobalModel | None" = None,
        index: Index | None = None,
    ) -> None:
        super().__init__(layout, rows, kernel, scheme, models, global_model)
        if index is None and self.n_models > 1:
            indexed = slice_rows(self.rows, 0, len(model_of_row))
            index = build_index(indexed, ball_metric(kernel), Runner())
        self.model_of_row, self.index = model_of_row, index

    def count_blended(self, n_blend: int) -> int:
        return min(n_blend, len(self.model_of_row))

    def route(self, queries: Rows, n_blend: int, runner: Runner) -> tuple[Ints, None]:
        if self.index is None:
            return np.zeros((len(queries.dense), 1), np.int32), None
        return self.model_of_row[find_neighbors(self.index, queries, n_blend, runner)[1]], None

    def export_route(self, queries: Tensor, rows: GraphRows, n_blend: int) -> _GraphRoute:
        if len(self.model_of_row) < rows.count:
            rows = GraphRows(slice_rows(self.rows, 0, len(self.model_of_row)), queries)
        _, nearest = rows.nearest(n_blend, ball_metric(self.kernel))
        return compact(self.model_of_row.astype(np.int64))[nearest].of_width(n_blend), None

    def __reduce__(self) -> Any:
        parts = (self.layout, self.rows, self.kernel, self.scheme, self.models, self.model_of_row)
        return _unpickle, (type(self), *parts, self.global_model)


#: A model on landmarks is a `BallPredictor` with a single model.
GlobalModel = LinearModel | BallPredictor


class CellPredictor(LocalPredictor):
    """Routes a query to the models of its nearest `centers`. `rows` hold the support vectors."""

    def __init__(
        self,
        layout: Layout,
        rows: Rows,
        kernel: Kernel,
        scheme: MulticlassScheme,
        models: PackedModels,
        centers: Rows,
        global_model: GlobalModel | None = None,
    ) -> None:
        super().__init__(layout, rows, kernel, scheme, models, global_model)
        self.centers = centers

    def count_blended(self, n_blend: int) -> int:
        if self.global_model:
            # Farther cells have seen too little of the query's surroundings to correct it.
            return min(OVERLAP, self.n_models)
        return min(max(n_blend, MIN_BLEND), self.n_models)

    def route(self, queries: Rows, n_blend: int, runner: Runner) -> tuple[Ints, Floats]:
        if self.kernel.kind == GIVEN:
            queries = locate(queries, self.rows, self.centers.dense.shape[1], runner)
        return blend_cells(self.centers, queries, n_blend, runner)

    def export_route(self, queries: Tensor, rows: GraphRows, n_blend: int) -> _GraphRoute:
        return export_blend(GraphRows(self.centers, queries), n_blend)

    def __reduce__(self) -> Any:
        parts = (self.layout, self.rows, self.kernel, self.scheme, self.models, self.centers)
        return _unpickle, (type(self), *parts, self.global_model)


def make_predictor(
    data: Dataset,
    params: LocalModelParams,
    cover: Cover,
    models: PackedModels,
    runner: Runner,
    global_model: GlobalModel | None = None,
    *,
    is_trial: bool = False,
) -> LocalPredictor:
    """The predictor for `models`, which were trained on this cover of `data`.

    If `is_trial`, it will not be kept, so its size does not matter.
    """
    layout, kernel = data.layout, params.make_kernel()
    scheme = params.make_scheme(data.task.n_classes)
    if cover.centers is not None:
        rows = data.rows
        # If most rows are support vectors, a copy of those would save too little to be worth it.
        # A given kernel's rows are small, and `locate` needs them as they are.
        may_drop = not is_trial and kernel.kind != GIVEN
        if may_drop and np.count_nonzero(np.bincount(models.support)) < data.n_rows / 2:
            # The first row is kept because a model file cannot hold a matrix without rows.
            rows, models = _drop_unused_rows(rows, models, first=np.zeros(1, np.int32))
        return CellPredictor(layout, rows, kernel, scheme, models, cover.centers, global_model)
    if params.routing == "neighbor" and cover.n_models > 1:
        # The dataset's index would keep a precomputed matrix alive.
        index = None if kernel.kind == GIVEN else data.index(runner, ball_metric(kernel))
        return BallPredictor(
            layout, data.rows, kernel, scheme, models, cover.model_of_row, global_model, index
        )
    centers = cover.neighborhoods.members[cover.neighborhoods.starts[:-1]]
    # In row order, because a tie between centres goes to the lower row.
    model_of_row = np.argsort(centers).astype(np.int32)
    rows, models = _drop_unused_rows(data.rows, models, first=centers[model_of_row])
    return BallPredictor(layout, rows, kernel, scheme, models, model_of_row, global_model)


def weights_predictor(data: Dataset, params: LocalModelParams, model: LinearModel) -> BallPredictor:
    """The predictor of a linear model alone. Its one correction is empty."""
    scheme, first = params.make_scheme(data.task.n_classes), np.zeros(1, np.int32)
    empty = empty_models(1, all_machines(scheme)[0])
    rows = select_rows(data.rows, first)
    return BallPredictor(data.layout, rows, params.make_kernel(), scheme, empty, first, model)


def _drop_unused_rows(rows: Rows, models: PackedModels, first: Ints) -> tuple[Rows, PackedModels]:
    """Keep the rows `first` and, after them, the others that a model uses."""
    # Each array has an extra last entry, for NO_ORIGIN, which is -1.
    is_other = np.zeros(len(rows.dense) + 1, bool)
    is_other[models.support] = is_other[models.origin_rows] = True
    is_other[first] = False
    kept = np.concatenate([first, np.flatnonzero(is_other[:-1])], dtype=np.int64)
    renumber = np.full(len(is_other), NO_ORIGIN, np.int32)
    renumber[kept] = np.arange(len(kept))
    support, origin_rows = renumber[models.support], renumber[models.origin_rows]
    return select_rows(rows, kept), models._replace(support=support, origin_rows=origin_rows)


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
        labels, weights = data.samples.labels, data.samples.weights
        index = data.index(runner, kernel)
        return cls(data.layout, data.rows, kernel, labels, weights, data.input_rows, index)

    def __len__(self) -> int:
        return len(self.labels)

    @property
    def matrix(self) -> Floats:
        """A precomputed kernel's values among the training rows, for the model file."""
        assert isinstance(self.rows, GivenRows)
        assert isinstance(self.rows.source, Precomputed)
        return np.asarray(self.rows.source.matrix, np.float64)

    def neighbors_in_batches(
        self, X: Any, k: int, runner: Runner, feature_names: Any = None
    ) -> Iterator[tuple[Floats, Ints]]:
        """Squared distances and stored rows, each (n_queries, k), for an array or a CSR matrix."""
        # Room for a few numbers about each neighbour, and for the class scores.
        cells_per_row = 4 * min(k, len(self)) + int(self.labels.max()) + 1
        for queries in self.layout.batches(X, cells_per_row, runner, feature_names):
            yield find_neighbors(self.index, queries, k, runner.for_rows(len(queries.dense)))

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
    if isinstance(part, Rows):
        return part.with_arrays(Rows(*map(_writable, part)))
    return type(part)(*map(_writable, part)) if isinstance(part, tuple) else part
