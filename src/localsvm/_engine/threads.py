"""Runs compiled loops on threads, in chunks, with progress and Ctrl-C."""

import os
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from copy import copy
from functools import cache, cached_property
from queue import Empty, SimpleQueue
from typing import Any, TypeVar

import joblib
import numpy as np
from threadpoolctl import ThreadpoolController

from localsvm._engine.progress import show_progress

_Result = TypeVar("_Result")
_Other = TypeVar("_Other")
_Scratch = TypeVar("_Scratch")

# Enough chunks that threads finish together, though chunks differ in cost.
_CHUNKS_PER_THREAD = 16
# So few rows are scored in about the time that it takes to start threads.
_FEW_ROWS = 4


def count_threads(n_jobs: int | None) -> int:
    """Read `n_jobs` as scikit-learn does, but keep to a joblib worker's share of the cores."""
    if n_jobs is None or n_jobs > 0:
        return n_jobs or 1
    backend, _ = joblib.parallel.get_active_backend()
    # joblib tells a worker process its share through this variable.
    n_cores = (
        os.environ.get("NUMBA_NUM_THREADS", 1) if backend.nesting_level else joblib.cpu_count()
    )
    return max(1, int(n_cores) + 1 + n_jobs)


_controller = cache(ThreadpoolController)
_blas_lock = threading.Lock()
_blas_limits: list[Any] = []


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """Limit BLAS to one thread inside the block.

    Our own threads already fill the cores, and BLAS's rounding can vary with its thread count. The
    limit holds for the whole process, so only the last of overlapping users lifts it.
    """
    with _blas_lock:
        is_first = not _blas_limits
        _blas_limits.append(_controller().limit(limits=1, user_api="blas") if is_first else None)
    try:
        yield
    finally:
        with _blas_lock:
            if limit := _blas_limits.pop():
                limit.restore_original_limits()


def limit_openmp(n_threads: int) -> Any:
    """A context in which the calling thread's OpenMP loops use this many threads.

    Enter it on a worker thread. OpenMP's pool then ends with that thread; the main thread's would
    live on, and hang a forked process.
    """
    return _controller().select(user_api="openmp").limit(limits=n_threads)


def _wait(queue: SimpleQueue[_Result]) -> _Result:
    # Windows, and a notebook's stop button, cannot interrupt a wait without a timeout.
    while True:
        with suppress(Empty):
            return queue.get(timeout=0.1)


class Runner:
    """The threads of one `fit` or `predict` call.

    Work runs on worker threads while the caller waits, so Ctrl-C arrives at once. It then sets
    `cancelled`, a (1,) flag array that long compiled loops poll. Plain threads are used because
    joblib's polling adds 10 ms to each round of work, and a fit has dozens.
    """

    def __init__(self, n_jobs: int | None = -1, verbose: int = 0) -> None:
        self._n_jobs, self.verbose = n_jobs, verbose
        self.cancelled = np.zeros(1, np.bool_)
        self._is_nested = False

    @cached_property
    def n_threads(self) -> int:
        """Counted only when needed, since that reads several of the system's files."""
        return count_threads(self._n_jobs)

    def for_rows(self, n_rows: int) -> "Runner":
        """The runner that copies or scores so many rows. A few stay on the calling thread."""
        return self.nested() if n_rows <= _FEW_ROWS else self

    def nested(self, n_threads: int = 1) -> "Runner":
        """A runner for work inside a chunk: it shows no progress, and shares `cancelled`."""
        runner = Runner(n_threads)
        runner.cancelled, runner._is_nested = self.cancelled, True
        return runner

    def silent(self) -> "Runner":
        """The same threads, without progress bars, for work inside a bar of the caller's."""
        runner = copy(self)
        runner.verbose = 0
        return runner

    def call(self, work: Callable[[], _Result]) -> _Result:
        """Run one indivisible piece of work where Ctrl-C can abandon it."""
        return self.map(lambda _: work(), 1, 1)[0]

    def side_by_side(
        self, first: Callable[[], _Result], second: Callable[[], _Other]
    ) -> tuple[_Result, _Other]:
        """Run two pieces of work at once, if there is more than one thread."""
        results: list[Any] = self.map(lambda at: (first, second)[at.start](), 2, 1)
        return results[0], results[1]

    def map(
        self,
        work: Callable[[slice], _Result],
        n_items: int,
        max_chunk_size: int,
        progress_title: str = "",
    ) -> list[_Result]:
        """Call `work` on consecutive slices of `range(n_items)`, and list the results in order.

        The slices hold at most `max_chunk_size` items, and vary with the number of threads.
        """
        return self.map_with(
            lambda: None, lambda _, chunk: work(chunk), n_items, max_chunk_size, progress_title
        )

    def map_with(
        self,
        make_scratch: Callable[[], _Scratch],
        work: Callable[[_Scratch, slice], _Result],
        n_items: int,
        max_chunk_size: int,
        progress_title: str = "",
    ) -> list[_Result]:
        """As `map`, but each thread calls `make_scratch` once and passes the result to `work`."""
        even_size = -(-n_items // (self.n_threads * _CHUNKS_PER_THREAD))
        size = max(1, min(max_chunk_size, even_size))
        chunks = [slice(start, min(start + size, n_items)) for start in range(0, n_items, size)]
        results: list[Any] = [None] * len(chunks)
        pending = enumerate(chunks)
        outcomes: SimpleQueue[BaseException | None] = SimpleQueue()
        lock = threading.Lock()

        def run_chunks(advance: Callable[[int], None]) -> None:
            try:
                scratch = make_scratch()
                while not self.cancelled[0]:
                    with lock:
                        index, chunk = next(pending, (0, None))
                    if chunk is None:
                        break
                    results[index] = work(scratch, chunk)
                    advance(chunk.stop - chunk.start)
                outcomes.put(None)
            except KeyboardInterrupt:
                # A nested call was cancelled. If an error did that, another thread will report it.
                self.cancelled[0] = True
                outcomes.put(None)
            except BaseException as error:
                outcomes.put(error)

        n_threads = min(self.n_threads, len(chunks))
        with self.progress(progress_title, n_items) as advance:
            try:
                # A nested call is already off the main thread, so its caller can work too.
                for _ in range(n_threads - self._is_nested):
                    threading.Thread(target=run_chunks, args=(advance,), daemon=True).start()
                if self._is_nested:
                    run_chunks(advance)
                for _ in range(n_threads):
                    if (error := _wait(outcomes)) is not None:
                        raise error
            except BaseException:
                self.cancelled[0] = True
                raise
        if self.cancelled[0]:  # An outer call was interrupted, so results are missing.
            raise KeyboardInterrupt
        return results

    def progress(
        self, progress_title: str, total: int
    ) -> AbstractContextManager[Callable[[int], None]]:
        """A bar on standard error, if verbose and labelled; yields the function that moves it."""
        if self.verbose and progress_title:
            return show_progress(progress_title, total)
        return nullcontext(lambda _: None)
