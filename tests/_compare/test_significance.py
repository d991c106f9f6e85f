import numpy as np
import pytest
from scipy import stats

from localsvm._compare import Comparison, summarize
from localsvm._compare.problems import CLASSIFICATION, TIMES
from localsvm._compare.significance import adjust_for_pairs, paired_test, signed_rank_test


@pytest.mark.parametrize("n", [2, 5, 30])
def test_the_plain_t_test_is_scipys(n):
    first, second = np.random.default_rng(n).uniform(size=(2, n))
    expected = stats.ttest_rel(first, second)
    assert paired_test(first, second, 1 / 9).p_plain == pytest.approx(expected.pvalue)
    uncorrected = paired_test(first, second, 0)
    assert (uncorrected.low, uncorrected.high) == pytest.approx(expected.confidence_interval())


def test_the_corrected_t_test_on_a_worked_example():
    # Differences 1, 2, 3 have mean 2 and variance 1. Three folds test on half as many rows as they
    # train on, so t = 2 / √(1/3 + 1/2). With two degrees of freedom, p = 1 − t / √(2 + t²).
    test = paired_test([2, 4, 6], [1, 2, 3], 1 / 2)
    assert test.difference == 2
    assert test.p_corrected == pytest.approx(1 - np.sqrt(4.8 / 6.8))
    assert test.p_plain == pytest.approx(1 - np.sqrt(12 / 14))
    assert test.high == pytest.approx(2 + 4.3027 * np.sqrt(5 / 6), abs=1e-3)


def test_differences_without_spread():
    assert paired_test([0.1 + 0.2, 0.5], [0.3, 0.5], 0.5) == (0, 0, 0, 1, 1)
    assert paired_test([0.75, 0.5], [0.5, 0.25], 0.5).p_corrected == 0


def test_one_fold_or_none_gives_no_p_value():
    one = paired_test([0.75, np.nan], [0.5, 0.5], 0.5)
    assert one.difference == 0.25
    assert np.isnan(one[1:]).all()
    assert np.isnan(paired_test([np.nan], [0.5], 0.5)).all()
    assert np.isnan(signed_rank_test([np.nan], [0.5]).p_wilcoxon)


@pytest.mark.parametrize("n", [6, 13, 60])
def test_wilcoxons_test_is_scipys(n):
    first, second = np.random.default_rng(n).uniform(size=(2, n))
    test = signed_rank_test(first, second)
    assert test.p_wilcoxon == pytest.approx(stats.wilcoxon(first, second).pvalue)
    assert (test.n_higher, test.n_lower) == ((first > second).sum(), (first < second).sum())


def test_tied_data_sets_do_not_count():
    # Six wins of six are one of the two most lopsided among 64 outcomes.
    test = signed_rank_test([1, 2, 3, 4, 5, 6, 0.1 + 0.2], [0, 0, 0, 0, 0, 0, 0.3])
    assert test[1:] == (6, 1, 0, pytest.approx(2 / 64))
    assert signed_rank_test([1, 2], [1, 2]) == (0, 0, 2, 0, 1)


def compare_counts(n_right, n_tested):
    """A comparison of models that get these numbers of rows right, (n_models, n_folds)."""
    rows = np.arange(n_tested * n_right.shape[1])
    folds = [(np.setdiff1d(rows, test), test) for test in np.split(rows, n_right.shape[1])]
    names = [*CLASSIFICATION.metrics, *TIMES]
    scores = {f"m{at}": dict.fromkeys(names, each / n_tested) for at, each in enumerate(n_right)}
    return Comparison(scores, [], folds, "accuracy", None, len(rows), "shuffled", [])


@pytest.mark.parametrize("n_folds", [2, 5])
def test_of_six_equal_models_one_rarely_beats_another(n_folds):
    counts = np.random.default_rng(0).binomial(60, 0.8, (60, 6, n_folds))
    assert sum("beats" in summarize(compare_counts(each, 60)).verdict for each in counts) <= 3


def test_equal_differences_count_only_as_far_as_their_rows_do():
    assert compare_counts(np.array([[41, 44], [40, 43]]), 50).test("m0", "m1").p_plain > 0.3
    assert "beats m1" in repr(compare_counts(np.array([[50] * 5, [25] * 5]), 50))


def test_holms_adjustment():
    adjusted = adjust_for_pairs([0.04, np.nan, 0.01, 0.03, 0.5])
    assert adjusted == pytest.approx([0.09, np.nan, 0.04, 0.09, 0.5], nan_ok=True)
