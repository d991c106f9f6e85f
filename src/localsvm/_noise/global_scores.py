"""Out-of-fold scores by models of all rows: `LocalSVC`'s global ones, and `FaLKSVC`'s default.

On a noisy table a neighbourhood has too few rows to tell a probability of 2% from one of 10%, and
that decides which labels are most suspect. A global model pools the evidence of all rows.
"""

import warnings

import numpy as np
from scipy.special import softmax
from sklearn.exceptions import ConvergenceWarning

from localsvm._core import (
    MAX_PAIRED_CLASSES,
    Dataset,
    LocalModelParams,
    count_outputs,
    fit_svm,
    sampling_rates,
)
from localsvm._engine import Runner, select_rows, summed_variance
from localsvm._estimators import FaLKSVC
from localsvm._tuning import (
    MANY_CLASSES,
    MIN_LANDMARKS,
    FoldTrees,
    KernelStage,
    LoadedFold,
    Stage,
    TrainingSet,
    fit_on_rows,
    global_params,
)
from localsvm._typing import Floats, Ints, Longs

# On fewer rows, calibration may favour these models by chance. Trees need more to earn their time.
_MIN_ROWS, _MIN_TREE_ROWS = 50, 1000
# A fold trains on about this many rows at most, so that the time to fit stops growing. Of each
# class it keeps this many, so that a rare one is still known.
_MAX_TRAINING_ROWS, _MIN_CLASS_ROWS = 30_000, 200
# From this many rows, there are two folds and no trees, which would double the filter's time.
_LONG_ROWS, _N_FOLDS = 40_000, 5
# The SVM takes longer than the others, so it has fewer.
_N_SVM_FOLDS = 3
# Not tuned: calibration weighs these models against the local SVMs, which are.
_C = 3.0
# The trees of all classes together, and the most columns times trees in a round. With more, they
# would take several times as long as the local SVMs.
_MAX_TREES, _MAX_ROUND_COLUMNS = 400, 300


def score_globally(
    data: Dataset, column_groups: Longs | None, seed: int, runner: Runner
) -> Floats | None:
    """(n_rows, n_classes) The models' mean probabilities; None if they do not suit the table.

    `data` has one sample a row. `column_groups` is from `group_columns`; by default each dense
    column stands alone.
    """
    n_rows, n_classes = data.n_rows, data.task.n_classes
    if n_rows < _MIN_ROWS or n_classes > MANY_CLASSES:
        return None
    groups = np.arange(len(data.layout.dense)) if column_groups is None else column_groups
    round_columns = len(np.unique(groups[groups >= 0])) * count_outputs(n_classes)
    has_trees = _MIN_TREE_ROWS <= n_rows < _LONG_ROWS and 0 < round_columns <= _MAX_ROUND_COLUMNS
    params = global_params("laplace" if data.rows.n_sparse else "laplace_l1")

    rng = np.random.RandomState(seed)
    folds = data.split_rows(rng).blocks(_N_FOLDS if n_rows < _LONG_ROWS else 2)
    proba = np.empty((n_rows, n_classes))
    stages: list[Stage] = [KernelStage(params._replace(C=_C), MIN_LANDMARKS)]
    with runner.progress("Fitting global models", len(folds)) as advance:
        for train, test in folds:
            thinned = data.take(train[_thin(data.samples.labels[train], rng)])
            training, queries = TrainingSet(thinned, groups, runner), select_rows(data.rows, test)
            logits = [*fit_on_rows(stages, training, runner).score(queries, runner).values()]
            if has_trees and len(stages) == 1:
                # The first fold finds the number of rounds, and the others save that time.
                fold = LoadedFold(training, queries, data.targets.take(test))
                trees = FoldTrees([fold], seed, runner).grow(_MAX_TREES)
                stages.append(trees.stage)
                logits.append(trees.scores)
            proba[test] = softmax(logits, axis=2).mean(axis=0)
            advance(1)
    return proba


def score_by_svm(data: Dataset, seed: int, runner: Runner) -> Floats | None:
    """(n_rows, n_classes) The margins of a default `FaLKSVC`; None if it does not suit the table.

    It finds what runs through many columns at once, which neither a neighbourhood nor a tree does.
    """
    if data.n_rows < _MIN_ROWS or data.task.n_classes > MAX_PAIRED_CLASSES:
        return None
    # "scale" assumes that all columns have the same mean, and these have not.
    arguments = FaLKSVC(gamma=1 / (summed_variance(data.rows) or 1)).get_params()
    params = LocalModelParams.from_arguments(arguments, data.layout.n_features, lambda: 1.0)
    params, rng = params._replace(multi_class="ovo_margin"), np.random.RandomState(seed)
    folds = data.split_rows(rng).blocks(_N_SVM_FOLDS if data.n_rows < _LONG_ROWS else 2)
    margins = np.empty((data.n_rows, data.task.n_classes))
    with runner.progress("Fitting SVMs", len(folds)) as advance:
        for train, test in folds:
            training = data.take(train[_thin(data.samples.labels[train], rng)])
            with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
                fit, _ = fit_svm(training.merge_duplicates(runner), params, runner.silent())
            margins[test] = fit.predictor.score(select_rows(data.rows, test), 1, runner)
            advance(1)
    return margins


def _thin(labels: Ints, rng: np.random.RandomState) -> Longs:
    """The positions of the rows to train on. Calibration makes up for the classes' new shares."""
    rates = sampling_rates(labels, _MAX_TRAINING_ROWS, _MIN_CLASS_ROWS)
    return np.flatnonzero(rng.random_sample(len(labels)) < rates)
