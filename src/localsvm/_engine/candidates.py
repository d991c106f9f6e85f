"""Keeps the k smallest of a stream of (distance, row) pairs; ties go to the lower row.

A buffer that is cut back to k whenever it fills is faster than a heap.
"""

from typing import NamedTuple

import numpy as np

from localsvm._engine.jit import inner
from localsvm._typing import Floats, Ints


class Shortlist(NamedTuple):
    distances: Floats
    rows: Ints


def make_shortlist(k: int) -> Shortlist:
    return Shortlist(np.empty(k + k // 2 + 1), np.empty(k + k // 2 + 1, np.int32))


@inner
def _partition(distances: Floats, rows: Ints, start: int, stop: int) -> int:
    """Put one pair in its sorted place, with the smaller ones before it, and return the place."""
    last = stop - 1
    # A scattered pivot, so that no order of the input is slow.
    pick = start + (start * 40503 + stop * 2654435761 >> 7) % (stop - start)
    pivot, pivot_row = distances[pick], rows[pick]
    distances[pick], rows[pick] = distances[last], rows[last]
    place = start
    for t in range(start, last):
        # Always swapping avoids a branch that the processor could not predict.
        distance, row = distances[t], rows[t]
        distances[t], rows[t] = distances[place], rows[place]
        distances[place], rows[place] = distance, row
        place += (distance < pivot) | ((distance == pivot) & (row < pivot_row))
    distances[last], rows[last] = distances[place], rows[place]
    distances[place], rows[place] = pivot, pivot_row
    return place


@inner
def select(distances: Floats, rows: Ints, count: int, k: int) -> float:
    """Move the k smallest of `count` pairs to the front, and return the k-th distance."""
    start, stop = 0, count
    while stop - start > 1:
        place = _partition(distances, rows, start, stop)
        if place >= k - 1:
            stop = place
        if place <= k - 1:
            start = place + 1
    return float(distances[k - 1])


@inner
def offer(
    found: Shortlist, k: int, count: int, limit: float, distance: float, row: int
) -> tuple[int, float]:
    """Returns the new count, and the distance beyond which no row can be among the k."""
    if distance > limit:
        return count, limit
    found.distances[count], found.rows[count] = distance, row
    count += 1
    if count == k or count > k + k // 2:
        return k, select(found.distances, found.rows, count, k)
    return count, limit


@inner
def finish(found: Shortlist, count: int, distances: Floats, rows: Ints) -> None:
    """Write out the nearest pairs in order. Until then, `rows` is the quicksort's stack."""
    k = len(rows)
    select(found.distances, found.rows, count, k)
    start, depth = 0, 1
    rows[0] = k
    while depth:
        stop = int(rows[depth - 1])
        if stop - start > 1:
            rows[depth] = _partition(found.distances, found.rows, start, stop)
            depth += 1
        else:
            start, depth = stop + 1, depth - 1
    for t in range(k):
        distances[t], rows[t] = found.distances[t], found.rows[t]
