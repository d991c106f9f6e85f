"""Finds identical rows by hashing."""

import numpy as np
from numpy.typing import NDArray

from localsvm._engine.jit import inner, jit
from localsvm._engine.kernels import LINEAR, Kernel
from localsvm._engine.rows import Rows, distance
from localsvm._engine.threads import Runner
from localsvm._typing import Ints

_Hashes = NDArray[np.uint64]
#: 2**64 divided by the golden ratio, as in Fibonacci hashing.
_HASH_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)


def find_unique_rows(rows: Rows, runner: Runner) -> tuple[Ints, Ints]:
    """Find the distinct rows, like `np.unique(axis=0)` but in order of first occurrence.

    Returns
    -------
    first_rows : (n_distinct,) the first occurrence of each distinct row, ascending
    inverse : (n_rows,) for each row, the index of its first occurrence in `first_rows`
    """
    n = len(rows.dense)
    hashes = np.empty(n, np.uint64)
    runner.map(lambda chunk: _hash_rows(rows, chunk.start, hashes[chunk]), n, 1 << 16)
    table = np.full(1 << (2 * n).bit_length(), -1, np.int32)
    first_rows, inverse = np.empty(n, np.int32), np.empty(n, np.int32)
    count = runner.call(
        lambda: _match_rows(Kernel(LINEAR), rows, hashes, table, first_rows, inverse)
    )
    return first_rows[:count], inverse


@inner
def _hash_cell(value: float, column: int) -> np.uint64:
    # Adding zero turns -0.0 into 0.0.
    bits = np.float64(value + 0.0).view(np.uint64) + np.uint64(column) * _HASH_MULTIPLIER
    bits = (bits ^ (bits >> np.uint64(32))) * _HASH_MULTIPLIER
    return np.uint64(bits ^ (bits >> np.uint64(29)))


@jit
def _hash_rows(rows: Rows, first: int, hashes: _Hashes) -> None:
    """Fill `hashes`, (n,), for the n rows from `first` on."""
    for t in range(len(hashes)):
        row, total = rows.dense[first + t], np.uint64(0)
        for c in range(len(row)):
            total += _hash_cell(row[c], c)
        for entry in range(rows.starts[first + t], rows.starts[first + t + 1]):
            total += _hash_cell(rows.values[entry], len(row) + rows.columns[entry])
        hashes[t] = total * _HASH_MULTIPLIER


@jit
def _match_rows(
    euclidean: Kernel, rows: Rows, hashes: _Hashes, table: Ints, first_rows: Ints, inverse: Ints
) -> int:
    """Fill `first_rows` and `inverse`, both (n_rows,); return the number of distinct rows.

    `table` is a hash table with linear probing: all -1 at first, and a power of two in length.
    """
    count, mask = 0, len(table) - 1
    for row in range(len(hashes)):
        slot = int(hashes[row] >> np.uint64(32)) & mask
        while table[slot] >= 0:
            other = int(table[slot])
            if hashes[other] == hashes[row] and distance(euclidean, rows, row, rows, other) == 0:
                inverse[row] = inverse[other]
                break
            slot = (slot + 1) & mask
        if table[slot] < 0:
            table[slot], first_rows[count], inverse[row] = row, row, count
            count += 1
    return count
