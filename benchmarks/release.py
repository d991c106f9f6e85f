"""Runs the release in a process of its own. This module must not import localsvm as it loads."""

import multiprocessing
import subprocess
import sys
import tarfile
import time
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from io import BytesIO
from pathlib import Path
from typing import Any

from sklearn.metrics import accuracy_score, root_mean_squared_error

from benchmarks.cases import Case
from benchmarks.measure import THREADS, Fitted, fit_once, timed

RELEASE = "a1a5fba"
_ROOT = Path(__file__).parents[1]


@contextmanager
def released_tuned() -> Iterator[Callable[..., Fitted]]:
    """Yields `fit_tuned` of the last release."""
    with _start(RELEASE) as process:
        yield lambda case, **arguments: process.submit(fit_tuned, case, **arguments).result()


@contextmanager
def released_reader() -> Iterator[Callable[[Path, str], float]]:
    """Yields a function that gives the seconds to read a training file with this target."""
    with _start(RELEASE) as process:
        yield lambda path, target: process.submit(_read, path, target).result()


@contextmanager
def released_drop_in() -> Iterator[Callable[[Case, dict], tuple[float, float]]]:
    """Yields `fit_drop_in` of the last release."""
    with _start(RELEASE) as process:
        yield lambda case, settings: process.submit(fit_drop_in, case, settings).result()


def fit_tuned(case: Case, **arguments: Any) -> Fitted:
    from localsvm import LocalSVC, LocalSVR

    kind = LocalSVR if case.y_train.dtype.kind == "f" else LocalSVC
    return fit_once(kind(random_state=0, n_jobs=THREADS, **arguments).fit, case)[0]


def fit_drop_in(case: Case, settings: dict) -> tuple[float, float]:
    """The seconds of one fit, and its accuracy or RMSE."""
    from localsvm import FaLKSVC, FaLKSVR

    is_number = case.y_train.dtype.kind == "f"
    model = (FaLKSVR if is_number else FaLKSVC)(n_jobs=THREADS, **settings)
    start = time.perf_counter()
    model.fit(case.X_train, case.y_train)
    seconds, predicted = time.perf_counter() - start, model.predict(case.X_test)
    return seconds, (root_mean_squared_error if is_number else accuracy_score)(
        case.y_test, predicted
    )


def _start(commit: str) -> ProcessPoolExecutor:
    folder = _ROOT / "build" / f"release-{commit}"
    if not folder.exists():
        command = ["git", "-C", str(_ROOT), "archive", commit, "src"]
        archive = subprocess.run(command, check=True, capture_output=True).stdout
        with tarfile.open(fileobj=BytesIO(archive)) as files:
            files.extractall(folder, filter="data")
    return ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), _import_release, (folder,))


def _import_release(folder: Path) -> None:
    warnings.simplefilter("ignore", UserWarning)  # Of categories that only test rows have.
    sys.path.insert(0, str(folder / "src"))
    import localsvm

    assert Path(localsvm.__file__).is_relative_to(folder)


def _read(path: Path, target: str) -> float:
    from localsvm._io import read_training

    return timed(lambda: read_training(path, target))[0]
