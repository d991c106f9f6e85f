"""What `LocalSVC` and `LocalSVR` share: a model in stages, which tunes itself on a raw table."""

from collections.abc import Iterator, Mapping
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import is_regressor
from sklearn.utils import check_random_state

from localsvm._core import ScoreModel, check_arguments, read_targets
from localsvm._engine import Runner, one_blas_thread
from localsvm._table import GroupedFitMixin, TableEncoder, TableInputMixin, TrainingTable
from localsvm._tuning import Request, StagedFit, fit_stages
from localsvm._typing import Floats, Longs

# A score on fewer rows would mislead more than it tells.
_MIN_REPORTED_ROWS = 10


class StagedModel(TableInputMixin, GroupedFitMixin, ScoreModel):
    """All of `LocalSVC` and `LocalSVR` that does not depend on the task."""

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
            The labels, or the numbers to predict.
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
        self._start_fit()
        check_arguments(self.get_params(), tunable=["n_neighbors", "C", "gamma"])
        runner, rng = Runner(self.n_jobs, self.verbose), check_random_state(self.random_state)
        roles = {"groups": groups, "time": time, "use_columns": self.use_columns}
        weights = (sample_weight, getattr(self, "class_weight", None))
        table, targets = read_targets(X, y, *weights, regression=is_regressor(self), **roles)
        request = Request.from_arguments(self.get_params(), targets.task.n_classes)
        with one_blas_thread():
            fit = fit_stages(table, targets, request, rng, runner)
        self._keep(fit, table)
        self.best_params_, self.stages_ = self._describe(fit, len(targets.labels)), fit.summaries
        self.validation_report_ = fit.report if len(targets.labels) >= _MIN_REPORTED_ROWS else {}
        self.encoder_.schema_.set_input_attributes(self)
        self._task = fit.targets.task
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
        """What `score` gives on held-out rows."""
        return validation_score(self.validation_report_)

    def _keep(self, fit: StagedFit, table: TrainingTable) -> None:
        self._embedding, self._importances = fit.embedding, fit.importances
        self._stages, self._calibration = fit.stages, fit.calibration

    def _describe(self, fit: StagedFit, n_rows: int) -> dict[str, Any]:
        described, local = fit.describe(n_rows), fit.stages.local
        if local and local.n_models == 1:
            # One model has one gamma, and nothing to blend.
            described |= {"gamma": float(local.models.gammas[0]), "n_blend": 1}
        return described

    def _score_batches(self, X: Any) -> Iterator[Floats]:
        return (scores for _, scores in self._embed_and_score(X))

    def _embed_and_score(self, X: Any) -> Iterator[tuple[Any, Floats]]:
        """For each part of X, the matrix that the stages see, and their combined scores."""
        runner = Runner(self.n_jobs, self.verbose)
        for matrix in self._embedding.transform_in_parts(X):
            batches = self._stages.score_in_batches(matrix, self._task.n_classes, runner)
            yield matrix, np.concatenate([*map(self._calibration.combine, batches)])


def validation_score(report: Mapping[str, Any]) -> float:
    """The accuracy or the R² in a `validation_report_`; NaN if it is empty."""
    return float(report.get("accuracy", report.get("r2", np.nan)))


def name_stage(kind: str, best_params: Mapping[str, Any]) -> str:
    """What a summary or a report calls a stage of the model that has these `best_params_`."""
    if kind == "local":
        return "local corrections" if best_params.get("residuals") else "local models"
    return "boosted trees" if kind == "trees" else "global kernel model"


def rank_importances(model: Any) -> tuple[Longs, Floats]:
    """The columns whose `feature_importances_` are positive, and those values; highest first.

    Both are empty if the model has none. Ours answer without an array of their full width.
    """
    if isinstance(model, StagedModel):
        columns, values = model.encoder_.compact_columns().inputs, model._importances
    else:
        values = np.asarray(getattr(model, "feature_importances_", []))
        columns = np.arange(len(values))
    order = np.argsort(-values, kind="stable")[: np.count_nonzero(values > 0)]
    return columns[order], values[order]
