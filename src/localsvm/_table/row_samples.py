"""Chooses the rows to look at, where a whole column would take too long."""

from functools import lru_cache

import numpy as np

from localsvm._typing import Longs


@lru_cache(maxsize=8)  # Every column of a table asks for the same rows.
def some_rows(n_rows: int, most: int) -> Longs | slice:
    """All rows or `most` of them, in order.

    They are random, because every k-th row may fall in step with a cycle in the table, and so
    always be of one shop or one hour.
    """
    if n_rows <= most:
        return slice(None)
    rows = np.sort(np.random.default_rng(0).choice(n_rows, most, replace=False))
    rows.flags.writeable = False
    return rows
