"""Compiled loops: kernels, solvers, indexes, and the threads that run them.

A *row* is a line of the feature matrix (`Rows`), and a *sample* is a row with a label and a weight
(`Samples`). A *model* is trained on one list of samples, usually a neighbourhood, and consists of
one or more *machines*, which are binary SVMs. Array shapes stand in parentheses.
"""

from localsvm._engine.balls import count_inner, cover_with_balls
from localsvm._engine.block import NO_ORIGIN
from localsvm._engine.cells import MIN_BLEND, OVERLAP, blend_cells, cover_with_cells, mean_rows
from localsvm._engine.centers import find_nearest_centers
from localsvm._engine.conditions import (
    AT_LEAST,
    AT_MOST,
    BLOCK,
    EQUAL,
    MISSING,
    PRESENT,
    Bins,
    Histogram,
    find_condition,
    keep_rows,
)
from localsvm._engine.cover import Cover
from localsvm._engine.duplicates import find_unique_rows
from localsvm._engine.given import N_PIVOTS, GivenRows, Source, locate, positions_of
from localsvm._engine.gram import KERNEL_COST
from localsvm._engine.index import Index, build_index, find_neighbors, find_other_neighbors
from localsvm._engine.jit import cache_folder, on_first_compile
from localsvm._engine.kdtree import KDTree
from localsvm._engine.kernels import (
    EUCLIDEAN,
    GIVEN,
    KERNEL_KINDS,
    LINEAR,
    MAY_BE_INDEFINITE,
    NEED_ORIGIN,
    OF_L1_DISTANCE,
    OF_ROOT,
    OWN_NEIGHBORS,
    POLY,
    RADIAL,
    RBF,
    SIGMOID,
    Kernel,
)
from localsvm._engine.linear import Design, LinearMachines, train_linear
from localsvm._engine.matrices import (
    kernel_diagonal,
    kernel_matrix,
    resolve_gamma,
    whitened_kernel_matrix,
)
from localsvm._engine.multiclass import REST, MulticlassScheme, all_machines, score_classes
from localsvm._engine.packed_models import PackedModels, empty_models, join_models, pack_model
from localsvm._engine.ridge import train_ridge
from localsvm._engine.rows import (
    IndexLists,
    Rows,
    Samples,
    make_rows,
    select_rows,
    slice_rows,
    sparse_part,
    split_columns,
    squared_norms,
    summed_variance,
)
from localsvm._engine.scoring import score_models, weigh_cells
from localsvm._engine.smo import SolverOptions
from localsvm._engine.threads import Runner, count_threads, limit_openmp, one_blas_thread
from localsvm._engine.training import TrainedModels, train_svms, warn_unconverged
from localsvm._engine.trees import LEAF, Trees, export_trees, score_trees
from localsvm._engine.validation import LocalFolds, cross_validate
