"""Runs the first release in a process of its own. This module must not import localsvm."""

import multiprocessing
import subprocess
import sys
import tarfile
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from io import BytesIO
from pathlib import Path

from sklearn.datasets import make_classification

from benchmarks.cases import Case
from benchmarks.measure import THREADS, Fitted, fit_once, timed

COMMIT = "bbe1fc9"
_ROOT = Path(__file__).parents[1]
_FOLDER = _ROOT / "build" / f"release-{COMMIT}"


@contextmanager
def released_local_svc() -> Iterator[Callable[[Case], Fitted]]:
    """Yields a function that measures a warm fit of the release."""
    with _start() as process:
        process.submit(_warm_up).result()
        yield lambda case: process.submit(_fit, case).result()


@contextmanager
def released_reader() -> Iterator[Callable[[Path, str], float]]:
    """Yields a function that gives the seconds to read a training file with this target."""
    with _start() as process:
        yield lambda path, target: process.submit(_read, path, target).result()


def _start() -> ProcessPoolExecutor:
    if not _FOLDER.exists():
        command = ["git", "-C", str(_ROOT), "archive", COMMIT, "src"]
        archive = subprocess.run(command, check=True, capture_output=True).stdout
        with tarfile.open(fileobj=BytesIO(archive)) as files:
            files.extractall(_FOLDER, filter="data")
    return ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), _import_release)


def _import_release() -> None:
    warnings.simplefilter("ignore", UserWarning)  # Of categories that only test rows have.
    sys.path.insert(0, str(_FOLDER / "src"))
    import localsvm

    assert Path(localsvm.__file__).is_relative_to(_FOLDER)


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
