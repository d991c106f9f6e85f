import numpy as np
from numpy.testing import assert_allclose
from sklearn.metrics.pairwise import rbf_kernel

from localsvm._engine import (
    NO_ORIGIN,
    RBF,
    REST,
    Kernel,
    MulticlassScheme,
    Runner,
    join_models,
    make_rows,
    pack_model,
    score_models,
)

X = np.random.default_rng(0).normal(size=(9, 2))
SUPPORT = np.array([7, 2, 5, 4])
CLASS_PAIRS = np.array([[0, REST], [1, REST], [2, REST]])
COEFFICIENTS = np.array([[1.0, 0, 0, -2], [0, 0, 0, 0], [0, 0, 3, 4]])
BIASES = np.array([0.5, -1, 2])


def score(models, model):
    rows, scheme = make_rows(X), MulticlassScheme(3, one_vs_rest=True, votes=False)
    return score_models(models, rows, Kernel(RBF), scheme, rows, np.full((9, 1), model), Runner())


def test_pack_model_keeps_only_the_non_zero_terms():
    model = pack_model(7, 0.5, SUPPORT, CLASS_PAIRS, COEFFICIENTS, BIASES)
    assert model.support.tolist() == [7, 5, 4]
    assert model.coefficients.tolist() == [1, -2, 3, 4]
    expected = rbf_kernel(X, X[SUPPORT], gamma=0.5) @ COEFFICIENTS.T + BIASES
    assert_allclose(score(model, 0), expected, atol=1e-5)


def test_a_model_without_support_scores_its_biases():
    model = pack_model(7, 0.5, SUPPORT, CLASS_PAIRS, COEFFICIENTS, BIASES)
    empty = pack_model(NO_ORIGIN, 0.5, SUPPORT[:0], CLASS_PAIRS, COEFFICIENTS[:, :0], BIASES)
    assert_allclose(score(join_models([model, empty]), 1), np.tile(BIASES, (9, 1)))
