"""Draws the rows from which a job is planned. The same seed tells later which rows those were."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import polars as pl
import polars.selectors as cs

from localsvm._engine.jit import Flags, Floats, Ints, Longs
from localsvm.cluster._census import Roles
from localsvm.files.table_file import TableFile, stack

_SAMPLE_CELLS = 10_000_000
_FEWEST_ROWS, _MOST_ROWS = 30_000, 200_000
_ROWS_PER_SHARD, _ROWS_PER_CLASS = 100, 10
# A category column becomes up to 32 columns of the matrix.
_CATEGORY_WIDTH = 16


def guess_width(roles: Roles) -> int:
    is_wide = [kind in ("text", "category") for kind in roles.kinds.values()]
    return len(is_wide) + (_CATEGORY_WIDTH - 1) * sum(is_wide)


class Draw(NamedTuple):
    X: pl.DataFrame
    labels: Ints
    #: Rows outside the sample, with the extremes of each column and a gap of each.
    extremes: pl.DataFrame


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
        return join_draws(
            [
                Draw(X.filter(is_drawn), labels[is_drawn], _extremes(X.filter(~is_drawn)))
                for X, labels, is_drawn in self.read(number, file)
            ]
        )


def join_draws(draws: list[Any]) -> Draw | None:
    if not (draws := [draw for draw in draws if draw]):
        return None
    samples, labels, extremes = zip(*draws, strict=True)
    return Draw(stack(samples), np.concatenate(labels), _extremes(stack(extremes)))


def _extremes(X: pl.DataFrame) -> pl.DataFrame:
    numbers = X.select((cs.numeric() | cs.boolean() | cs.temporal()).to_physical().cast(pl.Float64))
    places = {
        at
        for column in numbers.fill_nan(None)
        for at in (column.arg_min(), column.arg_max(), column.is_null().arg_max())
        if at is not None
    }
    return X[sorted(places)]
