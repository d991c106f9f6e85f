"""Whether dropping the flagged rows helps, measured on held-out rows that are not cleaned."""

from typing import NamedTuple

import numpy as np

from localsvm._core import Dataset, LocalModelParams, add_up, fit_local_models
from localsvm._engine import Rows, Runner, find_neighbors, one_blas_thread, select_rows
from localsvm._noise.noise_scorer import NoiseScorer
from localsvm._table import Fold
from localsvm._typing import Flags, Longs

MIN_BENEFIT_ROWS = 20
# Each fold costs about one cleaning, so further ones run only until this many rows are held out.
_N_FOLDS, _ENOUGH_TEST_ROWS = 5, 3000
_Z_95 = 1.96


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
    """

    n_rows: int
    before: float
    after: float
    margin: float
    verdict: str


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


def measure_benefit(
    data: Dataset, scorer: NoiseScorer, runner: Runner
) -> dict[str, AccuracyChange]:
    """For the filter's own local SVM, and for the nearest neighbour, which noise hurts most."""
    splitter = data.targets.split(np.random.RandomState(scorer.seed))
    folds = splitter.folds(_N_FOLDS, _ENOUGH_TEST_ROWS)
    with one_blas_thread():
        before, after = np.concatenate([_try_fold(data, fold, scorer, runner) for fold in folds], 2)
    names = ("local_svm", "nearest_neighbor")
    return dict(zip(names, map(compare_accuracy, before, after), strict=True))


def _try_fold(data: Dataset, fold: Fold, scorer: NoiseScorer, runner: Runner) -> Flags:
    """Which test rows are right: (without and with cleaning, both classifiers, n_test_rows)."""
    training = data.take(fold.train)
    # Scored again: the filter's own flags knew the test rows' labels, and would flatter it.
    kept = np.flatnonzero(scorer.score(training, runner)[0] <= scorer.threshold)
    queries, labels = select_rows(data.rows, fold.test), data.samples.labels[fold.test]
    before = _predict(training, queries, scorer.params, runner) == labels
    if not len(kept):
        return np.array([before, np.zeros_like(before)])
    after = _predict(training.take(kept), queries, scorer.params, runner) == labels
    return np.array([before, after])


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
