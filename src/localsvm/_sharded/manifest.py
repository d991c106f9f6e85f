"""What the shards of a model share. It is written last, and makes a folder a model."""

import re
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from sklearn.base import is_regressor

from localsvm._core import (
    Calibration,
    Classification,
    ConformalIntervals,
    Loading,
    Regression,
    StageKind,
    Stages,
    Task,
)
from localsvm._estimators import BaseFaLK, StagedModel
from localsvm._persistence import (
    CALIBRATION,
    FITTED_ENCODER,
    INTERVALS,
    LOADING,
    REGRESSION,
    STAGES,
    Field,
    FloatArray,
    Folder,
    IndexArray,
    ListOf,
    Number,
    OrNone,
    Record,
    Value,
    calibration_in_stages,
    read_values,
    refusing_damage,
    require,
    summarize_local_stage,
)
from localsvm._sharded.encoding import SCALERS, Features
from localsvm._sharded.partition import Partition
from localsvm._table import Schema
from localsvm._typing import Longs
from localsvm.errors import ModelFileError

FORMAT = "localsvm sharded model"
VERSION = 3
MANIFEST = "manifest"
#: The subfolder of a job that is under way.
WORK = "_unfinished"
SHARD_NAME = re.compile(r"shard-[0-9a-f]{8}-[0-9]{5,}\.model")


def shard_name(job: str, shard: int) -> str:
    return f"shard-{job}-{shard:05}.model"


class Manifest(NamedTuple):
    #: Names the shards' files, so that a new job leaves an old model whole until it ends.
    job: str
    #: Not fitted: it holds the arguments.
    estimator: BaseFaLK | StagedModel
    #: As in the `Task`, which is `regression` unless that is None.
    classes: NDArray[Any]
    regression: Regression | None
    features: Features
    partition: Partition
    n_blend: int
    #: A `StagedModel`'s global stages, if it has any. The shards hold the local one.
    global_stages: Stages | None
    #: None for a `FaLKSVR`, and a `FaLKSVC` without probabilities.
    calibration: Calibration | None
    #: Only of a `LocalSVR`.
    loading: Loading | None
    intervals: ConformalIntervals | None
    #: For each shard, its file's bytes and its own rows.
    sizes: Longs
    rows: Longs
    #: As `ShardedModel.cut_share_`.
    cut_share: float
    #: A `StagedModel`'s fitted attributes, by name.
    attributes: dict[str, Any]
    notes: dict[str, Any]

    @property
    def task(self) -> Task:
        return self.regression or Classification.unweighted(self.classes)

    @property
    def stage_kinds(self) -> list[StageKind]:
        return [*(self.global_stages.kinds if self.global_stages else []), "local"]

    def write(self, folder: Folder) -> None:
        values = {"format": FORMAT, "version": VERSION} | _MANIFEST.write(self)
        folder.write_values(MANIFEST, values, drafts=folder / WORK)

    @classmethod
    def read(cls, folder: Folder) -> "Manifest":
        """Raises `ModelFileError` unless every shard is there too."""
        found = folder.sizes()
        if MANIFEST not in found:
            why = "it has no manifest, so it is not a whole sharded model"
            if WORK in found:
                why = "its training has not finished. Run the same job again to resume it"
            raise ModelFileError(f"Cannot load {folder.name}: {why}.")
        file = folder.read(MANIFEST)
        with refusing_damage(folder.name):
            manifest = _parse(read_values(file))
            for shard, size in enumerate(manifest.sizes):
                if found.get(name := shard_name(manifest.job, shard)) != size:
                    raise ModelFileError(f"{name} is {'damaged' if name in found else 'missing'}")
        return manifest


def _parse(saved: dict[str, Any]) -> Manifest:
    require(saved["format"] == FORMAT)
    if saved["version"] == 1:
        saved = _from_version_1(saved)
    if saved["version"] in (1, 2):
        saved |= {"loading": None}
    elif saved["version"] != VERSION:
        raise ModelFileError(
            f"its manifest has version {saved['version']}, from a newer localsvm; this one "
            f"reads up to version {VERSION}. Upgrade localsvm"
        )
    manifest: Manifest = _MANIFEST.read(saved, {})
    return manifest


def _from_version_1(saved: dict[str, Any]) -> dict[str, Any]:
    """It knew no global stages, and no regression."""
    calibration, attributes = saved["calibration"], saved["findings"]
    return saved | {
        "global_stages": None,
        "regression": None,
        "intervals": None,
        "calibration": calibration and calibration_in_stages(calibration),
        "findings": attributes and attributes | {"stages_": summarize_local_stage()},
    }


def _stages_fit_shards(manifest: Manifest) -> bool:
    """Every stage has its slopes, and takes the dense rows that the shards take."""
    slopes = manifest.calibration.slopes if manifest.calibration else ["local"]
    is_dense = manifest.global_stages is None or manifest.global_stages.layout.is_dense
    has_task = is_regressor(manifest.estimator) == manifest.task.is_regression
    return has_task and is_dense and sorted(slopes) == sorted(manifest.stage_kinds)


def _is_tree(partition: Partition) -> Any:
    """Every child is a later node or a shard, and none is reached twice."""
    children, n = partition.children, len(partition.thresholds)
    is_onward = (children > np.arange(n)[:, None]) | ((children < 0) & (children >= ~n))
    return is_onward.all() and len(np.unique(children)) == 2 * n


# As in `format.py`, the keys never change.

FEATURES = Record(
    Features,
    Field("schema", Value(Schema)),
    Field("encoder", OrNone(FITTED_ENCODER)),
    Field("factors", FloatArray("encoded columns")),
    Field(
        "scalers", ListOf(Value(SCALERS, defines=lambda s: {"encoded columns": s.n_features_in_}))
    ),
    check=lambda features: features.encoder or features.width == len(features.schema.used),
)
PARTITION = Record(
    Partition,
    Field("thresholds", FloatArray("nodes", largest=1e308)),
    Field("normals", FloatArray("nodes", "encoded columns")),
    Field("children", IndexArray("nodes", 2, below="nodes", low=-(2**31), dtype=np.int32)),
    check=_is_tree,
    defines=lambda partition: {"shards": partition.n_shards},
)
_CLASSES = Value(
    np.ndarray,
    check=lambda classes: classes.ndim == 1 and len(classes),
    defines=lambda classes: {"classes": len(classes)},
)
_MANIFEST = Record(
    Manifest,
    Field("job", Value(str, check=lambda job: SHARD_NAME.fullmatch(shard_name(job, 0)))),
    Field("estimator", Value(BaseFaLK | StagedModel)),
    Field("classes", _CLASSES),
    Field("regression", OrNone(REGRESSION)),
    Field("features", FEATURES),
    Field("partition", PARTITION),
    Field("n_blend", Number(int, 1)),
    Field("global_stages", OrNone(STAGES)),
    Field("calibration", OrNone(CALIBRATION)),
    Field("loading", LOADING),
    Field("intervals", OrNone(INTERVALS)),
    Field("sizes", IndexArray("shards")),
    Field("rows", IndexArray("shards")),
    Field("cut_share", Number(float)),
    Field("findings", Value(dict), "attributes"),
    Field("notes", Value(dict)),
    check=_stages_fit_shards,
)
