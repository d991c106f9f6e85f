"""Filters that find wrong labels: FkNNSVM-nr and FaLKNR (Segata, Blanzieri and others)."""

from collections.abc import Sequence
from typing import Any, ClassVar, Literal, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted

from localsvm._core import Dataset, Targets, check_arguments, read_targets
from localsvm._engine import Runner, one_blas_thread
from localsvm._noise.benefit import MIN_BENEFIT_ROWS, AccuracyChange, measure_benefit
from localsvm._noise.neighbors import find_unlike_neighbors
from localsvm._noise.noise_scorer import NoiseScorer, tune_filter
from localsvm._noise.scorers import HeldOutScorer, LeaveOneOutScorer, OutOfFoldScorer
from localsvm._table import (
    GroupedFitMixin,
    TableInputMixin,
    TrainingTable,
    count_rows,
    group_columns,
    read_labels,
    take_rows,
)
from localsvm._tuning import fixed_params, learn_embedding
from localsvm._typing import Longs, Seed
from localsvm.errors import InputError


class BaseFilter(TableInputMixin, GroupedFitMixin, BaseEstimator):
    """Both filters. They differ only in how a row is held out from the SVM that scores it."""

    _method: ClassVar[type[HeldOutScorer]]

    def __init__(
        self,
        *,
        threshold: float = 0.5,
        cautious: bool = True,
        n_neighbors: int | Literal["auto"] = "auto",
        C: float | Literal["auto"] = "auto",
        gamma: float | Literal["auto"] = "auto",
        use_columns: Sequence[str] | None = None,
        n_jobs: int | None = -1,
        verbose: int = 0,
        random_state: Seed = None,
    ) -> None:
        self.threshold = threshold
        self.cautious = cautious
        self.n_neighbors = n_neighbors
        self.C = C
        self.gamma = gamma
        self.use_columns = use_columns
        self.n_jobs = n_jobs
        self.verbose = verbose
        self.random_state = random_state

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags

    def fit(self, X: Any, y: ArrayLike, *, groups: Any = None, time: Any = None) -> Self:
        """Score every label against the unedited table.

        Parameters
        ----------
        X : DataFrame, array-like or sparse matrix of shape (n_rows, n_features)
            Numbers, booleans, text, dates and missing values.
        y : array-like of shape (n_rows,)
            The labels.
        groups : str or array-like of shape (n_rows,), optional
            A column's name, or each row's group. A group's rows are held out together, and such a
            column is no feature.
        time : str or array-like of shape (n_rows,), optional
            A column's name, or each row's date or number. A row is scored from other periods.

        Returns
        -------
        self
        """
        check_arguments(self.get_params(), tunable=["n_neighbors", "C", "gamma"])
        runner, rng = Runner(self.n_jobs, self.verbose), check_random_state(self.random_state)
        table, targets = read_targets(X, y, groups=groups, time=time, use_columns=self.use_columns)
        with one_blas_thread():
            self._embedding = learn_embedding(table, targets, rng, runner)
            data = self._embed(table, targets, runner)
            held_out_scorer = self._method(data, runner)
            seed = rng.randint(2**30)
            params = tune_filter(held_out_scorer, fixed_params(self.get_params()), seed)
            column_groups = None if table.schema.sparse else group_columns(self._embedding.encoder)
            self._scorer = NoiseScorer(
                self._method, params, self.cautious, self.threshold, seed, column_groups
            )
            self.noise_score_, other_class = self._scorer.score(data, runner, held_out_scorer)

        is_flagged = self.noise_score_ > self.threshold
        schema = self._embedding.encoder.schema_
        self._targets = targets
        self.sample_indices_ = np.flatnonzero(~is_flagged)
        self.flagged_indices_ = np.argsort(-self.noise_score_, kind="stable")[: is_flagged.sum()]
        self.classes_, self.left_out_ = targets.task.classes, schema.left_out
        self.suggested_labels_ = self.classes_[np.where(is_flagged, other_class, targets.labels)]
        self.best_params_ = {
            "n_neighbors": params.n_neighbors,
            "C": params.C,
            **params.describe_gamma(),
            "kernel": params.kernel,
        }
        schema.set_input_attributes(self)
        return self

    def fit_resample(
        self, X: Any, y: ArrayLike, *, groups: Any = None, time: Any = None
    ) -> tuple[Any, Any]:
        """Fit, and drop the flagged rows.

        Parameters
        ----------
        X : DataFrame, array-like or sparse matrix of shape (n_rows, n_features)
            Numbers, booleans, text, dates and missing values.
        y : array-like of shape (n_rows,)
            The labels.
        groups, time : str or array-like of shape (n_rows,), optional
            As for `fit`.

        Returns
        -------
        X_kept, y_kept
            The other rows and their labels, in their order and in the types that were given.
        """
        kept = self.fit(X, y, groups=groups, time=time).sample_indices_
        return take_rows(X, kept), take_rows(y, kept)

    def nearest_unlike_neighbors(
        self, X: Any, y: ArrayLike, rows: ArrayLike | None = None, n_neighbors: int = 3
    ) -> Longs:
        """Find the nearest rows with another label: the reasons to doubt a row's own.

        Parameters
        ----------
        X : table of shape (n_rows, n_features)
            The table that `fit` was given. A fitted filter does not keep it.
        y : array-like of shape (n_rows,)
            Its labels.
        rows : array-like of int, optional
            The positions of the rows to look at. By default `flagged_indices_`.
        n_neighbors : int, default=3
            How many to find for each.

        Returns
        -------
        ndarray of shape (len(rows), n_neighbors)
            Positions in X, nearest first under the learned metric; -1 where there are too few.
        """
        check_arguments({"n_neighbors": n_neighbors})
        runner = Runner(self.n_jobs)
        data = self._encode_again(X, y, runner)
        chosen = np.asarray(self.flagged_indices_ if rows is None else rows)
        is_positions = chosen.ndim == 1 and (chosen.dtype.kind in "iu" or not len(chosen))
        if not (is_positions and ((chosen >= 0) & (chosen < data.n_rows)).all()):
            raise InputError(f"rows must be a list of positions from 0 to {data.n_rows - 1:,}.")
        return find_unlike_neighbors(data, chosen.astype(np.int64), int(n_neighbors), runner)

    def cleaning_benefit(self, X: Any, y: ArrayLike) -> dict[str, AccuracyChange]:
        """Measure whether a classifier is more accurate without the flagged rows.

        Each fold's training rows are cleaned anew, and its held-out rows are not cleaned. This
        takes up to a few times as long as `fit`, and needs at least 20 rows.

        Parameters
        ----------
        X : table of shape (n_rows, n_features)
            The table that `fit` was given. A fitted filter does not keep it.
        y : array-like of shape (n_rows,)
            Its labels.

        Returns
        -------
        dict
            For "local_svm" and "nearest_neighbor", a named tuple of `n_rows` held out, the accuracy
            `before` and `after` cleaning, the 95% `margin` of error of the change, a `verdict`
            ("better", "worse" or "no clear change"), and `by_class`: for each class, a dict of
            `n_rows`, `recall_before`, `recall_after`, `precision_before` and `precision_after`.
        """
        runner = Runner(self.n_jobs, self.verbose)
        data = self._encode_again(X, y, runner)
        if data.n_rows < MIN_BENEFIT_ROWS:
            raise InputError(
                f"It takes {MIN_BENEFIT_ROWS} rows to tell whether cleaning helps, and there are "
                f"{data.n_rows}."
            )
        return measure_benefit(data, self._scorer, runner)

    def _encode_again(self, X: Any, y: ArrayLike, runner: Runner) -> Dataset:
        """The very matrix that `fit` scored."""
        check_is_fitted(self, "noise_score_")
        targets, labels = self._targets, read_labels(y, count_rows(X))
        if not np.array_equal(np.unique(labels, return_inverse=True)[1], targets.labels):
            raise InputError(
                "X and y must be those that the filter was fitted on: all rows, flagged ones "
                "too, in the same order."
            )
        table = TrainingTable.read_again(X, self._embedding.encoder.schema_, targets.grouping)
        return self._embed(table, targets, runner)

    def _embed(self, table: TrainingTable, targets: Targets, runner: Runner) -> Dataset:
        matrix = self._embedding.transform_training(table, targets.labels)
        return Dataset.from_matrix(matrix, targets, runner)


class FaLKFilter(BaseFilter):
    """Finds wrong labels with FaLK-SVM's local models, each cross-validated on its own rows.

    Takes the raw tables that `LocalSVC` takes, of any size, and tunes itself.

    Parameters
    ----------
    threshold : float, default=0.5
        A row is flagged if its `noise_score_` is above this.
    cautious : bool, default=True
        Consult global models too, tell wrong labels from classes that overlap, and keep every real
        class. False gives the published rule: the score is one minus the probability that the
        local SVM gives the label.
    n_neighbors : int or "auto", default="auto"
        How many distinct rows each local model has.
    C : float or "auto", default="auto"
        The cost of a training error. Lower values regularise more.
    gamma : float or "auto", default="auto"
        A number fixes an RBF kernel with that coefficient, on the scaled, weighted columns.
    use_columns : list of str or None, default=None
        Columns to learn from even if they look like identifiers.
    n_jobs : int or None, default=-1
        The number of threads; -1 is one for each core. The result does not depend on it.
    verbose : int, default=0
        If positive, show progress on standard error.
    random_state : int, RandomState or None, default=None
        Draws the folds, and the rows that tuning sees.

    Attributes
    ----------
    sample_indices_ : ndarray of shape (n_kept,)
        The positions of the rows that are kept, ascending.
    flagged_indices_ : ndarray of shape (n_flagged,)
        The positions of the other rows, most suspect first.
    noise_score_ : ndarray of shape (n_rows,)
        How suspect each row's label is, from 0 to 1. It is not a calibrated probability.
    suggested_labels_ : ndarray of shape (n_rows,)
        For a flagged row the likeliest other class, and for a kept row its own label.
    classes_ : ndarray of shape (n_classes,)
        The labels, sorted.
    best_params_ : dict
        The settings in use, whether chosen or given.
    left_out_ : dict
        The reason, by name, for each column that is not used.
    n_features_in_ : int
        The number of columns of X.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Their names, if they had any.

    Examples
    --------
    >>> from sklearn.datasets import make_blobs
    >>> X, y = make_blobs(200, centers=[[0, 0], [9, 9]], random_state=0)
    >>> y[[3, 70]] ^= 1
    >>> cleaner = FaLKFilter(random_state=0).fit(X, y)
    >>> sorted(cleaner.flagged_indices_.tolist())
    [3, 70]
    >>> cleaner.nearest_unlike_neighbors(X, y).shape
    (2, 3)
    """

    _method = OutOfFoldScorer


class KNNSVMFilter(BaseFilter):
    """Finds wrong labels with one SVM for each row, trained on its nearest other rows.

    This is exact leave-one-out. Beyond some 50,000 rows, `FaLKFilter` is much quicker.

    Parameters
    ----------
    threshold, cautious : default=0.5, True
        As in `FaLKFilter`.
    n_neighbors : int or "auto", default="auto"
        How many other rows each SVM trains on.
    C, gamma, use_columns, n_jobs, verbose, random_state : default="auto", "auto", None, -1, 0, None
        As in `FaLKFilter`.

    Attributes
    ----------
    sample_indices_, flagged_indices_, noise_score_, suggested_labels_
        As in `FaLKFilter`.
    classes_, best_params_, left_out_, n_features_in_, feature_names_in_
        As in `FaLKFilter`.

    Examples
    --------
    >>> from sklearn.datasets import make_blobs
    >>> X, y = make_blobs(200, centers=[[0, 0], [9, 9]], random_state=0)
    >>> y[[3, 70]] ^= 1
    >>> X_kept, y_kept = KNNSVMFilter(random_state=0).fit_resample(X, y)
    >>> len(y_kept)
    198
    """

    _method = LeaveOneOutScorer
