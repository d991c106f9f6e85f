"""Kernel models as an ONNX graph: the twin of the engine's scoring.

Queries are scored in tiles, each of which meets one model. That keeps the work in matrix products,
and the memory bounded.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse

from localsvm._core.graph_rows import TILE_CELLS, GraphRows, count_tile_rows, dot, polynomial
from localsvm._engine import (
    LINEAR,
    NO_ORIGIN,
    OF_L1_DISTANCE,
    OF_ROOT,
    RADIAL,
    REST,
    SIGMOID,
    Kernel,
    MulticlassScheme,
    PackedModels,
    Rows,
    all_machines,
)
from localsvm._graph import (
    Tensor,
    apply,
    compact,
    concat,
    constant,
    in_chunks,
    in_groups,
    where,
)
from localsvm._typing import Floats

#: Smaller kernel values are negligible, and would be subnormal numbers, which are slow.
_MAX_EXPONENT = 55.0


class GraphModels:
    """As `score_models`. The scores are each class's, or `by_machine` those of `all_machines`."""

    def __init__(
        self,
        models: PackedModels,
        rows: GraphRows,
        kernel: Kernel,
        scheme: MulticlassScheme,
        origins: Floats,
        by_machine: bool,
    ) -> None:
        self._models, self._rows, self._kernel, self._scheme = models, rows, kernel, scheme
        self._origins, self._by_machine = origins, by_machine
        known = all_machines(scheme)
        self._has_all_machines = len(models.biases) == len(models.gammas) * len(known)
        self._has_all_machines &= (
            bool((models.class_pairs[:, 1] == REST).any()) == scheme.one_vs_rest
        )
        self._width = len(known) if by_machine else scheme.n_classes
        cost = int(np.diff(models.support_starts).max())
        if kernel.kind in OF_L1_DISTANCE:
            self._tile_rows = TILE_CELLS // (cost * (rows.n_slow_columns + 1) + 1) + 1
        else:
            self._tile_rows = count_tile_rows(max(cost, len(known)))

    def score_with_one(self, n_queries: Tensor) -> Tensor:
        """(n_queries, width) There must be only one model."""
        facts = [each[0] for each in self._facts()]
        score = self._make_scorer()
        [scores] = in_chunks(lambda asking: score(asking, *facts), n_queries, self._tile_rows)
        return self._finish(scores)

    def score(self, chosen: Tensor, n_blend: int) -> Tensor:
        """(n_queries, n_blend, width) from each query's models, (n_queries, n_blend)."""
        models = chosen.reshape(-1)
        asking = apply("Range", 0, models.n_rows[0], 1) // n_blend
        [scores] = in_groups(self._make_scorer(), asking, models, self._facts(), self._tile_rows)
        return self._finish(scores).reshape(-1, n_blend, self._width)

    def _facts(self) -> list[Tensor]:
        """Arrays with a line for each model, in the order of the scorer's arguments."""
        models, kind = self._models, self._kernel.kind
        shapes = np.column_stack([np.diff(models.machine_starts), np.diff(models.support_starts)])
        cells = np.append(0, np.cumsum(shapes.prod(axis=1)))
        bounds = [
            part[:, None]
            for starts in (models.support_starts, models.machine_starts, cells)
            for part in (starts[:-1], starts[1:])
        ]
        rates: Any = models.gammas
        if kind in RADIAL:
            rates = rates * self._rows.unit**2
            rates = -(np.sqrt(rates) if kind in OF_ROOT else rates).astype(np.float32)
        origins = [self._rows.pad(self._origins)] if kind == LINEAR else []
        return [compact(each) for each in (*bounds, shapes, rates, *origins)]

    def _make_scorer(self) -> Callable[..., list[Tensor]]:
        models = self._models
        dtype = np.float32 if self._kernel.kind in RADIAL else np.float64
        support, pairs = compact(models.support), compact(models.class_pairs.astype(np.int64))
        coefficients, biases = _lay_out_terms(models, dtype), constant(models.biases, dtype)

        def score(asking: Tensor, *facts: Tensor) -> list[Tensor]:
            rows, machines, cells = (slice(*facts[at : at + 2]) for at in (0, 2, 4))
            shape, rate, *origin = facts[6:]
            values = self._kernel_values(asking, support[rows], rate, *origin)
            terms = apply("Reshape", coefficients[cells], shape, allowzero=1)
            outputs = dot(values, terms) + biases[machines]
            if self._has_all_machines:
                return [outputs]
            if self._by_machine:
                return [
                    _spread(outputs, _number_machines(self._scheme, models)[machines], self._width)
                ]
            return [export_classes(self._scheme, outputs, pairs[machines])]

        return score

    def _kernel_values(
        self, asking: Tensor, stored: Tensor, rate: Tensor, origin: Tensor | None = None
    ) -> Any:
        kernel, rows = self._kernel, self._rows
        if kernel.kind == SIGMOID:
            return np.tanh(rate * rows.products(asking, stored) + kernel.coef0)
        if kernel.kind not in RADIAL:
            return polynomial(kernel, rate, rows.products(asking, stored, origin))
        if kernel.kind in OF_L1_DISTANCE:
            distances = rows.l1_distances(asking, stored)
        elif kernel.kind in OF_ROOT:
            distances = np.sqrt(abs(rows.squared_distances(asking, stored)))
        else:
            distances = rows.squared_distances(asking, stored)
        return np.exp(apply("Clip", rate * distances, np.float32(-_MAX_EXPONENT)))

    def _finish(self, scores: Tensor) -> Tensor:
        scores = scores.astype(np.float64)
        is_final = self._by_machine or not self._has_all_machines
        return scores if is_final else export_classes(self._scheme, scores)


def export_classes(scheme: MulticlassScheme, outputs: Tensor, pairs: Tensor | None = None) -> Any:
    """As `score_classes`."""
    if pairs is None and scheme.one_vs_rest:
        return outputs
    if pairs is None and scheme.n_classes == 2:
        return outputs * np.array([1, -1])
    pairs = constant(all_machines(scheme), np.int64) if pairs is None else pairs
    # Each machine speaks for both its classes. `REST` is the last of one more column.
    classes, sides = pairs.T.reshape(-1), concat([outputs, -outputs])
    by_class = partial(_spread, columns=classes, width=scheme.n_classes + 1)
    margins = by_class(sides, reduction="min", fill=np.inf)[..., :-1]
    is_unseen = margins == np.inf
    if not scheme.votes:
        return where(is_unseen, np.minimum(margins.min(axis=1, keepdims=True), -1), margins)
    is_pair = (pairs[..., 1] > REST).astype(outputs.dtype)
    wins = (outputs >= 0).astype(outputs.dtype)
    n_unseen = is_unseen.astype(outputs.dtype).sum(axis=1, keepdims=True)
    votes, confidence = (
        by_class(concat([first * is_pair, second]), reduction="add")[..., :-1] + n_unseen
        for first, second in ((wins, 1 - wins), (outputs, -outputs))
    )
    return where(is_unseen, -1 / 3, votes + confidence / (3 * (abs(confidence) + 1)))


def list_origins(models: PackedModels, rows: Rows) -> Floats:
    """(n_models, n_dense) The point on which each model's rows are centred."""
    return np.asarray(rows.dense[models.origin_rows] * (models.origin_rows != NO_ORIGIN)[:, None])


def _lay_out_terms(models: PackedModels, dtype: Any) -> Tensor:
    """One (n_machines, n_support) block of coefficients after the other, flattened."""
    widths = np.diff(models.support_starts).repeat(np.diff(models.machine_starts))
    coefficients = models.coefficients.astype(dtype)
    if widths.sum() == len(coefficients):
        return compact(coefficients)
    places = (np.cumsum(widths) - widths).repeat(np.diff(models.term_starts))
    cells = (np.zeros_like(places), places + models.support_indices)
    return compact(sparse.coo_array((coefficients, cells), (1, widths.sum()))).reshape(-1)


def _number_machines(scheme: MulticlassScheme, models: PackedModels) -> Tensor:
    """Each machine's position in `all_machines`, whose keys ascend."""
    as_key = [scheme.n_classes, 1]
    return compact(np.searchsorted(all_machines(scheme) @ as_key, models.class_pairs @ as_key))


def _spread(
    values: Tensor, columns: Tensor, width: int, reduction: str = "none", fill: float = 0
) -> Tensor:
    """(n_rows, width) with each column of `values` in the place that `columns` gives it."""
    shape = concat([values.n_rows, constant([width])], axis=0)
    filled = apply("Expand", constant(fill, values.dtype), shape)
    places = apply("Expand", columns, apply("Shape", values, dtype=np.int64))
    return apply("ScatterElements", filled, places, values, axis=1, reduction=reduction)
