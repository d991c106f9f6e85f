"""`localsvm-predict`, which takes the arguments of LIBSVM's `svm-predict`."""

import math
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from pathlib import Path
from typing import IO, Any, cast

from localsvm._cli.console import UsageError
from localsvm._cli.libsvm_flags import parse_flags, run_like_libsvm, switch
from localsvm.errors import InputError, ModelFileError

_USAGE = """\
Usage: localsvm-predict [options] test_file model_file output_file

  -b 0|1  also write probabilities (default 0); the model needs localsvm-train -b 1
  -q      quiet"""

_PredictProba = Callable[[Any], Any]
#: As `ScoringData.batches` yields them.
_Batches = Iterable[Any]


def main(arguments: Sequence[str] | None = None) -> int:
    """Run with these arguments, by default `sys.argv[1:]`; return the exit status."""
    return run_like_libsvm(_predict, _USAGE, arguments)


def _predict(words: list[str]) -> None:
    flags, paths = parse_flags(words, {"-b": switch})
    if len(paths) != 3:
        raise UsageError("expected [options] test_file model_file output_file")

    from localsvm._estimators import OneClassSVM, describe
    from localsvm._io import check_output, open_output
    from localsvm._persistence import load_with_notes

    test_path, model_path, output = paths
    check_output(output, test_path, model_path)
    _refuse_libsvm_model(Path(model_path))
    model, notes = load_with_notes(model_path)
    about, with_proba = describe(model), flags.get("-b", False)
    if about.classes is None:
        is_ours = "layout" in notes or "kernel_layout" in notes
        has_proba = isinstance(notes.get("sigma"), float)
        write = _write_outliers if isinstance(model, OneClassSVM) else _write_numbers
    else:
        is_ours = _is_order_of(about.classes, notes.get("label_order"))
        has_proba, write = about.has_probabilities, _write_classes
    if not is_ours:
        raise InputError(f"{model_path} is not from localsvm-train; use `localsvm predict`")
    if with_proba and not has_proba:
        raise InputError(f"{model_path} gives no probabilities; train it with -b 1")
    lines = []
    if has_proba and not with_proba:
        lines = ["Model supports probability estimates, but disabled in prediction."]

    batches = _read(test_path, model, notes)
    with open_output(output) as stream:
        lines += write(model, notes, batches, stream, with_proba)
    if "-q" not in flags:
        for line in lines:
            print(line)


def _read(path: str, model: Any, notes: dict[str, Any]) -> _Batches:
    """Return the file's batches, each with the X that `model` takes."""
    import numpy as np
    from sklearn.base import is_classifier

    from localsvm._estimators import FaLKSVC, FaLKSVR
    from localsvm._io import ScoringData

    # It stands for a model of the file's own columns. One class has its labels read as numbers.
    reader: Any = FaLKSVC() if is_classifier(model) else FaLKSVR()
    reader.classes_, reader.n_features_in_ = getattr(model, "classes_", None), model.n_features_in_
    if (columns := notes.get("kernel_columns")) is None:
        return ScoringData(path, reader, notes).batches()
    layout = notes.get("kernel_layout")
    width = layout.get("n_columns") if isinstance(layout, dict) else None
    if not (isinstance(width, int) and np.isin(columns, np.arange(width)).all()):
        raise ModelFileError("The model file's notes on its kernel are damaged")
    reader.n_features_in_ = width
    batches = ScoringData(path, reader, notes | {"layout": layout}).batches()
    return (batch._replace(X=batch.X[:, columns].toarray()) for batch in batches)


def _is_order_of(classes: Any, order: Any) -> bool:
    return isinstance(order, list) and sorted(order, key=str) == sorted(classes, key=str)


def _choose_proba(model: Any, notes: dict[str, Any]) -> _PredictProba:
    """Return the function that gives LIBSVM's probabilities, which class weights do not shift."""
    from localsvm._estimators import FaLKSVC, unweighted_proba

    if (calibration := notes.get("unweighted_calibration")) is None:
        return cast(_PredictProba, model.predict_proba)
    if not (
        isinstance(model, FaLKSVC)
        and isinstance(calibration, list)
        and len(calibration) == 1 + len(model.classes_)
        and all(isinstance(value, float) and math.isfinite(value) for value in calibration)
    ):
        raise ModelFileError("The model file's notes on its probabilities are damaged")
    return partial(unweighted_proba, model, calibration=calibration)


def _write_numbers(
    model: Any, notes: dict[str, Any], batches: _Batches, stream: IO[bytes], with_proba: bool
) -> list[str]:
    """Write each row's prediction, and return the lines that tell the scores."""
    import numpy as np

    from localsvm._io import libsvm_regression_scores

    lines, pairs = [], []
    if with_proba:
        lines = [
            "Prob. model for test data: target value = predicted value + z,",
            f"z: Laplace distribution e^(-|z|/sigma)/(2sigma),sigma={notes['sigma']:g}",
        ]
    for batch in batches:
        predicted = model.predict(batch.X)
        stream.write("".join(f"{value:.17g}\n" for value in predicted).encode())
        pairs.append(np.array([batch.truth, predicted])[:, ~np.isnan(batch.truth)])
    y, predicted = np.hstack(pairs)
    scores = libsvm_regression_scores(y, predicted) if len(y) else {}
    return lines + [f"{name} = {value:g} (regression)" for name, value in scores.items()]


def _write_outliers(
    model: Any, notes: dict[str, Any], batches: _Batches, stream: IO[bytes], with_proba: bool
) -> list[str]:
    """Do as `_write_numbers`, for one class."""
    import numpy as np

    n_correct = n_labelled = 0
    for batch in batches:
        predicted = model.predict(batch.X)
        stream.write("".join(f"{label}\n" for label in predicted).encode())
        n_correct += int(np.sum(predicted == batch.truth))
        n_labelled += int(np.sum(~np.isnan(batch.truth)))
    return _tell_accuracy(n_correct, n_labelled)


def _tell_accuracy(n_correct: int, n_labelled: int) -> list[str]:
    if not n_labelled:
        return []
    accuracy = n_correct / n_labelled
    return [f"Accuracy = {100 * accuracy:g}% ({n_correct}/{n_labelled}) (classification)"]


def _write_classes(
    model: Any, notes: dict[str, Any], batches: _Batches, stream: IO[bytes], with_proba: bool
) -> list[str]:
    """Do as `_write_numbers`, for a classifier."""
    import numpy as np

    from localsvm._io import PredictionCounts

    counts, order = PredictionCounts(), notes["label_order"]
    predict_proba = _choose_proba(model, notes) if with_proba else None
    if predict_proba:
        stream.write(f"labels {' '.join(map(str, order))}\n".encode())
    for batch in batches:
        labels, lines = _predict_batch(model, batch.X, order, predict_proba)
        counts.add(np.searchsorted(model.classes_, labels), batch.truth)
        stream.write("".join(f"{line}\n" for line in lines).encode())
    return _tell_accuracy(counts.n_correct, counts.n_labelled)


def _refuse_libsvm_model(path: Path) -> None:
    with path.open("rb") as file:
        if file.read(8) == b"svm_type":
            raise InputError(f"{path} is LIBSVM's own model file; train again with localsvm-train")


def _predict_batch(
    model: Any, X: Any, order: list[int], predict_proba: _PredictProba | None
) -> tuple[list[int], Sequence[object]]:
    """Return each row's label and its line of output. `order` is LIBSVM's order of classes."""
    import numpy as np

    from localsvm._io import predict_by_votes

    if not predict_proba:
        labels = predict_by_votes(model, X, order).tolist()
        return labels, labels
    proba = predict_proba(X)[:, np.searchsorted(model.classes_, order)]
    labels = [order[at] for at in proba.argmax(axis=1)]
    rows = (" ".join(f"{p:g}" for p in row) for row in proba.tolist())
    return labels, [f"{label} {row}" for label, row in zip(labels, rows, strict=True)]
