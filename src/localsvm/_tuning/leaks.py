"""Finds columns that nearly give away the label, as one that is filled in afterwards does."""

import numpy as np

from localsvm._table import Fold, TrainingTable
from localsvm._typing import Ints, Longs

#: Such a column alone makes at most this share of the errors that guessing by the classes' shares
#: makes. Guessing must make this many, or that could be luck.
_MAX_ERROR_SHARE, _MIN_ERRORS = 0.1, 15
#: On each side of the fold.
_MAX_ROWS = 3000


def find_leaks(table: TrainingTable, labels: Ints | Longs, fold: Fold) -> list[str]:
    """Each test row gets the label of the training row that is next below it in one column."""
    train, test = (np.random.default_rng(0).permutation(rows)[:_MAX_ROWS] for rows in fold)
    shares = np.bincount(labels[train], minlength=labels.max() + 1) / len(train)
    by_guessing = np.sum(1 - shares[labels[test]])
    if table.schema.sparse or by_guessing < _MIN_ERRORS:
        return []

    def count_errors(name: str) -> int:
        values = table.values[name]
        ordered = train[np.argsort(values[train], kind="stable")]
        below = (values[ordered].searchsorted(values[test], "right") - 1).clip(0)
        return int(np.count_nonzero(labels[ordered[below]] != labels[test]))

    names = (name for name in table.values if table.schema[name].kind != "text")
    return [name for name in names if count_errors(name) <= _MAX_ERROR_SHARE * by_guessing]
