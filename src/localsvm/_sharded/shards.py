"""The shards in a model's folder: each is read when a row first needs it, and scores its rows."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from localsvm._core import KernelModels, LocalPredictor, Stages
from localsvm._engine import Runner
from localsvm._persistence import Folder, Notes, predictor_on, read_model, refusing_damage, require
from localsvm._sharded.manifest import Manifest, shard_name
from localsvm._table import count_rows, take_rows
from localsvm._typing import Floats

#: Shards stay in memory up to about this size, and one always does.
CACHE_BYTES = 512 * 2**20
_CELLS_PER_PART = 1 << 24


class Shards:
    def __init__(self, folder: Folder) -> None:
        self.folder, self.manifest = folder, Manifest.read(folder)
        #: The most recently used come first.
        self.cache: dict[int, LocalPredictor] = {}

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"cache": {}}

    def score_in_batches(self, X: Any) -> Iterator[Floats]:
        """The uncalibrated scores of a raw table, each batch as from `score_stages`."""
        manifest, n = self.manifest, count_rows(X)
        runner, n_classes = Runner(manifest.estimator.n_jobs), len(manifest.classes)
        n_stages = len(manifest.stage_kinds)
        size = _CELLS_PER_PART // (manifest.features.width + n_classes * n_stages + 4) + 1
        for start in range(0, n, size):
            part = X if n <= size else take_rows(X, slice(start, start + size))
            matrix = manifest.features.transform(part)
            scores = np.empty((len(matrix), n_stages, n_classes))
            routed = manifest.partition.route(matrix)
            # Shards in memory go first, before others push them out.
            for shard, rows in sorted(routed, key=lambda pair: pair[0] not in self.cache):
                scores[rows] = score_stages(
                    self._get(shard), manifest.global_stages, matrix[rows], manifest.n_blend, runner
                )
            yield scores

    def read(self, shard: int) -> LocalPredictor:
        manifest = self.manifest
        sizes = (manifest.features.width, len(manifest.classes))
        return read_shard(self.folder, manifest.job, shard, *sizes)[0]

    def _get(self, shard: int) -> LocalPredictor:
        predictor = self.cache.pop(shard, None) or self.read(shard)
        kept, room = {shard: predictor}, CACHE_BYTES - _count_bytes(predictor)
        for other, cached in list(self.cache.items()):
            if (room := room - _count_bytes(cached)) >= 0:
                kept[other] = cached
        self.cache = kept
        return predictor


def read_shard(
    folder: Folder, job: str, shard: int, width: int, n_classes: int
) -> tuple[LocalPredictor, Notes]:
    """One shard, checked against the model's number of columns and of classes."""
    name = shard_name(job, shard)
    shown = (folder / name).name
    predictor, notes = read_model(folder.read(name), shown)
    with refusing_damage(shown):
        require(notes["name"] == name)
        predictor_on("columns").read(predictor, {"columns": width, "classes": n_classes})
        require(predictor.layout.is_dense)
    return predictor, notes


def score_stages(
    local: LocalPredictor,
    global_stages: Stages | None,
    matrix: Floats,
    n_blend: int,
    runner: Runner,
) -> Floats:
    """One shard's scores, (n_rows, n_stages, n_classes), with the global stages' first."""
    stages = global_stages or Stages(local.layout, {})
    stages = replace(stages, models={**stages.models, "local": KernelModels(local, n_blend)})
    batches = stages.score_in_batches(matrix, runner)
    return np.concatenate([np.stack(list(scores.values()), axis=1) for scores in batches])


def _count_bytes(predictor: LocalPredictor) -> int:
    # The index holds the rows once more, and a few numbers for each.
    rows = predictor.rows.dense
    return 2 * rows.nbytes + 32 * len(rows) + sum(array.nbytes for array in predictor.models)
