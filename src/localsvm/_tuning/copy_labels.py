"""Lets a row that is a copy of training rows take their labels into account.

Copies are held out together, so the stages are weighed for rows that are new. But a table with many
copies will meet more of them, and their labels may say more than any model.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
from scipy import sparse

from localsvm._core import Targets
from localsvm._graph import Tensor, compact, look_up, softmax, where
from localsvm._table import (
    TrainingTable,
    bucket_keys,
    export_keys,
    find_keys,
    has_near_twin,
    repeats_by_chance,
    row_keys,
)
from localsvm._tuning.embedding import Embedding
from localsvm._tuning.staged_fit import StagedFit
from localsvm._typing import Floats, Ints, Longs

#: The values of `prior_rows` that are tried. At the last, the copies hardly count.
_PRIOR_ROWS = np.geomspace(0.02, 2000, 26)
#: The log-likelihood that the copies' labels must gain on the held-out rows.
_MIN_GAIN = 5.0
#: A row that chance would give this often may be met again without being the same case.
_CHANCE_COPIES = 0.02
#: If more rows than this have a near twin, chance would often give the others again too.
_MAX_TWIN_SHARE = 0.2
_ROWS_PER_PART = 50_000


@dataclass(frozen=True)
class CopyLabels:
    #: (n_rows,) each, in ascending order of `keys`: the training rows that chance would not repeat.
    keys: Floats
    labels: Ints
    #: (n_classes,)
    class_weights: Floats
    #: Beside a row's copies, the stages' probabilities count as this many rows.
    prior_rows: float

    @classmethod
    def fit(cls, table: TrainingTable, fit: StagedFit) -> Self | None:
        """None unless copies help the held-out rows beyond the stages' scores."""
        targets, (tested, logits) = fit.targets, fit.unseen
        # A copy counts as one row, which would overrule the user's weights.
        is_weighted = table.sample_weight is not None
        if is_weighted or targets.grouping.is_declared or not targets.grouping.matters:
            return None
        proba = softmax(logits - np.log(targets.task.class_weights))
        if _fit_prior_rows(tested, proba) is None:
            return None
        has_twin = has_near_twin(table.columns)
        if has_twin.mean() > _MAX_TWIN_SHARE:
            return None
        keys, columns = _encode(table, fit.embedding)
        is_by_chance = has_twin | repeats_by_chance(columns, np.arange(len(keys)), _CHANCE_COPIES)
        # A group of copies has the number of its first row.
        telling = np.flatnonzero(~is_by_chance[tested.grouping.groups])
        if (prior_rows := _fit_prior_rows(tested.take(telling), proba[telling])) is None:
            return None
        rows = np.flatnonzero(~is_by_chance)
        rows = rows[np.argsort(keys[rows], kind="stable")]
        return cls(keys[rows], targets.labels[rows], targets.task.class_weights, prior_rows)

    def adjust(self, matrix: Any, logits: Floats) -> Floats:
        """The logits of these encoded rows, once their copies in training have had their say."""
        first, stop = find_keys(self.keys, row_keys(matrix))
        copied, adjusted = np.flatnonzero(stop > first), logits.copy()
        counts = self._count_labels(first[copied], stop[copied])
        adjusted[copied] = self._lean(logits[copied], counts)
        return adjusted

    def export(self, matrix: Tensor, logits: Tensor) -> Tensor:
        """As `adjust`. The matrix must know its width."""
        buckets, (first, stop) = bucket_keys(self.keys)
        # Most rows have no copy but themselves, so there are few distinct counts.
        counts, kinds = np.unique(self._count_labels(first, stop), axis=0, return_inverse=True)
        found = look_up(export_keys(matrix, matrix.shape[1]), buckets, kinds.ravel(), -1)
        return where((found < 0).unsqueeze(1), logits, self._lean(logits, compact(counts)[found]))

    def _lean(self, logits: Floats, counts: Floats) -> Any:
        offsets = np.log(self.class_weights)
        return np.log(counts + self.prior_rows * softmax(logits - offsets) + 1e-300) + offsets

    def _count_labels(self, first: Longs, stop: Longs) -> Floats:
        """(len(first), n_classes) How often each label occurs in each of these ranges of `keys`."""
        starts = np.arange(len(self.class_weights)) * len(self.keys)
        before, after = (self._by_class.searchsorted(starts + at[:, None]) for at in (first, stop))
        return np.asarray(after - before, np.float64)

    @cached_property
    def _by_class(self) -> Longs:
        """label × n_rows + position, ascending. A class's rows in a range are consecutive."""
        return np.sort(self.labels.astype(np.int64) * len(self.keys) + np.arange(len(self.keys)))


def _encode(table: TrainingTable, embedding: Embedding) -> tuple[Floats, list[Any]]:
    """Each row's key, and the table's columns as far as their encoding tells values apart.

    Rare categories may share one encoding. Chance then repeats a key, though not the row.
    """
    parts = np.array_split(np.arange(table.n_rows), table.n_rows // _ROWS_PER_PART + 1)
    matrices = (embedding.transform(table.take(part)) for part in parts)
    if table.schema.sparse:
        return np.concatenate([*map(row_keys, matrices)]), table.columns
    sources = embedding.encoder.sources_
    factors = np.random.default_rng(0).uniform(1, 2, len(sources))
    by_source = sparse.csr_array((factors, (np.arange(len(sources)), sources)))
    keys, values = zip(*((row_keys(each), each @ by_source) for each in matrices), strict=True)
    return np.concatenate(keys), [*np.vstack(values).T]


def _fit_prior_rows(tested: Targets, proba: Floats) -> float | None:
    """The value under which each row's label is likeliest, given those of its other copies."""
    assert tested.grouping.groups is not None
    groups = np.unique(tested.grouping.groups, return_inverse=True)[1]
    with_label = np.unique(groups * proba.shape[1] + tested.labels, return_inverse=True)[1]
    n_others, n_agreeing = (np.bincount(each)[each] - 1 for each in (groups, with_label))
    own = proba[np.arange(len(proba)), tested.labels] + 1e-12
    shares = (n_agreeing + _PRIOR_ROWS[:, None] * own) / (n_others + _PRIOR_ROWS[:, None])
    gains = np.log(shares / own)
    best = gains.sum(axis=1).argmax()
    # Oversampling copies every class but that of most distinct rows, and new rows will not be so.
    commonest = np.bincount(tested.labels, 1 / (n_agreeing + 1), proba.shape[1]).argmax()
    gain = min(gains[best].sum(), gains[best, tested.labels == commonest].sum())
    return float(_PRIOR_ROWS[best]) if gain > _MIN_GAIN else None
