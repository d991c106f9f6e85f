"""Picks and numbers columns in memory that follows a sparse matrix's values, never its width.

SciPy's own ways, indexing by a list and converting to CSC, allocate an entry for every column.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from localsvm._typing import Floats, Longs


def stored_columns(matrix: Any) -> Longs:
    """The columns that have a stored value, ascending."""
    return np.unique(sparse.csr_array(matrix).indices).astype(np.int64)


def find_columns(listed: NDArray[Any], columns: NDArray[Any]) -> Longs:
    """The position of each of `columns` in `listed`, which ascends; -1 if it is not there."""
    positions = np.searchsorted(listed, columns)
    is_listed = (np.append(listed, -1)[positions] == columns) & (positions < len(listed))
    return np.where(is_listed, positions, -1)


def take_columns(matrix: Any, columns: Longs) -> Any:
    """`matrix[:, columns]` as a new CSR array. `columns` must ascend."""
    matrix = sparse.csr_array(matrix)
    positions = find_columns(columns, matrix.indices)
    kept = np.flatnonzero(positions >= 0)
    taken = sparse.csr_array(
        (matrix.data[kept], positions[kept], np.searchsorted(kept, matrix.indptr)),
        shape=(matrix.shape[0], len(columns)),
    )
    if max(taken.nnz, *taken.shape) <= np.iinfo(np.int32).max:
        # scikit-learn's trees take no wider indices.
        taken.indices, taken.indptr = sparse.safely_cast_index_arrays(taken)
    return taken


class CompactColumns(NamedTuple):
    """The columns that need an entry of their own in an array of weights or importances.

    A sparse matrix may have billions of columns that were empty in training. Nothing tells them
    apart, so only the first is listed, and it stands for them all. Of any other table, every
    column is listed.
    """

    #: The widths of the whole table, and of the whole encoded matrix.
    n_inputs: int
    n_outputs: int
    #: The listed columns of the table, and those of the encoded matrix. Both ascend.
    inputs: Longs
    outputs: Longs
    #: For each of `outputs`, its weight: the position in `inputs` of the column that it comes from,
    #: or beyond those, one of `parts`.
    sources: Longs
    #: The position in `inputs`, and in `outputs`, of the first empty column; None if there is none.
    stand_in: int | None = None
    #: What has a weight apart from its column's, as a date's weekday has: that column, and a name.
    parts: tuple[tuple[int, str], ...] = ()

    @property
    def n_weights(self) -> int:
        """The number of listed inputs and parts, up to the last that is used."""
        return int(self.sources.max()) + 1

    @property
    def n_entries(self) -> int:
        return len(self.inputs) + len(self.parts)

    def name_weight(self, weight: int, names: Sequence[str]) -> str:
        """`names` are those of all columns of the table."""
        if weight < len(self.inputs):
            return names[int(self.inputs[weight])]
        column, part = self.parts[weight - len(self.inputs)]
        return f"{names[column]} ({part})"

    def merge_parts(self, values: Floats) -> Floats:
        """From a value for each of `n_entries` to their sum for each of `inputs`."""
        merged = values[: len(self.inputs)].copy()
        for (column, _), value in zip(self.parts, values[len(self.inputs) :], strict=True):
            merged[column] += value
        return merged

    def take(self, matrix: Any) -> Any:
        """The listed columns of encoded training rows. No value is lost."""
        return take_columns(matrix, self.outputs) if sparse.issparse(matrix) else matrix

    def locate(self, columns: NDArray[Any]) -> Longs:
        """For these columns of the encoded matrix, their own or their stand-in's entry."""
        positions = find_columns(self.outputs, columns)
        if self.stand_in is not None:
            positions[positions < 0] = self.stand_in
        return positions

    def expand(self, values: Floats) -> Floats:
        """From a value for each of `inputs` to one for each column of the table."""
        if len(values) == self.n_inputs:
            return values
        # The pages of a large array of zeros take no memory until they are written to.
        expanded = np.zeros(self.n_inputs)
        if self.stand_in is not None and values[self.stand_in]:
            expanded[:] = values[self.stand_in]
        expanded[self.inputs] = values
        return expanded
