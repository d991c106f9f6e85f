"""Predicts held-out rows under many candidate settings, sharing all the work that they allow."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from localsvm._core import (
    Dataset,
    Fold,
    LocalModelParams,
    fold_inner_rows,
    held_out_samples,
    leave_one_out,
    neighbor_metric,
    score_held_out,
    weigh_classes,
)
from localsvm._engine import Kernel, LocalFolds, Runner, SampleLists, count_inner, find_neighbors
from localsvm._typing import Floats, Ints, Longs

#: One candidate: all arguments of the estimator.
Arguments = dict[str, Any]

_MIN_CENTERS, _MAX_CENTERS = 8, 200
# Many neighbourhoods hold one class only and are of no use, so more are drawn than are wanted.
_DRAWS_PER_CENTER = 10


class Predictions(NamedTuple):
    #: (n_held_out,)
    samples: Ints
    #: (n_candidates, n_held_out)
    labels: Ints


def _params_maker(training: Dataset, runner: Runner) -> Callable[[Arguments], LocalModelParams]:
    """`gamma="scale"` takes the variance of `training`."""
    width, variance = training.layout.n_features, cache(lambda: training.variance(runner))
    return lambda arguments: LocalModelParams.from_arguments(arguments, width, variance)


def _predict_grid(
    data: Dataset,
    candidates: Sequence[Arguments],
    make_params: Callable[[Arguments], LocalModelParams],
    make_folds: Callable[[Kernel, list[int]], LocalFolds],
    runner: Runner,
) -> Predictions:
    """`make_folds(metric, ks)` must hold out the same samples, whatever it is given."""
    every = [make_params(arguments) for arguments in candidates]
    # Candidates that differ only in k, C and the kernel's numbers are solved together.
    families = defaultdict(list)
    for number, params in enumerate(every):
        others = (params.kernel, params.multi_class, params.tol, candidates[number]["class_weight"])
        families[neighbor_metric(params.make_kernel()), repr(others)].append(number)

    def best_class(scores: Floats) -> Ints:
        return np.asarray(scores.argmax(axis=-1), np.int32)

    labels = {}
    for (metric, _), numbers in families.items():
        family = [every[number] for number in numbers]
        ks = sorted({params.n_neighbors for params in family})
        folds = make_folds(metric, ks)
        weighted = _with_class_weight(data, candidates[numbers[0]]["class_weight"])
        found = score_held_out(weighted, folds, family, runner, "Searching", best_class)
        for number, params, by_k in zip(numbers, family, found, strict=True):
            labels[number] = by_k[:, ks.index(params.n_neighbors)]
    return Predictions(held_out_samples(folds), np.array([labels[n] for n in sorted(labels)]))


def _with_class_weight(data: Dataset, class_weight: Any) -> Dataset:
    weights = weigh_classes(
        class_weight, data.task.classes, data.samples.labels, data.sample_weight
    )
    # The engine reads a weight of zero as "held out".
    return data.with_class_weights(np.maximum(weights, 1e-100))


def predict_fold(
    data: Dataset, fold: Fold, candidates: list[Arguments], runner: Runner
) -> Predictions:
    """kNNSVM's predictions for the fold's test rows, from neighbours among its training rows."""
    (train, test), training = fold, data.take(fold.train)
    make_params = _params_maker(training, runner)

    def one_per_query(metric: Kernel, ks: list[int]) -> LocalFolds:
        _, neighbors = find_neighbors(
            training.index(runner, metric), data.rows, max(ks), runner, test
        )
        return leave_one_out(test, train[neighbors], ks)

    def one_for_all(_: Kernel, ks: list[int]) -> LocalFolds:
        lists = SampleLists.from_table(np.append(test, train)[None])
        sizes = np.full((1, len(ks)), len(test) + len(train))
        return LocalFolds(lists, sizes, np.zeros(len(test), np.int32), np.array([0, len(test)]))

    ks = np.minimum([arguments["n_neighbors"] for arguments in candidates], len(train))
    labels = np.empty((len(candidates), len(test)), np.int32)
    for is_chosen, make_folds in (ks < len(train), one_per_query), (ks == len(train), one_for_all):
        if chosen := [candidates[n] | {"n_neighbors": ks[n]} for n in np.flatnonzero(is_chosen)]:
            labels[is_chosen] = _predict_grid(data, chosen, make_params, make_folds, runner).labels
    return Predictions(test.astype(np.int32), labels)


class SampledNeighborhoods:
    """FaLK-SVM's model selection: a few neighbourhoods, cross-validated on their inner rows."""

    def __init__(
        self,
        data: Dataset,
        candidates: list[Arguments],
        n_folds: int,
        n_scored: int,
        rng: np.random.RandomState,
        runner: Runner,
    ) -> None:
        self.data, self._runner, self._n_folds = data.merge_duplicates(runner), runner, n_folds
        self._make_params = _params_maker(data, runner)
        self._seed = rng.randint(2**31)
        smallest = min(candidates, key=lambda arguments: arguments["n_neighbors"])
        #: (n_centers, n_inner) Every k is scored on the same rows: the inner ones of the smallest.
        self._inner = self._draw_inner_rows(smallest, n_scored, rng)

    def predict(self, candidates: list[Arguments]) -> tuple[Predictions, Longs]:
        """For candidates of one k: the predictions, and where each neighbourhood's start."""
        folds = cache(lambda metric: self._make_folds(metric, candidates[0]["n_neighbors"]))
        predictions = _predict_grid(
            self.data, candidates, self._make_params, lambda metric, _: folds(metric), self._runner
        )
        return predictions, folds(self._metric(candidates[0])).fold_starts

    def _metric(self, arguments: Arguments) -> Kernel:
        return neighbor_metric(self._make_params(arguments).make_kernel())

    def _neighbors(self, metric: Kernel, centers: Longs | Ints, k: int) -> Ints:
        index = self.data.index(self._runner, metric)
        return find_neighbors(index, self.data.rows, k, self._runner, centers)[1]

    def _draw_inner_rows(
        self, arguments: Arguments, n_scored: int, rng: np.random.RandomState
    ) -> Ints:
        n, k = self.data.n_rows, int(arguments["n_neighbors"])
        if k >= n:
            return rng.permutation(n)[None, :n_scored].astype(np.int32)
        n_inner = count_inner(k, arguments["coverage"])
        n_wanted = int(np.clip(min(n_scored, 2 * n) // n_inner, _MIN_CENTERS, _MAX_CENTERS))
        centers = rng.permutation(n)[: n_wanted * _DRAWS_PER_CENTER]
        drawn = self._neighbors(self._metric(arguments), centers, k)
        lists = self.data.list_samples(drawn)
        labels, starts = self.data.samples.labels[lists.members], lists.starts[:-1]
        is_pure = np.minimum.reduceat(labels, starts) == np.maximum.reduceat(labels, starts)
        # In a neighbourhood of one class every setting is right, so it cannot tell them apart.
        return (drawn if is_pure.all() else drawn[~is_pure])[:n_wanted, :n_inner]

    def _make_folds(self, metric: Kernel, k: int) -> LocalFolds:
        nearest = self._neighbors(metric, self._inner[:, 0], int(k))
        inner_first = [
            np.append(inner, rows[~np.isin(rows, inner)])[: len(rows)]
            for inner, rows in zip(self._inner, nearest, strict=True)
        ]
        rng, n_inner = np.random.RandomState(self._seed), self._inner.shape[1]
        return fold_inner_rows(self.data, np.array(inner_first), n_inner, self._n_folds, rng)
