"""`localsvm report`."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from localsvm._cli.console import print_facts, print_saved
from localsvm._cli.options import DEFAULT_READING, Column, Data, ModelFile, Reading
from localsvm._messages import as_flags, plural


def report(
    model: ModelFile,
    data: Data,
    /,
    *,
    output: Annotated[Path, Parameter(alias="-o")],
    target: Column = None,
    title: str | None = None,
    reading: Reading = DEFAULT_READING,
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
    from localsvm._io import check_output, open_output
    from localsvm._report import ReportedRows, Sources, collect_warnings, render_report
    from localsvm._saving import load_model

    check_output(output, model, data)
    fitted, notes = load_model(model)
    with collect_warnings() as messages:
        rows = ReportedRows(data, fitted, notes, reading, target=target)
        X, y = rows.labelled()
    title = title or f"Predicting {rows.target} in {Path(rows.file.name).name}"
    warned, sources = [*map(as_flags, messages)], Sources(Path(model), Path(data))
    page = render_report(fitted, X, y, title=title, notes=notes, warned=warned, sources=sources)
    with open_output(output) as stream:
        stream.write(page)
    source = f"{plural(len(y), 'labelled row')} of {rows.file.description}"
    print_facts([("Read", source)])
    print_saved(output)
