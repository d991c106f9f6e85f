"""From an estimator's arguments to the engine's settings."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from localsvm._engine import KINDS, LINEAR, POLY, RBF, Kernel, Rows, Runner, Scheme, Settings


def make_kernel(
    options: Mapping[str, Any], n_features: int, variance: Callable[[], float]
) -> Kernel:
    kind, gamma = KINDS[options["kernel"]], options["gamma"]
    if kind == LINEAR:
        return Kernel(LINEAR)
    if gamma == "local":
        return Kernel(RBF, quantile=float(options["gamma_quantile"]))
    if gamma == "scale":
        gamma = 1 / (n_features * variance() or 1)
    elif gamma == "auto":
        gamma = 1 / n_features
    if kind == RBF:
        return Kernel(RBF, float(gamma))
    return Kernel(POLY, float(gamma), int(options["degree"]), float(options["coef0"]))


def make_settings(options: Mapping[str, Any], kernel: Kernel, n_classes: int) -> Settings:
    one_vs_rest = n_classes > 2 and options["multi_class"] == "ovr"
    scheme = Scheme(n_classes, one_vs_rest, votes=n_classes > 2 and not one_vs_rest)
    return Settings(kernel, scheme, float(options["C"]), float(options["tol"]))


def cell_variance(rows: Rows, n_features: int, runner: Runner) -> float:
    """`X.var()`, which `gamma="scale"` needs, without a copy of X."""
    n, width = rows.dense.shape
    n_cells = n * n_features
    by_row = np.empty(n)

    def total(term: Callable[[Any], Any]) -> float:
        # Summed by row first, so that the rounding does not depend on the chunks.
        add = lambda at: term(rows.dense[at]).sum(axis=1, out=by_row[at])  # noqa: E731
        runner.map(add, n, (1 << 17) // (width + 1) + 1)
        n_zeros = n_cells - rows.dense.size - len(rows.values)
        return float(by_row.sum() + term(rows.values).sum() + n_zeros * term(0.0))

    mean = total(lambda cells: cells) / n_cells
    return float(total(lambda cells: (cells - mean) ** 2) / n_cells)
