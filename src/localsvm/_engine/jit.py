"""The only file that imports Numba.

Compiled code here never allocates: callers pass outputs and scratch space in. That lets us turn
Numba's reference counting off, whose atomic updates on shared arrays make threads wait for each
other, and it shortens compilation.
"""

import hashlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.core import event
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Singles = NDArray[np.float32]
Ints = NDArray[np.int32]
Longs = NDArray[np.int64]
Flags = NDArray[np.bool_]

_Function = TypeVar("_Function", bound=Callable[..., Any])

_SOURCES = sorted(Path(__file__).parent.rglob("*.py"))
_FINGERPRINT = hashlib.sha256(b"".join(path.read_bytes() for path in _SOURCES)).hexdigest()[:8]


def _share_integer_types(compiled: Any) -> None:
    """Numba would compile a callee anew for each width and each constant that it is given."""
    resolve, types = compiled.get_call_template, numba.types
    compiled.get_call_template = lambda arguments, keywords: resolve(
        tuple(types.int64 if isinstance(each, types.Integer) else each for each in arguments),
        keywords,
    )


def _compiler(**options: Any) -> Callable[[_Function], _Function]:
    def decorate(function: _Function) -> _Function:
        # Numba names a cache file after the function, and misses edits to callees in other files.
        function.__qualname__ += f"_{_FINGERPRINT}"
        compiled = numba.njit(
            function, nogil=True, error_model="numpy", _nrt=False, no_cfunc_wrapper=True, **options
        )
        if not numba.config.DISABLE_JIT:
            _share_integer_types(compiled)
            with suppress(RuntimeError):  # No folder is writable: compile in every process.
                compiled.enable_caching()
        return cast(_Function, compiled)

    return decorate


#: For functions that Python calls.
jit = _compiler(fastmath={"contract"})
#: For functions that only compiled code calls; they compile faster without a Python wrapper.
inner = _compiler(fastmath={"contract"}, no_cpython_wrapper=True)
#: As `inner`, pasted into its caller: this spares compiling all that it calls once more.
inline = _compiler(inline="always")
#: As `inner`, for a sum, which vectorises only if its terms may be reordered.
inner_sum = _compiler(fastmath={"contract", "reassoc", "nsz"}, no_cpython_wrapper=True)


@contextmanager
def on_first_compile(announce: Callable[[], object]) -> Iterator[None]:
    """Call `announce` once if anything has to be compiled, not loaded, inside the block."""
    pending = [announce]

    class Listener(event.Listener):
        def on_start(self, _: object) -> None:
            while pending:
                pending.pop()()

        def on_end(self, _: object) -> None:
            pass

    with event.install_listener("numba:compile", Listener()):
        yield
