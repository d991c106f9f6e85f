"""The filters beside cleanlab and imbalanced-learn's editors."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from cleanlab.filter import find_label_issues
from imblearn.under_sampling import (
    AllKNN,
    EditedNearestNeighbours,
    RepeatedEditedNearestNeighbours,
)
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.impute import SimpleImputer
from sklearn.metrics import f1_score
from sklearn.model_selection import StratifiedKFold, cross_val_predict
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from benchmarks.cases import Case, Cases
from benchmarks.measure import THREADS, against, peak_megabytes, print_header, print_row, timed
from localsvm import FaLKFilter, FaLKSVC, KNNSVMFilter

SEEDS = range(3)
MOST_ROWS = 10_000
SEPARABLE = ("pendigits", "letter", "usps", "cod_rna")

#: From a table, its labels and a seed to a mask of the flagged rows.
Cleaner = Callable[[Any, np.ndarray, int], np.ndarray]
#: From a case and a generator to the case with noise in its training rows.
Noise = Callable[[Case, np.random.Generator], Case]


def by_sampler(make: Callable[[int], Any]) -> Cleaner:
    def flag(X: Any, y: np.ndarray, seed: int) -> np.ndarray:
        sampler = make(seed)
        sampler.fit_resample(X, np.unique(y, return_inverse=True)[1])
        return ~np.isin(np.arange(len(y)), sampler.sample_indices_)

    return flag


def by_cleanlab(model: Any) -> Cleaner:
    def flag(X: Any, y: np.ndarray, seed: int) -> np.ndarray:
        labels = np.unique(y, return_inverse=True)[1]
        folds = StratifiedKFold(5, shuffle=True, random_state=seed)
        chances = cross_val_predict(model, X, labels, cv=folds, method="predict_proba")
        return find_label_issues(labels, chances, n_jobs=1)

    return flag


# Wilson's rule: a row of any class goes if the majority of three neighbours disagrees.
WILSON = {"sampling_strategy": "all", "kind_sel": "mode"}
OURS = {
    "KNNSVMFilter": by_sampler(lambda seed: KNNSVMFilter(n_jobs=THREADS, random_state=seed)),
    "FaLKFilter": by_sampler(lambda seed: FaLKFilter(n_jobs=THREADS, random_state=seed)),
}
CLEANLAB = {
    "cleanlab, 15-NN": by_cleanlab(KNeighborsClassifier(15)),
    # Stopped early, or it would learn the noise.
    "cleanlab, boosting": by_cleanlab(
        HistGradientBoostingClassifier(early_stopping=True, random_state=0)
    ),
}
EDITORS = {
    "ENN": by_sampler(lambda _: EditedNearestNeighbours(**WILSON)),
    "RENN": by_sampler(lambda _: RepeatedEditedNearestNeighbours(**WILSON)),
    "AllKNN": by_sampler(lambda _: AllKNN(**WILSON, allow_minority=True)),
}


def flip_labels(share: float) -> Noise:
    def spoil(case: Case, rng: np.random.Generator) -> Case:
        classes, labels = np.unique(case.y_train, return_inverse=True)
        steps = rng.integers(1, len(classes), len(labels)) * (rng.random(len(labels)) < share)
        return replace(case, y_train=classes[(labels + steps) % len(classes)])

    return spoil


def flip_pairs(case: Case, rng: np.random.Generator) -> Case:
    """A fifth of every other class gets the next class's label."""
    classes, labels = np.unique(case.y_train, return_inverse=True)
    steps = (labels % 2 == 0) & (rng.random(len(labels)) < 0.2)
    return replace(case, y_train=classes[(labels + steps) % len(classes)])


def blur_features(case: Case, rng: np.random.Generator) -> Case:
    """A fifth of the rows get Gaussian noise, of each column's own deviation."""
    X = case.X_train
    is_hit = rng.random((len(X), 1)) < 0.2
    return replace(case, X_train=X + is_hit * rng.normal(size=X.shape) * X.std(axis=0))


NOISES = {
    "10% flipped": flip_labels(0.1),
    "5% flipped": flip_labels(0.05),
    "20% flipped": flip_labels(0.2),
    "class-dependent flips": flip_pairs,
    "Gaussian feature noise": blur_features,
}


def run(cases: Cases, slow: bool) -> None:
    for noise in NOISES:
        has_target = noise == "10% flipped"
        peers = CLEANLAB if slow or has_target else {"cleanlab, 15-NN": CLEANLAB["cleanlab, 15-NN"]}
        seeds = SEEDS if slow or has_target else SEEDS[:1]
        samples = [sample_rows(case) for case in cases.each(*SEPARABLE)]
        run_noisy(samples, noise, OURS | peers | EDITORS, seeds, has_target=has_target)
    run_untouched(cases.each("telco", "bank", "adult"), SEEDS)
    run_rare_classes(cases.each("shuttle"), SEEDS)
    for case in cases.each("covtype"):
        run_large(case.as_arrays())


def sample_rows(case: Case) -> Case:
    rows = np.random.default_rng(0).permutation(len(case.y_train))[:MOST_ROWS]
    sample = replace(case, X_train=case.X_train.iloc[rows], y_train=case.y_train[rows])
    return sample.head(MOST_ROWS, MOST_ROWS).as_arrays()


def run_noisy(
    cases: Iterable[Case],
    noise: str,
    cleaners: dict[str, Cleaner],
    seeds: Sequence[int],
    *,
    has_target: bool = False,
) -> None:
    results = {case.name: try_cleaners(case, NOISES[noise], cleaners, seeds) for case in cases}
    over = f"on at most {MOST_ROWS:,} rows; seeds: {len(seeds)}"
    if NOISES[noise] is not blur_features:
        print_header(f"F1 for the wrong labels, {noise}, {over}", "Table", *cleaners)
        scores = {table: [each[name][0] for name in cleaners] for table, each in results.items()}
        means = dict(zip(cleaners, np.mean(list(scores.values()), axis=0), strict=True))
        for table, row in (scores | {"Mean": means.values()}).items():
            print_row(table, *(f"{score:.3f}" for score in row))
        best_peer = max(score for name, score in means.items() if name not in OURS)
        for name in OURS if has_target else ():
            print(f"\n{name}'s mean beside the best peer's:", against(means[name], best_peer))
    columns = ["Unedited", *cleaners]
    print_header(f"1-NN test accuracy after editing, {noise}, {over}", "Table", *columns)
    for table, each in results.items():
        print_row(table, *(f"{each[name][1]:.2%}" for name in columns))


def try_cleaners(
    clean: Case, spoil: Noise, cleaners: dict[str, Cleaner], seeds: Sequence[int]
) -> dict[str, np.ndarray]:
    """By cleaner: the mean F1 for the changed labels, and 1-NN's accuracy on clean test rows."""
    results = defaultdict(list)
    for seed in seeds:
        case = spoil(clean, np.random.default_rng(seed))
        X, y = case.X_train, case.y_train
        flags = {name: cleaner(X, y, seed) for name, cleaner in cleaners.items()}
        for name, is_flagged in (flags | {"Unedited": np.zeros(len(y), bool)}).items():
            nearest = KNeighborsClassifier(1).fit(X[~is_flagged], y[~is_flagged])
            found = f1_score(y != clean.y_train, is_flagged, zero_division=0)
            results[name].append((found, nearest.score(case.X_test, case.y_test)))
    return {name: np.mean(pairs, axis=0) for name, pairs in results.items()}


def run_untouched(cases: Iterable[Case], seeds: Sequence[int]) -> None:
    title = f"Untouched tables: mean flags / the most that a class lost; seeds: {len(seeds)}"
    print_header(title, "Table", *OURS, *CLEANLAB)
    for case in cases:
        y, matrix = case.y_train, encode(case.X_train)
        theirs = [tally(cleaner, matrix, y, seeds) for cleaner in CLEANLAB.values()]
        limit = min(n_flags for n_flags, _ in theirs) / 2
        print_row(
            f"{case.name}, {len(y):,} rows",
            *(
                f"{against(n_flags, limit, at_most=True)} / {against(lost, 15, at_most=True)}%"
                for n_flags, lost in (tally(ours, case.X_train, y, seeds) for ours in OURS.values())
            ),
            *(f"{n_flags:.0f} / {lost:.1f}%" for n_flags, lost in theirs),
        )


def run_rare_classes(cases: Iterable[Case], seeds: Sequence[int]) -> None:
    title = f"Rare classes: mean flags / the most that a class lost; seeds: {len(seeds)}"
    print_header(title, "Table", *OURS, "ENN")
    for case in cases:
        X, y = case.as_arrays().X_train, case.y_train
        found = [tally(cleaner, X, y, seeds) for cleaner in (*OURS.values(), EDITORS["ENN"])]
        erased = {True: ", ERASED", False: ""}
        print_row(case.name, *(f"{n:.0f} / {lost:.1f}%{erased[lost == 100]}" for n, lost in found))


def tally(cleaner: Cleaner, X: Any, y: np.ndarray, seeds: Sequence[int]) -> tuple[float, float]:
    flags = np.array([cleaner(X, y, seed) for seed in seeds])
    lost = max(flags[:, y == label].mean(axis=1).max() for label in np.unique(y))
    return flags.sum(axis=1).mean(), 100 * float(lost)


def encode(table: Any) -> np.ndarray:
    numbers = make_pipeline(SimpleImputer(strategy="median"), StandardScaler())
    categories = OneHotEncoder(sparse_output=False)
    is_number = make_column_selector(dtype_include="number")
    return make_column_transformer((numbers, is_number), remainder=categories).fit_transform(table)


def run_large(case: Case) -> None:
    X, y = np.vstack([case.X_train, case.X_test]), np.append(case.y_train, case.y_test)
    model = FaLKSVC(n_neighbors=500, C=32, gamma=32, n_jobs=THREADS).fit(X[:2000], y[:2000])
    fit, _ = timed(lambda: model.fit(X, y))
    megabytes, (seconds, n_flags) = peak_megabytes(clean_all, X, y)
    print(f"\nAll {len(y):,} rows of {case.name}: FaLKFilter flags {n_flags:,} in {seconds:.1f} s.")
    print(f"Times FaLKSVC's fit of {fit:.1f} s:", against(seconds / fit, 5, at_most=True))
    print("Peak megabytes:", against(megabytes, 2000, at_most=True))


def clean_all(X: np.ndarray, y: np.ndarray) -> tuple[float, int]:
    OURS["FaLKFilter"](X[:2000], y[:2000], 0)
    seconds, flags = timed(lambda: OURS["FaLKFilter"](X, y, 0))
    return seconds, int(flags.sum())
