"""Chooses the encoding, the column weights and the settings of `LocalSVC`."""

from localsvm._tuning.embedding import Embedding
from localsvm._tuning.table_search import TuningResult, fixed_params, tune_on_table
from localsvm._tuning.tuner import BASE_PARAMS

__all__ = ["BASE_PARAMS", "Embedding", "TuningResult", "fixed_params", "tune_on_table"]
