"""Saves and loads models, without pickle."""

import io
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

from sklearn.pipeline import Pipeline

from localsvm._atomic import atomic_write
from localsvm._persistence.archive import read_archive, write_archive
from localsvm._persistence.values import Packer, Unpacker, is_fitted
from localsvm.errors import ModelFileError

# The only classes that a file can hold, and the module of each. Names are part of the format.
_SAVEABLE = {
    "Atlas": "localsvm._core.predictor",
    "FaLKSVC": "localsvm._estimators.falk",
    "FrozenEstimator": "sklearn.frozen",
    "KNNSVC": "localsvm._estimators.knnsvm",
    "KernelKNeighborsClassifier": "localsvm._estimators.knn",
    "LocalGridSearchCV": "localsvm._estimators.grid_search",
    "LocalSVC": "localsvm._estimators.local_svc",
    "MaxAbsScaler": "sklearn.preprocessing",
    "Memory": "localsvm._core.neighbor_store",
    "MinMaxScaler": "sklearn.preprocessing",
    "Pipeline": "sklearn.pipeline",
    "RipperClassifier": "localsvm._estimators.ripper",
    "RobustScaler": "sklearn.preprocessing",
    "RuleSVC": "localsvm._rule_svc.rule_svc",
    "RuleSet": "localsvm._rules.rule_set",
    "Schema": "localsvm._table",
    "StackedRuleSVC": "localsvm._rule_svc.stacking",
    "StandardScaler": "sklearn.preprocessing",
    "TableEncoder": "localsvm._table",
}

Notes = dict[str, Any]


def save(model: Any, path: str | os.PathLike[str]) -> None:
    """Write a fitted model to `path`, exactly as named.

    The model is one of localsvm's, or a `Pipeline` of those and scikit-learn's `StandardScaler`,
    `MinMaxScaler`, `MaxAbsScaler` or `RobustScaler`; any other raises `ModelFileError`. If saving
    fails or is interrupted, an existing file stays as it was.
    """
    save_with_notes(model, path, {})


def load(path: str | os.PathLike[str]) -> Any:
    """Read a model that `save` or `localsvm fit` wrote, or a sharded model's folder.

    No code from the file is run. Raises `ModelFileError` if the file is damaged, foreign or from
    a newer localsvm.
    """
    return load_with_notes(path)[0]


def save_with_notes(model: Any, path: str | os.PathLike[str], notes: Notes) -> None:
    if isinstance(model, str | os.PathLike):
        raise ModelFileError("The model comes first: save(model, path).")
    if hasattr(model, "n_shards_"):
        raise ModelFileError("A sharded model is saved already: copy its folder.")
    with atomic_write(path) as file:
        write_model(model, file, notes)


def load_with_notes(path: str | os.PathLike[str]) -> tuple[Any, Notes]:
    if "://" in os.fspath(path) or Path(path).expanduser().is_dir():
        from localsvm._persistence.sharded_model import (
            ShardedModel,  # It reads its shards with this module.
        )

        model = ShardedModel(path)
        return model, model._manifest.notes
    with Path(path).expanduser().open("rb") as file:
        return read_model(file, name=os.fspath(path))


def write_model(model: Any, file: IO[bytes], notes: Notes | None = None) -> None:
    """Write a model, and a few notes about it, to an open file, which need not be seekable."""
    packer = Packer(_SAVEABLE)
    try:
        content = {"model": packer.pack(model), "notes": packer.pack(notes or {})}
        _check_model(model)
        write_archive(file, content, packer.arrays)
    except ModelFileError as error:
        raise ModelFileError(f"Cannot save this {type(model).__name__}: {error}.") from None


def read_model(file: IO[bytes], name: str = "the model") -> tuple[Any, Notes]:
    """Read a model and its notes from an open file; `name` is for messages."""
    if not file.seekable():
        file = io.BytesIO(file.read())
    with refusing_damage(name):
        content, arrays = read_archive(file)
        unpacker = Unpacker(_SAVEABLE, arrays)
        model = unpacker.unpack(content["model"])
        _check_model(model)
        return model, dict(unpacker.unpack(content["notes"]))


def write_values(values: dict[str, Any], file: IO[bytes]) -> None:
    """Write anything that a model's state may hold, in a model file's container."""
    packer = Packer(_SAVEABLE)
    write_archive(file, {"values": packer.pack(values)}, packer.arrays)


def read_values(file: IO[bytes]) -> dict[str, Any]:
    """Read what `write_values` wrote. Call it inside `refusing_damage`."""
    content, arrays = read_archive(file)
    return dict(Unpacker(_SAVEABLE, arrays).unpack(content["values"]))


def _check_model(model: Any) -> None:
    if isinstance(model, Pipeline):
        for _, step in model.steps:
            if step not in (None, "passthrough"):
                _check_model(step)
    elif type(model).__name__ not in (*_SAVEABLE, "LocalPredictor"):
        raise ModelFileError(f"a {type(model).__name__} is not a model")
    elif not is_fitted(model):
        raise ModelFileError(f"the {type(model).__name__} is not fitted yet")


@contextmanager
def refusing_damage(name: str) -> Iterator[None]:
    try:
        yield
    except ModelFileError as error:
        raise ModelFileError(f"Cannot load {name}: {error}.") from None
    except MemoryError as error:
        raise ModelFileError(f"Cannot load {name}: there is not enough memory.") from error
    except Exception as error:
        # Damaged bytes surface as a dozen kinds of error in the ZIP, JSON and NumPy readers.
        raise ModelFileError(
            f"Cannot load {name}: the file is damaged, cut short or altered ({error!s:.200})."
        ) from error
