"""Raw tables: column types, encoding and scaling."""

from localsvm._table.binned_targets import BinnedTargetEncoder
from localsvm._table.categories import CategoryCoder
from localsvm._table.cells import MISSING, UNSEEN, Cells, Numbers, Texts, is_missing
from localsvm._table.columns import Column, Kind, infer_column, infinity_error, read_numbers
from localsvm._table.encoder import TableEncoder
from localsvm._table.labels import match_labels, number_labels, read_labels
from localsvm._table.numeric import NumberCoder, SparseCoder
from localsvm._table.scaling import Mode, Scaling
from localsvm._table.schema import Schema
from localsvm._table.tables import (
    Table,
    TableInputMixin,
    count_rows,
    default_name,
    open_table,
    take_rows,
)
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
    "CategoryCoder",
    "Cells",
    "Column",
    "Kind",
    "Mode",
    "NumberCoder",
    "Numbers",
    "Scaling",
    "Schema",
    "SparseCoder",
    "Table",
    "TableEncoder",
    "TableInputMixin",
    "Texts",
    "count_rows",
    "default_name",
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
    "take_rows",
]
