"""Predicts a file batch by batch, and adds up how well the model does."""

import warnings
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import polars as pl
from numpy.typing import NDArray
from sklearn.base import is_regressor

from localsvm._core import Threshold, check_coverage, predict_with_intervals, split_threshold
from localsvm._estimators import describe
from localsvm._io.scoring_file import UNKNOWN_CLASS, UNLABELLED, ScoringBatch, ScoringData
from localsvm._io.target_column import TargetSummary
from localsvm._messages import plural, quote, quote_some, warn_of_data
from localsvm._table import UNSEEN, Schema, warn_of_unknown
from localsvm._typing import Floats
from localsvm.errors import DataWarning, InputError, UnseenCategoryWarning

#: A function that takes a batch's `X` and returns further output columns.
ExtraColumns = Callable[[Any], pl.DataFrame]


@dataclass
class PredictionCounts:
    """Running counts of rows: all, labelled, correct, and with a label unseen in training."""

    n_rows: int = 0
    n_labelled: int = 0
    n_correct: int = 0
    n_unknown_class: int = 0

    def add(self, predicted: NDArray[Any], truth: NDArray[Any]) -> None:
        """Count one batch.

        Both arrays have shape (n_rows,) and hold indices into `classes_`; `truth` is a
        `ScoringBatch.truth`.
        """
        self.n_rows += len(truth)
        self.n_labelled += int(np.sum(truth != UNLABELLED))
        self.n_correct += int(np.sum(truth == predicted))
        self.n_unknown_class += int(np.sum(truth == UNKNOWN_CLASS))

    def join(self, other: Any) -> Self:
        return replace(self, **{k: v + vars(other)[k] for k, v in self._counts().items()})

    def summarize(self) -> dict[str, Any]:
        """The counts, and the accuracy, which is None if no row has a label."""
        return self._counts() | {"accuracy": _share(self.n_correct, self.n_labelled)}

    def _counts(self) -> dict[str, Any]:
        return {name: count for name, count in vars(self).items() if name.startswith("n_")}


@dataclass(kw_only=True)
class ThresholdCounts(PredictionCounts):
    """Also counts labelled rows that are positive, that are predicted so, and that are both."""

    threshold: Threshold
    classes: NDArray[Any]
    n_positive: int = 0
    n_predicted_positive: int = 0
    n_true_positive: int = 0

    def add(self, predicted: NDArray[Any], truth: NDArray[Any]) -> None:
        super().add(predicted, truth)
        is_positive = truth == self.threshold.positive
        is_predicted = (predicted == self.threshold.positive) & (truth != UNLABELLED)
        self.n_positive += int(is_positive.sum())
        self.n_predicted_positive += int(is_predicted.sum())
        self.n_true_positive += int((is_positive & is_predicted).sum())

    def summarize(self) -> dict[str, Any]:
        """With the threshold, and the recall and the precision at it."""
        found = {
            "recall": _share(self.n_true_positive, self.n_positive),
            "precision": _share(self.n_true_positive, self.n_predicted_positive),
        }
        return super().summarize() | self.threshold.describe(self.classes) | found


def _share(part: int, whole: int) -> float | None:
    return part / whole if whole else None


@dataclass
class PredictionErrors:
    """Running sums over the rows that have a target."""

    n_rows: int = 0
    squared_error: float = 0.0
    absolute_error: float = 0.0
    #: Of the rows that got an interval: all, and those whose target it holds.
    n_intervals: int = 0
    n_covered: int = 0
    targets: TargetSummary = TargetSummary()  # noqa: RUF009

    def add(self, predicted: Floats, truth: Floats) -> None:
        """Count one batch. `predicted` is (n_rows, 1), or with the bounds (n_rows, 3)."""
        self.n_rows += len(truth)
        (values, *bounds), truth = predicted[~np.isnan(truth)].T, truth[~np.isnan(truth)]
        self.squared_error += float(np.sum((values - truth) ** 2))
        self.absolute_error += float(np.sum(abs(values - truth)))
        self.targets = self.targets.join(TargetSummary.of(truth))
        if bounds:
            self.n_intervals += len(truth)
            self.n_covered += int(np.sum((bounds[0] <= truth) & (truth <= bounds[1])))

    def join(self, other: Any) -> "PredictionErrors":
        sums = {k: v + vars(other)[k] for k, v in vars(self).items() if k != "targets"}
        return PredictionErrors(**sums, targets=self.targets.join(other.targets))

    def summarize(self) -> dict[str, Any]:
        """The counts of rows, and the scores; each is None if these rows cannot tell it."""
        n, variance = self.targets.n_rows, self.targets.deviation**2
        return {
            "n_rows": self.n_rows,
            "n_labelled": n,
            "rmse": (self.squared_error / n) ** 0.5 if n else None,
            "mae": self.absolute_error / n if n else None,
            "r2": 1 - self.squared_error / n / variance if variance else None,
            "coverage": self.n_covered / self.n_intervals if self.n_intervals else None,
        }


RunningScores = PredictionCounts | PredictionErrors


def start_scores(model: Any) -> RunningScores:
    if threshold := split_threshold(model)[1]:
        return ThresholdCounts(threshold=threshold, classes=model.classes_)
    return PredictionErrors() if is_regressor(model) else PredictionCounts()


def check_outputs(model: Any, proba: bool, interval: float | None) -> None:
    """Raise `InputError` unless the model gives the probabilities or intervals asked for."""
    if proba and is_regressor(model):
        raise InputError("This model predicts numbers, so it gives no probabilities")
    if proba and not hasattr(model, "predict_proba"):
        raise InputError(
            "This model gives no probabilities. A classifier does if fitted with --probability"
        )
    if interval is not None:
        check_coverage(interval)
        if not hasattr(model, "predict_interval"):
            raise InputError("Only a LocalSVR gives intervals; --model auto fits one to numbers")


def predict_batches(
    model: Any,
    data: ScoringData,
    scores: RunningScores,
    *,
    proba: bool = False,
    interval: float | None = None,
    extra: Sequence[ExtraColumns] = (),
) -> Iterator[pl.DataFrame]:
    """Yield a frame of output for each batch of `data`, and add the batch to `scores`.

    The columns are the kept ones, `prediction`, `probability_<class>` for each class if `proba`,
    `lower` and `upper` if `interval` gives a coverage, and then those that the `extra` functions
    return. Warnings about the data come once, at the end.
    """
    check_outputs(model, proba, interval)
    warning_counter = _DataWarningCounter(describe(model).schema)
    for batch in data.batches():
        with warnings.catch_warnings():
            # The model would warn for each batch; the user wants the count for the file.
            warnings.simplefilter("ignore", UnseenCategoryWarning)
            if is_regressor(model):
                predicted, columns = _predict_numbers(model, batch.X, interval)
            else:
                predicted, columns = _predict_classes(model, batch, proba)
            columns += [column for make in extra for column in make(batch.X)]
        warning_counter.add(batch.X)
        scores.add(predicted, batch.truth)
        if clashes := [column.name for column in columns if column.name in data.keep.values()]:
            raise InputError(f"Cannot keep {quote_some(clashes)}: the output has such a column")
        kept = [batch.rows.cells[source].alias(name) for source, name in data.keep.items()]
        yield pl.DataFrame([*kept, *columns])
    warning_counter.warn()
    if n_unknown := scores.summarize().get("n_unknown_class"):
        message = f"Counted as wrong: {plural(n_unknown, 'row')} with a label unseen in training."
        warn_of_data(message)


class _DataWarningCounter:
    """Counts unseen categories and rows without any value, to warn once for the whole file."""

    def __init__(self, schema: Schema | None) -> None:
        self._schema = schema
        self._n_unseen: Counter[str] = Counter()
        self._examples: dict[str, list[str]] = {}
        self._n_rows = self._n_empty = 0

    def add(self, X: Any) -> None:
        if (schema := self._schema) is None or not isinstance(X, pl.DataFrame) or schema.sparse:
            return
        self._n_rows += len(X)
        self._n_empty += X.select(pl.all_horizontal(pl.all().is_null()).sum()).item()
        names = [name for name in schema.used if schema[name].kind == "category"]
        with warnings.catch_warnings(action="ignore", category=DataWarning):  # The model warned.
            columns = schema.read(X, names)
        for name, codes in columns.items():
            if n_unseen := int(np.sum(codes == UNSEEN)):
                self._n_unseen[name] += n_unseen
                values = X[name].filter(codes == UNSEEN).unique(maintain_order=True)
                self._examples.setdefault(name, values.head(3).to_list())

    def warn(self) -> None:
        if self._n_empty:
            warn_of_data(
                f"Predicted {plural(self._n_empty, 'row')} without any value that the model uses."
            )
        found = [
            f"{plural(n_rows, 'row')} in column {quote(name)}, "
            f"such as {quote_some(self._examples[name])}"
            for name, n_rows in self._n_unseen.items()
            if self._schema and self._schema[name].is_surprised_by(n_rows, self._n_rows)
        ]
        if found:
            warn_of_unknown(found)


def _predict_numbers(model: Any, X: Any, interval: float | None) -> tuple[Floats, list[pl.Series]]:
    """Return the predictions and any bounds, both as an array and as the output columns."""
    found = predict_with_intervals(model, X, interval) if interval else model.predict(X)[:, None]
    return found, [*map(pl.Series, ["prediction", "lower", "upper"], found.T)]


def _predict_classes(
    model: Any, batch: ScoringBatch, proba: bool
) -> tuple[NDArray[Any], list[pl.Series]]:
    """Return the predicted indices into `classes_`, of shape (n_rows,), and the output columns."""
    classes, threshold, columns = model.classes_, split_threshold(model)[1], []
    if proba:
        probabilities = model.predict_proba(batch.X)
        columns = [
            pl.Series(f"probability_{c}", probabilities[:, index])
            for index, c in enumerate(classes)
        ]
    # Where the probabilities decide, one pass serves both.
    if proba and threshold is None:
        predicted = probabilities.argmax(axis=1)
    elif proba and threshold and threshold.is_probability:
        predicted = threshold.decide(probabilities)
    else:
        predicted = np.searchsorted(classes, model.predict(batch.X))
    return predicted, [pl.Series("prediction", classes.tolist()).gather(predicted), *columns]
