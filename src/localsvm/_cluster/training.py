"""Trains a classifier in shards: the client's side of the job."""

import os
from collections.abc import Sequence
from importlib.metadata import version
from numbers import Integral
from typing import Any

import joblib
import numpy as np
from distributed import Client
from sklearn.utils import check_random_state

from localsvm._cluster.plan import PLAN, Order, Plan, split_estimator
from localsvm._cluster.sampling import Sampler, guess_width
from localsvm._cluster.scan import TableScan, scan_table
from localsvm._cluster.shards import MOMENTS, Job, Receipt, pooled_variance
from localsvm._cluster.tasks import Tasks, connect, lazy, task
from localsvm._core import Calibration, Targets, encode_targets, fit_slope
from localsvm._persistence import (
    MANIFEST,
    SHARD_NAME,
    WORK,
    Folder,
    Manifest,
    ShardedModel,
    shard_name,
)
from localsvm._read_options import ReadOptions
from localsvm.errors import InputError, UnseenCategoryWarning

# By default a shard has this many cells, if a row's bookkeeping counts as some more columns.
_SHARD_CELLS, _BOOKKEEPING = 8_000_000, 14
_FEWEST_USUAL_ROWS, _FEWEST_ROWS = 20_000, 100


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
) -> ShardedModel:
    """Cut a table by space into shards, and train each on a worker.

    Parameters
    ----------
    estimator : LocalSVC, FaLKSVC, or a Pipeline of scikit-learn's scalers and a FaLKSVC
        It is left as it is. Its `verbose` shows progress.
    data : path or Dask dataframe
        A Parquet file, a folder of them or a glob, anywhere that fsspec opens.
    target : str
        The column of labels.
    out : path
        The model's folder, which every worker must see. If an interrupted job with the same data
        and settings left shards there, they are reused.
    client : distributed.Client, address or "local"
        By default the current client or, without one, "local": workers on this machine, as many
        as the estimator's `n_jobs`.
    shard_rows : int, optional
        About the most rows of a shard, to which its halo adds up to a half. The default keeps a
        worker thread within about 1 GB.
    drop, categorical : list of str
        Columns to leave out, and columns of categories that look like numbers.
    """
    _, model = split_estimator(estimator)
    folder = check_request(out, shard_rows)
    drop, categorical = (
        [names] if isinstance(names, str) else names for names in (drop, categorical)
    )
    with connect(client, n_jobs=model.n_jobs, verbose=model.verbose) as tasks:
        census = scan_table(tasks, data, target, ReadOptions(), drop, categorical)
        return train(tasks, estimator, census, folder, shard_rows)[0]


def check_request(out: str | os.PathLike[str], shard_rows: int | None) -> Folder:
    """Refuse, before any work, what would fail or would put the user's other files at risk."""
    if shard_rows is not None and not (
        isinstance(shard_rows, Integral) and shard_rows >= _FEWEST_ROWS
    ):
        raise InputError(
            f"shard_rows must be a whole number of at least {_FEWEST_ROWS}, not {shard_rows!r}."
        )
    folder = Folder(out)
    folder.check_holds_only(f"{MANIFEST}|{WORK}|{SHARD_NAME.pattern}", "a sharded model")
    return folder


def train(
    tasks: Tasks, estimator: Any, census: TableScan, folder: Folder, shard_rows: int | None
) -> tuple[ShardedModel, int]:
    """The model, and how many of its shards an earlier run had finished."""
    order, codes = _place_order(estimator, census, shard_rows)
    job, files = Job(folder, order), census.pieces.files
    plan = _find_plan(job)
    seed = plan.seed if plan else check_random_state(order.estimator.random_state).randint(2**31)
    sampler = Sampler.design(census.roles, codes, order.counts, order.shard_rows, seed)
    if plan is None:
        folder.remove(WORK)
    job.work.create()
    tasks.check_shared(job.work)
    if plan is None:
        draws = [lazy(sampler.draw, number, after=[file]) for number, file in enumerate(files)]
        tasks.run("Planning", [task(job.plan, seed, after=draws)])
        plan = Plan.read(job.work)

    shared, shards = lazy(Plan.read, job.work), range(plan.partition.n_shards)
    found = folder.sizes()
    present = [shard for shard in shards if shard_name(plan.job, shard) in found]
    checked = tasks.run("Resuming", (task(job.reuse, shard, after=[shared]) for shard in present))
    receipts = dict(zip(present, checked, strict=True))
    is_wanted = np.array([receipts.get(shard) is None for shard in shards])
    if wanted := np.flatnonzero(is_wanted).tolist():
        deals = (
            task(job.deal, sampler, number, is_wanted, after=[shared, file])
            for number, file in enumerate(files)
        )
        # A category too rare for the sample is no news to the user.
        moments = [*job.work.read_values(MOMENTS).values()]
        for some in tasks.run("Sharding", deals, ignore=UnseenCategoryWarning):
            moments += some
        given = (len(files), pooled_variance(moments))
        trainings = (task(job.train, shard, *given, after=[shared]) for shard in wanted)
        receipts.update(zip(wanted, tasks.run("Training", trainings), strict=True))

    _publish(job, plan, [receipts[shard] for shard in shards], census.notes)
    return ShardedModel(folder.name), len(shards) - len(wanted)


def _place_order(
    estimator: Any, census: TableScan, shard_rows: int | None
) -> tuple[Order, dict[str, int]]:
    """The order, and the class of each spelling of a label. A class without weight has none."""
    steps, model = split_estimator(estimator)
    (classification, _, counts), kept = encode_targets(
        census.classes, census.counts, model.class_weight
    )
    places = {old: new for new, old in enumerate(kept.tolist())}
    codes = {text: places[old] for text, old in census.codes.items() if old in places}
    usual = _SHARD_CELLS // (guess_width(census.roles) + _BOOKKEEPING)
    shard_rows = int(shard_rows or max(usual, _FEWEST_USUAL_ROWS))
    model.set_params(verbose=0, n_jobs=-1)  # These are the run's, and not the model's.
    settings = [(type(step).__name__, step.get_params()) for step in (*steps, model)]
    reading = (repr(census.roles), repr(census.options))
    fingerprint = joblib.hash([version("localsvm"), census.digest, reading, settings, shard_rows])
    sizes = counts.astype(np.int64)
    return Order(steps, model, classification, sizes, shard_rows, fingerprint), codes


def _find_plan(job: Job) -> Plan | None:
    """The plan of an interrupted run of this very job."""
    if PLAN not in job.work.sizes():
        return None
    try:
        plan = Plan.read(job.work)
    except ValueError:  # Damaged, or from another release.
        return None
    return plan if plan.fingerprint == job.order.fingerprint else None


def _publish(job: Job, plan: Plan, receipts: list[Receipt], notes: dict[str, Any]) -> None:
    folder, order = job.folder, job.order
    names, found = [shard_name(plan.job, at) for at in range(len(receipts))], folder.sizes()
    rows = np.array([receipt.n_rows for receipt in receipts])
    calibration, findings = _calibrate(order, plan, receipts)
    Manifest(
        job=plan.job,
        estimator=order.estimator,
        classes=order.task.classes,
        features=plan.features,
        partition=plan.partition,
        n_blend=int((plan.params or order.estimator).n_blend),
        calibration=calibration,
        sizes=np.array([found[name] for name in names]),
        rows=rows,
        cut_share=float(sum(receipt.n_cut for receipt in receipts) / rows.sum()),
        attributes=findings,
        notes=notes,
    ).write(folder)
    for name in [*filter(SHARD_NAME.fullmatch, found.keys() - names), WORK]:
        folder.remove(name)


def _calibrate(
    order: Order, plan: Plan, receipts: list[Receipt]
) -> tuple[Calibration | None, dict[str, Any]]:
    """One calibration for all shards, on the rows that each held out; and the final findings."""
    calibration, findings = plan.calibration, dict(plan.findings)
    if held := [receipt.held for receipt in receipts if receipt.held]:
        scores, labels, weights = map(np.concatenate, zip(*held, strict=True))
        if plan.params is None:
            slopes = np.array([fit_slope(scores, labels, weights), 0])
            return Calibration("hinge", slopes, np.zeros(order.task.n_classes)), findings
        # Calibration may take only the first rows, and these are in the order of their shards.
        mixed = np.random.RandomState(plan.seed).permutation(len(labels))
        targets, scores = Targets(order.task, labels, weights).take(mixed), scores[mixed]
        calibration = targets.calibrate(plan.params.loss, scores)
        findings["validation_report_"] = targets.report(order.task.link(calibration.logits(scores)))
    if findings:
        findings["validation_score_"] = findings["validation_report_"]["accuracy"]
    return calibration, findings
