"""What the report on a regressor shows."""

import warnings
from typing import Any, NamedTuple

import numpy as np

from localsvm._core import regression_scores
from localsvm._estimators import describe
from localsvm._report.measures import CalibrationBin, column_importances, wilson_interval
from localsvm._report.periods import Times, split_periods
from localsvm._report.plots import plot_coverage, plot_residuals, plot_truth
from localsvm._table import take_rows
from localsvm._typing import Floats
from localsvm.errors import DataWarning

#: More dots would only make the page heavy.
_MAX_DOTS = 1500
#: A mean of residuals has at least this many rows, and there are at most this many means.
_MIN_BIN_ROWS, _MAX_BINS = 30, 12
_COVERAGES, _MAIN_COVERAGE = (0.5, 0.6, 0.7, 0.8, 0.9, 0.95), 0.9
#: Each coverage costs a prediction of this many rows at most.
_MAX_INTERVAL_ROWS = 20_000


class Errors(NamedTuple):
    """Of some rows. A share is of their mean absolute target, since one target may be zero."""

    n_rows: int
    mean: float
    #: The mean prediction less the mean target.
    bias: float
    mae: float
    bias_share: float
    error_share: float

    @classmethod
    def of(cls, y: Floats, predicted: Floats) -> "Errors":
        bias, mae, size = np.mean(predicted - y), abs(predicted - y).mean(), abs(y).mean() or np.nan
        # A total of gains and losses may be near zero, and then has no sensible share.
        bias_share = bias / size if y.min() >= 0 or y.max() <= 0 else np.nan
        return cls(len(y), *map(float, (y.mean(), bias, mae, bias_share, mae / size)))


class Third(NamedTuple):
    width: float
    share: float


class Coverage(NamedTuple):
    """The share of the rows inside their 90% interval and its median width; the same by width."""

    overall: float
    width: float
    thirds: list[Third]


def regressor_page_values(model: Any, X: Any, y: Floats, time: Times | None) -> dict[str, Any]:
    """Return the variables of regressor.html."""
    predicted = np.ravel(model.predict(X))
    order = np.random.default_rng(0).permutation(len(y))
    residuals, shown = y - predicted, order[:_MAX_DOTS]
    bins = np.array_split(np.argsort(predicted), np.clip(len(y) // _MIN_BIN_ROWS, 1, _MAX_BINS))
    means = np.array([(predicted[rows].mean(), residuals[rows].mean()) for rows in bins])
    periods = split_periods(time) if time else {}
    return {
        "n_rows": len(y),
        "n_shown": len(shown),
        "scores": regression_scores(y, predicted),
        "of_mean": regression_scores(y, np.full(len(y), y.mean())),
        "errors": Errors.of(y, predicted),
        "periods": {name: Errors.of(y[rows], predicted[rows]) for name, rows in periods.items()},
        "truth_chart": plot_truth(y[shown], predicted[shown]),
        "residual_chart": plot_residuals(residuals[shown], predicted[shown], means),
        "importances": column_importances(model, X, y),
    } | _interval_values(model, take_rows(X, rows := order[:_MAX_INTERVAL_ROWS]), y[rows])


def _interval_values(model: Any, X: Any, y: Floats) -> dict[str, Any]:
    if not describe(model).has_intervals:
        return {"coverage": None}
    with warnings.catch_warnings(action="ignore", category=DataWarning):  # `predict` has warned.
        bounds = {coverage: model.predict_interval(X, coverage).T for coverage in _COVERAGES}
    inside = {level: (low <= y) & (y <= high) for level, (low, high) in bounds.items()}
    points = [CalibrationBin(k, each.mean(), *wilson_interval(each)) for k, each in inside.items()]
    is_inside, widths = inside[_MAIN_COVERAGE], np.ptp(bounds[_MAIN_COVERAGE], axis=0)
    by_width = np.array_split(np.argsort(widths), 3) if len(y) >= 3 else []
    thirds = [Third(float(np.median(widths[rows])), is_inside[rows].mean()) for rows in by_width]
    coverage = Coverage(is_inside.mean(), float(np.median(widths)), thirds)
    return {"coverage": coverage, "coverage_chart": plot_coverage(points)}
