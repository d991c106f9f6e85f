"""All that a job decides before its shards train. It is saved, so that a rerun decides the same."""

import secrets
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from sklearn.base import clone
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import RobustScaler, StandardScaler

from localsvm._cluster.sampling import Draw, Labelled
from localsvm._cluster.splitting import split_space
from localsvm._core import Calibration, LocalModelParams, Targets, Task, check_arguments
from localsvm._engine import Runner
from localsvm._estimators import FaLKSVC, LocalSVC
from localsvm._messages import quote_some
from localsvm._persistence import (
    CALIBRATION,
    FEATURES,
    PARTITION,
    SCALERS,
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
from localsvm._tuning import fixed_params, tune_on_table
from localsvm._typing import Floats, Longs
from localsvm.errors import InputError

PLAN = "plan"


def split_estimator(estimator: Any) -> tuple[list[Any], Any]:
    """Unfitted copies of a pipeline's steps, if it is one, and of the classifier."""
    is_pipeline = isinstance(estimator, Pipeline)
    *steps, last = [step for _, step in estimator.steps] if is_pipeline else [estimator]
    steps = [step for step in steps if step not in (None, "passthrough")]
    scalers = steps[1:] if steps and type(steps[0]) is TableEncoder else steps
    if type(last) is LocalSVC and not steps:
        check_arguments(last.get_params(), tunable=["n_neighbors", "C", "gamma"])
    elif type(last) is FaLKSVC and all(type(step) in SCALERS for step in scalers):
        check_arguments(last.get_params())
    else:
        names = " + ".join(type(step).__name__ for step in (*steps, last))
        raise InputError(
            "A cluster trains a LocalSVC, or a FaLKSVC alone or in a Pipeline after "
            f"scikit-learn's scalers; not {names}."
        )
    return clone(steps), clone(last)


class Order(NamedTuple):
    """What is asked of a job."""

    steps: list[Any]
    estimator: Any
    task: Task
    #: The rows of each class.
    counts: Longs
    shard_rows: int
    #: Equal for the same data and settings.
    fingerprint: str


class Plan(NamedTuple):
    fingerprint: str
    job: str
    seed: int
    features: Features
    partition: Partition
    #: By shard, how far its halo reaches.
    margins: Floats
    #: What tuning found for a `LocalSVC`; an audit of the shards replaces the calibration.
    params: LocalModelParams | None
    calibration: Calibration | None
    findings: dict[str, Any]

    def write(self, work: Folder) -> None:
        work.write_values(PLAN, _PLAN_FIELDS.write(self))

    @classmethod
    def read(cls, work: Folder) -> "Plan":
        plan: Plan = _PLAN_FIELDS.read(work.read_values(PLAN), {})
        return plan


# Only the release that wrote a plan resumes it, so these keys are free to change.
_PARAMS = Record(LocalModelParams, *(Field(name, Spec()) for name in LocalModelParams._fields))
_PLAN_FIELDS = Record(
    Plan,
    *(Field(name, Spec()) for name in ("fingerprint", "job", "seed", "findings")),
    Field("features", FEATURES),
    Field("partition", PARTITION),
    Field("margins", Spec()),
    Field("params", OrNone(_PARAMS)),
    Field("calibration", OrNone(CALIBRATION)),
)


def make_plan(order: Order, seed: int, draw: Draw, runner: Runner) -> tuple[Plan, Floats, Longs]:
    """The plan, the sample as a matrix, and the rows of it that are kept out of training."""
    rng, n_rows = np.random.RandomState(seed), int(order.counts.sum())
    tuning: tuple[Any, Any, dict[str, Any]] = (None, None, {})
    if isinstance(order.estimator, LocalSVC):
        features, matrix, audit, tuning = _tune(order, draw.sample, rng, runner)
        k = tuning[0].n_neighbors
    else:
        features, matrix = _fit_steps(order.steps, draw)
        audit, k = np.arange(0), int(order.estimator.n_neighbors)
    kept = np.delete(matrix, audit, axis=0)
    share = len(kept) / n_rows
    capacity = len(kept) if n_rows <= order.shard_rows else share * order.shard_rows
    partition, margins = split_space(kept, capacity, share * k, rng, runner)
    plan = Plan(
        order.fingerprint, secrets.token_hex(4), seed, features, partition, margins, *tuning
    )
    return plan, matrix, audit


def _tune(
    order: Order, sample: Labelled, rng: np.random.RandomState, runner: Runner
) -> tuple[Features, Floats, Longs, tuple[LocalModelParams, Calibration, dict[str, Any]]]:
    model, n_rows = order.estimator, int(order.counts.sum())
    targets = Targets.unweighted(order.task, sample.labels)
    fixed, learn_metric = fixed_params(model.get_params()), model.metric == "auto"
    tuned = tune_on_table(
        sample.X, targets, rng, runner, fixed=fixed, learn_metric=learn_metric, n_rows=n_rows
    )
    encoder, best = tuned.embedding.encoder, tuned.best
    features = Features(encoder.schema_, encoder, [], tuned.embedding.factors)
    chosen = tuned.describe()
    if best.params.n_neighbors >= n_rows:
        chosen |= {"n_neighbors": n_rows, "n_blend": 1}
    findings = {
        "best_params_": chosen,
        "feature_importances_": tuned.importances,
        "validation_report_": tuned.report(),
    }
    audit = tuned.calibration_rows(targets, n_rows)
    return (
        features,
        features.checked(tuned.matrix),
        audit,
        (best.params, best.calibration, findings),
    )


def _fit_steps(steps: list[Any], draw: Draw) -> tuple[Features, Floats]:
    """With the table's extremes beside the sample, scaling to a range is as on one machine."""
    (X, labels), n, encoder = Labelled.join(draw), len(draw.sample.labels), None
    scalers = clone(steps)
    if scalers and isinstance(scalers[0], TableEncoder):
        encoder = scalers.pop(0)
        matrix = encoder.fit_transform(X, labels)
        schema = encoder.schema_
    else:
        schema = _numeric_schema(X)
        matrix = read_matrix(schema, X)
    for scaler in scalers:
        is_typical = isinstance(scaler, RobustScaler | StandardScaler)
        matrix = scaler.fit(matrix[:n] if is_typical else matrix).transform(matrix)
    features = Features(schema, encoder, scalers, np.ones(matrix.shape[1]))
    return features, features.checked(matrix)[:n]


def _numeric_schema(X: pl.DataFrame) -> Schema:
    schema = Schema.infer(X, keep=X.columns)
    if odd := [name for name in schema.names if schema[name].kind not in ("number", "boolean")]:
        raise InputError(
            f"FaLKSVC takes only numbers, and not {quote_some(odd)}. Drop such columns, or use "
            "LocalSVC, which encodes them."
        )
    return schema
