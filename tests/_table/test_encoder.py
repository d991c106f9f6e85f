import tracemalloc

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.impute import SimpleImputer
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MaxAbsScaler, MinMaxScaler, OneHotEncoder

from localsvm._table import TableEncoder
from localsvm._table.target_encoding import FoldTargets, out_of_fold_target_means, target_means
from localsvm.datasets import make_checkerboard
from localsvm.errors import DataWarning, InputError, UnseenCategoryWarning

pytestmark = pytest.mark.filterwarnings("error")
MODES = ["robust", "range", "shared", "none"]
nan = np.nan


def neighbor_accuracy(X, y):
    half = len(y) // 2
    model = make_pipeline(TableEncoder(), KNeighborsClassifier()).fit(X[:half], y[:half])
    return model.score(X[half:], y[half:])


def test_the_layout_of_a_mixed_table():
    table = pd.DataFrame(
        {
            "colour": ["red", "blue", None, "red"],
            "same": 1,
            "age": [10, nan, 20, 60],
            "sex": ["f", "m", "m", "f"],
            "member": [True, False, False, True],
        }
    ).iloc[[0, 1, 2, 3] * 2]
    encoder = TableEncoder(scaling="none")
    with pytest.warns(DataWarning, match=r"Left out the column 'same' \(constant\)"):
        matrix = encoder.fit_transform(table)[:4]
    assert dict(zip(encoder.get_feature_names_out(), matrix.T.tolist(), strict=True)) == {
        "age": [10, 20, 20, 60],
        "member": [1, 0, 0, 1],
        "age is missing": [0, 1, 0, 0],
        "colour=blue": [0, 1, 0, 0],
        "colour=red": [1, 0, 0, 1],
        "colour is missing": [0, 0, 1, 0],
        "sex=m": [0, 1, 1, 0],
    }
    assert encoder.sources_.tolist() == [2, 4, 2, 0, 0, 0, 3]
    assert encoder.is_number_.tolist() == [True] + [False] * 6
    assert encoder.left_out_ == {"same": "constant"}
    assert encoder.feature_names_in_.tolist() == list(table)

    new_row = pd.DataFrame({"member": [None], "sex": "x", "age": 99, "colour": "green"})
    gap = pytest.warns(DataWarning, match="'member' has missing values")
    with gap, pytest.warns(UnseenCategoryWarning, match="unseen"):
        assert encoder.transform(new_row).tolist() == [[99, 0.5, 0, 0, 0, 0, 0.5]]
    assert encoder.transform(table[:0]).shape == (0, 7)
    assert not hasattr(encoder.fit(np.eye(2)), "feature_names_in_")


def test_range_equals_scikit_learns_transformers_over_many_blocks(rng):
    numbers = rng.lognormal(size=(15_000, 40))
    numbers[rng.random(numbers.shape) < 1e-4] = nan
    words = rng.choice(list("abcde"), (15_000, 2))
    imputer = make_pipeline(SimpleImputer(strategy="median", add_indicator=True), MinMaxScaler())
    expected = [imputer.fit_transform(numbers), OneHotEncoder().fit_transform(words).toarray()]
    table = pd.DataFrame(numbers).assign(a=words[:, 0], b=words[:, 1])
    matrix = TableEncoder(scaling="range").fit_transform(table)
    assert matrix.flags.c_contiguous
    assert_allclose(matrix, np.hstack(expected), atol=1e-12)


def test_robust_is_nearly_standardising_for_normal_columns(rng):
    z = rng.normal(size=(50_000, 1))
    scaled = TableEncoder().fit_transform(1.7e9 + 40 * z)
    assert_allclose(scaled[abs(z) < 1], z[abs(z) < 1], atol=0.07)
    assert_array_equal(np.argsort(scaled, axis=0), np.argsort(1.7e9 + 40 * z, axis=0))


@pytest.mark.parametrize("sentinel", [999_999, -3.4e38, -1.7e308])
def test_sentinels_do_no_harm(sentinel, rng):
    X, y = make_checkerboard(4000, random_state=0)
    with_sentinels = np.where(rng.random(X.shape) < 0.005, sentinel, X)
    assert neighbor_accuracy(with_sentinels, y) > neighbor_accuracy(X, y) - 0.01 > 0.93


@pytest.mark.parametrize("share", [0.01, 0.3, 0.9])
@pytest.mark.parametrize("sentinel", [-999, 999_999])
def test_a_common_sentinel_counts_as_missing(share, sentinel, rng):
    X, hidden = rng.normal(size=(2000, 1)), rng.random((2000, 1)) < share
    encode = TableEncoder().fit_transform
    assert_array_equal(encode(np.where(hidden, sentinel, X)), encode(np.where(hidden, nan, X)))


@pytest.mark.parametrize("far", [5000, -5000])
def test_a_repeated_far_value_that_is_no_code_stays_among_its_neighbours(far, rng):
    X = np.r_[rng.uniform(-50, 50, 200), [far] * 100][:, None]
    encoder = TableEncoder().fit(X)
    below, at, above = encoder.transform(far + np.array([[-1], [0], [1]]))
    assert below < at < above < below + 0.01
    assert 0.5 < encoder.transform(X[:200]).std() < 1.5


@pytest.mark.parametrize("decades", [1, 2, 6])
def test_columns_that_span_decades_do_no_harm(decades):
    X, y = make_checkerboard(4000, random_state=0)
    assert neighbor_accuracy(10 ** (decades * X), y) > neighbor_accuracy(X, y) - 0.015


def test_columns_without_an_interquartile_range(rng):
    rare = np.arange(50_000) == 7
    amounts = np.where(rng.random(50_000) < 0.05, rng.uniform(1000, 3000, 50_000), 0)
    amounts[0] = 1e9
    scaled = TableEncoder().fit_transform(np.column_stack([5 + 100 * rare, amounts]))
    assert_array_equal(scaled[:, 0], rare)
    assert np.median(scaled[amounts > 0, 1]) == pytest.approx(1, abs=0.1)


def test_shared_keeps_the_geometry(rng):
    X = rng.normal(size=(200, 3)) * [1, 10, 100]
    X[:, 0] = X[:, 0] > 0
    table = pd.DataFrame(X).assign(day=pd.date_range("2020-01-01", periods=200))
    scaled = TableEncoder(scaling="shared").fit_transform(table)
    assert_allclose(scaled[:, :3], (X - X.mean()) / np.sqrt(X.var(axis=0).mean()))
    assert 0.5 < scaled[:, 3].std() < 1.5


@pytest.mark.parametrize("scaling", MODES)
def test_extreme_numbers_stay_finite(scaling):
    X = np.array([[-1.7e308, 0], [1.7e308, 1e-320], [1.7e308, 3e-320], [0, 0], [nan, 0]])
    assert np.isfinite(TableEncoder(scaling=scaling).fit_transform(X)).all()


@pytest.mark.parametrize("scaling", MODES)
def test_a_row_gets_the_same_bits_in_any_batch(scaling, rng):
    X = rng.lognormal(sigma=2, size=(3000, 100))
    encoder = TableEncoder(scaling=scaling).fit(X)
    whole = encoder.transform(np.asfortranarray(X))
    for rows in (slice(1), slice(5, 12), slice(None, None, -3)):
        assert_array_equal(encoder.transform(X[rows]), whole[rows])


def test_one_full_copy_at_the_peak(rng):
    X = rng.integers(100, size=(200_000, 20), dtype=np.int8)
    tracemalloc.start()
    matrix = TableEncoder().fit_transform(X)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 1.3 * matrix.nbytes


def test_infinity_in_a_sparse_matrix_names_its_column():
    good, bad = sparse.csr_array(np.eye(2)), sparse.csr_array(np.array([[0, 1], [1, np.inf]]))
    for call in (TableEncoder().fit, TableEncoder().fit(good).transform):
        with pytest.raises(InputError, match="'x1' contains infinity"):
            call(bad)


@pytest.mark.parametrize("scaling", ["robust", "standard", "range", "shared", "none"])
@pytest.mark.parametrize("n_trained", [50, 52])
def test_infinity_lies_beyond_all_finite_values(scaling, n_trained):
    X = np.append(np.random.default_rng(0).normal(size=50), [np.inf, -np.inf])[:, None]
    with pytest.warns(DataWarning, match="'x0' contains infinity"):
        encoded = TableEncoder(scaling).fit(X[:n_trained]).transform(X)[:, 0]
    assert np.isfinite(encoded).all()
    assert encoded[-1] < encoded[:50].min()
    assert encoded[-2] > encoded[:50].max()


def test_bad_input_is_refused():
    with pytest.raises(InputError, match=r"No column is left.*'x0' \(constant\)"):
        TableEncoder().fit([[1], [1]])
    with pytest.raises(InputError, match="scaling must be"):
        TableEncoder(scaling="quantile").fit(np.eye(2))


@pytest.mark.filterwarnings("ignore::localsvm.errors.UnseenCategoryWarning")
class TestManyCategories:
    @staticmethod
    def shops(numbers):
        return pd.DataFrame({"shop": [f"s{number}" for number in numbers]})

    @pytest.mark.parametrize("n_classes", [2, 5])
    def test_the_signal_survives(self, n_classes, rng):
        shops = rng.integers(1000, size=30_000)
        assert neighbor_accuracy(self.shops(shops), shops % n_classes) > 0.97

    def test_equal_values_stay_together_without_labels(self, rng):
        shops = rng.integers(500, size=10_000)
        matrix = TableEncoder().fit_transform(self.shops(shops))
        model = KNeighborsClassifier(1).fit(matrix[:5000], shops[:5000])
        assert model.score(matrix[5000:], shops[5000:]) > 0.99

    @pytest.mark.parametrize("n_shops", [30, 32, 33, 3000])
    @pytest.mark.parametrize("n_classes", [1, 2, 40])
    def test_the_width_is_bounded(self, n_shops, n_classes, rng):
        encoder = TableEncoder(scaling="range")
        table = self.shops(rng.integers(n_shops, size=6000))
        matrix = encoder.fit_transform(table, rng.integers(n_classes, size=6000))
        assert matrix.shape[1] == len(set(encoder.get_feature_names_out())) <= 32
        assert 0 <= matrix.min() < matrix.max() <= 1

    def test_a_row_does_not_see_its_own_label(self, rng):
        shops = rng.integers(3000, size=6000)
        table, y = self.shops(shops), (shops % 2) ^ (rng.random(6000) < 0.2)
        row = np.flatnonzero(np.bincount(shops)[shops] == 3)[0]
        encoder, in_training, later = TableEncoder(), [], []
        for label in (0, 1):
            y[row] = label
            in_training.append(encoder.fit_transform(table, y)[row, -1])
            later.append(encoder.transform(table)[row, -1])
        assert np.ptp(in_training) < 0.01 < 0.1 < np.ptp(later)

    def test_target_means_of_noise_are_nearly_constant(self, rng):
        table, y = self.shops(rng.integers(1000, size=10_000)), rng.integers(2, size=10_000)
        assert TableEncoder().fit_transform(table, y)[:, -1].std() < 0.03


class TestSparse:
    def test_range_is_max_abs_and_the_input_is_untouched(self, rng):
        X = sparse.random_array((50, 30), density=0.1, rng=rng, data_sampler=rng.normal).tocsr()
        before = X.toarray()
        encoder = TableEncoder(scaling="range").fit(X)
        for given in (X, X.tocoo(), before):
            assert_allclose(
                encoder.transform(given).toarray(), MaxAbsScaler().fit_transform(before)
            )
        assert_array_equal(X.toarray(), before)

    @pytest.mark.parametrize("scaling", MODES)
    def test_a_million_columns_stay_sparse(self, scaling, rng):
        X = sparse.random_array((2000, 10**6), density=1e-5, rng=rng)
        matrix = TableEncoder(scaling=scaling).fit_transform(X)
        assert (matrix.format, matrix.shape, matrix.nnz) == ("csr", X.shape, X.nnz)

    def test_robust_compresses_tails_and_marks_missing_values(self):
        X = sparse.csr_array([[50, 0], [50, 3], [1e9, nan], [0, 3]])
        encoder = TableEncoder()
        matrix = encoder.fit_transform(X).toarray()
        assert_allclose(matrix[:, 0], [1, 1, 33.6, 0], rtol=0.05)
        assert matrix[:, 1:].T.tolist() == [[0, 1, 0, 1], [0, 0, 1, 0]]
        assert encoder.sources_.tolist() == [0, 1, 1]

    @pytest.mark.parametrize("scaling", MODES)
    def test_a_matrix_of_zeros(self, scaling):
        assert TableEncoder(scaling=scaling).fit_transform(sparse.csr_array((3, 2))).nnz == 0


def test_binned_target_means_show_a_non_smooth_effect_but_no_rows_own_label():
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.integers(50, size=4000), rng.integers(200, size=4000)]) * 1.5
    y = X[:, 0] % 3 == 0
    encoder = TableEncoder("profiled")
    trained = encoder.fit_transform(X, y)
    assert encoder.sources_.tolist() == [0, 1, 0, 1]
    assert encoder.get_feature_names_out()[2] == "x0 profile 0"
    for matrix in trained, encoder.transform(X):
        assert abs(np.corrcoef(matrix[:, 2], y)[0, 1]) > 0.99
    assert np.corrcoef(trained[:, 3], y)[0, 1] < 0.03


def test_out_of_fold_means_are_those_of_the_other_folds_rows(rng):
    codes, weights = rng.integers(-2, 40, 600), rng.uniform(0.5, 2, 600)
    targets = np.array([rng.random(600) < (codes % 4) / 4]).astype(float)
    folds = FoldTargets(targets, rng.random(600) < 0.8, rng.integers(10, size=600), weights)
    found = out_of_fold_target_means(codes, 42, folds)
    for inside, others in folds.list_folds(10):
        expected = target_means(codes[others], 42, targets[:, others], weights[others])
        # The priors come from all labelled rows.
        assert_allclose(found[inside], expected[codes[inside]], atol=0.01)
