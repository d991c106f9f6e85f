"""Encoding a table and saving a large model, beside scikit-learn's and NumPy's nearest tools."""

import tracemalloc
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from sklearn.preprocessing import RobustScaler

from benchmarks.cases import Case, Cases
from benchmarks.measure import print_header, print_row, timed
from localsvm._persistence.archive import read_archive, write_archive
from localsvm._table import TableEncoder


def run(cases: Cases, slow: bool) -> None:
    for case in cases.each("covtype"):
        print_header("Encoding covtype", "Input", "Tool", "Fit", "Transform", "Peak / output")
        for name, given in (("pandas", case), ("NumPy", case.as_arrays(scale=False))):
            for tool in (TableEncoder(), RobustScaler()):
                print_row(name, type(tool).__name__, *_encode(tool, given))
        matrix = TableEncoder().fit_transform(case.X_train)
        print_header(f"Storing {matrix.nbytes / 1e6:.0f} MB", "Tool", "Write", "Read", "File")
        with TemporaryDirectory() as folder:
            _store(matrix, Path(folder) / "matrix.npz")


def _encode(tool: Any, case: Case) -> tuple[str, str, str]:
    fit, _ = timed(lambda: tool.fit_transform(case.X_train).shape)
    transform, _ = timed(lambda: tool.transform(case.X_test).shape)
    tracemalloc.start()
    size = tool.fit_transform(case.X_train).nbytes
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    return f"{fit:.2f} s", f"{transform:.3f} s", f"{peak / size:.2f}"


def _store(matrix: np.ndarray, path: Path) -> None:
    def time_on_file(mode: str, work: Any) -> str:
        def call() -> None:
            with path.open(mode) as file:
                work(file)

        return f"{timed(call)[0]:.2f} s"

    for name, write, read in (
        ("model file", partial(write_archive, content={}, arrays=[matrix]), read_archive),
        ("savez", partial(np.savez, X=matrix), lambda file: np.load(file)["X"]),
        ("savez_compressed", partial(np.savez_compressed, X=matrix), lambda f: np.load(f)["X"]),
    ):
        seconds = time_on_file("wb", write), time_on_file("rb", read)
        print_row(name, *seconds, f"{path.stat().st_size / 1e6:.0f} MB")
