"""localsvm's three jobs, on real data that scikit-learn ships. Writes demo-report.html."""

import time
import warnings

import numpy as np
import polars as pl
from sklearn.datasets import load_breast_cancer, load_diabetes, load_digits
from sklearn.model_selection import train_test_split
from sklearn.svm import SVC

from localsvm import FaLKFilter, FaLKSVC, LocalSVC, LocalSVR, RipperClassifier, RuleSVC
from localsvm.errors import DataWarning
from localsvm.report import write_report


def classify() -> None:
    print("1. Classify 1,797 handwritten digits")
    X, y = load_digits(return_X_y=True)
    X_train, X_test, y_train, y_test = train_test_split(X, y, random_state=0)
    models = {
        "SVC, the exact SVM": SVC(C=10),
        "FaLKSVC, with the same C": FaLKSVC(C=10),
        "LocalSVC, which tunes itself": LocalSVC(random_state=0),
    }
    print("   Warming up. The first run compiles the engine, in about half a minute.", flush=True)
    for model in models.values():
        model.fit(X_train, y_train).predict(X_test)
    for name, model in models.items():
        start = time.perf_counter()
        accuracy = model.fit(X_train, y_train).score(X_test, y_test)
        print(f"   {name:29} {accuracy:.1%} in {time.perf_counter() - start:.2f} s", flush=True)


def regress() -> None:
    print("\n2. Predict how far diabetes advances in a year, for 442 patients")
    X_train, X_test, y_train, y_test = train_test_split(
        *load_diabetes(return_X_y=True), random_state=0
    )
    model = LocalSVR(random_state=0).fit(X_train, y_train)
    error, of_mean = (
        np.mean(abs(y_test - each)) for each in (model.predict(X_test), y_train.mean())
    )
    lower, upper = model.predict_interval(X_test, coverage=0.9).T
    print(f"   Off by {error:.0f} points on average; the mean is off by {of_mean:.0f}")
    print(
        f"   90% intervals hold {np.mean((lower <= y_test) & (y_test <= upper)):.0%} of the values"
    )


def find_wrong_labels() -> None:
    print("\n3. Find 90 labels that we changed on purpose")
    X, y = load_digits(return_X_y=True)
    rng = np.random.default_rng(0)
    changed = rng.choice(len(y), 90, replace=False)
    y[changed] = (y[changed] + rng.integers(1, 10, len(changed))) % 10
    flagged = FaLKFilter(random_state=0).fit(X, y).flagged_indices_
    print(f"   {len(flagged)} rows flagged, {np.isin(flagged, changed).sum()} of them ours")


def correct_rules() -> None:
    print("\n4. Correct one readable rule for breast tumours, on at most 15% of cases")
    data = load_breast_cancer()
    table = pl.DataFrame(data.data, schema=list(data.feature_names))
    diagnosis = data.target_names[data.target]
    X_train, X_test, y_train, y_test = train_test_split(table, diagnosis, random_state=0)
    learner = RipperClassifier(max_rules=1, max_conditions=1)
    model = RuleSVC(learner, tau=0.15, random_state=0).fit(X_train, y_train)
    alone = model.with_tau(0)
    overruled = np.mean(model.predict(X_test) != alone.predict(X_test))
    print(f"   The rule alone {alone.score(X_test, y_test):.1%}")
    print(f"   Corrected      {model.score(X_test, y_test):.1%}, overruling {overruled:.1%}")
    write_report(model, X_test, y_test, "demo-report.html", title="Breast tumours")
    print("\nOpen demo-report.html to see the rule, and where it is wrong.")


if __name__ == "__main__":
    warnings.simplefilter("ignore", DataWarning)  # Some of the digits' pixels are always blank.
    classify()
    regress()
    find_wrong_labels()
    correct_rules()
