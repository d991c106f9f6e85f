"""Checks for arrays that come out of a model file."""

import numpy as np


def check_values(array: object, dtype: type, *shape: int | None) -> None:
    """Require finite values of this dtype and shape; None allows any length."""
    if not (
        isinstance(array, np.ndarray)
        and array.dtype == dtype
        and array.ndim == len(shape)
        and all(wanted in (None, size) for wanted, size in zip(shape, array.shape, strict=True))
        and np.isfinite(array).all()
    ):
        raise ValueError("an array of the table's encoding has the wrong type, shape or values")


def check_indices(array: object, start: int, stop: int) -> None:
    check_values(array, np.int64, None)
    indices = np.asarray(array)
    if np.any((indices < start) | (indices >= stop)):
        raise ValueError("an index of the table's encoding is out of range")


def check_divisors(array: object, length: int) -> None:
    check_values(array, np.float64, length)
    if np.any(np.asarray(array) <= 0):
        raise ValueError("a column's scale is not positive")
