"""Labels that very few rows have and that name no real class, such as `Cat` among `cat` and `dog`.

No model can learn such a class, so its flip rates are unknown. It is judged as a whole instead.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from localsvm._core import Dataset
from localsvm._engine import Runner, find_other_neighbors
from localsvm._typing import Flags, Floats, Ints, Longs

_FEW_ROWS = 5
# Another spelling of a class may have more rows, if the usual one has this many times as many.
_SPELLING_RATIO = 20
_N_NEIGHBORS = 15
# A row is an outlier if its nearest row is further away than for this share of the large classes'.
_USUAL_SHARE, _SAMPLE_ROWS = 0.99, 1000


class StrayLabel(NamedTuple):
    rows: Longs
    #: Above one half.
    score: float
    #: For each row, the class to suggest.
    other_class: Longs


def find_stray_labels(data: Dataset, runner: Runner) -> Iterator[StrayLabel]:
    """`data` has one sample a row."""
    labels = data.samples.labels
    sizes = np.bincount(labels, minlength=data.task.n_classes)
    usual = _usual_spellings(data.task.classes.tolist(), sizes)
    is_misspelt = usual != np.arange(len(sizes))
    for label in np.flatnonzero(is_misspelt):
        rows = np.flatnonzero(labels == label)
        # Rows that lie together are a real class, as the genotype aa is beside AA.
        if _find_neighbors(data, rows, runner).is_nearest_alike.mean() <= 0.5:
            yield StrayLabel(rows, 1.0, usual[labels[rows]])
    # Beside a single large class, a small one is what the table is about.
    if np.sum(sizes > _FEW_ROWS) > 1:
        is_small = (sizes <= _FEW_ROWS) & ~is_misspelt
        yield from _inside_other_classes(data, is_small[labels], runner)


def _usual_spellings(classes: list[object], sizes: Longs) -> Longs:
    """For each class, a far larger one that differs only in case and spaces; or else itself."""
    keys = ["".join(str(name).casefold().split()) for name in classes]
    largest = {keys[label]: label for label in np.argsort(sizes, kind="stable")}
    usual = np.array([largest[key] for key in keys])
    is_rare = (sizes <= _FEW_ROWS) | (_SPELLING_RATIO * sizes <= sizes[usual])
    return np.where(is_rare & (sizes < sizes[usual]), usual, np.arange(len(sizes)))


class _Neighbors(NamedTuple):
    #: (n_rows, k) Nearest first.
    rows: Ints
    #: (n_rows,) Of the nearest one that is no copy with the same label, which could not vouch.
    distance: Floats
    is_nearest_alike: Flags


def _find_neighbors(data: Dataset, rows: Longs, runner: Runner) -> _Neighbors:
    labels, k = data.samples.labels, min(_N_NEIGHBORS, data.n_rows - 1)
    distances, nearest = find_other_neighbors(data.index(runner), rows, k, runner)
    is_alike = labels[nearest] == labels[rows, None]
    first = np.arange(len(rows)), (is_alike & (distances == 0)).argmin(axis=1)
    return _Neighbors(nearest, distances[first], is_alike[first])


def _inside_other_classes(data: Dataset, is_chosen: Flags, runner: Runner) -> Iterator[StrayLabel]:
    """The chosen rows' classes that have no region of their own, and lie where another is pure."""
    if not len(rows := np.flatnonzero(is_chosen)):
        return
    labels, index = data.samples.labels, data.index(runner)
    nearest, distance, is_nearest_alike = _find_neighbors(data, rows, runner)
    sample = np.random.default_rng(0).permutation(np.flatnonzero(~is_chosen))[:_SAMPLE_ROWS]
    usual_distance = np.quantile(find_other_neighbors(index, sample, 1, runner)[0], _USUAL_SHARE)
    is_apart = (distance > usual_distance) | is_nearest_alike
    votes = np.array([np.bincount(each, minlength=data.task.n_classes) for each in labels[nearest]])
    purity = np.where(is_apart, 0, votes.max(axis=1) / nearest.shape[1])
    for label in np.unique(labels[rows]):
        has_label = labels[rows] == label
        # The lead of the neighbours' commonest class over all others together.
        if (lead := 2 * purity[has_label].mean() - 1) > 0.5:
            yield StrayLabel(rows[has_label], lead, votes[has_label].argmax(axis=1))
