"""`--cluster` on `fit` and `predict`."""

import time
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from cyclopts import Parameter

from localsvm._cli.console import UsageError, print_facts, shows_progress
from localsvm._cli.models import ModelOptions
from localsvm._cli.options import Columns
from localsvm._cli.threshold_flags import ThresholdOptions
from localsvm._read_options import ReadOptions
from localsvm.errors import InputError

if TYPE_CHECKING:
    from localsvm._cluster import TableScan
    from localsvm._io import RunningScores

Cluster = Annotated[
    str | None,
    Parameter(
        metavar="ADDRESS",
        help="Work in shards on Dask: `local`, or a scheduler's address. DATA is then a Parquet "
        "file, folder or glob, and the output is a folder.",
    ),
]


def fit_on_cluster(
    address: str,
    data: str,
    output: str,
    columns: Columns,
    settings: ModelOptions,
    reading: ReadOptions,
    *,
    seed: int,
    shard_rows: int | None,
    is_quiet: bool,
) -> dict[str, Any]:
    """Train a sharded model into the folder `output`, and return the summary."""
    if settings.model not in ("auto", "falk"):
        raise UsageError(f"--cluster is for --model auto or falk, not {settings.model}")
    if columns.ordered:
        raise UsageError("--cluster reads its files in no order; name a column with --time")
    _check_arguments(data, output)
    from localsvm._cli.summaries import summarize_model, table_facts
    from localsvm._cluster import check_request, connect, cut_into_pieces, scan_table, train
    from localsvm._core import check_arguments

    # The estimator would refuse a bad `n_jobs` only after it had set the number of workers.
    check_arguments({"n_jobs": settings.n_jobs})
    folder, n_jobs = check_request(output, shard_rows), settings.n_jobs or -1
    with connect(address, n_jobs=n_jobs, verbose=shows_progress()) as tasks:
        pieces = cut_into_pieces(tasks, data, reading)
        scan = scan_table(
            tasks, pieces, columns.target, reading, columns.choices, settings.wanted_task
        )
        table = _summarize_scan(scan)
        settings.warn_of_other_roles(scan.roles.formats, columns)
        estimator = settings.build(
            scan.spread or scan.classes.tolist(), seed, scan.roles.features.choices.use
        )
        if not is_quiet:
            print_facts(table_facts(table, data))
        start = time.perf_counter()
        model, n_reused = train(tasks, estimator, scan, folder, shard_rows)
    run = {"n_reused": n_reused, "seconds": time.perf_counter() - start}
    return table | summarize_model(model, scan.notes) | run


def predict_on_cluster(
    address: str,
    model: str,
    data: str,
    output: str | None,
    deciding: ThresholdOptions,
    **request: Any,
) -> "RunningScores":
    """Write predictions into the folder `output`. `request` holds the fields of `Request`."""
    _check_arguments(data, output)
    from localsvm._cluster import Request, score
    from localsvm._saving import load_model

    fitted, notes = load_model(model)
    if deciding.value() is not None:
        request["threshold"] = deciding.for_model(fitted)
    return score(fitted, notes, data, str(output), address, Request(**request), shows_progress())


def _check_arguments(data: str, output: str | None) -> None:
    """Refuse paths that a cluster cannot use, and explain how to install Dask if it is absent."""
    if Path(data) == Path("-"):
        raise UsageError("--cluster reads Parquet files, not standard input")
    if not output or Path(output) == Path("-") or output.lower().endswith((".csv", ".tsv", ".gz")):
        raise UsageError("--cluster writes a folder, which -o must name")
    try:
        import_module("localsvm._cluster")
    except ModuleNotFoundError as error:
        raise InputError(str(error)) from None


def _summarize_scan(scan: "TableScan") -> dict[str, Any]:
    """Return what `summarize_data` does, for a table that only the cluster has read."""
    from localsvm._cli.summaries import summarize_target

    return {
        "file": scan.pieces.name,
        "format": "Parquet",
        "n_rows": int(scan.counts.sum()),
        "n_unlabelled": scan.n_unlabelled,
        "n_columns": len(scan.roles.columns) - 1,
        "target": scan.roles.target,
    } | summarize_target(scan.spread or (scan.classes, scan.counts))
