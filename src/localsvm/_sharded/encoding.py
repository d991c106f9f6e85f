"""From a raw table to the matrix that all shards of a model share."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from sklearn import config_context
from sklearn.preprocessing import MaxAbsScaler, MinMaxScaler, RobustScaler, StandardScaler

from localsvm._core import Layout
from localsvm._engine import Runner
from localsvm._table import Schema, TableEncoder
from localsvm._typing import Floats

SCALERS = (MaxAbsScaler, MinMaxScaler, RobustScaler, StandardScaler)


class Features(NamedTuple):
    schema: Schema
    #: Without one, the columns are numbers and are taken as they are.
    encoder: TableEncoder | None
    scalers: Sequence[Any]
    #: The metric: a factor for each column of the matrix.
    factors: Floats

    @property
    def width(self) -> int:
        return len(self.factors)

    def transform(self, X: Any) -> Floats:
        """A matrix of finite numbers."""
        matrix = self.encoder.transform(X) if self.encoder else read_matrix(self.schema, X)
        for scaler in self.scalers:
            with config_context(transform_output="default"):
                matrix = scaler.transform(matrix)
        return self.checked(matrix * self.factors)

    def checked(self, matrix: Floats) -> Floats:
        """A copy, or an error that names a column with NaN or infinity."""
        names = self.encoder.get_feature_names_out() if self.encoder else self.schema.names
        return Layout.plan(matrix).arrange(matrix, Runner(1), names).dense


def read_matrix(schema: Schema, X: Any) -> Floats:
    return np.column_stack(list(schema.read(X).values()))
