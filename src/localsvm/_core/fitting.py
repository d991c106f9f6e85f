"""Fits local models: cover the rows with neighbourhoods, train on each, and route queries."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from localsvm._core.baseline import global_baseline, with_baseline
from localsvm._core.cover_choice import resolve_cover
from localsvm._core.dataset import Dataset
from localsvm._core.params import LocalModelParams
from localsvm._core.predictor import GlobalModel, LocalPredictor, make_predictor
from localsvm._engine import (
    Cover,
    IndexLists,
    MulticlassScheme,
    Runner,
    Samples,
    TrainedModels,
    all_machines,
    empty_models,
    train_ridge,
    train_svms,
)
from localsvm._typing import Flags, Floats, Ints

#: A row is settled if the global model puts it this far on its own side, where the margin is 1.
#: Corrections hardly ever move it back to the margin, so they train without it.
_SETTLED = 2.0


class LocalFit(NamedTuple):
    predictor: LocalPredictor
    cover: Cover
    #: (n_support,) The sample behind each support vector of `predictor.models`.
    support: Ints
    #: The settings in effect. Their `cover` is not "auto".
    params: LocalModelParams
    #: As in `TrainedModels`.
    n_iter: int
    #: (n_machines, n_support) The dual coefficients, if the predictor holds only their weights.
    terms: sparse.csr_array | None = None


def fit_local_models(
    data: Dataset, params: LocalModelParams, runner: Runner, baseline: Floats | None = None
) -> LocalFit:
    """Fit one model on each neighbourhood of a cover of `data`.

    Merge the duplicates in `data` first, or the copies of one row may fill a neighbourhood. Least
    squares subtracts `baseline`, (n_samples, n_classes), from its labels of ±1, or its values.
    """
    params = resolve_cover(data, params)
    if not params.is_least_squares:
        return fit_on_cover(data, params, runner)
    cover = data.cover(params, runner)
    lists = data.list_samples(cover.neighborhoods)
    problem = (params.make_kernel(), data.task.n_classes, float(params.C), baseline)
    trained = train_ridge(data.rows, data.samples, lists, *problem, runner, "Training")
    predictor = make_predictor(data, params, cover, trained.models, runner)
    return LocalFit(predictor, cover, trained.support, params, trained.n_iter)


def fit_on_cover(
    data: Dataset,
    params: LocalModelParams,
    runner: Runner,
    global_model: GlobalModel | None = None,
    is_training: Flags | None = None,
) -> LocalFit:
    """One SVM for each neighbourhood, which corrects `global_model` if there is one.

    `params` have their cover resolved. The mask `is_training`, (n_samples,), may leave samples out.
    """
    cover = data.cover(params, runner)
    lists = data.list_samples(cover.neighborhoods)
    if is_training is not None:
        lists = _keep_samples(lists, is_training)
    models, support, n_iter = train_hinge(data, lists, params, runner, "Training", global_model)
    predictor = make_predictor(
        data, params, cover, models, runner, global_model, is_trial=is_training is not None
    )
    return LocalFit(predictor, cover, support, params, n_iter)


def train_hinge(
    data: Dataset,
    lists: IndexLists,
    params: LocalModelParams,
    runner: Runner,
    progress_title: str = "",
    global_model: GlobalModel | None = None,
) -> TrainedModels:
    """One SVM for each list of samples. This serves every loss but least squares."""
    samples, options = with_baseline(data, params), params.make_options()
    kernel, scheme = params.make_kernel(), params.make_scheme(data.task.n_classes)
    if params.correction_weight == 0:
        models = empty_models(lists.n_lists, all_machines(scheme)[0])
        return TrainedModels(models, models.support)
    if params.loss == "hinge_on_errors":
        lists = _keep_samples(lists, samples.labels != data.rule_prediction)
    if global_model is not None:
        baseline = data.cached(
            global_model, lambda: global_baseline(data, scheme, global_model, runner)
        )
        if len(samples.baseline):
            baseline = baseline + samples.baseline
        samples, options = samples._replace(baseline=baseline), options._replace(has_bias=False)
        if not data.task.is_regression:
            lists = _keep_samples(lists, _lowest_margins(samples, scheme) < _SETTLED)
    trained = train_svms(
        data.rows, samples, lists, kernel, scheme, float(params.C), options, runner, progress_title
    )
    coefficients = params.correction_weight * trained.models.coefficients
    return trained._replace(models=trained.models._replace(coefficients=coefficients))


def _lowest_margins(samples: Samples, scheme: MulticlassScheme) -> Floats:
    """(n_samples,) How far the baseline puts each sample on its own side, in any machine."""
    is_own = samples.labels[:, None] == np.arange(scheme.n_classes)
    if scheme.one_vs_rest:
        return np.asarray(np.where(is_own, samples.baseline, -samples.baseline).min(axis=1))
    return np.asarray(np.where(is_own, np.inf, samples.baseline).min(axis=1))


def _keep_samples(lists: IndexLists, is_wanted: Flags) -> IndexLists:
    """The lists with only the samples in the mask `is_wanted`, (n_samples,)."""
    is_kept, firsts = is_wanted[lists.members], lists.starts[:-1]
    # A list that would be empty keeps one sample, which makes a constant model.
    is_kept[firsts[~np.logical_or.reduceat(is_kept, firsts)]] = True
    return lists.keep(is_kept)
