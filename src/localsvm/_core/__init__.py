"""What every estimator is built from: data, local models, calibration and scores."""

from localsvm._core.arguments import check_arguments, check_coverage
from localsvm._core.boosting import BoostedTrees, Booster, are_trees_parallel, count_common_outputs
from localsvm._core.calibration import (
    MAX_SLOPE,
    MIN_SLOPE,
    count_effective_rows,
    fit_slope,
    fit_softmax,
    platt_smoothing,
)
from localsvm._core.classification import (
    Classification,
    export_labels,
    plain_classes,
    sampling_rates,
    weigh_classes,
)
from localsvm._core.climbing import climb
from localsvm._core.cover_choice import MAX_BALL_COLUMNS, choose_cover, resolve_cover
from localsvm._core.dataset import Dataset, add_up, ball_metric, neighbor_metric
from localsvm._core.fitting import LocalFit, fit_local_models, fit_on_cover, train_hinge
from localsvm._core.given import Precomputed, given_queries, given_training, own_values
from localsvm._core.global_svm import has_global_model
from localsvm._core.held_out import CALIBRATION_FOLDS, HeldOutScores
from localsvm._core.intervals import ConformalIntervals, Surroundings
from localsvm._core.landmarks import LandmarkModel
from localsvm._core.layout import GIVEN_LAYOUT, LARGEST_VALUE, Layout
from localsvm._core.linear_model import fit_linear_model
from localsvm._core.loading import Loading
from localsvm._core.local_cv import (
    fold_inner_rows,
    fold_owned_rows,
    held_out_samples,
    hold_out_by_fold,
    join_folds,
    leave_one_out,
    nearest_among,
    score_held_out,
)
from localsvm._core.metrics import (
    accuracy,
    auc,
    average_precision,
    balanced_accuracy,
    brier_losses,
    log_losses,
    mean_auc,
    rarer_class,
    regression_scores,
)
from localsvm._core.one_class import fit_one_class
from localsvm._core.params import (
    ALL_ROWS,
    MAX_PAIRED_CLASSES,
    REGRESSION_COVERAGE,
    CoverKind,
    KernelArgument,
    LocalModelParams,
    Loss,
    first_size,
    is_given,
)
from localsvm._core.predictor import (
    BallPredictor,
    CellPredictor,
    GlobalModel,
    LinearModel,
    LocalPredictor,
    NeighborStore,
)
from localsvm._core.regression import Regression, TargetScaling, list_target_scalings
from localsvm._core.score_model import (
    IntervalMixin,
    ScoreClassifier,
    ScoreModel,
    ScoreRegressor,
    TaskOfEstimatorMixin,
    log_odds,
    predict_with_intervals,
)
from localsvm._core.shapley import shapley_values
from localsvm._core.size_check import SVMPlan
from localsvm._core.stages import (
    STAGE_KINDS,
    Calibration,
    KernelModels,
    LocalLoss,
    StageKind,
    StageModel,
    Stages,
    StageScores,
    UnseenScores,
    by_stage,
    count_slopes,
    describe_stages,
    expected_labels,
    score_unseen,
)
from localsvm._core.support_vectors import SupportVectors, support_by_class
from localsvm._core.svm import fit_svm, plan_from_sample
from localsvm._core.targets import encode_targets, read_targets
from localsvm._core.task import Targets, Task, count_outputs
from localsvm._core.testable import make_testable
from localsvm._core.thresholds import (
    Costs,
    Threshold,
    ThresholdClassifier,
    final_estimator,
    split_threshold,
    wrapped_model,
)
