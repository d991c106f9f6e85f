"""Enlarges the cells of `cover="auto"` where a model gains more from many rows than from near ones.

If the classes follow one weak pattern through hundreds of columns, nearness says little, and cells
can lose ten points or more to the exact SVM. A short trial on held-out rows finds such tables.
"""

import warnings

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from localsvm._core.cover_choice import GLOBAL_FACTOR, MIN_GLOBAL_NEIGHBORS, is_global_small
from localsvm._core.dataset import Dataset
from localsvm._core.params import ALL_ROWS, LocalModelParams
from localsvm._engine import IndexLists, Runner, score_models, select_rows, train_svms
from localsvm._typing import Ints, Longs

#: The trial holds out half of the rows that belong to this many cells: about k rows in all.
_N_CELLS = 8
#: Those cells' models compete with one model on this many times k random rows.
_RIVAL_FACTOR = 4
#: Cells are too small if their error exceeds the rival's by this factor, and by this much. Of 16
#: wide tables, that picked out the four on which they lost over 1.5 points, and one other.
_ERROR_FACTOR, _MIN_EXCESS_ERROR = 1.1, 0.005
#: The solver's tolerance in the trial, which needs only the signs of the scores.
_TOL = 0.1
#: Cells that are too small grow by this factor, as does the time to fit.
_GROWTH = 6


def enlarge_cells(
    data: Dataset, params: LocalModelParams, given: LocalModelParams, runner: Runner
) -> LocalModelParams:
    """`params`, which `resolve_cover` made from `given`, or those of larger cells or one model."""
    k = params.n_neighbors
    is_automatic = given.cover == "auto" and params.cover == "cells" and params.loss == "hinge"
    if not (is_automatic and MIN_GLOBAL_NEIGHBORS <= k < data.n_rows):
        return params
    local, rival = _trial_errors(data, params, runner)
    if local <= max(_ERROR_FACTOR * rival, rival + _MIN_EXCESS_ERROR):
        return params
    is_short = data.n_rows <= GLOBAL_FACTOR["cells"] * _GROWTH * k
    if is_short and is_global_small(data.n_rows, data.task.n_classes):
        return given._replace(cover="cells", n_neighbors=ALL_ROWS)
    return params._replace(n_neighbors=_GROWTH * k)


def _trial_errors(data: Dataset, params: LocalModelParams, runner: Runner) -> tuple[float, float]:
    """The mean errors, on the same held-out rows, of their cells' models and of the rival."""
    cover, samples, rng = data.cover(params, runner), data.samples, np.random.default_rng(0)
    cells = np.sort(rng.permutation(cover.n_models)[:_N_CELLS])
    is_tested = is_held_out = np.isin(cover.model_of_row, cells)
    if data.grouping.is_declared:
        train, test = data.split_rows(np.random.RandomState(0)).hold_out(data.n_rows // 3)
        is_tested = is_tested & np.isin(np.arange(data.n_rows), test)
        is_held_out = ~np.isin(np.arange(data.n_rows), train)
    else:
        is_held_out &= rng.random(data.n_rows) < 0.5
    # Each cell's nearest row stays, so that no list is empty.
    is_held_out[cover.neighborhoods.members[cover.neighborhoods.starts[cells]]] = False
    tested = np.flatnonzero((is_tested & is_held_out)[samples.rows])
    if not len(tested):
        return 0.0, 0.0
    queries = select_rows(data.rows, samples.rows[tested])
    kernel, scheme = params.make_kernel(), params.make_scheme(data.task.n_classes)
    options = params.make_options()._replace(tol=_TOL)

    def error(rows: IndexLists, model_of_query: Ints | Longs) -> float:
        lists = data.list_samples(rows.keep(~is_held_out[rows.members]))
        models, *_ = train_svms(
            data.rows, samples, lists, kernel, scheme, params.C, options, runner
        )
        chosen = model_of_query[:, None]
        scores = score_models(models, data.rows, kernel, scheme, queries, chosen, runner)
        errors = data.task.errors(data.targets.labels[tested], scores)
        return float(np.average(errors, weights=samples.weights[tested]))

    own_cells = np.searchsorted(cells, cover.model_of_row[samples.rows[tested]])
    drawn = rng.permutation(np.flatnonzero(~is_held_out))[: _RIVAL_FACTOR * params.n_neighbors]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)  # The fit itself will report that.
        local = error(cover.neighborhoods.take(cells), own_cells)
        return local, error(IndexLists.from_table(np.sort(drawn)[None]), np.zeros_like(own_cells))
