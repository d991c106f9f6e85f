"""Runs a release in a process of its own. This module must not import localsvm as it loads."""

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

from sklearn.datasets import make_classification
from sklearn.metrics import accuracy_score, root_mean_squared_error

from benchmarks.cases import Case
from benchmarks.measure import THREADS, Fitted, fit_once, timed

FIRST, LAST = "bbe1fc9", "a1a5fba"
_ROOT = Path(__file__).parents[1]


@contextmanager
def released_local_svc() -> Iterator[Callable[[Case], Fitted]]:
    """Yields a function that measures a warm fit of the release."""
    with _start(FIRST) as process:
        process.submit(_warm_up).result()
        yield lambda case: process.submit(_fit, case).result()


@contextmanager
def released_reader() -> Iterator[Callable[[Path, str], float]]:
    """Yields a function that gives the seconds to read a training file with this target."""
    with _start(FIRST) as process:
        yield lambda path, target: process.submit(_read, path, target).result()


@contextmanager
def released_drop_in() -> Iterator[Callable[[Case, dict], tuple[float, float]]]:
    """Yields `fit_drop_in` of the last release."""
    with _start(LAST) as process:
        yield lambda case, settings: process.submit(fit_drop_in, case, settings).result()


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
    from localsvm.files.training import read_training

    return timed(lambda: read_training(path, target))[0]


def _warm_up() -> None:
    for width in (20, 220):
        X, y = make_classification(3000, width, random_state=0)
        _fit(Case("", X, y, X, y))


def _fit(case: Case) -> Fitted:
    from localsvm import LocalSVC

    return fit_once(LocalSVC(random_state=0, n_jobs=THREADS).fit, case)[0]
