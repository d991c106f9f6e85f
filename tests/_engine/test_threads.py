import _thread
import os
import signal
import subprocess
import sys
import threading

import joblib
import numpy as np
import pytest

from localsvm import FaLKSVC
from localsvm._engine import training
from localsvm._engine.threads import Runner, count_threads

FIT = """
import numpy as np
from localsvm import FaLKSVC
from localsvm._engine.jit import on_first_compile

X = np.random.default_rng(0).random((500, 2)).astype("{dtype}", order="{order}")
X.flags.writeable = {writeable}
with on_first_compile(lambda: print("compiling")):
    FaLKSVC(n_neighbors=50, C={C}).fit(X, X[:, 0] > 0.5).predict(X)
"""


def run(program, **environment):
    command = [sys.executable, "-c", program]
    done = subprocess.run(command, env=os.environ | environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_chunks_come_back_in_order_and_errors_reach_the_caller():
    assert sum(Runner(3).map(lambda chunk: list(range(100))[chunk], 100, 7), []) == list(range(100))  # noqa: RUF017
    with pytest.raises(ZeroDivisionError):
        Runner(3).map(lambda chunk: 1 / chunk.start, 100, 7)


def test_a_joblib_worker_keeps_to_its_share_of_the_cores():
    cores = joblib.cpu_count()
    assert count_threads(-1) == cores
    shares = joblib.Parallel(n_jobs=2)(joblib.delayed(count_threads)(-1) for _ in range(2))
    assert shares == [max(1, cores // 2)] * 2


@pytest.fixture
def ctrl_c():
    """Heed Ctrl-C, which a background job ignores."""
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, previous)


def test_ctrl_c_ends_a_solve_that_would_never_finish(monkeypatch, ctrl_c):
    X = np.random.default_rng(0).normal(size=(3000, 3))
    FaLKSVC().fit(X[:9], X[:9, 0] > 0)
    make_solver, train, workers = training.make_solver, training._train, []

    def interrupted(*arguments):
        workers.append(threading.current_thread())
        threading.Timer(0.05, _thread.interrupt_main).start()
        return train(*arguments)

    monkeypatch.setattr(
        training, "make_solver", lambda n, _, __, stop: make_solver(n, 0, 2**62, stop)
    )
    monkeypatch.setattr(training, "_train", interrupted)
    with pytest.raises(KeyboardInterrupt):
        # Labels that no line can fit, at a huge C: coefficients climb for billions of steps.
        FaLKSVC(n_neighbors=3000, kernel="linear", C=1e9).fit(X, np.arange(3000) % 2)
    workers[0].join(60)
    assert not workers[0].is_alive()
    monkeypatch.undo()
    assert FaLKSVC().fit([[0], [1]], [0, 1]).predict([[1]]) == [1]


def test_a_second_process_compiles_nothing_whatever_the_input():
    run(FIT.format(dtype="float64", order="C", writeable=True, C=1.0))
    assert run(FIT.format(dtype="float32", order="F", writeable=False, C=1)) == ""


def test_compiling_is_announced_and_needs_no_cache_folder(tmp_path):
    program = """
import numpy as np
from localsvm._engine.balls import _next_uncovered
from localsvm._engine.jit import on_first_compile

order = np.empty(2, np.int32)
with on_first_compile(lambda: print("compiling")):
    _next_uncovered(np.array([1, 0], np.int32), np.full(2, 2**31 - 1, np.int32), 0, order)
print(order)
"""
    (tmp_path / "file").touch()
    nowhere = {
        "NUMBA_CACHE_DIR": str(tmp_path / "file" / "cache"),
        "NUMBA_CACHE_LOCATOR_CLASSES": "UserProvidedCacheLocator",
    }
    assert run(program, **nowhere) == "compiling\n[1 0]\n"


def test_a_numba_without_our_private_hooks_still_compiles(tmp_path):
    program = """
import sys
import numba

class Opaque:
    '''A compiled function that shows only its public side.'''
    def __init__(self, compiled):
        self._numba_type_, self.call = compiled._numba_type_, compiled
    def __call__(self, *arguments):
        return self.call(*arguments)

def public_njit(function, njit=numba.njit, **options):
    assert not options.keys() & {"_nrt", "no_cfunc_wrapper", "no_cpython_wrapper", "pipeline_class"}
    return Opaque(njit(function, **options))

numba.njit = public_njit
del numba.core.cpu.CPUTargetOptions, numba.core.event
sys.modules["numba.core.event"] = None

from localsvm import KernelKNeighborsClassifier
from localsvm._engine.jit import on_first_compile

with on_first_compile(lambda: print("compiling")):
    print(KernelKNeighborsClassifier(n_neighbors=1).fit([[0], [1]], [0, 1]).predict([[0.9]]))
"""
    assert run(program, NUMBA_CACHE_DIR=str(tmp_path)) == "[1]\n"


def test_no_index_is_out_of_range_with_the_compiler_off():
    program = """
import numpy as np
from scipy.sparse import csr_array
from localsvm import FaLKSVC, KNNSVC

X = np.random.default_rng(0).random((170, 3))
y = (3 * X[:, 0]).astype(int)
for model in FaLKSVC(n_neighbors=70, C=10), KNNSVC(n_neighbors=9, kernel="poly", coef0=1.0):
    print(model.fit(X[:150], y[:150]).score(X[150:], y[150:]) > 0.7)

wide = np.column_stack([X, np.random.default_rng(1).random((170, 150)) < 0.02])
for X in wide, csr_array(wide):
    model = FaLKSVC(cover="cells", n_neighbors=45, C=10).fit(X[:80], y[:80])
    print(model.score(X[:40], y[:40]) > 0.7)
"""
    assert run(program, NUMBA_DISABLE_JIT="1") == 4 * "True\n"
