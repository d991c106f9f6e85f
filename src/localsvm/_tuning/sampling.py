"""Divides a table for the search: a sample in folds, and rows that the search never sees."""

import warnings
from typing import NamedTuple

import numpy as np

from localsvm._core import Targets
from localsvm._messages import plural, quote_some
from localsvm._table import Fold, Grouping, Splitter
from localsvm._typing import Ints, Longs
from localsvm.errors import DataWarning

#: The sample is this share of the rows, within these bounds. Of a wide table it has only this many
#: cells, but still the fewest rows.
_SAMPLE_SHARE, _SAMPLE_ROWS = 0.05, (9000, 30_000)
_SAMPLE_CELLS, _FEWEST_ROWS = 4_000_000, 4000
#: Outside the sample, this share of the rows is held out to weigh the stages, within these bounds.
_UNSEEN_SHARE, _UNSEEN_ROWS = 0.15, (3000, 6000)
#: If this share is enough for that, it stays out of training, and nothing is fitted twice.
_UNUSED_SHARE = 0.05
#: More are held out, up to this share, until so many are not of the commonest stratum.
_MAX_UNSEEN_SHARE, _RARE_ROWS = 0.25, 100
#: A few groups, or a few days, would not stand for all. With either, the unseen rows are drawn from
#: this share of the table, all of which is held out.
_GROUPED_SHARE = 0.2
#: With times, so many consecutive periods are tested, after this share of the rows.
_N_PERIODS, _PAST_SHARE = 4, 0.6
#: Each period's models train on at most so many rows, or this share of the table if that is more.
_PERIOD_ROWS, _PERIOD_SHARE = 50_000, 1 / 3
#: A regression's search holds out whole stretches of time, of which the table has so many.
_N_STRETCHES = 25
#: Folds of the sample are run until this many rows have been held out.
_ENOUGH_TEST_ROWS = 1500
#: This share of the held-out rows cannot move a score much.
_NEGLIGIBLE_SHARE = 0.005


class Division(NamedTuple):
    #: In random order.
    sample: Longs
    #: Of the positions in `sample`.
    folds: list[Fold]
    #: Of the whole table. Its test rows are outside the sample. None if the table is too short.
    unseen: Fold | None


def list_periods(targets: Targets, rng: np.random.RandomState) -> list[Fold]:
    """Folds that test the later periods of a table with times."""
    splitter, folds = targets.split(rng), []
    some = splitter.order[: max(_PERIOD_ROWS, int(_PERIOD_SHARE * len(targets.labels)))]
    for train, test in splitter.folds(_N_PERIODS, min_past=_PAST_SHARE):
        fewer = np.intersect1d(train, some) if len(train) > len(some) else train
        folds.append(Fold(fewer, test[: _UNSEEN_ROWS[1] // _N_PERIODS]))
    return folds if targets.task.is_regression else _keep_known(folds, targets.labels) or folds


def as_searched(targets: Targets) -> Targets:
    """The targets with the grouping by which the search holds rows out.

    A number that climbs leaves the range of every model in the later periods. Those then tell no
    good setting from a bad one, and the stages' weights would only make up for the drift.
    """
    if targets.grouping.times is None or not targets.task.is_regression:
        return targets
    stretches = targets.split(np.random.RandomState(0)).parts(_N_STRETCHES)
    return targets._replace(grouping=Grouping(stretches, group_name="stretches of time"))


def divide_rows(
    targets: Targets, width: float, n_rows: int, rng: np.random.RandomState
) -> Division:
    """`n_rows` is the length of the table, of which `targets` may be only a part."""
    division = _divide(targets, width, n_rows, rng)
    if targets.task.is_regression or not targets.grouping.is_declared:
        return division
    # A calibration would make up for a class that its models never saw, and the final ones do.
    sample, folds, unseen = division
    labels, sampled = targets.labels, targets.labels[sample]
    folds, unseens = _keep_known(folds, sampled), _keep_known([unseen] if unseen else [], labels)
    if not folds or (unseen and not unseens):
        return division
    _warn_of_new_classes(division, targets)
    return Division(sample, folds, unseens[0] if unseens else None)


def is_enough_to_train(fold: Fold, targets: Targets, n_rows: int) -> bool:
    """Whether this fold's models lack so few rows, and no class, that they can be final."""
    # The margin is for copies, which are held out whole.
    is_most = len(targets.labels) - len(fold.train) <= 1.01 * _UNUSED_SHARE * n_rows
    has_classes = len(np.unique(targets.labels[fold.train])) >= targets.task.n_classes
    return is_most and has_classes and not targets.grouping.is_declared


def _keep_known(folds: list[Fold], labels: Ints) -> list[Fold]:
    """The folds, testing only classes that they train on; none unless two such classes are left."""
    known = [fold.of_known_classes(labels) for fold in folds]
    tested = {label for fold in known for label in np.unique(labels[fold.test])}
    return [fold for fold in known if len(fold.test)] if len(tested) > 1 else []


def _warn_of_new_classes(division: Division, targets: Targets) -> None:
    (sample, folds, unseen), task, labels = division, targets.task, targets.labels
    labels, folds = (labels, [unseen]) if unseen else (labels[sample], folds)
    unknown = [np.setdiff1d(fold.test, fold.of_known_classes(labels).test) for fold in folds]
    new = labels[np.concatenate(unknown)]
    if len(new) > _NEGLIGIBLE_SHARE * sum(len(fold.test) for fold in folds):
        warnings.warn(
            f"The held-out scores leave out {plural(len(new), 'row')} of a class that only the "
            f"held-out groups or times have: {quote_some(task.classes[np.unique(new)])}. The final "
            "model learns from them.",
            DataWarning,
            stacklevel=2,
        )


def _divide(targets: Targets, width: float, n_rows: int, rng: np.random.RandomState) -> Division:
    splitter, n_given = targets.split(rng), len(targets.labels)
    n_sampled, n_unseen = _count_sampled(n_rows, width), _count_unseen(n_rows)
    sample, unseen = splitter.order, None
    if n_given >= n_sampled + n_unseen:
        rare_share = max(1 - np.bincount(targets.strata).max() / n_given, 1 / n_given)
        n_unseen = max(n_unseen, int(min(_RARE_ROWS / rare_share, _MAX_UNSEEN_SHARE * n_given)))
        n_held_out = n_unseen
        if targets.grouping.is_declared:
            n_held_out = max(n_unseen, int(_GROUPED_SHARE * n_given))
        train, test = splitter.hold_out(n_held_out)
        sample = sample[np.isin(sample, train)][:n_sampled]
        unseen = Fold(train, test[:n_unseen] if targets.grouping.is_declared else test)
    sampled = targets.take(sample)
    in_order = Splitter.in_order(sampled.strata, sampled.grouping)
    if in_order.time_ranks is not None:
        return Division(sample, in_order.folds(_N_PERIODS, min_past=_PAST_SHARE), unseen)
    folds = in_order.folds(_count_folds(len(sample), targets.task.is_regression), _ENOUGH_TEST_ROWS)
    return Division(sample, folds, unseen)


def _count_sampled(n_rows: int, width: float) -> int:
    by_length = np.clip(_SAMPLE_SHARE * n_rows, *_SAMPLE_ROWS)
    return int(min(by_length, max(_SAMPLE_CELLS / max(width, 1), _FEWEST_ROWS)))


def _count_unseen(n_rows: int) -> int:
    share = _UNUSED_SHARE if _UNUSED_SHARE * n_rows >= _UNSEEN_ROWS[0] else _UNSEEN_SHARE
    return int(np.clip(share * n_rows, *_UNSEEN_ROWS))


def _count_folds(n_sampled: int, is_regression: bool) -> int:
    """A fold holds out a fifth. At middling sizes it holds out more, to need fewer folds."""
    # Models on fewer rows err more than the final one, which would make the intervals too wide.
    if n_sampled <= 1000 or n_sampled >= (3750 if is_regression else 7500):
        return 5
    return 3 if n_sampled < 6000 else 4
