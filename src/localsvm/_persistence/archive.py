"""The model file's container: a ZIP of .npy arrays and a JSON manifest, with checks and limits."""

import hashlib
import json
import math
import os
import zipfile
import zlib
from importlib.metadata import version
from typing import IO, Any, NamedTuple

import numpy as np
from numpy.lib import format as npy
from numpy.typing import NDArray

from localsvm.errors import ModelFileError

FORMAT = "localsvm model"
VERSION = 7
_UNRELEASED_VERSIONS = (2, 3, 4, 5)
MAX_UNPACKED_BYTES = 64 * 2**30
# A file may unpack to `FREE_BYTES` plus this many times its own size, which stops ZIP bombs.
MAX_EXPANSION = 100
FREE_BYTES = 64 * 2**20

PLAIN_KINDS = "biufSUMm"
_MANIFEST = "manifest.json"
_NARROW_DTYPES = (np.uint8, np.int8, np.int16, np.int32, np.float32)
_PROBE_ITEMS = 4096


class Archive(NamedTuple):
    content: dict[str, Any]
    arrays: list[NDArray[Any]]
    #: The format version in which it was written.
    version: int


def write_archive(file: IO[bytes], content: dict[str, Any], arrays: list[NDArray[Any]]) -> None:
    """Write JSON `content` and the arrays that it refers to by number."""
    unpacked = sum(array.nbytes for array in arrays)
    _check_size(unpacked)
    with zipfile.ZipFile(file, "w", compresslevel=1) as archive:
        entries = [_write_array(archive, number, array) for number, array in enumerate(arrays)]
        content = content | {"arrays": entries}
        header = {"format": FORMAT, "version": VERSION, "localsvm": version("localsvm")}
        manifest = json.dumps(header | {"checksum": _checksum(content), "content": content})
        archive.compression = zipfile.ZIP_DEFLATED
        with archive.open(_MANIFEST, "w") as member:
            member.write(manifest.encode())
        # A model of nearly nothing but zeros must not look like a decompression bomb.
        packed = sum(info.compress_size for info in archive.infolist())
        lacking = (unpacked + len(manifest) - FREE_BYTES) // MAX_EXPANSION + 1 - packed
        if lacking > 0:
            archive.writestr(zipfile.ZipInfo("padding"), bytes(lacking))


def read_archive(file: IO[bytes]) -> Archive:
    """Damage raises whatever the ZIP, JSON or NumPy reader raises."""
    file_size = file.seek(0, os.SEEK_END) or file.tell()
    file.seek(0)
    if file.read(2) != b"PK":
        raise ModelFileError("it is not a localsvm model file" if file_size else "it is empty")
    with zipfile.ZipFile(file) as archive:
        if _MANIFEST not in archive.namelist():
            raise ModelFileError("it is not a localsvm model file")
        unpacked = archive.getinfo(_MANIFEST).file_size
        _check_size(unpacked, file_size)
        with _open_member(archive, _MANIFEST) as member:
            manifest = json.loads(member.read(unpacked))
        content = _check_manifest(manifest)
        unpacked += sum(map(_unpacked_bytes, content["arrays"]))
        _check_size(unpacked, file_size)
        arrays = [_read_array(archive, *entry) for entry in enumerate(content["arrays"])]
        return Archive(content, arrays, manifest["version"])


def _check_manifest(manifest: Any) -> dict[str, Any]:
    if not isinstance(manifest, dict) or manifest.get("format") != FORMAT:
        raise ModelFileError("it is not a localsvm model file")
    if manifest["version"] > VERSION:
        raise ModelFileError(
            f"it has format version {manifest['version']}, from a newer localsvm; this one reads "
            f"up to version {VERSION}. Upgrade localsvm"
        )
    if manifest["version"] in _UNRELEASED_VERSIONS:
        raise ModelFileError(
            f"it has format version {manifest['version']}, which no release of localsvm wrote. "
            "Train the model again"
        )
    if manifest["version"] < 1 or manifest["checksum"] != _checksum(manifest["content"]):
        raise ValueError("the manifest does not match its checksum")
    return dict(manifest["content"])


def _checksum(content: Any) -> str:
    return hashlib.sha256(json.dumps(content).encode()).hexdigest()


def _check_size(unpacked: int, file_size: float = math.inf) -> None:
    limit = min(MAX_UNPACKED_BYTES, FREE_BYTES + MAX_EXPANSION * file_size)
    if unpacked > limit:
        raise ModelFileError(
            f"its unpacked size, {unpacked / 2**20:,.0f} MiB, is over the limit of "
            f"{limit / 2**20:,.0f} MiB"
        )


def _unpacked_bytes(entry: dict[str, Any]) -> int:
    dtype, shape = np.dtype(entry["dtype"]), entry["shape"]
    if dtype.kind not in PLAIN_KINDS or not all(type(n) is int and n >= 0 for n in shape):
        raise ValueError("an array has an impossible type or shape")
    return int(max(dtype.itemsize, 1) * math.prod(shape))


def _open_member(archive: zipfile.ZipFile, name: str) -> IO[bytes]:
    # Python's other decompressors cannot be held to a size.
    if archive.getinfo(name).compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise ValueError("a part is compressed in an unknown way")
    return archive.open(name)


def _write_array(archive: zipfile.ZipFile, number: int, array: NDArray[Any]) -> dict[str, Any]:
    stored, name = _narrowed(array), f"{number}.npy"
    archive.compression = zipfile.ZIP_DEFLATED if _is_compressible(stored) else zipfile.ZIP_STORED
    with archive.open(name, "w", force_zip64=stored.nbytes > 2**30) as member:
        npy.write_array(member, stored, version=(1, 0), allow_pickle=False)
    return {"dtype": array.dtype.str, "shape": list(array.shape), "crc": archive.getinfo(name).CRC}


def _read_array(archive: zipfile.ZipFile, number: int, entry: dict[str, Any]) -> NDArray[Any]:
    name, dtype = f"{number}.npy", np.dtype(entry["dtype"])
    if entry["crc"] != archive.getinfo(name).CRC:
        raise ValueError("an array does not match its checksum")
    with _open_member(archive, name) as member:
        # NumPy allocates what the header claims, before the checksum can be checked.
        if npy.read_magic(member) != (1, 0):
            raise ValueError("an array has an unknown header")
        shape, _, stored = npy.read_array_header_1_0(member)
        if list(shape) != entry["shape"] or stored.itemsize > dtype.itemsize:
            raise ValueError("an array does not match the manifest")
        member.seek(0)
        array: NDArray[Any] = npy.read_array(member, allow_pickle=False)
        # The checksum is compared at the member's end.
        if member.read(1):
            raise ValueError("an array is too long")
    return array.astype(dtype, copy=False)


def _narrowed(array: NDArray[Any]) -> NDArray[Any]:
    """The array in the smallest dtype from which every bit comes back."""
    if array.dtype.kind not in "iuf" or array.size < _PROBE_ITEMS:
        return array
    items = array.ravel("K")
    parts = np.array_split(items, len(items) // (16 * _PROBE_ITEMS) + 1)
    for dtype in _NARROW_DTYPES:
        with np.errstate(all="ignore"):
            if np.dtype(dtype).itemsize < array.itemsize and all(
                part.astype(dtype).astype(part.dtype).tobytes() == part.tobytes() for part in parts
            ):
                return array.astype(dtype)
    return array


def _is_compressible(array: NDArray[Any]) -> bool:
    """Deflate is slowest where it gains least, so try it on a few stretches first."""
    items = array.ravel("K")
    starts = range(0, len(items), max(_PROBE_ITEMS, len(items) // 8))
    probe = b"".join(items[start : start + _PROBE_ITEMS].tobytes() for start in starts)
    return len(zlib.compress(probe, 1)) < len(probe) / 3
