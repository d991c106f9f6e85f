"""The stand-in for an exact SVM: that SVM where it is cheap, and else a model that is as good."""

import numpy as np

from localsvm._core.cover_choice import (
    choose_cover,
    is_global_quicker,
    is_global_small,
    resolve_cover,
)
from localsvm._core.dataset import Dataset
from localsvm._core.fitting import LocalFit, fit_on_cover
from localsvm._core.global_svm import N_LANDMARKS, ColumnSVM, has_few_weights, has_global_model
from localsvm._core.params import ALL_ROWS, LocalModelParams
from localsvm._core.predictor import LinearModel, weights_predictor
from localsvm._core.size_check import SVMPlan, check_size
from localsvm._core.work import exact_work, local_work
from localsvm._engine import Cover, Runner, warn_unconverged

#: An exact SVM is cheap up to this much work, which is about a second's; or up to this many times
#: that of the smallest model in its place, which may yet have to grow.
_CHEAP_WORK, _CHEAP_RATIO = 1e11, 1.5
#: Beyond this much, the linear kernel's own solver is quicker.
_MAX_LINEAR_WORK = 1e10


def fit_svm(data: Dataset, params: LocalModelParams, runner: Runner) -> tuple[LocalFit, SVMPlan]:
    """Fit the model that `params` ask for or leave open. Merge the duplicates in `data` first."""
    plan = _plan(data, params, runner)
    if plan.params.n_neighbors >= data.n_rows and _is_weights(data, params):
        return _fit_weights(data, plan.params, runner), plan
    return fit_on_cover(data, plan.params, runner, plan.global_model), plan


def plan_from_sample(
    sample: Dataset, params: LocalModelParams, share: float, runner: Runner
) -> SVMPlan:
    """The plan for a table that is too long for the exact SVM, from this `share` of its rows."""
    if _needs_no_corrections(sample, params):
        params = _with_global_model(params)._replace(correction_weight=0.0)
    elif has_global_model(sample, params):
        params = _with_global_model(params)
    else:
        n_classes, cover = sample.task.n_classes, params.cover
        if cover == "auto":
            k = share * params.n_neighbors
            cover = choose_cover(sample.rows, sample.layout.n_features, n_classes, k)
        params = params._replace(global_model=None).with_cover(cover, n_classes)
    plan = check_size(sample, params, np.inf, runner)
    assert plan
    return plan


def _plan(data: Dataset, params: LocalModelParams, runner: Runner) -> SVMPlan:
    n_rows, n_classes = data.n_rows, data.task.n_classes
    exact, work = SVMPlan(_as_exact(params)), np.inf
    if params.n_neighbors >= n_rows or _needs_no_corrections(data, params):
        return exact
    if params.may_grow and is_global_small(n_rows, n_classes):
        work = exact_work(data, params, runner)
        if params.may_be_exact and _is_cheap(work, data, params):
            return exact

    if not has_global_model(data, params):
        params = resolve_cover(data, params._replace(global_model=None))
    elif params.cover == params.global_model == "auto" and is_global_quicker(
        n_rows, n_classes, params, "cells"
    ):
        return exact
    else:
        params = _with_global_model(params)
    if params.n_neighbors >= n_rows:
        return exact
    return check_size(data, params, work, runner) or exact


def _is_cheap(work: float, data: Dataset, params: LocalModelParams) -> bool:
    instead = local_work(data, N_LANDMARKS, params.n_neighbors)
    return work <= max(_CHEAP_WORK, _CHEAP_RATIO * instead)


def _is_weights(data: Dataset, params: LocalModelParams) -> bool:
    """Whether an exact model is kept as its weights."""
    return params.kernel == "linear" and has_few_weights(data, params)


def _needs_no_corrections(data: Dataset, params: LocalModelParams) -> bool:
    """A global model of the linear kernel misses nothing."""
    return params.may_be_exact and params.global_model is not None and _is_weights(data, params)


def _with_global_model(params: LocalModelParams) -> LocalModelParams:
    # Corrections need blending, which cells do anyway.
    cover = "cells" if params.cover == "auto" else params.cover
    return params._replace(global_model="kernel", cover=cover)


def _as_exact(params: LocalModelParams) -> LocalModelParams:
    return params._replace(n_neighbors=ALL_ROWS, cover="balls", global_model=None, may_grow=False)


def _fit_weights(data: Dataset, params: LocalModelParams, runner: Runner) -> LocalFit:
    """The exact linear SVM. On many rows, by a solver whose time grows in proportion to them."""
    if exact_work(data, params, runner) > _MAX_LINEAR_WORK:
        model, machines = ColumnSVM(data, params).fit_exactly(runner)
        # Under a high C, or on unscaled columns, it may end far from the optimum. SMO does not.
        if machines.converged or params.max_iter >= 0:
            if not machines.converged:
                warn_unconverged(machines.n_steps, params.make_options())
            support, cover = machines.support.astype(np.int32), Cover.single_model(data.n_rows)
            predictor, terms = weights_predictor(data, params, model), machines.terms[:, support]
            return LocalFit(predictor, cover, support, params, machines.n_steps, terms)

    fit = fit_on_cover(data, params, runner)
    if not np.bincount(data.samples.labels, minlength=data.task.n_classes).all():
        return fit  # A fold may lack a class, and its model that class's machines.
    predictor = weights_predictor(data, params, LinearModel.of(fit.predictor))
    return fit._replace(predictor=predictor, terms=fit.predictor.models.terms_of(0))
