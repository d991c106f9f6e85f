"""One thin file for each public classifier."""

from localsvm._estimators.base import fit_slope, hold_out
from localsvm._estimators.falk import FaLKSVC, calibration_trials
from localsvm._estimators.grid_search import LocalGridSearchCV
from localsvm._estimators.knn import KernelKNeighborsClassifier
from localsvm._estimators.knnsvm import KNNSVC
from localsvm._estimators.local_svc import LocalSVC, choose_audit, log_odds, read_targets
from localsvm._estimators.ripper import RipperClassifier

__all__ = [
    "KNNSVC",
    "FaLKSVC",
    "KernelKNeighborsClassifier",
    "LocalGridSearchCV",
    "LocalSVC",
    "RipperClassifier",
    "calibration_trials",
    "choose_audit",
    "fit_slope",
    "hold_out",
    "log_odds",
    "read_targets",
]
