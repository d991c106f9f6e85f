"""Exported models in ONNX Runtime, beside the same models in Python."""

import warnings
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from benchmarks.cases import Case, Cases
from benchmarks.measure import (
    THREADS,
    against,
    median_ms,
    peak_megabytes,
    print_header,
    print_row,
    timed,
)
from benchmarks.onnx_runs import answer, make_inputs, open_session, serve
from localsvm import LocalSVC, LocalSVR, save, to_onnx
from localsvm.errors import DataWarning

_N_ROWS, _N_REQUESTS = 10_000, 300


def run(cases: Cases, slow: bool) -> None:
    warnings.simplefilter("ignore", DataWarning)
    print_header(
        "Exported to ONNX; covtype has no targets",
        *("Table", "Stages", "One row, ms", "From Python", "10,000 rows, seconds", "From Python"),
        *("Ratio", "Peak MB", "File, MB", "Over the model file", "Rows off by over 1e-4"),
    )
    for case in cases.each("telco", "adult", "hotel", "covtype"):
        with TemporaryDirectory() as folder:
            print_row(case.name, *_measure(case, Path(folder)))


def _measure(case: Case, folder: Path) -> list[Any]:
    is_number = case.y_train.dtype.kind == "f"
    model = (LocalSVR if is_number else LocalSVC)(random_state=0, n_jobs=THREADS)
    save(model.fit(case.X_train, case.y_train), folder / "model")
    graph = to_onnx(model).SerializeToString()
    session = open_session(graph, THREADS)
    X = case.X_test.iloc[np.arange(_N_ROWS) % len(case.y_test)]
    inputs, predict = (
        make_inputs(session, X),
        model.predict_interval if is_number else model.predict_proba,
    )

    requests = [{k: v[[row]] for k, v in inputs.items()} for row in range(_N_REQUESTS)]
    one_row = median_ms(partial(session.run, None), requests)
    seconds, found = timed(partial(answer, session, inputs))
    del session  # Its threads would spin while ours are timed.
    own_row = median_ms(predict, X[:_N_REQUESTS].to_dict("records"))
    own_seconds, expected = timed(partial(predict, X))
    if is_number:
        errors = (np.column_stack([found["lower"], found["upper"]]) - expected) / case.y_train.std()
    else:
        errors = found["probabilities"] - expected
    return [
        ", ".join(stage["kind"] for stage in model.stages_),
        *(against(round(one_row, 3), 0.3, at_most=True), f"{own_row:.2g}"),
        *(f"{seconds:.2g}", f"{own_seconds:.2g}"),
        against(round(seconds / own_seconds, 2), 3, at_most=True),
        against(round(peak_megabytes(serve, graph, inputs)[0]), 1000, at_most=True),
        f"{len(graph) / 1e6:.2g}",
        against(round(len(graph) / (folder / "model").stat().st_size, 2), 2, at_most=True),
        np.count_nonzero(abs(errors).max(axis=1) > 1e-4),
    ]
