"""FaLK-SVM's cover: few balls, whose inner parts together contain every row.

A ball is a centre's k nearest rows, and its inner part is the nearest `coverage` × k. See
N. Segata and E. Blanzieri, Fast and scalable local kernel machines, JMLR 11, 2010.
"""

import numpy as np

from localsvm._engine.cover import Cover
from localsvm._engine.index import Index, find_neighbors
from localsvm._engine.jit import jit
from localsvm._engine.rows import IndexLists
from localsvm._engine.threads import Runner
from localsvm._typing import Ints

_UNCOVERED = np.iinfo(np.int32).max


def cover_with_balls(index: Index, k: int, coverage: float, runner: Runner) -> Cover:
    """Cover the index's rows greedily: visit each, and make it a centre unless it is covered.

    Neighbours are searched in parallel for a batch of uncovered rows. A row that an earlier centre
    of its batch covers is then dropped, so the result equals that of a sequential pass.

    A row belongs to the model in whose ball it comes earliest; to the first, on a tie.
    """
    n = len(index.order)
    n_inner = count_inner(k, coverage)
    ranks, model_of_row = np.full(n, _UNCOVERED, np.int32), np.empty(n, np.int32)
    centers = np.empty(max(runner.n_threads, min(n // (6 * n_inner), 1024)), np.int32)
    parts: list[Ints] = []
    cursor = n_models = 0
    with runner.progress("Covering", n) as advance:
        while True:
            count, cursor = _next_uncovered(index.order, ranks, cursor, centers)
            if not count:
                return Cover(IndexLists.from_table(np.concatenate(parts)), model_of_row)
            _, neighborhoods = find_neighbors(index, index.rows, k, runner, centers[:count])
            n_kept, n_covered = _accept_centers(
                centers, neighborhoods, n_inner, n_models, ranks, model_of_row
            )
            parts.append(neighborhoods[:n_kept])
            n_models += n_kept
            advance(n_covered)


def count_inner(k: int, coverage: float) -> int:
    """How many of a centre's k nearest rows it covers."""
    return max(1, int(coverage * k + 1e-9))


@jit
def _next_uncovered(order: Ints, ranks: Ints, cursor: int, centers: Ints) -> tuple[int, int]:
    """Fill `centers` with the next uncovered rows; return their number and the new cursor.

    The cursor counts through `order`, (n_rows,), with its bits reversed, which spreads successive
    centres over the tree. It is -1 at the end. `ranks`, (n_rows,), is each row's lowest rank in any
    inner part so far, or `_UNCOVERED`.
    """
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
    centers: Ints, neighborhoods: Ints, n_inner: int, n_models: int, ranks: Ints, model_of_row: Ints
) -> tuple[int, int]:
    """Accept, in order, each centre that is still uncovered; update `ranks` and `model_of_row`.

    Accepted lines of `neighborhoods`, (n_candidates, k), move to its front. Returns their number,
    and the number of rows newly covered.
    """
    n_kept = n_covered = 0
    for candidate in range(len(neighborhoods)):
        center, neighbors = centers[candidate], neighborhoods[candidate]
        kept = neighborhoods[n_kept]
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
                ranks[row], model_of_row[row] = rank, n_models + n_kept
        n_kept += 1
    return n_kept, n_covered
