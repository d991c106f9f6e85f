"""Artificial two-class problems in the plane."""

from numbers import Integral, Real

import numpy as np
from sklearn.utils import check_random_state

from localsvm._typing import Floats, Longs, Seed
from localsvm.errors import InputError

__all__ = ["make_checkerboard", "make_decsin", "make_two_spirals"]


def make_two_spirals(
    n_samples: int = 600, *, noise: float = 0.0, random_state: Seed = None
) -> tuple[Floats, Longs]:
    """Two spirals of five turns, tight at the centre and wide outside.

    The points are ±(t^2.5 / 500) · (sin t, cos t), with t evenly spaced in (0, 10π]. The default
    size gives the steps of π/30 that Segata and Blanzieri use.

    Parameters
    ----------
    n_samples : int, default=600
        The number of points.
    noise : float, default=0.0
        The standard deviation of Gaussian noise on each point, as a share of the distance between
        the two spirals there.
    random_state : int, RandomState or None, default=None
        Seeds the noise and the order of the rows.

    Returns
    -------
    X : ndarray of shape (n_samples, 2)
        The points.
    y : ndarray of shape (n_samples,)
        Their classes, 0 or 1.

    Raises
    ------
    InputError
        If an argument is out of range.
    """
    _check(n_samples=n_samples, noise=noise)
    random = _check_seed(random_state)
    steps, y = np.divmod(random.permutation(n_samples).astype(np.int64), 2)
    t = 10 * np.pi * (steps + 1) / ((n_samples + 1) // 2)
    radius = t**2.5 / 500
    X = ((2 * y - 1) * radius)[:, None] * np.column_stack([np.sin(t), np.cos(t)])
    # The other spiral passes half a turn further out.
    spacing = (t + np.pi) ** 2.5 / 500 - radius
    return X + noise * spacing[:, None] * random.normal(size=X.shape), y


def make_decsin(
    n_samples: int = 1000, *, noise: float = 0.0, random_state: Seed = None
) -> tuple[Floats, Longs]:
    """Points on both sides of a sine wave that becomes ever lower and faster.

    The boundary is Segata and Blanzieri's: (t, sin t) / (1 + t/5π), for t in [0, 20π]. They do not
    say how they drew points. Here t is uniform, and a point lies above (class 1) or below the
    boundary by up to 1.5 times the wave's height there.

    Parameters
    ----------
    n_samples : int, default=1000
        The number of points.
    noise : float, default=0.0
        The standard deviation of vertical Gaussian noise, added after labelling, as a share of the
        wave's height there.
    random_state : int, RandomState or None, default=None
        Seeds the points and the noise.

    Returns
    -------
    X : ndarray of shape (n_samples, 2)
        The points.
    y : ndarray of shape (n_samples,)
        Their classes, 0 or 1.

    Raises
    ------
    InputError
        If an argument is out of range.
    """
    _check(n_samples=n_samples, noise=noise)
    random = _check_seed(random_state)
    t = random.uniform(0, 20 * np.pi, n_samples)
    offset = random.uniform(-1.5, 1.5, n_samples)
    height = np.sin(t) + offset + noise * random.normal(size=n_samples)
    X = np.column_stack([t, height]) / (1 + t / (5 * np.pi))[:, None]
    return X, (offset > 0).astype(np.int64)


def make_checkerboard(
    n_samples: int = 1000, *, n_squares: int = 4, noise: float = 0.0, random_state: Seed = None
) -> tuple[Floats, Longs]:
    """Uniform points on the unit square, labelled like a checkerboard.

    Parameters
    ----------
    n_samples : int, default=1000
        The number of points.
    n_squares : int, default=4
        The number of squares along each side. The one at the origin is class 0.
    noise : float, default=0.0
        The probability that a label is flipped. With one seed, the points do not depend on it.
    random_state : int, RandomState or None, default=None
        Seeds the points and the noise.

    Returns
    -------
    X : ndarray of shape (n_samples, 2)
        The points.
    y : ndarray of shape (n_samples,)
        Their classes, 0 or 1.

    Raises
    ------
    InputError
        If an argument is out of range.
    """
    _check(n_samples=n_samples, n_squares=n_squares, noise=noise)
    if noise > 1:
        raise InputError(f"noise is the share of flipped labels, at most 1, not {noise!r}.")
    random = _check_seed(random_state)
    X = random.uniform(size=(n_samples, 2))
    flipped = random.uniform(size=n_samples) < noise
    return X, ((X * n_squares).astype(np.int64).sum(axis=1) + flipped) % 2


def _check(noise: object, **counts: object) -> None:
    for name, count in counts.items():
        if not isinstance(count, Integral) or count < 1:
            raise InputError(f"{name} must be a whole number of at least 1, not {count!r}.")
    if not isinstance(noise, Real) or not 0 <= float(noise) < np.inf:
        raise InputError(f"noise must be a number of at least 0, not {noise!r}.")


def _check_seed(random_state: Seed) -> np.random.RandomState:
    try:
        random: np.random.RandomState = check_random_state(random_state)
    except ValueError:
        raise InputError(
            "random_state must be None, a RandomState or a whole number from 0 to 2**32 - 1, "
            f"not {random_state!r}."
        ) from None
    return random
