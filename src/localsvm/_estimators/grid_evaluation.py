"""Predicts held-out rows under many candidate settings, sharing all the work that they allow."""

from collections import defaultdict
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from localsvm._core import (
    Dataset,
    cell_variance,
    fold_inner_rows,
    hold_out_queries,
    make_kernel,
    make_settings,
    scored_samples,
    weigh_classes,
)
from localsvm._engine import (
    LINEAR,
    POLY,
    Index,
    Kernel,
    LocalFolds,
    Rows,
    Runner,
    SampleLists,
    build_index,
    count_inner,
    cross_validate,
    find_neighbors,
    select_rows,
)
from localsvm._typing import Ints, Longs

Options = dict[str, Any]
#: The samples that were scored, and each candidate's predicted labels for them.
Outcome = tuple[Ints, Ints]

_FEWEST_CENTERS, _MOST_CENTERS = 8, 200
_DRAWS_PER_CENTER = 10


def _geometry(kernel: Kernel) -> Kernel:
    """Kernels of one geometry agree on who is a neighbour."""
    return kernel if kernel.kind == POLY else Kernel(LINEAR)


class _Grid:
    def __init__(self, data: Dataset, training_rows: Rows, runner: Runner) -> None:
        self.data, self.runner = data, runner
        width = data.layout.n_features
        variance = cache(lambda: cell_variance(training_rows, width, runner))
        self.kernel: Callable[[Options], Kernel] = lambda each: make_kernel(each, width, variance)

    def predict(
        self, candidates: list[Options], hold_out: Callable[[Kernel, list[int]], LocalFolds]
    ) -> Outcome:
        """`hold_out(geometry, sizes)` must score the same samples whatever it is given."""
        families = defaultdict(list)
        for number, options in enumerate(candidates):
            kernel = self.kernel(options)
            apart = repr([options[name] for name in ("multi_class", "class_weight", "tol")])
            families[_geometry(kernel), kernel.kind, apart].append(number)
        columns = {}
        for (geometry, *_), numbers in families.items():
            family = [candidates[number] for number in numbers]
            points = [(int(each["n_neighbors"]), self.kernel(each), each["C"]) for each in family]
            sizes, kernels, costs = (sorted(set(axis)) for axis in zip(*points, strict=True))
            trials = hold_out(geometry, sizes)
            labels = self._cross_validate(family[0], trials, kernels, costs)
            for number, (size, kernel, cost) in zip(numbers, points, strict=True):
                columns[number] = labels[
                    :, sizes.index(size), kernels.index(kernel), costs.index(cost)
                ]
        return scored_samples(trials), np.array([columns[n] for n in range(len(candidates))])

    def _cross_validate(
        self, options: Options, trials: LocalFolds, kernels: list[Kernel], costs: list[float]
    ) -> Any:
        data = self.data
        by_class = weigh_classes(
            options["class_weight"], data.classes, data.samples.labels, data.counts
        )
        # The engine reads a weight of zero as "held out".
        weights = np.maximum(data.counts * by_class[data.samples.labels], 1e-100)
        return cross_validate(
            data.rows,
            data.samples._replace(weights=weights),
            trials,
            make_settings(options, kernels[0], len(data.classes)),
            self.runner,
            kernels=kernels,
            costs=costs,
            summarize=lambda scores: scores.argmax(axis=-1).astype(np.int32),
            label="Searching",
        )


def predict_queries(
    data: Dataset, train: Longs, test: Longs, candidates: list[Options], runner: Runner
) -> Outcome:
    """kNNSVM's predictions for the `test` rows, from neighbours among the `train` rows."""
    rows = select_rows(data.rows, train)
    grid = _Grid(data, rows, runner)

    def among_neighbors(geometry: Kernel, sizes: list[int]) -> LocalFolds:
        index = build_index(rows, geometry, runner)
        _, neighbors = find_neighbors(index, data.rows, max(sizes), runner, test)
        return hold_out_queries(test, train[neighbors], sizes)

    def all_at_once(_: Kernel, sizes: list[int]) -> LocalFolds:
        groups = SampleLists.from_table(np.append(test, train)[None])
        lengths = np.full((1, len(sizes)), len(test) + len(train))
        return LocalFolds(groups, lengths, np.zeros(len(test), np.int32), np.array([0, len(test)]))

    labels = np.empty((len(candidates), len(test)), np.int32)
    is_global = np.array([options["n_neighbors"] >= len(train) for options in candidates])
    for is_chosen, hold_out in (~is_global, among_neighbors), (is_global, all_at_once):
        size = {"n_neighbors": len(train)} if hold_out is all_at_once else {}
        if chosen := [candidates[number] | size for number in np.flatnonzero(is_chosen)]:
            labels[is_chosen] = grid.predict(chosen, hold_out)[1]
    return test.astype(np.int32), labels


class CenterSample:
    """FaLK-SVM's model selection: a few neighbourhoods, cross-validated on their inner rows."""

    def __init__(
        self,
        data: Dataset,
        candidates: list[Options],
        n_folds: int,
        n_scored: int,
        rng: np.random.RandomState,
        runner: Runner,
    ) -> None:
        self.data, self._runner, self._n_folds = data.merge_duplicates(runner), runner, n_folds
        self._grid = _Grid(self.data, data.rows, runner)
        self._indexes: dict[Kernel, Index] = {}
        self._seed = rng.randint(2**31)
        smallest = min(candidates, key=lambda options: options["n_neighbors"])
        # Every k is judged on the same rows: the inner ones of the smallest.
        self._inner = self._draw_inner_rows(smallest, n_scored, rng)

    def predict(self, candidates: list[Options]) -> tuple[Outcome, Longs]:
        """For candidates of one k: the outcome, and where each centre's samples start in it."""
        hold_out = cache(lambda geometry: self._trials(geometry, candidates[0]["n_neighbors"]))
        outcome = self._grid.predict(candidates, lambda geometry, _: hold_out(geometry))
        return outcome, hold_out(_geometry(self._grid.kernel(candidates[0]))).fold_starts

    def _neighbors(self, geometry: Kernel, centers: Longs | Ints, k: int) -> Ints:
        if geometry not in self._indexes:
            self._indexes[geometry] = build_index(self.data.rows, geometry, self._runner)
        return find_neighbors(self._indexes[geometry], self.data.rows, k, self._runner, centers)[1]

    def _draw_inner_rows(self, options: Options, n_scored: int, rng: np.random.RandomState) -> Ints:
        n, k = self.data.n_rows, int(options["n_neighbors"])
        if k >= n:
            return rng.permutation(n)[None, :n_scored].astype(np.int32)
        n_inner = count_inner(k, options["coverage"])
        wanted = int(np.clip(min(n_scored, 2 * n) // n_inner, _FEWEST_CENTERS, _MOST_CENTERS))
        drawn = rng.permutation(n)[: wanted * _DRAWS_PER_CENTER]
        table = self._neighbors(_geometry(self._grid.kernel(options)), drawn, k)
        groups = self.data.groups(table)
        labels, starts = self.data.samples.labels[groups.members], groups.starts[:-1]
        is_pure = np.minimum.reduceat(labels, starts) == np.maximum.reduceat(labels, starts)
        # A neighbourhood of one class gets every setting right, so it tells them nothing.
        return (table if is_pure.all() else table[~is_pure])[:wanted, :n_inner]

    def _trials(self, geometry: Kernel, k: int) -> LocalFolds:
        table = self._neighbors(geometry, self._inner[:, 0], int(k))
        lines = [
            np.append(inner, line[~np.isin(line, inner)])[: len(line)]
            for inner, line in zip(self._inner, table, strict=True)
        ]
        rng = np.random.RandomState(self._seed)
        return fold_inner_rows(self.data, np.array(lines), self._inner.shape[1], self._n_folds, rng)
