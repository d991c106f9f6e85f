"""`LocalSVC` on ordinary tables, beside boosted trees and its own first release."""

import warnings
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy.stats import gmean
from sklearn.datasets import make_classification
from sklearn.neighbors import KNeighborsClassifier

from benchmarks import wide_cases as wide
from benchmarks.cases import Case, Cases
from benchmarks.measure import THREADS, Fitted, against, fit_once, print_header, print_row, timed
from benchmarks.peers import as_categories, fit_catboost, fit_lightgbm, intelex_svc
from benchmarks.release import released_local_svc
from localsvm import LocalSVC
from localsvm.errors import UnseenCategoryWarning

DESIGN_TABLES = (
    *("telco", "bank", "adult", "attrition", "churn", "fars"),
    *("flights", "grid", "hpc", "movies", "nursery", "storms", "wine"),
)
#: No choice in the design was made on these.
UNSEEN_TABLES = ("cells", "lending", "splice")
LARGE_ROWS = 15_000
#: CatBoost's test log loss, which `--slow` measures again. On the other tables it takes too long.
CATBOOST = {
    "telco": 0.4347,
    "bank": 0.2762,
    "adult": 0.2748,
    "attrition": 0.3378,
    "cells": 0.3605,
    "churn": 0.1702,
    "grid": 0.1202,
    "hpc": 0.4094,
    "lending": 0.1790,
    "movies": 0.4937,
    "nursery": 0.0118,
    "wine": 0.8906,
}


def run(cases: Cases, slow: bool) -> None:
    warnings.simplefilter("ignore", UnseenCategoryWarning)
    for width in (20, 220):
        X, y = make_classification(3000, width, random_state=0)
        fit_ours(Case("", X, y, X, y), global_model="trees")
        fit_ours(Case("", X, y, X, y), n_neighbors=2001)
    first_seeds = sixteen_tables(cases, slow)
    three_seeds(cases, first_seeds)
    without_copies(cases)
    fashion()
    many_classes()
    noise_columns()


def fit_ours(case: Case, **arguments: Any) -> tuple[Fitted, LocalSVC]:
    return fit_once(LocalSVC(**{"random_state": 0, "n_jobs": THREADS} | arguments).fit, case)


def sixteen_tables(cases: Cases, slow: bool) -> dict[str, Fitted]:
    """Returns the result on each large table."""
    print_header(
        "Test log loss / seconds / CPU seconds",
        *("Table", "LocalSVC", "Shares of kernel / trees / local", "Pure kernel", "Release"),
        *("LightGBM", "CatBoost", "Loss over the better peer's"),
    )
    rows, large = {}, {}
    with released_local_svc() as fit_release:
        for case in cases.each(*DESIGN_TABLES, *UNSEEN_TABLES):
            (ours, model), (kernel, _) = fit_ours(case), fit_ours(case, global_model="kernel")
            release, for_peers = fit_release(case), as_categories(case)
            trees, _ = fit_once(fit_lightgbm, for_peers)
            catboost = CATBOOST.get(case.name, np.inf)
            if slow and case.name in CATBOOST:
                catboost = fit_once(fit_catboost, for_peers)[0].log_loss
            ratio = ours.log_loss / min(trees.log_loss, catboost)
            shares = {stage["kind"]: f"{stage['weight']:.0%}" for stage in model.stages_}
            print_row(
                case.name + " (unseen)" * (case.name in UNSEEN_TABLES),
                ours,
                " / ".join(shares.get(kind, "–") for kind in ("kernel", "trees", "local")),
                *(kernel, release, trees, f"{catboost:.4f}" if catboost < np.inf else ""),
                against(round(ratio, 3), 1.03, at_most=True),
            )
            rows[case.name] = {
                "ratio": ratio,
                "over LightGBM": ours.log_loss / trees.log_loss,
                "kernel": kernel.log_loss,
                "release": release.log_loss,
                "speed": release.seconds / ours.seconds,
                "kernel speed": release.seconds / kernel.seconds,
                "cpu": ours.cpu_seconds / trees.cpu_seconds,
            }
            if len(case.y_train) > LARGE_ROWS:
                large[case.name] = ours
    if rows:
        print_totals(pd.DataFrame(rows).T, list(large))
    return large


def print_totals(table: pd.DataFrame, large: list[str]) -> None:
    print_header("Over those tables", "Figure", "Result")
    print_row("Tables below the better peer", against((table["ratio"] < 1).sum(), 12))
    worst = table.loc[large, "over LightGBM"].max()
    print_row("Worst loss over LightGBM's, large tables", against(worst, 1, at_most=True))
    medians = table["kernel"].median(), table["release"].median()
    print_row("Median loss of the pure kernel, and the release's", against(*medians, at_most=True))
    ratio = (table["kernel"] / table["release"]).median()
    print_row("Median of the ratios of those", against(ratio, 1, at_most=True))
    print_row("Fit, times the release's speed", against(gmean(table["speed"]), 2))
    print_row("The same for the pure kernel", f"{gmean(table['kernel speed']):.3g}")
    print_row("Median CPU time over LightGBM's", against(table["cpu"].median(), 8, at_most=True))


def three_seeds(cases: Cases, first_seeds: dict[str, Fitted]) -> None:
    print_header("The range of three seeds", "Table", "Points of accuracy", "Percent of log loss")
    for case in cases.each(*first_seeds):
        fits = [first_seeds[case.name], *(fit_ours(case, random_state=s)[0] for s in (1, 2))]
        accuracies, losses = np.transpose([(fit.accuracy, fit.log_loss) for fit in fits])
        print_row(
            case.name,
            against(round(np.ptp(accuracies), 2), 0.5, at_most=True),
            against(round(100 * np.ptp(losses) / losses.min(), 2), 2, at_most=True),
        )


def without_copies(cases: Cases) -> None:
    print_header("Many test rows copy training rows", "Table", "With `match_copies=False`")
    for case in cases.each("wine"):
        print_row(case.name, fit_ours(case, match_copies=False)[0])


def fashion() -> None:
    if (exact := intelex_svc()) is None:
        return
    print_header("Fashion-MNIST", "Accuracy", "Fit seconds, and the exact SVM's")
    for case in wide.if_available(wide.fashion_mnist):
        ours, _ = fit_ours(case)
        svm = exact(C=10, cache_size=4000, n_jobs=THREADS)
        seconds, _ = timed(lambda: svm.fit(case.X_train, case.y_train))  # noqa: B023
        print_row(against(ours.accuracy, 89.8), against(ours.seconds, seconds, at_most=True))


def many_classes() -> None:
    print_header("1,000 classes", "Accuracy, and that of five nearest neighbours", "Fit seconds")
    case = wide.blobs(10_000, 20, 1000, 2.5)
    (ours, _), (neighbors, _) = fit_ours(case), fit_once(KNeighborsClassifier(5).fit, case)
    print_row(against(ours.accuracy, neighbors.accuracy), f"{ours.seconds:.3g}")


def noise_columns() -> None:
    print_header(
        "Five useful columns of 5,000 rows, alone and beside fifteen of noise",
        *("Seed of the data", "Accuracy alone", "With noise", "Points lost"),
    )
    for seed in range(3):
        shape = {"n_informative": 5, "n_redundant": 0, "n_clusters_per_class": 4, "shuffle": False}
        X, y = make_classification(15_000, 20, **shape, random_state=seed)
        train, test = np.split(np.random.default_rng(0).permutation(len(y)), [5000])
        noisy = Case("", X[train], y[train], X[test], y[test])
        clean = replace(noisy, X_train=X[train, :5], X_test=X[test, :5])
        alone, beside = (fit_ours(case)[0].accuracy for case in (clean, noisy))
        lost = against(round(alone - beside, 2), 1, at_most=True)
        print_row(seed, f"{alone:.2f}", f"{beside:.2f}", lost)
