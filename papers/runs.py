"""Runs a study's pieces, and keeps each result so that an interrupted run resumes."""

import json
import time
import warnings
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import polars as pl
from joblib import Parallel, delayed
from numpy.typing import NDArray
from rich.console import Console
from sklearn.model_selection import StratifiedKFold
from threadpoolctl import threadpool_limits

from localsvm._atomic import atomic_write

Result = dict[str, Any]
Split = tuple[NDArray[Any], NDArray[Any]]

N_FOLDS = 10


def read_set(path: Path) -> tuple[pl.DataFrame, NDArray[Any]]:
    table = pl.read_csv(path, infer_schema_length=None)
    return table.drop("class"), table["class"].to_numpy()


def make_folds(y: NDArray[Any]) -> list[Split]:
    """The folds of `compare(..., cv=10, random_state=0)`."""
    with warnings.catch_warnings():
        # scikit-learn warns if a class has fewer rows than there are folds.
        warnings.simplefilter("ignore", UserWarning)
        return list(StratifiedKFold(N_FOLDS, shuffle=True, random_state=0).split(y, y))


def run_pieces(
    pieces: Mapping[str, Callable[[], Result]], folder: Path, n_jobs: int
) -> dict[str, Result]:
    """Each piece's result, by name; only those that `folder` lacks are computed."""
    folder.mkdir(parents=True, exist_ok=True)
    paths = {name: folder / f"{name}.json" for name in pieces}
    todo = [name for name, path in paths.items() if not path.exists()]
    finished = Parallel(n_jobs, return_as="generator_unordered")(
        delayed(_run_piece)(pieces[name], paths[name]) for name in todo
    )
    console = Console(stderr=True, highlight=False)
    for n_done, path in enumerate(finished, len(pieces) - len(todo) + 1):
        console.print(f"{folder.name}: {n_done}/{len(pieces)} {path.stem}")
    return {name: json.loads(path.read_bytes()) for name, path in paths.items()}


def _run_piece(piece: Callable[[], Result], path: Path) -> Path:
    start = time.process_time()
    with threadpool_limits(1), warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        result = piece()
    result["cpu_seconds"] = time.process_time() - start
    result["warnings"] = sorted({str(warning.message) for warning in caught})
    with atomic_write(path) as file:
        file.write(json.dumps(result).encode())
    return path
