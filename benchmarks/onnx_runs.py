"""Runs an exported model as a service would. The tests use this too."""

import json
from typing import Any

import numpy as np
import onnxruntime
import pandas as pd


def open_session(graph: bytes, n_threads: int = 1) -> Any:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = n_threads
    return onnxruntime.InferenceSession(graph, options)


def make_inputs(session: Any, X: Any) -> dict[str, np.ndarray]:
    """From a pandas frame, or a matrix, by what the model's metadata lists."""
    listed = json.loads(session.get_modelmeta().custom_metadata_map["inputs"])
    if listed[0]["kind"] == "matrix":
        return {"X": np.asarray(X.toarray() if hasattr(X, "toarray") else X, np.float64)}
    return {each["name"]: _convert(X[each["column"]], each["kind"])[:, None] for each in listed}


def answer(session: Any, inputs: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    names = [each.name for each in session.get_outputs()]
    return dict(zip(names, session.run(None, inputs), strict=True))


def serve(graph: bytes, inputs: dict[str, np.ndarray]) -> None:
    answer(open_session(graph, 2), inputs)


def _convert(column: pd.Series, kind: str) -> np.ndarray:
    if kind == "category":
        return np.array(["" if pd.isna(cell) else str(cell) for cell in column], object)
    if kind == "date":
        since = pd.to_datetime(column, utc=True) - pd.Timestamp(0, tz="UTC")
        return since.dt.total_seconds().to_numpy()
    if kind == "boolean":
        words = {"yes": 1.0, "no": 0.0, "true": 1.0, "false": 0.0}
        column = column.astype(object).map(lambda cell: words.get(str(cell).lower(), cell))
    return column.to_numpy(np.float64, na_value=np.nan)
