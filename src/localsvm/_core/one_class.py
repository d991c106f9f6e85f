"""The one-class SVM (Schölkopf et al.), as a problem of two classes with a baseline.

    minimise    ½ α'Kα
    subject to  0 ≤ α ≤ weight  and  Σα = nu · Σ weight

From any feasible start a, the change b = α − a has Σb = 0. It may rise by weight − a, as the
coefficient of a positive sample does, and fall by a, as that of a negative one does. A baseline of
y + Ka cancels those labels, and leaves the gradient −Kα.
"""

import numpy as np

from localsvm._core.dataset import Dataset, add_up
from localsvm._core.fitting import LocalFit
from localsvm._core.params import LocalModelParams
from localsvm._core.predictor import make_predictor
from localsvm._engine import (
    NEED_ORIGIN,
    NO_ORIGIN,
    Cover,
    IndexLists,
    Runner,
    Samples,
    all_machines,
    pack_model,
    train_svms,
)
from localsvm._typing import Floats

#: The rows from which each row's density is estimated.
_DENSITY_ROWS = 256
#: So many rows stay in the processor's cache while all others are compared with them.
_ROWS_PER_PASS = 2048
#: At nu = 1 no coefficient is free to fix the offset. Just below, it is the highest row's score.
_MAX_NU = 1 - 1e-12


def fit_one_class(data: Dataset, params: LocalModelParams, nu: float, runner: Runner) -> LocalFit:
    """The exact SVM. `data` has one sample a row, and one class."""
    if params.kernel == "linear":
        # It separates the rows from the origin, so they may not be centred, as linear ones are.
        params = params._replace(kernel="poly")
    weights = data.samples.weights
    start = _start_at_outliers(data, params, min(nu, _MAX_NU), runner)

    rising, falling = np.flatnonzero(start < weights), np.flatnonzero(start)
    rows = np.append(rising, falling).astype(np.int32)
    labels = np.repeat(np.array([0, 1], np.int32), [len(rising), len(falling)])
    signs, room = 1 - 2 * labels, np.append((weights - start)[rising], start[falling])
    leads = 1 + signs * _sum_kernel(data, params, start, runner)[rows]
    samples = Samples(rows, labels, room, baseline=np.column_stack([leads, leads]))
    problem = (IndexLists.from_table(np.arange(len(rows))[None]), params.make_kernel())
    change, _, n_iter = train_svms(
        data.rows, samples, *problem, params.make_scheme(2), 1.0, params.make_options(), runner
    )
    alphas = start + add_up(change.support, change.coefficients, data.n_rows)
    # A coefficient that fell by all its room may miss zero by a rounding error.
    alphas[alphas < 1e-12 * start] = 0
    fit = _as_fit(data, params, alphas, change.biases[0], runner)
    return fit._replace(n_iter=max(1, n_iter))  # The start is a step too, and may be the only one.


def _start_at_outliers(
    data: Dataset, params: LocalModelParams, nu: float, runner: Runner
) -> Floats:
    """Feasible coefficients, on the rows of lowest density. Most of those will keep them."""
    weights, drawn = data.samples.weights, np.zeros(data.n_rows)
    chosen = np.random.default_rng(0).permutation(data.n_rows)[:_DENSITY_ROWS]
    drawn[chosen] = weights[chosen]
    order = np.argsort(_sum_kernel(data, params, drawn, runner), kind="stable")
    left = nu * weights.sum() - (np.cumsum(weights[order]) - weights[order])
    start = np.empty(data.n_rows)
    start[order] = left.clip(0, weights[order])
    return start


def _sum_kernel(data: Dataset, params: LocalModelParams, alphas: Floats, runner: Runner) -> Floats:
    """(n_rows,) Kα."""
    sums, support = np.zeros(data.n_rows), np.flatnonzero(alphas)
    for start in range(0, len(support), _ROWS_PER_PASS):
        some = support[start : start + _ROWS_PER_PASS]
        part = _as_fit(data, params, add_up(some, alphas[some], data.n_rows), 0.0, runner)
        sums += part.predictor.outputs(data.rows, runner)[:, 0]
    return sums


def _as_fit(
    data: Dataset, params: LocalModelParams, alphas: Floats, bias: float, runner: Runner
) -> LocalFit:
    kernel, cover = params.make_kernel(), Cover.single_model(data.n_rows)
    # Distances are computed from this row, so an outlier would cost them their digits.
    some = data.rows.dense[:_DENSITY_ROWS]
    middle = abs(some - np.median(some, axis=0)).sum(axis=1).argmin()
    origin = NO_ORIGIN if kernel.kind in NEED_ORIGIN else int(middle)
    machine = all_machines(params.make_scheme(1))
    models = pack_model(
        origin, kernel.gamma, data.samples.rows, machine, alphas[None], np.array([bias])
    )
    predictor = make_predictor(data, params, cover, models, runner)
    return LocalFit(predictor, cover, models.support, params, 0)
