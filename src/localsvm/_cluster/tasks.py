"""Connects to a Dask cluster, and runs tasks on it one stage at a time."""

import logging
import re
import secrets
import tempfile
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from typing import Any

import dask
from distributed import Client, KilledWorker, LocalCluster, as_completed, default_client

from localsvm._engine import Runner, count_threads, one_blas_thread
from localsvm._persistence import Folder
from localsvm.errors import ClusterWarning, InputError

# Dask would wait 30 seconds, which makes a mistyped address look like a hang.
_CONNECT_SECONDS = 5
_LOOPBACK = "127.0.0.1"
_ROW_COUNT = re.compile(r"[0-9,]+ rows?\b")


@contextmanager
def local_cluster(n_workers: int, memory_limit: str = "auto") -> Iterator[Client]:
    """Start worker processes of one thread each, which only this machine can reach."""
    with (
        tempfile.TemporaryDirectory(prefix="localsvm-", ignore_cleanup_errors=True) as scratch,
        dask.config.set({"temporary-directory": scratch}),
        LocalCluster(
            n_workers=n_workers,
            threads_per_worker=1,
            memory_limit=memory_limit,
            host=_LOOPBACK,
            dashboard_address=None,
            # Even without a dashboard the scheduler serves HTTP, by default on a fixed port.
            scheduler_kwargs={"dashboard": False, "dashboard_address": f"{_LOOPBACK}:0"},
            silence_logs=logging.CRITICAL,
        ) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client


@contextmanager
def connect(
    client: Client | str | None, *, n_jobs: int | None = -1, verbose: int = 0
) -> Iterator["TaskRunner"]:
    """Connect to `client`, which is as in `fit`; "local" starts `n_jobs` workers.

    A cluster or a client that is started here is closed at the end. The user's own stays open.
    """
    if client is None:
        with suppress(ValueError):
            client = default_client()
    with ExitStack() as stack:
        if client is None or client == "local":
            client = stack.enter_context(local_cluster(count_threads(n_jobs)))
        elif isinstance(client, str):
            client = stack.enter_context(_connect_to_address(client))
        elif not isinstance(client, Client):
            raise InputError(
                f"client must be a Dask Client, a scheduler's address or 'local', not {client!r}."
            )
        yield TaskRunner(client, verbose)


def _connect_to_address(address: str) -> Client:
    try:
        return Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except OSError as error:
        raise ConnectionError(
            f"No Dask scheduler answered at {address} within {_CONNECT_SECONDS} seconds. Check "
            "the address, and that `dask scheduler` runs there"
        ) from error
    except ValueError as error:
        raise InputError(
            f"{address!r} is neither 'local' nor an address such as tcp://10.0.0.5:8786 ({error})"
        ) from error


class TaskRunner:
    """Runs the stages of one job.

    Stages pass rows on through files, and results go straight to the client, so a lost worker
    costs only the tasks that it was running.
    """

    def __init__(self, client: Client, verbose: int) -> None:
        self._client, self._progress = client, Runner(1, verbose).progress
        self._warned: set[str] = set()
        if not client.nthreads():
            warnings.warn(
                "The cluster has no workers yet; waiting for one.", ClusterWarning, stacklevel=2
            )

    def run(
        self, label: str, calls: Iterable[Any], *, ignore: type[Warning] | None = None
    ) -> list[Any]:
        """Run one stage of `delayed_task`s, and return their results in order.

        `label` is the title of the progress bar. The tasks' warnings are raised here, except those
        of the class `ignore`.
        """
        if not (calls := list(calls)):
            return []
        futures = self._client.compute(calls)
        results = {}
        try:
            with self._progress(label, len(futures)) as advance:
                for future in as_completed(futures, loop=self._client.loop):
                    results[future.key], caught = future.result()
                    # Dask would run the task again if the worker that holds its result died.
                    future.release()
                    self._pass_on(caught, ignore)
                    advance(1)
        except KilledWorker as error:
            raise ChildProcessError(
                f"{label} killed several workers in a row, most likely for lack of memory. Give "
                "each worker thread more, or train with smaller shards"
            ) from error
        finally:
            if self._client.status == "running":
                self._client.cancel([each for each in futures if each.key not in results])
        return [results[future.key] for future in futures]

    def check_shared(self, scratch: Folder) -> None:
        """Raise `InputError` unless every worker sees the client's files in `scratch`.

        Workers that wrote to disks of their own would fail much later, and less clearly.
        """
        name = f"probe-{secrets.token_hex(8)}"
        scratch.write(name, b"")
        seen = self._client.run(scratch.system.exists, scratch.path_of(name), on_error="ignore")
        scratch.remove(name)
        if unshared := [worker for worker, exists in seen.items() if not exists]:
            raise InputError(
                f"Worker {unshared[0]} cannot see {scratch.name}. The output must be on storage "
                "that all machines share, under one path"
            )

    def _pass_on(
        self, caught: list[tuple[type[Warning], str]], ignore: type[Warning] | None
    ) -> None:
        for category, message in caught:
            # Counts, and the examples after a colon, differ from task to task.
            topic = _ROW_COUNT.sub("", message.partition(":")[0])
            if topic not in self._warned and not (ignore and issubclass(category, ignore)):
                self._warned.add(topic)
                scope = " That is in one piece of the table." * bool(_ROW_COUNT.search(message))
                warnings.warn(message + scope, category, stacklevel=2)


def delayed_task(function: Callable[..., Any], *args: Any, inputs: Iterable[Any] = ()) -> Any:
    """Return the call `function(*args, *inputs)`, for `TaskRunner.run`.

    `inputs` are Dask's delayed objects, such as a `delayed_value`, and are computed first.
    """
    return _delay(function.__name__, partial(_call_recording_warnings, function, *args), inputs)


def delayed_value(function: Callable[..., Any], *args: Any, inputs: Iterable[Any] = ()) -> Any:
    """Do as `delayed_task`, for an input of other tasks. Its value stays on the workers."""
    return _delay(function.__name__, partial(function, *args), inputs)


def _delay(name: str, call: Callable[..., Any], inputs: Iterable[Any]) -> Any:
    # The other arguments are bound into `call`, or Dask would take tuples and dataclasses apart.
    key = f"{name.strip('_')}-{secrets.token_hex(16)}"
    return dask.delayed(call, pure=False)(*inputs, dask_key_name=key)


def _call_recording_warnings(function: Callable[..., Any], *args: Any) -> tuple[Any, list[Any]]:
    with warnings.catch_warnings(record=True) as caught, one_blas_thread():
        warnings.simplefilter("always", UserWarning)
        result = function(*args)
    ours = [each for each in caught if issubclass(each.category, UserWarning)]
    return result, list(dict.fromkeys((each.category, str(each.message)) for each in ours))
