"""The time to answer one row, beside LightGBM, and that of a new process after compiling."""

import compileall
import os
import subprocess
import sys
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

import localsvm
from benchmarks.cases import Case, Cases
from benchmarks.measure import THREADS, against, median_ms, print_header, print_row, timed
from benchmarks.peers import as_categories, fit_lightgbm
from localsvm import LocalSVC, RuleSVC, save

_N_REQUESTS = 300
_FIRST_ANSWER = """
import os, sys
import localsvm

model = localsvm.load(sys.argv[1])
model.predict({row!r})
os._exit(0)  # Shutting down is no part of the wait.
"""


def run(cases: Cases, slow: bool) -> None:
    for case in cases.each("telco"):
        common: dict[str, Any] = {"n_jobs": THREADS, "random_state": 0}
        all_stages = {"stages": ["kernel", "trees", "local"]}
        models = {
            "`LocalSVC`": LocalSVC(**common),
            "`LocalSVC` with all three stages": LocalSVC(settings=all_stages, **common),
            "`RuleSVC`": RuleSVC(**common),
        }
        for model in models.values():
            model.fit(case.X_train, case.y_train)
        _one_row(models, case.head(len(case.y_train), _N_REQUESTS))
        with TemporaryDirectory() as folder:
            _new_process(models, case.X_test.dropna().iloc[0].to_dict(), Path(folder))


def _one_row(models: dict[str, Any], case: Case) -> None:
    coded = as_categories(case)
    trees, frames = fit_lightgbm(coded.X_train, coded.y_train), _frames(coded)
    # Threads may only slow one row down, so the better setting counts.
    peer = min(median_ms(trees.set_params(n_jobs=n).predict_proba, frames) for n in (1, THREADS))
    print_header("One row of telco, median ms", "Model", "Frame", "Dict", "Dict / LightGBM")
    print_row("LightGBM", f"{peer:.3g}", "", "")
    for name, model in models.items():
        predict = getattr(model, "predict_proba", model.predict)
        frame = median_ms(predict, _frames(case))
        row = median_ms(predict, case.X_test.to_dict("records"))
        has_target = name == "`LocalSVC`"
        ratio = against(row / peer, 0.5, at_most=True) if has_target else f"{row / peer:.3g}"
        print_row(name, f"{frame:.3g}", f"{row:.3g}", ratio)


def _frames(case: Case) -> list[Any]:
    return [case.X_test.iloc[[row]] for row in range(len(case.y_test))]


def _new_process(models: dict[str, Any], row: dict[str, Any], folder: Path) -> None:
    cache, path = folder / "cache", folder / "model"

    def python(*arguments: str) -> None:
        environment = os.environ | {"NUMBA_CACHE_DIR": str(cache)}
        subprocess.run(
            [sys.executable, *arguments], env=environment, check=True, capture_output=True
        )

    # pip does this as it installs, but not for a checkout.
    compileall.compile_dir(Path(localsvm.__file__).parent, quiet=1)
    print_header("New processes; a start is the median of three", "What", "Seconds")
    seconds, _ = timed(lambda: python("-m", "localsvm", "compile"))
    print_row("`localsvm compile`, into an empty cache", f"{seconds:.3g}")
    compiled = set(cache.rglob("*"))
    for name, model in models.items():
        save(model, path)
        start = partial(python, "-c", _FIRST_ANSWER.format(row=row), str(path))
        seconds = np.median([timed(start)[0] for _ in range(3)])
        print_row(f"Start, load {name} and answer", against(seconds, 3, at_most=True))
    assert set(cache.rglob("*")) == compiled, "A new process had to compile."
