"""Fits `LocalSVC`'s stages on a raw table, and chooses its encoding, metric and settings."""

from localsvm._tuning.contributions import Explainer, choose_background
from localsvm._tuning.copy_labels import CopyLabels
from localsvm._tuning.embedding import Embedding
from localsvm._tuning.leaks import find_leaks
from localsvm._tuning.policy import MANY_CLASSES
from localsvm._tuning.reasons import MAX_REASONS, Reason, list_reasons
from localsvm._tuning.settings import Request, Settings, fixed_params
from localsvm._tuning.stage_fitting import (
    BASE_PARAMS,
    MIN_LANDMARKS,
    FoldTrees,
    KernelStage,
    LoadedFold,
    LocalStage,
    Stage,
    TrainingSet,
    fit_on_rows,
    global_params,
)
from localsvm._tuning.staged_fit import StagedFit, fit_stages, learn_embedding
