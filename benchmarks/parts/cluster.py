"""Training in shards: its accuracy beside one machine's, and how it grows with rows and workers."""

import os
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import polars as pl
import psutil
from sklearn.base import clone
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler

import localsvm
from benchmarks.cases import Cases
from benchmarks.measure import against, peak_megabytes, print_header, print_row
from localsvm import FaLKSVC, LocalSVC, cluster
from localsvm._cluster.tasks import local_cluster
from localsvm.datasets import make_checkerboard

SMALL, LARGE = 3_000_000, 30_000_000
WORKER_MEMORY = "1.5GB"
_ROWS_PER_FILE = 1_000_000
_BOARD_MODEL = FaLKSVC(n_neighbors=100, gamma="local", random_state=0)


def run(cases: Cases, slow: bool) -> None:
    compare_accuracy(cases, slow)
    print_growth(train_board(SMALL, 1), train_board(SMALL, 2), train_board(LARGE, 2))


def compare_accuracy(cases: Cases, slow: bool) -> None:
    falk = make_pipeline(MinMaxScaler(), FaLKSVC(n_neighbors=500, C=32, gamma=32))
    for case in cases.each("covtype"):
        columns = ("Model", "Shards", "Cut share", "One machine", "Sharded", "Points lost")
        print_header("covtype, accuracy and seconds", *columns)
        with TemporaryDirectory() as folder, local_cluster(2, WORKER_MEMORY) as client:
            data, out = Path(folder, "data.parquet"), Path(folder, "model")
            case.X_train.assign(y=case.y_train).to_parquet(data, row_group_size=50_000)
            for model in [falk, LocalSVC(random_state=0)][: 1 + slow]:
                alone, whole = _clock(clone(model).fit, case.X_train, case.y_train)
                seconds, sharded = _clock(
                    cluster.fit, model, data, target="y", out=out, client=client, shard_rows=60_000
                )
                one, many = (100 * m.score(case.X_test, case.y_test) for m in (whole, sharded))
                print_row(
                    type(sharded.estimator_).__name__,
                    against(sharded.n_shards_, 8),
                    f"{sharded.cut_share_:.1%}",
                    f"{one:.2f}%, {alone:.0f} s",
                    f"{many:.2f}%, {seconds:.0f} s",
                    against(round(one - many, 3), 0.1, at_most=True),
                )


class Run(NamedTuple):
    """Sizes are peaks, in megabytes."""

    n_rows: int
    n_workers: int
    seconds: float
    client: float
    worker: float
    scratch: float
    model: float
    n_shards: int
    cut_share: float
    accuracy: float


def train_board(n_rows: int, n_workers: int) -> Run:
    with TemporaryDirectory() as name, local_cluster(n_workers, WORKER_MEMORY) as client:
        data, out = Path(name, "data"), Path(name, "model")
        _write_board(data, n_rows)
        client.run(_warm_up)
        workers = [psutil.Process(pid) for pid in client.run(os.getpid).values()]
        with _peaks(workers, out / "_unfinished") as peaks:
            # The client has a process of its own, so that its memory is not the scheduler's.
            megabytes, seconds = peak_megabytes(_fit, client.scheduler.address, data, out)
        if not all(worker.is_running() for worker in workers):
            print("A worker was restarted, which it should not have been.")
        model = localsvm.load(out)
        accuracy = 100 * model.score(*make_checkerboard(100_000, random_state=2**31))
        sizes = (megabytes, *peaks, _megabytes_in(out))
        return Run(n_rows, n_workers, seconds, *sizes, model.n_shards_, model.cut_share_, accuracy)


def print_growth(alone: Run, small: Run, large: Run) -> None:
    sizes = ("Client", "Largest worker", "Scratch files", "Model")
    columns = ("Rows", "Workers", "Time", *sizes, "Shards", "Cut share", "Accuracy without noise")
    print_header(f"Checkerboard, workers of one thread and {WORKER_MEMORY}", *columns)
    for each in (alone, small, large):
        print_row(
            f"{each.n_rows:,}",
            each.n_workers,
            f"{each.seconds:.1f} s",
            *(f"{mb:.0f} MB" for mb in (each.client, each.worker, each.scratch, each.model)),
            each.n_shards,
            f"{each.cut_share:.2%}",
            f"{each.accuracy:.2f}%",
        )
    print_header("Ratios", "Two workers' speed", "Time, ten times the rows", "Client's memory")
    print_row(
        against(alone.seconds / small.seconds, 1.6),
        against(large.seconds / small.seconds, 13, at_most=True),
        against(large.client / small.client, 1.1, at_most=True),
    )


def _write_board(folder: Path, n_rows: int) -> None:
    folder.mkdir()
    for number, start in enumerate(range(0, n_rows, _ROWS_PER_FILE)):
        size = min(_ROWS_PER_FILE, n_rows - start)
        X, y = make_checkerboard(size, noise=0.05, random_state=number)
        table = pl.DataFrame({"a": X[:, 0], "b": X[:, 1], "y": y})
        table.write_parquet(folder / f"{number}.parquet", row_group_size=250_000)


def _warm_up() -> None:
    X, y = make_checkerboard(1000, random_state=0)
    clone(_BOARD_MODEL).fit(X, y).predict(X)


def _fit(address: str, data: Path, out: Path) -> float:
    return _clock(cluster.fit, _BOARD_MODEL, data, target="y", out=out, client=address)[0]


def _clock(work: Any, *arguments: Any, **options: Any) -> tuple[float, Any]:
    start = time.perf_counter()
    result = work(*arguments, **options)
    return time.perf_counter() - start, result


@contextmanager
def _peaks(workers: list[psutil.Process], scratch: Path) -> Iterator[list[float]]:
    """The most megabytes in any worker, and in the scratch folder."""
    peaks, done = [0.0, 0.0], threading.Event()

    def watch() -> None:
        while not done.wait(0.1):
            with suppress(OSError, psutil.Error):
                peaks[0] = max(peaks[0], *(worker.memory_info().rss / 1e6 for worker in workers))
                peaks[1] = max(peaks[1], _megabytes_in(scratch))

    threading.Thread(target=watch, daemon=True).start()
    try:
        yield peaks
    finally:
        done.set()


def _megabytes_in(folder: Path) -> float:
    return sum(path.stat().st_size for path in folder.iterdir()) / 1e6
