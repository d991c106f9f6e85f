"""The classifier that needs no settings."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import check_random_state

from localsvm._core import ScoreClassifier, check_arguments, log_odds, read_targets
from localsvm._engine import Runner, one_blas_thread
from localsvm._table import GroupedFitMixin, TableEncoder, TableInputMixin
from localsvm._tuning import Request, StagedFit, fit_stages
from localsvm._typing import Floats, Longs, Seed

# A score on fewer rows would mislead more than it tells.
_MIN_REPORTED_ROWS = 10


class LocalSVC(TableInputMixin, GroupedFitMixin, ScoreClassifier):
    """A global model with local kernel corrections, which encodes a raw table and tunes itself.

    Takes NumPy, pandas, Polars and sparse input with numbers, booleans, categories, text, dates
    and missing values. Identifiers and constant columns are left out, with a warning.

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
    global_model : {"auto", "kernel", "trees"} or None, default="auto"
        The stage beside the local models: one kernel model on all rows, boosted trees, or none.
        "auto" uses those that lower the held-out loss. "kernel" gives a pure kernel machine.
    settings : dict or None, default=None
        An earlier model's `best_params_`, to retrain without a search. The arguments above overrule
        it, unless they are "auto".
    use_columns : list of str or None, default=None
        Columns to learn from even if they look like identifiers.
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
        The settings in use, whether chosen or given. Changing it changes no prediction.
    stages_ : list of dict
        For each stage in use, its "kind" ("kernel", "trees" or "local"), its "weight", which is its
        share in the scores, and its "loss", which is its log loss alone on held-out rows.
    feature_importances_ : ndarray of shape (n_features_in_,)
        Each column's share in the learned metric and in the trees' gain, by the stages' weights; 0
        if it was left out, or is sparse and empty.
    left_out_ : dict
        The reason, by name, for each column that is not used.
    encoder_ : transformer
        Turns a table into numbers, before the columns are weighted.
    validation_score_ : float
        Accuracy on held-out rows; NaN below 10 rows.
    validation_report_ : dict
        Also their number, balanced accuracy and AUC, the majority class's accuracies, how they were
        chosen ("split"), and the columns that alone nearly give away the label ("leaks").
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
        global_model: Literal["auto", "kernel", "trees"] | None = "auto",
        settings: Mapping[str, Any] | None = None,
        use_columns: Sequence[str] | None = None,
        class_weight: dict[Any, float] | Literal["balanced"] | None = None,
        n_jobs: int | None = -1,
        verbose: int = 0,
        random_state: Seed = None,
    ) -> None:
        self.n_neighbors = n_neighbors
        self.C = C
        self.gamma = gamma
        self.metric = metric
        self.global_model = global_model
        self.settings = settings
        self.use_columns = use_columns
        self.class_weight = class_weight
        self.n_jobs = n_jobs
        self.verbose = verbose
        self.random_state = random_state

    def fit(
        self,
        X: Any,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        *,
        groups: Any = None,
        time: Any = None,
    ) -> Self:
        """Tune on a sample of the rows, weigh the stages on held-out ones, and train.

        Parameters
        ----------
        X : DataFrame, array-like or sparse matrix of shape (n_rows, n_features)
            Numbers, booleans, text, dates and missing values.
        y : array-like of shape (n_rows,)
            The labels.
        sample_weight : array-like of shape (n_rows,), optional
            Each row's weight. A row of weight zero is left out.
        groups : str or array-like of shape (n_rows,), optional
            A column's name, or each row's group. A group's rows are held out together, and such a
            column is no feature.
        time : str or array-like of shape (n_rows,), optional
            A column's name, or each row's date or number. Held-out rows are the later ones.

        Returns
        -------
        self
        """
        self.__dict__.pop("classes_", None)  # If this fit is interrupted, the model is unfitted.
        check_arguments(self.get_params(), tunable=["n_neighbors", "C", "gamma"])
        runner, rng = Runner(self.n_jobs, self.verbose), check_random_state(self.random_state)
        roles = {"groups": groups, "time": time, "use_columns": self.use_columns}
        table, targets = read_targets(X, y, sample_weight, self.class_weight, **roles)
        request = Request.from_arguments(self.get_params(), targets.task.n_classes)
        with one_blas_thread():
            fit = fit_stages(table, targets, request, rng, runner)
        self._embedding, self._importances = fit.embedding, fit.importances
        self._stages, self._calibration = fit.stages, fit.calibration
        self.best_params_, self.stages_ = self._describe(fit, len(targets.labels)), fit.summaries
        self.validation_report_ = fit.report if len(targets.labels) >= _MIN_REPORTED_ROWS else {}
        self.encoder_.schema_.set_input_attributes(self)
        self.classes_ = targets.task.classes
        return self

    @property
    def encoder_(self) -> TableEncoder:
        """Turns a table into numbers, before the columns are weighted."""
        return self._embedding.encoder

    @property
    def feature_importances_(self) -> Floats:
        """Each column's share in the learned metric and in the trees' gain."""
        return self.encoder_.compact_columns().expand(self._importances)

    @property
    def left_out_(self) -> dict[str, str]:
        """The reason, by name, for each column that is not used."""
        return self.encoder_.left_out_

    @property
    def validation_score_(self) -> float:
        """Accuracy on held-out rows."""
        return float(self.validation_report_.get("accuracy", np.nan))

    def _describe(self, fit: StagedFit, n_rows: int) -> dict[str, Any]:
        described, local = fit.settings.describe(fit.embedding, n_rows), fit.stages.local
        if local and local.n_models == 1:
            # One model has one gamma, and nothing to blend.
            described |= {"gamma": float(local.models.gammas[0]), "n_blend": 1}
        return described

    def _score_batches(self, X: Any) -> Iterator[Floats]:
        runner = Runner(self.n_jobs, self.verbose)
        for matrix in self._embedding.transform_in_parts(X):
            for scores in self._stages.score_in_batches(matrix, len(self.classes_), runner):
                yield self._calibration.logits(scores)

    def _decision_values(self, scores: Floats) -> Floats:
        return log_odds(scores)


def name_stage(kind: str, best_params: Mapping[str, Any]) -> str:
    """What a summary or a report calls a stage of the model that has these `best_params_`."""
    if kind == "local":
        return "local corrections" if best_params.get("residuals") else "local models"
    return "boosted trees" if kind == "trees" else "global kernel model"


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
