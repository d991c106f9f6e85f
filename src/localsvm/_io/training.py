"""Reads a labelled data file into `X` and `y` for training."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from localsvm._io.features import ColumnChoices, choose_features, read_features
from localsvm._io.formats import open_file
from localsvm._io.labels import check_unlabelled, label_text, list_missing_labels, to_class_labels
from localsvm._io.libsvm import LABEL_COLUMN, SparseLayout, parse_features
from localsvm._io.numeric_target import NumberReader, TaskChoice
from localsvm._io.table_file import DtypeHints, RowBatch, TableFile
from localsvm._messages import argument, plural, quote, quote_some
from localsvm._read_options import ReadOptions
from localsvm._table import TextFormat, take_rows, warn_of_data
from localsvm.errors import InputError


@dataclass(frozen=True)
class TrainingData:
    """The labelled rows of a file."""

    file: TableFile
    target: str
    #: Shape (n_rows, n_features). A Polars frame, or a CSR array for LIBSVM's format.
    X: Any
    #: Shape (n_rows,).
    y: NDArray[Any]
    #: Each row's line in the file; see `RowBatch.lines`.
    lines: NDArray[np.int64]
    n_unlabelled: int
    #: Whether `y` holds numbers to predict, and not classes.
    is_regression: bool
    #: The decimal mark of a regression's target, if any cell had one.
    target_mark: str | None
    #: The reason, by name, for each column that is not in `X`.
    left_out: dict[str, str] = field(default_factory=dict)
    #: Only for LIBSVM's format.
    layout: SparseLayout | None = None
    #: How each column's text was read.
    formats: dict[str, TextFormat] = field(default_factory=dict)
    #: The arguments `groups` and `time` for a fit, as far as they are given.
    roles: dict[str, Any] = field(default_factory=dict)
    #: The argument `use_columns`.
    use: Sequence[str] = ()

    @property
    def notes(self) -> dict[str, Any]:
        """What a model file should keep, so that later files are read as this one was."""
        notes = {
            "target": self.target,
            "missing": list(self.file.options.missing),
            "n_rows": len(self.y),
            "left_out": self.left_out,
        }
        if self.target_mark:
            notes["target_mark"] = self.target_mark
        if self.file.legacy_encoding:
            notes["encoding"] = self.file.legacy_encoding
        if self.layout:
            return notes | {"layout": asdict(self.layout)}
        return notes | {"columns": self.file.columns}

    def cells(self, columns: Sequence[str]) -> pl.DataFrame:
        """Return the raw cells of these columns, with one row for each row of `X`."""
        names = [self.file.find(column) for column in columns]
        labelled = (rows.filter(np.isin(rows.lines, self.lines)) for rows in self.file.batches())
        return pl.concat(pl.DataFrame([rows.cells[name] for name in names]) for rows in labelled)


def read_training(
    path: str | Path,
    target: str | None = None,
    options: ReadOptions | None = None,
    choices: ColumnChoices = ColumnChoices(),  # noqa: B008
    task: TaskChoice = "classification",
) -> TrainingData:
    """Read a whole file into features and labels, leaving out rows without a label.

    LIBSVM and ARFF files need no `target`.
    """
    file = open_file(path, options, [target] if target else [])
    if file.format == "LIBSVM":
        if any(choices):
            raise InputError(f"{file.name} is in LIBSVM's format, and has no columns to name")
        return read_libsvm(file, task)
    target = find_target(file, target)
    features = choose_features(file, target, choices)
    is_categorical = target in features.choices.categorical
    labels = _LabelCollector(file, target, settle_task(task, is_categorical), is_categorical)
    X, formats = read_features(file, features, labels.labelled_batches)
    data = labels.finish(X)
    X = data.X.hstack(data.cells(features.identifiers)) if features.identifiers else data.X
    X, roles = features.split_off_grouping(X)
    left_out, use = features.left_out, features.choices.use
    return replace(data, X=X, left_out=left_out, formats=formats, roles=roles, use=use)


def read_libsvm(file: TableFile, task: TaskChoice) -> TrainingData:
    """Do as `read_training`, for an open file in LIBSVM's format."""
    labels = _LabelCollector(file, LABEL_COLUMN, task, is_categorical=False)
    by_index = parse_features(file, labels.labelled_batches())
    layout = SparseLayout.of_training(by_index)
    X = layout.arrange(by_index, file.name)
    return replace(labels.finish(X), layout=layout)


def settle_task(task: TaskChoice, is_categorical: bool) -> TaskChoice:
    """A target that is declared categorical holds classes."""
    if is_categorical and task == "regression":
        raise InputError("The target cannot be both categorical and that of a regression")
    return "classification" if is_categorical else task


def find_target(file: TableFile, target: str | None) -> str:
    """Return the file's name for the column `target`, which for ARFF defaults to the last."""
    if target is None and file.format == "ARFF":
        return file.columns[-1]
    if target is None:
        raise InputError(
            f"Name the column to predict with {argument('target')}; {file.name} has "
            f"{quote_some(file.columns)}"
        )
    name = file.find(target)
    if [heading.strip() for heading in file.headings].count(name) > 1:
        raise InputError(f"{file.name} has several columns named {quote(name)}")
    return name


class _LabelCollector:
    """Collects the labels during the same pass over the file that parses the features.

    With `is_categorical`, spellings such as "NA" are classes.
    """

    def __init__(
        self, file: TableFile, target: str, task: TaskChoice, is_categorical: bool
    ) -> None:
        self.file, self.target, self._task = file, target, task
        self._missing = list_missing_labels(file, is_categorical)
        self._labelled: list[RowBatch] = []
        self._unlabelled: list[pl.Series] = []

    def labelled_batches(self, hints: DtypeHints | None = None) -> Iterator[RowBatch]:
        """Yield each batch without its unlabelled rows, and record its labels."""
        for rows in self.file.batches(hints):
            cells = rows.cells[self.target]
            is_labelled = label_text(cells, self._missing).is_not_null()
            labelled = rows.filter(is_labelled.to_numpy())
            self._labelled.append(labelled.with_cells([labelled.cells[self.target]]))
            self._unlabelled.append(cells.filter(~is_labelled))
            yield labelled

    def finish(self, X: Any) -> TrainingData:
        """Pair the labels with `X`, which holds the rows that were yielded."""
        rows, left_out = RowBatch.concat(self._labelled), pl.concat(self._unlabelled)
        cells, numbers = rows.cells[self.target], NumberReader(self.file, self.target)
        lines, mark = rows.lines, None
        if is_regression := len(rows) > 0 and numbers.is_regression(rows, self._task):
            y, mark = numbers.read_strictly(rows), numbers.mark
            if (is_word := np.isnan(y)).any():  # Such as "unknown", in place of a number.
                left_out.append(cells.filter(is_word))
                X, y, lines = (take_rows(each, ~is_word) for each in (X, y, lines))
        else:
            y = to_class_labels(label_text(cells, []), cells.dtype, self._task == "auto")
            check_unlabelled(left_out, y, self.file.options.missing)
        if not len(y):
            raise InputError(f"{self.file.name} has no label in column {quote(self.target)}")
        warn_of_unlabelled(len(left_out), left_out, is_regression)
        return TrainingData(self.file, self.target, X, y, lines, len(left_out), is_regression, mark)


def warn_of_unlabelled(n_rows: int, cells: pl.Series, is_regression: bool) -> None:
    """Warn that `n_rows` rows were left out, if any; `cells` are their raw target values."""
    if not n_rows:
        return
    spellings = sorted(label_text(cells, []).drop_nulls().unique())
    message = (
        f"Left out {plural(n_rows, 'row')} without a {'target' if is_regression else 'label'}."
    )
    if spellings and is_regression:
        message += f" In place of a number, they hold {quote_some(spellings)}."
    elif spellings:
        message += f" If {quote_some(spellings)} is a class, name the target with "
        message += f"{argument('categorical')}."
    warn_of_data(message)
