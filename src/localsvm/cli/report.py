"""`localsvm report`."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from localsvm.cli.console import print_facts
from localsvm.cli.options import AS_FOUND, Data, ModelFile, Reading


def report(
    model: ModelFile,
    data: Data,
    /,
    *,
    output: Annotated[Path, Parameter(alias="-o")],
    target: Annotated[str | None, Parameter(metavar="COLUMN")] = None,
    title: str | None = None,
    reading: Reading = AS_FOUND,
) -> None:
    """Write a page on how a model does on a labelled file.

    Parameters
    ----------
    output
        The HTML file to write. It works offline.
    target
        The column of true labels, if its name is not the one in training.
    title
        The page's heading.
    """
    from localsvm.files.names import count
    from localsvm.files.scoring import ScoringData, load_classifier
    from localsvm.files.writers import check_output, open_output
    from localsvm.report.model_report import render_report

    check_output(output, model, data)
    classifier, notes = load_classifier(model)
    rows = ScoringData(data, classifier, notes, reading, target=target)
    X, y = rows.labelled()
    title = title or f"Predicting {rows.target} in {Path(rows.file.name).name}"
    page = render_report(classifier, X, y, title=title, may_have_seen=notes.get("n_rows") == len(y))
    with open_output(output) as stream:
        stream.write(page)
    source = f"{count(len(y), 'labelled row')} of {rows.file.description}"
    print_facts([("Read", source), *[("Saved", str(output))] * (str(output) != "-")])
