"""Slow, obvious twins of the rule code."""

from math import log2

import numpy as np


def all_conditions(X, ordered):
    """The rows that each possible condition keeps; NaN is missing."""
    for values, has_order in zip(X.T, ordered, strict=True):
        yield np.isnan(values)
        yield ~np.isnan(values)
        for value in np.unique(values[~np.isnan(values)]):
            yield from (values <= value, values >= value) if has_order else (values == value,)


def foil_gain(kept, positive):
    t, p = kept.sum(), positive[kept].sum()
    return p * (log2((p + 1) / (t + 1)) - log2((positive.sum() + 1) / (len(positive) + 1)))


def accuracy_gain(kept, positive):
    signs = np.where(positive, 1, -1)
    return signs[kept].sum() - signs.sum()


def vote(matches, labels, default):
    """The class of one row, given which rules match it."""
    cast = [label for label, match in zip(labels, matches, strict=True) if match]
    most = max(map(cast.count, cast), default=0)
    return next(label for label in [default, *labels] if cast.count(label) == most)
