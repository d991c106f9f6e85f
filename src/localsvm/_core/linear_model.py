"""Ridge regression on the columns, for tables whose signal is spread thinly over many of them."""

import numpy as np
from scipy import sparse
from sklearn.linear_model import Ridge
from sklearn.utils import gen_batches
from sklearn.utils.extmath import randomized_svd

from localsvm._core.dataset import Dataset
from localsvm._core.params import LocalModelParams
from localsvm._core.predictor import BallPredictor, LinearModel, weights_predictor
from localsvm._core.task import count_outputs
from localsvm._engine import sparse_part, squared_norms
from localsvm._typing import Floats, Longs

#: The penalties on standardised columns, for a mean loss. Leave-one-out chooses among them.
_PENALTIES = np.logspace(-8, 1, 19)
#: Dense rows are reduced to so many principal components, and sampled to so many cells or rows.
_MAX_COMPONENTS, _MAX_CELLS, _MIN_ROWS = 200, 300_000, 3000


def fit_linear_model(data: Dataset) -> BallPredictor:
    """On the values, or on labels of ±1 for each class."""
    rows, labels, weights, values, _ = data.samples
    outputs = np.arange(count_outputs(data.task.n_classes))

    def sides(some: Longs | slice, outputs: Longs) -> Floats:
        """Made in parts, since those of all rows and classes may not fit in memory."""
        if data.task.is_regression:
            return values[some, None]
        return np.where(labels[some, None] == outputs, 1.0, -1.0)

    if data.rows.n_sparse:
        # A few components would miss most of such rows, so the penalty is a row's squared norm.
        X = sparse.hstack([data.rows.dense, sparse_part(data.rows)], format="csr")[rows]
        ridge = Ridge(squared_norms(data.rows).mean() or 1, solver="lsqr")
        model = LinearModel(np.empty((X.shape[1], len(outputs))), np.empty(len(outputs)))
        for part in gen_batches(len(outputs), max(_MAX_CELLS // len(rows), 1)):
            ridge.fit(X, sides(slice(None), outputs[part]), weights)
            model.weights[:, part] = np.atleast_2d(ridge.coef_).T
            model.biases[part] = ridge.intercept_
    else:
        n_rows = max(_MAX_CELLS // data.layout.n_features, _MIN_ROWS)
        some = np.random.default_rng(0).permutation(len(rows))[:n_rows]
        model = _fit_dense(data.rows.dense[rows[some]], sides(some, outputs), weights[some])
    return weights_predictor(data, LocalModelParams(kernel="linear", multi_class="ovr"), model)


def _fit_dense(X: Floats, y: Floats, weights: Floats) -> LinearModel:
    """One decomposition gives every penalty's leave-one-out errors, and the best one's fit."""
    shares = weights / weights.sum()
    center, mean, roots = shares @ X, shares @ y, np.sqrt(shares)[:, None]
    design, sides = roots * (X - center), roots * (y - mean)
    scales = np.linalg.norm(design, axis=0)
    scales[scales <= 1e-9 * abs(center)] = np.inf  # A constant column gets no slope.
    left, sizes, right = randomized_svd(
        design / scales, min(*X.shape, _MAX_COMPONENTS), n_oversamples=0, n_iter=1, random_state=0
    )
    projected = left.T @ sides
    squares = left**2

    def left_out_error(penalty: float) -> float:
        shrinkage = sizes**2 / (sizes**2 + penalty)
        residuals = sides - left @ (shrinkage[:, None] * projected)
        leverages = squares @ shrinkage + shares
        return float(np.square(residuals.T / (1 + 1e-12 - leverages)).sum())

    factors = sizes / (sizes**2 + min(_PENALTIES, key=left_out_error))
    slopes = right.T @ (factors[:, None] * projected) / scales[:, None]
    return LinearModel(slopes, mean - center @ slopes)
