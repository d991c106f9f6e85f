"""How a table stands to the one that a model learned from: the same rows, or other values."""

import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any, NamedTuple

import numpy as np
from sklearn.pipeline import Pipeline

from localsvm._core import split_threshold
from localsvm._estimators import (
    describe,
    matrix_keys,
    validation_score,
)
from localsvm._messages import format_number
from localsvm._report.periods import Times, read_times
from localsvm._rule_svc import share_seen
from localsvm._table import (
    MISSING,
    UNSEEN,
    Column,
    Fingerprint,
    Schema,
    count_rows,
    find_moves,
    table_keys,
)
from localsvm.errors import DataWarning, InputError

#: With this share of training rows, a table's own figures are not the ones to lead with.
_TRAINING_SHARE = 0.5
_STANDARD_ERRORS = 4


class MovedColumn(NamedTuple):
    name: str
    #: Which of its rows the two shares count.
    rows: str
    before: float
    after: float


class Origin(NamedTuple):
    #: The share of the rows that the model learned from; None if it cannot tell.
    seen: float | None
    #: Whether they are mostly training rows; where it cannot tell, whether they are as many.
    is_training: bool
    #: As `validation_report_`, and at the threshold where the model file has that. May be empty.
    held_out: dict[str, Any]
    #: None if the columns could not be compared.
    moved: list[MovedColumn] | None
    #: Whether the model has a summary of its training columns, or would if it were fitted again.
    has_summary: bool
    could_have_summary: bool
    time: Times | None


def compare_with_training(model: Any, X: Any, notes: Mapping[str, Any], y: Any = None) -> Origin:
    """`notes` are those of the model's file, if any."""
    about = describe(model)
    seen = moved = time = None
    with warnings.catch_warnings(action="ignore", category=DataWarning):  # Predicting will warn.
        reader, rows = _find_reader(model, X)
        schema = describe(reader).schema
        compared = [name for name in schema.usual if _has_marks(schema, name)] if schema else []
        # The table may lack columns that no prediction needs.
        with suppress(InputError):
            seen = _share_seen(reader, rows, schema)
        if schema:
            time = read_times(rows, schema)
        if schema and compared:
            with suppress(InputError):
                moved = _list_moved(rows, schema, compared)
        if seen and _scores_clearly_worse(about.model, X, y, about.held_out):
            seen = 0.0  # The same cases, with other outcomes.
    is_training = notes.get("n_rows") == count_rows(X)
    if seen is not None:
        is_training = seen >= _TRAINING_SHARE
    held_out = {**about.held_out, **notes.get("at_threshold", {})}
    could_have = bool(schema and not schema.sparse)
    return Origin(seen, is_training, held_out, moved, bool(compared), could_have, time)


@contextmanager
def collect_warnings() -> Iterator[list[str]]:
    """Yields a list that afterwards has each distinct warning. They are then given as usual."""
    messages: list[str] = []
    try:
        with warnings.catch_warnings(record=True, action="always", category=UserWarning) as caught:
            yield messages
    finally:
        for message, each in {str(each.message): each for each in caught}.items():
            if issubclass(each.category, UserWarning):
                messages.append(message)
            warnings.warn_explicit(each.message, each.category, each.filename, each.lineno)


def _find_reader(model: Any, X: Any) -> tuple[Any, Any]:
    """The part of a model that knows its training rows, and `X` as that part is given it."""
    model = split_threshold(model)[0]
    if hasattr(model, "best_estimator_"):
        return _find_reader(model.best_estimator_, X)
    if not isinstance(model, Pipeline):
        return model, X
    if len(model) == 1 or describe(model).schema or not hasattr(model[:-1], "transform"):
        return _find_reader(model[0], X)
    return _find_reader(model[-1], model[:-1].transform(X))


def _share_seen(reader: Any, X: Any, schema: Schema | None) -> float | None:
    if not isinstance(fingerprint := getattr(reader, "_fingerprint", None), Fingerprint):
        # Released rule models know their rows only as the correction sees them.
        return share_seen(reader, X) if describe(reader).kind == "corrected rules" else None
    keys = table_keys(X, schema) if schema else matrix_keys(reader, X)
    seen = fingerprint.share_seen(keys)
    return seen if seen or fingerprint.by_chance < _TRAINING_SHARE else None


def _scores_clearly_worse(model: Any, X: Any, y: Any, held_out: Mapping[str, Any]) -> bool:
    """Than on held-out rows, as no model does on the outcomes that it learned."""
    if y is None or not held_out:
        return False
    luck = (1 / held_out["n_rows"] + 1 / len(y)) ** 0.5
    return bool(model.score(X, y) < validation_score(held_out) - _STANDARD_ERRORS * luck / 2)


def _has_marks(schema: Schema, name: str) -> bool:
    return name not in schema.left_out and schema.usual[name].n_counted > 0


def _list_moved(X: Any, schema: Schema, names: list[str]) -> list[MovedColumn]:
    values = schema.read(X, names)
    columns = {name: (schema.usual[name], values[name], schema[name].kind) for name in names}
    return [
        MovedColumn(name, _describe_mark(schema[name], mark), before, after)
        for name, mark, before, after in find_moves(columns)
    ]


def _describe_mark(column: Column, mark: float) -> str:
    if column.kind == "category":
        words = {MISSING: "missing", UNSEEN: "an unknown category"}
        return words.get(int(mark)) or f"“{column.categories[int(mark)]}”"
    if np.isnan(mark):
        return "missing"
    if column.kind == "boolean":
        return "true or false" if mark else "false"
    return f"at most {f'{mark:,.0f}' if mark.is_integer() else format_number(mark)}"
