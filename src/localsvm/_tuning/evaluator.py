"""Cross-validates `LocalSVC`'s candidates: an encoding, column weights and local models."""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, TypeVar

import numpy as np

from localsvm._core import (
    Calibration,
    Dataset,
    LocalModelParams,
    LocalPredictor,
    Splitter,
    Targets,
    fit_along_C,
)
from localsvm._engine import Rows, Runner
from localsvm._table import TableEncoder
from localsvm._tuning.column_weights import reweigh, weights_from_trees
from localsvm._tuning.embedding import scale_columns
from localsvm._typing import Floats, Longs

_Result = TypeVar("_Result")

_N_FOLDS = 5
# Further folds are run until about this many rows have been held out.
_ENOUGH_TEST_ROWS = 3000
# A smaller relative gain in loss is not worth a change, however certain it is.
_MIN_GAIN = 0.0005


@dataclass(frozen=True, eq=False)
class FoldFeatures:
    """An encoding of the rows, with column weights that each fold learns from its training rows.

    Columns, of the table and of the matrices, are only the encoder's `CompactColumns`.
    """

    encoder: TableEncoder
    #: For each fold, all rows, encoded without the labels of the fold's test rows.
    matrices: list[Any]
    #: For each column of a matrix, the column of the table that it comes from.
    sources: Longs
    #: (n_folds, n_table_columns)
    weights: Floats

    @property
    def scaling(self) -> str:
        return self.encoder.scaling

    def with_weights(self, weights: Any) -> "FoldFeatures":
        return replace(self, weights=np.asarray(weights))


class CVResult(NamedTuple):
    """How one candidate did on the test rows of all folds."""

    features: FoldFeatures
    params: LocalModelParams
    calibration: Calibration
    #: (n_test_rows, n_classes) and (n_test_rows,)
    proba: Floats
    losses: Floats
    #: For each fold, its models and its test rows.
    fits: list[tuple[LocalPredictor, Rows]]
    #: What it added to `Evaluator.work`, and so about what a similar candidate will.
    work: float = 0.0

    @property
    def loss(self) -> float:
        return float(self.losses.mean())

    def beats(self, other: "CVResult") -> bool:
        """By half a standard error: on a small table, most smaller gains are luck."""
        gains = other.losses - self.losses
        return bool(gains.mean() > 0.5 * gains.std() / len(gains) ** 0.5 + _MIN_GAIN * other.loss)


class _FoldData(NamedTuple):
    train: Dataset
    test: Rows


class Evaluator:
    """Folds of rows that are in a `Splitter`'s order already, and every result seen on them."""

    def __init__(self, targets: Targets, runner: Runner) -> None:
        self.targets, self._runner = targets, runner
        self._folds = Splitter(np.arange(len(targets.labels))).folds(_N_FOLDS, _ENOUGH_TEST_ROWS)
        self.test_targets = targets.take(np.concatenate([fold.test for fold in self._folds]))
        self.n_folds, self.n_training = len(self._folds), len(self._folds[0].train)
        #: Roughly the CPU seconds spent. Counted and not timed, so that no result depends on the
        #: machine's speed.
        self.work = 0.0
        self._history: list[tuple[Floats, Floats]] = []
        self._features: FoldFeatures | None = None
        self._data: list[_FoldData] = []

    def encode(self, encoder: TableEncoder, table: Any) -> FoldFeatures:
        """The table of these rows under a fitted encoder, with all column weights 1."""
        labels, columns = self.targets.labels, encoder.compact_columns()
        masks = [np.isin(np.arange(len(labels)), fold.train) for fold in self._folds]
        matrices = encoder.transform_folds(table, labels, masks)
        if encoder.schema_.sparse:  # Its encoding uses no labels, so all folds share one matrix.
            matrices = [columns.take(matrices[0])] * self.n_folds
        weights = np.ones((self.n_folds, columns.n_weights))
        return FoldFeatures(encoder, matrices, columns.sources, weights)

    def evaluate(
        self, features: FoldFeatures, params: LocalModelParams, Cs: Sequence[float]
    ) -> CVResult:
        """The result of these settings, with the best of `Cs`."""

        def fit(fold: int, runner: Runner) -> list[LocalPredictor]:
            return [
                fit.predictor for fit in fit_along_C(self._data[fold].train, params, Cs, runner)
            ]

        self._load(features)
        before, by_fold = self.work, self._each_fold(fit)
        for data, predictors in zip(self._data, by_fold, strict=True):
            # For least squares, further values of C come almost free.
            for predictor in predictors[: 1 if params.loss == "squared" else None]:
                self.work += _estimate_work(data, params, predictor)
        results = (
            self._score(features, params._replace(C=C), predictors)
            for C, *predictors in zip(Cs, *by_fold, strict=True)
        )
        return min(results, key=lambda result: result.loss)._replace(work=self.work - before)

    def reweigh(self, result: CVResult) -> FoldFeatures:
        """The result's features, with new column weights from its models' gradients."""
        features, ends = result.features, np.cumsum([len(fold.test) for fold in self._folds])
        predicted = np.split(result.proba.argmax(axis=1), ends[:-1])

        def step(fold: int, runner: Runner) -> Floats:
            fit = (*result.fits[fold], predicted[fold])
            return reweigh(features.weights[fold], features.sources, *fit, runner)

        return features.with_weights(self._each_fold(step))

    def weigh_by_trees(self, features: FoldFeatures, seed: int) -> FoldFeatures:
        """These features, with column weights from a random forest."""

        def grow(fold: int, runner: Runner) -> Floats:
            rows = self._folds[fold].train
            matrix, labels = features.matrices[fold][rows], self.targets.labels[rows]
            return weights_from_trees(matrix, labels, features.sources, seed, runner)

        self.work += self.n_folds * (0.05 + 5e-5 * min(self.n_training, 10_000))
        # scikit-learn's checks edit the warning filters, which threads would leave in disorder.
        with warnings.catch_warnings():
            # With many small classes, its trees suspect a regression problem.
            warnings.filterwarnings("ignore", category=UserWarning, module="sklearn")
            return features.with_weights(self._each_fold(grow))

    def unbiased_proba(self) -> Floats:
        """Probabilities for the test rows that the choice of the best candidate does not flatter.

        Each fifth of the rows is scored by the candidate that did best on the other four.
        """
        proba, losses = zip(*self._history, strict=True)
        fifths = np.arange(len(losses[0])) * _N_FOLDS // len(losses[0])
        joined = np.empty_like(proba[0])
        for fifth in range(_N_FOLDS):
            best = np.argmin([each[fifths != fifth].sum() for each in losses])
            joined[fifths == fifth] = proba[best][fifths == fifth]
        return np.asarray(joined)

    def _each_fold(self, work: Callable[[int, Runner], _Result]) -> list[_Result]:
        """The folds run side by side, and each may use up to half of the threads."""
        n_inner = -(-self._runner.n_threads // min(self.n_folds, 2))
        return self._runner.map(
            lambda at: work(at.start, self._runner.nested(n_inner)), self.n_folds, 1
        )

    def _load(self, features: FoldFeatures) -> None:
        """Only the last features' datasets are kept, with their indexes and covers."""

        def prepare(fold: int, runner: Runner) -> _FoldData:
            factors, rows = features.weights[fold][features.sources], self._folds[fold]
            train, test = (scale_columns(features.matrices[fold][part], factors) for part in rows)
            data = Dataset.from_matrix(train, self.targets.take(rows.train), runner)
            return _FoldData(data.merge_duplicates(runner), data.layout.arrange(test, runner))

        if features is not self._features:
            self._features, self._data = features, self._each_fold(prepare)

    def _score(
        self, features: FoldFeatures, params: LocalModelParams, predictors: list[LocalPredictor]
    ) -> CVResult:
        def score(fold: int, runner: Runner) -> Floats:
            return predictors[fold].score(self._data[fold].test, params.n_blend, runner)

        scores = np.concatenate(self._each_fold(score))
        calibration = self.test_targets.calibrate(params.loss, scores)
        proba = self.targets.task.link(calibration.logits(scores))
        losses = self.test_targets.losses(proba)
        self._history.append((proba.astype(np.float32), losses))
        self.work += 0.005 * self.n_folds + 4e-7 * scores.size
        fits = [(each, data.test) for each, data in zip(predictors, self._data, strict=True)]
        return CVResult(features, params, calibration, proba, losses, fits)


def _estimate_work(data: _FoldData, params: LocalModelParams, predictor: LocalPredictor) -> float:
    """Roughly the CPU seconds that training and scoring took. The constants are nanoseconds."""
    rows, n_rows, models = data.train.rows, data.train.n_rows, predictor.models
    width = rows.dense.shape[1] + len(rows.values) / n_rows
    k, n_models, n_terms = (
        min(params.n_neighbors, n_rows),
        predictor.n_models,
        len(models.support_indices),
    )
    support_per_model = len(models.support) / n_models
    if params.loss == "squared":
        per_kernel_value = (
            12 + 0.05 * width + 0.02 * support_per_model * (1 + 4 * support_per_model / k)
        )
        solving = n_models * 1e6
    else:
        per_kernel_value, solving = 3 + 0.12 * width, n_terms * (1500 + k / 2)
    gathering = n_models * k * (300 + 4 * width)
    per_score = support_per_model * (1 + 0.12 * width) + n_terms / n_models + 3000
    scoring = len(data.test.dense) * min(params.n_blend, n_models) * per_score
    return float((len(models.support) * k * per_kernel_value + solving + gathering + scoring) / 1e9)
