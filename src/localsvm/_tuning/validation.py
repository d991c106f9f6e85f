"""Fits stages on the training rows of a few folds, and scores their held-out rows."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, NamedTuple, TypeVar

import numpy as np
from scipy import sparse

from localsvm._core import (
    STAGE_KINDS,
    Calibration,
    KernelModels,
    LandmarkModel,
    LocalModelParams,
    StageKind,
    StageScores,
    Targets,
    Task,
)
from localsvm._engine import Runner
from localsvm._table import Fold, TableEncoder, TrainingTable
from localsvm._tuning.embedding import Embedding
from localsvm._tuning.stage_fitting import (
    LoadedFold,
    LocalStage,
    Stage,
    StageModels,
    StageResult,
    StageResults,
    TrainingSet,
    map_folds,
    map_stages,
)
from localsvm._typing import Floats, Longs

_Result = TypeVar("_Result")

#: A quick trial is ridge regression on this many rows and landmarks, with this C.
_QUICK_ROWS, _QUICK_LANDMARKS, _QUICK_C = 5000, 256, 3.0


@dataclass(frozen=True, eq=False)
class FoldFeatures:
    """An encoding of the rows, with column weights that each fold learns from its training rows."""

    encoder: TableEncoder
    #: For each fold, all rows, encoded without the labels of the fold's test rows.
    matrices: list[Any]
    #: (n_folds, n_weights) Each fold's `Embedding.weights`.
    weights: Floats
    #: Filled once they have been needed.
    loaded: list[LoadedFold] = field(default_factory=list, init=False)

    def with_weights(self, weights: Any) -> "FoldFeatures":
        return replace(self, weights=np.asarray(weights))

    def embedding(self) -> Embedding:
        """With each column's geometric mean over the folds."""
        means = self.weights[0] if len(self.weights) == 1 else np.exp(np.log(self.weights).mean(0))
        return Embedding(self.encoder, means)


class _QuickStage(LocalStage):
    """A small least-squares model. It stands in for the local stage, whose calibration suits it."""

    def fit(self, training: TrainingSet, earlier: StageModels, runner: Runner) -> KernelModels:
        model = LandmarkModel(training.data, self.params, _QUICK_LANDMARKS, runner)
        return KernelModels(model.make_predictor(model.fit_squared(self.params.C)))


class Trial(NamedTuple):
    """Some stages on the same features, and how their best combination does on the test rows."""

    features: FoldFeatures
    stages: StageResults
    calibration: Calibration
    #: (n_test_rows,)
    losses: Floats
    #: The gain in the mean loss that about one lucky row would give.
    negligible_gain: float

    @property
    def loss(self) -> float:
        return float(self.losses.mean())

    @property
    def scores(self) -> StageScores:
        return {kind: stage.scores for kind, stage in self.stages.items()}

    @property
    def local(self) -> LocalModelParams:
        """The settings of its local stage, which it must have."""
        return _local_params(self.stages)

    def beats(self, other: "Trial", min_gain: float = 0.0) -> bool:
        """By this share of the loss, and by more than luck would often give."""
        gains = other.losses - self.losses
        margin = 0.5 * gains.std() / len(gains) ** 0.5 + min_gain * other.loss
        return bool(gains.mean() > margin + other.negligible_gain)


class Validation:
    """Folds of a table. Each fold's test rows are in random order."""

    def __init__(
        self, table: TrainingTable, targets: Targets, folds: list[Fold], runner: Runner
    ) -> None:
        self.table, self.targets, self.folds, self.runner = table, targets, folds, runner
        self.test_targets = targets.take(np.concatenate([fold.test for fold in folds]))
        self.n_training, self.n_classes = len(folds[0].train), targets.task.n_classes

    def with_task(self, task: Task) -> "Validation":
        return Validation(self.table, self.targets._replace(task=task), self.folds, self.runner)

    def encode(self, encoder: TableEncoder) -> FoldFeatures:
        """The table under a fitted encoder, with all column weights 1."""
        labels = self.targets.labels
        masks = [np.isin(np.arange(len(labels)), fold.train) for fold in self.folds]
        weights = np.ones((len(masks), encoder.compact_columns().n_weights))
        return FoldFeatures(encoder, encoder.transform_folds(self.table, labels, masks), weights)

    def embed(self, embedding: Embedding) -> FoldFeatures:
        return self.encode(embedding.encoder).with_weights([embedding.weights] * len(self.folds))

    def load(self, features: FoldFeatures) -> list[LoadedFold]:
        if not features.loaded:
            features.loaded.extend(
                self.each_fold(lambda fold, runner: self.prepare(features, fold, None, runner))
            )
        return features.loaded

    def test_matrix(self, features: FoldFeatures) -> Any:
        """The rows of `test_targets`, without column weights."""
        parts = [each[fold.test] for each, fold in zip(features.matrices, self.folds, strict=True)]
        return sparse.vstack(parts, "csr") if sparse.issparse(parts[0]) else np.vstack(parts)

    def embedded(self, features: FoldFeatures, fold: int, rows: Longs) -> Any:
        """These rows, as that fold's stages see them."""
        embedding = Embedding(features.encoder, features.weights[fold])
        return embedding.weigh(features.matrices[fold][rows])

    def each_fold(self, work: Callable[[int, Runner], _Result]) -> list[_Result]:
        return map_folds(work, len(self.folds), self.runner)

    def combine(self, features: FoldFeatures, stages: StageResults) -> Trial:
        stages = {kind: stages[kind] for kind in STAGE_KINDS if kind in stages}
        scores = {kind: stage.scores for kind, stage in stages.items()}
        loss: Any = _local_params(stages).loss if "local" in stages else "squared"
        calibration = Calibration.fit(loss, scores, self.test_targets)
        losses = self.test_targets.losses(calibration.combine(scores))
        one_row = self.targets.task.loss_of_one_row(float(losses.mean()))
        return Trial(features, stages, calibration, losses, one_row / len(losses))

    def keep(self, trial: Trial, kinds: Collection[StageKind]) -> Trial:
        """The trial of just these of its stages."""
        return self.combine(trial.features, {kind: trial.stages[kind] for kind in kinds})

    def fit(self, features: FoldFeatures, stage: Stage, earlier: StageResults) -> StageResult:
        return stage.cross_validate(self.load(features), earlier, self.runner)

    def try_stages(self, features: FoldFeatures, stages: Sequence[Stage]) -> Trial:
        training = self.load(features)[0].training
        results = map_stages(partial(self.fit, features), stages, training, self.runner)
        return self.combine(features, results)

    def try_quickly(self, features: FoldFeatures, params: LocalModelParams) -> Trial:
        """Enough to compare features and kernels. The training rows must be in random order."""
        if max(len(fold.train) for fold in self.folds) <= _QUICK_ROWS:
            folds = self.load(features)
        else:
            folds = self.each_fold(
                lambda at, runner: self.prepare(features, at, _QUICK_ROWS, runner)
            )
        stage = _QuickStage(params._replace(loss="squared", C=_QUICK_C))
        return self.combine(features, {"local": stage.cross_validate(folds, {}, self.runner)})

    def prepare(
        self, features: FoldFeatures, fold: int, max_rows: int | None, runner: Runner
    ) -> LoadedFold:
        """As `load`, for one fold and its first training rows, which are not kept."""
        embedding = Embedding(features.encoder, features.weights[fold])
        train, test = self.folds[fold]
        train = train[:max_rows]
        matrix = self.embedded(features, fold, train)
        training = embedding.make_training_set(matrix, self.targets.take(train), runner)
        queries = training.data.layout.arrange(self.embedded(features, fold, test), runner)
        return LoadedFold(training, queries, self.targets.take(test))


def _local_params(results: StageResults) -> LocalModelParams:
    stage = results["local"].stage
    assert isinstance(stage, LocalStage)
    return stage.params
