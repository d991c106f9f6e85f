"""What every estimator is built from: data, splits, local models, calibration and scores."""

from localsvm._core.arguments import check_arguments
from localsvm._core.calibration import GENTLEST, STEEPEST, Calibration, fit_softmax
from localsvm._core.dataset import Dataset, add_up, weigh_classes, weigh_labels
from localsvm._core.fitting import ALL_ROWS, Recipe, Trainer
from localsvm._core.layout import Layout
from localsvm._core.neighbor_store import NeighborStore
from localsvm._core.params import cell_variance, make_kernel, make_settings
from localsvm._core.predictor import LocalPredictor
from localsvm._core.ridge import radial_values, squared_distances
from localsvm._core.splits import fold_inner_rows, fold_owned_rows, hold_out_queries, scored_samples
from localsvm._core.state import read_floats, read_indices, require

__all__ = [
    "ALL_ROWS",
    "GENTLEST",
    "STEEPEST",
    "Calibration",
    "Dataset",
    "Layout",
    "LocalPredictor",
    "NeighborStore",
    "Recipe",
    "Trainer",
    "add_up",
    "cell_variance",
    "check_arguments",
    "fit_softmax",
    "fold_inner_rows",
    "fold_owned_rows",
    "hold_out_queries",
    "make_kernel",
    "make_settings",
    "radial_values",
    "read_floats",
    "read_indices",
    "require",
    "scored_samples",
    "squared_distances",
    "weigh_classes",
    "weigh_labels",
]
