"""Chooses the settings of the kernel stages, one setting at a time."""

from collections.abc import Callable
from functools import cache
from typing import Any

from localsvm._core import (
    ALL_ROWS,
    MAX_PAIRED_CLASSES,
    LocalModelParams,
    choose_cover,
    climb,
)
from localsvm._tuning.policy import CLEAR_LEAD, SMALL_GAIN, STEP_GAIN, costly_gain
from localsvm._tuning.settings import Request
from localsvm._tuning.stage_fitting import (
    BASE_PARAMS,
    KernelStage,
    LocalStage,
    StageResult,
    StageResults,
    global_params,
)
from localsvm._tuning.validation import Trial, Validation

#: The most steps along C or gamma, and their range.
_MAX_STEPS = 4
_RANGE = (0.01, 30_000.0)

_HINGE_PARAMS = BASE_PARAMS._replace(n_neighbors=500, kernel="rbf", gamma=2.0, C=10.0)
#: The larger k that the hinge loss tries, for each cover, on tables of up to this many rows. On a
#: short one it tries a single model.
_LARGER_NEIGHBORS = {"balls": 2000, "cells": 4000}
_MAX_ENLARGED_ROWS, _MAX_SINGLE_ROWS = 150_000, 10_000


class StageSearch:
    """Searches on the features of `start`, a trial of local models, for a table of `n_rows`."""

    def __init__(self, validation: Validation, request: Request, start: Trial, n_rows: int) -> None:
        self._validation, self._request, self._n_rows = validation, request, n_rows
        self._features, self._ridge = start.features, start.local
        self._data = validation.load(start.features)[0].training.data
        self._is_sparse = start.features.encoder.schema_.sparse
        #: The global stage beside which local models are judged, if any; and those fitted so far.
        self._kernel: StageResults = {}
        self._local_results = {self._ridge: start.stages["local"]}

    def tune_kernel_model(self) -> StageResult:
        """The kernel that does best in a quick trial, at its best C."""
        validation, features = self._validation, self._features

        def evaluate(params: LocalModelParams) -> Trial:
            return validation.try_stages(features, [KernelStage(params)])

        kernels = ["laplace", "rbf"] if self._is_sparse else ["laplace", "laplace_l1", "rbf"]
        params = min(
            map(global_params, kernels),
            key=lambda each: validation.try_quickly(features, each).loss,
        )
        best = _tune(evaluate(params), params.C, 6.0, lambda C: evaluate(params._replace(C=C)))
        return best.stages["kernel"]

    def tune_local_models(self, earlier: StageResults) -> StageResult:
        """Those that do best beside the kernel stage: first the loss, then kernel, k and C."""
        self._kernel = {kind: each for kind, each in earlier.items() if kind == "kernel"}
        min_gain = costly_gain(self._n_rows)
        best = self._try(self._evaluate(self._ridge), min_gain, loss="residual", C=10.0)
        if not self._is_sparse:
            # For noisy business tables, whose effects follow the axes as this kernel does.
            best = self._try(best, min_gain, loss="residual", kernel="laplace_l1", C=2.5)
        if self._kernel:
            alone = self._validation.combine(self._features, self._kernel)
            if not best.beats(alone, SMALL_GAIN):
                return best.stages["local"]

        if self._data.task.is_regression or self._validation.n_classes > MAX_PAIRED_CLASSES:
            best = self._try(best, kernel="rbf", gamma=3.0)
        else:
            best = self._try_hinge(best)
        if best.local.loss != "residual":
            # Beside the global model, a sample would choose a narrow kernel that suits only itself.
            self._kernel = {}
            best = self._evaluate(best.local)
        best = self._tune(best, "C", 4.0)
        if best.local.kernel == "rbf":
            best = self._tune(best, "gamma", 1.7)
        return best.stages["local"]

    def _try_hinge(self, least_squares: Trial) -> Trial:
        hinge = self._try(self._evaluate(self._first_hinge()), kernel="laplace", gamma=1.0, C=40.0)
        if least_squares.beats(hinge, CLEAR_LEAD):
            return least_squares
        hinge = self._enlarge(hinge)
        # It wins a tie, since it keeps fewer rows.
        return least_squares if least_squares.beats(hinge, costly_gain(self._n_rows)) else hinge

    def _evaluate(self, params: LocalModelParams) -> Trial:
        params = self._request.constrain(params, self._validation.n_classes)
        if params not in self._local_results:
            stage = LocalStage(params)
            self._local_results[params] = self._validation.fit(self._features, stage, self._kernel)
        local = self._local_results[params]
        return self._validation.combine(self._features, {**self._kernel, "local": local})

    def _try(self, best: Trial, min_gain: float = 0.0, **changes: Any) -> Trial:
        rival = self._evaluate(best.local._replace(**changes))
        return rival if rival.beats(best, min_gain) else best

    def _tune(self, best: Trial, name: str, factor: float) -> Trial:
        params: Any = best.local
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
        k = ALL_ROWS if self._n_rows <= _MAX_SINGLE_ROWS else _LARGER_NEIGHBORS[hinge.local.cover]
        larger = self._evaluate(hinge.local._replace(n_neighbors=k))
        # Cells are for many dimensions, where nearness says little. So one model wins a tie.
        if hinge.local.cover == "cells" and k == ALL_ROWS:
            return hinge if hinge.beats(larger) else larger
        return larger if larger.beats(hinge) else hinge


def _tune(start: Trial, value: float, factor: float, evaluate: Callable[[float], Trial]) -> Trial:
    """Multiply a setting by `factor` while that helps; if the loss rises at once, divide."""

    evaluate = cache(evaluate)

    def along(step: float) -> Trial:
        def next_point(point: tuple[Trial, float]) -> list[tuple[Trial, float]]:
            to = point[1] * step
            return [(evaluate(to), to)] if _RANGE[0] <= to <= _RANGE[1] else []

        def beats(rival: tuple[Trial, float], best: tuple[Trial, float]) -> bool:
            return rival[0].beats(best[0], STEP_GAIN)

        return climb((start, value), next_point, beats, _MAX_STEPS)[0]

    best = along(factor)
    is_falling = value * factor <= _RANGE[1] and evaluate(value * factor).loss <= start.loss
    return best if is_falling else along(1 / factor)
