"""FaLKSVC and FaLKSVR with only C given, beside the fastest exact SVM and the last release."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import is_regressor
from sklearn.metrics import roc_auc_score
from sklearn.svm import LinearSVR

from benchmarks import wide_cases as wide
from benchmarks.cases import Case, Cases
from benchmarks.drop_in_cases import UNSEEN, as_matrix, drop_in_cases, sparse_amounts
from benchmarks.measure import THREADS, against, in_turns, print_header, print_row, timed
from benchmarks.peers import intelex_svc
from benchmarks.release import fit_drop_in, released_drop_in
from localsvm import FaLKSVC, FaLKSVR

CS = (0.03, 1, 30)


class Run(NamedTuple):
    fit: float
    predict: float
    predicted: np.ndarray
    #: Of a classifier.
    decisions: np.ndarray | None


def run(cases: Cases, slow: bool) -> None:
    warm_up = wide.blobs(60_000, 10)
    for cover in ("cells", "exact"):
        FaLKSVC(cover=cover, n_jobs=THREADS).fit(warm_up.X_train, warm_up.y_train)
    beside_the_exact_svm(cases)
    beside_the_release(cases)
    linear_kernel()


def beside_the_exact_svm(cases: Cases) -> None:
    if intelex_svc() is None:
        return
    print_header(
        "Scores are accuracy / balanced accuracy / AUC, or RMSE. † was kept out of the design",
        *("Case", "C", "Model", "Ours", "intelex", "Level", "Seconds, ours / exact / intelex"),
        *("Fit, times intelex", "Predict", "Exact, times intelex"),
    )
    levels, fits, predictions, exact_fits = [], [], [], []
    for case in drop_in_cases(cases):
        is_number = case.y_train.dtype.kind == "f"
        kind, peer = (FaLKSVR, intelex_svc("SVR")) if is_number else (FaLKSVC, intelex_svc())
        for C in CS:
            ours = measure(model := kind(C=C, n_jobs=THREADS), case)
            exact = ours
            if model.cover_ != "exact":
                exact = measure(kind(C=C, cover="exact", n_jobs=THREADS), case)
            intel = measure(peer(C=C, cache_size=4000, n_jobs=THREADS), case)
            losses = list_losses(ours, intel, case.y_test)
            levels.append(not losses)
            if intel.fit > 3:
                fits.append(intel.fit / ours.fit)
                predictions.append(intel.predict / ours.predict)
            if intel.fit > 1:
                exact_fits.append(intel.fit / exact.fit)
            print_row(
                *(case.name + "†" * (case.name in UNSEEN), C, model.cover_),
                *(show_scores(each, case.y_test) for each in (ours, intel)),
                f"MISSED: {', '.join(losses)}" if losses else "yes",
                " / ".join(f"{each.fit:.3g}" for each in (ours, exact, intel)),
                *(f"{intel.fit / ours.fit:.1f}", f"{intel.predict / ours.predict:.1f}"),
                f"{intel.fit / exact.fit:.1f}",
            )
    print(f"\nLevel: {against(sum(levels), len(levels))}")
    print(f"Of the {len(fits)} fits for which intelex needs over 3 s, times as fast:")
    print(f"  median {against(np.median(fits), 15)}, least {against(min(fits), 2)}, ", end="")
    print(f"most {max(fits):.3g}; prediction, median {against(np.median(predictions), 5)}")
    print(f'Of the {len(exact_fits)} for which it needs over 1 s, with cover="exact":')
    print(f"  median {against(np.median(exact_fits), 3)}, least {against(min(exact_fits), 1.5)}")


def measure(model: Any, case: Case) -> Run:
    fit, _ = timed(lambda: model.fit(case.X_train, case.y_train))
    predict, predicted = timed(lambda: model.predict(case.X_test))
    decisions = None if is_regressor(model) else model.decision_function(case.X_test)
    return Run(fit, predict, predicted, decisions)


def mean_auc(found: Run, y: np.ndarray) -> float:
    """With more than two classes, the mean of each against the rest."""
    if found.decisions.ndim == 1:
        return roc_auc_score(y, found.decisions)
    return np.mean([roc_auc_score(y == at, found.decisions[:, at]) for at in np.unique(y)])


def rmse(found: Run, y: np.ndarray) -> float:
    return np.sqrt(np.mean((found.predicted - y) ** 2))


def show_scores(found: Run, y: np.ndarray) -> str:
    if found.decisions is None:
        return f"{rmse(found, y):.4f}"
    is_right = found.predicted == y
    balanced = np.mean([is_right[y == label].mean() for label in np.unique(y)])
    return f"{100 * is_right.mean():.2f} / {100 * balanced:.1f} / {mean_auc(found, y):.3f}"


def list_losses(ours: Run, exact: Run, y: np.ndarray) -> list[str]:
    """The scores by which ours is not level with the exact SVM."""
    if ours.decisions is None:
        return ["RMSE"] if rmse(ours, y) > 1.02 * rmse(exact, y) else []
    lost = (exact.predicted == y).astype(float) - (ours.predicted == y)
    by_class = [lost[y == label] for label in np.unique(y)]
    error = lost.std() / np.sqrt(len(y))
    balanced_error = np.sqrt(sum(each.var() / len(each) for each in by_class)) / len(by_class)
    is_behind = {
        "accuracy": lost.mean() > max(0.003, 2 * error),
        "balanced": np.mean([each.mean() for each in by_class]) > max(0.01, 2 * balanced_error),
        "AUC": mean_auc(exact, y) - mean_auc(ours, y) > 0.005,
    }
    return [score for score, holds in is_behind.items() if holds]


def beside_the_release(cases: Cases) -> None:
    print_header(
        "Tuned settings: fit seconds / accuracy or RMSE",
        *("Case", "Settings", "Ours", "The release", "Share of its speed"),
    )
    narrow, tuned = {"n_neighbors": 500, "C": 32, "gamma": 32}, []
    for case in cases.each("covtype"):
        tuned += [(case.head(50_000, 20_000).as_arrays(), narrow), (case.as_arrays(), narrow)]
    tuned += [(case, {"C": 10}) for case in wide.if_available(wide.fashion_mnist)]
    tuned += [(as_matrix(case), {"C": 10}) for case in cases.each("kin40k")]
    with released_drop_in() as fit_released:
        for case, settings in tuned:
            fits = [partial(fit, case, settings) for fit in (fit_drop_in, fit_released)]
            scores = [fit()[1] for fit in fits]  # This warms them up too.
            ours, released = in_turns(*(lambda fit=fit: fit()[0] for fit in fits))
            print_row(
                *(f"{case.name}, {len(case.y_train):,} rows", settings),
                *(f"{ours:.3g} / {scores[0]:.4f}", f"{released:.3g} / {scores[1]:.4f}"),
                against(released / ours, 0.8),
            )


def linear_kernel() -> None:
    print_header(
        "A linear SVR on sparse rows: fit seconds / predict seconds / RMSE",
        *("FaLKSVR", "LinearSVR", "Fit, over its time", "Predict"),
    )
    case = sparse_amounts()
    ours = measure(FaLKSVR(kernel="linear", n_jobs=THREADS), case)
    peer = measure(LinearSVR(epsilon=0.1), case)
    print_row(
        *(f"{r.fit:.3g} / {r.predict:.3g} / {rmse(r, case.y_test):.4f}" for r in (ours, peer)),
        against(ours.fit / peer.fit, 5, at_most=True),
        against(ours.predict / peer.predict, 5, at_most=True),
    )
