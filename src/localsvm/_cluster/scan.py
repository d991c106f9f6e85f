"""The first pass over a training table: its columns, its classes and its fingerprint."""

import hashlib
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from localsvm._cluster.pieces import Pieces, cut_into_pieces
from localsvm._cluster.tasks import Tasks, task
from localsvm._io import (
    MAX_CLASSES,
    MISSING_LABELS,
    CellKind,
    CellParser,
    TableFile,
    choose_features,
    classes_from_counts,
    find_target,
    label_text,
    warn_of_unlabelled,
)
from localsvm._messages import plural, quote
from localsvm._read_options import ReadOptions
from localsvm._typing import Ints, Longs
from localsvm.errors import InputError


class Roles(NamedTuple):
    """How every piece is read, as the first one settles it."""

    columns: list[str]
    target: str
    target_type: pl.DataType
    no_label: list[str]
    kinds: dict[str, CellKind]
    left_out: dict[str, str]

    def read(self, file: TableFile, codes: dict[str, int]) -> Iterator[tuple[pl.DataFrame, Ints]]:
        """Batches of the rows whose label has a code, and those codes."""
        converter = CellParser(file, self.kinds)
        for rows in file.read({}):
            cells = rows.cells[self.target].cast(pl.String)
            # Only the distinct labels are tidied, for they are few.
            distinct = cells.drop_nulls().unique()
            numbers = [codes.get(text, -1) for text in label_text(distinct, self.no_label)]
            coded = cells.replace_strict(distinct, numbers, default=-1, return_dtype=pl.Int32)
            labels = coded.to_numpy()
            if (is_kept := labels >= 0).any():
                yield converter.convert(rows.filter(is_kept)), labels[is_kept]


@dataclass(frozen=True)
class TableScan:
    pieces: Pieces
    roles: Roles
    options: ReadOptions
    classes: NDArray[Any]
    counts: Longs
    #: Each spelling of a label, and its place in `classes`.
    codes: dict[str, int]
    n_unlabelled: int
    #: Of the cells in use and how they fall into pieces.
    digest: str

    @property
    def notes(self) -> dict[str, Any]:
        """As `TrainingData.notes`."""
        return {
            "target": self.roles.target,
            "missing": list(self.options.missing),
            "n_rows": int(self.counts.sum()),
            "left_out": self.roles.left_out,
            "columns": self.roles.columns,
        }


def scan_table(
    tasks: Tasks,
    data: Any,
    target: str | None,
    options: ReadOptions,
    drop: Sequence[str] = (),
    categorical: Sequence[str] = (),
) -> TableScan:
    pieces = cut_into_pieces(data, options)
    roles = _settle_roles(tasks, pieces, target, drop, categorical)
    found = tasks.run("Reading", (task(_count, roles, after=[file]) for file in pieces.files))
    totals: Counter[str | None] = sum((counts for counts, _ in found), Counter())
    typed = pl.Series(roles.target, list(totals), pl.String)
    labelled, unlabelled = Counter[str](), Counter[str | None]()
    for spelling, text in zip(totals, label_text(typed, roles.no_label), strict=True):
        if text is None:
            unlabelled[spelling] += totals[spelling]
        else:
            labelled[text] += totals[spelling]
    if not labelled:
        raise InputError(f"{pieces.name} has no label in column {quote(roles.target)}")
    warn_of_unlabelled(unlabelled.total(), pl.Series(list(unlabelled), dtype=pl.String))
    spellings, meanings = classes_from_counts(roles.target, labelled, roles.target_type)
    classes, places = np.unique(meanings, return_inverse=True)
    counts = np.bincount(places, [labelled[text] for text in spellings]).astype(np.int64)
    codes = dict(zip(spellings, places.tolist(), strict=True))
    digest = hashlib.sha256(b"".join(digest for _, digest in found)).hexdigest()
    return TableScan(pieces, roles, options, classes, counts, codes, unlabelled.total(), digest)


def _settle_roles(tasks: Tasks, pieces: Pieces, *wishes: Any) -> Roles:
    for file in pieces.files:
        [roles] = tasks.run("", [task(_find_roles, pieces.name, *wishes, after=[file])])
        if isinstance(roles, Roles):
            return roles
    raise InputError(f"{pieces.name} has no data rows")


def _find_roles(
    name: str, target: str | None, drop: Sequence[str], categorical: Sequence[str], file: TableFile
) -> Roles | None:
    if next(file.read({}), None) is None:
        return None
    file = replace(file, name=name)
    target, declared = find_target(file, target), [file.find(name) for name in categorical]
    kinds, left_out = choose_features(file, target, [file.find(name) for name in drop], declared)
    cells = file.first_batch.cells[target]
    label_text(cells.head(0), [])  # Refuses a type that cannot hold labels.
    no_label = [*([] if target in declared else MISSING_LABELS), *file.options.missing]
    return Roles(file.columns, target, cells.dtype, no_label, kinds, left_out)


def _count(roles: Roles, file: TableFile) -> tuple[Counter[str | None], bytes]:
    counts, digest = Counter[str | None](), hashlib.sha256()
    for rows in file.read({}):
        labels = rows.cells[roles.target].alias("label").value_counts()
        counts.update(dict(labels.cast({"label": pl.String}).iter_rows()))
        if len(counts) > 10 * MAX_CLASSES:
            raise InputError(
                f"Column {quote(roles.target)} has far more than the limit of "
                f"{plural(MAX_CLASSES, 'value')}; the target must hold classes, not amounts or "
                "identifiers"
            )
        used = pl.DataFrame([rows.cells[name] for name in (*roles.kinds, roles.target)])
        # A category's number depends on what the process has read before.
        digest.update(used.cast({pl.Categorical: pl.String}).hash_rows().to_numpy().tobytes())
    return counts, digest.digest()
