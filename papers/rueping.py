"""Rüping: the Local Model SVM against stacking and reduced stacking, on 13 of his 18 sets."""

from collections.abc import Callable, Iterable
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray
from sklearn.model_selection import StratifiedKFold

from localsvm import KNNSVC, LocalGridSearchCV, RipperClassifier, RuleSet, RuleSVC, StackedRuleSVC
from localsvm._table import TableEncoder
from papers.runs import N_FOLDS, Result, make_folds, read_set

SETS = (
    *("covtype", "diabetes", "digits", "ionosphere", "liver", "mushroom", "promoters"),
    *("balance", "dermatology", "iris", "voting", "wine", "breast"),
)
MODELS = {
    "LMSVM": RuleSVC,
    "Stacking": StackedRuleSVC,
    "Reduced": partial(StackedRuleSVC, reduced=True),
}

_AS_IN_THE_PAPER = {"tau": 0.1, "validation_fraction": 0, "preprocess": False}
# The paper gives none of these three. No set has more than 1,000 support vectors there.
_C = 1.0
_GAMMAS = [2.0**power for power in range(-10, 4)]
_MOST_ROWS = 1000
_FILES = {"covtype": "covtype_sample"}


def data_file(folder: Path, name: str) -> Path:
    return folder / f"{_FILES.get(name, name)}.csv.gz"


def list_pieces(folder: Path, sets: Iterable[str]) -> dict[str, Callable[[], Result]]:
    return {
        f"{name}-{fold}": partial(run_fold, data_file(folder, name), fold)
        for fold, name in product(range(N_FOLDS), sets)
    }


def run_fold(path: Path, fold: int) -> Result:
    """Learn rules and γ on one fold's training rows, and score the models on its test rows."""
    X, y = _read_two_classes(path)
    train, test = make_folds(y)[fold]
    rules = RipperClassifier(random_state=0).fit(X[train], y[train]).rules_
    rules = general_half(rules, X[train], y[train])
    claims = rules.predict(X)
    is_wrong = (claims != y)[test]
    # The SVMs get the encoded table as it is, because the paper learns no metric. The rules read
    # the raw one, so each encoded row looks their answer up.
    matrix = TableEncoder().fit(X[train]).transform(X)
    answers = dict(zip(map(tuple, matrix), claims.tolist(), strict=True))
    guide = [lambda rows: [answers[tuple(row)] for row in rows]]
    gamma = _tune_gamma(matrix[train], y[train])
    options = _AS_IN_THE_PAPER | {"n_jobs": 1, "random_state": 0}

    result: Result = {"Rules": {"error": is_wrong.mean()}, "gamma": gamma}
    for name, make in MODELS.items():
        scores = {}
        for kind in "absolute", "signed":
            model = make(guide, C=_C, gamma=gamma, error_score=kind, **options)
            chances = model.fit(matrix[train], y[train]).error_probability(matrix[test])
            scores[f"brier_{kind}"] = np.mean((chances - is_wrong) ** 2)
        predicted = model.predict(matrix[test])
        result[name] = scores | {
            "error": np.mean(predicted != y[test]),
            "overruled": np.mean(predicted != claims[test]),
            "support": len(model.support_),
        }
    return result


def general_half(rules: RuleSet, X: Any, y: Any) -> RuleSet:
    """Without the half of the rules, rounded down, that match the fewest rows."""
    *scores, default = rules.evaluate(X, y)
    by_reach = np.argsort([-score.n_matched for score in scores], kind="stable")
    kept = np.sort(by_reach[: (len(scores) + 1) // 2])
    return RuleSet.parse("\n".join([*(scores[at].rule for at in kept), default.rule]))


def _read_two_classes(path: Path) -> tuple[pl.DataFrame, NDArray[np.bool_]]:
    """A sample of the rows, labelled by whether they are of the commonest class."""
    table, labels = read_set(path)
    classes, counts = np.unique(labels, return_counts=True)
    rows = np.sort(np.random.default_rng(0).permutation(len(labels))[:_MOST_ROWS])
    return table.drop("sample_id", strict=False)[rows], labels[rows] == classes[counts.argmax()]


def _tune_gamma(X: NDArray[Any], y: NDArray[np.bool_]) -> float:
    """The best width for the standard SVM."""
    svm = KNNSVC(n_neighbors=len(y), C=_C, n_jobs=1)
    folds = StratifiedKFold(5, shuffle=True, random_state=0)
    search = LocalGridSearchCV(svm, {"gamma": _GAMMAS}, cv=folds, n_jobs=1)
    return float(search.fit(X, y).best_params_["gamma"])
