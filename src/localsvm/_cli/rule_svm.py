"""What `fit`, `predict` and `info` do only for `RuleSVC` and `StackedRuleSVC`."""

import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from localsvm._cli.console import Facts, Summary
from localsvm._cli.threshold_flags import summarize_cost
from localsvm._core import rarer_class
from localsvm._io import (
    ScoringData,
    TrainingData,
    adopt_formats,
    concat_batches,
    match_name,
)
from localsvm._messages import plural
from localsvm._read_options import ReadOptions
from localsvm._rule_svc import (
    BaseRuleSVC,
    decide_held_out,
    describe_validation,
    find_costs,
    is_guarantee_assumed,
)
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


def summarize_rules(model: BaseRuleSVC) -> Summary:
    """Return each rule's counts on held-out rows, and the limit."""
    rules = [rule._asdict() for rule in model.overrides()]
    limit = {"lambda": model.lambda_, "guaranteed": model.guaranteed_}
    limit["assumed"] = is_guarantee_assumed(model)
    held_out = describe_validation(model) | _summarize_rare_class(model)
    return {"rules": rules, "held_out": held_out} | limit


def _summarize_rare_class(model: BaseRuleSVC) -> Summary:
    """What is found of the costs' positive class, or else of the rarer of two; and at what cost."""
    costs, (labels, by_rules, predicted) = find_costs(model), decide_held_out(model)
    if len(model.classes_) != 2 or not len(labels):
        return {}
    positive = costs.positive if costs else rarer_class(labels)
    is_positive = labels == positive
    summary = {"positive": model.classes_.tolist()[positive], "n_positive": int(is_positive.sum())}
    for prefix, is_picked in ("", predicted == positive), ("rules_", by_rules == positive):
        for name, hits in ("recall", is_picked[is_positive]), ("precision", is_positive[is_picked]):
            summary[prefix + name] = float(hits.mean()) if len(hits) else None
    return summary | summarize_cost(costs, labels, model=predicted, rules_alone=by_rules)


def _rare_class_facts(found: Summary) -> Facts:
    def compare(name: str) -> str:
        shares = (found[name], found[f"rules_{name}"])
        corrected, alone = ("no rows" if each is None else f"{each:.1%}" for each in shares)
        return f"{corrected}; rules alone {alone}"

    if found.get("n_positive"):
        rows, positive = plural(found["n_positive"], "held-out row"), found["positive"]
        yield "Recall", f"of the {rows} that are {positive}, finds {compare('recall')}"
        yield "Precision", f"of the rows predicted so, is right on {compare('precision')}"


def rule_facts(summary: Mapping[str, Any]) -> Facts:
    """Describe the `summarize_model` result of a rule model."""
    rules, settings = summary["rules"], summary["settings"]
    tau, confidence = settings.get("tau"), settings.get("confidence")
    yield from _rare_class_facts(summary["held_out"])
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
