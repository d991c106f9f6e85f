"""Learns from a sample where to cut space into shards, and how wide a halo each shard needs."""

import math

import numpy as np

from localsvm._engine import RBF, Kernel, Runner, build_index, find_other_neighbors, make_rows
from localsvm._persistence import Partition, project
from localsvm._typing import Floats, Longs

#: A halo holds at most about this share of `shard_rows`, or two neighbourhoods if that is more.
HALO_SHARE = 0.5
# A row's model may be centred beyond the border, and reaches one more radius from there.
_RADII_PER_HALO = 2
# A shard may be this much too large, or rounding alone would halve some.
_SLACK = 0.05
_N_AXES = 8
_FEWEST_PROBES, _PROBES_PER_SHARD = 1000, 10
_FEWEST_NEIGHBORS, _MOST_NEIGHBORS = 8, 256
_MOST_COVARIANCE_ROWS = 4000


def split_space(
    sample: Floats, capacity: float, k: float, rng: np.random.RandomState, runner: Runner
) -> tuple[Partition, Floats]:
    """The shards, and the width of each one's halo.

    `capacity` and `k`, the sizes of a shard and a neighbourhood, count rows of the sample.
    """
    if len(sample) <= capacity:
        return _grow(sample, capacity, 0), np.zeros(1)
    n_probes = max(_FEWEST_PROBES, int(_PROBES_PER_SHARD * len(sample) / capacity))
    probes = rng.permutation(len(sample))[:n_probes]
    radii = _estimate_radii(sample, probes, k, runner)
    partition = _grow(sample, capacity, float(np.median(radii)))

    margins = np.full(partition.n_shards, _RADII_PER_HALO * np.quantile(radii, 0.9))
    for shard, rows in partition.route(sample[probes]):
        margins[shard] = _RADII_PER_HALO * np.quantile(radii[rows], 0.9)
    most = int(max(HALO_SHARE * capacity, 2 * k if k < capacity else 0))
    for shard, _, outside in partition.gather(sample, margins.copy()):
        if len(halo := outside[outside > 0]) > most:
            # Just short of the first row too many, which may have any number of equals.
            margins[shard] = np.nextafter(np.partition(halo, most)[most], 0)
    return partition, margins


def _estimate_radii(sample: Floats, probes: Longs, k: float, runner: Runner) -> Floats:
    """The distance to the k-th neighbour, where k may be below 1, or more than is cheap to find."""
    index = build_index(make_rows(sample), Kernel(RBF), runner)
    rank = min(int(np.clip(k, _FEWEST_NEIGHBORS, _MOST_NEIGHBORS)), len(sample) - 1)
    distances = np.sqrt(find_other_neighbors(index, probes, rank, runner)[0])
    inner, outer = distances[:, (rank - 1) // 2], distances[:, -1]
    is_telling = inner > 0
    # Twice the rows lie within this factor of the distance, at any size.
    growth = np.median(outer[is_telling] / inner[is_telling]) if is_telling.any() else 1.0
    return np.asarray(outer * growth ** math.log2(min(k, len(sample)) / rank))


def _grow(sample: Floats, capacity: float, radius: float) -> Partition:
    normals, thresholds, children = [], [], list[list[int]]()
    n_shards, root = 0, [0]
    pending = [(np.arange(len(sample)), root, 0)]
    while pending:
        rows, parent, side = pending.pop()
        points, n_parts = sample[rows], math.ceil(len(rows) / capacity - _SLACK)
        if n_parts < 2 or not (cut := _best_cut(points, (n_parts // 2) / n_parts, radius)):
            parent[side], n_shards = ~n_shards, n_shards + 1
            continue
        parent[side] = len(children)
        normals.append(cut[0])
        thresholds.append(cut[1])
        children.append([0, 0])
        is_first = project(points, cut[0]) <= cut[1]
        pending += [(rows[~is_first], children[-1], 1), (rows[is_first], children[-1], 0)]
    planes = np.reshape(normals, (-1, sample.shape[1])), np.array(thresholds, np.float64)
    return Partition(*planes, np.array(children, np.int32).reshape(-1, 2))


def _best_cut(points: Floats, share: float, radius: float) -> tuple[Floats, float] | None:
    """The plane that splits about this share off with the fewest rows near it, if any does."""
    best, least = None, np.inf
    for normal in _directions(points):
        heights = np.sort(project(points, normal))
        # Rounding alone must not part equal rows.
        ends = np.flatnonzero(np.diff(heights) > 1e-12 * abs(heights).max()) + 1
        if not len(ends):
            continue
        end = ends[abs(ends - share * len(points)).argmin()]
        level = (heights[end - 1] + heights[end]) / 2
        n_near = np.count_nonzero(abs(heights - level) < radius)
        if (cost := (n_near + 0.01 * len(points)) / min(end, len(points) - end)) < least:
            best, least = (normal, float(level)), cost
    return best


def _directions(points: Floats) -> Floats:
    """The widest columns, which cut cleanly between categories, and the widest direction."""
    some = points[:: len(points) // _MOST_COVARIANCE_ROWS + 1]
    centered = some - some.mean(axis=0)
    widest = np.argsort(-points.var(axis=0), kind="stable")[:_N_AXES]
    axes = np.equal.outer(widest, np.arange(points.shape[1])).astype(np.float64)
    principal = axes.sum(axis=0)
    for _ in range(20):  # The power method.
        principal = centered.T @ (centered @ principal)
        if not 0 < (largest := abs(principal).max()) < np.inf:
            return axes
        principal /= largest
    return np.vstack([axes, principal / np.linalg.norm(principal)])
