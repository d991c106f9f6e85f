"""A date's place in the day, the week, the month and the year, each as a point on a circle."""

from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.stats import chi2_contingency
from scipy.stats.contingency import crosstab

from localsvm._typing import Floats

Cycle = Literal["hour", "weekday", "day of month", "day of year"]

_DAY = 86_400
#: The shortest length of each, in days.
_LENGTHS: dict[Cycle, int] = {"hour": 1, "weekday": 7, "day of month": 28, "day of year": 365}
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
    rows = np.flatnonzero(~np.isnan(seconds))[:: len(seconds) // _MAX_TESTED_ROWS + 1]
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
        angles = [2 * np.pi * (_position(hours * 3600, cycle) + _TURN) for cycle in self.cycles]
        points = np.column_stack([wave(angle) for angle in angles for wave in (np.sin, np.cos)])
        return np.asarray(points[hour_of_row] * ~np.isnan(seconds)[:, None])

    def suffixes(self, _column: object) -> list[str]:
        """What follows the column's name in the name of each output column."""
        return [f" {cycle} {wave}" for cycle in self.cycles for wave in ("sine", "cosine")]


def _position(seconds: Floats, cycle: Cycle) -> Floats:
    """From 0 up to 1."""
    days = np.clip(seconds, -_MAX_SECONDS, _MAX_SECONDS).astype(np.int64) // _DAY
    if cycle == "hour":
        return np.asarray(seconds % _DAY / _DAY)
    if cycle == "weekday":
        return np.asarray(days % 7 / 7)
    unit, most = ("M", 31) if cycle == "day of month" else ("Y", 366)
    firsts = days.astype("datetime64[D]").astype(f"datetime64[{unit}]").astype("datetime64[D]")
    return np.asarray((days - firsts.astype(np.int64)) / most)
