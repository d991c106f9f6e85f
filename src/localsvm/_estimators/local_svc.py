"""The classifier that needs no settings."""

from collections.abc import Mapping, Sequence
from copy import copy
from typing import Any, Literal

from sklearn.pipeline import Pipeline

from localsvm._core import ScoreClassifier, UnseenScores, log_odds
from localsvm._estimators.description import Description
from localsvm._estimators.staged import StagedModel
from localsvm._table import GraphInput, GraphTable, TrainingTable
from localsvm._tuning import CopyLabels, StagedFit
from localsvm._typing import Floats, Seed


class LocalSVC(StagedModel, ScoreClassifier):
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
        "auto" uses those that help, and a linear model too. "kernel" gives a pure kernel machine.
    settings : dict or None, default=None
        An earlier model's `best_params_`, to retrain without a search. The arguments above overrule
        it, unless they are "auto".
    use_columns : list of str or None, default=None
        Columns to learn from even if they look like identifiers.
    match_copies : bool, default=True
        In a table with many copies of rows, let a later copy lean towards their labels if that
        helps on held-out rows. It is skipped where only the rarer classes were copied.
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
        For each stage in use, its "kind" ("linear", "kernel", "trees" or "local"), its "weight",
        which is its share in the scores, and its "loss": its log loss alone on held-out rows.
    feature_importances_ : ndarray of shape (n_features_in_,)
        Each column's share in the learned metric, the trees' gain and the linear model, by the
        stages' weights; 0 if it was left out, or is sparse and empty.
    left_out_ : dict
        The reason, by name, for each column that is not used.
    n_remembered_ : int
        The training rows whose labels are kept for `match_copies`; usually 0.
    encoder_ : transformer
        Turns a table into numbers, before the columns are weighted.
    validation_score_ : float
        Accuracy on held-out rows; NaN below 10 rows.
    validation_report_ : dict
        Also their number, balanced accuracy, AUC, average precision and log loss, those of
        guessing, how they were chosen ("split"), and the columns that alone nearly give away the
        label ("leaks").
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
        match_copies: bool = True,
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
        self.match_copies = match_copies
        self.class_weight = class_weight
        self.n_jobs = n_jobs
        self.verbose = verbose
        self.random_state = random_state

    @property
    def n_remembered_(self) -> int:
        """The training rows whose labels are kept for `match_copies`."""
        return len(self._copies.labels) if self._copies else 0

    def _keep(self, fit: StagedFit, table: TrainingTable) -> None:
        super()._keep(fit, table)
        self._copies = CopyLabels.fit(table, fit) if self.match_copies else None
        self._unseen = fit.unseen if fit.targets.task.n_classes == 2 else None

    def _add_to_description(self, description: Description) -> Description:
        return super()._add_to_description(description)._replace(n_remembered=self.n_remembered_)

    def _adjust(self, matrix: Any, scores: Floats) -> Floats:
        return self._copies.adjust(matrix, scores) if self._copies else scores

    def _export(self, X: GraphInput, coverage: float) -> dict[str, Any]:
        matrix, scores = self._export_stages(GraphTable(self.encoder_.schema_, X))
        return self._export_answers(self._copies.export(matrix, scores) if self._copies else scores)

    def _explained(self, own: Floats, scores: Floats) -> Floats:
        odds = log_odds(scores)
        return odds if odds.ndim == 1 else odds[:, own.argmax()]

    def _decision_values(self, scores: Floats) -> Floats:
        return log_odds(scores)


def unseen_scores(model: LocalSVC) -> UnseenScores:
    """The rows behind `validation_report_`. For two classes only, and no file holds them."""
    assert model._unseen
    return model._unseen


def without_copies(model: Any) -> Any:
    """Any fitted model; but a `LocalSVC`, alone or in a pipeline, then scores every row as new."""
    if isinstance(model, Pipeline):
        return Pipeline([*model.steps[:-1], (model.steps[-1][0], without_copies(model[-1]))])
    if isinstance(model, LocalSVC):
        model = copy(model)
        model._copies = None
    return model
