"""The rows that an explained row is compared with."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse

from localsvm._core import LocalPredictor
from localsvm._engine import select_rows, sparse_part
from localsvm._tuning.embedding import Embedding
from localsvm._typing import Floats, Longs

#: Time grows with the rows times their columns. A wide table gets fewer rows, to stay near this.
_MAX_VALUES, _MIN_ROWS, _MAX_ROWS = 2048, 8, 48
#: The rows are chosen among this many times as many.
_CANDIDATES_PER_ROW = 15
MAX_CANDIDATES = _CANDIDATES_PER_ROW * _MAX_ROWS


def draw_candidates(predictor: LocalPredictor) -> Any:
    """Some of its training rows, in a fixed random order, for `choose_background`."""
    order = np.random.default_rng(0).permutation(len(predictor.rows.dense))
    return _stored_rows(predictor, order[:MAX_CANDIDATES])


def choose_background(embedding: Embedding, candidates: Any, score: Callable[[Any], Floats]) -> Any:
    """A few of these embedded rows, which are in random order, as an array or a CSR matrix.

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
