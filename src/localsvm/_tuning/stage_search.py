"""Chooses the settings of the kernel stages one at a time, and drops the stages that do not pay."""

from collections.abc import Callable, Collection, Mapping
from functools import cache
from typing import Any

import numpy as np

from localsvm._core import (
    ALL_ROWS,
    MAX_BALL_COLUMNS,
    MAX_PAIRED_CLASSES,
    STAGE_KINDS,
    LocalModelParams,
    StageKind,
    choose_cover,
    climb,
)
from localsvm._tuning.settings import BASE_PARAMS, Request, global_params
from localsvm._tuning.validation import StageResult, Trial, Validation

#: A stage that saves less than this share of the loss has earned no weight. Where the loss is
#: near zero, what counts is the gain in lucky rows.
_IDLE_GAIN, _IDLE_ROWS = 0.0001, 0.5
#: The share of the loss that a slower choice must save, by the table's rows. On a large table it
#: costs more time, and dense local models need it less than the sample suggests.
_COSTLY_GAINS = ([50_000, 400_000], [0.0, 0.03])
#: Local models that save less of the loss than this are not tuned further.
_WORTH_TUNING = 0.005
#: A step along C or gamma must save this share of the loss.
_STEP_GAIN, _MAX_STEPS = 0.001, 4
_RANGE = (0.01, 30_000.0)

_HINGE_PARAMS = BASE_PARAMS._replace(n_neighbors=500, kernel="rbf", gamma=2.0, C=10.0)
#: The larger k that the hinge loss tries, for each cover, on tables of up to this many rows. On a
#: short one it tries a single model.
_LARGER_NEIGHBORS = {"balls": 2000, "cells": 4000}
_MAX_ENLARGED_ROWS, _MAX_SINGLE_ROWS = 150_000, 10_000
#: The share of the loss that makes a clear lead between the losses, or for larger balls.
_CLEAR_GAIN = 0.02


class StageSearch:
    """Searches on the features of `start`, a trial of local models, for a table of `n_rows`."""

    def __init__(self, validation: Validation, request: Request, start: Trial, n_rows: int) -> None:
        self._validation, self._request, self._n_rows = validation, request, n_rows
        self._features, self._ridge = start.features, _local(start)
        self._data = validation.load(start.features)[0][0].data
        self._is_sparse = start.features.encoder.schema_.sparse
        #: The global stage beside which local models are judged, if any; and those fitted so far.
        self._kernel: dict[StageKind, StageResult] = {}
        self._local_results = {self._ridge: start.stages["local"]}

    def tune_kernel_model(self) -> StageResult:
        """The kernel that does best in a quick trial, at its best C."""
        validation, features = self._validation, self._features

        def evaluate(params: LocalModelParams) -> Trial:
            return validation.combine(features, {"kernel": validation.fit_kernel(features, params)})

        kernels = ["laplace", "rbf"] if self._is_sparse else ["laplace", "laplace_l1", "rbf"]
        params = min(
            map(global_params, kernels),
            key=lambda each: validation.try_quickly(features, each).loss,
        )
        best = _tune(evaluate(params), params.C, 6.0, lambda C: evaluate(params._replace(C=C)))
        return best.stages["kernel"]

    def tune_local_models(self, kernel: StageResult | None) -> StageResult:
        """Those that do best beside this global stage: first the loss, then kernel, k and C."""
        self._kernel = {"kernel": kernel} if kernel else {}
        min_gain = _costly_gain(self._n_rows)
        best = self._try(self._evaluate(self._ridge), min_gain, loss="residual", C=10.0)
        if not self._is_sparse:
            # For noisy business tables, whose effects follow the axes as this kernel does.
            best = self._try(best, min_gain, loss="residual", kernel="laplace_l1", C=2.5)
        if kernel and not best.beats(
            self._validation.combine(self._features, self._kernel), _WORTH_TUNING
        ):
            return best.stages["local"]

        if self._data.task.is_regression or self._validation.n_classes > MAX_PAIRED_CLASSES:
            best = self._try(best, kernel="rbf", gamma=3.0)
        else:
            best = self._try_hinge(best)
        if _local(best).loss != "residual":
            # Beside the global model, a sample would choose a narrow kernel that suits only itself.
            self._kernel = {}
            best = self._evaluate(_local(best))
        best = self._tune(best, "C", 4.0)
        if _local(best).kernel == "rbf":
            best = self._tune(best, "gamma", 1.7)
        return best.stages["local"]

    def _try_hinge(self, least_squares: Trial) -> Trial:
        hinge = self._try(self._evaluate(self._first_hinge()), kernel="laplace", gamma=1.0, C=40.0)
        min_gain = _costly_gain(self._n_rows)
        is_middling = self._n_rows > _MAX_SINGLE_ROWS and not min_gain
        if is_middling and self._data.layout.n_features <= MAX_BALL_COLUMNS:
            # Here the hinge loss needs a clear lead, as its cover and k vary with the sample.
            is_better = hinge.beats(least_squares, _CLEAR_GAIN)
            return self._enlarge(hinge) if is_better else least_squares
        # Elsewhere it wins a tie: it keeps fewer rows, and affords a larger k.
        larger = hinge if least_squares.beats(hinge, _CLEAR_GAIN) else self._enlarge(hinge)
        # A sample underrates the larger k, so least squares must beat the better of the two.
        better = min(hinge, larger, key=lambda trial: trial.loss)
        return least_squares if least_squares.beats(better, min_gain) else larger

    def _evaluate(self, params: LocalModelParams) -> Trial:
        params = self._request.constrain(params, self._validation.n_classes)
        if params not in self._local_results:
            kernel = self._kernel.get("kernel")
            self._local_results[params] = self._validation.fit_local(self._features, params, kernel)
        local = self._local_results[params]
        return self._validation.combine(self._features, {**self._kernel, "local": local})

    def _try(self, best: Trial, min_gain: float = 0.0, **changes: Any) -> Trial:
        rival = self._evaluate(_local(best)._replace(**changes))
        return rival if rival.beats(best, min_gain) else best

    def _tune(self, best: Trial, name: str, factor: float) -> Trial:
        params: Any = _local(best)
        value = getattr(params, name)
        return _tune(best, value, factor, lambda to: self._evaluate(params._replace(**{name: to})))

    def _first_hinge(self) -> LocalModelParams:
        data = self._data
        # A neighbourhood of the whole table holds only this many of the sample's rows.
        k = _HINGE_PARAMS.n_neighbors * data.n_rows / self._n_rows
        cover = choose_cover(data.rows, data.layout.n_features, data.task.n_classes, k)
        return _HINGE_PARAMS._replace(cover=cover)

    def _enlarge(self, hinge: Trial) -> Trial:
        if self._n_rows > _MAX_ENLARGED_ROWS:
            return hinge
        k = ALL_ROWS if self._n_rows <= _MAX_SINGLE_ROWS else _LARGER_NEIGHBORS[_local(hinge).cover]
        if _local(hinge).cover == "balls":
            return self._try(hinge, _CLEAR_GAIN, n_neighbors=k)
        # Cells are for many dimensions, where nearness says little. So more rows win a tie, and
        # a sample, of which a small cell holds far more than of the table, must show a clear lead.
        larger = self._evaluate(_local(hinge)._replace(n_neighbors=k))
        return hinge if hinge.beats(larger, 0 if k == ALL_ROWS else _CLEAR_GAIN) else larger


def drop_idle_stages(
    validation: Validation, trial: Trial, required: Collection[StageKind]
) -> Trial:
    """The trial without the stages that have earned no weight."""
    return _drop(validation, trial, dict.fromkeys(STAGE_KINDS, _IDLE_GAIN), required)


def drop_costly_stages(
    validation: Validation, trial: Trial, required: Collection[StageKind], n_rows: int
) -> Trial:
    """A sample's trial without the kernel stages that are not worth their time on `n_rows`."""
    if not (gain := _costly_gain(n_rows)):
        return trial
    # Local models gain most from more rows, so the sample underrates them.
    return _drop(validation, trial, {"kernel": gain, "local": min(gain, _WORTH_TUNING)}, required)


def _drop(
    validation: Validation,
    trial: Trial,
    min_gains: Mapping[StageKind, float],
    required: Collection[StageKind],
) -> Trial:
    """Drop one stage after another, while one saves less of the loss than its entry asks."""
    slack = _IDLE_ROWS * trial.negligible_gain
    while len(trial.stages) > 1:
        is_corrected, rivals = trial.calibration.loss == "residual", []
        for kind in trial.stages:
            if (
                kind in min_gains
                and kind not in required
                and not (kind == "kernel" and is_corrected)
            ):
                others = {other: each for other, each in trial.stages.items() if other != kind}
                rival = validation.combine(trial.features, others)
                rivals += (
                    [rival] if rival.loss <= (1 + min_gains[kind]) * trial.loss + slack else []
                )
        if not rivals:
            break
        trial = min(rivals, key=lambda rival: rival.loss)
    return trial


def _costly_gain(n_rows: int) -> float:
    return float(np.interp(n_rows, *_COSTLY_GAINS))


def _local(trial: Trial) -> LocalModelParams:
    params: LocalModelParams = trial.stages["local"].settings
    return params


def _tune(start: Trial, value: float, factor: float, evaluate: Callable[[float], Trial]) -> Trial:
    """Multiply a setting by `factor` while that helps; if the loss rises at once, divide."""

    evaluate = cache(evaluate)

    def along(step: float) -> Trial:
        def next_point(point: tuple[Trial, float]) -> list[tuple[Trial, float]]:
            to = point[1] * step
            return [(evaluate(to), to)] if _RANGE[0] <= to <= _RANGE[1] else []

        def beats(rival: tuple[Trial, float], best: tuple[Trial, float]) -> bool:
            return rival[0].beats(best[0], _STEP_GAIN)

        return climb((start, value), next_point, beats, _MAX_STEPS)[0]

    best = along(factor)
    is_falling = value * factor <= _RANGE[1] and evaluate(value * factor).loss <= start.loss
    return best if is_falling else along(1 / factor)
