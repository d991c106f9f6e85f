"""Fits local models: cover the rows with neighbourhoods, train on each, and route queries."""

from typing import NamedTuple

import numpy as np

from localsvm._core.cell_size import enlarge_cells
from localsvm._core.cover_choice import resolve_cover
from localsvm._core.dataset import Dataset
from localsvm._core.params import LocalModelParams
from localsvm._core.predictor import LocalPredictor, make_predictor
from localsvm._engine import (
    Cover,
    IndexLists,
    Runner,
    TrainedModels,
    train_corrections,
    train_ridge,
    train_svms,
)
from localsvm._typing import Flags, Floats, Ints


class LocalFit(NamedTuple):
    predictor: LocalPredictor
    cover: Cover
    #: (n_support,) The sample behind each support vector of `predictor.models`.
    support: Ints
    #: The settings in effect. Their `cover` is not "auto".
    params: LocalModelParams
    #: As in `TrainedModels`.
    n_iter: int


def fit_local_models(
    data: Dataset, params: LocalModelParams, runner: Runner, baseline: Floats | None = None
) -> LocalFit:
    """Fit one model on each neighbourhood of a cover of `data`.

    Merge the duplicates in `data` first, or the copies of one row may fill a neighbourhood. Least
    squares subtracts `baseline`, (n_samples, n_classes), from its labels of ±1, or its values.
    """
    params = enlarge_cells(data, resolve_cover(data, params), params, runner)
    cover = data.cover(params, runner)
    lists = data.list_samples(cover.neighborhoods)
    if params.is_least_squares:
        problem = (params.make_kernel(), data.task.n_classes, float(params.C), baseline)
        trained = train_ridge(data.rows, data.samples, lists, *problem, runner, "Training")
    else:
        trained = train_hinge(data, lists, params, runner, "Training")
    predictor = make_predictor(data, params, cover, trained.models, runner)
    return LocalFit(predictor, cover, trained.support, params, trained.n_iter)


def train_hinge(
    data: Dataset,
    lists: IndexLists,
    params: LocalModelParams,
    runner: Runner,
    progress_title: str = "",
) -> TrainedModels:
    """One SVM for each list of samples. This serves every loss but least squares."""
    rows, samples, rule_prediction = data.rows, data.samples, data.rule_prediction
    kernel, scheme = params.make_kernel(), params.make_scheme(data.task.n_classes)
    C, options = float(params.C), params.make_options()
    if params.loss == "correction":
        assert rule_prediction is not None
        return train_corrections(
            rows,
            samples,
            rule_prediction,
            lists,
            kernel,
            scheme,
            C,
            options,
            runner,
            progress_title,
        )
    if params.loss == "hinge_on_errors":
        lists = keep_samples(lists, samples.labels != rule_prediction)
    return train_svms(rows, samples, lists, kernel, scheme, C, options, runner, progress_title)


def keep_samples(lists: IndexLists, is_wanted: Flags) -> IndexLists:
    """The lists with only the samples in the mask `is_wanted`, (n_samples,)."""
    is_kept, firsts = is_wanted[lists.members], lists.starts[:-1]
    # A list that would be empty keeps one sample, which makes a constant model.
    is_kept[firsts[~np.logical_or.reduceat(is_kept, firsts)]] = True
    return lists.keep(is_kept)
