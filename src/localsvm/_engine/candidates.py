"""Keeps the k smallest of a stream of (distance, row) pairs; ties go to the lower row.

A buffer that quickselect cuts back to k whenever it fills is faster than a heap.
"""

from typing import NamedTuple

import numpy as np

from localsvm._engine.jit import inner
from localsvm._typing import Floats, Ints

#: Quicksort leaves runs of up to this length to a final insertion sort.
_MAX_INSERTION_SORT = 12


class Candidates(NamedTuple):
    """A buffer of unordered pairs. The caller keeps the count of those in use."""

    #: (k + k // 2 + 1,) each.
    distances: Floats
    rows: Ints


def make_candidates(k: int) -> Candidates:
    return Candidates(np.empty(k + k // 2 + 1), np.empty(k + k // 2 + 1, np.int32))


class NodeStack(NamedTuple):
    """The nodes that a depth-first tree search has yet to visit."""

    #: (capacity,) for each, a distance from the query by which it may be pruned.
    distances: Floats
    #: (capacity,) node indices.
    nodes: Ints


def make_node_stack(capacity: int) -> NodeStack:
    return NodeStack(np.empty(capacity), np.empty(capacity, np.int32))


@inner
def _partition(distances: Floats, rows: Ints, start: int, stop: int) -> int:
    """Partition the pairs from `start` to `stop` around a pivot, and return its position."""
    last = stop - 1
    # A pseudo-random pivot, so that sorted input does not take quadratic time.
    pivot_position = start + (start * 40503 + stop * 2654435761 >> 7) % (stop - start)
    pivot, pivot_row = distances[pivot_position], rows[pivot_position]
    distances[pivot_position], rows[pivot_position] = distances[last], rows[last]
    position = np.uint64(start)  # Unsigned indices spare Numba's check for negative ones.
    for t in range(position, np.uint64(last)):
        # Always swapping avoids a branch that the processor could not predict.
        distance, row = distances[t], rows[t]
        distances[t], rows[t] = distances[position], rows[position]
        distances[position], rows[position] = distance, row
        position += np.uint64((distance < pivot) | ((distance == pivot) & (row < pivot_row)))
    distances[last], rows[last] = distances[position], rows[position]
    distances[position], rows[position] = pivot, pivot_row
    return int(np.int64(position))


@inner
def quickselect(distances: Floats, rows: Ints, count: int, k: int) -> float:
    """Move the k smallest of `count` pairs to the front, and return the k-th distance."""
    start, stop = 0, count
    while stop - start > 1:
        position = _partition(distances, rows, start, stop)
        if position >= k - 1:
            stop = position
        if position <= k - 1:
            start = position + 1
    return float(distances[k - 1])


@inner
def push_candidate(
    candidates: Candidates, k: int, count: int, limit: float, distance: float, row: int
) -> tuple[int, float]:
    """Add a pair unless it is beyond `limit`; return the new `count` and `limit`.

    `limit` is an upper bound on the k-th smallest distance. Start with a count of 0 and a limit of
    infinity.
    """
    if distance > limit:
        return count, limit
    candidates.distances[count], candidates.rows[count] = distance, row
    count += 1
    if count == k or count > k + k // 2:
        return k, min(limit, quickselect(candidates.distances, candidates.rows, count, k))
    return count, limit


@inner
def write_sorted(candidates: Candidates, count: int, distances: Floats, rows: Ints) -> None:
    """Write the k smallest pairs, in ascending order, to `distances` and `rows`, both (k,).

    Until then, `rows` serves as the quicksort's stack.
    """
    k = len(rows)
    quickselect(candidates.distances, candidates.rows, count, k)
    start, depth = 0, 1
    rows[0] = k
    while depth:
        stop = int(rows[depth - 1])
        if stop - start > _MAX_INSERTION_SORT:
            rows[depth] = _partition(candidates.distances, candidates.rows, start, stop)
            depth += 1
        else:
            start, depth = stop + 1, depth - 1
    for t in range(k):
        distance, row, place = candidates.distances[t], candidates.rows[t], t
        while place and (distance, row) < (distances[place - 1], rows[place - 1]):
            distances[place], rows[place] = distances[place - 1], rows[place - 1]
            place -= 1
        distances[place], rows[place] = distance, row
