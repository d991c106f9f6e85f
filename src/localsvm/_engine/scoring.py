"""Scores queries with packed models. The queries of one model are scored together."""

from typing import Any, NamedTuple

import numpy as np

from localsvm._engine.block import (
    Block,
    aligned_singles,
    compute_pairwise,
    count_entries,
    gather_block,
    make_block,
    max_padded_rows,
)
from localsvm._engine.given import given_blocks
from localsvm._engine.jit import inner, inner_sum, jit
from localsvm._engine.kernels import GIVEN, Kernel, apply_kernel, kernel_scale
from localsvm._engine.multiclass import (
    MulticlassScheme,
    all_machines,
    combine_outputs,
    machine_number,
    max_machines,
    score_classes,
)
from localsvm._engine.packed_models import PackedModels
from localsvm._engine.panels import QUERY_LANES, sum_terms_of_queries
from localsvm._engine.rows import IndexLists, Rows, select_rows, sort_by_number
from localsvm._engine.threads import Runner
from localsvm._typing import Floats, Ints, Longs, Singles

#: Roughly, arithmetic operations. Smaller chunks stop sooner on Ctrl-C, but each must gather its
#: models' support rows again.
_WORK_PER_CHUNK = 1 << 32
#: For wide rows. More read the support rows less often, but their kernel values leave the cache.
_QUERIES_PER_BATCH = 3 * QUERY_LANES


class _Scratch(NamedTuple):
    """One thread's scratch space."""

    block: Block
    #: (_QUERIES_PER_BATCH, n_padded), flattened: the kernel values of a batch of queries.
    kernel_values: Singles
    #: (capacity, QUERY_LANES) those of a few of the queries, transposed.
    by_support: Singles
    #: (QUERY_LANES,) one machine's sums for those queries.
    sums: Floats
    #: (QUERY_LANES, max_machines) their decision values.
    outputs: Floats
    #: (3, n_classes) for `combine_outputs`.
    accumulators: Floats


def score_models(
    models: PackedModels,
    rows: Rows,
    kernel: Kernel,
    scheme: MulticlassScheme,
    queries: Rows,
    model_indices: Ints | Longs,
    runner: Runner,
    weights: Floats | None = None,
    *,
    by_machine: bool = False,
) -> Floats:
    """Score each query with the models listed for it, and average their class scores.

    `rows` is the matrix that `models.support` indexes, and `model_indices` is (n_queries, n_blend).
    `weights`, of the same shape, blends cells: negative one-vs-one margins among several classes
    are then first squeezed to above -1. Returns (n_queries, n_classes).

    `by_machine` averages the outputs of `all_machines` instead, and returns (n_queries,
    n_machines). A machine that a model lacks gives zero.
    """
    flat_indices = np.ascontiguousarray(model_indices, np.int32).ravel()
    order, n_blend = sort_by_number(flat_indices, len(models.gammas)), model_indices.shape[1]
    support = IndexLists(models.support_starts, models.support)
    capacity, max_entries = int(support.sizes.max()), count_entries(rows, support)
    width = max_machines(scheme, scheme.n_classes) if by_machine else scheme.n_classes
    scores = np.zeros((len(flat_indices), width))

    def make_scratch() -> _Scratch:
        return _Scratch(
            make_block(rows, capacity, max_entries),
            aligned_singles(_QUERIES_PER_BATCH * max_padded_rows(capacity)),
            np.zeros((capacity, QUERY_LANES), np.float32),
            np.empty(QUERY_LANES),
            np.empty((QUERY_LANES, np.diff(models.machine_starts).max())),
            np.empty((3, scheme.n_classes)),
        )

    # Work is cut where the model changes, so that few models are gathered more than once.
    work = (capacity + 1) * (rows.dense.shape[1] + 8 * scheme.n_classes + 48) + max_entries
    max_pairs = min(_WORK_PER_CHUNK // work, len(order) // runner.n_threads) + 1
    counts = np.bincount(flat_indices)
    bounds = np.union1d(np.cumsum(counts), np.arange(0, len(order), max_pairs))

    def score(scratch: _Scratch, pieces: slice) -> None:
        pairs = order[bounds[pieces.start] : bounds[pieces.stop]]
        if kernel.kind == GIVEN:
            for own in np.split(pairs, np.flatnonzero(np.diff(flat_indices[pairs])) + 1):
                asking, model = select_rows(queries, own // n_blend), flat_indices[own[0]]
                scores[own] = _score_given(models, model, rows, scheme, asking, by_machine)
            return
        _score(
            models,
            rows,
            kernel,
            scheme,
            queries,
            flat_indices,
            n_blend,
            pairs,
            by_machine,
            scores,
            scratch,
        )

    n_pieces = len(bounds) - 1
    runner.map_with(make_scratch, score, n_pieces, max_pairs // counts.max(initial=1) or 1)
    if n_blend == 1:
        return scores
    by_model = scores.reshape(*model_indices.shape, -1)
    if weights is None:
        return np.asarray(by_model.mean(axis=1))
    return np.asarray(weigh_cells(scheme, by_model, weights[:, :, None], by_machine=by_machine))


def weigh_cells(
    scheme: MulticlassScheme, scores: Floats, weights: Floats, *, by_machine: bool
) -> Any:
    """Sum `scores`, (n_queries, n_blend, width), over the cells. They are overwritten."""
    if scheme.n_classes > 2 and not (scheme.one_vs_rest or by_machine):
        # A distant model has seen few rows of the query's class, and must not rule it out alone.
        scores /= 1 - np.minimum(scores, 0)
    scores *= weights
    return scores.sum(axis=1)


def _score_given(
    models: PackedModels,
    model: int,
    rows: Rows,
    scheme: MulticlassScheme,
    queries: Rows,
    by_machine: bool,
) -> Floats:
    """As `_score`, for one model of a given kernel."""
    machines, terms = slice(*models.machine_starts[model : model + 2]), models.terms_of(model)
    support = IndexLists(models.support_starts, models.support).members_of(model)
    outputs = np.tile(models.biases[machines], (len(queries.dense), 1))
    if len(support):
        for at, values in given_blocks(queries, select_rows(rows, support)):
            outputs[at] += (terms @ values.T).T
    if not by_machine:
        return score_classes(scheme, outputs, models.class_pairs[machines])
    known, as_key = all_machines(scheme), [scheme.n_classes, 1]  # Their keys ascend.
    of_all = np.zeros((len(outputs), len(known)))
    of_all[:, np.searchsorted(known @ as_key, models.class_pairs[machines] @ as_key)] = outputs
    return of_all


@jit
def _score(
    models: PackedModels,
    rows: Rows,
    kernel: Kernel,
    scheme: MulticlassScheme,
    queries: Rows,
    model_indices: Ints,
    n_blend: int,
    pairs: Longs,
    by_machine: bool,
    scores: Floats,
    scratch: _Scratch,
) -> None:
    """Score these (query, model) pairs, writing to their lines of `scores`.

    `pairs` indexes `model_indices`, (n_queries * n_blend,), and `scores`, which has as many lines.
    It is sorted by model, so each model's support rows are gathered once.
    """
    block, values, done = scratch.block, scratch.kernel_values, 0
    while done < len(pairs):
        model, end = model_indices[pairs[done]], done
        while end < len(pairs) and model_indices[pairs[end]] == model:
            end += 1
        support = models.support[models.support_starts[model] : models.support_starts[model + 1]]
        for t in range(len(support)):
            block.row_indices[t] = support[t]
        shape = gather_block(rows, block, len(support), int(models.origin_rows[model]))
        model_kernel = Kernel(kernel.kind, models.gammas[model], kernel.degree, kernel.coef0, 0.0)
        scale, n_padded = kernel_scale(model_kernel, shape.unit), shape.n_padded
        first_machine = models.machine_starts[model]
        n_machines = models.machine_starts[model + 1] - first_machine
        class_pairs = models.class_pairs[first_machine:]

        while done < end:
            count = min(end - done, _QUERIES_PER_BATCH if shape.is_wide else QUERY_LANES)
            for p in range(count):
                block.batch.row_indices[p] = pairs[done + p] // n_blend
                block.batch.starts[p] = p * n_padded
            if len(support):
                compute_pairwise(kernel, rows, block, shape, queries, count, values, 0, n_padded)
                apply_kernel(model_kernel, shape.unit, values[: count * n_padded])
            for p in range(count):
                if p % QUERY_LANES == 0:
                    n_lanes = min(count - p, QUERY_LANES)
                    _decide(
                        models, model, scale, values[p * n_padded :], n_padded, n_lanes, scratch
                    )
                outputs, line = (
                    scratch.outputs[p % QUERY_LANES][:n_machines],
                    scores[pairs[done + p]],
                )
                if by_machine:
                    for machine in range(n_machines):
                        line[machine_number(scheme, class_pairs[machine])] = outputs[machine]
                else:
                    combine_outputs(scheme, class_pairs, outputs, scratch.accumulators, line)
            done += count


@inner
def _decide(
    models: PackedModels,
    model: int,
    scale: float,
    values: Singles,
    n_padded: int,
    n_queries: int,
    scratch: _Scratch,
) -> None:
    """Write each machine's decision value for a few queries to `scratch.outputs`.

    `values` is (n_queries, n_padded), flattened: kernel values, divided by `scale`.
    """
    first, last = models.machine_starts[model], models.machine_starts[model + 1]
    n_support = models.support_starts[model + 1] - models.support_starts[model]
    # Usually a single machine has a term for every support row, which then needs no look-up.
    is_plain = (
        last - first == 1 and models.term_starts[last] - models.term_starts[first] == n_support
    )
    if not is_plain:
        for p in range(n_queries):
            for t in range(n_support):
                scratch.by_support[t, p] = values[np.uint64(p * n_padded + t)]
    for machine in range(first, last):
        start, stop = models.term_starts[machine], models.term_starts[machine + 1]
        indices, coefficients = models.support_indices[start:stop], models.coefficients[start:stop]
        if not is_plain:
            sum_terms_of_queries(
                (scratch.by_support, indices, coefficients, stop - start, scratch.sums)
            )
        for p in range(n_queries):
            total = _dot(coefficients, values[p * n_padded :]) if is_plain else scratch.sums[p]
            scratch.outputs[p, machine - first] = scale * total + models.biases[machine]


@inner_sum
def _dot(coefficients: Floats, values: Singles) -> float:
    total = 0.0
    for t in range(len(coefficients)):
        total += coefficients[t] * values[t]
    return total
