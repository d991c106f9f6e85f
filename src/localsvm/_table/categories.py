"""Encodes one category column in a bounded number of output columns."""

from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from localsvm._graph import Tensor, compact
from localsvm._table.cells import MISSING, UNSEEN
from localsvm._table.columns import Column
from localsvm._table.graph_table import GraphTable
from localsvm._table.target_encoding import (
    MAX_ENCODED_CLASSES,
    MAX_WIDTH,
    FoldTargets,
    out_of_fold_target_means,
    target_means,
)
from localsvm._typing import Floats

# Indicators that fit beside the target means and the frequency.
_MAX_ONE_HOT = MAX_WIDTH - MAX_ENCODED_CLASSES - 1


class CategoryEncoder(NamedTuple):
    """Gives an indicator for each of `one_hot_codes`, then the code's row of `code_features`.

    Two values become one 0/1 column, and up to `MAX_WIDTH` values are one-hot encoded. Of more, the
    commonest are one-hot encoded, and every value gets its log frequency and its target means.
    """

    #: (n_indicators,)
    one_hot_codes: NDArray[np.int64]
    #: (n_categories + 2, n_features). The last rows are for the negative codes UNSEEN and MISSING.
    code_features: Floats

    @classmethod
    def fit(
        cls, codes: NDArray[Any], n_categories: int, targets: Floats | None, weights: Floats
    ) -> Self:
        """`codes` is (n_rows,), and `targets` is (n_encoded_classes, n_rows) or None."""
        n_levels = n_categories + 2
        counts = np.bincount(codes % n_levels, minlength=n_levels)
        counts[UNSEEN] = 0  # These rows have a value each, and are encoded as a new value will be.
        seen = np.flatnonzero(counts)
        all_codes = np.r_[:n_categories, UNSEEN, MISSING]
        if len(seen) <= 2:
            # One column tells two values apart; any other value lies half way.
            code_features = np.full((n_levels, 1), 0.5)
            code_features[seen, 0] = np.arange(len(seen))
            return cls(all_codes[:0], code_features)
        if len(seen) <= MAX_WIDTH:
            return cls(all_codes[seen], np.empty((n_levels, 0)))
        totals = np.bincount(codes % n_levels, weights, n_levels) * (counts > 0)
        common = np.sort(np.argsort(-totals, kind="stable")[:_MAX_ONE_HOT])
        # An unseen value is as rare as one seen once.
        log_frequency = np.log(np.maximum(totals, 1)) / np.log(len(codes))
        means = (
            _random_points(counts)
            if targets is None
            else target_means(codes, n_levels, targets, weights)
        )
        return cls(all_codes[common[counts[common] > 1]], np.column_stack([log_frequency, means]))

    @property
    def width(self) -> int:
        return len(self.one_hot_codes) + int(self.code_features.shape[1])

    def encode(self, codes: NDArray[Any], fold_targets: FoldTargets | None) -> Floats:
        """(n_rows, width) With `fold_targets`, any target means are out-of-fold."""
        # A line for each output column is far quicker to fill than a short line for each row.
        lines = np.vstack([codes == self.one_hot_codes[:, None], self.code_features.T[:, codes]])
        if fold_targets is not None and self.code_features.shape[1] > 1:
            means = out_of_fold_target_means(codes, len(self.code_features), fold_targets)
            lines[-means.shape[1] :] = means.T
        return lines.T

    def export(self, table: GraphTable, name: str) -> Tensor:
        every_code = np.r_[: len(self.code_features) - 2, UNSEEN, MISSING]
        return compact(self.encode(every_code, None))[table.codes(name)]

    def suffixes(self, column: Column) -> list[str]:
        """What follows the column's name in the name of each output column."""
        values = [*(f"={value}" for value in column.categories), " is unknown", " is missing"]
        if self.code_features.shape[1] == 1:
            return [values[self.code_features.argmax()]]
        profile_names = [f" profile {number}" for number in range(self.code_features.shape[1])]
        return [values[code] for code in self.one_hot_codes] + profile_names


def _random_points(counts: NDArray[Any]) -> Floats:
    """Stand in for target means when there are no labels: (n_levels, MAX_ENCODED_CLASSES).

    A random point for each repeated value keeps its rows together, and apart from other values'.
    """
    points = np.random.default_rng(0).random((len(counts), MAX_ENCODED_CLASSES))
    points[counts <= 1] = 0.5
    return points
