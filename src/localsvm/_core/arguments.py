"""What each argument may be. An argument means the same in every estimator that takes it."""

import math
from collections.abc import Callable, Collection, Mapping
from numbers import Integral, Real
from typing import Any, get_args

import numpy as np

from localsvm._core.regression import TargetScaling
from localsvm._core.stages import STAGE_KINDS
from localsvm._engine import KERNEL_KINDS, RADIAL
from localsvm._table import ScalingMode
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


def _is_stage_list(value: Any) -> bool:
    is_list = isinstance(value, list | tuple) and len(value) > 0
    return is_list and all(_is_word(kind, STAGE_KINDS) for kind in value)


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
    "match_copies": _BOOLEAN,
    "class_weight": ("None, 'balanced' or a dict of weights of at least 0", _is_class_weight),
    "coef0": ("a number", _is_number),
    "confidence": ("above 0 and below 1", lambda value: _is_number(value) and 0 < value < 1),
    "cover": _one_of("auto", "balls", "cells", "exact"),
    "coverage": _FRACTION,
    "decision_function_shape": _one_of("ovr", "ovo"),
    "degree": ("a whole number from 1 to 100", lambda v: _is_whole(v) and 1 <= v <= 100),
    "epsilon": ("a number of at least 0", lambda value: _is_number(value) and value >= 0),
    "error_score": _one_of("signed", "absolute"),
    "gamma": (
        "a positive number, 'scale', 'auto' or 'local'",
        lambda value: _is_word(value, ["scale", "auto", "local"]) or _POSITIVE[1](value),
    ),
    "gamma_quantile": _FRACTION,
    "global_model": (
        "'auto', 'kernel', 'trees' or None",
        lambda value: value is None or _is_word(value, ["auto", "kernel", "trees"]),
    ),
    "kernel": (
        f"{', '.join(map(repr, KERNEL_KINDS))} or a function",
        lambda value: callable(value) or _is_word(value, KERNEL_KINDS),
    ),
    "max_conditions": _LIMIT,
    "max_iter": (f"-1 or {_COUNT[0]}", lambda v: _is_whole(v) and (v == -1 or v >= 1)),
    "max_rules": _LIMIT,
    "metric": _one_of("auto", "euclidean"),
    "multi_class": _one_of("ovo", "ovr"),
    "n_blend": _COUNT,
    "n_jobs": ("None or a whole number other than 0", lambda v: v is None or (_is_whole(v) and v)),
    "n_neighbors": _COUNT,
    "n_scored": _COUNT,
    "nu": _FRACTION,
    "preprocess": _BOOLEAN,
    "probability": _BOOLEAN,
    "random_state": ("None, a RandomState or a whole number from 0 to 2**32 - 1", _is_seed),
    "reduced": _BOOLEAN,
    "routing": _one_of("neighbor", "center"),
    "rule_fraction": _PROPER_FRACTION,
    "settings": (
        "None or a dict, such as a fitted model's best_params_",
        lambda value: value is None or isinstance(value, Mapping),
    ),
    "shrinking": _BOOLEAN,
    "tau": ("a share from 0 to 1", lambda value: _is_number(value) and 0 <= value <= 1),
    "threshold": ("a probability from 0 to 1", lambda value: _is_number(value) and 0 <= value <= 1),
    "tol": _POSITIVE,
    "validation_fraction": _PROPER_FRACTION,
    "verbose": ("a whole number", lambda value: isinstance(value, Integral | np.bool_)),
}

_RADIAL_KERNEL = _one_of(*(name for name, kind in KERNEL_KINDS.items() if kind in RADIAL))
#: The keys of `LocalSVC.best_params_`.
_ALLOWED_SETTINGS: dict[str, tuple[str, Callable[[Any], bool]]] = {
    "C": _POSITIVE,
    "column_weights": (
        "a dict of positive weights by column name",
        lambda v: isinstance(v, Mapping) and all(map(_POSITIVE[1], v.values())),
    ),
    "cover": _one_of("auto", "balls", "cells"),
    "default_weight": _POSITIVE,
    "gamma": ("a positive number or 'local'", lambda v: _is_word(v, ["local"]) or _POSITIVE[1](v)),
    "gamma_factor": _POSITIVE,
    "global_C": _POSITIVE,
    "global_kernel": _RADIAL_KERNEL,
    "kernel": _RADIAL_KERNEL,
    "loss": _one_of("hinge", "squared"),
    "metric": _one_of("euclidean", "learned"),
    "n_blend": _COUNT,
    "n_neighbors": _COUNT,
    "residuals": _BOOLEAN,
    "scaling": _one_of(*get_args(ScalingMode)),
    "target_scaling": _one_of(*get_args(TargetScaling)),
    "all_cycles": _BOOLEAN,
    "keep_trends": _BOOLEAN,
    "find_codes": _BOOLEAN,
    "stages": (f"a list of at least one of {list(STAGE_KINDS)}", _is_stage_list),
}


def _check_settings(settings: Mapping[str, Any]) -> None:
    """Refuse a bad key or value of `LocalSVC`'s argument `settings`."""
    for name, value in settings.items():
        if name not in _ALLOWED_SETTINGS:
            raise InputError(
                f"settings has the unknown key {name!r}. It takes a fitted model's best_params_."
            )
        expected, is_valid = _ALLOWED_SETTINGS[name]
        if not is_valid(value):
            raise InputError(f"settings[{name!r}] must be {expected}, not {value!r}.")


def check_arguments(
    arguments: Mapping[str, Any], *, tunable: Collection[str] = (), has_local_svms: bool = True
) -> None:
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
    _check_settings(arguments.get("settings") or {})
    if arguments.get("gamma") == "local":
        if not has_local_svms:
            raise InputError("gamma='local' is for local SVMs; here, give a number or 'scale'.")
        if arguments.get("kernel") in ("poly", "sigmoid"):
            raise InputError(
                "gamma='local' needs kernel='rbf', or a Laplace kernel: it is a width, and "
                f"kernel={arguments['kernel']!r} has none."
            )
    if (arguments.get("decision_function_shape"), arguments.get("multi_class")) == ("ovo", "ovr"):
        raise InputError("decision_function_shape='ovo' needs multi_class='ovo'.")


def check_coverage(coverage: Any) -> None:
    """Refuse a bad `coverage` of an interval. A ball's has the same name, and may be 1."""
    expected, is_valid = _ALLOWED["confidence"]
    if not is_valid(coverage):
        raise InputError(f"coverage must be a share {expected}, such as 0.9, not {coverage!r}.")
