"""Checks on saved arrays. Compiled code trusts shapes and indices, so a file's are checked here."""

from typing import Any

import numpy as np

from localsvm._engine import LAPLACE, LINEAR, REST, Kernel, PackedModels, Rows, Scheme

#: Squares and their sums stay finite below this.
LARGEST_VALUE = 1e100
_PLAIN: Any = ["C_CONTIGUOUS", "ALIGNED", "WRITEABLE", "ENSUREARRAY"]


class PicklesAsSaved:
    """Pickles without the neighbour index, and comes back writable from a memory map."""

    def _saved_state(self) -> dict[str, Any]:
        raise NotImplementedError

    def _restore_state(self, state: dict[str, Any]) -> None:
        raise NotImplementedError

    def __getstate__(self) -> dict[str, Any]:
        return self._saved_state()

    def __setstate__(self, state: dict[str, Any]) -> None:
        self._restore_state(state)


def require(condition: Any, what: str) -> None:
    if not condition:
        raise ValueError(f"its {what} do not fit together")


def read_floats(value: Any, *shape: int, largest: float = LARGEST_VALUE) -> Any:
    """Finite floats of this shape, in which -1 stands for any length."""
    array = _shaped(np.require(value, np.float64, _PLAIN), shape)
    require(-largest <= array.min(initial=0) and array.max(initial=0) <= largest, "numbers")
    return array


def read_indices(value: Any, stop: int, *shape: int, start: int = 0, dtype: Any = np.int32) -> Any:
    array = _shaped(np.asarray(value), shape)
    require(array.dtype.kind in "iu", "indices")
    require(not array.size or (start <= array.min() and array.max() < stop), "indices")
    return np.require(array, dtype, _PLAIN)


def _read_starts(value: Any, n_lists: int, total: int, shortest: int = 0) -> Any:
    starts = read_indices(value, total + 1, n_lists + 1, dtype=np.int64)
    require(starts[0] == 0 and starts[-1] == total and (np.diff(starts) >= shortest).all(), "lists")
    return starts


def _shaped(array: Any, shape: tuple[int, ...]) -> Any:
    require(array.ndim == len(shape), "shapes")
    require(all(want in (-1, got) for want, got in zip(shape, array.shape, strict=True)), "shapes")
    return array


def read_kernel(state: dict[str, Any]) -> Kernel:
    gamma, coef0, quantile = read_floats(
        [state["gamma"], state["coef0"], state["quantile"]], 3, largest=1e308
    ).tolist()
    kernel = Kernel(int(state["kind"]), gamma, int(state["degree"]), coef0, quantile)
    is_known = LINEAR <= kernel.kind <= LAPLACE and 1 <= kernel.degree <= 100
    require(is_known and gamma > 0 and 0 <= quantile <= 1, "kernel's numbers")
    return kernel


def read_scheme(state: dict[str, Any]) -> Scheme:
    return Scheme(int(state["n_classes"]), bool(state["one_vs_rest"]), bool(state["votes"]))


def read_rows(state: dict[str, Any], n_dense: int, n_sparse: int) -> Rows:
    dense, values = read_floats(state["dense"], -1, n_dense), read_floats(state["values"], -1)
    require(len(dense), "rows")
    starts = _read_starts(state["starts"], len(dense), len(values))
    return Rows(
        dense, starts, read_indices(state["columns"], n_sparse, len(values)), values, n_sparse
    )


def read_bank(state: dict[str, Any], n_rows: int, n_classes: int) -> PackedModels:
    origins = read_indices(state["origins"], n_rows, -1, start=-1)
    support = read_indices(state["support"], n_rows, -1)
    biases = read_floats(state["biases"], -1)
    places = read_indices(state["places"], len(support), -1)
    bank = PackedModels(
        origins=origins,
        gammas=read_floats(state["gammas"], len(origins), largest=1e308),
        support_starts=_read_starts(state["support_starts"], len(origins), len(support)),
        support=support,
        machine_starts=_read_starts(state["machine_starts"], len(origins), len(biases), 1),
        sides=read_indices(state["sides"], n_classes, len(biases), 2, start=REST),
        biases=biases,
        term_starts=_read_starts(state["term_starts"], len(biases), len(places)),
        places=places,
        coefficients=read_floats(state["coefficients"], len(places), largest=1e308),
    )
    require(len(origins) and (bank.sides[:, 0] != REST).all(), "machines")
    n_terms = np.diff(bank.term_starts[bank.machine_starts])
    require((places < np.repeat(np.diff(bank.support_starts), n_terms)).all(), "terms")
    return bank
