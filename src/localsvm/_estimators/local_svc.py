"""The classifier that needs no settings."""

from collections.abc import Iterator
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import check_random_state

from localsvm._core import (
    Dataset,
    ScoreClassifier,
    Targets,
    check_arguments,
    fit_local_models,
    log_odds,
    read_targets,
)
from localsvm._engine import Runner, one_blas_thread
from localsvm._table import TableEncoder, TableInputMixin
from localsvm._tuning import TuningResult, fixed_params, tune_on_table
from localsvm._typing import Floats, Longs, Seed

# A score on fewer rows would mislead more than it tells.
_MIN_REPORTED_ROWS = 10


class LocalSVC(TableInputMixin, ScoreClassifier):
    """Local SVMs on a raw table: it encodes the columns, learns a metric and tunes itself.

    Takes NumPy, pandas, Polars and sparse input with numbers, booleans, categories, text, dates
    and missing values. Identifiers and constant columns are left out.

    Parameters
    ----------
    n_neighbors : int or "auto", default="auto"
        How many distinct rows each local model trains on.
    C : float or "auto", default="auto"
        The cost of a training error. Lower values regularise more.
    gamma : float or "auto", default="auto"
        A number fixes an RBF kernel with that coefficient, on the scaled, weighted columns.
    metric : {"auto", "euclidean"}, default="auto"
        "auto" learns a weight for each column; "euclidean" leaves the scaled columns unweighted.
    class_weight : dict, "balanced" or None, default=None
        Multiplies each class's odds, and so shifts the probabilities and the decision.
    n_jobs : int or None, default=-1
        The number of threads; -1 is one for each core. The result does not depend on it.
    verbose : int, default=0
        If positive, show progress on standard error.
    random_state : int, RandomState or None, default=None
        Draws the rows that are held out.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The labels, sorted.
    best_params_ : dict
        The settings in use, whether chosen or given.
    feature_importances_ : ndarray of shape (n_features_in_,)
        Each column's share in the learned metric; 0 if it was left out, or is sparse and empty.
    left_out_ : dict
        The reason, by name, for each column that is not used.
    encoder_ : transformer
        Turns a table into numbers, before the columns are weighted.
    validation_score_ : float
        Accuracy on held-out rows; NaN below 10 rows.
    validation_report_ : dict
        Also their number, balanced accuracy and AUC, and the majority class's accuracies.
    n_features_in_ : int
        The number of columns of X.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Their names, if they had any.

    Notes
    -----
    Probabilities are calibrated on held-out rows, and `decision_function` gives their log-odds.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> X, y = load_wine(return_X_y=True)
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
        random_state: Seed = None,
    ) -> None:
        self.n_neighbors = n_neighbors
        self.C = C
        self.gamma = gamma
        self.metric = metric
        self.class_weight = class_weight
        self.n_jobs = n_jobs
        self.verbose = verbose
        self.random_state = random_state

    def fit(self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Tune on a sample of the rows, then train on all of them.

        Parameters
        ----------
        X : DataFrame, array-like or sparse matrix of shape (n_rows, n_features)
            Numbers, booleans, text, dates and missing values.
        y : array-like of shape (n_rows,)
            The labels.
        sample_weight : array-like of shape (n_rows,), optional
            Each row's weight. A row of weight zero is left out.

        Returns
        -------
        self
        """
        self.__dict__.pop("classes_", None)  # If this fit is interrupted, the model is unfitted.
        check_arguments(self.get_params(), tunable=["n_neighbors", "C", "gamma"])
        runner, rng = Runner(self.n_jobs, self.verbose), check_random_state(self.random_state)
        X, targets = read_targets(X, y, sample_weight, self.class_weight)
        fixed, learn_metric = fixed_params(self.get_params()), self.metric == "auto"
        with one_blas_thread():
            tuned = tune_on_table(X, targets, rng, runner, fixed=fixed, learn_metric=learn_metric)
            self._train_and_calibrate(tuned, targets, runner)
        self._embedding, self._importances = tuned.embedding, tuned.importances
        self.best_params_ = self._describe(tuned, len(targets.labels))
        self.encoder_.schema_.set_input_attributes(self)
        self.classes_ = targets.task.classes
        return self

    @property
    def encoder_(self) -> TableEncoder:
        """Turns a table into numbers, before the columns are weighted."""
        return self._embedding.encoder

    @property
    def feature_importances_(self) -> Floats:
        """Each column's share in the learned metric."""
        return self.encoder_.compact_columns().expand(self._importances)

    @property
    def left_out_(self) -> dict[str, str]:
        """The reason, by name, for each column that is not used."""
        return self.encoder_.left_out_

    @property
    def validation_score_(self) -> float:
        """Accuracy on held-out rows."""
        return float(self.validation_report_.get("accuracy", np.nan))

    def _train_and_calibrate(self, tuned: TuningResult, targets: Targets, runner: Runner) -> None:
        params, n_rows = tuned.best.params, len(targets.labels)
        held_out = tuned.calibration_rows(targets, n_rows)
        kept = np.delete(np.arange(n_rows), held_out)
        matrix = tuned.matrix[kept] if len(held_out) else tuned.matrix
        data = Dataset.from_matrix(matrix, targets.take(kept), runner).merge_duplicates(runner)
        del matrix  # Training has its own copy, and needs the memory.
        self._predictor = fit_local_models(data, params, runner).predictor

        if len(held_out):
            queries = data.layout.arrange(tuned.matrix[held_out], runner)
            truth = targets.take(held_out)
            scores = self._predictor.score(queries, params.n_blend, runner)
            self._calibration = truth.calibrate(params.loss, scores)
            report = truth.report(targets.task.link(self._calibration.logits(scores)))
        else:
            self._calibration, report = tuned.best.calibration, tuned.report()
        self.validation_report_ = report if n_rows >= _MIN_REPORTED_ROWS else {}

    def _describe(self, tuned: TuningResult, n_rows: int) -> dict[str, Any]:
        described = tuned.describe()
        if self._predictor.n_models == 1:
            # One model has one gamma, and nothing to blend.
            described.pop("gamma_factor", None)
            described |= {"gamma": float(self._predictor.models.gammas[0]), "n_blend": 1}
            if self.n_neighbors == "auto":
                described["n_neighbors"] = n_rows
        return described

    def _score_batches(self, X: Any) -> Iterator[Floats]:
        runner, n_blend = Runner(self.n_jobs, self.verbose), self.best_params_["n_blend"]
        for matrix in self._embedding.transform_in_parts(X):
            for scores in self._predictor.score_in_batches(matrix, n_blend, runner):
                yield self._calibration.logits(scores)

    def _decision_values(self, scores: Floats) -> Floats:
        return log_odds(scores)


def rank_importances(model: Any) -> tuple[Longs, Floats]:
    """The columns whose `feature_importances_` are positive, and those values; highest first.

    Both are empty if the model has none. A `LocalSVC` answers without an array of its full width.
    """
    if isinstance(model, LocalSVC):
        columns, values = model.encoder_.compact_columns().inputs, model._importances
    else:
        values = np.asarray(getattr(model, "feature_importances_", []))
        columns = np.arange(len(values))
    order = np.argsort(-values, kind="stable")[: np.count_nonzero(values > 0)]
    return columns[order], values[order]
