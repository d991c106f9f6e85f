"""How FaLK-SVM's cost grows with rows and shrinks with threads."""

from collections.abc import Callable
from functools import partial

import psutil
from sklearn.base import clone

from benchmarks.cases import Case, Cases
from benchmarks.measure import THREADS, against, peak_megabytes, print_header, print_row, timed
from benchmarks.wide_cases import blobs
from localsvm import FaLKSVC
from localsvm.datasets import make_checkerboard


def run(cases: Cases, slow: bool) -> None:
    threads(cases)
    board_model = FaLKSVC(n_neighbors=500, C=32, gamma="local", n_jobs=THREADS)
    rows("Checkerboard, k = 500, local gamma", board_model, checkerboard, 300_000)
    rows("Blobs of 50 columns, defaults", FaLKSVC(n_jobs=THREADS), partial(blobs, d=50), 60_000)


def threads(cases: Cases) -> None:
    print_header("Fitting all of covtype", "One thread", "Two threads", "Times as fast")
    for case in cases.each("covtype"):
        case = case.as_arrays()
        model = FaLKSVC(n_neighbors=500, C=32, gamma=32).fit(
            case.X_train[:2000], case.y_train[:2000]
        )
        one, two = (
            timed(lambda: model.set_params(n_jobs=n).fit(case.X_train, case.y_train))[0]  # noqa: B023
            for n in (1, 2)
        )
        print_row(f"{one:.3g} s", f"{two:.3g} s", against(one / two, 1.7))


def checkerboard(n_rows: int) -> Case:
    train, test = (
        make_checkerboard(n, noise=0.05, random_state=seed)
        for seed, n in enumerate((n_rows, 50_000))
    )
    return Case("checkerboard", *train, *test)


def fit_once_warm(
    model: FaLKSVC, make: Callable[[int], Case], n_rows: int
) -> tuple[float, float, float]:
    """Seconds, the megabytes in use before the data was made, and accuracy."""
    small = make(6000)
    clone(model).set_params(n_neighbors=500).fit(small.X_train, small.y_train)
    idle = psutil.Process().memory_info().rss / 1e6
    case = make(n_rows)
    seconds, _ = timed(lambda: model.fit(case.X_train, case.y_train))
    return seconds, idle, model.score(case.X_test, case.y_test)


def rows(title: str, model: FaLKSVC, make: Callable[[int], Case], n_small: int) -> None:
    print_header(title, "Rows", "Fit", "Peak memory", "Accuracy")
    costs = []
    for n_rows in (n_small, 10 * n_small):
        peak, (seconds, idle, accuracy) = peak_megabytes(fit_once_warm, model, make, n_rows)
        memory = f"{peak:.0f} MB, {peak - idle:.0f} above idle"
        print_row(f"{n_rows:,}", f"{seconds:.3g} s", memory, f"{accuracy:.2%}")
        costs.append((seconds, peak))
    time, memory = (large / small for small, large in zip(*costs, strict=True))
    print_row("Growth", against(time, 13, at_most=True), against(memory, 11, at_most=True), "")
