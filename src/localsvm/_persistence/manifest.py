"""What the shards of a model share. It is written last, and makes a folder a model."""

import re
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from localsvm._core import Calibration, read_floats, read_indices, require
from localsvm._estimators import FaLKSVC, LocalSVC
from localsvm._persistence.features import Features
from localsvm._persistence.folder import Folder
from localsvm._persistence.model_file import read_values, refusing_damage
from localsvm._persistence.partition import Partition
from localsvm._typing import Longs
from localsvm.errors import ModelFileError

FORMAT = "localsvm sharded model"
VERSION = 1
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
    estimator: FaLKSVC | LocalSVC
    classes: NDArray[Any]
    features: Features
    partition: Partition
    n_blend: int
    #: From scores to logits; none for a `FaLKSVC` without probabilities.
    calibration: Calibration | None
    #: For each shard, its file's bytes and its own rows.
    sizes: Longs
    rows: Longs
    cut_share: float
    #: `LocalSVC`'s fitted attributes, by name.
    findings: dict[str, Any]
    notes: dict[str, Any]

    def write(self, folder: Folder) -> None:
        parts = {name: v._asdict() for name, v in self._asdict().items() if hasattr(v, "_asdict")}
        values = {"format": FORMAT, "version": VERSION} | self._asdict() | parts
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
            manifest = cls._parse(read_values(file))
            for shard, size in enumerate(manifest.sizes):
                if found.get(name := shard_name(manifest.job, shard)) != size:
                    raise ModelFileError(f"{name} is {'damaged' if name in found else 'missing'}")
        return manifest

    @classmethod
    def _parse(cls, state: dict[str, Any]) -> "Manifest":
        require(state["format"] == FORMAT, "manifest's parts")
        if state["version"] != VERSION:
            raise ModelFileError(
                f"its manifest has version {state['version']}, from a newer localsvm; this one "
                f"reads version {VERSION}. Upgrade localsvm"
            )
        classes, n_blend, saved = (
            np.asarray(state["classes"]),
            state["n_blend"],
            state["calibration"],
        )
        require(isinstance(state["estimator"], FaLKSVC | LocalSVC), "parts")
        require(classes.ndim == 1 and len(classes) > 1, "classes")
        require(isinstance(n_blend, int) and n_blend >= 1, "settings")
        require(SHARD_NAME.fullmatch(shard_name(state["job"], 0)), "shards")
        features = Features.read(state["features"])
        partition = Partition.read(state["partition"], features.width)
        sizes, rows = (
            read_indices(state[name], 2**62, partition.n_shards, dtype=np.int64)
            for name in ("sizes", "rows")
        )
        return cls(
            job=state["job"],
            estimator=state["estimator"],
            classes=classes,
            features=features,
            partition=partition,
            n_blend=n_blend,
            calibration=read_calibration(saved, len(classes)),
            sizes=sizes,
            rows=rows,
            cut_share=float(state["cut_share"]),
            findings=dict(state["findings"]),
            notes=dict(state["notes"]),
        )


def read_calibration(state: dict[str, Any] | None, n_classes: int) -> Calibration | None:
    if state is None:
        return None
    slopes, offsets = read_floats(state["slopes"], 2), read_floats(state["offsets"], n_classes)
    return Calibration(str(state["loss"]), slopes, offsets)
