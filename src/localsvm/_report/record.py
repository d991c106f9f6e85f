"""What a report records, so that its figures can be traced to a model and a table."""

import hashlib
import io
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path
from typing import Any, NamedTuple

from localsvm._atomic import expand_user
from localsvm._messages import plural
from localsvm._persistence import write_model
from localsvm._table import open_table
from localsvm.errors import ModelFileError


class Sources(NamedTuple):
    """The files that the model and the table came from, if any."""

    model: Path | None = None
    data: Path | None = None


def make_record(model: Any, X: Any, sources: Sources) -> dict[str, str]:
    """The record's values by their headings. Those that are not known are left out."""
    table = open_table(X)
    record = {
        "Written": f"{datetime.now(UTC):%Y-%m-%d %H:%M} UTC, by localsvm {version('localsvm')}",
        "Data": f"{plural(table.n_rows, 'row')}, {plural(table.n_columns, 'column')}",
        "Data file": sources.data and sources.data.name,
        "Data checksum (SHA-256)": _hash_file(sources.data),
        "Model file": sources.model and sources.model.name,
        "Model checksum (SHA-256)": _hash_file(sources.model) or _hash_model(model),
    }
    return {heading: value for heading, value in record.items() if value}


def _hash_file(path: Path | None) -> str | None:
    """None for a folder, or for a pipe, which cannot be read again."""
    if path is None or not (path := expand_user(path)).is_file():
        return None
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _hash_model(model: Any) -> str:
    """The checksum of the file that `save` would write."""
    try:
        write_model(model, file := io.BytesIO())
    except ModelFileError:
        return "none, as a model file cannot hold it"
    return hashlib.sha256(file.getbuffer()).hexdigest()
