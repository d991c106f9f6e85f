"""Whether dropping the flagged rows helps, measured on held-out rows that are not cleaned."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from sklearn.metrics import precision_recall_fscore_support

from localsvm._core import Dataset, LocalModelParams, add_up, fit_local_models
from localsvm._engine import Rows, Runner, find_neighbors, one_blas_thread, select_rows
from localsvm._noise.noise_scorer import NoiseScorer
from localsvm._table import Fold
from localsvm._typing import Flags, Ints, Longs

MIN_BENEFIT_ROWS = 20
# Each fold costs about one cleaning, so further ones run only until this many rows are held out.
_N_FOLDS, _ENOUGH_TEST_ROWS = 5, 3000
_Z_95 = 1.96
# What a classifier predicts if cleaning leaves it no row to train on.
_NO_CLASS = -1


class AccuracyChange(NamedTuple):
    """A classifier's held-out accuracy when it trains on all rows, and on the kept ones.

    Attributes
    ----------
    n_rows : int
        The held-out rows. They keep their labels, right or wrong.
    before, after : float
        The accuracy without and with cleaning.
    margin : float
        The margin of error of their difference, at 95% confidence.
    verdict : {"better", "worse", "no clear change"}
        Whether the difference exceeds that margin, and which way.
    by_class : dict
        For each class, its held-out `n_rows`, and `recall_before`, `recall_after`,
        `precision_before` and `precision_after`. A share of no rows is NaN.
    """

    n_rows: int
    before: float
    after: float
    margin: float
    verdict: str
    by_class: Mapping[Any, dict[str, float]] = {}


def compare_accuracy(was_right: Flags, is_right: Flags) -> AccuracyChange:
    """A paired comparison: only the rows on which the two differ tell them apart."""
    # One more row each way (Bonett and Price), so that a few rows never make a verdict.
    n = len(was_right) + 2
    gained, lost = (np.sum(is_right > was_right) + 1) / n, (np.sum(is_right < was_right) + 1) / n
    margin = float(_Z_95 * np.sqrt((gained + lost - (gained - lost) ** 2) / n))
    before, after = float(was_right.mean()), float(is_right.mean())
    verdict = "better" if after > before else "worse"
    is_clear = abs(after - before) > margin
    return AccuracyChange(
        len(was_right), before, after, margin, verdict if is_clear else "no clear change"
    )


def compare_by_class(
    labels: Ints, old: Longs, new: Longs, classes: list[Any]
) -> dict[Any, dict[str, float]]:
    """`AccuracyChange.by_class`, from the predictions without and with cleaning."""
    columns = {"n_rows": np.bincount(labels, minlength=len(classes))}
    for when, predicted in (("before", old), ("after", new)):
        precision, recall, *_ = precision_recall_fscore_support(
            labels, predicted, labels=np.arange(len(classes)), zero_division=np.nan
        )
        columns |= {f"recall_{when}": recall, f"precision_{when}": precision}
    return {
        name: {key: column[label].item() for key, column in columns.items()}
        for label, name in enumerate(classes)
    }


def measure_benefit(
    data: Dataset, scorer: NoiseScorer, runner: Runner
) -> dict[str, AccuracyChange]:
    """For the filter's own local SVM, and for the nearest neighbour, which noise hurts most."""
    splitter = data.targets.split(np.random.RandomState(scorer.seed))
    folds = splitter.folds(_N_FOLDS, _ENOUGH_TEST_ROWS)
    with one_blas_thread():
        before, after = np.concatenate([_try_fold(data, fold, scorer, runner) for fold in folds], 2)
    labels = data.samples.labels[np.concatenate([fold.test for fold in folds])]
    return {
        name: compare_accuracy(old == labels, new == labels)._replace(
            by_class=compare_by_class(labels, old, new, data.task.classes.tolist())
        )
        for name, old, new in zip(("local_svm", "nearest_neighbor"), before, after, strict=True)
    }


def _try_fold(data: Dataset, fold: Fold, scorer: NoiseScorer, runner: Runner) -> Longs:
    """The predictions: (without and with cleaning, both classifiers, n_test_rows)."""
    training = data.take(fold.train)
    # Scored again: the filter's own flags knew the test rows' labels, and would flatter it.
    kept = np.flatnonzero(scorer.score(training, runner)[0] <= scorer.threshold)
    queries = select_rows(data.rows, fold.test)
    before = _predict(training, queries, scorer.params, runner)
    if not len(kept):
        return np.array([before, np.full_like(before, _NO_CLASS)])
    return np.array([before, _predict(training.take(kept), queries, scorer.params, runner)])


def _predict(data: Dataset, queries: Rows, params: LocalModelParams, runner: Runner) -> Longs:
    """(2, n_queries) The classes by the local SVM, and by the nearest neighbour."""
    data = data.merge_duplicates(runner)
    predictor = fit_local_models(data, params, runner).predictor
    by_svm = predictor.score(queries, params.n_blend, runner).argmax(axis=1)
    nearest = find_neighbors(data.index(runner), queries, 1, runner)[1][:, 0]
    # Copies of a row answer with their commonest label.
    samples, n_classes = data.samples, data.task.n_classes
    cells = samples.rows.astype(np.int64) * n_classes + samples.labels
    votes = add_up(cells, samples.weights, data.n_rows * n_classes).reshape(-1, n_classes)
    return np.array([by_svm, votes[nearest].argmax(axis=1)])
