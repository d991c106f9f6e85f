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

    from localsvm._estimators import describe
    from localsvm._io import check_output, open_output
    from localsvm._saving import load_model

    test_path, model_path, output = paths
    check_output(output, test_path, model_path)
    _refuse_libsvm_model(Path(model_path))
    model, notes = load_model(model_path)
    about, with_proba = describe(model), flags.get("-b", False)
    if about.classes is None:
        is_ours = "layout" in notes or "kernel_layout" in notes
        has_proba, write = isinstance(notes.get("sigma"), float), _write_numbers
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

    from localsvm._io import ScoringData

    if (columns := notes.get("kernel_columns")) is None:
        return ScoringData(path, model, notes).batches()
    layout = notes.get("kernel_layout")
    width = layout.get("n_columns") if isinstance(layout, dict) else None
    if not (isinstance(width, int) and np.isin(columns, np.arange(width)).all()):
        raise ModelFileError("The model file's notes on its kernel are damaged")
    batches = ScoringData(path, model, notes | {"layout": layout}).batches()
    return (batch._replace(X=batch.X[:, columns]) for batch in batches)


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
    if (accuracy := counts.summarize()["accuracy"]) is None:
        return []
    ratio = f"{counts.n_correct}/{counts.n_labelled}"
    return [f"Accuracy = {100 * accuracy:g}% ({ratio}) (classification)"]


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
