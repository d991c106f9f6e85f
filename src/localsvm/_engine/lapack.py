"""Calls SciPy's LAPACK from compiled code. Its Python wrappers would hold the GIL."""

import ctypes
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir

from localsvm._engine.jit import cython_address, inner, intrinsic
from localsvm._typing import Longs, Singles

#: The entries of the arguments' array. Each is zero-extended, so LAPACK may read it at any width.
_TRIANGLE, _SIZE, _N_SIDES, _STRIDE, _INFO = range(5)
_LOWER = ord("L")


class System(NamedTuple):
    """What `solve_positive` needs besides the matrix."""

    #: (n_sides, size), flattened: the right-hand sides.
    sides: Singles
    #: That of `sposv`. It differs between processes, so cached code must take it as an argument.
    address: int
    arguments: Longs


def make_system(n_values: int) -> System:
    address = cython_address("scipy.linalg.cython_lapack", "sposv")
    return System(np.empty(n_values, np.float32), address, np.zeros(_INFO + 1, np.int64))


def _in_order(at: Any, matrix: Any, sides: Any) -> list[Any]:
    """The arguments of `sposv`, all pointers. `at` gives that to an entry of the array."""
    size = at(_SIZE)
    return [at(_TRIANGLE), size, at(_N_SIDES), matrix, at(_STRIDE), sides, size, at(_INFO)]


def _generate_posv(builder: ir.IRBuilder, *values: Any) -> None:
    address, arguments, matrix, sides = values
    pointers = _in_order(lambda i: builder.gep(arguments, [address.type(i)]), matrix, sides)
    kind = ir.FunctionType(ir.VoidType(), [pointer.type for pointer in pointers])
    builder.call(builder.inttoptr(address, kind.as_pointer()), pointers)


def _call_posv(address: int, arguments: Longs, matrix: Singles, sides: Singles) -> None:
    pointers = _in_order(lambda i: arguments[i:].ctypes, matrix.ctypes, sides.ctypes)
    ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * len(pointers))(address)(*pointers)


_posv = intrinsic(_generate_posv, _call_posv)


@inner
def solve_positive(system: System, matrix: Singles, size: int, stride: int, n_sides: int) -> bool:
    """Overwrite `system.sides` with the solutions; return False if the matrix is not definite.

    `matrix` is (size, stride), flattened. Each row is read from the diagonal on, and destroyed.
    """
    arguments = system.arguments
    arguments[_TRIANGLE], arguments[_SIZE], arguments[_N_SIDES] = _LOWER, size, n_sides
    arguments[_STRIDE], arguments[_INFO] = stride, 0
    _posv((system.address, arguments, matrix, system.sides))
    return bool(arguments[_INFO] == 0)
