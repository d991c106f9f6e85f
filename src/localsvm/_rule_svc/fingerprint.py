"""Recognises the training table, or a part of it, when it comes back as new data."""

from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import issparse

from localsvm._table import count_rows, stored_columns, take_columns
from localsvm._tuning import Embedding
from localsvm._typing import Floats, Longs

# A product's rounding depends on the batch, so keys are equal only to within this.
_ROUNDING = 1e-12
# A table overlaps if its share of training rows exceeds chance by these two margins together.
_STANDARD_ERRORS = 4
_HARMLESS_SHARE = 0.02
# The generator cannot skip ahead, so beyond this many columns, a tenth of a second's worth, the
# projection uses its numbers again, plus 1 each time round.
_PERIOD = 1 << 24
_DRAWS_PER_BATCH = 1 << 20


class Fingerprint(NamedTuple):
    embedding: Embedding
    #: A random projection of each encoded training row, ascending. Equal rows have equal keys.
    keys: Floats

    @classmethod
    def of(cls, X: Any, embedding: Embedding) -> "Fingerprint":
        return cls(embedding, _make_keys(X, embedding))

    def is_table(self, X: Any) -> bool:
        """Whether `X` has exactly the training rows, in any order and any container."""
        if count_rows(X) != len(self.keys):
            return False
        return bool(abs(_make_keys(X, self.embedding) - self.keys).max() <= _ROUNDING)

    def overlaps(self, X: Any) -> bool:
        """Whether more of `X` repeats training rows than chance explains.

        New rows do so by chance as often as a training row repeats another.
        """
        keys = _make_keys(X, self.embedding)
        by_chance = np.mean(self._count_copies(self.keys) > 1)
        variance = by_chance * (1 - by_chance) * (1 / len(keys) + 2 / len(self.keys))
        limit = by_chance + _STANDARD_ERRORS * np.sqrt(variance) + _HARMLESS_SHARE
        return bool(np.mean(self._count_copies(keys) > 0) > limit) or self.is_table(X)

    def _count_copies(self, keys: Floats) -> Any:
        first, stop = np.searchsorted(self.keys, [keys - _ROUNDING, keys + _ROUNDING])
        return stop - first


def _make_keys(X: Any, embedding: Embedding) -> Floats:
    sums = [_project(matrix) for matrix in embedding.transform_in_parts(X)]
    return np.sort(np.arcsinh(np.concatenate(sums)))


def _project(matrix: Any) -> Any:
    if not issparse(matrix):
        return matrix @ _direction(np.arange(matrix.shape[1]))
    columns = stored_columns(matrix)
    return take_columns(matrix, columns) @ _direction(columns)


def _direction(columns: Longs) -> Floats:
    """These entries of one fixed random vector. Saved keys depend on it, so it must not change."""
    laps, places = np.divmod(columns, _PERIOD)
    rng, entries = np.random.RandomState(0), np.empty(len(columns))
    n_needed = places.max(initial=-1) + 1
    for start in range(0, n_needed, _DRAWS_PER_BATCH):
        drawn = rng.uniform(1, 2, min(_DRAWS_PER_BATCH, n_needed - start))
        is_drawn = (start <= places) & (places < start + len(drawn))
        entries[is_drawn] = drawn[places[is_drawn] - start]
    return np.asarray(entries + laps)
