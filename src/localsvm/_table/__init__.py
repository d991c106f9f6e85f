"""Raw tables: parsing, column types, encoding and scaling, and which rows are held out."""

from localsvm._table.calendars import Cycle
from localsvm._table.categories import CategoryEncoder
from localsvm._table.cells import (
    MISSING,
    UNSEEN,
    Cells,
    NumberCells,
    TextCells,
    as_texts,
    from_polars,
    is_missing,
)
from localsvm._table.codes import CodeEncoder
from localsvm._table.columns import Column, count_texts, infer_columns, read_numbers
from localsvm._table.copies import find_copies, has_near_twin, number_rows, repeats_by_chance
from localsvm._table.dates import DATE_ORDERS, parse_iso_date
from localsvm._table.encoder import (
    TableEncoder,
    export_encoding,
    export_unknown_cells,
    group_columns,
    weigh_unknown_cells,
)
from localsvm._table.formats import (
    CellError,
    ColumnKind,
    TextFormat,
    choose_marks,
    choose_reading,
    guess_readings,
    list_conventions,
    list_readings,
    looks_grouped,
    prove_convention,
    rests_on_lists,
    warn_of_doubts,
)
from localsvm._table.free_text import N_BUCKETS
from localsvm._table.graph_table import GraphInput, GraphTable
from localsvm._table.grouping import (
    NEGLIGIBLE_COPIES,
    Grouping,
    as_column_name,
    fit_grouped,
    read_grouping,
    route_grouping,
)
from localsvm._table.keys import (
    Fingerprint,
    bucket_keys,
    column_keys,
    export_keys,
    find_keys,
    row_keys,
    table_keys,
)
from localsvm._table.labels import (
    are_plain_numbers,
    has_fractions,
    match_labels,
    number_labels,
    quantile_bins,
    read_labels,
    read_numeric_target,
    spell_fractions,
)
from localsvm._table.numeric import NumberEncoder, Scaling, ScalingMode, SparseEncoder
from localsvm._table.parsing import (
    AMBIGUOUS_NUMBER,
    BOOLEAN_WORDS,
    DECIMAL_MARKS,
    LONG_INTEGER,
    MISSING_WORDS,
    StoredNumber,
    is_missing_text,
    parse_boolean,
    parse_number,
    parse_plain_number,
)
from localsvm._table.schema import Schema, warn_of_unknown
from localsvm._table.screening import GROUP, TREND, has_identifier_name
from localsvm._table.sparse_columns import CompactColumns, stored_columns, take_columns
from localsvm._table.splits import Fold, Splitter
from localsvm._table.tables import (
    GroupedFitMixin,
    Table,
    TableInputMixin,
    count_rows,
    drop_column,
    has_no_rows,
    open_table,
    take_rows,
)
from localsvm._table.target_encoding import BinnedTargetEncoder
from localsvm._table.text import default_name, match_texts, tidy
from localsvm._table.text_encoder import TextEncoder
from localsvm._table.training_table import (
    TrainingTable,
    group_by_dropped,
    group_later_table,
    warn_of_left_out,
)
from localsvm._table.usual_values import N_MARKS, Move, UsualValues, find_moves
