"""Target statistics for what no model finds alone: numbers that are codes, and pairs of codes."""

from collections.abc import Mapping
from itertools import combinations
from typing import Any, NamedTuple, Self

import numpy as np

from localsvm._graph import Tensor, compact, look_up, where
from localsvm._table.graph_table import GraphTable
from localsvm._table.labels import quantile_bins
from localsvm._table.row_samples import some_rows
from localsvm._table.sparse_columns import find_columns
from localsvm._table.target_encoding import (
    MAX_WIDTH,
    FoldTargets,
    out_of_fold_target_means,
    target_means,
)
from localsvm._typing import Floats, Longs

#: So many columns are judged, on so many rows, after a glance at so many.
_MAX_COLUMNS, _MAX_ROWS, _GLANCED_ROWS = 10, 20_000, 3000
#: Fewer than an encoding has, since each costs a pass for each candidate.
_N_FOLDS = 3
#: A code must explain this much more than the others do, in squared standard errors.
_MIN_GAIN = 10
#: This gives the logarithm of a count about the spread of a scaled number.
_LOG_SCALE = 0.25
MISSING_LEVEL = -1e300


class CodeEncoder(NamedTuple):
    """For the values of one column or two: how often they occur, and their target means."""

    names: list[str]
    #: Each column's values in training, and their combinations as from `_make_keys`. All ascend.
    levels: list[Floats]
    keys: Longs
    #: (n_seen + 1, width) The last row is for all others.
    features: Floats

    @classmethod
    def fit(
        cls, names: list[str], values: Mapping[str, Any], targets: Floats, weights: Floats
    ) -> Self:
        columns = [_filled(values[name]) for name in names]
        levels = [*map(np.unique, columns)]
        keys, codes = np.unique(_make_keys(columns, levels), return_inverse=True)
        # Pairs are many, and were chosen by the first target alone.
        means = target_means(codes, len(keys) + 1, targets[:1] if names[1:] else targets, weights)
        features = np.column_stack([_log_totals(np.bincount(codes, weights, len(keys) + 1)), means])
        # A model file stores such numbers in half the space.
        return cls(names, levels, keys, features.astype(np.float32).astype(np.float64))

    def encode(self, values: Mapping[str, Any], fold_targets: FoldTargets | None) -> Floats:
        """(n_rows, width) With `fold_targets`, a row is encoded from the rows of other folds."""
        keys = _make_keys([_filled(values[name]) for name in self.names], self.levels)
        if fold_targets is None:
            return self.features[find_columns(self.keys, keys)]
        own = fold_targets.targets[: self.features.shape[1] - 1]
        return _out_of_fold(keys, fold_targets._replace(targets=own))

    def export(self, table: GraphTable) -> Tensor:
        keys: Any = 0
        for name, levels in zip(self.names, self.levels, strict=True):
            column = table.values(name)
            rounded = column.astype(np.float32).astype(np.float64)
            filled = where(np.floor(column) == column, column, rounded)
            filled = where(np.isnan(column), MISSING_LEVEL, filled)
            keys = keys * (len(levels) + 1) + look_up(filled, levels, 1 + np.arange(len(levels)), 0)
        return compact(self.features)[look_up(keys, self.keys, np.arange(len(self.keys)), -1)]

    def suffixes(self) -> list[str]:
        """What follows the first column's name in the name of each output column."""
        partner = "".join(f" with {name}" for name in self.names[1:])
        return [f"{partner} code {n}" for n in range(self.features.shape[1])]


def choose_codes(
    categories: Mapping[str, Any], numbers: Mapping[str, Any], fold_targets: FoldTargets
) -> list[list[str]]:
    """The numbers whose exact value tells of the first target, and then the pairs that tell more.

    Of a pair, the column with more values comes first.
    """
    some = np.random.default_rng(0).permutation(len(fold_targets.weights))[:_MAX_ROWS]
    sampled = FoldTargets._make(field[..., some] for field in fold_targets)
    sampled = sampled._replace(targets=sampled.targets[:1], folds=sampled.folds % _N_FOLDS)
    candidates = {**categories, **{name: x for name, x in numbers.items() if _may_be_code(x)}}
    glanced = some[:_GLANCED_ROWS]
    names = sorted(candidates, key=lambda name: -len(np.unique(candidates[name][glanced])))
    values = {
        name: np.unique(_filled(candidates[name][some]), return_inverse=True)[1]
        for name in names[:_MAX_COLUMNS]
    }
    n_distinct = {name: codes.max() + 1 for name, codes in values.items()}
    names = sorted(values, key=lambda name: -n_distinct[name])
    if not names or n_distinct[names[0]] <= MAX_WIDTH:
        return []

    def encode(keys: Any) -> Floats:
        return _out_of_fold(keys, sampled)

    # Other features already tell a category's value, and roughly a number's size.
    known = {name: values[name] for name in names}
    for name in known.keys() & numbers.keys():
        known[name] = quantile_bins(known[name].astype(float), MAX_WIDTH)
    residuals = _Residuals(sampled, [*map(encode, known.values())])
    singles = {name: encode(values[name]) for name in names if name in numbers}
    codes = [name for name in singles if residuals.gain(singles[name]) >= _MIN_GAIN]
    for name in codes:
        residuals.explain_by(singles[name])

    names = [name for name in names if name in categories or name in codes]
    chosen = [[name] for name in codes]
    for a, b in combinations(names, 2):
        keys = values[a] * n_distinct[b] + values[b]
        if n_distinct[a] > MAX_WIDTH and residuals.gain(encode(keys)) >= _MIN_GAIN:
            chosen.append([a, b])
    return chosen


class _Residuals:
    """What least squares on some features leaves of the target."""

    def __init__(self, fold_targets: FoldTargets, features: list[Floats]) -> None:
        self._roots = np.sqrt(fold_targets.weights)[:, None]
        self._basis = self._roots / np.linalg.norm(self._roots)
        self._left = self._beyond(fold_targets.targets.T)
        for each in features:
            self.explain_by(each)

    def gain(self, features: Floats) -> float:
        """By how many squared standard errors these features would lower them."""
        explained = np.square(self._new_directions(features).T @ self._left).sum()
        return float(explained / (np.mean(self._left**2) + 1e-12))

    def explain_by(self, features: Floats) -> None:
        directions = self._new_directions(features)
        self._basis = np.hstack([self._basis, directions])
        self._left -= directions @ (directions.T @ self._left)

    def _new_directions(self, features: Floats) -> Floats:
        directions, sizes, _ = np.linalg.svd(self._beyond(features), full_matrices=False)
        return np.asarray(directions[:, sizes > 1e-6])

    def _beyond(self, columns: Floats) -> Floats:
        weighted = self._roots * columns
        return np.asarray(weighted - self._basis @ (self._basis.T @ weighted))


def _may_be_code(numbers: Any) -> bool:
    """Whether they are whole or few, and have more values than a category has indicators."""
    some = np.nan_to_num(numbers[some_rows(len(numbers), _GLANCED_ROWS)])
    n_distinct = len(np.unique(some))
    return n_distinct > MAX_WIDTH and (5 * n_distinct < len(some) or not (some % 1).any())


def _filled(values: Any) -> Floats:
    filled = np.nan_to_num(values.astype(np.float64), nan=MISSING_LEVEL)
    # A price of 19.99 is one code, whether it comes as float32 or as float64.
    is_fraction = filled % 1 != 0
    filled[is_fraction] = filled[is_fraction].astype(np.float32)
    return np.asarray(filled)


def _make_keys(columns: list[Floats], levels: list[Floats]) -> Longs:
    """Each row's places among the levels, as the digits of a number. A new value is the digit 0."""
    keys = np.zeros(len(columns[0]), np.int64)
    for column, known in zip(columns, levels, strict=True):
        keys = keys * (len(known) + 1) + find_columns(known, column) + 1
    return keys


def _out_of_fold(keys: Any, fold_targets: FoldTargets) -> Floats:
    seen, levels = np.unique(keys, return_inverse=True)
    add_up, places = fold_targets.sum_out_of_fold(levels, len(seen))
    totals = _log_totals(add_up(fold_targets.weights).ravel()[places])
    return np.column_stack([totals, out_of_fold_target_means(levels, len(seen), fold_targets)])


def _log_totals(totals: Any) -> Floats:
    return np.asarray(_LOG_SCALE * np.log1p(totals))
