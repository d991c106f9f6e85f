"""FaLK-SVM (Segata and Blanzieri): local SVMs trained ahead, on a cover of the training rows."""

import math
from collections.abc import Iterator
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted

from localsvm._core import Dataset, LocalPredictor, fold_owned_rows, make_settings, read_indices
from localsvm._engine import (
    Cover,
    LocalFolds,
    Runner,
    Settings,
    build_index,
    cover_with_neighborhoods,
    train_svms,
)
from localsvm._estimators.base import SVMClassifier
from localsvm._typing import Floats, Ints, Longs
from localsvm.errors import InputError

_CALIBRATION_MODELS = 64
_CALIBRATION_FOLDS = 5


def calibration_trials(
    data: Dataset, cover: Cover, rng: np.random.RandomState, share: float = 1.0
) -> LocalFolds:
    """Cross-validation of a few models; `share` is the part of the table that `data` is."""
    models = rng.permutation(len(cover.neighborhoods))[: math.ceil(share * _CALIBRATION_MODELS)]
    return fold_owned_rows(data, cover, models, _CALIBRATION_FOLDS, rng)


class FaLKSVC(SVMClassifier):
    """A kernel SVM for large data, made of many small ones. Like `SVC`, it does not scale X.

    Parameters
    ----------
    n_neighbors : int, default=1000
        How many distinct rows each local model trains on. With all rows, this is `SVC`.
    coverage : float, default=0.5
        The share of those rows, nearest its centre, that a model may be responsible for.
    routing : {"neighbor", "center"}, default="neighbor"
        A query uses the model of its nearest training row, or of its nearest centre. The latter
        is faster and smaller, and a little less accurate.
    n_blend : int, default=1
        Average the scores of the models of this many nearest rows, or centres.
    kernel, C, degree, coef0, tol, class_weight
        As in `sklearn.svm.SVC`; the kernel is "linear", "poly" or "rbf".
    gamma : float, "scale", "auto" or "local", default="scale"
        As in `SVC`. "local" gives each model the RBF width 1 / (2 d²), where d is the
        `gamma_quantile` of the distances among its rows.
    multi_class : {"ovo", "ovr"}, default="ovo"
        One class against one, or against the rest.
    probability : bool, default=False
        Calibrate `predict_proba` on held-out rows. No prediction changes.
    n_jobs : int, default=-1
        Threads. The result does not depend on their number.
    verbose : int, default=0
        Show progress on standard error.
    random_state : int, RandomState or None
        Draws the rows that calibrate probabilities; nothing else is random.

    Attributes
    ----------
    classes_ : ndarray
    n_models_ : int
    support_ : ndarray
        The training rows that are a support vector of any model, ascending.

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> X, y = load_digits(return_X_y=True)
    >>> model = FaLKSVC(n_neighbors=200, C=10).fit(X[::2], y[::2])
    >>> model.score(X[1::2], y[1::2]) > 0.97
    True
    """

    def __init__(
        self,
        *,
        n_neighbors: int = 1000,
        coverage: float = 0.5,
        routing: Literal["neighbor", "center"] = "neighbor",
        n_blend: int = 1,
        kernel: Literal["linear", "poly", "rbf"] = "rbf",
        C: float = 1.0,
        gamma: float | Literal["scale", "auto", "local"] = "scale",
        gamma_quantile: float = 0.5,
        degree: int = 3,
        coef0: float = 0.0,
        tol: float = 1e-3,
        class_weight: dict[Any, float] | Literal["balanced"] | None = None,
        multi_class: Literal["ovo", "ovr"] = "ovo",
        probability: bool = False,
        n_jobs: int | None = -1,
        verbose: int = 0,
        random_state: int | np.random.RandomState | None = None,
    ) -> None:
        self.n_neighbors = n_neighbors
        self.coverage = coverage
        self.routing = routing
        self.n_blend = n_blend
        self.kernel = kernel
        self.C = C
        self.gamma = gamma
        self.gamma_quantile = gamma_quantile
        self.degree = degree
        self.coef0 = coef0
        self.tol = tol
        self.class_weight = class_weight
        self.multi_class = multi_class
        self.probability = probability
        self.n_jobs = n_jobs
        self.verbose = verbose
        self.random_state = random_state

    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Cover the rows with neighbourhoods, and train an SVM on each."""
        runner = self._runner()
        data = self._training_set(X, y, sample_weight, runner)
        kernel = self._make_kernel(data, runner)
        settings = make_settings(self.get_params(), kernel, len(data.classes))
        data = data.merge_duplicates(runner)

        self._atlas, cover, support = self._train(data, settings, runner)
        self._slope = None
        if self.probability:
            trials = calibration_trials(data, cover, check_random_state(self.random_state))
            self._calibrate(data, trials, settings, runner)

        self._neighborhoods = cover.neighborhoods
        self._distinct_row: Ints = np.full(data.originals[-1] + 1, -1, np.int32)
        self._distinct_row[data.originals] = data.samples.rows[data.sample_of]
        self.support_ = data.originals_of(support)
        self.n_models_ = len(cover.neighborhoods)
        self.classes_ = data.classes
        return self

    def _train(
        self, data: Dataset, settings: Settings, runner: Runner
    ) -> tuple[LocalPredictor, Cover, Ints]:
        """The models on distinct rows, their cover, and the samples that support them."""
        index = build_index(data.rows, settings.kernel, runner)
        cover = cover_with_neighborhoods(index, int(self.n_neighbors), self.coverage, runner)
        groups = data.groups(cover.neighborhoods)
        bank, support = train_svms(data.rows, data.samples, groups, settings, runner, "Training")
        parts = (data.layout, data.rows, settings.kernel, settings.scheme, bank)
        if self.routing == "center" or len(bank.gammas) == 1:
            return LocalPredictor.by_centers(*parts, cover, runner), cover, support
        return LocalPredictor(*parts, cover.owners, index), cover, support

    def apply(self, X: ArrayLike) -> Longs:
        """For each row, the number of the model that it is routed to first."""
        check_is_fitted(self, "classes_")
        runner = self._runner()
        batches = self._batches(X, self._atlas.layout, 4, runner)
        models = [self._atlas.route(queries, 1, runner)[:, 0] for queries in batches]
        return np.concatenate(models, dtype=np.int64)

    def neighborhood(self, model: int) -> Longs:
        """A model's training rows, copies included: its centre first, then by distance from it."""
        check_is_fitted(self, "classes_")
        if not (isinstance(model, int | np.integer) and 0 <= model < self.n_models_):
            raise InputError(f"The models are numbered 0 to {self.n_models_ - 1}, not {model!r}.")
        members = self._neighborhoods[model]
        ranks = np.full(len(self._distinct_row) + 1, -1)  # The last serves rows without weight.
        ranks[members] = np.arange(len(members))
        ranks = ranks[self._distinct_row]
        rows = np.flatnonzero(ranks >= 0)
        return rows[np.argsort(ranks[rows], kind="stable")]

    def _class_scores(self, X: Any) -> Iterator[Floats]:
        runner = self._runner()
        n_blend = min(int(self.n_blend), len(self._atlas.owners))
        cells = n_blend * (len(self.classes_) + 2)
        for queries in self._batches(X, self._atlas.layout, cells, runner):
            yield self._atlas.score(queries, n_blend, runner)

    def _saved_state(self) -> dict[str, Any]:
        return {
            "atlas": self._atlas,
            "slope": self._slope,
            "support": self.support_,
            "neighborhoods": self._neighborhoods,
            "distinct_row": self._distinct_row,
        }

    def _restore_state(self, state: dict[str, Any]) -> None:
        self._atlas = state["atlas"]
        self._atlas.check_fits(self.n_features_in_, len(self.classes_))
        self._restore_slope(state["slope"])
        self.n_models_ = len(self._atlas.bank.gammas)
        n = len(state["distinct_row"])
        self._distinct_row = read_indices(state["distinct_row"], n, n, start=-1)
        self._neighborhoods = read_indices(state["neighborhoods"], n, self.n_models_, -1)
        self.support_ = read_indices(state["support"], n, -1, dtype=np.int64)
