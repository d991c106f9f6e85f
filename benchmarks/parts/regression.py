"""`FaLKSVR` beside the exact SVR, and `LocalSVR` beside boosted trees, with its intervals."""

import time
import warnings
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from sklearn.datasets import make_friedman1

from benchmarks.cases import Case, Cases
from benchmarks.measure import THREADS, against, print_header, print_row, timed
from benchmarks.peers import as_categories, fit_catboost, fit_lightgbm, intelex_svc, standardize
from localsvm import FaLKSVR, LocalSVR
from localsvm.errors import DataWarning

#: CatBoost's relative test RMSE, which `--slow` measures again. On air_time it takes too long.
CATBOOST = {
    "air_time": np.inf,
    "airfoil": 0.2110,
    "ames": 0.3614,
    "concrete": 0.2346,
    "deliveries": 0.2745,
    "elevators": 0.3663,
    "hotel": 0.2071,
    "kin40k": 0.3155,
    "pol": 0.1086,
    "protein": 0.6327,
    "wages": 0.8603,
}
#: How many times as fast as the exact SVR `FaLKSVR` must fit.
SPEEDS = {"protein": 10, "kin40k": 10, "air_time": 50}
MAX_EXACT_ROWS = 100_000


class Fitted(NamedTuple):
    #: Over the deviation of the test targets.
    rmse: float
    seconds: float
    cpu_seconds: float

    def __str__(self) -> str:
        return f"{self.rmse:.4f} / {self.seconds:.1f} / {self.cpu_seconds:.1f}"


def run(cases: Cases, slow: bool) -> None:
    warnings.simplefilter("ignore", DataWarning)
    for width in (10, 220):
        X, y = make_friedman1(3000, width, random_state=0)
        fit_ours(Case("", X, y, X, y), global_model="trees")
        FaLKSVR(n_neighbors=200).fit(X, y).predict(X)
    eleven_tables(cases, slow)
    uneven_noise()
    beside_exact(cases, slow)


def fit_once(fit: Callable[[Any, Any], Any], case: Case) -> tuple[Fitted, Any]:
    start, cpu_start = time.perf_counter(), time.process_time()
    model = fit(case.X_train, case.y_train)
    seconds = time.perf_counter() - start, time.process_time() - cpu_start
    return Fitted(relative_rmse(model.predict(case.X_test), case), *seconds), model


def relative_rmse(predicted: np.ndarray, case: Case) -> float:
    return float(np.sqrt(np.mean((predicted - case.y_test) ** 2)) / case.y_test.std())


def fit_ours(case: Case, **arguments: Any) -> tuple[Fitted, LocalSVR]:
    return fit_once(LocalSVR(**{"random_state": 0, "n_jobs": THREADS} | arguments).fit, case)


def is_covered(model: LocalSVR, case: Case) -> np.ndarray:
    lower, upper = model.predict_interval(case.X_test, 0.9).T
    return (lower <= case.y_test) & (case.y_test <= upper)


def eleven_tables(cases: Cases, slow: bool) -> None:
    print_header(
        "Test RMSE over the targets' deviation / seconds / CPU seconds",
        *("Table", "LocalSVR", "Shares of kernel / trees / local", "Pure kernel", "LightGBM"),
        *("CatBoost", "RMSE over the better peer's", "Percent in 90% intervals"),
    )
    ratios, cpu_ratios, kin40k = [], [], np.nan
    for case in cases.each(*CATBOOST):
        (ours, model), (kernel, _) = fit_ours(case), fit_ours(case, global_model="kernel")
        for_peers = replace(as_categories(case), y_train=case.y_train, y_test=case.y_test)
        (trees, _), catboost = fit_once(fit_lightgbm, for_peers), CATBOOST[case.name]
        if slow and catboost < np.inf:
            catboost = fit_once(fit_catboost, for_peers)[0].rmse
        ratios.append(ours.rmse / min(trees.rmse, catboost))
        cpu_ratios.append(ours.cpu_seconds / trees.cpu_seconds)
        kin40k = ours.rmse if case.name == "kin40k" else kin40k
        shares = {stage["kind"]: f"{stage['weight']:.0%}" for stage in model.stages_}
        coverage = 100 * is_covered(model, case).mean()
        verdict = " (88 to 93)" if 88 <= coverage <= 93 else " (88 to 93, MISSED)"
        print_row(
            *(case.name, ours),
            " / ".join(shares.get(kind, "–") for kind in ("kernel", "trees", "local")),
            *(kernel, trees, f"{catboost:.4f}" if catboost < np.inf else ""),
            against(round(ratios[-1], 3), 1.05, at_most=True),
            f"{coverage:.1f}" + verdict * (len(case.y_test) > 1000),
        )
    if ratios:
        print_header("Over those tables", "Figure", "Result")
        print_row("Tables below the better peer", against(np.sum(np.array(ratios) < 1), 8))
        print_row("kin40k", against(kin40k, 0.13, at_most=True))
        cpu = against(np.median(cpu_ratios), 8, at_most=True)
        print_row("Median CPU time over LightGBM's", cpu)


def uneven_noise() -> None:
    print_header(
        "Percent in 90% intervals, by third of the noise's deviation; 5,000 rows of ten columns",
        *("The deviation is", "Low", "Middle", "High"),
    )
    X, signal = make_friedman1(25_000, random_state=0)
    deviations = {
        "0.2 to 4.2, along a column without signal": 0.2 + 4 * X[:, 9],
        "A fifth of the signal": signal / 5,
        "0.3 to 6, with the product of two columns": 0.3 * np.exp(3 * X[:, 0] * X[:, 8]),
    }
    for name, deviation in deviations.items():
        y = signal + deviation * np.random.default_rng(0).normal(size=len(X))
        case = Case("", X[:5000], y[:5000], X[5000:], y[5000:])
        by_noise = is_covered(fit_ours(case)[1], case)[np.argsort(deviation[5000:])]
        print_row(name, *(against(100 * third.mean(), 85) for third in np.array_split(by_noise, 3)))


def beside_exact(cases: Cases, slow: bool) -> None:
    if (exact := intelex_svc("SVR")) is None:
        return
    print_header(
        "Fit seconds / predict seconds / RMSE, on standardised columns and target",
        *(
            "Table",
            "C",
            "FaLKSVR",
            "intelex SVR",
            "Fit, times as fast",
            "RMSE over the exact one's",
        ),
    )
    for raw in cases.each(*SPEEDS):
        case = as_matrix(raw.head(MAX_EXACT_ROWS, 20_000)).as_float32()
        for C in (1, 10) if slow or case.name != "air_time" else (1,):
            ours = FaLKSVR(C=C, n_jobs=THREADS)
            peer = exact(C=C, cache_size=4000, n_jobs=THREADS)
            results = [evaluate(model, case) for model in (ours, peer)]
            (fit, _, rmse), (exact_fit, _, exact_rmse) = results
            print_row(
                *(case.name, C, *("{:.3g} / {:.3g} / {:.4f}".format(*each) for each in results)),
                against(exact_fit / fit, SPEEDS[case.name]),
                against(round(rmse / exact_rmse, 3), 1.02, at_most=True),
            )


def as_matrix(case: Case) -> Case:
    """Standardised numbers, dates and target, and indicators for categories of up to 20 values."""
    coded = as_categories(case)
    categories = coded.X_train.select_dtypes("category")
    wide = [name for name, column in categories.items() if column.nunique() > 20]
    train, test = (X.drop(columns=wide) for X in (coded.X_train, coded.X_test))
    mean, deviation = case.y_train.mean(), case.y_train.std()
    y_train, y_test = ((y - mean) / deviation for y in (case.y_train, case.y_test))
    return standardize(Case(case.name, train, y_train, test, y_test))


def evaluate(model: Any, case: Case) -> tuple[float, float, float]:
    fit, _ = timed(lambda: model.fit(case.X_train, case.y_train))
    predict, predicted = timed(lambda: model.predict(case.X_test))
    return fit, predict, relative_rmse(predicted, case)
