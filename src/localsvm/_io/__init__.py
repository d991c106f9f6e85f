"""Reads and writes data files.

`open_file` detects a file's format and returns a `TableFile`, which yields raw rows in batches. A
`Converter` parses those into numbers, dates and text. `read_training` does both to give `X` and
`y`; `ScoringData` does both for a fitted model, and `predict_batches` and `write_table` turn its
batches into an output file. A file with bad content raises `InputError`.
"""

from localsvm._io.cells import CellKind, Converter
from localsvm._io.formats import open_file, read_rule_text
from localsvm._io.labels import MAX_CLASSES, NO_LABEL, find_classes, label_text, spell_classes
from localsvm._io.libsvm_conventions import cross_validate, label_order, predict_by_votes
from localsvm._io.names import fold, name_columns
from localsvm._io.predictions import (
    UNSEEN_WARNING,
    Columns,
    PredictionCounts,
    check_proba,
    predict_batches,
)
from localsvm._io.scoring import ScoringData, find_schema, load_classifier
from localsvm._io.table_file import RowBatch, TableFile, stack
from localsvm._io.training import (
    TrainingData,
    choose_features,
    find_target,
    read_sparse,
    read_training,
    warn_of_unlabelled,
)
from localsvm._io.writers import (
    check_output,
    check_table_output,
    copy_rows,
    open_output,
    write_table,
)

__all__ = [
    "MAX_CLASSES",
    "NO_LABEL",
    "UNSEEN_WARNING",
    "CellKind",
    "Columns",
    "Converter",
    "PredictionCounts",
    "RowBatch",
    "ScoringData",
    "TableFile",
    "TrainingData",
    "check_output",
    "check_proba",
    "check_table_output",
    "choose_features",
    "copy_rows",
    "cross_validate",
    "find_classes",
    "find_schema",
    "find_target",
    "fold",
    "label_order",
    "label_text",
    "load_classifier",
    "name_columns",
    "open_file",
    "open_output",
    "predict_batches",
    "predict_by_votes",
    "read_rule_text",
    "read_sparse",
    "read_training",
    "spell_classes",
    "stack",
    "warn_of_unlabelled",
    "write_table",
]
