"""Shows progress on standard error: in a terminal, in a log or in a notebook."""

import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

_BAR_WIDTH = 40


@contextmanager
def show_progress(title: str, total: int) -> Iterator[Callable[[int], None]]:
    """Yield the function that moves the bar on by some steps. Any thread may call it."""
    from rich.console import Console
    from rich.progress import Progress

    console = Console(stderr=True)
    if console.is_jupyter:
        with _text_bar(title, total) as advance:
            yield advance
        return
    # On a terminal a finished bar makes way for the next; a log keeps one line for each.
    with Progress(console=console, transient=console.is_terminal, redirect_stdout=False) as bar:
        task = bar.add_task(title, total=total)
        yield lambda steps: bar.advance(task, steps)


@contextmanager
def _text_bar(title: str, total: int) -> Iterator[Callable[[int], None]]:
    """Rich's bar needs ipywidgets in a notebook, but every notebook redraws a line after "\\r"."""
    lock, done, shown = threading.Lock(), 0, -1

    def advance(steps: int) -> None:
        nonlocal done, shown
        with lock:
            done += steps
            percent = min(100 * done // total, 100) if total else 100
            if percent != shown:  # A notebook's server drops output that comes too fast.
                shown, bar = percent, "━" * (_BAR_WIDTH * percent // 100)
                line = f"\r{title} {bar:<{_BAR_WIDTH}} {percent:3}%"
                print(line, end="", file=sys.stderr, flush=True)

    advance(0)
    try:
        yield advance
    finally:
        print(file=sys.stderr, flush=True)
