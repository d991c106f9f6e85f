"""`localsvm-train`, which takes the arguments of LIBSVM's `svm-train`."""

import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from localsvm._cli.console import UsageError, shows_progress
from localsvm._cli.libsvm_flags import (
    Flags,
    grid,
    number,
    parse_flags,
    positive,
    run_like_libsvm,
    switch,
    whole,
)
from localsvm._messages import quote
from localsvm.errors import DataWarning, InputError

if TYPE_CHECKING:
    from localsvm._io import TrainingData

_USAGE = """\
Usage: localsvm-train [options] training_set_file [model_file]

As in svm-train:
  -s type     0 C-SVC (default), 2 one-class SVM, 3 epsilon-SVR
  -t kernel   0 linear, 1 polynomial, 2 RBF (default), 3 sigmoid, 4 precomputed
  -d degree   of the polynomial kernel (default 3)
  -g gamma    default 1/features; -0.5 sets each local width from the median distance
  -r coef0    of the polynomial and sigmoid kernels (default 0)
  -c cost     default 1
  -n nu       the share of outliers of the one-class SVM (default 0.5)
  -p epsilon  the error that costs epsilon-SVR nothing (default 0.1)
  -e epsilon  the solver's tolerance (default 0.001)
  -b 0|1      train for probabilities (default 0)
  -wi weight  multiply the cost of class i, as in -w1 or -w-1
  -v n        print the scores of n-fold cross-validation, and save no model
  -q          quiet
  -m size     megabytes of kernel cache for each thread (default 400)
  -h 0|1      accepted, and has no effect

For local models:
  -K k        rows in a neighbourhood (default: chosen, up to all, which is LIBSVM's SVM)
  -O cover    0 chooses (default), 1 the published balls, 2 cells, 3 LIBSVM's exact SVM
  -P share    of a ball that its model is responsible for (default 0.5; 0.75 with -s 3);
              without -O, it chooses balls
  -L 0|1      choose k, cost and gamma by local model selection (default 0), among:
  -N k:k:...  -C cost:cost:...  -G gamma:gamma:..."""

_READERS = {
    **dict.fromkeys(["-s", "-t", "-d", "-v", "-K", "-O"], whole),
    **dict.fromkeys(["-g", "-r", "-w", "-n", "-p"], number),
    **dict.fromkeys(["-c", "-e", "-m", "-P"], positive),
    **dict.fromkeys(["-h", "-b", "-L"], switch),
    "-N": grid(whole),
    "-C": grid(positive),
    "-G": grid(number),
}
_C_SVC, _ONE_CLASS, _EPSILON_SVR = 0, 2, 3
_KERNELS = {0: "linear", 1: "poly", 2: "rbf", 3: "sigmoid", 4: "precomputed"}
_COVERS: dict[int, Literal["auto", "balls", "cells", "exact"]] = {
    0: "auto",
    1: "balls",
    2: "cells",
    3: "exact",
}
# For each grid: the flag that fixes its value, and the values to try if neither is given.
_GRIDS: dict[str, tuple[str, list[float]]] = {
    "-N": ("-K", [250, 500, 1000]),
    "-C": ("-c", [1, 4, 16, 64]),
    "-G": ("-g", [-0.1, -0.5, -0.9]),
}


def main(arguments: Sequence[str] | None = None) -> int:
    """Run with these arguments, by default `sys.argv[1:]`; return the exit status."""
    return run_like_libsvm(_train, _USAGE, arguments)


def _train(words: list[str]) -> None:
    flags, paths = parse_flags(words, _READERS)
    _check(flags, paths)

    from localsvm._estimators import unweighted_calibration
    from localsvm._io import check_output, label_order, libsvm_sigma
    from localsvm._persistence import save_with_notes

    output = paths[1] if len(paths) == 2 else f"{Path(paths[0]).name}.model"
    if "-v" not in flags:
        check_output(output, paths[0])
    data = _read(paths[0], is_regression=flags.get("-s", _C_SVC) != _C_SVC)
    model, X, notes = _model(flags, data), data.X, data.notes
    if _KERNELS[flags.get("-t", 2)] == "precomputed":
        notes["kernel_columns"] = _serial_numbers(data)
        notes["kernel_layout"] = notes.pop("layout")
        X = X[:, notes["kernel_columns"]].toarray()
    if "-v" in flags:
        _cross_validate(*_by_rows(model, X), data, flags["-v"])
        return
    model.fit(X, data.y)
    best = getattr(model, "best_estimator_", model)
    if not data.is_regression:
        notes["label_order"] = [label for label in label_order(data.y) if label in best.classes_]
        if calibration := unweighted_calibration(best):
            notes["unweighted_calibration"] = calibration
    elif flags.get("-s") == _ONE_CLASS:
        notes["label_order"] = [1, -1]
    elif flags.get("-b"):
        notes["sigma"] = libsvm_sigma(*_by_rows(best, X), data.y)
    save_with_notes(best, output, notes)
    if "-q" not in flags:
        if best is not model:
            gamma = -best.gamma_quantile if best.gamma == "local" else best.gamma
            print(f"Selected -K {best.n_neighbors} -c {best.C:g} -g {gamma:g}")
        print(f"Total nSV = {len(best.support_)}")


def _serial_numbers(data: "TrainingData") -> Any:
    """Return each row's index 0, which in a precomputed file is the index of its own column."""
    assert data.layout
    highest = data.layout.highest_index
    numbers = data.X[:, [0]].toarray().ravel() * (data.layout.first_index == 0)
    for line in data.lines[(numbers % 1 != 0) | (numbers < 1) | (numbers > highest)]:
        raise InputError(
            f"{data.file.name}, line {line}: with -t 4, the label must be followed by "
            f"0:serial_number, a whole number from 1 to {highest}"
        )
    return numbers.astype(int)


def _by_rows(model: Any, X: Any) -> tuple[Any, Any]:
    """Return the same model and data, in a form that folds can be cut from by rows alone."""
    import numpy as np
    from sklearn.base import clone

    name = "estimator__kernel" if hasattr(model, "estimator") else "kernel"
    if model.get_params()[name] != "precomputed":
        return model, X
    return clone(model).set_params(**{name: lambda a, b: X[np.ix_(a, b)]}), np.arange(len(X))


def _cross_validate(model: Any, X: Any, data: "TrainingData", n_folds: int) -> None:
    from sklearn.base import is_regressor

    from localsvm._io import libsvm_cv_accuracy, libsvm_cv_predict, libsvm_regression_scores

    if is_regressor(model):
        predicted = libsvm_cv_predict(model, X, data.y, n_folds)
        for name, value in libsvm_regression_scores(data.y, predicted).items():
            print(f"Cross Validation {name} = {value:g}")
        return
    if data.is_regression:  # One class, whose labels are read as numbers.
        accuracy = (libsvm_cv_predict(model, X, data.y, n_folds) == data.y).mean()
    else:
        accuracy = libsvm_cv_accuracy(model, X, data.y, n_folds)
    print(f"Cross Validation Accuracy = {100 * accuracy:g}%")


def _check(flags: Flags, paths: list[str]) -> None:
    if flags.get("-s", _C_SVC) not in (_C_SVC, _ONE_CLASS, _EPSILON_SVR):
        raise UsageError(
            f"-s {flags['-s']} is not supported; use 0 (C-SVC), 2 (one-class) or 3 (epsilon-SVR)"
        )
    if flags.get("-s") == _ONE_CLASS:
        if flags.get("-b"):
            raise UsageError("-s 2 gives no probabilities; leave out -b 1")
        has_local_flag = any(map(flags.get, ["-K", "-P", "-L"]))
        if has_local_flag or flags.get("-O") in (1, 2) or flags.get("-g", 0) < 0:
            raise UsageError("-s 2 is always one exact SVM; leave out the flags for local models")
    if flags.get("-t", 2) not in _KERNELS:
        raise UsageError(
            f"-t {flags['-t']} is not supported; use 0 (linear), 1 (polynomial), 2 (RBF), "
            "3 (sigmoid) or 4 (precomputed)"
        )
    if flags.get("-O", 0) not in _COVERS:
        raise UsageError(
            f"-O {flags['-O']} is not a cover; use 0 (choose), 1 (balls), 2 (cells) or 3 (exact)"
        )
    if flags.get("-v", 2) < 2:
        raise UsageError("-v takes 2 folds or more")
    if not flags.get("-L") and (given := [flag for flag in _GRIDS if flag in flags]):
        raise UsageError(f"{given[0]} gives a grid for model selection, which needs -L 1")
    if min([flags.get("-g", 0), *flags.get("-G", [])]) < -1:
        raise UsageError("a negative gamma is minus a quantile, so it cannot be below -1")
    if len(paths) not in (1, 2):
        raise UsageError("expected [options] training_set_file [model_file]")


def _read(path: str, *, is_regression: bool) -> "TrainingData":
    """Read a file in LIBSVM's format, with any classes as integers."""
    from dataclasses import replace

    import numpy as np

    from localsvm._io import open_file, read_libsvm

    file = open_file(path)
    if file.format != "LIBSVM":
        raise InputError(f"{file.name} is not in LIBSVM's format; `localsvm fit` reads tables")
    if is_regression:
        if (data := read_libsvm(file, "regression")).n_unlabelled:
            raise InputError(f"{file.name} has a line that does not start with a number")
        return data
    data = read_libsvm(file, "classification")
    spellings, first_rows, codes = np.unique(data.y, return_index=True, return_inverse=True)
    labels = []
    for spelling, line in zip(map(str, spellings), data.lines[first_rows], strict=True):
        try:
            labels.append(whole(spelling))
        except ValueError:
            raise InputError(
                f"{file.name}, line {line}: the label {quote(spelling)} is not a whole number; "
                "to predict numbers, pass -s 3"
            ) from None
    return replace(data, y=np.array(labels)[codes])


def _model(flags: Flags, data: "TrainingData") -> Any:
    """Return an unfitted model, or with `-L 1` a grid search over one."""
    from localsvm._estimators import FaLKSVC, FaLKSVR, LocalGridSearchCV, OneClassSVM

    def gamma_arguments(gamma: float) -> dict[str, Any]:
        """Translate `-g`: a negative value is a quantile, and 0 means 1 / n_features."""
        if gamma < 0:
            return {"gamma": "local", "gamma_quantile": -gamma}
        return {"gamma": gamma or 1 / max(1, data.layout.highest_index if data.layout else 1)}

    shared = {
        "kernel": _KERNELS[flags.get("-t", 2)],
        "degree": flags.get("-d", 3),
        "coef0": flags.get("-r", 0.0),
        "tol": flags.get("-e", 0.001),
        "cache_size": flags.get("-m", 400),
        "verbose": int(shows_progress() and "-q" not in flags),
        **gamma_arguments(flags.get("-g", 0)),
    }
    if flags.get("-s") == _ONE_CLASS:
        return OneClassSVM(nu=flags.get("-n", 0.5), **shared)
    model: Any
    if data.is_regression:
        model = FaLKSVR(epsilon=flags.get("-p", 0.1))
    else:
        weights = _class_weights(flags, set(data.y.tolist())) or None
        model = FaLKSVC(class_weight=weights, probability=flags.get("-b", False))
    model.set_params(
        n_neighbors=flags.get("-K", model.n_neighbors),
        cover=_COVERS[flags.get("-O", 1 if "-P" in flags else 0)],
        coverage=flags.get("-P", model.coverage),
        C=flags.get("-c", 1.0),
        random_state=0,
        **shared,
    )
    if not flags.get("-L"):
        return model
    sizes, costs, gammas = (
        flags.get(flag, [flags[single]] if single in flags else default)
        for flag, (single, default) in _GRIDS.items()
    )
    if model.cover == "exact":
        sizes = [len(data.y)]
    if model.kernel != "rbf" and "-G" not in flags:
        gammas = [flags.get("-g", 0)]
    gamma_grids = [
        {name: [value] for name, value in gamma_arguments(gamma).items()} for gamma in gammas
    ]
    grids = [{"n_neighbors": sizes, "C": costs, **gamma} for gamma in gamma_grids]
    return LocalGridSearchCV(model, grids, verbose=model.verbose, random_state=0)


def _class_weights(flags: Flags, labels: set[int]) -> dict[int, float]:
    """Return the weight of each label that `-w` flags name: their product, as in LIBSVM."""
    weights: dict[int, float] = {}
    for flag, weight in flags.get("-w", []):
        try:
            label = whole(flag[2:])
        except ValueError:
            raise UsageError(f"{flag}: -w is followed by a label, as in -w1 or -w-1") from None
        if label in labels:
            weights[label] = weights.get(label, 1) * weight
        else:
            warnings.warn(
                f"{flag}: no training row has the label {label}", DataWarning, stacklevel=2
            )
    return weights
