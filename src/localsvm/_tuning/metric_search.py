"""Chooses the scaling and the column weights: many by a quick model, the best by local models."""

from collections.abc import Callable, Iterable

import numpy as np

from localsvm._core import KernelModels, count_outputs
from localsvm._engine import Runner
from localsvm._table import ScalingMode, TableEncoder
from localsvm._tuning.column_weights import reweigh
from localsvm._tuning.policy import CLEAR_GAIN, MIN_METRIC_ROWS, TIE, takes_weights
from localsvm._tuning.stage_fitting import GLOBAL_PARAMS, LocalStage, StageResult
from localsvm._tuning.validation import FoldFeatures, Trial, Validation
from localsvm._typing import Floats

#: Rounds of gradients. Among many irrelevant columns, the loss may stay near that of guessing for
#: several rounds before it falls.
_MAX_ROUNDS, _MAX_FLAT_ROUNDS, _NEAR_CHANCE = 10, 6, 0.93
_MAX_LOCAL_ROUNDS = 5
# Columns whose ranges differ by more than this factor are not in one unit.
_SAME_UNIT = 10
_MIN_PROFILED_ROWS, _MAX_PROFILES = 1000, 64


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
    is_thorough: bool,
) -> Trial:
    """The best trial of least-squares local models. `tree_weights` is (n_folds, n_weights).

    If `is_thorough`, local models also refine the weights, which pays where they see much detail.
    """

    def quickly(features: FoldFeatures) -> Trial:
        return validation.try_quickly(features, GLOBAL_PARAMS)

    def locally(features: FoldFeatures) -> Trial:
        return validation.try_stages(features, [LocalStage()])

    def other_scalings(trial: Trial) -> list[FoldFeatures]:
        encoder, weights = trial.features.encoder, trial.features.weights
        return [each.with_weights(weights) for each in encodings if each.encoder is not encoder]

    plain = best_of(map(quickly, encodings))
    if validation.n_training < MIN_METRIC_ROWS:
        return locally(plain.features)
    start, weighted = plain, []
    if tree_weights is not None:
        weighted.append(best_of(quickly(each.with_weights(tree_weights)) for each in encodings))
        # Irrelevant columns mislead the choice of a scaling, so this one is the better guess.
        if weighted[0].features.encoder is not plain.features.encoder:
            start = quickly(weighted[0].features.with_weights(plain.features.weights))
    if (descended := _descend(validation, start, quickly, _MAX_ROUNDS)) is not start:
        weighted.append(descended)

    natural = [each for each in encodings[:1] if each.encoder.scaling == "shared"]
    best = best_of(map(locally, dict.fromkeys([*natural, plain.features])))
    if not weighted:
        return best
    rival = best_of(locally(trial.features) for trial in weighted)
    if not takes_weights(best, rival, share_a_unit=best.features in natural):
        return best
    if not is_thorough:
        return _descend(validation, rival, locally, 1)
    # The quick model that chose the scaling sees no detail.
    rival = best_of([rival, *map(locally, other_scalings(rival))])
    return _descend(validation, rival, locally, _MAX_LOCAL_ROUNDS, overshoots=True)


def next_weights(validation: Validation, features: FoldFeatures, result: StageResult) -> Floats:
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
    n_rounds: int,
    *,
    overshoots: bool = False,
) -> Trial:
    """Rounds of gradients, while they help.

    If `overshoots`, a tie after a clear gain also counts: denser rows bear sharper weights.
    """
    best, current, n_flat = start, start, 0
    for _ in range(n_rounds):
        weights = next_weights(validation, current.features, current.stages["local"])
        if np.array_equal(weights, current.features.weights):
            break
        current = evaluate(current.features.with_weights(weights))
        if overshoots and best.beats(start, CLEAR_GAIN):
            is_better = not best.beats(current, TIE)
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
    n_profiles = n_numbers * count_outputs(validation.n_classes)
    if len(validation.targets.labels) >= _MIN_PROFILED_ROWS and 0 < n_profiles <= _MAX_PROFILES:
        encodings.append(validation.encode(fit_encoder("profiled")))
    return encodings
