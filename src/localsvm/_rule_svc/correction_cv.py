"""Cross-validates the correction: scores some of its training rows by models that left them out."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from localsvm._core import Dataset, LocalModelParams, Splitter, train_hinge
from localsvm._engine import IndexLists, Runner, Samples, find_neighbors, score_models, select_rows
from localsvm._rule_svc.scores import CorrectedScores, fit_stacking_weights
from localsvm._rule_svc.weak_spots import RuledRows
from localsvm._typing import Floats, Ints, Longs

#: Above this many distinct rows, the correction is solved on a cover of neighbourhoods.
MAX_GLOBAL_ROWS = 8000
NEIGHBORHOOD_SIZES = (500, 2000)

# A local correction is validated on this many neighbourhoods, on a third of their innermost rows.
_N_CENTERS, _N_INNER = 48, 250
_MAX_TEST_ROWS_PER_FOLD = 4000


class CorrectionCVResult(NamedTuple):
    #: The held-out rows' scores and true classes.
    scores: CorrectedScores
    labels: Longs
    #: (n_classes,) Already a factor in `scores.corrections`.
    svm_weight: Floats


class _Folds(NamedTuple):
    #: (n_models, k) Distinct rows, nearest first.
    neighborhoods: Ints
    #: For each model, the input rows that it leaves out.
    test_rows: list[Longs]


@dataclass(frozen=True)
class CorrectionCV:
    #: With its duplicates merged; `table` has the same rows before that.
    data: Dataset
    table: RuledRows
    seed: int
    runner: Runner

    @property
    def is_local(self) -> bool:
        return self.data.n_rows > MAX_GLOBAL_ROWS

    def evaluate(self, params: LocalModelParams) -> CorrectionCVResult:
        """Train each fold's model and score its test rows, which are the same for any `params`."""
        data, n_classes, test_rows = self.data, self.data.task.n_classes, self._folds.test_rows
        kernel, scheme = params.make_kernel(), params.make_scheme(n_classes)
        training, lists = self._training_lists(params.n_neighbors)
        models = train_hinge(training, lists, params, self.runner).models

        rows = np.concatenate(test_rows)
        model_of_row = np.repeat(np.arange(len(test_rows)), list(map(len, test_rows)))[:, None]
        queries = select_rows(data.rows, data.samples.rows[data.sample_of_input[rows]])
        outputs = score_models(
            models, data.rows, kernel, scheme, queries, model_of_row, self.runner
        )

        fired, rule_prediction, labels = (column[rows] for column in self.table[1:])
        rule_weight = svm_weight = np.ones(n_classes)
        if params.loss != "correction":
            rule_weight, svm_weight = fit_stacking_weights(outputs, rule_prediction, labels)
        scores = CorrectedScores(fired, rule_prediction, svm_weight * outputs, rule_weight)
        return CorrectionCVResult(scores, labels, svm_weight)

    def _training_lists(self, k: int) -> tuple[Dataset, IndexLists]:
        """Each model's own copy of its samples, less the weight of the rows that it leaves out."""
        data, (neighborhoods, test_rows) = self.data, self._folds
        lists, parts = data.list_samples(IndexLists.from_table(neighborhoods[:, :k])), []
        for members, rows in zip(
            np.split(lists.members, lists.starts[1:-1]), test_rows, strict=True
        ):
            left_out = np.sort(data.sample_of_input[rows])
            n_left_out = left_out.searchsorted(members, "right") - left_out.searchsorted(members)
            weights = data.samples.weights[members] - n_left_out
            parts.append((members[weights > 0], weights[weights > 0]))
        members, weights = map(np.concatenate, zip(*parts, strict=True))
        assert data.rule_prediction is not None
        copies = replace(
            data,
            samples=Samples(data.samples.rows[members], data.samples.labels[members], weights),
            rule_prediction=data.rule_prediction[members],
        )
        starts = np.cumsum([0, *(len(kept) for kept, _ in parts)])
        return copies, IndexLists(starts, np.arange(starts[-1], dtype=np.int32))

    @cached_property
    def _folds(self) -> _Folds:
        data, n_input = self.data, len(self.table.labels)
        if not self.is_local:
            parts = Splitter.shuffled(n_input, self.seed).deal(4 if data.n_rows > 1000 else 6)
            everything = np.tile(np.arange(data.n_rows, dtype=np.int32), (len(parts), 1))
            return _Folds(everything, [rows[:_MAX_TEST_ROWS_PER_FOLD] for rows in parts])
        rng, distinct = np.random.default_rng(self.seed), data.samples.rows[data.sample_of_input]
        centers, k = distinct[rng.integers(n_input, size=_N_CENTERS)], max(NEIGHBORHOOD_SIZES)
        _, nearest = find_neighbors(data.index(self.runner), data.rows, k, self.runner, centers)
        # Only inner rows are scored, as only they would be routed to such a model.
        inner = (np.isin(distinct, rows[:_N_INNER], kind="table") for rows in nearest)
        return _Folds(
            nearest, [rng.permutation(np.flatnonzero(each))[: _N_INNER // 3] for each in inner]
        )
