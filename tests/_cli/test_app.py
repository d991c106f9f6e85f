"""What all commands share: start-up, errors, pipes and signals."""

import signal
import subprocess
import sys

import pytest

from localsvm._cli.console import UsageError, printable
from localsvm.errors import InputError
from tests._cli.commands import ENVIRONMENT, PROGRAM, attempt, fail, succeed

PIPES = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)


def test_help_imports_nothing_heavy():
    script = (
        "import sys; from localsvm._cli import app, libsvm_predict, libsvm_train\n"
        "for command in ([], ['fit'], ['predict']): app.main([*command, '--help'])\n"
        "libsvm_train.main([]); libsvm_predict.main([])\n"
        "sys.exit(str({'sklearn', 'numba', 'polars', 'numpy'} & set(sys.modules)))"
    )
    done = subprocess.run([sys.executable, "-c", script], env=ENVIRONMENT, capture_output=True)
    assert b"--n-neighbors" in done.stdout
    assert done.stderr.strip() == b"set()"


def test_version_and_unknown_commands():
    assert succeed("--version").out[0].isdigit()
    assert "fit" in fail("fitt")


def test_messages_are_one_harmless_line():
    assert printable("a\n  b\x1b[2J é") == "a b\\x1b[2J é"


def raise_on_loading(monkeypatch, error):
    def load_model(path):
        raise error

    monkeypatch.setattr("localsvm._saving.load_model", load_model)


@pytest.mark.parametrize(
    ("error", "status", "message"),
    [
        (InputError("bad\ncell"), 1, "bad cell"),
        (UsageError("bad flag"), 2, "bad flag"),
        (PermissionError(13, "Permission denied", "model"), 1, "model: Permission denied"),
        (MemoryError(), 1, "there is not enough memory"),
    ],
)
def test_an_expected_error_is_one_line(monkeypatch, error, status, message):
    raise_on_loading(monkeypatch, error)
    assert attempt("info", "model") == (status, "", f"error: {message}\n")


@pytest.mark.parametrize("kind", [ValueError, KeyError, TypeError, RuntimeError])
def test_a_bug_keeps_its_traceback(monkeypatch, kind):
    raise_on_loading(monkeypatch, kind("a bug"))
    with pytest.raises(kind, match="a bug"):
        attempt("info", "model")


@pytest.mark.parametrize(
    ("ending", "said"), [("raise InputError('bad')", "hi\nerror: bad\n"), ("pass", "hi\npanic\n")]
)
def test_a_compiled_librarys_message_is_dropped_only_after_bad_input(ending, said):
    script = (
        "import os; from localsvm._cli.console import print_message, run\n"
        "from localsvm.errors import InputError\n"
        f"def command(): os.write(2, b'panic\\n'); print_message('hi'); {ending}\n"
        "run(command)"
    )
    done = subprocess.run([sys.executable, "-c", script], env=ENVIRONMENT, capture_output=True)
    assert done.stderr.decode() == said


def test_a_pipeline_in_an_ascii_locale_compiles_nothing_and_ends_quietly(fitted):
    header, rows = (fitted / "data.csv").read_bytes().split(b"\n", 1)
    expected = succeed("predict", "model", "data.csv", "--keep", "city").out.encode()
    command = [*PROGRAM, "predict", "model", "-", "--keep", "city"]
    locale = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    locale["PYTHONUNBUFFERED"] = "1"
    with subprocess.Popen(command, env=ENVIRONMENT | locale, **PIPES) as process:
        process.stdin.write(header + b"\n" + rows * 200)
        process.stdin.close()
        assert process.stdout.read(len(expected)) == expected
        process.stdout.close()
        assert process.stderr.read() == b""
    assert process.returncode == 0


@pytest.mark.skipif(sys.platform == "win32", reason="sends a POSIX signal")
@pytest.mark.parametrize("name", ["SIGINT", "SIGTERM", "SIGHUP"])
def test_an_interruption_is_quiet_and_leaves_nothing(folder, name):
    number = signal.Signals[name]
    (folder / "model").write_text("old")
    (folder / "tmp").mkdir()
    command = [*PROGRAM, "fit", "-", "--target", "y", "-o", "model", "--model", "falk"]
    environment = ENVIRONMENT | {"TMPDIR": str(folder / "tmp")}
    with subprocess.Popen(command, env=environment, preexec_fn=_heed_signals, **PIPES) as process:
        process.stdin.write(b"1,a\n" * 100_000)  # More than a pipe holds, so it has started.
        process.stdin.flush()
        process.send_signal(number)
        _, said = process.communicate()
    assert (process.returncode, said) == (128 + number, b"")
    assert ((folder / "model").read_text(), list((folder / "tmp").iterdir())) == ("old", [])


def _heed_signals():
    # Background jobs and `nohup` ignore these, and children inherit that.
    signal.signal(signal.SIGHUP, signal.SIG_DFL)
    signal.signal(signal.SIGINT, signal.SIG_DFL)
