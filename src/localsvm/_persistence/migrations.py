"""Brings the saved state of an older model file up to the form that `format.py` specifies."""

from collections.abc import Callable
from typing import Any

import numpy as np

State = dict[str, Any]


def _falk_from_1(state: State) -> State:
    """Version 1 knew only balls. Those are of one size, so their rows were a matrix."""
    table = state["neighborhoods"]
    lists = {"members": table.ravel(), "starts": np.arange(len(table) + 1) * table.shape[1]}
    return state | {"neighborhoods": lists, "cover": "balls", "n_iter": 0}


#: For each version, what takes each class's state to the next one. Other classes did not change.
_MIGRATIONS: dict[int, dict[str, Callable[[State], State]]] = {1: {"FaLKSVC": _falk_from_1}}


def migrate(name: str, state: State, version: int) -> State:
    """`state` is that of the class `name`, in a file of this format version."""
    for source, by_class in _MIGRATIONS.items():
        if version <= source and name in by_class:
            state = by_class[name](state)
    return state
