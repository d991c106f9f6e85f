"""The classifier that needs no settings."""

from collections.abc import Iterator, Sequence
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import log_softmax, softmax
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted

from localsvm._core import (
    Calibration,
    Trainer,
    add_up,
    check_arguments,
    read_floats,
    require,
    weigh_labels,
)
from localsvm._engine import Runner, one_blas_thread
from localsvm._table import TableEncoder, count_rows, read_labels, take_rows
from localsvm._tuning import MOST_AUDIT_ROWS, Embedding, Targets, Tuned, tune_on_table
from localsvm._typing import Floats, Longs
from localsvm.errors import InputError

_FEWEST_REPORTED_ROWS = 10
# A table this many times the tuning sample gives a sharper model than tuning saw...
_MUCH_LARGER = 2
# ...so some of its rows are kept back, to calibrate and judge the final model itself.
_AUDIT_SHARE = 0.02
# With fewer rows than these, in all or of any class, the rows of tuning tell more.
_FEWEST_AUDIT_ROWS, _FEWEST_AUDIT_ROWS_OF_A_CLASS = 3000, 10


class LocalSVC(ClassifierMixin, BaseEstimator):
    """Local SVMs on a raw table: it encodes the columns, learns a metric and tunes itself.

    Takes NumPy, pandas, Polars and sparse input with numbers, booleans, categories, text, dates
    and gaps. Identifiers and constant columns are left out.

    Parameters
    ----------
    n_neighbors : int or "auto", default="auto"
        How many distinct rows each local model trains on.
    C : float or "auto", default="auto"
    gamma : float or "auto", default="auto"
        A number fixes an RBF kernel of that width on the scaled, weighted columns.
    metric : {"auto", "euclidean"}, default="auto"
        "euclidean" leaves the scaled columns unweighted.
    class_weight : dict, "balanced" or None
        Multiplies each class's odds, and so shifts the probabilities and the decision.
    n_jobs : int, default=-1
        Threads. The result does not depend on their number.
    verbose : int, default=0
        Show progress on standard error.
    random_state : int, RandomState or None
        Draws the rows that are held out.

    Attributes
    ----------
    classes_ : ndarray
    best_params_ : dict
        The settings in use, whether chosen or given.
    feature_importances_ : ndarray
        Each input column's share in the learned metric; 0 if it was left out.
    left_out_ : dict
        The reason, by name, for each column that is not used.
    validation_score_ : float
        Accuracy on held-out rows; NaN below 10 rows.
    validation_report_ : dict
        Also their number, balanced accuracy and AUC, and the majority class's accuracies.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> X, y = load_wine(return_X_y=True, as_frame=True)
    >>> model = LocalSVC(random_state=0).fit(X[::2], y[::2])
    >>> model.score(X[1::2], y[1::2]) > 0.9
    True
    """

    def __init__(
        self,
        *,
        n_neighbors: int | Literal["auto"] = "auto",
        C: float | Literal["auto"] = "auto",
        gamma: float | Literal["auto"] = "auto",
        metric: Literal["auto", "euclidean"] = "auto",
        class_weight: dict[Any, float] | Literal["balanced"] | None = None,
        n_jobs: int | None = -1,
        verbose: int = 0,
        random_state: int | np.random.RandomState | None = None,
    ) -> None:
        self.n_neighbors = n_neighbors
        self.C = C
        self.gamma = gamma
        self.metric = metric
        self.class_weight = class_weight
        self.n_jobs = n_jobs
        self.verbose = verbose
        self.random_state = random_state

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = tags.input_tags.string = True
        return tags

    def fit(self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Tune on a sample of the rows, then train on all of them."""
        self.__dict__.pop("classes_", None)  # A fit that is cut short must not leave a mixture.
        fixed = self._fixed_settings()
        runner, rng = Runner(self.n_jobs, self.verbose), check_random_state(self.random_state)
        X, classes, targets = read_targets(X, y, sample_weight, self.class_weight)
        with one_blas_thread():
            tuned = tune_on_table(
                X, targets, rng, runner, fixed=fixed, learn_metric=self.metric == "auto"
            )
            self._train(tuned, targets, runner)
        self._embedding, self.feature_importances_ = tuned.embedding, tuned.importances
        self.best_params_ = self._describe(tuned, self._atlas.bank.gammas)
        self.encoder_.schema_.describe(self)
        self.classes_ = classes
        return self

    @property
    def encoder_(self) -> TableEncoder:
        return self._embedding.encoder

    @property
    def left_out_(self) -> dict[str, str]:
        return self.encoder_.left_out_

    @property
    def validation_score_(self) -> float:
        return float(self.validation_report_.get("accuracy", np.nan))

    def predict(self, X: Any) -> NDArray[Any]:
        """The most probable class."""
        best = np.concatenate([logits.argmax(axis=1) for logits in self._logits(X)])
        return np.asarray(self.classes_[best])

    def predict_proba(self, X: Any) -> Floats:
        """Calibrated probabilities, in the order of `classes_`."""
        return np.concatenate([softmax(logits, axis=1) for logits in self._logits(X)])

    def decision_function(self, X: Any) -> Floats:
        """The log-odds of each class or, with two classes, of the second."""
        return log_odds(np.concatenate(list(self._logits(X))))

    def _fixed_settings(self) -> dict[str, Any]:
        if isinstance(self.gamma, str) and self.gamma != "auto":
            raise InputError(f"gamma must be a positive number or 'auto', not {self.gamma!r}.")
        check_arguments(self.get_params(), tunable=["n_neighbors", "C"])
        fixed: dict[str, Any] = {}
        if self.n_neighbors != "auto":
            fixed["n_neighbors"] = int(self.n_neighbors)
        if self.C != "auto":
            fixed["C"] = float(self.C)
        if self.gamma != "auto":
            fixed |= {"kernel": "rbf", "width": float(self.gamma), "is_local": False}
        return fixed

    def _train(self, tuned: Tuned, targets: Targets, runner: Runner) -> None:
        recipe, holdout, n = tuned.outcome.recipe, tuned.holdout, len(tuned.order)
        audit = choose_audit(tuned, targets, n)
        kept = np.delete(np.arange(n), audit)
        matrix = tuned.matrix[kept] if len(audit) else tuned.matrix
        data = targets.take(kept).training_set(matrix, runner)
        del matrix
        (self._atlas,) = Trainer(data, runner).train(recipe, [recipe.C])
        if len(audit):
            held = targets.take(audit)
            queries = data.layout.arrange(tuned.matrix[audit], runner)
            scores = self._atlas.score(queries, recipe.n_blend, runner)
            self._calibration = held.calibrate(recipe.loss, scores)
            chances = softmax(self._calibration.logits(scores), axis=1)
        else:
            held, chances = holdout.held, holdout.honest_chances()
            self._calibration = tuned.outcome.calibration
        self.validation_report_ = held.report(chances) if n >= _FEWEST_REPORTED_ROWS else {}

    def _describe(self, tuned: Tuned, gammas: Sequence[float] | Floats = ()) -> dict[str, Any]:
        recipe, is_global = tuned.outcome.recipe, len(gammas) == 1
        width: dict[str, Any] = {"gamma": recipe.width}
        if recipe.is_local and is_global:
            width = {"gamma": float(gammas[0])}
        elif recipe.is_local:
            width = {"gamma": "local", "gamma_factor": recipe.width}
        is_all = is_global and self.n_neighbors == "auto"
        return {
            "n_neighbors": len(tuned.order) if is_all else recipe.n_neighbors,
            "C": recipe.C,
            **width,
            "kernel": recipe.kernel,
            "loss": recipe.loss,
            "n_blend": 1 if is_global else recipe.n_blend,
            "scaling": tuned.outcome.space.scaling,
            "metric": "euclidean" if (tuned.embedding.weights == 1).all() else "learned",
        }

    def _logits(self, X: Any) -> Iterator[Floats]:
        check_is_fitted(self, "classes_")
        runner, n_blend = Runner(self.n_jobs, self.verbose), self.best_params_["n_blend"]
        cells = n_blend * (len(self.classes_) + 2)
        for matrix in self._embedding.transform_in_parts(X):
            for queries in self._atlas.layout.batches(matrix, cells, runner):
                # Logits that differ by less would share a probability, and yet not be a tie.
                yield self._calibration.logits(self._atlas.score(queries, n_blend, runner)).round(
                    12
                )

    def _saved_state(self) -> dict[str, Any]:
        return {
            "embedding": self._embedding._asdict(),
            "atlas": self._atlas,
            "calibration": self._calibration._asdict(),
            "best_params": self.best_params_,
            "importances": self.feature_importances_,
            "report": self.validation_report_,
        }

    def _restore_state(self, state: dict[str, Any]) -> None:
        self._embedding = Embedding.read(state["embedding"])
        self._atlas, saved, n_classes = state["atlas"], state["calibration"], len(self.classes_)
        self._atlas.check_fits(len(self.encoder_.sources_), n_classes)
        slopes, offsets = read_floats(saved["slopes"], 2), read_floats(saved["offsets"], n_classes)
        self._calibration = Calibration(str(saved["loss"]), slopes, offsets)
        self.best_params_, self.validation_report_ = (
            dict(state["best_params"]),
            dict(state["report"]),
        )
        n_blend = self.best_params_["n_blend"]
        require(isinstance(n_blend, int) and n_blend >= 1, "settings")
        self.feature_importances_ = read_floats(state["importances"], self.n_features_in_)


def log_odds(logits: Floats) -> Floats:
    if logits.shape[1] == 2:
        return np.asarray(logits[:, 1] - logits[:, 0])
    logs = np.minimum(log_softmax(logits, axis=1), -1e-300)
    return np.asarray(logs - np.log(-np.expm1(logs)))


def choose_audit(tuned: Tuned, targets: Targets, n_rows: int) -> Longs:
    """The rows to keep back from a table of `n_rows`, of which tuning was given these; or none."""
    # From the end of the order, which tuning did not reach.
    unseen = tuned.order[len(tuned.holdout.targets.labels) :][::-1]
    audit = unseen[: min(int(_AUDIT_SHARE * n_rows), MOST_AUDIT_ROWS)]
    sizes = np.bincount(targets.labels[audit], minlength=len(targets.class_weights))
    is_much_larger = n_rows >= _MUCH_LARGER * len(tuned.holdout.targets.labels)
    is_enough = len(audit) >= _FEWEST_AUDIT_ROWS and sizes.min() >= _FEWEST_AUDIT_ROWS_OF_A_CLASS
    return audit if is_much_larger and is_enough else audit[:0]


def read_targets(X: Any, y: Any, sample_weight: Any, class_weight: Any) -> tuple[Any, Any, Targets]:
    """The rows that have weight, their classes, and their labels as numbers."""
    y = read_labels(y, count_rows(X))
    classes, labels, counts, weights, kept = weigh_labels(y, sample_weight, class_weight)
    class_weights = add_up(labels, weights) / add_up(labels, counts)
    # Only relative weights matter, since C is tuned; a mean of 1 keeps its range sensible.
    targets = Targets(labels, counts / counts.mean(), class_weights)
    return X if len(kept) == len(y) else take_rows(X, kept), classes, targets
