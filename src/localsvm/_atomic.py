"""Output files that appear whole or not at all."""

import errno
import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO


def expand_user(path: str | os.PathLike[str]) -> Path:
    """Expand `~` as a shell does, which leaves an unknown user's name as it is."""
    return Path(os.path.expanduser(path))  # noqa: PTH111


def resolve(path: Path) -> Path:
    """Follow symbolic links. Unlike `Path.resolve`, a loop of them raises no `RuntimeError`."""
    return Path(os.path.realpath(path))


@contextmanager
def naming_errors(name: str | os.PathLike[str]) -> Iterator[None]:
    """Give `name` to an `OSError` that has no file's name, as that of a failed write has not."""
    try:
        yield
    except OSError as error:
        if error.filename or not error.errno:
            raise
        raise _os_error(error.errno, name) from error


@contextmanager
def atomic_write(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """Yield an open binary file that becomes `path` when the block ends without an error."""
    with atomic_path(path) as temporary, temporary.open("wb") as file:
        yield file


@contextmanager
def atomic_path(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield the path of an empty file that becomes `path` when the block ends without an error.

    A failure or Ctrl-C leaves an existing file as it was. A path that cannot be written raises
    `OSError` on entry, before any work is spent.
    """
    target = expand_user(path)
    if target.is_dir():
        raise _os_error(errno.EISDIR, path)
    if target.exists() and not target.is_file():
        # A pipe or a device such as /dev/stdout must be written to, not replaced.
        with naming_errors(path):
            yield target
        return
    if target.exists() and not os.access(target, os.W_OK):
        raise _os_error(errno.EACCES, path)
    # Follow a symbolic link, so that its file is replaced and the link is kept.
    target = resolve(target)
    temporary = target.with_name(f".{secrets.token_hex(8)}.partial{target.suffix[:16]}")
    try:
        _create_temporary(temporary, target, path)
        with naming_errors(path):
            yield temporary
            with temporary.open("rb+") as file:
                os.fsync(file.fileno())
        temporary.replace(target)
    finally:
        if os.path.lexists(temporary):
            temporary.unlink()


def _create_temporary(temporary: Path, target: Path, user_path: str | os.PathLike[str]) -> None:
    """Create the empty file with `target`'s permissions. Errors name `user_path`, not that file."""
    try:
        # Not `tempfile`, whose files only their owner can read.
        temporary.touch(exist_ok=False)
    except OSError as error:
        raise _os_error(error.errno or errno.EIO, user_path) from None
    if target.exists():
        shutil.copymode(target, temporary)


def _os_error(code: int, path: str | os.PathLike[str]) -> OSError:
    return OSError(code, os.strerror(code), os.fspath(path))
