"""Commands' output: results on standard output, messages and errors on standard error."""

import io
import json
import os
import shutil
import signal
import sys
import tempfile
import textwrap
import threading
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping, Sized
from contextlib import AbstractContextManager, ExitStack, contextmanager, redirect_stderr, suppress
from typing import Any, TextIO, TypeVar

from localsvm._atomic import naming_errors
from localsvm._messages import as_flags, escape_controls
from localsvm.errors import LocalSVMError

EXIT_FAILURE, EXIT_USAGE, EXIT_INTERRUPTED = 1, 2, 130

_HEADING_WIDTH = 13

#: The lines of a summary, each a heading and its text.
Facts = Iterator[tuple[str, str]]
#: What `--json` prints.
Summary = dict[str, Any]

_Batch = TypeVar("_Batch", bound=Sized)


class UsageError(LocalSVMError):
    """Arguments that do not parse or do not fit together. The exit status is 2."""


def print_message(message: str) -> None:
    """Print one line on standard error."""
    print(printable(message), file=sys.stderr, flush=True)


def printable(text: str) -> str:
    """Return the text on one line, with control characters escaped."""
    line = " ".join(part.strip() if at else part for at, part in enumerate(text.splitlines()))
    return escape_controls(line)


def print_facts(facts: Iterable[tuple[str, str]], stream: TextIO | None = None) -> None:
    """Print headings and their texts in two columns, by default on standard error."""
    stream = stream or sys.stderr
    for heading, text in facts:
        line = printable(f"{heading:<{_HEADING_WIDTH - 1}} {text}")
        if stream.isatty():
            width = max(shutil.get_terminal_size().columns, 3 * _HEADING_WIDTH)
            indent = " " * _HEADING_WIDTH
            line = textwrap.fill(line, width, subsequent_indent=indent, break_on_hyphens=False)
        with naming_errors("standard output"):
            print(line, file=stream, flush=True)


def print_json(summary: Mapping[str, Any]) -> None:
    """Print the summary on standard output, as strict JSON."""
    # The first pass converts NumPy's types, and reading it back turns NaN into null.
    plain = json.dumps(summary, default=lambda value: getattr(value, "tolist", value.__str__)())
    with naming_errors("standard output"):
        print(json.dumps(json.loads(plain, parse_constant=lambda _: None), indent=2))


def check_json_output(as_json: bool, output: object) -> None:
    """Refuse `--json` together with `-o -`."""
    if as_json and str(output) == "-":
        raise UsageError("--json takes standard output, so -o must name a file")


def print_saved(output: object) -> None:
    """Name the file that was written, unless the output went to standard output."""
    if output and str(output) != "-":
        print_facts([("Saved", str(output))])


def shows_progress() -> bool:
    return sys.stderr.isatty()


def with_row_progress(batches: Iterable[_Batch]) -> Iterator[_Batch]:
    """Yield the batches, and on a terminal show how many rows are done."""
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
    """Within this context, tell the user once if Numba starts to compile."""
    from localsvm._engine import on_first_compile

    return on_first_compile(
        lambda: print_message("Compiling for this machine; later runs skip this.")
    )


def run(command: Callable[[], object]) -> int:
    """Run a command, and return its exit status. Bad input and warnings print as one line each.

    Any other exception is a bug, and keeps its traceback.
    """
    _prepare_process()
    try:
        with warnings.catch_warnings(), _hold_native_messages():
            warnings.showwarning = _warning_printer()
            command()
            with naming_errors("standard output"):
                sys.stdout.flush()
    except KeyboardInterrupt:
        return EXIT_INTERRUPTED
    except BrokenPipeError:
        # A reader such as `head` has closed the pipe. Without this, the flush at exit would fail.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except (LocalSVMError, OSError, MemoryError) as error:
        print_message(f"error: {_error_message(error)}")
        return EXIT_USAGE if isinstance(error, UsageError) else EXIT_FAILURE
    return 0


def _prepare_process() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    if threading.current_thread() is threading.main_thread():
        # These become an exception, so that `finally` blocks remove unfinished output.
        for number in (each for each in signal.Signals if each.name in ("SIGTERM", "SIGHUP")):
            if signal.getsignal(number) != signal.SIG_IGN:  # As under `nohup`.
                signal.signal(number, lambda number, _: sys.exit(128 + number))


@contextmanager
def _hold_native_messages() -> Iterator[None]:
    """Delay what compiled libraries write to standard error, and drop it after bad input.

    Rust prints a panic before Python can catch it, and some readers panic on a damaged file.
    """
    with ExitStack() as stack:
        held = None
        with suppress(OSError):  # A read-only machine has no temporary folder.
            if sys.stderr and sys.stderr is sys.__stderr__:
                held = stack.enter_context(tempfile.TemporaryFile())
        if held is None:
            yield
            return
        shown = os.fdopen(os.dup(2), "w", 1, sys.stderr.encoding, sys.stderr.errors)
        os.dup2(held.fileno(), 2)
        try:
            with redirect_stderr(shown):
                yield
        except LocalSVMError:
            held.truncate(0)
            raise
        finally:
            os.dup2(shown.fileno(), 2)
            held.seek(0)
            shown.write(held.read().decode(errors="replace"))


def _warning_printer() -> Callable[..., None]:
    """Return a `warnings.showwarning` that prints each distinct message once, on one line."""
    shown: set[str] = set()

    def show(message: Warning | str, *_: object, **__: object) -> None:
        if str(message) not in shown:
            shown.add(str(message))
            print_message(f"warning: {as_flags(str(message))}")

    return show


def _error_message(error: Exception) -> str:
    if isinstance(error, MemoryError):
        return "there is not enough memory"
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}" if error.filename else error.strerror
    return as_flags(str(error))
