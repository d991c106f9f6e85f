"""Raw tables: column types, encoding and scaling."""

from localsvm._table.categories import CategoryEncoder
from localsvm._table.cells import MISSING, UNSEEN, Cells, NumberCells, TextCells, is_missing
from localsvm._table.columns import Column, ColumnKind, infer_column, infinity_error, read_numbers
from localsvm._table.compact import CompactColumns
from localsvm._table.encoder import TableEncoder, group_columns
from localsvm._table.labels import match_labels, number_labels, read_labels
from localsvm._table.names import default_name
from localsvm._table.numeric import NumberEncoder, SparseEncoder
from localsvm._table.scaling import Scaling, ScalingMode
from localsvm._table.schema import Schema
from localsvm._table.sparse_columns import stored_columns, take_columns
from localsvm._table.tables import (
    Table,
    TableInputMixin,
    count_rows,
    open_table,
    take_rows,
)
from localsvm._table.target_encoding import BinnedTargetEncoder
from localsvm._table.text import (
    is_missing_text,
    match_texts,
    parse_boolean,
    parse_date,
    parse_number,
)

__all__ = [
    "MISSING",
    "UNSEEN",
    "BinnedTargetEncoder",
    "CategoryEncoder",
    "Cells",
    "Column",
    "ColumnKind",
    "CompactColumns",
    "NumberCells",
    "NumberEncoder",
    "Scaling",
    "ScalingMode",
    "Schema",
    "SparseEncoder",
    "Table",
    "TableEncoder",
    "TableInputMixin",
    "TextCells",
    "count_rows",
    "default_name",
    "group_columns",
    "infer_column",
    "infinity_error",
    "is_missing",
    "is_missing_text",
    "match_labels",
    "match_texts",
    "number_labels",
    "open_table",
    "parse_boolean",
    "parse_date",
    "parse_number",
    "read_labels",
    "read_numbers",
    "stored_columns",
    "take_columns",
    "take_rows",
]
