"""Fits a model in stages on a raw table: search on a sample, validate, and train on all rows."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from localsvm._core import (
    BoostedTrees,
    Calibration,
    Fold,
    StageKind,
    Stages,
    Targets,
    describe_stages,
    report_unseen,
)
from localsvm._engine import Runner
from localsvm._tuning.embedding import Embedding
from localsvm._tuning.fold_trees import MAX_TREES, FoldTrees, beside_trees
from localsvm._tuning.sample_search import UNUSED_SHARE, SampleSearch
from localsvm._tuning.settings import Request, Settings
from localsvm._tuning.stage_search import drop_costly_stages, drop_idle_stages
from localsvm._tuning.training_set import TrainingSet
from localsvm._tuning.validation import StageResult, Trial, Validation
from localsvm._typing import Floats, Longs

#: Below this many rows, validation is too noisy to choose anything.
_MIN_SEARCH_ROWS = 30
#: Trees on all rows get this many times the rounds that did best on the folds' fewer rows.
_MORE_ROUNDS = 1.2


class StagedFit(NamedTuple):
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


def fit_stages(
    X: Any,
    targets: Targets,
    request: Request,
    rng: np.random.RandomState,
    runner: Runner,
    n_rows: int | None = None,
) -> StagedFit:
    """Choose the settings, weigh the stages on held-out rows, and train those that earn a weight.

    `n_rows` is the length of the table, if `X` is only a part of it.
    """
    n_given, n_rows = len(targets.labels), n_rows or len(targets.labels)
    search = SampleSearch(X, targets, request, rng, runner, n_rows)
    validation, held_out, trial = search.validation, search.unseen, None
    if request.given is None and n_given >= _MIN_SEARCH_ROWS:
        settings, trial = search.choose_stages()
        trial = drop_costly_stages(validation, trial, request.required, n_rows)
        settings, embedding = settings.keep(trial.stages), trial.features.embedding()
    else:
        settings, embedding = search.given_stages()

    if len(held_out):
        fold = Fold(np.delete(np.arange(n_given), held_out), held_out)
        validation, trial = Validation(X, targets, [fold], runner), None
    with runner.progress("Training", 2) as advance:
        trial = trial or _validate(validation, embedding, settings, search.seed)
        trial = drop_idle_stages(validation, trial, request.required)
        settings = settings.keep(trial.stages)
        advance(1)
        stages = _first_fold(validation, trial)
        if _needs_refit(targets, held_out, n_rows):
            # A sample's trees saw other column weights, and a sparse matrix's other dense columns.
            earlier = stages.trees if len(held_out) and not sparse.issparse(X) else None
            held_out, matrix = held_out[:0], embedding.transform_training(X, targets.labels)
            training = TrainingSet(matrix, targets, embedding, runner)
            stages = _refit(training, trial, earlier, search.seed, runner)
        advance(1)

    calibration, tested = trial.calibration, validation.test_targets
    summaries = describe_stages(calibration, trial.scores, tested)
    tree_share = sum(each["weight"] for each in summaries if each["kind"] == "trees")
    return StagedFit(
        embedding,
        settings,
        replace(stages, n_blend=settings.local.n_blend),
        calibration.with_class_weights(targets.task.class_weights),
        held_out,
        search.importances(embedding, tree_share),
        summaries,
        report_unseen(calibration.loss, trial.scores, tested),
    )


def learn_embedding(
    X: Any, targets: Targets, rng: np.random.RandomState, runner: Runner
) -> Embedding:
    """The scaling and the column weights alone, for other local models than `LocalSVC`'s."""
    search = SampleSearch(X, targets, Request(), rng, runner, len(targets.labels))
    return search.choose_metric().features.embedding()


def _validate(validation: Validation, embedding: Embedding, settings: Settings, seed: int) -> Trial:
    features, stages = validation.embed(embedding), dict[StageKind, StageResult]()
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


def _needs_refit(targets: Targets, held_out: Longs, n_rows: int) -> bool:
    """Whether the models of validation lack too many rows, or a class, to be the final ones."""
    n_trained_classes = len(np.unique(np.delete(targets.labels, held_out)))
    is_most = 0 < len(held_out) <= UNUSED_SHARE * n_rows
    return not is_most or n_trained_classes < targets.task.n_classes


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
