"""Picks columns of a sparse matrix in memory that follows its stored values, never its width.

SciPy's own ways, indexing by a list and converting to CSC, allocate an entry for every column.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from localsvm._typing import Longs


def stored_columns(matrix: Any) -> Longs:
    """The columns that have a stored value, ascending."""
    return np.unique(sparse.csr_array(matrix).indices).astype(np.int64)


def find_columns(listed: Longs, columns: NDArray[Any]) -> Longs:
    """The position of each of `columns` in `listed`, which ascends; -1 if it is not there."""
    positions = np.searchsorted(listed, columns)
    return np.where(np.append(listed, -1)[positions] == columns, positions, -1)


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
