"""Predicts a file batch by batch, and scores the predictions."""

import warnings
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray
from sklearn.base import is_regressor

from localsvm._core import check_coverage, predict_with_intervals, split_threshold
from localsvm._io.running_scores import RunningScores
from localsvm._io.scoring import ScoringBatch, ScoringData, find_schema
from localsvm._messages import plural, quote, quote_some
from localsvm._table import UNSEEN, Schema, warn_of_data, warn_of_unknown
from localsvm._typing import Floats
from localsvm.errors import DataWarning, InputError, UnseenCategoryWarning

#: A function that takes a batch's `X` and returns further output columns.
ExtraColumns = Callable[[Any], pl.DataFrame]


def check_outputs(model: Any, proba: bool, interval: float | None) -> None:
    """Raise `InputError` unless the model gives the probabilities or intervals asked for."""
    if proba and is_regressor(model):
        raise InputError("This model predicts numbers, so it gives no probabilities")
    if proba and not hasattr(model, "predict_proba"):
        raise InputError("This model gives no probabilities; fit it again with --probability")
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
    warning_counter = _DataWarningCounter(find_schema(model))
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
