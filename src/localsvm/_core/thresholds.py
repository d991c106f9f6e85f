"""The costs of errors, and the threshold between two classes that scikit-learn's wrappers hold."""

from collections.abc import Mapping
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import FixedThresholdClassifier, TunedThresholdClassifierCV
from sklearn.pipeline import Pipeline

from localsvm._graph import Tensor, where
from localsvm._messages import quote_some
from localsvm._typing import Floats, Ints, Longs
from localsvm.errors import InputError

ThresholdClassifier: TypeAlias = FixedThresholdClassifier | TunedThresholdClassifierCV


class Costs(NamedTuple):
    """What each of the two errors costs, for two classes."""

    #: A position in `classes_`.
    positive: int
    false_positive: float
    false_negative: float

    @property
    def by_class(self) -> Floats:
        """(2,) The cost of misjudging a row of each class."""
        return np.where(np.arange(2) == self.positive, self.false_negative, self.false_positive)

    def per_thousand(self, labels: Ints | Longs, predicted: Longs | None = None) -> float:
        """The cost of 1,000 such rows. With nothing `predicted`, no row is taken for positive."""
        is_positive, is_picked = labels == self.positive, np.asarray(predicted == self.positive)
        needless, missed = np.mean(is_picked & ~is_positive), np.mean(is_positive & ~is_picked)
        return float(1000 * (self.false_positive * needless + self.false_negative * missed))

    def describe(self, classes: NDArray[Any]) -> dict[str, Any]:
        """As `RuleSVC` takes them."""
        return self._asdict() | {"positive": classes.tolist()[self.positive]}


class Threshold(NamedTuple):
    """A row is of the class `positive` if that class's score is at least `value`."""

    value: float
    #: A position in `classes_`.
    positive: int
    #: Otherwise the score is that of `decision_function`.
    is_probability: bool = True
    #: Those that the user gave, if any. They decide nothing beyond `value`.
    costs: Costs | None = None

    def decide(self, scores: Floats) -> Longs:
        """(n_rows,) Positions in `classes_`, from each class's score, (n_rows, 2)."""
        return np.where(scores[:, self.positive] >= self.value, self.positive, 1 - self.positive)

    def export(self, outputs: Mapping[str, Tensor]) -> Tensor:
        """As `decide`, from a classifier's outputs in a graph."""
        if self.is_probability:
            score = outputs["probabilities"][..., self.positive]
        else:
            score = outputs["scores"] * (2 * self.positive - 1)
        return where(score >= self.value, self.positive, 1 - self.positive)

    def for_other_class(self) -> "Threshold":
        """The same decisions, but for a score that is exactly at the threshold."""
        value = 1 - self.value if self.is_probability else -self.value
        return self._replace(value=value, positive=1 - self.positive)

    def describe(self, classes: NDArray[Any]) -> dict[str, Any]:
        return {
            "threshold": self.value,
            "threshold_on": "probability" if self.is_probability else "score",
            "positive": classes.tolist()[self.positive],
        }

    def wrap(self, model: Any) -> FixedThresholdClassifier:
        """The fitted `model`, with this threshold in place of any that it has."""
        model = split_threshold(model)[0]
        wrapper = FixedThresholdClassifier(
            model,
            threshold=self.value,
            pos_label=model.classes_.tolist()[self.positive],
            response_method="predict_proba" if self.is_probability else "decision_function",
        )
        names = filter(lambda name: hasattr(model, name), ("n_features_in_", "feature_names_in_"))
        vars(wrapper).update({name: getattr(model, name) for name in names}, estimator_=model)
        wrapper._costs = self.costs
        return wrapper


def wrapped_model(wrapper: ThresholdClassifier) -> Any:
    """The model that gives the scores. A wrapper around a fitted one need not be fitted itself."""
    return getattr(wrapper, "estimator_", wrapper.estimator)


def _read_threshold(wrapper: ThresholdClassifier) -> Threshold:
    """Of a wrapper that is ready to predict."""
    model = wrapped_model(wrapper)
    has_proba = wrapper.response_method != "decision_function" and hasattr(model, "predict_proba")
    if isinstance(wrapper, TunedThresholdClassifierCV):
        # scikit-learn has no public way to tell the class.
        value, label = wrapper.best_threshold_, wrapper._curve_scorer._get_pos_label()
    else:
        value, label = wrapper.threshold, wrapper.pos_label
    if value == "auto":
        value = 0.5 if has_proba else 0
    classes = model.classes_.tolist()
    if label is not None and label not in classes:
        raise InputError(f"pos_label is {label!r}, but the classes are {quote_some(classes)}.")
    positive = 1 if label is None else classes.index(label)
    return Threshold(float(value), positive, has_proba, vars(wrapper).get("_costs"))


def split_threshold(model: Any) -> tuple[Any, Threshold | None]:
    """The model without a threshold, and the one that it had, around it or its last step."""
    if isinstance(model, Pipeline):
        last, threshold = split_threshold(model[-1])
        steps = [*model.steps[:-1], (model.steps[-1][0], last)]
        return (Pipeline(steps) if threshold else model), threshold
    if not isinstance(model, ThresholdClassifier):
        return model, None
    inner = wrapped_model(model)
    inner = inner.estimator if isinstance(inner, FrozenEstimator) else inner
    return split_threshold(inner)[0], _read_threshold(model)


def final_estimator(model: Any) -> Any:
    """The estimator that gives the scores, inside any threshold and after any pipeline's steps."""
    model = split_threshold(model)[0]
    return model[-1] if isinstance(model, Pipeline) else model
