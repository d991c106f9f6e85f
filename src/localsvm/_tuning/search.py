"""From a raw table to the matrix that `LocalSVC`'s kernels see: its encoding and its metric."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from localsvm._core import read_floats, require
from localsvm._engine import Runner
from localsvm._table import Mode, TableEncoder, count_rows, take_rows
from localsvm._tuning.column_weights import normalize, source_spreads, stretch
from localsvm._tuning.evaluator import FoldFeatures, Holdout, Outcome, Targets, deal_rows
from localsvm._tuning.tuner import Tuner
from localsvm._typing import Floats, Longs

# Tuning sees a sample of about this many cells, within these bounds on its rows.
_POOL_CELLS = 2_000_000
_FEWEST_POOL_ROWS, _MOST_POOL_ROWS = 12_000, 60_000
# Rows of up to 50 columns, and the `Holdout.work` that they merit. A few dozen merit none.
_BUDGETS = ([30, 100, 1000, 10_000, 40_000], [0.01, 1.5, 5.0, 10.0, 16.0])
#: The last rows of the order, beyond the sample, are encoded as new rows would be.
MOST_AUDIT_ROWS = 6000
# No lower effort cuts a budget below this: the metric would have no rounds left.
_SLIGHT_BUDGET = 3.0
_CELLS_PER_PART = 1 << 24
# Columns whose ranges differ by more than this factor do not share a unit.
_ONE_UNIT = 10
_FEWEST_PROFILED_ROWS, _MOST_PROFILES = 1000, 64


class Embedding(NamedTuple):
    encoder: TableEncoder
    #: By source column.
    weights: Floats

    def transform(self, X: Any) -> Any:
        return self.stretch(self.encoder.transform(X))

    def transform_in_parts(self, X: Any) -> Iterator[Any]:
        """In bounded memory, however long the table."""
        n = count_rows(X)
        size = _CELLS_PER_PART // len(self.encoder.sources_) + 1
        if n <= size or sparse.issparse(X):
            yield self.transform(X)
            return
        for start in range(0, n, size):
            yield self.transform(take_rows(X, np.arange(start, min(start + size, n))))

    @classmethod
    def read(cls, state: dict[str, Any]) -> "Embedding":
        require(isinstance(state["encoder"], TableEncoder), "parts")
        return cls(
            state["encoder"], read_floats(state["weights"], state["encoder"].sources_.max() + 1)
        )

    def stretch(self, matrix: Any) -> Any:
        return stretch(matrix, self.weights[self.encoder.sources_])


class Tuned(NamedTuple):
    embedding: Embedding
    #: The training rows under that embedding, and an order of them that `deal_rows` made.
    matrix: Any
    order: Longs
    outcome: Outcome
    holdout: Holdout
    importances: Floats


def tune_on_table(
    X: Any,
    targets: Targets,
    rng: np.random.RandomState,
    runner: Runner,
    *,
    fixed: dict[str, Any] | None = None,
    learn_metric: bool = True,
    tune_settings: bool = True,
    effort: float = 1.0,
    n_rows: int | None = None,
) -> Tuned:
    """Choose the embedding and the recipe. `effort` scales both the sample and the budget.

    `n_rows` is the length of the table, if `X` is only a sample of it.
    """
    robust = TableEncoder("robust").fit(X, targets.labels)
    order = deal_rows(targets.labels, rng)
    width = X.nnz / len(order) if sparse.issparse(X) else len(robust.sources_)
    n_pool = np.clip(_POOL_CELLS / max(width, 1), _FEWEST_POOL_ROWS, _MOST_POOL_ROWS)
    pool, rest = np.split(order, [int(effort * n_pool)])
    holdout, sample = Holdout(targets.take(pool), runner), take_rows(X, pool)

    merited = float(np.interp(len(order) * max(1, width / 50), *_BUDGETS))
    budget = max(effort * merited, min(merited, _SLIGHT_BUDGET))
    tuner = Tuner(holdout, n_rows or len(order), fixed or {}, budget, rng.randint(2**30))

    def encode(scaling: Mode) -> FoldFeatures:
        return holdout.encode(TableEncoder(scaling).fit(X, targets.labels), sample)

    spaces = [holdout.encode(robust, sample)]
    if learn_metric:
        spaces += _other_spaces(robust, encode, holdout.targets)
    with runner.progress("Tuning", 100) as advance:
        tuner.on_progress = _Percent(advance)
        outcome = tuner.choose_start(spaces)
        if learn_metric:
            outcome = tuner.learn_metric(outcome)
        if tune_settings:
            outcome = tuner.tune_settings(outcome)
        if tune_settings and learn_metric:
            outcome = tuner.revisit_spaces(outcome, spaces)
        tuner.on_progress(1)

    encoder = outcome.space.encoder
    is_known = np.ones(len(order), np.bool_)
    is_known[rest[-MOST_AUDIT_ROWS:]] = False
    [matrix] = encoder._transform_folds(X, targets.labels, [is_known])
    embedding = Embedding(encoder, _across_folds(outcome.space))
    importances = np.zeros(encoder.n_features_in_)
    importances[encoder.sources_] = 1
    if learn_metric:
        # One more round tells which columns matter, even where no metric did better than none.
        telling = holdout.reweigh(outcome)
        shares = _across_folds(telling) * source_spreads(telling.matrices[0], telling.sources)
        importances[: len(shares)] = shares if shares.any() else importances[: len(shares)]
    matrix = embedding.stretch(matrix)
    return Tuned(embedding, matrix, order, outcome, holdout, importances / importances.sum())


class _Percent:
    def __init__(self, advance: Any) -> None:
        self._advance, self._done = advance, 0

    def __call__(self, share: float) -> None:
        self._advance(int(100 * share) - self._done)
        self._done = int(100 * share)


def _across_folds(space: FoldFeatures) -> Floats:
    return normalize(np.exp(np.log(space.weights).mean(axis=0)))


def _other_spaces(
    robust: TableEncoder, encode: Callable[[Mode], FoldFeatures], pool: Targets
) -> Iterator[FoldFeatures]:
    """The encodings that could beat the robust one on this table, the likeliest first."""
    if robust.schema_.sparse:
        yield encode("shared")
        return
    n_numbers, n_classes = np.count_nonzero(robust.is_number_), len(pool.class_weights)
    # Only robust scaling reads a sentinel as a gap, and only it can be trusted with one.
    if n_numbers > 1 and np.array_equal((shared := encode("shared")).sources, robust.sources_):
        ranges = np.ptp(shared.matrices[0][:, robust.is_number_], axis=0)
        if ranges.max() <= _ONE_UNIT * np.quantile(ranges, 0.25):
            yield shared
        yield encode("standard")
    n_profiles = n_numbers * (1 if n_classes == 2 else n_classes)
    if len(pool.labels) >= _FEWEST_PROFILED_ROWS and 0 < n_profiles <= _MOST_PROFILES:
        yield encode("profiled")
