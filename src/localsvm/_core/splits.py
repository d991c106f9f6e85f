"""Holds rows out of a table, for tuning, calibration and checks."""

from typing import NamedTuple, Self

import numpy as np

from localsvm._typing import Ints, Longs


class Fold(NamedTuple):
    """Row numbers. Those of `train` ascend."""

    train: Longs
    test: Longs


class Splitter(NamedTuple):
    """A random order of the rows, and the ways to divide it."""

    #: (n_rows,) A permutation.
    order: Longs

    @classmethod
    def shuffled(cls, n_rows: int, seed: int) -> Self:
        return cls(np.random.default_rng(seed).permutation(n_rows))

    @classmethod
    def stratified(cls, labels: Ints, rng: np.random.RandomState) -> Self:
        """Every stretch, of any length, has the classes in proportion."""
        shuffled = rng.permutation(len(labels))
        by_class = shuffled[np.argsort(labels[shuffled], kind="stable")]
        sizes = np.bincount(labels)
        ranks = np.arange(len(labels)) - np.repeat(np.cumsum(sizes) - sizes, sizes)
        # Each class is spread evenly over [0, 1), from a random start.
        starts = np.repeat(rng.random_sample(len(sizes)), sizes)
        return cls(by_class[np.argsort((ranks + starts) / np.repeat(sizes, sizes), kind="stable")])

    def cut(self, n_first: int) -> tuple[Longs, Longs]:
        """The first `n_first` rows of the order, and the rest."""
        return self.order[:n_first], self.order[n_first:]

    def deal(self, n_parts: int) -> list[Longs]:
        """All rows, dealt out in turn. These parts are not stratified."""
        return [self.order[part::n_parts] for part in range(min(n_parts, len(self.order)))]

    def folds(self, n_folds: int, enough_test_rows: int | None = None) -> list[Fold]:
        """Cross-validation folds: all, or only as many as hold out `enough_test_rows` together."""
        tests = np.array_split(self.order, min(n_folds, len(self.order)))
        if enough_test_rows is not None:
            tests = tests[: -(-enough_test_rows // len(tests[0]))]
        return [Fold(np.setdiff1d(self.order, test), test) for test in tests]
