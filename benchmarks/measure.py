"""Clocks, memory gauges and tables."""

import multiprocessing
import threading
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from typing import Any, NamedTuple

import numpy as np
import psutil
from sklearn.base import clone
from sklearn.metrics import log_loss, roc_auc_score, root_mean_squared_error

from benchmarks.cases import TABARENA, Case

THREADS = 2


class Result(NamedTuple):
    fit: float
    predict: float
    accuracy: float

    def __str__(self) -> str:
        return f"{self.fit:.3g} s / {self.predict:.3g} s / {self.accuracy:.2f}%"


class Fitted(NamedTuple):
    #: The log loss, or the RMSE over the targets' deviation. For two classes of TabArena, 1 − AUC.
    error: float
    seconds: float
    #: Percentages: of right classes, and of targets in their 90% intervals.
    accuracy: float = np.nan
    coverage: float = np.nan

    def __str__(self) -> str:
        return f"{self.error:.4f} / {self.seconds:.1f}"


def fit_once(fit: Callable[[Any, Any], Any], case: Case) -> tuple[Fitted, Any]:
    """Time `fit`, which returns a model. The log loss leaves out classes that it never saw."""
    start = time.perf_counter()
    model = fit(case.X_train, case.y_train)
    seconds, X, y = time.perf_counter() - start, case.X_test, case.y_test
    if y.dtype.kind == "f":
        fitted = Fitted(root_mean_squared_error(y, model.predict(X)) / y.std(), seconds)
        if hasattr(model, "predict_interval"):
            lower, upper = model.predict_interval(X, 0.9).T
            fitted = fitted._replace(coverage=100 * np.mean((lower <= y) & (y <= upper)))
        return fitted, model
    proba, is_known = model.predict_proba(X), np.isin(y, model.classes_)
    if case.name in TABARENA and len(model.classes_) == 2:
        error = 1 - roc_auc_score(y, proba[:, 1])
    else:
        error = log_loss(y[is_known], proba[is_known], labels=model.classes_)
    return Fitted(error, seconds, 100 * np.mean(model.classes_[proba.argmax(axis=1)] == y)), model


def timed(work: Callable[[], Any]) -> tuple[float, Any]:
    """Seconds and the result: the median of three calls, or one call if that takes over 3 s."""
    seconds: list[float] = []
    while len(seconds) < 3 and min(seconds, default=0) < 3:
        start = time.perf_counter()
        result = work()
        seconds.append(time.perf_counter() - start)
    return float(np.median(seconds)), result


def median_ms(predict: Callable[[Any], Any], requests: list[Any]) -> float:
    seconds = []
    for request in requests:
        start = time.perf_counter()
        predict(request)
        seconds.append(time.perf_counter() - start)
    return 1000 * float(np.median(seconds))


def in_turns(*clocks: Callable[[], float]) -> np.ndarray:
    """Each one's median seconds over three rounds, since the machine's speed drifts."""
    return np.median([[clock() for clock in clocks] for _ in range(3)], axis=0)


def evaluate(model: Any, case: Case) -> Result:
    """Time a warm fit and prediction; `model` is left fitted."""
    some = slice(None, None, len(case.y_train) // 3000 + 1)  # Some sets are sorted by class.
    clone(model).fit(case.X_train[some], case.y_train[some]).predict(case.X_test[:100])
    fit, _ = timed(lambda: model.fit(case.X_train, case.y_train))
    predict, labels = timed(lambda: model.predict(case.X_test))
    return Result(fit, predict, 100 * float(np.mean(labels == case.y_test)))


def peak_megabytes(work: Callable[..., Any], *arguments: Any) -> tuple[float, Any]:
    """The peak resident memory of a new process that calls `work`, and its result."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(_watch, work, *arguments).result()


def _watch(work: Callable[..., Any], *arguments: Any) -> tuple[float, Any]:
    # Sampled, because a child's `ru_maxrss` starts from its parent's.
    process, done, sizes = psutil.Process(), threading.Event(), [0]

    def sample() -> None:
        while not done.wait(0.005):
            sizes.append(process.memory_info().rss)

    threading.Thread(target=sample, daemon=True).start()
    result = work(*arguments)
    done.set()
    return max(sizes) / 1e6, result


def against(value: float, target: float, *, at_most: bool = False) -> str:
    """A figure beside its target."""
    met = value <= target if at_most else value >= target
    return f"{value:.4g} ({'≤' if at_most else '≥'} {target:.4g}{'' if met else ', MISSED'})"


def print_header(title: str, *columns: str) -> None:
    """Start a Markdown table; rows follow as they are measured."""
    print(f"\n{title}\n")
    print_row(*columns)
    print_row(*["---"] * len(columns))


def print_row(*cells: object) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)
