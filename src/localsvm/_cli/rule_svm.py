"""What `fit`, `predict` and `info` do only for `RuleSVC` and `StackedRuleSVC`."""

import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from localsvm._cli.console import Facts, Summary
from localsvm._io import (
    ScoringData,
    TrainingData,
    adopt_formats,
    concat_batches,
    match_name,
)
from localsvm._messages import plural
from localsvm._read_options import ReadOptions
from localsvm._rule_svc import BaseRuleSVC, describe_validation, is_guarantee_assumed
from localsvm.errors import GuaranteeWarning


def fit_with_tau_data(
    model: BaseRuleSVC, table: TrainingData, tau_data: Path, reading: ReadOptions
) -> BaseRuleSVC:
    """Fit on `table`, and return a model whose limit is set on the rows of the file `tau_data`."""
    with warnings.catch_warnings():
        # These warnings are about the limit that `fit` sets, which `with_tau` replaces below.
        warnings.simplefilter("ignore", GuaranteeWarning)
        model.fit(table.X, table.y, **table.roles)
    adopt_formats(model, table.formats)
    data = ScoringData(tau_data, model, table.notes, reading)
    # The columns that were left out are read too, since one of them may group the rows.
    names = {name: match_name(name, data.file.columns) for name in model.schema_.left_out}
    data.keep = {found: name for name, found in names.items() if found}
    parts = (
        batch.X.hstack([batch.rows.cells[found].alias(name) for found, name in data.keep.items()])
        if data.keep
        else batch.X
        for batch in data.batches()
    )
    return model.with_tau(model.tau, concat_batches(parts))


def summarize_rules(model: Any) -> Summary:
    """Return each rule's counts on held-out rows, and the limit; empty for any other model."""
    if not isinstance(model, BaseRuleSVC):
        return {}
    rules = [rule._asdict() for rule in model.overrides()]
    limit = {"lambda": model.lambda_, "guaranteed": model.guaranteed_}
    limit["assumed"] = is_guarantee_assumed(model)
    return {"rules": rules, "held_out": describe_validation(model)} | limit


def rule_facts(summary: Mapping[str, Any]) -> Facts:
    """Describe the `summarize_model` result of a rule model."""
    rules, settings = summary["rules"], summary["settings"]
    tau, confidence = settings.get("tau"), settings.get("confidence")
    for index, rule in enumerate(rules):
        yield "" if index else "Rules", rule["rule"]
    n_rows, n_right, n_overruled, n_mended, n_spoiled = (
        sum(rule[name] for rule in rules)
        for name in ("n_decided", "n_right", "n_overruled", "n_mended", "n_spoiled")
    )
    if n_rows:
        alone, corrected = n_right / n_rows, (n_right + n_mended - n_spoiled) / n_rows
        accuracy = f"accuracy {corrected:.1%}, rules alone {alone:.1%}"
        rows = plural(n_rows, "row")
        yield "Held out", f"{accuracy}, overruled {n_overruled / n_rows:.1%}, on {rows}"
    if summary["lambda"] == 0:
        yield "Limit", "the rules decide every row"
    elif summary["guaranteed"]:
        share = f"at least {100 * (1 - tau):g}% of new rows"
        yield "Limit", f"the rules decide {share}, at {100 * confidence:g}% confidence"
        if summary["assumed"]:
            yield (
                "Assumed",
                "that the rules were made and edited without the rows that set the limit",
            )
    else:
        yield "Limit", "not guaranteed: it was set on rows that the rules or the SVM learned from"
