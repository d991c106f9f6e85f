"""Reads a file for training: which columns are read, what for, and in what format."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass, field, replace
from datetime import date, timedelta
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from localsvm._io.cell_parser import AS_CATEGORIES, AS_TEXT, CellParser, find_padded_columns
from localsvm._io.libsvm import LABEL_COLUMN, SparseLayout, parse_features
from localsvm._io.opening import open_file
from localsvm._io.table_file import DtypeHints, RowBatch, TableFile, is_text
from localsvm._io.target_column import (
    NumberReader,
    TaskChoice,
    check_unlabelled,
    label_text,
    list_missing_labels,
    to_class_labels,
)
from localsvm._messages import argument, plural, quote, quote_some, warn_of_data
from localsvm._read_options import ReadOptions
from localsvm._table import (
    TextFormat,
    group_by_dropped,
    has_identifier_name,
    take_rows,
)
from localsvm.errors import InputError

# The years 1990 to 2039. Few amounts keep to so narrow a range over this many values and rows.
_SERIAL_DAYS, _MIN_SERIAL_DAYS, _SAMPLE_ROWS = (32_874, 51_135), 10, 1000


class ColumnChoices(NamedTuple):
    """The columns that the user names, beside the target."""

    drop: Sequence[str] = ()
    categorical: Sequence[str] = ()
    use: Sequence[str] = ()
    group: str | None = None
    time: str | None = None


class Features(NamedTuple):
    """The columns to read. All names are in the file's spelling."""

    names: list[str]
    choices: ColumnChoices
    #: The reason, by name, for each column that is no feature, but for the target and the group.
    left_out: dict[str, str]

    @property
    def identifiers(self) -> list[str]:
        """The dropped columns that may group the rows, which stay related without their ID."""
        drop, _, _, group, time = self.choices
        names = (name for name in drop if name != time and has_identifier_name(name))
        return [*dict.fromkeys(names)] if group is None else []

    def split_off_grouping(self, X: pl.DataFrame) -> tuple[pl.DataFrame, dict[str, Any]]:
        """Return the table to fit, and `groups` and `time` as far as there are any.

        `X` holds the columns that are read, and the cells of `identifiers`.
        """
        drop, _, _, group, time = self.choices
        roles: dict[str, Any] = {"groups": group, "time": time}
        if self.identifiers and (found := group_by_dropped(X[self.identifiers])).matters:
            roles["groups"] = pl.Series(found.group_name, found.groups)
        X = X.drop(self.identifiers)
        if time is not None and time in drop:
            X, roles["time"] = X.drop(time), X[time]
        return X, {role: value for role, value in roles.items() if value is not None}


def choose_features(file: TableFile, target: str | None, given: ColumnChoices) -> Features:
    """Find the user's columns in the file. `target` is in the file's spelling already."""
    drop, declared, use = ([file.find(name) for name in names] for names in given[:3])
    group, time = (None if name is None else file.find(name) for name in given[3:])
    if target is not None and target in drop:
        raise InputError(f"{quote(target)} is the target, and cannot be dropped")
    if target is not None and target in (group, time, *use):
        raise InputError(f"{quote(target)} is the target, so it can have no other role")
    if both := [name for name in use if name in drop]:
        raise InputError(f"{quote(both[0])} cannot be both used and dropped")
    if group not in (None, time, *use):
        declared.append(str(group))  # As floats, long identifiers would merge.
    left_out = {name: "dropped" for name in drop if name != group or name == time}
    reasons = dict.fromkeys(file.index_columns, "saved index")
    reasons |= dict.fromkeys(file.nameless_columns, "no name")
    for name in file.columns:
        if name in reasons and name not in (target, group, time, *use, *drop):
            left_out[name] = reasons[name]
            _warn_of_left_out(file.first_batch.cells[name], left_out[name])
    names = [
        name for name in file.columns if name != target and (name == time or name not in left_out)
    ]
    if not names:
        hint = f", split at {file.delimiter!r}" if file.delimiter else ""
        beside = "" if target is None else f" beside {quote(target)}"
        raise InputError(f"{file.name}{hint} has no column to learn from{beside}")
    return Features(names, ColumnChoices(drop, declared, use, group, time), left_out)


def read_features(
    file: TableFile, features: Features, read: Callable[[DtypeHints], Iterable[RowBatch]]
) -> tuple[pl.DataFrame, dict[str, TextFormat]]:
    """Return the columns, and how each was read. `read` makes one pass over the wanted rows.

    Plain numbers are cast batch by batch. Any other text is judged whole, as a frame's is.
    """
    first, formats = file.first_batch, dict.fromkeys(features.names, TextFormat(signs=""))
    for name, dtype in first.cells.schema.items():
        is_declared = name in features.choices.categorical or dtype in (pl.Categorical, pl.Enum)
        if is_declared and name in formats:
            formats[name] = AS_CATEGORIES
    parser = CellParser(file, formats)  # The others are numbers, until it infers more.
    first_plain = parser.cast_plain(first, find_padded_columns(first.cells))
    others = set(features.names) - first_plain.keys()
    floats = [first.cells[name] for name, values in first_plain.items() if values.dtype.is_float()]
    parts, late = [], set[str]()
    for rows in read(parser.hints(others | _find_possible_versions(pl.DataFrame(floats)))):
        plain = first_plain
        if rows is not first:
            numbers = pl.DataFrame([rows.cells[name] for name in first_plain])
            plain = parser.cast_plain(rows, others | find_padded_columns(numbers))
        late |= set(features.names) - others - plain.keys()
        parts.append(rows.with_cells(plain.get(n, rows.cells[n]) for n in features.names))
    whole = RowBatch.concat(parts)
    columns = {name: whole.cells[name] for name in features.names}
    if late:  # Their earlier batches were cast, and have lost their spelling.
        wanted = (rows.filter(np.isin(rows.lines, whole.lines)) for rows in file.batches())
        columns |= pl.concat(pl.DataFrame([r.cells[n] for n in late]) for r in wanted).to_dict()
    whole = whole.with_cells(columns.values())
    for name in filter((others | late).__contains__, features.names):
        columns[name] = parser.infer(whole, name)
    for cells in columns.values() if file.is_free_form else ():
        _warn_of_serial_dates(cells)
    return pl.DataFrame(columns), parser.formats


def infer_formats(file: TableFile, features: Features) -> dict[str, TextFormat]:
    """Return how to read each column, as far as the first batch tells."""
    first = file.first_batch
    X, formats = read_features(file, features, lambda _: [first])
    for cells in X:
        if cells.dtype.is_numeric() and not cells.count() and is_text(first.cells[cells.name]):
            formats[cells.name] = AS_TEXT  # Empty so far. Text cannot fail to parse.
    return formats


def _find_possible_versions(cells: pl.DataFrame) -> set[str]:
    """Name the text columns that start with no amount, such as 1.05 or 1.125."""
    has_amount = pl.col(pl.String).str.contains(r"\.(0[0-9]|[0-9]{3})").any()
    return {flag.name for flag in cells.head(_SAMPLE_ROWS).select(~has_amount) if flag.item()}


def _warn_of_serial_dates(cells: pl.Series) -> None:
    """Warn of whole numbers that all fall among recent dates, as a spreadsheet counts days."""
    if not cells.dtype.is_integer():
        return
    days = cells.head(_SAMPLE_ROWS).drop_nulls().cast(pl.Int64)
    if days.is_between(*_SERIAL_DAYS).all() and days.n_unique() >= _MIN_SERIAL_DAYS:
        warn_of_data(
            f"Column {quote(cells.name)} is read as numbers, but may hold a spreadsheet's dates: "
            f"{days[0]} would be {date(1899, 12, 30) + timedelta(days[0])}. If so, format it as "
            "dates and save the file again."
        )


def _warn_of_left_out(cells: pl.Series, reason: str) -> None:
    if cells.null_count() < len(cells):
        warn_of_data(
            f"Left out the column {quote(cells.name)} ({reason}). To learn from it anyway, pass "
            f"{argument('use_columns', [cells.name])}."
        )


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
