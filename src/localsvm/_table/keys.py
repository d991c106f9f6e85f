"""One number for each row, by which it, or the training table, is recognised later."""

import warnings
from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np
from scipy.sparse import issparse

from localsvm._graph import Tensor, compact
from localsvm._table.grouping import Grouping
from localsvm._table.schema import Schema
from localsvm._table.screening import TREND
from localsvm._table.sparse_columns import stored_columns, take_columns
from localsvm._table.training_table import TrainingTable
from localsvm._typing import Floats, Longs
from localsvm.errors import DataWarning

#: A product's rounding depends on the batch, so keys are equal only to within this.
KEY_ROUNDING = 1e-12
_BUCKET = 10 * KEY_ROUNDING
# The generator cannot skip ahead, so beyond this many columns, a tenth of a second's worth, the
# projection uses its numbers again, plus 1 each time round.
_PERIOD = 1 << 24
_DRAWS_PER_BATCH = 1 << 20
# A table overlaps if its share of training rows exceeds chance by these two margins together.
_STANDARD_ERRORS, _HARMLESS_SHARE = 4, 0.02
_SAMPLED_KEYS = 2000


def row_keys(matrix: Any) -> Floats:
    """(n_rows,) A random projection."""
    return np.asarray(np.arcsinh(_project(matrix)))


def column_keys(columns: Sequence[Any]) -> Floats:
    """As `row_keys`, of raw columns. Each is of shape (n_rows,), or a matrix, and may have NaN."""
    keys = np.zeros(columns[0].shape[0])
    with np.errstate(all="ignore"):
        for factor, column in zip(_direction(np.arange(len(columns))), columns, strict=True):
            if column.ndim == 2:
                keys += factor * np.nan_to_num(row_keys(column))
                continue
            # A float's bits are nearly its logarithm, so that a date drowns no other column. Single
            # precision drops the last digits, in which readers of a file differ.
            values = column.astype(np.float32) + np.float32(0)
            keys += factor / 2**31 * np.where(np.isnan(values), 2**31 - 1, values.view(np.int32))
    return keys


def find_keys(known: Floats, keys: Floats) -> Longs:
    """(2, len(keys)) Where each key's equals start and stop in `known`, which ascends."""
    return np.searchsorted(known, [keys - KEY_ROUNDING, keys + KEY_ROUNDING])


def bucket_keys(known: Floats) -> tuple[Longs, Longs]:
    """For a graph, which looks keys up exactly: the buckets that equals of `known` may fall into.

    Each comes with its range in `known`, as from `find_keys`.
    """
    ends = np.floor(np.array([known - KEY_ROUNDING, known + KEY_ROUNDING]) / _BUCKET)
    buckets = np.unique(ends)
    ranges = [ends[1].searchsorted(buckets), ends[0].searchsorted(buckets, "right")]
    return buckets.astype(np.int64), np.array(ranges)


def export_keys(matrix: Tensor, width: int) -> Any:
    """(n_rows,) The bucket of each of `row_keys`."""
    keys = np.arcsinh(matrix.dot(compact(_direction(np.arange(width)))))
    return np.floor(keys / _BUCKET).astype(np.int64)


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


class Fingerprint(NamedTuple):
    #: Of the training rows, ascending. Equal rows have equal keys.
    keys: Floats
    #: The share of all keys that is kept.
    rate: float = 1.0

    @classmethod
    def of(cls, keys: Floats) -> Self:
        """Of a bounded size, however long the table is."""
        rate = min(_SAMPLED_KEYS / len(keys), 1.0)
        return cls(_sample(keys, rate), rate)

    @property
    def by_chance(self) -> float:
        """New rows repeat a training row as often as a training row repeats another."""
        return float(np.mean(self._count_copies(self.keys) > 1)) if len(self.keys) else 0.0

    def share_seen(self, keys: Floats) -> float:
        """The share of a table's rows that are training rows; 0 if chance explains them."""
        keys = _sample(keys, self.rate)
        if not (len(keys) and len(self.keys)):
            return 0.0
        if len(keys) == len(self.keys) and abs(keys - self.keys).max() <= KEY_ROUNDING:
            return 1.0
        by_chance = self.by_chance
        variance = by_chance * (1 - by_chance) * (1 / len(keys) + 2 / len(self.keys))
        excess = np.mean(self._count_copies(keys) > 0) - by_chance
        if excess <= _STANDARD_ERRORS * np.sqrt(variance) + _HARMLESS_SHARE:
            return 0.0
        return float(excess / (1 - by_chance))

    def _count_copies(self, keys: Floats) -> Any:
        first, stop = find_keys(self.keys, keys)
        return stop - first


def table_keys(X: Any, schema: Schema) -> Floats:
    """(n_rows,) From the columns in use. `X` may be a `TrainingTable`, which is read already."""
    # The time counts even if it is no feature: it may be all that tells a shop's months apart.
    left_out = schema.left_out.items()
    schema = schema.with_left_out(
        {name: why for name, why in left_out if why != TREND or not schema.usual[name].is_time}
    )
    if not isinstance(X, TrainingTable):
        with warnings.catch_warnings(action="ignore", category=DataWarning):
            X = TrainingTable.read_again(X, schema, Grouping())
    if not schema.used:
        return np.zeros(X.n_rows)
    return column_keys([X.values] if schema.sparse else [X.values[name] for name in schema.used])


def _sample(keys: Floats, rate: float) -> Floats:
    """Ascending. A key's own middle digits decide, so that any table keeps the same rows."""
    return np.sort(keys[abs(keys) / KEY_ROUNDING**0.5 % 1 < rate])
