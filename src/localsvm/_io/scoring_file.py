"""Reads a file for a fitted model: finds the model's columns and parses them as in training."""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray
from sklearn.base import is_regressor
from sklearn.utils import get_tags

from localsvm._estimators import describe
from localsvm._io.cell_parser import AS_TEXT, CellParser
from localsvm._io.headings import match_name, nearest_names
from localsvm._io.libsvm import LABEL_COLUMN, SparseLayout, parse_features
from localsvm._io.opening import open_file
from localsvm._io.table_file import CAST_ERRORS, RowBatch, TableFile, concat_batches
from localsvm._io.target_column import MISSING_LABELS, NumberReader, find_classes, label_text
from localsvm._messages import plural, quote_some, warn_of_data
from localsvm._read_options import ReadOptions
from localsvm._rule_svc import BaseRuleSVC, list_schemas
from localsvm._table import TextFormat, list_readings
from localsvm.errors import InputError

#: In `ScoringBatch.truth`, the codes for a missing label and for one unseen in training.
UNLABELLED, UNKNOWN_CLASS = -2, -1


class ScoringBatch(NamedTuple):
    """Consecutive rows of a file: raw, as the model's input, and their true targets."""

    rows: RowBatch
    #: What the model's `predict` takes.
    X: Any
    #: Shape (n_rows,). An index into the model's `classes_`, `UNLABELLED` or `UNKNOWN_CLASS`. For
    #: a regressor, the number or NaN.
    truth: NDArray[Any]


def adopt_formats(model: Any, formats: Mapping[str, TextFormat]) -> None:
    """Have a model fitted on a file's parsed columns read later text as that file's was."""
    schemas = list_schemas(model) if isinstance(model, BaseRuleSVC) else [describe(model).schema]
    for schema in filter(None, schemas):
        schema.adopt_formats(formats)


class ScoringData:
    """The rows of a file, parsed into the input that `model` takes.

    `path` may be an open `TableFile`, and `notes` are those from `load_model`. `target` names
    the column of true labels, by default the one in training if the file has it. `keep` names
    columns to copy to the output.
    """

    def __init__(
        self,
        path: str | Path | TableFile,
        model: Any,
        notes: Mapping[str, Any],
        options: ReadOptions | None = None,
        *,
        target: str | None = None,
        keep: Sequence[str] = (),
    ) -> None:
        self._model, self._schema = model, describe(model).schema
        # The notes are those of `TrainingData.notes`, and empty if Python saved the model.
        self._notes, self._trained_target = notes, notes.get("target")
        self._formats = self._model_formats()
        expected = [*self._formats, *keep, *filter(None, [target or self._trained_target])]
        options = options or ReadOptions()
        options = replace(options, missing=(*options.missing, *notes.get("missing", ())))
        if isinstance(path, TableFile):
            self.file = replace(path, options=options)
        else:
            encoding = ReadOptions(encoding=notes.get("encoding")).encoding  # Checks its name.
            self.file = open_file(path, options, expected, encoding)
        self._headerless_names = self._name_headerless_columns()
        trained_names = {column: name for name, column in self._headerless_names.items()}
        #: The output's name for each kept column of the file.
        self.keep = {column: trained_names.get(column, column) for column in map(self._find, keep)}
        self.target = self._find(target) if target else self._find_training_target()
        if self.file.format != "LIBSVM":
            self._feature_columns = self._locate_features()
            # A column that is matched by position may have no known kind. If the model has a
            # schema it is left as text, which cannot fail to parse; otherwise it must be a number.
            default = AS_TEXT if self._formats else TextFormat()
            formats = {
                column: self._formats.get(name, default) for name, column in self._feature_columns
            }
            self._converter = CellParser(self.file, formats)

    def batches(self) -> Iterator[ScoringBatch]:
        """Yield all rows in order. Each call starts from the top of the file."""
        is_sparse = self.file.format == "LIBSVM"
        numbers = None
        if is_regressor(self._model) and self.target:
            numbers = NumberReader(self.file, self.target, self._notes.get("target_mark"))
        for rows in self.file.batches({} if is_sparse else self._converter.hints(self.keep)):
            X = self._sparse_features(rows) if is_sparse else self._table_features(rows)
            yield ScoringBatch(rows, X, numbers.read(rows) if numbers else self._true_classes(rows))
        if numbers and numbers.words:
            warn_of_data(
                f"The scores leave out {plural(numbers.words.total(), 'row')} whose target is not "
                f"a number, such as {quote_some([*numbers.words][:3])}."
            )

    def labelled(self) -> tuple[Any, NDArray[Any]]:
        """Return `X` and `y` for the rows whose label the model knows, and warn of the others."""
        if self.target is None:
            raise InputError(f"Name the column of {self.file.name} that has labels with --target")
        features, truths = zip(*((batch.X, batch.truth) for batch in self.batches()), strict=True)
        truth, has_numbers = np.concatenate(truths), is_regressor(self._model)
        known = np.flatnonzero(~np.isnan(truth) if has_numbers else truth >= 0)
        if n_left_out := len(truth) - len(known):
            lacking = "a target" if has_numbers else "a label that the model knows"
            warn_of_data(f"Left out {plural(n_left_out, 'row')} without {lacking}.")
        y = truth[known] if has_numbers else self._model.classes_[truth[known]]
        return concat_batches(features)[known], y

    def _model_formats(self) -> dict[str, TextFormat]:
        """Return the format of each column that the model uses; empty for a plain matrix."""
        schema = self._schema
        if schema is None or schema.sparse:
            return dict.fromkeys(getattr(self._model, "feature_names_in_", []), TextFormat())
        columns = (schema[name] for name in schema.used)
        return {each.name: AS_TEXT if each.holds_words else each.format for each in columns}

    def _name_headerless_columns(self) -> dict[str, str]:
        """Map training's column names to those of a file without a header; otherwise empty.

        The number of columns tells whether the file has all of training's, all but the target, or
        only the features.
        """
        file, trained = self.file, self._notes.get("columns", [])
        names = list(getattr(self._model, "feature_names_in_", []))
        if not (file.options.no_header and names) or not file.is_free_form:
            return {}
        for choice in (trained, [name for name in trained if name != self._trained_target], names):
            if len(choice) == len(file.columns):
                return dict(zip(choice, file.columns, strict=True))
        raise InputError(
            f"{file.name} has {plural(len(file.columns), 'column')} and no header, but the model "
            f"was trained on {len(trained or names)}"
        )

    def _match(self, name: str) -> str | None:
        """Return the file's name for a column, or None."""
        if self._headerless_names:
            return self._headerless_names.get(match_name(name, self._headerless_names) or "")
        return match_name(name, self._columns)

    @cached_property
    def _columns(self) -> Collection[str]:
        return dict.fromkeys(self.file.columns)

    def _find(self, name: str) -> str:
        """Do as `_match`, but raise `InputError` if the file has no such column."""
        return self._match(name) or self.file.find(name)

    def _find_training_target(self) -> str | None:
        """Return the file's name for the column that was the target in training, or None."""
        if self.file.format == "LIBSVM":
            return LABEL_COLUMN
        target = self._trained_target
        return None if target is None or target in self._formats else self._match(target)

    def _locate_features(self) -> list[tuple[str, str]]:
        """Pair each of the model's column names with the file's name for that column."""
        found = {name: self._match(name) for name in self._formats}
        absent = [name for name, column in found.items() if column is None]
        if not hasattr(self._model, "feature_names_in_") and (absent or not found):
            return self._locate_by_position()
        pairs = [(name, column) for name, column in found.items() if column is not None]
        uses = Counter(column for _, column in pairs)
        absent += [name for name, column in pairs if uses[column] > 1 and name != column]
        if absent:
            raise self._absent_columns_error(
                absent, [name for name in self.file.columns if name not in uses]
            )
        # A repeated heading is ambiguous, unless the training file repeated it in the same way.
        heading_counts = Counter(heading.strip() for heading in self.file.headings)
        is_as_trained = self.file.columns == self._notes.get("columns")
        repeated = [
            name for name in uses if heading_counts[name] > 1 and f"{name}_2" not in self._formats
        ]
        if repeated and not is_as_trained:
            raise InputError(f"{self.file.name} has several columns named {quote_some(repeated)}")
        return pairs

    def _absent_columns_error(self, absent: list[str], unused: list[str]) -> InputError:
        if near := nearest_names(absent[0], unused):
            advice = f"; its nearest name is {quote_some(near[:1])}"
        elif len(absent) == len(self._formats):
            advice = f"; it has {quote_some(unused, 4)}. If that is data, pass --no-header"
        else:
            advice = ""
        return InputError(
            f"{self.file.name} lacks {quote_some(absent)}, which the model needs{advice}"
        )

    def _locate_by_position(self) -> list[tuple[str, str]]:
        """Do as `_locate_features`, for a model that was fitted without column names."""
        if self._notes.get("layout"):
            raise InputError(f"The model takes LIBSVM's format, and {self.file.name} is a table")
        n_features, columns = self._model.n_features_in_, self.file.columns
        numbered = [str(index) for index in range(len(columns))]
        if list_readings(columns, "number") and columns != numbered:
            raise InputError(f"{self.file.name} starts with numbers, not names; pass --no-header")
        columns = [name for name in columns if name != self.target]
        for others in (self.file.index_columns, self.keep):
            if len(columns) > n_features:
                columns = [name for name in columns if name not in others]
        if len(columns) != n_features:
            raise InputError(
                f"The model takes {plural(n_features, 'column')} by position, and {self.file.name} "
                f"has {len(columns)}; name the others with --target or --keep"
            )
        return [(f"x{index}", column) for index, column in enumerate(columns)]

    def _table_features(self, rows: RowBatch) -> Any:
        parsed = self._converter.convert(rows)
        frame = pl.DataFrame([parsed[column].alias(name) for name, column in self._feature_columns])
        if self._schema is None and not hasattr(self._model, "feature_names_in_"):
            try:
                return frame.cast(pl.Float64).to_numpy()
            except CAST_ERRORS as error:
                reason = str(error).splitlines()[0]
                raise InputError(
                    f"The model takes numbers, and {self.file.name} holds other values: {reason}"
                ) from error
        return frame

    def _sparse_features(self, rows: RowBatch) -> Any:
        if hasattr(self._model, "feature_names_in_"):
            raise InputError(f"{self.file.name} is in LIBSVM's format, but the model takes a table")
        layout = SparseLayout(1, self._model.n_features_in_, has_spare=False)
        if noted := self._notes.get("layout"):
            layout = SparseLayout(**noted)
        matrix = layout.arrange(parse_features(self.file, [rows]), self.file.name)
        # A scaler that centres or shifts its columns takes no sparse matrix.
        return matrix if get_tags(self._model).input_tags.sparse else matrix.toarray()

    def _true_classes(self, rows: RowBatch) -> NDArray[Any]:
        """Return the `ScoringBatch.truth` of these rows."""
        if self.target is None:
            return np.full(len(rows), np.nan if is_regressor(self._model) else UNLABELLED)
        text = label_text(rows.cells[self.target], [])
        labels = text.drop_nulls().unique().to_list()
        missing = {spelling.lower() for spelling in (*MISSING_LABELS, *self.file.options.missing)}
        indices = find_classes(labels, self._model.classes_)
        codes = [
            UNLABELLED if index < 0 and label.lower() in missing else index
            for label, index in zip(labels, indices, strict=True)
        ]
        truth = text.replace_strict(labels, codes, default=UNLABELLED, return_dtype=pl.Int64)
        return truth.to_numpy()
