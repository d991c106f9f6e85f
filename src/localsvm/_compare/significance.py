"""Tests of whether two models' scores differ by more than chance. All are two-sided."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import stats

LEVEL = 0.05


class PairedTest(NamedTuple):
    """One model's score minus another's, over the same folds."""

    difference: float
    #: The 95% confidence interval of the difference, by the corrected test.
    low: float
    high: float
    p_plain: float
    p_corrected: float


class SignedRankTest(NamedTuple):
    """One model's score minus another's, over the same data sets."""

    difference: float
    n_higher: int
    n_equal: int
    n_lower: int
    p_wilcoxon: float


def paired_test(first: ArrayLike, second: ArrayLike, test_to_train: float) -> PairedTest:
    """Student's paired t-test, plain and as corrected by Nadeau and Bengio (2003).

    Folds share training rows, so their scores vary less than independent ones would, and the plain
    test finds differences too readily. The correction adds the ratio of test to training rows to
    the 1/n in the variance of the mean.
    """
    differences = _differences(first, second)
    n = len(differences)
    if n < 2:
        return PairedTest(_mean(differences), *[np.nan] * 4)
    mean, variance = _mean(differences), float(differences.var(ddof=1))
    plain, corrected = (float(np.sqrt(variance * (1 / n + extra))) for extra in (0, test_to_train))
    margin = float(stats.t.isf(LEVEL / 2, n - 1)) * corrected

    def p_value(standard_error: float) -> float:
        return float(
            2 * stats.t.sf(abs(mean) / standard_error, n - 1) if standard_error else mean == 0
        )

    return PairedTest(mean, mean - margin, mean + margin, p_value(plain), p_value(corrected))


def signed_rank_test(first: ArrayLike, second: ArrayLike) -> SignedRankTest:
    """Wilcoxon's test. Data sets on which the two are level do not count."""
    differences = _differences(first, second)
    unequal = differences[differences != 0]
    n_higher = int((unequal > 0).sum())
    p = stats.wilcoxon(unequal).pvalue if len(unequal) else 1.0 if len(differences) else np.nan
    n_equal, n_lower = len(differences) - len(unequal), len(unequal) - n_higher
    return SignedRankTest(_mean(differences), n_higher, n_equal, n_lower, float(p))


def _differences(first: ArrayLike, second: ArrayLike) -> NDArray[np.float64]:
    # Rounded, or the last bit of a mean would decide a tie.
    differences: NDArray[np.float64] = np.subtract(first, second, dtype=float).round(12)
    return differences[~np.isnan(differences)]


def _mean(differences: NDArray[np.float64]) -> float:
    return round(float(differences.mean()), 12) + 0.0 if len(differences) else np.nan
