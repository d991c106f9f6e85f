"""`localsvm compile`."""

import subprocess
import sys
from pathlib import Path

from tests._cli.commands import ENVIRONMENT, fail

PROGRAM = """
import sys
from localsvm._cli.app import main

def count_signatures():
    '''Of each compiled function that Python can call.'''
    return {
        f"{name}.{key}": len(function.signatures)
        for name, module in list(sys.modules.items()) if name.startswith("localsvm._engine.")
        for key, function in vars(module).items()
        if hasattr(function, "signatures") and "no_cpython_wrapper" not in function.targetoptions
    }

assert main(["compile"]) == 0
compiled = count_signatures()
assert compiled and all(compiled.values()), compiled

from tests.files.test_released_files import RECIPES, answers, load

for name, (_, X, _) in RECIPES.items():
    answers(load(name), X[:1])
    assert count_signatures() == compiled, name
"""


def test_it_compiles_every_function_as_every_kind_of_model_calls_it():
    command, root = [sys.executable, "-c", PROGRAM], Path(__file__).parents[2]
    done = subprocess.run(command, env=ENVIRONMENT, cwd=root, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "warning" not in done.stderr
    assert list(Path(done.stdout.removeprefix("Saved").strip()).glob("scoring._score_*"))


def test_it_fails_if_nothing_can_be_saved(monkeypatch):
    def refuse(*_, **__):
        raise OSError(30, "Read-only file system")

    monkeypatch.setattr("os.makedirs", refuse)
    assert "Set NUMBA_CACHE_DIR to a writable folder" in fail("compile")
