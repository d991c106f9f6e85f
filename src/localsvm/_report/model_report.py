"""The HTML report on one fitted model."""

import os
from collections.abc import Mapping, Sequence
from typing import Any

from localsvm._atomic import atomic_write
from localsvm._estimators import can_predict, describe, name_stage
from localsvm._report.classifier_page import classifier_page_values
from localsvm._report.origins import collect_warnings, compare_with_training
from localsvm._report.page import render
from localsvm._report.record import Sources, make_record
from localsvm._report.regressor_page import regressor_page_values
from localsvm._report.rules_page import rule_page_values
from localsvm._table import count_rows, read_labels, read_numeric_target
from localsvm.errors import InputError


def write_report(
    model: Any, X: Any, y: Any, path: str | os.PathLike[str], *, title: str | None = None
) -> None:
    """Write one HTML page, which works offline, on how a fitted model does on `X` and `y`.

    Parameters
    ----------
    model : classifier or regressor
        Any fitted scikit-learn estimator or pipeline. For `RuleSVC` and `StackedRuleSVC`, the
        page is about the rules and their correction.
    X : table or matrix of shape (n_rows, n_features)
        Rows that the model did not train on. Given its own training rows, a model of localsvm
        says so, and leads with the scores of any rows that it held out.
    y : array-like of shape (n_rows,)
        The true labels or numbers.
    path : str or path-like
        The file to write. An existing one is replaced only when the page is complete.
    title : str, optional
        The page's heading; by default, "Model report".
    """
    page = render_report(model, X, y, title=title)
    with atomic_write(path) as file:
        file.write(page)


def render_report(
    model: Any,
    X: Any,
    y: Any,
    *,
    title: str | None = None,
    notes: Mapping[str, Any] = {},
    warned: Sequence[str] = (),
    sources: Sources | None = None,
) -> bytes:
    """Return the page of `write_report`, in UTF-8.

    If the model and the rows came from files, `notes` are the model file's, `warned` has the
    warnings from reading the rows, and a page on rules records the `sources`.
    """
    if not can_predict(model):
        raise InputError(
            f"A report needs a fitted classifier or regressor, which {model!r:.60} is not."
        )
    if not count_rows(X):
        raise InputError("A report needs at least one labelled row.")
    about = describe(model)
    read_target = read_numeric_target if about.classes is None else read_labels
    with collect_warnings() as messages:
        y = read_target(y, count_rows(X))
        origin = compare_with_training(model, X, notes, y)
        if about.kind == "corrected rules" and not about.threshold:
            X = about.preprocess(X)
            template, values = "rules.html", rule_page_values(about.estimator, X, y, origin)
            values["record"] = make_record(model, X, sources or Sources())
        elif about.classes is None:
            template, values = "regressor.html", regressor_page_values(model, X, y, origin.time)
        else:
            template, values = "classifier.html", classifier_page_values(model, X, y)
    page = render(
        template,
        title=title or "Model report",
        class_name=type(about.estimator).__name__,
        origin=origin,
        warnings=[*dict.fromkeys([*warned, *messages])],
        stages=[{**each, "name": name_stage(each["kind"], about.chosen)} for each in about.stages],
        **values,
    )
    return page.encode(errors="replace")
