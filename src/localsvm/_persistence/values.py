"""Turns a model into JSON and a list of arrays, and back.

None, booleans, integers, finite floats, text and lists are themselves. Anything else is a JSON
object with one key, which tells its type. Only the `SAVED_CLASSES` are ever built.
"""

import math
from pathlib import Path
from typing import Any, NoReturn

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import FixedThresholdClassifier
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from localsvm._core import ThresholdClassifier, final_estimator, wrapped_model
from localsvm._persistence.archive import PLAIN_KINDS
from localsvm._persistence.fields import Estimator, Spec
from localsvm._persistence.format import SAVED_CLASSES
from localsvm._persistence.migrations import migrate
from localsvm._rule_svc import BaseRuleSVC
from localsvm.errors import ModelFileError

# What scikit-learn keeps on any estimator; the last is the choice made by `set_output`.
_COMMON = ("classes_", "n_features_in_", "feature_names_in_", "_sklearn_output_config")
# Three numbers in a file must not turn into an endless list.
_LONGEST_RANGE = 10**6


def is_fitted(model: Any) -> bool:
    try:
        if isinstance(model, BaseEstimator):
            check_is_fitted(model)
    except NotFittedError:
        return False
    return True


def saved_name(value: Any) -> str | None:
    """Its class's name in a file. A subclass has none, since it would come back as its parent."""
    return next((name for name, (kind, _) in SAVED_CLASSES.items() if kind is type(value)), None)


class Packer:
    """Packs values; `arrays` collects the arrays that the JSON refers to by number."""

    def __init__(self) -> None:
        self.arrays: list[NDArray[Any]] = []
        self._numbers: dict[int, int] = {}

    def pack(self, value: Any) -> Any:
        match value:
            case np.generic():
                return {"scalar": [value.dtype.str, self._pack_item(value)]}
            case None | bool() | int() | str():
                return value
            case float():
                return value if math.isfinite(value) else {"float": str(value)}
            case list():
                return [self.pack(item) for item in value]
            case tuple():
                return {"tuple": self.pack(list(value))}
            case range() if len(value) <= _LONGEST_RANGE:
                return {"range": [value.start, value.stop, value.step]}
            case dict():
                return {"dict": [[self.pack(key), self.pack(item)] for key, item in value.items()]}
            case Path():
                return {"path": str(value)}
            case np.ndarray():
                return self._pack_array(value)
            case sparse.csr_array() | sparse.csr_matrix():
                parts = [value.data, value.indices, value.indptr, *map(int, value.shape)]
                return {type(value).__name__: self.pack(parts)}
            case np.random.RandomState():
                return {"random_state": self.pack(value.get_state())}
        return self._pack_instance(value)

    def _pack_item(self, scalar: np.generic) -> Any:
        return self.pack(scalar.item()) if scalar.dtype.kind in "biufU" else _refuse(scalar)

    def _pack_array(self, array: NDArray[Any]) -> Any:
        if isinstance(array, np.ma.MaskedArray):
            return {"masked": self.pack([array.data, np.ma.getmaskarray(array)])}
        if array.dtype.kind in "OT":
            return {"objects": [list(array.shape), self.pack(array.ravel().tolist())]}
        if array.dtype.kind not in PLAIN_KINDS:
            raise ModelFileError(f"it holds an array of {array.dtype}, which cannot be stored")
        if id(array) not in self._numbers:
            self._numbers[id(array)] = len(self.arrays)
            self.arrays.append(array)
        return {"array": self._numbers[id(array)]}

    def _pack_instance(self, value: Any) -> Any:
        name = saved_name(value) or _refuse(value)
        _, spec = SAVED_CLASSES[name]
        if isinstance(value, ThresholdClassifier):
            _check_threshold(value)
        if spec and _is_object(spec):
            return {"object": [name, self.pack(spec.write(value))]}
        params = value.get_params(deep=False)
        if callable(params.get("kernel")) or callable(getattr(value, "_given_kernel", None)):
            raise ModelFileError(
                "its kernel is a function, and a model file holds no code. Use joblib.dump"
            )
        if isinstance(value, Pipeline):
            # A cache folder belongs to the machine that trained.
            params["memory"] = None
        common = {key: vars(value)[key] for key in _COMMON if key in vars(value)}
        state = None
        if is_fitted(value):
            learned = {key: item for key, item in vars(value).items() if _is_learned(key)}
            state = spec.write(value) if spec else learned
        return {"estimator": [name, *self.pack([params, common, state])]}


class Unpacker:
    """The reverse of `Packer`, for a file of this format version."""

    def __init__(self, arrays: list[NDArray[Any]], version: int) -> None:
        self.arrays, self.version = arrays, version

    def unpack(self, packed: Any) -> Any:
        if isinstance(packed, list):
            return [self.unpack(item) for item in packed]
        if not isinstance(packed, dict):
            return packed
        ((tag, body),) = packed.items()
        match tag, self.unpack(body):
            case "float", str(text):
                return float(text)
            case "scalar", [str(dtype), item] if np.dtype(dtype).kind in "biufU":
                return np.dtype(dtype).type(item)
            case "tuple", list(items):
                return tuple(items)
            case "range", [start, stop, step] if len(range(start, stop, step)) <= _LONGEST_RANGE:
                return range(start, stop, step)
            case "dict", list(pairs):
                return dict(pairs)
            case "path", str(text):
                return Path(text)
            case "array", int(number):
                return self.arrays[number]
            case "masked", [data, mask]:
                return np.ma.MaskedArray(data, mask)
            case "objects", [shape, list(items)]:
                return np.fromiter(items, object, len(items)).reshape(shape)
            case "csr_array" | "csr_matrix", [data, indices, indptr, *shape]:
                return _checked_csr(getattr(sparse, tag)((data, indices, indptr), tuple(shape)))
            case "random_state", ["MT19937", keys, int(position), cached, gauss] if (
                0 <= position <= 624
            ):
                random_state = np.random.RandomState()
                random_state.set_state(("MT19937", keys, position, cached, gauss))
                return random_state
            case "object", [str(name), dict(state)]:
                return _build_object(name, migrate(name, state, self.version))
            case "estimator", [str(name), dict(params), dict(common), state]:
                state = state and migrate(name, state, self.version)
                return _build_estimator(name, params, common, state)
        raise ValueError(f"a value of type {tag!r} is malformed")


def _refuse(value: Any) -> NoReturn:
    kind = type(value)
    raise ModelFileError(
        f"a model file cannot hold a {kind.__module__}.{kind.__qualname__}. It holds localsvm's "
        "models, alone or in a Pipeline with scikit-learn's scalers and thresholds; for others use "
        "joblib.dump"
    )


def _find_class(name: str) -> tuple[Any, Any]:
    if name not in SAVED_CLASSES:
        raise ModelFileError(f"it holds a {name[:60]!r}, unknown to this localsvm. Try a newer one")
    return SAVED_CLASSES[name]


def _is_object(spec: Spec | None) -> bool:
    """Whether its fields are all that is saved of a class. An estimator has its arguments too."""
    return spec is not None and not isinstance(spec, Estimator)


def _check_threshold(wrapper: ThresholdClassifier) -> None:
    is_fixed = isinstance(wrapper, FixedThresholdClassifier)
    if not is_fitted(wrapped_model(wrapper) if is_fixed else wrapper):
        raise ModelFileError(f"the {type(wrapper).__name__} is not fitted yet")
    if (n_classes := len(getattr(wrapped_model(wrapper), "classes_", ()))) != 2:
        raise ModelFileError(f"a threshold is for two classes, and its model has {n_classes}")
    if isinstance(final_estimator(wrapper), BaseRuleSVC):
        raise ModelFileError("a threshold would overrule its rules beyond τ; give it costs")


def _is_learned(attribute: str) -> bool:
    return attribute.endswith("_") and not attribute.startswith("_") and attribute not in _COMMON


def _build_object(name: str, state: dict[str, Any]) -> Any:
    _, spec = _find_class(name)
    if not _is_object(spec):
        raise ValueError("an estimator lacks its parameters")
    return spec.read(state, {})


def _build_estimator(name: str, params: dict[str, Any], common: dict[str, Any], state: Any) -> Any:
    kind, spec = _find_class(name)
    if _is_object(spec):
        raise ValueError(f"a {name} is not an estimator")
    estimator = kind(**params)
    vars(estimator).update({key: common[key] for key in _COMMON if key in common})
    _check_common(common)
    if state is None:
        return estimator
    if spec:
        spec.restore(estimator, state)
        return estimator
    # scikit-learn's scalers learn nothing but numbers, one for each column.
    for key, value in state.items():
        numbers = np.asarray(0 if value is None else value)
        fits = numbers.dtype.kind in "iuf" and numbers.shape in ((), (estimator.n_features_in_,))
        if not (_is_learned(key) and fits):
            raise ValueError(f"{kind.__name__}.{key} does not fit the columns")
        setattr(estimator, key, value)
    return estimator


def _check_common(common: dict[str, Any]) -> None:
    n_features = common.get("n_features_in_", 0)
    if not isinstance(n_features, int | np.integer) or n_features < 0:
        raise ValueError("the number of columns is impossible")
    if "feature_names_in_" in common and common["feature_names_in_"].shape != (n_features,):
        raise ValueError("the column names do not fit the columns")
    if "classes_" in common and (common["classes_"].ndim != 1 or not len(common["classes_"])):
        raise ValueError("the classes are malformed")


def _checked_csr(matrix: Any) -> Any:
    matrix.check_format(full_check=True)
    # SciPy skips this for a matrix without values.
    if np.any(np.diff(matrix.indptr) < 0):
        raise ValueError("a sparse matrix has rows of negative length")
    return matrix
