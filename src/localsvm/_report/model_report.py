"""The HTML report on one fitted model."""

import os
from typing import Any

from numpy.typing import NDArray

from localsvm._atomic import atomic_write
from localsvm._core import final_estimator, split_threshold
from localsvm._estimators import StagedModel, name_stage
from localsvm._io import is_fitted_regressor
from localsvm._report.classification import classifier_page_values
from localsvm._report.page import render
from localsvm._report.plots import plot_calibration, plot_tau_curve
from localsvm._report.record import Sources, make_record
from localsvm._report.regression import regressor_page_values
from localsvm._report.scores import (
    calibration_bins,
    score_predictions,
)
from localsvm._rule_svc import BaseRuleSVC, evaluate_rule_model, is_guarantee_assumed
from localsvm._table import count_rows, number_labels, read_labels, read_numeric_target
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
        Rows that the model did not train on. Given their own training table, `RuleSVC` and
        `StackedRuleSVC` report on the rows that they held out.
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
    may_have_seen: bool = False,
    sources: Sources | None = None,
) -> bytes:
    """Return the page of `write_report`, in UTF-8.

    `may_have_seen` adds a warning that `X` may be the training table. A rule model ignores it,
    because it recognises its training rows itself. Its page records the `sources`, if the model and
    the rows came from files.
    """
    regression = is_fitted_regressor(model)
    if not (regression or (hasattr(model, "predict") and hasattr(model, "classes_"))):
        raise InputError(
            f"A report needs a fitted classifier or regressor, which {model!r:.60} is not."
        )
    if not count_rows(X):
        raise InputError("A report needs at least one labelled row.")
    y = (read_numeric_target if regression else read_labels)(y, count_rows(X))
    last, threshold = final_estimator(model), split_threshold(model)[1]
    if isinstance(last, BaseRuleSVC) and not threshold:
        X = X if last is model or len(model) == 1 else model[:-1].transform(X)
        record = make_record(model, X, sources or Sources())
        template, values = "rules.html", _rule_page_values(last, X, y) | {"record": record}
    else:
        template = "regressor.html" if regression else "classifier.html"
        values = (regressor_page_values if regression else classifier_page_values)(model, X, y)
        values |= {"may_have_seen": may_have_seen, "stages": _stage_rows(last)}
    page = render(template, title=title or "Model report", class_name=type(last).__name__, **values)
    return page.encode(errors="replace")


def _stage_rows(model: Any) -> list[dict[str, Any]]:
    """A `StagedModel`'s `stages_`, each with its name."""
    if not isinstance(getattr(model, "estimator_", model), StagedModel):
        return []
    return [each | {"name": name_stage(each["kind"], model.best_params_)} for each in model.stages_]


def _rule_page_values(model: BaseRuleSVC, X: Any, y: NDArray[Any]) -> dict[str, Any]:
    """Return the variables of rules.html."""
    evaluation, classes = evaluate_rule_model(model, X, y), number_labels(y, model.classes_)[1]
    is_wrong = evaluation.rule_prediction != evaluation.labels
    return {
        "model": model,
        "n_given": len(y),
        "is_held_out": evaluation.is_held_out,
        "may_have_seen": evaluation.may_have_seen,
        "rules_alone": score_predictions(evaluation.labels, evaluation.rule_prediction, classes),
        "scores": score_predictions(evaluation.labels, evaluation.prediction, classes),
        "at_tau": evaluation.at_tau,
        "is_assumed": is_guarantee_assumed(model),
        "rows_needed": evaluation.rows_needed,
        "rules": evaluation.overrides,
        "comments": evaluation.comments,
        "directions": evaluation.directions,
        "is_ordered": evaluation.is_ordered,
        "weak_spots": evaluation.weak_spots,
        "tau_chart": plot_tau_curve(evaluation.tau_curve, evaluation.at_tau),
        "calibration_chart": plot_calibration(
            calibration_bins(evaluation.error_probability, is_wrong)
        ),
    }
