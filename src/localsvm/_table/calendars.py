"""A date's place in the day, the week, the month and the year, each as a point on a circle."""

from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.stats import chi2_contingency
from scipy.stats.contingency import crosstab

from localsvm._graph import Tensor, compact, concat, where
from localsvm._table.graph_table import GraphTable
from localsvm._table.row_samples import some_rows
from localsvm._typing import Floats

Cycle = Literal["hour", "weekday", "day of month", "day of year"]

_DAY = 86_400
#: The shortest length of each, in days.
_LENGTHS: dict[Cycle, int] = {"hour": 1, "weekday": 7, "day of month": 28, "day of year": 365}
#: The most hours or days in each, and the calendar's unit where their number varies.
_N_STEPS: dict[Cycle, int] = {"hour": 24, "weekday": 7, "day of month": 31, "day of year": 366}
_UNITS: dict[Cycle, str] = {"day of month": "datetime64[M]", "day of year": "datetime64[Y]"}
#: The calendar repeats after 400 years.
_ERA_DAYS = 146_097
#: Turned by this share of a circle, no two hours or weekdays have the same sine or cosine. A tree
#: can then single out any of them.
_TURN = 0.01
#: In turns. Two whole years of daily or monthly rows span a little less than two years.
_SLACK = 0.1
# A database's "infinity" is far beyond what NumPy can count months in.
_MAX_SECONDS = 1e13
#: The labels depend on a cycle if their shares in so many arcs of it differ at this significance.
_N_ARCS, _SIGNIFICANCE, _MAX_TESTED_ROWS = 12, 0.001, 50_000


def find_cycles(seconds: NDArray[Any], n_turns: int = 0) -> list[Cycle]:
    """The cycles in which these dates vary, and which they run through so many times."""
    present = np.unique(seconds[~np.isnan(seconds)] // 3600) * 3600
    if not len(present):
        return []
    n_days = (present[-1] - present[0]) / _DAY
    return [
        cycle
        for cycle, length in _LENGTHS.items()
        if np.ptp(_position(present, cycle)) and n_days >= (n_turns - _SLACK) * length
    ]


def is_related(seconds: NDArray[Any], cycle: Cycle, labels: NDArray[Any]) -> bool:
    """Whether the labels depend on this cycle by itself."""
    present = np.flatnonzero(~np.isnan(seconds))
    rows = present[some_rows(len(present), _MAX_TESTED_ROWS)]
    arcs = (_N_ARCS * _position(seconds[rows], cycle)).astype(np.int64)
    return bool(chi2_contingency(crosstab(arcs, labels[rows]).count).pvalue < _SIGNIFICANCE)


class CycleEncoder(NamedTuple):
    """Gives the sine and the cosine of each cycle. A missing date is at the centre."""

    cycles: Sequence[Cycle]

    @property
    def width(self) -> int:
        return 2 * len(self.cycles)

    def encode(self, seconds: NDArray[Any], _fold_targets: object) -> Floats:
        """(n_rows, width)"""
        # Most tables have far fewer distinct hours than rows.
        hours, hour_of_row = np.unique(np.nan_to_num(seconds) // 3600, return_inverse=True)
        points = np.hstack([_point(_position(hours * 3600, cycle)) for cycle in self.cycles])
        return np.asarray(points[hour_of_row] * ~np.isnan(seconds)[:, None])

    def export(self, table: GraphTable, name: str) -> Tensor:
        seconds = table.numbers([name])
        is_missing = np.isnan(seconds)
        hours = np.floor(where(is_missing, 0, seconds).clip(-_MAX_SECONDS, _MAX_SECONDS) / 3600)
        points = [_export_point(hours.reshape(-1), cycle) for cycle in self.cycles]
        return where(is_missing, 0, concat(points))

    def suffixes(self, _column: object) -> list[str]:
        """What follows the column's name in the name of each output column."""
        return [f" {cycle} {wave}" for cycle in self.cycles for wave in ("sine", "cosine")]


def _point(position: Floats) -> Floats:
    angle = 2 * np.pi * (position + _TURN)
    return np.column_stack([np.sin(angle), np.cos(angle)])


def _position(seconds: Floats, cycle: Cycle) -> Floats:
    """From 0 up to 1."""
    days = np.clip(seconds, -_MAX_SECONDS, _MAX_SECONDS).astype(np.int64) // _DAY
    if cycle == "hour":
        return np.asarray(seconds % _DAY / _DAY)
    if cycle == "weekday":
        return np.asarray(days % 7 / 7)
    unit = _UNITS[cycle]
    firsts = days.astype("datetime64[D]").astype(unit).astype("datetime64[D]")
    return np.asarray((days - firsts.astype(np.int64)) / _N_STEPS[cycle])


def _export_point(hours: Tensor, cycle: Cycle) -> Tensor:
    """As `_point` of `_position`, from whole hours since 1970."""
    n_steps = _N_STEPS[cycle]
    steps: Any = (hours if cycle == "hour" else np.floor(hours / 24)).astype(np.int64)
    if cycle in _UNITS:
        days = steps % _ERA_DAYS
        n_units = int(np.datetime64(_ERA_DAYS, "D").astype(_UNITS[cycle]).astype(np.int64))
        firsts = np.arange(n_units + 1).astype(_UNITS[cycle]).astype("datetime64[D]")
        starts = compact(firsts.astype(np.int64))
        # Months and years start within a few days of where equal ones would.
        unit = (days + 5) * n_units // _ERA_DAYS
        steps = days - starts[unit - (starts[unit] > days).astype(np.int64)]
    return compact(_point(np.arange(n_steps) / n_steps))[steps % n_steps]
