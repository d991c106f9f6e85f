"""FaLK-SVM and kNNSVM at fixed settings, beside the exact SVMs."""

import numpy as np
from sklearn.neighbors import NearestNeighbors
from sklearn.svm import SVC

from benchmarks.cases import Case, Cases
from benchmarks.measure import THREADS, against, evaluate, print_header, print_row, timed
from benchmarks.peers import intelex_svc
from localsvm import KNNSVC, FaLKSVC

C = 32
# gamma, k, and the targets for fit and prediction as multiples of intelex's speed.
SETTINGS = {"ijcnn1": (2, 2000, 8, 3), "cod_rna": (2, 1000, 25, 15), "covtype": (32, 500, 150, 15)}
# Where scikit-learn's SVC takes minutes.
SLOW_FOR_SVC = {"cod_rna", "covtype"}


def run(cases: Cases, slow: bool) -> None:
    beside_exact_svms(cases, slow)
    many_classes_and_columns(cases)
    lazy_beside_a_loop(cases)


def beside_exact_svms(cases: Cases, slow: bool) -> None:
    if (intel_svc := intelex_svc()) is None:
        return
    print_header(
        "Fit / predict / accuracy; covtype is its first 50,000 rows",
        *("Case", "FaLKSVC", "intelex SVC", "scikit-learn SVC"),
        *("Fit, times intelex", "Predict, times intelex", "Accuracy lead"),
    )
    for whole in cases.each(*SETTINGS):
        name = whole.name
        part = whole.head(50_000, 20_000) if name == "covtype" else whole
        case = part.as_arrays(scale=name != "ijcnn1").as_float32()
        gamma, k, fit_target, predict_target = SETTINGS[name]
        exact = {"C": C, "gamma": gamma, "cache_size": 8000}
        ours = evaluate(FaLKSVC(n_neighbors=k, C=C, gamma=gamma, n_jobs=THREADS), case)
        intel = evaluate(intel_svc(**exact, n_jobs=THREADS), case)
        plain = evaluate(SVC(**exact), case) if slow or name not in SLOW_FOR_SVC else None
        best = max(peer.accuracy for peer in (intel, plain) if peer)
        print_row(
            *(name, ours, intel, plain or "needs --slow"),
            against(intel.fit / ours.fit, fit_target),
            against(intel.predict / ours.predict, predict_target),
            against(round(ours.accuracy - best, 2), -0.2),
        )


def many_classes_and_columns(cases: Cases) -> None:
    print_header(
        "26 classes, and 256 columns; C = 32 and otherwise defaults",
        *("Case", "FaLKSVC", "scikit-learn SVC", "Fit, times SVC", "Predict, times SVC"),
    )
    for case in map(Case.as_arrays, cases.each("letter", "usps")):
        ours = evaluate(FaLKSVC(C=C, n_jobs=THREADS), case)
        plain = evaluate(SVC(C=C, cache_size=8000), case)
        ratios = (against(plain.fit / ours.fit, 1), against(plain.predict / ours.predict, 1))
        print_row(case.name, ours, plain, *ratios)


def lazy_beside_a_loop(cases: Cases) -> None:
    print_header(
        "KNNSVC at k = 135 on 2,000 queries; the loop skips neighbourhoods of one class",
        *("Case", "KNNSVC", "Loop over SVC", "Times as fast", "Same answers"),
    )
    for whole in cases.each("cod_rna", "covtype"):
        case, gamma = whole.head(50_000, None).as_arrays(), SETTINGS[whole.name][0]
        queries = np.random.default_rng(0).permutation(case.X_test)[:2000]
        model = KNNSVC(n_neighbors=135, C=C, gamma=gamma, n_jobs=THREADS)
        model.fit(case.X_train, case.y_train).predict(queries[:9])
        ours, labels = timed(lambda: model.predict(queries))  # noqa: B023
        loop, expected = timed(lambda: loop_over_svc(case, queries, gamma))  # noqa: B023
        same = f"{np.mean(labels == expected):.1%}"
        print_row(case.name, f"{ours:.3g} s", f"{loop:.3g} s", against(loop / ours, 20), same)


def loop_over_svc(case: Case, queries: np.ndarray, gamma: float) -> list:
    finder = NearestNeighbors(n_neighbors=135, n_jobs=THREADS).fit(case.X_train)
    labels = []
    for query, rows in zip(queries, finder.kneighbors(queries)[1], strict=True):
        X, y = case.X_train[rows], case.y_train[rows]
        is_pure = (y == y[0]).all()
        labels.append(y[0] if is_pure else SVC(C=C, gamma=gamma).fit(X, y).predict([query])[0])
    return labels
