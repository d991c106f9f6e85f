"""`LocalSVC` with no settings on raw tables, beside a tuned exact SVM and LightGBM."""

from importlib.util import find_spec

import numpy as np
import pandas as pd
from sklearn.datasets import make_classification
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import StratifiedKFold
from sklearn.svm import SVC

from benchmarks.cases import NINE_TABLES, Case, Cases
from benchmarks.measure import THREADS, against, print_header, print_row, timed
from benchmarks.peers import fit_lightgbm, fit_tuned_svm, standardize
from localsvm import LocalSVC

#: The first release's accuracy, from which no table may lose more than 0.2 points.
RELEASED = {
    "telco": 80.62,
    "bank": 89.59,
    "adult": 87.75,
    "pendigits": 98.26,
    "letter": 97.88,
    "usps": 95.22,
    "shuttle": 99.97,
    "ijcnn1": 99.03,
    "cod_rna": 96.54,
}
NOISY = ("telco", "bank", "adult")
SMALL_TABLES = (
    *("balance", "breast", "covtype_sample", "dermatology", "diabetes", "glass", "heart"),
    *(
        "ionosphere",
        "liver",
        "promoters",
        "sonar",
        "svmguide2",
        "vehicle",
        "voting",
        "vowel",
        "wine",
    ),
)


def run(cases: Cases, slow: bool) -> None:
    LocalSVC().fit(*make_classification(3000, 220, random_state=0))
    LocalSVC().fit(*make_classification(3000, random_state=0))
    nine_tables(cases, slow)
    small_tables(cases)
    largest_small_tables()


def fit_ours(case: Case) -> LocalSVC:
    return LocalSVC(random_state=0, n_jobs=THREADS).fit(case.X_train, case.y_train)


def accuracy(model: object, case: Case) -> float:
    return 100 * float(np.mean(model.predict(case.X_test) == case.y_test))


def auc(model: object, case: Case) -> float:
    return roc_auc_score(case.y_test, model.predict_proba(case.X_test)[:, 1])


def nine_tables(cases: Cases, slow: bool) -> None:
    svm = SVC
    if not slow and find_spec("sklearnex"):  # The same problem, solved sooner.
        from sklearnex.svm import SVC as svm
    print_header(
        "Test accuracy in percent",
        *("Table", "LocalSVC", "Tuned exact SVM", "LightGBM", "Lead over the SVM"),
        *("Lead over the release", "AUC minus LightGBM's", "Fit seconds"),
    )
    table = []
    for case in cases.each(*NINE_TABLES):
        seconds, model = timed(lambda: fit_ours(case))  # noqa: B023
        plain = standardize(case)
        codes = Case(case.name, plain.X_train, *number_labels(plain))
        exact = fit_tuned_svm(codes.X_train, codes.y_train, svm)
        trees = fit_lightgbm(codes.X_train, codes.y_train)
        ours, theirs, boosted = (
            accuracy(model, case),
            accuracy(exact, codes),
            accuracy(trees, codes),
        )
        table.append((ours, theirs, boosted))
        slack = max(0.3, (theirs * (100 - theirs) / len(case.y_test)) ** 0.5)
        is_noisy = case.name in NOISY
        print_row(
            case.name,
            *(f"{value:.2f}" for value in table[-1]),
            against(round(ours - theirs, 2), -round(slack, 2)),
            against(round(ours - RELEASED[case.name], 2), -0.2),
            against(round(auc(model, case) - auc(trees, codes), 4), -0.015) if is_noisy else "",
            against(round(seconds, 1), 60, at_most=True),
        )
    print_means(table, 0, "", "", "")


def number_labels(case: Case) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    classes, train = np.unique(case.y_train, return_inverse=True)
    return train, case.X_test, np.searchsorted(classes, case.y_test)


def print_means(table: list[tuple[float, ...]], target: float, *blanks: str) -> None:
    if table:
        means = np.mean(table, axis=0)
        lead = against(round(means[0] - means[1], 2), target)
        print_row("Mean", *(f"{mean:.2f}" for mean in means), lead, *blanks)


def small_tables(cases: Cases) -> None:
    print_header(
        "Small tables, by 5-fold cross-validation",
        *("Table", "LocalSVC", "Tuned exact SVM", "LightGBM", "Lead over the SVM"),
    )
    table = []
    for name in SMALL_TABLES:
        if not (path := cases.folder / f"papers/{name}.csv.gz").exists():
            print(f"Skipping {name}: no {path}")
            continue
        X = pd.read_csv(path)
        y, folds = X.pop("class").to_numpy(), []
        for train, test in StratifiedKFold(5, shuffle=True, random_state=0).split(X, y):
            case = Case(name, X.iloc[train], y[train], X.iloc[test], y[test])
            plain = standardize(case)
            plain = Case(name, plain.X_train, *number_labels(plain))
            peers = (fit(plain.X_train, plain.y_train) for fit in (fit_tuned_svm, fit_lightgbm))
            folds.append(
                [accuracy(fit_ours(case), case), *(accuracy(each, plain) for each in peers)]
            )
        table.append(np.mean(folds, axis=0))
        print_row(
            name, *(f"{value:.2f}" for value in table[-1]), f"{table[-1][0] - table[-1][1]:.2f}"
        )
    print_means(table, 0.5)


def largest_small_tables() -> None:
    print_header("10,000 made-up rows of 50 columns", "Classes", "Flipped labels", "Fit seconds")
    for n_classes, flipped in [(2, 0.0), (2, 0.5), (10, 0.05), (50, 0.05)]:
        X, y = make_classification(
            10_000, 50, n_informative=30, n_classes=n_classes, flip_y=flipped, random_state=0
        )
        seconds, _ = timed(lambda: fit_ours(Case("", X, y, X, y)))  # noqa: B023
        print_row(n_classes, f"{flipped:.0%}", against(round(seconds, 1), 10, at_most=True))
