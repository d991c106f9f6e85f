"""`shapley_values`, against the definition."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from localsvm._core import shapley, shapley_values
from tests.naive.shapley import naive_shapley

ROW, *BACKGROUND = np.random.default_rng(0).normal(size=(49, 7)).round()
BACKGROUND = np.array(BACKGROUND)


def in_pairs(X):
    return X[:, 0] * X[:, 1] + np.sin(X[:, 2] + X[:, 3]) + X[:, 4] ** 2


def tangled(X):
    return in_pairs(X) + np.tanh(X[:, :5].sum(axis=1))


def both(score, width):
    row, background = ROW[:width], BACKGROUND[:, :width]
    frame = pd.DataFrame(background).add_prefix("x")
    wanted = naive_shapley(lambda X: score(X.to_numpy()), dict(zip(frame, row, strict=True)), frame)
    return shapley_values(score, row, background, np.arange(width)), wanted


@pytest.mark.parametrize(
    ("score", "width", "atol"), [(tangled, 6, 1e-12), (in_pairs, 7, 1e-12), (tangled, 7, 0.05)]
)
def test_values_are_exact_on_six_columns_or_for_pairs_and_otherwise_near(score, width, atol):
    found, wanted = both(score, width)
    assert_allclose(found, wanted, atol=atol)
    assert found.sum() == pytest.approx(score(ROW[None])[0], abs=1e-12)
    assert abs(found[5]) < 1e-15


def test_the_columns_of_a_group_are_replaced_together():
    def score(X):
        assert_array_equal(X[:, :7], X[:, 7:])
        return tangled(X)

    found = shapley_values(score, np.tile(ROW, 2), np.tile(BACKGROUND, 2), np.tile(range(7), 2))
    assert_array_equal(found, shapley_values(tangled, ROW, BACKGROUND, np.arange(7)))


def test_batches_change_nothing(monkeypatch):
    whole = shapley_values(tangled, ROW, BACKGROUND, np.arange(7))
    monkeypatch.setattr(shapley, "_CELLS_PER_BATCH", 50)
    assert_allclose(shapley_values(tangled, ROW, BACKGROUND, np.arange(7)), whole, atol=1e-14)


@pytest.mark.parametrize("width", [0, 3, 7])
def test_a_row_that_equals_its_background_has_only_a_baseline(width):
    found = shapley_values(
        lambda X: X.sum(axis=1) + 1, np.ones(width), np.ones((2, width)), np.arange(width)
    )
    assert found.tolist() == [0] * width + [width + 1]
