"""The report on one model: first its figures, then its charts, then the page."""

import os
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.pipeline import Pipeline

from localsvm._atomic import atomic_write
from localsvm._estimators import RipperClassifier
from localsvm._messages import quote_some
from localsvm._report.page import render
from localsvm._report.plots import plot_calibration, plot_tau_curve
from localsvm._report.scores import bin_chances, mean_auc, score_predictions, weigh_columns
from localsvm._rule_svc import BaseRuleSVC
from localsvm._table import count_rows, read_labels
from localsvm._typing import Longs
from localsvm.errors import InputError

_TAUS = np.concatenate([np.arange(0, 20, 0.5), np.arange(20, 101, 2)]) / 100


def write_report(
    model: Any, X: Any, y: Any, path: str | os.PathLike[str], *, title: str | None = None
) -> None:
    """Write one HTML page, which works offline, on how a fitted classifier does on `X` and `y`.

    For `RuleSVC` and `StackedRuleSVC` it is about the rules and their correction. Use rows that
    the model did not train on; given its training table, such a model reports on the rows that it
    held out.
    """
    page = render_report(model, X, y, title=title)
    with atomic_write(path) as file:
        file.write(page)


def render_report(
    model: Any, X: Any, y: Any, *, title: str | None = None, may_have_seen: bool = False
) -> bytes:
    if not (hasattr(model, "predict") and hasattr(model, "classes_")):
        raise InputError(f"A report needs a fitted classifier, which {model!r:.60} is not.")
    if not count_rows(X):
        raise InputError("A report needs at least one labelled row.")
    y = read_labels(y, count_rows(X))
    last = model[-1] if isinstance(model, Pipeline) else model
    if isinstance(last, BaseRuleSVC):
        X = X if last is model or len(model) == 1 else model[:-1].transform(X)
        template, values = "rules.html", _describe_rules(last, X, y)
    else:
        template, values = "classifier.html", _describe_classifier(model, X, y)
        values["may_have_seen"] = may_have_seen
    page = render(template, title=title or "Model report", kind=type(last).__name__, **values)
    return page.encode(errors="replace")


def _describe_rules(model: BaseRuleSVC, X: Any, y: NDArray[Any]) -> dict[str, Any]:
    fit, (labels, names) = model._fit, _number_classes(model.classes_, y)
    is_held_out = fit.fingerprint.is_table(X) and len(fit.labels) > 0
    contest, labels = (fit.evidence, fit.labels) if is_held_out else (model._contest(X), labels)
    [chosen] = model._tau_curve(contest, labels, [model._tau])
    chances = model._error_probability(contest)
    spots = model.weak_spots() if is_held_out else model.weak_spots(X, y)
    return {
        "model": model,
        "n_given": len(y),
        "is_held_out": is_held_out,
        "may_have_seen": not is_held_out and fit.has_seen(X),
        "alone": score_predictions(labels, contest.claims, names),
        "scores": score_predictions(labels, contest.winners(model._threshold), names),
        "chosen": chosen,
        "rows_needed": model._budget.shortfall(model._tau),
        "rules": model._overrides(contest, labels),
        "is_ordered": fit.guide.is_ordered,
        "spots": [spot for spot in spots if spot.n_rows],
        "tau_chart": plot_tau_curve(model._tau_curve(contest, labels, _TAUS), chosen),
        "calibration_chart": plot_calibration(bin_chances(chances, contest.claims != labels)),
    }


def _describe_classifier(model: Any, X: Any, y: NDArray[Any]) -> dict[str, Any]:
    labels, names = _number_classes(model.classes_, y)
    predicted, _ = _number_classes(model.classes_, np.ravel(model.predict(X)))
    chart = auc = None
    if hasattr(model, "predict_proba"):
        chances = model.predict_proba(X)
        told = np.ones_like(labels) if len(model.classes_) == 2 else predicted
        bins = bin_chances(chances[np.arange(len(told)), told], labels == told)
        chart, auc = plot_calibration(bins), mean_auc(chances, labels)
    return {
        "scores": score_predictions(labels, predicted, names),
        "auc": auc,
        "calibration_chart": chart,
        "positive": names[1] if len(model.classes_) == 2 else None,
        "importances": weigh_columns(model, X, y),
        "rules": model.rules_._evaluate(X, y, model._schema)
        if isinstance(model, RipperClassifier)
        else [],
    }


def _number_classes(classes: Any, y: NDArray[Any]) -> tuple[Longs, list[str]]:
    """Each label's number, and the names: the model's classes, then those that it never saw."""
    known = np.asarray(classes).tolist()
    found, codes = np.unique(y, return_inverse=True)
    if set(known).isdisjoint(found.tolist()):
        raise InputError(
            f"y holds {quote_some([str(label) for label in found])}, but the model's classes are "
            f"{known[:10]}."
        )
    places = {label: place for place, label in enumerate(dict.fromkeys(known + found.tolist()))}
    return np.array([places[label] for label in found.tolist()])[codes], list(map(str, places))
