"""Splits one large one-vs-one model into a list for each pair of classes, and joins the results.

The pairs can then train on different threads. Each also needs only its own small kernel matrix,
where one for all classes would not fit the cache.
"""

import numpy as np

from localsvm._engine.packed_models import PackedModels
from localsvm._engine.rows import IndexLists
from localsvm._typing import Ints


def split_into_pairs(members: Ints, labels: Ints) -> IndexLists:
    """A list for each pair of the classes in `labels`, the sorted labels of `members`."""
    by_class = IndexLists.from_sizes(np.unique(labels, return_counts=True)[1], members)
    halves = by_class.take(np.column_stack(np.triu_indices(by_class.n_lists, 1)).ravel())
    return IndexLists(halves.starts[::2].copy(), halves.members)


def join_pairs(pairs: PackedModels, members: Ints) -> PackedModels:
    """One model with the machines of all `pairs`, whose `support` holds some of `members`.

    The kernel's values must not depend on the origin, and all pairs must share one gamma.
    """
    position_of_member = np.empty(members.max() + 1, np.int32)
    position_of_member[members] = np.arange(len(members))
    # A model of one machine has one term for each support row, in the same order.
    positions = position_of_member[pairs.support]
    is_used = np.bincount(positions, minlength=len(members)) > 0
    return pairs._replace(
        origin_rows=pairs.origin_rows[:1],
        gammas=pairs.gammas[:1],
        support_starts=np.array([0, np.count_nonzero(is_used)]),
        support=members[is_used],
        machine_starts=np.array([0, len(pairs.biases)]),
        support_indices=np.cumsum(is_used, dtype=np.int32)[positions] - 1,
    )
