"""Writes and reads a model, or other values, in one file. Nothing is pickled."""

import io
import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO, Any

from sklearn.pipeline import Pipeline

from localsvm._atomic import atomic_write, expand_user
from localsvm._core import split_threshold
from localsvm._persistence.archive import read_archive, write_archive
from localsvm._persistence.values import Packer, Unpacker, is_fitted, saved_name
from localsvm.errors import ModelFileError

#: What the command line records about training, beside the model.
Notes = dict[str, Any]


def save_with_notes(model: Any, path: str | os.PathLike[str], notes: Notes) -> None:
    with atomic_write(path) as file:
        write_model(model, file, notes)


def load_with_notes(path: str | os.PathLike[str]) -> tuple[Any, Notes]:
    with expand_user(path).open("rb") as file:
        return read_model(file, name=os.fspath(path))


def write_model(model: Any, file: IO[bytes], notes: Notes | None = None) -> None:
    """Write a model, and a few notes about it, to an open file, which need not be seekable."""
    packer = Packer()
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
        content, arrays, version = read_archive(file)
        unpacker = Unpacker(arrays, version)
        model = unpacker.unpack(content["model"])
        _check_model(model)
        return model, dict(unpacker.unpack(content["notes"]))


def write_values(values: dict[str, Any], file: IO[bytes]) -> None:
    """Write anything that a model's state may hold, in a model file's container."""
    packer = Packer()
    write_archive(file, {"values": packer.pack(values)}, packer.arrays)


def read_values(file: IO[bytes]) -> dict[str, Any]:
    """Read what `write_values` wrote. Call it inside `refusing_damage`."""
    content, arrays, version = read_archive(file)
    return dict(Unpacker(arrays, version).unpack(content["values"]))


def _check_model(model: Any) -> None:
    model = split_threshold(model)[0]
    if isinstance(model, Pipeline):
        for _, step in model.steps:
            if step not in (None, "passthrough"):
                _check_model(step)
    elif saved_name(model) is None:
        raise ModelFileError(f"a {type(model).__name__} is not a model")
    elif not is_fitted(model):
        raise ModelFileError(f"the {type(model).__name__} is not fitted yet")


@contextmanager
def refusing_damage(name: str) -> Iterator[None]:
    """Turn whatever goes wrong while a file is read into a `ModelFileError` that names it."""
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
