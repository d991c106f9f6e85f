"""The only file that imports Numba.

Compiled code here never allocates: callers pass outputs and scratch space in. That lets us turn
Numba's reference counting off, whose atomic updates on shared arrays make threads wait for each
other, and it shortens compilation.

Some of what this file asks of Numba is private to it. Each such use only saves time, and is
skipped if a release of Numba lacks it.
"""

import hashlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from pkgutil import resolve_name
from typing import Any, TypeVar, cast

import numba

_Function = TypeVar("_Function", bound=Callable[..., Any])

_SOURCES = sorted(Path(__file__).parent.rglob("*.py"))
#: A hash of the engine's source, so that an edit to any file invalidates every cached function.
_FINGERPRINT = hashlib.sha256(b"".join(path.read_bytes() for path in _SOURCES)).hexdigest()[:8]


def _find_in_numba(name: str) -> Any:
    """A private part of Numba, such as "core.event", or None if this release lacks it."""
    try:
        return resolve_name(f"numba.{name}")
    except (ImportError, AttributeError):
        return None


def _if_supported(**options: Any) -> dict[str, Any]:
    """Those of these private options that Numba knows; it refuses to compile with any other."""
    known = _find_in_numba("core.cpu.CPUTargetOptions")
    return {name: value for name, value in options.items() if hasattr(known, name)}


def _share_integer_types(compiled: Any) -> None:
    """Pass all integer arguments as int64, so that a callee is compiled only once.

    Otherwise Numba compiles it anew for each integer type, and each literal, that it is given.
    """
    if not hasattr(compiled, "get_call_template"):
        return
    resolve, types = compiled.get_call_template, numba.types
    compiled.get_call_template = lambda arguments, keywords: resolve(
        tuple(types.int64 if isinstance(each, types.Integer) else each for each in arguments),
        keywords,
    )


def _compiler(**options: Any) -> Callable[[_Function], _Function]:
    """A decorator that compiles with these Numba options, cached and without the GIL."""
    options |= _if_supported(_nrt=False, no_cfunc_wrapper=True)

    def decorate(function: _Function) -> _Function:
        # Numba names a cache file after the function, and misses edits to callees in other files.
        function.__qualname__ += f"_{_FINGERPRINT}"
        try:
            compiled = numba.njit(function, cache=True, nogil=True, error_model="numpy", **options)
        except RuntimeError:  # No folder is writable: compile in every process.
            compiled = numba.njit(function, nogil=True, error_model="numpy", **options)
        _share_integer_types(compiled)
        return cast(_Function, compiled)

    return decorate


_NO_WRAPPER = _if_supported(no_cpython_wrapper=True)

#: For functions that Python calls.
jit = _compiler(fastmath={"contract"})
#: For functions that only compiled code calls; they compile faster without a Python wrapper.
inner = _compiler(fastmath={"contract"}, **_NO_WRAPPER)
#: As `inner`, but inlined into its caller, which saves compiling its own callees once more.
inline = _compiler(inline="always")
#: As `inner`, for a sum, which vectorises only if its terms may be reordered.
inner_sum = _compiler(fastmath={"contract", "reassoc", "nsz"}, **_NO_WRAPPER)


@contextmanager
def on_first_compile(announce: Callable[[], object]) -> Iterator[None]:
    """Call `announce` once if anything has to be compiled, not loaded, inside the block."""
    if (event := _find_in_numba("core.event")) is None:
        yield
        return
    pending = [announce]

    class Listener(event.Listener):  # type: ignore[name-defined]
        def on_start(self, _: object) -> None:
            while pending:
                pending.pop()()

        def on_end(self, _: object) -> None:
            pass

    with event.install_listener("numba:compile", Listener()):
        yield
