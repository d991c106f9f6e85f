"""The kernels, as functions of a squared distance or of a dot product."""

from typing import NamedTuple

import numpy as np

from localsvm._engine.jit import inner, prefer_wide_vectors
from localsvm._typing import Singles

#: Kernel kinds. Model files hold these numbers.
LINEAR, POLY, RBF, LAPLACE, LAPLACE_L1, SIGMOID, GIVEN = range(7)
#: The kinds by scikit-learn's names. A function is `GIVEN` too; see `given.py`.
KERNEL_KINDS = {
    "linear": LINEAR,
    "poly": POLY,
    "rbf": RBF,
    "laplace": LAPLACE,
    "laplace_l1": LAPLACE_L1,
    "sigmoid": SIGMOID,
    "precomputed": GIVEN,
}

# The traits of the kinds. Other code asks for these, so that a new kernel need only be listed here.
#: Functions of a distance, whose values are at most 1.
RADIAL = (RBF, LAPLACE, LAPLACE_L1)
#: exp(-sqrt(gamma d²)), where the RBF kernel has exp(-gamma d²).
OF_ROOT = (LAPLACE, LAPLACE_L1)
#: The distance is the L1 distance. They take no sparse columns.
OF_L1_DISTANCE = (LAPLACE_L1,)
#: They depend on the origin, so rows may not be centred.
NEED_ORIGIN = (POLY, SIGMOID)
#: Their neighbours are not the Euclidean ones. The sigmoid kernel has no distance, and takes those.
OWN_NEIGHBORS = (POLY, LAPLACE_L1, GIVEN)
#: Only their values can tell whether they are positive definite.
MAY_BE_INDEFINITE = (SIGMOID, GIVEN)

_LOG2_E = 1.4426950408889634
#: Kernel values are clipped at 2 to this power. Smaller ones are negligible, and their products
#: would be subnormal numbers, which are slow.
_MIN_EXPONENT = np.float32(-80)
#: Enough for the highest degree allowed, 100.
_DEGREE_BITS = 7
#: Beyond this, tanh is 1 in float32.
_MAX_TANH_ARGUMENT = 9.0
# The Taylor series of 2**x, highest power first: within float32's rounding for |x| <= 1/2.
_EXP2_SERIES = tuple(
    np.float32(np.log(2) ** n / np.prod(range(1, n + 1))) for n in range(6, -1, -1)
)


class Kernel(NamedTuple):
    """A kernel's kind and parameters, as in LIBSVM.

    The linear kernel is computed as the polynomial one with these defaults. Its rows may be
    centred, which those of a polynomial kernel may not.
    """

    #: One of `KERNEL_KINDS`.
    kind: int
    gamma: float = 1.0
    degree: int = 1
    coef0: float = 0.0
    #: If positive, each neighbourhood gets its own gamma, `gamma / (2 d²)`, where d is this
    #: quantile of the distances between its rows.
    quantile: float = 0.0


#: For finding neighbours by the Euclidean distance.
EUCLIDEAN = Kernel(RBF)


@inner
def polynomial(kernel: Kernel, dot: float) -> float:
    """(gamma · dot + coef0) ** degree."""
    base, value = kernel.gamma * dot + kernel.coef0, 1.0
    for _ in range(kernel.degree):
        value *= base
    return value


@inner
def kernel_scale(kernel: Kernel, unit: float) -> float:
    """An upper bound on the kernel's values among rows whose norm is at most `unit`."""
    if kernel.kind in RADIAL or kernel.kind == SIGMOID:
        return 1.0
    if kernel.kind == GIVEN:
        return unit * unit
    return float((kernel.gamma * unit * unit + abs(kernel.coef0)) ** float(kernel.degree))


@inner
def apply_kernel(kernel: Kernel, unit: float, values: Singles) -> None:
    """Turn `values`, (n,), into kernel values divided by `kernel_scale`, in place.

    They are squared distances for a radial kernel and dot products otherwise, of rows that were
    divided by `unit`. Both divisions keep data of any scale within float32's range. A given
    kernel's values are final already.
    """
    prefer_wide_vectors(())
    scaled_gamma = kernel.gamma * unit * unit
    if kernel.kind in OF_ROOT:
        for t in range(len(values)):
            values[t] = np.sqrt(values[t])
        _decay(np.sqrt(scaled_gamma), values)
    elif kernel.kind == RBF:
        _decay(scaled_gamma, values)
    elif kernel.kind == SIGMOID:
        _squash(scaled_gamma, kernel.coef0, values)
    elif kernel.kind != GIVEN:
        _raise_to_degree(kernel, scaled_gamma, values)


@inner
def _squash(slope: float, offset: float, values: Singles) -> None:
    """Replace each value v by tanh(slope · v + offset)."""
    prefer_wide_vectors(())
    # `np.tanh` does not vectorise. For x / 8, five terms of Lambert's continued fraction are within
    # float32's rounding, and tanh 2x = 2 tanh x / (1 + tanh² x) leads back to x.
    for t in range(len(values)):
        x = slope * values[t] + offset
        x = x if x < _MAX_TANH_ARGUMENT else _MAX_TANH_ARGUMENT
        x = x if x > -_MAX_TANH_ARGUMENT else -_MAX_TANH_ARGUMENT
        square = x * x / 64
        above, below = x / 8 * (945 + square * (105 + square)), 945 + square * (420 + 15 * square)
        for _ in range(3):
            above, below = 2 * above * below, above * above + below * below
        values[t] = above / below


@inner
def _decay(rate: float, values: Singles) -> None:
    """Replace each value v by exp(-rate · v)."""
    prefer_wide_vectors(())
    c6, c5, c4, c3, c2, c1, c0 = _EXP2_SERIES
    factor = np.float32(-min(rate * _LOG2_E, 1e38))
    # `np.exp` does not vectorise; a series times a power of two, built from its bits, does.
    for t in range(len(values)):
        exponent = factor * values[t]
        exponent = exponent if exponent > _MIN_EXPONENT else _MIN_EXPONENT
        integer_part = np.rint(exponent)
        x = exponent - integer_part
        power = np.int32((np.int32(integer_part) + 127) << 23).view(np.float32)
        values[t] = power * ((((((c6 * x + c5) * x + c4) * x + c3) * x + c2) * x + c1) * x + c0)


@inner
def _raise_to_degree(kernel: Kernel, scaled_gamma: float, values: Singles) -> None:
    prefer_wide_vectors(())
    largest = scaled_gamma + abs(kernel.coef0)
    dot_factor, offset = np.float32(scaled_gamma / largest), np.float32(kernel.coef0 / largest)
    for t in range(len(values)):
        base, value = dot_factor * values[t] + offset, np.float32(1)
        # Repeated squaring over a fixed number of bits, so that the loop over t vectorises.
        for bit in range(_DEGREE_BITS - 1, -1, -1):
            value = value * value * (base if kernel.degree >> bit & 1 else np.float32(1))
        values[t] = value
