"""Draws the sample on which a training job is planned."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, Self

import numpy as np
import polars as pl
from numpy.typing import NDArray

from localsvm._cluster.scan import ColumnRoles
from localsvm._io import TableFile, concat_batches
from localsvm._typing import Flags, Floats, Longs
from localsvm.errors import InputError

# The sample has about this many cells, within these bounds on its rows. A larger one gives more
# even shards and sees rarer categories, but one worker must hold it.
_SAMPLE_CELLS = 10_000_000
_MIN_SAMPLE_ROWS, _MAX_SAMPLE_ROWS = 30_000, 200_000
# It grows beyond that where needed to place the borders of many shards, or to hold a rare class.
_MIN_ROWS_PER_SHARD, _MIN_ROWS_PER_CLASS = 100, 10
# A category column is encoded as up to 32 columns; before encoding, assume half of that.
_CATEGORY_WIDTH = 16


def estimate_width(roles: ColumnRoles) -> int:
    """Estimate the number of columns that the table will have once it is encoded."""
    kinds = (format.kind for format in roles.formats.values())
    return sum(_CATEGORY_WIDTH if kind in ("text", "category") else 1 for kind in kinds)


class LabelledRows(NamedTuple):
    """Parsed rows that are not yet encoded, and their labels as in `Targets`."""

    X: pl.DataFrame
    labels: NDArray[Any]

    @classmethod
    def concat(cls, parts: Sequence["LabelledRows"]) -> Self:
        try:
            X = concat_batches(part.X for part in parts)
        except pl.exceptions.SchemaError as error:
            raise InputError(f"A column changes its type within the table: {error}") from error
        return cls(X, np.concatenate([part.labels for part in parts]))

    def filter(self, keep: Flags) -> "LabelledRows":
        return LabelledRows(self.X.filter(keep), self.labels[keep])


class Sample(NamedTuple):
    """A random sample of a table, or of a part of it."""

    rows: LabelledRows
    #: Rows outside the sample that hold each column's minimum, maximum and a missing value. With
    #: them, a scaler or an encoder that is fitted on the sample sees the whole table's range.
    extremes: LabelledRows

    @classmethod
    def concat(cls, parts: Sequence["Sample"]) -> Self:
        extremes = LabelledRows.concat([part.extremes for part in parts])
        return cls(LabelledRows.concat([part.rows for part in parts]), _extreme_rows(extremes))


class Sampler(NamedTuple):
    """Picks the same rows on every pass over a piece, so that a later pass can skip them."""

    roles: ColumnRoles
    #: The class number of each spelling of a label. Rows with any other label are left out.
    label_codes: dict[str, int]
    #: (n_classes,) The probability that a row of each class is sampled.
    rates: Floats
    seed: int

    @classmethod
    def for_table(
        cls,
        roles: ColumnRoles,
        label_codes: dict[str, int],
        class_counts: Longs,
        shard_rows: int,
        seed: int,
    ) -> Self:
        """Choose the rates for a table with `class_counts`, (n_classes,), rows of each class."""
        size = np.clip(_SAMPLE_CELLS // estimate_width(roles), _MIN_SAMPLE_ROWS, _MAX_SAMPLE_ROWS)
        rate = max(size / class_counts.sum(), _MIN_ROWS_PER_SHARD / shard_rows)
        return cls(roles, label_codes, np.maximum(rate, _MIN_ROWS_PER_CLASS / class_counts), seed)

    def batches(self, piece: int, file: TableFile) -> Iterator[tuple[LabelledRows, Flags]]:
        """Yield each batch of a piece, and a mask, (n_rows,), of its rows in the sample."""
        rng = np.random.default_rng([self.seed, piece])
        for X, labels in self.roles.labelled_batches(file, self.label_codes):
            rates = self.rates if self.roles.is_regression else self.rates[labels]
            yield LabelledRows(X, labels), rng.random(len(labels)) < rates

    def sample_piece(self, piece: int, file: TableFile) -> Sample | None:
        """Return a piece's part of the sample, or None if the piece has no labelled row."""
        parts = [
            Sample(rows.filter(is_sampled), _extreme_rows(rows.filter(~is_sampled)))
            for rows, is_sampled in self.batches(piece, file)
        ]
        return Sample.concat(parts) if parts else None


def _extreme_rows(rows: LabelledRows) -> LabelledRows:
    """Keep the rows with each ordered column's minimum, maximum and first missing value."""
    # Column by column, because a Polars expression would take the name "*" for all columns.
    numbers = (
        column.cast(pl.Float64).fill_nan(None)
        for column in rows.X
        if column.dtype.is_numeric() or column.dtype.is_temporal() or column.dtype == pl.Boolean
    )
    found = {
        at
        for column in numbers
        for at in (column.arg_min(), column.arg_max(), column.is_null().arg_max())
        if at is not None
    }
    positions = np.array(sorted(found), np.int64)
    return LabelledRows(rows.X[positions], rows.labels[positions])
