"""Raw tables: column types, encoding and scaling."""

from localsvm._table.cells import MISSING, UNSEEN
from localsvm._table.columns import Column, Kind
from localsvm._table.encoder import TableEncoder
from localsvm._table.labels import read_labels
from localsvm._table.schema import Schema
from localsvm._table.tables import count_rows, take_rows

__all__ = [
    "MISSING",
    "UNSEEN",
    "Column",
    "Kind",
    "Schema",
    "TableEncoder",
    "count_rows",
    "read_labels",
    "take_rows",
]
