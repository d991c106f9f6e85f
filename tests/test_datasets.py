import numpy as np
import pytest

from localsvm.datasets import make_checkerboard, make_decsin, make_two_spirals
from localsvm.errors import InputError

MAKERS = [make_two_spirals, make_decsin, make_checkerboard]


@pytest.mark.parametrize("make", MAKERS)
def test_shapes_balance_and_seeds(make):
    X, y = make(1001, noise=0.1, random_state=0)
    assert X.shape == (1001, 2)
    assert set(y) == {0, 1}
    assert 0.45 < y.mean() < 0.55
    np.testing.assert_array_equal(X, make(1001, noise=0.1, random_state=0)[0])
    assert not np.array_equal(X, make(1001, noise=0.1, random_state=1)[0])


@pytest.mark.parametrize("make", MAKERS)
@pytest.mark.parametrize(
    "bad", [{"n_samples": 0}, {"n_samples": 1.5}, {"noise": -1}, {"random_state": -1}]
)
def test_bad_arguments_are_named(make, bad):
    with pytest.raises(InputError, match=next(iter(bad))):
        make(**bad)


def test_spirals_follow_the_published_formula():
    X, y = make_two_spirals(random_state=0)
    t = np.arange(1, 301) * np.pi / 30
    for label, c in ((0, -1 / 500), (1, 1 / 500)):
        arm = X[y == label][np.argsort(np.hypot(*X[y == label].T))]
        expected = np.column_stack([c * t**2.5 * np.sin(t), c * t**2.5 * np.cos(t)])
        np.testing.assert_allclose(arm, expected, atol=1e-12)


@pytest.mark.parametrize(("noise", "low", "high"), [(0, 0, 0), (0.2, 0.04, 0.07)])
def test_decsin_labels_are_the_side_of_the_boundary(noise, low, high):
    X, y = make_decsin(5000, noise=noise, random_state=0)
    c = 1 / (5 * np.pi)
    t = X[:, 0] / (1 - c * X[:, 0])
    assert low <= np.mean((X[:, 1] > np.sin(t) / (1 + c * t)) != y) <= high


def test_checkerboard_squares_and_flips():
    X, y = make_checkerboard(20_000, n_squares=3, random_state=0)
    np.testing.assert_array_equal(y, np.prod(np.sin(3 * np.pi * X), axis=1) < 0)
    same, noisy = make_checkerboard(20_000, n_squares=3, noise=0.05, random_state=0)
    np.testing.assert_array_equal(same, X)
    assert np.mean(noisy != y) == pytest.approx(0.05, abs=0.005)
    with pytest.raises(InputError, match="at most 1"):
        make_checkerboard(noise=5)
