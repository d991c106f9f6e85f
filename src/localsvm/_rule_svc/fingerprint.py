"""Recognises the training table, or a part of it, when it comes back as new data."""

from typing import Any, NamedTuple

import numpy as np

from localsvm._table import count_rows
from localsvm._tuning import KEY_ROUNDING, Embedding, find_keys, row_keys
from localsvm._typing import Floats

# A table overlaps if its share of training rows exceeds chance by these two margins together.
_STANDARD_ERRORS = 4
_HARMLESS_SHARE = 0.02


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
        return bool(abs(_make_keys(X, self.embedding) - self.keys).max() <= KEY_ROUNDING)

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
        first, stop = find_keys(self.keys, keys)
        return stop - first


def _make_keys(X: Any, embedding: Embedding) -> Floats:
    return np.sort(np.concatenate([*map(row_keys, embedding.transform_in_parts(X))]))
