"""The learned metric: one weight for each source column.

Local methods fail when irrelevant columns decide who is a neighbour. As in recursive feature
machines, each round weighs a column by how steeply the current models' scores change along it.
"""

from typing import Any

import numpy as np
from scipy import sparse
from sklearn.tree import DecisionTreeClassifier
from sklearn.utils.sparsefuncs import mean_variance_axis

from localsvm._core import LocalPredictor, radial_values, squared_distances
from localsvm._engine import LAPLACE, Rows, Runner, select_rows
from localsvm._typing import Floats, Ints, Longs

# No weight reaches zero, so that a later round can bring a column back.
_MIN_WEIGHT = 0.005
# A round's cost is bounded: it takes this many models, and pairs of a query and a support vector.
_MAX_MODELS = 120
_MAX_PAIRS = 4_000_000
_FOREST_ROWS, _N_TREES = 10_000, 24


def normalize(weights: Floats) -> Floats:
    """Scale the largest weight to 1."""
    return np.asarray(np.maximum(weights / weights.max(), _MIN_WEIGHT))


def source_spreads(matrix: Any, sources: Longs) -> Floats:
    """Each source column's standard deviation, over all the columns that encode it."""
    variances = mean_variance_axis(matrix, 0)[1] if sparse.issparse(matrix) else matrix.var(axis=0)
    return np.asarray(np.sqrt(np.bincount(sources, variances)))


def weights_from_trees(
    matrix: Any, labels: Ints, sources: Longs, seed: int, runner: Runner
) -> Floats:
    """A forest's importances, as a start where irrelevant columns hide all from local models."""
    matrix, labels = matrix[:_FOREST_ROWS], labels[:_FOREST_ROWS]
    (n, width), singles = matrix.shape, matrix.astype(np.float32)

    def grow(at: slice) -> Floats:
        rng = np.random.RandomState(seed + at.start)
        tree = DecisionTreeClassifier(
            min_samples_leaf=2,
            max_leaf_nodes=300,
            max_features=min(width, int(1.5 * width**0.5) + 1),
            random_state=rng,
        )
        tree.fit(singles, labels, sample_weight=np.bincount(rng.randint(n, size=n), minlength=n))
        return np.asarray(tree.feature_importances_)

    gains = np.bincount(sources, np.sum(runner.map(grow, _N_TREES, 1), axis=0))
    # An indicator's two values lie further apart than its deviation says.
    spreads = np.maximum(source_spreads(matrix, sources), 0.25)
    return normalize(gains**0.75 / spreads + 1e-12)


def reweigh(
    weights: Floats,
    sources: Longs,
    predictor: LocalPredictor,
    queries: Rows,
    predicted: Longs,
    runner: Runner,
) -> Floats:
    """The next weights, from the gradients of `predictor` at rows that it did not train on.

    `weights` has one entry for each column of the table, `sources` the table's column for each
    column of the matrix, and `predicted` a class for each query.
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
        return _squared_gradients(predictor, model, select_rows(queries, chosen), predicted[chosen])

    squares, counts = np.sum(runner.map(measure, len(used), 1), axis=0)
    # A column has no gradient where it is constant, though it may be what sets such regions apart.
    slopes = np.sqrt(squares / np.maximum(counts, 1))
    if not slopes.any():
        return weights
    typical = np.sqrt(np.mean(slopes**2))
    by_column = np.full(len(sources), typical)
    by_column[predictor.layout.dense] = np.where(counts > 0, slopes, typical)
    by_source = np.zeros(len(weights))
    np.maximum.at(by_source, sources, by_column)
    return normalize(weights * by_source)


def _squared_gradients(
    predictor: LocalPredictor, model: int, queries: Rows, predicted: Longs
) -> Floats:
    """Shape (2, n_dense): the summed squares of the unit gradients, and the number of those."""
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
    )
    squares = squared_distances(queries, support)
    values = radial_values(predictor.kernel.kind, models.gammas[model], squares)
    # At each query, take the binary SVM of its predicted class that is nearest to a tie.
    margins = abs(values @ machines.T + models.biases[first:last])
    is_involved = (models.class_pairs[first:last] == predicted[:, None, None]).any(axis=2)
    terms_at_query = (
        values * machines[np.where(is_involved, margins, np.inf).argmin(axis=1)].toarray()
    )
    if predictor.kernel.kind == LAPLACE:
        terms_at_query /= np.sqrt(np.where(squares > 1e-12 * squares.max(), squares, np.inf))
    origin = support.dense[0]
    gradients = terms_at_query @ (support.dense - origin) - terms_at_query.sum(axis=1)[:, None] * (
        queries.dense - origin
    )
    varies = (support.dense != origin).any(axis=0)
    squared = (gradients * varies) ** 2
    totals = squared.sum(axis=1, keepdims=True)
    return np.array(
        [(squared / np.where(totals > 0, totals, 1)).sum(axis=0), varies * len(squared)]
    )
