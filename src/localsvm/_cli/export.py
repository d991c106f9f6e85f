"""`localsvm export`."""

import json
import sys
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from localsvm._cli.console import UsageError, print_facts
from localsvm._cli.options import ModelFile
from localsvm._cli.threshold_flags import NO_THRESHOLD, ThresholdOptions
from localsvm._messages import list_some, plural

_MAX_NAMES_SHOWN = 40
_HEADINGS = {
    "number": "Doubles",
    "boolean": "Doubles, 0 or 1",
    "date": "Doubles, seconds since 1970",
    "category": "Strings",
}


def export(
    model: ModelFile,
    /,
    *,
    output: Annotated[Path, Parameter(alias="-o")],
    interval: Annotated[float | None, Parameter(metavar="SHARE")] = None,
    deciding: ThresholdOptions = NO_THRESHOLD,
) -> None:
    """Write a model as ONNX, to serve it from any language.

    Parameters
    ----------
    output
        The file to write, such as model.onnx.
    interval
        The share of the true numbers that the outputs `lower` and `upper` hold; 0.9 by default.
    """
    from localsvm._atomic import atomic_write
    from localsvm._estimators import describe, to_onnx
    from localsvm._io import check_output
    from localsvm._saving import load_model

    check_output(output, model)
    fitted, notes = load_model(model)
    if deciding.value() is not None:
        fitted = deciding.for_model(fitted).wrap(fitted)
    if interval is not None and not describe(fitted).has_intervals:
        raise UsageError("--interval is for a regression that --model auto made")
    with atomic_write(output) as file:
        graph = to_onnx(fitted) if interval is None else to_onnx(fitted, interval)
        file.write(graph.SerializeToString())

    inputs = json.loads(next(each.value for each in graph.metadata_props if each.key == "inputs"))
    facts = [("Saved", f"{output} ({graph.ByteSize() / 1e6:.2g} MB)")]
    if inputs[0]["kind"] == "matrix":
        facts.append(("Input", f"X, of {plural(fitted.n_features_in_, 'double')} a row"))
    if layout := notes.get("layout"):
        first = layout["first_index"]
        facts.append(("Columns", f"X starts at the file's index {first}, and ends in a spare 0"))
    for kind, heading in _HEADINGS.items():
        if names := [each["name"] for each in inputs if each["kind"] == kind]:
            facts.append((heading, list_some(names, _MAX_NAMES_SHOWN)))
    facts.append(("Outputs", ", ".join(each.name for each in graph.graph.output)))
    print_facts(facts, sys.stdout)
