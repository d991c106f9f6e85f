"""Segata and Blanzieri (2009): the SVM against kNNSVM, on 13 sets with 4 kernels."""

from collections.abc import Callable, Iterable
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

from sklearn.base import clone
from sklearn.preprocessing import MinMaxScaler

from localsvm import KNNSVC
from papers.halving import Race, Setting
from papers.runs import N_FOLDS, Result, make_folds, read_set

SETS = (
    *("iris", "wine", "leukemia", "liver", "svmguide2", "vehicle", "vowel"),
    *("breast", "fourclass", "glass", "heart", "ionosphere", "sonar"),
)
KERNELS: dict[str, dict[str, Any]] = {
    "linear": {"kernel": "linear"},
    "ipol": {"kernel": "poly", "coef0": 1.0},
    "hpol": {"kernel": "poly", "coef0": 0.0},
    "rbf": {"kernel": "rbf"},
}

_COSTS = (1, 5, 10, 25, 50, 75, 100, 150, 300, 500)
_GAMMAS = tuple(2.0**power for power in range(-10, 11))
_DEGREES = (1, 2, 3, 4, 5)
_SMALL_SIZES = (1, 3, 5, 7, 9, 11, 15, 23, 39)
_LARGE_SIZES = (71, 135, 263, 519)
SIZES = _SMALL_SIZES + _LARGE_SIZES
# The slides take their sets from the LIBSVM collection, which has this one normalised.
_FILES = {"leukemia": "leukemia_normalized"}


def data_file(folder: Path, name: str) -> Path:
    return folder / f"{_FILES.get(name, name)}.csv.gz"


def list_pieces(folder: Path, sets: Iterable[str]) -> dict[str, Callable[[], Result]]:
    return {
        f"{name}-{kernel}-{fold}": partial(run_fold, data_file(folder, name), kernel, fold)
        for fold, name, kernel in product(range(N_FOLDS), sets, KERNELS)
    }


def run_fold(path: Path, kernel: str, fold: int) -> Result:
    """Tune both models on one fold's training rows, and score them on its test rows."""
    table, y = read_set(path)
    train, test = make_folds(y)[fold]
    X = MinMaxScaler((-1, 1)).fit(table.to_numpy()[train]).transform(table.to_numpy())
    model = KNNSVC(multi_class="ovr", n_jobs=1, **KERNELS[kernel])
    result = {}
    for name, setting in _tune(model, X[train], y[train]).items():
        fitted = clone(model).set_params(**setting._asdict()).fit(X[train], y[train])
        result[name] = {"accuracy": fitted.score(X[test], y[test]), **setting._asdict()}
    return result


def _tune(model: KNNSVC, X: Any, y: Any) -> dict[str, Setting]:
    race = Race(model, X, y)
    best_global = race.winner(list_settings(model.kernel, [len(y)]))
    n_inner = len(y) * (N_FOLDS - 1) // N_FOLDS
    best_small = race.winner(list_settings(model.kernel, [k for k in _SMALL_SIZES if k < n_inner]))
    # A large SVM for every query is most of the whole grid's cost. So these sizes run only
    # with what won on either side of them.
    leaders = [best_global, best_small]
    large = [each._replace(n_neighbors=k) for each in leaders for k in _LARGE_SIZES if k < n_inner]
    return {"SVM": best_global, "kNNSVM": race.winner(leaders + large)}


def list_settings(kernel: str, sizes: Iterable[int]) -> list[Setting]:
    gammas = _GAMMAS if kernel == "rbf" else [1.0]
    degrees = _DEGREES if kernel == "poly" else [1]
    return [Setting(*point) for point in product(sizes, _COSTS, gammas, degrees)]
