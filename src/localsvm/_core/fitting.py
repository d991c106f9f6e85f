"""Fits local models: cover the rows with neighbourhoods, train on each, and route queries."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from localsvm._core.dataset import Dataset
from localsvm._core.params import LocalModelParams
from localsvm._core.predictor import LocalPredictor
from localsvm._core.ridge import train_ridge
from localsvm._engine import (
    Cover,
    MulticlassScheme,
    PackedModels,
    Rows,
    Runner,
    SampleLists,
    Samples,
    train_corrections,
    train_svms,
)
from localsvm._typing import Flags, Ints

# A higher coverage needs a third fewer models, and on a large table blending hides the loss.
_COVERAGE, _LARGE_COVERAGE, _LARGE_ROWS = 0.5, 0.75, 150_000


class LocalFit(NamedTuple):
    predictor: LocalPredictor
    cover: Cover
    #: The sample behind each support vector of `predictor.models`.
    support: Ints


def fit_local_models(data: Dataset, params: LocalModelParams, runner: Runner) -> LocalFit:
    """Fit one model on each neighbourhood of a cover of `data`.

    Merge the duplicates in `data` first, or the copies of one row may fill a neighbourhood.
    """
    return fit_along_C(data, params, [params.C], runner)[0]


def fit_along_C(
    data: Dataset, params: LocalModelParams, Cs: Sequence[float], runner: Runner
) -> list[LocalFit]:
    """As `fit_local_models`, for each of these values of C. Least squares shares most work."""
    kernel, scheme = params.make_kernel(), params.make_scheme(data.task.n_classes)
    coverage = params.coverage or (_LARGE_COVERAGE if data.n_rows > _LARGE_ROWS else _COVERAGE)
    cover = data.cover(params.n_neighbors, coverage, runner, kernel)

    given = (data.rows, data.samples, data.list_samples(cover.neighborhoods))
    if params.loss == "squared":
        trained = train_ridge(*given, kernel, Cs, params.n_landmarks, runner, "Training")
    else:
        trained = [
            train_hinge(
                *given, params._replace(C=C), scheme, runner, data.rule_prediction, "Training"
            )
            for C in Cs
        ]

    def make_predictor(models: PackedModels) -> LocalPredictor:
        parts = (data.layout, data.rows, kernel, scheme, models)
        if params.routing == "center" or len(cover.neighborhoods) == 1:
            return LocalPredictor.by_centers(*parts, cover, runner)
        return LocalPredictor(*parts, cover.model_of_row, data.index(runner, kernel))

    return [LocalFit(make_predictor(models), cover, support) for models, support in trained]


def train_hinge(
    rows: Rows,
    samples: Samples,
    lists: SampleLists,
    params: LocalModelParams,
    scheme: MulticlassScheme,
    runner: Runner,
    rule_prediction: Ints | None = None,
    progress_title: str = "",
) -> tuple[PackedModels, Ints]:
    """One SVM for each list of samples, and the sample behind each support vector.

    This serves every loss but "squared". `rule_prediction` has shape (n_samples,).
    """
    svm = (params.make_kernel(), scheme, float(params.C), params.tol)
    if params.loss == "correction":
        assert rule_prediction is not None
        return train_corrections(
            rows, samples, rule_prediction, lists, *svm, runner, progress_title
        )
    if params.loss == "hinge_on_errors":
        lists = _keep_samples(lists, samples.labels != rule_prediction)
    return train_svms(rows, samples, lists, *svm, runner, progress_title)


def _keep_samples(lists: SampleLists, is_wanted: Flags) -> SampleLists:
    is_kept, firsts = is_wanted[lists.members], lists.starts[:-1]
    # A list that would be empty keeps one sample, which makes a constant model.
    is_kept[firsts[~np.logical_or.reduceat(is_kept, firsts)]] = True
    return SampleLists(np.append(0, np.cumsum(is_kept))[lists.starts], lists.members[is_kept])
