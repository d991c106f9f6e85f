"""Cross-validation inside neighbourhoods: which of their rows are held out, and those rows' scores.

Only the rows near a neighbourhood's centre are held out, since only such rows are ever sent to its
model. The outer rows always train.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from localsvm._core.dataset import Dataset
from localsvm._core.params import LocalModelParams
from localsvm._engine import Cover, LocalFolds, Runner, SampleLists, cross_validate
from localsvm._typing import Floats, Ints, Longs


def fold_inner_rows(
    data: Dataset,
    neighborhoods: Ints,
    n_inner: Longs | int,
    n_folds: int,
    rng: np.random.RandomState,
) -> LocalFolds:
    """Deal the first `n_inner` rows of each neighbourhood, (n_models, k), into random folds."""
    lists = data.list_samples(neighborhoods)
    rows = data.samples.rows[lists.members]
    # Samples on one row are adjacent in a list, and must be held out together.
    is_new_row = np.append(True, rows[1:] != rows[:-1])
    is_new_row[lists.starts[:-1]] = True
    # For each listed sample, its row's position in the flattened `neighborhoods`.
    positions = np.cumsum(is_new_row) - 1
    is_inner = np.broadcast_to(
        np.arange(neighborhoods.shape[1]) < np.reshape(n_inner, (-1, 1)), neighborhoods.shape
    )
    # Only the inner rows draw a number, so that one seed gives the same folds at every k.
    draws = np.ones(neighborhoods.shape)
    draws[is_inner] = rng.random_sample(np.count_nonzero(is_inner))
    folds = (draws.argsort(axis=1).argsort(axis=1) % n_folds).astype(np.int32)
    is_scored = is_inner.ravel()[positions]
    fold_starts = np.append(0, np.cumsum(is_scored))[lists.starts]
    sizes = np.diff(lists.starts)[:, None].copy()
    return LocalFolds(lists, sizes, folds.ravel()[positions[is_scored]], fold_starts)


def fold_owned_rows(
    data: Dataset, cover: Cover, models: Longs, n_folds: int, rng: np.random.RandomState
) -> LocalFolds:
    """Deal into folds the rows that each of these models of the cover is responsible for."""
    neighborhoods = cover.neighborhoods[models]
    is_owned = cover.model_of_row[neighborhoods] == models[:, None]
    owned_first = np.argsort(~is_owned, axis=1, kind="stable")
    neighborhoods = np.take_along_axis(neighborhoods, owned_first, axis=1)
    return fold_inner_rows(data, neighborhoods, is_owned.sum(axis=1), n_folds, rng)


def leave_one_out(samples: Ints | Longs, neighbors: Ints | Longs, ks: list[int]) -> LocalFolds:
    """Score each of n samples by a model on its first k `neighbors`, (n, max(ks)), for each k."""
    n = len(samples)
    lists = SampleLists.from_table(np.column_stack([samples, neighbors]).astype(np.int32))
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
    scheme, tol = candidates[0].make_scheme(data.task.n_classes), candidates[0].tol
    grid = (kernels, scheme, Cs, tol)
    scores = cross_validate(
        data.rows,
        data.samples,
        folds,
        *grid,
        runner,
        summarize=summarize,
        progress_title=progress_title,
    )
    return [
        scores[:, :, kernels.index(params.make_kernel()), Cs.index(params.C)]
        for params in candidates
    ]
