"""What the report on rules and their correction shows."""

from typing import Any

from numpy.typing import NDArray

from localsvm._core import rarer_class
from localsvm._report.measures import calibration_bins, price_errors, score_predictions
from localsvm._report.origins import Origin
from localsvm._report.plots import plot_calibration, plot_tau_curve
from localsvm._rule_svc import BaseRuleSVC, evaluate_rule_model, is_guarantee_assumed
from localsvm._table import number_labels


def rule_page_values(model: BaseRuleSVC, X: Any, y: NDArray[Any], origin: Origin) -> dict[str, Any]:
    """Return the variables of rules.html."""
    classes = number_labels(y, model.classes_)[1]
    is_held_out = origin.is_training and bool(origin.held_out)
    found = evaluate_rule_model(model, X, y, is_held_out)
    labels, by_rules = found.labels, found.rule_prediction
    bill = price_errors(model, labels, found.prediction, by_rules)
    sought = None
    if len(model.classes_) == 2:
        sought = bill.costs.positive if bill else rarer_class(labels)
    curves = found.tau_curve, found.at_tau, found.cost_curve
    return found._asdict() | {
        "model": model,
        "is_held_out": is_held_out,
        "bill": bill,
        "sought": sought,
        "rules_alone": score_predictions(labels, by_rules, classes),
        "scores": score_predictions(labels, found.prediction, classes),
        "is_assumed": is_guarantee_assumed(model),
        "tau_chart": plot_tau_curve(*curves, bill.model if bill else None),
        "calibration_chart": plot_calibration(
            calibration_bins(found.error_probability, by_rules != labels)
        ),
    }
