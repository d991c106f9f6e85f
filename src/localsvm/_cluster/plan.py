"""Decides from the sample what all shards share: the encoding, the settings and the partition."""

import secrets
from dataclasses import fields
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from sklearn import config_context
from sklearn.base import clone
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import RobustScaler, StandardScaler

from localsvm._cluster.partitioning import partition_space
from localsvm._cluster.planning_sample import LabelledRows, Sample
from localsvm._cluster.scan import ColumnRoles
from localsvm._core import (
    Calibration,
    ConformalIntervals,
    Dataset,
    GlobalModel,
    HeldOutScores,
    Loading,
    LocalModelParams,
    Regression,
    Stages,
    SVMPlan,
    Targets,
    Task,
    check_arguments,
    choose_cover,
    fit_slope,
    is_given,
    make_testable,
    plan_from_sample,
)
from localsvm._engine import Runner, make_rows, one_blas_thread
from localsvm._estimators import FaLKSVC, FaLKSVR, LocalSVC, LocalSVR, StagedModel
from localsvm._messages import quote_some
from localsvm._persistence import (
    CALIBRATION,
    INTERVALS,
    LOADING,
    STAGES,
    Field,
    Folder,
    OrNone,
    Record,
    Spec,
)
from localsvm._sharded import FEATURES, PARTITION, SCALERS, Features, Partition, read_matrix
from localsvm._table import (
    NEGLIGIBLE_COPIES,
    Grouping,
    Schema,
    TableEncoder,
    TrainingTable,
    open_table,
    read_grouping,
)
from localsvm._tuning import Request, fit_stages
from localsvm._typing import Floats, Longs
from localsvm.errors import InputError

_PLAN_FILE = "plan"


def unpack_estimator(estimator: Any) -> tuple[list[Any], Any]:
    """Return unfitted copies of a pipeline's preprocessing steps, if any, and of the model.

    Raise `InputError` for an estimator that a cluster cannot train, or one with bad arguments.
    """
    is_pipeline = isinstance(estimator, Pipeline)
    *steps, last = [step for _, step in estimator.steps] if is_pipeline else [estimator]
    steps = [step for step in steps if step not in (None, "passthrough")]
    scalers = steps[1:] if steps and type(steps[0]) is TableEncoder else steps
    if type(last) in (LocalSVC, LocalSVR) and not steps:
        check_arguments(last.get_params(), tunable=["n_neighbors", "C", "gamma"])
    elif type(last) in (FaLKSVC, FaLKSVR) and all(type(step) in SCALERS for step in scalers):
        last._check_arguments(arguments := last.get_params())
        if not arguments.get("break_ties", True):
            raise InputError("A sharded model always breaks tied votes; leave break_ties=True.")
        if is_given(arguments["kernel"]):
            raise InputError("A cluster takes only built-in kernels, and no function or matrix.")
        if arguments.get("decision_function_shape") == "ovo":
            raise InputError("A sharded model has no exact SVM for decision_function_shape='ovo'.")
    else:
        names = " + ".join(type(step).__name__ for step in (*steps, last))
        raise InputError(
            "A cluster trains a LocalSVC or LocalSVR, or a FaLKSVC or FaLKSVR alone or in a "
            f"Pipeline after scikit-learn's scalers; not {names}."
        )
    return clone(steps), clone(last)


class JobSpec(NamedTuple):
    """What a training job is asked to do."""

    #: Both are unfitted; see `unpack_estimator`.
    steps: list[Any]
    estimator: Any
    roles: ColumnRoles
    #: A regression's is only a stand-in, until the plan has scaled the target.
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

    @property
    def arguments(self) -> dict[str, Any]:
        return dict(self.estimator.get_params())


class TunedSettings(NamedTuple):
    """The part of a `StagedFit` that the shards and the manifest need."""

    params: LocalModelParams
    #: Trained on the sample. It has no local stage, and may have no other.
    global_stages: Stages
    #: From the sample's own test rows. A calibration set, if the table has one, replaces it.
    calibration: Calibration
    loading: Loading | None
    intervals: ConformalIntervals | None
    #: The estimator's fitted attributes, by name.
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
    #: The local models of all shards, so that their scores share a scale, and the model that they
    #: correct. A single shard has neither: it is fitted as on one machine.
    params: LocalModelParams | None
    global_model: GlobalModel | None
    #: The task of a regression, with the target scaled by the sample.
    regression: Regression | None
    #: None for a `FaLKSVC` or `FaLKSVR`, which is not tuned.
    tuned: TunedSettings | None
    #: A `FaLKSVC`'s calibration if it is from the sample. Shards know no groups or times, and have
    #: no rows that the global model has not seen.
    slope: float | None

    def write(self, scratch: Folder) -> None:
        scratch.write_values(_PLAN_FILE, _PLAN_FIELDS.write(self))

    @classmethod
    def read(cls, scratch: Folder) -> "Plan":
        plan: Plan = _PLAN_FIELDS.read(scratch.read_values(_PLAN_FILE), {})
        return plan


# Only the release that wrote a plan resumes it, so these keys are free to change.
_PARAMS_FIELDS = Record(LocalModelParams, *(Field(key, Spec()) for key in LocalModelParams._fields))
_TASK_FIELDS = Record(Regression, *(Field(each.name, Spec()) for each in fields(Regression)))
_TUNED_FIELDS = Record(
    TunedSettings,
    Field("params", _PARAMS_FIELDS),
    Field("global_stages", STAGES),
    Field("calibration", CALIBRATION),
    Field("loading", LOADING),
    Field("intervals", OrNone(INTERVALS)),
    Field("attributes", Spec()),
)
_PLAN_FIELDS = Record(
    Plan,
    *(
        Field(key, Spec())
        for key in ("fingerprint", "job_id", "seed", "halo_widths", "global_model", "slope")
    ),
    Field("params", OrNone(_PARAMS_FIELDS)),
    Field("regression", OrNone(_TASK_FIELDS)),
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
    if spec.task.is_regression:
        spec = spec._replace(task=Regression.fit(sample.rows.labels))
    if isinstance(spec.estimator, StagedModel):
        encoded, tuned, task = _tune(spec, sample.rows, rng, runner)
        params, global_model, slope = tuned.params, None, None
    else:
        encoded, grouping = _fit_steps(spec, sample)
        tuned, task = None, spec.task
        targets = Targets.unweighted(task, sample.rows.labels)._replace(grouping=grouping)
        targets = make_testable(targets)
        params, global_model, slope = _plan_svm(spec, encoded.matrix, targets, rng, runner)
    encoded.features.schema.adopt_formats(spec.roles.formats)
    training = np.delete(encoded.matrix, encoded.calibration_rows, axis=0)
    share = len(training) / spec.n_rows
    capacity = len(training) if spec.n_rows <= spec.shard_rows else share * spec.shard_rows
    k = share * params.n_neighbors
    partition, halo_widths = partition_space(training, capacity, k, rng, runner)
    if tuned and partition.n_shards > 1 and params.n_neighbors < spec.n_rows:
        rows, width, n_classes = make_rows(training), training.shape[1], spec.task.n_classes
        cover = choose_cover(rows, width, n_classes, k) if params.cover == "auto" else params.cover
        params = params.with_cover(cover, n_classes)
    job_id = secrets.token_hex(4)
    plan = Plan(
        spec.fingerprint,
        job_id,
        seed,
        encoded.features,
        partition,
        halo_widths,
        params if partition.n_shards > 1 else None,
        global_model if partition.n_shards > 1 else None,
        task if isinstance(task, Regression) else None,
        tuned,
        slope,
    )
    return plan, encoded


def _tune(
    spec: JobSpec, rows: LabelledRows, rng: np.random.RandomState, runner: Runner
) -> tuple[EncodedSample, TunedSettings, Task]:
    """Fit the stages on the sample. The shards fit the local stage again, on all rows."""
    X, roles = spec.roles.features.split_off_grouping(rows.X)
    table = TrainingTable.read(X, **roles, use_columns=spec.arguments["use_columns"])
    targets = Targets.unweighted(spec.task, rows.labels)._replace(grouping=table.grouping)
    targets = make_testable(targets)
    request = Request.from_arguments(spec.arguments).requiring_local()
    with one_blas_thread():
        fit = fit_stages(table, targets, request, rng, runner, spec.n_rows)
    embedding, params = fit.embedding, fit.settings.local
    features = Features(embedding.encoder.schema_, embedding.encoder, [], embedding.factors)
    attributes = {
        "best_params_": fit.describe(spec.n_rows),
        "stages_": fit.summaries,
        "feature_importances_": fit.importances,
        "validation_report_": fit.report,
    }
    # The shards would train on the copies of a held-out row that are outside the sample. So where
    # rows have copies, the sample's own calibration and scores stand, as they do with groups.
    held_out = fit.held_out[:0] if _has_copies(table, spec.n_rows) else fit.held_out
    matrix = features.checked(embedding.transform_training(table, rows.labels, held_out))
    tuned = TunedSettings(
        params,
        fit.stages.without("local"),
        fit.calibration,
        fit.loading,
        fit.intervals,
        attributes,
    )
    return EncodedSample(features, matrix, held_out), tuned, fit.targets.task


def _has_copies(sample: TrainingTable, n_rows: int) -> bool:
    """Whether enough rows of the whole table have a copy to move a score."""
    if sample.grouping.groups is None:
        return False
    # A sampled row's copy is in the sample too only at the rate of sampling.
    n_copies = sample.n_rows - len(np.unique(sample.grouping.groups))
    return n_copies > NEGLIGIBLE_COPIES * sample.n_rows**2 / n_rows


def _plan_svm(
    spec: JobSpec, matrix: Floats, targets: Targets, rng: Any, runner: Runner
) -> tuple[LocalModelParams, GlobalModel | None, float | None]:
    """Size a `FaLKSVC` or `FaLKSVR` on the sample. Returns those fields of the `Plan`."""
    task = spec.task
    labels = task.make_samples(targets.labels, targets.sample_weight).labels
    # Each row stands for those of its class that were not drawn, so that C keeps its meaning.
    weights = spec.class_counts[labels] / np.bincount(labels)[labels]
    data = Dataset.from_matrix(matrix, targets._replace(sample_weight=weights), runner)
    data = data.with_class_weights(task.class_weights).merge_duplicates(runner)
    params = LocalModelParams.from_arguments(
        spec.arguments, matrix.shape[1], lambda: float(matrix.var()), task.scale
    )
    plan = SVMPlan(params)
    if max(spec.shard_rows, params.n_neighbors) < spec.n_rows:
        plan = plan_from_sample(data, params, len(matrix) / spec.n_rows, runner)

    held_out = None
    if spec.arguments.get("probability"):
        if plan.held_out:
            held_out = HeldOutScores.of_check(data, plan)
        elif targets.grouping.is_declared:
            held_out = HeldOutScores.of_refits(data, plan.params, rng, runner)
    return plan.params, plan.global_model, fit_slope(*held_out) if held_out else None


@config_context(transform_output="default")  # type: ignore[untyped-decorator]
def _fit_steps(spec: JobSpec, sample: Sample) -> tuple[EncodedSample, Grouping]:
    """Fit the preprocessing steps of a `FaLKSVC` or `FaLKSVR`, of which there may be none."""
    X, labels = LabelledRows.concat([sample.rows, sample.extremes])
    X, roles = spec.roles.features.split_off_grouping(X)
    n_sampled, scalers, encoder = len(sample.rows.labels), clone(spec.steps), None
    if scalers and isinstance(scalers[0], TableEncoder):
        encoder = scalers.pop(0)
        table = TrainingTable.read(X, **roles, use_columns=encoder.use_columns)
        matrix, grouping = encoder.fit_transform(table, labels), table.grouping
        schema = encoder.schema_
    else:
        grouping = read_grouping(open_table(X), roles.get("groups"), roles.get("time"))
        schema = _numeric_schema(X.drop([name for name in roles.values() if isinstance(name, str)]))
        matrix = read_matrix(schema, X)
    for scaler in scalers:
        # The extreme rows make a range exact, but would bias a mean or a quantile.
        needs_range = not isinstance(scaler, RobustScaler | StandardScaler)
        matrix = scaler.fit(matrix if needs_range else matrix[:n_sampled]).transform(matrix)
    features = Features(schema, encoder, scalers, np.ones(matrix.shape[1]))
    encoded = EncodedSample(features, features.checked(matrix)[:n_sampled], np.arange(0))
    return encoded, grouping.take(slice(n_sampled))


def _numeric_schema(X: pl.DataFrame) -> Schema:
    """Return a schema that uses every column, or raise `InputError` unless all are numeric."""
    schema = Schema.infer(X, keep=X.columns)
    if others := [name for name in schema.names if schema[name].kind not in ("number", "boolean")]:
        raise InputError(
            f"FaLKSVC and FaLKSVR take only numbers, and not {quote_some(others)}. Drop such "
            "columns, or use LocalSVC or LocalSVR, which encode them."
        )
    return schema
