"""The `localsvm` command: parses the arguments and calls a subcommand."""

import gc
import sys
from collections.abc import Callable, Sequence
from importlib import import_module
from itertools import pairwise

from cyclopts import App, CycloptsError, Parameter

import localsvm
from localsvm._cli.clean import clean
from localsvm._cli.compare import compare
from localsvm._cli.compile import compile_engine
from localsvm._cli.console import UsageError, announce_compilation, run
from localsvm._cli.export import export
from localsvm._cli.fit import fit
from localsvm._cli.info import info
from localsvm._cli.predict import predict
from localsvm._cli.report import report
from localsvm._cli.rules import rules

_COMMANDS: list[Callable[..., None]] = [
    fit,
    predict,
    clean,
    info,
    rules,
    report,
    compare,
    export,
    compile_engine,
]

app = App(
    name="localsvm",
    help="Local support vector machines: many small SVMs in place of one huge one.",
    help_format="markdown",
    version=lambda: localsvm.__version__,
    default_parameter=Parameter(
        negative=False, json_list=False, json_dict=False, show_default=lambda v: v or None
    ),
)
for position, command in enumerate(_COMMANDS):
    app.command(command, name="compile" if command is compile_engine else None, sort_key=position)


def main(arguments: Sequence[str] | None = None) -> int:
    """Run `localsvm` with these arguments, by default `sys.argv[1:]`; return the exit status."""
    return run(lambda: _dispatch(sys.argv[1:] if arguments is None else arguments))


def _dispatch(arguments: Sequence[str]) -> None:
    # cyclopts would read the file name "-" as an option, so it gets "./-", which `Path` turns back
    # into "-". After --missing, the dash is a cell's text and must stay as it is.
    words = [
        "./-" if word == "-" and before != "--missing" else word
        for before, word in pairwise(["", *arguments])
    ]
    try:
        command, bound, _ = app.parse_args(words, print_error=False, exit_on_error=False)
    except CycloptsError as error:
        raise UsageError(str(error)) from error
    if command not in _COMMANDS:  # --help or --version
        command(*bound.args, **bound.kwargs)
        return
    _import_libraries()
    with announce_compilation():
        command(*bound.args, **bound.kwargs)


def _import_libraries() -> None:
    """Imports leave little garbage, and searching for it takes a quarter of their time."""
    gc.disable()
    try:
        import_module("localsvm._io")  # With it come most libraries that a command needs.
    finally:
        gc.enable()
