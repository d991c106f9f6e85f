"""One thin file for each public classifier."""

from localsvm._estimators.falk import FaLKSVC, count_votes
from localsvm._estimators.grid_search import LocalGridSearchCV
from localsvm._estimators.knn import KernelKNeighborsClassifier
from localsvm._estimators.knnsvm import KNNSVC
from localsvm._estimators.local_svc import LocalSVC, name_stage, rank_importances
from localsvm._estimators.neighborhoods import count_training_rows, deciding_rows
from localsvm._estimators.ripper import RipperClassifier, evaluate_ripper, fit_ripper, ripper_schema

__all__ = [
    "KNNSVC",
    "FaLKSVC",
    "KernelKNeighborsClassifier",
    "LocalGridSearchCV",
    "LocalSVC",
    "RipperClassifier",
    "count_training_rows",
    "count_votes",
    "deciding_rows",
    "evaluate_ripper",
    "fit_ripper",
    "name_stage",
    "rank_importances",
    "ripper_schema",
]
