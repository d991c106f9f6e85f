"""From a raw table to the matrix that all shards of a model share."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from sklearn.preprocessing import MaxAbsScaler, MinMaxScaler, RobustScaler, StandardScaler

from localsvm._core import Layout, read_floats, require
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
            matrix = scaler.transform(matrix)
        return self.checked(matrix * self.factors)

    def checked(self, matrix: Floats) -> Floats:
        names = self.encoder.get_feature_names_out() if self.encoder else self.schema.names
        return Layout.plan(matrix).arrange(matrix, Runner(1), names).dense

    @classmethod
    def read(cls, state: dict[str, Any]) -> "Features":
        schema, encoder, scalers = state["schema"], state["encoder"], list(state["scalers"])
        require(isinstance(schema, Schema) and isinstance(encoder, TableEncoder | None), "parts")
        width = len(encoder.sources_) if encoder else len(schema.used)
        require(all(isinstance(s, SCALERS) and s.n_features_in_ == width for s in scalers), "parts")
        return cls(schema, encoder, scalers, read_floats(state["factors"], width))


def read_matrix(schema: Schema, X: Any) -> Floats:
    return np.column_stack(list(schema.read(X).values()))
