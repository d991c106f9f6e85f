"""Describes a training file and a model.

A `summarize_*` function returns the dict for `--json`, and a `*_facts` function lines of text.
"""

from collections import Counter
from collections.abc import Mapping
from typing import Any

import numpy as np

from localsvm._cli.console import Facts, Summary
from localsvm._cli.rule_svm import rule_facts, summarize_rules
from localsvm._cli.threshold_flags import cost_facts, threshold_facts
from localsvm._estimators import describe, name_stage, rank_importances
from localsvm._io import TargetSummary, TrainingData
from localsvm._messages import format_number, list_some, plural

_HIDDEN_ARGUMENTS = (
    # These change how a fit runs, not what the model is.
    *("verbose", "n_jobs", "random_state", "cache_size", "shrinking", "decision_function_shape"),
    # These have their own entries in the summary.
    *("rules", "costs", "settings"),
)
# Shown only with another value.
_USUAL_ARGUMENTS = {"max_iter": -1, "break_ties": True, "match_copies": True}
# Keys of `best_params_`: those that other lines tell or that are too long, and the beginnings of
# those that matter without local models.
_UNSHOWN_SETTINGS = ("stages", "residuals", "column_weights", "default_weight")
_GLOBAL_SETTINGS = ("scaling", "metric", "global_", "target_")


def summarize_data(data: TrainingData) -> Summary:
    """Return a training file's name and size, and its class counts or its target's spread."""
    return {
        "file": data.file.name,
        "format": data.file.format,
        "n_rows": len(data.y),
        "n_unlabelled": data.n_unlabelled,
        "n_columns": data.X.shape[1] - 1 if data.layout else len(data.file.columns) - 1,
        "target": data.target,
    } | summarize_target(
        TargetSummary.of(data.y) if data.is_regression else np.unique(data.y, return_counts=True)
    )


def summarize_target(target: TargetSummary | tuple[Any, Any]) -> Summary:
    """`target` is a summary of numbers, or the classes and their counts."""
    if isinstance(target, TargetSummary):
        return {"target_spread": {k: v for k, v in target._asdict().items() if k != "n_rows"}}
    classes, counts = target
    return {"class_counts": dict(zip(map(str, classes), counts.tolist(), strict=True))}


def data_facts(data: TrainingData) -> Facts:
    return table_facts(summarize_data(data), data.file.description)


def table_facts(summary: Summary, source: str) -> Facts:
    """Describe a `summarize_data` result; `source` describes the file."""
    size = f"{plural(summary['n_rows'], 'row')}, {plural(summary['n_columns'], 'column')}"
    yield "Read", f"{source}: {size} and the target"
    if spread := summary.get("target_spread"):
        mean, deviation, low, high = (
            format_number(v, spread["deviation"]) for v in spread.values()
        )
        numbers = f"numbers from {low} to {high}; mean {mean}, deviation {deviation}"
        yield "Target", f"{summary['target']}: {numbers}"
        return
    by_size = sorted(summary["class_counts"].items(), key=lambda item: -item[1])
    shares = (f"{label} ({n_rows / summary['n_rows']:.1%})" for label, n_rows in by_size)
    yield "Target", f"{summary['target']}: {list_some(shares)}"


def summarize_model(model: Any, notes: Mapping[str, Any]) -> Summary:
    """Return a fitted model's columns, settings and held-out scores.

    `notes` are those that its model file keeps on the training data.
    """
    about = describe(model)
    schema = about.schema
    names = getattr(about.model, "feature_names_in_", [])
    kinds = {}
    if schema and not schema.sparse:
        names, kinds = schema.names, {name: schema[name].kind for name in schema.used}
    summary = {
        "model": type(about.configured).__name__,
        "target": notes.get("target"),
        "task": "regression" if about.classes is None else "classification",
        "classes": None if about.classes is None else about.classes.tolist(),
        "n_rows": notes.get("n_rows"),
        "n_features": about.model.n_features_in_ - ("layout" in notes),
        "columns": kinds or dict.fromkeys(names, "number"),
        "left_out": dict(notes.get("left_out", {})) | (schema.left_out if schema else {}),
        "scaling": about.scaling,
        "settings": _relevant_settings(
            {**about.configured.get_params(deep=False), **about.resolved}
        ),
        "chosen": about.chosen,
        "stages": list(about.stages),
        "held_out": about.held_out | notes.get("at_threshold", {}),
        "n_remembered": about.n_remembered,
        "importances": _importances(about.estimator, names, notes),
    }
    if about.threshold:
        summary |= about.threshold.describe(model.classes_)
    if about.costs:
        summary["costs"] = about.costs.describe(model.classes_)
    if about.kind == "corrected rules":
        summary |= summarize_rules(about.estimator)
    return {**summary, **about.shards}


def _shard_facts(summary: Summary) -> Facts:
    rows = summary["shard_rows"]
    reused = f"; {summary['n_reused']:,} from an earlier run" if summary.get("n_reused") else ""
    yield "Shards", f"{len(rows):,}, of up to {plural(max(rows), 'row')}{reused}"
    yield "Borders", f"may have cut the neighbourhoods of {summary['cut_share']:.1%} of the rows"


def _relevant_settings(settings: Summary) -> Summary:
    """Return an estimator's arguments, without those that have no effect on the model."""
    hidden = {*_HIDDEN_ARGUMENTS}
    hidden |= {name for name, usual in _USUAL_ARGUMENTS.items() if settings.get(name) == usual}
    if settings.get("kernel") != "poly":
        hidden.add("degree")
    if settings.get("kernel") not in ("poly", "sigmoid"):
        hidden.add("coef0")
    if settings.get("kernel") in ("linear", "precomputed"):
        hidden.add("gamma")
    if settings.get("gamma") != "local":
        hidden.add("gamma_quantile")
    return {name: value for name, value in settings.items() if name not in hidden}


def _importances(estimator: Any, names: Any, notes: Mapping[str, Any]) -> dict[str, float]:
    """Return the nonzero importances, highest first, by column name or else by index."""
    first = notes.get("layout", {}).get("first_index", 0)
    ranked = zip(*rank_importances(estimator), strict=True)
    return {str(names[at] if len(names) else at + first): float(weight) for at, weight in ranked}


def column_kind_facts(summary: Summary) -> Facts:
    """Count the columns of each kind in a `summarize_model` result."""
    if kinds := Counter(summary["columns"].values()):
        yield "Used", ", ".join(plural(n_columns, kind) for kind, n_columns in kinds.most_common())


def left_out_facts(left_out: Mapping[str, str]) -> Facts:
    if left_out:
        yield "Left out", list_some(f"{name} ({reason})" for name, reason in left_out.items())


def model_facts(summary: Summary) -> Facts:
    """Describe a `summarize_model` result."""
    yield from left_out_facts(summary["left_out"])
    scaling = {"range": ", on numbers scaled to [0, 1]"}.get(summary["scaling"], "")
    yield "Model", summary["model"] + scaling
    if "shard_rows" in summary:
        yield from _shard_facts(summary)
    chosen = summary["chosen"]
    if given := {
        name: value
        for name, value in summary["settings"].items()
        if name not in chosen and value not in (None, "auto")
    }:
        yield "Settings", format_settings(given)
    yield from _stage_facts(summary["stages"], chosen)
    if n_remembered := summary["n_remembered"]:
        rows = plural(n_remembered, "training row")
        advice = "if you made the copies, pass --no-match-copies"
        yield "Copies", f"a later copy of any of {rows} leans towards its label; {advice}"
    yield from cost_facts(summary)
    yield from threshold_facts(summary, summary["held_out"])
    yield from rule_facts(summary) if "rules" in summary else _held_out_facts(summary)
    yield from _split_facts(summary["held_out"])
    weights = summary["importances"]
    if len(set(weights.values())) > 1:
        top = list(weights.items())[:5]
        shares = [f"{name} ({weight / sum(weights.values()):.0%})" for name, weight in top]
        yield "Top columns", ", ".join(shares)


def _stage_facts(stages: list[Summary], chosen: Summary) -> Facts:
    """Say which stages decide, and give the settings of those that are in use."""
    shown = {name: value for name, value in chosen.items() if name not in _UNSHOWN_SETTINGS}
    if stages:
        shares = (f"{name_stage(each['kind'], chosen)} {each['weight']:.0%}" for each in stages)
        yield "Stages", ", ".join(shares)
        if isinstance(shown.get("gamma"), float):
            shown.pop("gamma_factor", None)
        if all(each["kind"] != "local" for each in stages):
            shown = {name: v for name, v in shown.items() if name.startswith(_GLOBAL_SETTINGS)}
    if shown:
        yield "Chose", format_settings(shown)


def _held_out_facts(summary: Summary) -> Facts:
    if not (report := summary["held_out"]):
        yield "Held out", "no rows; `localsvm predict` on a labelled file gives the scores"
        return
    if "rmse" in report:
        yield "Held out", f"{format_errors(report)}, on {plural(report['n_rows'], 'row')}"
        yield "Their mean", format_errors(report, "mean_")
        return
    rows = plural(report["n_rows"], "row")
    # A threshold that was set in Python has no held-out scores.
    rows += ", without the threshold" if "threshold" in summary and "recall" not in report else ""
    yield "Held out", f"{_format_class_scores(report)}, on {rows}"
    majority = {
        name.removeprefix("majority_"): v for name, v in report.items() if "majority" in name
    }
    yield "Majority", _format_class_scores(majority | {"auc": report["auc"] and 0.5})


def _format_class_scores(scores: Mapping[str, Any]) -> str:
    """Those that are known; an older model file has fewer."""
    formats = {
        "accuracy": "accuracy {:.1%}",
        "balanced_accuracy": "balanced {:.1%}",
        "auc": "AUC {:.3f}",
        "average_precision": "average precision {:.3f}",
        "log_loss": "log loss {:.3f}",
    }
    known = (name for name in formats if scores.get(name) is not None and np.isfinite(scores[name]))
    return ", ".join(formats[name].format(scores[name]) for name in known)


def _split_facts(report: Mapping[str, Any]) -> Facts:
    if "split" in report:
        yield "Split", report["split"]
    if leaks := report.get("leaks"):
        alone = (
            f"{leaks[0]} alone nearly gives"
            if len(leaks) == 1
            else f"each of {list_some(leaks)} nearly gives"
        )
        advice = "--drop what is not known when you predict, and name a repeated ID with --group"
        yield "Warning", f"{alone} away the label; {advice}"


def format_errors(scores: Mapping[str, Any], prefix: str = "") -> str:
    """Format as "RMSE 1.250, MAE 0.9000, R² 0.871"."""
    rmse, mae, r2 = (scores[prefix + name] for name in ("rmse", "mae", "r2"))
    explained = "" if r2 is None else f", R² {round(r2, 3) + 0:.3f}"
    return f"RMSE {format_number(rmse)}, MAE {format_number(mae)}{explained}"


def format_settings(settings: Mapping[str, Any]) -> str:
    """Format as "C=10, kernel=rbf"."""
    return ", ".join(
        f"{name}={value:.4g}" if isinstance(value, float) else f"{name}={value}"
        for name, value in settings.items()
    )
