"""`compare`: several models on the same folds."""

import warnings
from collections.abc import Iterator, Mapping
from time import perf_counter
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import clone, is_regressor
from sklearn.exceptions import FitFailedWarning
from sklearn.model_selection import FixedThresholdClassifier
from sklearn.pipeline import make_pipeline
from sklearn.utils import check_array, get_tags
from sklearn.utils.parallel import Parallel, delayed

from localsvm._compare.comparison import Comparison, Failure, Survey
from localsvm._compare.folds import Split, find_grouping, make_folds
from localsvm._compare.problems import (
    CLASSIFICATION,
    REGRESSION,
    TIMES,
    Problem,
    Scoring,
)
from localsvm._core import ThresholdClassifier
from localsvm._engine import Runner
from localsvm._messages import quote
from localsvm._table import (
    Grouping,
    TableEncoder,
    as_column_name,
    count_rows,
    drop_column,
    fit_grouped,
    open_table,
    take_rows,
)
from localsvm.errors import InputError, UnseenCategoryWarning, UselessColumnWarning

# A fold's scores by metric, or the message of the exception that the model raised.
_ScoresOrError = dict[str, float] | str


class _SplitData(NamedTuple):
    """One data set, with its labels of shape (n_rows,) and its folds."""

    X: Any
    y: NDArray[Any]
    grouping: Grouping
    folds: list[Split]
    fold_kind: str
    problem: Problem


def compare(
    estimators: Mapping[str, Any],
    X: Any,
    y: ArrayLike | Mapping[str, ArrayLike],
    *,
    cv: Any = 5,
    groups: Any = None,
    time: Any = None,
    scoring: Scoring | None = None,
    baseline: str | None = None,
    preprocess: bool | Literal["auto"] = "auto",
    n_jobs: int | None = None,
    verbose: int = 0,
    random_state: int | np.random.RandomState | None = 0,
) -> Any:
    """Cross-validate classifiers, or regressors, on the same folds, and test their differences.

    Each fold fits a fresh copy of each estimator, so whatever preprocessing and tuning it holds
    sees only that fold's training rows.

    Parameters
    ----------
    estimators : dict
        scikit-learn classifiers, or regressors, by name.
    X : table, array or sparse matrix of shape (n_rows, n_features), or dict
        The features. For several data sets, a dict of them by name.
    y : array-like of shape (n_rows,), or dict
        The labels or numbers. For several data sets, a dict with the same names as `X`.
    cv : int, splitter or list of (train, test) positions, default=5
        A number means that many shuffled folds, stratified by class.
    groups : str, array-like of shape (n_rows,), or dict, optional
        A column's name, or each row's group, such as its customer. A group is never on both sides
        of a fold, and such a column is no feature. For several data sets, a dict for those that
        have groups. Identical rows, and those with one identifier, are grouped unasked.
    time : str, array-like of shape (n_rows,), or dict, optional
        Numbers or dates, given as `groups` is. Each fold trains on the past, and is tested on the
        next period. It needs a number for `cv`. Models that take `groups` or `time` get both.
    scoring : str, optional
        "accuracy", "balanced_accuracy", "auc", "average_precision", "log_loss" or "brier"; for
        regressors, "rmse", "mae" or "r2".
        All are measured; this one ranks the models and is tested. By default it is "accuracy";
        for regressors, "rmse" or, with several data sets, "r2".
    baseline : str, optional
        The model that the others are tested against; by default, the best.
    preprocess : "auto" or bool, default="auto"
        Whether to encode, impute and scale the table for the estimators, inside each fold. "auto"
        does so for one that has no `Pipeline` and cannot take the table's text or missing values.
    n_jobs : int, optional
        The number of fits to run at once. Above one, they slow each other, and the times show it.
    verbose : int, default=0
        If positive, show progress on standard error.
    random_state : int, RandomState or None, default=0
        Shuffles the folds. It does not seed the estimators.

    Returns
    -------
    Comparison, or for several data sets Survey
        The `scores`, their `means`, the `best` model, and `test` for any two. Print it for a table.

    Warns
    -----
    FitFailedWarning
        If a model raises an exception on a fold. That model is not ranked, and the others go on.

    Examples
    --------
    >>> from sklearn.datasets import make_moons
    >>> from sklearn.svm import SVC
    >>> from localsvm import KNNSVC
    >>> models = {"global": SVC(kernel="linear"), "local": KNNSVC(n_neighbors=15, kernel="linear")}
    >>> result = compare(models, *make_moons(300, noise=0.1, random_state=0))
    >>> result.best, result.test("local", "global").p_corrected < 0.05
    ('local', True)
    """
    problem = _check_options(estimators, baseline, preprocess)
    default = problem.survey_scoring if isinstance(y, Mapping) else problem.usual_scoring
    ranked_by = default if scoring is None else scoring
    problem.check_scoring(ranked_by)

    def prepare(X: Any, y: Any, groups: Any, time: Any) -> _SplitData:
        labels = problem.read_target(y, count_rows(X))
        if groups is not None:
            groups = as_column_name(open_table(X), groups)
        used = _find_used_columns(estimators)
        grouping = find_grouping(X, groups, time, used)
        if isinstance(groups, str) and grouping.group_name not in used:
            X = drop_column(X, grouping.group_name)
        folds = make_folds(X, labels, cv, grouping, random_state, problem)
        return _SplitData(X, labels, grouping, *folds, problem)

    def run(data: _SplitData, title: str) -> Comparison:
        encoded = _models_to_encode(estimators, data.X, preprocess)
        encoder = TableEncoder(regression=problem.is_regression)
        models = {
            name: make_pipeline(encoder, model) if name in encoded else model
            for name, model in estimators.items()
        }
        scores, failures = _cross_validate(models, data, n_jobs, Runner(1, verbose), title)
        return Comparison(
            scores, failures, data.folds, ranked_by, baseline, len(data.y), data.fold_kind, encoded
        )

    if not isinstance(y, Mapping):
        return run(prepare(X, y, groups, time), "Comparing")
    # Every data set is checked before the first long fit.
    data_sets = {}
    for name, parts in _by_data_set(X, y, groups, time):
        try:
            data_sets[name] = prepare(*parts)
        except InputError as error:
            raise InputError(f"In {name}: {error}") from None
    comparisons = {name: run(data, f"Comparing on {name}") for name, data in data_sets.items()}
    return Survey(comparisons, ranked_by, baseline)


def _check_options(estimators: Any, baseline: str | None, preprocess: Any) -> Problem:
    """Return the problem that all the estimators solve."""
    is_named = isinstance(estimators, Mapping) and all(isinstance(key, str) for key in estimators)
    if not (is_named and estimators):
        raise InputError('estimators must be a dict of models by name: {"SVM": SVC(), ...}.')
    for name, model in estimators.items():
        methods = ("fit", "predict", "get_params")
        if isinstance(model, type) or not all(hasattr(model, method) for method in methods):
            raise InputError(f"{quote(name)} must be an instance of an estimator, not {model!r}.")
    regressors = [
        name
        for name, model in estimators.items()
        if hasattr(model, "__sklearn_tags__") and is_regressor(model)
    ]
    if regressors and len(regressors) < len(estimators):
        raise InputError(f"{quote(regressors[0])} is a regressor, so all the models must be.")
    if baseline is not None and baseline not in list(estimators):
        raise InputError(f"The baseline {baseline!r} is not one of {', '.join(estimators)}.")
    if preprocess not in (True, False, "auto"):
        raise InputError(f'preprocess must be "auto", True or False, not {preprocess!r}.')
    return REGRESSION if regressors else CLASSIFICATION


def _find_used_columns(estimators: Mapping[str, Any]) -> list[str]:
    """Return the columns that some model's `use_columns` names."""
    found = (
        value
        for model in estimators.values()
        for name, value in model.get_params().items()
        if name.rpartition("__")[2] == "use_columns" and value is not None
    )
    return [str(name) for value in found for name in np.atleast_1d(value)]


def _by_data_set(
    X: Any, y: Mapping[str, Any], groups: Any, time: Any
) -> Iterator[tuple[str, list[Any]]]:
    """Yield each data set's name with its `[X, y, groups, time]`."""
    if not (y and isinstance(X, Mapping) and set(X) == set(y)):
        raise InputError("For several data sets, X and y must be dicts with the same names.")
    extras: list[Any] = [{} if extra is None else extra for extra in (groups, time)]
    if not all(isinstance(extra, Mapping) and set(extra) <= set(y) for extra in extras):
        raise InputError("For several data sets, groups and time must be dicts by their names.")
    return ((str(name), [part.get(name) for part in (X, y, *extras)]) for name in X)


def _models_to_encode(estimators: Mapping[str, Any], X: Any, preprocess: Any) -> list[str]:
    """Return the names of the estimators that get a `TableEncoder` before them."""
    if preprocess != "auto":
        return list(estimators) if preprocess else []
    has_text = not _is_matrix(X, ensure_all_finite=False)
    if not has_text and _is_matrix(X, ensure_all_finite=True):
        return []

    def takes_the_table(model: Any) -> bool:
        model = model.estimator if isinstance(model, ThresholdClassifier) else model
        has_pipeline = any(name.rpartition("__")[2] == "steps" for name in model.get_params())
        if has_pipeline or not hasattr(model, "__sklearn_tags__"):
            return True
        tags = get_tags(model)
        accepts = tags.input_tags
        return bool(tags.no_validation or (accepts.string if has_text else accepts.allow_nan))

    return [name for name, model in estimators.items() if not takes_the_table(model)]


def _is_matrix(X: Any, *, ensure_all_finite: bool) -> bool:
    try:
        check_array(X, "csr", dtype=[np.float64, np.float32], ensure_all_finite=ensure_all_finite)
    except (TypeError, ValueError):
        return False
    return True


def _cross_validate(
    models: Mapping[str, Any], data: _SplitData, n_jobs: int | None, runner: Runner, title: str
) -> tuple[dict[str, dict[str, NDArray[np.float64]]], list[Failure]]:
    """Return `scores[model][metric]`, each of shape (n_folds,), and the failures."""
    n_folds, metrics = len(data.folds), (*data.problem.metrics, *TIMES)
    scores = {name: {metric: np.full(n_folds, np.nan) for metric in metrics} for name in models}
    failures = []
    fits = [(name, fold) for fold in range(n_folds) for name in models]
    results = Parallel(n_jobs, return_as="generator")(
        delayed(_fit_and_score)(clone(models[name]), data, data.folds[fold]) for name, fold in fits
    )
    with runner.progress(title, len(fits)) as advance:
        for (name, fold), result in zip(fits, results, strict=True):
            if isinstance(result, str):
                failures.append(Failure(name, fold, result))
            else:
                for metric, value in result.items():
                    scores[name][metric][fold] = value
            advance(1)
    if len(failures) == len(fits):
        first = failures[0]
        raise InputError(f"Every model failed on every fold. {first.model}: {first.message}")
    if failed := ", ".join(dict.fromkeys(failure.model for failure in failures)):
        message = f"Not ranked, because a fold failed: {failed}."
        warnings.warn(message, FitFailedWarning, stacklevel=4)
    return scores, failures


def _fit_and_score(model: Any, data: _SplitData, split: Split) -> _ScoresOrError:
    """Fit `model` on the split's training rows, and score and time it on the test rows."""
    (X, y, grouping, *_), (train, test) = data, split
    X_train, X_test = take_rows(X, train), take_rows(X, test)
    try:
        start = perf_counter()
        with warnings.catch_warnings():
            # In one fold's rows a column may be so, though it is not in the table.
            warnings.simplefilter("ignore", UselessColumnWarning)
            # A fixed threshold learns nothing, and would not pass the groups on.
            is_fixed = isinstance(model, FixedThresholdClassifier)
            learner = model.estimator if is_fixed else model
            fit_grouped(learner, X_train, y[train], grouping.take(train))
        fitted = perf_counter()
        with warnings.catch_warnings():
            # A rare category is often only in the test rows, and each fit would warn of it.
            warnings.simplefilter("ignore", UnseenCategoryWarning)
            predicted = model.predict(X_test)
            seconds = dict(zip(TIMES, [fitted - start, perf_counter() - fitted], strict=True))
            return seconds | data.problem.score(model, X_test, y, test, predicted)
    except Exception as error:  # A third party's model may raise anything.
        return f"{type(error).__name__}: {' '.join(str(error).split())}"
