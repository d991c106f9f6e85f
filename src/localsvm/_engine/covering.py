"""FaLK-SVM's cover: a few neighbourhoods whose inner parts hold every row."""

from typing import NamedTuple

import numpy as np

from localsvm._engine.index import Index, find_neighbors
from localsvm._engine.jit import jit
from localsvm._engine.threads import Runner
from localsvm._typing import Ints

_UNCOVERED = np.iinfo(np.int32).max


class Cover(NamedTuple):
    #: For each model, its rows: the centre, then the others by distance from it.
    neighborhoods: Ints
    #: For each row, the model in whose list it ranks lowest; the earlier model wins a tie.
    owners: Ints

    @classmethod
    def of_everything(cls, n_rows: int) -> "Cover":
        return cls(np.arange(n_rows, dtype=np.int32)[None], np.zeros(n_rows, np.int32))


def cover_with_neighborhoods(index: Index, k: int, coverage: float, runner: Runner) -> Cover:
    """Each row that is not yet covered when its turn comes becomes a centre.

    Threads search ahead for the next few such rows, and searches that turn out needless are
    dropped, so the cover is the one that a single pass would find.
    """
    n = len(index.order)
    if k >= n:
        return Cover.of_everything(n)
    n_inner = count_inner(k, coverage)
    ranks, owners = np.full(n, _UNCOVERED, np.int32), np.empty(n, np.int32)
    centers = np.empty(max(runner.n_threads, min(n // (6 * n_inner), 1024)), np.int32)
    parts: list[Ints] = []
    cursor = n_models = 0
    with runner.progress("Covering", n) as advance:
        while True:
            count, cursor = _next_uncovered(index.order, ranks, cursor, centers)
            if not count:
                return Cover(np.concatenate(parts), owners)
            _, neighborhoods = find_neighbors(index, index.rows, k, runner, centers[:count])
            n_kept, n_covered = _accept_centers(
                centers, neighborhoods, n_inner, n_models, ranks, owners
            )
            parts.append(neighborhoods[:n_kept])
            n_models += n_kept
            advance(n_covered)


def count_inner(k: int, coverage: float) -> int:
    return max(1, int(coverage * k + 1e-9))


@jit
def _next_uncovered(order: Ints, ranks: Ints, cursor: int, centers: Ints) -> tuple[int, int]:
    """Counting with reversed bits visits the tree's order from coarse to fine. -1 is the end."""
    top_bit = 1
    while 2 * top_bit < len(order):
        top_bit *= 2
    count = 0
    while count < len(centers) and cursor >= 0:
        if cursor < len(order) and ranks[order[cursor]] == _UNCOVERED:
            centers[count] = order[cursor]
            count += 1
        bit = top_bit
        while cursor & bit:
            cursor, bit = cursor ^ bit, bit >> 1
        cursor = cursor | bit if bit else -1
    return count, cursor


@jit
def _accept_centers(
    centers: Ints, neighborhoods: Ints, n_inner: int, n_models: int, ranks: Ints, owners: Ints
) -> tuple[int, int]:
    """Move the lists that are still needed to the front; count them and the rows they cover."""
    n_kept = n_covered = 0
    for candidate in range(len(neighborhoods)):
        center, neighbors, kept = (
            centers[candidate],
            neighborhoods[candidate],
            neighborhoods[n_kept],
        )
        if ranks[center] != _UNCOVERED:
            continue
        # The centre goes first, even if other rows lie at distance zero from it.
        row, is_shifted = center, True
        for rank in range(len(neighbors)):
            next_row = neighbors[rank]
            kept[rank] = row if is_shifted else next_row
            row, is_shifted = next_row, is_shifted and next_row != center
        for rank in range(n_inner):
            row = kept[rank]
            if rank < ranks[row]:
                n_covered += ranks[row] == _UNCOVERED
                ranks[row], owners[row] = rank, n_models + n_kept
        n_kept += 1
    return n_kept, n_covered
