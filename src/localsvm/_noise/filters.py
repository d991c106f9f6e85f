"""Filters that find wrong labels: FkNNSVM-nr and FaLKNR (Segata, Blanzieri and others)."""

from typing import Any, ClassVar, Literal, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.utils import check_random_state

from localsvm._core import Recipe, check_arguments
from localsvm._engine import Runner, one_blas_thread
from localsvm._estimators import LocalSVC, read_targets
from localsvm._noise.inquiry import Inquiry
from localsvm._noise.scorers import Judge, LeaveOneOut, OutOfFold
from localsvm._noise.tuning import choose_recipe
from localsvm._table import take_rows
from localsvm._tuning import tune_on_table

# Of `LocalSVC`'s search for a metric.
_EFFORT = 0.3


class BaseFilter(BaseEstimator):
    _judge: ClassVar[type[Judge]]

    def __init__(
        self,
        *,
        threshold: float = 0.5,
        cautious: bool = True,
        n_neighbors: int | Literal["auto"] = "auto",
        C: float | Literal["auto"] = "auto",
        gamma: float | Literal["auto"] = "auto",
        n_jobs: int | None = -1,
        verbose: int = 0,
        random_state: int | np.random.RandomState | None = None,
    ) -> None:
        self.threshold = threshold
        self.cautious = cautious
        self.n_neighbors = n_neighbors
        self.C = C
        self.gamma = gamma
        self.n_jobs = n_jobs
        self.verbose = verbose
        self.random_state = random_state

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = tags.input_tags.string = True
        tags.target_tags.required = True
        return tags

    def fit(self, X: Any, y: ArrayLike) -> Self:
        """Judge every label against the unedited table."""
        self._inquire(X, y)
        return self

    def fit_resample(self, X: Any, y: ArrayLike) -> tuple[Any, Any]:
        """Fit, and return the rows and labels that are kept, in their order and their types."""
        kept = self.fit(X, y).sample_indices_
        return take_rows(X, kept), take_rows(y, kept)

    def _inquire(self, X: Any, y: ArrayLike) -> Inquiry:
        """Fit. The result holds the encoded table, which a fitted filter should not."""
        fixed = LocalSVC(n_neighbors=self.n_neighbors, C=self.C, gamma=self.gamma)._fixed_settings()
        check_arguments(self.get_params(), tunable=["n_neighbors", "C"])
        runner, rng = Runner(self.n_jobs, self.verbose), check_random_state(self.random_state)
        X, classes, targets = read_targets(X, y, None, None)
        with one_blas_thread():
            tuned = tune_on_table(X, targets, rng, runner, tune_settings=False, effort=_EFFORT)
            schema, data = (
                tuned.embedding.encoder.schema_,
                targets.training_set(tuned.matrix, runner),
            )
            del tuned
            judge, seed = self._judge(data, runner), rng.randint(2**30)
            recipe = choose_recipe(judge, fixed, seed)
            inquiry = Inquiry(data, judge, recipe, self.cautious, self.threshold, seed)
            self.noise_score_, rivals = inquiry.score()
        is_flagged = self.noise_score_ > self.threshold
        self.sample_indices_ = np.flatnonzero(~is_flagged)
        self.suggested_labels_ = classes[np.where(is_flagged, rivals, targets.labels)]
        self.classes_, self.left_out_ = classes, schema.left_out
        self.best_params_ = _describe(recipe)
        schema.describe(self)
        return inquiry


def _describe(recipe: Recipe) -> dict[str, Any]:
    width = {"gamma": "local", "gamma_factor": recipe.width}
    return {
        "n_neighbors": recipe.n_neighbors,
        "C": recipe.C,
        **(width if recipe.is_local else {"gamma": recipe.width}),
        "kernel": recipe.kernel,
    }


class FaLKFilter(BaseFilter):
    """Finds wrong labels with FaLK-SVM's local models, each cross-validated on its own rows.

    Takes the raw tables that `LocalSVC` takes, of any size, and tunes itself.

    Parameters
    ----------
    threshold : float, default=0.5
        A row is flagged if its `noise_score_` is above this.
    cautious : bool, default=True
        Tell wrong labels from classes that overlap, and keep every class. False gives the
        published rule: the score is one minus the probability that the SVM gives the label.
    n_neighbors : int or "auto", default="auto"
        How many distinct rows each local model has.
    C : float or "auto", default="auto"
    gamma : float or "auto", default="auto"
        A number fixes an RBF kernel of that width on the scaled, weighted columns.
    n_jobs : int, default=-1
        Threads. The result does not depend on their number.
    verbose : int, default=0
        Show progress on standard error.
    random_state : int, RandomState or None
        Draws the folds, and the rows that tuning sees.

    Attributes
    ----------
    sample_indices_ : ndarray
        The positions of the rows that are kept, ascending.
    noise_score_ : ndarray
        For each row, the chance that its label is wrong.
    suggested_labels_ : ndarray
        For a flagged row the likeliest other class, and for a kept row its own label.
    classes_ : ndarray
    best_params_ : dict
        The settings in use, whether chosen or given.
    left_out_ : dict
        The reason, by name, for each column that is not used.

    Examples
    --------
    >>> from sklearn.datasets import make_blobs
    >>> X, y = make_blobs(200, centers=[[0, 0], [9, 9]], random_state=0)
    >>> y[[3, 70]] ^= 1
    >>> cleaner = FaLKFilter(random_state=0).fit(X, y)
    >>> np.flatnonzero(cleaner.noise_score_ > 0.5).tolist()
    [3, 70]
    """

    _judge = OutOfFold


class KNNSVMFilter(BaseFilter):
    """Finds wrong labels with one SVM for each row, trained on its nearest other rows.

    This is exact leave-one-out. Beyond some 50,000 rows, `FaLKFilter` is much quicker.

    Parameters
    ----------
    n_neighbors : int or "auto", default="auto"
        How many other rows each SVM trains on.
    threshold, cautious, C, gamma, n_jobs, verbose, random_state
        As in `FaLKFilter`.

    Attributes
    ----------
    sample_indices_, noise_score_, suggested_labels_, classes_, best_params_, left_out_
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

    _judge = LeaveOneOut
