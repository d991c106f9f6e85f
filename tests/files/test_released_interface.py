"""No name, argument or flag becomes public, or goes, by accident.

interface.txt lists them, one a line. After a change on purpose, write it again with
`python -m tests.files.test_released_interface`. A new line is a promise, and belongs in the
reference; a line that goes needs an upgrade step in CHANGELOG.md.
"""

import inspect
import os
import re
from pathlib import Path

import localsvm
import localsvm.cluster
from localsvm._cli import libsvm_predict, libsvm_train
from tests._cli.commands import attempt

COMMANDS = ["fit", "predict", "clean", "info", "rules", "report", "compare", "export", "compile"]
SNAPSHOT = Path(__file__).with_name("interface.txt")


def public_objects():
    """Each public function, class and method, by its name."""
    modules = [localsvm, localsvm.cluster, localsvm.datasets, localsvm.errors, localsvm.report]
    for module in modules:
        for name in module.__all__:
            if inspect.ismodule(member := getattr(module, name)):
                continue
            yield (title := f"{module.__name__}.{name}"), member
            for base in getattr(member, "__mro__", []):
                for method in vars(base) if base.__module__.startswith("localsvm") else []:
                    # scikit-learn generates `set_fit_request` and its like.
                    if not re.fullmatch(r"_.*|set_\w+_request", method):
                        yield f"{title}.{method}", getattr(member, method)


def list_arguments(name, function):
    for place, argument in enumerate(inspect.signature(function).parameters.values()):
        default = "" if argument.default is argument.empty else f"={argument.default!r}"
        where = "keyword" if argument.kind is argument.KEYWORD_ONLY else place
        if argument.name != "self":
            yield f"{name}({argument.name}{default}) {where}"


def list_interface():
    for name, member in public_objects():
        yield name
        if callable(member) and not name.startswith("localsvm.errors"):
            yield from list_arguments(name, member)
    for command in COMMANDS:
        # A flag stands at the start of a line of the help, perhaps after a frame or a star.
        for flags in re.findall(r"(?m)^\W{0,6}?((?: --?\w[\w-]*)+)", attempt(command, "-h").out):
            yield from (f"localsvm {command} {flag}" for flag in flags.split())
    for command, module in ("localsvm-train", libsvm_train), ("localsvm-predict", libsvm_predict):
        usage = attempt("--help", main=module.main).out
        yield from (f"{command} {flag}" for flag in re.findall(r" (-[a-zA-Z]i?)(?= )", usage))


def test_the_public_interface_is_that_of_the_snapshot(monkeypatch):
    monkeypatch.setenv("COLUMNS", "200")
    assert set(list_interface()) == set(SNAPSHOT.read_text().splitlines())


if __name__ == "__main__":
    os.environ["COLUMNS"] = "200"
    SNAPSHOT.write_text("".join(f"{line}\n" for line in sorted(set(list_interface()))))
