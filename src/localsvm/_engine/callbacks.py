"""Lets compiled code, which cannot start threads, share a loop among them by calling Python."""

import ctypes
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir

from localsvm._engine.jit import intrinsic
from localsvm._engine.threads import Runner
from localsvm._typing import Floats

_MAX_ARGUMENTS = 12
_Function = ctypes.CFUNCTYPE(None)


class Callback(NamedTuple):
    """Compiled code fills `arguments`, and then calls `call_address((address,))`."""

    #: 0 if there are no threads to spare, and no given kernel to ask.
    address: int
    arguments: Floats


NO_CALLBACK = Callback(0, np.zeros(_MAX_ARGUMENTS))


@contextmanager
def on_each_thread(work: Callable[[int, list[float]], None], runner: Runner) -> Iterator[Callback]:
    """Yield a callback that runs `work(part, arguments)` for each part below `runner.n_threads`."""
    arguments = np.zeros(_MAX_ARGUMENTS)
    errors: list[BaseException] = []

    def run() -> None:
        try:
            runner.map(lambda at: work(at.start, arguments.tolist()), runner.n_threads, 1)
        except KeyboardInterrupt:
            pass  # The work was cancelled, maybe by another callback's error. Do not hide that.
        except BaseException as error:
            # It cannot pass through compiled code, which stops when it sees the `cancelled` flag.
            errors.append(error)

    function = _Function(run)
    # `ctypes.cast` would make `function` refer to itself, and so keep the arrays of `work` alive.
    yield Callback(ctypes.c_size_t.from_buffer(function).value, arguments)
    if errors:
        raise errors[0]


def _generate_call(builder: ir.IRBuilder, address: Any) -> None:
    builder.call(builder.inttoptr(address, ir.FunctionType(ir.VoidType(), []).as_pointer()), [])


call_address = intrinsic(_generate_call, lambda address: _Function(address)())
