"""A cover of cells: k-means centres, and each row in the cells of its few nearest centres.

In many dimensions a ball hardly covers the rows of another, so balls multiply until each row trains
dozens of models. Cells bound that overlap, and need no search among the rows. A row near a border
is then poorly served by any one model, so a query blends several.
"""

from typing import Any

import numpy as np
from scipy import sparse

from localsvm._engine.centers import find_nearest_centers
from localsvm._engine.cover import Cover
from localsvm._engine.index import find_neighbors
from localsvm._engine.kernels import EUCLIDEAN
from localsvm._engine.products import BruteForceIndex
from localsvm._engine.rows import (
    IndexLists,
    Rows,
    make_rows,
    select_rows,
    sort_by_number,
    sparse_part,
)
from localsvm._engine.threads import Runner, one_blas_thread
from localsvm._typing import Floats, Ints, Longs, Singles

#: The cells that each row joins. Training time grows in proportion; on images and Gaussian
#: mixtures, accuracy stops growing near this.
OVERLAP = 4
#: The cells that a query blends, at least. Prediction time grows in proportion.
MIN_BLEND = 6
#: A cell is cut back to this many times the mean size, since its cost grows with the square.
_MAX_SIZE_FACTOR = 2
#: k-means runs on this many rows for each centre, but on at least `_MIN_SAMPLE`: in hundreds of
#: dimensions, the principal components of fewer rows are mostly noise.
_SAMPLE_PER_CENTER, _MIN_SAMPLE = 80, 20_000
_ROUGH_SAMPLE_PER_CENTER = 12
#: More k-means steps changed accuracy little.
_N_LLOYD_STEPS = 2
#: A bisection's direction comes from up to this many rows, by this many steps of power iteration.
#: On a few rows it is mostly noise, and gets half as many.
_DIRECTION_ROWS, _N_POWER_STEPS = 4096, 7
_FIRST_PROJECTIONS = np.random.default_rng(0).standard_normal(_DIRECTION_ROWS, np.float32)
#: Values are clipped at this many times a typical row's largest, so that outliers steer no cut.
_CLIP_FACTOR = 8
#: A centre this many times as far out as most is dropped. Beside it, the distances to all others
#: would underflow in float32.
_FAR_FACTOR = 1e9
#: Chunks of this many values stay in the processor's cache.
_VALUES_PER_CHUNK = 1 << 17
#: With more centres than `_N_CANDIDATES`, a row first finds the nearest of every `_COARSE_STEP`-th
#: centre, and then searches only that one's `_N_CANDIDATES` nearest. This keeps the time linear.
_N_CANDIDATES, _COARSE_STEP = 2048, 32


def cover_with_cells(rows: Rows, k: int, runner: Runner, *, is_rough: bool = False) -> Cover:
    """Cover the rows with cells of about k rows. Each row belongs to its nearest centre's model.

    If `is_rough`, the centres come from fewer rows and no k-means, which serves for a comparison.
    """
    n = len(rows.dense)
    with runner.progress("Covering", 2) as advance:
        centers = _place_centers(rows, min(-(-n * OVERLAP // k), n), runner, is_rough)
        advance(1)
        distances, cells = _assign(centers, rows, min(OVERLAP, k), runner, np.arange(n))
        advance(1)
    # A centre that is no row's nearest would be a model that is responsible for nothing.
    is_used = np.bincount(cells[:, 0], minlength=len(centers.dense)) > 0
    lists = runner.call(lambda: _list_members(distances, cells, len(is_used), k))
    used, renumber = np.flatnonzero(is_used), np.cumsum(is_used, dtype=np.int32) - 1
    return Cover(lists.take(used), renumber[cells[:, 0]], select_rows(centers, used))


def blend_cells(centers: Rows, queries: Rows, n_blend: int, runner: Runner) -> tuple[Ints, Floats]:
    """Each query's nearest cells and their weights, both (n_queries, at most n_blend).

    A weight falls to zero as the cell leaves the query's list, so scores do not jump at borders.
    """
    distances, cells = find_nearest_centers(centers, queries, n_blend + 1, runner)
    if cells.shape[1] == 1:
        return cells, np.ones(cells.shape)
    with np.errstate(invalid="ignore"):  # For a very distant query, infinity minus infinity.
        weights = distances[:, -1:] - distances[:, :-1]
    weights[~((weights[:, 0] > 0) & (weights[:, 0] < np.inf))] = 1
    return cells[:, :-1], weights / weights.sum(axis=1, keepdims=True)


def _place_centers(rows: Rows, n_centers: int, runner: Runner, is_rough: bool) -> Rows:
    """At most `n_centers` means: of equal parts of a sample, moved by k-means.

    From random starts, k-means in many dimensions ends with a few huge clusters and many tiny ones.
    """
    rng = np.random.default_rng(0)
    n_sampled = max(n_centers * _SAMPLE_PER_CENTER, _MIN_SAMPLE)
    if is_rough:
        n_sampled = n_centers * _ROUGH_SAMPLE_PER_CENTER
    sample = np.sort(rng.permutation(len(rows.dense))[:n_sampled])
    with one_blas_thread():
        labels = _bisect(_normalize(rows, sample, runner), n_centers, runner)
    if not is_rough:
        for _ in range(_N_LLOYD_STEPS):
            labels = _assign(mean_rows(rows, sample, labels), rows, 1, runner, sample)[1][:, 0]
    return mean_rows(rows, sample, labels)


def _normalize(rows: Rows, sample: Longs, runner: Runner) -> Any:
    """The sampled rows, centred and scaled, as one float32 array or CSR matrix."""
    typical = select_rows(rows, sample[:: len(sample) // 64 + 1])
    center = np.median(typical.dense, axis=0)
    scale = np.median(_extents(typical, center)) or 1.0
    dense = np.empty((len(sample), len(center)), np.float32)

    def shrink(values: Floats) -> Floats:
        return np.asarray((values / scale).clip(-_CLIP_FACTOR, _CLIP_FACTOR))

    def fill(at: slice) -> None:
        dense[at] = shrink(rows.dense[sample[at]] - center)

    runner.map(fill, len(sample), _VALUES_PER_CHUNK // (len(center) + 1) + 1)
    if not rows.n_sparse:
        return dense
    rest = sparse_part(rows)[sample]
    rest.data = shrink(rest.data)
    return sparse.hstack([sparse.csr_array(dense), rest], format="csr", dtype=np.float32)


def _bisect(points: Any, n_parts: int, runner: Runner) -> Ints:
    """Cut the points into equal parts, each time across their first principal component.

    Returns each point's part, (n_points,). Parts with near numbers lie near each other.
    """

    def split(members: Longs, parts: range) -> list[tuple[Longs, range]]:
        if len(parts) == 1:
            return [(members, parts)]
        own, half = points[members], len(parts) // 2
        order = np.argsort(own @ _principal_direction(own), kind="stable")
        low, high = np.split(members[order], [len(members) * half // len(parts)])
        return [(np.sort(low), parts[:half]), (np.sort(high), parts[half:])]

    def split_level(nodes: list[tuple[Longs, range]]) -> list[tuple[Longs, range]]:
        if points.size < _VALUES_PER_CHUNK * len(nodes):  # Threads would only wait for the GIL.
            return [half for node in nodes for half in split(*node)]
        halves = runner.map(lambda at: split(*nodes[at.start]), len(nodes), 1)
        return [half for pair in halves for half in pair]

    level = [(np.arange(points.shape[0]), range(n_parts))]
    while len(level) < n_parts:
        level = split_level(level)
    labels = np.empty(points.shape[0], np.int32)
    for members, parts in level:
        labels[members] = parts.start
    return labels


def _principal_direction(points: Any) -> Singles:
    """Roughly the direction of most variance, (n_columns,)."""
    n = points.shape[0]
    some = points if n <= _DIRECTION_ROWS else points[:: n // _DIRECTION_ROWS + 1]
    projections = _FIRST_PROJECTIONS[: some.shape[0]]
    for _ in range(_N_POWER_STEPS if n > _DIRECTION_ROWS // 4 else _N_POWER_STEPS // 2):
        direction = some.T @ (projections - projections.mean())
        direction /= abs(direction).max(initial=0) or 1
        projections = some @ direction
    return np.asarray(direction)


def mean_rows(rows: Rows, sample: Ints | Longs, labels: Ints | Longs) -> Rows:
    """The mean of the sampled rows of each label that occurs, unless it is extreme."""
    _, groups, sizes = np.unique(labels, return_inverse=True, return_counts=True)
    averaging = sparse.csr_array(
        (1 / sizes[groups], (groups, sample)), (len(sizes), len(rows.dense))
    )
    rest = averaging @ sparse_part(rows) if rows.n_sparse else None
    means = make_rows(averaging @ rows.dense, rest)
    extents = _extents(means, np.median(means.dense[:: len(sizes) // 8 + 1], axis=0))
    is_far = extents > _FAR_FACTOR * (np.median(extents) or np.inf)
    return select_rows(means, np.flatnonzero(~is_far)) if is_far.any() else means


def _extents(rows: Rows, center: Floats) -> Floats:
    """Each row's largest deviation from `center`, (n_dense,), or in a sparse column from zero."""
    extents = abs(rows.dense - center).max(axis=1, initial=0)
    if rows.n_sparse:
        extents = np.maximum(extents, abs(sparse_part(rows)).max(axis=1).toarray().ravel())
    return np.asarray(extents)


def _assign(
    centers: Rows, rows: Rows, k: int, runner: Runner, row_indices: Longs
) -> tuple[Floats, Ints]:
    """As `find_nearest_centers`, but among very many centres only nearly exact."""
    if len(centers.dense) <= _N_CANDIDATES:
        return find_nearest_centers(centers, rows, k, runner, row_indices)
    coarse = select_rows(centers, np.arange(0, len(centers.dense), _COARSE_STEP))
    index = BruteForceIndex(centers, EUCLIDEAN)
    _, candidates = find_neighbors(index, coarse, _N_CANDIDATES, runner)
    group_of_row = find_nearest_centers(coarse, rows, 1, runner, row_indices)[1][:, 0]
    groups = IndexLists.from_sizes(
        np.bincount(group_of_row, minlength=len(candidates)), np.argsort(group_of_row)
    )
    distances, nearest = np.empty((len(row_indices), k)), np.empty((len(row_indices), k), np.int32)

    def search(at: slice) -> None:
        members, near = groups.members_of(at.start), candidates[at.start]
        distances[members], found = find_nearest_centers(
            select_rows(centers, near), rows, k, runner.nested(), row_indices[members]
        )
        nearest[members] = near[found]

    runner.map(search, groups.n_lists, 1)
    return distances, nearest


def _list_members(distances: Floats, cells: Ints, n_cells: int, k: int) -> IndexLists:
    """Each cell's rows, from each row's nearest cells and its distances, both (n_rows, overlap).

    A cell keeps every row whose nearest it is. If it is too large, it drops those of the others
    that lie deepest inside another cell.
    """
    overlap, sizes = cells.shape[1], np.bincount(cells.ravel(), minlength=n_cells)
    with np.errstate(invalid="ignore"):  # NaN for a row that is beyond float32's range.
        excess = distances - distances[:, :1]
    excess[:, 0] = -1
    excess, distances, lists = excess.ravel(), distances.ravel(), []
    for entries in np.split(sort_by_number(cells.ravel(), n_cells), np.cumsum(sizes)[:-1]):
        # Such a row would cost all its cells their precision, so it joins only one.
        entries = entries[~np.isnan(excess[entries])]
        if len(entries) > _MAX_SIZE_FACTOR * k:
            n_kept = max(_MAX_SIZE_FACTOR * k, np.count_nonzero(entries % overlap == 0))
            entries = entries[np.argsort(excess[entries], kind="stable")[:n_kept]]
        lists.append(entries[np.argsort(distances[entries], kind="stable")] // overlap)
    return IndexLists.from_sizes(list(map(len, lists)), np.concatenate(lists))
