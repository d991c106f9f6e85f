"""Runs commands in this process, as a shell would."""

import io
import json
import os
import sys
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path
from typing import NamedTuple

import localsvm
from localsvm._cli import app

#: The start of a command line, and the environment, for a process of its own.
PROGRAM = [sys.executable, "-m", "localsvm"]
ENVIRONMENT = os.environ | {"PYTHONPATH": str(Path(localsvm.__file__).parents[1])}


class Outcome(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


def attempt(*arguments, main=app.main):
    out, err = io.TextIOWrapper(io.BytesIO(), "utf-8"), io.StringIO()
    with redirect_stdout(out), redirect_stderr(err):
        status = main([str(argument) for argument in arguments])
    out.flush()
    said = [line for line in err.getvalue().splitlines(True) if not line.startswith("Compiling")]
    return Outcome(status, out.buffer.getvalue().decode(), "".join(said))


def succeed(*arguments, main=app.main):
    outcome = attempt(*arguments, main=main)
    assert outcome.status == 0, outcome.err
    return outcome


def fail(*arguments, main=app.main):
    """The message of a command that must fail with one last line."""
    status, _, err = attempt(*arguments, main=main)
    *_, last = err.splitlines()
    assert status != 0
    assert last.startswith("error: "), err
    return last
