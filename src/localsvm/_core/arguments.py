"""What each argument may be. An argument means the same in every estimator that takes it."""

import math
from collections.abc import Callable, Collection, Mapping
from numbers import Integral, Real
from typing import Any

import numpy as np

from localsvm.errors import InputError


def _is_number(value: Any) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool) and math.isfinite(value)


def _is_whole(value: Any) -> bool:
    return _is_number(value) and isinstance(value, Integral)


def _is_word(value: Any, words: Collection[str]) -> bool:
    return isinstance(value, str) and value in words


def _one_of(*words: str) -> tuple[str, Callable[[Any], bool]]:
    return " or ".join(map(repr, words)), lambda value: _is_word(value, words)


def _is_class_weight(value: Any) -> bool:
    if isinstance(value, Mapping):
        return all(_is_number(weight) and weight >= 0 for weight in value.values())
    return value is None or _is_word(value, ["balanced"])


def _is_seed(value: Any) -> bool:
    is_generator = isinstance(value, np.random.RandomState) or value is np.random
    return (
        value is None or is_generator or (isinstance(value, Integral) and 0 <= int(value) < 2**32)
    )


_COUNT = ("a whole number of at least 1", lambda value: _is_whole(value) and value >= 1)
_LIMIT = (f"None or {_COUNT[0]}", lambda value: value is None or _COUNT[1](value))
_POSITIVE = ("a positive number", lambda value: _is_number(value) and value > 0)
_FRACTION = ("above 0 and at most 1", lambda value: _is_number(value) and 0 < value <= 1)
_PROPER_FRACTION = ("at least 0 and below 1", lambda value: _is_number(value) and 0 <= value < 1)
_BOOLEAN = ("True or False", lambda value: isinstance(value, bool | np.bool_))
_ALLOWED: dict[str, tuple[str, Callable[[Any], bool]]] = {
    "C": _POSITIVE,
    "break_ties": _BOOLEAN,
    "cache_size": _POSITIVE,
    "cautious": _BOOLEAN,
    "class_weight": ("None, 'balanced' or a dict of weights of at least 0", _is_class_weight),
    "coef0": ("a number", _is_number),
    "confidence": ("above 0 and below 1", lambda value: _is_number(value) and 0 < value < 1),
    "cover": _one_of("auto", "balls", "cells"),
    "coverage": _FRACTION,
    "decision_function_shape": (
        "'ovr', since local models do not all have every pair of classes",
        lambda value: _is_word(value, ["ovr"]),
    ),
    "degree": ("a whole number from 1 to 100", lambda v: _is_whole(v) and 1 <= v <= 100),
    "error_score": _one_of("signed", "absolute"),
    "gamma": (
        "a positive number, 'scale', 'auto' or 'local'",
        lambda value: _is_word(value, ["scale", "auto", "local"]) or _POSITIVE[1](value),
    ),
    "gamma_quantile": _FRACTION,
    "kernel": _one_of("linear", "poly", "rbf"),
    "max_conditions": _LIMIT,
    "max_iter": (f"-1 or {_COUNT[0]}", lambda v: _is_whole(v) and (v == -1 or v >= 1)),
    "max_rules": _LIMIT,
    "metric": _one_of("auto", "euclidean"),
    "multi_class": _one_of("ovo", "ovr"),
    "n_blend": _COUNT,
    "n_jobs": ("None or a whole number other than 0", lambda v: v is None or (_is_whole(v) and v)),
    "n_neighbors": _COUNT,
    "n_scored": _COUNT,
    "preprocess": _BOOLEAN,
    "probability": _BOOLEAN,
    "random_state": ("None, a RandomState or a whole number from 0 to 2**32 - 1", _is_seed),
    "reduced": _BOOLEAN,
    "routing": _one_of("neighbor", "center"),
    "rule_fraction": _PROPER_FRACTION,
    "scoring": _one_of("accuracy", "balanced_accuracy"),
    "shrinking": _BOOLEAN,
    "tau": ("a share from 0 to 1", lambda value: _is_number(value) and 0 <= value <= 1),
    "threshold": ("a probability from 0 to 1", lambda value: _is_number(value) and 0 <= value <= 1),
    "tol": _POSITIVE,
    "validation_fraction": _PROPER_FRACTION,
    "verbose": ("a whole number", lambda value: isinstance(value, Integral | np.bool_)),
}


def check_arguments(arguments: Mapping[str, Any], *, tunable: Collection[str] = ()) -> None:
    """Refuse a bad value by name. Those in `tunable` may also be "auto"."""
    for name, value in arguments.items():
        if name in _ALLOWED and not (name in tunable and _is_word(value, ["auto"])):
            # A tuned gamma is found by search, so the words for SVC's formulas do not apply.
            expected, is_valid = (
                _POSITIVE if name == "gamma" and name in tunable else _ALLOWED[name]
            )
            if not is_valid(value):
                also = " or 'auto'" if name in tunable else ""
                raise InputError(f"{name} must be {expected}{also}, not {value!r}.")
    if arguments.get("kernel") == "poly" and arguments.get("gamma") == "local":
        raise InputError(
            "gamma='local' needs kernel='rbf': a polynomial kernel's gamma decides who the "
            "neighbours are."
        )
