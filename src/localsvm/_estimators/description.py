"""What the command line, the reports and the cluster may ask of any fitted model."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal, NamedTuple

from numpy.typing import NDArray
from sklearn.base import is_regressor
from sklearn.pipeline import Pipeline

from localsvm._core import Costs, Threshold, final_estimator, split_threshold
from localsvm._table import Schema, TableEncoder


class Description(NamedTuple):
    """`describe` fills in what scikit-learn's conventions tell.

    One of our estimators then adds the rest, in its method `_add_to_description`.
    """

    #: The model without any threshold, and its last step, which gives the scores.
    model: Any
    estimator: Any
    #: The estimator that holds the user's arguments. It is another only in a sharded model.
    configured: Any
    threshold: Threshold | None
    costs: Costs | None
    #: None for a regression.
    classes: NDArray[Any] | None
    has_probabilities: bool
    has_decision_values: bool
    has_intervals: bool
    #: How a `TableEncoder` before the estimator scales numbers.
    scaling: str | None
    #: Of the table that the model was fitted on. None if it takes a plain matrix.
    schema: Schema | None
    #: `best_params_`.
    chosen: Mapping[str, Any]

    kind: Literal["staged", "corrected rules", "ripper", "other"] = "other"
    #: What the fit made of arguments such as `cover="auto"`.
    resolved: Mapping[str, Any] = {}
    #: `stages_`, `validation_report_` and `n_remembered_`, or what stands for them.
    stages: Sequence[Mapping[str, Any]] = ()
    held_out: Mapping[str, Any] = {}
    n_remembered: int = 0
    #: Of a sharded model, `shard_rows` and `cut_share`.
    shards: Mapping[str, Any] = {}

    @property
    def is_pipeline(self) -> bool:
        return self.model is not self.estimator

    @property
    def held_out_latest_rows(self) -> bool:
        # Model files keep how rows were held out only as the words of `Grouping.describe`.
        return str(self.held_out.get("split")).startswith("the latest rows")

    def preprocess(self, X: Any) -> Any:
        """The table as `estimator` is given it."""
        if self.is_pipeline and len(self.model) > 1:
            return self.model[:-1].transform(X)
        return X


def describe(fitted: Any) -> Description:
    """Of ours or anyone's, alone or in a pipeline, with or without a threshold."""
    model, threshold = split_threshold(fitted)
    estimator = final_estimator(model)
    first = model[0] if isinstance(model, Pipeline) else None
    description = Description(
        model=model,
        estimator=estimator,
        configured=estimator,
        threshold=threshold,
        costs=threshold.costs if threshold else None,
        classes=getattr(model, "classes_", None),
        has_probabilities=hasattr(model, "predict_proba"),
        has_decision_values=hasattr(model, "decision_function"),
        has_intervals=hasattr(model, "predict_interval"),
        scaling=first.scaling if isinstance(first, TableEncoder) else None,
        schema=_find_schema(model if first is None else first),
        chosen=getattr(estimator, "best_params_", {}),
    )
    if hasattr(estimator, "_add_to_description") and can_predict(estimator):
        description = estimator._add_to_description(description)
    return description


def _find_schema(first_step: Any) -> Schema | None:
    estimator = getattr(first_step, "best_estimator_", first_step)
    reader = getattr(estimator, "encoder_", estimator)
    schema = getattr(reader, "schema_", None) or getattr(reader, "_schema", None)
    return schema if isinstance(schema, Schema) else None


def can_predict(model: Any) -> bool:
    """Whether this is a fitted classifier or regressor."""
    if not hasattr(model, "predict"):
        return False
    if hasattr(model, "classes_"):
        return True
    is_fitted = hasattr(model, "__sklearn_tags__") and hasattr(model, "n_features_in_")
    return is_fitted and is_regressor(model)
