"""`localsvm fit`."""

import time
import warnings
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from cyclopts import Parameter

from localsvm._cli.console import UsageError, print_facts, print_json
from localsvm._cli.models import DEFAULT_MODEL, ModelOptions
from localsvm._cli.on_cluster import Cluster, fit_on_cluster
from localsvm._cli.options import (
    DEFAULT_COLUMNS,
    DEFAULT_READING,
    AsJson,
    Columns,
    DataOrUrl,
    Reading,
    Seed,
)
from localsvm._cli.threshold_flags import NO_THRESHOLD, ThresholdOptions, score_threshold
from localsvm.errors import DataWarning

if TYPE_CHECKING:
    from localsvm._io import TrainingData

_SHARDS_LACK_THRESHOLD = "A sharded model stores no threshold; give it to `localsvm predict`"


def fit(
    data: DataOrUrl,
    /,
    *,
    columns: Columns = DEFAULT_COLUMNS,
    output: Annotated[str, Parameter(alias="-o", help="The model file to write.")],
    seed: Seed = 0,
    cluster: Cluster = None,
    shard_rows: Annotated[
        int | None, Parameter(help="With `--cluster`, the rows in a shard.")
    ] = None,
    as_json: AsJson = False,
    settings: ModelOptions = DEFAULT_MODEL,
    deciding: ThresholdOptions = NO_THRESHOLD,
    reading: Reading = DEFAULT_READING,
) -> None:
    """Train a classifier or a regressor on a table, and save it."""
    from localsvm._cli.summaries import column_kind_facts, model_facts

    settings.arguments()  # A wrong flag is refused before the file is read.
    has_threshold = deciding.value() is not None
    if cluster is not None and has_threshold:
        raise UsageError(_SHARDS_LACK_THRESHOLD)
    if cluster is not None and settings.has_earlier_threshold:
        warnings.warn(f"{_SHARDS_LACK_THRESHOLD}.", DataWarning, stacklevel=2)
    if has_threshold and settings.model in ("falk", "knnsvm"):
        settings = replace(settings, probability=True)
    if cluster is not None:
        job = (cluster, data, output, columns, settings, reading)
        summary = fit_on_cluster(*job, seed=seed, shard_rows=shard_rows, is_quiet=as_json)
    elif shard_rows is not None:
        raise UsageError("--shard-rows needs --cluster")
    else:
        paths = (Path(data), Path(output))
        summary = _fit_locally(*paths, columns, settings, deciding, reading, seed, as_json)

    if as_json:
        print_json(summary | {"output": output})
    else:
        saved = ("Saved", f"{output}, after {summary['seconds']:.1f} s")
        print_facts([*column_kind_facts(summary), *model_facts(summary), saved])


def _fit_locally(
    data: Path,
    output: Path,
    columns: Columns,
    settings: ModelOptions,
    deciding: ThresholdOptions,
    reading: Reading,
    seed: int,
    is_quiet: bool,
) -> dict[str, Any]:
    """Train without a cluster, save the model, and return the summary."""
    import numpy as np

    from localsvm._cli.rule_svm import fit_with_tau_data
    from localsvm._cli.summaries import data_facts, summarize_data, summarize_model
    from localsvm._core import final_estimator
    from localsvm._io import TargetSummary, adopt_formats, check_output
    from localsvm._persistence import save_with_notes

    if str(output) == "-":
        raise UsageError("A model is saved to a file, not to standard output")
    check_output(output, data, settings.rules, settings.tau_data)
    table = columns.read(data, reading, settings.wanted_task)
    settings.warn_of_other_roles(getattr(table.X, "columns", ()), columns)
    target = TargetSummary.of(table.y) if table.is_regression else np.unique(table.y).tolist()
    model = settings.build(target, seed, table.use)
    classes = target if isinstance(target, list) else []
    earlier = settings.threshold_like(classes) if deciding.positive is None else None
    if earlier and settings.class_weight and deciding.value() is None:
        raise UsageError(
            f"New class weights shift the probabilities, so the threshold of {settings.like} no "
            "longer fits; give --threshold"
        )
    threshold = deciding.choose(classes, earlier)
    if threshold and threshold.costs and settings.model == "rule-svm":
        # Rules weigh the costs themselves, within their limit.
        model.set_params(costs=threshold.costs.describe(np.array(classes)))
        threshold = None
    if threshold:
        deciding.check_estimator(final_estimator(model))
    if not is_quiet:
        print_facts(data_facts(table))

    start = time.perf_counter()
    if settings.tau_data:
        model = fit_with_tau_data(model, table, settings.tau_data, reading)
    else:
        model.fit(table.X, table.y, **_fit_arguments(model, table))
    adopt_formats(model, table.formats)
    seconds = time.perf_counter() - start
    # `predict --explain` names training rows by their lines.
    lines = {"lines": table.lines} if settings.model == "rule-svm" else {}
    notes = table.notes | lines
    if threshold:
        model = threshold.wrap(model)
        notes["at_threshold"] = score_threshold(model)
    save_with_notes(model, output, notes)
    return summarize_data(table) | summarize_model(model, notes) | {"seconds": seconds}


def _fit_arguments(model: Any, table: "TrainingData") -> dict[str, Any]:
    """Return `groups` and `time` as this model takes them. Only its first step knows the names."""
    from localsvm._table import route_grouping

    if not hasattr(model, "steps"):
        return table.roles
    groups, time = (table.roles.get(role) for role in ("groups", "time"))
    values = (table.X[each] if isinstance(each, str) else each for each in (groups, time))
    first = {f"{model.steps[0][0]}__{role}": value for role, value in table.roles.items()}
    return route_grouping(model, *values) | first
