"""The numbers that any model's report shows."""

import warnings
from collections.abc import Callable
from typing import Any, NamedTuple

import narwhals as nw
import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.stats import binomtest, norm
from sklearn.exceptions import ConvergenceWarning

from localsvm._core import Costs, accuracy, balanced_accuracy, log_losses
from localsvm._estimators import describe, rank_importances
from localsvm._table import number_labels, open_table, take_rows
from localsvm._typing import Flags, Floats, Longs
from localsvm.errors import DataWarning

_MAX_CLASSES_SHOWN = 26
_MAX_BINS = 10
# With fewer rows, the error bar of a calibration bin is too wide to show anything.
_MIN_BIN_ROWS = 30
# Permutation importance predicts the rows once for each column. These bound its time, and leave
# each column at least 200 rows.
_MAX_PERMUTED_COLUMNS = 300
_MAX_PERMUTED_PREDICTIONS = 60_000
_MAX_COLUMNS_SHOWN = 12
# The share of reports in which some idle column still gets a bar.
_NOISE_LEVEL = 0.05

#: Takes a table and its true labels or numbers, and gives each row's loss.
_RowLosses = Callable[[Any, NDArray[Any]], Floats]


class ClassScore(NamedTuple):
    """One class's row in the tables of a report."""

    name: str
    n_rows: int
    recall: float
    precision: float
    #: How many of its rows were predicted as each of the classes shown.
    confusion_row: list[int]


class Scores(NamedTuple):
    """How good one set of predictions is."""

    n_rows: int
    accuracy: float
    #: The accuracy's 95% interval.
    interval: tuple[float, float]
    balanced_accuracy: float
    majority_accuracy: float
    #: The commonest classes, in the model's order, and how many others there are.
    classes: list[ClassScore]
    n_hidden: int


class CalibrationBin(NamedTuple):
    """Rows with similar probabilities: their mean, and how often the event occurred."""

    predicted: float
    observed: float
    #: The 95% interval of `observed`.
    low: float
    high: float


class Importances(NamedTuple):
    """The most important columns, each with its importance, highest first."""

    #: What shuffling a column costs: "log loss", "accuracy" or "R²". None if the values are the
    #: model's own weights.
    measure: str | None
    columns: list[tuple[str, float]]


class Bill(NamedTuple):
    """What a model's errors cost, if it was given the costs of the two kinds."""

    costs: Costs
    positive: str
    #: Each for 1,000 rows.
    model: float
    doing_nothing: float
    rules_alone: float | None


def price_errors(
    model: Any, labels: Longs, predicted: Longs, by_rules: Longs | None = None
) -> Bill | None:
    if not (costs := describe(model).costs):
        return None
    return Bill(
        costs,
        str(model.classes_[costs.positive]),
        costs.per_thousand(labels, predicted),
        costs.per_thousand(labels),
        None if by_rules is None else costs.per_thousand(labels, by_rules),
    )


def score_predictions(labels: Longs, predicted: Longs, names: list[Any]) -> Scores:
    """Score predictions. Both arrays have shape (n_rows,), and hold positions in `names`."""
    sizes, n_predicted = (np.bincount(codes, minlength=len(names)) for codes in (labels, predicted))
    n_correct = np.bincount(labels[labels == predicted], minlength=len(names))
    with np.errstate(invalid="ignore"):
        recalls, precisions = n_correct / sizes, n_correct / n_predicted
    shown = np.sort(np.argsort(-sizes, kind="stable")[:_MAX_CLASSES_SHOWN])
    classes = [
        ClassScore(
            str(names[label]),
            int(sizes[label]),
            recalls[label],
            precisions[label],
            np.bincount(predicted[labels == label], minlength=len(names))[shown].tolist(),
        )
        for label in shown
    ]
    n_rows = len(labels)
    return Scores(
        n_rows,
        float(accuracy(labels, predicted)),
        wilson_interval(labels == predicted),
        float(balanced_accuracy(labels, predicted)),
        sizes.max() / n_rows,
        classes,
        len(names) - len(shown),
    )


def calibration_bins(proba: Floats, occurred: Flags) -> list[CalibrationBin]:
    """Group the rows into bins of equal width in `proba`, merging those with few rows.

    Both arrays have shape (n_rows,): an event's probability, and whether it occurred.
    """
    bin_of_row = np.minimum(proba * _MAX_BINS, _MAX_BINS - 1).astype(int)
    groups, start = [], 0
    for stop in range(1, _MAX_BINS + 1):
        rows = (start <= bin_of_row) & (bin_of_row < stop)
        n_left = (bin_of_row >= stop).sum()
        if rows.any() and (min(rows.sum(), n_left) >= _MIN_BIN_ROWS or not n_left):
            groups.append(rows)
            start = stop
    return [
        CalibrationBin(proba[rows].mean(), occurred[rows].mean(), *wilson_interval(occurred[rows]))
        for rows in groups
    ]


def column_importances(model: Any, X: Any, y: NDArray[Any]) -> Importances | None:
    """Return permutation importances, or for a wide table the model's `feature_importances_`.

    Returns None if the table is wide and the model has none.
    """
    table = open_table(X)
    measure = None
    if table.n_columns <= _MAX_PERMUTED_COLUMNS:
        measure, row_losses = _choose_loss(model, y)
        losses = _permutation_importances(row_losses, X, y, table.n_columns)
        columns = np.argsort(-losses, kind="stable")[: np.count_nonzero(losses > 0)]
        weights = losses[columns]
    else:
        columns, weights = rank_importances(model)
        if not len(columns) or getattr(model, "n_features_in_", table.n_columns) != table.n_columns:
            return None
        weights = weights / weights.sum()
    names = table.names_or_defaults()
    top = zip(columns[:_MAX_COLUMNS_SHOWN].tolist(), weights.tolist(), strict=False)
    return Importances(measure, [(names[at], weight) for at, weight in top])


def _choose_loss(model: Any, y: NDArray[Any]) -> tuple[str, _RowLosses]:
    """The log loss if possible: where a class is rare, a change in accuracy is mostly noise."""
    about = describe(model)
    if about.classes is None:
        variance = y.var() or 1
        return "R²", lambda X, y: (np.ravel(model.predict(X)) - y) ** 2 / variance
    if not about.has_probabilities:
        return "accuracy", lambda X, y: (np.ravel(model.predict(X)) != y).astype(float)
    classes = model.classes_
    return "log loss", lambda X, y: log_losses(number_labels(y, classes)[0], model.predict_proba(X))


def _permutation_importances(losses: _RowLosses, X: Any, y: NDArray[Any], n_columns: int) -> Floats:
    """(n_columns,) The loss that shuffling each column adds; zero if that may be noise."""
    # scikit-learn's `permutation_importance` takes neither Polars frames nor sparse matrices.
    rng = np.random.default_rng(0)
    n_rows = min(_MAX_PERMUTED_PREDICTIONS // n_columns, 5000, 10 * len(y))
    # A short table is used several times, so that one unlucky shuffle counts for little.
    n_distinct, rows = min(n_rows, len(y)), np.resize(rng.permutation(len(y)), n_rows)
    X, y, order = take_rows(X, rows), y[rows], rng.permutation(n_rows)
    with warnings.catch_warnings():
        # Predicting the unshuffled table has already given these, with the true counts of rows.
        warnings.simplefilter("ignore", DataWarning)
        warnings.simplefilter("ignore", ConvergenceWarning)
        tables = (_permute_column(X, column, order) for column in range(n_columns))
        added = np.array([losses(table, y) for table in tables]) - losses(X, y)
    # A row's repeats are no further evidence, so the noise is that of their means.
    repeats = np.arange(n_rows) % n_distinct
    by_row = np.array([np.bincount(repeats, each) for each in added]) / np.bincount(repeats)
    noise = norm.isf(_NOISE_LEVEL / n_columns) * by_row.std(axis=1) / n_distinct**0.5
    return np.where((means := by_row.mean(axis=1)) > noise, means, 0)


def _permute_column(X: Any, column: int, order: Longs) -> Any:
    """Return a copy of `X` in which one column has its rows in `order`."""
    if sparse.issparse(X):
        return type(X)(_permute_column(X.toarray(), column, order))
    frame = nw.from_native(X, eager_only=True, pass_through=True)
    if isinstance(frame, nw.DataFrame):
        frame = nw.maybe_reset_index(frame)
        return frame.with_columns(nw.maybe_reset_index(frame[:, column][order])).to_native()
    array = X.copy() if isinstance(X, np.ndarray) else np.array(X, object)
    array[:, column] = array[order, column]
    return array


def wilson_interval(occurred: Flags) -> tuple[float, float]:
    """Return the 95% confidence interval of the share of true values."""
    low, high = binomtest(int(occurred.sum()), len(occurred)).proportion_ci(method="wilson")
    return float(low), float(high)
