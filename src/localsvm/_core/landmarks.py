"""One kernel model on all rows, whose basis is a few hundred of them (the Nyström method).

It minimises Σ w · loss + αᵀKα / 2C, where K is the kernel among those rows, the landmarks. It is
too coarse for detail, but learns what the table shares from far more rows than a local model has.
"""

from functools import cached_property

import numpy as np
from scipy.linalg.lapack import dtrtri
from scipy.optimize import minimize

from localsvm._core.dataset import Dataset
from localsvm._core.layout import Layout
from localsvm._core.params import LocalModelParams
from localsvm._core.predictor import BallPredictor
from localsvm._core.task import count_outputs
from localsvm._engine import (
    NEED_ORIGIN,
    NO_ORIGIN,
    Kernel,
    MulticlassScheme,
    Rows,
    Runner,
    all_machines,
    find_nearest_centers,
    kernel_matrix,
    mean_rows,
    pack_model,
    resolve_gamma,
    select_rows,
)
from localsvm._typing import Floats, Ints, Longs, Singles

#: Sums over rows are taken in chunks of this size, so that they do not depend on the threads.
_ROWS_PER_CHUNK = 4096
#: A penalty on the coefficients themselves: large ones would magnify float32's rounding.
_JITTER = 1e-3
#: The relative rounding error of the float32 sums. As a ridge, it keeps them from fitting it.
_ROUNDING = 3e-5
#: The logistic loss is minimised in up to this many rounds of this many L-BFGS steps. Each round
#: starts with a new estimate of the curvature, from this many rows for each landmark.
_N_ROUNDS, _N_STEPS, _CURVATURE_ROWS = 4, 10, 4
_TOL = 3e-4
#: The share of each label that is spread over all classes. It keeps an absent class's bias finite.
_SMOOTHING = 1e-6
#: A placed landmark is the mean of about this many rows.
_ROWS_PER_MEAN = 10


class LandmarkModel:
    """The kernel values of the samples in `data`, from which models are fitted for any C.

    Only the kernel and gamma of `params` count. Coefficients have shape (n_landmarks + 1,
    n_machines), with the biases last. Two classes share one machine, which favours the first.
    """

    def __init__(
        self, data: Dataset, params: LocalModelParams, n_landmarks: int, runner: Runner
    ) -> None:
        samples, n_classes = data.samples, data.task.n_classes
        chosen = np.unique(samples.rows[_choose_landmarks(samples.labels, n_landmarks)])
        self._layout, self._landmarks = data.layout, select_rows(data.rows, chosen)
        self._kernel = resolve_gamma(params.make_kernel(), self._landmarks)
        self._n_classes, self._n_machines = n_classes, count_outputs(n_classes)
        self._labels, self._weights = samples.labels, samples.weights.astype(np.float32)
        self._is_regression, self._values = samples.is_regression, samples.values.astype(np.float32)

        among_landmarks = kernel_matrix(self._kernel, data.rows, chosen, self._landmarks)
        self._penalty = np.pad(among_landmarks + _JITTER * np.eye(len(chosen)), (0, 1))
        # Centring by about the mean keeps float32 from spending its digits on what all rows share.
        self._shift = among_landmarks.mean(axis=0)
        self._design = np.ones((len(samples.rows), len(chosen) + 1), np.float32)
        starts = range(0, len(samples.rows), _ROWS_PER_CHUNK)
        self._chunks = [slice(start, start + _ROWS_PER_CHUNK) for start in starts]

        def fill(at: slice) -> None:
            chunk = self._chunks[at.start]
            values = kernel_matrix(self._kernel, data.rows, samples.rows[chunk], self._landmarks)
            np.subtract(values, self._shift, out=self._design[chunk, :-1])

        runner.map(fill, len(self._chunks), 1)

    def fit(self, C: float, runner: Runner, start: Floats | None = None) -> Floats:
        """The coefficients under the task's loss. Those of a similar C are a good `start`."""
        if self._is_regression:
            return self.fit_squared(C)
        return self._fit_logistic(C, runner, start)

    def fit_squared(self, C: float) -> Floats:
        """The coefficients of ridge regression on the values, or on labels of ±1 for each class."""
        products, sides = self._normal_equations
        return np.asarray(np.linalg.solve(products + self._penalty / C, sides))

    def make_predictor(self, coefficients: Floats) -> BallPredictor:
        """Its scores are the machines' outputs; with two classes, the one and its negative."""
        biases = coefficients[-1] - self._shift @ coefficients[:-1]
        scheme = MulticlassScheme(self._n_classes, one_vs_rest=self._n_classes != 2, votes=False)
        return landmark_predictor(
            self._layout, self._landmarks, self._kernel, scheme, coefficients[:-1].T, biases
        )

    @cached_property
    def _normal_equations(self) -> tuple[Floats, Singles]:
        roots = np.sqrt(self._weights)[:, None]
        signs = np.where(self._labels[:, None] == np.arange(self._n_machines), roots, -roots)
        targets = signs * self._values[:, None] if self._is_regression else signs
        weighted = self._design * roots
        return _cross_products(weighted), weighted.T @ targets

    def _fit_logistic(self, C: float, runner: Runner, start: Floats | None) -> Floats:
        shape = (self._design.shape[1], self._n_machines)
        coefficients = np.zeros(shape) if start is None else start
        for _ in range(_N_ROUNDS):
            coefficients, has_converged = self._descend(coefficients, C, runner)
            if has_converged:
                break
        return coefficients

    def _descend(self, start: Floats, C: float, runner: Runner) -> tuple[Floats, bool]:
        """A few steps of L-BFGS, in coordinates in which the curvature at `start` is about 1."""
        whitening = self._whitening(start, C)

        def objective(step: Floats) -> tuple[float, Floats]:
            coefficients = start + whitening @ step.reshape(start.shape)
            singles, pull = coefficients.astype(np.float32), self._penalty @ coefficients / C
            parts = runner.map(
                lambda at: self._loss(singles, self._chunks[at.start]), len(self._chunks), 1
            )
            value = sum(loss for loss, _ in parts) + np.vdot(coefficients, pull) / 2
            return value, (whitening.T @ sum((slope for _, slope in parts), pull)).ravel()

        options = {"maxiter": _N_STEPS, "ftol": _TOL}
        best = minimize(
            objective, np.zeros(start.size), jac=True, method="L-BFGS-B", options=options
        )
        return start + whitening @ best.x.reshape(start.shape), best.nit < _N_STEPS

    def _whitening(self, coefficients: Floats, C: float) -> Floats:
        """The inverse square root of a Hessian that all machines share."""
        proba = np.exp(self._log_proba(coefficients.astype(np.float32), slice(None)))
        variances = (proba * (1 - proba)).sum(axis=0)
        variances *= 2 if self._n_classes == 2 else 1 / len(proba)
        totals = np.cumsum((variances + 1e-6) * self._weights, dtype=np.float64)
        # Rows are drawn in proportion to their curvature, which in the end only a few have.
        n_drawn = _CURVATURE_ROWS * len(coefficients)
        drawn = totals.searchsorted((np.arange(n_drawn) + 0.5) / n_drawn * totals[-1])
        drawn, counts = np.unique(drawn, return_counts=True)
        # In float64, as rounding could leave it indefinite.
        hessian = (
            _cross_products(self._design[drawn] * np.sqrt(counts)[:, None]) * totals[-1] / n_drawn
        )
        root = np.linalg.cholesky(hessian + self._penalty / C)
        return np.asarray(dtrtri(root.T)[0])

    def _log_proba(self, coefficients: Singles, chunk: slice) -> Singles:
        """(n_classes, n_rows), so that sums over the classes run along whole rows of memory."""
        logits = np.ascontiguousarray((self._design[chunk] @ coefficients).T)
        if self._n_classes == 2:
            logits = np.concatenate([logits, -logits])
        logits -= logits.max(axis=0)
        # Any lower, and the probabilities would be subnormal numbers, which are slow.
        return np.asarray(logits - np.log(np.exp(logits.clip(-40)).sum(axis=0)))

    def _loss(self, coefficients: Singles, chunk: slice) -> tuple[float, Singles]:
        """The logistic loss of a chunk of the samples, and its gradient."""
        log_proba, weights = self._log_proba(coefficients, chunk), self._weights[chunk]
        is_label = np.arange(self._n_classes)[:, None] == self._labels[chunk]
        targets = is_label * np.float32(1 - _SMOOTHING) + np.float32(_SMOOTHING / self._n_classes)
        errors = (np.exp(log_proba.clip(-40)) - targets) * weights
        errors = errors[:1] - errors[1:] if self._n_classes == 2 else errors
        loss = -(targets * log_proba * weights).sum(dtype=np.float64)
        return float(loss), (errors @ self._design[chunk]).T


def landmark_predictor(
    layout: Layout,
    landmarks: Rows,
    kernel: Kernel,
    scheme: MulticlassScheme,
    coefficients: Floats,
    biases: Floats,
) -> BallPredictor:
    """One model with `all_machines`. `coefficients` is (n_machines, n_landmarks)."""
    support = np.arange(len(landmarks.dense), dtype=np.int32)
    # Distances are computed from this row, so an outlier would cost them their digits.
    middle = abs(landmarks.dense - np.median(landmarks.dense, axis=0)).sum(axis=1).argmin()
    origin = NO_ORIGIN if kernel.kind in NEED_ORIGIN else int(middle)
    models = pack_model(origin, kernel.gamma, support, all_machines(scheme), coefficients, biases)
    return BallPredictor(layout, landmarks, kernel, scheme, models, np.zeros(1, np.int32))


def place_landmarks(data: Dataset, count: int, runner: Runner) -> Rows:
    """At most `count` means, each of a few near rows of one class, in random order.

    In many dimensions a single row is mostly noise. A mean has less, and keeps what its class
    shares.
    """
    drawn = _choose_landmarks(data.samples.labels, _ROWS_PER_MEAN * count)
    rows, labels = data.samples.rows[drawn], data.samples.labels[drawn]
    groups = np.full(len(drawn), -1)
    for label in np.unique(labels[:count]):
        own = np.flatnonzero(labels == label)
        seeds = own[own < count]
        centers = select_rows(data.rows, rows[seeds])
        nearest = find_nearest_centers(centers, data.rows, 1, runner, rows[own])[1]
        groups[own] = seeds[nearest[:, 0]]
    return mean_rows(data.rows, rows[groups >= 0], groups[groups >= 0])


def _cross_products(matrix: Singles | Floats) -> Floats:
    """MᵀM, with a ridge against rounding."""
    products = (matrix.T @ matrix).astype(np.float64)
    products.flat[:: len(products) + 1] += _ROUNDING * products.diagonal().mean()
    return products


def _choose_landmarks(labels: Ints, count: int) -> Longs:
    """At random, but with classes nearer to balance, so that rare ones have landmarks too."""
    draws = np.random.default_rng(0).exponential(size=len(labels))
    return np.argsort(draws * np.bincount(labels)[labels] ** 0.5)[:count]
