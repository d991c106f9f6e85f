"""How fast `contributions` is, and how near to Shapley values from far more work."""

import time
import warnings
from functools import partial
from typing import Any

import numpy as np

from benchmarks.cases import Case, Cases
from benchmarks.measure import THREADS, against, print_header, print_row, timed
from localsvm import LocalSVC, LocalSVR
from localsvm._core import shapley_values
from localsvm._engine import Runner
from localsvm.errors import DataWarning

N_TIMED, N_COMPARED = 200, 20
#: The reference takes this many rows of the training table as its background.
N_REFERENCE = 1000
MODELS = {"Default": {}, "Trees alone": {"settings": {"stages": ["trees"]}}}


def run(cases: Cases, slow: bool) -> None:
    warnings.simplefilter("ignore", DataWarning)
    print_header(
        f"Contributions, beside those against {N_REFERENCE:,} random training rows",
        *("Table", "Model", "Stages", "Rows a second", "Rows a CPU second"),
        *("Correlation", "Same first reason"),
    )
    for case in cases.each("telco", "hotel"):
        for name, arguments in MODELS.items():
            kind = LocalSVR if case.y_train.dtype.kind == "f" else LocalSVC
            model = kind(random_state=0, n_jobs=THREADS, **arguments)
            model.fit(case.X_train, case.y_train)
            rows, start = case.X_test[:N_TIMED], time.process_time()
            model.contributions(rows)
            per_cpu_second = N_TIMED / (time.process_time() - start)
            seconds, found = timed(partial(model.contributions, rows))
            found, wanted = found[:N_COMPARED, :-1], reference(model, case)
            is_same = abs(found).argmax(axis=1) == abs(wanted).argmax(axis=1)
            print_row(
                *(case.name, name, ", ".join(stage["kind"] for stage in model.stages_)),
                *(against(N_TIMED / seconds, 100), f"{per_cpu_second:.0f}"),
                f"{np.corrcoef(found.ravel(), wanted.ravel())[0, 1]:.3f}",
                f"{is_same.sum()} of {N_COMPARED}",
            )


def reference(model: Any, case: Case) -> np.ndarray:
    def score(matrix: np.ndarray) -> np.ndarray:
        scores = model._score_matrix(matrix, Runner(THREADS))
        return model._explained(scores[0], scores)

    drawn = case.X_train.sample(N_REFERENCE, random_state=0)
    background, rows = map(model._embedding.transform, (drawn, case.X_test[:N_COMPARED]))
    values = [shapley_values(score, row, background, model.encoder_.sources_) for row in rows]
    return np.array(values)[:, :-1]
