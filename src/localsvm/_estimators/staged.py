"""What `LocalSVC` and `LocalSVR` share: a model in stages, which tunes itself on a raw table."""

from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn.base import is_regressor
from sklearn.utils import check_random_state

from localsvm._core import STAGE_KINDS, ScoreModel, check_arguments, make_testable, read_targets
from localsvm._engine import Runner, one_blas_thread
from localsvm._estimators.description import Description
from localsvm._graph import Tensor
from localsvm._table import (
    Fingerprint,
    GraphTable,
    GroupedFitMixin,
    TableEncoder,
    TableInputMixin,
    TrainingTable,
    count_rows,
    has_no_rows,
    table_keys,
)
from localsvm._tuning import (
    Explainer,
    Reason,
    Request,
    StagedFit,
    choose_background,
    fit_stages,
    list_reasons,
)
from localsvm._typing import Floats, Longs
from localsvm.errors import InputError

# A score on fewer rows would mislead more than it tells.
_MIN_REPORTED_ROWS = 10


class ScoreExplanation(NamedTuple):
    """Why one row got its score.

    Attributes
    ----------
    prediction : label or float
        What `predict` gives.
    score : float
        The sum of the row's `contributions`: log-odds, or a regression's prediction.
    baseline : float
        The part of the score that is due to no column.
    from_copies : float
        The part of the baseline that is due to the labels of equal training rows; mostly 0.
    reasons : list of Reason
        Up to five columns that moved the score most, largest first.
    """

    prediction: Any
    score: float
    baseline: float
    from_copies: float
    reasons: list[Reason]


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
        targets = make_testable(targets)
        request = Request.from_arguments(self.get_params())
        with one_blas_thread():
            fit = fit_stages(table, targets, request, rng, runner)
        self._keep(fit, table)
        given = X if table.n_rows > count_rows(X) else table  # Counts were written out as rows.
        self._fingerprint = Fingerprint.of(table_keys(given, self.encoder_.schema_))
        self._background = None
        if not fit.stages.holds_rows:
            # The stages' scores alone: a loading needs the task, which is set last.
            score = partial(StagedModel._score_matrix, self, runner=runner.silent())
            self._background = choose_background(fit.embedding, fit.some_rows, score)
        self.best_params_, self.stages_ = (
            self._list_settings(fit, len(targets.labels)),
            fit.summaries,
        )
        is_reported = fit.report["n_rows"] >= _MIN_REPORTED_ROWS
        self.validation_report_ = fit.report if is_reported else {}
        self.encoder_.schema_.set_input_attributes(self)
        self._task = fit.targets.task
        return self

    def contributions(self, X: Any) -> Any:
        """Share each row's score among its columns, as Shapley values.

        Parameters
        ----------
        X : table or matrix of shape (n_rows, n_features)
            With the columns that `fit` was given.

        Returns
        -------
        ndarray of shape (n_rows, n_features_in_ + 1)
            The columns are in training's order, and the baseline is last. A row adds up to its
            `decision_function`, which with more than two classes is that of the predicted class;
            or to a regressor's prediction. A model fitted on a sparse matrix returns a CSR array.
        """
        contributions, _ = self._contribute(X)
        return contributions if self.encoder_.schema_.sparse else contributions.toarray()

    def explain(self, X: Any) -> list[ScoreExplanation]:
        """Tell for each row which columns moved its score most.

        Parameters
        ----------
        X : table or matrix of shape (n_rows, n_features)
            With the columns that `fit` was given.

        Returns
        -------
        list of ScoreExplanation
            Named tuples of `prediction`, `score`, `baseline`, `from_copies` and `reasons`. Those
            are up to five named tuples of `column`, `value` and `contribution`, largest first.
        """
        contributions, summaries = self._contribute(X)
        reasons = list_reasons(self.encoder_.schema_, X, contributions) if summaries else []
        return [each._replace(reasons=own) for each, own in zip(summaries, reasons, strict=True)]

    @property
    def encoder_(self) -> TableEncoder:
        """Turns a table into numbers, before the columns are weighted."""
        return self._embedding.encoder

    @property
    def feature_importances_(self) -> Floats:
        """Each column's share in the learned metric, the trees' gain and the linear model."""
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

    def _add_to_description(self, description: Description) -> Description:
        return description._replace(
            kind="staged", stages=self.stages_, held_out=self.validation_report_
        )

    def _list_settings(self, fit: StagedFit, n_rows: int) -> dict[str, Any]:
        described, local = fit.describe(n_rows), fit.stages.predictors.get("local")
        if local and local.n_models == 1:
            # One model has one gamma, and nothing to blend.
            described |= {"gamma": float(local.models.gammas[0]), "n_blend": 1}
        return described

    def _score_batches(self, X: Any) -> Iterator[Floats]:
        return (self._adjust(*part) for part in self._embed_and_score(X))

    def _adjust(self, matrix: Any, scores: Floats) -> Floats:
        """The final scores of these embedded rows, given those of the stages."""
        return scores

    def _explained(self, own: Floats, scores: Floats) -> Floats:
        """(n_rows,) What these scores say of the output that is explained for a row's `own`."""
        raise NotImplementedError

    def _embed_and_score(self, X: Any) -> Iterator[tuple[Any, Floats]]:
        """For each part of X, the matrix that the stages see, and their combined scores."""
        runner = Runner(self.n_jobs, self.verbose)
        for matrix in self._embedding.transform_in_parts(X):
            yield matrix, self._score_matrix(matrix, runner)

    def _score_matrix(self, matrix: Any, runner: Runner) -> Floats:
        batches = self._stages.score_in_batches(matrix, runner)
        return np.concatenate([*map(self._calibration.combine, batches)])

    def _export_stages(self, table: GraphTable) -> tuple[Tensor, Any]:
        """As `_embed_and_score`."""
        matrix = self._embedding.export(table)
        return matrix, self._calibration.combine(self._stages.export(matrix))

    def _make_explainer(self, runner: Runner) -> Explainer:
        kernel, local = map(self._stages.predictors.get, ("kernel", "local"))
        # Under the hinge loss, local models may keep only the rows near a border between classes.
        predictor = (kernel or local) if self._calibration.loss == "hinge" else (local or kernel)
        score = partial(self._score_matrix, runner=runner)
        if predictor:
            return Explainer.of_predictor(self._embedding, predictor, score)
        if self._background is None:
            raise InputError(
                "This model is of trees alone, and its file has no rows to compare with. To get "
                "reasons, fit it again."
            )
        return Explainer(self._embedding, self._background, score)

    def _contribute(self, X: Any) -> tuple[sparse.csr_array, list[ScoreExplanation]]:
        """The contributions, and each row's explanation without its reasons."""
        self._check_fitted()
        rows, summaries = [sparse.csr_array((0, self.n_features_in_ + 1))], []
        if has_no_rows(X):
            return rows[0], []
        runner = Runner(self.n_jobs, self.verbose)
        explainer = self._make_explainer(runner.nested())
        with runner.progress("Explaining", count_rows(X)) as advance:
            for matrix in self._embedding.transform_in_parts(X):
                staged = self._score_matrix(matrix, runner.silent())
                # Rounded as for `predict`, so that a tie goes to the same class.
                both = np.stack([staged, self._adjust(matrix, staged)], axis=1).round(12)
                explain = partial(self._explain_row, explainer, matrix, both, advance)
                for row, summary in runner.map(explain, len(both), 1):
                    rows.append(row)
                    summaries.append(summary)
        return sparse.vstack(rows, format="csr"), summaries

    def _explain_row(
        self,
        explainer: Explainer,
        matrix: Any,
        both: Floats,
        advance: Callable[[int], None],
        at: slice,
    ) -> tuple[sparse.csr_array, ScoreExplanation]:
        """`both` holds each row's scores by the stages, and its final ones."""
        scores = both[at.start]
        output = partial(self._explained, scores[1])
        row = explainer.contributions(matrix[at], output)
        # Copies speak for the row as a whole, so no column gets their share.
        of_stages, score = output(scores).tolist()
        row.data[-1] += score - of_stages
        [prediction] = self._task.decode(scores[1:]).tolist()
        advance(1)
        return row, ScoreExplanation(prediction, score, float(row.data[-1]), score - of_stages, [])


def validation_score(report: Mapping[str, Any]) -> float:
    """The accuracy or the R² in a `validation_report_`; NaN if it is empty."""
    return float(report.get("accuracy", report.get("r2", np.nan)))


def name_stage(kind: str, best_params: Mapping[str, Any]) -> str:
    """What a summary or a report calls a stage of the model that has these `best_params_`."""
    is_correction = kind == "local" and best_params.get("residuals")
    return "local corrections" if is_correction else STAGE_KINDS[kind]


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
