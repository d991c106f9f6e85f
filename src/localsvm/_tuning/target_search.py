"""Chooses how a regression's target is scaled, by the errors in its own units."""

import warnings
from collections.abc import Callable

import numpy as np

from localsvm._core import Regression
from localsvm._messages import plural
from localsvm._tuning.validation import Trial, Validation
from localsvm._typing import Flags, Floats
from localsvm.errors import DataWarning

#: With long tails, a few rows decide the squared error. So a less robust scaling must gain this
#: many standard errors, or this share of the error, which no luck with unforeseeable values gives.
_STANDARD_ERRORS, _SURE_GAIN = 1.5, 0.2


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
        warnings.warn(
            f"The target has {plural(len(codes), 'value')} far beyond the rest, such as "
            f"{codes[abs(codes - task.origin).argmax()]:.10g}, which the columns do not explain. "
            "Such a value is taken for a code or a slip, and its row is left out.",
            DataWarning,
            stacklevel=2,
        )
    return is_code
