"""The learned metric: one weight for each source column.

Local methods fail when irrelevant columns decide who is a neighbour. As in recursive feature
machines, each round weighs a column by how steeply the current models' scores change along it.
"""

from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils.sparsefuncs import mean_variance_axis

from localsvm._core import Dataset, Layout, LinearModel, LocalPredictor, add_up
from localsvm._engine import Rows, Runner, kernel_matrix, select_rows
from localsvm._table import CompactColumns
from localsvm._typing import Floats, Longs

# No weight reaches zero, so that a later round can bring a column back.
_MIN_WEIGHT = 0.005
# A round's cost is bounded: it takes this many models, and pairs of a query and a support vector.
_MAX_MODELS = 120
_MAX_PAIRS = 1_000_000
#: A weight is the trees' gain to this power. A higher one would all but hide the minor columns.
_GAIN_POWER = 0.4


def source_spreads(matrix: Any, columns: CompactColumns) -> Floats:
    """Each source column's standard deviation, over all the columns that encode it."""
    return np.sqrt(add_up(columns.sources, _variances(columns.take(matrix))))


def linear_effects(predictor: LocalPredictor, matrix: Any, columns: CompactColumns) -> Floats:
    """For each compact input and part, how far it moves a linear model's scores on these rows."""
    model, layout = predictor.global_model, predictor.layout
    assert isinstance(model, LinearModel)
    slopes = np.zeros(len(columns.sources))
    known = columns.locate(np.append(layout.dense, layout.sparse))
    slopes[known] = np.abs(model.weights[: len(known)]).sum(axis=1)
    effects = slopes**2 * _variances(columns.take(matrix))
    return np.sqrt(add_up(columns.sources, effects, columns.n_entries))


def _variances(matrix: Any) -> Any:
    return mean_variance_axis(matrix, 0)[1] if sparse.issparse(matrix) else matrix.var(axis=0)


def dense_sources(layout: Layout, columns: CompactColumns) -> Longs:
    """For each dense column, the position of its weight."""
    return columns.sources[columns.locate(layout.dense)]


def weights_from_gains(gains: Floats, data: Dataset, columns: CompactColumns) -> Floats:
    """Weights from how much trees on `data` gained by each dense column, (n_dense,)."""
    sources = dense_sources(data.layout, columns)
    weights = add_up(sources, gains)[sources] ** _GAIN_POWER
    # No tree can judge a column that is constant here, though it may vary in other or later rows.
    if (varies := add_up(sources, np.ptp(data.rows.dense, axis=0))[sources] > 0).any():
        weights[~varies] = _typical(weights[varies])
    return _normalize(_by_source(weights, data.layout, columns))


def reweigh(
    weights: Floats,
    columns: CompactColumns,
    predictor: LocalPredictor,
    queries: Rows,
    predicted: Longs,
    row_weights: Floats,
    runner: Runner,
) -> Floats:
    """The next weights, from the gradients of `predictor` at rows that it did not train on.

    Its kernel must be the Euclidean Laplace kernel. Each query has a predicted class and a weight.
    """
    routed = predictor.nearest_model(queries, runner)
    used = np.unique(routed)
    used = used[np.diff(predictor.models.support_starts)[used] > 0]
    if not len(used) or not len(predictor.layout.dense):
        return weights
    used = used[:: len(used) // _MAX_MODELS + 1]

    def measure(at: slice) -> Floats:
        model = used[at.start]
        n_queries = _MAX_PAIRS // len(used) // np.diff(predictor.models.support_starts)[model] + 50
        chosen = np.flatnonzero(routed == model)[:n_queries]
        own = select_rows(queries, chosen), predicted[chosen], row_weights[chosen]
        return _squared_gradients(predictor, model, *own)

    squares, counts = np.sum(runner.map(measure, len(used), 1), axis=0)
    # A column has no gradient where it is constant, though it may be what sets such regions apart.
    slopes = np.sqrt(squares / np.where(counts > 0, counts, 1))
    slopes = np.where(counts > 0, slopes, _typical(slopes))
    return _normalize(weights * _by_source(slopes, predictor.layout, columns))


def _typical(values: Floats) -> float:
    return float(np.sqrt(np.mean(values**2)))


def _by_source(values: Floats, layout: Layout, columns: CompactColumns) -> Floats:
    """For each weight, the highest of its dense columns' `values`, or else a typical one."""
    if not values.any():
        return np.ones(columns.n_weights)
    by_column = np.full(len(columns.sources), _typical(values))
    by_column[columns.locate(layout.dense)] = values
    highest = np.zeros(columns.n_weights)
    np.maximum.at(highest, columns.sources, by_column)
    return highest


def _normalize(weights: Floats) -> Floats:
    """Scale the largest weight to 1."""
    return np.asarray(np.maximum(weights / weights.max(), _MIN_WEIGHT))


def _squared_gradients(
    predictor: LocalPredictor, model: int, queries: Rows, predicted: Longs, weights: Floats
) -> Floats:
    """Shape (2, n_dense): the weighted sum of the unit gradients' squares, and of the weights."""
    models = predictor.models
    support = select_rows(
        predictor.rows, models.support[slice(*models.support_starts[model : model + 2])]
    )
    first, last = models.machine_starts[model : model + 2]
    starts = models.term_starts[first : last + 1]
    terms = slice(starts[0], starts[-1])
    machines = sparse.csr_array(
        (models.coefficients[terms], models.support_indices[terms], starts - starts[0]),
        shape=(last - first, len(support.dense)),
    ).toarray()
    kernel = predictor.kernel._replace(gamma=float(models.gammas[model]))
    values = kernel_matrix(kernel, queries, np.arange(len(predicted)), support)
    # At each query, take the machine of its predicted class that is nearest to a tie.
    margins = abs(values @ machines.T + models.biases[first:last])
    is_involved = (models.class_pairs[first:last] == predicted[:, None, None]).any(axis=2)
    distances = -np.log(values)
    terms_at_query = values / np.where(distances > 1e-4, distances, np.inf)
    terms_at_query = (
        terms_at_query * machines[np.where(is_involved, margins, np.inf).argmin(axis=1)]
    )
    origin = support.dense[0]
    gradients = terms_at_query @ (support.dense - origin) - terms_at_query.sum(axis=1)[:, None] * (
        queries.dense - origin
    )
    varies = (support.dense != origin).any(axis=0)
    squared = (gradients * varies) ** 2
    totals = squared.sum(axis=1, keepdims=True)
    return np.array([weights @ (squared / np.where(totals > 0, totals, 1)), varies * weights.sum()])
