"""A model that was trained in shards, opened from its folder. It predicts without Dask."""

import os
from collections.abc import Iterator
from typing import Any, NoReturn

import numpy as np
from numpy.typing import NDArray
from scipy.special import softmax
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.metaestimators import available_if

from localsvm._core import LocalPredictor, require
from localsvm._engine import Runner
from localsvm._estimators import LocalSVC, log_odds
from localsvm._persistence.folder import Folder
from localsvm._persistence.manifest import Manifest, shard_name
from localsvm._persistence.model_file import Notes, read_model, refusing_damage
from localsvm._table import count_rows, take_rows
from localsvm._typing import Floats
from localsvm.errors import InputError

#: Shards stay in memory up to about this size, and one always does.
CACHE_BYTES = 512 * 2**20
_CELLS_PER_PART = 1 << 24
_FINDINGS = ("best_params_", "feature_importances_", "validation_report_", "validation_score_")


def _has_probabilities(model: "ShardedModel") -> bool:
    if model._manifest.calibration is None:
        raise AttributeError("predict_proba needs probability=True.")
    return True


class ShardedModel(ClassifierMixin, BaseEstimator):
    """What `localsvm.cluster.fit` returns, and `localsvm.load` makes of its folder.

    It takes the raw table, and reads each shard when a row first needs it.

    Attributes
    ----------
    classes_ : ndarray
    estimator_ : FaLKSVC or LocalSVC
        Not fitted: it holds the arguments. Its `n_jobs` sets the threads of prediction.
    n_shards_ : int
    shard_rows_ : ndarray
        The training rows of each shard, without its halo.
    cut_share_ : float
        The share of training rows whose model's neighbourhood a shard's border may have cut.
    left_out_ : dict
        The reason, by name, for each column that is not used.
    best_params_, feature_importances_, validation_score_, validation_report_
        For a `LocalSVC`, as there.
    """

    def __init__(self, path: str | os.PathLike[str] | Folder) -> None:
        self.path = path
        self._folder = path if isinstance(path, Folder) else Folder(path)
        self._manifest = manifest = Manifest.read(self._folder)
        self._cache: dict[int, LocalPredictor] = {}
        self.classes_, self.estimator_ = manifest.classes, manifest.estimator
        self.n_shards_, self.shard_rows_ = len(manifest.rows), manifest.rows
        self.cut_share_ = manifest.cut_share
        self.schema_ = manifest.features.schema
        self.schema_.describe(self)
        self.left_out_ = dict(manifest.notes.get("left_out", {})) | self.schema_.left_out
        for name in manifest.findings.keys() & _FINDINGS:
            setattr(self, name, manifest.findings[name])

    def __getstate__(self) -> dict[str, Any]:
        return dict(super().__getstate__()) | {"_cache": {}}

    def fit(self, X: Any, y: Any = None) -> NoReturn:
        raise InputError("A sharded model is trained by localsvm.cluster.fit.")

    def predict(self, X: Any) -> NDArray[Any]:
        """The class of highest score, which is also the most probable."""
        best = np.concatenate([logits.argmax(axis=1) for logits in self._logits(X)])
        return np.asarray(self.classes_[best])

    @available_if(_has_probabilities)  # type: ignore[untyped-decorator]
    def predict_proba(self, X: Any) -> Floats:
        """Probabilities in the order of `classes_`, calibrated over all shards together."""
        return np.concatenate([softmax(logits, axis=1) for logits in self._logits(X)])

    def decision_function(self, X: Any) -> Floats:
        """As the estimator's: raw scores for `FaLKSVC`, and log-odds for `LocalSVC`."""
        if isinstance(self.estimator_, LocalSVC):
            return log_odds(np.concatenate(list(self._logits(X))))
        scores = np.concatenate(list(self._scores(X))).round(12)
        return scores[:, 1].copy() if len(self.classes_) == 2 else scores

    def _logits(self, X: Any) -> Iterator[Floats]:
        calibration = self._manifest.calibration
        for scores in self._scores(X):
            # Logits that differ by less would share a probability, and yet not be a tie.
            yield (calibration.logits(scores) if calibration else scores).round(12)

    def _scores(self, X: Any) -> Iterator[Floats]:
        features, n = self._manifest.features, count_rows(X)
        if not n:
            raise InputError("X has no rows.")
        runner = Runner(self.estimator_.n_jobs)
        size = _CELLS_PER_PART // (features.width + len(self.classes_) + 4) + 1
        for start in range(0, n, size):
            matrix = features.transform(
                X if n <= size else take_rows(X, slice(start, start + size))
            )
            scores = np.empty((len(matrix), len(self.classes_)))
            groups = self._manifest.partition.route(matrix)
            # Shards in memory go first, before others push them out.
            for shard, rows in sorted(groups, key=lambda group: group[0] not in self._cache):
                scores[rows] = self._score_in(shard, matrix[rows], runner)
            yield scores

    def _score_in(self, shard: int, matrix: Floats, runner: Runner) -> Floats:
        atlas = self._cache.pop(shard, None) or self._read(shard)
        kept = {shard: atlas}
        room = CACHE_BYTES - _count_bytes(atlas)
        for other, cached in list(self._cache.items()):
            if (room := room - _count_bytes(cached)) >= 0:
                kept[other] = cached
        self._cache = kept
        return score_matrix(atlas, matrix, self._manifest.n_blend, runner)

    def _read(self, shard: int) -> LocalPredictor:
        manifest = self._manifest
        sizes = (manifest.features.width, len(self.classes_))
        return read_shard(self._folder, manifest.job, shard, *sizes)[0]


def read_shard(
    folder: Folder, job: str, shard: int, width: int, n_classes: int
) -> tuple[LocalPredictor, Notes]:
    name = shard_name(job, shard)
    shown = (folder / name).name
    atlas, notes = read_model(folder.read(name), shown)
    with refusing_damage(shown):
        require(isinstance(atlas, LocalPredictor) and notes["name"] == name, "name and content")
        atlas.check_fits(width, n_classes)
    return atlas, notes


def score_matrix(atlas: LocalPredictor, matrix: Floats, n_blend: int, runner: Runner) -> Floats:
    n_blend = min(n_blend, len(atlas.owners))
    batches = atlas.layout.batches(matrix, n_blend * (atlas.scheme.n_classes + 2), runner)
    return np.concatenate([atlas.score(queries, n_blend, runner) for queries in batches])


def _count_bytes(atlas: LocalPredictor) -> int:
    # The index holds the rows once more, and a few numbers for each.
    rows = atlas.rows.dense
    return 2 * rows.nbytes + 32 * len(rows) + sum(array.nbytes for array in atlas.bank)
