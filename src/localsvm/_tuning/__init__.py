"""Chooses the encoding, the column weights and the settings of `LocalSVC`."""

from localsvm._tuning.evaluator import N_FOLDS, Targets, deal_rows
from localsvm._tuning.search import MOST_AUDIT_ROWS, Embedding, Tuned, tune_on_table

__all__ = [
    "MOST_AUDIT_ROWS",
    "N_FOLDS",
    "Embedding",
    "Targets",
    "Tuned",
    "deal_rows",
    "tune_on_table",
]
