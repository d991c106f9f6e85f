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
from localsvm._engine.multiclass import Scheme, combine_outputs
from localsvm._engine.rows import Rows
from localsvm._engine.threads import Runner
from localsvm._typing import Floats, Ints, Longs, Singles

_WORK_PER_CHUNK = 1 << 28


class PackedModels(NamedTuple):
    """A model has support rows and machines; a machine has terms. Each `starts` delimits them."""

    #: For each model, the row on which it is centred, and its kernel's gamma.
    origins: Ints
    gammas: Floats
    support_starts: Longs
    support: Ints
    machine_starts: Longs
    #: For each machine, its positive and its negative class.
    sides: Ints
    biases: Floats
    term_starts: Longs
    #: For each term, its place in the model's support; they ascend within a machine.
    places: Ints
    coefficients: Floats


def pack_model(
    origin: int, gamma: float, support: Ints, sides: Ints, coefficients: Floats, biases: Floats
) -> PackedModels:
    """Pack one model, keeping only its non-zero terms and the support rows that they use.

    Parameters
    ----------
    origin : the row on which the model is centred, or `NO_ORIGIN`
    gamma : the kernel's gamma for this model
    support : (n_support,) row indices
    sides : (n_machines, 2) each machine's positive and negative class
    coefficients : (n_machines, n_support) signed dual coefficients
    biases : (n_machines,)
    """
    is_used = coefficients.any(axis=0)
    used = coefficients[:, is_used]
    machines, support_indices = np.nonzero(used)
    return PackedModels(
        origins=np.array([origin], np.int32),
        gammas=np.array([gamma], np.float64),
        support_starts=np.array([0, used.shape[1]]),
        support=support[is_used].astype(np.int32),
        machine_starts=np.array([0, len(sides)]),
        sides=np.array(sides, np.int32, order="C"),
        biases=np.array(biases, np.float64),
        term_starts=np.searchsorted(machines, np.arange(len(sides) + 1)),
        places=support_indices.astype(np.int32),
        coefficients=used[machines, support_indices].astype(np.float64),
    )


def join_models(parts: list[PackedModels]) -> PackedModels:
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
    scheme: Scheme,
    queries: Rows,
    model_indices: Ints | Longs,
    runner: Runner,
) -> Floats:
    """Each query's class scores, averaged over its line of `models`."""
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
    for model in model_indices:
        starts[model + 1] += 1
    for model in range(1, len(starts)):
        starts[model] += starts[model - 1]
    for t in range(len(model_indices)):
        order[starts[model_indices[t]]] = t
        starts[model_indices[t]] += 1


@inner_sum
def _sum_terms(values: Singles, support_indices: Ints, coefficients: Floats) -> float:
    total = 0.0
    if (
        len(support_indices)
        and support_indices[len(support_indices) - 1] == len(support_indices) - 1
    ):  # No gaps: this vectorises.
        for t in range(len(support_indices)):
            total += coefficients[t] * values[t]
    else:
        for t in range(len(support_indices)):
            total += coefficients[t] * values[np.uint32(support_indices[t])]
    return total


@jit
def _score(
    models: PackedModels,
    rows: Rows,
    kernel: Kernel,
    scheme: Scheme,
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
    done = 0
    while done < len(order):
        model = model_indices[order[done]]
        support = models.support[models.support_starts[model] : models.support_starts[model + 1]]
        for t in range(len(support)):
            block.row_indices[t] = support[t]
        shape = gather_block(rows, block, len(support), int(models.origins[model]))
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
                    values, models.places[start:stop], models.coefficients[start:stop]
                )
                outputs[machine - first] = scale * total + models.biases[machine]
            combine_outputs(
                scheme,
                models.sides[first:],
                outputs[: last - first],
                accumulators,
                scores[order[done]],
            )
            done += 1
