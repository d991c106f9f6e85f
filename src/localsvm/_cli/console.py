"""How every command talks: results on standard output, messages and errors on standard error."""

import io
import json
import os
import shutil
import signal
import sys
import textwrap
import threading
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping, Sized
from contextlib import AbstractContextManager
from typing import Any, TextIO, TypeVar

from localsvm._messages import escape_controls
from localsvm.errors import LocalSVMError

EXIT_FAILURE, EXIT_USAGE, EXIT_INTERRUPTED = 1, 2, 130

_HEADING_WIDTH = 13

_Batch = TypeVar("_Batch", bound=Sized)


class UsageError(LocalSVMError):
    """Arguments that do not fit together."""


def print_message(message: str) -> None:
    print(printable(message), file=sys.stderr, flush=True)


def printable(text: str) -> str:
    """One line, in which users' text cannot steer the terminal."""
    line = " ".join(part.strip() if at else part for at, part in enumerate(text.splitlines()))
    return escape_controls(line)


def print_facts(facts: Iterable[tuple[str, str]], stream: TextIO | None = None) -> None:
    """Headings and their texts in two columns, by default on standard error."""
    stream = stream or sys.stderr
    for heading, text in facts:
        line = printable(f"{heading:<{_HEADING_WIDTH - 1}} {text}")
        if stream.isatty():
            width = max(shutil.get_terminal_size().columns, 3 * _HEADING_WIDTH)
            indent = " " * _HEADING_WIDTH
            line = textwrap.fill(line, width, subsequent_indent=indent, break_on_hyphens=False)
        print(line, file=stream, flush=True)


def print_json(summary: Mapping[str, Any]) -> None:
    # Through a first pass, which leaves NumPy's types behind and makes null of NaN.
    plain = json.dumps(summary, default=lambda value: getattr(value, "tolist", value.__str__)())
    print(json.dumps(json.loads(plain, parse_constant=lambda _: None), indent=2))


def shows_progress() -> bool:
    return sys.stderr.isatty()


def with_row_progress(batches: Iterable[_Batch]) -> Iterator[_Batch]:
    """Pass batches on; a terminal sees the rows go by."""
    if not shows_progress():
        yield from batches
        return
    from rich.console import Console

    with Console(stderr=True).status("Predicting") as status:
        n_rows = 0
        for batch in batches:
            yield batch
            n_rows += len(batch)
            status.update(f"Predicting: {n_rows:,} rows done")


def announce_compilation() -> AbstractContextManager[None]:
    from localsvm._engine import on_first_compile

    return on_first_compile(
        lambda: print_message("Compiling for this machine; later runs skip this.")
    )


def run(command: Callable[[], object]) -> int:
    """Run a command to its exit status. Bad input and warnings each come out as one line.

    Any other exception is a bug, and keeps its traceback.
    """
    _prepare_process()
    try:
        with warnings.catch_warnings():
            warnings.showwarning = _warning_printer()
            command()
            sys.stdout.flush()
    except KeyboardInterrupt:
        return EXIT_INTERRUPTED
    except BrokenPipeError:
        # The reader has what it wants. Python would complain when it flushes at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except (LocalSVMError, OSError, MemoryError) as error:
        print_message(f"error: {_error_message(error)}")
        return EXIT_USAGE if isinstance(error, UsageError) else EXIT_FAILURE
    return 0


def _prepare_process() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    if threading.current_thread() is threading.main_thread():
        # As an exception, so that unfinished output is removed.
        signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))


def _warning_printer() -> Callable[..., None]:
    shown: set[str] = set()

    def show(message: Warning | str, *_: object, **__: object) -> None:
        if str(message) not in shown:
            shown.add(str(message))
            print_message(f"warning: {message}")

    return show


def _error_message(error: Exception) -> str:
    if isinstance(error, MemoryError):
        return "there is not enough memory"
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}" if error.filename else error.strerror
    return str(error)
