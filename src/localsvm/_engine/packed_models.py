"""All local models as flat arrays."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from localsvm._engine.block import NO_ORIGIN
from localsvm._typing import Floats, Ints, Longs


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

    def terms_of(self, model: int) -> sparse.csr_array:
        """(n_machines, n_support) One model's coefficients, for its own support rows."""
        starts = self.term_starts[self.machine_starts[model] : self.machine_starts[model + 1] + 1]
        at, n_support = slice(starts[0], starts[-1]), np.ptp(self.support_starts[model : model + 2])
        terms = (self.coefficients[at], self.support_indices[at], starts - starts[0])
        return sparse.csr_array(terms, (len(starts) - 1, n_support))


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


def empty_models(n_models: int, class_pair: Ints) -> PackedModels:
    """Corrections that add nothing. Each has one machine, for `class_pair`, (2,), without terms."""
    no_rows = np.zeros(0, np.int32)
    empty = pack_model(NO_ORIGIN, 1.0, no_rows, class_pair[None], np.zeros((1, 0)), np.zeros(1))
    return join_models([empty] * n_models)


def join_models(parts: list[PackedModels]) -> PackedModels:
    """Concatenate models whose `support` indexes the same rows."""

    def join(name: str) -> np.ndarray:
        arrays = [getattr(models, name) for models in parts]
        if name.endswith("_starts"):
            return np.cumsum(np.concatenate([[0], *(np.diff(array) for array in arrays)]))
        return np.concatenate(arrays)

    return PackedModels(*map(join, PackedModels._fields))
