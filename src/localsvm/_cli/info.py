"""`localsvm info`."""

import sys

from localsvm._cli.console import print_facts, print_json
from localsvm._cli.options import AsJson, ModelFile
from localsvm._messages import list_some, plural

_MAX_NAMES_SHOWN = 40


def info(model: ModelFile, /, *, as_json: AsJson = False) -> None:
    """Describe a saved model: its target, columns and settings."""
    from localsvm._cli.summaries import model_facts, summarize_model
    from localsvm._saving import load_model

    summary = summarize_model(*load_model(model))
    if as_json:
        print_json(summary)
        return
    facts = [("Target", summary["target"])] if summary["target"] else []
    classes = summary["classes"]
    facts.append(
        ("Classes", list_some(classes, _MAX_NAMES_SHOWN)) if classes else ("Task", "regression")
    )
    if summary["n_rows"]:
        facts.append(("Trained on", plural(summary["n_rows"], "row")))
    columns = summary["columns"]
    for kind in dict.fromkeys(columns.values()):
        names = [name for name in columns if columns[name] == kind]
        heading = "Categories" if kind == "category" else f"{kind.title()}s"
        facts.append((heading, list_some(names, _MAX_NAMES_SHOWN)))
    if not columns:
        facts.append(("Columns", f"{plural(summary['n_features'], 'number')}, by position"))
    print_facts([*facts, *model_facts(summary)], sys.stdout)
