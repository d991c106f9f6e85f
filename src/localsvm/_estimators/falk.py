"""FaLK-SVM (Segata and Blanzieri): local SVMs trained ahead, on a cover of the training rows."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from localsvm._core import (
    Dataset,
    LocalFit,
    SVMPlan,
    check_arguments,
    fit_svm,
    make_testable,
)
from localsvm._engine import Runner
from localsvm._estimators.description import Description
from localsvm._estimators.exact import ExactAttributes
from localsvm._table import GroupedFitMixin
from localsvm._typing import Floats, Ints, Longs
from localsvm.errors import InputError

#: A linear model predicts by its weights, and keeps more support vectors only if asked to be exact.
_MAX_IDLE_VECTORS = 10_000


class BaseFaLK(GroupedFitMixin, ExactAttributes):
    """All of `FaLKSVC` and `FaLKSVR` that does not depend on the task."""

    cover: str

    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        *,
        groups: Any = None,
        time: Any = None,
    ) -> Self:
        """Cover the rows with neighbourhoods, and train an SVM on each.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_rows, n_features)
            Finite numbers.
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
        runner = self._runner()
        data = self._read_training(X, y, sample_weight, runner, groups, time)
        data = replace(data, grouping=make_testable(data.targets).grouping)
        params = self._make_params(data, runner)
        data = data.merge_duplicates(runner)

        fit, plan = fit_svm(data, params, runner)
        self._predictor = fit.predictor
        self.cover_ = "exact" if fit.params.n_neighbors >= data.n_rows else fit.params.cover
        self._calibrate(data, fit, plan, runner)

        # The neighbourhoods hold distinct rows. An input row without weight maps to -1.
        self._neighborhoods = fit.cover.neighborhoods
        self._row_of_input: Ints = np.full(data.input_rows[-1] + 1, -1, np.int32)
        self._row_of_input[data.input_rows] = data.samples.rows[data.sample_of_input]
        if self.cover_ == "exact":
            are_many_idle = fit.terms is not None and len(fit.support) > _MAX_IDLE_VECTORS
            self._keep_solution(data, fit, with_vectors=self.cover == "exact" or not are_many_idle)
        else:
            self.support_ = data.input_rows_of(np.r_[fit.support, plan.global_support])
            self._vectors = None
        self.n_iter_ = fit.n_iter
        self._task = data.task
        return self

    @property
    def n_models_(self) -> int:
        """The number of local models."""
        return self._predictor.n_models

    def apply(self, X: ArrayLike) -> Longs:
        """Find the local model that is responsible for each row.

        Parameters
        ----------
        X : table or matrix of shape (n_rows, n_features)
            With the columns that `fit` was given.

        Returns
        -------
        ndarray of shape (n_rows,)
            Model numbers, from 0. Where several are blended, the nearest.
        """
        self._check_fitted()
        runner, predictor = self._runner(), self._predictor
        X, cells_per_row = self._read_queries(X), 4  # Room for a few distances and model numbers.
        batches = predictor.layout.batches(X, cells_per_row, runner, self._feature_names)
        models = [predictor.nearest_model(queries, runner) for queries in batches]
        return np.concatenate(models, dtype=np.int64)

    def neighborhood(self, model: int) -> Longs:
        """List the rows that one local model trained on.

        Parameters
        ----------
        model : int
            The model's number, as `apply` gives it.

        Returns
        -------
        ndarray of shape (n_members,)
            Positions in the training table, copies included, by distance from the centre.
        """
        self._check_fitted()
        if not (isinstance(model, int | np.integer) and 0 <= model < self.n_models_):
            raise InputError(f"The models are numbered 0 to {self.n_models_ - 1}, not {model!r}.")
        members = self._neighborhoods.members_of(int(model))
        ranks = np.full(len(self._row_of_input) + 1, -1)  # The last serves rows without weight.
        ranks[members] = np.arange(len(members))
        ranks = ranks[self._row_of_input]
        rows = np.flatnonzero(ranks >= 0)
        return rows[np.argsort(ranks[rows], kind="stable")]

    def _check_arguments(self, arguments: Mapping[str, Any]) -> None:
        if arguments["global_model"] not in ("auto", "kernel", None):
            raise InputError(
                f"global_model must be 'auto', 'kernel' or None, not {arguments['global_model']!r}."
            )
        check_arguments(arguments, tunable=["n_neighbors"])

    def _require_exact(self, what: str) -> None:
        self._check_fitted()
        if self.cover_ != "exact":
            raise AttributeError(
                f"{what} belongs to one exact SVM, and this model was fitted with {self.cover_}. "
                'Fit it with cover="exact".'
            )

    def _add_to_description(self, description: Description) -> Description:
        return description._replace(resolved={"cover": self.cover_})

    def _calibrate(self, data: Dataset, fit: LocalFit, plan: SVMPlan, runner: Runner) -> None:
        """Only a classifier has anything to calibrate."""

    def _score_batches(self, X: Any) -> Iterator[Floats]:
        runner, X = self._runner(), self._read_queries(X)
        return self._predictor.score_in_batches(X, int(self.n_blend), runner, self._feature_names)
