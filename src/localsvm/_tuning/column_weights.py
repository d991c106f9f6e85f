"""The learned metric: one weight for each source column.

Local methods fail when idle columns decide who is a neighbour. As in recursive feature machines,
each round weighs a column by how steeply the current models' decisions change along it.
"""

from typing import Any

import numpy as np
from scipy import sparse
from sklearn.tree import DecisionTreeClassifier
from sklearn.utils.sparsefuncs import mean_variance_axis

from localsvm._core import LocalPredictor, radial_values, squared_distances
from localsvm._engine import LAPLACE, Rows, Runner, select_rows
from localsvm._typing import Floats, Ints, Longs

# No column is ever lost for good: a later round can bring it back.
_FLOOR = 0.005
_MOST_MODELS = 120
_MOST_PAIRS = 4_000_000
_FOREST_ROWS, _N_TREES = 10_000, 24


def stretch(matrix: Any, factors: Floats) -> Any:
    """Multiply each column by its factor, in place."""
    if sparse.issparse(matrix):
        matrix.data *= factors[matrix.indices]
    else:
        matrix *= factors
    return matrix


def normalize(weights: Floats) -> Floats:
    return np.asarray(np.maximum(weights / weights.max(), _FLOOR))


def source_spreads(matrix: Any, sources: Longs) -> Floats:
    """Each source column's standard deviation, over all the columns that encode it."""
    variances = mean_variance_axis(matrix, 0)[1] if sparse.issparse(matrix) else matrix.var(axis=0)
    return np.asarray(np.sqrt(np.bincount(sources, variances)))


def weights_from_trees(
    matrix: Any, labels: Ints, sources: Longs, seed: int, runner: Runner
) -> Floats:
    """A start for tables with so many idle columns that no local model sees anything."""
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
    atlas: LocalPredictor,
    queries: Rows,
    winners: Longs,
    runner: Runner,
) -> Floats:
    """One round, from the gradients of `atlas` at rows that it did not train on."""
    models = atlas.route(queries, 1, runner)[:, 0]
    used = np.unique(models)
    used = used[np.diff(atlas.bank.support_starts)[used] > 0]
    if not len(used) or not len(atlas.layout.dense):
        return weights
    used = used[:: len(used) // _MOST_MODELS + 1]

    def measure(at: slice) -> Floats:
        model = used[at.start]
        most = _MOST_PAIRS // len(used) // np.diff(atlas.bank.support_starts)[model] + 50
        chosen = np.flatnonzero(models == model)[:most]
        return _squared_gradients(atlas, model, select_rows(queries, chosen), winners[chosen])

    squares, counts = np.sum(runner.map(measure, len(used), 1), axis=0)
    # A column has no gradient where it is constant, though it may be what sets such regions apart.
    slopes = np.sqrt(squares / np.maximum(counts, 1))
    if not slopes.any():
        return weights
    typical = np.sqrt(np.mean(slopes**2))
    by_column = np.full(len(sources), typical)
    by_column[atlas.layout.dense] = np.where(counts > 0, slopes, typical)
    by_source = np.zeros(len(weights))
    np.maximum.at(by_source, sources, by_column)
    return normalize(weights * by_source)


def _squared_gradients(atlas: LocalPredictor, model: int, queries: Rows, winners: Longs) -> Floats:
    """By dense column: the summed squares of unit gradients, and how many rows could give one."""
    bank = atlas.bank
    support = select_rows(atlas.rows, bank.support[slice(*bank.support_starts[model : model + 2])])
    first, last = bank.machine_starts[model : model + 2]
    starts = bank.term_starts[first : last + 1]
    terms = slice(starts[0], starts[-1])
    machines = sparse.csr_array(
        (bank.coefficients[terms], bank.places[terms], starts - starts[0]),
        shape=(last - first, len(support.dense)),
    )
    squares = squared_distances(queries, support)
    values = radial_values(atlas.kernel.kind, bank.gammas[model], squares)
    # The machine that matters at a row is the closest contest of its winning class.
    closeness = abs(values @ machines.T + bank.biases[first:last])
    is_involved = (bank.sides[first:last] == winners[:, None, None]).any(axis=2)
    pulls = values * machines[np.where(is_involved, closeness, np.inf).argmin(axis=1)].toarray()
    if atlas.kernel.kind == LAPLACE:
        pulls /= np.sqrt(np.where(squares > 1e-12 * squares.max(), squares, np.inf))
    origin = support.dense[0]
    gradients = pulls @ (support.dense - origin) - pulls.sum(axis=1)[:, None] * (
        queries.dense - origin
    )
    varies = (support.dense != origin).any(axis=0)
    squared = (gradients * varies) ** 2
    totals = squared.sum(axis=1, keepdims=True)
    return np.array(
        [(squared / np.where(totals > 0, totals, 1)).sum(axis=0), varies * len(squared)]
    )
