"""Fits a model in stages on a table: search on a sample, validate, and train on all rows."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from localsvm._core import (
    BoostedTrees,
    Calibration,
    ConformalIntervals,
    Regression,
    StageKind,
    Stages,
    Targets,
    Task,
    describe_stages,
    report_unseen,
)
from localsvm._engine import Runner
from localsvm._table import Fold, TrainingTable
from localsvm._tuning.copy_labels import CopyLabels
from localsvm._tuning.embedding import Embedding
from localsvm._tuning.fold_trees import MAX_TREES, FoldTrees, beside_trees
from localsvm._tuning.leaks import find_leaks
from localsvm._tuning.sample_search import SampleSearch
from localsvm._tuning.sampling import UNUSED_SHARE
from localsvm._tuning.settings import Request, Settings
from localsvm._tuning.stage_search import drop_costly_stages, drop_idle_stages
from localsvm._tuning.target_search import warn_of_clipping
from localsvm._tuning.training_set import TrainingSet
from localsvm._tuning.validation import FoldFeatures, StageResult, Trial, Validation
from localsvm._typing import Floats, Longs

#: Below this many rows, validation is too noisy to choose anything.
_MIN_SEARCH_ROWS = 30
#: Trees on all rows get this many times the rounds that did best on the folds' fewer rows.
_MORE_ROUNDS = 1.2


class StagedFit(NamedTuple):
    #: The one given, but with a regression's scaling chosen.
    task: Task
    embedding: Embedding
    settings: Settings
    stages: Stages
    calibration: Calibration
    #: The rows that no stage trained on; often none.
    held_out: Longs
    #: One for each of the encoder's compact inputs. They sum to 1.
    importances: Floats
    #: As `LocalSVC`'s `stages_` and `validation_report_`.
    summaries: list[dict[str, Any]]
    report: dict[str, Any]
    #: Only of a regression.
    intervals: ConformalIntervals | None
    copies: CopyLabels | None

    def describe(self, n_rows: int) -> dict[str, Any]:
        """As `best_params_`, for a table of this length."""
        described = self.settings.describe(self.embedding, n_rows)
        if isinstance(self.task, Regression):
            described["target_scaling"] = self.task.scaling
        return described


def fit_stages(
    table: TrainingTable,
    targets: Targets,
    request: Request,
    rng: np.random.RandomState,
    runner: Runner,
    n_rows: int | None = None,
) -> StagedFit:
    """Choose the settings, weigh the stages on held-out rows, and train those that earn a weight.

    `n_rows` is the length of the whole table, if `table` is only a part of it.
    """
    n_rows = n_rows or table.n_rows
    search = SampleSearch(table, targets, request, rng, runner, n_rows)
    validation, unseen, trial = search.validation, search.unseen, None
    targets, task = search.targets, search.targets.task
    if isinstance(task, Regression):
        warn_of_clipping(task, targets.labels)
    leaks = find_leaks(validation.table, validation.targets.strata, validation.folds[0])
    if request.given is None and table.n_rows >= _MIN_SEARCH_ROWS:
        settings, trial = search.choose_stages()
        trial = drop_costly_stages(validation, trial, request.required, n_rows)
        settings, features = settings.keep(trial.stages), trial.features
    else:
        settings, features = search.given_stages()

    embedding = search.finish_embedding(features)
    if unseen:
        validation, trial = Validation(table, targets, [unseen], runner), None
        features = validation.embed(embedding)
    latest = None
    with runner.progress("Training", 2) as advance:
        trial = trial or _validate(validation, features, settings, search.seed)
        trial = drop_idle_stages(validation, trial, request.required)
        settings = settings.keep(trial.stages)
        advance(1)
        if unseen and _is_enough(unseen, targets, n_rows):
            stages, held_out = _first_fold(validation, trial), unseen.test
        else:
            # A sample's trees saw other column weights, and a sparse matrix's other dense columns.
            # With times, those of validation lack the rows that matter most.
            is_reusable = unseen and not table.schema.sparse and targets.grouping.times is None
            earlier = _first_fold(validation, trial).trees if is_reusable else None
            held_out, matrix = np.arange(0), embedding.transform_training(table, targets.labels)
            training = TrainingSet(matrix, targets, embedding, runner)
            stages = _refit(training, trial, earlier, search.seed, runner)
            if targets.grouping.times is not None:
                latest = stages.score(
                    stages.layout.arrange(matrix[search.tested_rows], runner), runner
                )
        advance(1)

    calibration, tested = trial.calibration, validation.test_targets
    summaries = describe_stages(calibration, trial.scores, tested)
    tree_share = sum(each["weight"] for each in summaries if each["kind"] == "trees")
    calibration, intervals = calibration.finish(trial.scores, tested), None
    if task.is_regression:
        matrix = embedding.weigh(validation.test_matrix(trial.features))
        scores = calibration.combine(trial.scores)
        intervals = ConformalIntervals.fit(matrix, scores, tested, runner)
    if latest:
        # The offsets made up for drift that validation's stages never saw. The final ones have.
        calibration = calibration._replace(
            offsets=calibration.offsets + trial.calibration.find_bias(latest, tested)
        )
    return StagedFit(
        task,
        embedding,
        settings,
        replace(stages, n_blend=settings.local.n_blend),
        calibration,
        held_out,
        search.importances(embedding, tree_share),
        summaries,
        report_unseen(calibration.loss, trial.scores, tested) | {"leaks": leaks},
        intervals,
        CopyLabels.fit(table, targets, embedding, tested, trial.calibration.combine(trial.scores)),
    )


def learn_embedding(
    table: TrainingTable, targets: Targets, rng: np.random.RandomState, runner: Runner
) -> Embedding:
    """The scaling and the column weights alone, for other local models than `LocalSVC`'s."""
    search = SampleSearch(table, targets, Request(), rng, runner, table.n_rows)
    return search.choose_metric().features.embedding()


def _validate(
    validation: Validation, features: FoldFeatures, settings: Settings, seed: int
) -> Trial:
    stages: dict[StageKind, StageResult] = {}
    trees = FoldTrees(validation, features, seed) if "trees" in settings.stages else None

    def fit_trees() -> None:
        if trees:
            stages["trees"] = trees.grow(MAX_TREES)

    def fit_kernel_models() -> None:
        if "kernel" in settings.stages:
            stages["kernel"] = validation.fit_kernel(features, settings.kernel)
        if "local" in settings.stages:
            stages["local"] = validation.fit_local(features, settings.local, stages.get("kernel"))

    beside_trees(trees, fit_trees, fit_kernel_models, validation.runner)
    return validation.combine(features, stages)


def _first_fold(validation: Validation, trial: Trial) -> Stages:
    models = {str(kind): result.fits[0][0] for kind, result in trial.stages.items()}
    return Stages(validation.load(trial.features)[0][0].data.layout, **models)


def _is_enough(fold: Fold, targets: Targets, n_rows: int) -> bool:
    """Whether this fold's models lack so few rows, and no class, that they can be final."""
    # The margin is for copies, which are held out whole.
    is_most = len(targets.labels) - len(fold.train) <= 1.01 * UNUSED_SHARE * n_rows
    has_classes = len(np.unique(targets.labels[fold.train])) >= targets.task.n_classes
    return is_most and has_classes and not targets.grouping.is_declared


def _refit(
    training: TrainingSet, trial: Trial, earlier: BoostedTrees | None, seed: int, runner: Runner
) -> Stages:
    """The stages of `trial`, with the same settings, on other rows.

    The new trees are averaged with any `earlier` ones on the same columns, which steadies them.
    """
    models: dict[str, Any] = {}
    settings = {kind: result.settings for kind, result in trial.stages.items()}
    booster = None
    if earlier and training.data.task.n_classes > 2:
        models["trees"] = earlier  # With a tree for each class, a second fit takes too long.
    elif "trees" in settings:
        booster = training.make_booster(seed + 1, like=earlier)
    quiet = runner.silent()

    def fit_trees() -> None:
        if booster:
            n_rounds = round(_MORE_ROUNDS * settings["trees"])
            booster.grow(n_rounds, runner)
            grown = booster.export(n_rounds)
            models["trees"] = earlier.average(grown) if earlier else grown

    def fit_kernel_models() -> None:
        if "kernel" in settings:
            models["kernel"] = training.fit_kernel(settings["kernel"], quiet)
        if "local" in settings:
            models["local"] = training.fit_local(settings["local"], models.get("kernel"), quiet)

    beside_trees(booster, fit_trees, fit_kernel_models, runner)
    return Stages(training.data.layout, **models)
