import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from localsvm._engine.balls import cover_with_balls
from localsvm._engine.covertree import CoverTree
from localsvm._engine.duplicates import find_unique_rows
from localsvm._engine.index import build_index, find_neighbors, find_other_neighbors
from localsvm._engine.kdtree import KDTree
from localsvm._engine.kernels import KERNEL_KINDS, POLY, RBF, Kernel
from localsvm._engine.products import BruteForceIndex
from localsvm._engine.rows import make_rows
from localsvm._engine.threads import Runner
from tests.naive import local as naive

EUCLIDEAN = {"kernel": "rbf", "gamma": 1.0, "degree": 1, "coef0": 0.0}
HOMOGENEOUS = {"kernel": "poly", "gamma": 1.0, "degree": 2, "coef0": 0.0}
CUBIC = {"kernel": "poly", "gamma": 0.5, "degree": 3, "coef0": 1.0}
INDEFINITE = CUBIC | {"coef0": -1.0}
SEARCHES = [
    ("kd", EUCLIDEAN),
    *(("cover", kernel) for kernel in (HOMOGENEOUS, CUBIC)),
    *(
        (algorithm, kernel)
        for algorithm in ("products", "sparse")
        for kernel in (EUCLIDEAN, CUBIC, INDEFINITE)
    ),
]


def search(algorithm, options, X, queries, k):
    kernel = Kernel(
        KERNEL_KINDS[options["kernel"]], options["gamma"], options["degree"], options["coef0"]
    )
    rows, query_rows = (
        make_rows(A[:, :1], sparse.csr_array(np.pad(A[:, 1:], [(0, 0), (0, 1)])))
        if algorithm == "sparse"
        else make_rows(A)
        for A in (X, queries)
    )
    if algorithm == "kd":
        index = KDTree(rows, Runner())
    else:
        index = (
            CoverTree(rows, kernel, Runner())
            if algorithm == "cover"
            else BruteForceIndex(rows, kernel)
        )
    return find_neighbors(index, query_rows, k, Runner())


@pytest.mark.parametrize(("algorithm", "kernel"), SEARCHES)
@pytest.mark.parametrize("k", [1, 7, 400])
def test_neighbors_equal_brute_force(algorithm, kernel, k):
    X, queries = np.split(np.random.default_rng(0).normal(size=(3040, 5)), [3000])
    distances, rows = search(algorithm, kernel, X, queries, k)
    assert_array_equal(rows, naive.neighbors(X, queries, k, **kernel))
    expected = np.sort(naive.squared_distances(X, queries, **kernel))[:, :k]
    assert_allclose(distances, expected, atol=1e-9)


@pytest.mark.parametrize(("algorithm", "kernel"), SEARCHES)
@settings(max_examples=25, derandomize=True, deadline=None)
@given(
    seed=st.integers(0, 1000),
    n=st.sampled_from([1, 2, 17, 193, 900]),
    n_columns=st.integers(1, 6),
    levels=st.integers(1, 5),
    k=st.sampled_from([1, 2, 3, 30, 250, 1000]),
)
def test_ties_and_duplicates_go_to_the_lower_row_index(
    algorithm, kernel, seed, n, n_columns, levels, k
):
    cells = np.random.default_rng(seed).integers(levels, size=(n + 8, n_columns)) - 1.0
    X, queries = cells[:n], cells[n:]
    assert_array_equal(
        search(algorithm, kernel, X, queries, k)[1], naive.neighbors(X, queries, k, **kernel)
    )


@pytest.mark.parametrize("algorithm", ["kd", "products"])
@pytest.mark.parametrize("scale", [1e-60, 1.0, 1e60])
def test_float32_filtering_loses_no_neighbor(algorithm, scale):
    rng = np.random.default_rng(0)
    # Clusters so far apart that float32 cannot tell the rows of one from each other.
    X = scale * (rng.normal(size=(1030, 3)) + 1e9 * rng.integers(4, size=(1030, 3)))
    _, rows = search(algorithm, EUCLIDEAN, X[:1000], X[1000:], 5)
    assert_array_equal(rows, naive.neighbors(X[:1000], X[1000:], 5))


def test_differences_too_small_to_square_do_not_overfill_a_leaf():
    rng = np.random.default_rng(0)
    X = np.vstack([rng.random((300, 1)), 10.0 ** -rng.uniform(170, 300, (2700, 1))])
    queries = X[::100]
    assert_array_equal(search("kd", EUCLIDEAN, X, queries, 20)[1], naive.neighbors(X, queries, 20))


def test_build_index_chooses_by_columns_and_kernel():
    rng = np.random.default_rng(0)
    narrow, wide = rng.normal(size=(5000, 4)), rng.normal(size=(5000, 60))
    one_hot = np.hstack([narrow, np.eye(56)[rng.integers(10, size=5000)]])

    def index_type(X, kernel):
        return type(build_index(make_rows(X), kernel, Runner()))

    assert index_type(narrow, Kernel(RBF)) is index_type(one_hot, Kernel(RBF)) is KDTree
    assert index_type(narrow, Kernel(POLY, degree=2)) is CoverTree
    assert (
        index_type(wide, Kernel(RBF)) is index_type(wide, Kernel(POLY, degree=2)) is BruteForceIndex
    )
    assert index_type(narrow, Kernel(POLY, degree=2, coef0=-1.0)) is BruteForceIndex


def test_a_row_is_left_out_by_its_index_not_its_distance():
    index = KDTree(make_rows(np.zeros((5, 1))), Runner())
    _, rows = find_other_neighbors(index, np.arange(5), 2, Runner())
    assert rows.tolist() == [[1, 2], [0, 2], [0, 1], [0, 1], [0, 1]]


@pytest.mark.parametrize("n_jobs", [1, 3])
def test_batched_cover_equals_sequential_cover(n_jobs):
    X = np.random.default_rng(0).normal(size=(512, 3))
    index = KDTree(make_rows(X), Runner())
    coarse_to_fine = index.order[[int(f"{i:09b}"[::-1], 2) for i in range(512)]]
    neighborhoods, model_of_row = naive.cover(X, coarse_to_fine, 20, 10)
    cover = cover_with_balls(index, 20, 0.5, Runner(n_jobs))
    assert_array_equal(cover.neighborhoods.members.reshape(-1, 20), neighborhoods)
    assert_array_equal(cover.model_of_row, model_of_row)


def test_distinct_rows_equal_numpy():
    X = np.random.default_rng(0).choice([-1.0, -0.0, 0.0, 2.0], size=(2000, 5))
    first_rows, inverse = find_unique_rows(make_rows(X), Runner())
    assert_array_equal(first_rows, np.sort(np.unique(X + 0.0, axis=0, return_index=True)[1]))
    assert_array_equal(X[first_rows[inverse]], X)
