"""`localsvm predict`."""

from collections import deque
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from cyclopts import Parameter

from localsvm._cli.console import (
    Facts,
    Summary,
    UsageError,
    check_json_output,
    print_facts,
    print_json,
    with_row_progress,
)
from localsvm._cli.on_cluster import Cluster, predict_on_cluster
from localsvm._cli.options import (
    DEFAULT_READING,
    AsJson,
    Column,
    DataOrUrl,
    Keep,
    ModelFile,
    Reading,
)
from localsvm._cli.threshold_flags import NO_THRESHOLD, ThresholdOptions, threshold_facts
from localsvm._messages import plural

if TYPE_CHECKING:
    from localsvm._io import RunningScores


def predict(
    model: ModelFile,
    data: DataOrUrl,
    /,
    *,
    output: Annotated[str | None, Parameter(alias="-o")] = None,
    proba: bool = False,
    interval: Annotated[float | None, Parameter(metavar="SHARE")] = None,
    explain: bool = False,
    keep: Keep = (),
    target: Column = None,
    cluster: Cluster = None,
    as_json: AsJson = False,
    deciding: ThresholdOptions = NO_THRESHOLD,
    reading: Reading = DEFAULT_READING,
) -> None:
    """Predict the class or the number for each row of a file of any length.

    Parameters
    ----------
    output
        The CSV, TSV or Parquet file to write; by default, standard output.
    proba
        Add a column of probabilities for each class.
    interval
        Add the columns `lower` and `upper`, which hold this share of the true numbers, such as 0.9.
    explain
        Add the five columns that moved each row's score most, with their values. For `rule-svm`,
        add the rule that fired, whether it was overruled, the probability that it is wrong, and
        the most influential training rows.
    target
        The column of true labels, if its name is not the one in training.
    """
    outputs: dict[str, Any] = {"proba": proba, "interval": interval}
    if cluster is None:
        paths = (Path(data), None if output is None else Path(output))
        scores, data = _predict_locally(
            model, *paths, outputs, deciding, explain, keep, target, as_json, reading
        )
    elif explain:
        raise UsageError("--explain cannot go with --cluster")
    else:
        scores = predict_on_cluster(
            cluster,
            model,
            data,
            output,
            deciding,
            **outputs,
            keep=keep,
            target=target,
            options=reading,
        )

    if as_json:
        print_json(scores.summarize() | {"output": output})
    else:
        print_facts(_facts(scores.summarize(), data, output))


def _predict_locally(
    model: str,
    data: Path,
    output: Path | None,
    outputs: dict[str, Any],
    deciding: ThresholdOptions,
    explain: bool,
    keep: Keep,
    target: str | None,
    as_json: bool,
    reading: Reading,
) -> tuple["RunningScores", str]:
    """Predict without a cluster; return the scores, and a description of the file."""
    from localsvm._cli.explaining import explaining_columns
    from localsvm._io import (
        ScoringData,
        check_table_output,
        predict_batches,
        start_scores,
        write_table,
    )
    from localsvm._saving import load_model

    check_json_output(as_json, output)
    check_table_output(output or "-", model, data)
    fitted, notes = load_model(model)
    if deciding.value() is not None:
        fitted = deciding.for_model(fitted).wrap(fitted)
    extra = [explaining_columns(fitted, notes)] if explain else []
    rows = ScoringData(data, fitted, notes, reading, target=target, keep=keep)
    scores = start_scores(fitted)
    batches = predict_batches(fitted, rows, scores, **outputs, extra=extra)
    if output is not None and str(output) != "-":
        write_table(with_row_progress(batches), output)
    elif as_json:
        deque(with_row_progress(batches), maxlen=0)
    else:
        write_table(batches, "-")
    return scores, rows.file.description


def _facts(scores: Summary, source: str, output: str | None) -> Facts:
    from localsvm._cli.summaries import format_errors

    destination = f", into {output}" if output and Path(output) != Path("-") else ""
    yield "Predicted", f"{plural(scores['n_rows'], 'row')} of {source}{destination}"
    labelled = plural(scores["n_labelled"], "labelled row")
    if scores.get("accuracy") is not None:
        yield "Accuracy", f"{scores['accuracy']:.2%} ({scores['n_correct']:,} of {labelled})"
    yield from threshold_facts(scores, scores)
    if scores.get("rmse") is not None:
        yield "Errors", f"{format_errors(scores)}, on {labelled}"
    if scores.get("coverage") is not None:
        yield "Intervals", f"hold {scores['coverage']:.1%} of those rows' targets"
