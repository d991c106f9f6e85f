"""`localsvm predict`."""

from collections import deque
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter

from localsvm._cli.cluster import Cluster, predict_on_cluster
from localsvm._cli.console import (
    UsageError,
    check_json_output,
    print_facts,
    print_json,
    with_row_progress,
)
from localsvm._cli.options import (
    DEFAULT_READING,
    AsJson,
    Column,
    DataOrUrl,
    Keep,
    ModelFile,
    Reading,
)
from localsvm._messages import plural

if TYPE_CHECKING:
    from localsvm._io import PredictionCounts


def predict(
    model: ModelFile,
    data: DataOrUrl,
    /,
    *,
    output: Annotated[str | None, Parameter(alias="-o")] = None,
    proba: bool = False,
    explain: bool = False,
    keep: Keep = (),
    target: Column = None,
    cluster: Cluster = None,
    as_json: AsJson = False,
    reading: Reading = DEFAULT_READING,
) -> None:
    """Predict the class of each row of a file of any length.

    Parameters
    ----------
    output
        The CSV, TSV or Parquet file to write; by default, standard output.
    proba
        Add a column of probabilities for each class.
    explain
        For `rule-svm`, add the rule that fired, whether it was overruled, the probability that
        it is wrong, and the most influential training rows.
    target
        The column of true labels, if its name is not the one in training.
    """
    if cluster is None:
        paths = (Path(data), None if output is None else Path(output))
        counts, data = _predict_locally(
            model, *paths, proba, explain, keep, target, as_json, reading
        )
    elif explain:
        raise UsageError("--explain cannot go with --cluster")
    else:
        counts = predict_on_cluster(
            cluster, model, data, output, proba=proba, keep=keep, target=target, options=reading
        )

    if as_json:
        print_json({**vars(counts), "accuracy": counts.accuracy, "output": output})
    else:
        _print_summary(counts, data, output)


def _predict_locally(
    model: str,
    data: Path,
    output: Path | None,
    proba: bool,
    explain: bool,
    keep: Keep,
    target: str | None,
    as_json: bool,
    reading: Reading,
) -> tuple["PredictionCounts", str]:
    """Predict without a cluster; return the counts, and a description of the file."""
    from localsvm._cli.rule_svm import explanation_columns
    from localsvm._io import (
        PredictionCounts,
        ScoringData,
        check_table_output,
        load_classifier,
        predict_batches,
        write_table,
    )

    check_json_output(as_json, output)
    check_table_output(output or "-", model, data)
    classifier, notes = load_classifier(model)
    extra = [explanation_columns(classifier, notes)] if explain else []
    rows = ScoringData(data, classifier, notes, reading, target=target, keep=keep)
    counts = PredictionCounts()
    batches = predict_batches(classifier, rows, counts, proba=proba, extra=extra)
    if output is not None and str(output) != "-":
        write_table(with_row_progress(batches), output)
    elif as_json:
        deque(with_row_progress(batches), maxlen=0)
    else:
        write_table(batches, "-")
    return counts, rows.file.description


def _print_summary(counts: "PredictionCounts", source: str, output: str | None) -> None:
    destination = f", into {output}" if output and Path(output) != Path("-") else ""
    print_facts([("Predicted", f"{plural(counts.n_rows, 'row')} of {source}{destination}")])
    if counts.accuracy is not None:
        labelled = plural(counts.n_labelled, "labelled row")
        print_facts([("Accuracy", f"{counts.accuracy:.2%} ({counts.n_correct:,} of {labelled})")])
