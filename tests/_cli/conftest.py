import pytest

from tests._cli.commands import succeed
from tests._io.tables import HEADER, as_csv, make_rows


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """The working folder, which holds `data.csv`."""
    monkeypatch.chdir(tmp_path)
    rows = [[f"{at:03}", *row] for at, row in enumerate(make_rows(120))]
    (tmp_path / "data.csv").write_text(as_csv(rows, ["id", *HEADER]), encoding="utf-8")
    return tmp_path


@pytest.fixture
def fitted(folder):
    """As `folder`, with `model` too."""
    options = ["--model", "falk", "-C", "10", "--probability"]
    succeed("fit", "data.csv", "--target", "churn", "-o", "model", *options)
    return folder
