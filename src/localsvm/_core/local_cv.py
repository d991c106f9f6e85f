"""Cross-validation inside neighbourhoods: which of their rows are held out, and those rows' scores.

Only the rows near a neighbourhood's centre are held out, since only such rows are ever sent to its
model. The outer rows always train.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from localsvm._core.dataset import Dataset
from localsvm._core.params import LocalModelParams
from localsvm._engine import Cover, IndexLists, LocalFolds, Runner, cross_validate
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
