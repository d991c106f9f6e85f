"""`--threshold`, and the costs that give one, on `fit` and `predict`."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any

from cyclopts import Group, Parameter

from localsvm._cli.console import Facts, Summary, UsageError
from localsvm._messages import format_number, plural, quote, quote_some

if TYPE_CHECKING:
    from localsvm._core import Costs, Threshold


@Parameter(name="*", group=Group("Deciding between two classes", sort_key=2))
@dataclass(frozen=True, kw_only=True)
class ThresholdOptions:
    """When to predict the positive class.

    Parameters
    ----------
    positive
        The class that the threshold or the costs refer to.
    threshold
        Predict that class if its probability is at least this.
    false_positive_cost
        The cost of predicting that class wrongly. With the next flag, it sets the threshold, or for
        `rule-svm` which rows are overruled.
    false_negative_cost
        The cost of missing a row of that class.
    """

    positive: Annotated[str | None, Parameter(metavar="CLASS", allow_leading_hyphen=True)] = None
    threshold: Annotated[float | None, Parameter(metavar="P")] = None
    false_positive_cost: Annotated[float | None, Parameter(metavar="COST")] = None
    false_negative_cost: Annotated[float | None, Parameter(metavar="COST")] = None

    @property
    def has_costs(self) -> bool:
        return (self.false_positive_cost, self.false_negative_cost) != (None, None)

    def value(self) -> float | None:
        """The threshold that the flags give, if any. Raise `UsageError` if they are wrong."""
        if self.has_costs:
            return self._value_of_costs()
        if self.threshold is None and self.positive is not None:
            raise UsageError("--positive needs --threshold, or the costs of the two errors")
        if self.threshold is not None and not 0 <= self.threshold <= 1:
            raise UsageError(f"--threshold is a probability, from 0 to 1, not {self.threshold:g}")
        return self.threshold

    def choose(self, classes: Sequence[Any], stored: "Threshold | None") -> "Threshold | None":
        """The flags' threshold, or else the `stored` one. A regression has no `classes`."""
        from localsvm._core import Costs, Threshold

        if (value := self.value()) is None:
            return stored
        if len(classes) != 2:
            found = f"has {len(classes):,}" if len(classes) else "holds numbers"
            raise UsageError(f"A threshold or costs are for two classes, and the target {found}")
        positive = self._find_positive(classes, stored)
        costs = stored.costs if stored else None
        if self.false_positive_cost and self.false_negative_cost:
            costs = Costs(positive, self.false_positive_cost, self.false_negative_cost)
        return Threshold(value, positive, costs=costs)

    def for_model(self, model: Any) -> "Threshold":
        """The flags' threshold, which they must give, for a fitted model."""
        from localsvm._estimators import describe

        about = describe(model)
        classes = [] if about.classes is None else list(about.classes)
        threshold = self.choose(classes, about.threshold)
        assert threshold
        self.check_estimator(about.configured)
        if not about.has_probabilities:
            raise UsageError("A threshold needs probabilities; fit again with --probability")
        return threshold

    def check_estimator(self, estimator: Any) -> None:
        """Raise `UsageError` if a threshold would break what the estimator promises."""
        from localsvm._rule_svc import BaseRuleSVC

        if isinstance(estimator, BaseRuleSVC):
            raise UsageError(
                "A threshold would overrule the rules beyond their limit; give costs to `fit`"
            )
        if self.has_costs and getattr(estimator, "class_weight", None):
            raise UsageError(
                "Class weights raise a class's probabilities already, so costs would count twice. "
                "Fit without --class-weight, or give --threshold"
            )

    def _find_positive(self, classes: Sequence[Any], stored: "Threshold | None") -> int:
        from localsvm._io import find_classes

        if self.positive is None and stored:
            return stored.positive
        if self.positive is None or (positive := find_classes([self.positive], classes)[0]) < 0:
            given = "" if self.positive is None else f", not {quote(self.positive)}"
            raise UsageError(
                f"--positive must name the class that you look for{given}; the classes are "
                f"{quote_some(classes)}"
            )
        return int(positive)

    def _value_of_costs(self) -> float:
        """A row is positive once a miss is expected to cost as much as a false positive."""
        wrong, missed = self.false_positive_cost, self.false_negative_cost
        if self.threshold is not None:
            raise UsageError("Give --threshold or the costs, not both")
        if wrong is None or missed is None:
            raise UsageError("Give both --false-positive-cost and --false-negative-cost")
        if not (wrong > 0 and missed > 0 and math.isfinite(wrong + missed)):
            raise UsageError("The costs of the two errors must be numbers above zero")
        return wrong / (wrong + missed)


NO_THRESHOLD = ThresholdOptions()


def score_threshold(model: Any) -> Summary:
    """The held-out scores at the threshold of a model that was just fitted, if it has any."""
    from scipy.special import softmax

    from localsvm._core import average_precision, balanced_accuracy
    from localsvm._estimators import describe, unseen_scores
    from localsvm._io import ThresholdCounts

    about = describe(model)
    if not ((threshold := about.threshold) and about.held_out):
        return {}
    tested, logits = unseen_scores(about.estimator)
    labels, proba = tested.labels, softmax(logits, axis=1)
    counts = ThresholdCounts(threshold=threshold, classes=model.classes_)
    predicted = threshold.decide(proba if threshold.is_probability else logits - logits[:, ::-1])
    counts.add(predicted, labels)
    return counts.summarize() | {
        "balanced_accuracy": float(balanced_accuracy(labels, predicted)),
        "average_precision": average_precision(labels, proba, positive=threshold.positive),
        "majority_average_precision": float((labels == threshold.positive).mean()),
        **summarize_cost(threshold.costs, labels, model=predicted),
    }


def summarize_cost(costs: "Costs | None", labels: Any, **predictions: Any) -> Summary:
    """The cost per 1,000 rows of each of the `predictions`, and of doing nothing."""
    if costs is None:
        return {}
    each = {name: costs.per_thousand(labels, predicted) for name, predicted in predictions.items()}
    return {"cost_per_1000": each | {"doing_nothing": costs.per_thousand(labels)}}


def cost_facts(summary: Summary) -> Facts:
    """Describe the costs in a `summarize_model` result, and what they came to on held-out rows."""
    if not (costs := summary.get("costs")):
        return
    positive, needless, missed = costs.values()
    yield "Costs", f"{needless:,.10g} for a false {positive}, {missed:,.10g} for a missed one"
    if totals := summary["held_out"].get("cost_per_1000"):
        shown = {name.replace("_", " "): format_number(cost) for name, cost in totals.items()}
        own = shown.pop("model")
        others = ", ".join(f"{name} {cost}" for name, cost in shown.items())
        yield "Total cost", f"{own} per 1,000 held-out rows; {others}"


def threshold_facts(summary: Summary, found: Summary) -> Facts:
    """Describe a `Threshold`, and any `recall` and `precision` that were `found` at it."""
    if "threshold" not in summary:
        return
    positive, score = summary["positive"], summary["threshold_on"]
    yield "Threshold", f"predicts {positive} if its {score} is at least {summary['threshold']:.4g}"
    if found.get("recall") is not None:
        rows = plural(found["n_positive"], "row")
        yield "Recall", f"finds {found['recall']:.1%} of the {rows} that are {positive}"
    if found.get("precision") is not None:
        rows = plural(found["n_predicted_positive"], "row")
        yield "Precision", f"is right on {found['precision']:.1%} of the {rows} predicted so"
