"""Learns from a sample where to cut space into shards, and how wide a halo each shard needs."""

import math

import numpy as np

from localsvm._engine import RBF, Kernel, Runner, build_index, find_other_neighbors, make_rows
from localsvm._sharded import Partition, project
from localsvm._typing import Floats, Longs

#: A halo holds at most about this share of `shard_rows`, or two neighbourhoods if that is more. A
#: larger share leaves more neighbourhoods whole, and costs time and memory in every shard.
MAX_HALO_SHARE = 0.5
# A row's model may be centred one neighbourhood radius beyond the shard's border, and its
# neighbourhood reaches one more radius from there.
_RADII_PER_HALO = 2
# A halo is sized for this quantile of the radii. The largest, an outlier's, would widen it for all.
_RADIUS_QUANTILE = 0.9
# A shard may exceed its capacity by this share, so that a few rows too many do not split it in two.
_CAPACITY_TOLERANCE = 0.05
# Columns tried as the normal of each plane. Each costs a sort of the rows.
_N_AXES = 8
# Rows whose neighbourhood radius is measured. More give steadier halos, at a search for each.
_MIN_QUERIES, _QUERIES_PER_SHARD = 1000, 10
# The neighbours searched for. The distance to fewer is noisy, and more are slow to find.
_MIN_NEIGHBORS, _MAX_NEIGHBORS = 8, 256
# The principal axis is only a candidate for a cut, so a rough one from few rows is enough.
_MAX_PCA_ROWS, _POWER_ITERATIONS = 4000, 20


def partition_space(
    sample: Floats, capacity: float, k: float, rng: np.random.RandomState, runner: Runner
) -> tuple[Partition, Floats]:
    """Return the tree of planes that defines the shards, and their halo widths, (n_shards,).

    `sample` has shape (n_rows, n_columns). `capacity` and `k`, the sizes of a shard and of a
    neighbourhood, count rows of the sample, and so may be fractions.
    """
    if len(sample) <= capacity:
        return _grow_tree(sample, capacity, 0), np.zeros(1)
    n_queries = max(_MIN_QUERIES, int(_QUERIES_PER_SHARD * len(sample) / capacity))
    queries = rng.permutation(len(sample))[:n_queries]
    radii = _estimate_radii(sample, queries, k, runner)
    partition = _grow_tree(sample, capacity, float(np.median(radii)))

    widths = np.full(partition.n_shards, _RADII_PER_HALO * np.quantile(radii, _RADIUS_QUANTILE))
    for shard, rows in partition.route(sample[queries]):
        widths[shard] = _RADII_PER_HALO * np.quantile(radii[rows], _RADIUS_QUANTILE)
    max_rows = int(max(MAX_HALO_SHARE * capacity, 2 * k if k < capacity else 0))
    for shard, _, outside in partition.gather(sample, widths.copy()):
        if len(distances := outside[outside > 0]) > max_rows:
            # Stop just before the first row over the limit: any number of rows may tie with it.
            widths[shard] = np.nextafter(np.partition(distances, max_rows)[max_rows], 0)
    return partition, widths


def _estimate_radii(sample: Floats, queries: Longs, k: float, runner: Runner) -> Floats:
    """Return the distance from each of the rows `queries` to its k-th neighbour, (n_queries,).

    k may be below 1, or too large to search for, so the distance is extrapolated from another rank.
    """
    index = build_index(make_rows(sample), Kernel(RBF), runner)
    rank = min(int(np.clip(k, _MIN_NEIGHBORS, _MAX_NEIGHBORS)), len(sample) - 1)
    distances = np.sqrt(find_other_neighbors(index, queries, rank, runner)[0])
    inner, outer = distances[:, (rank - 1) // 2], distances[:, -1]
    is_positive = inner > 0
    # The factor by which a radius grows to hold twice the rows, assumed the same at every rank.
    growth = np.median(outer[is_positive] / inner[is_positive]) if is_positive.any() else 1.0
    return np.asarray(outer * growth ** math.log2(min(k, len(sample)) / rank))


def _grow_tree(sample: Floats, capacity: float, radius: float) -> Partition:
    """Cut the sample until each part is within `capacity`, or holds only equal rows."""
    normals, thresholds, children = [], [], list[list[int]]()
    n_shards, root = 0, [0]
    pending = [(np.arange(len(sample)), root, 0)]
    while pending:
        rows, parent, side = pending.pop()
        points, n_parts = sample[rows], math.ceil(len(rows) / capacity - _CAPACITY_TOLERANCE)
        if n_parts < 2 or not (cut := _best_cut(points, (n_parts // 2) / n_parts, radius)):
            parent[side], n_shards = ~n_shards, n_shards + 1
            continue
        normal, threshold = cut
        parent[side] = len(children)
        normals.append(normal)
        thresholds.append(threshold)
        children.append([0, 0])
        is_first = project(points, normal) <= threshold
        pending += [(rows[~is_first], children[-1], 1), (rows[is_first], children[-1], 0)]
    planes = np.reshape(normals, (-1, sample.shape[1])), np.array(thresholds, np.float64)
    return Partition(*planes, np.array(children, np.int32).reshape(-1, 2))


def _best_cut(points: Floats, share: float, radius: float) -> tuple[Floats, float] | None:
    """Find a plane with about `share` of the points below it, and few within `radius` of it.

    Return its normal, (n_columns,), and its threshold; or None if all points are equal.
    """
    best, lowest_cost = None, np.inf
    for normal in _candidate_normals(points):
        projections = np.sort(project(points, normal))
        # Cut only at gaps larger than rounding errors, so that equal rows stay together.
        ends = np.flatnonzero(np.diff(projections) > 1e-12 * abs(projections).max()) + 1
        if not len(ends):
            continue
        end = ends[abs(ends - share * len(points)).argmin()]
        threshold = (projections[end - 1] + projections[end]) / 2
        n_near = np.count_nonzero(abs(projections - threshold) < radius)
        # The added 1% makes the more even cut win among those with no point near them.
        cost = (n_near + 0.01 * len(points)) / min(end, len(points) - end)
        if cost < lowest_cost:
            best, lowest_cost = (normal, float(threshold)), cost
    return best


def _candidate_normals(points: Floats) -> Floats:
    """Return unit vectors, (n_candidates, n_columns), along which the points vary most.

    They are single columns, which cut cleanly between categories, and the first principal axis.
    """
    subset = points[:: len(points) // _MAX_PCA_ROWS + 1]
    centered = subset - subset.mean(axis=0)
    widest = np.argsort(-points.var(axis=0), kind="stable")[:_N_AXES]
    axes = np.equal.outer(widest, np.arange(points.shape[1])).astype(np.float64)
    principal = axes.sum(axis=0)
    for _ in range(_POWER_ITERATIONS):
        principal = centered.T @ (centered @ principal)
        if not 0 < (largest := abs(principal).max()) < np.inf:
            return axes
        principal /= largest
    return np.vstack([axes, principal / np.linalg.norm(principal)])
