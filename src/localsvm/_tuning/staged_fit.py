"""Fits a model in stages on a table: search on a sample, validate, and train on all rows."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from localsvm._core import (
    Calibration,
    ConformalIntervals,
    Loading,
    Regression,
    Stages,
    Targets,
    UnseenScores,
    describe_stages,
    score_unseen,
)
from localsvm._engine import Runner
from localsvm._table import TrainingTable
from localsvm._tuning import policy
from localsvm._tuning.column_weights import linear_effects
from localsvm._tuning.contributions import MAX_CANDIDATES
from localsvm._tuning.embedding import Embedding
from localsvm._tuning.forecasts import backtest, find_levels
from localsvm._tuning.leaks import find_leaks
from localsvm._tuning.sample_search import SampleSearch
from localsvm._tuning.sampling import as_searched, is_enough_to_train, list_periods
from localsvm._tuning.settings import Request, Settings
from localsvm._tuning.stage_fitting import fit_on_rows
from localsvm._tuning.target_search import set_codes_aside
from localsvm._tuning.validation import Trial, Validation
from localsvm._typing import Floats, Longs


class StagedFit(NamedTuple):
    #: Those given, as the search came to treat them: a regression's scaling is chosen.
    targets: Targets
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
    #: Only of a regression, and the first only if it helps.
    loading: Loading | None
    intervals: ConformalIntervals | None
    #: The rows behind the report.
    unseen: UnseenScores
    #: Some embedded rows, in random order.
    some_rows: Any

    def describe(self, n_rows: int) -> dict[str, Any]:
        """As `best_params_`, for a table of this length."""
        described = self.settings.describe(self.embedding, n_rows)
        if isinstance(task := self.targets.task, Regression):
            described["target_scaling"] = task.scaling
        return described


class _FinalFit(NamedTuple):
    stages: Stages
    held_out: Longs
    #: Gives any of the table's rows as the stages trained on them.
    embedded: Callable[[Longs], Any]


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
    search = SampleSearch(table, targets, request, rng, runner, n_rows or table.n_rows)
    if isinstance(task := search.targets.task, Regression):
        kept = np.flatnonzero(~set_codes_aside(task, targets.labels))
        if len(kept) < table.n_rows:
            table, targets = table.take(kept), targets.take(kept)
            search = SampleSearch(table, targets, request, rng, runner, search.n_rows)
            fit = _fit_stages(table, search, request)
            return fit._replace(held_out=kept[fit.held_out])
    return _fit_stages(table, search, request)


def _fit_stages(table: TrainingTable, search: SampleSearch, request: Request) -> StagedFit:
    validation, targets, runner = search.validation, search.targets, search.validation.runner
    leaks = find_leaks(validation.table, validation.targets.strata, validation.folds[0])
    trial: Trial | None = None
    if request.given is None and table.n_rows >= policy.MIN_SEARCH_ROWS:
        settings, trial = search.choose_stages()
        features = trial.features
    else:
        settings, features = search.given_stages()

    embedding = features.embedding()
    if search.unseen:
        validation, trial = Validation(table, as_searched(targets), [search.unseen], runner), None
        features = validation.embed(embedding)
    with runner.progress("Training", 2) as advance:
        trial = trial or validation.try_stages(features, settings.stages)
        trial = policy.drop_idle_stages(trial, partial(validation.keep, trial), request.required)
        advance(1)
        final = _fit_finally(table, embedding, search, validation, trial)
        advance(1)

    tested, stages = validation.test_targets, final.stages
    if targets.grouping.times is None:
        calibration = trial.calibration.finish(trial.scores, tested)
        unseen = score_unseen(calibration.loss, trial.scores, tested)
        held_out = UnseenScores(tested, calibration.combine(trial.scores))
        matrix = embedding.weigh(validation.test_matrix(trial.features))
    else:
        folds = list_periods(targets, np.random.RandomState(search.seed))
        periods = Validation(table, targets, folds, runner)
        unseen, matrix, follows_shifts = backtest(periods, embedding, trial)
        every = np.arange(table.n_rows)
        levels = find_levels(trial.calibration, stages, final.embedded, targets, every, runner)
        calibration, held_out = levels.shifted if follows_shifts else levels.recent, unseen
    summaries = describe_stages(trial.calibration, trial.scores, tested)
    loading = intervals = None
    if targets.task.is_regression:
        groups = embedding.column_groups(stages.layout)
        loading = Loading.fit(stages, calibration, final.embedded, targets, groups, runner)
        scores = held_out.scores
        if loading:
            scores = loading.apply(targets.task, matrix, scores, runner)
        intervals = ConformalIntervals.fit(matrix, scores, held_out.targets, runner)
    return StagedFit(
        targets,
        embedding,
        settings.keep(trial.stages),
        stages,
        calibration,
        final.held_out,
        _find_importances(search, embedding, stages, summaries, matrix),
        summaries,
        unseen.report() | {"leaks": leaks},
        loading,
        intervals,
        unseen,
        matrix[:MAX_CANDIDATES],
    )


def _find_importances(
    search: SampleSearch, embedding: Embedding, stages: Stages, summaries: list[Any], matrix: Any
) -> Floats:
    """Each stage has its say by its weight. The metric speaks for those that have no measure."""
    columns, own = embedding.encoder.compact_columns(), {}
    if "trees" in stages.models:
        own["trees"] = search.tree_importances()
    if "linear" in stages.models:
        own["linear"] = linear_effects(stages.predictors["linear"], matrix, columns)
    weights = {each["kind"]: each["weight"] for each in summaries if each["kind"] in own}
    # A column that they do not use keeps a trace, since zero means that it was left out.
    mixed = max(1 - sum(weights.values()), 1e-3) * _shares(search.metric_importances(embedding))
    for kind, weight in weights.items():
        mixed += weight * _shares(own[kind])
    return _shares(columns.merge_parts(mixed))


def _shares(values: Floats) -> Floats:
    return np.asarray(values / (values.sum() or 1))


def learn_embedding(
    table: TrainingTable, targets: Targets, rng: np.random.RandomState, runner: Runner
) -> Embedding:
    """The scaling and the column weights alone, for other local models than `LocalSVC`'s."""
    search = SampleSearch(table, targets, Request(), rng, runner, table.n_rows)
    return search.metric.features.embedding()


def _fit_finally(
    table: TrainingTable,
    embedding: Embedding,
    search: SampleSearch,
    validation: Validation,
    trial: Trial,
) -> _FinalFit:
    """The stages of `trial`, which is of `validation`, for the whole `table`."""
    targets, unseen, runner = search.targets, search.unseen, validation.runner
    validated = {kind: result.fits[0][0] for kind, result in trial.stages.items()}
    if unseen and is_enough_to_train(unseen, targets, search.n_rows):
        stages = validation.load(trial.features)[0].training.keep(validated)
        return _FinalFit(stages, unseen.test, partial(validation.embedded, trial.features, 0))

    # A sample's models saw other column weights, and a sparse matrix's other dense columns.
    # With times, those of validation lack the rows that matter most.
    if not unseen or table.schema.sparse or targets.grouping.times is not None:
        validated = {}
    wanted = [each.stage.for_more_rows(validated.get(kind)) for kind, each in trial.stages.items()]
    matrix = embedding.transform_training(table, targets.labels)
    stages = fit_on_rows(wanted, embedding.make_training_set(matrix, targets, runner), runner)
    return _FinalFit(stages, np.arange(0), matrix.__getitem__)
