"""Shapley values for the columns of a raw table, of any model that scores its embedding."""

from collections.abc import Callable
from functools import partial
from typing import Any, Self

import numpy as np
from scipy import sparse

from localsvm._core import LocalPredictor, shapley_values
from localsvm._engine import select_rows, sparse_part
from localsvm._table import stored_columns, take_columns
from localsvm._tuning.embedding import Embedding
from localsvm._typing import Floats, Longs

#: From scores, (n_rows, n_classes), to the one number for each row that is to be explained.
Output = Callable[[Floats], Floats]
#: Time grows with the rows times their columns. A wide table gets fewer rows, to stay near this.
_MAX_VALUES, _MIN_ROWS, _MAX_ROWS = 960, 8, 48
#: The rows are chosen among this many times as many.
_CANDIDATES_PER_ROW = 15
MAX_CANDIDATES = _CANDIDATES_PER_ROW * _MAX_ROWS


class Explainer:
    """Shares a model's output among the input columns.

    Each embedded column comes from one input column, so rows are mixed after they are embedded.
    `score` takes an embedded array or CSR matrix, and gives (n_rows, n_classes).
    """

    def __init__(
        self, embedding: Embedding, background: Any, score: Callable[[Any], Floats]
    ) -> None:
        self._score, self._columns = score, embedding.encoder.compact_columns()
        self._sources = None if embedding.encoder.schema_.sparse else embedding.encoder.sources_
        self.background = background

    @classmethod
    def of_predictor(
        cls, embedding: Embedding, predictor: LocalPredictor, score: Callable[[Any], Floats]
    ) -> Self:
        """With a background from the training rows that `predictor` holds."""
        return cls(
            embedding, choose_background(embedding, _draw_candidates(predictor), score), score
        )

    def contributions(self, row: Any, output: Output) -> sparse.csr_array:
        """(1, n_inputs + 1) For one embedded row, (1, width), with the baseline last."""
        rows, score = (row, self.background), self._score
        if (sources := self._sources) is None:
            # Only the columns in which these rows have values can matter.
            stored = np.union1d(*map(stored_columns, rows))
            rows = (take_columns(row, stored).toarray(), take_columns(rows[1], stored).toarray())
            sources, score = self._sparse_sources(stored), partial(self._score_sparse, stored)
        inputs, groups = np.unique(sources, return_inverse=True)
        values = shapley_values(lambda mixed: output(score(mixed)), rows[0][0], rows[1], groups)
        n_inputs = self._columns.n_inputs
        parts = (values, np.append(inputs, n_inputs), [0, len(values)])
        return sparse.csr_array(parts, shape=(1, n_inputs + 1))

    def _sparse_sources(self, outputs: Longs) -> Longs:
        """A column keeps its position. The indicators of missing values come after all those."""
        columns = self._columns
        listed = columns.inputs[columns.sources[columns.locate(outputs)]]
        return np.where(outputs < columns.n_inputs, outputs, listed)

    def _score_sparse(self, stored: Longs, values: Floats) -> Floats:
        """Score the rows that have these `values` in the columns `stored`, and zeros elsewhere."""
        narrow, shape = sparse.csr_array(values), (len(values), self._columns.n_outputs)
        return self._score(
            sparse.csr_array((narrow.data, stored[narrow.indices], narrow.indptr), shape=shape)
        )


def _draw_candidates(predictor: LocalPredictor) -> Any:
    """Some of its training rows, in a fixed random order, for `choose_background`."""
    order = np.random.default_rng(0).permutation(len(predictor.rows.dense))
    return _stored_rows(predictor, order[:MAX_CANDIDATES])


def choose_background(embedding: Embedding, candidates: Any, score: Callable[[Any], Floats]) -> Any:
    """The rows that an explained one is compared with: a few of these, which are in random order.

    They are spread evenly over the scores: the mean score of so few random rows would be far from
    the table's.
    """
    if embedding.encoder.schema_.sparse:
        candidates = sparse.csr_array(candidates)
        n_columns = candidates.count_nonzero() // candidates.shape[0]
    else:
        n_columns = len(embedding.encoder.schema_.used)
    count = int(np.clip(_MAX_VALUES // max(n_columns, 1), _MIN_ROWS, _MAX_ROWS))
    scores = score(candidates := candidates[: _CANDIDATES_PER_ROW * count])
    leads = scores.max(axis=1) - (scores.mean(axis=1) if scores.shape[1] > 1 else 0)
    order = np.lexsort((leads, scores.argmax(axis=1)))
    # A short table's rows repeat, which gives each of them several orders of the columns.
    return candidates[order[(2 * np.arange(count) + 1) * len(order) // (2 * count)]]


def _stored_rows(predictor: LocalPredictor, chosen: Longs) -> Any:
    """These rows of the predictor, as they were before its layout arranged them."""
    layout, rows = predictor.layout, select_rows(predictor.rows, chosen)
    if layout.is_dense:
        return rows.dense
    parts = sparse.hstack([sparse.csr_array(rows.dense), sparse_part(rows)[:, :-1]], format="coo")
    columns = np.append(layout.dense, layout.sparse)[parts.col]
    return sparse.csr_array((parts.data, (parts.row, columns)), (len(chosen), layout.n_features))
