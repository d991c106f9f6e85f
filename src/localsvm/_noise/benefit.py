"""Whether dropping the flagged rows helps, measured on held-out rows that are not cleaned."""

from dataclasses import replace
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from localsvm._core import Dataset, Trainer, add_up
from localsvm._engine import Rows, Samples, find_neighbors, one_blas_thread, select_rows
from localsvm._noise.inquiry import Inquiry
from localsvm._tuning import N_FOLDS, deal_rows
from localsvm._typing import Longs

FEWEST_ROWS = 20
# Each fold costs about one cleaning, so further ones run only until this many rows are held out.
_ENOUGH_ROWS = 3000
_DEVIATIONS = 1.96


class Change(NamedTuple):
    """A classifier's accuracy when trained on all rows and on the kept ones."""

    n_rows: int
    before: float
    after: float
    #: Of the difference, at 95% confidence.
    margin: float

    @classmethod
    def between(cls, before: NDArray[np.bool_], after: NDArray[np.bool_]) -> Self:
        """From each row's hit or miss. Only the rows on which the two differ tell them apart."""
        # One more row each way (Bonett and Price), so that a few rows never make a verdict.
        n = len(before) + 2
        gained, lost = (np.sum(after > before) + 1) / n, (np.sum(after < before) + 1) / n
        margin = _DEVIATIONS * np.sqrt((gained + lost - (gained - lost) ** 2) / n)
        return cls(len(before), float(before.mean()), float(after.mean()), float(margin))

    @property
    def verdict(self) -> str:
        if abs(self.after - self.before) <= self.margin:
            return "no clear change"
        return "better" if self.after > self.before else "worse"


def measure_benefit(inquiry: Inquiry) -> dict[str, Change]:
    """For the filter's own local SVM, and for the nearest neighbour, which noise hurts most."""
    data = inquiry.data
    order = deal_rows(data.samples.labels, np.random.RandomState(inquiry.seed))
    folds = np.array_split(order, N_FOLDS)[: -(-_ENOUGH_ROWS * N_FOLDS // data.n_rows)]
    with one_blas_thread():
        before, after = np.concatenate([_try_fold(inquiry, fold) for fold in folds], axis=2)
    names = ("local_svm", "nearest_neighbor")
    return dict(zip(names, map(Change.between, before, after), strict=True))


def _try_fold(inquiry: Inquiry, held: Longs) -> NDArray[Any]:
    """Hits without and with cleaning, by classifier and held-out row."""
    data = _part(inquiry.data, np.delete(np.arange(inquiry.data.n_rows), held))
    # Judged afresh: the first flags knew the held-out labels, and would flatter the cleaning.
    judge = type(inquiry.judge)(data, inquiry.judge.runner)
    scores, _ = replace(inquiry, data=data, judge=judge).score()
    del judge
    kept = np.flatnonzero(scores <= inquiry.threshold)
    queries, labels = select_rows(inquiry.data.rows, held), inquiry.data.samples.labels[held]
    before = _predict(inquiry, data, queries) == labels
    if not len(kept):
        return np.array([before, np.zeros_like(before)])
    return np.array([before, _predict(inquiry, _part(data, kept), queries) == labels])


def _part(data: Dataset, rows: Longs) -> Dataset:
    numbers, counts = np.arange(len(rows)), data.counts[rows]
    samples = Samples(numbers.astype(np.int32), data.samples.labels[rows], counts)
    part = select_rows(data.rows, rows)
    return Dataset(data.classes, data.layout, part, samples, counts, numbers, numbers)


def _predict(inquiry: Inquiry, data: Dataset, queries: Rows) -> NDArray[Any]:
    runner, recipe = inquiry.judge.runner, inquiry.recipe
    trainer = Trainer(data, runner)
    (atlas,) = trainer.train(recipe, [recipe.C])
    by_svm = atlas.score(queries, recipe.n_blend, runner).argmax(axis=1)
    nearest = find_neighbors(trainer._index, queries, 1, runner)[1][:, 0]
    # The trainer merged identical rows; their commonest label answers for them.
    samples, n_classes = trainer.data.samples, len(data.classes)
    cells = samples.rows.astype(np.int64) * n_classes + samples.labels
    votes = add_up(cells, samples.weights, trainer.data.n_rows * n_classes).reshape(-1, n_classes)
    return np.array([by_svm, votes[nearest].argmax(axis=1)])
