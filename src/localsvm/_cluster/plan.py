"""Decides from the sample what all shards share: the encoding, the settings and the partition."""

import secrets
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from sklearn.base import clone
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import RobustScaler, StandardScaler

from localsvm._cluster.partitioning import partition_space
from localsvm._cluster.sampling import LabelledRows, Sample
from localsvm._core import (
    Calibration,
    CoverKind,
    LocalModelParams,
    Stages,
    Targets,
    Task,
    check_arguments,
    choose_cover,
)
from localsvm._engine import Runner, make_rows, one_blas_thread
from localsvm._estimators import FaLKSVC, LocalSVC
from localsvm._messages import quote_some
from localsvm._persistence import (
    CALIBRATION,
    FEATURES,
    PARTITION,
    SCALERS,
    STAGES,
    Features,
    Field,
    Folder,
    OrNone,
    Partition,
    Record,
    Spec,
    read_matrix,
)
from localsvm._table import Schema, TableEncoder
from localsvm._tuning import Request, fit_stages
from localsvm._typing import Floats, Longs
from localsvm.errors import InputError

_PLAN_FILE = "plan"


def unpack_estimator(estimator: Any) -> tuple[list[Any], Any]:
    """Return unfitted copies of a pipeline's preprocessing steps, if any, and of the classifier.

    Raise `InputError` for an estimator that a cluster cannot train, or one with bad arguments.
    """
    is_pipeline = isinstance(estimator, Pipeline)
    *steps, last = [step for _, step in estimator.steps] if is_pipeline else [estimator]
    steps = [step for step in steps if step not in (None, "passthrough")]
    scalers = steps[1:] if steps and type(steps[0]) is TableEncoder else steps
    if type(last) is LocalSVC and not steps:
        check_arguments(last.get_params(), tunable=["n_neighbors", "C", "gamma"])
    elif type(last) is FaLKSVC and all(type(step) in SCALERS for step in scalers):
        check_arguments(last.get_params())
        if not last.break_ties:
            raise InputError("A sharded model always breaks tied votes; leave break_ties=True.")
    else:
        names = " + ".join(type(step).__name__ for step in (*steps, last))
        raise InputError(
            "A cluster trains a LocalSVC, or a FaLKSVC alone or in a Pipeline after "
            f"scikit-learn's scalers; not {names}."
        )
    return clone(steps), clone(last)


class JobSpec(NamedTuple):
    """What a training job is asked to do."""

    #: Both are unfitted; see `unpack_estimator`.
    steps: list[Any]
    estimator: Any
    task: Task
    #: (n_classes,) The rows of each class in the whole table.
    class_counts: Longs
    #: The class number of each spelling of a label. Classes of weight zero are left out.
    label_codes: dict[str, int]
    shard_rows: int
    #: A hash of the data and the settings. A job resumes only one with the same fingerprint.
    fingerprint: str

    @property
    def n_rows(self) -> int:
        return int(self.class_counts.sum())


class TunedSettings(NamedTuple):
    """The part of a `StagedFit` that the shards and the manifest need."""

    params: LocalModelParams
    #: Trained on the sample. It has no local stage, and may have no other.
    global_stages: Stages
    #: From the sample's own test rows. A calibration set, if the table has one, replaces it.
    calibration: Calibration
    #: `LocalSVC`'s fitted attributes, by name.
    attributes: dict[str, Any]


class Plan(NamedTuple):
    """All that is decided before the shards train. It is saved, so that a job can resume."""

    fingerprint: str
    #: Random. It is part of the name of each shard's file.
    job_id: str
    seed: int
    features: Features
    partition: Partition
    #: (n_shards,) How far beyond its border each shard takes in rows.
    halo_widths: Floats
    #: The kind of cover of all shards, so that their scores share a scale. None for a single shard.
    cover: CoverKind | None
    #: None for a `FaLKSVC`, which is not tuned.
    tuned: TunedSettings | None

    def write(self, scratch: Folder) -> None:
        scratch.write_values(_PLAN_FILE, _PLAN_FIELDS.write(self))

    @classmethod
    def read(cls, scratch: Folder) -> "Plan":
        plan: Plan = _PLAN_FIELDS.read(scratch.read_values(_PLAN_FILE), {})
        return plan


# Only the release that wrote a plan resumes it, so these keys are free to change.
_PARAMS_FIELDS = Record(LocalModelParams, *(Field(key, Spec()) for key in LocalModelParams._fields))
_TUNED_FIELDS = Record(
    TunedSettings,
    Field("params", _PARAMS_FIELDS),
    Field("global_stages", STAGES),
    Field("calibration", CALIBRATION),
    Field("attributes", Spec()),
)
_PLAN_FIELDS = Record(
    Plan,
    *(Field(key, Spec()) for key in ("fingerprint", "job_id", "seed", "halo_widths", "cover")),
    Field("features", FEATURES),
    Field("partition", PARTITION),
    Field("tuned", OrNone(_TUNED_FIELDS)),
)


def find_saved_plan(scratch: Folder, fingerprint: str) -> Plan | None:
    """Return the plan of an interrupted job with this fingerprint, if there is one."""
    if _PLAN_FILE not in scratch.sizes():
        return None
    try:
        plan = Plan.read(scratch)
    except ValueError:  # Damaged, or from another release.
        return None
    return plan if plan.fingerprint == fingerprint else None


class EncodedSample(NamedTuple):
    """The sample as the shards will see it."""

    features: Features
    #: (n_sample_rows, n_columns)
    matrix: Floats
    #: The rows of `matrix` that are kept out of training as the calibration set; often none.
    calibration_rows: Longs


def make_plan(
    spec: JobSpec, seed: int, sample: Sample, runner: Runner
) -> tuple[Plan, EncodedSample]:
    """Fit the encoding on the sample, tune if the estimator asks for it, and cut the shards."""
    rng = np.random.RandomState(seed)
    if isinstance(spec.estimator, LocalSVC):
        encoded, tuned = _tune(spec, sample.rows, rng, runner)
        params = tuned.params
    else:
        encoded, tuned = _fit_steps(spec.steps, sample), None
        # The table's variance is not known yet, but neither k nor the cover depends on it.
        arguments = spec.estimator.get_params()
        params = LocalModelParams.from_arguments(arguments, encoded.features.width, lambda: 1.0)
    training = np.delete(encoded.matrix, encoded.calibration_rows, axis=0)
    share = len(training) / spec.n_rows
    capacity = len(training) if spec.n_rows <= spec.shard_rows else share * spec.shard_rows
    k = share * params.n_neighbors
    partition, halo_widths = partition_space(training, capacity, k, rng, runner)
    cover = None
    if partition.n_shards > 1 and params.n_neighbors < spec.n_rows:
        rows, width, n_classes = make_rows(training), training.shape[1], spec.task.n_classes
        cover = choose_cover(rows, width, n_classes, k) if params.cover == "auto" else params.cover
    job_id = secrets.token_hex(4)
    plan = Plan(
        spec.fingerprint, job_id, seed, encoded.features, partition, halo_widths, cover, tuned
    )
    return plan, encoded


def _tune(
    spec: JobSpec, rows: LabelledRows, rng: np.random.RandomState, runner: Runner
) -> tuple[EncodedSample, TunedSettings]:
    """Fit a `LocalSVC` on the sample. The shards fit its local stage again, on all rows."""
    targets, arguments = Targets.unweighted(spec.task, rows.labels), spec.estimator.get_params()
    request = Request.from_arguments(arguments, spec.task.n_classes).requiring_local()
    with one_blas_thread():
        fit = fit_stages(rows.X, targets, request, rng, runner, spec.n_rows)
    embedding, params = fit.embedding, fit.settings.local
    features = Features(embedding.encoder.schema_, embedding.encoder, [], embedding.factors)
    attributes = {
        "best_params_": fit.settings.describe(embedding, spec.n_rows),
        "stages_": fit.summaries,
        "feature_importances_": fit.importances,
        "validation_report_": fit.report,
    }
    matrix = features.checked(embedding.transform_training(rows.X, rows.labels, fit.held_out))
    tuned = TunedSettings(params, replace(fit.stages, local=None), fit.calibration, attributes)
    return EncodedSample(features, matrix, fit.held_out), tuned


def _fit_steps(steps: list[Any], sample: Sample) -> EncodedSample:
    """Fit the preprocessing steps of a `FaLKSVC`, of which there may be none."""
    X, labels = LabelledRows.concat([sample.rows, sample.extremes])
    n_sampled, scalers, encoder = len(sample.rows.labels), clone(steps), None
    if scalers and isinstance(scalers[0], TableEncoder):
        encoder = scalers.pop(0)
        matrix = encoder.fit_transform(X, labels)
        schema = encoder.schema_
    else:
        schema = _numeric_schema(X)
        matrix = read_matrix(schema, X)
    for scaler in scalers:
        # The extreme rows make a range exact, but would bias a mean or a quantile.
        needs_range = not isinstance(scaler, RobustScaler | StandardScaler)
        matrix = scaler.fit(matrix if needs_range else matrix[:n_sampled]).transform(matrix)
    features = Features(schema, encoder, scalers, np.ones(matrix.shape[1]))
    return EncodedSample(features, features.checked(matrix)[:n_sampled], np.arange(0))


def _numeric_schema(X: pl.DataFrame) -> Schema:
    """Return a schema that uses every column, or raise `InputError` unless all are numeric."""
    schema = Schema.infer(X, keep=X.columns)
    if others := [name for name in schema.names if schema[name].kind not in ("number", "boolean")]:
        raise InputError(
            f"FaLKSVC takes only numbers, and not {quote_some(others)}. Drop such columns, or use "
            "LocalSVC, which encodes them."
        )
    return schema
