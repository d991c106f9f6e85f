"""The only file that imports Numba.

Compiled code here never allocates: callers pass outputs and scratch space in. That lets us turn
Numba's reference counting off, whose atomic updates on shared arrays make threads wait for each
other, and it shortens compilation.

Some of what this file asks of Numba is private to it. Each such use only saves time, and is
skipped if a release of Numba lacks it.
"""

import hashlib
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from pkgutil import resolve_name
from typing import Any, TypeVar, cast

import numba
import numba.extending
from llvmlite.binding import get_host_cpu_features
from numba.core.cgutils import for_range as for_range

from localsvm._engine.cache import make_cache_class
from localsvm._engine.linking import is_tested_with, make_pipeline

_Function = TypeVar("_Function", bound=Callable[..., Any])

#: `cython_address(module, name)` finds a function that a Cython module exports.
cython_address = numba.extending.get_cython_function_address

_SOURCES = sorted(Path(__file__).parent.rglob("*.py"))
#: A hash of the engine's source, so that an edit to any file invalidates every cached function.
_FINGERPRINT = hashlib.sha256(b"".join(path.read_bytes() for path in _SOURCES)).hexdigest()[:8]


def _find_in_numba(name: str) -> Any:
    """A private part of Numba, such as "core.event", or None if this release lacks it."""
    try:
        return resolve_name(f"numba.{name}")
    except (ImportError, AttributeError):
        return None


_Cache = make_cache_class(
    _find_in_numba("core.caching"), _find_in_numba("core.runtime.rtsys"), _FINGERPRINT
)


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
        # With this setting the user has chosen Numba's locators.
        if _Cache and hasattr(compiled, "_cache") and not os.getenv("NUMBA_CACHE_LOCATOR_CLASSES"):
            compiled._cache = _Cache(function)
        _share_integer_types(compiled)
        return cast(_Function, compiled)

    return decorate


def _linked_once(*, is_callee: bool) -> dict[str, Any]:
    """The option for the pipeline of `linking.py`, if this Numba allows it."""
    if not (_NO_WRAPPER and is_tested_with(numba.version_info.short)):
        return {}
    parts = map(_find_in_numba, ("core.compiler.Compiler", "core.codegen.JITCodeLibrary"))
    return {"pipeline_class": make_pipeline(*parts, is_callee=is_callee)}


_NO_WRAPPER = _if_supported(no_cpython_wrapper=True)

#: For functions that Python calls.
jit = _compiler(fastmath={"contract"}, **_linked_once(is_callee=False))
#: For functions that only compiled code calls; they compile faster without a Python wrapper.
inner = _compiler(fastmath={"contract"}, **_NO_WRAPPER, **_linked_once(is_callee=True))
#: As `inner`, for a sum, which vectorises only if its terms may be reordered. It is optimised on
#: its own, so that all callers add in the same order.
inner_sum = _compiler(fastmath={"contract", "reassoc", "nsz"}, **_NO_WRAPPER)


def compile_as(subclass: type, parent: Any) -> None:
    """Have compiled code take a named tuple's subclass for its parent, and not compile again."""
    numba.extending.typeof_impl.register(subclass, lambda value, _: numba.typeof(parent(*value)))


def cache_folder() -> str | None:
    """Where compiled code is saved; None if no folder is writable, or the compiler is off."""
    stats = getattr(jit(lambda: None), "stats", None)
    return stats.cache_path if stats else None


def targets_avx512() -> bool:
    """Whether code is compiled for AVX-512. An image's build may ask for less than it has."""
    if (features := numba.config.CPU_FEATURES) is not None:
        return "+avx512f" in features.split(",")
    return bool(get_host_cpu_features().get("avx512f"))


def intrinsic(generate: Callable[..., None], twin: Callable[..., None] = lambda *_: None) -> Any:
    """A function for compiled code, whose body `generate(builder, *arguments)` writes in LLVM IR.

    It takes its arguments as one tuple, and returns nothing. An array arrives as a data pointer.
    `twin(*arguments)` does the same in Python, for debugging with `NUMBA_DISABLE_JIT=1`.
    """
    if numba.config.DISABLE_JIT:
        return lambda arguments: twin(*arguments)

    def lower(context: Any, builder: Any, signature: Any, packed: Any) -> None:
        values = []
        for position, kind in enumerate(signature.args[0]):
            value = builder.extract_value(packed[0], position)
            is_array = isinstance(kind, numba.types.Array)
            values.append(
                context.make_array(kind)(context, builder, value).data if is_array else value
            )
        generate(builder, *values)

    return numba.extending.intrinsic(lambda _, arguments: (numba.types.void(arguments), lower))


@intrinsic
def prefer_wide_vectors(builder: Any) -> None:
    """Let the calling function's loops use AVX-512, which LLVM avoids on Intel by default."""
    builder.function.attributes.add("noinline")  # A caller would not take the preference over.
    # llvmlite's own `add` refuses every attribute that has a value.
    with suppress(TypeError):
        set.add(builder.function.attributes, '"prefer-vector-width"="512"')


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
