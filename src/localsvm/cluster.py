"""Training and scoring on a Dask cluster, for tables that no one machine holds."""

from localsvm._cluster import fit, predict
from localsvm._sharded import ShardedModel

__all__ = ["ShardedModel", "fit", "predict"]
