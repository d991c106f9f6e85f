"""All local models as flat arrays, and scoring with them."""

from typing import NamedTuple

import numpy as np

from localsvm._engine.block import (
    Block,
    compute_pairwise,
    gather_block,
    make_block,
    max_padded_rows,
)
from localsvm._engine.jit import inner_sum, jit
from localsvm._engine.kernels import Kernel, apply_kernel, kernel_scale
from localsvm._engine.multiclass import MulticlassScheme, combine_outputs
from localsvm._engine.rows import Rows
from localsvm._engine.threads import Runner
from localsvm._typing import Floats, Ints, Longs, Singles

#: Roughly, arithmetic operations. Smaller chunks stop sooner on Ctrl-C, but each must gather its
#: models' support rows again.
_WORK_PER_CHUNK = 1 << 28


class PackedModels(NamedTuple):
    """Many models in flat arrays, with no Python object for each.

    A model has support rows and machines (binary SVMs), and a machine has terms. Its decision value
    is its bias plus, for each term, the coefficient times the kernel value of one support row. Each
    `*_starts` array holds offsets, like a CSR `indptr`.
    """

    #: (n_models,) the row on which each model's rows are centred, or `NO_ORIGIN`.
    origin_rows: Ints
    #: (n_models,) each model's gamma, which replaces the kernel's.
    gammas: Floats
    #: (n_models + 1,) offsets into `support`.
    support_starts: Longs
    #: (n_support,) indices into `Rows`.
    support: Ints
    #: (n_models + 1,) offsets into `class_pairs`, `biases` and `term_starts`.
    machine_starts: Longs
    #: (n_machines, 2) each machine's positive class, and its negative class or `REST`.
    class_pairs: Ints
    #: (n_machines,)
    biases: Floats
    #: (n_machines + 1,) offsets into `support_indices` and `coefficients`.
    term_starts: Longs
    #: (n_terms,) indices into the model's own part of `support`, ascending within a machine.
    support_indices: Ints
    #: (n_terms,) signed dual coefficients, y·α.
    coefficients: Floats


def pack_model(
    origin: int,
    gamma: float,
    support: Ints,
    class_pairs: Ints,
    coefficients: Floats,
    biases: Floats,
) -> PackedModels:
    """Pack one model, keeping only its non-zero terms and the support rows that they use.

    Parameters
    ----------
    origin : the row on which the model is centred, or `NO_ORIGIN`
    gamma : the kernel's gamma for this model
    support : (n_support,) row indices
    class_pairs : (n_machines, 2) each machine's positive and negative class
    coefficients : (n_machines, n_support) signed dual coefficients
    biases : (n_machines,)
    """
    is_used = coefficients.any(axis=0)
    used = coefficients[:, is_used]
    machines, support_indices = np.nonzero(used)
    return PackedModels(
        origin_rows=np.array([origin], np.int32),
        gammas=np.array([gamma], np.float64),
        support_starts=np.array([0, used.shape[1]]),
        support=support[is_used].astype(np.int32),
        machine_starts=np.array([0, len(class_pairs)]),
        class_pairs=np.array(class_pairs, np.int32, order="C"),
        biases=np.array(biases, np.float64),
        term_starts=np.searchsorted(machines, np.arange(len(class_pairs) + 1)),
        support_indices=support_indices.astype(np.int32),
        coefficients=used[machines, support_indices].astype(np.float64),
    )


def join_models(parts: list[PackedModels]) -> PackedModels:
    """Concatenate models whose `support` indexes the same rows."""

    def join(name: str) -> np.ndarray:
        arrays = [getattr(models, name) for models in parts]
        if name.endswith("_starts"):
            return np.cumsum(np.concatenate([[0], *(np.diff(array) for array in arrays)]))
        return np.concatenate(arrays)

    return PackedModels(*map(join, PackedModels._fields))


def score_models(
    models: PackedModels,
    rows: Rows,
    kernel: Kernel,
    scheme: MulticlassScheme,
    queries: Rows,
    model_indices: Ints | Longs,
    runner: Runner,
) -> Floats:
    """Score each query with the models listed for it, and average their class scores.

    `rows` is the matrix that `models.support` indexes, and `model_indices` is (n_queries, n_blend).
    Returns (n_queries, n_classes).
    """
    flat_indices = np.ascontiguousarray(model_indices, np.int32).ravel()
    order = np.empty(len(flat_indices), np.int32)
    _sort_by_model(flat_indices, np.zeros(len(models.gammas) + 1, np.int64), order)
    capacity = int(np.diff(models.support_starts).max())
    scores = np.empty((len(flat_indices), scheme.n_classes))

    def make_scratch() -> tuple[Block, Singles, Floats, Floats]:
        outputs = np.empty(np.diff(models.machine_starts).max())
        kernel_buffers = np.empty((2, max_padded_rows(capacity)), np.float32)
        return make_block(rows, capacity), kernel_buffers, outputs, np.empty((3, scheme.n_classes))

    n_blend = model_indices.shape[1]
    arguments = (models, rows, kernel, scheme, queries, flat_indices, n_blend, scores)
    dense_work = (capacity + 1) * (rows.dense.shape[1] + scheme.n_classes + 8)
    sparse_work = 8 * capacity * len(rows.values) // len(rows.dense)
    max_chunk_size = _WORK_PER_CHUNK // (dense_work + sparse_work) + 1
    runner.map_with(
        make_scratch,
        lambda scratch, chunk: _score(*arguments, order[chunk], *scratch),
        len(flat_indices),
        max_chunk_size,
    )
    if n_blend == 1:
        return scores
    return np.asarray(scores.reshape(*model_indices.shape, -1).mean(axis=1))


@jit
def _sort_by_model(model_indices: Ints, starts: Longs, order: Ints) -> None:
    """Counting sort: write the stable argsort of `model_indices`, (n,), to `order`, (n,).

    `starts`, (n_models + 1,), must be all zero.
    """
    for model in model_indices:
        starts[model + 1] += 1
    for model in range(1, len(starts)):
        starts[model] += starts[model - 1]
    for t in range(len(model_indices)):
        order[starts[model_indices[t]]] = t
        starts[model_indices[t]] += 1


@inner_sum
def _sum_terms(values: Singles, indices: Ints, coefficients: Floats) -> float:
    """The sum of `coefficients * values[indices]`."""
    total = 0.0
    # The indices 0, 1, 2, ... need no look-up, and without one the loop vectorises.
    if len(indices) and indices[len(indices) - 1] == len(indices) - 1:
        for t in range(len(indices)):
            total += coefficients[t] * values[t]
    else:
        for t in range(len(indices)):
            total += coefficients[t] * values[np.uint32(indices[t])]
    return total


@jit
def _score(
    models: PackedModels,
    rows: Rows,
    kernel: Kernel,
    scheme: MulticlassScheme,
    queries: Rows,
    model_indices: Ints,
    n_blend: int,
    scores: Floats,
    order: Ints,
    block: Block,
    kernel_buffers: Singles,
    outputs: Floats,
    accumulators: Floats,
) -> None:
    """Score the (query, model) pairs in `order`, writing to their lines of `scores`.

    `model_indices` is (n_queries * n_blend,), and `scores` is (n_queries * n_blend, n_classes).
    `order` is sorted by model, so each model's support rows are gathered once. The arguments after
    it are scratch space.
    """
    done = 0
    while done < len(order):
        model = model_indices[order[done]]
        support = models.support[models.support_starts[model] : models.support_starts[model + 1]]
        for t in range(len(support)):
            block.row_indices[t] = support[t]
        shape = gather_block(rows, block, len(support), int(models.origin_rows[model]))
        model_kernel = Kernel(kernel.kind, models.gammas[model], kernel.degree, kernel.coef0, 0.0)
        scale = kernel_scale(model_kernel, shape.unit)
        pairwise, values = kernel_buffers[0][: shape.n_padded], kernel_buffers[1][: shape.n_padded]
        first, last = models.machine_starts[model], models.machine_starts[model + 1]
        while done < len(order) and model_indices[order[done]] == model:
            if len(support):
                compute_pairwise(
                    kernel.kind, rows, block, shape, queries, order[done] // n_blend, pairwise
                )
                apply_kernel(model_kernel, shape.unit, pairwise, values)
            for machine in range(first, last):
                start, stop = models.term_starts[machine], models.term_starts[machine + 1]
                total = _sum_terms(
                    values, models.support_indices[start:stop], models.coefficients[start:stop]
                )
                outputs[machine - first] = scale * total + models.biases[machine]
            combine_outputs(
                scheme,
                models.class_pairs[first:],
                outputs[: last - first],
                accumulators,
                scores[order[done]],
            )
            done += 1
