"""`localsvm-predict`, which takes the arguments of LIBSVM's `svm-predict`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from localsvm._cli.console import UsageError
from localsvm._cli.libsvm_flags import parse_flags, run_like_libsvm, switch
from localsvm.errors import InputError

_USAGE = """\
Usage: localsvm-predict [options] test_file model_file output_file

  -b 0|1  also write probabilities (default 0); the model needs localsvm-train -b 1
  -q      quiet"""


def main(arguments: Sequence[str] | None = None) -> int:
    """Run with these arguments, by default `sys.argv[1:]`; return the exit status."""
    return run_like_libsvm(_predict, _USAGE, arguments)


def _predict(words: list[str]) -> None:
    flags, paths = parse_flags(words, {"-b": switch})
    if len(paths) != 3:
        raise UsageError("expected [options] test_file model_file output_file")

    import numpy as np

    from localsvm._io import (
        PredictionCounts,
        ScoringData,
        check_output,
        load_classifier,
        open_output,
    )

    test_path, model_path, output = paths
    check_output(output, test_path, model_path)
    _refuse_libsvm_model(Path(model_path))
    model, notes = load_classifier(model_path)
    order = notes.get("label_order")
    if not isinstance(order, list) or sorted(order, key=str) != sorted(model.classes_, key=str):
        raise InputError(f"{model_path} is not from localsvm-train; use `localsvm predict`")
    with_proba, has_proba = flags.get("-b", False), hasattr(model, "predict_proba")
    if with_proba and not has_proba:
        raise InputError(f"{model_path} gives no probabilities; train it with -b 1")
    if has_proba and not with_proba and "-q" not in flags:
        print("Model supports probability estimates, but disabled in prediction.")

    data, counts = ScoringData(test_path, model, notes), PredictionCounts()
    with open_output(output) as stream:
        if with_proba:
            stream.write(f"labels {' '.join(map(str, order))}\n".encode())
        for batch in data.batches():
            labels, lines = _predict_batch(model, batch.X, order, with_proba)
            counts.add(np.searchsorted(model.classes_, labels), batch.truth)
            stream.write("".join(f"{line}\n" for line in lines).encode())
    if "-q" not in flags and counts.accuracy is not None:
        ratio = f"{counts.n_correct}/{counts.n_labelled}"
        print(f"Accuracy = {100 * counts.accuracy:g}% ({ratio}) (classification)")


def _refuse_libsvm_model(path: Path) -> None:
    with path.open("rb") as file:
        if file.read(8) == b"svm_type":
            raise InputError(f"{path} is LIBSVM's own model file; train again with localsvm-train")


def _predict_batch(
    model: Any, X: Any, order: list[int], with_proba: bool
) -> tuple[list[int], Sequence[object]]:
    """Return each row's label and its line of output. `order` is LIBSVM's order of classes."""
    import numpy as np

    from localsvm._io import predict_by_votes

    if not with_proba:
        labels = predict_by_votes(model, X, order).tolist()
        return labels, labels
    proba = model.predict_proba(X)[:, np.searchsorted(model.classes_, order)]
    labels = [order[at] for at in proba.argmax(axis=1)]
    rows = (" ".join(f"{p:g}" for p in row) for row in proba.tolist())
    return labels, [f"{label} {row}" for label, row in zip(labels, rows, strict=True)]
