"""The Dask jobs behind `localsvm.cluster`.

A *piece* is the part of the input that one task reads (`pieces`). A *shard* is a region of feature
space with its own local models, and its *halo* is the nearby rows of other shards that it also
trains on. `fit_job` runs these stages on the client, through `tasks`:

1. Scan the table for its columns, its classes and a hash of its cells (`scan`).
2. Draw a sample (`planning_sample`). On one worker, learn from it the encoding and the settings
   (`plan`), and the planes between the shards (`partitioning`).
3. Send every row to its shard and to nearby halos (`fit_tasks`), through files (`shuffle`).
4. Train each shard, and write its file (`fit_tasks`).
5. Calibrate over all shards, and write the manifest (`fit_job`).

`predict_job` is the job that predicts. The model's files are specified in `localsvm._sharded`.
"""

from importlib.util import find_spec

if not find_spec("distributed"):
    raise ModuleNotFoundError(
        "Working on a cluster needs the extra `cluster`. In a clone of localsvm, run: "
        'pip install ".[cluster]"',
        name="distributed",
    )

from localsvm._cluster.fit_job import check_request, fit, train
from localsvm._cluster.pieces import cut_into_pieces
from localsvm._cluster.predict_job import Request, predict, score
from localsvm._cluster.scan import TableScan, scan_table
from localsvm._cluster.tasks import connect
