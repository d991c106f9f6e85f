"""The Local Model SVM, straight from its definition."""

import numpy as np
from scipy.optimize import minimize
from sklearn.metrics.pairwise import rbf_kernel
from threadpoolctl import threadpool_limits


@threadpool_limits.wrap(1)
def solve_dual(Q, linear, upper):
    """The α from 0 to `upper` that minimises ½ αᵀQα − linear·α, by a general optimiser."""
    return minimize(
        lambda a: (a @ Q @ a / 2 - linear @ a, Q @ a - linear),
        np.zeros(len(linear)),
        jac=True,
        bounds=[(0, bound) for bound in np.broadcast_to(upper, len(linear))],
        options={"ftol": 1e-15, "gtol": 1e-7, "maxiter": 20_000},
    ).x


def solve_correction(X, y, p, C, gamma):
    """g as a function; `y` and `p` are ±1."""
    alpha = solve_dual(np.outer(y, y) * rbf_kernel(X, gamma=gamma), 1 - y * p, C)
    return lambda queries: rbf_kernel(queries, X, gamma=gamma) * (alpha * y)
