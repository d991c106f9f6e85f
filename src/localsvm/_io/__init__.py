"""Reads and writes data files.

`open_file` detects a file's format and returns a `TableFile`, which yields raw rows in batches. A
`CellParser` parses those into numbers, dates and text. `read_training` does both to give `X` and
`y`; `ScoringData` does both for a fitted model, and `predict_batches` and `write_table` turn its
batches into an output file. A file with bad content raises `InputError`.
"""

from localsvm._io.cell_parser import CellParser
from localsvm._io.headings import match_name, name_columns
from localsvm._io.libsvm_conventions import (
    label_order,
    libsvm_cv_accuracy,
    libsvm_cv_predict,
    libsvm_regression_scores,
    libsvm_sigma,
    predict_by_votes,
)
from localsvm._io.opening import open_file, read_rule_text
from localsvm._io.parquet import ParquetTable, RowGroups
from localsvm._io.parquet_folder import find_parquet_files
from localsvm._io.predictions import (
    ExtraColumns,
    PredictionCounts,
    RunningScores,
    ThresholdCounts,
    check_outputs,
    predict_batches,
    start_scores,
)
from localsvm._io.reader import read_table
from localsvm._io.scoring_file import ScoringData, adopt_formats
from localsvm._io.table_file import RowBatch, TableFile, concat_batches
from localsvm._io.target_column import (
    FEW_CLASSES,
    MAX_CLASSES,
    REGRESSION_HINT,
    NumberReader,
    TargetSummary,
    TaskChoice,
    classes_from_counts,
    find_classes,
    label_text,
    list_missing_labels,
)
from localsvm._io.training_file import (
    ColumnChoices,
    Features,
    TrainingData,
    choose_features,
    find_target,
    infer_formats,
    read_libsvm,
    read_training,
    settle_task,
    warn_of_unlabelled,
)
from localsvm._io.writers import (
    check_output,
    check_table_output,
    copy_rows,
    open_output,
    write_table,
)
