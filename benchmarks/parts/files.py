"""Reading beside Polars and the last release, the memory of streamed scoring, and start-up."""

import io
import os
import subprocess
import sys
import tempfile
import time
from contextlib import redirect_stderr
from functools import partial
from pathlib import Path

import polars as pl

from benchmarks.cases import Cases
from benchmarks.measure import against, in_turns, peak_megabytes, print_header, print_row, timed
from benchmarks.release import released_reader
from localsvm._cli.app import main
from localsvm._io import read_training
from localsvm.datasets import make_checkerboard

SHORT, LONG = 500_000, 5_000_000


def run(cases: Cases, slow: bool) -> None:
    with tempfile.TemporaryDirectory() as folder:
        reading(cases, Path(folder))
        streaming(Path(folder))
        start_up(Path(folder))


def reading(cases: Cases, folder: Path) -> None:
    tools = ("polars.read_csv", "Release", "localsvm")
    print_header("Reading a CSV file, seconds", "Case", *tools, "Over Polars", "Over the release")
    for case in cases.each("covtype7", "flights", "adult"):
        path = folder / "table.csv"
        parts = ((case.X_train, case.y_train), (case.X_test, case.y_test))
        tables = (pl.from_pandas(X).with_columns(label=pl.Series(y.tolist())) for X, y in parts)
        pl.concat(tables).write_csv(path)
        plain, _ = timed(partial(pl.read_csv, path))
        with released_reader() as read_as_released:
            released, ours = in_turns(
                partial(read_as_released, path, "label"), partial(_read, path)
            )
        has_target = case.name == "covtype7"  # Polars leaves dates and categories as text.
        print_row(
            case.name,
            *(f"{seconds:.3f}" for seconds in (plain, released, ours)),
            against(ours / plain, 3, at_most=True) if has_target else f"{ours / plain:.3g}",
            against(ours / released, 1, at_most=True),
        )


def streaming(folder: Path) -> None:
    model, data = folder / "model", folder / "checkerboard.csv"
    _checkerboard(20_000).write_csv(data)
    _command(*_fit_arguments(folder, "falk"), "--routing", "center", "-k", "300")
    print_header(
        "Peak memory of `localsvm predict`", "Format", f"{SHORT:,} rows", f"{LONG:,} rows", "Ratio"
    )
    for suffix in ("csv", "parquet"):
        source, peaks = folder / f"rows.{suffix}", []
        for n_rows in (SHORT, LONG):
            getattr(_checkerboard(n_rows), f"write_{suffix}")(source)
            arguments = ["predict", str(model), str(source), "-o", str(folder / f"out.{suffix}")]
            peak, status = peak_megabytes(_quietly, arguments)
            assert status == 0
            peaks.append(peak)
        ratio = against(peaks[1] / peaks[0], 1.3, at_most=True)
        print_row(suffix, *(f"{peak:.0f} MB" for peak in peaks), ratio)


def start_up(folder: Path) -> None:
    print_header("Start-up", "What", "Seconds")
    seconds, _ = timed(lambda: _command("--help"))
    print_row("`localsvm --help`", against(seconds, 1, at_most=True))
    _checkerboard(2000).write_csv(folder / "checkerboard.csv")
    for model in ("auto", "falk"):
        arguments, cache = _fit_arguments(folder, model), str(folder / f"cache of {model}")
        first, second = (_command(*arguments, NUMBA_CACHE_DIR=cache) for _ in range(2))
        compiling = against(first - second, 15, at_most=True)
        print_row(f"Compiling in the first `fit --model {model}`", compiling)
        print_row("The second, on 2,000 rows", f"{second:.3g}")


def _read(path: Path) -> float:
    return timed(partial(read_training, path, "label"))[0]


def _quietly(arguments: list[str]) -> int:
    with redirect_stderr(io.StringIO()):
        return main(arguments)


def _checkerboard(n_rows: int) -> pl.DataFrame:
    X, y = make_checkerboard(n_rows, random_state=0)
    return pl.DataFrame({"across": X[:, 0], "up": X[:, 1], "label": y})


def _fit_arguments(folder: Path, model: str) -> list[str]:
    options = ["--target", "label", "--model", model, "-o", str(folder / "model")]
    return ["fit", str(folder / "checkerboard.csv"), *options]


def _command(*arguments: str, **environment: str) -> float:
    """The seconds that a new process takes."""
    start = time.perf_counter()
    subprocess.run(
        [sys.executable, "-m", "localsvm", *arguments],
        env=os.environ | environment,
        check=True,
        capture_output=True,
    )
    return time.perf_counter() - start
