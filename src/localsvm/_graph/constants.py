"""Stores a large array in few bytes. A runtime unpacks it once, as it loads the graph.

An ONNX file is not compressed, and a table's columns mostly have few distinct values.
"""

from typing import Any

import numpy as np
from scipy import sparse

from localsvm._graph.tensor import Tensor, apply, constant
from localsvm.errors import InputError

#: A graph has only dense arrays, and one of more cells would take gigabytes.
MAX_CELLS = 1 << 28
_MIN_CELLS, _WORD_RANGE = 256, 1 << 31


def compact(array: Any) -> Tensor:
    """A constant with exactly these values, from an array or a sparse matrix."""
    if sparse.issparse(array):
        return _scatter(sparse.coo_array(array))
    if array.size < _MIN_CELLS:
        return constant(array)
    if array.dtype.kind == "i":
        narrow = np.result_type(np.min_scalar_type(array.min()), np.min_scalar_type(array.max()))
        return constant(array, narrow).astype(array.dtype)
    with np.errstate(over="ignore"):
        singles = array.astype(np.float32)
    stored = singles if np.array_equal(singles, array) else array
    return _pack(stored.reshape(len(array), -1)).reshape(*array.shape).astype(array.dtype)


def _pack(matrix: Any) -> Tensor:
    """Each cell's place among its column's distinct values becomes a digit of a 32-bit word."""
    words, levels, word_of_column, places = [], [], [], []
    place = _WORD_RANGE
    for column in matrix.T:
        distinct, digits = np.unique(column, return_inverse=True)
        if place * len(distinct) >= _WORD_RANGE:
            words.append(np.zeros(len(matrix), np.int32))
            place = 1
        words[-1] += place * digits.astype(np.int32)
        levels.append(distinct)
        word_of_column.append(len(words) - 1)
        places.append(place)
        place *= len(distinct)
    table, values = np.column_stack(words), np.concatenate(levels)
    if table.nbytes + values.nbytes >= matrix.nbytes:
        return constant(matrix)
    sizes = np.array([len(each) for each in levels])
    unpacked = compact(table)[..., np.array(word_of_column)] // np.array(places) % sizes
    return constant(values)[unpacked + (np.cumsum(sizes) - sizes)]


def _scatter(matrix: sparse.coo_array) -> Tensor:
    n_rows, width = matrix.shape
    if n_rows * width > MAX_CELLS:
        raise InputError(
            f"This model holds a sparse matrix of {n_rows:,} × {width:,}, which is too large for "
            "ONNX, whose arrays are dense."
        )
    zeros = apply("Expand", np.zeros(1, matrix.dtype), [n_rows * width])
    places = compact(matrix.row.astype(np.int64) * width + matrix.col)
    return apply("ScatterElements", zeros, places, compact(matrix.data)).reshape(n_rows, width)
