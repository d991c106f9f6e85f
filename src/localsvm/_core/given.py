"""Reads X for a kernel that the user gives: a matrix of its values, or a function."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from scipy.sparse import issparse

from localsvm._engine import (
    KERNEL_COST,
    GivenRows,
    Rows,
    Source,
    make_rows,
    positions_of,
    select_rows,
)
from localsvm._table import take_rows
from localsvm._typing import Floats, Longs
from localsvm.errors import DataWarning, InputError

#: The solver and the landmarks hold values in float32, and add them up.
_LARGEST_VALUE = 1e30
#: A function gives K(x, x) only within a square block. A larger one wastes more values.
_DIAGONAL_BLOCK = 64
#: The share of the largest value by which rounding may make K(x, z) and K(z, x) differ.
_ASYMMETRY = 1e-3


@dataclass(frozen=True, eq=False)
class Precomputed:
    """Each line of `matrix` holds a row's kernel values with all training rows."""

    matrix: Any
    cost: ClassVar[float] = KERNEL_COST

    def values(self, positions: Longs, training: Rows) -> Floats:
        columns = positions_of(training)  # Line by line is up to five times as fast as `np.ix_`.
        return _checked(np.array([self.matrix[line].take(columns) for line in positions]))


@dataclass(frozen=True, eq=False)
class Computed:
    """`X` may hold anything, and `function` gets parts of it in the same kind of container."""

    function: Callable[[Any, Any], Any]
    X: Any
    #: About that of an RBF kernel in NumPy. The choice of a model must not depend on the clock.
    cost: ClassVar[float] = 500

    def values(self, positions: Longs, training: Rows) -> Floats:
        assert isinstance(training, GivenRows)
        assert isinstance(training.source, Computed)
        others = positions_of(training)
        values = self.function(take_rows(self.X, positions), take_rows(training.source.X, others))
        try:
            values = np.asarray(values.toarray() if issparse(values) else values, np.float64)
        except (TypeError, ValueError) as error:
            raise InputError(
                f"The kernel function must return a matrix of numbers: {error}"
            ) from None
        if values.shape != (expected := (len(positions), len(others))):
            raise InputError(
                f"The kernel function returned shape {values.shape}, not {expected}. kernel(A, B) "
                "must give a value for each row of A with each row of B, where both are any parts "
                "of X."
            )
        return _checked(values)


def _checked(values: Any) -> Floats:
    if not -_LARGEST_VALUE <= values.min() <= values.max() <= _LARGEST_VALUE:
        if np.isnan(values).any():
            raise InputError("The kernel gave NaN. Look for missing values in X, or for 0 / 0.")
        raise InputError(
            f"The kernel gave {abs(values).max():g}, which is too large. Scale it down."
        )
    return np.asarray(values, np.float64)


def given_queries(kernel: Any, X: Any, positions: Longs) -> GivenRows:
    """These rows of X, for "precomputed" or a function."""
    source: Source = Computed(kernel, X) if callable(kernel) else Precomputed(X)
    return GivenRows.of(make_rows(np.column_stack([positions, np.zeros(len(positions))])), source)


def given_training(kernel: Any, X: Any, positions: Longs) -> GivenRows:
    """As `given_queries`, but each row has its K(x, x)."""
    if not callable(kernel) and X.shape[0] != X.shape[1]:
        raise InputError(
            f"With kernel='precomputed', X must be the square matrix of the kernel's values among "
            f"the training rows, but it has shape {X.shape}."
        )
    rows = given_queries(kernel, X, positions)
    spread_out = np.arange(0, len(positions), len(positions) // _DIAGONAL_BLOCK + 1)
    _warn_unless_kernel(_among(rows, spread_out))
    return GivenRows.of(make_rows(np.column_stack([positions, own_values(rows)])), rows.source)


def own_values(rows: GivenRows) -> Floats:
    """(n_rows,) K(x, x). A precomputed matrix has that only for training rows."""
    every = np.arange(len(rows.dense))
    blocks = np.split(every, every[_DIAGONAL_BLOCK::_DIAGONAL_BLOCK])
    return np.concatenate([_among(rows, block).diagonal().copy() for block in blocks])


def _among(rows: GivenRows, chosen: Longs) -> Floats:
    return rows.source.values(positions_of(some := select_rows(rows, chosen)), some)


def _warn_unless_kernel(values: Floats) -> None:
    """`SVC` takes such values too, and silently learns little from them."""
    if abs(values - values.T).max() > _ASYMMETRY * abs(values).max():
        message = "The kernel is not symmetric: K(x, z) differs from K(z, x)."
    elif values.diagonal().max() < _ASYMMETRY * values.mean() and values.mean() > 0:
        message = "The kernel looks like a distance. It should be largest for rows that are alike."
    else:
        return
    warnings.warn(message, DataWarning, stacklevel=5)


def without_matrix(rows: Rows) -> Rows:
    """Training rows that will meet only queries, which bring their own precomputed values."""
    if isinstance(rows, GivenRows) and isinstance(rows.source, Precomputed):
        return Rows(*rows)
    return rows
