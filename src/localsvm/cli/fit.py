"""`localsvm fit`."""

import time
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from localsvm.cli.console import UsageError, print_facts, print_json
from localsvm.cli.models import SELF_TUNED, ModelOptions
from localsvm.cli.options import ALL_COLUMNS, AS_FOUND, AsJson, Columns, Data, Reading, Seed


def fit(
    data: Data,
    /,
    *,
    columns: Columns = ALL_COLUMNS,
    output: Annotated[Path, Parameter(alias="-o", help="The model file to write.")],
    seed: Seed = 0,
    as_json: AsJson = False,
    settings: ModelOptions = SELF_TUNED,
    reading: Reading = AS_FOUND,
) -> None:
    """Train a classifier on a table, and save it."""
    import numpy as np

    from localsvm.cli.guided import fit_with_fresh_limit
    from localsvm.cli.summaries import (
        data_facts,
        kind_facts,
        model_facts,
        summarize_data,
        summarize_model,
    )
    from localsvm.files.model_file import save_with_notes
    from localsvm.files.writers import check_output

    if str(output) == "-":
        raise UsageError("A model is saved to a file, not to standard output")
    check_output(output, data, settings.rules, settings.tau_data)
    settings.arguments()  # A wrong flag is refused before the file is read.
    table = columns.read(data, reading)
    model = settings.build(np.unique(table.y).tolist(), seed)
    if not as_json:
        print_facts(data_facts(table))

    start = time.perf_counter()
    if settings.tau_data:
        model = fit_with_fresh_limit(model, table, settings.tau_data, reading)
    else:
        model.fit(table.X, table.y)
    seconds = time.perf_counter() - start
    # `predict --explain` names training rows by their lines.
    lines = {"lines": table.lines} if settings.model == "rule-svm" else {}
    save_with_notes(model, output, table.notes | lines)

    summary = summarize_model(model, table.notes)
    if as_json:
        print_json(summarize_data(table) | summary | {"seconds": seconds, "output": output})
    else:
        saved = ("Saved", f"{output}, after {seconds:.1f} s")
        print_facts([*kind_facts(summary), *model_facts(summary), saved])
