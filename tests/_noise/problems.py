"""Small tables whose wrong labels are known."""

import numpy as np
from sklearn.datasets import make_blobs


def blobs(sizes, seed=0):
    """Classes that do not overlap."""
    angles = 2 * np.pi * np.arange(len(sizes)) / len(sizes)
    centers = 4 * len(sizes) * np.column_stack([np.cos(angles), np.sin(angles)])
    return make_blobs(sizes, centers=centers, random_state=seed)


def overlapping(n_rows, share, shift, seed=0):
    rng = np.random.default_rng(seed)
    y = (rng.random(n_rows) < share).astype(int)
    return rng.normal(size=(n_rows, 3)) + np.outer(y, [shift, 0, 0]), y


def flip(y, share, seed=0):
    rng, n_classes = np.random.default_rng(seed), y.max() + 1
    return (y + rng.integers(1, n_classes, len(y)) * (rng.random(len(y)) < share)) % n_classes
