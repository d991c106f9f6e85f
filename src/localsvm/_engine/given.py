"""Kernels that the user gives, as a function or as a matrix, and that only Python can evaluate.

The engine never sees the things that such a kernel compares. Its rows only name them, and whatever
needs kernel values asks the rows' source for a bounded block of them.
"""

from collections.abc import Iterator
from typing import ClassVar, Protocol

import numpy as np
from scipy.stats import rankdata

from localsvm._engine.jit import compile_as
from localsvm._engine.rows import Rows, make_rows, select_rows, slice_rows
from localsvm._engine.threads import Runner, one_blas_thread
from localsvm._typing import Floats, Ints, Longs

#: The columns of `GivenRows`: a row's position in its source, and K(x, x), which is 0 in a query.
POSITION, OWN_VALUE = range(2)
#: The most values that a source is asked for at once. A function may need a few arrays of them.
_VALUES_PER_CALL = 1 << 20
#: The rows by which `locate` places all others.
N_PIVOTS = 128
_GOLDEN_RATIO = (1 + 5**0.5) / 2


class Source(Protocol):
    #: Of one kernel value, in columns of a built-in kernel's.
    cost: ClassVar[float]

    def values(self, positions: Longs, training: Rows) -> Floats:
        """(len(positions), len(training)) Between some of its rows and these training rows."""


class GivenRows(Rows):
    """Rows that name those of a source. To compiled code they are plain `Rows`."""

    source: Source

    @classmethod
    def of(cls, rows: Rows, source: Source) -> "GivenRows":
        given = cls(*rows)
        given.source = source
        return given

    def with_arrays(self, rows: Rows) -> Rows:
        return self.of(rows, self.source)


compile_as(GivenRows, Rows)


def positions_of(rows: Rows) -> Longs:
    return rows.dense[:, POSITION].astype(np.int64)


def given_blocks(rows: Rows, training: Rows) -> Iterator[tuple[slice, Floats]]:
    """The kernel values between all `training` rows and each consecutive slice of `rows`."""
    assert isinstance(rows, GivenRows)
    positions, step = positions_of(rows), _VALUES_PER_CALL // len(training.dense) + 1
    for start in range(0, len(positions), step):
        at = slice(start, start + step)
        with one_blas_thread():
            values = rows.source.values(positions[at], training)
        yield at, values


def _remoteness(values: Floats, training: Rows) -> Floats:
    """Squared distances in feature space, less a constant for each query.

    Without that constant, a narrow kernel's tiny values would round away into ties.
    """
    own = training.dense[:, OWN_VALUE]
    return np.asarray((own - own.min()) - 2 * values)


def locate(rows: Rows, training: Rows, n_pivots: int, runner: Runner) -> Rows:
    """Coordinates in which to cut cells: how each row ranks a few training rows by distance.

    Near rows rank those pivots alike. Unlike kernel values, ranks do not fade under a narrow
    kernel, and do not need it to be positive definite. Model files rely on this choice of pivots.
    """
    shares = np.arange(n_pivots) * _GOLDEN_RATIO % 1  # Spread out, and with no period.
    pivots = select_rows(training, (shares * len(training.dense)).astype(np.int64))
    ranks = np.empty((len(rows.dense), n_pivots))

    def rank(chunk: slice) -> None:
        for at, values in given_blocks(slice_rows(rows, chunk.start, chunk.stop), pivots):
            # In float32, so that a function's rounding, which may vary by the batch, breaks no tie.
            remoteness = _remoteness(values, pivots).astype(np.float32)
            ranks[chunk][at] = rankdata(remoteness, axis=1)

    runner.map(rank, len(ranks), _VALUES_PER_CALL // n_pivots)
    return make_rows(ranks)


class GivenIndex:
    """Exact neighbours in feature space, from each query's values with all rows."""

    def __init__(self, rows: Rows) -> None:
        self.rows, self.order = rows, np.arange(len(rows.dense), dtype=np.int32)

    def search(self, queries: Rows, query_indices: Ints, distances: Floats, neighbors: Ints) -> int:
        """As `KDTree.search`."""
        queries, k = select_rows(queries, query_indices), neighbors.shape[1]
        for at, values in given_blocks(queries, self.rows):
            for query, line in enumerate(_remoteness(values, self.rows), at.start):
                near = np.flatnonzero(line <= np.partition(line, k - 1)[k - 1])
                neighbors[query] = near[np.argsort(line[near], kind="stable")[:k]]
                distances[query] = line[neighbors[query]]
        distances += queries.dense[:, [OWN_VALUE]] + self.rows.dense[:, OWN_VALUE].min()
        return len(self.order) * len(query_indices)
