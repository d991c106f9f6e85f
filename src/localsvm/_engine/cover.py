"""A cover: which rows each local model trains on. `balls.py` and `cells.py` build one."""

from typing import NamedTuple

import numpy as np

from localsvm._engine.rows import IndexLists, Rows
from localsvm._typing import Ints


class Cover(NamedTuple):
    """The training rows of each local model, and the model responsible for each row."""

    #: For each model, its rows by distance from its centre. A ball's first row is its centre.
    neighborhoods: IndexLists
    #: (n_rows,) a model whose neighbourhood holds the row.
    model_of_row: Ints
    #: The centres of cells, one for each model. None for balls.
    centers: Rows | None = None

    @classmethod
    def single_model(cls, n_rows: int) -> "Cover":
        """One global model, with the rows in their own order."""
        return cls(IndexLists.from_table(np.arange(n_rows)[None]), np.zeros(n_rows, np.int32))

    @property
    def n_models(self) -> int:
        return self.neighborhoods.n_lists
