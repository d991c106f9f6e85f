"""The kinds of field that a file format is specified with.

A field's specification serves both ways. It writes a value as plain data, and reads that data back
while it checks types, shapes and ranges: compiled code trusts every index that it is given.

Sizes have names, such as "rows". The first field to mention a name sets it, and later ones must
agree. The names are kept in a `Scope`, of which each saved object has its own.
"""

from collections.abc import Callable, Sequence
from numbers import Integral, Real
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np

from localsvm._core import LARGEST_VALUE

Scope = dict[str, Any]
#: A number, the name of a size, or None for any.
Size = int | str | None

_NO_LIMIT = 2**62


class _MismatchError(ValueError):
    def __init__(self, keys: Sequence[str] = ()) -> None:
        super().__init__(f"its parts do not fit together, at {'.'.join(keys) or 'the top'}")
        self.keys = keys


def require(condition: Any) -> None:
    if not condition:
        raise _MismatchError


def _set_size(scope: Scope, size: Size, found: Any) -> None:
    expected = scope.setdefault(size, found) if isinstance(size, str) else size
    require(expected is None or expected is found or expected == found)


class Spec:
    """`check` must hold for a value that was read, and `defines` gives the names that it sets."""

    def __init__(
        self,
        check: Callable[[Any], Any] = lambda _: True,
        defines: Callable[[Any], Scope] = lambda _: {},
    ) -> None:
        self._check, self._defines = check, defines

    def write(self, value: Any) -> Any:
        return value

    def read(self, saved: Any, scope: Scope) -> Any:
        value = self._parse(saved, scope)
        require(self._check(value))
        for name, found in self._defines(value).items():
            _set_size(scope, name, found)
        return value

    def _parse(self, saved: Any, scope: Scope) -> Any:
        return saved


class Value(Spec):
    """Anything that `values.py` stores as it is, including another saved object."""

    def __init__(self, kind: Any, **hooks: Any) -> None:
        super().__init__(**hooks)
        self._kind = kind

    def _parse(self, saved: Any, scope: Scope) -> Any:
        require(isinstance(saved, self._kind))
        return saved


class Number(Spec):
    """An int or a finite float, from `low` to `high`. If it is a size, `size` names it."""

    def __init__(
        self, kind: type, low: float = -1e308, high: float = 1e308, size: Size = None, **hooks: Any
    ) -> None:
        super().__init__(**hooks)
        self._kind, self._low, self._high, self._size = kind, low, high, size

    def _parse(self, saved: Any, scope: Scope) -> Any:
        require(isinstance(saved, Integral if self._kind is int else Real))
        require(self._low <= saved <= self._high)
        _set_size(scope, self._size, saved)
        return self._kind(saved)


class Array(Spec):
    """Read into the one dtype and memory layout that the engine is compiled for."""

    def __init__(self, dtype: type, *shape: Size, **hooks: Any) -> None:
        super().__init__(**hooks)
        self._dtype, self._shape = np.dtype(dtype), shape

    def _parse(self, saved: Any, scope: Scope) -> Any:
        require(isinstance(saved, np.ndarray) and saved.ndim == len(self._shape))
        require(np.can_cast(saved.dtype, self._dtype, "same_kind"))
        for size, found in zip(self._shape, saved.shape, strict=True):
            _set_size(scope, size, found)
        require(not saved.size or self._is_in_range(saved, scope))
        return np.require(saved, self._dtype, ["C", "A", "W", "E"])

    def _is_in_range(self, saved: Any, scope: Scope) -> Any:
        return True


class FloatArray(Array):
    """Finite, and by default small enough to square."""

    def __init__(self, *shape: Size, largest: float = LARGEST_VALUE, **hooks: Any) -> None:
        super().__init__(np.float64, *shape, **hooks)
        self._largest = largest

    def _is_in_range(self, saved: Any, scope: Scope) -> Any:
        return -self._largest <= saved.min() and saved.max() <= self._largest


class IndexArray(Array):
    """Whole numbers from `low` up to, but not including, `below`."""

    def __init__(
        self, *shape: Size, below: Size = None, low: int = 0, dtype: type = np.int64, **hooks: Any
    ) -> None:
        super().__init__(dtype, *shape, **hooks)
        self._low, self._below = low, below

    def _is_in_range(self, saved: Any, scope: Scope) -> Any:
        below = scope[self._below] if isinstance(self._below, str) else self._below or _NO_LIMIT
        return self._low <= saved.min() and saved.max() < below


class Offsets(Array):
    """Where each of `n_lists` lists starts among `n_items` items, and where the last one ends."""

    def __init__(self, n_lists: str, n_items: str, shortest: int = 0) -> None:
        super().__init__(np.int64, None)
        self._n_lists, self._n_items, self._shortest = n_lists, n_items, shortest

    def _parse(self, saved: Any, scope: Scope) -> Any:
        starts, n_items = super()._parse(saved, scope), scope[self._n_items]
        require(len(starts) == scope[self._n_lists] + 1)
        require(starts[0] == starts.min() == 0 and starts[-1] == starts.max() == n_items)
        require((np.diff(starts) >= self._shortest).all())
        return starts


class OrNone(Spec):
    def __init__(self, spec: Spec) -> None:
        super().__init__()
        self._spec = spec

    def write(self, value: Any) -> Any:
        return None if value is None else self._spec.write(value)

    def _parse(self, saved: Any, scope: Scope) -> Any:
        return None if saved is None else self._spec.read(saved, scope)


class ListOf(Spec):
    """Sizes that one item sets do not bind the others."""

    def __init__(self, spec: Spec, **hooks: Any) -> None:
        super().__init__(**hooks)
        self._spec = spec

    def write(self, value: Any) -> Any:
        return [self._spec.write(item) for item in value]

    def _parse(self, saved: Any, scope: Scope) -> Any:
        require(isinstance(saved, list))
        return [self._spec.read(item, dict(scope)) for item in saved]


class Converted(Spec):
    """A value whose form in the file is not the one in memory."""

    def __init__(
        self, write: Callable[[Any], Any], read: Callable[[Any, Scope], Any], **hooks: Any
    ) -> None:
        super().__init__(**hooks)
        self._write, self._read = write, read

    def write(self, value: Any) -> Any:
        return self._write(value)

    def _parse(self, saved: Any, scope: Scope) -> Any:
        return self._read(saved, scope)


class Field(NamedTuple):
    #: Its name in the file, which never changes.
    key: str
    spec: Spec
    #: Its name in the code, if that is another.
    attribute: str = ""
    #: Whether the object has this field, judged by the fields before it.
    when: Callable[[Any], Any] = lambda _: True


class Record(Spec):
    """An object as a dict of fields, which are read in order and given to `make` by name.

    `shared` maps further arguments of `make` to names in the scope. They are not written.
    """

    def __init__(
        self,
        make: Callable[..., Any],
        *fields: Field,
        shared: dict[str, str] | None = None,
        **hooks: Any,
    ) -> None:
        super().__init__(**hooks)
        self._make, self._fields, self._shared = make, fields, shared or {}

    def write(self, value: Any) -> dict[str, Any]:
        return {
            field.key: field.spec.write(getattr(value, field.attribute or field.key))
            for field in self._fields
            if field.when(value)
        }

    def _parse(self, saved: Any, scope: Scope) -> Any:
        found = SimpleNamespace(**{name: scope[shared] for name, shared in self._shared.items()})
        for key, spec, attribute, when in self._fields:
            try:
                if when(found):
                    require(key in saved)
                    setattr(found, attribute or key, spec.read(saved[key], scope))
            except _MismatchError as error:
                raise _MismatchError([key, *error.keys]) from None
        return self._make(**vars(found))


class Estimator(Record):
    """The fitted state of one of our estimators, whose fields are set as its attributes.

    `finish` then derives the attributes that are not saved, and `is_consistent` must hold.
    """

    def __init__(
        self,
        *fields: Field,
        finish: Callable[[Any], None] = lambda _: None,
        is_consistent: Callable[[Any], Any] = lambda _: True,
    ) -> None:
        super().__init__(dict, *fields)
        self._finish, self._is_consistent = finish, is_consistent

    def restore(self, estimator: Any, saved: Any) -> None:
        """`estimator` has its arguments, `n_features_in_` and any `classes_` already."""
        scope = {"features": getattr(estimator, "n_features_in_", None)}
        if hasattr(estimator, "classes_"):
            scope |= {"classes": len(estimator.classes_), "class labels": estimator.classes_}
        vars(estimator).update(self.read(saved, scope))
        require(self._is_consistent(estimator))
        self._finish(estimator)
