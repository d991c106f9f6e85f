"""Draws the rows from which a job is planned. The same seed tells later which rows those were."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import polars as pl
import polars.selectors as cs

from localsvm._cluster.scan import Roles
from localsvm._io import TableFile, concat_batches
from localsvm._typing import Flags, Floats, Ints, Longs

_SAMPLE_CELLS = 10_000_000
_FEWEST_ROWS, _MOST_ROWS = 30_000, 200_000
_ROWS_PER_SHARD, _ROWS_PER_CLASS = 100, 10
# A category column becomes up to 32 columns of the matrix.
_CATEGORY_WIDTH = 16


def guess_width(roles: Roles) -> int:
    is_wide = [kind in ("text", "category") for kind in roles.kinds.values()]
    return len(is_wide) + (_CATEGORY_WIDTH - 1) * sum(is_wide)


class Labelled(NamedTuple):
    X: pl.DataFrame
    labels: Ints

    def take(self, rows: Any) -> "Labelled":
        return Labelled(self.X[rows], self.labels[rows])

    @classmethod
    def join(cls, parts: Sequence["Labelled"]) -> "Labelled":
        return cls(
            concat_batches(part.X for part in parts),
            np.concatenate([part.labels for part in parts]),
        )


class Draw(NamedTuple):
    sample: Labelled
    #: RowBatch outside the sample, with the extremes of each column and a gap of each.
    extremes: Labelled


class Sampler(NamedTuple):
    roles: Roles
    codes: dict[str, int]
    #: By class, the chance that a row is drawn.
    rates: Floats
    seed: int

    @classmethod
    def design(
        cls, roles: Roles, codes: dict[str, int], counts: Longs, shard_rows: int, seed: int
    ) -> "Sampler":
        size = np.clip(_SAMPLE_CELLS // guess_width(roles), _FEWEST_ROWS, _MOST_ROWS)
        rate = max(size / counts.sum(), _ROWS_PER_SHARD / shard_rows)
        return cls(roles, codes, np.maximum(rate, _ROWS_PER_CLASS / counts), seed)

    def read(self, number: int, file: TableFile) -> Iterator[tuple[pl.DataFrame, Ints, Flags]]:
        """A piece's batches: rows, labels, and which of them are in the sample."""
        rng = np.random.default_rng([self.seed, number])
        for X, labels in self.roles.read(file, self.codes):
            yield X, labels, rng.random(len(labels)) < self.rates[labels]

    def draw(self, number: int, file: TableFile) -> Draw | None:
        draws = []
        for X, labels, is_drawn in self.read(number, file):
            sample, rest = (
                Labelled(X.filter(mask), labels[mask]) for mask in (is_drawn, ~is_drawn)
            )
            draws.append(Draw(sample, _extremes(rest)))
        return join_draws(draws) if draws else None


def join_draws(draws: Sequence[Draw]) -> Draw:
    samples, extremes = zip(*draws, strict=True)
    return Draw(Labelled.join(samples), _extremes(Labelled.join(extremes)))


def _extremes(rows: Labelled) -> Labelled:
    ordered = cs.numeric() | cs.boolean() | cs.temporal()
    numbers = rows.X.select(ordered).select(pl.all().cast(pl.Float64)).fill_nan(None)
    places = {
        at
        for column in numbers
        for at in (column.arg_min(), column.arg_max(), column.is_null().arg_max())
        if at is not None
    }
    return rows.take(np.array(sorted(places), np.int64))
