"""`to_onnx`: declares a model's inputs, and lets each of its steps add itself to the graph."""

import json
from typing import TYPE_CHECKING, Any

import numpy as np
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import MaxAbsScaler, MinMaxScaler, RobustScaler, StandardScaler

from localsvm._core import check_coverage, export_labels, plain_classes
from localsvm._estimators.description import Description, can_predict, describe
from localsvm._estimators.grid_search import LocalGridSearchCV
from localsvm._graph import MAX_CELLS, Tensor, graph_input, make_model
from localsvm._table import GraphInput, GraphTable, Schema, TableEncoder, export_encoding
from localsvm.errors import InputError

if TYPE_CHECKING:
    from onnx import ModelProto

_OUTPUTS = ("label", "probabilities", "scores", "prediction", "lower", "upper")


def to_onnx(model: Any, coverage: float = 0.9) -> "ModelProto":
    """Convert a fitted model to ONNX, with the encoding of its table. It needs the extra `onnx`.

    Parameters
    ----------
    model : estimator
        A `LocalSVC`, `LocalSVR`, `FaLKSVC`, `FaLKSVR` or `OneClassSVM`, or a `LocalGridSearchCV` of
        one. It may have a threshold, and be in a pipeline, as for `save`.
    coverage : float, default=0.9
        That of a `LocalSVR`'s intervals.

    Returns
    -------
    onnx.ModelProto
        A model of a table has an input of shape (n_rows, 1) for each column in use: doubles with
        NaN for missing, or strings with "". A model of a matrix has the one input "X". The outputs
        are "label", "probabilities" and "scores"; or "prediction", "lower" and "upper".

    Raises
    ------
    InputError
        For a model with free text, a function as its kernel, rules or shards.
    """
    check_coverage(coverage)
    if not can_predict(model):
        raise InputError(f"to_onnx takes a fitted model, and this {type(model).__name__} is none.")
    about = describe(model)
    if about.is_pipeline:
        flat = make_pipeline(*_list_steps(about.model))
        about = describe(flat)._replace(threshold=about.threshold)
    estimator = about.estimator
    if isinstance(estimator, LocalGridSearchCV):
        estimator = estimator.best_estimator_
    _check_exportable(about, estimator)
    X, inputs, listed = _declare_inputs(about.schema, about.model)
    for step in about.model[:-1] if isinstance(about.model, Pipeline) else []:
        X = _export_step(step, X)
    outputs = estimator._export(X, coverage)
    metadata = {"inputs": listed, "coverage": coverage if "lower" in outputs else None}
    shapes: dict[str, list[Any]] = {name: [] for name in outputs}
    if about.classes is not None:
        classes = plain_classes(about.classes)
        metadata["classes"] = classes.tolist()
        shapes["probabilities"] = [len(classes)]
        shapes["scores"] = [None] * (len(classes) > 2)
        if threshold := about.threshold:
            outputs["label"] = export_labels(classes, threshold.export(outputs))
            metadata |= threshold.describe(classes)
    return make_model(
        inputs,
        {name: (tensor[: inputs[0].n_rows], shapes[name]) for name, tensor in outputs.items()},
        {key: json.dumps(v, default=str) for key, v in metadata.items() if v is not None},
    )


def _list_steps(model: Any) -> list[Any]:
    """With those of any pipeline within."""
    if not isinstance(model, Pipeline):
        return [] if model in (None, "passthrough") else [model]
    return [each for _, step in model.steps for each in _list_steps(step)]


def _check_exportable(about: Description, estimator: Any) -> None:
    if about.shards:
        reason = "A sharded model is too large for one graph"
    elif about.kind in ("corrected rules", "ripper"):
        reason = "A model of rules is not exported to ONNX; its rules export as SQL"
    elif not hasattr(estimator, "_export"):
        reason = f"{type(estimator).__name__} is none of the models that train ahead and export"
    else:
        return
    raise InputError(f"{reason}. Serve it from Python.")


def _declare_inputs(schema: Schema | None, model: Any) -> tuple[GraphInput, list[Tensor], Any]:
    """What the first step takes, the graph's inputs, and their list for the metadata."""
    columns = [schema[name] for name in schema.used] if schema and not schema.sparse else []
    if not (schema and schema.named) and not any(column.holds_words for column in columns):
        width = int(model.n_features_in_)
        if width > MAX_CELLS:
            raise InputError(f"{width:,} columns are too many for ONNX, whose input is dense.")
        names = getattr(model, "feature_names_in_", None)
        listed = {"name": "X", "kind": "matrix", "columns": width if names is None else [*names]}
        X = graph_input("X", np.float64, width)
        return X, [X], [listed]
    by_column, entries, taken = {}, [], {*_OUTPUTS, ""}
    for column in columns:
        name = column.name
        # Inputs and outputs share their names.
        while name in taken or (name != column.name and schema and name in schema):
            name += "_"
        taken.add(name)
        by_column[column.name] = graph_input(name, object if column.holds_words else np.float64, 1)
        entries.append({"name": name, "column": column.name, "kind": column.kind})
    return by_column, list(by_column.values()), entries


def _export_step(step: Any, X: Any) -> Any:
    """As `step.transform`, for the steps that a model file can hold."""
    match step:
        case TableEncoder():
            return export_encoding(step, GraphTable(step.schema_, X))
        case StandardScaler():
            X = X - step.mean_ if step.with_mean else X
            return X / step.scale_ if step.with_std else X
        case RobustScaler():
            X = X - step.center_ if step.with_centering else X
            return X / step.scale_ if step.with_scaling else X
        case MaxAbsScaler():
            return (
                (X / step.scale_).clip(-1, 1) if getattr(step, "clip", False) else X / step.scale_
            )
        case MinMaxScaler():
            X = X * step.scale_ + step.min_
            return X.clip(*step.feature_range) if step.clip else X
    raise InputError(
        f"to_onnx cannot export the step {type(step).__name__}. skl2onnx converts a whole pipeline "
        "that ends in FaLKSVC, FaLKSVR or OneClassSVM."
    )
