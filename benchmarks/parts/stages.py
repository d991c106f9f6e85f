"""`LocalSVC` and `LocalSVR` on ordinary tables, beside boosted trees and the last release."""

import warnings
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
from scipy.stats import gmean
from sklearn.datasets import make_classification
from sklearn.linear_model import RidgeCV
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from benchmarks import wide_cases as wide
from benchmarks.cases import TABARENA, Case, Cases, cut
from benchmarks.measure import (
    Fitted,
    against,
    fit_once,
    in_turns,
    print_header,
    print_row,
)
from benchmarks.peers import as_categories, fit_catboost, fit_lightgbm
from benchmarks.release import fit_tuned, released_tuned
from localsvm.errors import DataWarning

#: CatBoost's test error, which `--slow` measures again; NaN where it takes too long.
CATBOOST = {
    "access": 0.1240,
    "adult": 0.2748,
    "air_time": np.nan,
    "airfoil": 0.2110,
    "bank": 0.2762,
    "biodegradation": 0.0668,
    "bioresponse": 0.1250,
    "churn": 0.1702,
    "concrete": 0.2346,
    "defects": 0.2605,
    "deliveries": 0.2745,
    "elevators": 0.3663,
    "fars": np.nan,
    "flights": np.nan,
    "grid": 0.1202,
    "hotel": 0.2071,
    "hpc": 0.4094,
    "kin40k": 0.3155,
    "nursery": 0.0118,
    "pathways": 0.0808,
    "phishing": 0.2456,
    "protein": 0.6327,
    "telco": 0.4347,
    "turbine": 0.3459,
    "wine": 0.8906,
}
#: The same, for the tables that were kept out of sight while the search was designed.
UNSEEN = {
    "ames": 0.3614,
    "attrition": 0.3378,
    "bankruptcy": 0.0438,
    "cells": 0.3605,
    "houses": 0.3900,
    "lending": 0.1790,
    "movies": 0.4937,
    "pol": 0.1086,
    "seismic": 0.2804,
    "splice": np.nan,
    "storms": np.nan,
    "used_cars": 0.3901,
    "wages": 0.8603,
}
Fit = Callable[..., Fitted]


def run(cases: Cases, slow: bool) -> None:
    warnings.simplefilter("ignore", DataWarning)
    with released_tuned() as fit_release:
        for width in (20, 220):
            X, y = make_classification(3000, width, random_state=0)
            for fit in (fit_tuned, fit_release):
                fit(Case("", X, y, X, y), global_model="trees")
                fit(Case("", X, y, X, y), n_neighbors=2001)
        parts = [
            ordinary_tables(cases, title, catboost, fit_release, slow)
            for title, catboost in (("Design", CATBOOST), ("Unseen", UNSEEN))
        ]
        print_totals({"Design": parts[0], "Unseen": parts[1], "All": pd.concat(parts)})
        hard_tables(cases, fit_release)
        small_tables(fit_release)
    wide_tables()
    noise_columns(cases)


def by_lightgbm(case: Case) -> Fitted:
    return fit_once(fit_lightgbm, as_categories(case))[0]


def by_ridge(case: Case) -> Fitted:
    return fit_once(make_pipeline(StandardScaler(), RidgeCV()).fit, case)[0]


def by_neighbors(case: Case) -> Fitted:
    return fit_once(KNeighborsClassifier(5).fit, case)[0]


def ordinary_tables(
    cases: Cases, title: str, stored: dict[str, float], fit_release: Fit, slow: bool
) -> pd.DataFrame:
    print_header(
        f"{title} tables: test error / seconds",
        *("Table", "Default", "Release", "Pure kernel", "The release's", "LightGBM", "CatBoost"),
        *("Over the better peer", "Percent in 90% intervals"),
    )
    rows = []
    for case in cases.each(*stored):
        ours, release, trees = fit_tuned(case), fit_release(case), by_lightgbm(case)
        kernel, old_kernel = (fit(case, global_model="kernel") for fit in (fit_tuned, fit_release))
        catboost = stored[case.name]
        if slow and not np.isnan(catboost):
            catboost = fit_once(fit_catboost, as_categories(case))[0].error
        ratio = ours.error / np.fmin(trees.error, catboost)
        print_row(
            *(case.name + "*" * (case.name in TABARENA), ours, release, kernel, old_kernel, trees),
            *(f"{catboost:.4f}".replace("nan", ""), against(round(ratio, 3), 1.05, at_most=True)),
            f"{ours.coverage:.1f}".replace("nan", ""),
        )
        rows.append(
            {
                "peer": ratio,
                "release": ours.error / release.error,
                "kernel": kernel.error / old_kernel.error,
                "speed": release.seconds / ours.seconds,
                "lightgbm": ours.seconds / trees.seconds,
            }
        )
    return pd.DataFrame(rows)


def print_totals(parts: dict[str, pd.DataFrame]) -> None:
    print_header(
        "Geometric means",
        *("Tables", "Error over the better peer's", "Tables ahead", "Over the release's"),
        *("Pure kernel over the release's", "Fit, times the release's speed"),
        "Seconds over LightGBM's",
    )
    for name, table in parts.items():
        if table.empty:
            continue
        means = table.apply(gmean).round(3)
        print_row(
            *(name, against(means["peer"], 0.97, at_most=True)),
            *(f"{(table['peer'] < 1).sum()} of {len(table)}", means["release"]),
            *(against(means["kernel"], 1, at_most=True), against(means["speed"], 2)),
            means["lightgbm"],
        )


def hard_tables(cases: Cases, fit_release: Fit) -> None:
    print_header("Other tables", "Case", "Default", "Release", "Peer")
    for case in cases.each("spectra"):
        X, y = pd.concat([case.X_train, case.X_test]), np.append(case.y_train, case.y_test)
        folds = [cut("", X, y, np.arange(len(y)) % 5 == fold) for fold in range(5)]
        ours, release, peer = (
            np.mean([fit(fold).error * fold.y_test.std() for fold in folds]).round(2)
            for fit in (fit_tuned, fit_release, by_ridge)
        )
        ours = against(ours, 1.05 * peer, at_most=True)
        print_row("spectra, RMSE of five folds", ours, release, f"Ridge: {peer}")

    peers = [(case, "LightGBM", by_lightgbm) for case in cases.each("poker_train")]
    peers += [(case, "", None) for case in cases.each("covtype")]
    peers += [(case, "", None) for case in wide.if_available(wide.fashion_mnist)]
    peers.append((wide.blobs(10_000, 20, 1000, 2.5), "Five nearest neighbours", by_neighbors))
    for case, name, fit_peer in peers:
        fits = (fit(case) for fit in (fit_tuned, fit_release))
        print_row(
            f"{case.name}, accuracy / seconds",
            *(f"{fit.accuracy:.2f} / {fit.seconds:.1f}" for fit in fits),
            f"{name}: {fit_peer(case).accuracy:.2f}" if fit_peer else "",
        )


def small_tables(fit_release: Fit) -> None:
    print_header("Seconds on small tables", "Shape", "Default", "Release")
    for n_rows, width in (1000, 10), (165, 1107):
        X, y = make_classification(n_rows, width, n_informative=6, flip_y=0.1, random_state=0)
        case = Case("", X, y, X, y)
        clocks = (partial(_seconds, fit, case) for fit in (fit_tuned, fit_release))
        ours, release = in_turns(*clocks).round(2)
        ours = against(ours, 0.5, at_most=True) if width == 10 else ours
        print_row(f"{n_rows:,} × {width:,}", ours, release)


def _seconds(fit: Fit, case: Case) -> float:
    return fit(case).seconds


def wide_tables() -> None:
    print_header("Five useful columns of 3,000 rows: log loss", "Columns", "Default", "LightGBM")
    rng = np.random.default_rng(0)
    X = rng.standard_normal((5000, 3000), np.float32)
    signal = X[:, 0] + 2 * (X[:, 1] > 0.5) + X[:, 2] * X[:, 3] + abs(X[:, 4]) - 1.4
    y = signal + 0.5 * rng.normal(size=len(X)) > 0
    for width in (1000, 1001, 3000):
        case = cut("", pd.DataFrame(X[:, :width]), y, np.arange(len(X)) < 2000)
        print_row(f"{width:,}", fit_tuned(case), by_lightgbm(case))


def noise_columns(cases: Cases) -> None:
    print_header("Fifteen more columns of noise", "Table", "Accuracy alone", "Points lost")
    tables = [*cases.each("churn", "grid", "hpc", "phishing", "cells", "attrition", "pendigits")]
    shape = {"n_informative": 5, "n_redundant": 0, "n_clusters_per_class": 4}
    for seed in range(3):
        X, y = make_classification(15_000, 5, **shape, random_state=seed)
        tables.append(cut(f"Made up, {seed}", pd.DataFrame(X), y, np.arange(len(y)) >= 5000))
    for case in tables:
        noisy = replace(case, X_train=add_noise(case.X_train), X_test=add_noise(case.X_test))
        alone, beside = (fit_tuned(each).accuracy for each in (case, noisy))
        print_row(case.name, f"{alone:.2f}", against(round(alone - beside, 2), 1, at_most=True))


def add_noise(X: pd.DataFrame) -> pd.DataFrame:
    noise = np.random.default_rng(len(X)).normal(size=(15, len(X)))
    return X.rename(columns=str).assign(**{f"noise {at}": each for at, each in enumerate(noise)})
