"""The report's charts, as inline SVG.

They hold no column or class names, for whose alphabets Matplotlib's fonts may lack the letters.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from operator import attrgetter
from typing import Any

import matplotlib.style
import numpy as np
from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from localsvm._report.measures import CalibrationBin
from localsvm._report.page import as_svg
from localsvm._report.ranking import Ranking
from localsvm._rule_svc import TauPoint
from localsvm._typing import Floats

_BLUE, _ORANGE, _GREY = "#1f5fa8", "#c2570c", "#667085"
_DOTS: dict[str, Any] = {
    "linestyle": "",
    "marker": "o",
    "ms": 3.5,
    "mew": 0,
    "color": _BLUE,
    "alpha": 0.35,
}
_STYLE = {
    "axes.formatter.limits": (-4, 7),
    "font.size": 11,
    "font.sans-serif": ["Helvetica", "Arial", "Liberation Sans", "DejaVu Sans"],
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": _GREY,
    "axes.grid": True,
    "grid.color": "#e9ecf1",
    "legend.frameon": False,
}


def plot_tau_curve(
    curve: list[TauPoint], at_tau: TauPoint, costs: list[float], cost: float | None
) -> Markup:
    """Plot any `costs` against tau, or else accuracy. `curve` starts at tau = 0.

    `at_tau` and `cost` are the model's own point.
    """
    taus, _, overruled, accuracies = np.transpose(curve)
    name, values, own = "Accuracy", accuracies, at_tau.accuracy
    if cost is not None:
        name, values, own = "Cost per 1,000 cases", np.array(costs), cost
    # Show the curve until it has gone flat, and the model's own limit in any case.
    flat_from = taus[np.argmax(overruled >= overruled[-1])]
    max_tau = min(1, 1.25 * max(flat_from, at_tau.tau, 0.08))
    with _chart("Limit on overruled cases (τ)", name) as (figure, axes):
        axes.plot(taus, values, color=_BLUE, linewidth=2, label="Rules with the correction")
        axes.axhline(values[0], color=_GREY, linestyle="--", label="Rules alone")
        axes.plot(at_tau.tau, own, "o", color=_ORANGE, ms=9, label="This model")
        axes.set_xlim(-0.02 * max_tau, 1.02 * max_tau)
        if cost is not None:
            axes.yaxis.set_major_formatter("{x:,.10g}")
        elif np.ptp(accuracies) < 0.01:
            axes.set_ylim(accuracies.min() - 0.01, min(accuracies.max() + 0.01, 1.001))
        axes.legend(loc="best")
        return as_svg(figure, f"{name} against the limit on overruled cases")


def plot_calibration(bins: list[CalibrationBin]) -> Markup:
    """Plot a reliability diagram, with error bars."""
    with _chart("Predicted probability", "Observed frequency") as (figure, axes):
        _plot_shares(axes, bins, 0)
        return as_svg(figure, "Predicted probabilities against observed frequencies")


def plot_precision_recall(ranking: Ranking) -> Markup:
    with _chart("Recall", "Precision") as (figure, axes):
        _plot_selections(axes, ranking, "recall", "precision", ranking.positive_share)
        axes.set_ylim(0, min(axes.get_ylim()[1], 1.02))
        return as_svg(figure, "Precision against recall")


def plot_lift(ranking: Ranking) -> Markup:
    with _chart("Cases taken, from the highest score down", "Lift") as (figure, axes):
        _plot_selections(axes, ranking, "share", "lift", 1)
        axes.yaxis.set_major_formatter(lambda lift, _: f"{lift:g}×")
        axes.set_ylim(bottom=0)
        return as_svg(figure, "Lift against the share of cases taken")


def plot_coverage(bins: list[CalibrationBin]) -> Markup:
    """Plot the share of cases inside their intervals against the share that was asked for."""
    with _chart("Coverage asked for", "Cases inside") as (figure, axes):
        _plot_shares(axes, bins, min(0.45, *(each.low for each in bins)))
        return as_svg(figure, "The intervals' coverage against that asked for")


def plot_truth(y: Floats, predicted: Floats) -> Markup:
    with _chart("Predicted", "True", in_percent=False) as (figure, axes):
        axes.plot(predicted, y, **_DOTS)
        ends = [predicted.min(), predicted.max()]
        axes.plot(ends, ends, color="#1a2230", linestyle="--")
        return as_svg(figure, "True values against predictions")


def plot_residuals(residuals: Floats, predicted: Floats, means: Floats) -> Markup:
    """`means` is (n_bins, 2): the mean prediction and residual of rows with similar predictions."""
    with _chart("Predicted", "True minus predicted", in_percent=False) as (figure, axes):
        axes.plot(predicted, residuals, **_DOTS)
        axes.axhline(0, color="#1a2230", linestyle="--")
        axes.plot(*means.T, color=_ORANGE, linewidth=2, marker="o", ms=4)
        return as_svg(figure, "Residuals against predictions")


def _plot_selections(axes: Axes, ranking: Ranking, x: str, y: str, at_random: float) -> None:
    """Plot two fields of `Selection` against each other."""
    point = attrgetter(x, y)
    axes.plot(*np.transpose([*map(point, ranking.curve)]), color=_BLUE, lw=2, label="Any threshold")
    axes.axhline(at_random, color=_GREY, linestyle="--", label="Cases taken at random")
    if ranking.predicted.n_rows:
        axes.plot(*point(ranking.predicted), "o", color=_ORANGE, ms=9, label="This model")
    axes.set_xlim(-0.02, 1.02)
    axes.legend(loc="best")


def _plot_shares(axes: Axes, bins: list[CalibrationBin], lowest: float) -> None:
    predicted, observed, low, high = np.transpose(bins)
    error_bars = np.maximum([observed - low, high - observed], 0)
    axes.plot([lowest, 1], [lowest, 1], color=_GREY, linestyle="--", label="Perfect")
    axes.errorbar(predicted, observed, error_bars, fmt="o", color=_BLUE, label="This model")
    axes.set(xlim=(lowest - 0.02, 1.02), ylim=(lowest - 0.02, 1.02))
    axes.legend(loc="upper left")


@contextmanager
def _chart(xlabel: str, ylabel: str, *, in_percent: bool = True) -> Iterator[tuple[Figure, Axes]]:
    """Yield a figure and its axes, unaffected by the user's Matplotlib style."""
    with matplotlib.style.context(["default", _STYLE]):
        figure = Figure(figsize=(5.6, 3.4), layout="constrained")
        axes = figure.add_subplot(xlabel=xlabel, ylabel=ylabel)
        for axis in (axes.xaxis, axes.yaxis):
            axis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10]))
            if in_percent:
                axis.set_major_formatter(lambda share, _: f"{round(100 * share, 6):g}%")
        yield figure, axes
