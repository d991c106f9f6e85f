import io

import numpy as np
import pandas as pd
import polars as pl
import pytest
from matplotlib import pyplot
from matplotlib.contour import ContourSet
from matplotlib.figure import Figure
from sklearn.neighbors import NearestNeighbors
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from localsvm import KNNSVC, FaLKSVC, KernelKNeighborsClassifier, RuleSVC
from localsvm.errors import InputError
from localsvm.report import plot_boundary
from tests._rule_svc.problems import FIXED, HALVES, make_island

X, Y = make_island(400)


def draw(model, table=X, labels=Y, **options):
    return plot_boundary(model, table, labels, ax=Figure().add_subplot(), resolution=40, **options)


def areas(ax):
    return [drawn for drawn in ax.collections if isinstance(drawn, ContourSet) and drawn.filled]


def outlines(ax):
    return [line.get_xydata() for line in ax.lines if line.get_linestyle() == "--"]


def test_the_areas_are_the_models_predictions():
    left, right = (area.get_paths()[0].get_extents() for area in areas(draw(HALVES)))
    assert left.x1 == pytest.approx(0.5, abs=0.03) == right.x0
    assert left.x0 < 0 < 1 < right.x1


def test_hatching_lies_where_the_rules_are_overruled():
    *_, hatched = areas(draw(RuleSVC(HALVES, tau=0.3, **FIXED).fit(X, Y)))
    assert hatched.hatches == ["///"]
    inside = hatched.get_paths()[0].contains_points([[0.25, 0.5], [0.25, 0.9], [0.8, 0.5]])
    assert inside.tolist() == [True, False, False]


@pytest.mark.parametrize("estimator", [KNNSVC, KernelKNeighborsClassifier])
def test_a_lazy_models_outline_holds_the_nearest_rows(estimator):
    table = X * [1, 1000]
    model = make_pipeline(StandardScaler(), estimator(n_neighbors=20)).fit(table, Y)
    [outline] = outlines(draw(model, table, neighborhoods=[[0.4, 600]]))
    search = NearestNeighbors(n_neighbors=20).fit(model[0].transform(table))
    near = table[search.kneighbors(model[0].transform([[0.4, 600]]))[1][0]]
    assert np.array_equal([outline.min(0), outline.max(0)], [near.min(0), near.max(0)])


def test_neighbourhoods_are_drawn_unasked_only_on_the_training_table():
    model = FaLKSVC(n_neighbors=50).fit(X, Y)
    assert len(outlines(draw(model))) == 4
    assert outlines(draw(model, neighborhoods=0)) == outlines(draw(model, X[:99], Y[:99])) == []
    [outline] = outlines(draw(model, neighborhoods=X[:1]))
    assert np.array_equal(outline.max(0), X[model.neighborhood(model.apply(X[:1])[0])].max(0))
    with pytest.raises(InputError, match="table that the model trained on"):
        draw(model, X[:99], Y[:99], neighborhoods=2)


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_names_with_dollars_and_underscores_are_drawn_as_typed(frame):
    table, labels = frame({"$a_$": X[:, 0], "$\\b$": X[:, 1]}), np.where(Y, "$^$", "_no")
    ax = draw(SVC().fit(table, labels), table, labels)
    ax.figure.savefig(io.BytesIO())
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("$a_$", "$\\b$")
    assert [text.get_text() for text in ax.get_legend().get_texts()] == ["$^$", "_no"]


def test_without_axes_a_pyplot_figure_is_made():
    pyplot.switch_backend("agg")
    ax = plot_boundary(HALVES, X, resolution=5)
    assert ax.figure is pyplot.gcf()
    pyplot.close(ax.figure)


def test_bad_input_is_named():
    with pytest.raises(InputError, match="two columns, and X has 3"):
        draw(HALVES, np.ones((400, 3)))
    with pytest.raises(InputError, match="columns of numbers"):
        draw(HALVES, [[1, "red"]], [0])
    with pytest.raises(InputError, match="SVC keeps no neighbourhoods"):
        draw(SVC().fit(X, Y), neighborhoods=2)
