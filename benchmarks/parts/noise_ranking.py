"""How well the filters rank flipped labels on business tables, beside cleanlab on LightGBM."""

import numpy as np
from cleanlab.rank import get_label_quality_scores
from sklearn.metrics import average_precision_score
from sklearn.model_selection import StratifiedKFold

from benchmarks.cases import Case, Cases
from benchmarks.measure import THREADS, against, print_header, print_row
from benchmarks.parts.noise import SEEDS, flip_labels
from benchmarks.peers import as_categories, fit_lightgbm
from localsvm import FaLKFilter, KNNSVMFilter

TABLES = ("telco", "churn", "adult", "hpc")
#: No choice in the design was made on these. `--slow` adds them.
UNSEEN_TABLES = ("attrition", "lending", "splice", "grid")
FILTERS = (KNNSVMFilter, FaLKFilter)


def run(cases: Cases, slow: bool) -> None:
    for tables in (TABLES, UNSEEN_TABLES) if slow else (TABLES,):
        print_header(
            f"Average precision for the wrong labels, 5% flipped; seeds: {len(SEEDS)}",
            *("Table", *(kind.__name__ for kind in FILTERS), "cleanlab, LightGBM"),
            "FaLKFilter's sum of scores over the wrong labels",
        )
        rows = []
        for case in cases.each(*tables):
            rows.append(np.mean([measure(case, seed) for seed in SEEDS], axis=0))
            print_row(case.name, *(f"{figure:.3f}" for figure in rows[-1]))
        if rows:
            *ours, peer, _ = np.mean(rows, axis=0)
            print_row("Mean", *(against(each, peer) for each in ours), f"{peer:.3f}", "")


def measure(clean: Case, seed: int) -> list[float]:
    """Each method's average precision; and a ratio that is 1 if the scores are calibrated."""
    case = flip_labels(0.05)(clean, np.random.default_rng(seed))
    is_wrong = case.y_train != clean.y_train
    filters = [kind(n_jobs=THREADS, random_state=seed) for kind in FILTERS]
    ours = [each.fit(case.X_train, case.y_train).noise_score_ for each in filters]
    ranked = [average_precision_score(is_wrong, each) for each in (*ours, by_cleanlab(case, seed))]
    return [*ranked, ours[-1].sum() / is_wrong.sum()]


def by_cleanlab(case: Case, seed: int) -> np.ndarray:
    case = as_categories(case)
    X, y = case.X_train, case.y_train
    proba = np.zeros((len(y), y.max() + 1))
    for train, test in StratifiedKFold(5, shuffle=True, random_state=seed).split(X, y):
        proba[test] = fit_lightgbm(X.iloc[train], y[train]).predict_proba(X.iloc[test])
    return 1 - get_label_quality_scores(y, proba)
