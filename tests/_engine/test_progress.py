import pytest

from localsvm._engine import Runner


@pytest.mark.filterwarnings("error")
def test_a_notebook_gets_a_line_of_text_that_is_redrawn_once_a_percent(monkeypatch, capsys):
    # Rich knows a notebook by the name of this class.
    shell = type("ZMQInteractiveShell", (), {})
    monkeypatch.setattr("builtins.get_ipython", shell, raising=False)
    with Runner(verbose=1).progress("Training", 1000) as advance:
        for _ in range(1000):
            advance(1)
    out, err = capsys.readouterr()
    _, *lines = err.split("\r")
    assert not out
    assert [line.split()[-1] for line in lines] == [f"{percent}%" for percent in range(101)]
    assert lines[-1] == f"Training {'━' * 40} 100%\n"
