"""With times: a forecast starts from the latest level, and is scored on several later periods."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from localsvm._core import Calibration, Stages, Targets, UnseenScores
from localsvm._engine import Runner
from localsvm._table import Grouping
from localsvm._tuning.embedding import Embedding
from localsvm._tuning.stage_fitting import fit_on_rows
from localsvm._tuning.validation import Trial, Validation
from localsvm._typing import Longs

#: The latest shares of the rows whose levels are tried, and the most rows that tell a level.
_SHARES, _MAX_ROWS = (0.2, 0.1, 0.05, 0.025), 5000
#: A stretch has another level than the longer one if that gains this: three standard errors.
_LOG_LIKELIHOOD = 4.5
#: Shifts are taken to last, unless following them raised the periods' loss by this share.
_CLEAR_LOSS = 0.01


class Levels(NamedTuple):
    """Finished calibrations: at the recent rows' level, and at that after any later shift."""

    recent: Calibration
    shifted: Calibration


class Backtest(NamedTuple):
    unseen: UnseenScores
    #: Those rows, embedded.
    matrix: Any
    #: Which of the `Levels` the scores come from.
    follows_shifts: bool


def backtest(periods: Validation, embedding: Embedding, trial: Trial) -> Backtest:
    """Score each period by the model of `trial`, as it would have been fitted before it."""
    features, runner, parts = periods.embed(embedding), periods.runner, []
    wanted = [result.stage.for_more_rows(None) for result in trial.stages.values()]
    for fold, (train, _) in enumerate(periods.folds):
        training, queries, _ = periods.prepare(features, fold, None, runner)
        stages = fit_on_rows(wanted, training, runner)
        embedded = partial(periods.embedded, features, fold)
        levels = find_levels(trial.calibration, stages, embedded, periods.targets, train, runner)
        scores = stages.score(queries, runner.silent())
        parts.append([calibration.combine(scores) for calibration in levels])
    tested, (recent, shifted) = periods.test_targets, np.concatenate(parts, axis=1)
    follows = tested.losses(shifted).mean() <= (1 + _CLEAR_LOSS) * tested.losses(recent).mean()
    matrix = embedding.weigh(periods.test_matrix(features))
    return Backtest(UnseenScores(tested, shifted if follows else recent), matrix, bool(follows))


def find_levels(
    calibration: Calibration,
    stages: Stages,
    embedded: Callable[[Longs], Any],
    targets: Targets,
    trained: Longs,
    runner: Runner,
) -> Levels:
    """For `stages`, which trained on these rows of `targets`.

    The calibration's offsets came from other times, whose drift these stages may have learned. So
    they are found anew, and slopes that it made too steep are lowered.
    """
    times = targets.grouping.times
    assert times is not None
    rng = np.random.default_rng(0)
    rows = rng.permutation(trained)[:_MAX_ROWS]
    scores, some = stages.score_matrix(embedded(rows), runner), targets.take(rows)
    if len(trained) == len(times):  # The whole table's mean is known, and steadies theirs.
        some = some._replace(grouping=Grouping())
    if targets.task.is_regression:
        # A held-out stretch beyond the others' range asks for steeper slopes than these stages
        # need. Scores that overshoot even the rows that they trained on are surely too steep.
        [slope], _ = targets.task.weigh_scores(some, [calibration.combine(scores)], [1.0])
        calibration = calibration.scale(min(slope, 1.0))
    calibration = calibration.shift(calibration.find_bias(scores, some))
    usual_loss = some.losses(calibration.combine(scores)).mean()
    finished, levels = calibration.finish(scores, some), list[Calibration]()

    starts = np.quantile(times[trained], 1 - np.array(_SHARES), method="lower")
    rows = rng.permutation(trained[times[trained] >= starts[0]])[:_MAX_ROWS]
    scores = stages.score_matrix(embedded(rows), runner)
    for start in starts:
        at = np.flatnonzero(times[rows] >= min(start, times[rows].max()))
        own, latest = {kind: each[at] for kind, each in scores.items()}, targets.take(rows[at])
        bias = calibration.find_bias(own, latest)
        before = latest.losses(calibration.combine(own))
        after = latest.losses(calibration.shift(bias).combine(own))
        one_row = targets.task.loss_of_one_row(max(after.mean(), usual_loss))
        if (before - after).sum() > _LOG_LIKELIHOOD * one_row:
            calibration, finished = calibration.shift(bias), finished.shift(bias)
        if not levels:  # The whole table's loss holds its drift too, and would hide any more.
            usual_loss = after.mean()
        levels.append(finished)
    return Levels(levels[0], levels[-1])
