"""`localsvm info`."""

import sys

from localsvm.cli.console import print_facts, print_json
from localsvm.cli.options import AsJson, ModelFile

_MOST_NAMES = 40


def info(model: ModelFile, /, *, as_json: AsJson = False) -> None:
    """Describe a saved model: its classes, columns and settings."""
    from localsvm.cli.summaries import listed, model_facts, summarize_model
    from localsvm.files.names import count
    from localsvm.files.scoring import load_classifier

    summary = summarize_model(*load_classifier(model))
    if as_json:
        print_json(summary)
        return
    facts = [("Target", summary["target"])] if summary["target"] else []
    facts.append(("Classes", listed(summary["classes"], _MOST_NAMES)))
    if summary["n_rows"]:
        facts.append(("Trained on", count(summary["n_rows"], "row")))
    columns = summary["columns"]
    for kind in dict.fromkeys(columns.values()):
        names = [name for name in columns if columns[name] == kind]
        heading = "Categories" if kind == "category" else f"{kind.title()}s"
        facts.append((heading, listed(names, _MOST_NAMES)))
    if not columns:
        facts.append(("Columns", f"{summary['n_features']:,} numbers, by position"))
    print_facts([*facts, *model_facts(summary)], sys.stdout)
