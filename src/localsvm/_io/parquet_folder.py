"""Finds the files of a Parquet folder or glob, and the values that their folders are named for."""

import posixpath
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from functools import partial
from glob import has_magic
from typing import IO, Any, NamedTuple
from urllib.parse import unquote

from localsvm._persistence import Folder
from localsvm.errors import InputError

_NULL_KEY = "__HIVE_DEFAULT_PARTITION__"
# Writers leave such files as _SUCCESS and .crc beside the data. A key may start with "_", though.
_HIDDEN = re.compile(r"\..*|_[^=]*")


class ParquetPath(NamedTuple):
    """Where one file is."""

    #: For messages.
    name: str
    full_path: str
    open: Callable[[], IO[bytes]]
    #: The partition keys: {"year": "2024"} for a file below the folder year=2024, as in Hive.
    keys: Mapping[str, str | None] = {}


def find_parquet_files(url: str) -> list[ParquetPath]:
    """Return the files at a path, folder or glob, anywhere that fsspec opens, in order."""
    base = Folder(url)
    if base.is_file():
        return [
            ParquetPath(url, base.path, partial(base.parent.open, posixpath.basename(base.path)))
        ]
    pattern = base.path
    if is_glob := has_magic(pattern) and not base.entries():
        while has_magic(base.path):
            base = base.parent
    _refuse_enclosing_table(base)
    names = _expand(base, pattern) if is_glob else _walk(base)
    paths = [
        ParquetPath(
            (base / name).name, base.path_of(name), partial(base.open, name), _parse_keys(name)
        )
        for name in sorted(set(names), key=_natural_sort_key)
    ]
    if not paths:
        raise InputError(f"There is no Parquet file at {url}")
    return paths


def _walk(folder: Folder) -> Iterator[str]:
    """Yield the data files below a folder, as paths from there."""
    entries = folder.entries()
    _refuse_table_format(folder, entries)
    for name, entry in entries.items():
        if _HIDDEN.fullmatch(name):
            continue
        if entry["type"] == "directory":
            yield from (f"{name}/{inner}" for inner in _walk(folder / name))
        # An empty object marks a folder, but an empty .parquet file has lost its rows.
        elif entry["size"] or name.endswith(".parquet"):
            yield name


def _expand(base: Folder, pattern: str) -> Iterator[str]:
    """Do as `_walk`, for the files and folders below `base` that match a glob."""
    for path in base.system.glob(pattern):
        name = path[len(base.path) :].strip("/")
        if not name or any(map(_HIDDEN.fullmatch, name.split("/"))):
            continue
        if (base / name).is_file():
            yield name
        else:
            yield from (f"{name}/{inner}" for inner in _walk(base / name))


def _refuse_enclosing_table(folder: Folder) -> None:
    """Do as `_refuse_table_format`, also if `folder` is a partition or Iceberg's `data`."""
    with suppress(PermissionError):  # The user may have a right to the partition alone.
        _refuse_table_format(folder, folder.entries())
        if re.fullmatch("data|.+=.*", posixpath.basename(folder.path)):
            _refuse_enclosing_table(folder.parent)


def _refuse_table_format(folder: Folder, entries: Mapping[str, Any]) -> None:
    """Refuse a table whose log tells which of its files and rows are current."""
    metadata = (folder / "metadata").entries() if "metadata" in entries else {}
    for table_format, is_found in {
        "a Delta Lake": "_delta_log" in entries,
        "a Hudi": ".hoodie" in entries,
        "an Iceberg": any(".metadata.json" in name for name in metadata),
    }.items():
        if is_found:
            raise InputError(
                f"{folder.name} is {table_format} table, whose files also hold deleted and "
                "outdated rows; export its current rows to Parquet"
            )


def _parse_keys(path: str) -> dict[str, str | None]:
    pairs = (name.split("=", 1) for name in path.split("/")[:-1] if "=" in name)
    return {unquote(key): None if value == _NULL_KEY else unquote(value) for key, value in pairs}


def _natural_sort_key(path: str) -> list[Any]:
    """A sort key under which part.2 comes before part.10."""
    parts = [int(part) if at % 2 else part for at, part in enumerate(re.split(r"([0-9]+)", path))]
    return [parts, path]
