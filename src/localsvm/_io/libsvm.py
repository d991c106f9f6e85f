"""Reads LIBSVM's sparse text format: a label, then `index:value` pairs.

As a table it has two columns of text, `label` and `features`; `parse_features` makes the matrix.
"""

import io
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import polars as pl
import scipy.sparse as sp

from localsvm._io.source import Source
from localsvm._io.table_file import RowBatch, TableFile
from localsvm._messages import quote
from localsvm._read_options import ReadOptions
from localsvm.errors import InputError

LABEL_COLUMN = "label"

# As in LIBSVM, whose indices are C ints. An index that no row uses costs nothing.
_MAX_INDEX = 2**31 - 1
_FEATURES = "features"
_NUMBER = r"[-+]?[0-9.]+(?:[eE][-+]?[0-9]+)?"
# Several labels, as in `1,5`, are matched so that they can be refused by name.
_LABELS = rf"(?:{_NUMBER}|[-+]?[0-9]+(?:, ?[-+]?[0-9]+)+)"
_FIRST_PAIR = re.compile(rf"(?:{_LABELS}\s+)?(?:qid:[0-9]+\s+)?[0-9]+:{_NUMBER}(?:\s|$)")
_LINE = r"^(?:(?<label>[^\s:]+)(?:\s+|$))?(?<features>.*)$"


def is_libsvm(start: str) -> bool:
    """Tell whether, in the text `start`, the first line with more than a label has this format."""
    lines = (line.partition("#")[0].strip() for line in start.split("\n"))
    first = next((line for line in lines if not re.fullmatch(r"[-+.,\d]*", line)), "")
    return bool(_FIRST_PAIR.match(first))


@dataclass(frozen=True, kw_only=True)
class LibsvmFile(TableFile):
    """A file in LIBSVM's format, whose lines hold more than its rows do."""

    #: Starts a pass over the lines as they were typed, comments and blank ones included.
    read_lines: Callable[[], Iterator[RowBatch]]


def open_libsvm(source: Source, options: ReadOptions) -> LibsvmFile:
    """Return the file as a table of the text columns `label` and `features`, without comments."""

    def read_lines() -> Iterator[RowBatch]:
        skipped = 0
        with source.open_text() as text:
            while block := source.next_block(text):
                typed = RowBatch.numbered(pl.DataFrame({"text": block.split("\n")[:-1]}), skipped)
                yield typed.filter(typed.lines > options.skip_rows)
                skipped += len(typed)

    def read(_: object) -> Iterator[RowBatch]:
        for typed in filter(len, read_lines()):
            texts = typed.cells["text"].str.replace("#.*", "").str.strip_chars()
            rows = RowBatch(texts.str.extract_groups(_LINE).struct.unnest(), typed.lines)
            _refuse_multi_label(rows, source.name)
            yield rows.filter((texts != "").to_numpy())

    headings = [LABEL_COLUMN, _FEATURES]
    return LibsvmFile(source.name, "LIBSVM", headings, read, options, read_lines=read_lines)


def _refuse_multi_label(rows: RowBatch, name: str) -> None:
    labels = rows.cells[LABEL_COLUMN]
    for row in labels.str.contains(",", literal=True).arg_true().head(1):
        raise InputError(
            f"{name}, line {rows.lines[row]}: {quote(labels[row])} is a list of labels, and "
            "multi-label files are not supported; make a file for each label, with 1 or -1 "
            "on every line"
        )


@dataclass(frozen=True)
class SparseLayout:
    """Maps a file's feature indices to matrix columns, as fixed by the training file.

    With `has_spare`, the matrix has one extra, last column. It is zero in training. In a test row
    it holds the Euclidean norm of the features whose indices are higher than any in training, so
    that distances and dot products with training rows come out as if every index had a column.
    """

    first_index: int
    n_columns: int
    has_spare: bool = True

    @classmethod
    def of_training(cls, by_index: Any) -> Self:
        """Return the layout for a training matrix from `parse_features`."""
        first_index = int(by_index.indices.min(initial=1))
        return cls(first_index, by_index.shape[1] - first_index + 1)

    @property
    def highest_index(self) -> int:
        """The highest feature index that has a column of its own."""
        return self.first_index + self.n_columns - self.has_spare - 1

    def arrange(self, by_index: Any, name: str) -> Any:
        """Turn a matrix from `parse_features` into the model's, of shape (n_rows, n_columns).

        `name` is the file's name, for messages.
        """
        if by_index.indices.min(initial=1) < self.first_index:
            raise InputError(f"{name} uses index 0, but the model's indices start at 1")
        end = self.highest_index + 1
        wide = _widen(by_index, end)
        known, higher = wide[:, self.first_index : end], wide[:, end:]
        if self.has_spare:
            higher_norm = np.sqrt(higher.power(2).sum(axis=1)).reshape(-1, 1)
            return sp.hstack([known, sp.csr_array(higher_norm)], format="csr")
        if higher.count_nonzero():
            raise InputError(f"{name} has indices above {end - 1}, the highest that the model has")
        return known


def parse_features(file: TableFile, batches: Iterable[RowBatch]) -> Any:
    """Return a CSR array of shape (n_rows, highest index + 1), with feature `i` in column `i`."""
    parts = [_parse_rows(file, rows) for rows in batches]
    width = max(part.shape[1] for part in parts)
    return sp.vstack([_widen(part, width) for part in parts], format="csr")


def _widen(matrix: Any, width: int) -> Any:
    """Pad a CSR array with empty columns up to `width`, without copying its data."""
    shape = (matrix.shape[0], max(width, matrix.shape[1]))
    return sp.csr_array((matrix.data, matrix.indices, matrix.indptr), shape)


def _parse_rows(file: TableFile, rows: RowBatch) -> Any:
    """Parse one batch, and name the line in an error."""
    texts = rows.cells[_FEATURES].to_list()
    try:
        return _parse_pairs(texts)
    except InputError:
        # scikit-learn does not say where it failed, so ask it again, line by line.
        for line, text in zip(rows.lines, texts, strict=True):
            try:
                _parse_pairs([text])
            except InputError as error:
                raise InputError(f"{file.name}, line {line}: {quote(text)}: {error}") from error
        raise


def _parse_pairs(texts: list[str]) -> Any:
    """Return a CSR array with one row for each text of `index:value` pairs."""
    from sklearn.datasets import load_svmlight_file  # Slow to import, and only needed here.

    too_high = f"an index is above the limit of {_MAX_INDEX:,}"
    data = "".join(f"0 {text}\n" for text in texts).encode()
    try:
        matrix = sp.csr_array(load_svmlight_file(io.BytesIO(data), zero_based=True)[0])
    except OverflowError as error:
        raise InputError(too_high) from error
    except ValueError as error:
        raise InputError(f"expected index:value pairs in rising order ({error})") from error
    if matrix.shape[1] > _MAX_INDEX + 1:
        raise InputError(too_high)
    if not np.isfinite(matrix.data).all():
        raise InputError("a value is not a finite number")
    matrix.indices, matrix.indptr = sp.safely_cast_index_arrays(matrix)
    return matrix
