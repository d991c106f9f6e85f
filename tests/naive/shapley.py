"""Shapley values by their definition, from a model's public methods and raw tables."""

from itertools import permutations, product

import numpy as np
import pandas as pd


def naive_shapley(score, row, background):
    """The mean gain of each column over all orders, and last the background's mean score.

    `score` takes a frame, `row` is a dict, and `background` is a frame.
    """
    names = list(background.columns)
    subsets = [
        frozenset(name for name, is_in in zip(names, flags, strict=True) if is_in)
        for flags in product([False, True], repeat=len(names))
    ]
    mixed = [background.assign(**{name: row[name] for name in subset}) for subset in subsets]
    means = np.reshape(score(pd.concat(mixed)), (len(subsets), -1)).mean(axis=1)
    worth, gains = dict(zip(subsets, means, strict=True)), {name: [] for name in names}
    for order in permutations(names):
        for at, name in enumerate(order):
            gains[name].append(worth[frozenset(order[: at + 1])] - worth[frozenset(order[:at])])
    return np.array([*(np.mean(gains[name]) for name in names), worth[frozenset()]])
