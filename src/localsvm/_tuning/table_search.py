"""Runs the tuner on a sample of a raw table, and applies what it chose to the whole table."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from localsvm._core import MAX_BALL_COLUMNS, Targets
from localsvm._engine import Runner
from localsvm._table import ScalingMode, TableEncoder, take_rows
from localsvm._tuning.column_weights import normalize, source_spreads
from localsvm._tuning.embedding import Embedding
from localsvm._tuning.evaluator import CVResult, Evaluator, FoldFeatures
from localsvm._tuning.tuner import Tuner
from localsvm._typing import Floats, Longs

# Tuning sees a sample of about this many cells, within these bounds on its rows.
_SAMPLE_CELLS = 2_000_000
_MIN_SAMPLE_ROWS, _MAX_SAMPLE_ROWS = 12_000, 60_000
# The tuning budget, in `Evaluator.work`, by the number of rows of up to 50 columns. Below about
# 30 rows, validation is too noisy to choose anything.
_BUDGETS = ([30, 100, 1000, 10_000, 40_000], [0.01, 1.5, 5.0, 10.0, 16.0])
# A low `effort` never cuts the budget below this, or no column weights could be learned.
_MIN_REDUCED_BUDGET = 3.0
# Columns whose ranges differ by more than this factor are not in one unit.
_SAME_UNIT = 10
_MIN_PROFILED_ROWS, _MAX_PROFILES = 1000, 64

# A table this many times the sample gives a final model with sharper scores than tuning saw. A
# share of its rows, the calibration set, is then kept out of training to calibrate and score it.
_MUCH_LARGER, _CALIBRATION_SHARE, _MAX_CALIBRATION_ROWS = 2, 0.02, 6000
# With fewer rows than these, in all or of any class, tuning's own test rows calibrate better.
_MIN_CALIBRATION_ROWS, _MIN_CALIBRATION_ROWS_PER_CLASS = 3000, 10


class TuningResult(NamedTuple):
    embedding: Embedding
    #: The whole table under the embedding.
    matrix: Any
    #: Rows outside the sample, in random order, that `matrix` encodes as if they were new.
    unseen_rows: Longs
    best: CVResult
    evaluator: Evaluator
    #: One for each of the encoder's compact inputs. They sum to 1.
    importances: Floats

    def calibration_rows(self, targets: Targets, n_rows: int) -> Longs:
        """The rows to keep out of the training on a table of `n_rows`; often none."""
        rows = self.unseen_rows[: int(_CALIBRATION_SHARE * n_rows)]
        per_class = np.bincount(targets.labels[rows], minlength=targets.task.n_classes)
        is_useful = (
            n_rows >= _MUCH_LARGER * len(self.evaluator.targets.labels)
            and len(rows) >= _MIN_CALIBRATION_ROWS
            and per_class.min() >= _MIN_CALIBRATION_ROWS_PER_CLASS
        )
        return rows if is_useful else rows[:0]

    def report(self) -> dict[str, Any]:
        """`validation_report_`, from tuning's own test rows."""
        return self.evaluator.test_targets.report(self.evaluator.unbiased_proba())

    def describe(self) -> dict[str, Any]:
        """The chosen settings, as `best_params_` shows them."""
        params = self.best.params
        return {
            "n_neighbors": params.n_neighbors,
            "C": params.C,
            **params.describe_gamma(),
            "kernel": params.kernel,
            "loss": params.loss,
            "n_blend": params.n_blend,
            "scaling": self.best.features.scaling,
            "metric": "euclidean" if (self.embedding.weights == 1).all() else "learned",
        }


def fixed_params(arguments: Mapping[str, Any]) -> dict[str, Any]:
    """The fields of `LocalModelParams` that an estimator's arguments do not leave to "auto"."""
    fixed: dict[str, Any] = {}
    if arguments["n_neighbors"] != "auto":
        fixed["n_neighbors"] = int(arguments["n_neighbors"])
    if arguments["C"] != "auto":
        fixed["C"] = float(arguments["C"])
    if arguments["gamma"] != "auto":
        fixed |= {"kernel": "rbf", "gamma": float(arguments["gamma"]), "gamma_quantile": 0.0}
    return fixed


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
) -> TuningResult:
    """Choose the embedding and the local models' settings.

    `fixed` comes from `fixed_params`. `effort` scales both the sample and the budget. `n_rows` is
    the length of the table, if `X` is only a part of it.
    """
    n_given = len(targets.labels)
    robust = TableEncoder("robust").fit(X, targets.labels)
    width = X.nnz / n_given if sparse.issparse(X) else len(robust.sources_)
    n_sampled = np.clip(_SAMPLE_CELLS / max(width, 1), _MIN_SAMPLE_ROWS, _MAX_SAMPLE_ROWS)
    sampled, rest = targets.split(rng).cut(int(effort * n_sampled))
    evaluator, sample = Evaluator(targets.take(sampled), runner), take_rows(X, sampled)

    full_budget = float(np.interp(n_given * max(1, width / 50), *_BUDGETS))
    budget = max(effort * full_budget, min(full_budget, _MIN_REDUCED_BUDGET))
    # The tuner chooses k itself, so only the width decides on the cover.
    cover = "cells" if robust.compact_columns().n_outputs > MAX_BALL_COLUMNS else "balls"
    tuner = Tuner(
        evaluator, n_rows or n_given, {"cover": cover} | (fixed or {}), budget, rng.randint(2**30)
    )

    def encode(scaling: ScalingMode) -> FoldFeatures:
        return evaluator.encode(TableEncoder(scaling).fit(X, targets.labels), sample)

    encodings = [evaluator.encode(robust, sample)]
    if learn_metric:
        encodings += _other_encodings(robust, encode, evaluator.targets)
    with runner.progress("Tuning", 100) as advance:
        tuner.on_progress = _Percent(advance)
        best = tuner.choose_start(encodings)
        if learn_metric:
            best = tuner.learn_metric(best)
        if tune_settings:
            best = tuner.tune_settings(best)
        if tune_settings and learn_metric:
            best = tuner.revisit_encodings(best, encodings)
        tuner.on_progress(1)

    embedding = Embedding(best.features.encoder, _mean_weights(best.features))
    unseen = rest[::-1][:_MAX_CALIBRATION_ROWS]
    matrix = embedding.transform_training(X, targets.labels, unseen)
    importances = _importances(best, evaluator, learn_metric)
    return TuningResult(embedding, matrix, unseen, best, evaluator, importances)


def _importances(best: CVResult, evaluator: Evaluator, learn_metric: bool) -> Floats:
    """`TuningResult.importances`. Without a learned metric, all used columns count alike."""
    columns = best.features.encoder.compact_columns()
    importances = np.zeros(len(columns.inputs))
    importances[columns.sources] = 1
    if columns.stand_in is not None:
        importances[columns.stand_in] = 0
    if learn_metric:
        # One more round tells which columns matter, even where equal weights did best.
        features = evaluator.reweigh(best)
        shares = _mean_weights(features) * source_spreads(features.matrices[0], features.sources)
        importances[: len(shares)] = shares if shares.any() else importances[: len(shares)]
    return np.asarray(importances / (importances.sum() or 1))


class _Percent:
    """Moves a progress bar of 100 steps to a given share."""

    def __init__(self, advance: Callable[[int], None]) -> None:
        self._advance, self._done = advance, 0

    def __call__(self, share: float) -> None:
        self._advance(int(100 * share) - self._done)
        self._done = int(100 * share)


def _mean_weights(features: FoldFeatures) -> Floats:
    """Each column's geometric mean over the folds."""
    return normalize(np.exp(np.log(features.weights).mean(axis=0)))


def _other_encodings(
    robust: TableEncoder, encode: Callable[[ScalingMode], FoldFeatures], sample: Targets
) -> Iterator[FoldFeatures]:
    """The encodings that could beat the robust one on this table, the likeliest first."""
    if robust.schema_.sparse:
        yield encode("shared")
        return
    n_numbers, n_classes = np.count_nonzero(robust.is_number_), sample.task.n_classes
    # Only robust scaling reads a value such as -999 as missing, and adds a column to mark it. If
    # the columns differ, the table has such a value, which would ruin the other scalings.
    if n_numbers > 1 and np.array_equal((shared := encode("shared")).sources, robust.sources_):
        ranges = np.ptp(shared.matrices[0][:, robust.is_number_], axis=0)
        if ranges.max() <= _SAME_UNIT * np.quantile(ranges, 0.25):
            yield shared
        yield encode("standard")
    n_profiles = n_numbers * (1 if n_classes == 2 else n_classes)
    if len(sample.labels) >= _MIN_PROFILED_ROWS and 0 < n_profiles <= _MAX_PROFILES:
        yield encode("profiled")
