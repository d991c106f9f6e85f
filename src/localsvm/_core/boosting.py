"""Boosted trees, as a global model. scikit-learn grows them; they are kept and scored as our own.

They see the dense columns only. The indicators of one category become a single column, in which
the values are ordered by their effect, since the time to grow a tree is in proportion to the width.
"""

from functools import cache
from typing import Any, NamedTuple

import numpy as np
import sklearn
from scipy import sparse
from scipy.stats import entropy
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor

from localsvm._core.classification import Classification
from localsvm._core.dataset import Dataset
from localsvm._core.task import Targets, count_outputs
from localsvm._engine import (
    LEAF,
    Rows,
    Runner,
    Samples,
    Trees,
    export_trees,
    limit_openmp,
    score_trees,
)
from localsvm._graph import Tensor, compact
from localsvm._typing import Flags, Floats, Longs
from localsvm.errors import LocalSVMError

#: Fewer columns for each split did better alone on small tables, but added less to a kernel model.
_TREE_SETTINGS = {
    "learning_rate": 0.1,
    "max_features": 0.7,
    "l2_regularization": 1.0,
}
#: Noisy tables stop within this many trees, and need short steps. One that still gains after them
#: would otherwise run out of trees, above all if it has many classes.
_CAREFUL_TREES, _LATER_SETTINGS = 400, {"learning_rate": 0.3}
#: A tree's leaves, by the rows for each tree of a round. On a short table fewer do as well, sooner.
_N_LEAVES = ([1000, 8000, 30_000, 50_000], [12, 31, 31, 62])
#: Boosting stops after this many rounds in which the held-out loss fell by less than `_TOL`. With
#: more than two classes a round grows a tree for each, so it waits only half as long.
_PATIENCE, _TOL = 20, 1e-5
#: The squared error of a standardised target may be a hundred times as small as a log loss.
_SQUARED_TOL = 1e-7
#: A leaf holds this many rows, or on a small table this share of them.
_LEAF_ROWS, _LEAF_SHARE = 10, 0.03
_N_BINS, _MAX_BINNING_ROWS = 255, 50_000
#: A category's effect is shrunk as if it had this many more rows, of no effect.
_PRIOR_ROWS = 20
#: On fewer values than this, most time goes to Python, and further threads would only wait.
_MIN_PARALLEL_VALUES = 1_500_000
#: Trees see so many columns, divided by the trees in a round, and at least so many. The columns of
#: a wider table are screened, on so many rows, by splits at these quantiles.
_MAX_ROUND_COLUMNS, _MIN_COLUMNS = 400, 60
_SCREENED_ROWS, _SCREENED_SPLITS = 5000, (0, 0.1, 0.3, 0.5, 0.7, 0.9)
#: The score of a class that no training row has.
_ABSENT = -10.0


class BoostedTrees(NamedTuple):
    #: (n_dense,) each: the trees' column to which a dense column is added, and with what factor.
    inputs: Longs
    factors: Floats
    trees: Trees
    #: (n_classes,)
    biases: Floats

    @property
    def n_classes(self) -> int:
        return len(self.biases)

    @property
    def cells_per_row(self) -> int:
        return len(self.inputs) + self.n_classes

    def score(self, queries: Rows, runner: Runner) -> Floats:
        """(n_queries, n_classes) Logits, or a regression's scores."""
        matrix = _project(queries.dense, self.inputs, self.factors)
        return score_trees(self.trees, matrix, self.biases, runner)

    def export(self, queries: Tensor) -> Any:
        """As `score`, for a matrix that starts with the dense columns."""
        matrix = queries[..., : len(self.inputs)] @ compact(_projection(self.inputs, self.factors))
        return export_trees(self.trees, matrix, self.n_classes) + self.biases

    def average(self, other: "BoostedTrees") -> "BoostedTrees":
        """The trees of both, at half their scores. Both must have the same `factors`."""
        offset = np.int32(len(self.trees.values))
        later = other.trees._replace(
            roots=other.trees.roots + offset, children=other.trees.children + offset
        )
        pairs: Any = zip(self.trees, later, strict=True)
        both = Trees._make(map(np.concatenate, pairs))
        both.values[both.columns == LEAF] /= 2
        return self._replace(trees=both, biases=(self.biases + other.biases) / 2)


class _Cancellable:
    """Also stops on Ctrl-C, which reaches a worker thread only as the flag `cancelled`."""

    cancelled: Flags

    def _should_stop(self, scores: Any) -> bool:
        return bool(self.cancelled[0] or super()._should_stop(scores))  # type: ignore[misc]


class _Classifier(_Cancellable, HistGradientBoostingClassifier):
    pass


class _Regressor(_Cancellable, HistGradientBoostingRegressor):
    pass


class Booster:
    """Grows trees on `data`, which has one sample a row, and can go on where it stopped.

    `groups`, (n_columns,), comes from `group_columns`. With `held_out`, boosting stops once it no
    longer helps those rows. With `like`, categories are ordered as for those trees. `settings`
    replace our arguments for scikit-learn.
    """

    def __init__(
        self,
        data: Dataset,
        groups: Longs,
        seed: int,
        held_out: tuple[Rows, Targets] | None = None,
        like: BoostedTrees | None = None,
        **settings: Any,
    ) -> None:
        task, samples, n = data.task, data.samples, data.n_rows
        self._is_regression = task.is_regression
        self._n_classes, self._present = task.n_classes, np.unique(samples.labels)
        if like:
            self._inputs, self._factors = like.inputs, like.factors
        else:
            self._inputs, self._factors = _screen(data, *_merge_indicators(data, groups))
        matrix = _project(data.rows.dense, self._inputs, self._factors)
        # scikit-learn would find the bins again in every call, and slowly if rows have weights.
        # The rows are drawn at random, since every k-th may fall in step with a cycle in the table.
        some = np.random.default_rng(seed).permutation(n)[:_MAX_BINNING_ROWS]
        self._edges = [_find_edges(column) for column in matrix[some].T]
        self._arguments: dict[str, Any] = {"X": self._bin(matrix), "y": _read_y(samples)}
        if np.ptp(samples.weights):
            self._arguments["sample_weight"] = samples.weights

        # scikit-learn consults `_should_stop` only if it has rows to score, so it gets one.
        self._arguments |= {"X_val": self._arguments["X"][:1], "y_val": _read_y(samples)[:1]}
        self._stops_early = False
        if held_out:
            rows, (_, labels, weights, _) = held_out
            tested = task.make_samples(labels, weights)
            if (is_known := np.isin(tested.labels, self._present)).any():
                self._stops_early = True
                self._arguments |= {
                    "X_val": self._bin(_project(rows.dense[is_known], self._inputs, self._factors)),
                    "y_val": _read_y(tested)[is_known],
                    "sample_weight_val": weights[is_known],
                }
        self._model = (_Regressor if task.is_regression else _Classifier)(
            max_leaf_nodes=_count_leaves(n / count_outputs(self._n_classes)),
            min_samples_leaf=int(np.clip(_LEAF_SHARE * n, 1, _LEAF_ROWS)),
            early_stopping=True,
            tol=_SQUARED_TOL if task.is_regression else _TOL,
            warm_start=True,
            random_state=seed,
            **_TREE_SETTINGS,
        ).set_params(**settings)
        self._rounds: list[list[Any]] = []
        self._has_stopped = not np.ptp(_read_y(samples)) or not len(groups)
        self._is_parallel = are_trees_parallel(data, groups)

    @property
    def best_round(self) -> int:
        """The number of rounds, so far, with the lowest held-out loss; at least 1."""
        if not (self._stops_early and self._rounds):
            return max(len(self._rounds), 1)
        return int(np.argmax(self._model.validation_score_[1:])) + 1

    def grow(self, max_rounds: int, runner: Runner) -> None:
        """Go on until there are this many rounds in all."""
        n_careful = -(-_CAREFUL_TREES // count_outputs(self._n_classes))
        self._grow(min(max_rounds, n_careful), {}, runner)
        self._grow(max_rounds, _LATER_SETTINGS, runner)

    def _grow(self, max_rounds: int, changes: dict[str, float], runner: Runner) -> None:
        if self._has_stopped or len(self._rounds) >= max_rounds:
            return
        patience = _PATIENCE // min(count_outputs(self._n_classes), 2)
        patience = patience if self._stops_early else max_rounds + 1
        self._model.set_params(max_iter=max_rounds, n_iter_no_change=patience, **changes)
        self._model.cancelled = runner.cancelled

        def fit() -> None:
            with limit_openmp(runner.n_threads if self._is_parallel else 1):
                self._model.fit(**self._arguments)

        runner.call(fit)
        self._rounds = [[tree.nodes for tree in trees] for trees in self._model._predictors]
        self._has_stopped = len(self._rounds) < max_rounds

    def export(self, n_rounds: int) -> BoostedTrees:
        """A copy of the first rounds' trees, with thresholds on values in place of bins."""
        _check_copying()
        return self._copy(n_rounds)

    def _copy(self, n_rounds: int) -> BoostedTrees:
        biases = np.full(self._n_classes, _ABSENT)
        biases[self._present] = self._arguments["y"].mean() if self._is_regression else 0
        # Of two classes, only the second has trees.
        labels = self._present[-1:] if len(self._present) == 2 else self._present
        if not self._rounds:
            none = np.zeros(0, np.int32)
            trees = Trees(none, none, none, np.zeros(0), none.reshape(0, 2))
            return BoostedTrees(self._inputs, self._factors, trees, biases)
        biases[labels] = self._model._baseline_prediction.ravel()
        by_tree = [nodes for trees in self._rounds[:n_rounds] for nodes in trees]
        nodes, sizes = np.concatenate(by_tree), list(map(len, by_tree))
        roots, is_split = np.cumsum(sizes) - sizes, nodes["is_leaf"] == 0
        columns, values = np.where(is_split, nodes["feature_idx"], LEAF), nodes["value"].copy()
        first_edges = np.cumsum([0, *map(len, self._edges)])[columns[is_split]]
        bins = nodes["num_threshold"][is_split].astype(int)
        values[is_split] = np.concatenate(self._edges)[first_edges + bins]
        children = np.column_stack([nodes["left"], nodes["right"]]) + roots.repeat(sizes)[:, None]
        trees = Trees(
            roots.astype(np.int32),
            np.resize(labels, len(roots)).astype(np.int32),
            columns.astype(np.int32),
            values,
            children.astype(np.int32),
        )
        return BoostedTrees(self._inputs, self._factors, trees, biases)

    def gains(self) -> Floats:
        """(n_dense,) How much the splits on each column lowered the loss; shared in a group."""
        gains = np.zeros(len(self._edges))
        for trees in self._rounds:
            nodes = np.concatenate(trees)
            np.add.at(gains, nodes["feature_idx"], nodes["gain"] * (nodes["is_leaf"] == 0))
        is_used = self._factors != 0
        n_shares = np.bincount(self._inputs, is_used, len(gains))
        return np.asarray((gains / np.maximum(n_shares, 1))[self._inputs] * is_used)

    def _bin(self, matrix: Floats) -> Floats:
        columns = zip(self._edges, matrix.T, strict=True)
        return np.array([edges.searchsorted(column) for edges, column in columns], np.float64).T


@cache
def _check_copying() -> None:
    """Trees are read from private attributes, whose meaning a later scikit-learn may change."""
    X = np.random.default_rng(0).normal(size=(60, 2))
    labels = np.digitize(X.sum(axis=1), [-0.5, 0.5])
    targets, runner = Targets.unweighted(Classification.unweighted(np.arange(3)), labels), Runner(1)
    data = Dataset.from_matrix(X, targets, runner)
    booster = Booster(data, np.arange(2), 0)
    booster.grow(2, runner)
    with limit_openmp(1):
        expected = booster._model.decision_function(booster._bin(X))
    if not np.allclose(booster._copy(2).score(data.rows, runner), expected):
        raise LocalSVMError(
            f"The boosted trees of scikit-learn {sklearn.__version__} cannot be read. Upgrade "
            "localsvm, or use global_model='kernel'."
        )


def count_common_outputs(data: Dataset) -> float:
    """About how many full trees a round grows. Those of a rare class soon have little to split."""
    if count_outputs(data.task.n_classes) == 1:
        return 1.0
    return float(np.exp(entropy(np.bincount(data.samples.labels))))


def are_trees_parallel(data: Dataset, groups: Longs) -> bool:
    """Whether a `Booster` keeps more than one thread busy."""
    n_columns = min(len(np.unique(groups.clip(0))), _count_affordable(data.task.n_classes))
    return data.n_rows * n_columns >= _MIN_PARALLEL_VALUES


def _count_leaves(n_rows: float) -> int:
    return int(np.interp(n_rows, *_N_LEAVES))


def _read_y(samples: Samples) -> Any:
    return samples.values if samples.is_regression else samples.labels


def _find_edges(values: Floats) -> Floats:
    """Thresholds midway between distinct values, which cut them into bins of about equal count."""
    distinct, counts = np.unique(values, return_counts=True)
    edges = (distinct[1:] + distinct[:-1]) / 2
    if len(edges) < _N_BINS:
        return np.asarray(edges)
    bins = np.cumsum(counts)[:-1] * (_N_BINS - 1) // len(values)
    return np.asarray(edges[np.unique(bins, return_index=True)[1]])


def _merge_indicators(data: Dataset, groups: Longs) -> tuple[Longs, Floats]:
    """The `inputs` and `factors` of `BoostedTrees`."""
    dense, (rows, labels, weights, values, _) = data.rows.dense, data.samples
    factors = (groups >= 0).astype(np.float64)
    _, inputs, sizes = np.unique(groups.clip(0), return_inverse=True, return_counts=True)
    amounts = weights * values if data.task.is_regression else weights
    by_class = sparse.csr_array((amounts, (labels, rows)), (data.task.n_classes, len(dense)))
    shares = by_class.sum(axis=1) / weights.sum()
    for group in np.flatnonzero(sizes > 1):
        columns = np.flatnonzero((inputs == group) & (groups >= 0))
        if len(columns) > 1:
            has_value = dense[:, columns] > 0
            counts, totals = (by_class @ has_value).T, (weights @ has_value)[:, None]
            effects = (counts - totals * shares) / (totals + _PRIOR_ROWS)
            # With more than two classes, the order follows the effects' first principal component.
            direction = np.linalg.svd(effects * np.sqrt(totals), full_matrices=False)[2][0]
            heights = dense[:, columns].max(axis=0)
            factors[columns] = effects @ direction / np.where(heights > 0, heights, 1)
    return inputs.astype(np.int64), factors


def _screen(data: Dataset, inputs: Longs, factors: Floats) -> tuple[Longs, Floats]:
    """The same, for only as many columns as trees can afford: those that tell most alone."""
    n_kept = _count_affordable(data.task.n_classes)
    if inputs.max(initial=0) < n_kept:
        return inputs, factors
    some = np.random.default_rng(0).permutation(data.n_rows)[:_SCREENED_ROWS]
    matrix, strata = _project(data.rows.dense[some], inputs, factors), data.targets.strata[some]
    is_stratum = (strata[:, None] == np.unique(strata)).astype(np.float32)
    shares = is_stratum.mean(axis=0)
    deviations = (is_stratum - shares) / np.sqrt(shares)
    # The chi-squared of the best of a few splits, so that a bump counts as well as a slope.
    gains = np.zeros(matrix.shape[1])
    for edges in np.quantile(matrix, _SCREENED_SPLITS, axis=0, method="lower"):
        is_above = (matrix > edges).astype(np.float32)
        above = is_above.mean(axis=0)
        chi2 = np.square(deviations.T @ is_above).sum(axis=0) / (above * (1 - above) + 1e-9)
        gains = np.maximum(gains, chi2)
    kept = np.sort(np.argsort(-gains, kind="stable")[:n_kept])
    return kept.searchsorted(inputs).clip(max=n_kept - 1), factors * np.isin(inputs, kept)


def _count_affordable(n_classes: int) -> int:
    return max(_MAX_ROUND_COLUMNS // count_outputs(n_classes), _MIN_COLUMNS)


def _projection(inputs: Longs, factors: Floats) -> sparse.csr_array:
    shape = (len(inputs), inputs.max(initial=0) + 1)
    return sparse.csr_array((factors, (np.arange(len(inputs)), inputs)), shape)


def _project(dense: Floats, inputs: Longs, factors: Floats) -> Floats:
    return np.ascontiguousarray(dense @ _projection(inputs, factors))
