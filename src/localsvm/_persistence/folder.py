"""A folder anywhere that fsspec reaches. Its files appear whole or not at all."""

import io
import os
import posixpath
import re
import secrets
from contextlib import suppress
from copy import copy
from typing import Any

import fsspec

from localsvm._messages import quote
from localsvm._persistence.model_file import read_values, refusing_damage, write_values
from localsvm.errors import InputError


def locate(url: str | os.PathLike[str]) -> tuple[Any, str]:
    """The file system and the full path, which mean the same in another process."""
    try:
        system, path = fsspec.core.url_to_fs(os.fspath(url))
    except (ImportError, ValueError) as error:
        raise InputError(f"Cannot open {url}: {error}") from error
    return system, path


class Folder:
    def __init__(self, url: str | os.PathLike[str]) -> None:
        self.name = os.fspath(url)
        self.system, self.path = locate(url)

    def __truediv__(self, name: str) -> "Folder":
        inner = copy(self)
        inner.name, inner.path = posixpath.join(self.name, name), self.path_of(name)
        return inner

    def path_of(self, name: str) -> str:
        return posixpath.join(self.path, name)

    def create(self) -> None:
        self.system.makedirs(self.path, exist_ok=True)

    def check_holds_only(self, pattern: str, what: str) -> None:
        """Refuse as an output a file, or a folder with anything but earlier output in it."""
        if self.system.isfile(self.path):
            raise InputError(f"{self.name} is a file, but a cluster writes a folder")
        if others := [name for name in self.sizes() if not re.fullmatch(rf"\..*|{pattern}", name)]:
            raise InputError(
                f"{self.name} holds other things than {what}, such as {quote(min(others))}; "
                "name a new or empty folder"
            )

    def sizes(self) -> dict[str, int]:
        """What is in the folder now, by name, and its bytes."""
        self.system.invalidate_cache()
        if not self.system.isdir(self.path):
            return {}
        entries = self.system.ls(self.path, detail=True)
        return {posixpath.basename(entry["name"].rstrip("/")): entry["size"] for entry in entries}

    def read(self, name: str) -> io.BytesIO:
        return io.BytesIO(self.system.cat_file(self.path_of(name)))

    def write(self, name: str, content: bytes, *, drafts: "Folder | None" = None) -> None:
        """A process that dies here leaves only a draft, in `drafts` if that is given."""
        draft = (drafts or self).path_of(f".{secrets.token_hex(8)}.partial")
        self.system.pipe_file(draft, content)
        self.system.mv(draft, self.path_of(name))

    def read_values(self, name: str) -> dict[str, Any]:
        file = self.read(name)
        with refusing_damage(posixpath.join(self.name, name)):
            return read_values(file)

    def write_values(
        self, name: str, values: dict[str, Any], *, drafts: "Folder | None" = None
    ) -> None:
        file = io.BytesIO()
        write_values(values, file)
        self.write(name, file.getvalue(), drafts=drafts)

    def remove(self, name: str) -> None:
        with suppress(FileNotFoundError):
            self.system.rm(self.path_of(name), recursive=True)
