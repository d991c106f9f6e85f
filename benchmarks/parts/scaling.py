"""How FaLK-SVM's cost grows with rows and shrinks with threads."""

import psutil

from benchmarks.cases import Cases
from benchmarks.measure import THREADS, against, peak_megabytes, print_header, print_row, timed
from localsvm import FaLKSVC
from localsvm.datasets import make_checkerboard


def run(cases: Cases, slow: bool) -> None:
    threads(cases)
    rows()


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


def fit_checkerboard(n_rows: int) -> tuple[float, float, float]:
    model = FaLKSVC(n_neighbors=500, C=32, gamma="local", n_jobs=THREADS)
    model.fit(*make_checkerboard(2000, noise=0.05, random_state=0))
    idle = psutil.Process().memory_info().rss / 1e6
    X, y = make_checkerboard(n_rows, noise=0.05, random_state=0)
    seconds, _ = timed(lambda: model.fit(X, y))
    return seconds, idle, model.score(*make_checkerboard(50_000, noise=0.05, random_state=1))


def rows() -> None:
    print_header("Checkerboard, k = 500, local gamma", "Rows", "Fit", "Peak memory", "Accuracy")
    costs = []
    for n_rows in (300_000, 3_000_000):
        peak, (seconds, idle, accuracy) = peak_megabytes(fit_checkerboard, n_rows)
        memory = f"{peak:.0f} MB, {peak - idle:.0f} above idle"
        print_row(f"{n_rows:,}", f"{seconds:.3g} s", memory, f"{accuracy:.2%}")
        costs.append((seconds, peak))
    time, memory = (large / small for small, large in zip(*costs, strict=True))
    print_row("Growth", against(time, 13, at_most=True), against(memory, 11, at_most=True), "")
