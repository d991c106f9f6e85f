"""The coarse SVM on all rows that local models correct: p, in f = p + g.

It has the user's kernel and C, but only a part of the kernel's feature space: that which some
landmarks span (the Nyström method) or, for sparse rows, that of the columns themselves. What a
row has outside that part is taken to be its own, and shared with no other row.
"""

from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np
from scipy.linalg import cholesky, eigvalsh
from scipy.linalg.lapack import dtrtri

from localsvm._core.baseline import with_baseline
from localsvm._core.classification import sampling_rates
from localsvm._core.dataset import Dataset
from localsvm._core.landmarks import landmark_predictor, place_landmarks
from localsvm._core.params import MAX_PAIRED_CLASSES, LocalModelParams
from localsvm._core.predictor import GlobalModel, LinearModel
from localsvm._engine import (
    LINEAR,
    MAY_BE_INDEFINITE,
    OF_ROOT,
    POLY,
    SIGMOID,
    Design,
    GivenRows,
    Kernel,
    LinearMachines,
    Rows,
    Runner,
    all_machines,
    kernel_diagonal,
    kernel_matrix,
    one_blas_thread,
    resolve_gamma,
    select_rows,
    squared_norms,
    summed_variance,
    train_linear,
    whitened_kernel_matrix,
)
from localsvm._typing import Flags, Floats, Longs

#: The first number of landmarks, in whole panels of the engine.
N_LANDMARKS = 384
#: Bounds the memory of the features. A longer table is sampled, but keeps so many rows of a class.
_MAX_FEATURE_VALUES, _MIN_CLASS_ROWS = 1 << 28, 1000
#: The rows from which a mean over the table is estimated.
_N_TYPICAL_ROWS = 512
#: A row's own part is at least this share of the others' variance, which bounds the solver's steps
#: whatever C is. The corrections make up for the little that this regularises.
_MIN_OWN_SHARE = 0.5
#: The corrections also make up for a rough solution. This tolerance is in spreads of the target.
_TOL, _MAX_PASSES = 0.05, 100
#: Added to the landmarks' kernel matrix, so that whitening does not magnify float32's rounding: as
#: shares of the variance in feature space, and of K(x, x).
_JITTER, _ROUNDING = 1e-4, 4e-6
#: A kernel counts as positive definite if negative eigenvalues are within this share of the top.
_MAX_NEGATIVE_SHARE = 0.01
#: A linear model may have this many weights, or four for each value in the table if that is more.
_MAX_WEIGHTS = 1 << 20


def has_global_model(data: Dataset, params: LocalModelParams) -> bool:
    """Resolves `global_model="auto"`: yes, unless it would be very large, or add nothing."""
    if params.global_model != "auto":
        return params.global_model == "kernel"
    if data.task.n_classes > MAX_PAIRED_CLASSES:
        return False
    if has_linear_features(data, params) and not has_few_weights(data, params):
        return False
    if params.kernel == "linear":
        # Whoever fixes the size wants planes that bend with the data, and one plane adds nothing.
        return params.may_grow
    return _effective_rank(data, params) <= N_LANDMARKS


def has_few_weights(data: Dataset, params: LocalModelParams) -> bool:
    """Whether a weight for each column and machine would make a model of a sensible size."""
    n_machines = len(all_machines(params.make_scheme(data.task.n_classes)))
    n_columns = data.rows.dense.shape[1] + data.rows.n_sparse
    n_values = data.rows.dense.size + len(data.rows.values)
    return bool(n_machines * n_columns <= max(_MAX_WEIGHTS, 4 * n_values))


def has_linear_features(data: Dataset, params: LocalModelParams) -> bool:
    # Landmarks share too few columns with a sparse row to say much about it.
    return params.kernel == "linear" or data.rows.n_sparse > 0


def _typical_rows(data: Dataset) -> Rows:
    rng = np.random.default_rng(0)
    return select_rows(data.rows, rng.permutation(data.n_rows)[:_N_TYPICAL_ROWS])


def _choose_landmarks(data: Dataset, count: int, runner: Runner) -> Rows:
    if not isinstance(data.rows, GivenRows):
        return place_landmarks(data, count, runner)
    # Such rows have no means. Rare classes get more than their share.
    labels = data.samples.labels
    draws = np.random.default_rng(0).exponential(size=len(labels))
    order = np.argsort(draws * np.sqrt(np.bincount(labels)[labels]))
    return select_rows(data.rows, data.samples.rows[order[:count]])


def _global_kernel(data: Dataset, params: LocalModelParams) -> tuple[Kernel, float]:
    """A kernel with one gamma and values of at most 1, and the factor from it to the user's."""
    kernel = params.make_kernel()
    if kernel.kind != POLY:
        return resolve_gamma(kernel, _typical_rows(data)), 1.0
    largest = np.float64(kernel.gamma * squared_norms(data.rows).max() + abs(kernel.coef0) or 1)
    scaled = kernel._replace(gamma=kernel.gamma / largest, coef0=kernel.coef0 / largest)
    return scaled, float(largest**kernel.degree)


def _effective_rank(data: Dataset, params: LocalModelParams) -> float:
    """About how many directions the rows fill in feature space. A narrow kernel has many."""
    rows = _typical_rows(data)
    n = len(rows.dense)
    kernel, _ = _global_kernel(data, params)
    values = kernel_matrix(kernel, rows, np.arange(n), rows).astype(float)
    if kernel.kind in MAY_BE_INDEFINITE:
        with one_blas_thread():
            spectrum = eigvalsh(values)
        # Then there is no feature space, and corrections, which have no bias, would run away.
        if spectrum[0] < -_MAX_NEGATIVE_SHARE * spectrum[-1]:
            return np.inf
    own = values.diagonal().mean()
    np.fill_diagonal(values, 0)
    shared = np.square(values).sum() / max(1, n * (n - 1))
    return float(own**2 / shared) if shared > 0 else np.inf


class GlobalFit(NamedTuple):
    model: GlobalModel
    #: The samples that are its support vectors, ascending.
    support: Longs


class GlobalSVM(ABC):
    """The samples' features, from which models are fitted on any part of them."""

    #: Which samples of the data have features, ascending.
    _chosen: Longs
    #: The features' kernel is the user's, divided by this.
    _scale: float

    def __init__(self, data: Dataset, params: LocalModelParams, max_samples: int) -> None:
        self._scheme = params.make_scheme(data.task.n_classes)
        self._C, self._options = params.C, params.make_options()
        samples = with_baseline(data, params)
        rates = sampling_rates(samples.labels, max_samples, _MIN_CLASS_ROWS)
        self._chosen = np.flatnonzero(np.random.default_rng(0).random(len(rates)) < rates)
        self._samples = samples._replace(weights=samples.weights / rates).take(self._chosen)

    @abstractmethod
    def fit(self, is_training: Flags, runner: Runner) -> GlobalFit:
        """On the samples in this mask, (n_samples,)."""

    def _train(self, design: Design, is_training: Flags, runner: Runner) -> LinearMachines:
        members = np.flatnonzero(is_training[self._chosen])
        # A heavy sample stands for several, which would share that floor among them.
        weights = self._samples.weights
        floors = _MIN_OWN_SHARE * design.norms.mean() / np.maximum(weights / np.median(weights), 1)
        own_parts, tol = np.maximum(design.diagonal, floors), _TOL * self._samples.spread()
        options = self._options._replace(tol=tol, max_iter=_MAX_PASSES * len(members))
        problem = (design._replace(diagonal=own_parts), self._samples, members, self._scheme)
        # Fewer rows under the same C would be regularised more than the whole table is.
        C = self._C * len(self._chosen) / max(1, len(members))
        return train_linear(*problem, C * self._scale, options, runner)


class LandmarkSVM(GlobalSVM):
    """Its features are the kernel values with the landmarks, whitened."""

    def __init__(
        self, data: Dataset, params: LocalModelParams, n_landmarks: int, runner: Runner
    ) -> None:
        super().__init__(data, params, _MAX_FEATURE_VALUES // n_landmarks)
        self._data, self._landmarks = data, _choose_landmarks(data, n_landmarks, runner)
        self._kernel, self._scale = _global_kernel(data, params)
        rows, typical = self._samples.rows, _typical_rows(data)
        self._own_values = kernel_diagonal(self._kernel, data.rows)[rows]

        self._whitening = _inverse_root(self._kernel_values(self._landmarks))
        # With a bias, the features may be centred, and the solver then needs far fewer steps.
        self._shift = self._kernel_values(typical).mean(axis=0) * self._options.has_bias
        self._features = whitened_kernel_matrix(
            self._kernel, data.rows, rows, self._landmarks, self._shift, self._whitening, runner
        )

    def fit(self, is_training: Flags, runner: Runner, share: float = 1.0) -> GlobalFit:
        """`share` takes only the first landmarks. The first features depend on those alone."""
        m = max(1, int(share * len(self._shift)))
        features, shift, whitening = self._features[:, :m], self._shift[:m], self._whitening[:m, :m]
        with one_blas_thread():
            center = shift @ whitening
            norms = np.einsum("ij,ij->i", features, features).astype(float)
            spanned = norms + 2 * (features @ center.astype(np.float32)) + center @ center
            design = Design(self._features, m, self._data.rows, norms, self._own_values - spanned)
            machines = self._train(design, is_training, runner)
            coefficients = machines.weights @ whitening.T
            biases = machines.biases - coefficients @ shift
        landmarks = select_rows(self._landmarks, np.arange(m))
        model = landmark_predictor(
            self._data.layout, landmarks, self._kernel, self._scheme, coefficients, biases
        )
        return GlobalFit(model, self._chosen[machines.support])

    def _kernel_values(self, rows: Rows) -> Floats:
        every = np.arange(len(rows.dense))
        return kernel_matrix(self._kernel, rows, every, self._landmarks).astype(float)


def _inverse_root(gram: Floats) -> Floats:
    """The upper triangular W for which Wᵀ · `gram` · W is about the identity."""
    own = abs(gram.diagonal()).mean() or 1.0
    jitter = _JITTER * abs(own - gram.mean()) + _ROUNDING * own
    identity = np.eye(len(gram))
    with one_blas_thread():
        try:
            root = cholesky(gram + jitter * identity)
        except np.linalg.LinAlgError:  # Rounding, or a polynomial kernel with a negative coef0.
            lowest = eigvalsh(gram, lower=False, subset_by_index=[0, 0])[0]
            root = cholesky(gram + (jitter + 2 * abs(lowest)) * identity)
        return np.asarray(dtrtri(root)[0])


class ColumnSVM(GlobalSVM):
    """Its features are the columns: the first-order term of the kernel, between typical rows."""

    def __init__(self, data: Dataset, params: LocalModelParams) -> None:
        super().__init__(data, params, len(data.sample_weight))
        dense = data.rows.dense
        self._center = dense.mean(axis=0) * self._options.has_bias
        centered = data.rows._replace(dense=dense - self._center)
        norms = squared_norms(centered)[self._samples.rows]
        # Any unit gives the same model, and this one keeps the features within float32's range.
        self._unit = float(abs(centered.dense).max(initial=0)) or 1.0
        features = (centered.dense / self._unit).astype(np.float32)[self._samples.rows]

        kernel, self._scale = _global_kernel(data, params)
        slope, own = _linearize(kernel, data.rows)
        self._scale *= slope * self._unit**2
        rows = data.rows._replace(values=data.rows.values / self._unit)
        own_parts = np.full(len(norms), own / self._unit**2)
        self._design = Design(features, dense.shape[1], rows, norms / self._unit**2, own_parts)

    def fit(self, is_training: Flags, runner: Runner) -> GlobalFit:
        machines = self._train(self._design, is_training, runner)
        return GlobalFit(self._as_model(machines), self._chosen[machines.support])

    def fit_exactly(self, runner: Runner) -> tuple[LinearModel, LinearMachines]:
        """The linear kernel's SVM on all samples, to the user's tolerance."""
        members, options = np.arange(len(self._chosen)), self._options
        if options.max_iter < 0:
            options = options._replace(max_iter=10 * _MAX_PASSES * len(members))
        problem = (self._design, self._samples, members, self._scheme, self._C * self._scale)
        machines = train_linear(*problem, options, runner)
        return self._as_model(machines), machines._replace(terms=machines.terms / self._scale)

    def _as_model(self, machines: LinearMachines) -> LinearModel:
        weights = machines.weights / self._unit
        at_center = (weights[:, : len(self._center)] * self._center).sum(axis=1)
        return LinearModel(np.ascontiguousarray(weights.T), machines.biases - at_center)


def _linearize(kernel: Kernel, rows: Rows) -> tuple[float, float]:
    """The kernel's slope in x·z for typical rows, and what it leaves of K(x, x), over the slope."""
    gamma, variance = kernel.gamma, summed_variance(rows)
    if kernel.kind == LINEAR:
        return 1.0, 0.0
    if kernel.kind == POLY:
        norm = squared_norms(rows).mean()
        base, degree = gamma * (norm - variance) + kernel.coef0, kernel.degree
        slope = degree * gamma * abs(base) ** (degree - 1)
        rise = (gamma * norm + kernel.coef0) ** degree - base**degree
    elif kernel.kind == SIGMOID:
        own = gamma * squared_norms(rows).mean() + kernel.coef0
        value = np.tanh(own - gamma * variance)
        slope, rise = gamma * (1 - value**2), np.tanh(own) - value
    elif kernel.kind in OF_ROOT:
        exponent = np.sqrt(2 * gamma * variance)
        slope, rise = gamma * np.exp(-exponent) / exponent, -np.expm1(-exponent)
    else:
        value = np.exp(-2 * gamma * variance)
        slope, rise = 2 * gamma * value, 1 - value
    slope = max(slope, 1e-100)
    return float(slope), float(rise / slope - variance)
