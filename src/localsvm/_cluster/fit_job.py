"""The client's side of a training job: runs its stages in order, and writes the manifest."""

import os
import secrets
from collections.abc import Sequence
from importlib.metadata import version
from numbers import Integral
from typing import Any

import joblib
import numpy as np
from distributed import Client
from sklearn.base import is_regressor
from sklearn.utils import check_random_state

from localsvm._cluster.fit_tasks import ShardSummary, TrainingJob
from localsvm._cluster.pieces import as_column_names, check_column_name, cut_into_pieces
from localsvm._cluster.plan import JobSpec, Plan, find_saved_plan, unpack_estimator
from localsvm._cluster.planning_sample import Sampler, estimate_width
from localsvm._cluster.scan import TableScan, scan_table
from localsvm._cluster.tasks import TaskRunner, connect, delayed_task, delayed_value
from localsvm._core import (
    Calibration,
    ConformalIntervals,
    HeldOutScores,
    LocalModelParams,
    Targets,
    by_stage,
    describe_stages,
    encode_targets,
    fit_slope,
    score_unseen,
)
from localsvm._engine import Runner
from localsvm._estimators import validation_score
from localsvm._io import ColumnChoices, TaskChoice
from localsvm._persistence import Folder, Notes
from localsvm._read_options import ReadOptions
from localsvm._sharded import MANIFEST, SHARD_NAME, WORK, Manifest, ShardedModel, shard_name
from localsvm.errors import DataWarning, InputError

# By default a shard has this many cells, which suits 1.5 GB for each worker thread. Larger shards
# cut fewer neighbourhoods. A row's index entries and label cost as much as the extra columns.
_SHARD_CELLS, _OVERHEAD_COLUMNS = 8_000_000, 14
# However wide the table is, a default shard must hold many neighbourhoods.
_MIN_DEFAULT_SHARD_ROWS = 20_000
_MIN_SHARD_ROWS = 100
# The part of the scratch folder that holds a dataframe's rows. No later job can reuse them.
_DATAFRAME = "dataframe"


def fit(
    estimator: Any,
    data: Any,
    *,
    target: str,
    out: str | os.PathLike[str],
    client: Client | str | None = None,
    shard_rows: int | None = None,
    drop: Sequence[str] = (),
    categorical: Sequence[str] = (),
    groups: str | None = None,
    time: str | None = None,
) -> ShardedModel:
    """Cut a table by space into shards, and train each on a Dask worker.

    Parameters
    ----------
    estimator : LocalSVC, LocalSVR, FaLKSVC or FaLKSVR
        The last two may end a Pipeline of scikit-learn's scalers. It gives the settings, and is not
        changed. Its `verbose` shows progress.
    data : str, path-like or Dask dataframe
        A Parquet file, a folder of them or a glob, anywhere that fsspec opens. Files are read
        three times. A dataframe is computed once, into scratch files in `out`.
    target : str
        The column of labels or numbers. Rows without one are left out.
    out : str or path-like
        The model's folder, which every worker must see: new, empty, or an earlier model's. If an
        interrupted job with the same data and settings left shards there, they are reused.
    client : distributed.Client, str or None, default=None
        A client, a scheduler's address, or "local" to start as many workers on this machine as
        the estimator's `n_jobs`. None is the current client or, without one, "local".
    shard_rows : int or None, default=None
        The approximate limit on a shard's rows, at least 100. Nearby rows of other shards, its
        halo, add up to half as many again. None keeps a worker thread within about 1 GB.
    drop : str or list of str, default=()
        Columns to leave out.
    categorical : str or list of str, default=()
        Columns to read as categories, even if they look like numbers.
    groups : str or None, default=None
        A column whose equal values are held out together. It is no feature.
    time : str or None, default=None
        A column of dates or numbers, by which the later rows are held out.

    Returns
    -------
    ShardedModel
        The fitted model, which reads its shards from `out`.
    """
    _, last = unpack_estimator(estimator)
    folder = check_request(out, shard_rows)
    check_column_name("target", target)
    drop, categorical = as_column_names("drop", drop), as_column_names("categorical", categorical)
    for argument, name in (("groups", groups), ("time", time)):
        check_column_name(argument, "" if name is None else name)
    use = as_column_names("use_columns", last.get_params().get("use_columns") or ())
    choices = ColumnChoices(drop, categorical, use, groups, time)
    task: TaskChoice = "regression" if is_regressor(last) else "classification"
    work, options = folder / WORK, ReadOptions()
    with connect(client, n_jobs=last.n_jobs, verbose=last.verbose) as tasks:
        try:
            pieces = cut_into_pieces(tasks, data, options, work / _DATAFRAME / secrets.token_hex(4))
            scan = scan_table(tasks, pieces, target, options, choices, task)
            model, _ = train(tasks, estimator, scan, folder, shard_rows)
        finally:
            work.remove(_DATAFRAME)
    return model


def check_request(out: str | os.PathLike[str], shard_rows: int | None) -> Folder:
    """Check these arguments of `fit` before any work, and return the model's folder.

    A folder that holds anything but a sharded model is refused, so that no other file is at risk.
    """
    if shard_rows is not None and not (
        isinstance(shard_rows, Integral) and shard_rows >= _MIN_SHARD_ROWS
    ):
        raise InputError(
            f"shard_rows must be a whole number of at least {_MIN_SHARD_ROWS}, not {shard_rows!r}."
        )
    folder = Folder(out)
    folder.check_holds_only(f"{MANIFEST}|{WORK}|{SHARD_NAME.pattern}", "a sharded model")
    return folder


def train(
    tasks: TaskRunner, estimator: Any, scan: TableScan, folder: Folder, shard_rows: int | None
) -> tuple[ShardedModel, int]:
    """Run the stages that follow the scan. `estimator` and `shard_rows` are as in `fit`.

    Return the model, and the number of its shards that were reused from an interrupted run.
    """
    spec = _make_spec(estimator, scan, shard_rows)
    job, files = TrainingJob(folder, spec), scan.pieces.files
    plan = find_saved_plan(job.scratch, spec.fingerprint)
    seed = plan.seed if plan else check_random_state(spec.estimator.random_state).randint(2**31)
    sampler = Sampler.for_table(
        scan.roles, spec.label_codes, spec.class_counts, spec.shard_rows, seed
    )
    if plan is None:
        for name in job.scratch.sizes().keys() - {_DATAFRAME}:
            job.scratch.remove(name)
    tasks.create_shared(job.scratch)
    if plan is None:
        parts = [
            delayed_value(sampler.sample_piece, piece, inputs=[file])
            for piece, file in enumerate(files)
        ]
        tasks.run("Planning", [delayed_task(job.plan, seed, inputs=parts)])
        plan = Plan.read(job.scratch)

    reused = _find_finished_shards(tasks, job, plan)
    summaries = reused | _train_other_shards(tasks, job, plan, sampler, files, reused)
    _write_manifest(job, plan, [summaries[shard] for shard in sorted(summaries)], scan.notes)
    return ShardedModel(folder.name), len(reused)


def _make_spec(estimator: Any, scan: TableScan, shard_rows: int | None) -> JobSpec:
    steps, last = unpack_estimator(estimator)
    arguments = last.get_params()
    # One row for each class, weighted by its count, gives the class weights of the whole table.
    weights = scan.counts, arguments.get("class_weight")
    targets, kept = encode_targets(scan.classes, *weights, regression=scan.roles.is_regression)
    renumbered = {old: new for new, old in enumerate(kept.tolist())}
    label_codes = {
        label: renumbered[old] for label, old in scan.label_codes.items() if old in renumbered
    }
    default_rows = _SHARD_CELLS // (estimate_width(scan.roles) + _OVERHEAD_COLUMNS)
    shard_rows = int(shard_rows or max(default_rows, _MIN_DEFAULT_SHARD_ROWS))
    if arguments.get("cover") == "exact" and scan.counts[kept].sum() > shard_rows:
        raise InputError(
            f"cover='exact' is one SVM, and cannot be cut into shards of {shard_rows:,} rows. "
            "Raise shard_rows, or leave cover='auto'."
        )
    # These two change no result, so they must neither stop a job from resuming nor be saved.
    last.set_params(verbose=0, n_jobs=-1)
    settings = [(type(step).__name__, step.get_params()) for step in (*steps, last)]
    reading = (repr(scan.roles), repr(scan.options))
    fingerprint = joblib.hash([version("localsvm"), scan.digest, reading, settings, shard_rows])
    return JobSpec(
        steps,
        last,
        scan.roles,
        targets.task,
        scan.counts[kept],
        label_codes,
        shard_rows,
        fingerprint,
    )


def _find_finished_shards(
    tasks: TaskRunner, job: TrainingJob, plan: Plan
) -> dict[int, ShardSummary]:
    """Return the summaries, by shard, of the undamaged files that an earlier run wrote."""
    found, remote_plan = job.folder.sizes(), delayed_value(Plan.read, job.scratch)
    shards = [at for at in range(plan.partition.n_shards) if shard_name(plan.job_id, at) in found]
    checks = (delayed_task(job.check_shard, shard, inputs=[remote_plan]) for shard in shards)
    results = zip(shards, tasks.run("Resuming", checks), strict=True)
    return {shard: summary for shard, summary in results if summary is not None}


def _train_other_shards(
    tasks: TaskRunner,
    job: TrainingJob,
    plan: Plan,
    sampler: Sampler,
    files: list[Any],
    finished: dict[int, ShardSummary],
) -> dict[int, ShardSummary]:
    """Shuffle rows to the shards that are not `finished`, train those, and return the summaries."""
    is_pending = np.array([shard not in finished for shard in range(plan.partition.n_shards)])
    if not (pending := np.flatnonzero(is_pending).tolist()):
        return {}
    remote_plan = delayed_value(Plan.read, job.scratch)
    shuffles = (
        delayed_task(job.shuffle_piece, sampler, piece, is_pending, inputs=[remote_plan, file])
        for piece, file in enumerate(files)
    )
    # What the sample missed is in the training data, so to call it unseen or unusual would mislead.
    by_piece = tasks.run("Sharding", shuffles, ignore=DataWarning)

    if plan.tuned:
        params = plan.params or plan.tuned.params
    else:
        moments = [batch for batches in by_piece for batch in batches]
        params = LocalModelParams.from_arguments(
            job.spec.arguments,
            plan.features.width,
            lambda: job.table_variance(moments),
            job.task(plan).scale,
        )
        if plan.params:  # Its gamma came from the variance of the sample alone.
            params = plan.params._replace(gamma=params.gamma)
    fits = (
        delayed_task(job.train_shard, shard, len(files), params, inputs=[remote_plan])
        for shard in pending
    )
    return dict(zip(pending, tasks.run("Training", fits), strict=True))


def _write_manifest(
    job: TrainingJob, plan: Plan, summaries: list[ShardSummary], notes: Notes
) -> None:
    """Make the folder a model, then remove the scratch files and any older model's shards."""
    folder, spec = job.folder, job.spec
    names, found = [shard_name(plan.job_id, at) for at in range(len(summaries))], folder.sizes()
    rows = np.array([summary.n_rows for summary in summaries])
    calibration, intervals, attributes = _calibrate(job, plan, summaries)
    Manifest(
        job=plan.job_id,
        estimator=spec.estimator,
        classes=spec.task.classes,
        regression=plan.regression,
        features=plan.features,
        partition=plan.partition,
        n_blend=int(plan.tuned.params.n_blend if plan.tuned else spec.estimator.n_blend),
        global_stages=plan.tuned.global_stages if plan.tuned else None,
        calibration=calibration,
        loading=plan.tuned.loading if plan.tuned else None,
        intervals=intervals,
        sizes=np.array([found[name] for name in names]),
        rows=rows,
        cut_share=float(sum(summary.n_cut for summary in summaries) / rows.sum()),
        attributes=attributes,
        notes=notes,
    ).write(folder)
    for name in [*filter(SHARD_NAME.fullmatch, found.keys() - names), WORK]:
        folder.remove(name)


def _calibrate(
    job: TrainingJob, plan: Plan, summaries: list[ShardSummary]
) -> tuple[Calibration | None, ConformalIntervals | None, dict[str, Any]]:
    """Fit one calibration to the held-out scores of all shards.

    Return it, any intervals and the fitted attributes, as the `Manifest` holds them.
    """
    task = job.task(plan)
    parts = [summary.held_out for summary in summaries if summary.held_out]
    held_out = HeldOutScores.concat(parts) if parts else None
    if plan.tuned is None:
        slope = fit_slope(*held_out) if held_out else plan.slope
        if slope is None:
            return None, None, {}
        slopes = np.array([slope, 0])
        return Calibration("hinge", {"local": slopes}, np.zeros(task.n_classes)), None, {}

    calibration, intervals = plan.tuned.calibration, plan.tuned.intervals
    attributes = plan.tuned.attributes
    if held_out is not None:
        # A calibration may use only the first rows, which must not all come from the first shards.
        order = np.random.RandomState(plan.seed).permutation(len(held_out.labels))
        targets = Targets(task, held_out.labels, held_out.weights).take(order)
        scores = by_stage(calibration.slopes, held_out.scores[order])
        calibration = Calibration.fit(calibration.loss, scores, targets)
        attributes = attributes | {
            "stages_": describe_stages(calibration, scores, targets),
            "validation_report_": attributes["validation_report_"]
            | score_unseen(calibration.loss, scores, targets).report(),
        }
        calibration = calibration.finish(scores, targets)
        if intervals:
            matrix, combined = job.calibration_matrix(plan)[order], calibration.combine(scores)
            if plan.tuned.loading:
                combined = plan.tuned.loading.apply(task, matrix, combined, Runner(1))
            intervals = ConformalIntervals.fit(matrix, combined, targets, Runner(1))
    score = validation_score(attributes["validation_report_"])
    return calibration, intervals, attributes | {"validation_score_": score}
