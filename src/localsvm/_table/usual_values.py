"""What a column's values were like in training, to tell when later ones are not."""

from collections.abc import Mapping
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.stats import hypergeom

from localsvm._messages import warn_of_data
from localsvm._table.cells import MISSING, UNSEEN
from localsvm._table.formats import ColumnKind
from localsvm._table.row_samples import some_rows
from localsvm._typing import Flags, Floats, Longs

#: Rows of the training table, and of a later one, that are looked at.
_TRAINING_ROWS, _CHECKED_ROWS = 5000, 500
#: The usual range leaves out this share at each end, and is then widened by half at each.
_TAIL = 0.001
#: A table is unusual if this many of its rows are outside that range, and this share of them.
_MIN_ROWS, _MIN_SHARE = 5, 0.05
#: A value is far if, on a logarithmic scale, it lies so many times as far beyond the last one as
#: that lies beyond nine tenths of them; and at least this many times as far from the median.
_FAR_TAILS, _FAR_FACTOR = 2, 3
#: An empty column is unusual if chance would give one this seldom.
_CHANCE = 1e-6
#: Stands in for infinity where training's values are not known.
_HUGE = 1e15
#: A column is summed up by counting its rows at so many marks.
N_MARKS = 12
#: A share has moved if it differs by this much, and by this much as Cohen's h.
_MIN_MOVE, _MIN_EFFECT = 0.05, 0.3
#: At most this share of the tables that are drawn like training's has a column that seems to move.
_FALSE_MOVES = 0.001


class Move(NamedTuple):
    """The rows that a mark counts, whose share of a column has changed."""

    name: str
    mark: float
    before: float
    after: float


class UsualValues(NamedTuple):
    """The defaults find nothing unusual. They serve the models that were saved without these."""

    low: float = -np.inf
    high: float = np.inf
    #: The share of rows that may be outside that range. It is higher after a short training table.
    max_outside: float = 1.0
    missing_share: float = 1.0
    #: What −∞ and +∞ are read as.
    lowest: float = -_HUGE
    highest: float = _HUGE
    #: Beyond these, even one value is unusual.
    far_low: float = -np.inf
    far_high: float = np.inf
    #: 1 if any value was missing, and else 0.
    had_gaps: float = 1.0
    #: 1 if the column was the fit's `time`, and else 0.
    is_time: float = 0.0
    #: The rows that were counted at the marks; 0 if the column has none.
    n_counted: float = 0.0
    #: Codes of categories, or numbers that count all rows up to them. NaN counts missing numbers.
    marks: tuple[float, ...] = (0.0,) * N_MARKS
    counts: tuple[float, ...] = (0.0,) * N_MARKS

    @classmethod
    def of(cls, values: Any, kind: ColumnKind) -> Self:
        """`values` are a training column as `Schema.view` reads it."""
        sample = values[some_rows(values.shape[0], _TRAINING_ROWS)]
        n_rows, n_missing = sample.shape[0], np.count_nonzero(_find_missing(sample, kind))
        had_gaps = kind == "text" or _find_missing(values, kind).any()
        usual = cls(missing_share=float((n_missing + 1) / (n_rows + 2)), had_gaps=float(had_gaps))
        if kind not in ("text", "date"):  # Later dates are no news.
            usual = usual._with_marks(sample, kind)
        if kind not in ("number", "date"):
            return usual
        sample = values if has_infinity(values) else sample
        ordered = np.sort(sample[np.isfinite(sample)]).astype(np.float64).clip(-1e300, 1e300)
        if not len(ordered):
            return usual
        n_tail, n_tenth = int(_TAIL * len(ordered)), len(ordered) // 10
        low, high = ordered[n_tail], ordered[~n_tail]
        if low == high:
            low, high = ordered[0], ordered[-1]
        step = (ordered[~n_tenth] - ordered[n_tenth]) or (high - low) or 1.0
        extremes = np.array([np.fmin.reduce(values), np.fmax.reduce(values)], np.float64)
        least, most = np.where(np.isfinite(extremes), extremes, ordered[[0, -1]])
        median = ordered[len(ordered) // 2]
        return usual._replace(
            # Amounts in a larger unit are near zero, which is not far in their own.
            low=float(max(low - (high - low) / 2, low / 1.5 if low > 0 else -np.inf)),
            high=float(high + (high - low) / 2) if kind == "number" else np.inf,
            max_outside=max(_MIN_SHARE, _MIN_ROWS / len(ordered)),
            lowest=float(ordered[0] - step),
            highest=float(ordered[-1] + step),
            far_low=_reach(least, ordered[n_tenth], median, -step),
            far_high=_reach(most, ordered[~n_tenth], median, step) if kind == "number" else np.inf,
        )

    def rising(self) -> Self:
        """For the time, whose later values are expected above its range."""
        return self._replace(high=np.inf, far_high=np.inf, is_time=1.0, n_counted=0.0)

    def find_gaps(self, values: Any, kind: ColumnKind) -> Flags:
        """Whether each cell is missing, though none was in training."""
        return np.zeros(values.shape[0], bool) if self.had_gaps else _find_missing(values, kind)

    def make_finite(self, name: str, values: NDArray[Any]) -> NDArray[Any]:
        """The values, with any infinity replaced and warned of."""
        if not has_infinity(values):
            return values
        warn_of_data(
            f"Column {name!r} contains infinity, which is read as beyond all its finite values."
        )
        return np.nan_to_num(
            values.astype(np.float64), nan=np.nan, neginf=self.lowest, posinf=self.highest
        )

    def warn_if_unusual(self, name: str, values: Any, kind: ColumnKind) -> None:
        """The messages hold no counts, so that those of a file's batches are one message."""
        sample = values[some_rows(values.shape[0], _CHECKED_ROWS)]
        if not (n_rows := sample.shape[0]):
            return
        is_unlikely = self.missing_share < 0.5 and self.missing_share**n_rows < _CHANCE
        may_be_empty = n_rows >= _MIN_ROWS and is_unlikely and _find_missing(sample, kind).all()
        if may_be_empty and _find_missing(values, kind).all():
            warn_of_data(
                f"Column {name!r} is empty in all these rows, but was mostly filled in training."
            )
        elif self.find_gaps(values, kind).any():
            warn_of_data(
                f"Column {name!r} has missing values, and had none in training, so those rows' "
                "predictions may be poor."
            )
        if kind not in ("number", "date"):
            return
        n_many = max(_MIN_ROWS, self.max_outside * n_rows)
        if n_rows >= _MIN_ROWS and _count_outside(sample, self.low, self.high) >= n_many:
            warn_of_data(
                f"Many values of column {name!r} are far outside its range in training, so "
                "these predictions may be poor. Has its unit or meaning changed?"
            )
        elif _count_outside(values, self.far_low, self.far_high):
            warn_of_data(
                f"Column {name!r} has a value far outside its range in training, so that row's "
                "prediction may be poor."
            )

    def _with_marks(self, values: NDArray[Any], kind: ColumnKind) -> Self:
        marks = _choose_marks(values, kind)
        counts = _count_at(marks, values, kind).astype(float)
        return self._replace(
            n_counted=float(len(values)), marks=(*marks.tolist(),), counts=(*counts.tolist(),)
        )


def find_moves(columns: Mapping[str, tuple[UsualValues, Any, ColumnKind]]) -> list[Move]:
    """For each column that has moved, its largest change; the largest first."""
    moves = []
    for name, (usual, values, kind) in columns.items():
        marks, old, n_old = np.array(usual.marks), np.array(usual.counts), usual.n_counted
        new, n_new = _count_at(marks, values, kind), len(values)
        before, after = old / n_old, new / n_new
        effects = 2 * abs(np.arcsin(after**0.5) - np.arcsin(before**0.5))
        is_large = (abs(after - before) >= _MIN_MOVE) & (effects >= _MIN_EFFECT)
        if kind == "category":  # Where training had rare values, new rows always have more.
            is_large &= (marks != UNSEEN) | (old == 0)
        for at in sorted(np.flatnonzero(is_large), key=lambda at: -abs(after - before)[at]):
            # Fisher's exact test, which holds for a handful of rows too.
            draws = n_old + n_new, old[at] + new[at], n_new
            chance = 2 * min(hypergeom.cdf(new[at], *draws), hypergeom.sf(new[at] - 1, *draws))
            if chance < _FALSE_MOVES / (N_MARKS * len(columns)):
                moves.append(Move(name, marks[at], before[at], after[at]))
                break
    return sorted(moves, key=lambda move: -abs(move.after - move.before))


def _choose_marks(values: NDArray[Any], kind: ColumnKind) -> Floats:
    """(N_MARKS,) Missing values first; then the commonest categories, or the deciles."""
    if kind == "category":
        commonest = np.argsort(-np.bincount(values[values >= 0]), kind="stable")
        return np.resize(np.r_[MISSING, UNSEEN, commonest], N_MARKS).astype(float)
    ordered = np.sort(values[np.isfinite(values)])
    places = np.linspace(0, len(ordered) - 1, N_MARKS - 1).astype(int)
    return np.resize(np.r_[np.nan, ordered[places] if len(ordered) else []], N_MARKS)


def _count_at(marks: Floats, values: NDArray[Any], kind: ColumnKind) -> Longs:
    if kind == "category":
        return np.array([np.count_nonzero(values == mark) for mark in marks])
    # With room for the last digits, in which readers of a file differ.
    counts = np.sort(values).searchsorted(marks + 1e-7 * abs(marks), "right")
    return np.where(np.isnan(marks), np.isnan(values).sum(), counts)


def _count_outside(values: NDArray[Any], low: float, high: float) -> int:
    return int(np.count_nonzero((values < np.float64(low)) | (values > np.float64(high))))


def _reach(last: float, inner: float, median: float, step: float) -> float:
    """Where far values begin, past the `last` one. A longer tail since `inner` reaches further."""
    with np.errstate(over="ignore", invalid="ignore"):
        end, start = np.arcsinh((np.array([last, inner]) - median) / step)
        margin = max(np.log(_FAR_FACTOR), _FAR_TAILS * (end - start))
        return float(median + step * np.sinh(end + margin))


def has_infinity(values: NDArray[Any]) -> bool:
    return values.dtype.kind == "f" and bool(np.isinf(values).any())


def _find_missing(values: Any, kind: ColumnKind) -> Any:
    if sparse.issparse(values):
        return np.diff(values.indptr) == 0
    return values == MISSING if kind == "category" else np.isnan(values)
