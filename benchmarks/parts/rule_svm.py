"""What RuleSVC gains over its rules on telco and on covtype, and what the latter costs."""

import time
from typing import Any

import numpy as np

from benchmarks.cases import Case, Cases
from benchmarks.measure import THREADS, against, peak_megabytes, print_header, print_row
from benchmarks.peers import lightgbm_on_covtype
from localsvm import RipperClassifier, RuleSet, RuleSVC

TELCO_RULES = """
if Contract = "Month-to-month" and InternetService = "Fiber optic" then "Yes"
else "No"
"""
# The seed draws the held-out rows, and one test row of telco is worth 0.07 points.
SEEDS = range(5)


def run(cases: Cases, slow: bool) -> None:
    columns = ("Table", "τ", "Seed", "Rules alone", "Corrected", "Overruled", "Fit")
    print_header("RuleSVC on test rows", *columns)
    verdicts = {}
    for case in cases.each("telco"):
        models = (RuleSVC(RuleSet.parse(TELCO_RULES), tau=0.05, random_state=s) for s in SEEDS)
        gains = [measure(model, case)[0] for model in models]
        verdicts["Points gained on telco, mean of the seeds"] = against(np.mean(gains), 1.5)
    for _ in cases.each("covtype"):
        megabytes, (gain, seconds) = peak_megabytes(measure_covtype, cases)
        peer = lightgbm_on_covtype(cases).fit
        verdicts |= {
            "Points gained on covtype": against(gain, 8),
            f"Fit time over LightGBM's {peer:.3g} s": against(seconds / peer, 1, at_most=True),
            "Peak megabytes, with the data": against(megabytes, 2000, at_most=True),
        }
    print("", *(f"{name}: {verdict}" for name, verdict in verdicts.items()), sep="\n")


def measure_covtype(cases: Cases) -> tuple[float, float]:
    [case] = cases.each("covtype")
    return measure(RuleSVC(RipperClassifier(max_rules=10), tau=0.1, random_state=0), case)


def measure(model: RuleSVC, case: Case) -> tuple[float, float]:
    """Print a row; return the points gained and the seconds of the fit."""
    seconds = time_fit(model, case)
    alone, corrected = model.tau_curve(case.X_test, case.y_test, [0, model.tau])
    shares = (f"{share:.2%}" for share in (alone.accuracy, corrected.accuracy, corrected.overruled))
    print_row(case.name, model.tau, model.random_state, *shares, f"{seconds:.3g} s")
    return 100 * (corrected.accuracy - alone.accuracy), seconds


def time_fit(model: Any, case: Case) -> float:
    sample = case.head(1000, 0)
    model.set_params(n_jobs=THREADS).fit(sample.X_train, sample.y_train)
    start = time.perf_counter()
    model.fit(case.X_train, case.y_train)
    return time.perf_counter() - start
