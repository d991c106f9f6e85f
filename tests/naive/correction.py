"""The Local Model SVM, straight from its definition."""

import numpy as np
from scipy.optimize import minimize
from sklearn.metrics.pairwise import rbf_kernel
from threadpoolctl import threadpool_limits


@threadpool_limits.wrap(1)
def solve_correction(X, y, p, C, gamma):
    """g as a function, by a general optimiser on the dual; `y` and `p` are ±1."""
    Q, linear = np.outer(y, y) * rbf_kernel(X, gamma=gamma), 1 - y * p
    alpha = minimize(
        lambda a: (a @ Q @ a / 2 - linear @ a, Q @ a - linear),
        np.zeros(len(y)),
        jac=True,
        bounds=[(0, C)] * len(y),
        options={"ftol": 1e-15, "gtol": 1e-7, "maxiter": 20_000},
    ).x
    return lambda queries: rbf_kernel(queries, X, gamma=gamma) * (alpha * y)
