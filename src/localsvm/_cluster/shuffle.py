"""Moves rows between tasks, through files.

A sender writes one file, with a parcel for each receiver after a table of where they start. So
files number as many as the senders, not senders times receivers, and a lost worker loses none.
"""

import io
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from localsvm._persistence import Folder

_OFFSET = np.dtype("<i8")
_BYTES_PER_TURN = 16 * 2**20

Columns = dict[str, NDArray[Any]]
_Range = tuple[str, int, int]


class Outbox:
    def __init__(self, n_receivers: int) -> None:
        self._n_receivers = n_receivers
        self._frames: dict[int, list[pl.DataFrame]] = defaultdict(list)

    def add(self, receiver: int, **columns: NDArray[Any]) -> None:
        """RowBatch for a receiver. A column may be a matrix."""
        series = [pl.Series(name, values) for name, values in columns.items()]
        self._frames[receiver].append(pl.DataFrame(series))

    def send(self, folder: Folder, name: str) -> None:
        parcels = [_pack(self._frames.pop(at, [])) for at in range(self._n_receivers)]
        sizes = [_OFFSET.itemsize * (len(parcels) + 1), *map(len, parcels)]
        folder.write(name, b"".join([np.cumsum(sizes).astype(_OFFSET).tobytes(), *parcels]))


def _pack(frames: list[pl.DataFrame]) -> bytes:
    if not frames:
        return b""
    return pl.concat(frames, rechunk=True).write_ipc_stream(None, compression="lz4").getvalue()


def receive(folder: Folder, senders: Sequence[str], receiver: int) -> Columns:
    """The receiver's rows, by column, in the senders' order; empty if there are none."""
    parcels = _find_parcels(folder, senders, receiver)
    return _unpack(folder, parcels) if parcels else {}


def receive_in_turns(folder: Folder, senders: Sequence[str], receiver: int) -> Iterator[Columns]:
    """As `receive`, a few whole parcels at a time."""
    parcels = _find_parcels(folder, senders, receiver)
    turns = np.cumsum([stop - start for _, start, stop in parcels]) // _BYTES_PER_TURN
    for turn in np.unique(turns):
        yield _unpack(folder, [parcels[at] for at in np.flatnonzero(turns == turn)])


def _find_parcels(folder: Folder, senders: Sequence[str], receiver: int) -> list[_Range]:
    paths, at = [folder.path_of(name) for name in senders], _OFFSET.itemsize * receiver
    tables = _read_ranges(folder, [(path, at, at + 2 * _OFFSET.itemsize) for path in paths])
    spans = [np.frombuffer(table, _OFFSET).tolist() for table in tables]
    return [(path, a, b) for path, (a, b) in zip(paths, spans, strict=True) if a < b]


def _unpack(folder: Folder, parcels: list[_Range]) -> Columns:
    frame = pl.concat(pl.read_ipc_stream(io.BytesIO(raw)) for raw in _read_ranges(folder, parcels))
    return {column.name: column.to_numpy(writable=True) for column in frame}


def _read_ranges(folder: Folder, ranges: list[_Range]) -> list[bytes]:
    if not ranges:
        return []
    paths, starts, ends = map(list, zip(*ranges, strict=True))
    parts: list[bytes] = folder.system.cat_ranges(paths, starts, ends, on_error="raise")
    return parts
