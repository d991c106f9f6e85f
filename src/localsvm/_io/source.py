"""Opens a file or a pipe as bytes or text, handling compression and encoding."""

import bz2
import gzip
import io
import lzma
import shutil
import sys
import tempfile
import weakref
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from functools import cached_property, partial
from pathlib import Path
from typing import IO, Any

import chardet

from localsvm._messages import argument
from localsvm.errors import InputError

#: Text in a batch. Larger batches are faster, and need more memory.
BLOCK_CHARACTERS = 4_000_000

# Far above real use. It stops a file without line ends from being read into memory whole.
_MAX_LINE_CHARACTERS = 64_000_000
# Bytes from which to detect the encoding. More is more reliable, and slower.
_SAMPLE_BYTES = 65_536
_DECOMPRESSORS: dict[bytes, Callable[..., Any]] = {
    b"\x1f\x8b": gzip.open,
    b"BZh": bz2.open,
    b"\xfd7zXZ": lzma.open,
}
# The encodings that spreadsheets save. Given more to choose from, chardet often guesses wrong,
# because a table has little prose to go by.
_ENCODINGS = [
    *("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"),
    *("cp1250", "cp1251", "cp1252", "cp932", "cp949", "gb18030"),
]


class Source:
    """A file, a pipe, or `-` for standard input, which can be read any number of times.

    `name` is for messages, and `magic` holds the first bytes, which tell the format.
    """

    def __init__(self, path: str | Path, encoding: str | None = None) -> None:
        self.path = Path(path)
        self.name = "standard input" if str(path) == "-" else str(path)
        self._given_encoding = encoding
        if str(path) == "-" or not self.path.is_file():
            self._copy_to_disk()
        with self.path.open("rb") as raw:
            self.magic = raw.read(8)

    def _copy_to_disk(self) -> None:
        """Copy a pipe to a temporary file, because an ambiguous cell may need a second pass."""
        is_stdin = str(self.path) == "-"
        with nullcontext(sys.stdin.buffer) if is_stdin else self.path.open("rb") as pipe:
            folder = tempfile.mkdtemp(prefix="localsvm-")
            weakref.finalize(self, shutil.rmtree, folder, ignore_errors=True)
            self.path = Path(folder, "input")
            with self.path.open("wb") as copy:
                shutil.copyfileobj(pipe, copy)

    @contextmanager
    def open_bytes(self) -> Iterator[IO[bytes]]:
        """Open the bytes, decompressed if they are gzip, bzip2 or xz."""
        decompress = next(
            (f for magic, f in _DECOMPRESSORS.items() if self.magic.startswith(magic)), None
        )
        try:
            with decompress(self.path) if decompress else self.path.open("rb") as stream:
                yield stream
        except (EOFError, OSError, zlib.error, lzma.LZMAError) as error:
            raise InputError(f"{self.name} is cut short or damaged: {error}") from error

    @cached_property
    def encoding(self) -> str:
        """The encoding that the user named, or else the detected one."""
        if self._given_encoding:
            return self._given_encoding
        found = chardet.detect(
            self._encoding_sample(), include_encodings=_ENCODINGS, prefer_superset=False
        )
        if found["encoding"] is None:
            raise InputError(f"{self.name} is not text, Parquet or an Excel workbook")
        return found["encoding"]

    def _encoding_sample(self) -> bytes:
        """Return the bytes where the file first leaves ASCII: only they tell encodings apart."""
        with self.open_bytes() as stream:
            start = stream.read(_SAMPLE_BYTES)
            stream.seek(0)
            blocks = iter(partial(stream.read, _SAMPLE_BYTES), b"")
            first_non_ascii = next((block for block in blocks if not block.isascii()), start)
            return first_non_ascii + next(blocks, b"")

    @contextmanager
    def open_text(self) -> Iterator[IO[str]]:
        """Open the text, without a byte-order mark and with every line end as a line feed."""
        encoding = self.encoding
        with self.open_bytes() as stream, io.TextIOWrapper(stream, encoding) as text:
            try:
                if text.read(1) != "\ufeff":
                    text.seek(0)
                yield text
            except UnicodeError as error:
                raise InputError(
                    f"{self.name} is not {encoding} text ({error}); name its encoding with "
                    f"{argument('encoding')}"
                ) from error

    def next_block(self, text: IO[str], size: int | None = None) -> str:
        """Read about `size` characters of `text`, in whole lines; return "" at the end."""
        start, rest = text.read(size or BLOCK_CHARACTERS), text.readline(_MAX_LINE_CHARACTERS)
        if len(rest) == _MAX_LINE_CHARACTERS:
            raise InputError(
                f"{self.name} has a line above the limit of {_MAX_LINE_CHARACTERS:,} characters"
            )
        block = start + rest
        return block if block.endswith("\n") or not block else block + "\n"
