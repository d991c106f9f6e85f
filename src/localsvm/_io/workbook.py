"""Loads the stored cells of a workbook's sheets, and refuses a damaged or oversized one.

calamine allocates the whole rectangle around a sheet's cells, and trusts the sizes that a file
declares. Where that fails it aborts, which no exception handler can catch. So it runs in a child
process, with limits on memory and time.
"""

import os
import pickle
import re
import subprocess
import sys
import tempfile
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import IO, Any, NamedTuple

from localsvm._io import calamine_process
from localsvm._io.source import OLE_MAGIC, UNPACKING_ERRORS, Source
from localsvm._messages import argument, quote, warn_of_data
from localsvm.errors import InputError

#: The most bytes that a workbook may unpack to.
MAX_UNPACKED_BYTES = 4 * 2**30

# Tables pack 5- to 100-fold, and zip bombs 1,000-fold. Below the first size, neither does harm.
_SMALL_BYTES, _MAX_PACKING = 32 * 2**20, 200
# What the child may use for any file, and for each unpacked byte of a large one.
_MIN_MEMORY, _MEMORY_PER_BYTE = 700 * 2**20, 12
_MIN_SECONDS, _BYTES_PER_SECOND = 2, 2 * 2**20
# A stored cell takes several bytes, so only the repeat counts of .ods give more cells than bytes.
_MIN_CELLS = 5_000_000
_BLOCK_BYTES = 2**22

# A formula whose result is empty text has t="str", and is not meant here.
_NO_RESULT = re.compile(rb'<c (?![^<>]*t="str")[^<>]*><f[^<>]*>[^<]*</f>(?:</c>|<v ?/>|<v></v>)')
_NO_CAUSE = "it is damaged, has a stray cell far from the table, or is another kind of file"
_OUT_OF_MEMORY = re.compile("MemoryError|memory allocation|Cell limit exceeded")
_ENCRYPTED_STREAM = "EncryptedPackage".encode("utf-16-le")


class Sheet(NamedTuple):
    """A sheet's cells. Rows count from 0 at the top, and columns from the first that is in use."""

    name: str
    #: The rows that are not blank, without their trailing blanks. Blank and error cells are "".
    rows: dict[int, list[Any]]
    #: The top, left, bottom and right of each merged range, inclusive.
    merged: list[tuple[int, int, int, int]]


class Workbook:
    """The child process that holds an open workbook. `load_workbook` makes it."""

    def __init__(self, name: str, size: int, child: Any, stderr: IO[bytes]) -> None:
        self.name, self._size, self._child, self._stderr = name, size, child, stderr
        #: For each sheet, in order and by name.
        self.is_visible: dict[str, bool] = self._receive(name)
        if not self.is_visible:
            raise _unreadable(name, "it has no sheets")

    def load(self, sheet: str, max_rows: int | None = None) -> Sheet:
        """Return the sheet of this name, or only its top."""
        place = f"{self.name}, sheet {quote(sheet)},"
        with suppress(BrokenPipeError):  # Receiving tells why.
            os.write(self._child.stdin.fileno(), pickle.dumps((sheet, max_rows)))
        merged, rows, n_cells = self._receive(place), {}, 0
        for index, row in iter(partial(self._receive, place), None):
            rows[index], n_cells = row, n_cells + len(row) - row.count("")
            if n_cells > max(_MIN_CELLS, self._size):
                raise _too_large(place)
        return Sheet(sheet, rows, merged)

    def _receive(self, place: str) -> Any:
        try:
            reply = pickle.load(self._child.stdout)
        except (EOFError, pickle.UnpicklingError):
            is_killed = self._child.wait() < 0
            self._stderr.seek(0)
            reply = self._stderr.read().decode(errors="replace")
            if is_killed and not reply:  # At its limit on time.
                raise _too_large(place) from None
            reply = reply or _NO_CAUSE
        if not isinstance(reply, str):
            return reply
        if _OUT_OF_MEMORY.search(reply):
            raise _too_large(place)
        if reply == calamine_process.PROTECTED:
            raise _protected(self.name)
        if reply == "Cannot detect file format":  # calamine's words for any failure to open.
            reply = _NO_CAUSE
        raise _unreadable(place, reply)


@contextmanager
def load_workbook(source: Source) -> Iterator[Workbook]:
    """Open an .xlsx, .xlsb, .xls or .ods file, or raise an `InputError` that says why not."""
    size = source.path.stat().st_size
    if not source.magic.startswith(OLE_MAGIC):
        size = _check_archive(source, size)
    elif _ENCRYPTED_STREAM in source.path.read_bytes():
        raise _protected(source.name)
    limits = max(_MIN_MEMORY, _MEMORY_PER_BYTE * size), _MIN_SECONDS + size // _BYTES_PER_SECOND
    with (
        tempfile.TemporaryFile() as stderr,
        subprocess.Popen(
            [sys.executable, "-SP", calamine_process.__file__, source.path, *map(str, limits)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=stderr,
            env=os.environ | {"PYTHONPATH": os.pathsep.join(map(str, sys.path))},
        ) as child,
    ):
        try:
            yield Workbook(source.name, size, child, stderr)
        finally:
            child.kill()


def _check_archive(source: Source, size: int) -> int:
    """Return the unpacked size, after checking it and the checksums, which calamine does not."""
    try:
        with zipfile.ZipFile(source.path) as archive:
            parts = archive.infolist()
            unpacked = sum(part.file_size for part in parts)
            limit = min(MAX_UNPACKED_BYTES, max(_SMALL_BYTES, _MAX_PACKING * size))
            is_encrypted = any(part.flag_bits & 1 for part in parts)
            lacks_results = unpacked <= limit and not is_encrypted and _scan_parts(archive)
    except (*UNPACKING_ERRORS, ValueError, RuntimeError) as error:
        raise _unreadable(source.name, f"it is cut short or damaged ({error})") from error
    if is_encrypted:
        raise _protected(source.name)
    if unpacked > limit:
        raise InputError(
            f"{source.name} unpacks to {unpacked:,} bytes, above the limit of {limit:,} for a "
            "workbook of its size; save the sheet as CSV"
        )
    if lacks_results:
        warn_of_data(
            f"{source.name} has formulas that were never calculated, which read as missing or as "
            "0. To calculate them, open it in a spreadsheet program and save it."
        )
    return unpacked


def _scan_parts(archive: zipfile.ZipFile) -> bool:
    """Read every part, which verifies its checksum. Tell whether some formula has no result."""
    is_empty = is_zero = awaits_calculation = False
    for part in archive.infolist():
        with archive.open(part) as stream:
            for block in iter(partial(stream.read, _BLOCK_BYTES), b""):
                awaits_calculation |= b'fullCalcOnLoad="1"' in block
                if b"</f>" in block:
                    is_empty |= bool(_NO_RESULT.search(block))
                    # XlsxWriter stores 0, and asks for the calculation on loading.
                    is_zero |= b"</f><v>0</v>" in block
    return is_empty or (is_zero and awaits_calculation)


def _unreadable(place: str, reason: str) -> InputError:
    reason = "".join(filter(str.isprintable, reason.partition("\n")[0]))[:200]
    return InputError(
        f"{place} cannot be read as an Excel workbook: {reason}; get a new copy, or save it again"
    )


def _protected(name: str) -> InputError:
    return InputError(f"{name} is protected by a password; save a copy without one")


def _too_large(place: str) -> InputError:
    other = f", or choose another sheet with {argument('sheet')}" if place.endswith(",") else ""
    return InputError(
        f"{place} spans too many cells: it has a stray cell far from the table, or is damaged. "
        f"Delete that cell (Ctrl+End goes to it), or save the table as CSV{other}"
    )
