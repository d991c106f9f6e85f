"""Training and scoring on a Dask cluster, for tables that no one machine holds."""

from importlib.util import find_spec

if not all(map(find_spec, ["distributed", "pyarrow"])):
    raise ModuleNotFoundError(
        "Working on a cluster needs the extra `cluster`. In a clone of localsvm, run: "
        'pip install ".[cluster]"',
        name="distributed",
    )

from localsvm.cluster._scoring import predict
from localsvm.cluster._training import fit
from localsvm.files.sharded import ShardedModel

__all__ = ["ShardedModel", "fit", "predict"]
