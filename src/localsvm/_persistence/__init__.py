"""The model file, and the folder of a sharded model."""

from localsvm._persistence.features import SCALERS, Features, read_matrix
from localsvm._persistence.folder import Folder, locate
from localsvm._persistence.manifest import (
    MANIFEST,
    SHARD_NAME,
    WORK,
    Manifest,
    read_calibration,
    shard_name,
)
from localsvm._persistence.model_file import (
    Notes,
    load,
    load_with_notes,
    read_model,
    save,
    save_with_notes,
    write_model,
)
from localsvm._persistence.partition import Partition, project
from localsvm._persistence.sharded_model import ShardedModel, read_shard, score_matrix

__all__ = [
    "MANIFEST",
    "SCALERS",
    "SHARD_NAME",
    "WORK",
    "Features",
    "Folder",
    "Manifest",
    "Notes",
    "Partition",
    "ShardedModel",
    "load",
    "load_with_notes",
    "locate",
    "project",
    "read_calibration",
    "read_matrix",
    "read_model",
    "read_shard",
    "save",
    "save_with_notes",
    "score_matrix",
    "shard_name",
    "write_model",
]
