"""Ways to hold rows out of local models, for calibration and model selection."""

import numpy as np

from localsvm._core.dataset import Dataset
from localsvm._engine import Cover, LocalFolds, SampleLists
from localsvm._typing import Ints, Longs


def fold_inner_rows(
    data: Dataset, table: Ints, n_inner: Longs | int, n_folds: int, rng: np.random.RandomState
) -> LocalFolds:
    """Cross-validate the first `n_inner` rows of each line; the outer ring always trains."""
    groups = data.groups(table)
    lengths = np.diff(groups.starts)
    rows = data.samples.rows[groups.members]
    # Samples on one row are neighbours in the list, and must be held out together.
    is_new = np.append(True, rows[1:] != rows[:-1])
    is_new[groups.starts[:-1]] = True
    cells = np.cumsum(is_new) - 1
    is_inner = np.broadcast_to(
        np.arange(table.shape[1]) < np.reshape(n_inner, (-1, 1)), table.shape
    )
    # Draws for the inner rows alone, so that one seed gives the same folds at every k.
    draws = np.ones(table.shape)
    draws[is_inner] = rng.random_sample(np.count_nonzero(is_inner))
    folds = (draws.argsort(axis=1).argsort(axis=1) % n_folds).astype(np.int32)
    is_scored = is_inner.ravel()[cells]
    fold_starts = np.append(0, np.cumsum(is_scored))[groups.starts]
    return LocalFolds(groups, lengths[:, None].copy(), folds.ravel()[cells[is_scored]], fold_starts)


def fold_owned_rows(
    data: Dataset, cover: Cover, models: Longs, n_folds: int, rng: np.random.RandomState
) -> LocalFolds:
    """Cross-validate each of these models on the rows that belong to it."""
    table = cover.neighborhoods[models]
    is_owned = cover.owners[table] == models[:, None]
    table = np.take_along_axis(table, np.argsort(~is_owned, axis=1, kind="stable"), axis=1)
    return fold_inner_rows(data, table, is_owned.sum(axis=1), n_folds, rng)


def hold_out_queries(
    queries: Ints | Longs, neighbors: Ints | Longs, sizes: list[int]
) -> LocalFolds:
    """Score each query sample by a model on its first neighbours, for each of these sizes."""
    n = len(queries)
    groups = SampleLists.from_table(np.column_stack([queries, neighbors]).astype(np.int32))
    return LocalFolds(groups, np.tile(sizes, (n, 1)) + 1, np.zeros(n, np.int32), np.arange(n + 1))


def scored_samples(trials: LocalFolds) -> Ints:
    """The sample behind each line of `cross_validate`'s result."""
    shifts = np.repeat(
        trials.groups.starts[:-1] - trials.fold_starts[:-1], np.diff(trials.fold_starts)
    )
    return np.asarray(trials.groups.members[shifts + np.arange(len(shifts))])
