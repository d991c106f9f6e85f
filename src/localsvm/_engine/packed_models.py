"""All local models as flat arrays, and scoring with them."""

from typing import NamedTuple

import numpy as np

from localsvm._engine.block import Block, compare, gather, make_block, padded
from localsvm._engine.jit import inner_sum, jit
from localsvm._engine.kernels import Kernel, apply_kernel, kernel_scale
from localsvm._engine.multiclass import Scheme, combine
from localsvm._engine.rows import Rows
from localsvm._engine.threads import Runner
from localsvm._typing import Floats, Ints, Longs, Singles

_CELLS_PER_CHUNK = 1 << 28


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


def join_models(banks: list[PackedModels]) -> PackedModels:
    def join(name: str) -> np.ndarray:
        parts = [getattr(bank, name) for bank in banks]
        if name.endswith("_starts"):
            return np.cumsum(np.concatenate([[0], *(np.diff(part) for part in parts)]))
        return np.concatenate(parts)

    return PackedModels(*map(join, PackedModels._fields))


def score_models(
    bank: PackedModels,
    rows: Rows,
    kernel: Kernel,
    scheme: Scheme,
    queries: Rows,
    models: Ints | Longs,
    runner: Runner,
) -> Floats:
    """Each query's class scores, averaged over its line of `models`."""
    flat = np.ascontiguousarray(models, np.int32).ravel()
    order = np.empty(len(flat), np.int32)
    _sort_by_model(flat, np.zeros(len(bank.gammas) + 1, np.int64), order)
    capacity = int(np.diff(bank.support_starts).max())
    scores = np.empty((len(flat), scheme.n_classes))

    def make_space() -> tuple[Block, Singles, Floats, Floats]:
        outputs = np.empty(np.diff(bank.machine_starts).max())
        lines = np.empty((2, padded(capacity)), np.float32)
        return make_block(rows, capacity), lines, outputs, np.empty((3, scheme.n_classes))

    fixed = (bank, rows, kernel, scheme, queries, flat, models.shape[1], scores)
    cost = (capacity + 1) * (rows.dense.shape[1] + scheme.n_classes + 8)
    most = _CELLS_PER_CHUNK // (cost + 8 * capacity * len(rows.values) // len(rows.dense)) + 1
    runner.map_with(
        make_space, lambda space, at: _score(*fixed, order[at], *space), len(flat), most
    )
    if models.shape[1] == 1:
        return scores
    return np.asarray(scores.reshape(*models.shape, -1).mean(axis=1))


@jit
def _sort_by_model(models: Ints, starts: Longs, order: Ints) -> None:
    for model in models:
        starts[model + 1] += 1
    for model in range(1, len(starts)):
        starts[model] += starts[model - 1]
    for t in range(len(models)):
        order[starts[models[t]]] = t
        starts[models[t]] += 1


@inner_sum
def _weigh(values: Singles, places: Ints, coefficients: Floats) -> float:
    total = 0.0
    if len(places) and places[len(places) - 1] == len(places) - 1:  # No gaps: this vectorises.
        for t in range(len(places)):
            total += coefficients[t] * values[t]
    else:
        for t in range(len(places)):
            total += coefficients[t] * values[np.uint32(places[t])]
    return total


@jit
def _score(
    bank: PackedModels,
    rows: Rows,
    kernel: Kernel,
    scheme: Scheme,
    queries: Rows,
    models: Ints,
    n_blend: int,
    scores: Floats,
    order: Ints,
    block: Block,
    lines: Singles,
    outputs: Floats,
    tally: Floats,
) -> None:
    done = 0
    while done < len(order):
        model = models[order[done]]
        support = bank.support[bank.support_starts[model] : bank.support_starts[model + 1]]
        for t in range(len(support)):
            block.members[t] = support[t]
        shape = gather(rows, block, len(support), int(bank.origins[model]))
        local = Kernel(kernel.kind, bank.gammas[model], kernel.degree, kernel.coef0, 0.0)
        scale = kernel_scale(local, shape.unit)
        products, values = lines[0][: shape.height], lines[1][: shape.height]
        first, last = bank.machine_starts[model], bank.machine_starts[model + 1]
        while done < len(order) and models[order[done]] == model:
            if len(support):
                compare(kernel.kind, rows, block, shape, queries, order[done] // n_blend, products)
                apply_kernel(local, shape.unit, products, values)
            for machine in range(first, last):
                start, stop = bank.term_starts[machine], bank.term_starts[machine + 1]
                total = _weigh(values, bank.places[start:stop], bank.coefficients[start:stop])
                outputs[machine - first] = scale * total + bank.biases[machine]
            combine(scheme, bank.sides[first:], outputs[: last - first], tally, scores[order[done]])
            done += 1
