"""Tests of whether two models' scores differ significantly. All are two-sided."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import stats

#: The significance level of verdicts and confidence intervals.
LEVEL = 0.05


class PairedTest(NamedTuple):
    """Paired t-tests of one model's score minus another's, over the same folds.

    With fewer than two folds that both have a score on, all but `difference` are NaN.

    Attributes
    ----------
    difference : float
        The mean difference.
    low, high : float
        Its 95% confidence interval, by the corrected test.
    p_plain : float
        The p-value of the ordinary paired t-test. It is too small, as folds share training rows.
    p_corrected : float
        The p-value with Nadeau and Bengio's correction for that.
    """

    difference: float
    low: float
    high: float
    p_plain: float
    p_corrected: float


class SignedRankTest(NamedTuple):
    """Wilcoxon's test of one model's score minus another's, over the same data sets.

    Attributes
    ----------
    difference : float
        The mean difference.
    n_higher, n_equal, n_lower : int
        The number of data sets on which the first model's score is higher, equal and lower.
    p_wilcoxon : float
        The two-sided p-value. Ties do not count.
    """

    difference: float
    n_higher: int
    n_equal: int
    n_lower: int
    p_wilcoxon: float


def paired_test(
    first: ArrayLike,
    second: ArrayLike,
    test_to_train: float,
    n_tested: float = np.inf,
    *,
    counts_rows: bool = False,
) -> PairedTest:
    """Student's paired t-test, plain and as corrected by Nadeau and Bengio (2003).

    Folds share training rows, so their scores vary less than independent ones would, and the plain
    test finds differences too readily. The correction adds the ratio of test to training rows to
    the 1/n in the variance of the mean; `test_to_train` is that ratio.

    `first` and `second` have shape (n_folds,). A fold on which either is NaN does not count.
    A fold tests `n_tested` rows, and `counts_rows` says that its score is a share of them.
    """
    differences = _differences(first, second)
    n = len(differences)
    if n < 2:
        return PairedTest(_mean(differences), *[np.nan] * 4)
    mean, variance = _mean(differences), float(differences.var(ddof=1))
    spread = np.ptp(differences)
    if spread == 0 or (counts_rows and round(spread * n_tested, 6) < 1):
        # Folds often agree to the row by chance. The rows that differ still vary as a count does.
        variance = max(variance, abs(mean) / n_tested)
    plain, corrected = (float(np.sqrt(variance * (1 / n + extra))) for extra in (0, test_to_train))
    margin = float(stats.t.isf(LEVEL / 2, n - 1)) * corrected

    def p_value(standard_error: float) -> float:
        return float(
            2 * stats.t.sf(abs(mean) / standard_error, n - 1) if standard_error else mean == 0
        )

    return PairedTest(mean, mean - margin, mean + margin, p_value(plain), p_value(corrected))


def adjust_for_pairs(p_values: ArrayLike) -> NDArray[np.float64]:
    """Holm's adjustment: of all these tests, any is wrongly significant only as often as one."""
    p = np.asarray(p_values, np.float64)
    order = np.argsort(p)[: np.count_nonzero(~np.isnan(p))]
    adjusted = np.full(len(p), np.nan)
    adjusted[order] = np.minimum(np.maximum.accumulate(p[order] * np.arange(len(order), 0, -1)), 1)
    return adjusted


def signed_rank_test(first: ArrayLike, second: ArrayLike) -> SignedRankTest:
    """Wilcoxon's test on two arrays of shape (n_data_sets,). Ties and NaNs do not count."""
    differences = _differences(first, second)
    unequal = differences[differences != 0]
    n_higher = int((unequal > 0).sum())
    if len(unequal):
        p = stats.wilcoxon(unequal).pvalue
    elif len(differences):
        p = 1.0
    else:
        p = np.nan
    n_equal, n_lower = len(differences) - len(unequal), len(unequal) - n_higher
    return SignedRankTest(_mean(differences), n_higher, n_equal, n_lower, float(p))


def _differences(first: ArrayLike, second: ArrayLike) -> NDArray[np.float64]:
    # Rounded, so that floating-point error does not break a tie.
    differences: NDArray[np.float64] = np.subtract(first, second, dtype=float).round(12)
    return differences[~np.isnan(differences)]


def _mean(differences: NDArray[np.float64]) -> float:
    # Adding 0.0 turns -0.0 into 0.0, which would otherwise be printed with a minus sign.
    return round(float(differences.mean()), 12) + 0.0 if len(differences) else np.nan
