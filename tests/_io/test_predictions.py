import polars as pl
import pytest
from sklearn.dummy import DummyClassifier
from sklearn.pipeline import make_pipeline

from localsvm._io import PredictionCounts, predict_batches, source
from localsvm._io.scoring_file import ScoringData
from localsvm._table import TableEncoder
from localsvm.errors import DataWarning, UnseenCategoryWarning
from tests._io.tables import write


def test_each_warning_has_a_class_and_comes_once_for_the_file(tmp_path, monkeypatch):
    monkeypatch.setattr(source, "BLOCK_CHARACTERS", 20)
    X = pl.DataFrame({"city": ["Bonn", "Rome"] * 10})
    model = make_pipeline(TableEncoder(), DummyClassifier()).fit(X, ["a", "b"] * 10)
    path = write(tmp_path, "city,y\n" + "Oslo,a\n" * 20 + ",a\nBonn,c\n")
    data = ScoringData(path, model, {"target": "y"})
    with pytest.warns(DataWarning) as caught:
        list(predict_batches(model, data, PredictionCounts()))
    gap, empty, unseen, unknown = caught
    assert "had none in training" in str(gap.message)
    assert (empty.category, unknown.category) == (DataWarning, DataWarning)
    assert unseen.category is UnseenCategoryWarning
    assert "20 rows in column 'city', such as 'Oslo'" in str(unseen.message)
