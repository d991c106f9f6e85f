"""A model that was trained in shards, opened from its folder. It predicts without Dask."""

import os
import warnings
from collections.abc import Iterable, Iterator
from typing import Any, NoReturn

from localsvm._core import (
    IntervalMixin,
    ScoreClassifier,
    Task,
    TaskOfEstimatorMixin,
    by_stage,
    log_odds,
)
from localsvm._engine import Runner
from localsvm._estimators import Description, StagedModel
from localsvm._persistence import Folder
from localsvm._sharded.shards import Shards
from localsvm._table import count_rows, take_rows, weigh_unknown_cells
from localsvm._typing import Floats
from localsvm.errors import DataWarning, InputError

_ATTRIBUTES = (
    "best_params_",
    "stages_",
    "feature_importances_",
    "validation_report_",
    "validation_score_",
)


class ShardedModel(TaskOfEstimatorMixin, IntervalMixin, ScoreClassifier):
    """What `localsvm.cluster.fit` returns, and `localsvm.load` makes of its folder.

    It takes the raw table, and reads each shard when a row first needs it.

    Parameters
    ----------
    path : str or path-like
        The model's folder, or its URL.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The labels, sorted; only of a classifier.
    estimator_ : FaLKSVC, FaLKSVR, LocalSVC or LocalSVR
        Not fitted: it holds the arguments. Its `n_jobs` sets the threads of prediction.
    n_shards_ : int
        The number of shards.
    shard_rows_ : ndarray of shape (n_shards_,)
        The training rows of each shard, without its halo.
    cut_share_ : float
        The share of training rows whose model's neighbourhood a shard's border may have cut.
    left_out_ : dict
        The reason, by name, for each column that is not used.
    best_params_, stages_, feature_importances_, validation_score_, validation_report_
        For a `LocalSVC` or `LocalSVR`, as there.

    Notes
    -----
    It has the estimator's methods of prediction. Probabilities and intervals are calibrated over
    all shards.
    """

    _task_attribute = "estimator_"

    def __init__(self, path: str | os.PathLike[str] | Shards) -> None:
        self.path = path
        self._shards = path if isinstance(path, Shards) else Shards(Folder(path))
        manifest = self._shards.manifest
        self.estimator_ = self._inner_estimator = manifest.estimator
        self._intervals = manifest.intervals
        if not manifest.regression:
            self.classes_ = manifest.classes
        self.n_shards_, self.shard_rows_ = len(manifest.rows), manifest.rows
        self.cut_share_ = manifest.cut_share
        self.schema_ = manifest.features.schema
        self.schema_.set_input_attributes(self)
        self.left_out_ = dict(manifest.notes.get("left_out", {})) | self.schema_.left_out
        for name in manifest.attributes.keys() & _ATTRIBUTES:
            setattr(self, name, manifest.attributes[name])
        self._calibration = manifest.calibration
        if manifest.calibration and not isinstance(self.estimator_, StagedModel):
            # A FaLKSVC decides by raw scores, and its calibration is only a slope.
            self._calibration, self._slope = None, float(manifest.calibration.slopes["local"][0])

    def fit(self, X: Any, y: Any = None) -> NoReturn:
        """Raise an error: only `localsvm.cluster.fit` trains a sharded model.

        Parameters
        ----------
        X, y : any
            Not used.
        """
        raise InputError("A sharded model is trained by localsvm.cluster.fit.")

    @property  # type: ignore[misc]
    def _task(self) -> Task:  # type: ignore[override]
        return self._shards.manifest.task

    def _add_to_description(self, description: Description) -> Description:
        description = description._replace(
            configured=self.estimator_,
            shards={"shard_rows": self.shard_rows_.tolist(), "cut_share": self.cut_share_},
        )
        if isinstance(self.estimator_, StagedModel):
            return description._replace(
                kind="staged", stages=self.stages_, held_out=self.validation_report_
            )
        encoder = self._shards.manifest.features.encoder
        return description._replace(scaling=encoder.scaling if encoder else None)

    def _embed_and_score(self, X: Any) -> Iterator[tuple[Any, Floats]]:
        # The scores may have come from other machines, so the rows are embedded here again.
        start, n_rows, manifest = 0, count_rows(X), self._shards.manifest
        for scores in self._combine_stages(X):
            rows = slice(start, start + len(scores))
            start = rows.stop
            with warnings.catch_warnings(action="ignore", category=DataWarning):
                part = X if len(scores) == n_rows else take_rows(X, rows)
                matrix = manifest.features.transform(part)
            if manifest.loading:
                yield matrix, manifest.loading.apply(self._task, matrix, scores, Runner(1))
            else:
                yield matrix, scores

    def _weigh_unknown_cells(self, X: Any) -> Floats:
        encoder = self._shards.manifest.features.encoder
        assert encoder
        return weigh_unknown_cells(encoder, X, self.feature_importances_)

    def _score_batches(self, X: Any) -> Iterable[Floats]:
        if self._shards.manifest.loading:
            return (scores for _, scores in self._embed_and_score(X))
        return self._combine_stages(X)

    def _combine_stages(self, X: Any) -> Iterator[Floats]:
        for stacked in self._shards.score_in_batches(X):
            scores = by_stage(self._shards.manifest.stage_kinds, stacked)
            yield self._calibration.combine(scores) if self._calibration else scores["local"]

    def _has_probabilities(self) -> bool:
        return not self._task.is_regression and self._shards.manifest.calibration is not None

    def _decision_values(self, scores: Floats) -> Floats:
        return log_odds(scores) if self._calibration else super()._decision_values(scores)


def shards_of(model: ShardedModel) -> Shards:
    """For other packages: as an attribute, it would be part of the public interface."""
    return model._shards
