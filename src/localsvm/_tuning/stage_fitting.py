"""How each kind of stage is fitted, and the one loop that fits several."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, ClassVar, NamedTuple, Self, TypeVar

import numpy as np

from localsvm._core import (
    ALL_ROWS,
    BoostedTrees,
    Booster,
    Dataset,
    KernelModels,
    LandmarkModel,
    LocalFit,
    LocalModelParams,
    StageKind,
    StageModel,
    Stages,
    Targets,
    are_trees_parallel,
    count_common_outputs,
    expected_labels,
    fit_linear_model,
    fit_local_models,
)
from localsvm._engine import Rows, Runner
from localsvm._typing import Floats, Longs

_Result = TypeVar("_Result")
StageModels = Mapping[StageKind, StageModel]

#: Where every search on a raw table starts. The tolerance is loose because the scores are
#: calibrated afterwards, so that their last digits decide nothing.
BASE_PARAMS = LocalModelParams(
    kernel="laplace",
    gamma_quantile=0.5,
    tol=0.01,
    multi_class="ovo_margin",
    coverage=None,
    n_blend=5,
)
RIDGE_PARAMS = BASE_PARAMS._replace(loss="squared", cover="cells", n_neighbors=250, C=3.0)
GLOBAL_PARAMS = BASE_PARAMS._replace(C=10.0)

#: The global kernel model has a landmark for so many rows, and at least so many. Its time and
#: memory grow as landmarks times rows, so of a longer table it sees only a sample.
_ROWS_PER_LANDMARK, MIN_LANDMARKS, _MAX_KERNEL_ROWS = 40, 400, 100_000
#: On up to this many times `n_neighbors` rows, one model is as quick as local ones.
_GLOBAL_FACTOR = 2
#: Counts the trees of all classes. More add too little for their time.
MAX_TREES, _MIN_ROUNDS = 1000, 12
#: So do more rounds than these, unless there are so many rows for each.
_MANY_ROUNDS, _ROWS_PER_ROUND = 500, 100
#: Trees on all rows get this many times the rounds that did best on the folds' fewer rows.
_MORE_ROUNDS = 1.2


class TrainingSet:
    """Embedded rows, a fold's or the whole table's, and what several candidates can share."""

    def __init__(self, data: Dataset, column_groups: Longs, runner: Runner) -> None:
        # Trees count rows, so copies must stay apart for them.
        self.unmerged, self.column_groups = data, column_groups
        self.data = data.merge_duplicates(runner, average=True)
        self.last_kernel_fit: tuple[LocalModelParams, LandmarkModel, Floats] | None = None

    def keep(self, models: StageModels) -> Stages:
        """These models, which were fitted on this set, as they are kept for prediction."""
        dense = self.data.rows.dense
        return Stages(self.data.layout, models, np.array([dense.min(axis=0), dense.max(axis=0)]))


class LoadedFold(NamedTuple):
    training: TrainingSet
    #: The test rows.
    queries: Rows
    tested: Targets


class StageResult(NamedTuple):
    """One stage, fitted in each fold."""

    #: With any settings that the folds chose.
    stage: "Stage"
    #: For each fold, the model and its test rows.
    fits: list[tuple[StageModel, Rows]]
    #: (n_test_rows, n_classes) Of all folds.
    scores: Floats


StageResults = Mapping[StageKind, StageResult]


class Stage(ABC):
    """One kind of stage, with its settings."""

    kind: ClassVar[StageKind]

    @abstractmethod
    def fit(self, training: TrainingSet, earlier: StageModels, runner: Runner) -> StageModel:
        """`earlier` are the stages before this one, fitted on the same rows."""

    def cross_validate(
        self, folds: Sequence[LoadedFold], earlier: StageResults, runner: Runner
    ) -> StageResult:
        def fit_and_score(at: int, runner: Runner) -> tuple[tuple[StageModel, Rows], Floats]:
            training, queries, _ = folds[at]
            models = {kind: result.fits[at][0] for kind, result in earlier.items()}
            model = self.fit(training, models, runner)
            return (model, queries), model.score(queries, runner)

        fits, scores = zip(*map_folds(fit_and_score, len(folds), runner), strict=True)
        return StageResult(self, list(fits), np.concatenate(scores))

    def for_more_rows(self, validated: StageModel | None) -> Self:
        """The stage for the final fit. `validated` is its model of most of those rows, if any."""
        return self

    def is_single_threaded(self, training: TrainingSet) -> bool:
        """Whether it leaves threads idle. It must then need no other stage, nor serve one."""
        return False

    def describe(self) -> dict[str, Any]:
        """Its part of `best_params_`."""
        return {}

    @classmethod
    def from_settings(cls, given: Mapping[str, Any], seed: int) -> Self:
        """The reverse of `describe`, with defaults for what is missing."""
        return cls()


class LinearStage(Stage):
    """Ridge regression, which chooses its own penalty."""

    kind = "linear"

    def fit(self, training: TrainingSet, earlier: StageModels, runner: Runner) -> KernelModels:
        return KernelModels(fit_linear_model(training.data))


@dataclass(frozen=True)
class KernelStage(Stage):
    """One coarse kernel model on all rows."""

    kind = "kernel"
    params: LocalModelParams = GLOBAL_PARAMS
    max_landmarks: int = 2 * MIN_LANDMARKS

    def fit(self, training: TrainingSet, earlier: StageModels, runner: Runner) -> KernelModels:
        params, last = self.params, training.last_kernel_fit
        if last and last[0]._replace(C=params.C) == params:
            _, model, start = last
        else:
            training.last_kernel_fit = last = None  # Frees its kernel values.
            model, start = self._make_model(training.data, runner), None
        coefficients = model.fit(params.C, runner, start)
        training.last_kernel_fit = params, model, coefficients
        return KernelModels(model.make_predictor(coefficients))

    def _make_model(self, data: Dataset, runner: Runner) -> LandmarkModel:
        n_samples = len(data.sample_weight)
        if n_samples > _MAX_KERNEL_ROWS:
            data = data.take(np.random.default_rng(0).permutation(n_samples)[:_MAX_KERNEL_ROWS])
        n_landmarks = np.clip(n_samples // _ROWS_PER_LANDMARK, MIN_LANDMARKS, self.max_landmarks)
        return LandmarkModel(data, self.params, int(n_landmarks), runner)

    def describe(self) -> dict[str, Any]:
        return {"global_kernel": self.params.kernel, "global_C": self.params.C}

    @classmethod
    def from_settings(cls, given: Mapping[str, Any], seed: int) -> Self:
        params = global_params(given.get("global_kernel", GLOBAL_PARAMS.kernel))
        return cls(params._replace(C=float(given.get("global_C", params.C))))


def global_params(kernel: str) -> LocalModelParams:
    """The global model's settings with this kernel. An RBF kernel is wide, to learn the trend."""
    return GLOBAL_PARAMS._replace(kernel=kernel, gamma=0.5 if kernel == "rbf" else 1.0)


@dataclass(frozen=True)
class TreeStage(Stage):
    """Boosted trees. Cross-validation finds the number of rounds."""

    kind = "trees"
    seed: int = 0
    n_rounds: int = 0
    #: Trees on the same columns, with which the new ones are averaged. That steadies them.
    averaged_with: BoostedTrees | None = None

    def fit(self, training: TrainingSet, earlier: StageModels, runner: Runner) -> BoostedTrees:
        other = self.averaged_with
        if other and training.data.task.n_classes > 2:
            return other  # With a tree for each class, a second fit takes too long.
        booster = Booster(training.unmerged, training.column_groups, self.seed, like=other)
        booster.grow(self.n_rounds, runner)
        grown = booster.export(self.n_rounds)
        return other.average(grown) if other else grown

    def cross_validate(
        self, folds: Sequence[LoadedFold], earlier: StageResults, runner: Runner
    ) -> StageResult:
        return FoldTrees(folds, self.seed, runner).grow(MAX_TREES)

    def for_more_rows(self, validated: StageModel | None) -> Self:
        assert validated is None or isinstance(validated, BoostedTrees)
        n_rounds = round(_MORE_ROUNDS * self.n_rounds)
        return replace(self, seed=self.seed + 1, n_rounds=n_rounds, averaged_with=validated)

    def is_single_threaded(self, training: TrainingSet) -> bool:
        return not are_trees_parallel(training.unmerged, training.column_groups)

    @classmethod
    def from_settings(cls, given: Mapping[str, Any], seed: int) -> Self:
        return cls(seed)


class FoldTrees:
    """Trees in each fold, which can be grown further.

    They split on thresholds, so their scores hold for any scaling and weights of the columns.
    """

    def __init__(self, folds: Sequence[LoadedFold], seed: int, runner: Runner) -> None:
        self._folds, self._seed, self._runner = folds, seed, runner

        def make_booster(at: int, _: Runner) -> Booster:
            training, queries, tested = folds[at]
            return Booster(training.unmerged, training.column_groups, seed, (queries, tested))

        self._boosters = map_folds(make_booster, len(folds), runner)

    def grow(self, max_trees: int) -> StageResult:
        """Go on until each fold has this many trees, or its test rows gain no more."""
        runner, boosters = self._runner, self._boosters
        data = self._folds[0].training.unmerged
        most = max(_MANY_ROUNDS, data.n_rows // _ROWS_PER_ROUND)
        max_rounds = int(np.clip(max_trees / count_common_outputs(data), _MIN_ROUNDS, most))
        # One after the other: side by side, they would mostly wait for the GIL.
        for booster in boosters:
            booster.grow(max_rounds, runner)
        # All folds keep one number of rounds, since each one's own best would flatter its rows.
        n_rounds = round(np.mean([booster.best_round for booster in boosters]))
        fits: list[tuple[StageModel, Rows]] = [
            (booster.export(n_rounds), fold.queries)
            for booster, fold in zip(boosters, self._folds, strict=True)
        ]
        scores = [trees.score(queries, runner) for trees, queries in fits]
        return StageResult(TreeStage(self._seed, n_rounds), fits, np.concatenate(scores))

    def gains(self) -> list[tuple[Floats, Dataset]]:
        """For each fold, what its trees so far gained by each dense column, and their data."""
        pairs = zip(self._boosters, self._folds, strict=True)
        return [(booster.gains(), fold.training.data) for booster, fold in pairs]


@dataclass(frozen=True)
class LocalStage(Stage):
    """Local models. With the loss "residual", they correct the kernel stage."""

    kind = "local"
    params: LocalModelParams = RIDGE_PARAMS

    def fit(self, training: TrainingSet, earlier: StageModels, runner: Runner) -> KernelModels:
        fit = self.fit_dataset(training.data, earlier, runner)
        return KernelModels(fit.predictor, self.params.n_blend)

    def fit_dataset(self, data: Dataset, earlier: StageModels, runner: Runner) -> LocalFit:
        params, kernel = self.params, earlier.get("kernel")
        if data.n_rows <= _GLOBAL_FACTOR * params.n_neighbors:
            params = params._replace(n_neighbors=ALL_ROWS)
        if kernel is None or params.loss != "residual":
            return fit_local_models(data, params, runner)
        baseline = data.cached(kernel, lambda: expected_labels(kernel.score(data.rows, runner)))
        return fit_local_models(data, params, runner, baseline[data.samples.rows])


#: One for each of `STAGE_KINDS`.
STAGE_CLASSES: dict[StageKind, type[Stage]] = {
    each.kind: each for each in (LinearStage, KernelStage, TreeStage, LocalStage)
}


def map_stages(
    work: Callable[[Stage, Mapping[StageKind, _Result]], _Result],
    stages: Sequence[Stage],
    training: TrainingSet,
    runner: Runner,
) -> dict[StageKind, _Result]:
    """Call `work` for each stage, with its results for the earlier ones.

    A stage that would keep only one thread busy on `training` runs beside the others.
    """

    def in_turn(some: list[Stage]) -> dict[StageKind, _Result]:
        results: dict[StageKind, _Result] = {}
        for stage in some:
            results[stage.kind] = work(stage, results)
        return results

    aside = [stage for stage in stages if stage.is_single_threaded(training)]
    rest = [stage for stage in stages if not stage.is_single_threaded(training)]
    if not aside:
        return in_turn(rest)
    of_aside, of_rest = runner.side_by_side(partial(in_turn, aside), partial(in_turn, rest))
    return {stage.kind: (of_aside | of_rest)[stage.kind] for stage in stages}


def fit_on_rows(stages: Sequence[Stage], training: TrainingSet, runner: Runner) -> Stages:
    def fit(stage: Stage, earlier: StageModels) -> StageModel:
        return stage.fit(training, earlier, runner.silent())

    return training.keep(map_stages(fit, stages, training, runner))


def map_folds(
    work: Callable[[int, Runner], _Result], n_folds: int, runner: Runner
) -> list[_Result]:
    """The folds run side by side, and each may use up to half of the threads."""
    n_inner = -(-runner.n_threads // min(n_folds, 2))
    return runner.map(lambda at: work(at.start, runner.nested(n_inner)), n_folds, 1)
