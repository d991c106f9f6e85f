"""Kernels that are functions, and the one-class SVM, each beside its peer."""

import time

import numpy as np
from sklearn import svm
from sklearn.base import clone
from sklearn.metrics.pairwise import rbf_kernel

from benchmarks.cases import Case, Cases
from benchmarks.measure import (
    THREADS,
    against,
    evaluate,
    peak_megabytes,
    print_header,
    print_row,
    timed,
)
from benchmarks.peers import standardize
from localsvm import FaLKSVC, OneClassSVM

N_ROWS, N_TEST_ROWS = 100_000, 20_000
#: Rows and nu. scikit-learn would need several minutes for the default nu on 100,000 rows.
ONE_CLASS, SLOW_ONE_CLASS = [(20_000, 0.5), (20_000, 0.1), (100_000, 0.1)], [(100_000, 0.5)]


def run(cases: Cases, slow: bool) -> None:
    for case in cases.each("covtype"):
        rng = np.random.default_rng(0)
        train = rng.permutation(len(case.y_train))[:N_ROWS]
        test = rng.permutation(len(case.y_test))[:N_TEST_ROWS]
        parts = (case.X_train.iloc[train], case.y_train[train], case.X_test.iloc[test])
        case = standardize(Case(case.name, *parts, case.y_test[test])).as_arrays(scale=False)
        function_on_a_long_table(case)
        one_class(case, ONE_CLASS + SLOW_ONE_CLASS * slow)
    for case in cases.each("bioresponse"):
        fingerprints(case.as_arrays(scale=False))


def fit_counting(model: FaLKSVC, case: Case) -> tuple[float, float, float]:
    """With the model's RBF kernel as a function: seconds, the share of the matrix, and accuracy."""
    sizes = []

    def kernel(A: np.ndarray, B: np.ndarray) -> np.ndarray:
        sizes.append(len(A) * len(B))
        return rbf_kernel(A, B, gamma=model.gamma)

    given, start = clone(model).set_params(kernel=kernel), time.perf_counter()
    given.fit(case.X_train, case.y_train)
    seconds, share = time.perf_counter() - start, sum(sizes) / len(case.y_train) ** 2
    return seconds, share, 100 * given.score(case.X_test, case.y_test)


def function_on_a_long_table(case: Case) -> None:
    print_header(
        f"The RBF kernel as a function, on {len(case.y_train):,} rows of covtype",
        *("Settings", "Built in: fit / predict / accuracy", "Function: fit", "Accuracy"),
        *("Share of the matrix", "Peak MB"),
    )
    narrow = {"C": 32, "gamma": 0.3}
    for name, arguments in {
        "Defaults": {"gamma": 1 / case.X_train.shape[1] / case.X_train.var()},
        "C = 32, gamma = 0.3": narrow,
        "The same, n_neighbors = 1000": narrow | {"n_neighbors": 1000},
    }.items():
        model = FaLKSVC(n_jobs=THREADS, **arguments)
        peak, (seconds, share, accuracy) = peak_megabytes(fit_counting, model, case)
        built_in = evaluate(model, case)
        print_row(
            *(name, built_in, f"{seconds:.3g} s", against(accuracy, built_in.accuracy - 0.3)),
            *(against(share, 0.1, at_most=True), against(peak, 2000, at_most=True)),
        )


def one_class(case: Case, sizes: list[tuple[int, float]]) -> None:
    print_header(
        "OneClassSVM on covtype",
        *("Rows", "nu", "Fit", "scikit-learn's", "Times as fast", "Same predictions, %"),
    )
    OneClassSVM().fit(case.X_train[:1000])
    queries = case.X_test[:5000]
    for n_rows, nu in sizes:
        X = case.X_train[:n_rows]
        (seconds, ours), (peer_seconds, peer) = (
            timed(lambda: model.fit(X))  # noqa: B023
            for model in (OneClassSVM(nu=nu, n_jobs=THREADS), svm.OneClassSVM(nu=nu))
        )
        agreement = 100 * np.mean(ours.predict(queries) == peer.predict(queries))
        print_row(
            *(f"{len(X):,}", nu, f"{seconds:.3g} s", f"{peer_seconds:.3g} s"),
            *(against(peer_seconds / seconds, 10), against(agreement, 99)),
        )


def tanimoto(A: np.ndarray, B: np.ndarray) -> np.ndarray:
    shared = A @ B.T
    return shared / np.maximum(A.sum(axis=1)[:, None] + B.sum(axis=1) - shared, 1)


def fingerprints(case: Case) -> None:
    is_binary = np.isin(np.vstack([case.X_train, case.X_test]), [0, 1]).all(axis=0)
    train, test = (
        np.ascontiguousarray(X[:, is_binary], np.float32) for X in (case.X_train, case.X_test)
    )
    case = Case(case.name, train, case.y_train, test, case.y_test)
    print_header(
        f"The {is_binary.sum()} binary columns of bioresponse: fit / predict / accuracy",
        *("Kernel", "FaLKSVC", "SVC"),
    )
    for name, kernel in ("Tanimoto", tanimoto), ("RBF", "rbf"):
        models = FaLKSVC(kernel=kernel, n_jobs=THREADS), svm.SVC(kernel=kernel)
        print_row(name, *(evaluate(model, case) for model in models))
