"""The rows that an explained row is compared with, taken from what a fitted model holds."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse

from localsvm._core import LocalPredictor
from localsvm._engine import select_rows, sparse_part
from localsvm._table import Grouping, TrainingTable
from localsvm._tuning.embedding import Embedding
from localsvm._typing import Floats, Longs

#: Time grows with the rows times their columns. A wide table gets fewer rows, to stay near this.
_MAX_VALUES, _MIN_ROWS, _MAX_ROWS = 2048, 8, 48
#: The rows are chosen among this many times as many.
_CANDIDATES_PER_ROW = 15


def choose_background(
    embedding: Embedding, predictor: LocalPredictor | None, score: Callable[[Any], Floats]
) -> Any:
    """A few embedded rows, as an array or a CSR matrix. They depend on the model alone.

    They are the predictor's training rows, spread evenly over the scores: the mean score of so
    few random rows would be far from the table's. Trees hold no rows, and get typical ones.
    """
    if predictor is None:
        return _typical_rows(embedding)
    rows = predictor.rows
    if embedding.encoder.schema_.sparse:
        n_columns = (int(np.count_nonzero(rows.dense)) + len(rows.values)) // len(rows.dense)
    else:
        n_columns = len(embedding.encoder.schema_.used)
    count = _count_rows(n_columns)
    drawn = np.random.default_rng(0).permutation(len(rows.dense))[: _CANDIDATES_PER_ROW * count]
    candidates = _stored_rows(predictor, drawn)
    scores = score(candidates)
    leads = scores.max(axis=1) - (scores.mean(axis=1) if scores.shape[1] > 1 else 0)
    order = np.lexsort((leads, scores.argmax(axis=1)))
    # A short table's rows repeat, which gives each of them several orders of the columns.
    chosen = candidates[order[(2 * np.arange(count) + 1) * len(order) // (2 * count)]]
    return sparse.csr_array(chosen) if embedding.encoder.schema_.sparse else chosen


def _count_rows(n_columns: int) -> int:
    return int(np.clip(_MAX_VALUES // max(n_columns, 1), _MIN_ROWS, _MAX_ROWS))


def _stored_rows(predictor: LocalPredictor, chosen: Longs) -> Any:
    """These rows of the predictor, as they were before its layout arranged them."""
    layout, rows = predictor.layout, select_rows(predictor.rows, chosen)
    if layout.is_dense:
        return rows.dense
    parts = sparse.hstack([sparse.csr_array(rows.dense), sparse_part(rows)[:, :-1]], format="coo")
    columns = np.append(layout.dense, layout.sparse)[parts.col]
    return sparse.csr_array((parts.data, (parts.row, columns)), (len(chosen), layout.n_features))


def _typical_rows(embedding: Embedding) -> Any:
    """Median numbers and dates, every category equally often, and no text. If sparse, zeros."""
    encoder, rng = embedding.encoder, np.random.default_rng(0)
    schema = encoder.schema_
    if schema.sparse:
        return sparse.csr_array((_MIN_ROWS, encoder.compact_columns().n_outputs))
    count = _count_rows(len(schema.used))
    # Every cell starts as missing, in the form that its kind of column has once it is read.
    values = schema.read(dict.fromkeys(schema.used))
    values = {name: missing[np.zeros(count, np.intp)] for name, missing in values.items()}
    for column, median in zip(
        encoder._number_columns(), encoder._numbers.scaling.fill, strict=True
    ):
        values[column.name] = np.full(count, median)
    for name in schema.used:
        if n_categories := len(schema[name].categories):
            values[name] = np.resize(rng.permutation(n_categories), count)[rng.permutation(count)]
    return embedding.transform(TrainingTable(schema, values, count, Grouping()))
