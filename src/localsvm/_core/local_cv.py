"""Cross-validation inside neighbourhoods: which of their rows are held out, and those rows' scores.

Only the rows near a neighbourhood's centre are held out, since only such rows are ever sent to its
model. The outer rows always train, unless the rows have groups or times: `hold_out_by_fold` then
follows folds of the whole table.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from localsvm._core.dataset import Dataset, neighbor_metric
from localsvm._core.params import LocalModelParams
from localsvm._engine import (
    EUCLIDEAN,
    Cover,
    IndexLists,
    Kernel,
    LocalFolds,
    Runner,
    build_index,
    cross_validate,
    find_neighbors,
    select_rows,
)
from localsvm._table import Fold
from localsvm._typing import Floats, Ints, Longs


def fold_inner_rows(
    data: Dataset,
    neighborhoods: IndexLists,
    n_inner: Longs | int,
    n_folds: int,
    rng: np.random.RandomState,
) -> LocalFolds:
    """Deal the first `n_inner` rows of each list of rows, a number or (n_lists,), into folds."""
    n_inner = np.minimum(n_inner, neighborhoods.sizes)
    list_of_row = neighborhoods.list_of_member()
    ranks = np.arange(len(list_of_row)) - neighborhoods.starts[list_of_row]
    is_inner = ranks < n_inner[list_of_row]
    # Only the inner rows draw a number, so that one seed gives the same folds at every k.
    shuffled = np.lexsort((rng.random_sample(n_inner.sum()), list_of_row[is_inner]))
    fold_of_row = np.empty(len(shuffled), np.int32)
    fold_of_row[shuffled] = ranks[is_inner] % n_folds

    # The samples on one row are held out together.
    inner, lists = neighborhoods.keep(is_inner), data.list_samples(neighborhoods)
    folds = np.repeat(fold_of_row, np.bincount(data.samples.rows)[inner.members])
    return LocalFolds(lists, lists.sizes[:, None].copy(), folds, data.list_samples(inner).starts)


def fold_owned_rows(
    data: Dataset, cover: Cover, models: Longs, n_folds: int, rng: np.random.RandomState
) -> LocalFolds:
    """Deal into folds the rows that each of these models of the cover is responsible for."""
    neighborhoods = cover.neighborhoods.take(models)
    list_of_row = neighborhoods.list_of_member()
    is_owned = cover.model_of_row[neighborhoods.members] == models[list_of_row]
    order = np.argsort(2 * list_of_row + ~is_owned, kind="stable")
    owned_first = neighborhoods._replace(members=neighborhoods.members[order])
    return fold_inner_rows(data, owned_first, neighborhoods.keep(is_owned).sizes, n_folds, rng)


def leave_one_out(samples: Ints | Longs, neighbors: Ints | Longs, ks: list[int]) -> LocalFolds:
    """Score each of n samples by a model on its first k `neighbors`, (n, max(ks)), for each k."""
    n = len(samples)
    lists = IndexLists.from_table(np.column_stack([samples, neighbors]).astype(np.int32))
    return LocalFolds(lists, np.tile(ks, (n, 1)) + 1, np.zeros(n, np.int32), np.arange(n + 1))


def hold_out_by_fold(
    data: Dataset,
    tested: IndexLists,
    folds: Sequence[Fold],
    k: int,
    runner: Runner,
    kernel: Kernel = EUCLIDEAN,
) -> LocalFolds:
    """Score each list of rows by models on the k training rows nearest to its first row.

    `folds` divide the rows of `data`. A list gets one model for each fold that tests any of it.
    """
    centers, parts = tested.members[tested.starts[:-1]], []
    for train, test in folds:
        own = tested.keep(np.isin(tested.members, test))
        if not len(used := np.flatnonzero(own.sizes)):
            continue
        own = own.take(used)
        nearest = IndexLists.from_table(
            nearest_among(data, train, centers[used], k, runner, kernel)
        )
        order = np.argsort(np.append(own.list_of_member(), nearest.list_of_member()), kind="stable")
        members = np.append(own.members, nearest.members)[order]
        lists = data.list_samples(IndexLists.from_sizes(own.sizes + nearest.sizes, members))
        starts = data.list_samples(own).starts
        parts.append(
            LocalFolds(lists, lists.sizes[:, None], np.zeros(starts[-1], np.int32), starts)
        )
    return join_folds(parts)


def nearest_among(
    data: Dataset,
    rows: Ints | Longs,
    centers: Ints | Longs,
    k: int,
    runner: Runner,
    kernel: Kernel = EUCLIDEAN,
) -> Longs:
    """(len(centers), min(k, len(rows))) Those of `rows` that are nearest to each of `centers`."""
    metric = neighbor_metric(kernel)
    index = data.cached(
        (metric, rows.tobytes()), lambda: build_index(select_rows(data.rows, rows), metric, runner)
    )
    nearest = find_neighbors(index, data.rows, min(k, len(rows)), runner, centers)[1]
    return rows[nearest].astype(np.int64)


def join_folds(parts: Sequence[LocalFolds]) -> LocalFolds:
    """One after the other."""
    lists, prefixes, folds, starts = zip(*parts, strict=True)
    members = np.concatenate([each.members for each in lists])
    joined = IndexLists.from_sizes(np.concatenate([each.sizes for each in lists]), members)
    fold_starts = np.append(0, np.cumsum(np.concatenate([*map(np.diff, starts)])))
    return LocalFolds(joined, np.concatenate(prefixes), np.concatenate(folds), fold_starts)


def held_out_samples(folds: LocalFolds) -> Ints:
    """The sample behind each row of `score_held_out`'s result."""
    shifts = np.repeat(
        folds.sample_lists.starts[:-1] - folds.fold_starts[:-1], np.diff(folds.fold_starts)
    )
    return np.asarray(folds.sample_lists.members[shifts + np.arange(len(shifts))])


def score_held_out(
    data: Dataset,
    folds: LocalFolds,
    candidates: Sequence[LocalModelParams],
    runner: Runner,
    progress_title: str = "",
    summarize: Callable[[Floats], Any] = np.asarray,
) -> list[Any]:
    """For each candidate SVM, the held-out scores, of shape (n_held_out, n_sizes, n_classes).

    The candidates may differ only in C and in their kernel's numbers; they then share most of the
    work. The neighbourhoods' sizes are those of `folds`. `summarize` may reduce the last axis, part
    by part, so that a large grid's scores need not all be in memory.
    """
    kernels = sorted({params.make_kernel() for params in candidates})
    Cs = sorted({params.C for params in candidates})
    scores = cross_validate(
        data.rows,
        data.samples,
        folds,
        kernels,
        candidates[0].make_scheme(data.task.n_classes),
        Cs,
        candidates[0].make_options(),
        runner,
        summarize=summarize,
        progress_title=progress_title,
    )
    return [
        scores[:, :, kernels.index(params.make_kernel()), Cs.index(params.C)]
        for params in candidates
    ]
