"""The Dask jobs behind `localsvm.cluster`."""

from importlib.util import find_spec

if not all(map(find_spec, ["distributed", "pyarrow"])):
    raise ModuleNotFoundError(
        "Working on a cluster needs the extra `cluster`. In a clone of localsvm, run: "
        'pip install ".[cluster]"',
        name="distributed",
    )

from localsvm._cluster.scan import TableScan, scan_table
from localsvm._cluster.scoring import Request, predict, score
from localsvm._cluster.tasks import connect
from localsvm._cluster.training import check_request, fit, train

__all__ = [
    "Request",
    "TableScan",
    "check_request",
    "connect",
    "find_spec",
    "fit",
    "predict",
    "scan_table",
    "score",
    "train",
]
