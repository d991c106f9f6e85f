"""Fits the released `LocalSVC` in a process of its own. This module must not import localsvm."""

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
from benchmarks.measure import THREADS, Fitted, fit_once

COMMIT = "bbe1fc9"
_ROOT = Path(__file__).parents[1]
_FOLDER = _ROOT / "build" / f"release-{COMMIT}"


@contextmanager
def released_local_svc() -> Iterator[Callable[[Case], Fitted]]:
    """Yields a function that measures a warm fit of the release."""
    if not _FOLDER.exists():
        command = ["git", "-C", str(_ROOT), "archive", COMMIT, "src"]
        archive = subprocess.run(command, check=True, capture_output=True).stdout
        with tarfile.open(fileobj=BytesIO(archive)) as files:
            files.extractall(_FOLDER, filter="data")
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), _warm_up) as pool:
        yield lambda case: pool.submit(_fit, case).result()


def _warm_up() -> None:
    warnings.simplefilter("ignore", UserWarning)  # Of categories that only test rows have.
    sys.path.insert(0, str(_FOLDER / "src"))
    import localsvm

    assert Path(localsvm.__file__).is_relative_to(_FOLDER)
    for width in (20, 220):
        X, y = make_classification(3000, width, random_state=0)
        _fit(Case("", X, y, X, y))


def _fit(case: Case) -> Fitted:
    from localsvm import LocalSVC

    return fit_once(LocalSVC(random_state=0, n_jobs=THREADS).fit, case)[0]
