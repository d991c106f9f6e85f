"""Chooses how a regression's target is scaled, by the errors in its own units."""

from collections.abc import Callable

import numpy as np

from localsvm._core import Regression
from localsvm._messages import plural, warn_of_data
from localsvm._tuning.validation import Trial, Validation
from localsvm._typing import Flags, Floats

#: With long tails, a few rows decide the squared error. So a less robust scaling must gain this
#: many standard errors, or this share of the error, which no luck with unforeseeable values gives.
_STANDARD_ERRORS, _SURE_GAIN = 1.5, 0.2
#: Among fewer values, one that is negative is nothing odd.
_MIN_DISTINCT = 20


def choose_target_scaling(
    candidates: list[Validation], evaluate: Callable[[Validation], Trial], *, is_forecast: bool
) -> Validation:
    """The candidates differ only in their task, and the most robust comes first."""

    def predict(validation: Validation) -> Floats:
        trial, tested = evaluate(validation), validation.test_targets
        calibration = trial.calibration.finish(trial.scores, tested)
        return tested.task.decode(calibration.combine(trial.scores))

    best, *rivals = candidates
    of_best = predict(best) if rivals else np.zeros(0)
    for rival in rivals:
        of_rival, (task, y, weights, _) = predict(rival), rival.test_targets
        other = best.targets.task
        assert isinstance(task, Regression)
        assert isinstance(other, Regression)
        # Codes that both clip say nothing of either.
        low, high = min(task.low, other.low), max(task.high, other.high)
        y, *predictions = np.clip([y, of_best, of_rival], low, high)
        if other.sets_aside(y).any():
            # A rare loss belongs in the mean, but a code must be foreseen to be worth keeping.
            predictions = [each + np.mean(y - each) for each in predictions]
        errors = [weights * ((each - y) / task.scale) ** 2 for each in predictions]
        gains = errors[0] - errors[1]
        needed = _SURE_GAIN * errors[0].mean()
        # Amounts drift by a factor, which only their logarithm follows.
        if not (is_forecast and other.width and other.origin == 0):
            needed = min(needed, _STANDARD_ERRORS * gains.std() / len(gains) ** 0.5)
        if gains.mean() > needed:
            best, of_best = rival, of_rival
    return best


def set_codes_aside(task: Regression, y: Floats) -> Flags:
    """`task.sets_aside(y)`, with a warning."""
    is_code = task.sets_aside(y)
    if len(codes := y[is_code]):
        warn_of_data(
            f"The target has {plural(len(codes), 'value')} far beyond the rest, such as "
            f"{codes[abs(codes - task.origin).argmax()]:.10g}, which the columns do not explain. "
            "Such a value is taken for a code or a slip, and its row is left out."
        )
    negative, n_distinct = y[~is_code & (y < 0)], len(np.unique(y))
    is_lone = len(negative) > 1 and not np.ptp(negative) and n_distinct > _MIN_DISTINCT
    if is_lone and -negative[0] > np.quantile(y[y >= 0], 0.1):
        # It may as well be a fixed loss, whose rows belong in the mean.
        warn_of_data(
            f"The target's only negative value, {negative[0]:.10g}, is in {len(negative):,} rows, "
            "and is learned as a number. If it stands for a missing value, drop those rows."
        )
    return is_code
