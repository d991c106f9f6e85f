"""The kernels, as functions of a squared distance or of a dot product."""

from typing import NamedTuple

import numpy as np

from localsvm._engine.jit import inner
from localsvm._typing import Singles

#: From `RBF` on, kernels are functions of distance. `LAPLACE` is exp(-sqrt(gamma d²)).
LINEAR, POLY, RBF, LAPLACE = range(4)
KINDS = {"linear": LINEAR, "poly": POLY, "rbf": RBF}

_LOG2_E = 1.4426950408889634
# Smaller kernel values count for nothing, and their products would be slow subnormal numbers.
_MIN_EXPONENT = np.float32(-80)
# The Taylor series of 2**x, highest power first: within float32's rounding for |x| <= 1/2.
_EXP2_SERIES = tuple(
    np.float32(np.log(2) ** n / np.prod(range(1, n + 1))) for n in range(6, -1, -1)
)


class Kernel(NamedTuple):
    """The linear kernel is the polynomial one with the default numbers, but may be centred."""

    kind: int
    gamma: float = 1.0
    degree: int = 1
    coef0: float = 0.0
    #: If positive, a neighbourhood's width is `gamma / (2 d²)`, d this quantile of its distances.
    quantile: float = 0.0


@inner
def polynomial(kernel: Kernel, dot: float) -> float:
    base, value = kernel.gamma * dot + kernel.coef0, 1.0
    for _ in range(kernel.degree):
        value *= base
    return value


@inner
def kernel_scale(kernel: Kernel, unit: float) -> float:
    """The largest kernel value among rows no longer than `unit`."""
    if kernel.kind >= RBF:
        return 1.0
    return float((kernel.gamma * unit * unit + abs(kernel.coef0)) ** float(kernel.degree))


@inner
def apply_kernel(kernel: Kernel, unit: float, pairwise: Singles, out: Singles) -> None:
    """Turn products of rows measured in `unit`s into kernel values over `kernel_scale`.

    Relative values keep any scale of data within float32's range.
    """
    scaled_gamma = kernel.gamma * unit * unit
    if kernel.kind >= RBF:
        c6, c5, c4, c3, c2, c1, c0 = _EXP2_SERIES
        # `np.exp` does not vectorise; a series times a power of two, built from its bits, does.
        is_laplace = kernel.kind == LAPLACE
        rate = np.float32(
            -min((np.sqrt(scaled_gamma) if is_laplace else scaled_gamma) * _LOG2_E, 1e38)
        )
        for t in range(len(out) if is_laplace else 0):
            out[t] = rate * np.sqrt(pairwise[t])
        for t in range(0 if is_laplace else len(out)):
            out[t] = rate * pairwise[t]
        for t in range(len(out)):
            exponent = out[t]
            exponent = exponent if exponent > _MIN_EXPONENT else _MIN_EXPONENT
            integer_part = np.rint(exponent)
            x = exponent - integer_part
            power = np.int32((np.int32(integer_part) + 127) << 23).view(np.float32)
            out[t] = power * ((((((c6 * x + c5) * x + c4) * x + c3) * x + c2) * x + c1) * x + c0)
        return
    largest = scaled_gamma + abs(kernel.coef0)
    dot_factor, offset = np.float32(scaled_gamma / largest), np.float32(kernel.coef0 / largest)
    for t in range(len(out)):
        out[t] = 1
    for _ in range(kernel.degree):
        for t in range(len(out)):
            out[t] *= dot_factor * pairwise[t] + offset
