"""Chooses the scaling and the column weights, by a quick model."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np

from localsvm._core import KernelModels
from localsvm._engine import Runner
from localsvm._table import ScalingMode, TableEncoder
from localsvm._tuning import policy
from localsvm._tuning.column_weights import reweigh
from localsvm._tuning.stage_fitting import GLOBAL_PARAMS, LinearStage, LocalStage, StageResult
from localsvm._tuning.validation import FoldFeatures, Trial, Validation
from localsvm._typing import Floats

#: Rounds of gradients. Among many irrelevant columns, the loss may stay near that of guessing for
#: several rounds before it falls.
_MAX_ROUNDS, _MAX_FLAT_ROUNDS, _NEAR_CHANCE = 10, 6, 0.93
# Columns whose ranges differ by more than this factor are not in one unit.
_SAME_UNIT = 10


class Metric(NamedTuple):
    features: FoldFeatures
    #: Under the best weights that were learned, even if equal ones did better.
    weighted: FoldFeatures


def best_of(trials: Iterable[Trial]) -> Trial:
    """Earlier ones are simpler, and keep the lead until one clearly beats them."""
    best, *others = trials
    for trial in others:
        best = trial if trial.beats(best) else best
    return best


def search_metric(
    validation: Validation,
    encodings: list[FoldFeatures],
    tree_weights: Floats | None,
    *,
    is_long: bool,
) -> Metric:
    """`tree_weights` is (n_folds, n_weights).

    Local models have the last word where they see more than the quick one: if the table `is_long`,
    and if its columns share a unit, as pixels do.
    """

    def quickly(features: FoldFeatures) -> Trial:
        return validation.try_quickly(features, GLOBAL_PARAMS)

    def locally(features: FoldFeatures) -> Trial:
        return validation.try_stages(features, [LocalStage()])

    def with_linear(trial: Trial) -> Trial:
        """A scaling that bends the columns may spoil what a linear model would find."""
        linear = validation.fit(trial.features, LinearStage(), {})
        return validation.combine(trial.features, {"linear": linear, **trial.stages})

    # Irrelevant columns would mislead the choice of a scaling, so it is made under weights.
    weights = encodings[0].weights if tree_weights is None else tree_weights
    trials = [quickly(each.with_weights(weights)) for each in encodings]
    start = trials[0]
    if len(trials) > 1:
        start = validation.keep(best_of(map(with_linear, trials)), ["local"])
    if validation.n_training < policy.MIN_METRIC_ROWS:
        return Metric(start.features, start.features)
    share_a_unit = encodings[0].encoder.scaling == "shared"
    unweighted = best_of(map(quickly, encodings[:1] if share_a_unit else encodings))
    plain = unweighted.features
    weighted = _descend(validation, min(start, unweighted, key=lambda trial: trial.loss), quickly)
    if is_long or share_a_unit:
        weights, unweighted = weighted.features.weights, locally(plain)
        weighted = best_of(locally(each.with_weights(weights)) for each in encodings)
    if is_long:
        weighted = _descend(validation, weighted, locally, overshoots=True)
    power = policy.trust_in_weights(unweighted, weighted)
    if power == 0:
        return Metric(plain, weighted.features)
    weights = weighted.features.weights**power
    return Metric(weighted.features.with_weights(weights), weighted.features)


def _next_weights(validation: Validation, features: FoldFeatures, result: StageResult) -> Floats:
    """(n_folds, n_weights) From the gradients of the models in `result`."""
    ends = np.cumsum([len(fold.test) for fold in validation.folds])
    predicted = np.split(result.scores.argmax(axis=1), ends[:-1])
    columns = features.encoder.compact_columns()

    def step(fold: int, runner: Runner) -> Floats:
        tested = predicted[fold], validation.targets.sample_weight[validation.folds[fold].test]
        model, queries = result.fits[fold]
        assert isinstance(model, KernelModels)
        return reweigh(features.weights[fold], columns, model.predictor, queries, *tested, runner)

    return np.array(validation.each_fold(step))


def _descend(
    validation: Validation,
    start: Trial,
    evaluate: Callable[[FoldFeatures], Trial],
    *,
    overshoots: bool = False,
) -> Trial:
    """Rounds of gradients, while they help.

    If `overshoots`, a tie after a clear gain also counts: denser rows bear sharper weights.
    """
    best, current, n_flat = start, start, 0
    for _ in range(_MAX_ROUNDS):
        weights = _next_weights(validation, current.features, current.stages["local"])
        if np.array_equal(weights, current.features.weights):
            break
        current = evaluate(current.features.with_weights(weights))
        if overshoots and best.beats(start, policy.CLEAR_GAIN):
            is_better = not best.beats(current, policy.TIE)
        else:
            is_better = current.beats(best)
        n_flat += 1
        if is_better:
            best, n_flat = current, 0
        if n_flat >= (_MAX_FLAT_ROUNDS if _is_near_chance(validation, best) else 1):
            break
    return best


def _is_near_chance(validation: Validation, trial: Trial) -> bool:
    """Whether it does hardly better than a model that sees no columns."""
    tested = validation.test_targets
    guesses = np.tile(tested.task.guess(tested), (len(tested.labels), 1))
    return bool(trial.loss > _NEAR_CHANCE * tested.losses(guesses).mean())


def list_encodings(
    validation: Validation, robust: FoldFeatures, fit_encoder: Callable[[ScalingMode], TableEncoder]
) -> list[FoldFeatures]:
    """The encodings that could be best for this table. The first wins a tie."""
    encoder, encodings = robust.encoder, [robust]
    if encoder.schema_.sparse:
        return [robust, validation.encode(fit_encoder("shared"))]
    n_numbers = np.count_nonzero(encoder.is_number_)
    # Only robust scaling reads a value such as -999 as missing, and adds a column to mark it. If
    # the columns differ, the table has such a value, which would ruin the other scalings.
    if n_numbers > 1 and np.array_equal(fit_encoder("shared").sources_, encoder.sources_):
        shared = validation.encode(fit_encoder("shared"))
        ranges = np.ptp(shared.matrices[0][:, encoder.is_number_], axis=0)
        if ranges.max() <= _SAME_UNIT * np.quantile(ranges, 0.25):
            encodings.insert(0, shared)
        encodings.append(validation.encode(fit_encoder("standard")))
    return encodings
