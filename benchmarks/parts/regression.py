"""`FaLKSVR` beside the exact SVR, and `LocalSVR`'s intervals under uneven noise."""

import warnings
from typing import Any

import numpy as np
from sklearn.datasets import make_friedman1

from benchmarks.cases import Case, Cases
from benchmarks.measure import THREADS, against, print_header, print_row, timed
from benchmarks.peers import as_categories, intelex_svc, standardize
from localsvm import FaLKSVR, LocalSVR
from localsvm.errors import DataWarning

#: How many times as fast as the exact SVR `FaLKSVR` must fit.
SPEEDS = {"protein": 10, "kin40k": 10, "air_time": 50}
MAX_EXACT_ROWS = 100_000


def run(cases: Cases, slow: bool) -> None:
    warnings.simplefilter("ignore", DataWarning)
    FaLKSVR(n_neighbors=200).fit(*make_friedman1(3000, random_state=0))
    uneven_noise()
    beside_exact(cases, slow)


def relative_rmse(predicted: np.ndarray, case: Case) -> float:
    return float(np.sqrt(np.mean((predicted - case.y_test) ** 2)) / case.y_test.std())


def is_covered(model: LocalSVR, case: Case) -> np.ndarray:
    lower, upper = model.predict_interval(case.X_test, 0.9).T
    return (lower <= case.y_test) & (case.y_test <= upper)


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
        model = LocalSVR(random_state=0, n_jobs=THREADS).fit(case.X_train, case.y_train)
        by_noise = is_covered(model, case)[np.argsort(deviation[5000:])]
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
