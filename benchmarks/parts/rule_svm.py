"""What RuleSVC gains over its rules on telco and on covtype, and what the latter costs."""

import time
from typing import Any

import numpy as np
import pandas as pd
from sklearn.model_selection import train_test_split

from benchmarks.cases import Case, Cases
from benchmarks.measure import THREADS, against, peak_megabytes, print_header, print_row
from benchmarks.peers import lightgbm_on_covtype
from localsvm import LocalSVC, RipperClassifier, RuleSet, RuleSVC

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
        by_probability = np.mean([gain_by_probability(case, seed) for seed in SEEDS])
        verdicts["The same, if LocalSVC chose 4% of the rows"] = f"{by_probability:.2f}"
        models = (RuleSVC(RuleSet.parse(TELCO_RULES), tau=0.05, random_state=s) for s in SEEDS)
        gains = [measure(model, split_again(case, model.random_state))[0] for model in models]
        verdicts["Points gained on other splits of telco"] = f"{np.mean(gains):.2f}"
    for _ in cases.each("covtype"):
        megabytes, (gain, seconds) = peak_megabytes(measure_covtype, cases)
        peer = lightgbm_on_covtype(cases).fit
        verdicts |= {
            "Points gained on covtype": against(gain, 8),
            f"Fit time over LightGBM's {peer:.3g} s": against(seconds / peer, 1, at_most=True),
            "Peak megabytes, with the data": against(megabytes, 2000, at_most=True),
        }
    print("", *(f"{name}: {verdict}" for name, verdict in verdicts.items()), sep="\n")


def gain_by_probability(case: Case, seed: int) -> float:
    """The points gained by overruling where a calibrated model most doubts the rule.

    A limit of 5% at a confidence of 95% allows about 4% on this table.
    """
    model = LocalSVC(random_state=seed, n_jobs=THREADS).fit(case.X_train, case.y_train)
    by_rule = RuleSet.parse(TELCO_RULES).predict(case.X_test)
    proba = model.predict_proba(case.X_test)[:, 1]
    top = np.argsort(np.where(by_rule == "Yes", proba, 1 - proba))[: round(0.04 * len(proba))]
    return 100 * np.where(by_rule[top] == case.y_test[top], -1, 1).sum() / len(proba)


def split_again(case: Case, seed: int) -> Case:
    X, y = pd.concat([case.X_train, case.X_test]), np.append(case.y_train, case.y_test)
    X_train, X_test, y_train, y_test = train_test_split(
        X, y, test_size=len(case.y_test), random_state=seed + 1
    )
    return Case(f"{case.name}, split again", X_train, y_train, X_test, y_test)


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
