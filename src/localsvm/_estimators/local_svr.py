"""The regressor that needs no settings."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal

from localsvm._core import IntervalMixin, Loading, ScoreRegressor
from localsvm._engine import Runner
from localsvm._estimators.staged import StagedModel
from localsvm._table import (
    GraphInput,
    GraphTable,
    TrainingTable,
    export_unknown_cells,
    weigh_unknown_cells,
)
from localsvm._tuning import StagedFit
from localsvm._typing import Floats, Seed


class LocalSVR(StagedModel, IntervalMixin, ScoreRegressor):
    """`LocalSVC` for numbers: it encodes a raw table, tunes itself, and gives intervals.

    It scales y itself, and compresses long tails where that helps. It predicts the mean of y, and
    stays within the range that y had in training.

    Parameters
    ----------
    n_neighbors : int or "auto", default="auto"
        How many distinct rows each local model trains on.
    C : float or "auto", default="auto"
        The cost of a training error, in the scaled y. Lower values regularise more.
    gamma, metric, global_model : default="auto"
        As in `LocalSVC`.
    settings, use_columns, n_jobs, verbose, random_state : default=None, None, -1, 0, None
        As in `LocalSVC`.

    Attributes
    ----------
    stages_ : list of dict
        As in `LocalSVC`. A stage's "loss" is its RMSE alone on held-out rows.
    validation_score_ : float
        R² on held-out rows; NaN below 10 rows.
    validation_report_ : dict
        Their "n_rows", "rmse", "mae" and "r2"; the same for predicting their mean, as "mean_rmse",
        "mean_mae" and "mean_r2"; and "split" and "leaks", as in `LocalSVC`.
    best_params_, feature_importances_, left_out_, encoder_, n_features_in_, feature_names_in_
        As in `LocalSVC`.

    Examples
    --------
    >>> from sklearn.datasets import make_friedman1
    >>> X, y = make_friedman1(2000, noise=1, random_state=0)
    >>> model = LocalSVR(random_state=0).fit(X[::2], y[::2])
    >>> lower, upper = model.predict_interval(X[1::2], coverage=0.9).T
    >>> bool(0.85 < ((lower <= y[1::2]) & (y[1::2] <= upper)).mean() < 0.95)
    True
    """

    _loading: Loading | None = None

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
        self.n_jobs = n_jobs
        self.verbose = verbose
        self.random_state = random_state

    def _keep(self, fit: StagedFit, table: TrainingTable) -> None:
        super()._keep(fit, table)
        self._loading, self._intervals = fit.loading, fit.intervals

    def _score_matrix(self, matrix: Any, runner: Runner) -> Floats:
        scores = super()._score_matrix(matrix, runner)
        return self._loading.apply(self._task, matrix, scores, runner) if self._loading else scores

    def _weigh_unknown_cells(self, X: Any) -> Floats:
        return weigh_unknown_cells(self.encoder_, X, self._importances)

    def _export(self, X: GraphInput, coverage: float) -> dict[str, Any]:
        table, task = GraphTable(self.encoder_.schema_, X), self._task
        matrix, scores = self._export_stages(table)
        if self._loading:
            scores = self._loading.export(task, matrix, scores)
        answers, intervals = task.decode(scores), self._intervals
        assert intervals
        unknown = export_unknown_cells(self.encoder_, table, self._importances)
        lower, upper = intervals.export(task, matrix, answers, unknown, coverage)
        return {"prediction": answers, "lower": lower, "upper": upper}

    def _explained(self, own: Floats, scores: Floats) -> Floats:
        # In the target's units: shares of a logarithm would not add up to the prediction.
        return self._task.decode(scores)
