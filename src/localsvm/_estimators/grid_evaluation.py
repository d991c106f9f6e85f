"""Predicts held-out rows under many candidate settings, sharing all the work that they allow."""

import warnings
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from sklearn.exceptions import ConvergenceWarning

from localsvm._core import (
    Dataset,
    LocalModelParams,
    ball_metric,
    first_size,
    fit_svm,
    fold_inner_rows,
    has_global_model,
    held_out_samples,
    hold_out_by_fold,
    leave_one_out,
    neighbor_metric,
    resolve_cover,
    score_held_out,
    weigh_classes,
)
from localsvm._engine import (
    IndexLists,
    LocalFolds,
    Runner,
    count_inner,
    find_neighbors,
    select_rows,
)
from localsvm._table import Fold
from localsvm._typing import Floats, Ints, Longs

#: One candidate: all arguments of the estimator.
Arguments = dict[str, Any]

_MIN_CENTERS, _MAX_CENTERS = 8, 200
# Many neighbourhoods hold one class only and are of no use, so more are drawn than are wanted.
_DRAWS_PER_CENTER = 10


class Predictions(NamedTuple):
    #: (n_held_out,)
    samples: Ints
    #: (n_candidates, n_held_out) As in `Targets`.
    labels: NDArray[Any]


def _params_maker(training: Dataset, runner: Runner) -> Callable[[Arguments], LocalModelParams]:
    """A function from arguments to settings, in which `gamma="scale"` refers to `training`."""
    width, variance = training.layout.n_features, cache(lambda: training.variance(runner))
    scale = training.task.scale
    return lambda arguments: LocalModelParams.from_arguments(arguments, width, variance, scale)


def _predict_grid(
    data: Dataset,
    candidates: Sequence[Arguments],
    make_params: Callable[[Arguments], LocalModelParams],
    make_folds: Callable[[LocalModelParams, list[int]], LocalFolds],
    runner: Runner,
) -> Predictions:
    """`make_folds(params, ks)` must hold out the same samples, whatever it is given."""
    every = [make_params(arguments) for arguments in candidates]
    # Candidates that differ only in k, C and the kernel's numbers are solved together.
    families = defaultdict(list)
    for number, params in enumerate(every):
        class_weight = candidates[number].get("class_weight")
        others = (params.kernel, params.multi_class, params.tol, params.epsilon, class_weight)
        families[neighbor_metric(params.make_kernel()), params.cover, repr(others)].append(number)

    to_labels, labels = partial(_to_labels, data), {}
    for numbers in families.values():
        family = [every[number] for number in numbers]
        ks = sorted({params.n_neighbors for params in family})
        folds = make_folds(family[0], ks)
        weighted = _with_class_weight(data, candidates[numbers[0]].get("class_weight"))
        found = score_held_out(weighted, folds, family, runner, "Searching", to_labels)
        for number, params, by_k in zip(numbers, family, found, strict=True):
            labels[number] = by_k[:, ks.index(params.n_neighbors)]
    return Predictions(held_out_samples(folds), np.array([labels[n] for n in sorted(labels)]))


def _to_labels(data: Dataset, scores: Floats) -> Any:
    """As in `Targets`."""
    if data.task.is_regression:
        return data.task.decode(scores)
    return scores.argmax(-1).astype(np.int32)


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

    def one_per_query(params: LocalModelParams, ks: list[int]) -> LocalFolds:
        index = training.index(runner, params.make_kernel())
        _, neighbors = find_neighbors(index, data.rows, max(ks), runner, test)
        return leave_one_out(test, train[neighbors], ks)

    def one_for_all(_: LocalModelParams, ks: list[int]) -> LocalFolds:
        lists = IndexLists.from_table(np.append(test, train)[None])
        sizes = np.full((1, len(ks)), len(test) + len(train))
        return LocalFolds(lists, sizes, np.zeros(len(test), np.int32), np.array([0, len(test)]))

    ks = np.minimum([arguments["n_neighbors"] for arguments in candidates], len(train))
    labels = np.empty((len(candidates), len(test)), np.int32)
    for is_chosen, make_folds in (ks < len(train), one_per_query), (ks == len(train), one_for_all):
        if chosen := [candidates[n] | {"n_neighbors": ks[n]} for n in np.flatnonzero(is_chosen)]:
            labels[is_chosen] = _predict_grid(data, chosen, make_params, make_folds, runner).labels
    return Predictions(test.astype(np.int32), labels)


def are_local_only(data: Dataset, candidates: list[Arguments], runner: Runner) -> bool:
    """Whether all are local models and nothing else, which a few neighbourhoods can judge."""
    every = map(_params_maker(data, runner), candidates)
    return not any(params.may_be_exact or has_global_model(data, params) for params in every)


def with_first_size(arguments: Arguments) -> Arguments:
    """The same, with a number as `n_neighbors`."""
    return arguments | {"n_neighbors": first_size(arguments)}


def predict_by_fits(
    data: Dataset,
    fold: Fold,
    candidates: list[Arguments],
    runner: Runner,
    advance: Callable[[int], None],
) -> Predictions:
    """The predictions for the fold's test rows, by the models that `fit` makes of the others."""
    training, queries = data.take(fold.train), select_rows(data.rows, fold.test)
    make_params, merged = _params_maker(training, runner), training.merge_duplicates(runner)
    labels = []
    for arguments in candidates:
        class_weight, params = arguments.get("class_weight"), make_params(arguments)
        # Candidates with the same weights share a dataset, and so its covers.
        weighted = merged.cached(
            repr(class_weight), partial(_with_class_weight, merged, class_weight)
        )
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            predictor = fit_svm(weighted, params, runner)[0].predictor
        labels.append(_to_labels(data, predictor.score(queries, params.n_blend, runner)))
        advance(1)
    return Predictions(fold.test.astype(np.int32), np.array(labels))


class SampledNeighborhoods:
    """FaLK-SVM's model selection: a few neighbourhoods, cross-validated on their inner rows.

    The inner rows of a cell are those that belong to it.
    """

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
        self._read_params = _params_maker(data, runner)
        self._seed = rng.randint(2**31)
        smallest = min(candidates, key=lambda arguments: arguments["n_neighbors"])
        #: The rows scored at every k: the inner rows of some of the smallest neighbourhoods.
        self._inner = self._draw_inner_rows(self._make_params(smallest), n_scored, rng)
        #: Folds of the whole table, if the rows have groups or times.
        self._folds: list[Fold] = []
        if data.grouping.is_declared:
            self._folds = self.data.split_rows(rng).folds(n_folds)
            tested = np.concatenate([fold.test for fold in self._folds])
            inner = self._inner.keep(np.isin(self._inner.members, tested))
            self._inner = inner.take(np.flatnonzero(inner.sizes))
            if not self._inner.n_lists:
                self._inner = IndexLists.from_table(tested[:n_scored, None])

    def predict(self, candidates: list[Arguments]) -> tuple[Predictions, Longs]:
        """The predictions of candidates of one k, and each neighbourhood's offset in them."""
        starts, samples = self.data.list_samples(self._inner)
        labels = np.empty((len(candidates), len(samples)), self.data.targets.labels.dtype)
        is_global = np.array([self._is_global(self._make_params(each)) for each in candidates])
        for numbers in filter(len, (np.flatnonzero(is_global), np.flatnonzero(~is_global))):
            chosen = [candidates[number] for number in numbers]
            found = _predict_grid(
                self.data, chosen, self._make_params, self._make_folds, self._runner
            )
            # One global model scores a sample once, though lists may share it. Folds of the whole
            # table score the samples in another order.
            if is_global[numbers[0]] or self._folds:
                order = np.argsort(found.samples)
                labels[numbers] = found.labels[
                    :, order[np.searchsorted(found.samples[order], samples)]
                ]
            else:
                labels[numbers] = found.labels
        return Predictions(samples, labels), starts

    def _is_global(self, params: LocalModelParams) -> bool:
        return params.n_neighbors >= self.data.n_rows

    def _make_params(self, arguments: Arguments) -> LocalModelParams:
        return resolve_cover(self.data, self._read_params(arguments))

    def _nearest(self, params: LocalModelParams, centers: Longs | Ints) -> IndexLists:
        index = self.data.index(self._runner, ball_metric(params.make_kernel()))
        return IndexLists.from_table(
            find_neighbors(index, self.data.rows, params.n_neighbors, self._runner, centers)[1]
        )

    def _draw_inner_rows(
        self, params: LocalModelParams, n_scored: int, rng: np.random.RandomState
    ) -> IndexLists:
        n, k = self.data.n_rows, params.n_neighbors
        if k >= n:
            return IndexLists.from_table(rng.permutation(n)[None, :n_scored])
        if params.cover == "cells":
            cover = self.data.cover(params, self._runner)
            drawn, n_inner = cover.neighborhoods, n // cover.n_models
            is_inner = cover.model_of_row[drawn.members] == drawn.list_of_member()
            order = rng.permutation(cover.n_models)
        else:
            n_inner = count_inner(k, params.coverage or 0.5)
            centers = rng.permutation(n)[: _count_wanted(n, n_scored, n_inner) * _DRAWS_PER_CENTER]
            drawn = self._nearest(params, centers)
            is_inner, order = np.arange(len(drawn.members)) % k < n_inner, np.arange(len(centers))
        lists = self.data.list_samples(drawn)
        labels, starts = self.data.samples.labels[lists.members], lists.starts[:-1]
        is_pure = np.minimum.reduceat(labels, starts) == np.maximum.reduceat(labels, starts)
        # In a neighbourhood of one class every setting is right, so it cannot tell them apart.
        useful = order if is_pure.all() else order[~is_pure[order]]
        return drawn.keep(is_inner).take(useful[: _count_wanted(n, n_scored, n_inner)])

    def _make_folds(self, params: LocalModelParams, _: list[int]) -> LocalFolds:
        """For each group of inner rows, the neighbourhood of `params` that suits it best."""
        groups = np.split(self._inner.members, self._inner.starts[1:-1])
        if self._is_global(params):  # One model serves all groups.
            firsts = np.unique(self._inner.members, return_index=True)[1]
            groups = [self._inner.members[np.sort(firsts)]]
        if self._folds:
            tested = IndexLists.from_sizes([*map(len, groups)], np.concatenate(groups))
            k, kernel = params.n_neighbors, ball_metric(params.make_kernel())
            return hold_out_by_fold(self.data, tested, self._folds, k, self._runner, kernel)
        if self._is_global(params):
            nearest = self.data.cover(params, self._runner).neighborhoods
        elif params.cover == "cells":
            cover = self.data.cover(params, self._runner)
            nearest_cells = [np.bincount(cover.model_of_row[inner]).argmax() for inner in groups]
            nearest = cover.neighborhoods.take(np.array(nearest_cells))
        else:
            centers = self._inner.members[self._inner.starts[:-1]]
            nearest = self._nearest(params, centers)
        inner_first = [
            np.append(inner, rows[~np.isin(rows, inner)])[: max(len(rows), len(inner))]
            for inner, rows in zip(
                groups, np.split(nearest.members, nearest.starts[1:-1]), strict=True
            )
        ]
        lists = IndexLists.from_sizes(list(map(len, inner_first)), np.concatenate(inner_first))
        rng = np.random.RandomState(self._seed)
        return fold_inner_rows(self.data, lists, np.array([*map(len, groups)]), self._n_folds, rng)


def _count_wanted(n_rows: int, n_scored: int, n_inner: int) -> int:
    """How many neighbourhoods to validate on."""
    return int(np.clip(min(n_scored, 2 * n_rows) // n_inner, _MIN_CENTERS, _MAX_CENTERS))
