from localsvm._core import Dataset, encode_targets
from localsvm._engine import Runner


def make_dataset(X, y, sample_weight=None):
    return Dataset.from_matrix(X, encode_targets(y, sample_weight)[0], Runner())
