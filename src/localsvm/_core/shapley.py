"""Shapley values: how much each column moves one row's score from that of a background.

A column's value is the change in the score as its value replaces a background row's, averaged over
the background and over the orders in which the columns could do so.
"""

from collections.abc import Callable

import numpy as np
from scipy.special import comb
from sklearn.utils import gen_batches

from localsvm._typing import Floats, Longs

#: From a matrix, (n_rows, width), to one number for each row.
ScoreFunction = Callable[[Floats], Floats]

#: Up to this many groups, scoring all their subsets costs at most five times as much as sampling.
_MAX_EXACT_GROUPS = 6
_CELLS_PER_BATCH = 1 << 21


def shapley_values(score: ScoreFunction, row: Floats, background: Floats, groups: Longs) -> Floats:
    """(n_groups + 1,) Each group's value, and last the background's mean score.

    They add up to the row's score. `row` is (width,) and `background` is (n_background, width).
    `groups`, (width,), numbers the columns from 0; those of one number are replaced together.
    """
    n_groups, ends = int(groups.max(initial=-1)) + 1, score(np.vstack([background, row]))
    if n_groups <= _MAX_EXACT_GROUPS:
        values = _by_subsets(score, row, background, groups, n_groups)
    else:
        values = _by_orders(score, row, background, groups, n_groups, ends[:-1] - ends[-1])
    return np.append(values, ends[:-1].mean())


def _by_subsets(
    score: ScoreFunction, row: Floats, background: Floats, groups: Longs, n_groups: int
) -> Floats:
    """The exact values. A subset is a number, with a bit for each group."""
    subsets, bits = np.arange(1 << n_groups), 1 << np.arange(n_groups)
    is_member = (subsets[:, None] & bits) > 0
    mixed = np.where(is_member[:, None, groups], row, background)
    means = score(np.concatenate(mixed)).reshape(len(subsets), -1).mean(axis=1)
    # Zero for a group that is in the subset already.
    gains = means[subsets[:, None] | bits] - means[:, None]
    n_alike = comb(n_groups - 1, is_member.sum(axis=1)).clip(1)
    return np.asarray((gains / n_alike[:, None]).sum(axis=0) / n_groups)


def _by_orders(
    score: ScoreFunction,
    row: Floats,
    background: Floats,
    groups: Longs,
    n_groups: int,
    starts: Floats,
) -> Floats:
    """An estimate from a random order for each background row, which scores `starts` more.

    Each order also leads from the row to the background row, which is the same as walking it
    backwards. That makes the estimate exact where groups interact only in pairs.
    """
    # The draws are fixed, so that a row always gets the same answer.
    orders = np.random.default_rng(0).random((len(background), n_groups)).argsort(axis=1)
    ranks = orders.argsort(axis=1)[:, groups]
    # A step replaces one group in one walk. One that would change nothing is skipped.
    is_step = np.zeros(orders.shape, np.bool_)
    walks, columns = np.nonzero(background != row)
    is_step[walks, ranks[walks, columns]] = True
    walks, places = np.nonzero(is_step)
    if not len(walks):
        return np.zeros(n_groups)

    # After each step, the score on the way to the row less that on the way from it.
    after = np.empty(len(walks))
    for at in gen_batches(len(walks), _CELLS_PER_BATCH // len(row) + 1):
        is_replaced, others = ranks[walks[at]] <= places[at, None], background[walks[at]]
        both = [np.where(is_replaced, row, others), np.where(is_replaced, others, row)]
        towards, away = np.split(score(np.concatenate(both)), 2)
        after[at] = towards - away
    is_first = np.diff(walks, prepend=-1) > 0
    before = np.where(is_first, starts[walks], np.roll(after, 1))
    return np.bincount(orders[walks, places], after - before, n_groups) / (2 * len(background))
