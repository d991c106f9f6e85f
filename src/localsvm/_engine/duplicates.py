"""Finds identical rows by hashing."""

import numpy as np
from numpy.typing import NDArray

from localsvm._engine.jit import inner, jit
from localsvm._engine.kernels import LINEAR, Kernel
from localsvm._engine.rows import Rows, distance
from localsvm._engine.threads import Runner
from localsvm._typing import Ints

_Hashes = NDArray[np.uint64]
_ODD = np.uint64(0x9E3779B97F4A7C15)


def number_distinct_rows(rows: Rows, runner: Runner) -> tuple[Ints, Ints]:
    """The first copy of each distinct row, in order, and for every row its place among those."""
    n = len(rows.dense)
    hashes = np.empty(n, np.uint64)
    runner.map(lambda at: _hash(rows, at.start, hashes[at]), n, 1 << 16)
    table = np.full(1 << (2 * n).bit_length(), -1, np.int32)
    firsts, places = np.empty(n, np.int32), np.empty(n, np.int32)
    count = runner.call(lambda: _match(Kernel(LINEAR), rows, hashes, table, firsts, places))
    return firsts[:count], places


@inner
def _scramble(value: float, column: int) -> np.uint64:
    # Adding zero turns -0.0 into 0.0.
    bits = np.float64(value + 0.0).view(np.uint64) + np.uint64(column) * _ODD
    bits = (bits ^ (bits >> np.uint64(32))) * _ODD
    return np.uint64(bits ^ (bits >> np.uint64(29)))


@jit
def _hash(rows: Rows, first: int, hashes: _Hashes) -> None:
    for t in range(len(hashes)):
        row, total = rows.dense[first + t], np.uint64(0)
        for c in range(len(row)):
            total += _scramble(row[c], c)
        for entry in range(rows.starts[first + t], rows.starts[first + t + 1]):
            total += _scramble(rows.values[entry], len(row) + rows.columns[entry])
        hashes[t] = total * _ODD


@jit
def _match(
    euclidean: Kernel, rows: Rows, hashes: _Hashes, table: Ints, firsts: Ints, places: Ints
) -> int:
    count, mask = 0, len(table) - 1
    for row in range(len(hashes)):
        slot = int(hashes[row] >> np.uint64(32)) & mask
        while table[slot] >= 0:
            other = int(table[slot])
            if hashes[other] == hashes[row] and distance(euclidean, rows, row, rows, other) == 0:
                places[row] = places[other]
                break
            slot = (slot + 1) & mask
        if table[slot] < 0:
            table[slot], firsts[count], places[row] = row, row, count
            count += 1
    return count
