import pytest
from sklearn.datasets import make_classification


def split(n_classes):
    X, y = make_classification(
        700, 5, n_informative=4, n_redundant=0, n_classes=n_classes, flip_y=0.05, random_state=0
    )
    return X[:600], y[:600], X[600:]


@pytest.fixture
def binary():
    """Training rows, their labels, and queries."""
    return split(2)


@pytest.fixture
def multiclass():
    return split(4)
