"""From a raw table to the matrix that the kernels see: an encoding, and column weights."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from localsvm._core import Dataset, Layout, Targets
from localsvm._engine import Runner
from localsvm._graph import Tensor, compact
from localsvm._table import (
    GraphTable,
    TableEncoder,
    TrainingTable,
    count_rows,
    export_encoding,
    group_columns,
    take_rows,
)
from localsvm._tuning.stage_fitting import TrainingSet
from localsvm._typing import Floats, Ints, Longs

_CELLS_PER_PART = 1 << 24


class Embedding(NamedTuple):
    encoder: TableEncoder
    #: One for each of the encoder's compact inputs and parts, up to the last that is used.
    weights: Floats

    @property
    def factors(self) -> Floats:
        """The weight of each compact output: for a dense table, of each column of the matrix."""
        return self.weights[self.encoder.compact_columns().sources]

    def column_groups(self, layout: Layout) -> Longs:
        """As `group_columns`, for the dense columns."""
        is_sparse = self.encoder.schema_.sparse
        return np.arange(len(layout.dense)) if is_sparse else group_columns(self.encoder)

    def make_training_set(self, matrix: Any, targets: Targets, runner: Runner) -> TrainingSet:
        """Of rows that are embedded already."""
        data = Dataset.from_matrix(matrix, targets, runner)
        return TrainingSet(data, self.column_groups(data.layout), runner)

    def transform(self, X: Any) -> Any:
        return self.weigh(self.encoder.transform(X))

    def export(self, table: GraphTable) -> Tensor:
        """As `transform`."""
        columns = self.encoder.compact_columns()
        factors = self.weights[columns.sources[columns.locate(np.arange(columns.n_outputs))]]
        weighted: Tensor = export_encoding(self.encoder, table) * compact(factors)
        return weighted.of_width(columns.n_outputs)

    def transform_in_parts(self, X: Any) -> Iterator[Any]:
        """As `transform`, in bounded memory however long the table is."""
        n = count_rows(X)
        size = _CELLS_PER_PART // self.encoder.compact_columns().n_outputs + 1
        if n <= size or sparse.issparse(X):
            yield self.transform(X)
            return
        for start in range(0, n, size):
            yield self.transform(take_rows(X, slice(start, start + size)))

    def transform_training(
        self, table: TrainingTable, labels: Ints, as_new: Longs | None = None
    ) -> Any:
        """As `transform` for the training table, where no row's encoding may reveal its label.

        The rows `as_new` are encoded as new rows would be: their labels affect no row.
        """
        is_known = np.ones(len(labels), np.bool_)
        is_known[[] if as_new is None else as_new] = False
        [matrix] = self.encoder.transform_folds(table, labels, [is_known])
        return self.weigh(matrix)

    def weigh(self, matrix: Any) -> Any:
        """Apply the weights, in place, to the encoder's output."""
        if not sparse.issparse(matrix):
            matrix *= self.factors
            return matrix
        columns = self.encoder.compact_columns()
        matrix.data *= self.weights[columns.sources[columns.locate(matrix.indices)]]
        return matrix
