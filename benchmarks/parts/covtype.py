"""All of covtype, beside LightGBM."""

from benchmarks.cases import Cases
from benchmarks.measure import (
    THREADS,
    against,
    evaluate,
    peak_megabytes,
    print_header,
    print_row,
)
from benchmarks.peers import lightgbm_on_covtype
from localsvm import FaLKSVC, LocalSVC

FALK = FaLKSVC(n_neighbors=500, C=32, gamma=32, n_jobs=THREADS)
AUTO = LocalSVC(random_state=0, n_jobs=THREADS)


def load_and_fit(cases: Cases) -> None:
    case = next(cases.each("covtype")).as_arrays()
    FALK.fit(case.X_train, case.y_train).predict(case.X_test)


def run(cases: Cases, slow: bool) -> None:
    print_header(
        "464,809 training rows; FaLKSVC on columns in [0, 1], LocalSVC on the table as it is",
        *("Model", "Fit / predict / accuracy", "Accuracy", "Fit, times LightGBM"),
        "Predict, times LightGBM",
    )
    for case in cases.each("covtype"):
        falk, auto = evaluate(FALK, case.as_arrays()), evaluate(AUTO, case)
        trees = lightgbm_on_covtype(cases)
        print_row("LightGBM", trees, "", "", "")
        fit, predict = against(trees.fit / falk.fit, 8), f"{trees.predict / falk.predict:.3g}"
        print_row("FaLKSVC", falk, against(falk.accuracy, 96.2), fit, predict)
        fit, predict = against(trees.fit / auto.fit, 3), against(trees.predict / auto.predict, 5)
        print_row("LocalSVC", auto, against(auto.accuracy, 98.0), fit, predict)
        for seven in cases.each("covtype7"):
            print_row("LocalSVC, seven classes", evaluate(AUTO, seven), "", "", "")
        peak = against(peak_megabytes(load_and_fit, cases)[0], 1500, at_most=True)
        print(f"\nPeak megabytes to load covtype, fit FaLKSVC and predict: {peak}")
