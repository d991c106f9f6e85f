"""A model that was trained in shards: its folder's files, and prediction from them."""

from localsvm._sharded.encoding import SCALERS, Features, read_matrix
from localsvm._sharded.manifest import (
    FEATURES,
    MANIFEST,
    PARTITION,
    SHARD_NAME,
    WORK,
    Manifest,
    shard_name,
)
from localsvm._sharded.model import ShardedModel, shards_of
from localsvm._sharded.partition import Partition, project
from localsvm._sharded.shards import Shards, read_shard, score_stages
