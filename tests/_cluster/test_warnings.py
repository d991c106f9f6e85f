import warnings

import polars as pl
import pytest

from localsvm import LocalSVC, cluster
from localsvm._cluster.tasks import connect, delayed_task
from localsvm.errors import DataWarning, UnseenCategoryWarning
from tests._cluster.tables import fit, untidy, write

QUICK = LocalSVC(n_neighbors=100, C=4, gamma=1, metric="euclidean", random_state=0)


@pytest.fixture(scope="module")
def model(client, tmp_path_factory):
    return fit(client, tmp_path_factory.mktemp("warnings"), untidy(600), QUICK, 300)


def predict_with_warnings(client, model, folder, parts):
    """Predict a table with one piece for each of `parts`; return the warnings' texts, by class."""
    for number, part in enumerate(parts):
        write(part, folder / f"{number}.parquet")
    with pytest.warns(DataWarning) as caught:
        cluster.predict(model, folder / "*.parquet", out=folder / "out", client=client)
    return {
        category: sorted(str(each.message) for each in caught if each.category is category)
        for category in (DataWarning, UnseenCategoryWarning)
    }


def test_each_problem_is_reported_once_and_as_one_piece(client, model, tmp_path):
    unseen = [untidy(n).with_columns(colour=pl.lit(f"grey {n}")) for n in (5, 6)]
    unknown_class = [untidy(n).with_columns(y=pl.col("y") + 10) for n in (7, 8)]
    empty = untidy(9).with_columns(pl.when(False).then(pl.exclude("y")))
    found = predict_with_warnings(client, model, tmp_path, [*unseen, *unknown_class, empty])
    assert len(found[UnseenCategoryWarning]) == 1
    starts = [text.split()[0] for text in found[DataWarning]]
    assert starts == [*["Column"] * 3, "Counted", "Predicted"]  # Three columns are empty.
    assert all("in one piece of the table" in text for texts in found.values() for text in texts)


def test_the_count_of_a_table_in_one_piece_is_not_qualified(client, model, tmp_path):
    found = predict_with_warnings(client, model, tmp_path, [untidy(7).with_columns(y=1)])
    assert found[DataWarning] == ["Counted as wrong: 7 rows with a label unseen in training."]


def warn_of_columns(*names):
    for name in names:
        warnings.warn(f"Column {name} is odd.", DataWarning, stacklevel=1)


def test_one_line_may_warn_of_several_columns(client):
    with connect(client) as tasks, pytest.warns(DataWarning) as caught:
        tasks.run("", [delayed_task(warn_of_columns, "a", "b", "a")])
    assert [str(each.message) for each in caught] == ["Column a is odd.", "Column b is odd."]
