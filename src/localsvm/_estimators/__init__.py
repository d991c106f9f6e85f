"""One thin file for each public classifier and regressor."""

from localsvm._estimators.description import Description, can_predict, describe
from localsvm._estimators.export import to_onnx
from localsvm._estimators.falk import BaseFaLK
from localsvm._estimators.falk_svc import (
    FaLKSVC,
    count_votes,
    unweighted_calibration,
    unweighted_proba,
)
from localsvm._estimators.falk_svr import FaLKSVR
from localsvm._estimators.grid_search import LocalGridSearchCV
from localsvm._estimators.knn import KernelKNeighborsClassifier
from localsvm._estimators.knnsvm import KNNSVC
from localsvm._estimators.local_svc import LocalSVC, unseen_scores, without_copies
from localsvm._estimators.local_svr import LocalSVR
from localsvm._estimators.matrix_model import matrix_keys
from localsvm._estimators.neighborhoods import count_training_rows, deciding_rows
from localsvm._estimators.one_class import OneClassSVM
from localsvm._estimators.ripper_classifier import (
    RipperClassifier,
    evaluate_ripper,
    fit_ripper,
    ripper_schema,
    weigh_rule_classes,
)
from localsvm._estimators.staged import StagedModel, name_stage, rank_importances, validation_score
